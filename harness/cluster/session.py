"""Runs a scheduler's trials on Ray Tune, through the child process of `driver.py`."""

import logging
import pickle
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, log2
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from harness.cluster.address import check_reachable
from harness.cluster.child import driver_process
from harness.data.dataset import Dataset
from harness.errors import ClusterError, FitError, InputError
from harness.fitting.outcomes import Progress, failure
from harness.fitting.trial import WORKER_ENVIRONMENT
from harness.planning.own_models import own_code
from harness.planning.scheduler import Scheduler
from harness.planning.trials import Node, Trial
from harness.store.result import FitResult

log = logging.getLogger("harness")
_USUAL_BYTES = 2e9


class Starting:
    """Ray has all that it needs to start, which takes it a few seconds."""


@dataclass(frozen=True)
class Lost:
    """The fits of a trial whose worker is gone."""

    fit_ids: list[str]


Event = Progress | FitResult | Starting | Lost | None
Events = Generator[Event]


def run_on_ray(
    scheduler: Scheduler, datasets: Mapping[str, Dataset], address: str | None, ray_log: Path
) -> Events:
    """Events as they come, and None several times a second. A retry can deliver a fit twice."""
    if address:
        check_reachable(address)
    # A local Ray would also count GPUs that a CPU build of torch cannot use.
    usable, wanted = 0 if address else torch.cuda.device_count(), scheduler.resources.gpus
    settings = {
        "address": address,
        "environment": WORKER_ENVIRONMENT,
        "own_code": own_code(),
        "gpus": usable if wanted is None else min(usable, wanted),
        "cpus": scheduler.resources.cpus,
    }
    with driver_process(address is None, ray_log) as driver:
        try:
            driver.send(settings)
            driver.send_bytes(pickle.dumps(dict(datasets)))
            yield Starting()
            if problem := driver.recv():
                kind = InputError if address else ClusterError
                action = f"join the Ray cluster at {address}" if address else "start Ray"
                raise kind(f"Cannot {action}: {problem} (Ray's output is in {ray_log}.)")
            yield from _serve(driver, scheduler, announce=bool(address))
        except (EOFError, ConnectionError):
            raise ClusterError(
                f"Ray stopped unexpectedly; its output is in {ray_log}. Finished fits are kept, "
                "and the same command does the rest."
            ) from None


def _serve(driver: Connection, scheduler: Scheduler, announce: bool) -> Events:
    live: dict[str, tuple[Trial, set[str]]] = {}
    known: list[Node] = []
    while not scheduler.finished:
        kind, name, content = driver.recv()
        if kind == "ask":
            nodes = [Node(int(n.get("CPU", 0)), int(n.get("GPU", 0)), n["memory"]) for n in content]
            if announce and nodes != known:
                sizes = len(nodes), sum(n.cores for n in nodes), sum(n.gpus for n in nodes)
                log.info("The cluster has %d nodes, %d cores and %d GPUs.", *sizes)
            known = nodes
            if trial := scheduler.next_trial(nodes):
                live[name] = trial, set()
            driver.send(trial and _configure(trial, nodes))
            yield None
        elif kind == "events":
            for event in pickle.loads(content):
                if isinstance(event, FitResult):
                    live[name][1].add(event.fit_id)
                yield event
        elif kind == "started":
            log.debug("Phase: fitting")
        else:
            if kind == "lost" or content:
                yield Lost([fit.id for fit in live[name][0].fits])
            if kind == "ended":
                lost = FitError(f"its worker was lost on every try: {content}")
                yield from (failure(fit, lost) for fit in scheduler.ended(*live.pop(name)))
    log.debug("Phase: Ray's end")
    driver.recv()
    driver.send("finished")


def _configure(trial: Trial, nodes: Sequence[Node]) -> dict[str, Any]:
    gpus = int(trial.device == "cuda")
    # Tune reuses a worker only for the same request, and a new one takes seconds. So small trials
    # all ask for one amount, which every core can have, and the others for a power of two.
    memory = min([_USUAL_BYTES, *(node.memory / node.cores for node in nodes if node.cores)])
    if trial.host_bytes > memory:
        memory = 2 ** ceil(log2(trial.host_bytes / 1e9)) * 1e9
    # No more than a node has, since such a request would wait for ever.
    most = max((node.memory for node in nodes if node.cores and node.gpus >= gpus), default=memory)
    resources = {"cpu": 1, "gpu": gpus, "memory": int(min(memory, most))}
    return {"resources": resources, "payload": pickle.dumps(trial)}
