"""A kept model recommends what its fit did, and always belongs to that fit."""

import io
import json
import pickle
from pathlib import Path
from pickletools import genops

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse import csr_array

import harness
from harness.cli.recommend import main
from harness.errors import InputError
from harness.fitting.states import read_state, write_state
from harness.planning.registry import MODELS, find_model
from harness.store import models
from harness.store.folder import RunFolder
from harness.store.result import MODEL_CHECKSUM
from tests.builders import run_without_ray, write_sweep

QUICK = {"dim": 8, "epochs": 2, "lr": 0.01, "steps": 10, "iterations": 6, "hidden": [16, 8]}
OWN = """
import threading
from collections import defaultdict

import numpy as np
from harness.contract import PlainModel

LEARNED = {}


class Counts(PlainModel):
    def fit(self, train):
        self.counts, self.lookup = defaultdict(lambda: 0.5), self.count
        for item in train.item.tolist():
            self.counts[item] += 1 + item / 1000

    def count(self, item):
        return self.counts[item]

    def score(self, users, items):
        return np.vectorize(self.lookup)(items)

    def parameter_count(self):
        return len(self.counts)


class Locked(Counts):
    def fit(self, train):
        super().fit(train)
        self.lock = threading.Lock()


class Forgetful(Counts):
    def fit(self, train):
        super().fit(train)
        LEARNED["factor"] = -1

    def count(self, item):
        return self.counts[item] * LEARNED.get("factor", 1)
"""


def run(folder, **keys):
    keys = {"models": ["popularity"], "repeats": 1, "keep": ["models", "lists"]} | keys
    return run_without_ray(write_sweep(folder, **keys), folder / "out").folder


def fit_of(folder, setting=0, repeat=0):
    return folder.read_fit(folder.read_manifest().settings[setting].fit_ids[repeat])


def assert_own_lists(folder, setting=0, repeat=0, **which):
    fit, label = fit_of(folder, setting, repeat), folder.read_manifest().settings[setting].model
    model = harness.load_model(folder.path, label, repeat=repeat, **which)
    found = model.recommend(model.users, n=100)
    _, items = folder.read_ids(folder.read_manifest().datasets[0].fingerprint)
    lists = fit.evidence.lists
    assert found["item"].tolist() == items[lists[lists >= 0]].tolist()
    return found


def pending(folder):
    return (harness.run_sweep(folder / "study.yaml", out=folder / "out", dry_run=True)).query(
        "status == 'pending'"
    )


@pytest.mark.parametrize("name", MODELS)
def test_every_model_loads_as_data_and_gives_its_fits_results(name, tmp_path):
    model = find_model(name)
    params = {key: value for key, value in QUICK.items() if key in model.Params.model_fields}
    folder = run(
        tmp_path,
        models=[{"name": name, "params": params}],
        protocol={"task": model.task},
        datasets=[
            {"name": "synthetic", "generator": {"users": 40, "items": 130, "interactions": 500}}
        ],
        resources={"compile": False},
    )
    fit = fit_of(folder)
    assert fit.status == "ok", fit.error
    with np.load(folder.path / "models" / f"{fit.fit_id}.npz") as archive:
        assert pickle.STACK_GLOBAL not in [
            op.code.encode("latin1") for op, *_ in genops(archive["structure"].tobytes())
        ]
    if model.task == "ranking":
        assert_own_lists(folder)
        return
    kept = harness.load_model(folder.path)
    test = harness.load_split(folder.path).query("part == 'test'")
    both = test.merge(kept.recommend(kept.users, n=130), on=["user", "item"])
    assert len(both) == len(test)
    if not hasattr(model, "score_at"):  # a recommendation has no time
        rmse = ((both["rating"] - both["score"]) ** 2).mean() ** 0.5
        assert rmse == pytest.approx(harness.load_results(folder.path)["rmse"][0], rel=1e-5)


def test_a_searched_model_and_a_grids_best_are_loaded_with_their_settings(tmp_path):
    searched = {"name": "pure_svd", "search": {"space": {"dim": [2, 3, 4]}}, "params": {"dim": 2}}
    gridded = {"name": "ease", "search": False}
    folder = run(
        tmp_path,
        models=[searched, gridded],
        search={"trials": 3},
        grid={"penalty": [0.01, 30]},
        repeats=2,
        protocol={"task": "ranking", "split": "random", "refit": False, "candidates": "all"},
    )
    assert_own_lists(folder, repeat=1)
    chosen = json.loads(fit_of(folder, repeat=1).values["searched"])["dim"]
    assert harness.load_model(folder.path, "pure_svd", repeat=1).model.params.dim == chosen
    means = harness.load_results(folder.path).groupby("penalty")["val_full_ndcg@10"].mean()
    assert harness.load_model(folder.path, "ease").model.params.penalty == means.idxmax()
    for setting, penalty in enumerate([0.01, 30], start=1):
        assert_own_lists(folder, setting, params={"penalty": penalty})
    assert len(list((folder.path / "models").iterdir())) == 6  # and none of a candidate


def test_own_models_are_kept_or_say_why_not(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(OWN)
    folder = run(tmp_path, models=[f"mine.py:{name}" for name in ("Counts", "Locked", "Forgetful")])
    monkeypatch.chdir(folder.path)
    assert_own_lists(folder)
    assert "keep: [models] cannot save it" in fit_of(folder, 1).error
    with pytest.raises(InputError, match="does not give the scores"):
        harness.load_model(folder.path, "Forgetful")
    (tmp_path / "mine.py").write_text(OWN + "# a comment\n")
    assert_own_lists(folder)
    (tmp_path / "mine.py").write_text(OWN.replace("0.5", "0.7"))
    with pytest.raises(InputError, match="code of Counts has changed"):
        harness.load_model(folder.path, "Counts")


def test_own_pytorch_models_are_kept(tmp_path):
    examples = Path(__file__).parents[1] / "examples"
    names = [f"{examples}/stacked_model.py:Distance", f"{examples}/sequence_model.py:Glance"]
    folder = run(tmp_path, models=names, params={"epochs": 2}, resources={"compile": False})
    for setting in range(2):
        assert_own_lists(folder, setting)


def test_only_what_lacks_its_model_is_trained_again(tmp_path):
    folder = run(tmp_path, keep=[], repeats=3)
    before = harness.load_results(folder.path)
    with pytest.raises(InputError, match=r"Add keep: \[models\]"):
        harness.load_model(folder.path)
    run(tmp_path, repeats=3)
    same = ["fit_id", "ndcg@10", "full_ndcg@10"]
    pd.testing.assert_frame_equal(harness.load_results(folder.path)[same], before[same])
    assert pending(tmp_path).empty

    missing, damaged, _ = (folder.path / "models" / f"{n}.npz" for n in before["fit_id"])
    missing.unlink()
    content = bytearray(damaged.read_bytes())
    content[300] ^= 1
    damaged.write_bytes(content)
    assert pending(tmp_path)["repeat"].tolist() == [0, 1]
    with pytest.raises(InputError, match="missing or damaged"):
        harness.load_model(folder.path, repeat=1)
    run(tmp_path, repeats=3)
    assert_own_lists(folder, repeat=1)


def test_a_kill_between_the_two_files_leaves_no_mismatched_pair(tmp_path, monkeypatch):
    """The model learns something else each time, as a fit may in another stack."""
    (tmp_path / "mine.py").write_text(
        OWN.replace("item / 1000", "np.random.default_rng().random()")
    )
    folder = run(tmp_path, models=["mine.py:Counts"], keep=["models"])
    checksum = fit_of(folder).values[MODEL_CHECKSUM]

    def killed(self, result):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_fit", killed)
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, models=["mine.py:Counts"])
    assert fit_of(folder).values[MODEL_CHECKSUM] == checksum
    with pytest.raises(InputError, match="missing or damaged"):
        harness.load_model(folder.path)
    assert_own_lists(run(tmp_path, models=["mine.py:Counts"]))


def test_a_model_travels_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "PIECE_BYTES", 1000)
    sizes, receive = [], models.ModelFiles.receive
    monkeypatch.setattr(
        models.ModelFiles, "receive", lambda s, p: (sizes.append(len(p.content)), receive(s, p))
    )
    assert_own_lists(run(tmp_path, models=["ease"]))
    assert max(sizes) == 1000 < sum(sizes) / 10


def test_a_state_keeps_its_types_and_runs_no_code(tmp_path):
    shared, path = np.asfortranarray(np.arange(6.0).reshape(2, 3)), tmp_path / "state.npz"
    tensor = torch.arange(4).bfloat16().requires_grad_()
    large, keys = np.arange(20_000), dict.fromkeys(np.arange(500), (1, "a", None))
    state = [shared, shared, shared.copy("F"), large, tensor, csr_array(shared), keys]
    with path.open("wb") as file:
        write_state(file, state, {}, any_object=False)
    first, second, equal, long, found, matrix, plain = read_state(path, {}, any_object=False)
    assert first is second is not equal
    assert first.flags.f_contiguous
    assert (type(next(iter(plain))), found.dtype, plain) == (np.int64, torch.bfloat16, keys)
    with np.load(path) as archive:
        assert len(archive) == 2
    np.testing.assert_array_equal(long, large)
    np.testing.assert_array_equal(first, shared)
    np.testing.assert_array_equal(matrix.toarray(), shared)

    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(pickle.PicklingError, match="Touch"):
        write_state(io.BytesIO(), [Touch()], {}, any_object=False)
    np.savez(path, structure=np.frombuffer(pickle.dumps(Touch()), np.uint8))
    with pytest.raises(pickle.UnpicklingError, match="may hold only data"):
        read_state(path, {}, any_object=False)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def shop(tmp_path):
    """Item n has about 30 − n users. The user 007 has too few rows to be tested."""
    rows = [(f"u{u}", f"i{i}", (u + i) % 7) for u in range(30) for i in range(u + 3) if (u + i) % 3]
    rows = pd.DataFrame([*rows, ("007", "i1", 0)], columns=["user", "item", "time"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    titles = {"item": [f"i{i}" for i in range(32)], "title": [f"Film, no. {i}" for i in range(32)]}
    pd.DataFrame(titles).to_csv(tmp_path / "items.csv", index=False)
    entry = {
        "name": "shop",
        "interactions": "rows.csv",
        "items": {"path": "items.csv", "text": "title"},
    }
    return {"datasets": [entry], "protocol": {"task": "ranking", "candidates": "all"}}


def printed(capsys, *arguments):
    capsys.readouterr()
    assert main(list(map(str, arguments))) == 0
    return pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t", dtype={"user": str})


def test_the_command_gives_original_ids_and_titles(tmp_path, shop, capsys):
    folder = run(tmp_path, **shop)
    table = printed(capsys, folder.path, "--model", "popularity", "--user", "u9", "007", "-n", 3)
    assert list(table) == ["user", "rank", "item", "score", "title"]
    assert table["user"].tolist() == ["u9"] * 3 + ["007"] * 3
    assert table["title"].tolist() == [f"Film, no. {item[1:]}" for item in table["item"]]
    known = harness.load_split(folder.path).query("part != 'test'")
    assert table["score"].tolist() == known["item"].value_counts()[table["item"]].tolist()
    assert table.merge(known, on=["user", "item"]).empty

    for wrong, message in (
        (["--user", "7"], "no user '7'"),
        (["--model", "populrity"], "Did you mean 'popularity'"),
        (["--repeat", "-1"], "no repeat -1"),
        (["-n", "0"], "above 0"),
    ):
        assert main([str(folder.path), *wrong]) == 2
        assert message in capsys.readouterr().err
    with (tmp_path / "rows.csv").open("a") as file:
        file.write("u1,i30,3\n")
    with pytest.raises(InputError, match="data of shop have changed"):
        harness.load_model(folder.path)


def test_kept_lists_are_served_without_a_model_or_the_data(tmp_path, shop, capsys):
    folder = run(tmp_path, **shop)
    expected = printed(capsys, folder.path, "-n", 20).drop(columns="score")
    (tmp_path / "out").rename(tmp_path / "other")
    folder = run(tmp_path, **shop, keep=["lists"])
    assert not (folder.path / "models").exists()
    pd.testing.assert_frame_equal(printed(capsys, folder.path, "-n", 20), expected)
    with pytest.raises(InputError, match="was not tested"):
        harness.load_lists(folder.path).recommend("007")
    (tmp_path / "rows.csv").unlink()
    found = printed(capsys, folder.path, "-n", 20)
    pd.testing.assert_frame_equal(found, expected.drop(columns="title"))


def test_a_list_can_be_nearly_the_whole_of_a_large_catalogue(tmp_path):
    data = {"name": "synthetic", "generator": {"users": 30, "items": 4000, "interactions": 3000}}
    folder = run(tmp_path, datasets=[data], models=[{"name": "pure_svd", "params": {"dim": 4}}])
    model, items = harness.load_model(folder.path), folder.read_manifest().datasets[0].items
    user = model.users[0]
    found = model.recommend([user], n=10**6)
    known = harness.load_split(folder.path).query("part != 'test' and user == @user")
    assert found["item"].nunique() == len(found) == items - len(known) > 1024
    assert found["score"].is_monotonic_decreasing
