"""arrays.py [bad]: kernels on the arrays of CuPy's pool. With `bad`, each function has one mistake."""

import _thread
import sys
import threading

import cupy as cp
import numpy as np

BAD = int("bad" in sys.argv)
kernel = cp.RawKernel(
    'extern "C" __global__ void fill(int* to, int count) { if (threadIdx.x < count) to[threadIdx.x] = 1; }', "fill"
)


def rounded():
    kernel((1,), (256,), (cp.empty(100, cp.int32), np.int32(100 + BAD)))


def freed():
    array = cp.empty(77, cp.int32)
    address = np.uint64(array.data.ptr)
    if BAD:
        del array
    kernel((1,), (128,), (address, np.int32(77)))


def in_other_thread():
    """It takes what the main thread has freed. The thread is none of `threading`'s."""
    done = threading.Event()

    def work():
        kernel((1,), (192,), (cp.empty(128, cp.int32), np.int32(128 + BAD)))
        done.set()

    _thread.start_new_thread(work, ())
    assert done.wait(60)


class Counting(cp.cuda.MemoryHook):
    calls = 0

    def malloc_postprocess(self, **_):
        self.calls += 1


cp.empty(1 << 20, cp.int32)
with Counting() as own_hook:
    rounded()
freed()
in_other_thread()
cp.cuda.Device().synchronize()
assert own_hook.calls == 1 and not cp.cuda.memory_hook.get_memory_hooks()
kept = cp.empty(10)
print("ok")
