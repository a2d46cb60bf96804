// Values from unwritten memory, and where they end up. `scenarios NAME` makes one mistake, `scenarios NAME fixed` runs
// its correct twin, and `scenarios twins` runs all the twins.
#include <mma.h>

#include <cstdio>
#include <string>

#define T ((int)threadIdx.x)

constexpr int kThreads = 64, kWords = 256;
int host[kWords];

// An allocation whose first bytes are zero, and whose others are unwritten.
template <class Element = int>
struct Buffer {
  explicit Buffer(size_t written_bytes = 0) {
    cudaMalloc(&data, sizeof host);
    cudaMemset(data, 0, written_bytes);
  }
  ~Buffer() { cudaFree(data); }
  operator Element*() const { return data; }
  void download(size_t bytes = kThreads * sizeof(int)) const { cudaMemcpy(host, data, bytes, cudaMemcpyDeviceToHost); }

  Element* data;
};
constexpr size_t kSome = 50 * sizeof(int), kAll = sizeof host;

__global__ void copy(const int* in, int* out) { out[T] = in[T]; }
__global__ void increment(const int* in, int* out) { out[T] = in[T] + 1; }
__global__ void fill(int* out, int stride = 1) { out[T * stride] = T; }

// Results that stay unwritten.

__global__ void triple_downloaded(const int* in, int* out) { out[T] = 3 * in[T]; }  // downloaded:here
void downloaded(bool fixed) {
  Buffer in(kSome), out;
  triple_downloaded<<<1, kThreads>>>(in, out);
  out.download(fixed ? kSome : kSome + 4);
}

__global__ void triple_over_written(const int* in, int* out) { out[T] = 3 * in[T]; }  // over_written:here
void over_written(bool fixed) {
  Buffer in(kSome), out(kAll);
  triple_over_written<<<1, kThreads>>>(in, out);
  if (fixed) cudaMemsetAsync(out + 50, 0, kAll - kSome);
  out.download();
}

__global__ void triple_replaced(const int* in, volatile int* out, bool fixed) {
  out[T] = 3 * in[T];  // replaced:here
  __syncthreads();
  if (fixed) out[kThreads - 1 - T] = 0;
}
void replaced(bool fixed) {
  Buffer in(kSome), out(kAll);
  triple_replaced<<<1, kThreads>>>(in, out, fixed);
  out.download();
}

__global__ void triple_passed_on(const int* in, int* out) { out[T] = 3 * in[T]; }  // passed_on:here
void passed_on(bool fixed) {
  Buffer in(kSome), first, second(kAll), third(kAll), out;
  triple_passed_on<<<1, kThreads>>>(in, first);
  increment<<<1, kThreads>>>(first, second);
  cudaMemcpyAsync(third + 8, second, kThreads * sizeof(int), cudaMemcpyDeviceToDevice);
  copy<<<1, kThreads>>>(third + 8, out);
  out.download(fixed ? kSome : kSome + 4);
}

__global__ void triple_later_index(const int* in, int* out) { out[T] = 3 * in[T]; }  // later_index:here
__global__ void look_up(const int* indices, const int* table, int* out) { out[T] = table[indices[T] & 7]; }
void later_index(bool fixed) {
  Buffer in(kSome), indices, table(kAll), out;
  triple_later_index<<<1, kThreads>>>(in, indices);
  look_up<<<1, fixed ? 50 : 51>>>(indices, table, out);
}

__global__ void triple_in_graph(const int* in, int* out) { out[T] = 3 * in[T]; }  // in_graph:here
void in_graph(bool fixed) {
  Buffer in(kSome), out;
  int* pinned;
  cudaMallocHost(&pinned, kAll);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  triple_in_graph<<<1, kThreads, 0, stream>>>(in, out);
  cudaMemcpyAsync(pinned, out, fixed ? kSome : kSome + 4, cudaMemcpyDeviceToHost, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
  cudaFreeHost(pinned);
}

__global__ void triple_to_pinned(const int* in, int* out) { out[T] = 3 * in[T]; }  // to_pinned:here
void to_pinned(bool fixed) {
  Buffer in(kSome);
  int* pinned;
  cudaMallocHost(&pinned, kAll);
  triple_to_pinned<<<1, fixed ? 50 : 51>>>(in, pinned);
  cudaDeviceSynchronize();
  cudaFreeHost(pinned);
}

__global__ void print_first(const int* in) { printf("%d\n", in[50] + 1); }  // printed:here
void printed(bool fixed) {
  Buffer in(fixed ? kAll : kSome);
  print_first<<<1, 1>>>(in);
}

// Partly written words.

__global__ void shift_partial(const int* in, int* out, bool fixed) {
  const int word = in[T];  // shifted_word:here
  if (fixed)
    out[T] = word & 0xffff;
  else
    out[kThreads + T] = word >> 12;
}
void shifted_word(bool fixed) {
  Buffer in(kSome - 2), out(kAll);
  shift_partial<<<1, 50>>>(in, out, fixed);
  out.download(kAll);
}

__global__ void sum_bytes(const uint2* in, int* out, int count) {
  const uint2 words = in[T];  // byte_tail:here
  int sum = 0;
  for (int k = 0; k < 8; ++k) sum += 8 * T + k < count ? (k < 4 ? words.x : words.y) >> k % 4 * 8 & 0xff : 0;
  out[T] = sum;
}
void byte_tail(bool fixed) {
  Buffer<uint2> in(kSome + 2);
  Buffer out;
  sum_bytes<<<1, kThreads>>>(in, out, fixed ? kSome + 2 : kSome + 9);
  out.download();
}

__global__ void negate_partial(const int* in, int* out) { out[T] = -in[T]; }  // moved_word:here
void moved_word(bool fixed) {
  Buffer in(kSome - 2), out(kAll);
  (fixed ? copy : negate_partial)<<<1, 50>>>(in, out);
  out.download();
}

__global__ void convert_partial(int* out, bool fixed) {
  __shared__ int words[kThreads];
  ((short*)words)[2 * T] = T;
  if (fixed) ((short*)words)[2 * T + 1] = 0;
  __syncthreads();
  out[T] = 0.5f * words[T * 7 % kThreads];  // shared_word:here
}
void shared_word(bool fixed) {
  Buffer out;
  convert_partial<<<1, kThreads>>>(out, fixed);
  out.download();
}

__global__ void read_local_bytes(int* out, int written, int read) {
  char text[16];
  for (int i = 0; i < written; ++i) text[i] = i + T;
  out[T] = 3 * text[read];  // local_byte:here
}
void local_byte(bool fixed) {
  Buffer out;
  read_local_bytes<<<1, kThreads>>>(out, 6, fixed ? 5 : 6);
  out.download();
}

struct alignas(8) Record {
  char tag;
  short count;
  int weight;
};
__global__ void make_records(Record* records, bool fixed) {
  records[T].tag = 1;
  if (fixed) records[T].count = T;
  records[T].weight = 2;
}
__global__ void move_records(const Record* from, Record* to) {
  const Record record = from[T];
  to[kThreads - 1 - T] = record;
}
__global__ void weigh_records(const Record* records, int* out) {
  const Record record = records[T];
  out[T] = record.tag + record.count * record.weight;
}
void struct_member(bool fixed) {
  Buffer<Record> records, moved;
  Buffer out;
  make_records<<<1, kThreads>>>(records, fixed);
  move_records<<<1, kThreads>>>(records, moved);
  weigh_records<<<1, kThreads>>>(moved, out);
  if (fixed) moved.download(kThreads * sizeof(Record));
  out.download();
}

// Its padding is loaded first, and copied along.
struct Reading {
  char tag, filler;
  short count;
};
__global__ void make_readings(Reading* readings, bool fixed) {
  readings[T].tag = 1;
  if (fixed) readings[T].count = T;
}
__global__ void keep_and_count(const Reading* readings, Reading* kept, int* out) {
  const Reading reading = readings[T];  // member_after_padding:here
  kept[T] = reading;
  out[T] = 3 * reading.count;
}
void member_after_padding(bool fixed) {
  Buffer<Reading> readings, kept;
  Buffer out;
  make_readings<<<1, kThreads>>>(readings, fixed);
  keep_and_count<<<1, kThreads>>>(readings, kept, out);
  out.download();
}

// What a graph allocates is unwritten at each launch, but for what its own nodes write.
__global__ void triple_graph_allocation(const int* in, int* out) { out[T] = 3 * in[T]; }  // graph_allocation:here
void graph_allocation(bool fixed) {
  int *pinned, *in, *out;
  cudaMallocHost(&pinned, kAll);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&in, kAll, stream);
  cudaMallocAsync(&out, kAll, stream);
  cudaMemsetAsync(in + 40, 0, kSome - 40 * sizeof(int), stream);
  fill<<<1, 40, 0, stream>>>(in);
  triple_graph_allocation<<<1, kThreads, 0, stream>>>(in, out);
  cudaMemcpyAsync(pinned, out, fixed ? kSome : kSome + 4, cudaMemcpyDeviceToHost, stream);
  cudaFreeAsync(in, stream);
  cudaFreeAsync(out, stream);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int launch = 0; launch < 3; ++launch) cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
  cudaFreeHost(pinned);
}

// Each of these twins needs an exemption, which must not cover the mistake.

__global__ void write_bits(unsigned* bits, unsigned* other, bool fixed) {
  const unsigned bit = 1U << T;
  if (!fixed)
    atomicOr(other, bit);  // atomic_bits:here
  else if (T % 3 == 0)
    atomicOr(bits + T / 32, bit);
  else
    atomicAnd(bits + T / 32, ~bit);
}
void atomic_bits(bool fixed) {
  Buffer<unsigned> bits, other;
  write_bits<<<1, 32>>>(bits, other, fixed);
}

struct Fields {
  unsigned low : 3, high : 9;
};
__global__ void set_field(Fields* fields) { fields[T].high = T; }
__global__ void set_flag(int* flags) { flags[T] |= 1 << T % 8; }  // merged_bits:here
void merged_bits(bool fixed) {
  Buffer words;
  if (fixed)
    set_field<<<1, kThreads>>>((Fields*)words.data);
  else
    set_flag<<<1, kThreads>>>(words);
  words.download();
}

__global__ void vote_on(const int* in, int* out, bool fixed) {
  const int value = in[T];  // voted:here
  out[T] = fixed ? __ballot_sync(~0U, value > 0) & 1 : __any_sync(~0U, value > 0);
}
void voted(bool fixed) {
  Buffer in(4), out;
  vote_on<<<1, 32>>>(in, out, fixed);
}

__global__ void multiply_tiles(const half* in, float* out) {
#if __CUDA_ARCH__ >= 700
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, row_major> b;
  fragment<accumulator, 16, 16, 16, float> c;
  fill_fragment(c, 0);
  load_matrix_sync(a, in, 16);
  load_matrix_sync(b, in, 16);
  mma_sync(c, a, b, c);
  store_matrix_sync(out, c, 16, mem_row_major);
#endif
}
void matrix() {
  Buffer<half> in(kSome);
  Buffer<float> out;
  multiply_tiles<<<1, 32>>>(in, out);
}

__global__ void fetch(cudaTextureObject_t texture, int* out) { out[T] = tex1Dfetch<int>(texture, T); }
void texture() {
  Buffer in(kAll), out;
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {in.data, cudaCreateChannelDesc<int>(), kAll};
  const cudaTextureDesc description{};
  cudaTextureObject_t object;
  cudaCreateTextureObject(&object, &resource, &description, nullptr);
  fetch<<<1, kThreads>>>(object, out);
  cudaDeviceSynchronize();
  cudaDestroyTextureObject(object);
}

__global__ void branch_on_slots(int* out, int written, int visited, bool fixed) {
  int slots[8];
  volatile int marks[8];
  for (int k = 0; k < written; ++k) slots[k] = T;
#pragma unroll 1
  for (int k = 0; k < visited; ++k) {
    const int slot = slots[k];  // local_branch:here
    if (fixed) {
      if (slot != 12345) marks[k] = marks[7 - k] = k;
    } else if (slot != 12345) {
      out[T] = k;
    }
  }
}
void local_branch(bool fixed) {
  Buffer out;
  branch_on_slots<<<1, kThreads>>>(out, 2, 4, fixed);
}

constexpr int kWidth = 50;
__global__ void fill_rows(int* rows) { rows[blockIdx.x * kThreads + T] = T; }
__global__ void triple_rows(const int* rows, int* out, bool fixed) {
  const int i = blockIdx.x * kThreads + T;
  const int value = 3 * rows[i];  // rows:here
  if (fixed || T == kWidth) out[fixed ? i : blockIdx.x] = value;
}
void rows(bool fixed) {
  Buffer in, out;
  fill_rows<<<4, kWidth>>>(in);
  triple_rows<<<4, kThreads>>>(in, out, fixed);
  out.download(fixed ? kAll : 4 * sizeof(int));
}

// Gaps that a download must not take for padding.

template <class Launch>
void download_ints(Launch launch) {
  int* values;
  cudaMalloc(&values, sizeof host);
  launch(values);
  cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);  // gaps:here
  cudaFree(values);
}
void last_element(bool fixed) {
  download_ints([&](int* values) { fill<<<1, fixed ? kWords : kWords - 1>>>(values); });
}
void wrong_stride(bool fixed) {
  download_ints([&](int* values) { fill<<<1, fixed ? kWords : kWords / 2>>>(values, fixed ? 1 : 2); });
}
void missing_rows(bool fixed) {
  download_ints([&](int* values) { fill_rows<<<fixed ? 4 : 2, kWidth>>>(values); });
}

// The stack.

__device__ __noinline__ const int* make_table(int* callers, int n, bool fixed) {
  int own[8];
  int* volatile table = fixed ? callers : own;
  for (int i = 0; i < n; ++i) table[i] = i;
  return table;
}
__global__ void read_table(int* out, int n, bool fixed) {
  int kept[8];
  out[T] = make_table(kept, n, fixed)[T % n];  // returned:here
}
void returned(bool fixed) {
  Buffer out;
  read_table<<<1, kThreads>>>(out, 8, fixed);
}

__device__ __noinline__ const int* deepest_table(int* callers, int depth, bool fixed) {
  int own[8];
  int* volatile table = fixed ? callers : own;
  table[0] = depth;
  const int* deeper = depth > 0 ? deepest_table(callers, depth - 1, fixed) : table;
  table[1] = depth;
  return deeper;
}
__global__ void read_deepest(int* out, bool fixed) {
  int kept[8];
  out[T] = *deepest_table(kept, 2, fixed);  // returned_from_recursion:here
}
void returned_from_recursion(bool fixed) {
  Buffer out;
  read_deepest<<<1, kThreads>>>(out, fixed);
}

// A result that is written and read in pieces of different sizes outlives its function.
union Pieces {
  char bytes[8];
  int words[2];
};
__device__ __noinline__ Pieces make_pieces(int value) {
  Pieces pieces;
  for (int i = 0; i < 8; ++i) pieces.bytes[i] = value + i;
  return pieces;
}
__global__ void read_pieces(int* out) { out[T] = make_pieces(T).words[1]; }
void returned_union(bool) {
  Buffer out;
  read_pieces<<<1, kThreads>>>(out);
}

// ptxas gives it a frame of 48 bytes, so 21 calls fit the default stack.
__device__ __noinline__ double fraction(const double* terms, int depth, double x) {
  if (depth == 0) return 0;
  const double a = terms[depth], b = terms[2 * depth];
  const double rest = fraction(terms, depth - 1, x);  // too_deep:here
  return rest * x / (a + 1) + b * rest;
}
__global__ void evaluate(double* terms, int depth) { terms[0] = fraction(terms, depth, terms[1]); }
void too_deep(bool fixed) {
  Buffer<double> terms(kAll);
  evaluate<<<1, 1>>>(terms, fixed ? 20 : 40);
}

__global__ void allocate(int** kept, bool fills) {
  *kept = new int;
  if (fills) **kept = 1;
}
void heap(bool fixed) {
  Buffer<int*> kept;
  allocate<<<1, 1>>>(kept, fixed);
}

struct Scenario {
  const char* name;
  void (*run)(bool fixed);
};
#define SCENARIO(name) {#name, name}
const Scenario kScenarios[] = {
    SCENARIO(downloaded),   SCENARIO(over_written), SCENARIO(replaced),     SCENARIO(passed_on),
    SCENARIO(later_index),  SCENARIO(in_graph),     SCENARIO(to_pinned),    SCENARIO(printed),
    SCENARIO(shifted_word), SCENARIO(shared_word),  SCENARIO(local_byte),   SCENARIO(struct_member),
    SCENARIO(atomic_bits),  SCENARIO(merged_bits),  SCENARIO(voted),        SCENARIO(local_branch),
    SCENARIO(rows),         SCENARIO(last_element), SCENARIO(wrong_stride), SCENARIO(missing_rows),
    SCENARIO(returned),     SCENARIO(returned_from_recursion),              SCENARIO(too_deep),
    SCENARIO(moved_word),   SCENARIO(byte_tail), SCENARIO(returned_union), SCENARIO(member_after_padding),
    SCENARIO(graph_allocation)};

int main(int argc, char** argv) {
  const std::string wanted = argv[1];
  for (const Scenario& scenario : kScenarios)
    if (wanted == scenario.name || wanted == "twins") scenario.run(wanted == "twins" || argc > 2);
  if (wanted == "matrix") matrix();
  if (wanted == "texture") texture();
  if (wanted == "heap") heap(argc > 2);
  cudaDeviceSynchronize();
  puts("done");
}
