"""Dropout whose mask is a hash of a key and the element's place, so that no mask is stored."""

import numpy as np
from numpy import float32, uint32

from harness.kernels.jit import inline, jit


@inline
def _mix(x: uint32) -> uint32:
    # Numba widens every result to 64 bits. The casts keep sixteen of them in a vector.
    x = uint32(uint32(x ^ x >> uint32(16)) * uint32(0x7FEB352D))
    x = uint32(uint32(x ^ x >> uint32(15)) * uint32(0x846CA68B))
    return uint32(x ^ x >> uint32(16))


@jit
def drop(x: np.ndarray, out: np.ndarray, rate: float, key: int) -> None:
    """For flat float32 arrays, a `rate` below 1, and a 64-bit `key`."""
    low, high = uint32(key), uint32(key >> 32)
    least, scale = uint32(rate * 2**32), float32(1 / (1 - rate))
    for n in range(len(x)):
        bits = _mix(uint32(_mix(uint32(uint32(n) + low)) ^ high))
        out[n] = x[n] * (scale if bits >= least else float32(0))
