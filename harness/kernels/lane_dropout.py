"""The masks of `harness.engine.dropout`, in 32-bit vector code for a CPU."""

from numpy import ndarray, uint32

from harness.kernels.jit import inline, jit


@inline
def _mix(x: uint32) -> uint32:
    for _ in range(2):  # numba widens every result to 64 bits, unless it is cast
        x = uint32(uint32(x ^ x >> uint32(16)) * uint32(0x45D9F3B))
    return uint32(x ^ x >> uint32(16))


@jit
def fill_scale(starts: ndarray, leasts: ndarray, factors: ndarray, out: ndarray) -> None:
    """`out` is (lanes, size), and the others have a number for each lane."""
    for lane in range(len(out)):
        row, start, least = out[lane], uint32(starts[lane]), uint32(leasts[lane])
        zero = row.dtype.type(0)
        factor = factors[lane] if leasts[lane] < 2**32 else zero  # a rate of 1 keeps nothing
        for n in range(len(row)):
            row[n] = factor if _mix(uint32(_mix(uint32(n)) ^ start)) >= least else zero
