"""How often built-in models collapse: python -m benchmarks.collapse [MODEL ...]

It trains many repeats of a deep tower for one epoch, and a seeded sample of each model's default
search space for a few. A fit is at chance if its validation score is within four standard errors
of a random order's or, for ratings, of the mean's.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.machine import become_a_worker
from benchmarks.markdown import print_section, print_table
from harness.contract import Model, Range, StackedModel
from harness.fitting.outcomes import make_judge
from harness.fitting.trial import run_trial
from harness.planning.fits import Fit
from harness.planning.plan import Plan
from harness.planning.registry import MODELS, find_model
from harness.planning.trials import Cohort, Trial
from harness.running.run import Run
from harness.store.result import FitResult

DEPTH, NOISE, LANES = 4, 4, 50
STEPS_AN_EPOCH = 100  # for a model that counts full-batch steps


def draw_setting(model: type[Model], rng: np.random.Generator) -> dict[str, Any]:
    setting: dict[str, Any] = {}
    for name, values in sorted(model.space.items()):
        if not isinstance(values, Range):
            setting[name] = values[rng.integers(len(values))]
            continue
        share, low, high = rng.random(), values.low, values.high
        value = low * (high / low) ** share if values.log else low + (high - low) * share
        whole = values.whole or isinstance(model.Params.model_fields[name].default, int)
        setting[name] = round(value) if whole else value
    return setting


def train(plan: Plan) -> Iterator[tuple[Fit, FitResult]]:
    """As a search's candidates, so that every model is validated and none is tested."""
    shapes = defaultdict(list)
    for fit in plan.fits:
        recipe = replace(fit.recipe, contested=True)
        shapes[recipe.shape].append(replace(fit, recipe=recipe, candidate=True))
    for fits in shapes.values():
        by_id = {fit.id: fit for fit in fits}
        for first in range(0, len(fits), LANES):
            trial = Trial("cpu", (Cohort(tuple(fits[first : first + LANES]), "auto"),))
            results = (e for e in run_trial(trial, plan.datasets) if isinstance(e, FitResult))
            yield from ((by_id[result.fit_id], result) for result in results)


def outcomes(name: str, settings: list[dict], repeats: int, options: Any) -> dict[str, object]:
    task = find_model(name).task
    changes = {
        "datasets": [options.dataset],
        "models": [{"name": name, "label": str(n), "params": p} for n, p in enumerate(settings)],
        "repeats": repeats,
        "protocol.refit": False,
    } | ({"protocol.candidates": 99, "protocol.full": False} if task == "ranking" else {})
    plan = Run.prepare(task, None, None, changes, demo=False).plan
    protocol = plan.fits[0].recipe.protocol
    best, last, bars, restarted = [], [], [], 0
    for fit, result in train(plan):
        if result.status == "ok":
            chance, error = make_judge(fit, plan.datasets[options.dataset]).chance  # by repeat
            bars.append(chance + NOISE * error)
            best.append(result.values[f"val_{protocol.select}"])
            last.append(float(result.arrays.get("curve.validation", best)[-1]))
            restarted += bool(result.values.get("restarts"))
        if options.verbose:
            print(settings[int(fit.recipe.label)], result.error or (best[-1], last[-1]), flush=True)

    def at_chance(scores: list[float]) -> int:
        return sum(score * protocol.sign <= bar for score, bar in zip(scores, bars, strict=True))

    return {
        "Model": f"`{name}`",
        "Fits": len(plan.fits),
        "Restarted": restarted,
        "Failed": len(plan.fits) - len(best),
        "At chance at best": at_chance(best),
        "At chance at the end": at_chance(last),
        "Validation": f"{protocol.select} {min(best):.3f} to {max(best):.3f}" if best else "",
    }


def deep_towers(names: list[str], options: Any) -> Iterator[dict]:
    for name in names:
        model = find_model(name)
        if issubclass(model, StackedModel) and "depth" in model.Params.model_fields:
            yield outcomes(name, [{"depth": DEPTH, "epochs": 1}], options.repeats, options)


def spaces(names: list[str], options: Any) -> Iterator[dict]:
    limits = {"epochs": options.epochs, "steps": options.epochs * STEPS_AN_EPOCH}
    for name in names:
        model, rng = find_model(name), np.random.default_rng(options.seed)
        short = {key: limit for key, limit in limits.items() if key in model.Params.model_fields}
        if model.space:
            settings = [draw_setting(model, rng) | short for _ in range(options.settings)]
            distinct = list({repr(setting): setting for setting in settings}.values())
            yield outcomes(name, distinct, 1, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    stacked = [name for name in MODELS if issubclass(find_model(name), StackedModel)]
    parser.add_argument("models", nargs="*", default=stacked)
    parser.add_argument("--dataset", default="ml-100k")
    parser.add_argument("--repeats", type=int, default=200, help="of each tower; 0 for none")
    parser.add_argument("--settings", type=int, default=20, help="from each space; 0 for none")
    parser.add_argument("--epochs", type=int, default=4, help="for each of those settings")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="4 repeats and 2 settings")
    parser.add_argument("--verbose", action="store_true", help="print each fit")
    options = parser.parse_args()
    if options.quick:
        options.repeats, options.settings = 4, 2
    become_a_worker()
    if options.repeats:
        print_section("Collapse of deep towers", f"{options.dataset}, depth {DEPTH}, one epoch.")
        print_table(deep_towers(options.models, options))
    if options.settings:
        about = f"{options.dataset}, random settings, at most {options.epochs} epochs."
        print_section("Collapse within the default search spaces", about)
        print_table(spaces(options.models, options))


if __name__ == "__main__":
    main()
