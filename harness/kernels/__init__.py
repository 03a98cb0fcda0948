"""The SIMD, numba, Triton and graph-replay code that models use."""
