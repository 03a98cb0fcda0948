"""Starts and ends the child process of `driver.py`."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from harness.fitting.trial import WORKER_ENVIRONMENT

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


def _environment(local: bool) -> dict[str, str]:
    paths = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    found = {**os.environ, **_ALWAYS, "PYTHONPATH": paths}
    if local:
        for name in ("RAY_ADDRESS", "RAY_JOB_CONFIG_JSON_ENV_VAR"):
            found.pop(name, None)
        found |= WORKER_ENVIRONMENT | {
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


@contextmanager
def driver_process(local: bool, log: Path) -> Iterator[Connection]:
    """The pipe to the child, which ends when our end closes."""
    ours, theirs = Pipe()
    # Ray's sockets live there, and a socket's path may have little more than 100 bytes.
    parent = None if len(tempfile.gettempdir()) < 20 else "/tmp"
    folder = tempfile.TemporaryDirectory(prefix="rh-", dir=parent, ignore_cleanup_errors=True)
    with folder as scratch:
        with theirs, log.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, "-m", "harness.cluster.driver", str(theirs.fileno()), scratch],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env=_environment(local),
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
