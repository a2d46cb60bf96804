"""The last block has more threads than there are elements left."""

import numpy as np
from numba import cuda


@cuda.jit
def scale(values: np.ndarray, factor: float) -> None:
    values[cuda.grid(1)] *= factor


weights = cuda.to_device(np.ones(50_000, np.float32))
scale[196, 256](weights, np.float32(2))
print(weights.copy_to_host().sum())
