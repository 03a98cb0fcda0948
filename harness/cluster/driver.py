"""The child process that runs Ray Tune. It asks its parent for trials, and relays their events.

Ray reads its settings at import, so a process of its own keeps them from clashing with any other
Ray that the caller has. It also keeps Ray's output off the screen. Trials, data and events pass
through as bytes: see `session.py` for the other end.
"""

import os
import shutil
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import harness
from harness.system.collector import collector_paused, skip_last_collection

with collector_paused():
    import ray
    from ray import tune
    from ray._private import node, utils
    from ray.tune.search import Searcher

    from harness.cluster.worker import Worker

RETRIES = 2


class AskParent(Searcher):
    def __init__(self, parent: Connection) -> None:
        super().__init__(metric="done", mode="max")
        self.parent = parent
        self.counted_at = -1.0

    def suggest(self, trial_id: str) -> Any:
        if time.monotonic() - self.counted_at > 1:
            self.counted_at = time.monotonic()
            alive = sorted((n for n in ray.nodes() if n["Alive"]), key=lambda n: n["NodeID"])
            self.nodes = [{"memory": 0} | entry["Resources"] for entry in alive]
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

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.parent.send(("lost", trial.trial_id, None))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        self.parent.send(("events", trial.trial_id, result.pop("events")))

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.parent.send(("ended", trial.trial_id, None))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self.parent.send(("ended", trial.trial_id, " ".join(str(trial.get_error()).split())[-400:]))

    def __getstate__(self) -> dict[str, Any]:
        return {}


def _skip_dashboard(self: node.Node, **_: Any) -> None:
    """Even with the dashboard off, its process would probe the clouds' metadata addresses."""
    self._webui_url = ""


def _start_local(settings: dict[str, Any], scratch: str) -> None:
    if not hasattr(node.Node, "start_api_server"):
        raise RuntimeError(f"Ray {ray.__version__} cannot be kept from contacting other hosts")
    node.Node.start_api_server = _skip_dashboard  # type: ignore[method-assign]
    # These two only save time. One machine needs no autoscaler, and without the dashboard's
    # libraries Ray starts the small form of its agent, which the workers have to wait for.
    node.Node.start_monitor = lambda self: None  # type: ignore[method-assign]
    sys.modules["ray.dashboard.optional_deps"] = None  # type: ignore[assignment]
    cpus = max(1, int(utils.get_num_cpus(override_docker_cpu_warning=True)))
    if hasattr(os, "sched_getaffinity"):  # Ray ignores taskset and Slurm's allotments
        cpus = min(cpus, len(os.sched_getaffinity(0)))
    ray.init(
        address="local",
        num_cpus=min(cpus, settings["cpus"] or cpus),
        num_gpus=settings["gpus"],
        include_dashboard=False,
        _temp_dir=scratch,
    )


def _join(settings: dict[str, Any], scratch: str) -> None:
    """The nodes get this very code, and need no copy of their own."""
    code, unwanted = Path(scratch, "code"), shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(harness.__file__).parent, code / "harness", ignore=unwanted)
    for name, source in settings["own_code"].items():
        (code / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, code / name)
    shipped = {"py_modules": list(map(str, code.iterdir())), "env_vars": settings["environment"]}
    ray.init(address=settings["address"], runtime_env=shipped)


def _tune(parent: Connection, shared: bytes, scratch: str) -> None:
    trainable = tune.with_parameters(Worker, shared=shared)  # through the object store, once
    tune.Tuner(
        tune.with_resources(trainable, lambda config: config["resources"]),
        tune_config=tune.TuneConfig(
            search_alg=AskParent(parent),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="trials",
            storage_path=scratch,
            callbacks=[TellParent(parent)],
            failure_config=tune.FailureConfig(max_failures=RETRIES),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        ),
    ).fit()


def main(parent: Connection, scratch: str) -> None:
    try:
        settings, shared = parent.recv(), parent.recv_bytes()
        try:
            (_join if settings["address"] else _start_local)(settings, scratch)
        except Exception as error:
            parent.send(f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")
            raise
        parent.send(None)
        _tune(parent, shared, scratch)
    finally:
        ray.shutdown()
        shutil.rmtree(scratch, ignore_errors=True)  # the parent cannot, if it was killed


if __name__ == "__main__":
    skip_last_collection()
    main(Connection(int(sys.argv[1])), sys.argv[2])
