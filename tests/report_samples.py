"""python -m tests.report_samples DIR: reports of made-up runs that strain the layout."""

import sys
from dataclasses import replace
from math import log2
from pathlib import Path

from harness.config.reading import find_sweep, read_sweep
from harness.reports.build import build_report
from harness.store.result import FitResult
from tests.report_runs import make_run

ODD_LABELS = ["a_b & 50% $x$ #1", "=1+1", "模型", "../../up", '_[x]* \\emph{y} <b>|~^ -- é"`']
_RANKERS = {"gmf": 0.3, "gmf_mlp": 0.2, "concat": 0.35, "ifdnamf": 0.4, "popularity": -0.6}
_RATERS = {"aimf": 0.1, "aimf_literal": -0.7, "svdpp": 0.3, "deephamf": 0.25, "mean": -1.2}


def _peaked(skill):
    return lambda point: (
        skill - 0.05 * (log2(point.get("dim", 40)) - 5.5) ** 2 + 0.04 * point.get("depth", 0)
    )


def _with_faults(fit, setting, repeat):
    if setting.model == "concat" and repeat < 2:
        error = "RuntimeError: the model scored NaN in " + "/a/long/path" * 12
        return FitResult(fit.fit_id, "failed", error)
    if setting.model == "ease":
        return FitResult(fit.fit_id, "skipped", "it needs 12.6 GB, and resources.memory_gb is 8")
    if setting.dataset == "empty" or (setting.model == "gmf" and repeat == 4):
        return None
    return replace(fit, values=fit.values | {"still_improving": setting.model == "ifdnamf"})


def _published(sweep):
    return read_sweep(find_sweep(sweep)).get("published", [])


_GRID = {label: _peaked(skill) for label, skill in _RANKERS.items()}
_LONG = {
    f"{name} with side information, a wider tower and schedule {n}": _peaked(0.05 * n)
    for n, name in enumerate(["ifdnamf", *["gmf", "concat"] * 5])
} | {"one_long_label_without_any_spaces_in_it_at_all_version_12": _peaked(-0.2)}
_TWENTY = {
    label: 0.5 - 0.05 * n
    for n, label in enumerate(
        [
            "Idea with time-aware attention and a shared item tower",
            "Idea without time",
            "ease",
            "Idea without the shared item tower, and with half the width",
            "BPR from another tool, tuned there",
            "one_long_label_without_any_spaces_in_it_at_all_version_12",
            *("sasrec", "gru4rec", "lightgcn", "multvae", "ials", "slim", "rp3beta", "itemknn"),
            *("userknn", "gfcf", "pure_svd", "markov", "neumf", "popularity"),
        ]
    )
}
_IDEAS = [label for label in _TWENTY if label.startswith("Idea")]
_HIDDEN = [[150, 100], [150, 100, 10], [150, 100, 10, 10], [150, 100, 10, 10, 10]]

SAMPLES = {
    "ranking": {
        "skills": _RANKERS,
        "datasets": ["ml-1m", "book-crossing"],
        "published": _published("ranking"),
    },
    "rating": {
        "skills": _RATERS,
        "task": "rating",
        "datasets": ["ml-100k"],
        "published": _published("rating"),
    },
    "paper": {
        "skills": _TWENTY,
        "datasets": ["ml-1m", "amazon-beauty", "a-data-set-with-a-long-name"],
        "protocol": {"candidates": "all", "k": [10, 20], "metrics": ["recall", "ndcg"]},
        "report": {"focus": _IDEAS[0], "ablation": _IDEAS},
    },
    "many-metrics": {
        "skills": _RANKERS,
        "protocol": {
            "select": "full_ndcg@10",
            "k": [10, 20],
            "metrics": ["capped_recall", "ndcg", "mrr", "coverage", "gini", "popularity"],
        },
        "report": {"focus": "concat"},
    },
    "grid": {"skills": _GRID, "grid": {"dim": [10, 20, 40, 80], "depth": [1, 2, 3]}},
    "lists": {
        "skills": {"aimf": 0.1, "aimf_ss": 0.0, "mean": -1.2},
        "task": "rating",
        "grid": {"hidden": _HIDDEN, "preset": ["masked", "literal"]},
    },
    "long-labels": {"skills": _LONG, "grid": {"dim": [10, 20, 40]}},
    "one-repeat": {"skills": _GRID, "repeats": 1, "grid": {"depth": [1, 2, 3]}},
    "one-repeat-rating": {"skills": _RATERS, "task": "rating", "repeats": 1},
    "failures": {
        "skills": _RANKERS | {"ease": 0.4},
        "datasets": ["toy", "empty"],
        "edit": _with_faults,
    },
    "odd-labels": {"skills": {label: 0.2 * n for n, label in enumerate(ODD_LABELS)}},
}

if __name__ == "__main__":
    for name in sys.argv[2:] or SAMPLES:
        print(build_report(make_run(Path(sys.argv[1], name), users=900, **SAMPLES[name])))
