"""The child process that runs Ray Tune. It asks its parent for trials, and relays their events.

Ray reads its settings at import, so a process of its own keeps them from clashing with any other
Ray that the caller has. It also keeps Ray's output off the screen. Trials, data and events pass
through as bytes: see `session.py` for the other end.
"""

import shutil
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import harness
from harness.system import allotment
from harness.system.collector import collector_paused, skip_last_collection

with collector_paused():
    import numpy as np
    import ray
    from ray import tune
    from ray._private import node, utils
    from ray.tune.search import Searcher

    from harness.cluster.survey import Survey
    from harness.cluster.worker import OWN_CODE, Worker

_OWN_BYTES = 1e9  # what the command, this process and Ray's daemons take, apart from the data


class AskParent(Searcher):
    def __init__(self, parent: Connection, survey: Survey) -> None:
        super().__init__(metric="done", mode="max")
        self.parent, self.survey = parent, survey
        self.counted_at = -1.0

    def suggest(self, trial_id: str) -> Any:
        if time.monotonic() - self.counted_at > 1:
            self.nodes, self.counted_at = self.survey.nodes(), time.monotonic()
        self.parent.send(("ask", trial_id, self.nodes))
        answer = self.parent.recv()
        return Searcher.FINISHED if answer == "finished" else answer

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        """Tune saves its searcher. Runs resume from the run folder, so there is nothing to save."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        pass


class TellParent(tune.Callback):
    def __init__(self, parent: Connection) -> None:
        self.parent = parent

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.parent.send(("started", trial.trial_id, None))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        events = result.pop("events")
        try:
            events = events if isinstance(events, list) else ray.get(events.hand_over.remote())
        except ray.exceptions.RayError as error:
            self.parent.send(("lost", trial.trial_id, str(error)))
            return
        self.parent.send(("events", trial.trial_id, events))
        if result["done"]:
            death = result.pop("death", None)
            self.parent.send(("died" if death else "ended", trial.trial_id, death))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.parent.send(("lost", trial.trial_id, Path(trial.error_file).read_text()))

    def __getstate__(self) -> dict[str, Any]:
        return {}


def _skip_dashboard(self: node.Node, **_: Any) -> None:
    """Even with the dashboard off, its process would probe the clouds' metadata addresses."""
    self._webui_url = ""


def _start_local(settings: dict[str, Any], scratch: str, data_bytes: int) -> None:
    if not hasattr(node.Node, "start_api_server"):
        raise RuntimeError(f"Ray {ray.__version__} cannot be kept from contacting other hosts")
    node.Node.start_api_server = _skip_dashboard  # type: ignore[method-assign]
    # These two only save time. One machine needs no autoscaler, and without the dashboard's
    # libraries Ray starts the small form of its agent, which the workers have to wait for.
    node.Node.start_monitor = lambda self: None  # type: ignore[method-assign]
    sys.modules["ray.dashboard.optional_deps"] = None  # type: ignore[assignment]
    free = min(utils.estimate_available_memory(), allotment.memory() - _OWN_BYTES - 2 * data_bytes)
    store = data_bytes + min(max(free / 10, 1e8), 2e9)
    ray.init(
        address="local",
        num_cpus=settings["cpus"],
        num_gpus=settings["gpus"],
        object_store_memory=int(store),
        _memory=int(max(free - store, 1e9)),
        include_dashboard=False,
        _temp_dir=scratch,
    )


def _join(settings: dict[str, Any], scratch: str) -> None:
    """The nodes get this very code, and need no copy of their own."""
    code, unwanted = Path(scratch, "code"), shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(harness.__file__).parent, code / "harness", ignore=unwanted)
    for name, source in settings["own_code"].items():
        (code / OWN_CODE / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, code / OWN_CODE / name)
    ray.init(address=settings["address"], runtime_env={"py_modules": [*map(str, code.iterdir())]})


def _request(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    others = {"ray.io/node-id": f"!in({','.join(config['avoid'])})"}
    return tune.PlacementGroupFactory(
        [config["bundle"]], bundle_label_selector=[others] if config["avoid"] else None
    )


def _tune(parent: Connection, trainable: Any, survey: Survey, scratch: str) -> None:
    """The scheduler retries a lost trial, since it may have to plan it for other nodes."""
    tune.Tuner(
        tune.with_resources(trainable, _request),
        tune_config=tune.TuneConfig(
            search_alg=AskParent(parent, survey),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="trials",
            storage_path=scratch,
            callbacks=[TellParent(parent)],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()


def main(parent: Connection, scratch: str) -> None:
    try:
        # As an array, which the workers read from Ray's object store without a copy.
        settings, data = parent.recv(), np.frombuffer(parent.recv_bytes(), np.uint8)
        try:
            if settings["address"]:
                _join(settings, scratch)
            else:
                _start_local(settings, scratch, len(data))
        except Exception as error:
            parent.send(f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")
            raise
        parent.send(None)
        trainable = tune.with_parameters(Worker, data=data, environment=settings["environment"])
        del data
        _tune(parent, trainable, Survey(inspect=bool(settings["address"])), scratch)
    finally:
        ray.shutdown()
        shutil.rmtree(scratch, ignore_errors=True)  # the parent cannot, if it was killed


if __name__ == "__main__":
    skip_last_collection()
    main(Connection(int(sys.argv[1])), sys.argv[2])
