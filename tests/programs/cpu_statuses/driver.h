// The driver API.
#pragma once

#include "statuses.h"

constexpr const char* kModule = R"(
.version 8.0
.target sm_75
.address_size 64
.visible .global .u32 counter = 5;
.visible .entry put(.param .u64 to) {
  .reg .u64 address;
  .reg .u32 value;
  ld.param.u64 address, [to];
  ld.global.u32 value, [counter];
  st.u32 [address], value;
})";

inline void driver() {
  CUdevice gpu;
  CUcontext context, current;
  CUdeviceptr memory, base;
  CUmodule module;
  CUfunction function;
  CUstream queue;
  CUevent mark;
  CUarray array;
  const char* text;
  void* arguments[] = {&memory};
  S(cuDeviceGetCount(&number));
  S(cuMemAlloc(&memory, 16));
  S(cuDriverGetVersion(&number));
  S(cuInit(1));
  S(cuInit(0));
  S(cuDeviceGet(&gpu, 99));
  S(cuDeviceGet(nullptr, 0));
  S(cuDeviceGet(&gpu, 0));
  S(cuDeviceGetName(host, 8, 99));
  S(cuDeviceGetAttribute(&number, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, gpu));
  S(number);
  S(cuGetErrorString(CUresult(12345), &text));
  S(cuMemAlloc(&memory, 16));
  S(cuStreamCreate(&queue, 0));
  S(cuCtxSynchronize());
  S(cuCtxGetDevice(&gpu));
  S(cuCtxGetCurrent(&current));
  S(current == nullptr);
  S(cuCtxPopCurrent(&current));
  S(cuCtxPushCurrent(nullptr));
  S(cuDevicePrimaryCtxRelease(gpu));
  S(cuCtxCreate(&context, nullptr, 0, 99));
  S(cuCtxCreate(&context, nullptr, 1 << 20, gpu));
  S(cuCtxCreate(&context, nullptr, 0, gpu));
  S(cuCtxPopCurrent(&current));
  S(current == context);
  S(cuMemAlloc(&memory, 16));
  S(cuCtxSetCurrent(context));
  S(cuMemAlloc(&memory, 0));
  S(cuMemAlloc(&memory, kHuge));
  S(cuMemAllocPitch(&memory, &pitch, 16, 16, 3));
  S(cuMemAllocManaged(&memory, 0, CU_MEM_ATTACH_GLOBAL));
  S(cuMemAlloc(&memory, 1024));
  S(cuMemGetAddressRange(&base, &size, memory + 100));
  S(size + (base - memory));
  S(cuMemGetAddressRange(&base, &size, CUdeviceptr(host)));
  S(cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory));
  S(number);
  S(cuPointerGetAttribute(&current, CU_POINTER_ATTRIBUTE_CONTEXT, memory));
  S(current == context);
  S(cuPointerGetAttribute(&out, CU_POINTER_ATTRIBUTE_HOST_POINTER, memory));
  S(cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CUdeviceptr(host)));
  S(cuMemcpyHtoD(memory, host, 1024));
  S(cuMemcpyHtoD(memory, host, 1025));
  S(cuMemcpyHtoD(CUdeviceptr(host), host + 64, 16));
  S(cuMemcpyDtoH(host, 0, 16));
  S(cuMemcpyDtoD(memory, memory + 512, 513));
  S(cuMemsetD32(memory, 1, 256));
  S(cuMemsetD32(memory, 1, 257));
  S(cuMemsetD32(memory + 2, 1, 4));
  S(cuMemsetD2D16(memory, 64, 1, 33, 2));
  CUDA_MEMCPY2D plane{0, 0, CU_MEMORYTYPE_HOST, host, 0, nullptr, 64, 0, 0, CU_MEMORYTYPE_DEVICE, nullptr, memory, nullptr, 64, 64, 16};
  S(cuMemcpy2D(&plane));
  S((plane.dstPitch = 32, cuMemcpy2D(&plane)));
  CUDA_ARRAY_DESCRIPTOR shape{16, 16, CU_AD_FORMAT_FLOAT, 3};
  S(cuArrayCreate(&array, &shape));
  S((shape.NumChannels = 4, cuArrayCreate(&array, &shape)));
  S(cuArrayDestroy(array));
  S(cuModuleLoad(&module, "/no/such/file"));
  S(cuModuleLoadData(&module, nullptr));
  S(cuModuleLoadData(&module, ".version 8.0\n.target sm_75\n.address_size 64\n.entry {{{"));
  S(cuModuleLoadData(&module, kModule));
  S(cuModuleGetFunction(&function, module, "absent"));
  S(cuModuleGetFunction(&function, nullptr, "put"));
  S(cuModuleGetFunction(&function, module, "put"));
  S(cuModuleGetGlobal(&base, &size, module, "absent"));
  S(cuModuleGetGlobal(&base, &size, module, "counter"));
  S(size);
  S(cuFuncGetAttribute(&number, CUfunction_attribute(99), function));
  S(cuOccupancyMaxPotentialBlockSize(&number, (int*)&flags, function, nullptr, 0, 300));
  S(flags);
  S(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, nullptr, arguments, nullptr));
  S(cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  S(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  S(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  S(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  S(cuMemcpyDtoH(&number, memory, 4));
  S(number);
  S(cuStreamCreate(&queue, 8));
  S(cuStreamCreate(&queue, CU_STREAM_NON_BLOCKING));
  S(cuEventCreate(&mark, 0));
  S(cuEventRecord(mark, queue));
  S(cuEventSynchronize(mark));
  S(cuStreamDestroy(queue));
  S(cuMemFree(memory + 4));
  S(cuMemFree(memory));
  S(cuMemFree(memory));
  S(cuMemFree(0));
  S(cuModuleUnload(module));
  S(cuCtxDestroy(nullptr));
  S(cuCtxDestroy(context));
  S(cuMemAlloc(&memory, 16));
  S(cudaGetLastError());
  cudaDriverEntryPointQueryResult found;
  S(cudaGetDriverEntryPointByVersion("cuNoSuchFunction", &out, 12000, cudaEnableDefault, &found));
  S(int(found));
  S(cudaGetDriverEntryPointByVersion("cuDeviceGet", &out, 99000, cudaEnableDefault, &found));
  S(cudaGetDriverEntryPointByVersion("cuDeviceGet", &out, 12000, cudaEnableDefault, &found));
  S(((decltype(&cuDeviceGet))out)(&gpu, 99));
  S(cudaFree(nullptr));
  S(cuDevicePrimaryCtxRetain(&context, gpu));
  S(cuCtxGetCurrent(&current));
  S(current == context);
}
