"""The files that the report writes, and users' text in them."""

import re
import shutil
import subprocess
import sys
from itertools import combinations

import pandas as pd
import pytest
from matplotlib.text import Text
from pypdf import PdfReader

from harness import report
from harness.reports import output
from harness.reports.build import build_report
from harness.reports.fonts import fonts_for
from tests.report_runs import make_run
from tests.report_samples import ODD_LABELS, SAMPLES


def text_of(path, pages=slice(None)):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages[pages]).split())


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A report built by the command, and the modules that the command imported."""
    root = tmp_path_factory.mktemp("odd")
    keys = SAMPLES["odd-labels"] | {"datasets": ["../模型 $#"], "protocol": {"full": False}}
    keys["report"] = {"focus": ODD_LABELS[0], "ablation": ODD_LABELS[:3], "anova": True}
    folder = make_run(root / "run", **keys, repeats=2)
    code = "import sys, harness.report as r; r.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, str(folder.path)]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    return folder.path / "report", modules


def test_reports_import_neither_torch_nor_ray(odd):
    assert "matplotlib" in odd[1]
    assert not {"torch", "ray"} & set(odd[1])


def test_each_figure_and_table_has_all_its_forms_inside_the_folder(odd):
    folder = odd[0]
    assert [path.name for path in folder.parent.parent.iterdir()] == ["run"]
    assert {path.name for path in folder.parent.iterdir()} == {"fits", "manifest.json", "report"}
    figures, tables = list(folder.glob("*.png")), list(folder.glob("tables/*.md"))
    assert (len(figures), len(tables)) == (6, 8)
    for paths, suffixes in (figures, [".pdf", ".csv"]), (tables, [".tex", ".csv"]):
        assert all(path.with_suffix(suffix).stat().st_size for path in paths for suffix in suffixes)


def test_a_figures_caption_is_beside_it_and_its_axis_says_what_was_sampled(odd):
    captions = (odd[0] / "captions.md").read_text("utf-8")
    for path in odd[0].glob("*.png"):
        drawn = text_of(path.with_suffix(".pdf"))
        assert "repeats" not in drawn
        assert "sampled, 99 negatives" in drawn
        assert re.search(rf"^\*\*{path.stem}:\*\* .* mean of 2 repeats", captions, re.MULTILINE)


@pytest.mark.parametrize("label", ODD_LABELS[:4])
def test_a_label_stays_text_in_the_pdf_and_the_figures(odd, label):
    if fonts_for(label).missing:
        pytest.skip(f"no installed font has {label}")
    assert f"{label} default" in text_of(odd[0] / "report.pdf", slice(3))
    assert f"{label} (default)" in text_of(odd[0] / "leaderboard.pdf")


def test_a_label_stays_text_in_csv_markdown_and_latex(odd):
    expected = {"'=1+1" if label == "=1+1" else label for label in ODD_LABELS}
    for path in "leaderboard.csv", "tables/leaderboard.csv":
        assert set(pd.read_csv(odd[0] / path)["model"]) == expected
    markdown, latex = (
        (odd[0] / f"tables/leaderboard.{suffix}").read_text("utf-8") for suffix in ("md", "tex")
    )
    assert r"| a\_b \& 50% \$x\$ \#1 |" in markdown
    assert r"a\_b \& 50\% \$x\$ \#1 &" in latex


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_the_latex_compiles(odd, engine, tmp_path):
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    command = [
        engine,
        "-interaction=nonstopmode",
        "-halt-on-error",
        f"-output-directory={tmp_path}",
    ]
    done = subprocess.run([*command, "all.tex"], cwd=odd[0] / "tables", capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert b"Overfull" not in done.stdout
    text = text_of(tmp_path / "all.pdf")
    assert "& 50% $x$ #1" in text
    assert "=1+1" in text


@pytest.mark.parametrize("sample", ["long-labels", "lists"])
def test_no_text_in_a_figure_is_cut_off_or_overlaps(tmp_path, monkeypatch, sample):
    drawn, checked = {}, []
    draw, save = Text.draw, output._chart_files

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text() and hasattr(renderer, "buffer_rgba"):
            drawn[text] = text.get_window_extent(renderer).padded(-1)

    def check(chart):
        drawn.clear()
        files = save(chart)
        for text, box in drawn.items():
            assert all(chart.figure.bbox.contains(*corner) for corner in box.corners()), text
        for a, b in combinations(drawn, 2):
            assert a.get_rotation() == 45 or not drawn[a].overlaps(drawn[b]), (chart.name, a, b)
        checked.append(len(drawn))
        return files

    monkeypatch.setattr(Text, "draw", record)
    monkeypatch.setattr(output, "_chart_files", check)
    build_report(make_run(tmp_path, **SAMPLES[sample], repeats=2))
    assert len(checked) >= 8
    assert min(checked) >= 8


def test_a_new_report_drops_its_outdated_files_and_keeps_the_users(odd, tmp_path):
    run = shutil.copytree(odd[0].parent, tmp_path / "run")
    (run / "report" / "mine.png").touch()
    shutil.rmtree(run / "fits")
    assert report.main([str(run)]) == 0
    assert "nothing to compare" in text_of(run / "report" / "report.pdf", slice(1))
    assert [path.name for path in run.glob("report/*.png")] == ["mine.png"]
    assert {path.stem for path in run.glob("report/tables/*.csv")} == {"datasets", "unfinished"}


def test_page_one_has_the_notices(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    folder = make_run(tmp_path, {"模": 0}, edit=lambda *_: None)
    manifest = folder.read_manifest()
    manifest.datasets[0].synthetic = True
    manifest.skipped_datasets["books"] = "It is absent."
    folder.write_manifest(manifest)
    text = text_of(build_report(folder), slice(1))
    assert "synthetic data are generated" in text
    assert "books was skipped. It is absent." in text
    assert "has U+6A21" in text


def test_a_folder_that_is_no_run_is_bad_input(tmp_path, capsys):
    assert report.main([str(tmp_path)]) == 2
    assert "not a run folder" in capsys.readouterr().err
