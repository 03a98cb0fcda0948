"""Fits and candidates whose process exits, crashes or hangs."""

import signal
from pathlib import Path

import pandas as pd
import pytest

import harness
from harness import run
from harness.cluster.losses import Loss
from harness.errors import FitError
from harness.fitting import trial
from harness.fitting.mishaps import mishap
from tests.builders import run_without_ray, write_sweep

CARELESS = """
import os, sys, time
from harness.contract import Params, PlainModel

class Careless(PlainModel):
    task = "rating"

    class Params(Params):
        way: str = ""

    def fit(self, train):
        if self.params.way == "sys.exit":
            sys.exit(4)
        if self.params.way == "hang":
            time.sleep(1000)
        if self.params.way == "exit once" and not os.path.exists(__file__ + ".exited"):
            open(__file__ + ".exited", "w").close()
            os._exit(3)

    def score(self, users, items):
        return users * 0.0 + items

    def parameter_count(self):
        return 0
"""


def test_a_fit_that_exits_is_run_again_and_one_that_hangs_is_ended(tmp_path, capsys):
    (tmp_path / "careless.py").write_text(CARELESS)
    sweep = write_sweep(
        tmp_path,
        protocol={"task": "rating"},
        models=["careless.py:Careless"],
        grid={"way": ["sys.exit", "hang", "exit once"]},
        repeats=1,
        resources={"cpus": 1, "fit_minutes": 0.1},
    )
    assert run.main([str(sweep), "--out", str(tmp_path / "run"), "--no-report"]) == 1
    results = harness.load_results(tmp_path / "run")
    assert results["error"].fillna("").tolist() == [
        "SystemExit: 4 (careless.py, line 13)",
        "it ran for longer than resources.fit_minutes, which is 0.1 (careless.py, line 15)",
        "",
    ]
    lines = capsys.readouterr().out.splitlines()
    paths = [line.partition("Full traceback: ")[2] for line in lines if "Full traceback" in line]
    assert ['careless.py", line 1' in Path(path).read_text() for path in paths] == [True, True]


def test_the_cause_of_a_death_is_named():
    assert "exited with status 3" in Loss.of_process(3, "", None).cause
    assert "SIGKILL, which the system sends" in Loss.of_process(-signal.SIGKILL, "", None).cause
    stack = "Traceback (most recent call last):\n  ...\nImportError: no torch\n"
    assert Loss.of_process(1, stack, None).cause.endswith("ImportError: no torch")


@pytest.mark.parametrize("cause", ["a lost worker", "too little memory"])
def test_a_lost_candidate_is_not_spent_and_cannot_change_the_winner(tmp_path, cause):
    model = str(Path(__file__).with_name("offset_model.py:Offset"))
    keys = {"protocol": {"task": "rating"}, "search": {"trials": 6, "batch": 3}, "repeats": 1}
    sweep = write_sweep(tmp_path, models=[model], **keys)
    calm = run_without_ray(sweep, tmp_path / "calm").preview()
    candidates = pd.read_parquet(tmp_path / "calm" / "candidates.parquet")
    (winner,) = candidates["candidate_id"][candidates["chosen"]]
    events = trial._events

    def unlucky(cohort, *others):
        if cohort.fits[0].id != winner:
            return events(cohort, *others)
        if cause == "too little memory":
            raise MemoryError(cause)
        return [mishap(cohort.fits[0], FitError(cause))]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trial, "_events", unlucky)
        run_without_ray(sweep, tmp_path / "run")
    (error,) = harness.load_results(tmp_path / "run")["error"]
    assert error.startswith("its search lacks the candidate idle=")
    assert cause in error
    again = run_without_ray(sweep, tmp_path / "run").preview()
    pd.testing.assert_frame_equal(again[["searched", "rmse"]], calm[["searched", "rmse"]])
