// Mistakes with cuSPARSE. `mistakes NAME` makes one, and `mistakes all fixed` runs the correct twin of each.
#include <cuda_runtime.h>
#include <cusparse.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

static bool fixed;
static cusparseHandle_t handle;
static std::vector<void*> blocks;
static const float one = 1, zero = 0;
constexpr auto kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;
constexpr auto k32 = CUSPARSE_INDEX_32I;
constexpr auto kZeroBased = CUSPARSE_INDEX_BASE_ZERO;
using Ints = std::vector<int>;
using Floats = std::vector<float>;

// A macro, so that each allocation has the name of its variable.
#define ALLOCATE(Type, name, count)          \
  Type* name = nullptr;                      \
  cudaMalloc(&name, (count) * sizeof(Type)); \
  blocks.push_back(name)
#define UPLOAD(Type, name, ...)                  \
  const std::vector<Type> host_##name = __VA_ARGS__; \
  ALLOCATE(Type, name, host_##name.size());      \
  cudaMemcpy(name, host_##name.data(), host_##name.size() * sizeof(Type), cudaMemcpyHostToDevice)

static void expect(bool holds, const char* what) {
  if (holds || !fixed) return;
  printf("wrong: %s\n", what);
  exit(1);
}

template <class T>
static std::vector<T> download(const T* from, size_t count) {
  std::vector<T> values(count);
  cudaMemcpy(values.data(), from, count * sizeof(T), cudaMemcpyDeviceToHost);
  return values;
}

static Ints counting(int count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

static void* room(size_t bytes) {
  ALLOCATE(char, buffer, bytes);
  return buffer;
}

static cusparseDnVecDescr_t vector_of(int size, float* values) {
  cusparseDnVecDescr_t made;
  cusparseCreateDnVec(&made, size, values, CUDA_R_32F);
  return made;
}

static cusparseSpMatDescr_t csr(int size, int nnz, void* offsets, void* columns, void* values,
                                cusparseIndexBase_t base = kZeroBased, cusparseIndexType_t type = k32) {
  cusparseSpMatDescr_t made;
  cusparseCreateCsr(&made, size, size, nnz, offsets, columns, values, type, type, base, CUDA_R_32F);  // DESCRIBED
  return made;
}

// Twice the identity.
static cusparseSpMatDescr_t doubling(int size) {
  UPLOAD(int, starts, counting(size + 1));
  UPLOAD(int, columns, counting(size));
  UPLOAD(float, twos, Floats(size, 2));
  return csr(size, size, starts, columns, twos);
}

static size_t product_bytes(cusparseSpMatDescr_t a, cusparseDnVecDescr_t x) {
  size_t bytes = 0;
  cusparseSpMV_bufferSize(handle, kPlain, &one, a, x, &zero, x, CUDA_R_32F, {}, &bytes);
  return bytes;
}

static void multiply(cusparseSpMatDescr_t a, int size, float* in, float* out, const void* beta = &zero, void* buffer = nullptr) {
  const cusparseDnVecDescr_t x = vector_of(size, in), y = vector_of(size, out);
  if (!buffer) buffer = room(product_bytes(a, x));
  expect(cusparseSpMV(handle, kPlain, &one, a, x, beta, y, CUDA_R_32F, {}, buffer) == 0, "SpMV");  // SPMV
}

static void multiply_ones(cusparseSpMatDescr_t a, int size) {
  UPLOAD(float, x, Floats(size, 1));
  ALLOCATE(float, y, size);
  multiply(a, size, x, y);
  download(y, size);
}

static void multiply_with(const Ints& offsets, const Ints& indices, cusparseIndexBase_t base = kZeroBased) {
  UPLOAD(int, starts, offsets);
  UPLOAD(int, columns, indices);
  UPLOAD(float, values, Floats(indices.size(), 1));
  multiply_ones(csr(offsets.size() - 1, indices.size(), starts, columns, values, base), offsets.size() - 1);
}

// Large enough to be tested by a kernel on a GPU.
constexpr int kLarge = 20000;

static void large_with(int offset_place, int column_place, int value) {
  Ints offsets = counting(kLarge + 1), indices = counting(kLarge);
  if (!fixed) (offset_place >= 0 ? offsets[offset_place] : indices[column_place]) = value;
  multiply_with(offsets, indices);
}

static void changed_indices() {
  UPLOAD(int, starts, counting(kLarge + 1));
  UPLOAD(int, columns, counting(kLarge));
  UPLOAD(float, values, Floats(kLarge, 1));
  const cusparseSpMatDescr_t a = csr(kLarge, kLarge, starts, columns, values);
  for (int round = 0; round < 6; ++round) multiply_ones(a, kLarge);
  const int column = fixed ? 3 : -3;
  cudaMemcpy(columns + 7, &column, sizeof column, cudaMemcpyHostToDevice);
  multiply_ones(a, kLarge);
}

static void wide_indices(bool offsets_too) {
  UPLOAD(int, starts, counting(5));
  UPLOAD(int64_t, wide_starts, {0, 1, 2, 3, 4});
  UPLOAD(int64_t, wide_columns, {0, 1, 2, 3});
  UPLOAD(float, values, Floats(4, 1));
  void* offsets = fixed || offsets_too ? static_cast<void*>(wide_starts) : starts;
  multiply_ones(csr(4, 4, offsets, wide_columns, values, kZeroBased, fixed ? CUSPARSE_INDEX_64I : k32), 4);
}

static void unwritten_indices() {
  UPLOAD(int, starts, counting(5));
  ALLOCATE(int, columns, 4);
  UPLOAD(float, values, Floats(4, 1));
  if (fixed) cudaMemset(columns, 0, 4 * sizeof(int));
  for (int round = 0; round < 2; ++round) multiply_ones(csr(4, 4, starts, columns, values), 4);
}

// No entry is in the last two columns, so those elements of x need not be written.
static void unwritten_element() {
  UPLOAD(int, starts, counting(5));
  UPLOAD(int, columns, {0, 1, 1, fixed ? 0 : 3});
  UPLOAD(float, values, Floats(4, 1));
  ALLOCATE(float, x, 4);
  ALLOCATE(float, y, 4);
  cudaMemset(x, 0, 2 * sizeof(float));
  multiply(csr(4, 4, starts, columns, values), 4, x, y);
}

static void added_to_unset() {
  UPLOAD(float, x, Floats(4, 1));
  ALLOCATE(float, y, 4);
  multiply(doubling(4), 4, x, y, fixed ? &zero : &one);
}

static void in_place() {
  UPLOAD(float, x, Floats(4, 1));
  ALLOCATE(float, y, 4);
  multiply(doubling(4), 4, x, fixed ? y : x);
}

static void double_beta() {
  UPLOAD(float, x, Floats(4, 1));
  UPLOAD(float, y, Floats(4, 1));
  const double wide = 1;
  multiply(doubling(4), 4, x, y, fixed ? static_cast<const void*>(&one) : &wide);
}

static void double_values() {
  UPLOAD(int, starts, counting(5));
  UPLOAD(float, narrow, Floats(4, 1));
  UPLOAD(double, wide, {1, 1, 1, 1});
  multiply_ones(csr(4, 4, starts, starts, fixed ? static_cast<void*>(narrow) : wide), 4);
}

static void host_vector() {
  UPLOAD(float, x, Floats(4, 1));
  ALLOCATE(float, y, 4);
  Floats result(4);
  multiply(doubling(4), 4, x, fixed ? y : result.data());
}

static void small_buffer() {
  UPLOAD(float, x, Floats(kLarge, 1));
  ALLOCATE(float, y, kLarge);
  const int size = fixed ? kLarge : 4;
  multiply(doubling(kLarge), kLarge, x, y, &zero, room(product_bytes(doubling(size), vector_of(size, x))));
}

static void destroyed_matrix() {
  const cusparseSpMatDescr_t a = doubling(4);
  if (!fixed) cusparseDestroySpMat(a);
  UPLOAD(float, x, Floats(4, 1));
  ALLOCATE(float, y, 4);
  multiply(a, 4, x, y, &zero, room(4096));
}

static void other_stream() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  UPLOAD(float, x, Floats(4, 1));
  ALLOCATE(float, y, 4);
  const cusparseSpMatDescr_t a = doubling(4);
  cudaDeviceSynchronize();
  cusparseSetStream(handle, stream);
  multiply(a, 4, x, y);
  if (fixed) cudaStreamSynchronize(stream);
  cudaMemset(x, 0, 4 * sizeof(float));  // other-stream
  cudaDeviceSynchronize();
  cusparseSetStream(handle, nullptr);
  cudaStreamDestroy(stream);
}

static void mismatched_sizes() {
  UPLOAD(float, x, Floats(5, 1));
  size_t bytes;
  const cusparseDnVecDescr_t in = vector_of(fixed ? 4 : 5, x), out = vector_of(4, x);
  cusparseSpMV_bufferSize(handle, kPlain, &one, doubling(4), in, &zero, out, CUDA_R_32F, {}, &bytes);  // mismatched-sizes
}

static void narrow_size() {
  int64_t rows, columns, wide;
  int nnz;
  cusparseSpMatGetSize(doubling(4), &rows, &columns, fixed ? &wide : reinterpret_cast<int64_t*>(&nnz));  // narrow-size
}

static void row_major() {
  UPLOAD(float, b, Floats(8, 1));
  ALLOCATE(float, c, 8);
  cusparseDnMatDescr_t in, out;
  cusparseCreateDnMat(&in, 4, 2, fixed ? 2 : 4, b, CUDA_R_32F, CUSPARSE_ORDER_ROW);
  cusparseCreateDnMat(&out, 4, 2, 2, c, CUDA_R_32F, CUSPARSE_ORDER_ROW);
  cusparseSpMM(handle, kPlain, kPlain, &one, doubling(4), in, &zero, out, CUDA_R_32F, {}, room(4096));  // row-major
}

static void gather_past_end() {
  UPLOAD(float, all, Floats(4, 1));
  UPLOAD(int, chosen, {0, fixed ? 3 : 4});
  ALLOCATE(float, some, 2);
  cusparseSpVecDescr_t x;
  cusparseCreateSpVec(&x, 4, 2, chosen, some, k32, kZeroBased, CUDA_R_32F);
  cusparseGather(handle, vector_of(4, all), x);  // gather-past-end
}

static void unsorted_rows() {
  UPLOAD(int, rows, {0, fixed ? 1 : 2, 1});
  ALLOCATE(int, starts, 4);
  cusparseXcoo2csr(handle, rows, 3, 3, starts, kZeroBased);  // unsorted-rows
}

static void unsorted_entries() {
  UPLOAD(int, rows, {0, fixed ? 1 : 2, 1});
  UPLOAD(float, values, Floats(3, 1));
  cusparseSpMatDescr_t a;
  cusparseCreateCoo(&a, 3, 3, 3, rows, rows, values, k32, kZeroBased, CUDA_R_32F);
  multiply_ones(a, 3);
}

static void transposed_offsets() {
  UPLOAD(int, starts, {0, 1, 2});
  UPLOAD(int, columns, {0, 4});
  ALLOCATE(int, column_starts, fixed ? 6 : 3);
  ALLOCATE(int, rows, 2);
  cusparseCsr2cscEx2(handle, 2, 5, 2, nullptr, starts, columns, nullptr, column_starts, rows, CUDA_R_32F, CUSPARSE_ACTION_SYMBOLIC, kZeroBased, CUSPARSE_CSR2CSC_ALG1, room(1 << 16));  // transposed-offsets
}

struct Solver {
  explicit Solver(void* shared = nullptr) {
    UPLOAD(float, x, Floats(4, 8));
    in = vector_of(4, values = x);
    cusparseSpSV_createDescr(&plan);
    size_t bytes = 0;
    cusparseSpSV_bufferSize(handle, kPlain, &one, a, in, in, CUDA_R_32F, {}, plan, &bytes);
    buffer = shared ? shared : room(bytes);
  }
  void analyse() { cusparseSpSV_analysis(handle, kPlain, &one, a, in, in, CUDA_R_32F, {}, plan, buffer); }
  void solve() { cusparseSpSV_solve(handle, kPlain, &one, a, in, in, CUDA_R_32F, {}, plan); }  // SOLVE

  cusparseSpMatDescr_t a = doubling(4);
  cusparseDnVecDescr_t in;
  cusparseSpSVDescr_t plan;
  float* values;
  void* buffer;
};

static void freed_analysis() {
  Solver lower;
  lower.analyse();
  if (!fixed) cudaFree(blocks.back()), blocks.pop_back();
  lower.solve();
}

static void shared_analysis() {
  Solver lower, upper(fixed ? nullptr : lower.buffer);
  lower.analyse();
  upper.analyse();
  for (int round = 0; round < 2; ++round) lower.solve();
  expect(download(lower.values, 4) == Floats(4, 2), "SpSV");
}

static void no_analysis() {
  Solver lower;
  if (fixed) lower.analyse();
  lower.solve();
}

static void product_without_room() {
  ALLOCATE(int, starts, 5);
  const cusparseSpMatDescr_t a = doubling(4), c = csr(4, 0, starts, nullptr, nullptr);
  cusparseSpGEMMDescr_t plan;
  cusparseSpGEMM_createDescr(&plan);
  for (const auto step : {cusparseSpGEMM_workEstimation, cusparseSpGEMM_compute}) {
    size_t bytes = 0;
    step(handle, kPlain, kPlain, &one, a, a, &zero, c, CUDA_R_32F, {}, plan, &bytes, nullptr);
    step(handle, kPlain, kPlain, &one, a, a, &zero, c, CUDA_R_32F, {}, plan, &bytes, room(bytes));
  }
  ALLOCATE(int, columns, 4);
  ALLOCATE(float, values, fixed ? 4 : 3);
  cusparseCsrSetPointers(c, starts, columns, values);
  cusparseSpGEMM_copy(handle, kPlain, kPlain, &one, a, a, &zero, c, CUDA_R_32F, {}, plan);  // product-without-room
  expect(download(values, 3) == Floats(3, 4), "SpGEMM");
}

static void short_diagonal() {
  UPLOAD(float, lower, Floats(fixed ? 4 : 3, 0));
  UPLOAD(float, middle, Floats(4, 2));
  UPLOAD(float, upper, Floats(4, 0));
  UPLOAD(float, right, Floats(4, 2));
  cusparseSgtsv2(handle, 4, 1, lower, middle, upper, right, 4, room(1 << 18));  // short-diagonal
}

static void pivot_on_host() {
  csrilu02Info_t info;
  cusparseCreateCsrilu02Info(&info);
  cusparseMatDescr_t general;
  cusparseCreateMatDescr(&general);
  UPLOAD(int, starts, counting(5));
  UPLOAD(float, values, Floats(4, 1));
  int bytes = 0, pivot = 0;
  cusparseScsrilu02_bufferSize(handle, 4, 4, general, values, starts, starts, info, &bytes);
  cusparseScsrilu02_analysis(handle, 4, 4, general, values, starts, starts, info, {}, room(bytes));
  if (!fixed) cusparseSetPointerMode(handle, CUSPARSE_POINTER_MODE_DEVICE);
  cusparseXcsrilu02_zeroPivot(handle, info, &pivot);  // pivot-on-host
}

// Correct: two streams scatter to different elements of one vector, and a graph repeats a product.
static void concurrent_and_captured() {
  cudaStream_t streams[2];
  UPLOAD(float, x, Floats(40, 0));
  ALLOCATE(float, y, 40);
  UPLOAD(float, ones, Floats(20, 1));
  const cusparseSpMatDescr_t a = doubling(40);
  const cusparseDnVecDescr_t in = vector_of(40, x);
  void* buffer = room(product_bytes(a, in));
  for (int odd = 0; odd < 2; ++odd) {
    Ints places = counting(20);
    for (int& place : places) place = 2 * place + odd;
    UPLOAD(int, indices, places);
    cusparseSpVecDescr_t some;
    cusparseCreateSpVec(&some, 40, 20, indices, ones, k32, kZeroBased, CUDA_R_32F);
    cudaStreamSynchronize(nullptr);
    cudaStreamCreateWithFlags(&streams[odd], cudaStreamNonBlocking);
    cusparseSetStream(handle, streams[odd]);
    cusparseScatter(handle, some, in);
  }
  cudaDeviceSynchronize();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(streams[1], cudaStreamCaptureModeGlobal);
  multiply(a, 40, x, y, &zero, buffer);
  cudaStreamEndCapture(streams[1], &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, streams[1]);
  cudaDeviceSynchronize();
  expect(download(y, 40) == Floats(40, 2), "the graph");
  cusparseSetStream(handle, nullptr);
  for (cudaStream_t stream : streams) cudaStreamDestroy(stream);
}

static const std::pair<const char*, void (*)()> kScenarios[] = {
    {"one-based-indices", [] { multiply_with({0, 1, 2, 3}, fixed ? Ints{0, 1, 2} : Ints{1, 2, 3}); }},
    {"one-based-matrix", [] { multiply_with({1, 2, 3, 4}, {1, 2, 3}, cusparseIndexBase_t(fixed)); }},
    {"zero-based-matrix", [] { multiply_with({0, 1, 2, 3}, {0, 1, 2}, cusparseIndexBase_t(!fixed)); }},
    {"counts-for-offsets", [] { multiply_with(fixed ? Ints{0, 2, 3, 4} : Ints{0, 2, 1, 1}, {0, 1, 1, 2}); }},
    {"last-offset-unset", [] { multiply_with({0, 1, 2, fixed ? 3 : 0}, {0, 1, 2}); }},
    {"nnz-too-small", [] { multiply_with({0, 1, 2, fixed ? 3 : 4}, {0, 1, 2}); }},
    {"large-index", [] { large_with(-1, 12345, kLarge); }},
    {"large-falling", [] { large_with(777, -1, 5); }},
    {"large-start", [] { large_with(0, -1, 1); }},
    {"unsorted-entries", unsorted_entries},
    {"large-end", [] { large_with(kLarge, -1, kLarge - 1); }},
    {"changed-indices", changed_indices},
    {"wide-offsets", [] { wide_indices(true); }},
    {"wide-columns", [] { wide_indices(false); }},
    {"unwritten-indices", unwritten_indices},
    {"unwritten-element", unwritten_element},
    {"added-to-unset", added_to_unset},
    {"in-place", in_place},
    {"double-beta", double_beta},
    {"double-values", double_values},
    {"host-vector", host_vector},
    {"small-buffer", small_buffer},
    {"destroyed-matrix", destroyed_matrix},
    {"other-stream", other_stream},
    {"mismatched-sizes", mismatched_sizes},
    {"narrow-size", narrow_size},
    {"row-major", row_major},
    {"gather-past-end", gather_past_end},
    {"unsorted-rows", unsorted_rows},
    {"transposed-offsets", transposed_offsets},
    {"freed-analysis", freed_analysis},
    {"shared-analysis", shared_analysis},
    {"no-analysis", no_analysis},
    {"product-without-room", product_without_room},
    {"short-diagonal", short_diagonal},
    {"pivot-on-host", pivot_on_host},
    {"concurrent-and-captured", concurrent_and_captured},
};

int main(int count, char** arguments) {
  const std::string wanted = arguments[1];
  fixed = count > 2;
  cusparseCreate(&handle);
  for (const auto& [name, scenario] : kScenarios) {
    if (wanted != "all" && wanted != name) continue;
    scenario();
    printf("ran %s\n", name);
  }
  cusparseDestroy(handle);
  for (void* block : blocks) cudaFree(block);
}
