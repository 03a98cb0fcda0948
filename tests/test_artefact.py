"""The artefact runs elsewhere to the same figures, and has no rows and no local paths."""

import io
import shutil
import zipfile
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
import yaml
from pypdf import PdfReader

import harness
from harness.cli.export import main
from tests.builders import run_without_ray, write_sweep

MODEL = """
import numpy as np
import psutil
from harness.contract import PlainModel
from weighting import weigh


class Weighted(PlainModel):
    class Params(PlainModel.Params):
        power: float = 1
        table: str = ""

    def fit(self, train):
        self.counts = weigh(np.bincount(train.item, minlength=len(self.schema.items)), self.params)

    def score(self, users, items):
        return self.counts[items]

    def parameter_count(self):
        return len(self.counts)


class Broken(Weighted):
    def fit(self, train):
        open(__file__ + " is/not there")
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its code lies beside the sweep's folder, and one of its data sets further away."""
    root = tmp_path_factory.mktemp("private place")
    for name in ("paper/data", "src", "vault"):
        (root / name).mkdir(parents=True)
    rng = np.random.default_rng(0)
    pairs = [
        (f"secret{u}", f"ware{i}") for u in range(40) for i in rng.choice(30, 6, replace=False)
    ]
    rows = pd.DataFrame(pairs, columns=["user", "item"])
    rows.to_csv(root / "paper/data/rows.csv", index=False)
    with zipfile.ZipFile(root / "vault/shop.zip", "w") as archive:
        archive.writestr("items.csv", "item,kind\nware1,a\nware2,b\n")
    (root / "src/mine.py").write_text(MODEL)
    (root / "src/weighting.py").write_text(
        "def weigh(counts, p): return (counts + 1.0) ** p.power\n"
    )
    (root / "src/unrelated.py").write_text("")
    (root / "paper/reach.py").write_text("def reach(ranks, k): return ranks[0] <= 2 * k\n")
    items = {"path": str(root / "vault/shop.zip/items.csv"), "categorical": "kind"}
    weighted = {"name": "../src/mine.py:Weighted", "params": {"table": str(root / "vault/t.npy")}}
    keys = {
        "protocol": {"task": "ranking", "candidates": "all", "metrics": ["ndcg", "reach.py:reach"]},
        "datasets": [
            {"name": "shop", "interactions": "data/rows.csv", "items": items},
            {"name": "absent", "interactions": str(root / "vault/no.csv"), "optional": True},
        ],
        "models": [
            weighted | {"search": {"space": {"power": [1, -1]}}},
            f"{root}/src/mine.py:Broken",
        ],
        "search": {"trials": 2},
        "keep": ["lists"],
        "repeats": 1,
    }
    run_without_ray(write_sweep(root / "paper", **keys), root / "out")
    lists = harness.load_lists(root / "out", "Weighted")
    lists.recommend(lists.users, 10).to_csv(root / "vault/shop-0.csv")
    keys["models"].append(
        {"name": "outside", "params": {"lists": "../vault/{dataset}-{repeat}.csv"}}
    )
    sweep = write_sweep(root / "paper", **keys)
    run_without_ray(sweep, root / "out", {"datasets.0.interactions": root / "paper/data/rows.csv"})
    return root


@pytest.fixture(scope="module")
def files(study):
    assert main([str(study / "out"), "--artefact", str(study / "artefact.zip")]) == 0
    with zipfile.ZipFile(study / "artefact.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def text_of(name, content):
    if name.endswith(".pdf"):
        reader = PdfReader(io.BytesIO(content))
        return f"{reader.metadata}" + "".join(page.extract_text() for page in reader.pages)
    if name.endswith(".parquet"):
        return pd.read_parquet(io.BytesIO(content)).to_csv()
    return content.decode(errors="replace")


def test_it_has_no_rows_and_no_local_paths(study, files):
    assert "private place" in harness.load_results(study / "out")["error"].dropna().iloc[0]
    for name, content in files.items():
        text = name + text_of(name, content)
        hidden = ["private", "vault", study.parent.name] + ["secret"] * ("lists/" not in name)
        assert not [word for word in hidden if word in text], name
    assert "No such file" in text_of(".pdf", files["results/report/report.pdf"])


def test_it_has_the_own_code_and_pins_what_that_imports(files):
    assert {name for name in files if name.endswith(".py")} == {
        "code/mine.py",
        "code/weighting.py",
        "reach.py",
    }
    pins = files["requirements.txt"].decode().splitlines()
    assert {f"{name}=={version(name)}" for name in ("psutil", "numpy", "optuna")} <= set(pins)
    assert f"recharness=={harness.__version__}" in pins
    assert yaml.safe_load(files["sweep.yaml"])["protocol"].keys() == {
        "task",
        "candidates",
        "metrics",
    }
    assert "Put `data/rows.csv`, `shop.zip/items.csv` in this folder" in files["README.md"].decode()


def test_unpacked_beside_the_data_it_gives_the_same_figures(study, files, tmp_path):
    shutil.unpack_archive(study / "artefact.zip", tmp_path)
    shutil.copytree(study / "paper/data", tmp_path / "data")
    shutil.copy(study / "vault/shop.zip", tmp_path)
    hidden = study.rename(study.with_name("hidden"))
    try:
        run_without_ray(tmp_path / "sweep.yaml", tmp_path / "rerun")
    finally:
        hidden.rename(study)
    wanted = ["model", "model_name", "status", "power", "table", "full_ndcg@10", "full_reach@10"]
    found = harness.load_results(tmp_path / "rerun")[wanted]
    assert found["status"].tolist() == ["ok", "failed", "ok"]
    pd.testing.assert_frame_equal(
        found, pd.read_parquet(tmp_path / "results/results.parquet")[wanted]
    )


@pytest.mark.parametrize(
    ("name", "addition", "message"),
    [
        ("src/weighting.py", "EDITED = True\n", "code of Weighted has changed"),
        (
            "src/weighting.py",
            "# from {study}/vault\n",
            "weighting.py, line 2, names the local folder",
        ),
        ("vault/shop-0.csv", "\n", "shop-0.csv has changed since the run"),
    ],
)
def test_files_that_it_cannot_vouch_for_are_refused(name, addition, message, study, capsys):
    before = (study / name).read_text()
    (study / name).write_text(before + addition.format(study=study))
    try:
        assert main([str(study / "out"), "--artefact", str(study / "other.zip")]) == 2
    finally:
        (study / name).write_text(before)
    assert message in capsys.readouterr().err
    assert not (study / "other.zip").exists()
