"""The Tune trainable: it has `fitter.py` run a trial, and hands the events on as bytes."""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import ray
from ray import tune

from harness.cluster.sharing import NodeCopy
from harness.system.collector import skip_last_collection

OWN_CODE = "recharness_own_code"
"""The folder in which a user's files travel. A model's digest needs them side by side."""

_REPORT_SECONDS = 1.0
# A kept model comes in many pieces, which must not all be in memory at once.
_WAITING_MESSAGES, _REPORT_BYTES = 64, 1 << 26
_MOST_IN_A_RESULT = 1 << 20


class Fitter:
    """The fitting process. A thread takes its messages, so that it seldom waits for the driver."""

    def __init__(self, data: NodeCopy, environment: dict[str, str], place: dict[str, str]) -> None:
        self.pipe, theirs = Pipe()
        self.last_words = tempfile.TemporaryFile(dir=data.path.parent)  # noqa: SIM115
        files = [theirs.fileno(), data.file.fileno(), self.last_words.fileno()]
        own = find_spec(OWN_CODE)
        paths = [*((own and own.submodule_search_locations) or ()), *sys.path]
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "harness.cluster.fitter",
                    *map(str, files),
                    json.dumps(place),
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=files,
                env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(paths)},
            )
        self.messages: queue.Queue[bytes | None] = queue.Queue(_WAITING_MESSAGES)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        """None follows the last message. A model's own children may keep the pipe open."""
        with suppress(EOFError, OSError):
            while self.process.poll() is None or self.pipe.poll():
                if self.pipe.poll(_REPORT_SECONDS):
                    self.messages.put(self.pipe.recv_bytes())
        self.messages.put(None)

    def end(self) -> tuple[int, str]:
        """Its exit status, and its last stack if it left one."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        self.process.kill()
        with self.last_words as file:
            file.seek(0)
            return self.process.wait(), file.read().decode(errors="replace")


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any], data: Any = None, environment: Any = None) -> None:
        skip_last_collection()
        context = ray.get_runtime_context()
        folder = Path(context.get_temp_dir(), context.get_session_name())
        self.data = NodeCopy(folder / f"recharness-data-{context.get_job_id()}", data)
        self.environment = environment
        self.fitter: Fitter | None = None
        self.held: list[list[bytes]] = []
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.payload = new_config["payload"]
        return True

    def step(self) -> dict[str, Any]:
        """Tune formats each result as text, and holds it for as long as the worker lives.

        So many bytes stay here, and the driver calls `hand_over` for them.
        """
        result = self._next_events()
        if sum(map(len, result["events"])) > _MOST_IN_A_RESULT:
            self.held.append(result["events"])
            result["events"] = ray.get_runtime_context().current_actor
        return result

    def hand_over(self) -> list[bytes]:
        return self.held.pop(0)

    def _next_events(self) -> dict[str, Any]:
        """`death` comes with the last events of a trial whose process has ended."""
        if self.fitter is None:
            place = {"node": ray.util.get_node_ip_address()}
            if gpus := ray.get_gpu_ids():
                place["gpu"] = str(gpus[0])
            self.fitter = Fitter(self.data, self.environment, place)
        if self.payload:
            with suppress(OSError):  # it has died, as its messages will say
                self.fitter.pipe.send_bytes(self.payload)
            self.payload = None
        events: list[bytes] = []
        deadline, size = time.monotonic() + _REPORT_SECONDS, 0
        try:
            while message := self.fitter.messages.get(timeout=max(0, deadline - time.monotonic())):
                events.append(message)
                if (size := size + len(message)) > _REPORT_BYTES or time.monotonic() > deadline:
                    return {"events": events, "done": False}
        except queue.Empty:
            return {"events": events, "done": False}
        if message is not None:
            return {"events": events, "done": True}
        death, self.fitter = self.fitter.end(), None
        return {"events": events, "done": True, "death": death}

    def cleanup(self) -> None:
        if self.fitter:
            self.fitter.process.kill()
        self.data.close()
