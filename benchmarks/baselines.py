"""The baselines that fit themselves, beside irspack's: python -m benchmarks.baselines [MODEL ...]

The first run installs irspack from PyPI, into an environment of its own in the cache folder.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

from benchmarks.environments import ask, install
from benchmarks.machine import become_a_worker
from benchmarks.markdown import at_least, print_section, print_table
from harness.contract import Context, Scorer
from harness.fitting.outcomes import make_judge
from harness.planning.fits import Fit
from harness.protocol.judge import Judge
from harness.running.run import Run
from harness.store.result import FitResult

METRICS = ["hr@10", "ndcg@10"]
THEIRS: dict[str, tuple[str, dict[str, str], dict[str, Any]]] = {
    # irspack's class, its names for our parameters, and its other arguments
    "itemknn": (
        "CosineKNNRecommender",
        {"neighbours": "top_k", "shrink": "shrinkage"},
        {"normalize": True, "feature_weighting": "BM_25"},
    ),
    "rp3beta": (
        "RP3betaRecommender",
        {"neighbours": "top_k", "power": "alpha", "beta": "beta", "normalise": "normalize_weight"},
        {},
    ),
    "slim": (
        "SLIMRecommender",
        {"neighbours": "top_k", "penalty": "alpha", "l1_ratio": "l1_ratio"},
        {},
    ),
    "ials_scaled": (
        "IALSRecommender",
        {
            **{"dim": "n_components", "unobserved_weight": "alpha0"},
            **{"penalty": "reg", "iterations": "train_epochs"},
        },
        {},
    ),
}


@dataclass(frozen=True)
class Matrix:
    scores: np.ndarray

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.scores[users, items]


def fit_ours(fit: Fit, judge: Judge) -> tuple[float, Any]:
    """After a fit of a few rows, which compiles or loads the kernels."""
    kind: Any = fit.recipe.model
    model, rows = kind(fit.recipe.params, judge.schema, Context()), judge.split.known
    model.fit(rows.take(np.arange(100)))
    began = process_time()
    model.fit(rows)
    return process_time() - began, model


def fit_theirs(python: Path, fit: Fit, judge: Judge) -> tuple[float, Matrix]:
    kind, names, others = THEIRS[fit.recipe.label]
    arguments = {theirs: getattr(fit.recipe.params, ours) for ours, theirs in names.items()}
    rows, shape = judge.split.known, (len(judge.schema.users), len(judge.schema.items))
    task = {"user": rows.user, "item": rows.item, "shape": shape}
    outcome, arrays = ask(python, "irspack", task, [kind, arguments | others])
    return outcome["seconds"], Matrix(**arrays)


def quality(judge: Judge, scorer: Scorer) -> str:
    result = FitResult("", "ok", arrays=judge.test(scorer))
    found = result.measure(map(judge.protocol.find, METRICS))
    return " / ".join(f"{value:.4f}" for value in found.values())


def compare(python: Path, fit: Fit, judge: Judge) -> dict[str, str]:
    (ours, model), (theirs, scores) = fit_ours(fit, judge), fit_theirs(python, fit, judge)
    return {
        "Model": f"`{fit.recipe.label}`",
        "A fit": f"{ours:.2f} s",
        "irspack's": f"{theirs:.2f} s",
        **at_least(theirs / ours, 1),
        "HR@10 / NDCG@10": quality(judge, model),
        "Of irspack's": quality(judge, scores),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(THEIRS))
    parser.add_argument("--python", type=Path, help="that of an environment that has irspack")
    parser.add_argument("--quick", action="store_true", help="on ML-100K")
    options = parser.parse_args()
    if not THEIRS.keys() >= set(options.models):
        parser.error(f"the models are {', '.join(THEIRS)}")
    become_a_worker()
    python = options.python or install("irspack")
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
    print_table(compare(python, fit, judge) for fit in fits)


if __name__ == "__main__":
    main()
