"""Where a whole run's time goes: python -m benchmarks.phases [RUN ...]"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.commands import FIRST_PHASE, Timing, time_command, write_sweep
from benchmarks.markdown import print_section, print_table, print_text
from harness.errors import MissingDataError
from harness.planning.registry import MODELS, find_model
from harness.running.run import Run
from harness.store.folder import RunFolder

SHORT = {"epochs": 1, "steps": 10, "iterations": 1, "nmf_iterations": 10}
PARTS = {
    "compile_seconds": "Compiling",
    "train_seconds": "Training",
    "validation_seconds": "Validation",
    "test_seconds": "Test",
}
_SLOW = "book-crossing-full"  # it scores 870 million pairs a fit, so it runs only by name
_ENDS = ["gmf", "ifdnamf"]  # the cheapest stacked model and the dearest


def sweeps() -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for task in "ranking", "rating":
        models = [name for name in MODELS if find_model(name).task == task]
        for data in "ml-100k", "ml-1m":
            found[f"{task}-{data}"] = {"task": task, "datasets": [data], "models": models}
    books = {"datasets": [{"name": "book-crossing", "params": {"dim": 20}}], "models": _ENDS}
    return found | {
        "dim-ml-1m": {"datasets": ["ml-1m"], "models": _ENDS, "grid": {"dim": [10, 80]}},
        "book-crossing": books | {"protocol": {"full": False}},
        _SLOW: books,
        "search-ml-100k": {"datasets": ["ml-100k"], "models": ["gmf"], "search": {"trials": 16}},
    }


def shortened(sweep: dict[str, Any]) -> dict[str, Any]:
    known = {name for model in sweep["models"] for name in find_model(model).Params.model_fields}
    large = sweep["datasets"] != ["ml-100k"]
    return sweep | {
        "params": {name: value for name, value in SHORT.items() if name in known},
        "protocol": sweep.get("protocol", {}) | {"refit": False},
        "repeats": 1,
        "resources": {"cpus": 1, "gpus": 0, "compile": large},
    }


def _fits(folder: RunFolder) -> pd.DataFrame:
    """With a search's candidates, which are not in the results."""
    fits = pd.read_parquet(folder.path / "results.parquet")
    if (path := folder.path / "candidates.parquet").exists():
        listed = pd.read_parquet(path).drop_duplicates("candidate_id")
        found = zip(
            listed["model"], map(folder.read_candidate, listed["candidate_id"]), strict=True
        )
        rows = [
            result.values | {"model": f"{model} candidates"} for model, result in found if result
        ]
        fits = pd.concat([fits, pd.DataFrame(rows)], ignore_index=True)
    return fits.reindex(columns=[*{*fits, *PARTS}])


def _whole_run(timing: Timing, fits: pd.DataFrame) -> dict[str, float]:
    phases = timing.phases
    parts = {title: fits[column].sum() for column, title in PARTS.items()}
    return {
        "Start-up": phases[FIRST_PHASE],
        "Loading": phases["loading"],
        "Ray's start": phases["Ray's start"],
        **parts,
        "Between": phases["fitting"] - sum(parts.values()),
        "Writing": phases["writing"],
        "Report": phases["report"],
        "Ending": phases["Ray's end"] + phases["exit"],
        "Total": timing.seconds,
    }


def _by_model(name: str, fits: pd.DataFrame, swept: list[str]) -> Iterator[dict[str, str]]:
    for (model, *point), group in fits.groupby(["model", *swept], sort=False):
        sums = group[[*PARTS, "train_rows"]].sum()
        setting = "".join(f", `{k}` {v}" for k, v in zip(swept, point, strict=True))
        rate = sums["train_rows"] / sums["train_seconds"] if sums["train_seconds"] else 0
        yield {
            "Run": name,
            "Model": f"`{model}`{setting}",
            **{title: f"{sums[column]:.2f}" for column, title in PARTS.items()},
            "M rows/s": f"{rate / 1e6:.2f}" if rate else "skipped",
        }


def main() -> None:
    known = sweeps()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help=", ".join(known))
    names = parser.parse_args().runs or [name for name in known if name != _SLOW]
    if not known.keys() >= set(names):
        parser.error(f"the runs are {', '.join(known)}")
    short = ", ".join(f"`{name}` {value}" for name, value in SHORT.items())
    print_section(
        "Where a run's time goes",
        "Seconds of whole commands with one worker on a CPU, so that the parts add up. The fits "
        f"are far shorter than real ones: {short}, one repeat and no refit. So training and "
        "validation grow with a real sweep, and the rest hardly does. Stacked models are compiled, "
        "or taken from the compiler's cache, except on ml-100k, where they are only traced. Ray's "
        "start includes the worker's. The test includes the full catalogue, except in the run "
        "book-crossing. Between is what else passes until the last fit: splitting, setting up, "
        "searching and delivering each fit.",
    )
    models: list[dict[str, str]] = []
    absent: list[str] = []

    def runs() -> Iterator[dict[str, str]]:
        for name in names:
            with TemporaryDirectory() as scratch:
                arguments = write_sweep(Path(scratch), **shortened(known[name]))
                try:  # which also prepares the data, so that loading finds them in the cache
                    Run.prepare(arguments[0], Path(scratch, "run"), None, {}, False, "local")
                except MissingDataError as error:
                    absent.append(f"{name} was left out. {error}")
                    continue
                timing = time_command(*arguments)
                fits = _fits(RunFolder(Path(scratch, "run")))
            models.extend(_by_model(name, fits, list(known[name].get("grid", ()))))
            yield {"Run": name} | {k: f"{v:.1f}" for k, v in _whole_run(timing, fits).items()}

    print_table(runs())
    for notice in absent:
        print_text(notice)
    print_text("The same runs by model, in seconds. Each fit is a cohort of one, candidates apart.")
    print_table(models)


if __name__ == "__main__":
    main()
