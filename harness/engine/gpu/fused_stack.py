"""Launches the written kernels. They serve any number of lanes, so narrowing compiles nothing."""

import linecache
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
import triton
from torch import Tensor

from harness.engine import adam
from harness.engine.gpu import rows, source
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.layout import ALIGNMENT, Layout, Weights
from harness.kernels import fallback
from harness.system.digests import digest

GRADIENT_WARPS = 4

# Triton's compiler lets go of the interpreter, so other cohorts train and compile meanwhile.
_compilers = ThreadPoolExecutor(thread_name_prefix="triton")


@cache
def _define(text: str) -> tuple[Any, Any]:
    name, names = f"<kernels {digest(text)}>", dict(vars(rows))
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name  # Triton reads it
    exec(compile(text, name, "exec"), names)
    jit = triton.jit(do_not_specialize=["step", "following"])
    return jit(names["gradient"]), jit(names["update"])


class FusedStack(DeviceStack):
    """Raises `Unfusable` for a model that only `DeviceStack` can train."""

    steps_per_graph = 128
    narrowing_seconds = 0.02

    def __init__(self, layout: Layout, epsilon: float = adam.EPSILON) -> None:
        super().__init__(layout, True, epsilon)
        self._compiling: list[Future[Any]] = []
        self.penalised = True  # the larger of the two programs, so that `start` cannot refuse
        self._write()

    def _write(self) -> None:
        self._source = self._once("source", lambda: source.Source(self.layout, self.penalised))
        self._gradient, self._update = _define(self._source.text)

    def start(self, weights: Sequence[Weights], lr: Sequence[float], l2: Sequence[float]) -> None:
        super().start(weights, lr, l2)
        self._write()
        if self.dense.is_cuda:
            ids, numbers = torch.int32, self.dense.dtype
            rest = ALIGNMENT, *self._fixed
            self._compiling = [
                _compilers.submit(self._update.warmup, ids, ids, 0, 0, *rest, grid=(1,)),
                _compilers.submit(
                    self._gradient.warmup,
                    *(ids, ids, numbers, numbers, 0, *rest),
                    grid=(1,),
                    num_warps=GRADIENT_WARPS,
                ),
            ]

    @property
    def compiling(self) -> bool:
        return not all(future.done() for future in self._compiling)

    def _inputs(self) -> list[Tensor]:
        fixed = [self._loss, self.now, self.lr, self.l2, self.schedule, self.dense]
        fixed += [torch.zeros_like(self.dense[:, 0])]
        fixed += [vectors.contiguous() for _, _, vectors in self.layout.texts]
        for bank, state, last in zip(self.layout.banks, self.banks, self.last, strict=True):
            totals = state.new_zeros(last.numel(), state.shape[-1])
            fixed += [state, last, totals, bank.slots.contiguous(), bank.shares.contiguous()]
        if self.layout.dropping:
            own = dict(zip(self.layout.own_names, self.own, strict=True))
            fixed += [self.seeds, *(own[name] for name in self.layout.rate_names)]
        return fixed

    # The first launch builds a launcher, and meets again any failure of the background compiling.
    @fallback.compiling(fallback.FUSING)
    def _take_steps(self, columns: Sequence[Tensor]) -> None:
        steps, lanes, size = columns[0].shape
        gradient = self._gradient[size // source.TILE_ROWS, lanes]
        update = self._update[self._source.update_programs(size), lanes]
        for step in range(-1, steps):
            if step >= 0:
                gradient(*columns, step, size, *self._fixed, num_warps=GRADIENT_WARPS)
            update(*columns[:2], step, min(step + 1, steps - 1), size, *self._fixed)
        self.now += steps
