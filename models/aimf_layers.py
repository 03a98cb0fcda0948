"""AIMF's two branches. Each is M×N but of low rank, so only the cells asked for are formed."""

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from harness.models.narrow_attention import attention

HEADS = 2
_CELLS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 26}  # on a CPU, what stays in cache


def _rows_at_once(width: int, like: Tensor) -> int:
    return max(1, _CELLS_AT_ONCE[like.device.type] // width)


def dot_cells(left: Tensor, right: Tensor, users: Tensor, items: Tensor) -> Tensor:
    """The cells (users, items) of left · rightᵀ."""
    return (left.index_select(0, users) * right.index_select(0, items)).sum(1)


def slide_by_equation(queries: Tensor, keys: Tensor) -> Tensor:
    """Eq. 16–18: weights (M, d), from queries (M, d) and the d keys as columns (N, d).

    The mean of q · window over all circular windows of a key is exactly sum(q) × mean(key).
    """
    return (queries.sum(1, keepdim=True) * keys.mean(0)).softmax(1)


def slide_by_algorithm(queries: Tensor, keys: Tensor) -> Tensor:
    """Algorithm 1: the softmax in each window, and then the mean over windows.

    Its M×N×d scores are formed for a few users at a time, and again for the gradient.
    """
    count, dim = keys.shape
    windows = torch.stack([keys.T.roll(-shift, dims=1) for shift in range(dim)]).flatten(1)

    def weigh(part: Tensor, windows: Tensor) -> Tensor:
        return (part @ windows).view(-1, dim, count).softmax(1).mean(2)

    parts = queries.split(_rows_at_once(dim * count, keys))
    return torch.cat([checkpoint(weigh, part, windows, use_reentrant=False) for part in parts])


class SlideAttention(nn.Module):
    """Eq. 13–19. Its M×N output is left · rightᵀ, for the two (·, d) matrices that it returns."""

    def __init__(self, dim: int, form: str) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.weigh = slide_by_equation if form == "equation" else slide_by_algorithm

    def forward(self, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        return self.weigh(self.query(p), self.key(q)), self.value(q)


class UserAttention(nn.Module):
    """Eq. 20–26: self-attention among the users' rows of ratings, a residual, and min–max."""

    def __init__(self, items: int, dim: int) -> None:
        super().__init__()
        self.project = nn.Linear(items, 3 * HEADS * dim, bias=False)  # queries, keys and values
        self.output = nn.Linear(HEADS * dim, items, bias=False)

    def attend(self, ratings: Tensor) -> Tensor:
        """(M, heads · d), which `output` takes back to N."""
        parts = self.project(ratings).view(len(ratings), 3, HEADS, -1).permute(1, 2, 0, 3)
        return attention(*parts).transpose(0, 1).flatten(1)

    def forward(self, ratings: Tensor, users: Tensor, items: Tensor) -> Tensor:
        mixed, back = self.attend(ratings), self.output.weight
        low_user, low_item, high_user, high_item = self._extremes(ratings, mixed.detach())
        users = torch.cat([users, low_user, high_user])
        items = torch.cat([items, low_item, high_item])
        cells = dot_cells(mixed, back, users, items) + ratings[users, items]
        return (cells[:-2] - cells[-2]) / (cells[-1] - cells[-2]).clamp(min=1e-12)

    @torch.no_grad()
    def _extremes(self, ratings: Tensor, mixed: Tensor) -> tuple[Tensor, ...]:
        """Where the matrix is lowest and highest. Only those two cells have a gradient."""
        back, step = self.output.weight.T.contiguous(), _rows_at_once(ratings.shape[1], ratings)
        lows, highs = [], []
        for rows, part in zip(ratings.split(step), mixed.split(step), strict=True):
            block = torch.addmm(rows, part, back)
            lows.append(block.amin(1))
            highs.append(block.amax(1))
        low, high = torch.cat(lows).argmin().view(1), torch.cat(highs).argmax().view(1)
        low_row, high_row = (torch.addmm(ratings[user], mixed[user], back) for user in (low, high))
        return low, low_row.argmin(1), high, high_row.argmax(1)
