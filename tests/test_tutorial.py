"""The tutorial's own code, on made-up files of its layout and with a smaller budget."""

import re
import shlex
import shutil
import subprocess
import zipfile
from importlib import import_module
from pathlib import Path

import pytest
from pypdf import PdfReader

from harness.config.datasets import Generator
from harness.data.synthetic import generate
from harness.planning.own_models import forget_own_models
from harness.running import run
from harness.running.executors import InProcess

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
SMALLER = ["--set", "search.trials=2", "--set", "params.epochs=3", "--set", "repeats=1"]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "OnRay", lambda *_: InProcess())
    Path("ml-latest-small").mkdir()
    for seed, name in enumerate(["ml-latest-small/ratings.csv", "second.csv"]):
        rows = generate(Generator(users=60, items=50, interactions=900, seed=seed)).interactions
        rows.columns = ["userId", "movieId", "rating", "timestamp"]
        rows.to_csv(name, index=False)
    sweep = blocks("yaml")[0].replace("- ml-100k", "- {name: ml-100k, interactions: second.csv}")
    Path("study.yaml").write_text(sweep)
    Path("idea.py").write_text(blocks("python")[0])
    Path("paper.tex").write_text(blocks("latex")[0])
    yield
    forget_own_models()


def test_the_tutorial_leads_to_the_main_table(folder, capsys):
    for line in "".join(blocks("sh")).splitlines():
        _, _, module, *arguments = shlex.split(line)
        arguments += SMALLER * (module == "harness.run") + ["--no-report"] * ("--debug" in line)
        assert import_module(module).main(arguments) == 0, line
    assert "42\t10\t" in capsys.readouterr().out
    exec(blocks("python")[1], names := {})
    assert len(names["results"].dropna(subset=["full_recall@50", "full_coverage@10"])) == 10
    assert any(name.endswith("idea.py") for name in zipfile.ZipFile("study.zip").namelist())
    table = Path("runs/study/report/tables/main.tex").read_text()
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "paper"], check=True, capture_output=True)
        table = "".join(page.extract_text() for page in PdfReader("paper.pdf").pages)
    assert all(word in table for word in ("Idea", "itemknn", "MRR@10", "ml-100k"))
