"""Trains a `TorchModel`, and stands in for it as a model that fits itself."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from math import isfinite
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.contract import Context, Factors, History, PlainModel, Selection, TorchModel, Validate
from harness.contract.isolation import isolated
from harness.data.schema import Interactions, Schema
from harness.engine.loop.feeds import Feed, latest
from harness.engine.trained import described
from harness.errors import FitError
from harness.nn import Sequences, UserRows
from harness.protocol.stopping import Stopper

_LEAST_USERS_AT_ONCE = 256


class Looped(PlainModel):
    """`module` is the `TorchModel`, once it has been trained or restored."""

    module: TorchModel

    def __init__(
        self, kind: type[TorchModel], params: Any, schema: Schema, context: Context
    ) -> None:
        super().__init__(params, schema, context)
        self.kind = kind
        self._items: Tensor | None = None  # their vectors, until the weights change

    def select(self, train: Interactions, validate: Validate) -> Selection | None:
        """Chooses the number of epochs, and ends with the weights of the best one."""
        if self.params.patience is None:
            return None
        stopper, best = Stopper(self.params.epochs, self.params.patience), {}
        with isolated(self.context.seed):
            for epoch, loss in self._epochs(train):
                if stopper.record(epoch, loss, validate(self)):
                    best = deepcopy(self.module.state_dict())
                if stopper.done:
                    break
        self._load(best)
        return Selection(
            {"epochs": stopper.best_step},
            stopper.best_score,
            passes=stopper.steps[-1],
            curve=stopper.curve,
            best_step=stopper.best_step,
            hit_cap=stopper.hit_cap,
            fitted=True,
        )

    def fit(self, train: Interactions) -> None:
        with isolated(self.context.seed):
            for _ in self._epochs(train):
                pass

    def fitted_state(self) -> dict[str, Any]:
        return dict(self.module.state_dict())

    def restore_state(self, train: Interactions, state: Mapping[str, Any]) -> None:
        """The constructor builds again what it took from the rows, such as a graph."""
        with isolated(self.context.seed):
            self._build(train)
        self._load(state)

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in self.module.parameters())

    @torch.no_grad()
    def score_catalogue(self, history: History) -> Tensor | Factors:
        """A model of sequences scores all items alike for a user with no history."""
        self.module.eval()
        if self._items is None:
            items = self.module.encode_items()
            self._items = _checked(items, len(self.schema.items), "encode_items", "item").detach()
        if self.kind.feed == "sequences":
            batch: type[UserRows] = Sequences
            spans = latest(history, self.params.length)
        else:
            batch = UserRows
            spans = np.column_stack([np.arange(len(history)), history.starts[:-1], history.lengths])
        if not len(spans):
            return torch.zeros(len(history), len(self._items))
        step, parts = max(self.params.batch_size, _LEAST_USERS_AT_ONCE), []
        for some in np.split(spans, range(step, len(spans), step)):
            users = self.module.encode_users(batch(history, self.context.device, some))
            parts.append(_checked(users, len(some), "encode_users", "user"))

        def for_all(rows: Any, source: str) -> Tensor:
            rows = _checked(rows, len(spans), source, "user")
            places = torch.tensor(spans[:, 0], device=rows.device)
            return rows.new_zeros(len(history), *rows.shape[1:]).index_copy_(0, places, rows)

        given = self.module.compare(torch.cat(parts), self._items)
        if isinstance(given, Factors):
            return Factors(for_all(given.users, "encode_users"), given.items)
        return for_all(given, "compare")

    def start(self, train: Interactions) -> Feed:
        """Builds a new module and its optimiser. Each pass over what it returns is an epoch."""
        params, history = self.params, self.history(train)
        feed = Feed(self.kind.feed, params, self.schema, train, history, self.context)
        self._build(train)
        if not (weights := [p for p in self.module.parameters() if p.requires_grad]):
            raise FitError("the model has no parameters to train")
        self._optimiser = torch.optim.AdamW(
            weights, params.lr, weight_decay=params.weight_decay, fused=True
        )
        return feed

    def train_on(self, batches: Iterable[Any]) -> float:
        """Takes a step on each, and gives their mean loss."""
        self.module.train()
        self._items, losses = None, []
        for batch in batches:
            self._optimiser.zero_grad()
            loss = _checked_loss(self.module.loss(batch))
            loss.backward()
            for weight in self._optimiser.param_groups[0]["params"]:
                if weight.grad is not None and weight.grad.is_sparse:  # as an `Embedding` may give
                    weight.grad = weight.grad.to_dense()
            self._optimiser.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def _build(self, train: Interactions) -> None:
        history = self.history(deepcopy(train))
        self.module = self.kind(self.params, self.schema, history).to(self.context.device)

    def _load(self, state: Mapping[str, Tensor]) -> None:
        self.module.load_state_dict(state)
        self._items = None

    def _epochs(self, train: Interactions) -> Iterator[tuple[int, float]]:
        """Trains a new module, and gives each epoch's number and mean loss."""
        feed = self.start(train)
        for epoch in range(1, self.params.epochs + 1):
            if not isfinite(mean := self.train_on(feed)):
                raise FitError(
                    f"the loss became {mean} in epoch {epoch}. If its training diverged, lower "
                    "its learning rate"
                )
            self.context.progress(epoch)
            yield epoch, mean


def _checked(given: Any, rows: int, source: str, thing: str) -> Tensor:
    if not (isinstance(given, Tensor) and given.ndim >= 2 and len(given) == rows):
        raise FitError(
            f"{source} must give a tensor with a row for each of {rows} {thing}s, "
            f"not {described(given)}"
        )
    return given


def _checked_loss(given: Any) -> Tensor:
    if not (isinstance(given, Tensor) and given.numel() == 1):
        raise FitError(f"loss must give a tensor of one number, not {described(given)}")
    if not given.requires_grad:
        raise FitError("the loss does not depend on the model's parameters. Is it detached?")
    return given.reshape(())
