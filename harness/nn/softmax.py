"""The softmax loss over a catalogue, a few rows of logits at a time."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from harness.kernels.softmax import softmax_in_place
from harness.nn.linear import with_round_height

HAS_BFLOAT16 = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
_LOGITS_ON_A_CPU, _LOGITS_ON_A_GPU = 1 << 20, 1 << 27


def softmax_loss(
    queries: Tensor,
    keys: Tensor,
    targets: Tensor,
    owners: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`cross_entropy(queries @ keys.T, targets)`, without ever holding all the logits.

    With `owners`, which is ascending, `targets[t]` belongs to query `owners[t]`, and a query's loss
    is the sum over its targets. `dtype` is that of the logits and of the products.
    """
    wanted = (len(queries),) if owners is None else tuple(owners.shape)
    if queries.ndim != 2 or targets.shape != wanted:
        raise ValueError(
            f"the softmax got vectors of the shape {tuple(queries.shape)} and targets of the shape "
            f"{tuple(targets.shape)}. Each target needs one vector"
        )
    return _SoftmaxLoss.apply(queries, keys, targets, owners, dtype or queries.dtype)


def _height(keys: Tensor) -> int:
    """Queries in a piece: few enough for the cache, and enough to repay a pass over the keys."""
    count, width = keys.shape
    fitting = min(_LOGITS_ON_A_CPU // count, 1024) if keys.is_cpu else _LOGITS_ON_A_GPU // count
    return 1 << (max(fitting, 2 * width, 32).bit_length() - 1)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """NumPy's BLAS is as fast in any layout, and on AMD's processors too, where torch's is not.

    Without instructions for bfloat16, torch's product of it is many times slower than of float32.
    """
    if not a.is_cpu or (a.dtype == torch.bfloat16 and HAS_BFLOAT16):
        return a @ b
    if a.dtype == torch.bfloat16:
        return _product(a.float(), b.float()).bfloat16()
    return torch.from_numpy(a.numpy(force=True) @ b.numpy(force=True))


class _SoftmaxLoss(torch.autograd.Function):
    """The gradients are taken with the value, while a piece's logits are still in the cache."""

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        keys: Tensor,
        targets: Tensor,
        owners: Tensor | None,
        dtype: torch.dtype,
    ) -> Tensor:
        count, height = len(queries), _height(keys)
        table = keys.to(dtype).contiguous()
        sizes = None if owners is None else torch.bincount(owners, minlength=count + height)
        if owners is None:
            owners = torch.arange(count, device=queries.device)
        firsts = torch.arange(0, count + height, height, device=queries.device)
        bounds = torch.searchsorted(owners, firsts).tolist()

        chances, of_queries, of_keys = [], [], torch.zeros_like(keys)
        # A query of zeros adds nothing to the keys' gradient, and only the last piece gets any.
        for n, piece in enumerate(map(with_round_height, queries.to(dtype).split(height))):
            own = slice(bounds[n], bounds[n + 1])
            cells = owners[own] - n * height, targets[own]
            errors = _product(piece, table.T)
            if errors.is_cpu and dtype == torch.float32:
                softmax_in_place(errors.numpy())
            else:
                torch.softmax(errors, 1, out=errors)
            chances.append(errors[cells])
            if sizes is not None:
                errors *= sizes[n * height :][: len(piece), None]
            errors.index_put_(cells, errors.new_full((), -1), accumulate=True)
            of_queries.append(_product(errors, table))
            of_keys += _product(errors.T, piece)
            del errors  # so that the next piece gets the same memory
        ctx.save_for_backward(torch.cat(of_queries)[:count].to(queries.dtype), of_keys)
        # The floor keeps the value finite. The gradients do not go through it.
        floor = torch.finfo(queries.dtype).tiny
        return -torch.cat(chances).to(queries.dtype).clamp(min=floor).log().sum() / count

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        of_queries, of_keys = ctx.saved_tensors
        scale = gradient / len(of_queries)
        return of_queries * scale, of_keys * scale, None, None, None
