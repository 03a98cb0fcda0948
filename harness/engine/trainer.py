"""Trains a cohort: each fit stops on its own validation score, and is then refitted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter, sleep

import torch

from harness.contract import MiniBatchParams, Validate
from harness.data.schema import Interactions
from harness.engine.batches import Batches, Block, rating_scale
from harness.engine.layout import Weights
from harness.engine.stack import Stack
from harness.engine.trained import Trained
from harness.errors import FitError
from harness.protocol.streams import Streams

_POLL_SECONDS = 5e-5


@dataclass(eq=False)
class Job:
    """One fit. The engine sees no test data: only these rows, and a validation score to raise."""

    params: MiniBatchParams
    streams: Streams
    train: Interactions
    validate: Validate
    refit_on: Interactions | None
    hopeless: Callable[[list[float]], bool] = lambda scores: False

    # Filled in by training.
    trained: Trained | None = None
    error: str | None = None
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    best_epoch: int = 0
    pruned: bool = False
    rows: int = 0
    compile_seconds: float = 0.0
    train_seconds: float = 0.0
    validation_seconds: float = 0.0

    @property
    def out_of_patience(self) -> bool:
        return len(self.scores) - self.best_epoch >= self.params.patience

    @property
    def last_epoch(self) -> int:
        """Where selection ends, unless the score improves again."""
        return min(self.best_epoch + self.params.patience, self.params.epochs)

    @property
    def fewest_rows(self) -> int:
        """What `rows` will reach at least, unless it fails or is pruned."""
        refit = 0 if self.refit_on is None else self.best_epoch * len(self.refit_on)
        return (self.last_epoch * len(self.train) + refit) * self.params.rows_per_interaction


@dataclass(frozen=True)
class Position:
    epoch: int
    refitting: bool


def _pause() -> float:
    began = perf_counter()
    sleep(_POLL_SECONDS)
    return perf_counter() - began


class Trainer:
    """`width`, if given, fixes the number of lanes. Otherwise the stack drops the lanes of finished
    fits, once their idle work would cost more than `rebuild_rows` rows."""

    def __init__(self, stack: Stack, width: int | None = None, rebuild_rows: float = 0) -> None:
        self.stack, self.layout = stack, stack.layout
        self.width, self.rebuild_rows = width, rebuild_rows
        self._compiling_charged = 0.0

    def train(self, jobs: Sequence[Job]) -> Iterator[Position | Job | None]:
        """Yields the position after each block of steps, and each job as it ends.

        Rather than wait for a GPU it yields None, so that other cohorts can queue their work.
        """
        best: dict[Job, Weights] = {}

        def select(job: Job, lane: int, epoch: int, loss: float) -> bool:
            began = perf_counter()
            weights = self.stack.weights(lane)
            try:
                score = job.validate(self._trained(weights, job.train))
            except FitError as error:
                job.error = f"in epoch {epoch}, {error}"
                return True
            job.validation_seconds += perf_counter() - began
            if not job.scores or score > job.scores[job.best_epoch - 1]:
                job.best_epoch = epoch
                if job.refit_on is None:
                    best[job] = weights
            job.losses.append(loss)
            job.scores.append(score)
            done = epoch == job.params.epochs or job.out_of_patience
            if not done and job.hopeless(job.scores):
                done = job.pruned = True
            if done and job in best:
                job.trained = self._trained(best.pop(job), job.train)
            return done

        def refit(job: Job, lane: int, epoch: int, loss: float) -> bool:
            if epoch == job.best_epoch:
                job.trained = self._trained(self.stack.weights(lane), again[job])
            return epoch == job.best_epoch

        yield from self._phase({job: job.train for job in jobs}, select, refitting=False)
        again = {job: job.refit_on for job in jobs if job.refit_on is not None and not job.error}
        if again:
            yield from self._phase(again, refit, refitting=True)

    def _trained(self, weights: Weights, rows: Interactions) -> Trained:
        return Trained(self.layout, weights, None if self.layout.ranks else rating_scale(rows))

    def _phase(
        self,
        data: dict[Job, Interactions],
        finish_epoch: Callable[[Job, int, int, float], bool],
        refitting: bool,
    ) -> Iterator[Position | Job | None]:
        """Train from the initial weights until `finish_epoch` has said that every job is done."""
        jobs = list(data)
        filled = jobs + jobs[:1] * ((self.width or 0) - len(jobs))
        self.stack.start(
            [self.layout.initial_weights(job.streams.key("weights")) for job in filled],
            [job.params.lr for job in filled],
            [job.params.l2 for job in filled],
        )
        lanes = {job: lane for lane, job in enumerate(jobs)}
        # Fits of one repeat have the same batches, so they are drawn once.
        by_repeat = {job.streams: rows for job, rows in data.items()}
        batches = {s: Batches(self.layout, rows, s.key("batches")) for s, rows in by_repeat.items()}
        (rows_per_epoch,) = {source.rows for source in batches.values()}

        while self.stack.compiling:
            self.stack.compile_seconds += _pause()
            yield None

        epoch = 0
        while lanes:
            epoch += 1
            losses, steps, done_rows = torch.zeros_like(self.stack.lr, dtype=torch.float64), 0, 0
            began = self._clock()
            for block in self._blocks(batches, lanes):
                started = self._mark()
                losses += self.stack.run(block)
                steps += len(block.user)
                rows = min(rows_per_epoch, steps * self.layout.params.batch_size) - done_rows
                done_rows += rows
                self._charge(lanes, began, rows)
                yield Position(epoch, refitting)
                yield from self._wait(started, lanes)  # so at most one more block is queued
                began = self._clock()
            yield from self._wait(self._mark(), lanes)
            mean_losses = (losses / steps).tolist()

            for job, lane in list(lanes.items()):
                if finish_epoch(job, lane, epoch, mean_losses[lane]):
                    del lanes[job]
                    if job.trained or job.error:
                        yield job
                if self.layout.like.is_cuda:
                    yield None
            if lanes and self._narrowing_pays(lanes, epoch, rows_per_epoch, refitting):
                self.stack.narrow(list(lanes.values()))
                lanes = {job: lane for lane, job in enumerate(lanes)}

    def _blocks(self, batches: dict[Streams, Batches], lanes: dict[Job, int]) -> Iterator[Block]:
        """An epoch's stacked blocks. An idle lane trains along on another's batches, unread."""
        wanted = list(dict.fromkeys(job.streams for job in lanes))
        sources = [0] * len(self.stack.lr)
        for job, lane in lanes.items():
            sources[lane] = wanted.index(job.streams)
        for blocks in zip(*(batches[streams].epoch() for streams in wanted), strict=True):
            columns = zip(*(blocks[source] for source in sources), strict=True)
            yield Block(*(torch.stack(column, dim=1) for column in columns))

    def _narrowing_pays(self, lanes: dict[Job, int], epoch: int, rows: int, refit: bool) -> bool:
        """Decided on counts, never on timings, so that a rerun takes the same course."""
        idle = len(self.stack.lr) - len(lanes)
        if self.width or not idle:
            return False
        ends = [job.best_epoch if refit else job.last_epoch for job in lanes]
        return idle * rows * (max(ends) - epoch) > self.rebuild_rows

    def _mark(self) -> torch.cuda.Event | None:
        """The end of the work that is queued on this cohort's stream."""
        return torch.cuda.current_stream().record_event() if self.layout.like.is_cuda else None

    def _wait(self, mark: torch.cuda.Event | None, lanes: dict[Job, int]) -> Iterator[None]:
        while mark and not mark.query():
            began = self._clock()
            _pause()
            self._charge(lanes, began, 0)
            yield None

    def _clock(self) -> float:
        return perf_counter() - self.stack.compile_seconds

    def _charge(self, lanes: dict[Job, int], began: float, rows: int) -> None:
        share = (self._clock() - began) / len(lanes)
        compiling = (self.stack.compile_seconds - self._compiling_charged) / len(lanes)
        self._compiling_charged = self.stack.compile_seconds
        for job in lanes:
            job.compile_seconds += compiling
            job.train_seconds += share
            job.rows += rows
