// Runs the kernels through the CUDA runtime.
#include <map>
#include <stdexcept>

#include "device.h"
#include "kernels.h"

namespace bench {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

const void* find_kernel(const std::string& name) {
#define NAMED(kernel) {#kernel, reinterpret_cast<const void*>(kernel)}
  static const std::map<std::string, const void*> kernels = {
      NAMED(triad),     NAMED(stencil), NAMED(transpose), NAMED(matmul),     NAMED(reduce),  NAMED(scan),
      NAMED(histogram), NAMED(spmv),    NAMED(nbody),     NAMED(mandelbrot), NAMED(bitonic), NAMED(options)};
  return kernels.at(name);
}

}  // namespace

Buffer allocate(size_t size_bytes, const void* contents) {
  void* pointer = nullptr;
  check(cudaMalloc(&pointer, size_bytes));
  if (contents) check(cudaMemcpy(pointer, contents, size_bytes, cudaMemcpyHostToDevice));
  return {pointer, size_bytes};
}

void read(const Buffer& buffer, void* contents) {
  check(cudaMemcpy(contents, buffer.handle, buffer.size_bytes, cudaMemcpyDeviceToHost));
}

void release(const Buffer& buffer) { check(cudaFree(buffer.handle)); }

void run_and_wait(const Launch& launch) {
  auto arguments = launch.arguments;
  std::vector<void*> addresses;
  for (auto& argument : arguments) addresses.push_back(std::visit([](auto& value) -> void* { return &value; }, argument));
  check(cudaLaunchKernel(find_kernel(launch.kernel), dim3(launch.grid.x, launch.grid.y),
                         dim3(launch.block.x, launch.block.y), addresses.data()));
  check(cudaDeviceSynchronize());
}

}  // namespace bench
