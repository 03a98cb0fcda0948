"""What a run does to the files that are in its folder already."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness.errors import InputError
from harness.running.run import Run
from harness.store.report_files import write_report
from tests.builders import run_without_ray, write_sweep


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def first_run(tmp_path):
    """With a report's files and some of the user's."""
    sweep, out = write_sweep(tmp_path, models=["popularity"]), tmp_path / "run"
    sweep.write_text(f"# Why we ran this.\n{sweep.read_text()}")
    run_without_ray(sweep, out)
    write_report(out, {"report.pdf": b"old", "tables/main.tex": b"old"})
    for name in ("notes.txt", "report/tables/mine.tex", ".draft.partial", ".lock"):
        (out / name).write_text("mine")
    return sweep, out


def test_a_stray_lock_does_not_make_a_run_folder(tmp_path):
    (out := tmp_path / "mine").mkdir()
    for name in (".lock", ".recharness.lock", "manifest.json", "results.parquet"):
        (out / name).write_text('{"name": "an app"}')
    before = contents(out)
    with pytest.raises(InputError, match="holds other files"):
        run_without_ray(write_sweep(tmp_path), out)
    assert contents(out) == before


def test_another_sweep_loses_nothing_and_leaves_no_old_report(tmp_path):
    _, out = first_run(tmp_path)
    before = contents(out)
    run_without_ray(write_sweep(tmp_path, models=["popularity"], seed=1), out)
    after = contents(out)
    for name, content in before.items():
        assert content in (after.get(name), after.get(f"earlier/1/{name}")), name
    assert after["earlier/1/sweep.original.yaml"].startswith(b"# Why we ran this.")
    assert [name for name in after if name.startswith("report/")] == ["report/tables/mine.tex"]

    back = harness.run_sweep(out / "earlier" / "1" / "sweep.yaml", out=out, dry_run=True)
    assert back["status"].tolist() == ["ok", "ok"]


def test_a_report_stays_until_the_results_change(tmp_path):
    sweep, out = first_run(tmp_path)
    run_without_ray(sweep, out)
    assert (out / "report" / "report.pdf").exists()
    next(out.glob("fits/*")).unlink()
    run_without_ray(sweep, out)
    assert not (out / "report" / "report.pdf").exists()
    assert not (out / "earlier").exists()


def test_the_user_s_own_sweep_file_in_the_folder_is_left_alone(tmp_path):
    sweep, out = first_run(tmp_path)
    own = Path(shutil.copy(sweep, out / "sweep.yaml"))
    run_without_ray(own, out, {"repeats": 1})
    assert own.read_bytes() == sweep.read_bytes()
    assert "repeats: 1" in (out / "sweep.as-run.yaml").read_text()


def test_the_folder_s_sweep_gives_the_same_fits_from_anywhere(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("offset_model.py"), tmp_path / "idea.py")
    rows = [(user, item, (user + item) % 5 + 1) for user in range(9) for item in range(9)]
    pd.DataFrame(rows, columns=["user", "item", "rating"]).to_csv(tmp_path / "r.csv", index=False)
    sweep = write_sweep(
        tmp_path,
        protocol={"task": "rating"},
        datasets=[{"name": "mine", "interactions": "r.csv"}],
        models=["idea.py:Offset", {"name": "mean", "search": False}],
        search={"trials": 1, "space": {"offset": {"low": 1e-5, "high": 1, "log": True}}},
    )
    run = run_without_ray(sweep, tmp_path / "run", {"repeats": 1, "models.1.label": "1e3"})
    monkeypatch.chdir(run.folder.path)
    again = Run.prepare("sweep.yaml", ".", None, {}, False)
    assert again.manifest.settings == run.manifest.settings


def test_a_damaged_manifest_and_a_truncated_file_of_ids_are_mended(tmp_path):
    sweep, out = first_run(tmp_path)
    (ids,) = out.glob("ids/*")
    whole = ids.read_bytes()
    ids.write_bytes(whole[:100])
    (out / "manifest.json").write_text("{")
    run_without_ray(sweep, out)
    assert ids.read_bytes() == whole
    assert len(harness.load_results(out)) == 2
