"""Gives a peer one of the harness's splits to train on, and takes back what it learned."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.environments import ask, install, title
from harness.contract import Factors, History, Params, SequenceParams
from harness.engine.loop.feeds import windows
from harness.fitting.outcomes import make_judge
from harness.planning.fits import Fit, Recipe
from harness.planning.spaces import with_values
from harness.protocol.judge import Judge
from harness.running.run import Run


@dataclass(frozen=True)
class Learned:
    """A peer's vectors for all users and all items, as a scorer."""

    users: np.ndarray
    items: np.ndarray

    def score_catalogue(self, history: History) -> Factors:
        return Factors(self.users[history.users], self.items)


@dataclass(frozen=True)
class Timed:
    name: str
    rate: float  # a second
    scorer: Any


def plan_one(dataset: str, model: str, params: dict[str, Any]) -> tuple[Fit, Judge]:
    """A fit that is tested on the full catalogue."""
    changes = {"datasets": [dataset], "models": [model], "params": params, "repeats": 1}
    changes["protocol"] = {"task": "ranking", "candidates": "all", "k": [10], "refit": False}
    plan = Run.prepare("ranking", None, None, changes, demo=False).plan
    (fit,) = plan.fits
    return fit, make_judge(fit, plan.datasets[dataset])


def tried_params(recipe: Recipe, tried: pd.DataFrame) -> list[Params]:
    """Each distinct candidate of the recipe's search, from a run's `candidates.parquet`."""
    rows = tried.loc[tried.model == recipe.label, list(recipe.model.space)].drop_duplicates()
    return [with_values(recipe.params, one, recipe.label) for one in rows.to_dict("records")]


def task_arrays(judge: Judge) -> dict[str, Any]:
    """What `exchange.read_task` reads."""
    parts = {"train": judge.split.train, "known": judge.split.known}
    ordered = {name: rows.take(judge.order(rows)) for name, rows in parts.items()}
    shape = len(judge.schema.users), len(judge.schema.items)
    return {name: np.stack([x.user, x.item]) for name, x in ordered.items()} | {"shape": shape}


def peer_params(params: Params, judge: Judge) -> dict[str, Any]:
    """For a model of sequences, with the mean number of targets in one of our steps."""
    found = params.model_dump(mode="json")
    if isinstance(params, SequenceParams):
        users, items = np.arange(len(judge.schema.users)), len(judge.schema.items)
        history = History(users, items, lambda: judge.split.train)
        sizes = windows(history, params.length, params.windows == "all")[:, 2]
        found["targets_a_step"] = round(sizes.mean() * min(params.batch_size, len(sizes)))
    return found


def time_peer(peer: str, judge: Judge, model: str, params: dict[str, Any], steps: int) -> Timed:
    settings = {"model": model, "params": params, "steps": steps}
    outcome, vectors = ask(install(peer), peer.lower(), task_arrays(judge), settings)
    name = ", ".join(filter(None, [title(peer), outcome["setting"]]))
    return Timed(name, outcome["rate"], Learned(**vectors))
