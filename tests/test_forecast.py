"""The time left during a run, and the time and memory that --dry-run expects."""

import re
from dataclasses import replace

import pytest

from harness import run
from harness.planning.costs import Evaluation
from harness.planning.fits import Fit
from harness.planning.forecast import Forecast
from harness.running.run import Run
from harness.system import allotment
from tests.builders import make_fit, run_without_ray, synthetic, write_sweep

TWO_CORES = {"cpu": 2, "cuda": 0}
COSTLY = """
from harness.baselines.popularity import Popularity

class Costly(Popularity):
    pair_cost = classmethod(lambda *_: 1e6)
    memory = classmethod(lambda *_: 3e9)
"""


def fits_of(model, count, **costs):
    recipe = replace(make_fit(synthetic(), model).recipe, **costs)
    return [Fit(recipe, repeat) for repeat in range(count)], recipe.expected_rows


def test_the_forecast_follows_the_measured_pace_and_length():
    fits, rows = fits_of("gmf", 10)
    forecast = Forecast(fits)
    assert forecast.seconds_left(TWO_CORES, 0) == pytest.approx(5 * fits[0].recipe.expected_seconds)
    forecast.advance(fits[0], 50, rows // 2, 50)
    assert forecast.seconds_left(TWO_CORES, 50) == pytest.approx(950 / 2)
    forecast.finish(
        fits[0], {"train_rows": rows // 2, "train_seconds": 40, "validation_seconds": 10}
    )
    assert forecast.seconds_left(TWO_CORES, 50) == pytest.approx(9 * 50 / 2)


def test_the_forecast_counts_what_a_fit_is_known_to_need_beyond_the_guess():
    (fit,), rows = fits_of("gmf", 1)
    (forecast := Forecast([fit])).advance(fit, 50, rows, 50, fewest_rows=3 * rows)
    assert forecast.seconds_left(TWO_CORES, 50) == pytest.approx(100)


def test_a_long_test_is_forecast_from_the_share_that_is_done():
    fits, rows = fits_of("popularity", 3, evaluation=Evaluation(test=30))
    forecast = Forecast(fits)
    forecast.advance(fits[0], 1, rows, 1, tested=0)
    forecast.advance(fits[0], 181, rows, 1, tested=0.1)
    assert forecast.seconds_left({"cpu": 1, "cuda": 0}, 181) == pytest.approx(1620 + 2 * 1801, 1e-3)


def test_a_silent_model_s_forecast_grows_with_its_silence():
    fits, _ = fits_of("popularity", 5)
    (forecast := Forecast(fits)).advance(fits[0], 0, 0, 0)
    assert forecast.seconds_left(TWO_CORES, 0) < 1
    assert forecast.seconds_left(TWO_CORES, 100) > 4 * 100 / 2


def costly_sweep(folder, **keys):
    (folder / "costly.py").write_text(COSTLY)
    return write_sweep(folder, models=["costly.py:Costly"], protocol={"task": "ranking"}, **keys)


def test_the_dry_run_counts_pairs_samples_and_candidates(tmp_path):
    sweep = costly_sweep(tmp_path)

    def share(**overrides):
        changes = {"protocol.candidates": "all"} | overrides
        (found,) = Run.prepare(sweep, tmp_path / "run", None, changes, False).outlook().shares
        return found

    assert share().parts["test"] == pytest.approx(2 * 60 * 50, rel=1e-3)
    assert share(**{"protocol.test_users": 6}).parts["test"] == pytest.approx(2 * 6 * 50, rel=1e-3)
    few, many = (share(models=["gmf"], search={"trials": n}) for n in (5, 10))
    assert (few.fits, few.candidates, many.candidates) == (2, 10, 20)
    assert many.parts["validation"] / few.parts["validation"] > 1.7


def test_the_dry_run_says_what_would_cut_time_and_memory(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(allotment, "cores", lambda: 8)
    monkeypatch.setattr(allotment, "memory", lambda: 8e9)
    arguments = [str(costly_sweep(tmp_path, repeats=4)), "--out", str(tmp_path / "run")]
    assert run.main([*arguments, "--dry-run", "--set", "protocol.candidates=all"]) == 0
    output = capsys.readouterr().out
    assert re.search(r"Costly +synthetic +4 +3\.3 h of a core +100% +3\.7 GB", output)
    assert "the memory here holds only 2 at a time" in output
    assert "Expected time: about 1.7 h" in output
    assert "Testing is 100% of the work. protocol.test_users" in output


def test_finished_work_is_not_expected_again(tmp_path):
    finished = run_without_ray(write_sweep(tmp_path, models=["popularity"]), tmp_path / "run")
    assert (finished.outlook().shares, finished.outlook().seconds) == ([], 0)
