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

    `weight` is a row's share of its batch's mean loss. It is 0 on the rows that pad a batch. For a
    loss over lists, a batch's items are its positives, then its first negatives, and so on.
    """

    user: Tensor
    item: Tensor
    target: Tensor
    weight: Tensor


def rating_scale(train: Interactions) -> tuple[float, float]:
    """The mean and the spread by which ratings are standardised."""
    return float(train.ratings.mean(dtype=float)), float(train.ratings.std(dtype=float)) or 1.0


class Batches:
    def __init__(
        self, layout: Layout, train: Interactions, seed: int, unseen_items_exist: bool = True
    ) -> None:
        self.like, device, self.list_length = layout.like, layout.like.device, layout.list_length
        self.rows = len(train) * layout.params.rows_per_interaction  # the pairs that are scored
        self.examples = self.rows // self.list_length
        self.size = min(layout.params.batch_size, self.examples)
        self.generator = torch.Generator(device).manual_seed(seed)
        self.user = torch.tensor(train.user, device=device)
        self.item = torch.tensor(train.item, device=device)
        self.rating = None
        if not layout.ranks:
            mean, spread = rating_scale(train)
            self.rating = (torch.tensor(train.rating).to(self.like) - mean) / spread
            return
        self.untouched = Untouched(train, layout.schema, only_seen=not unseen_items_exist)
        self.free = torch.tensor(self.untouched.counts, device=device)
        self.item_count = len(layout.schema.items)
        if device.type != "cpu":
            self.search = self.search_tables()

    def epoch(self) -> Iterator[Block]:
        """Every interaction once and, for ranking, `negatives` rows of its user, all shuffled."""
        index = torch.int32 if self.examples < 2**31 else torch.int64
        order = torch.randperm(
            self.examples, generator=self.generator, dtype=index, device=self.like.device
        )
        steps = max(1, _BLOCK_ROWS[order.device.type] // (self.size * self.list_length))
        make = self._block if self.list_length == 1 else self._lists
        return map(make, order.split(self.size * steps))

    def _block(self, rows: Tensor) -> Block:
        if self.rating is None:
            user, item, target, used = self._with_negatives(rows)
        else:
            user, item, target = (
                x.index_select(0, rows) for x in (self.user, self.item, self.rating)
            )
            used = torch.ones_like(target)
        columns = self._cut(user), self._cut(item), self._cut(target.to(self.like))
        return Block(*columns, self._weights(used))

    def _with_negatives(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        source = rows % len(self.user)
        positive = rows == source
        user = self.user.index_select(0, source)
        negative, exists = self._negatives(user)
        sampled = ~positive & exists
        item = torch.where(sampled, negative, self.item.index_select(0, source))
        return user, item, positive, positive | sampled

    def _lists(self, rows: Tensor) -> Block:
        user, items = self.user.index_select(0, rows), [self.item.index_select(0, rows)]
        for _ in range(1, self.list_length):
            negative, exists = self._negatives(user)
            items.append(torch.where(exists, negative, items[0]))
        weight = self._weights(exists)
        lists = torch.cat([self._cut(item) for item in items], dim=1)
        return Block(self._cut(user), lists, torch.ones_like(weight), weight)

    def _negatives(self, user: Tensor) -> tuple[Tensor, Tensor]:
        """An item for each row, and whether there is one: a user may have touched them all."""
        free = self.free.index_select(0, user)
        draws = torch.empty_like(user).random_(generator=self.generator)  # 31 bits
        return self._nth_untouched(user, (draws * free >> 31).int()), free > 0

    def _weights(self, used: Tensor) -> Tensor:
        used = self._cut(used.to(self.like))
        return used / used.sum(1, keepdim=True).clamp(min=1)

    def _cut(self, column: Tensor) -> Tensor:
        batches = pad(column, (0, -len(column) % self.size)).view(-1, self.size)
        return pad(batches, (0, -self.size % ALIGNMENT))

    def _nth_untouched(self, user: Tensor, n: Tensor) -> Tensor:
        if user.is_cpu:
            return torch.from_numpy(self.untouched.nth(user.numpy(), n.numpy()))
        return self.nth_by_search(user, n, *self.search)

    def search_tables(self) -> tuple[Tensor, Tensor, Tensor | None]:
        untouched, device = self.untouched, self.like.device
        below, starts = (
            torch.tensor(x, device=device) for x in (untouched.below, untouched.starts)
        )
        pool = None if untouched.pool is None else torch.tensor(untouched.pool, device=device)
        return self.user.long() * self.item_count + below, starts, pool

    def nth_by_search(
        self, user: Tensor, n: Tensor, keys: Tensor, starts: Tensor, pool: Tensor | None
    ) -> Tensor:
        """`Untouched.nth` for any device, as one search over all users' rows."""
        found = torch.searchsorted(keys, user.long() * self.item_count + n, right=True)
        places = n + found - starts[user]
        return places.int() if pool is None else pool[places.clamp(max=len(pool) - 1)]
