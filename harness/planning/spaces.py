"""Settles the space that a model is searched over, and checks it against the model's types."""

from collections.abc import Mapping
from typing import Any

from harness.config.datasets import DatasetEntry
from harness.config.search import ModelSearch
from harness.config.space import Dimension, Range, Space
from harness.config.sweep import ModelEntry, Sweep
from harness.contract import Model, Params
from harness.errors import InputError
from harness.planning.ids import selects


def resolve_space(
    sweep: Sweep,
    dataset: DatasetEntry,
    entry: ModelEntry,
    model: type[Model],
    params: Params,
    where: str,
) -> Space:
    """Empty if the model runs as it is. A value fixes a parameter against a less specific space."""
    own, here = entry.search.space, f"{where}: search space of {entry.shown}"
    if not sweep.search:
        if own and entry.search.enabled:
            raise InputError(f"{here}: the sweep has no search block. Add search: {{trials: 30}}.")
        return {}
    if not entry.search.enabled:
        return {}
    if clash := sorted(set(sweep.grid) & {*sweep.search.space, *(own or ())}):
        raise InputError(f"{where}: '{clash[0]}' is both in the grid and in a search space.")
    declared = ModelSearch.parse({"space": model.space}, here).space or {}
    if own is None:
        own = {name: values for name, values in declared.items() if name not in sweep.params}
        own |= {k: v for k, v in sweep.search.space.items() if k in model.Params.model_fields}
        fixed = {*sweep.grid, *entry.params, *dataset.params}
        own = {name: values for name, values in own.items() if name not in fixed}
    if own and selects(model):  # else each candidate would try several values, at no charge
        own = {name: d for name, d in declared.items() if getattr(params, name, 0) is None} | own
    return {name: _typed(name, own[name], params, here) for name in sorted(own)}


def starting_params(params: Params, space: Space, where: str) -> Params:
    """A search's first candidate. A parameter that is left open starts in the middle."""
    values = params.model_dump(mode="json", include=set(space))
    for name, d in space.items():
        if values[name] is not None:
            continue
        if isinstance(d, Range):
            middle = (d.low * d.high) ** 0.5 if d.log else (d.low + d.high) / 2
            values[name] = round(middle) if d.whole else middle
        elif None not in d:
            values[name] = d[len(d) // 2]
    return with_values(params, values, where) if space else params


def with_values(params: Params, values: Mapping[str, Any], where: str) -> Params:
    return params.parse(params.model_dump() | dict(values), where)


def _typed(name: str, dimension: Dimension, params: Params, where: str) -> Dimension:
    """With its values as the model's `Params` reads them."""
    given = [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension
    values = [with_values(params, {name: v}, where).model_dump(mode="json")[name] for v in given]
    if not isinstance(dimension, Range):
        return [value for n, value in enumerate(values) if value not in values[:n]]
    if type(values[0]) not in (int, float):
        raise InputError(f"{where}: {name} is not a number. Give a list of choices.")
    return dimension.model_copy(update={"whole": dimension.whole or type(values[0]) is int})
