"""Trains a cohort: each fit stops on its own validation score, and is then refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter, sleep

import torch

from harness.contract.isolation import isolated
from harness.data.schema import Interactions
from harness.engine.batches import Batches, Block, rating_scale
from harness.engine.jobs import Job
from harness.engine.layout import Weights
from harness.engine.stack import Stack
from harness.engine.trained import Trained
from harness.errors import FitError
from harness.protocol.streams import Streams

_POLL_SECONDS = 5e-5


@dataclass(frozen=True)
class Position:
    epoch: int
    refitting: bool


@dataclass(frozen=True)
class _EpochEnd:
    """Where one fit stands. `steps` and `rows` count from its initial weights."""

    lane: int
    epoch: int
    loss: float
    steps: int
    rows: int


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
        self._best: dict[Job, Weights] = {}
        self._collapsed: list[Job] = []

    def train(self, jobs: Sequence[Job]) -> Iterator[Position | Job | None]:
        """Yields the position after each block of steps, and each job as it ends.

        Rather than wait for a GPU it yields None, so that other cohorts can queue their work.
        """
        yield from self._attempts({job: job.train for job in jobs}, refitting=False)
        again = {job: job.refit_on for job in jobs if job.refit_on is not None and not job.error}
        yield from self._attempts(again, refitting=True)

    def _attempts(
        self, data: dict[Job, Interactions], refitting: bool
    ) -> Iterator[Position | Job | None]:
        """The fits that collapse go again together, once the others have ended."""
        while data:
            self._collapsed = []
            yield from self._phase(data, refitting)
            data = {job: data[job] for job in self._collapsed}

    def _select(self, job: Job, end: _EpochEnd) -> bool:
        """Whether this attempt is over."""
        weights, stopper = self.stack.weights(end.lane), job.stopper
        trained = self._trained(weights, job.train)
        if stopper.record(end.epoch, end.loss, job.validate(trained)) and job.refit_on is None:
            self._best[job] = weights
        if not stopper.done:
            return False
        best, watch = self._best.pop(job, None), None if stopper.pruned else job.watch
        if cause := watch and watch.after_selection(trained, stopper.best_score, end.steps):
            job.restart(cause, end.rows)
            job.select_afresh()
            self._collapsed.append(job)
        elif best:
            job.trained = self._trained(best, job.train)
        return True

    def _refit(self, job: Job, end: _EpochEnd) -> bool:
        if end.epoch < job.stopper.best_step:
            return False
        assert job.refit_on is not None
        trained = self._trained(self.stack.weights(end.lane), job.refit_on)
        if cause := job.watch and job.watch.after_refit(trained, job.stopper.best_score, end.steps):
            job.restart(cause, end.rows)
            self._collapsed.append(job)
        else:
            job.trained = trained
        return True

    def _finish_epoch(self, job: Job, end: _EpochEnd, refitting: bool) -> bool:
        began = perf_counter()
        try:
            with isolated(job.seed):
                return self._refit(job, end) if refitting else self._select(job, end)
        except FitError as error:
            error.add_note(f"in epoch {end.epoch}" + " of the refit" * refitting)
            job.error = error
            self._best.pop(job, None)
            return True
        finally:
            job.validation_seconds += perf_counter() - began

    def _trained(self, weights: Weights, rows: Interactions) -> Trained:
        return Trained(self.layout, weights, None if self.layout.ranks else rating_scale(rows))

    def _phase(
        self, data: dict[Job, Interactions], refitting: bool
    ) -> Iterator[Position | Job | None]:
        """Train from the initial weights until every job's attempt is over."""
        jobs = list(data)
        filled = jobs + jobs[:1] * ((self.width or 0) - len(jobs))
        self.stack.start(
            [self.layout.initial_weights(job.seed, job.params) for job in filled],
            [job.params.lr for job in filled],
            [job.params.l2 for job in filled],
        )
        lanes = {job: lane for lane, job in enumerate(jobs)}
        # Fits of one repeat have the same batches, so they are drawn once.
        batches = {
            streams: Batches(self.layout, data[job], streams.key("batches"), job.unseen_items_exist)
            for streams, job in {job.streams: job for job in jobs}.items()
        }
        batch_rows = self.layout.params.batch_size * self.layout.list_length
        (rows_per_epoch,) = {source.rows for source in batches.values()}

        while self.stack.compiling:
            self.stack.compile_seconds += _pause()
            yield None

        epoch = steps = 0
        while lanes:
            self.stack.apply_penalty(epoch * steps >= self.layout.model.l2_delay)
            epoch += 1
            losses, steps, done_rows = torch.zeros_like(self.stack.lr, dtype=torch.float64), 0, 0
            began = self._clock()
            for block in self._blocks(batches, lanes):
                started = self._mark()
                losses += self.stack.run(block)
                steps += len(block.user)
                rows = min(rows_per_epoch, steps * batch_rows) - done_rows
                done_rows += rows
                self._charge(lanes, began, rows)
                yield Position(epoch, refitting)
                yield from self._wait(started, lanes)  # so at most one more block is queued
                began = self._clock()
            yield from self._wait(self._mark(), lanes)
            mean_losses = (losses / steps).tolist()

            for job, lane in list(lanes.items()):
                end = _EpochEnd(lane, epoch, mean_losses[lane], epoch * steps, epoch * done_rows)
                if self._finish_epoch(job, end, refitting):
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
        ends = [job.stopper.best_step if refit else job.stopper.last_step for job in lanes]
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
