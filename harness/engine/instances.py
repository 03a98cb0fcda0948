"""Constructs a stacked model for one fit, and finds what it holds besides its learned weights."""

from collections.abc import Iterator
from copy import deepcopy
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.contract import MiniBatchParams, Params, StackedModel, Table
from harness.data.schema import Field, Schema


def construct(model: type[StackedModel], params: MiniBatchParams, schema: Schema) -> StackedModel:
    """It gets copies, which it may change as it likes."""
    return model(params.model_copy(deep=True), deepcopy(schema))


def learned(instance: StackedModel) -> dict[str, Tensor]:
    return {name: x for name, x in instance.named_parameters() if x.requires_grad}


def fixed(instance: StackedModel) -> dict[str, Tensor]:
    """Its frozen parameters, its buffers, and any other tensors that are attributes."""
    found: dict[str, Tensor] = dict(instance.named_buffers())
    found |= {name: x for name, x in instance.named_parameters() if not x.requires_grad}
    return found | {name: x for name, x in _attributes(instance) if isinstance(x, Tensor)}


def settings(instance: StackedModel) -> dict[str, Any]:
    """The numbers, arrays and text that it holds otherwise. Tracing makes constants of them."""
    own = instance.per_fit - StackedModel.per_fit

    def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Params):
            value = value.model_dump(include=set(own))
        elif isinstance(value, Table | Field):
            value = vars(value)
        if isinstance(value, dict | list | tuple):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from leaves(f"{name}[{key!r}]", part)
        elif isinstance(value, Number | str | np.ndarray | Tensor):
            yield name, value

    others = ((name, x) for name, x in _attributes(instance) if not isinstance(x, Tensor))
    return {path: leaf for name, value in others for path, leaf in leaves(name, value)}


def differences(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """The names under which the two do not hold the same."""
    return [name for name in first | second if not _same(first.get(name), second.get(name))]


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        first, second = (x.detach().cpu() for x in (first, second))
        if first.layout != torch.strided:
            first, second = (x.to_sparse_coo().coalesce() for x in (first, second))
            return _same(first.indices(), second.indices()) and _same(
                first.values(), second.values()
            )
    first, second = np.asarray(first), np.asarray(second)
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")


def _attributes(instance: StackedModel) -> Iterator[tuple[str, Any]]:
    torchs_own = vars(torch.nn.Module())
    for prefix, module in instance.named_modules():
        for name, value in vars(module).items():
            if name not in torchs_own:
                yield f"{prefix}.{name}".lstrip("."), value
