"""arrays.py cupy|numba [bad]: kernels that are written in a string and in Python."""

import sys
import weakref

import numpy as np

SPARE = int("bad" in sys.argv)


class Model:
    pass


def with_cupy():
    import cupy

    double = cupy.RawKernel(
        r"""
        extern "C" __global__ void twice(float* rows, int count) {
          int i = blockIdx.x * blockDim.x + threadIdx.x;
          if (i < count) rows[i] *= 2;  // RAW
        }
        """,
        "twice",
    )
    shift = cupy.ElementwiseKernel(
        "raw int32 source, int32 by",
        "int32 target",
        "target = source[i + by]",  # ELEMENTWISE
        "shift",
    )
    cupy.empty(1 << 20, cupy.float32)  # The arrays are cut from this block.
    model = Model()
    model.layers = [cupy.asarray(np.ones((8, 16), np.float32))]
    steps = cupy.asarray(np.arange(128, dtype=np.int32))
    shifted = cupy.empty(126, cupy.int32)
    double((1,), (256,), (model.layers[0], np.int32(128 + SPARE)))  # RAW-LAUNCH
    shift(steps, 2 + SPARE, shifted)
    is_right = (model.layers[0].get() == 2).all() and shifted.get()[0] >= 2
    # The search for an array's name must not keep it alive.
    watch = weakref.ref(model)
    del model
    return is_right and watch() is None


def with_numba():
    from numba import config, cuda

    np.row_stack = np.vstack  # numba-cuda 0.30 needs this name, which NumPy 2.5 dropped.
    config.CUDA_LOW_OCCUPANCY_WARNINGS = 0

    @cuda.jit
    def scale(inputs, outputs):
        i = cuda.grid(1)
        outputs[i] = 2 * inputs[i]  # NUMBA

    inputs = cuda.to_device(np.ones(256, np.float64))
    scaled = cuda.device_array(100 if SPARE else 128, np.float64)
    scale[2, 64](inputs, scaled)  # NUMBA-LAUNCH
    return (scaled.copy_to_host() == 2).all()


print("ok" if {"cupy": with_cupy, "numba": with_numba}[sys.argv[1]]() else "wrong")
