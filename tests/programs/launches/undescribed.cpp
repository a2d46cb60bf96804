// Calls routines of library.c that cuvet has no description of. The first argument names a scenario; a second
// names a mistake in memory that the routine is not given.
#include <cuda_runtime.h>

#include <cstdio>
#include <string>

extern "C" int cudnnCreate();
extern "C" int cusparseSpMMOp(void* values, cudaStream_t stream);
extern "C" int library_fill(void* values, int count, cudaStream_t stream);
extern "C" int library_clear(void* values, cudaStream_t stream);
extern "C" int library_upload_table(void* values);
extern "C" int library_wait(cudaStream_t stream);

int main(int argc, char** argv) {
  const std::string how = argv[1], mistake = argc > 2 ? argv[2] : "";
  int values[16] = {};
  int *d_given = nullptr, *d_other = nullptr, *pinned = nullptr;
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&d_given, sizeof values);
  cudaMalloc(&d_other, sizeof values);
  cudaMallocHost(&pinned, sizeof values);
  if (how != "routine") cudnnCreate();
  if (mistake != "unwritten") {
    cudaMemsetAsync(d_other, 0, sizeof values, stream);
    cudaMemcpyAsync(pinned, d_other, sizeof values, cudaMemcpyDeviceToHost, stream);
  }

  if (how == "routine") cusparseSpMMOp(d_given, stream);
  if (how == "kernel") library_fill(d_given, 16, stream);
  if (how == "fill") library_clear(d_given, stream);
  if (how == "table") library_upload_table(d_given);

  if (mistake != "early") library_wait(stream);
  if (mistake != "unwritten") values[0] = pinned[0];  // EARLY
  cudaStreamSynchronize(stream);
  cudaMemcpy(values, d_given, sizeof values, cudaMemcpyDeviceToHost);
  cudaMemcpy(values, d_other, sizeof values, cudaMemcpyDeviceToHost);  // UNWRITTEN
  cudaFree(d_given);
  cudaFree(d_other);
  cudaFreeHost(pinned);
  cudaStreamDestroy(stream);
  std::puts("ok");
}
