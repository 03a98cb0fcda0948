"""The state of a cohort in training. Each fit has a lane: its index on the leading axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from time import perf_counter
from typing import Any, TypeVar

import torch
from torch import Tensor

from harness.engine import adam
from harness.engine.batches import Block
from harness.engine.gradient import make_gradient
from harness.engine.layout import Layout, Weights

T = TypeVar("T")


def _with_moments(weights: Sequence[Tensor]) -> Tensor:
    """Each lane's (..., width) → (lanes, ..., 3, width), with Adam's moments at zero."""
    stacked = torch.stack(list(weights))
    zeros = torch.zeros_like(stacked)
    return torch.stack([stacked, zeros, zeros], dim=-2)


class Stack(ABC):
    """Lanes advance in step, and nothing passes between them."""

    def __init__(self, layout: Layout, compiled: bool, epsilon: float = adam.EPSILON) -> None:
        self.layout, self.compiled = layout, compiled
        self.schedule = torch.tensor(adam.make_schedule(epsilon)).to(layout.like)
        self.penalised = False
        self.compile_seconds = 0.0
        self._built: dict[Hashable, Any] = {}

    def start(self, weights: Sequence[Weights], lr: Sequence[float], l2: Sequence[float]) -> None:
        """Begin training afresh, with a lane for each of `weights`."""
        like = self.layout.like
        self.banks = [_with_moments(bank) for bank in zip(*(w.banks for w in weights), strict=True)]
        self.last = [like.new_zeros(bank.shape[:2], dtype=torch.int32) for bank in self.banks]
        self.dense = _with_moments([w.dense for w in weights])
        self.own = [torch.stack([w.own[name] for w in weights]) for name in self.layout.own_names]
        self.lr, self.l2 = like.new_tensor(lr), like.new_tensor(l2)
        self._full_l2 = self.l2.clone()
        self.now = like.new_zeros(1, dtype=torch.int32)
        self.seeds = like.new_tensor([w.seed % 2**31 for w in weights], dtype=torch.int64)
        self.penalised = any(l2)
        self.gradient = make_gradient(self.layout, self.penalised)

    def narrow(self, lanes: list[int]) -> None:
        """Keep only these lanes."""
        self.banks = [bank[lanes] for bank in self.banks]
        self.last = [last[lanes] for last in self.last]
        self.dense, self.lr, self.l2 = self.dense[lanes], self.lr[lanes], self.l2[lanes]
        self.seeds, self.own = self.seeds[lanes], [part[lanes] for part in self.own]
        self._full_l2 = self._full_l2[lanes]

    def apply_penalty(self, on: bool) -> None:
        """In place, since a CUDA graph holds the address."""
        torch.mul(self._full_l2, float(on), out=self.l2)

    @property
    def narrowing_seconds(self) -> float:
        """Roughly what `narrow` costs, with the tracing or compiling that it leads to."""
        return 5.0 if self.compiled else 0.1

    @property
    def compiling(self) -> bool:
        """Whether `run` would have to wait for a compiler that works in the background."""
        return False

    def weights(self, lane: int) -> Weights:
        """A copy of a lane's weights as dense Adam would have them now."""
        banks = [
            adam.catch_up(bank[lane], last[lane], self.now, self.lr[lane], self.schedule)[:, 0]
            for bank, last in zip(self.banks, self.last, strict=True)
        ]
        own = {
            name: x[lane].clone() for name, x in zip(self.layout.own_names, self.own, strict=True)
        }
        return Weights([bank.contiguous() for bank in banks], self.dense[lane, 0].clone(), own=own)

    @abstractmethod
    def run(self, block: Block) -> Tensor:
        """Take a step on each batch of a stacked block. Returns each lane's summed loss."""

    def _once(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` traces or compiles for `key`. Its time counts as compiling."""
        key = self.penalised, key
        if key not in self._built:
            began = perf_counter()
            self._built[key] = build()
            self.compile_seconds += perf_counter() - began
        return self._built[key]
