"""Dropout that is cheap on a CPU, where torch draws a mask one element at a time."""

from typing import Any

import torch
from torch import Tensor, nn

from harness.kernels.dropout import drop


def draw_key() -> int:
    return int(torch.randint(2**62, ()))


class _Masked(torch.autograd.Function):
    """The gradient is masked as the value was, by the same key."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, key: int) -> Tensor:
        ctx.mask = rate, key
        out = x.new_empty(x.shape)
        drop(x.detach().contiguous().view(-1).numpy(), out.view(-1).numpy(), rate, key)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Masked.apply(gradient, *ctx.mask), None, None


class Dropout(nn.Dropout):
    """In place of `torch.nn.Dropout`. It too draws on torch's generator."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and 0 < self.p < 1 and x.is_cpu and x.dtype == torch.float32:
            return _Masked.apply(x, self.p, draw_key())
        return super().forward(x)
