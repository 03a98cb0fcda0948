"""The plain loops that share a GPU. Each trains the first fit of a sweep file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cache
from itertools import cycle, islice
from time import perf_counter
from typing import Any

import torch

from benchmarks.contenders import measure
from benchmarks.loop import PLAIN, Stepper
from benchmarks.plain_loop import PlainLoop
from benchmarks.sharing import Start
from harness.contract import Scorer
from harness.engine.batches import Batches, Block
from harness.engine.layout import Layout
from harness.engine.trained import Trained
from harness.fitting.outcomes import make_judge
from harness.fitting.plain import PlainFit
from harness.fitting.stacked import make_stack
from harness.planning.plan import Plan
from harness.running.run import Run

_WARM_UP_STEPS = 5
_EQUAL_STEPS = 1000


class Rival(ABC):
    step_rows: float
    """A step's share of the rows that a run counts for an epoch."""

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.fit, self.device = plan.fits[0], device
        self.model: Any = self.fit.recipe.model
        self.params: Any = self.fit.recipe.params
        self.judge = make_judge(self.fit, plan.datasets[self.fit.recipe.dataset])
        self.compiled = plan.sweep.resources.compile is True

    @abstractmethod
    def steps(self, fused: bool) -> Iterator[object]:
        """Of a new model, without end. `fused` is Adam's option."""

    @abstractmethod
    def quality(self, metric: str) -> str:
        """A sentence that sets its test beside the harness's."""

    def _tested(self, scorer: Scorer, metric: str) -> str:
        return f"{measure(self.judge, scorer)[metric]:.4f}"


class StackedRival(Rival):
    """It gets its batches ready-made. A whole epoch would take it minutes."""

    def __init__(self, plan: Plan, device: torch.device) -> None:
        super().__init__(plan, device)
        self.layout = Layout(self.model, self.params, self.judge.schema, device)
        self.start = self.layout.initial_weights(0)
        block = next(Batches(self.layout, self.judge.split.train, 0).epoch())
        whole = (block.weight > 0).all(1)  # a plain loop would train on the padding
        self.block = Block(*(column[whole][:_EQUAL_STEPS] for column in block))
        self.batches = list(zip(*self.block[:3], strict=True))
        self.step_rows = self.block.user.shape[1]

    def steps(self, fused: bool) -> Iterator[object]:
        loop = PlainLoop(self.layout, self.start, fused=fused)
        return (loop.step(*batch) for batch in cycle(self.batches))

    def quality(self, metric: str) -> str:
        loop, stack = PlainLoop(self.layout, self.start), make_stack(self.layout, self.compiled)
        stack.start([self.start], [self.params.lr], [self.params.l2])
        for batch in self.batches:
            loop.step(*batch)
        stack.run(Block(*(column.unsqueeze(1) for column in self.block)))
        ours = self._tested(Trained(self.layout, stack.weights(0)), metric)
        return (
            f"After the same {len(self.batches):,} batches, the engine has {ours} and the plain "
            f"loop {self._tested(loop.scorer(), metric)}."
        )


class LoopedRival(Rival):
    """It has the harness's batches, and always fused Adam."""

    def __init__(self, plan: Plan, device: torch.device) -> None:
        super().__init__(plan, device)
        self.epoch_steps = sum(1 for _ in self._stepper().feed)
        self.step_rows = len(self.judge.split.train) / self.epoch_steps

    def _stepper(self) -> Stepper:
        return Stepper(PLAIN[self.model], self.params, PlainFit(self.fit, self.judge, self.device))

    def steps(self, fused: bool) -> Iterator[object]:
        return self._stepper().steps()

    def quality(self, metric: str) -> str:
        stepper = self._stepper()
        sum(islice(stepper.steps(), self.params.epochs * self.epoch_steps))
        return f"On that repeat, the plain loop has {self._tested(stepper.scorer, metric)}."


@cache
def _rival(sweep: str, device: str) -> Rival:
    plan = Run.prepare(sweep, None, None, {}, demo=False).plan
    return (StackedRival if plan.fits[0].recipe.stacks else LoopedRival)(plan, torch.device(device))


def _settled_clock(device: str) -> float:
    """Steps that are still queued on a GPU count."""
    torch.get_device_module(device).synchronize()
    return perf_counter()


def rate(sweep: str, device: str, fused: bool, seconds: float, start: Start) -> float:
    """One loop's rows a second."""
    rival = _rival(sweep, device)
    list(islice(steps := rival.steps(fused), _WARM_UP_STEPS))
    _settled_clock(device)
    start()
    began, taken = perf_counter(), 0
    while perf_counter() - began < seconds:
        next(steps)
        taken += 1
    return taken * rival.step_rows / (_settled_clock(device) - began)


def quality(sweep: str, device: str, metric: str) -> str:
    return _rival(sweep, device).quality(metric)
