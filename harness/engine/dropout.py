"""Dropout on a fit's own stream.

Torch's generator is shared by all lanes, so a fit's masks would depend on its cohort. Here a mask
is a hash of the fit's seed, the step, the call's place in the model and the element.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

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
        places = _mix(torch.arange(x.numel(), device=x.device)).view(x.shape)
        if isinstance(p, Tensor):
            return (_mix(places ^ start) >= (p * 2**32).long()).to(x.dtype) / (1 - p)
        return (_mix(places ^ start) >= int(p * 2**32)).to(x.dtype) / (1 - p or 1)
