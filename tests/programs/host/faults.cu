// Faults of host code, and CUDA's memory handed to libc.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "scenarios.h"

void store_first(float* values, float value);
void use(const volatile void* memory);

constexpr int kCount = 64;
constexpr size_t kBytes = kCount * sizeof(float);
volatile float sink;
volatile int run_time_side = 20000, zero = 0;
volatile size_t run_time_bytes = kBytes;
float* d_global;

template <class T>
void allocate(T** pointer) {
  fixed ? cudaMallocManaged(pointer, kBytes) : cudaMalloc(pointer, kBytes);
  cudaMemset(*pointer, 0, kBytes);
  cudaDeviceSynchronize();
}

__noinline__ void write_local() {
  float* d_prices;
  allocate(&d_prices);
  d_prices[3] = 1;  // WRITE-LOCAL
  cudaFree(d_prices);
}

__noinline__ void read_global() {
  allocate(&d_global);
  sink = d_global[5];  // READ-GLOBAL
  cudaFree(d_global);
}

__noinline__ void other_file() {
  float* d_prices;
  allocate(&d_prices);
  store_first(d_prices, 2);
  cudaFree(d_prices);
}

struct Layer {
  int width;
  float* weights[2];
};

__noinline__ void member() {
  Layer layer{};
  allocate(&layer.weights[1]);
  layer.weights[1][0] = 1;  // MEMBER
  cudaFree(layer.weights[1]);
}

__noinline__ void in_thread() {
  float* d_prices;
  allocate(&d_prices);
  std::thread([=] { d_prices[0] = 1; }).join();  // IN-THREAD
  cudaFree(d_prices);
}

template <class Use>
void with_text(Use use) {
  char* d_text;
  allocate(&d_text);
  use(d_text);
  cudaFree(d_text);
}

void libc_memcpy() {
  with_text([](char* text) {
    char copy[kBytes];
    memcpy(copy, text, run_time_bytes);  // MEMCPY
    use(copy);
  });
}

void libc_printf() {
  with_text([](char* text) { use(text + printf("[%s]\n", text)); });  // PRINTF
}

void libc_write() {
  with_text([](char* text) { use(text + write(open("out", O_WRONLY | O_CREAT, 0600), text, kBytes)); });  // SYSCALL-WRITE
}

void libc_read() {
  with_text([](char* text) { use(text + read(open("/dev/zero", O_RDONLY), text, kBytes)); });  // SYSCALL-READ
}

void libc_fread() {
  with_text([](char* text) { use(text + fread(text, 1, 8, fopen("/dev/zero", "r"))); });  // FREAD
}

__noinline__ void free_device() {
  float* d_prices;
  cudaMalloc(&d_prices, kBytes);
  if (!fixed) free(d_prices);  // FREE
  if (fixed) cudaFree(d_prices);
  use(&d_prices);
}

__noinline__ void delete_managed() {
  float* shared;
  cudaMallocManaged(&shared, kBytes);
  if (!fixed) delete shared;  // DELETE
  if (fixed) cudaFree(shared);
  use(&shared);
}

__noinline__ void realloc_pinned() {
  float* pinned;
  cudaMallocHost(&pinned, kBytes);
  if (!fixed) use(realloc(pinned, 2 * kBytes));  // REALLOC
  cudaFreeHost(pinned);
}

__noinline__ void free_elsewhere(void* pointer, void* block) {
  cudaFree(nullptr);
  free(fixed ? block : pointer);  // NO-BLOCK
  use(&pointer);
}

void free_local() {
  float table[kCount];
  free_elsewhere(table, malloc(8));
}

void free_static() { free_elsewhere(&d_global, malloc(8)); }

void free_cursor() {
  char* text = static_cast<char*>(malloc(kBytes));
  free_elsewhere(text + 48, text);
}

__noinline__ void freed_pinned() {
  float* pinned;
  cudaMallocHost(&pinned, kBytes);
  if (!fixed) cudaFreeHost(pinned);
  pinned[1] = 2;  // FREED-PINNED
  if (fixed) cudaFreeHost(pinned);
}

template <int kSide>
__noinline__ void fixed_size_matrix() {
  int small[4];
  double matrix[kSide][kSide];  // MATRIX
  use(small);
  use(matrix);
  cudaFree(nullptr);
}

void big_frame() { fixed ? fixed_size_matrix<100>() : fixed_size_matrix<12000>(); }
void just_over() { fixed ? fixed_size_matrix<900>() : fixed_size_matrix<1030>(); }
void big_frame_in_thread() { std::thread(just_over).join(); }

__noinline__ void variable_length() {
  const int side = fixed ? 10 : run_time_side;
  float grid[side][side];  // VARIABLE-LENGTH
  use(grid);
}

__noinline__ int descend(int depth) {
  const int below = fixed && depth == 100 ? 0 : descend(depth + 1);  // RECURSION
  use(&below);
  return below + 1;
}

void recursion() { sink = descend(0); }

// Where the frame ends there is memory, so nothing faults.
__noinline__ void landing_frame() {
  float table[16 << 20];  // LANDING
  use(table);
  cudaDeviceSynchronize();
  use(table);
}

void lands_in_mapping() {
  constexpr size_t kMebibyte = 1 << 20;
  char* here = static_cast<char*>(__builtin_frame_address(0));
  char* landing = here - reinterpret_cast<size_t>(here) % kMebibyte - 68 * kMebibyte;
  mmap(landing, 8 * kMebibyte, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (!fixed) landing_frame();
}

__noinline__ void null_pointer() {
  float value = 0;
  volatile float* volatile pointer = fixed ? &value : nullptr;
  *pointer = 1;  // NULL-POINTER
}

__noinline__ void null_function() {
  void (*volatile function)() = fixed ? null_pointer : nullptr;
  function();  // NULL-FUNCTION
  use(&function);
}

__noinline__ void divide() { sink = run_time_side / (zero + fixed); }  // DIVIDE

int main(int argc, char** argv) {
  return run_scenario(argc, argv, {SCENARIO(write_local), SCENARIO(read_global), SCENARIO(other_file), SCENARIO(member),
      SCENARIO(in_thread), SCENARIO(libc_memcpy), SCENARIO(libc_printf), SCENARIO(libc_write), SCENARIO(libc_read),
      SCENARIO(libc_fread), SCENARIO(free_device), SCENARIO(delete_managed), SCENARIO(realloc_pinned),
      SCENARIO(free_local), SCENARIO(free_static), SCENARIO(free_cursor),
      SCENARIO(freed_pinned), SCENARIO(big_frame), SCENARIO(just_over), SCENARIO(big_frame_in_thread),
      SCENARIO(variable_length), SCENARIO(recursion), SCENARIO(lands_in_mapping), SCENARIO(null_pointer),
      SCENARIO(null_function), SCENARIO(divide)});
}
