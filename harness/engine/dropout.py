"""Dropout on a fit's own stream.

Torch's generator is shared by all lanes, so a fit's masks would depend on its cohort. Here a mask
is a hash of the fit's seed, the step, the call's place in the model and the element.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from harness.kernels.lane_dropout import fill_scale

_LOW_BITS = 2**32 - 1


def step_key(seeds: Tensor, now: Tensor) -> Tensor:
    """Each lane's key after step `now`. The next step's is one more."""
    return (seeds << 32) + now


def _mix(x: Tensor) -> Tensor:
    """Scrambles 32 bits. The factor is small enough that 64-bit integers never overflow."""
    x = x & _LOW_BITS
    for _ in range(2):
        x = (x ^ (x >> 16)) * 0x45D9F3B & _LOW_BITS
    return x ^ (x >> 16)


def keyed_scale_in_torch(start: Tensor, least: Tensor, factor: Tensor, size: int) -> Tensor:
    """For one lane, `factor` at each place whose hash is at least `least`, and otherwise 0."""
    places = _mix(torch.arange(size, device=start.device))
    return (_mix(places ^ start) >= least) * factor


@torch.library.custom_op("recharness::keyed_scale", mutates_args=())
def keyed_scale(start: Tensor, least: Tensor, factor: Tensor, size: int) -> Tensor:
    """The same on a CPU, for any number of lanes.

    As an operator of its own it is computed once. Inductor would repeat the hash, in 64 bits,
    inside every loop that reads the mask or a gradient that has passed through it.
    """
    out = _room(start, least, factor, size)
    bind_keyed_scale(start, least, factor, out)()
    return out


def bind_keyed_scale(*tensors: Tensor) -> Callable[[], None]:
    """A call that writes the last tensor from what the three before it then hold."""
    *given, out = (x.numpy(force=True) for x in tensors)
    return partial(fill_scale, *map(np.atleast_1d, given), np.atleast_2d(out))


@keyed_scale.register_fake
def _room(start: Tensor, least: Tensor, factor: Tensor, size: int) -> Tensor:
    return factor.new_empty(*start.shape, size)


@keyed_scale.register_vmap
def _for_lanes(info: Any, axes: Any, *given: Any) -> tuple[Tensor, int]:
    return keyed_scale(*(x.expand(info.batch_size) for x in given[:3]), given[3]), 0


class KeyedDropout(TorchFunctionMode):
    """While it is active, `FitDropout`, `nn.Dropout` and `F.dropout` draw on `key`.

    The rate of a `FitDropout` is a tensor. Unless `dropping`, all such rates are 0, and skipped.
    """

    def __init__(self, key: Tensor, dropping: bool = True) -> None:
        self.key, self.dropping, self.calls = key, dropping, 0

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        handler = self._drop if func is torch.nn.functional.dropout else func
        return handler(*args, **kwargs or {})

    def _drop(
        self, x: Tensor, p: float | Tensor = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        if not training or not (isinstance(p, Tensor) or p):
            return x
        self.calls += 1  # also for one that is left out, so that the others keep their masks
        if isinstance(p, Tensor) and not self.dropping:
            return x
        return x.mul_(self._scale(x, p)) if inplace else x * self._scale(x, p)

    def _scale(self, x: Tensor, p: float | Tensor) -> Tensor:
        start = _mix(_mix(_mix(self.key >> 32) + self.calls) + (self.key & _LOW_BITS))
        one = torch.ones_like(start, dtype=x.dtype)
        if isinstance(p, Tensor):
            least, factor = (p * 2**32).long(), one / (1 - p)
        else:
            least, factor = torch.full_like(start, int(p * 2**32)), one / (1 - p or 1)
        has_kernel = x.is_cpu and x.dtype in (torch.float32, torch.float64)
        scale = keyed_scale if has_kernel else keyed_scale_in_torch
        return scale(start, least, factor, x.numel()).view(x.shape)
