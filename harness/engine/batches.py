"""One fit's training batches: shuffled, with fresh negatives, drawn on the device."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from harness.data.schema import Interactions
from harness.engine.layout import ALIGNMENT, Layout
from harness.protocol.untouched import Untouched

_BLOCK_ROWS = {"cpu": 1 << 17, "cuda": 1 << 19}


class Block(NamedTuple):
    """Consecutive batches, each tensor (steps, rows) for a fit or (steps, lanes, rows) for a stack.

    `weight` is a row's share of its batch's mean loss. It is 0 on the rows that pad a batch.
    """

    user: Tensor
    item: Tensor
    target: Tensor
    weight: Tensor


def rating_scale(train: Interactions) -> tuple[float, float]:
    """The mean and the spread by which ratings are standardised."""
    return float(train.ratings.mean(dtype=float)), float(train.ratings.std(dtype=float)) or 1.0


class Batches:
    def __init__(self, layout: Layout, train: Interactions, seed: int) -> None:
        self.like, device = layout.like, layout.like.device
        self.rows = len(train) * layout.params.rows_per_interaction
        self.size = min(layout.params.batch_size, self.rows)
        self.generator = torch.Generator(device).manual_seed(seed)
        self.user = torch.tensor(train.user, device=device)
        self.item = torch.tensor(train.item, device=device)
        self.rating = None
        if not layout.ranks:
            mean, spread = rating_scale(train)
            self.rating = (torch.tensor(train.rating).to(self.like) - mean) / spread
            return
        self.untouched = Untouched(train, layout.schema)
        self.free = torch.tensor(self.untouched.counts, device=device)
        self.item_count = len(layout.schema.items)
        if device.type != "cpu":
            self.search = self.search_tables()

    def epoch(self) -> Iterator[Block]:
        """Every interaction once and, for ranking, `negatives` rows of its user, all shuffled."""
        index = torch.int32 if self.rows < 2**31 else torch.int64
        order = torch.randperm(
            self.rows, generator=self.generator, dtype=index, device=self.like.device
        )
        steps = max(1, _BLOCK_ROWS[order.device.type] // self.size)
        return map(self._block, order.split(self.size * steps))

    def _block(self, rows: Tensor) -> Block:
        if self.rating is None:
            user, item, target, used = self._with_negatives(rows)
        else:
            user, item, target = (
                x.index_select(0, rows) for x in (self.user, self.item, self.rating)
            )
            used = torch.ones_like(target)
        used = self._cut(used.to(self.like))
        weight = used / used.sum(1, keepdim=True).clamp(min=1)
        return Block(self._cut(user), self._cut(item), self._cut(target.to(self.like)), weight)

    def _with_negatives(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        source = rows % len(self.user)
        positive = rows == source
        user = self.user.index_select(0, source)
        free = self.free.index_select(0, user)
        draws = torch.empty_like(user).random_(generator=self.generator)  # 31 bits
        negative = self._nth_untouched(user, (draws * free >> 31).int())
        # A user who has touched every item has no negatives: those rows carry no weight.
        sampled = ~positive & (free > 0)
        item = torch.where(sampled, negative, self.item.index_select(0, source))
        return user, item, positive, positive | sampled

    def _cut(self, column: Tensor) -> Tensor:
        batches = pad(column, (0, -len(column) % self.size)).view(-1, self.size)
        return pad(batches, (0, -self.size % ALIGNMENT))

    def _nth_untouched(self, user: Tensor, n: Tensor) -> Tensor:
        if user.is_cpu:
            return torch.from_numpy(self.untouched.nth(user.numpy(), n.numpy()))
        return self.nth_by_search(user, n, *self.search)

    def search_tables(self) -> tuple[Tensor, Tensor]:
        below = torch.tensor(self.untouched.below, device=self.like.device)
        starts = torch.tensor(self.untouched.starts, device=self.like.device)
        return self.user.long() * self.item_count + below, starts

    def nth_by_search(self, user: Tensor, n: Tensor, keys: Tensor, starts: Tensor) -> Tensor:
        """`Untouched.nth` for any device, as one search over all users' rows."""
        found = torch.searchsorted(keys, user.long() * self.item_count + n, right=True)
        return (n + found - starts[user]).int()
