"""Starts and ends the child process of `driver.py`."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from harness.errors import InputError

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Results and resuming are the run folder's job, so Tune's logs and snapshots only cost time.
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    # The scheduler bounds the trials that wait.
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),
}
_STOP_SECONDS = 10
_SCRATCH_BYTES = 200e6  # for Ray's logs, beside the data sets


def _environment(cards: list[str] | None) -> dict[str, str]:
    paths = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    found = {**os.environ, **_ALWAYS, "PYTHONPATH": paths}
    if cards is not None:
        for name in ("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR"):
            found.pop(name, None)
        found |= {
            "CUDA_VISIBLE_DEVICES": ",".join(cards),
            "OMP_NUM_THREADS": "1",
            # There is room for this run, however full the disk is as a share of its size.
            "RAY_local_fs_capacity_threshold": "1",
            # Ray would otherwise listen on every interface, and look up its address by public DNS.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # Tune's workers have an environment of their own, and cannot use those started ahead.
            "RAY_enable_worker_prestart": "0",
            "RAY_prestart_worker_first_driver": "0",
            # A token of its own, so that Ray leaves none in the user's home folder.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
    return found


def _has_room(place: str, needed: float) -> bool:
    return place.isascii() and os.access(place, os.W_OK) and shutil.disk_usage(place).free > needed


def _scratch_parent(needed: float) -> str:
    """The first temporary folder that Ray can work in.

    Its sockets live there, and a socket's path must be ASCII and at most about 100 bytes long.
    """
    places = list(dict.fromkeys([tempfile.gettempdir(), "/tmp", "/var/tmp"]))
    for place in places:
        if len(place) < 20 and _has_room(place, needed):
            return place
    raise InputError(
        f"Ray needs {needed / 1e6:,.0f} MB in a temporary folder with a short ASCII path, and none "
        f"of {', '.join(places)} will do. Make room, or set TMPDIR to another such folder."
    )


@contextmanager
def driver_process(cards: list[str] | None, log: Path, data_bytes: int) -> Iterator[Connection]:
    """The pipe to the child, which ends when our end closes.

    `cards` are the GPUs of a Ray that it is to start on this machine, or None to join a cluster.
    """
    parent = _scratch_parent(_SCRATCH_BYTES + data_bytes * (cards is not None))
    temporary = (
        tempfile.gettempdir() if _has_room(tempfile.gettempdir(), _SCRATCH_BYTES) else parent
    )
    ours, theirs = Pipe()
    folder = tempfile.TemporaryDirectory(prefix="rh-", dir=parent, ignore_cleanup_errors=True)
    with folder as scratch:
        with theirs, log.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, "-m", "harness.cluster.driver", str(theirs.fileno()), scratch],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=_environment(cards) | {"TMPDIR": temporary},
                start_new_session=True,  # Ctrl-C is ours to handle: Tune would swallow it
            )
        try:
            yield ours
        finally:
            ours.close()
            try:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_STOP_SECONDS)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
