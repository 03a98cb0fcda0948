"""Follows a traced loss element by element, and finds the `Program` that computes one row of it.

Each tensor of the trace is replaced by a tensor of element numbers: a source in the high bits, and
a column of it in the low bits. Operations that only move data then run on the numbers as they are.
Arithmetic makes new sources, which add to the program only when their columns are asked for.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from inspect import getattr_static
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode

from harness.engine.gpu import masks
from harness.engine.gpu.program import Program, Unfusable, Value, padded

aten = torch.ops.aten
Source = Callable[[int, int], Value]
"""Gives the columns from a start on, at a width."""

_COLUMN_BITS = 32
_MOST_SOURCES = 20_000

_MOVES = {
    *(aten.alias, aten.cat, aten.clone, aten.expand, aten.permute, aten.select, aten.slice),
    *(aten.split, aten.split_with_sizes, aten.squeeze, aten.stack, aten.t, aten.transpose),
    *(aten.unbind, aten.unsqueeze, operator.getitem),
}

# The formula, and then the gradient of each argument. Further arguments are not covered.
_POINTWISE: dict[Any, tuple[str, ...]] = {
    aten.add: ("{0} + {1}", "g", "g"),
    aten.sub: ("{0} - {1}", "g", "-g"),
    aten.rsub: ("{1} - {0}", "-g", "g"),
    aten.mul: ("{0} * {1}", "g * {1}", "g * {0}"),
    aten.div: ("{0} / {1}", "g / {1}", "-g * {y} / {1}"),
    aten.neg: ("-{0}", "-g"),
    aten.abs: ("tl.abs({0})", "tl.where({0} < 0, -g, tl.where({0} > 0, g, 0))"),
    aten.exp: ("tl.exp({0})", "g * {y}"),
    aten.log: ("tl.log({0})", "g / {0}"),
    aten.sqrt: ("tl.sqrt({0})", "g / (2 * {y})"),
    aten.relu: ("tl.where({0} < 0, 0, {0})", "tl.where({y} <= 0, 0, g)"),
    aten.sigmoid: ("tl.sigmoid({0})", "g * {y} * (1 - {y})"),
    aten.tanh: ("2 * tl.sigmoid(2 * {0}) - 1", "g * (1 - {y} * {y})"),
    aten.softplus: (
        "tl.where({0} < 0, 0, {0}) + tl.log(1 + tl.exp(-tl.abs({0})))",
        "g * tl.sigmoid({0})",
    ),
}
_SHIFT = ("tl.maximum({0}, {1})",)  # softmax does not depend on it, so it passes no gradient
_DETACHING = torch.detach, Tensor.detach, getattr_static(Tensor, "data").__get__


class _PlainGradients(TorchFunctionMode):
    """Refuses what changes a gradient and leaves no mark on a trace of the way forward.

    That is `detach`, `no_grad`, and an `autograd.Function`, whose forward runs under `no_grad`.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DETACHING or not torch.is_grad_enabled():
            raise Unfusable("it stops or redefines a gradient")
        return func(*args, **kwargs or {})


def trace_forward(function: Callable[..., Tensor], *inputs: Any) -> torch.fx.GraphModule:
    def guarded(*inputs: Any) -> Tensor:
        with torch.enable_grad(), _PlainGradients():
            return function(*inputs)

    try:
        graph = make_fx(guarded)(*inputs)
    except RuntimeError as error:  # the general step says what is wrong with the model
        raise Unfusable("it cannot be traced") from error
    graph.graph.eliminate_dead_code()
    return graph


def other_row(start: int, width: int) -> Value:
    """The `Source` of a batch's second row, which the first row's loss must not need."""
    raise Unfusable("a row's score depends on other rows of its batch")


def _runs(*rows: ndarray) -> Iterator[slice]:
    """The stretches in which each of `rows` has consecutive columns, or repeats one element."""
    steps = np.diff(np.stack(rows))
    cuts = np.flatnonzero(((steps != 0) & (steps != 1)).any(0)) + 1
    return (slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(rows[0])]))


class Lowering(torch.fx.Interpreter):
    def __init__(self, graph: torch.fx.GraphModule, dense_size: int) -> None:
        super().__init__(graph)
        self.extra_traceback = False
        self.program = Program()
        self._sources: list[Source] = []
        self.dense = self.source(dense_size, self.program.weights)  # so its numbers are its places

    def source(self, width: int, take: Source) -> Tensor:
        if len(self._sources) == _MOST_SOURCES:
            raise Unfusable("it is too large")
        self._sources.append(cache(take))
        return torch.arange(width) + (len(self._sources) - 1 << _COLUMN_BITS)

    def value(self, run: ndarray) -> Value:
        """A run's elements. If it repeats one element, that one alone."""
        steps = set(np.diff(run).tolist())
        if len(steps) > 1:
            raise Unfusable("it repeats some columns of a vector")
        source, start = divmod(int(run[0]), 1 << _COLUMN_BITS)
        return self._sources[source](start, len(run) if steps == {1} else 1)

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        raise Unfusable("it uses a buffer or a constant tensor")

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(target, "overloadpacket", target)
        if name in _MOVES:
            return target(*args, **kwargs)
        if not kwargs and len(args) + 1 == len(_POINTWISE.get(name, ())):
            return self._pointwise(_POINTWISE[name], *args)
        match kwargs or (name, *args):
            case (aten.view | aten._unsafe_view, x, shape):
                return x.reshape(shape)
            case (aten.pow, Tensor() as x, 2):
                return self._pointwise(_POINTWISE[aten.mul], x, x)
            case (aten.mm, x, weights):
                return self._product(x, weights)
            case (aten.addmm, bias, x, weights):
                return self._add(self._product(x, weights), bias)
            case (aten.sum, x, [_, *_] as axes, *keep):
                return self._sum(x, axes, *keep)
            case (aten.mean, x, [_, *_] as axes, *keep):
                total = self._sum(x, axes, *keep)
                return self._pointwise(_POINTWISE[aten.div], total, x.numel() / total.numel())
            case (aten._softmax, x, axis, False):
                return self._softmax(x, axis)
            case (masks.DROPOUT_SCALE, x, rate, call) if x.shape[:-1] == (2,):
                return self._dropout_scale(x.shape[1], self.value(rate.view(1).numpy()), call)
        raise Unfusable(f"it uses {name}")

    def _pointwise(self, rule: Sequence[str], *inputs: Tensor | float) -> Tensor:
        if not all(isinstance(x, Tensor) or np.isfinite(x) for x in inputs):
            raise Unfusable("it uses an infinite constant")
        tensors = torch.broadcast_tensors(*(x for x in inputs if isinstance(x, Tensor)))
        shape = tensors[0].shape

        def take(runs: list[ndarray], start: int, width: int) -> Value:
            values = (self.value(run[start : start + width]) for run in runs)
            return self.program.pointwise(
                rule, [next(values) if isinstance(x, Tensor) else float(x) for x in inputs]
            )

        parts = []
        for rows in zip(*(x.reshape(-1, (1, *shape)[-1]).numpy() for x in tensors), strict=True):
            for run in _runs(*rows):
                runs = [row[run] for row in rows]
                varies = any(part[0] != part[-1] for part in runs)
                found = self.source(len(runs[0]) if varies else 1, partial(take, runs))
                parts.append(found.expand(len(runs[0])))
        return torch.cat(parts).view(shape)

    def _add(self, left: Tensor, right: Tensor) -> Tensor:
        return self._pointwise(_POINTWISE[aten.add], left, right)

    def _sum(self, x: Tensor, axes: Sequence[int], keep: bool = False) -> Tensor:
        def take(run: ndarray, start: int, width: int) -> Value:
            value = self.value(run)
            if value.width > 1:
                return self.program.total(value)
            return self.program.pointwise(_POINTWISE[aten.mul], [value, float(len(run))])

        def total(row: ndarray) -> Tensor:
            return reduce(self._add, [self.source(1, partial(take, row[r])) for r in _runs(row)])

        for axis in sorted(axis % x.ndim for axis in axes):
            if axis < x.ndim - 1:
                x = reduce(self._add, x.split(1, axis))
            else:
                totals = [total(row) for row in x.reshape(-1, x.shape[-1]).numpy()]
                x = torch.cat(totals).view(*x.shape[:-1], 1)
        return x if keep else x.squeeze(list(axes))

    def _softmax(self, x: Tensor, axis: int) -> Tensor:
        parts = x.split(1, axis)
        top = reduce(partial(self._pointwise, _SHIFT), parts)
        shifted = [self._pointwise(_POINTWISE[aten.sub], part, top) for part in parts]
        powers = [self._pointwise(_POINTWISE[aten.exp], part) for part in shifted]
        total = reduce(self._add, powers)
        return torch.cat([self._pointwise(_POINTWISE[aten.div], p, total) for p in powers], axis)

    def _dropout_scale(self, length: int, rate: Value, call: int) -> Tensor:
        def take(start: int, width: int) -> Value:
            first = f"example * {length} + {start}"
            code = f"dropout_scale({first}, {rate}, seed, taken, {call}, {padded(width)})"
            return self.program.add(width, code)

        return torch.stack([self.source(length, take), self.source(length, other_row)])

    def _product(self, x: Tensor, weights: Tensor) -> Tensor:
        """(n, k) · (k, m), where the second is a block of the model's parameters as they are."""
        if weights.shape[1] == 1:
            return self._sum(self._pointwise(_POINTWISE[aten.mul], x, weights.T), [1], keep=True)
        places = weights.numpy()
        down, across = (np.unique(np.diff(places, axis=axis)) for axis in (0, 1))
        if places.max() >= len(self.dense) or len(down) > 1 or len(across) > 1:
            raise Unfusable("it multiplies by a matrix that is not a parameter")

        def take(run: ndarray, block: ndarray, start: int, width: int) -> Value:
            if width == 1:
                column = self._product(torch.tensor(run[None]), torch.tensor(block[:, [start]]))
                return self.value(column[0].numpy())
            if (value := self.value(run)).width == 1:
                raise Unfusable("it repeats some columns of a vector")
            strides = int(down[0]), int(across[0])
            return self.program.product(value, int(block[0, start]), strides, width)

        def part(row: ndarray, run: slice) -> Tensor:
            if run.stop - run.start == 1:
                return self._pointwise(
                    _POINTWISE[aten.mul], torch.tensor(row[run]), weights[run][0]
                )
            return self.source(weights.shape[1], partial(take, row[run], places[run]))

        rows = x.numpy()
        return torch.stack([reduce(self._add, [part(row, r) for r in _runs(row)]) for row in rows])
