"""CuPy's fft and linalg give NumPy's results."""

import cupy
import numpy

random = numpy.random.default_rng(1)
square, tall, stack = random.random((6, 6)), random.random((7, 4)), random.random((3, 4, 4))
definite = square @ square.T + numpy.eye(6)
signal = square + 1j * square.T


def agree(module, name, *arrays, key=lambda result: result, **options):
    found = getattr(getattr(cupy, module), name)(*map(cupy.asarray, arrays), **options)
    wanted = getattr(getattr(numpy, module), name)(*arrays, **options)
    for ours, theirs in zip(*(x if isinstance(x, tuple) else (x,) for x in (found, wanted)), strict=True):
        numpy.testing.assert_allclose(key(cupy.asnumpy(ours)), key(theirs), atol=1e-9, err_msg=name)


agree("fft", "fft", signal)
agree("fft", "ifft2", signal)
agree("fft", "rfftn", stack)
agree("fft", "irfft", signal, n=10)
agree("linalg", "cholesky", definite)
agree("linalg", "solve", square, definite)
agree("linalg", "inv", stack)
agree("linalg", "qr", tall)
agree("linalg", "eigh", definite, key=abs)
agree("linalg", "eigvals", square, key=lambda values: numpy.sort(abs(values)))
agree("linalg", "svd", tall, full_matrices=False, key=abs)
agree("linalg", "svd", stack, key=abs)
print("ok")
