"""Every random stream is keyed by (seed, repeat, purpose), and by nothing else."""

from dataclasses import dataclass

import numpy as np

from harness.system.digests import digest


@dataclass(frozen=True)
class Streams:
    seed: int
    repeat: int

    def key(self, purpose: str) -> int:
        """A 63-bit seed."""
        return int(digest(self.seed, self.repeat, purpose)[:16], 16) >> 1

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(self.key(purpose)))

    def lots(self, purpose: str, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """A random 64-bit number per pair, distinct for distinct pairs.

        It is a hash (SplitMix64's mixer), so a pair's lot does not depend on which other pairs
        exist. A stream read in row order would let the test rows move the validation draw.
        """
        x = user.astype(np.uint64) << np.uint64(32) | item.astype(np.uint64)
        x *= np.uint64(0x9E3779B97F4A7C15)
        x += np.uint64(self.key(purpose))
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            x ^= x >> np.uint64(shift)
            x *= np.uint64(factor)
        return x ^ x >> np.uint64(31)
