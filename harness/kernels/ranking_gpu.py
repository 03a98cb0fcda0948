"""`ranking.rank_catalogue` in torch operations, for float32 scores that lie on a GPU."""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from harness.kernels.ranking import ranks_among_own

_CELLS_AT_ONCE = 1 << 25


def rank_catalogue(
    scores: Tensor,
    seen_starts: ndarray,
    seen: ndarray,
    absent: ndarray,
    held_starts: ndarray,
    held: ndarray,
    tie_order: ndarray,
    tie_places: ndarray,
    ranks: ndarray,
    lists: ndarray,
) -> bool:
    def there(numbers: ndarray) -> Tensor:
        return torch.tensor(numbers, device=scores.device).long()

    def cells(starts: ndarray, items: ndarray) -> tuple[Tensor, Tensor]:
        owners = np.repeat(np.arange(len(scores)), np.diff(starts))
        return there(owners), there(items[starts[0] : starts[-1]])

    if scores.max().isnan():  # max passes any NaN on
        return False
    scores = scores + 0.0  # a copy, in which −0 is 0
    owners, items = cells(held_starts, held)
    own = scores[owners, items]
    scores[cells(seen_starts, seen)] = torch.nan
    scores[:, there(absent)] = torch.nan
    if lists.shape[1]:
        _fill_lists(scores, there(tie_places), lists)
    scores[owners, items] = torch.nan
    step = max(1, _CELLS_AT_ONCE // scores.shape[1])
    parts = zip(owners.split(step), own.split(step), strict=True)
    ahead = torch.cat([(scores[rows] >= bars[:, None]).sum(1) for rows, bars in parts])
    among_own = ranks_among_own(own.cpu().numpy(), held_starts - held_starts[0])
    ranks[held_starts[0] : held_starts[-1]] = ahead.cpu().numpy() + among_own
    return True


def _fill_lists(scores: Tensor, tie_places: Tensor, lists: ndarray) -> None:
    """An item's key is its score's bits, turned so that they sort as numbers do, then its place."""
    bits = scores.view(torch.int32)
    ordered = torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits).masked_fill(scores.isnan(), -(2**31))
    keys = (ordered.long() << 32) + (len(tie_places) - tie_places)
    top = keys.topk(min(lists.shape[1], scores.shape[1])).indices
    lists[:] = -1
    lists[:, : top.shape[1]] = top.masked_fill(scores.gather(1, top).isnan(), -1).cpu().numpy()
