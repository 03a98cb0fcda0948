"""Runs a scheduler's trials on Ray Tune, through the child process of `driver.py`."""

import os
import pickle
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from harness.config.sweep import Resources
from harness.data.dataset import Dataset
from harness.errors import ClusterError, FitError, InputError
from harness.fitting.outcomes import Progress, failure
from harness.fitting.trial import WORKER_ENVIRONMENT
from harness.planning.scheduler import Scheduler
from harness.planning.trials import Device, Trial
from harness.store.result import FitResult

_RAY_ENVIRONMENT = {
    # Ray would otherwise listen on every interface, and look up its address against public DNS.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Results and resuming are the run folder's job, so Tune's logs and snapshots only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    # The scheduler bounds the trials that wait.
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),
}
_STOP_SECONDS = 10


@dataclass(frozen=True)
class Devices:
    """How many trials can run at once. It also comes as a heartbeat, several times a second."""

    counts: Mapping[Device, int]


def count_gpus(resources: Resources) -> int:
    """Those that torch can use: Ray would also count GPUs that a CPU build of torch cannot."""
    usable = torch.cuda.device_count()
    if resources.gpus is not None and resources.gpus > usable:
        raise InputError(f"resources.gpus is {resources.gpus}, but torch sees {usable}. Lower it.")
    return usable if resources.gpus is None else resources.gpus


def run_on_ray(
    scheduler: Scheduler, datasets: Mapping[str, Dataset], log: Path
) -> Generator[Devices | Progress | FitResult]:
    """Events as they come. A retried trial can deliver a fit twice."""
    settings = {"cpus": scheduler.resources.cpus, "gpus": count_gpus(scheduler.resources)}
    live: dict[str, tuple[Trial, set[str]]] = {}
    with _driver(log) as (driver, scratch):
        try:
            driver.send(settings | {"scratch": scratch})
            driver.send_bytes(pickle.dumps(dict(datasets)))
            while not scheduler.finished:
                kind, name, content = driver.recv()
                if kind == "ask":
                    devices = _count_devices(content)
                    if trial := scheduler.next_trial(devices.counts):
                        live[name] = trial, set()
                    driver.send(trial and _configure(trial))
                    yield devices
                elif kind == "events":
                    for event in pickle.loads(content):
                        if isinstance(event, FitResult):
                            live[name][1].add(event.fit_id)
                        yield event
                else:
                    trial, delivered = live.pop(name)
                    scheduler.ended(trial)
                    lost = FitError(f"its worker was lost on every try: {content}")
                    yield from (failure(fit, lost) for fit in trial.fits if fit.id not in delivered)
            driver.recv()
            driver.send("finished")
        except (EOFError, ConnectionError):
            raise ClusterError(
                f"Ray stopped unexpectedly; its output is in {log}. Finished fits are kept, and "
                "the same command does the rest."
            ) from None


def _count_devices(nodes: list[dict[str, float]]) -> Devices:
    """A GPU trial also takes a core."""
    cores = sum(int(node.get("CPU", 0)) for node in nodes)
    gpus = sum(int(min(node.get("GPU", 0), node.get("CPU", 0))) for node in nodes)
    return Devices({"cpu": max(1, cores - gpus), "cuda": gpus})


def _configure(trial: Trial) -> dict[str, object]:
    resources = {"cpu": 1, "gpu": int(trial.device == "cuda")}
    return {"resources": resources, "payload": pickle.dumps(trial)}


@contextmanager
def _driver(log: Path) -> Iterator[tuple[Connection, str]]:
    """The child, and a scratch folder for Ray. It ends when our end of its pipe closes."""
    ours, theirs = Pipe()
    environment = {k: v for k, v in os.environ.items() if k != "RAY_ADDRESS"}
    environment |= WORKER_ENVIRONMENT | _RAY_ENVIRONMENT
    environment |= {
        # A token of its own, so that Ray leaves none in the user's home folder.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
    }
    # Ray's sockets live there, and a socket's path may have little more than 100 bytes.
    parent = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    with (
        tempfile.TemporaryDirectory(
            prefix="rh-", dir=parent, ignore_cleanup_errors=True
        ) as scratch,
        log.open("wb") as output,
    ):
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-m", "harness.cluster.driver", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=environment,
                start_new_session=True,  # Ctrl-C is ours to handle: Tune would swallow it
            )
        try:
            yield ours, scratch
        finally:
            ours.close()
            try:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_STOP_SECONDS)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
