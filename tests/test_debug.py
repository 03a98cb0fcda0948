"""`--debug`, and the executor that runs trials in this process."""

import sys

import pandas as pd
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import harness
from harness import run
from harness.cluster import session
from tests.builders import run_without_ray, write_sweep

MODEL = """
import numpy as np, threadpoolctl, torch
from harness.contract import PlainModel

class Idea(PlainModel):
    def fit(self, train):
        {}

    def score(self, users, items):
        return users * 0.0 + items

    def parameter_count(self):
        return 0
"""


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    monkeypatch.delattr(session, "run_on_ray")


def sweep_with(folder, line):
    (folder / "idea.py").write_text(MODEL.format(line))
    return write_sweep(folder, models=["idea.py:Idea"], repeats=3)


def debug(sweep, out, *options):
    return run.main([str(sweep), "--debug", "--no-report", "--out", str(out), *options])


def test_one_repeat_prints_and_trains_again_each_time(tmp_path, capsys):
    sweep = sweep_with(tmp_path, "print('fitting')")
    for _ in range(2):
        assert debug(sweep, tmp_path / "run") == 0
        assert capsys.readouterr().out.count("fitting") == 1
    assert harness.load_results(tmp_path / "run")["repeat"].tolist() == [0]
    assert debug(sweep, tmp_path / "run", "--set", "repeats=2") == 0
    assert capsys.readouterr().out.count("fitting") == 2


def test_a_failure_shows_its_traceback(tmp_path, capsys):
    assert debug(sweep_with(tmp_path, "np.ones(2) @ np.ones(3)"), tmp_path / "run") == 1
    messages = capsys.readouterr().err
    assert 'idea.py", line 7, in fit\n    np.ones(2) @ np.ones(3)' in messages


def test_a_breakpoint_sees_the_model_s_variables_and_quitting_ends_the_run(
    tmp_path, capsys, monkeypatch
):
    sweep = sweep_with(tmp_path, "raise __import__('bdb').BdbQuit if breakpoint() else ValueError")
    seen = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: seen.append(set(sys._getframe(1).f_locals)) or True
    )
    assert debug(sweep, tmp_path / "run") == 130
    assert seen == [{"self", "train"}]


def test_debug_results_and_real_ones_stay_apart(tmp_path, capsys):
    sweep, out = sweep_with(tmp_path, "print('fitting')"), tmp_path / "run"
    assert debug(sweep, out) == 0
    run_without_ray(sweep, out)
    assert capsys.readouterr().out.count("fitting") == 1 + 3

    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert debug(sweep, out) == 0
    assert {path: path.read_bytes() for path in before} == before
    real, debugged = harness.load_results(out), harness.load_results(out / "debug")
    columns = ["fit_id", "ndcg@10"]
    pd.testing.assert_frame_equal(debugged[columns], real[columns][:1])


def test_a_model_gets_one_thread_and_the_caller_keeps_its_own(tmp_path, capsys):
    pools = "{pool['num_threads'] for pool in threadpoolctl.threadpool_info()}"
    sweep = sweep_with(tmp_path, f"print(torch.get_num_threads(), {pools})")
    with threadpool_limits(2):
        torch.set_num_threads(2)
        before = threadpool_info()
        try:
            run_without_ray(sweep, tmp_path / "run", {"repeats": 1})
            assert (torch.get_num_threads(), threadpool_info()[: len(before)]) == (2, before)
        finally:
            torch.set_num_threads(1)
    assert sys.float_info.min / 2 > 0
    assert capsys.readouterr().out == "1 {1}\n"
