import subprocess
import sys

import pytest

from harness.config.space import Range
from harness.errors import InputError
from harness.planning.registry import MODELS, find_model
from harness.planning.resolving import load_sweep
from harness.running.run import Run
from tests.builders import write_sweep


def spaces(folder, **keys):
    _, (study,) = load_sweep(write_sweep(folder, **keys), {})
    return {setting.entry.shown: setting.space for setting in study.settings}


def test_a_value_fixes_a_parameter_against_any_less_specific_space(tmp_path):
    own = {"space": {"alpha": ["1e1", 10, 20]}}
    found = spaces(
        tmp_path,
        models=[
            "gmf",
            {"name": "mf", "params": {"dim": 8}},
            {"name": "ials", "search": own},
            {"name": "neumf", "search": False},
            "popularity",
        ],
        params={"l2": 0.1, "dim": 6},
        search={"space": {"dim": {"low": 4, "high": 9}}},
    )
    assert [list(space) for space in found.values()] == [
        ["dim", "dropout", "lr"],
        ["lr"],
        ["alpha", "penalty"],
        [],
        [],
    ]
    assert found["gmf"]["dim"] == Range(low=4, high=9, whole=True)
    assert found["ials"]["alpha"] == [10, 20]


def test_every_model_with_parameters_declares_a_valid_space(tmp_path):
    for task in ("ranking", "rating"):
        names = [name for name in MODELS if find_model(name).task == task]
        found = spaces(tmp_path, protocol={"task": task}, models=names, search={})
        assert {name for name in names if not found[name]} <= {"popularity", "mean", "markov"}


def only(**space):
    return {"search": {"space": space}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"search": {"trails": 3}}, "Did you mean 'trials'?"),
        ({"search": {"trials": 0}}, "greater than 0"),
        ({"search": {"scope": "all"}}, "'repeat' or 'shared'"),
        (only(lrr=[0.1]), "no listed model has the parameter 'lrr'"),
        (only(lr=[]), "at least 1 item"),
        (only(lr={"low": 2, "high": 1}), "must be below high"),
        (only(l2={"low": 0, "high": 1, "log": True}), "low must be above 0"),
        (only(lr={"low": 0, "high": 1}), "search space of gmf: lr: input should be greater"),
        (only(dim={"low": 1.5, "high": 4}), "dim: input should be a valid integer"),
        (only(dim=[4, 8]) | {"grid": {"dim": [2]}}, "both in the grid and in a search space"),
        ({"models": [{"name": "gmf"} | only(lr=[0.1])]}, "no search block"),
        ({"models": [{"name": "gmf"} | only(depth=[1])], "search": {}}, "unknown key 'depth'"),
        ({"models": [{"name": "gmf", "search": {"trials": 9}}]}, "unknown key 'trials'"),
    ],
)
def test_a_fault_is_named_with_its_file(keys, message, tmp_path):
    with pytest.raises(InputError, match=r"study\.yaml") as caught:
        spaces(tmp_path, **{"models": ["gmf"]} | keys)
    assert message in str(caught.value)


def test_a_searched_fits_id_covers_space_budget_and_scope(tmp_path):
    searches = [None, {}, {"trials": 9}, {"scope": "shared"}, {"batch": 2}, {"prune": False}]
    searches.append({"space": {"lr": [0.1, 0.2]}})
    ids = {"gmf": set(), "popularity": set()}
    for search in searches:
        for fit in Run.prepare(
            write_sweep(tmp_path, search=search), None, None, {}, False
        ).plan.fits:
            ids[fit.recipe.label].add(fit.id)
    assert (len(ids["gmf"]), len(ids["popularity"])) == (2 * len(searches), 2)


def test_the_demo_has_a_small_budget_and_still_searches_the_learning_rate():
    sweep, (study,) = load_sweep("tuned_ranking", {}, demo=True)
    assert sweep.search.trials == 8
    assert list(study.settings[0].space) == ["dropout", "l2", "lr"]


def test_optuna_is_not_imported_until_a_search_needs_it():
    code = "import sys, harness.running.run, harness.cli.progress, harness.reports.build\n"
    code += "print('optuna' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
