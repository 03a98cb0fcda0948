"""How one fit's weights lie in memory, and how a model is called with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from harness.contract import FitDropout, MiniBatchParams, Rows, StackedModel, Table, draw_weights
from harness.contract.isolation import isolated
from harness.data.schema import PADDING, Schema
from harness.engine.instances import construct, differences, fixed, learned, settings
from harness.errors import FitError

T = TypeVar("T")
USER, ITEM = 0, 1
_LIST_LOSSES = "bpr", "sampled_softmax"
_TRIAL_SEEDS = range(1, 5)

ALIGNMENT = 32
"""Batches and dense weights are padded to a multiple of this. Every lane then starts on a vector
boundary and has no scalar tail, so its rounding does not depend on its place in the stack."""


@dataclass(frozen=True)
class Weights:
    """One fit's: a (rows, width) matrix per bank, and the model's learned parameters, flattened."""

    banks: list[Tensor]
    dense: Tensor
    seed: int = 0  # that they were drawn from, and that keys the fit's dropout
    own: dict[str, Tensor] = field(default_factory=dict)  # not learned, but set by each fit


class Bank:
    """The tables of one side that have one width, as a single matrix.

    An entity reads the rows `slots[entity]`, times `shares[entity]`, and slot n adds to the table
    `table_of[n]`. A categorical field has one slot, and a multi-valued field several.
    """

    def __init__(self, side: int, tables: dict[str, Table], like: Tensor) -> None:
        self.side, self.tables = side, tables
        slots, shares, first_row = [], [], 0
        for table in tables.values():
            codes = table.field.values
            used = codes != PADDING
            slots.append(first_row + np.where(used, codes, codes[:, :1]))
            shares.append(used / used.sum(axis=1, keepdims=True))
            first_row += table.field.size
        self.slot_counts = [part.shape[1] for part in slots]
        self.slots = torch.tensor(np.hstack(slots), dtype=torch.int32, device=like.device)
        self.shares = torch.tensor(np.hstack(shares)).to(like)
        table_of = np.repeat(np.arange(len(tables)), self.slot_counts)
        self.table_of = torch.tensor(table_of, device=like.device)

    def pool(self, rows: Tensor, shares: Tensor) -> Tensor:
        """Rows (..., batch, slots, width) → (..., tables, batch, width)."""
        parts = (rows * shares.unsqueeze(-1)).split(self.slot_counts, dim=-2)
        return torch.stack([part.sum(-2) for part in parts], dim=-3)


class _Holder(nn.Module):
    """Lets `functional_call`, which only calls `forward`, run any function of the model."""

    def __init__(self, model: StackedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, work: Callable[[StackedModel], Any]) -> Any:
        return work(self.model)


class Layout:
    """What the fits of a cohort share: one model at one shape, on one device.

    `params` and `seed` are its first fit's, and `mates` are the other fits' parameters.
    """

    def __init__(
        self,
        model: type[StackedModel],
        params: MiniBatchParams,
        schema: Schema,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        mates: Sequence[MiniBatchParams] = (),
        seed: int = 0,
    ) -> None:
        self.model, self.params, self.schema, self.seed = model, params, schema, seed
        self.ranks = model.task == "ranking"
        self.loss = getattr(params, "loss", "bce") if self.ranks else "squared_error"
        self.list_length = params.rows_per_interaction if self.loss in _LIST_LOSSES else 1
        self.like = torch.empty(0, device=device, dtype=dtype)
        self._follow(self._instance(params, 0), mates)
        _, first = self._draw(seed, params)
        if self._unlike(first):  # such a model has a stack for each fit
            self._follow(first, mates)

    def _follow(self, template: StackedModel, mates: Sequence[MiniBatchParams]) -> None:
        self._holder, self._settings = _Holder(template), settings(template)
        self._sort_fixed(template, mates)
        self._shapes = {name: weights.shape for name, weights in learned(template).items()}
        self._sizes = [shape.numel() for shape in self._shapes.values()]
        self._padding = ALIGNMENT - sum(self._sizes) % ALIGNMENT
        self.dense_size = sum(self._sizes) + self._padding

        self.banks: list[Bank] = []
        self.texts: list[tuple[int, str, Tensor]] = []
        self.parameter_count = sum(self._sizes)
        for side, tables in (USER, template.user_tables), (ITEM, template.item_tables):
            by_width: dict[int, dict[str, Table]] = {}
            for name, table in tables.items():
                if table.field.kind == "text":
                    self.texts.append((side, name, torch.tensor(table.field.values).to(self.like)))
                else:
                    by_width.setdefault(table.width, {})[name] = table
                    self.parameter_count += table.field.size * table.width
            self.banks += [Bank(side, group, self.like) for group in by_width.values()]

    def _instance(self, params: MiniBatchParams, seed: int) -> StackedModel:
        with isolated(seed):
            return construct(self.model, params, self.schema)

    def _sort_fixed(self, template: StackedModel, mates: Sequence[MiniBatchParams]) -> None:
        """Of the tensors that are not learned, find each fit's own. The rest are shared."""
        tensors, modules = fixed(template), template.named_modules()
        rates = {f"{name}.rate" for name, module in modules if isinstance(module, FitDropout)}
        others = [(mate, 0) for mate in {repr(m): m for m in mates}.values() if tensors]
        others += [(self.params, seed) for seed in _TRIAL_SEEDS if set(tensors) - rates]
        own, self.dropping = set(rates), any(tensors[name] for name in rates)
        for found in (fixed(self._instance(*other)) for other in others):
            own.update(differences(tensors, found))
            self.dropping |= any(found[name] for name in rates)
        self.own_names = [name for name in tensors if name in own]
        self.rate_names = [name for name in tensors if name in rates]
        self._shared = {name: x for name, x in tensors.items() if name not in own}
        self._defaults = {name: self._placed(x) for name, x in tensors.items()}

    def _placed(self, x: Tensor) -> Tensor:
        return x.detach().to(self.like if x.is_floating_point() else self.like.device, copy=True)

    def _draw(self, seed: int, params: MiniBatchParams) -> tuple[list[Tensor], StackedModel]:
        with isolated(seed):
            # Tables first, so that a repeat starts from the same embeddings at every depth.
            banks = [
                torch.cat(
                    [
                        draw_weights(torch.empty(table.field.size, table.width), table.std)
                        for table in bank.tables.values()
                    ]
                )
                for bank in self.banks
            ]
            return banks, construct(self.model, params, self.schema)

    def _unlike(self, instance: StackedModel) -> list[str]:
        """What a stack has only one of, and `instance` has otherwise than the template."""
        shared = {name: x for name, x in fixed(instance).items() if name not in self.own_names}
        shapes = {name: x.shape for name, x in learned(instance).items()}
        pairs = (self._settings, settings(instance)), (self._shared, shared), (self._shapes, shapes)
        return [name for pair in pairs for name in differences(*pair)]

    def initial_weights(self, seed: int, params: MiniBatchParams | None = None) -> Weights:
        """Drawn on the CPU, so that they are the same on every device.

        After an error here, a cohort's fits are tried again apart.
        """
        banks, instance = self._draw(seed, params or self.params)
        if unlike := self._unlike(instance):
            raise FitError(
                f"the model's {unlike[0]} differs from one construction to the next, so it cannot "
                "be restarted. Keep what is drawn at random in a buffer, by register_buffer"
            )
        own = {
            name: self._placed(x) for name, x in fixed(instance).items() if name in self.own_names
        }
        dense = [part.detach().flatten().to(self.like.dtype) for part in learned(instance).values()]
        flat = torch.cat([*dense, torch.zeros(self._padding)])
        return Weights([bank.to(self.like) for bank in banks], flat.to(self.like), seed, own)

    def name_rows(self, pooled: Sequence[Tensor], texts: Sequence[Tensor]) -> tuple[Rows, Rows]:
        """The user's and the item's rows by table name, from each bank's and each text's."""
        sides: tuple[dict[str, Tensor], dict[str, Tensor]] = ({}, {})
        for bank, rows in zip(self.banks, pooled, strict=True):
            sides[bank.side].update(zip(bank.tables, rows.unbind(), strict=True))
        for (side, name, _), vectors in zip(self.texts, texts, strict=True):
            sides[side][name] = vectors
        return sides

    def call(
        self,
        dense: Tensor,
        own: Mapping[str, Tensor],
        work: Callable[[StackedModel], T],
        training: bool = False,
    ) -> T:
        """`work(model)`, where the model has these of a fit's `Weights`."""
        parts = dense.split([*self._sizes, self._padding])[:-1]
        named = {**self._defaults, **own}
        named |= {
            n: p.view(shape) for (n, shape), p in zip(self._shapes.items(), parts, strict=True)
        }
        held = {f"model.{name}": x for name, x in named.items()}
        return torch.func.functional_call(self._holder.train(training), held, (work,))
