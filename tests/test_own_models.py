import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import harness
from harness.engine.cpu.stack import CpuStack
from harness.engine.dropout import KeyedDropout, step_key
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.layout import Layout
from harness.engine.trainer import Trainer
from harness.errors import InputError
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job
from harness.planning.own_models import forget_own_models, own_code
from harness.planning.registry import find_model
from harness.testing import ModelContract
from tests.builders import (
    CPU,
    flat_weights,
    make_fit,
    run_without_ray,
    synthetic,
    train,
    write_sweep,
)

EXAMPLES = Path(__file__).parent.parent / "examples"
MODEL = """
from harness import contract
from harness.baselines.popularity import Popularity
from {helper} import POWER

class Mine(Popularity):
    class Params(contract.Params):
        power: float = POWER
"""


@pytest.fixture(autouse=True)
def clean_imports():
    yield
    forget_own_models()


class TestTheExamples(ModelContract):
    @pytest.fixture(params=["stacked_model.py:Distance", "plain_model.py:Neighbours"])
    def model(self, request):
        return find_model(request.param, folder=EXAMPLES)

    @pytest.fixture
    def params(self, model):
        return {"epochs": 3} if "epochs" in model.Params.model_fields else {}


def test_the_examples_are_short_and_beat_popularity(tmp_path):
    for path in EXAMPLES.glob("*_model.py"):
        assert len([line for line in path.read_text().splitlines() if line]) < 35
    run = run_without_ray(EXAMPLES / "own_models.yaml", tmp_path, {"repeats": 1}, demo=True)
    hits = run.preview().set_index("model")["hr@10"]
    assert (hits[["Distance", "Neighbours"]] > hits["popularity"] + 0.1).all()


@pytest.mark.parametrize("form", ["file", "module"])
def test_an_edit_to_a_model_or_what_it_imports_recomputes_only_its_fits(form, tmp_path):
    (code := tmp_path / "my_lab").mkdir()
    (code / "__init__.py").touch()
    (code / "unused.py").touch()
    (code / "my_constants.py").write_text("POWER = 1")
    (code / "mine.py").write_text(MODEL.format(helper="." * (form == "module") + "my_constants"))
    name = "my_lab/mine.py:Mine" if form == "file" else "my_lab.mine:Mine"
    sweep = write_sweep(tmp_path, models=[name, "popularity"], repeats=1)
    run_without_ray(sweep, tmp_path / "run")
    shipped = {"file": ["mine.py", "my_constants.py"]}
    shipped["module"] = [f"my_lab/{file}" for file in ["__init__.py", *shipped["file"]]]
    assert sorted(map(str, own_code())) == shipped[form]

    def plan():
        return harness.run_sweep(sweep, out=tmp_path / "run", dry_run=True)

    (code / "unused.py").write_text("x = 1")
    (code / "my_constants.py").write_text("POWER = 1  # a remark")
    assert plan()["status"].tolist() == ["ok", "ok"]
    (code / "mine.py").write_text((code / "mine.py").read_text() + "    cost = 2\n")
    assert plan()["status"].tolist() == ["pending", "ok"]
    (code / "my_constants.py").write_text("POWER = 2  # a remark")
    assert plan()[["model", "power"]].iloc[0].tolist() == ["Mine", 2]


def test_files_of_one_name_in_two_sweeps_do_not_mix(tmp_path):
    paths = list(sys.path)
    for shrink in (1, 2):
        (folder := tmp_path / str(shrink)).mkdir()
        source = (EXAMPLES / "plain_model.py").read_text().replace("= 10", f"= {shrink}")
        (folder / "idea.py").write_text(source)
        sweep = write_sweep(folder, models=["idea.py:Neighbours"])
        assert set(harness.run_sweep(sweep, out=folder / "run", dry_run=True)["shrink"]) == {shrink}
    forget_own_models()
    assert sys.path == paths


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Neighbours", "class Neighbors", "Did you mean 'Neighbors'"),
        ("(contract.PlainModel)", "", "subclasses PlainModel, StackedModel"),
        ("def fit", "def train", "still has to define fit"),
        ("import numpy", "import numpi", r"No module named 'numpi' \(.*idea\.py, line 3\)"),
        ("shrink: float", "shrink float", r"SyntaxError.*line 14"),
        (" = 10", "", "'shrink' needs a default"),
        ("shrink: float", "status: float", "name of a column"),
        ("(contract.Params)", "", "must subclass harness.contract.Params"),
    ],
)
def test_a_fault_in_the_file_is_named(old, new, message, tmp_path):
    (tmp_path / "idea.py").write_text((EXAMPLES / "plain_model.py").read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        harness.run_sweep(write_sweep(tmp_path, models=["idea.py:Neighbours"]), dry_run=True)


def test_a_file_that_is_absent_or_named_like_a_library_is_refused(tmp_path):
    sweep = write_sweep(tmp_path, models=["random.py:Neighbours"])
    with pytest.raises(InputError, match="there is no file"):
        harness.run_sweep(sweep, dry_run=True)
    shutil.copy(EXAMPLES / "plain_model.py", tmp_path / "random.py")
    with pytest.raises(InputError, match="Rename the file"):
        harness.run_sweep(sweep, dry_run=True)


def test_dropout_masks_have_their_rate_and_are_independent():
    def masks(seed, step):
        with KeyedDropout(step_key(torch.tensor(seed), torch.tensor(step))):
            return [nn.Dropout(0.25)(torch.ones(200, 200)).flatten() for _ in range(2)]

    drawn = torch.stack([*masks(1, 0), *masks(1, 1), *masks(2, 0)])
    assert drawn.unique().tolist() == pytest.approx([0, 4 / 3])
    np.testing.assert_allclose(drawn.mean(1), 1, atol=0.015)
    neighbours = torch.cat([drawn, drawn[:1].roll(1), drawn[:1].roll(200)])
    np.testing.assert_allclose(neighbours.corrcoef(), np.eye(8), atol=0.025)


def test_dropout_is_the_fits_own_and_the_same_on_both_steps():
    data, model = synthetic(), find_model("stacked_model.py:Distance", folder=EXAMPLES)
    fit, mate = (make_fit(data, model, r, dim=8, epochs=2, dropout=0.5) for r in (0, 1))
    alone = flat_weights(train(data, fit, width=2)[0])
    assert torch.equal(alone, flat_weights(train(data, mate, fit, width=2)[1]))
    without = train(data, make_fit(data, model, dim=8, epochs=2, dropout=0))[0]
    assert (alone - flat_weights(without)).abs().mean() > 1e-4
    for kind in (CpuStack, DeviceStack):
        job = make_job(fit, make_judge(fit, data))
        list(Trainer(kind(Layout(model, job.params, data.schema, CPU), False)).train([job]))
        torch.testing.assert_close(flat_weights(job), alone, rtol=0, atol=1e-5)


def test_a_parameter_of_another_type_than_its_namesake_still_reaches_parquet(tmp_path):
    source = (
        (EXAMPLES / "plain_model.py").read_text().replace("= 10", '= 10\n        dim: str = "all"')
    )
    (tmp_path / "idea.py").write_text(source)
    sweep = write_sweep(tmp_path, models=["idea.py:Neighbours", "gmf", "popularity"], repeats=1)
    harness.run_sweep(sweep, dry_run=True).to_parquet(tmp_path / "plan.parquet")
    assert pd.read_parquet(tmp_path / "plan.parquet")["dim"].dropna().tolist() == ["all", "40"]
