import cupy

kernel = cupy.RawKernel('extern "C" __global__ void fill(float* out) { out[threadIdx.x] = 1; }', "fill")
values = cupy.zeros(128, cupy.float32)
kernel((1,), (132,), (values,))
cupy.cuda.Device().synchronize()
