"""The Tune trainable: it runs a trial, and hands its events to the driver as bytes."""

import gc
import pickle
import queue
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

import ray
from ray import tune

from harness.system.collector import skip_last_collection

_REPORT_SECONDS = 1.0


class Worker(tune.Trainable):
    """Trains on a thread of its own, so that it never waits for the driver."""

    def setup(self, config: dict[str, Any], shared: Any = None) -> None:
        gc.disable()  # until the first event, by when the libraries have loaded: see `collector.py`
        skip_last_collection()
        import_module("harness.fitting.trial")  # so that a worker that has started is ready
        self.datasets = pickle.loads(shared)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.payload = new_config["payload"]
        self.events: queue.SimpleQueue[Any] | None = None
        return True

    def _work(self, events: "queue.SimpleQueue[Any]") -> None:
        try:
            # Here, because the driver imports this module and has no use for torch.
            from harness.fitting.trial import run_trial
            from harness.store.result import FitResult

            place = {"node": ray.util.get_node_ip_address()}
            if gpus := ray.get_gpu_ids():
                place["gpu"] = str(gpus[0])
            for event in run_trial(pickle.loads(self.payload), self.datasets, events.put):
                if isinstance(event, FitResult):
                    event.values.update(place)
                events.put(event)
            events.put(None)
        except BaseException as error:
            events.put(error)

    def step(self) -> dict[str, Any]:
        if self.events is None:
            self.events = queue.SimpleQueue()
            threading.Thread(target=self._work, args=(self.events,), daemon=True).start()
        batch: list[Any] = []
        done, deadline = False, time.monotonic() + _REPORT_SECONDS
        with suppress(queue.Empty):
            while not done:
                event = self.events.get(timeout=max(0, deadline - time.monotonic()))
                gc.enable()
                if isinstance(event, BaseException):
                    if not batch:
                        raise event
                    self.events.put(event)  # deliver the finished fits first
                    break
                done = event is None
                batch += [] if done else [event]
        return {"events": pickle.dumps(batch), "done": done}
