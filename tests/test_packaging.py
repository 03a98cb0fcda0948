"""The package as users install it: outside the checkout, beside a `models/` folder of their own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest
from pypdf import PdfReader

from harness.config.datasets import Generator
from harness.data.synthetic import generate
from tests.builders import TINY, write_sweep

ROOT = Path(__file__).parent.parent


def call(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([str(part) for part in command], check=True, env=environment, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(source, tmp_path):
    project = tmp_path / "project"
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "runs", "scratch")
    shutil.copytree(ROOT, project, symlinks=True, ignore=unwanted)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, project)
        (target,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", project, "-c", "user.name=test", "-c", "user.email=test@example.org"]
        for step in ["init", "-q"], ["add", "."], ["commit", "-qm", "Test", "--no-gpg-sign"]:
            call(*git, *step)
        target = f"git+{project.as_uri()}"

    # A new environment that borrows this one's libraries, but not its editable install.
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    python = home / "bin" / "python"
    call(python, "-m", "pip", "install", "-qI", "--no-deps", "--no-build-isolation", target)
    shipped = {p.relative_to(site) for p in (site / "harness").rglob("*.*") if p.suffix != ".pyc"}
    assert shipped == {
        Path(folder, name).relative_to(project)
        for folder, _, names in os.walk(project / "harness", followlinks=True)
        for name in names
    }
    shutil.rmtree(project)

    work = tmp_path / "work"
    for decoy in ("models", "baselines", "reports"):
        (work / decoy).mkdir(parents=True)
        (work / decoy / "__init__.py").write_text("raise SystemExit('the decoy was imported')")
    # One of the two runs the whole demo, and holds it to what the README says of it.
    short = ["--set", "params.epochs=1", "--set", "repeats=1"] if source == "git" else []
    call(python, "-m", "harness.run", "depth", "--demo", *short, cwd=work)

    assert (work / "runs/depth-demo/report/report.pdf").exists()
    results = pd.read_parquet(work / "runs/depth-demo/results.parquet")
    means = results.groupby(["model", "depth"], dropna=False)["hr@10"].mean()
    assert len(means) == 18
    if not short:
        assert (means.drop("popularity") > means["popularity"].item() + 0.10).all()
        assert (means["ifdnamf"] > means["gmf_mlp"]).all()
    else:
        try_an_idea(python, work)


NOTEBOOK = """
import pathlib, harness
first = harness.run_sweep("study.yaml", report=False)
idea = pathlib.Path("idea.py")
idea.write_text(idea.read_text().replace("1e-9", "1e-8"))
second = harness.run_sweep("study.yaml")
assert (first["fit_id"] == second["fit_id"]).tolist() == [False, True, True, True]
"""


def try_an_idea(python, work):
    """A new model on a new CSV against tuned baselines, run twice in one process."""
    shutil.copy(ROOT / "examples" / "plain_model.py", work / "idea.py")
    generate(Generator(**TINY)).interactions.to_csv(work / "orders.csv", index=False)
    write_sweep(
        work,
        datasets=[{"name": "shop", "interactions": "orders.csv"}],
        models=["idea.py:Neighbours", "gmf", "ease", "popularity"],
        params={"epochs": 2},
        search={"trials": 4, "batch": 2},
        repeats=1,
    )
    call(python, "-c", NOTEBOOK, cwd=work)
    page = PdfReader(work / "runs/study/report/report.pdf").pages[0].extract_text()
    for row in ("Neighbours tuned", "gmf tuned", "ease tuned", "popularity default"):
        assert row in " ".join(page.split())
