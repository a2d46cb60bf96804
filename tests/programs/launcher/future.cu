// Hands the driver PTX with an instruction that does not exist.
#include <cuda.h>

const char kFuture[] = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .entry novel() {
  .reg .b32 %r<2>;
  teleport.b32 %r0, %r1;
  ret;
})";

int main() {
  CUmodule module;
  CUfunction function;
  cudaFree(nullptr);
  cuModuleLoadData(&module, kFuture);
  cuModuleGetFunction(&function, module, "novel");
  cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  cuCtxSynchronize();
}
