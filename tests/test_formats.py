"""Run folders as each release wrote them. Never write those folders again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pypdf import PdfReader

import harness
from harness.errors import InputError
from harness.reports.build import build_report
from harness.store.folder import RunFolder
from harness.store.result import FORMAT_VERSION


def opened(name, tmp_path):
    folder = RunFolder(shutil.copytree(Path(__file__).parent / name, tmp_path / "run"))
    return folder, pd.read_parquet(folder.path / "results.parquet")


def files(folder):
    return {path: path.read_bytes() for path in folder.path.glob("f*s/*")}


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_folder_of_each_format_opens_whole(version, tmp_path):
    folder, written = opened(f"format_{version}", tmp_path)
    before = files(folder)
    assert set(written["status"]) == {"ok", "failed"}
    found = harness.load_results(folder.path, ["full_mrr@50"])
    pd.testing.assert_frame_equal(found[written.columns], written)
    assert (found["full_mrr@50"] > 0).tolist() == (found["status"] == "ok").tolist()
    assert "ifdnamf" in PdfReader(build_report(folder)).pages[0].extract_text()
    assert files(folder) == before


def test_format_1s_hr_with_several_test_items_is_capped_recall(tmp_path):
    folder, written = opened("format_1_several", tmp_path)
    written.columns = written.columns.str.replace("hr@", "capped_recall@")
    found = harness.load_results(folder.path, ["hr@2"])
    pd.testing.assert_frame_equal(found[written.columns], written)
    assert (found["hr@2"] > found["capped_recall@2"]).all()
    assert "Capped recall@2" in PdfReader(build_report(folder)).pages[0].extract_text()
    with pytest.raises(InputError, match="since format 2"):
        harness.load_results(folder.path, ["full_coverage@10"])
