// Is built as libcudnn.so.9 and as libcusparse.so.12, and behaves as NVIDIA's libraries do: it finds the driver by name, probes with a call that
// fails, never frees its workspace, and copies bytes that nothing has written.
#include "driver.h"

static CUfunction fill;
static CUdeviceptr workspace;

int cudnnCreate(void) {
  CUmodule module;
  CUdevice device;
  BY_DLSYM(cuDeviceGet)(&device, 1000);
  BY_PROC_ADDRESS(cuMemAlloc)(&workspace, 64);
  BY_PROC_ADDRESS(cuModuleLoadData)(&module, kFillPtx);
  return BY_PROC_ADDRESS(cuModuleGetFunction)(&fill, module, "fill");
}

int library_fill(void* values, int count, CUstream stream) {
  void* arguments[] = {&values};
  return BY_PROC_ADDRESS(cuLaunchKernel)(fill, 1, 1, 1, count, 1, 1, 0, stream, arguments, 0) != CUDA_SUCCESS;
}

int library_save(void* values) {
  return BY_PROC_ADDRESS(cuMemcpyDtoD)(workspace, (CUdeviceptr)values, 64) != CUDA_SUCCESS;
}

int library_clear(void* values, CUstream stream) {
  return BY_PROC_ADDRESS(cuMemsetD8Async)((CUdeviceptr)values, 0, 64, stream) != CUDA_SUCCESS;
}

// As for a kernel that loads its pointers from the workspace.
int library_upload_table(void* values) {
  return BY_PROC_ADDRESS(cuMemcpyHtoD)(workspace, &values, sizeof values) != CUDA_SUCCESS;
}

int library_wait(CUstream stream) { return BY_PROC_ADDRESS(cuStreamSynchronize)(stream) != CUDA_SUCCESS; }

// A routine of cuSPARSE's that cuvet does not describe.
int cusparseSpMMOp(void* values, CUstream stream) {
  return (!fill && cudnnCreate()) || library_fill(values, 16, stream);
}

int library_join(CUstream first, CUstream second) {
  CUevent event;
  BY_PROC_ADDRESS(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING);
  BY_PROC_ADDRESS(cuEventRecord)(event, first);
  return BY_PROC_ADDRESS(cuStreamWaitEvent)(second, event, 0) != CUDA_SUCCESS;
}
