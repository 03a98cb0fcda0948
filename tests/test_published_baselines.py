"""The shipped sweeps give the published figures that take seconds."""

import pytest

import harness
from harness.reports.tolerances import published_verdicts
from tests.builders import run_without_ray


def run(real_data, archive, sweep, out, overrides):
    if not (real_data / archive).exists():
        pytest.skip(f"there is no {archive} in {real_data}")
    folder = run_without_ray(sweep, out, overrides).folder
    return published_verdicts(folder), harness.load_results(out).set_index("model")


def test_on_the_split_of_he_et_al(real_data, tmp_path):
    verdicts, results = run(real_data, "ncf-ml-1m.zip", "reproduce", tmp_path, {})
    assert verdicts == ["Within tolerance: 7 of 7 rows."]
    assert results.loc["ease", ["full_hr@10", "full_ndcg@10"]].tolist() == pytest.approx(
        [0.1075, 0.0539], abs=0.0003
    )


def test_popularity_on_gowalla(real_data, tmp_path):
    only = {"models": ["popularity"]}
    _, results = run(real_data, "gowalla.zip", "reproduce_gowalla", tmp_path, only)
    found = results.loc["popularity", ["full_recall@20", "full_ndcg@20"]].tolist()
    assert found == pytest.approx([0.0416, 0.0317], abs=0.00005)
