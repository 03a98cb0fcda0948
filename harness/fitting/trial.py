"""Runs a trial's cohorts, and turns their errors into results."""

import gc
from bdb import BdbQuit
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import nullcontext

import torch

from harness.data.dataset import Dataset
from harness.fitting.mishaps import OtherCodeError, mishap
from harness.fitting.outcomes import Heartbeat, Progress, failure, ignore_heartbeat
from harness.fitting.outside import run_outside
from harness.fitting.plain import run_plain
from harness.fitting.stacked import Turns, run_stacked
from harness.kernels.fallback import is_out_of_memory
from harness.planning.trials import Cohort, Trial
from harness.store.result import FitResult
from harness.system.cards import has_usable_card

STREAMS = 16  # the most cohorts that run on a GPU at once
WORKER_ENVIRONMENT = {
    # Without these glibc returns each step's buffers to the system, and page faults cost up to 3×.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    # Memory that is freed in one thread's arena is of no use to another, and so would pile up.
    "MALLOC_ARENA_MAX": "1",
    "OMP_NUM_THREADS": "1",
    # CUDA's default is 8 queues, and streams that share one wait for each other.
    "CUDA_DEVICE_MAX_CONNECTIONS": str(STREAMS),
}
_GPU_SHARE = 0.7  # of a card's memory, for the cohorts that run at once


def run_trial(
    trial: Trial, datasets: Mapping[str, Dataset], heartbeat: Heartbeat = ignore_heartbeat
) -> Iterator[Progress | FitResult]:
    """Yields each fit's result as it ends.

    Cohorts take turns, on a GPU each on its own stream, and as many at once as its memory holds.
    """
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    # A node may offer Ray a GPU that its torch cannot use. The results say which device it was.
    on_gpu = trial.device == "cuda" and has_usable_card()
    device = torch.device("cuda" if on_gpu else "cpu")
    later: list[Cohort] = []  # those that fail beside others go again once the device is theirs

    def start(cohort: Cohort, put_off: list[Cohort] | None) -> Turns:
        return run_cohort(cohort, datasets[cohort.recipe.dataset], device, heartbeat, put_off)

    waiting = deque(trial.cohorts)
    turns: deque[tuple[Turns, torch.cuda.Stream | None, float]] = deque()
    idle = [torch.cuda.Stream() if on_gpu else None for _ in trial.cohorts[:STREAMS]]
    room = _GPU_SHARE * torch.cuda.mem_get_info()[1] if on_gpu else float("inf")
    while waiting or turns:
        if waiting and idle and (waiting[0].expected_bytes < room or not turns):
            cohort = waiting.popleft()
            events = start(cohort, later if len(trial.cohorts) > 1 else None)
            turns.append((events, idle.pop(), cohort.expected_bytes))
            room -= cohort.expected_bytes
            continue
        events, stream, size = turns.popleft()
        try:
            with torch.cuda.stream(stream) if stream else nullcontext():
                event = next(events)
        except StopIteration:
            idle.append(stream)
            room += size
            continue
        turns.append((events, stream, size))
        if event:
            yield event
    for cohort in later:
        yield from filter(None, start(cohort, None))


def run_cohort(
    cohort: Cohort,
    dataset: Dataset,
    device: torch.device,
    heartbeat: Heartbeat = ignore_heartbeat,
    put_off: list[Cohort] | None = None,
) -> Turns:
    """A result for every fit. Errors come back as data, since the worker has more to do.

    After an error a stack's unfinished fits go again in two halves, until the one at fault is alone
    or the stack is small enough for the memory. With `put_off`, they are added to that instead.
    """
    if not cohort.recipe.stacks and len(cohort.fits) > 1:
        for fit in cohort.fits:
            yield from run_cohort(Cohort((fit,)), dataset, device, heartbeat, put_off)
        return
    done = set()
    try:
        for event in _events(cohort, dataset, device, heartbeat):
            if isinstance(event, FitResult):
                done.add(event.fit_id)
            yield event
        return
    except BdbQuit:  # `q` at a breakpoint
        raise KeyboardInterrupt from None
    except (Exception, SystemExit) as error:
        rest = cohort.without(done)
        if short_of_memory := is_out_of_memory(error):
            rest = rest.unpadded()
        if len(rest.fits) == 1 and rest == cohort and put_off is None:
            by_chance = short_of_memory or isinstance(error, OtherCodeError)
            yield (mishap if by_chance else failure)(rest.fits[0], error)
            rest = rest.without({rest.fits[0].id})
    gc.collect()  # the failed stack, which the error's traceback held
    if device.type == "cuda":
        torch.cuda.synchronize()  # raises if the error broke the context, and the process ends
        torch.cuda.empty_cache()
    if put_off is not None:
        put_off += [rest] if rest.fits else []
        return
    for half in rest.halves():
        yield from run_cohort(half, dataset, device, heartbeat)


def _events(cohort: Cohort, dataset: Dataset, device: torch.device, heartbeat: Heartbeat) -> Turns:
    if not cohort.recipe.matches_this_process():
        raise OtherCodeError(
            "the worker's code for this model, or its library's version, is not what the run "
            "started with. Install the same versions on every node, and run it again"
        )
    if cohort.fits[0].lists:
        return (run_outside(fit, dataset, heartbeat) for fit in cohort.fits)
    if cohort.recipe.stacks:
        return run_stacked(cohort, dataset, device, heartbeat)
    return (run_plain(fit, dataset, device, heartbeat) for fit in cohort.fits)
