"""Runs a scheduler's trials on Ray Tune, through the child process of `driver.py`."""

import logging
import pickle
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from harness.cluster.address import check_reachable
from harness.cluster.child import driver_process
from harness.cluster.losses import Loss
from harness.cluster.membership import Membership
from harness.cluster.sharing import pack
from harness.config.sweep import Resources
from harness.data.dataset import Dataset
from harness.errors import ClusterError, FitError, InputError
from harness.fitting.mishaps import mishap
from harness.fitting.outcomes import Progress
from harness.fitting.trial import WORKER_ENVIRONMENT
from harness.planning.own_models import own_code
from harness.planning.packing import LANES
from harness.planning.scheduler import Scheduler
from harness.planning.trials import Trial
from harness.store.models import ModelPiece
from harness.store.result import FitResult
from harness.system import allotment
from harness.system.cards import try_cards

log = logging.getLogger("harness")


class Starting:
    """Ray has all that it needs to start, which takes it a few seconds."""


@dataclass(frozen=True)
class Lost:
    """The fits of a trial whose worker is gone."""

    fit_ids: list[str]


Event = Progress | ModelPiece | FitResult | Starting | Lost | None
Events = Generator[Event]


@dataclass
class _Sent:
    trial: Trial
    request: dict[str, Any]
    started: bool = False
    delivered: set[str] = field(default_factory=set)


def run_on_ray(
    scheduler: Scheduler, datasets: Mapping[str, Dataset], address: str | None, ray_log: Path
) -> Events:
    """Events as they come, and None several times a second. A retry can deliver a fit twice."""
    wanted = scheduler.resources
    settings: dict[str, Any] = {
        "address": address,
        # Ray's own debugger would hold the core until someone connects to it.
        "environment": WORKER_ENVIRONMENT | {"PYTHONBREAKPOINT": "0"},
        "own_code": own_code(),
    }
    if address:
        check_reachable(address)
        cards, membership = None, Membership(wanted.gpus or 0, announce=True)
    else:
        cards, membership = local_cards(wanted), Membership()
        settings |= {"gpus": len(cards), "cpus": wanted.cpus or allotment.cores()}
    data = pack(datasets)
    with driver_process(cards, ray_log, len(data)) as driver:
        try:
            driver.send(settings)
            driver.send_bytes(data)
            del data
            yield Starting()
            if problem := driver.recv():
                kind = InputError if address else ClusterError
                action = f"join the Ray cluster at {address}" if address else "start Ray"
                raise kind(f"Cannot {action}: {problem} (Ray's output is in {ray_log}.)")
            yield from _serve(driver, scheduler, membership)
        except (EOFError, ConnectionError):
            raise ClusterError(
                f"Ray stopped unexpectedly; its output is in {ray_log}. Finished fits are kept, "
                "and the same command does the rest."
            ) from None


def local_cards(wanted: Resources) -> list[str]:
    """The ids of this machine's GPUs that the run is to use."""
    if wanted.gpus == 0 or not torch.cuda.device_count():
        return []
    cards = try_cards()
    for card in cards:
        if card.problem:
            log.warning("GPU %s is left out, since torch cannot use it. %s.", card.id, card.problem)
    usable = [card.id for card in cards if not card.problem]
    log.info("Usable GPUs: %s.", ", ".join(usable) or "none, so every fit runs on the CPUs")
    wanted.check(allotment.cores(), len(usable))
    return usable[: wanted.gpus]


def _serve(driver: Connection, scheduler: Scheduler, membership: Membership) -> Events:
    live: dict[str, _Sent] = {}
    withdrawn = False  # a searcher cannot cancel a trial. If it runs after all, it is ignored
    while not scheduler.finished:
        kind, name, content = driver.recv()
        if kind == "ask":
            membership.update(content)
            for key, sent in list(live.items()):
                if not sent.started and membership.strands(sent.request):
                    scheduler.take_back(live.pop(key).trial)
                    withdrawn = True
            answer = None
            if trial := scheduler.next_trial(membership.expected):
                live[name] = _Sent(trial, membership.request(trial))
                payload = pickle.dumps((trial, _seconds_allowed(trial, scheduler)))
                answer = live[name].request | {"payload": payload}
            driver.send(answer)
            yield None
        elif name not in live:
            continue
        elif kind == "started":
            log.debug("Phase: fitting")
            live[name].started = True
        elif kind == "events":
            for event in map(pickle.loads, content):
                if isinstance(event, FitResult):
                    live[name].delivered.add(event.fit_id)
                yield event
        elif kind == "ended":
            scheduler.ended(live.pop(name).trial)
        elif kind == "died":
            status, stack = content
            loss = Loss.of_process(status, stack, scheduler.resources.fit_minutes)
            yield from _lose(live.pop(name), loss, scheduler)
        else:
            yield from _lose(live.pop(name), Loss.of_worker(content), scheduler)
    log.debug("Phase: Ray's end")
    if not withdrawn:  # Tune would wait for it, but ends when the pipe closes
        while driver.recv()[0] != "ask":
            pass
        driver.send("finished")


def _lose(sent: _Sent, loss: Loss, scheduler: Scheduler) -> Events:
    yield Lost([fit.id for fit in sent.trial.fits])
    for fit in scheduler.lost(sent.trial, sent.delivered, retry=not loss.timed_out):
        result = mishap(fit, FitError(loss.cause))
        result.values.update({"traceback": loss.stack} if loss.stack else {})
        yield result


def _seconds_allowed(trial: Trial, scheduler: Scheduler) -> float | None:
    """Until the trial's next result. Fits that share a device get longer, and are then parted."""
    if not (minutes := scheduler.resources.fit_minutes):
        return None
    together = sum(len(cohort.fits) if cohort.recipe.stacks else 1 for cohort in trial.cohorts)
    return 60 * minutes * min(together, LANES["cpu"])
