"""A fit's id covers what decides its evidence, and no more."""

import pickle
import shutil
from pathlib import Path

import pytest

import harness
from harness.planning.own_models import forget_own_models
from harness.running.run import Run
from harness.search.search import Search
from harness.system.digests import code_digest
from tests.builders import make_fit, results_of, synthetic, write_sweep


def plan_of(folder, **keys):
    return Run.prepare(write_sweep(folder, **keys), None, None, {}, False).plan


def fit_ids(folder, **keys):
    return {fit.id for fit in plan_of(folder, **keys).fits}


def test_an_id_ignores_order_labels_packing_metrics_and_spelled_out_defaults(tmp_path):
    ids = fit_ids(tmp_path, models=["gmf", "popularity"])
    assert len(ids) == 4
    assert ids < fit_ids(
        tmp_path,
        name="other",
        models=[{"name": "popularity", "label": "Top"}, "concat", "gmf"],
        protocol={"task": "ranking", "candidates": 20, "split": "latest", "k": 5, "metrics": "map"},
        grid={"dim": [20, 40]},
        repeats=3,
        resources={"cohort_size": 2},
        keep=["lists"],
    )


def test_an_id_covers_what_decides_the_result():
    data = synthetic()
    changes = [{"refit": False}, {"select": "hr@5"}, {"validation_users": 9}, {"test_users": 9}]
    fits = [
        make_fit(data, "gmf"),
        make_fit(synthetic(seed=1), "gmf"),
        make_fit(data, "gmf_mlp"),
        make_fit(data, "gmf", repeat=1),
        make_fit(data, "gmf", seed=1),
        make_fit(data, "gmf", lr=0.002),
        *(make_fit(data, "gmf", protocol=keys) for keys in changes),
    ]
    assert len({fit.id for fit in fits}) == len(fits)
    plain = [make_fit(data, "popularity", protocol=keys).id for keys in [{}, *changes]]
    assert [fit_id == plain[0] for fit_id in plain[1:]] == [False, True, True, False]


def test_a_searchs_id_covers_the_limit_that_refuses_candidates(tmp_path):
    found = [fit_ids(tmp_path, search={}, resources={"memory_gb": gb}) for gb in (1, 2)]
    assert len(found[0] - found[1]) == len(found[0] & found[1]) == 2


def test_a_digest_follows_imports_and_packages_but_not_comments_errors_or_places(tmp_path):
    shutil.copytree(
        Path(harness.__file__).parent, tmp_path / "harness", ignore=lambda *_: ["__pycache__"]
    )
    models = tmp_path / "harness" / "models"

    def digests():
        code_digest.cache_clear()
        names = ["harness.models.ifdnamf", "harness.baselines.mean"]
        return [code_digest(name, tmp_path) for name in names]

    def changes(file, old, new):
        before, text = digests(), (models / file).read_text()
        assert old in text
        (models / file).write_text(text.replace(old, new))
        return [a != b for a, b in zip(digests(), before, strict=True)]

    assert changes("layers.py", '"""', '""" ') == [False, False]
    assert changes("layers.py", "cannot be halved", "{self.depth} is too many") == [False, False]
    shutil.copy(models / "fusion.py", models / "moved.py")
    assert changes("ifdnamf.py", "models.fusion", "models.moved") == [False, False]
    assert changes("layers.py", ".relu()", ".tanh()") == [True, False]
    assert changes("__init__.py", '"""\n', '"""\nSCALE = 2\n') == [True, False]


def test_a_digest_is_the_same_under_every_release_of_python(tmp_path):
    """Some releases write this source back with other quotes, or give its tree more parts."""
    (tmp_path / "idea.py").write_text("""def f(x, n=0):\n    return f"{x['a']:>{n}}", b"", ...\n""")
    assert code_digest("idea", tmp_path) == "1fc4dee640c21233e8747562"


@pytest.mark.parametrize("kind", ["plain", "candidate", "searched"])
def test_a_worker_refuses_code_that_was_edited_since_the_run_began(kind, tmp_path):
    source = (Path(__file__).parents[1] / "examples" / "plain_model.py").read_text()
    (tmp_path / "idea.py").write_text(source)
    search = None if kind == "plain" else {"trials": 1}
    plan = plan_of(tmp_path, models=["idea.py:Neighbours"], search=search, repeats=1)
    (fit,), data = plan.fits, plan.datasets["synthetic"]
    if search:
        search = Search(*plan.searches.values(), data.schema, 8, lambda _: None)
        (candidate,) = search.advance()
        search.results[candidate.id] = results_of(data, candidate)[0]
        fit = candidate if kind == "candidate" else search.outcome(fit)
    sent = pickle.dumps(fit)
    (tmp_path / "idea.py").write_text(source.replace("1e-9", "1e9"))
    code_digest.cache_clear()  # as in a new worker
    (result,) = results_of(data, pickle.loads(sent))
    forget_own_models()
    assert result.status == "failed"
    assert "not what the run started with" in result.error
