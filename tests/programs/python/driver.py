"""Just enough of the driver API, through ctypes, so that a Python without packages can launch a kernel."""

import ctypes

PTX = b"""
.version 8.0
.target sm_80
.address_size 64
.visible .entry fill(.param .u64 out) {
  .reg .u32 %i;
  .reg .u64 %base, %offset, %address;
  ld.param.u64 %base, [out];
  mov.u32 %i, %tid.x;
  mul.wide.u32 %offset, %i, 4;
  add.u64 %address, %base, %offset;
  st.global.u32 [%address], %i;
  ret;
}
"""

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(ctypes.byref(module), PTX)
cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"fill")


def integers(count):
    pointer = ctypes.c_void_p()
    cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(4 * count))
    return pointer


def free(pointer):
    cuda.cuMemFree_v2(pointer)


def fill(pointer, count):
    cuda.cuCtxSetCurrent(context)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(pointer))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, count, 1, 1, 0, None, arguments, None)


def synchronize():
    cuda.cuCtxSynchronize()
