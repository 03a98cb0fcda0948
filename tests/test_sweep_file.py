import pytest

import harness
from harness import run
from harness.errors import InputError
from harness.planning.resolving import load_sweep
from tests.builders import write_sweep


def settings(path, overrides=None, demo=False):
    _, studies = load_sweep(path, overrides or {}, demo)
    return [(s.entry.shown, s.params.model_dump()) for study in studies for s in study.settings]


def test_precedence_is_grid_model_dataset_sweep_default(tmp_path):
    path = write_sweep(
        tmp_path,
        params={"dim": 1, "epochs": 1, "patience": 1, "negatives": 1},
        datasets=[{"name": "synthetic", "params": {"dim": 2, "epochs": 2, "patience": 2}}],
        models=[{"name": "gmf", "params": {"dim": 3, "epochs": 3}}],
        grid={"dim": [4]},
    )
    ((_, found),) = settings(path)
    names = ["dim", "epochs", "patience", "negatives", "batch_size"]
    assert [found[name] for name in names] == [4, 3, 2, 1, 256]


def test_a_model_runs_once_over_a_parameter_that_it_lacks(tmp_path):
    grid = {"depth": [1, 2], "dim": [4, 8]}
    path = write_sweep(tmp_path, models=["gmf", "gmf_mlp", "popularity"], grid=grid)
    assert [label for label, _ in settings(path)] == ["gmf"] * 2 + ["gmf_mlp"] * 4 + ["popularity"]


def test_a_data_set_can_exclude_models_and_change_the_protocol(tmp_path):
    entry = {"name": "synthetic", "exclude": ["gmf"], "protocol": {"split": "random"}}
    _, (study,) = load_sweep(write_sweep(tmp_path, datasets=[entry]), {})
    assert [setting.entry.name for setting in study.settings] == ["popularity"]
    assert (study.protocol.split, study.protocol.candidates) == ("random", 20)


def test_set_reaches_into_lists_and_bare_names():
    changes = {"datasets": ["ml-1m"], "models.0.params.lr": "1e-2", "datasets.0.params.dim": 7}
    found = dict(settings("ranking", changes))
    assert (found["gmf"]["lr"], found["concat"]["lr"], found["concat"]["dim"]) == (0.01, 0.001, 7)


def test_the_demo_is_the_same_sweep_small_and_set_wins_over_it():
    sweep, studies = load_sweep("depth", {"params.epochs": 1}, demo=True)
    assert [study.entry.name for study in studies] == ["synthetic"]
    assert (sweep.repeats, sweep.params["epochs"], sweep.grid) == (3, 1, {"depth": [1, 2, 3, 4]})


FIVE = "dim", "epochs", "patience", "batch_size", "negatives"
SHIPPED = {
    "depth": {"depth": 4},
    "latent_dim": {"dim": 4},
    "ranking": {},
    "ranking_random": {},
    "rating": {},
    "rating_latent_dim": {"dim": 4},
    "aimf_ablation": {"preset": 2},
    "aimf_width": {"hidden": 7},
    "aimf_depth": {"hidden": 4},
    "tuned_ranking": {},
    "tuned_rating": {},
}


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_sweeps(name, tmp_path):
    sweep, _ = load_sweep(name, {})
    assert (sweep.name, sweep.repeats) == (name, 20)
    assert {key: len(values) for key, values in sweep.grid.items()} == SHIPPED[name]
    demo = harness.run_sweep(name, out=tmp_path, demo=True, dry_run=True)
    assert {"popularity", "mean"} & set(demo["model"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"repeat": 2}, "unknown key 'repeat'. Did you mean 'repeats'?"),
        ({"protocol": {"task": "ranking", "Split": "random"}}, "Did you mean 'split'?"),
        ({"protocol": {}}, "protocol.task: this key is required"),
        ({"protocol": {"task": "ranking", "select": "auc@10"}}, "cannot select on"),
        ({"models": ["ifdnamff"]}, "Did you mean 'ifdnamf'?"),
        ({"models": ["gmf", "gmf"]}, "label of its own"),
        ({"models": ["gmf", "svd"]}, "svd is a rating model"),
        ({"protocol": {"task": "rating", "k": 5}}, "k belongs to the ranking task"),
        ({"models": []}, "at least 1 item"),
        ({"models": [{"name": "gmf", "params": {"depth": 2}}]}, "gmf has no parameter 'depth'"),
        ({"datasets": ["ml1m"]}, "Did you mean 'ml-1m'?"),
        ({"datasets": [{"name": "synthetic", "exclude": ["gfm"]}]}, "Did you mean 'gmf'?"),
        ({"params": {"epoch": 3}}, "no listed model has the parameter 'epoch'. Did you mean"),
        ({"grid": {"depth": [1]}}, "no listed model has the parameter 'depth'"),
        ({"grid": {"dim": [4, 4]}}, "4 is listed twice"),
        ({"grid": {"dim": [4, 0]}}, "dim: input should be greater than 0"),
        ({"params": {"lr": float("nan")}}, "finite"),
        ({"repeats": 10**9}, "fits are over the limit of 1,000,000"),
        ({"search": {"trials": 10**6}}, "fits are over the limit of 1,000,000"),
        ({"grid": {name: list(range(1, 41)) for name in FIVE}}, "settings are over the limit"),
        ({"report": {"focus": "gfm"}}, "Did you mean 'gmf'?"),
        ({"repeats": True}, "expected a number"),
        ({"name": "../up"}, "cannot name a folder"),
        ({"models": ["gmf_mlp"], "params": {"depth": 9}}, "tower: constant"),
    ],
)
def test_a_fault_is_named_with_its_file(keys, message, tmp_path, capsys):
    path = write_sweep(tmp_path, **keys)
    assert run.main([str(path), "--out", str(tmp_path / "run")]) == 2
    error = capsys.readouterr().err
    assert error.startswith(f"error: {path}: ")
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"repeats: 1\nseed: 0\nrepeats: 2\n", "line 3.*appears twice"),
        (b"models: [gmf\n", "line 2: not valid YAML"),
        (b"name: caf\xe9\n", "UTF-8"),
        (b"", "expected the keys"),
    ],
)
def test_unreadable_yaml(content, message, tmp_path):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        harness.run_sweep(tmp_path / "bad.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_sweep_saved_on_windows(encoding, tmp_path):
    path = write_sweep(tmp_path)
    expected = settings(path)
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert settings(path) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["deph"], "Did you mean 'depth'?"),
        (["depth", "--set", "repeats"], "expected KEY=VALUE"),
        (["depth", "--set", "models.99.label=x"], "must be a position from 0"),
        (["depth", "--set", "resources.gpus=999", "--dry-run"], "resources.gpus is 999"),
        (["depth", "--data-dir", "no-such-folder"], "--data-dir"),
    ],
)
def test_bad_arguments(arguments, message, capsys):
    assert run.main(arguments) == 2
    assert message in capsys.readouterr().err
