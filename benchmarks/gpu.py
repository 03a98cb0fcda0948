"""The engine beside plain loops that share one GPU.

The plain loops are processes, as fractional-GPU trials would be, and get their batches ready-made.
The engine trains a sweep's repeats as one cohort, and its time includes shuffling and drawing
negatives. Compiling and evaluation count for neither.
"""

import multiprocessing
import os
from collections.abc import Iterator, Sequence
from itertools import count, product
from multiprocessing.connection import Connection
from time import perf_counter

import numpy as np
import torch

from benchmarks.contenders import measure
from benchmarks.markdown import at_least, print_section, print_table, print_text
from benchmarks.plain_loop import PlainLoop
from harness.engine.batches import Batches, Block
from harness.engine.layout import Layout
from harness.engine.trained import Trained
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_stack
from harness.fitting.trial import WORKER_ENVIRONMENT, run_trial
from harness.planning.trials import Cohort, Trial
from harness.running.run import Run
from harness.store.result import FitResult

MODELS = "gmf", "ifdnamf"
LOOPS = 1, 4, 16
TARGET = 100
SECONDS = 1.5  # for each number of loops
REPEATS, EPOCHS = 20, 3
EQUAL_STEPS = 1000  # after which quality is compared
CARD = torch.device("cuda")


class Case:
    """One model on ML-1M at its defaults, with the first repeat's split and first batches."""

    def __init__(self, model: str) -> None:
        keys = {"datasets": ["ml-1m"], "models": [model], "repeats": REPEATS}
        self.plan = Run.prepare("ranking", None, None, keys | {"params.epochs": EPOCHS}, False).plan
        fit, (dataset,) = self.plan.fits[0], self.plan.datasets.values()
        self.judge = make_judge(fit, dataset)
        self.layout = Layout(fit.recipe.model, fit.recipe.params, dataset.schema, CARD)
        self.start = self.layout.initial_weights(0)
        block = next(Batches(self.layout, self.judge.split.train, 0).epoch())
        self.block = Block(*(column[:EQUAL_STEPS] for column in block))
        self.batches = list(zip(*self.block[:3], strict=True))

    def hit_rate(self, scorer: Trained) -> float:
        return measure(self.judge, scorer)["hr@10"]

    def quality(self) -> tuple[float, float]:
        """HR@10 of the plain loop and of the engine, after the same batches."""
        loop, stack = PlainLoop(self.layout, self.start), make_stack(self.layout, compiled=True)
        stack.start([self.start], [self.layout.params.lr], [self.layout.params.l2])
        for batch in self.batches:
            loop.step(*batch)
        stack.run(Block(*(column.unsqueeze(1) for column in self.block)))
        return self.hit_rate(loop.scorer()), self.hit_rate(Trained(self.layout, stack.weights(0)))

    def sweep(self) -> dict[str, float]:
        """The mean of each figure over the cohort's fits."""
        trial = Trial("cuda", (Cohort(tuple(self.plan.fits), compile=True),))
        results = [e for e in run_trial(trial, self.plan.datasets) if isinstance(e, FitResult)]
        fits = [r.values | r.measure([self.judge.protocol.find("hr@10")]) for r in results]
        names = "train_rows", "train_seconds", "validation_seconds", "hr@10"
        return {name: float(np.mean([fit[name] for fit in fits])) for name in names}


def _plain_worker(orders: Connection) -> None:
    """For each (model, fused) that it is sent, trains for a while and answers with its rate."""
    cases = {model: Case(model) for model in MODELS}
    loops = {}
    for model, case in cases.items():
        for fused in False, True:
            loops[model, fused] = PlainLoop(case.layout, case.start, fused=fused)
            for batch in case.batches[:5]:
                loops[model, fused].step(*batch).item()
    orders.send(None)
    while order := orders.recv():
        batches, began = cases[order[0]].batches, perf_counter()
        for step in count(1):
            loss = loops[order].step(*batches[step % len(batches)])
            if perf_counter() - began > SECONDS:
                break
        loss.item()
        orders.send(step * len(batches[0][0]) / (perf_counter() - began))


def _together(pipes: list[Connection], order: tuple[str, bool]) -> float:
    for pipe in pipes:
        pipe.send(order)
    return sum(pipe.recv() for pipe in pipes)


def _rows(
    model: str, rate: float, hits: Sequence[float], pipes: list[Connection]
) -> Iterator[dict]:
    quality = f"HR@10 at step {EQUAL_STEPS:,}"
    yield {
        "Model": f"`{model}`",
        "Trained by": "the engine",
        "M rows/s": f"{rate / 1e6:.1f}",
        quality: f"{hits[1]:.4f}",
    } | dict.fromkeys(["Ratio", "Target"], "")
    for fused, loops in product((False, True), LOOPS):
        plain = _together(pipes[:loops], (model, fused))
        yield {
            "Trained by": f"{loops} plain loop{'s' * (loops > 1)}{', fused Adam' * fused}",
            "M rows/s": f"{plain / 1e6:.3f}",
            quality: f"{hits[0]:.4f}" * (loops == 1 and not fused),
        } | at_least(rate / plain, TARGET if loops == max(LOOPS) and not fused else None)


def main() -> None:
    os.environ |= WORKER_ENVIRONMENT
    context, pipes = multiprocessing.get_context("spawn"), []
    for _ in range(max(LOOPS)):
        ours, theirs = context.Pipe()
        context.Process(target=_plain_worker, args=(theirs,), daemon=True).start()
        pipes.append(ours)
    cases = {model: Case(model) for model in MODELS}
    hits = {model: case.quality() for model, case in cases.items()}
    for pipe in pipes:
        pipe.recv()

    print_section(f"On one {torch.cuda.get_device_name()}", __doc__.split("\n\n")[1])
    for model, case in cases.items():
        mean = case.sweep()
        print_table(_rows(model, mean["train_rows"] / mean["train_seconds"], hits[model], pipes))
        evaluating = mean["validation_seconds"]
        print_text(
            f"After {EPOCHS} epochs and a refit, {REPEATS} fits have HR@10 {mean['hr@10']:.4f}. "
            f"Validation took {evaluating / (evaluating + mean['train_seconds']):.1%} of a fit."
        )
    for pipe in pipes:
        pipe.send(None)


if __name__ == "__main__":
    main()
