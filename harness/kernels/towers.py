"""A ReLU tower's score for every pair of a user and an item, on a CPU.

The items lie along the lanes of a vector. A tile of them goes through all the layers within the
first-level cache, four units at a time, with the sums in registers.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from numpy import float32, ndarray
from torch import Tensor
from torch.nn.functional import pad

from harness.kernels.jit import jit
from harness.kernels.simd import load, rectified, splat, store
from harness.kernels.small_matmul import AVX2, host_registers

_UNITS = 4  # at a time
_USERS = 16  # who share a tile while it is in the cache, and then fill whole lines of the result


def score_pairs(
    users: Tensor, items: Tensor, layers: Sequence[tuple[Tensor, Tensor]], added: bool = False
) -> Tensor:
    """Scores (users, items) in float32, from each layer's weights (outputs, inputs) and biases.

    The first layer gets user ⊙ item or, if `added`, ReLU(user + item). All layers but the last
    end in a ReLU, and the last has one output.
    """
    registers = host_registers() or AVX2
    tile = registers.across * registers.size // 4
    blocks, sizes = [], []
    for weights, biases in layers:  # for each group of units: its biases, then a row for each input
        table = pad(torch.cat([biases[:, None], weights], 1), (0, 0, 0, -len(weights) % _UNITS))
        blocks.append(table.view(-1, _UNITS, table.shape[1]).mT.reshape(-1, _UNITS))
        sizes.append((weights.shape[1], len(table)))
    tiles = pad(items, (0, 0, 0, -len(items) % tile)).view(-1, tile, items.shape[1]).mT
    arrays = (x.contiguous().numpy() for x in (users, tiles, torch.cat(blocks)))
    out = np.empty((len(users), len(items)), float32)
    _tower_kernel(tile)(*arrays, np.array(sizes), added, out)
    return torch.from_numpy(out)


@cache
def _tower_kernel(tile: int) -> Callable[..., None]:
    @jit(fastmath={"contract"})
    def tower(
        users: ndarray, tiles: ndarray, table: ndarray, sizes: ndarray, added: bool, out: ndarray
    ) -> None:
        room = np.empty(2 * sizes.max() * tile + 16, float32)
        room = room[(-np.int64(room.ctypes.data) % 64) // 4 :]  # so that no load spans two lines
        for first in range(0, len(users), _USERS):
            for part in range(len(tiles)):
                for user in range(first, min(first + _USERS, len(users))):
                    source, target = 0, sizes.max()
                    for k in range(users.shape[1]):
                        x = load(tiles, part * users.shape[1] + k, tile)
                        own = users[user, k]
                        store(room, k, rectified(x + own) if added else x * own)
                    at = np.uint64(0)
                    for layer in range(len(sizes)):
                        for unit in range(target, target + sizes[layer, 1], _UNITS):
                            a, b = splat(table[at, 0], tile), splat(table[at, 1], tile)
                            c, d = splat(table[at, 2], tile), splat(table[at, 3], tile)
                            for k in range(source, source + sizes[layer, 0]):
                                at += np.uint64(1)
                                x = load(room, k, tile)
                                a, b = a + table[at, 0] * x, b + table[at, 1] * x
                                c, d = c + table[at, 2] * x, d + table[at, 3] * x
                            at += np.uint64(1)
                            store(room, unit, a if layer == len(sizes) - 1 else rectified(a))
                            store(room, unit + 1, rectified(b))
                            store(room, unit + 2, rectified(c))
                            store(room, unit + 3, rectified(d))
                        source, target = target, source
                    for n in range(min(tile, out.shape[1] - part * tile)):
                        out[user, np.uint64(part * tile + n)] = room[np.uint64(source * tile + n)]

    return tower
