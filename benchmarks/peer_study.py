"""A whole tuned study beside the same in RecBole, on two cores: python -m benchmarks.peer_study

The first run installs RecBole from PyPI, into an environment of its own in the cache folder.
"""

import argparse
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.commands import time_command, write_sweep
from benchmarks.contenders import measure
from benchmarks.environments import install, run_script, title
from benchmarks.machine import become_a_worker, confined
from benchmarks.markdown import at_least, print_section, print_table
from benchmarks.peer_fits import Learned, peer_params, plan_one, task_arrays, tried_params
from benchmarks.peer_scripts.exchange import OUTCOME, SCORES, SETTINGS, TASK
from benchmarks.peer_scripts.recbole import NAME
from harness import load_results
from harness.fitting.outcomes import make_judge
from harness.fitting.plain import PlainFit
from harness.protocol.judge import Judge
from harness.running.run import Run

CORES, TARGET = 2, 5
MODELS = ["sasrec", "lightgcn", "ease"]  # the slowest first, so that processes end together


@dataclass(frozen=True)
class Size:
    dataset: str = "ml-100k"
    trials: int = 4
    lightgcn_epochs: int = 10
    sasrec_epochs: int = 2
    length: int = 20


def write_interactions(judge: Judge, folder: Path) -> Path:
    """As RecBole's atomic file. No two times are equal, so that both split it alike."""
    split = judge.split
    parts = split.known.take(judge.order(split.known)), split.test
    users, items = (np.concatenate([getattr(x, side) for x in parts]) for side in ("user", "item"))
    (path := folder / NAME / f"{NAME}.inter").parent.mkdir()
    rows = pd.DataFrame({"user_id:token": users, "item_id:token": items})
    rows.to_csv(path, sep="\t", index_label="timestamp:float")
    return path


def study(file: Path, size: Size, folder: Path) -> list[str]:
    """Every candidate trains all its epochs, and is validated after each."""
    own = {
        "sasrec": {"epochs": size.sasrec_epochs, "length": size.length, "windows": "all"},
        "lightgcn": {"epochs": size.lightgcn_epochs, "sampling": "rows"},
    }
    models = [{"name": name, "params": p | {"patience": p["epochs"]}} for name, p in own.items()]
    return write_sweep(
        folder,
        datasets=[{"name": NAME, "interactions": str(file)}],
        models=[*models, "ease"],
        protocol={"candidates": "all", "k": [10], "refit": False},
        search={"trials": size.trials, "prune": False},
        repeats=1,
    )


def read_candidates(sweep: str, run: Path) -> tuple[list[dict[str, Any]], Judge]:
    plan = Run.prepare(sweep, None, None, {}, demo=False).plan
    tried, found = pd.read_parquet(run / "candidates.parquet"), []
    fits = {fit.recipe.label: fit for fit in plan.fits}
    judge = make_judge(fits["ease"], plan.datasets[NAME])
    for model in MODELS:
        for params in tried_params(fits[model].recipe, tried):
            found.append({"model": model, "params": peer_params(params, judge)})
    return found, judge


def run_recbole(python: Path, folder: Path) -> float:
    began = perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda _: run_script(python, "recbole_study", folder), range(CORES)))
    return perf_counter() - began


def by_model(folder: Path, candidates: list[dict[str, Any]], judge: Judge) -> Iterator[dict]:
    ours = load_results(folder / "run").set_index("model")
    tried = pd.read_parquet(folder / "run" / "candidates.parquet")
    for model in MODELS:
        places = [folder / str(n) for n, one in enumerate(candidates) if one["model"] == model]
        outcomes = {place: json.loads((place / OUTCOME).read_text()) for place in places}
        with np.load(max(places, key=lambda place: outcomes[place]["score"]) / SCORES) as vectors:
            sides = {"users": judge.schema.users, "items": judge.schema.items}
            ordered = {name: vectors[name][side.ids.astype(int)] for name, side in sides.items()}
        theirs = measure(judge, Learned(**ordered))
        yield {
            "Model": f"`{model}`",
            "NDCG@10": f"{ours.loc[model, 'full_ndcg@10']:.4f}",
            "RecBole's": f"{theirs['full_ndcg@10']:.4f}",
            "Training of candidates": f"{tried.train_seconds[tried.model == model].sum():.1f} s",
            "RecBole's, with validation": f"{sum(x['seconds'] for x in outcomes.values()):.1f} s",
        }


def warm_up(dataset: str) -> None:
    """Compiles our kernels, which are kept on disk, as they are after a user's first run."""
    for model, params in {"sasrec": {"epochs": 1}, "lightgcn": {"epochs": 1}, "ease": {}}.items():
        fit, judge = plan_one(dataset, model, params)
        judge.test(PlainFit(fit, judge, torch.device("cpu")).train()[0])


def compare(size: Size, python: Path, folder: Path) -> tuple[float, float, list[dict]]:
    _, original = plan_one(size.dataset, "popularity", {})
    arguments = study(write_interactions(original, folder), size, folder)
    ours = time_command(*arguments, "--no-report").seconds
    candidates, judge = read_candidates(arguments[0], folder / "run")
    np.savez(folder / TASK, **task_arrays(original))
    (folder / SETTINGS).write_text(json.dumps(candidates))
    return ours, run_recbole(python, folder), list(by_model(folder, candidates, judge))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in vars(Size()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    parser.add_argument("--quick", action="store_true", help="two candidates, of one short epoch")
    options = vars(parser.parse_args())
    size = Size("ml-100k", 2, 1, 1, 2) if options.pop("quick") else Size(**options)
    become_a_worker()
    python = install("RecBole")
    print_section(
        "A tuned study beside RecBole",
        f"From one file of {size.dataset} to the results, on {CORES} cores, with start-up and "
        f"without the report. Each model gets {size.trials} candidates from its default space, "
        f"with no pruning: `lightgcn` of {size.lightgcn_epochs} epochs, and `sasrec` of "
        f"{size.sasrec_epochs} epochs with a `length` of {size.length}. Every epoch is validated "
        "on the full catalogue. RecBole's processes share the same candidates, on the same split, "
        "with as many targets a step. Its SASRec runs the network anew for each target. Our time "
        "includes fitting and testing the winners, and RecBole's are tested by the harness "
        "afterwards. Our kernels are compiled beforehand.",
    )
    with confined(CORES), TemporaryDirectory() as name:
        warm_up(size.dataset)
        ours, theirs, rows = compare(size, python, Path(name))
    lead = at_least(theirs / ours, TARGET)
    print_table([{"recharness": f"{ours:.1f} s", title("RecBole"): f"{theirs:.1f} s"} | lead])
    print_table(rows)


if __name__ == "__main__":
    main()
