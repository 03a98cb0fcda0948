"""`FitDropout` in a trace for the fused kernels: one operator, in place of its arithmetic."""

import torch
from torch import Tensor

from harness.engine.dropout import KeyedDropout


@torch.library.custom_op("recharness::dropout_scale", mutates_args=())
def dropout_scale(x: Tensor, rate: Tensor, call: int) -> Tensor:
    """Only its place in a trace counts. The kernels compute it by `rows.dropout_scale`."""
    return torch.ones_like(x)


DROPOUT_SCALE = torch.ops.recharness.dropout_scale


class MarkedDropout(KeyedDropout):
    def _scale(self, x: Tensor, p: float | Tensor) -> Tensor:
        return dropout_scale(x, p, self.calls) if isinstance(p, Tensor) else super()._scale(x, p)
