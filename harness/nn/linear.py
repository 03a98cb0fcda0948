"""Matrix products through oneDNN, where that is the faster of torch's two libraries for a CPU.

MKL, which `@` calls, takes up to twice as long on AMD's processors.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

_ONEDNN = torch.backends.mkldnn.is_available() and (
    torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
)
_LEAST_WORK = 1 << 22  # multiplications, below which the call costs more than it saves


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    return _ONEDNN and a.is_cpu and a.dtype == torch.float32 and len(a) * b.numel() >= _LEAST_WORK


def with_round_height(x: Tensor) -> Tensor:
    """`x` and up to a 16th more rows, of zeros. oneDNN compiles and keeps code for every shape."""
    extra = -len(x) % max(16, 1 << len(x).bit_length() >> 5)
    return pad(x, (0, 0, 0, extra)) if extra else x


def _product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """`a @ b + bias`, with no gradient."""
    if _suits_onednn(a, b):
        return torch.ops.mkldnn._linear_pointwise(a, b.T, bias, "none", [], "")
    return nn.functional.linear(a, b.T, bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(with_round_height(x), weight.T, bias)[: len(x)].detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        of_x = _product(with_round_height(gradient), weight)[: len(x)]
        return of_x, gradient.T @ x, gradient.sum(0) if ctx.needs_input_grad[2] else None


class Linear(nn.Linear):
    """In place of `torch.nn.Linear`."""

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2 and _suits_onednn(x, self.weight):
            return _Linear.apply(x, self.weight, self.bias)
        return super().forward(x)
