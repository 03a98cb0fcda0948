"""The engine and the plain loop behind one interface, so that they are timed and scored alike."""

import argparse
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Self

import torch

from benchmarks.plain_loop import PlainLoop
from harness.contract import Scorer
from harness.engine.batches import Batches
from harness.engine.jobs import Job
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job, make_trainer
from harness.metrics import Evidence
from harness.planning.trials import Cohort
from harness.protocol.judge import Judge
from harness.running.run import Run

_PLAIN_STEPS_A_TURN = 32


@dataclass(frozen=True)
class Shape:
    dataset: str = "ml-1m"
    dim: int = 40
    epochs: int = 1
    cohort: int = 4

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        for name, default in vars(cls()).items():
            parser.add_argument(f"--{name}", type=type(default), default=default)

    @classmethod
    def from_options(cls, options: argparse.Namespace) -> Self:
        return cls(**{name: getattr(options, name) for name in vars(cls())})

    def target(self, ratio: float | None) -> float | None:
        """Targets are set for the default data and size only."""
        return ratio if (self.dataset, self.dim) == (Shape.dataset, Shape.dim) else None


def measure(judge: Judge, scorer: Scorer) -> dict[str, float]:
    evidence, protocol = Evidence(judge.test(scorer)), judge.protocol
    return {name: protocol.find(name).value(evidence) for name in protocol.columns}


class Task:
    """A cohort of one model. Its first fit is the one that every contender trains and scores."""

    def __init__(self, model: str, shape: Shape, params: Mapping[str, Any] = {}) -> None:
        changes = {
            "datasets": [shape.dataset],
            "models": [model],
            "repeats": shape.cohort,
            "params": {"dim": shape.dim, "epochs": shape.epochs, **params},
            "protocol.refit": False,
            "protocol.full": False,
        }
        plan = Run.prepare("ranking", None, None, changes, demo=False).plan
        self.fits, dataset = tuple(plan.fits), plan.datasets[shape.dataset]
        self.judges = [make_judge(fit, dataset) for fit in self.fits]
        self.trainer = make_trainer(Cohort(self.fits, True), dataset, torch.device("cpu"))
        self.layout, self.judge = self.trainer.layout, self.judges[0]
        given = self.layout.params
        self.rows = given.epochs * len(self.judge.split.train) * given.rows_per_interaction

    def describe(self) -> str:
        params, recipe = self.layout.params, self.fits[0].recipe
        return (
            f"{recipe.dataset}, `dim` {params.dim}, {params.batch_size} rows a batch, "
            f"{params.negatives} negatives, `lr` {params.lr}, float32. Rates include shuffling and "
            "drawing negatives, and leave out set-up, compiling and evaluation. Quality is the "
            f"harness's test of one fit after {self.rows:,} rows (`epochs` {params.epochs}), on "
            "one split and one set of negatives: it compares the contenders, and is far from a "
            "finished fit's."
        )

    def quality(self, scorer: Scorer) -> dict[str, str]:
        return {name.upper(): f"{value:.4f}" for name, value in measure(self.judge, scorer).items()}


class Contender(ABC):
    """Trains in short turns, and counts the time of its own turns only."""

    def __init__(self, task: Task) -> None:
        self.task, self.rows, self.seconds = task, 0, 0.0
        self._turns = self._train()

    @abstractmethod
    def _train(self) -> Iterator[int]:
        """After each turn, the rows that one fit has trained on so far."""

    @abstractmethod
    def scorer(self) -> Scorer:
        """The task's first fit, once the turns have run out."""

    def take_turn(self) -> bool:
        """False once there is nothing left to train."""
        began = perf_counter()
        rows = next(self._turns, None)
        if rows is not None:
            self.rows = rows
            self.seconds += perf_counter() - began
        return rows is not None

    @property
    def rate(self) -> float:
        return self.rows / self.seconds


class Engine(Contender):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        next(task.trainer.train(self._jobs()))  # compiles
        self.jobs = self._jobs()

    def _jobs(self) -> list[Job]:
        jobs = list(map(make_job, self.task.fits, self.task.judges))
        for job in jobs:  # a score that always rises, so that the last epoch's weights are kept
            job.validate, job.watch = lambda _, job=job: len(job.stopper.scores), None
        return jobs

    def _train(self) -> Iterator[int]:
        for _ in self.task.trainer.train(self.jobs):
            yield self.jobs[0].rows

    def scorer(self) -> Scorer:
        assert self.jobs[0].trained, self.jobs[0].error
        return self.jobs[0].trained

    @property
    def rate(self) -> float:
        """Of the whole cohort, by the times that a run records."""
        return sum(job.rows for job in self.jobs) / sum(job.train_seconds for job in self.jobs)


class Plain(Contender):
    """It has the engine's initial weights, and the engine's sampler with the same batches."""

    def __init__(self, task: Task, fused: bool) -> None:
        super().__init__(task)
        streams = task.judge.streams
        start = task.layout.initial_weights(streams.key("weights"))
        self.loop = PlainLoop(task.layout, start, fused=fused)
        self.batches = Batches(task.layout, task.judge.split.train, streams.key("batches"))

    def _steps(self) -> Iterator[int]:
        for _ in range(self.task.layout.params.epochs):
            for block in self.batches.epoch():
                sizes = block.weight.count_nonzero(1).tolist()  # without the padding
                for user, item, target, size in zip(*block[:3], sizes, strict=True):
                    self.loop.step(user[:size], item[:size], target[:size])
                    yield size

    def _train(self) -> Iterator[int]:
        rows = 0
        for step, size in enumerate(self._steps(), 1):
            rows += size
            if step % _PLAIN_STEPS_A_TURN == 0:
                yield rows
        yield rows

    def scorer(self) -> Scorer:
        return self.loop.scorer()


ENGINE, DEFAULT_ADAM, FUSED_ADAM = "Engine", "Plain loop", "Plain loop, fused Adam"
KINDS = (DEFAULT_ADAM, FUSED_ADAM, ENGINE)


def make_contender(kind: str, task: Task) -> Contender:
    return Engine(task) if kind == ENGINE else Plain(task, fused=kind == FUSED_ADAM)


def train_in_turns(*contenders: Contender) -> None:
    """To the end. The one that is behind goes next, so that a busy machine slows all alike."""
    running = list(contenders)
    while running:
        if not (behind := min(running, key=lambda contender: contender.rows)).take_turn():
            running.remove(behind)
