"""EASE (Steck, 2019): a linear item-to-item model with a zero diagonal, in closed form."""

import numpy as np
import torch
from pydantic import PositiveFloat
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from harness.contract import Params, PlainModel, Range, Selection, Validate
from harness.data.schema import Interactions, Schema

PENALTIES = (10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0)
_CELLS_AT_ONCE = 1 << 22


def _bags(rows: csr_array, device: torch.device) -> list[Tensor]:
    return [torch.tensor(x, device=device) for x in (rows.indices, rows.indptr[:-1])]


def _gram(seen: csr_array, device: torch.device) -> Tensor:
    """XᵀX, as the sparse Xᵀ times a few dense columns of X at a time."""
    (users, items), by_item = seen.shape, seen.T.tocsr()
    (raters, starts), step = _bags(by_item, device), max(1, _CELLS_AT_ONCE // users)
    gram = torch.empty(items, items, device=device)
    for start in range(0, items, step):
        columns = torch.from_numpy(by_item[start : start + step].T.toarray("C")).to(device)
        gram[:, start : start + step] = embedding_bag(raters, columns, starts, mode="sum")
    return gram


class EASEParams(Params):
    penalty: PositiveFloat | None = None  # None: the best of PENALTIES on validation data


class EASE(PlainModel):
    Params = EASEParams
    space = {"penalty": Range(low=3, high=30_000, log=True)}
    uses_gpu = True
    _train: Interactions | None = None

    @classmethod
    def memory(cls, params: EASEParams, schema: Schema, interactions: int) -> float:
        return 4 * 4 * len(schema.items) ** 2  # four float32 matrices at the peak

    @classmethod
    def row_cost(cls, params: EASEParams, schema: Schema, interactions: int) -> float:
        return (1 if params.penalty else 8) * 3e-5 * len(schema.items) ** 3 / interactions + 2

    def select(self, train: Interactions, validate: Validate) -> Selection | None:
        return self.choose("penalty", PENALTIES, train, validate)

    def fit(self, train: Interactions) -> None:
        if train is not self._train:  # every penalty uses the same XᵀX
            shape = len(self.schema.users), len(self.schema.items)
            self.seen = csr_array(
                (np.ones(len(train), np.float32), (train.user, train.item)), shape
            )
            self._train, self._gram = train, _gram(self.seen, self.context.device)
        self.weights = self._gram.clone()
        self.weights.diagonal().add_(self.params.penalty)
        self.weights = torch.cholesky_inverse(torch.linalg.cholesky(self.weights)).T.contiguous()
        self.weights /= -self.weights.diagonal().clone()  # B_ij = −P_ij / P_jj
        self.weights.fill_diagonal_(0)

    def score(self, users: np.ndarray, items: np.ndarray) -> Tensor:
        device, step = self.context.device, max(1, _CELLS_AT_ONCE // len(self.weights))
        wanted = torch.tensor(items, dtype=torch.int64, device=device).expand(len(users), -1)
        parts = []
        for start in range(0, len(users), step):
            rows = self.seen[users[start : start + step, 0]]
            seen, starts = _bags(rows, device)
            scores = embedding_bag(seen, self.weights, starts, mode="sum")
            parts.append(scores.gather(1, wanted[start : start + step]))
        return torch.cat(parts)

    def parameter_count(self) -> int:
        return len(self.weights) * (len(self.weights) - 1)
