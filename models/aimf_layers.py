"""AIMF's two branches. Each is M×N but of low rank, so only the cells asked for are formed."""

from torch import Tensor, nn

from harness.kernels.aimf_fused import Sparse, attention, dot_cells, extremes, summed_softmax

HEADS = 2


def slide_by_equation(queries: Tensor, keys: Tensor) -> Tensor:
    """Eq. 16–18: weights (M, d), from queries (M, d) and the d keys as columns (N, d).

    The mean of q · window over all circular windows of a key is exactly sum(q) × mean(key).
    """
    return (queries.sum(1, keepdim=True) * keys.mean(0)).softmax(1)


def slide_by_algorithm(queries: Tensor, keys: Tensor) -> Tensor:
    """Algorithm 1: the softmax in each window, and then the mean over windows."""
    count, dim = keys.shape
    circle = keys.T.repeat(1, 2 + dim // count)[:, : count + dim - 1]
    return summed_softmax(queries, circle.unfold(1, count, 1)) / count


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

    def forward(self, ratings: Sparse, users: Tensor, items: Tensor, own: Tensor) -> Tensor:
        qkv = ratings.times(self.project.weight.T).T.unflatten(0, (3, HEADS, -1))
        mixed, back = attention(qkv).flatten(0, 1).T, self.output.weight
        # Of the whole matrix, only its lowest and its highest cell add to the gradient.
        ends = extremes(ratings, mixed, back)
        low, high = (mixed[ends[0]] * back[ends[1]]).sum(1) + ratings.at(*ends)
        cells = dot_cells(mixed, back, users, items) + own
        return (cells - low) / (high - low).clamp(min=1e-12)
