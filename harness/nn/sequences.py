"""Sequences without padding: a layer gets (rows, width), and not (n, length, width)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import PackedSequence

from harness.kernels.attention import attend, attend_backward
from harness.nn.batches import UserRows
from harness.nn.dropout import draw_key


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, bounds: np.ndarray, heads: int, rate: float) -> Tensor:
        ctx.save_for_backward(projected)
        ctx.settings = bounds, heads, rate, draw_key() if rate else 0
        out = projected.new_empty(len(projected), projected.shape[1] // 3)
        attend(projected.detach().numpy(), *ctx.settings, out.numpy())
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        projected = ctx.saved_tensors[0].detach()
        out = torch.empty_like(projected)
        attend_backward(
            projected.numpy(), *ctx.settings, gradient.contiguous().numpy(), out.numpy()
        )
        return out, None, None, None


class Sequences(UserRows):
    """n sequences of at least one row each. In training a user may have several."""

    @cached_property
    def targets(self) -> Tensor:
        """(rows,): the item that follows each row's."""
        _ = self._training
        return self._numbers(self._history.items[self._rows + 1])

    @cached_property
    def positions(self) -> Tensor:
        """(rows,): counted back from a sequence's latest row, which is 0."""
        return self._numbers(np.repeat(self._lengths - 1, self._lengths) - self._steps)

    @cached_property
    def last(self) -> Tensor:
        """(n,): each sequence's latest row."""
        return self._numbers(self._starts + self._lengths - 1)

    def attend(self, projected: Tensor, heads: int = 1, dropout: float = 0.0) -> Tensor:
        """Causal self-attention (rows, width), from (rows, 3 × width): queries, keys and values.

        `dropout` is that of the attention weights. Give 0 outside training.
        """
        rows = len(self._rows)
        if projected.ndim != 2 or len(projected) != rows or projected.shape[1] % (3 * heads):
            raise ValueError(
                f"attend takes ({rows}, 3 × width), with a width that its {heads} heads divide, "
                f"not {tuple(projected.shape)}"
            )
        if projected.is_cpu and projected.dtype == torch.float32 and 0 <= dropout < 1:
            bounds = np.append(self._starts, rows)
            return _Attention.apply(projected.contiguous(), bounds, heads, float(dropout))
        # The padding comes last, where no real row looks.
        q, k, v = self.pad(projected).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
        return self.unpad(mixed.transpose(1, 2)).flatten(1)

    def recur(self, rnn: nn.RNNBase, x: Tensor) -> Tensor:
        """The outputs (rows, width) of an `nn.GRU` or `nn.LSTM` that runs along each sequence."""
        order = np.lexsort([-np.repeat(self._lengths, self._lengths), self._steps])
        x, sizes = x.index_select(0, self._numbers(order)), np.bincount(self._steps)
        if not x.is_cpu or rnn.bidirectional:
            outputs = rnn(PackedSequence(x, torch.from_numpy(sizes)))[0].data
        else:  # there, the gradient of each step of a long PackedSequence is as large as all of it
            steps: list[Tensor] = []
            state: Any = None
            for step in x.split(sizes.tolist()):
                if isinstance(state, tuple):  # an LSTM's
                    state = tuple(part[:, : len(step)] for part in state)
                elif state is not None:
                    state = state[:, : len(step)]
                output, state = rnn(step.unsqueeze(int(rnn.batch_first)), state)
                steps.append(output.flatten(0, 1))
            outputs = torch.cat(steps)
        return outputs.index_select(0, self._numbers(np.argsort(order)))

    def pad(self, x: Tensor) -> Tensor:
        """(n, longest, ...) from (rows, ...), with zeros after each sequence's end."""
        padded = x.new_zeros(len(self), int(self._lengths.max()), *x.shape[1:])
        return padded.index_put_((self.owners, self._numbers(self._steps)), x)

    def unpad(self, x: Tensor) -> Tensor:
        """The reverse of `pad`."""
        return x[self.owners, self._numbers(self._steps)]

    def _softmax_targets(self) -> tuple[Tensor, None]:
        return self.targets, None

    @cached_property
    def _steps(self) -> np.ndarray:
        """Each row's distance from the start of its sequence."""
        return np.arange(self._lengths.sum()) - np.repeat(self._starts, self._lengths)
