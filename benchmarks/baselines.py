"""The baselines that fit themselves, beside irspack's: python -m benchmarks.baselines [MODEL ...]

The first run installs irspack from PyPI, into an environment of its own in the cache folder.
"""

import argparse
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np

from benchmarks.environments import ask, install
from benchmarks.machine import become_a_worker
from benchmarks.markdown import at_least, print_section, print_table
from harness.contract import Context, Params, Scorer
from harness.data.schema import Interactions, Schema
from harness.fitting.outcomes import make_judge
from harness.planning.fits import Fit
from harness.protocol.judge import Judge
from harness.running.run import Run
from harness.store.result import FitResult

METRICS = ["hr@10", "ndcg@10"]
MODELS = ["itemknn", "rp3beta", "slim", "ials_scaled"]


@dataclass(frozen=True)
class Matrix:
    scores: np.ndarray

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.scores[users, items]


def fit_ours(fit: Fit, judge: Judge) -> tuple[float, Any]:
    """The second of two, since the first compiles or loads the kernels."""
    kind: Any = fit.recipe.model
    model, rows = kind(fit.recipe.params, judge.schema, Context()), judge.split.known
    model.fit(rows)
    began = process_time()
    model.fit(rows)
    return process_time() - began, model


def ask_irspack(
    model: str, candidates: list[Params], schema: Schema, rows: dict[str, Interactions]
) -> tuple[float, np.ndarray]:
    """Its processor time, and the scores that `peer_scripts.irspack` hands in."""
    task = {name: np.stack([part.user, part.item]) for name, part in rows.items()}
    task["shape"] = np.array([len(schema.users), len(schema.items)])
    settings = model, [params.model_dump(mode="json") for params in candidates]
    outcome, arrays = ask(install("irspack"), "irspack", task, settings)
    return outcome["seconds"], arrays["scores"]


def quality(judge: Judge, scorer: Scorer) -> str:
    result = FitResult("", "ok", arrays=judge.test(scorer))
    found = result.measure(map(judge.protocol.find, METRICS))
    return " / ".join(f"{value:.4f}" for value in found.values())


def compare(fit: Fit, judge: Judge) -> dict[str, str]:
    (ours, model), rows = fit_ours(fit, judge), {"train": judge.split.known}
    theirs, scores = ask_irspack(fit.recipe.label, [fit.recipe.params], judge.schema, rows)
    return {
        "Model": f"`{fit.recipe.label}`",
        "A fit": f"{ours:.2f} s",
        "irspack's": f"{theirs:.2f} s",
        **at_least(theirs / ours, 1),
        "HR@10 / NDCG@10": quality(judge, model),
        "Of irspack's": quality(judge, Matrix(scores)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--quick", action="store_true", help="on ML-100K")
    options = parser.parse_args()
    if not set(MODELS) >= set(options.models):
        parser.error(f"the models are {', '.join(MODELS)}")
    become_a_worker()
    data = "ml-100k" if options.quick else "ncf-ml-1m"
    changes = {"datasets": [data], "protocol.full": False}
    plan = Run.prepare("reproduce", None, None, changes, demo=False).plan
    fits = [fit for fit in plan.fits if fit.recipe.label in options.models]
    judge = make_judge(fits[0], plan.datasets[data])
    print_section(
        "The baselines beside irspack",
        f"The processor time of one fit on {data}, at the settings of the sweep `reproduce`. Both "
        "have one thread and the same allocator settings, and our kernels are compiled beforehand. "
        "One judge scores both, among 99 sampled items. "
        "irspack defines ItemKNN's weighting and RP3β's cuts otherwise.",
    )
    print_table(compare(fit, judge) for fit in fits)


if __name__ == "__main__":
    main()
