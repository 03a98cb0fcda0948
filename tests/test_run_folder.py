import json

import pytest

import harness
from harness.errors import InputError
from harness.store.folder import RunFolder
from tests.builders import run_without_ray, write_sweep


@pytest.fixture
def finished(tmp_path):
    sweep = write_sweep(tmp_path)
    return sweep, run_without_ray(sweep, tmp_path / "run").folder


def statuses(sweep, folder, **overrides):
    table = harness.run_sweep(sweep, out=folder.path, overrides=overrides, dry_run=True)
    return table["status"].value_counts().to_dict()


def test_results_have_a_row_per_fit_and_agree_with_the_evidence(finished):
    _, folder = finished
    results = harness.load_results(folder.path)
    assert results[["model", "repeat"]].to_numpy().tolist() == [
        [model, repeat] for model in ("gmf", "popularity") for repeat in (0, 1)
    ]
    gmf = results.iloc[0]
    assert (gmf["dim"], gmf["parameter_count"], gmf["device"]) == (8, (60 + 50) * 8 + 9, "cpu")
    arrays = folder.read_fit(gmf["fit_id"]).arrays
    assert gmf["hr@10"] == (arrays["evidence.rank"] <= 10).mean()
    assert gmf["val_ndcg@10"] == arrays["curve.validation"].max()
    assert results["dim"].isna().tolist() == [False, False, True, True]


def test_only_missing_fits_are_pending(finished):
    assert statuses(*finished) == {"ok": 4}
    assert statuses(*finished, repeats=3) == {"ok": 4, "pending": 2}
    assert statuses(*finished, seed=1) == {"pending": 4}


@pytest.mark.parametrize("damage", ["cut", "flip", "swap"])
def test_a_damaged_fit_counts_as_missing(finished, damage):
    path, other, *_ = (finished[1].path / "fits").iterdir()
    content = bytearray(path.read_bytes())
    content[45] ^= 1  # inside the first page
    damaged = {"cut": content[:900], "flip": content, "swap": other.read_bytes()}
    path.write_bytes(damaged[damage])
    assert statuses(*finished) == {"ok": 3, "pending": 1}


def test_two_runs_cannot_write_one_folder(finished):
    sweep, folder = finished
    with RunFolder(folder.path).writing(), pytest.raises(InputError, match="Another run"):
        harness.run_sweep(sweep, out=folder.path)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    sweep = write_sweep(tmp_path)
    (tmp_path / "manifest.json").write_text('{"name": "an app"}')
    with pytest.raises(InputError, match="holds other files"):
        harness.run_sweep(sweep, out=tmp_path)
    assert (tmp_path / "manifest.json").read_text() == '{"name": "an app"}'


def test_a_newer_format_is_refused(finished):
    sweep, folder = finished
    folder.manifest_path.write_text(json.dumps({"format_version": 99}))
    for use in lambda: harness.load_results(folder.path), lambda: statuses(sweep, folder):
        with pytest.raises(InputError, match="newer recharness"):
            use()
