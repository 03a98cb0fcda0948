"""The models with no published row, beside RecBole's: python -m benchmarks.recbole_quality [MODEL]

The first run installs RecBole from PyPI, into an environment of its own in the cache folder.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.environments import ask, install, title
from benchmarks.machine import become_a_worker
from benchmarks.markdown import print_section, print_table
from benchmarks.peer_fits import Learned, peer_params, task_arrays
from harness.fitting.outcomes import make_judge
from harness.fitting.trial import run_cohort
from harness.planning.trials import Cohort
from harness.running.run import Run
from harness.store.result import FitResult

METRICS = ["full_hr@10", "full_ndcg@10"]
OURS: dict[str, dict[str, Any]] = {
    "bpr": {
        **{"dim": 64, "batch_size": 2048, "init_std": 0.04},  # about RecBole's Xavier σ here
        **{"lr": 0.003, "epochs": 60, "patience": 10},
    },
    "multvae": {"dim": 64, "batch_size": 256, "lr": 0.001, "epochs": 100, "patience": 20},
    "gru4rec": {
        **{"dim": 32, "dropout": 0.3, "length": 10, "batch_size": 100},
        **{"lr": 0.005, "epochs": 15, "patience": 5},
    },
}


def compare(model: str, python: Path, seeds: int, quick: bool) -> Iterator[dict[str, str]]:
    params = OURS[model] | ({"epochs": 1} if quick else {})
    changes = {"datasets": ["ml-100k"], "models": [model], "params": params, "repeats": seeds}
    changes["protocol"] = {"task": "ranking", "candidates": "all", "refit": False}
    plan = Run.prepare("ranking", None, None, changes, demo=False).plan
    data, found = plan.datasets["ml-100k"], {"recharness": [], title("RecBole"): []}
    for fit in plan.fits:
        judge, columns = make_judge(fit, data), [fit.recipe.protocol.find(m) for m in METRICS]
        *_, ours = run_cohort(Cohort((fit,)), data, torch.device("cpu"))
        assert isinstance(ours, FitResult)
        assert ours.status == "ok", ours.error
        settings = {
            "model": model,
            "params": peer_params(fit.recipe.params, judge),
            "seed": fit.repeat,
        }
        outcome, vectors = ask(python, "recbole_quality", task_arrays(judge), settings)
        theirs, epoch = replace(ours, arrays=judge.test(Learned(**vectors))), outcome["best_epoch"]
        for rows, result, best in zip(
            found.values(), (ours, theirs), (ours.values["best_epoch"], epoch), strict=True
        ):
            rows.append(result.measure(columns) | {"epoch": best})
    for library, rows in found.items():
        values = {name: [row[name] for row in rows] for name in METRICS}
        yield (
            {"Model": f"`{model}`", "Trained by": library}
            | {name: f"{np.mean(v):.4f} ± {np.std(v, ddof=1):.4f}" for name, v in values.items()}
            | {"Best epochs": ", ".join(str(row["epoch"]) for row in rows)}
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(OURS))
    parser.add_argument("--quick", action="store_true", help="one epoch and two repeats")
    options = parser.parse_args()
    if not OURS.keys() >= set(options.models):
        parser.error(f"the models are {', '.join(OURS)}")
    become_a_worker()
    python, seeds = install("RecBole"), 2 if options.quick else 3
    print_section(
        "Quality beside RecBole",
        "ML-100K, with each user's last item tested against the full catalogue. In each repeat "
        "both libraries get the same split and settings, keep their best epoch on the validation "
        "items, and are tested by the harness. The figures are means and standard deviations over "
        f"{seeds} repeats.",
    )
    print_table(row for m in options.models for row in compare(m, python, seeds, options.quick))


if __name__ == "__main__":
    main()
