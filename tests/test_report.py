import subprocess
import sys

import numpy as np
import pytest
from pypdf import PdfReader

from harness import report
from harness.reports.estimates import compare
from harness.reports.figures import sweep_figure
from harness.reports.statistics import Bootstrap
from harness.reports.style import assign_looks
from tests.builders import run_without_ray, write_sweep

LABEL = "a_b & 50% $x$ #1"


@pytest.fixture
def run(tmp_path):
    models = [{"name": "gmf", "label": LABEL}, "popularity"]
    sweep = write_sweep(tmp_path, models=models, grid={"dim": [8, 16]}, params={"epochs": 1})
    return run_without_ray(sweep, tmp_path / "run")


def text_of(run):
    assert report.main([str(run.folder.path)]) == 0
    pages = PdfReader(run.folder.path / "report" / "report.pdf").pages
    return " ".join(" ".join(page.extract_text() for page in pages).split())


def test_the_report_names_its_data_and_keeps_labels_as_text(run):
    text = text_of(run)
    assert "synthetic data are generated" in text
    assert f"{LABEL}, dim 16" in text
    assert len(list((run.folder.path / "report").glob("*.png"))) == 2


def test_the_figure_draws_the_means_of_the_results(run):
    comparison = compare(run.folder, run.manifest, run.manifest.datasets[0])
    figure = sweep_figure(comparison, ["hr@10"], "dim", {}, assign_looks([LABEL, "popularity"]))
    curve, reference = figure.axes[0].lines
    results = run.preview()
    assert list(curve.get_xdata()) == [8, 16]
    assert list(curve.get_ydata()) == pytest.approx(results.groupby("dim")["hr@10"].mean().tolist())
    assert reference.get_ydata()[0] == pytest.approx(results["hr@10"][results["dim"].isna()].mean())


def test_an_unfinished_run_is_compared_on_the_repeats_that_all_finished(run):
    (run.folder.path / "fits" / f"{run.manifest.settings[0].fit_ids[0]}.parquet").unlink()
    comparison = compare(run.folder, run.manifest, run.manifest.datasets[0])
    second = run.preview().query("repeat == 1")
    assert comparison.table.query("metric == 'hr@10'")["mean"].tolist() == second["hr@10"].tolist()
    assert "5 of 6 fits finished; 1 missing" in text_of(run)


def test_a_new_report_drops_its_outdated_figures_and_keeps_the_users_files(run):
    text_of(run)
    (run.folder.path / "report" / "mine.png").touch()
    for path in (run.folder.path / "fits").iterdir():
        path.unlink()
    assert "nothing to compare" in text_of(run)
    assert [path.name for path in (run.folder.path / "report").glob("*.png")] == ["mine.png"]


def test_the_interval_does_not_shrink_with_repeats_of_the_same_users():
    users = np.random.default_rng(0).normal(size=400)
    estimate = Bootstrap(20, 400).estimate(np.tile(users, (20, 1)))
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * users.std() / 20, rel=0.07)


def test_reports_import_neither_torch_nor_ray(run):
    code = "import sys, harness.report as r; r.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, str(run.folder.path)]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "matplotlib" in modules
    assert not {"torch", "ray"} & set(modules)


def test_a_folder_that_is_no_run_is_bad_input(tmp_path, capsys):
    assert report.main([str(tmp_path)]) == 2
    assert "not a run folder" in capsys.readouterr().err
