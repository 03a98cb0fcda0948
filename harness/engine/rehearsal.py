"""Runs a model on a few rows before it is stacked, so that a slip is reported as what it is."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from harness.contract import StackedModel
from harness.contract.isolation import isolated
from harness.engine.instances import differences, fixed
from harness.engine.layout import Layout
from harness.engine.trained import Trained, agree, check_scores, check_vectors
from harness.errors import FitError

_USERS, _ITEMS = 7, 5


def rehearse(layout: Layout) -> None:
    """An error of the model's own passes through."""
    with isolated(0):
        trained = Trained(layout, layout.initial_weights(layout.seed))
        users = np.arange(_USERS) % len(trained.users)
        items = (np.arange(_USERS)[:, None] + np.arange(_ITEMS)) % len(trained.items)
        _check_a_step(trained, users, items[:, 0])
        _check_broadcasting(trained, users, items if layout.ranks else items[:, :1])
        own = layout.ranks and "score_catalogue" in vars(layout.model)
        if own and trained.shortcut_agrees() is False:
            raise FitError(
                "score_catalogue does not give what score gives. It must return a tensor (users, "
                "items) or Factors, which may differ from score only by a constant for each user"
            )
        trained.diagnostics()


def _check_a_step(trained: Trained, users: np.ndarray, items: np.ndarray) -> None:
    def batch(side: int, ids: np.ndarray) -> dict[str, Tensor]:
        return {name: table[ids] for name, table in rows[side].items()}

    def held(model: StackedModel) -> dict[str, Tensor]:
        return dict(model.named_parameters()) | fixed(model)

    def step(model: StackedModel) -> list[str]:
        before = {name: x.clone() for name, x in held(model).items()}
        user, item = model.encode_user(batch(0, users)), model.encode_item(batch(1, items))
        check_vectors(user, _USERS, "encode_user")
        check_vectors(item, _USERS, "encode_item")
        check_scores(model.score(user, item), (_USERS,))
        return differences(before, held(model))

    rows = trained.rows()
    if changed := trained.call(step, training=True):
        raise FitError(
            f"the model changes its own {changed[0]} as it runs. A StackedModel must not keep "
            "state: make it a TorchModel or a PlainModel"
        )


def _check_broadcasting(trained: Trained, users: np.ndarray, items: np.ndarray) -> None:
    def one_by_one(model: StackedModel, lists: np.ndarray) -> Tensor:
        pairs = np.stack(np.broadcast_arrays(users[:, None], lists), -1).reshape(-1, 2)
        scores = [model.score(trained.users[[user]], trained.items[[item]]) for user, item in pairs]
        return torch.cat([score.view(1) for score in scores]).view(len(users), -1)

    for lists in [items, items[:1]] if trained.layout.ranks else [items]:
        together = trained.score(users[:, None], lists)
        alone = trained.call(partial(one_by_one, lists=lists))
        if together.isfinite().all() and not agree(together, alone):
            raise FitError(
                "a pair's score depends on the pairs beside it, or on chance. In score, work along "
                "the last axis only (dim=-1), or make it a TorchModel or a PlainModel"
            )
