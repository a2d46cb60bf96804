// exerciser outcomes | footprints SEED
//
// `outcomes` prints the statuses of valid and invalid uses of cuFFT, with a digest of what they write.
//
// `footprints` is a property test. For random plans it finds the place of each element from the formulas of cuFFT's
// documentation, and each result from the definition of the transform. With blocks that end at the last element and NaN
// in every gap the results are right and the gaps are kept; under cuvet, a block with one element less is refused.
#include <cuda_runtime_api.h>
#include <cufftXt.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

using Complex = std::complex<double>;
constexpr cufftType kTypes[] = {CUFFT_C2C, CUFFT_R2C, CUFFT_C2R, CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D};

bool is_double(cufftType type) { return type & 0x40; }
bool has_real_input(cufftType type) { return type == CUFFT_R2C || type == CUFFT_D2Z; }
bool has_real_output(cufftType type) { return type == CUFFT_C2R || type == CUFFT_Z2D; }

int execute(cufftHandle plan, cufftType type, void* in, void* out, int direction = CUFFT_FORWARD) {
  switch (type) {
    case CUFFT_C2C: return cufftExecC2C(plan, (cufftComplex*)in, (cufftComplex*)out, direction);
    case CUFFT_R2C: return cufftExecR2C(plan, (float*)in, (cufftComplex*)out);
    case CUFFT_C2R: return cufftExecC2R(plan, (cufftComplex*)in, (float*)out);
    case CUFFT_Z2Z: return cufftExecZ2Z(plan, (cufftDoubleComplex*)in, (cufftDoubleComplex*)out, direction);
    case CUFFT_D2Z: return cufftExecD2Z(plan, (double*)in, (cufftDoubleComplex*)out);
    default: return cufftExecZ2D(plan, (cufftDoubleComplex*)in, (double*)out);
  }
}

// Real numbers of either precision, on the device.
struct Block {
  Block(const std::vector<double>& numbers, bool wide) : count(numbers.size()), wide(wide) {
    const std::vector<float> narrow(numbers.begin(), numbers.end());
    cudaMalloc((void**)&data, bytes());
    cudaMemcpy(data, wide ? (const void*)numbers.data() : narrow.data(), bytes(), cudaMemcpyHostToDevice);
  }
  ~Block() { cudaFree(data); }
  size_t bytes() const { return count * (wide ? 8 : 4); }
  std::vector<double> download() const {
    std::vector<double> numbers(count);
    std::vector<float> narrow(count);
    if (cudaMemcpy(wide ? (void*)numbers.data() : narrow.data(), data, bytes(), cudaMemcpyDeviceToHost)) {
      std::puts("the device has failed");
      std::exit(1);
    }
    return wide ? numbers : std::vector<double>(narrow.begin(), narrow.end());
  }
  char* data;
  size_t count;
  bool wide;
};

struct Side {
  std::vector<int> embed;  // empty: the basic layout
  int stride = 1, distance = 0;
};

struct Shape {
  cufftType type;
  std::vector<int> n;
  int batch = 1;
  Side in, out;

  int plan(cufftHandle* plan) {
    return cufftPlanMany(plan, n.size(), n.data(), in.embed.empty() ? nullptr : in.embed.data(), in.stride, in.distance,
                         out.embed.empty() ? nullptr : out.embed.data(), out.stride, out.distance, type, batch);
  }
};

// ---- outcomes

void print(const char* name, int status) { std::printf(" %s:%d", name, status), std::fflush(stdout); }

// Runs a plan on ample blocks, and prints its status and a weighted sum of what has changed in the output.
void print_run(const std::string& name, cufftType type, const std::function<int(char*, char*)>& run, bool in_place = false) {
  std::vector<double> numbers(2048);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = (i * i % 17) / 8.0 - 1;
  const Block in(numbers, is_double(type)), out(numbers, is_double(type));
  const int status = run(in.data + 1024, (in_place ? in : out).data + 1024);
  const std::vector<double> after = (in_place ? in : out).download();
  double sum = 0;
  for (size_t i = 0; i < after.size(); ++i) sum += (after[i] - numbers[i]) * (1 + i % 7);
  std::printf(" %s:%d/%.5g", name.c_str(), status, sum), std::fflush(stdout);
}

void print_shape(const std::string& name, Shape shape, bool in_place = false) {
  cufftHandle plan = 0;
  if (const int status = shape.plan(&plan)) return print(name.c_str(), status);
  print_run(name, shape.type, [&](char* in, char* out) { return execute(plan, shape.type, in, out); }, in_place);
  cufftDestroy(plan);
}

void print_plans() {
  cufftHandle plan;
  size_t size;
  std::printf("cufftPlan");
  print("nx=0", cufftPlan1d(&plan, 0, CUFFT_C2C, 1));
  print("nx=-1", cufftPlan1d(&plan, -1, CUFFT_C2C, 1));
  print("batch=0", cufftPlan1d(&plan, 8, CUFFT_C2C, 0));
  print("batch=-1", cufftPlan1d(&plan, 8, CUFFT_C2C, -1));
  print("type", cufftPlan1d(&plan, 8, cufftType(1), 1));
  print("null", cufftPlan1d(nullptr, 8, CUFFT_C2C, 1));
  print("estimate", cufftEstimate1d(8, CUFFT_C2C, 1, &size));
  print("estimate-nx=0", cufftEstimate1d(0, CUFFT_C2C, 1, &size));
  print("estimate-type", cufftEstimate2d(4, 4, cufftType(1), &size));
  std::printf("\ncufftPlanMany");
  print_shape("rank=0", {CUFFT_C2C, {}});
  print_shape("rank=4", {CUFFT_C2C, {2, 2, 2, 2}});
  print_shape("batch=0", {CUFFT_C2C, {4}, 0});
  for (const cufftType type : {CUFFT_C2C, CUFFT_R2C, CUFFT_Z2D}) print_shape("n=1," + std::to_string(type), {type, {1}, 3});
  print_shape("last-is-1", {CUFFT_R2C, {4, 1}, 2});
  print_shape("first-is-1", {CUFFT_R2C, {1, 4}, 2});
  print_shape("basic-ignores-strides", {CUFFT_C2C, {4}, 2, {{}, 3, 20}, {{}, 2, 30}});
  print_shape("basic-ignores-zeros", {CUFFT_C2C, {4}, 2, {{}, 0, 0}, {{}, 0, 0}});
  print_shape("only-inembed", {CUFFT_C2C, {4}, 2, {{4}, 3, 20}, {{}, 2, 30}});
  print_shape("only-onembed", {CUFFT_C2C, {4}, 2, {{}, 3, 20}, {{4}, 2, 30}});
  print_shape("first-embed=0", {CUFFT_C2C, {4}, 2, {{0}, 1, 20}, {{0}, 1, 30}});
  print_shape("first-embed=1", {CUFFT_C2C, {3, 4}, 2, {{1, 5}, 1, 20}, {{1, 4}, 1, 30}});
  print_shape("narrow-inembed", {CUFFT_C2C, {3, 4}, 1, {{3, 3}, 1, 20}, {{3, 4}, 1, 30}});
  print_shape("inembed=0", {CUFFT_C2C, {3, 4}, 1, {{3, 0}, 1, 20}, {{3, 4}, 1, 30}});
  print_shape("half-onembed", {CUFFT_R2C, {3, 8}, 1, {{3, 8}, 1, 24}, {{3, 5}, 1, 15}});
  print_shape("istride=0", {CUFFT_C2C, {4}, 2, {{4}, 0, 4}, {{4}, 1, 4}});
  print_shape("istride=-1", {CUFFT_C2C, {4}, 2, {{4}, -1, 4}, {{4}, 1, 4}});
  print_shape("idist=0", {CUFFT_C2C, {4}, 2, {{4}, 1, 0}, {{4}, 1, 4}});
  print_shape("idist=-4", {CUFFT_C2C, {4}, 2, {{4}, 1, -4}, {{4}, 1, 4}});
  print_shape("one-with-dist=0", {CUFFT_C2C, {4}, 1, {{4}, 1, 0}, {{4}, 1, 0}});
  print_shape("sliding", {CUFFT_R2C, {8}, 4, {{8}, 1, 3}, {{5}, 1, 5}});
  for (const int n : {7, 8, 34}) print_shape("not-hermitian," + std::to_string(n), {CUFFT_C2R, {n}, 1});
  for (const int n : {7, 8}) print_shape("in-place," + std::to_string(n), {CUFFT_D2Z, {n}, 3}, true);
  std::printf("\n");
}

void print_lives() {
  cufftHandle plan;
  size_t size;
  const auto run = [&](const char* name, cufftType type, int in_offset = 0, int out_offset = 0, int direction = -1) {
    print_run(name, type, [&](char* in, char* out) { return execute(plan, type, in + in_offset, out + out_offset, direction); });
  };
  std::printf("cufftCreate");
  cufftCreate(&plan);
  run("exec-unmade", CUFFT_C2C);
  print("size-unmade", cufftGetSize(plan, &size));
  print("stream-unmade", cufftSetStream(plan, nullptr));
  print("size-1d", cufftGetSize1d(plan, 8, CUFFT_C2C, 1, &size));
  cufftDestroy(plan);
  cufftCreate(&plan);
  print("make", cufftMakePlan1d(plan, 8, CUFFT_C2C, 1, &size));
  print("make-again", cufftMakePlan1d(plan, 16, CUFFT_C2C, 1, &size));
  run("after-again", CUFFT_C2C);
  print("destroy", cufftDestroy(plan));
  print("destroy-again", cufftDestroy(plan));
  run("exec-destroyed", CUFFT_C2C);
  print("destroy-0", cufftDestroy(0));
  print("destroy-null", cufftDestroy(CUFFT_PLAN_NULL));
  cufftPlan1d(&plan, 8, CUFFT_C2C, 1);
  print("make-after-plan", cufftMakePlan1d(plan, 16, CUFFT_C2C, 1, &size));
  run("after-plan", CUFFT_C2C);
  cufftDestroy(plan);
  std::printf("\ncufftExec");
  cufftPlan1d(&plan, 8, CUFFT_C2C, 1);
  run("inverse", CUFFT_C2C, 0, 0, 1);
  run("direction=0", CUFFT_C2C, 0, 0, 0);
  run("direction=2", CUFFT_C2C, 0, 0, 2);
  run("r2c-of-c2c", CUFFT_R2C);
  cufftDestroy(plan);
  cufftPlan1d(&plan, 8, CUFFT_R2C, 1);
  run("c2r-of-r2c", CUFFT_C2R);
  run("c2c-of-r2c", CUFFT_C2C);
  print_run("xt-inverse-of-r2c", CUFFT_R2C, [&](char* in, char* out) { return cufftXtExec(plan, in, out, CUFFT_INVERSE); });
  print_run("xt-0-of-r2c", CUFFT_R2C, [&](char* in, char* out) { return cufftXtExec(plan, in, out, 0); });
  cufftDestroy(plan);
  std::printf("\ncufftXtMakePlanMany");
  const auto make = [&](const char* name, long long n, cudaDataType in, cudaDataType out, cudaDataType work) {
    cufftCreate(&plan);
    print(name, cufftXtMakePlanMany(plan, 1, &n, nullptr, 1, 1, in, nullptr, 1, 1, out, 1, &size, work));
    cufftDestroy(plan);
  };
  make("r2c", 8, CUDA_R_32F, CUDA_C_32F, CUDA_C_32F);
  make("r2c-in-reals", 8, CUDA_R_32F, CUDA_C_32F, CUDA_R_32F);
  make("r2r", 8, CUDA_R_32F, CUDA_R_32F, CUDA_C_32F);
  make("mixed", 8, CUDA_C_32F, CUDA_C_64F, CUDA_C_64F);
  make("half", 8, CUDA_C_16F, CUDA_C_16F, CUDA_C_16F);
  make("half-of-12", 12, CUDA_C_16F, CUDA_C_16F, CUDA_C_16F);
  make("bfloat", 8, CUDA_R_16BF, CUDA_C_16BF, CUDA_C_16BF);
  make("integers", 8, CUDA_C_32I, CUDA_C_32I, CUDA_C_32I);
  std::printf("\ncufftAlignment");
  for (const cufftType type : {CUFFT_R2C, CUFFT_D2Z, CUFFT_C2R, CUFFT_C2C})
    for (const int stride : {1, 2}) {
      Shape{type, {7}, 1, {{7}, stride, 20}, {{7}, stride, 20}}.plan(&plan);
      const int half = is_double(type) ? 8 : 4;
      const std::string name = std::to_string(type) + "," + std::to_string(stride);
      run(name.c_str(), type, has_real_output(type) ? 0 : half, has_real_output(type) ? half : 0);
      cufftDestroy(plan);
    }
  std::printf("\n");
}

// ---- footprints

// The index, in real numbers, of each element of each member of the batch.
std::vector<size_t> places(const Shape& shape, const Side& side, bool is_real, bool is_halved, bool in_place) {
  std::vector<int> counts = shape.n, embed = side.embed;
  if (is_halved) counts.back() = counts.back() / 2 + 1;
  size_t stride = side.stride, distance = side.distance, total = 1;
  if (embed.empty()) {
    embed = counts;
    if (is_real && in_place) embed.back() = 2 * (counts.back() / 2 + 1);
    stride = distance = 1;
    for (const int extent : embed) distance *= extent;
  }
  for (const int count : counts) total *= count;
  std::vector<size_t> all;
  for (int member = 0; member < shape.batch; ++member)
    for (size_t flat = 0; flat < total; ++flat) {
      size_t index = 0, scale = 1, rest = flat;
      for (int axis = counts.size() - 1; axis >= 0; scale *= embed[axis], rest /= counts[axis--])
        index += rest % counts[axis] * scale;
      all.push_back((member * distance + index * stride) * (is_real ? 1 : 2));
    }
  return all;
}

// Of one member; with `is_halved`, only the bins that a real transform keeps.
std::vector<Complex> transform(std::vector<Complex> values, const std::vector<int>& n, int direction, bool is_halved) {
  size_t step = 1;
  for (int axis = n.size() - 1; axis >= 0; step *= n[axis--]) {
    std::vector<Complex> next(values.size());
    for (size_t at = 0; at < values.size(); ++at)
      for (size_t j = 0, k = at / step % n[axis]; j < size_t(n[axis]); ++j)
        next[at] += values[at + (j - k) * step] * std::polar(1.0, direction * 2 * M_PI * (j * k % n[axis]) / n[axis]);
    values = next;
  }
  std::vector<Complex> kept;
  for (size_t at = 0; at < values.size(); ++at)
    if (!is_halved || int(at % n.back()) <= n.back() / 2) kept.push_back(values[at]);
  return kept;
}

Side pick_side(const Shape& shape, bool is_halved, std::mt19937& random) {
  Side side{shape.n};
  if (is_halved) side.embed.back() = side.embed.back() / 2 + 1;
  int size = 1;
  for (int& extent : side.embed) size *= extent += random() % 3;
  const bool is_interleaved = random() % 3 == 0;
  side.stride = (is_interleaved ? shape.batch : 1) + random() % 2;
  side.distance = is_interleaved ? 1 : size * side.stride + random() % 3;
  return side;
}

const char* find_fault(Shape shape, bool in_place, std::mt19937& random, int& refusals) {
  const bool real_in = has_real_input(shape.type), real_out = has_real_output(shape.type), wide = is_double(shape.type);
  const int direction = real_in ? -1 : real_out || random() % 2 ? 1 : -1;
  size_t total = 1;
  for (const int count : shape.n) total *= count;
  std::vector<Complex> inputs, outputs;
  for (int member = 0; member < shape.batch; ++member) {
    std::vector<Complex> signal(total);
    for (Complex& value : signal) value = {random() % 16 / 8.0 - 1, real_in || real_out ? 0 : random() % 16 / 8.0 - 1};
    std::vector<Complex> spectrum = transform(signal, shape.n, real_out ? -1 : direction, real_in || real_out);
    if (real_out) {
      for (Complex& value : spectrum) value /= total;
      signal.swap(spectrum);
    }
    inputs.insert(inputs.end(), signal.begin(), signal.end());
    outputs.insert(outputs.end(), spectrum.begin(), spectrum.end());
  }
  const std::vector<size_t> from = places(shape, shape.in, real_in, real_out, in_place);
  const std::vector<size_t> to = places(shape, shape.out, real_out, real_in, in_place);
  const size_t in_end = *std::max_element(from.begin(), from.end()) + (real_in ? 1 : 2);
  const size_t out_end = *std::max_element(to.begin(), to.end()) + (real_out ? 1 : 2);
  std::vector<double> before(in_place ? std::max(in_end, out_end) : in_end, NAN);
  for (size_t i = 0; i < from.size(); ++i) {
    before[from[i]] = inputs[i].real();
    if (!real_in) before[from[i] + 1] = inputs[i].imag();
  }
  cufftHandle plan;
  if (shape.plan(&plan)) return "the plan is refused";
  const Block in(before, wide), out(std::vector<double>(out_end, NAN), wide);
  const std::vector<double> uploaded = in.download();
  if (execute(plan, shape.type, in.data, in_place ? in.data : out.data, direction)) return "exact blocks are refused";
  std::vector<double> after = (in_place ? in : out).download();
  for (size_t i = 0; i < to.size(); ++i) {
    const Complex got(after[to[i]], real_out ? 0 : after[to[i] + 1]);
    if (!(std::abs(got - outputs[i]) < (wide ? 1e-11 : 1e-3))) return "a result is wrong";
    after[to[i]] = after[to[i] + !real_out] = NAN;
  }
  if (!in_place && std::any_of(after.begin(), after.end(), [](double x) { return !std::isnan(x); })) return "a gap is written";
  if (!in_place && !real_out && std::memcmp(in.download().data(), uploaded.data(), uploaded.size() * 8) != 0)
    return "the input is changed";
  for (int side = 0; side < (in_place ? 1 : 2) && !std::getenv("CUVET_EXERCISER_IS_BARE"); ++side, ++refusals) {
    const Block shorter(std::vector<double>((side == 0 ? before.size() : out_end) - 1), wide);
    if (execute(plan, shape.type, side == 0 ? shorter.data : in.data, side == 1 || in_place ? shorter.data : out.data) == 0)
      return "a block with one number less is accepted";
  }
  cufftDestroy(plan);
  return nullptr;
}

int test_footprints(unsigned seed) {
  std::mt19937 random(seed);
  int failures = 0, refusals = 0, calls = 0;
  for (; calls < 180; ++calls) {
    Shape shape{kTypes[calls % 6], std::vector<int>(1 + random() % 3), 1 + int(random() % 3)};
    for (int& count : shape.n) count = 2 + random() % 5;
    if (shape.n.size() == 1 && random() % 2) shape.n[0] = std::vector{16, 34, 67, 77, 134}[random() % 5];
    const bool is_advanced = random() % 3 != 0, is_complex = !has_real_input(shape.type) && !has_real_output(shape.type);
    const bool in_place = (!is_advanced || is_complex) && random() % 2;
    if (is_advanced) {
      shape.in = pick_side(shape, has_real_output(shape.type), random);
      shape.out = in_place ? shape.in : pick_side(shape, has_real_input(shape.type), random);
    }
    if (const char* fault = find_fault(shape, in_place, random, refusals)) {
      std::printf("call %d (type %#x, rank %zu, last %d, batch %d, strides %d and %d, distances %d and %d, in place %d): %s\n",
                  calls, shape.type, shape.n.size(), shape.n.back(), shape.batch, shape.in.stride, shape.out.stride,
                  shape.in.distance, shape.out.distance, in_place, fault);
      ++failures;
    }
  }
  std::printf("%d calls, %d refusals\n", calls, refusals);
  return failures != 0;
}

int main(int, char** argv) {
  if (std::strcmp(argv[1], "footprints") == 0) return test_footprints(std::atoi(argv[2]));
  print_plans();
  print_lives();
}
