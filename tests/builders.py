"""Small data sets, fits and sweep files for the tests."""

from functools import cache

import pandas as pd
import pytest
import torch
import yaml

from harness.config.datasets import Generator
from harness.config.protocol import Protocol
from harness.data.dataset import Tables, prepare
from harness.data.synthetic import generate
from harness.engine.gradient import can_compile
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job, make_trainer
from harness.fitting.trial import run_cohort
from harness.planning.fits import Fit, Recipe
from harness.planning.registry import find_model
from harness.planning.trials import Cohort
from harness.protocol.splits import settle_protocol
from harness.running.executors import InProcess
from harness.running.run import Run
from harness.store.result import FitResult

CPU = torch.device("cpu")
TINY = {"users": 60, "items": 50, "interactions": 600}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
needs_compiler = pytest.mark.skipif(not can_compile(CPU), reason="there is no C++ compiler")


@cache
def synthetic(**spec):
    return prepare(generate(Generator(**(TINY | spec))))


def from_rows(rows, columns=("user", "item", "time")):
    return prepare(Tables(pd.DataFrame(rows, columns=list(columns))))


def protocol_for(dataset, **keys):
    keys = keys if keys.get("task") == "rating" else {"task": "ranking", "candidates": 20} | keys
    return settle_protocol(Protocol(**keys), dataset, "test")[0]


def make_fit(dataset, model, repeat=0, protocol=None, seed=0, **params):
    model = find_model(model) if isinstance(model, str) else model
    recipe = Recipe(
        dataset="test",
        label=model.__name__,
        model=model,
        params=model.Params(**params),
        protocol=protocol_for(dataset, task=model.task, **(protocol or {})),
        seed=seed,
        fingerprint=dataset.fingerprint,
        interactions=len(dataset.interactions),
        row_seconds=model.cost * 1e-6,
    )
    return Fit(recipe, repeat)


def results_of(dataset, *fits, **how):
    events = run_cohort(Cohort(fits, **how), dataset, CPU)
    found = {event.fit_id: event for event in events if isinstance(event, FitResult)}
    for fit in fits:
        protocol, result = fit.recipe.protocol, found[fit.id]
        if result.status == "ok" and not fit.candidate:
            result.values.update(result.measure(map(protocol.find, protocol.columns)))
    return [found[fit.id] for fit in fits]


def train(dataset, *fits, device=CPU, **how):
    """The fits' finished jobs, with their weights."""
    jobs = [make_job(fit, make_judge(fit, dataset)) for fit in fits]
    list(make_trainer(Cohort(fits, **how), dataset, device).train(jobs))
    return jobs


def flat_weights(job):
    weights = job.trained.weights
    return torch.cat([part.flatten() for part in (*weights.banks, weights.dense)])


def write_sweep(folder, **keys):
    sweep = {
        "protocol": {"task": "ranking", "candidates": 20},
        "datasets": [{"name": "synthetic", "generator": TINY}],
        "models": [{"name": "gmf", "params": {"dim": 8, "epochs": 2}}, "popularity"],
        "repeats": 2,
    }
    path = folder / "study.yaml"
    path.write_text(yaml.safe_dump(sweep | keys, sort_keys=False), encoding="utf-8")
    return path


def run_without_ray(sweep, out, overrides=None, demo=False, report=False):
    """The real run, with its trials in this process."""
    run = Run.prepare(sweep, out, None, overrides or {}, demo)
    run.executor = InProcess()
    run.execute(report)
    return run
