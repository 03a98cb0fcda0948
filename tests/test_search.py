import json
from collections import Counter
from math import log10
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import harness
from harness.cluster import session
from harness.contract import Range
from harness.fitting.trial import run_trial
from harness.planning.trials import Node
from harness.protocol.rating import RatingJudge
from harness.protocol.stopping import is_hopeless, median_floor
from harness.search.sampler import Observation, importances, propose
from harness.store.result import FitResult
from tests.builders import write_sweep

OFFSET = {"name": str(Path(__file__).with_name("offset_model.py:Offset")), "label": "offset"}


class Cluster:
    """Stands in for Ray. It delivers each result twice, as a retried trial may."""

    def __init__(self):
        self.trained, self.cohorts, self.backwards, self.killed_after = [], [], False, None

    def __call__(self, scheduler, datasets, *_):
        while not scheduler.finished:
            trials = list(iter(lambda: scheduler.next_trial([Node(1 + self.backwards)]), None))
            self.cohorts += [cohort for trial in trials for cohort in trial.cohorts]
            events = [event for trial in trials for event in run_trial(trial, datasets)]
            for event in events[:: -1 if self.backwards else 1]:
                if isinstance(event, FitResult):
                    if len(self.trained) == self.killed_after:
                        raise KeyboardInterrupt
                    self.trained.append(event.fit_id)
                    yield event
                yield event
            for trial in trials:
                scheduler.ended(trial)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(session, "run_on_ray", cluster := Cluster())
    return cluster


def run(folder, out="run", report=False, **keys):
    rating = {"protocol": {"task": "rating"}, "models": [OFFSET]}
    sweep = write_sweep(folder, **rating | {"search": {"trials": 12, "batch": 4}} | keys)
    results = harness.run_sweep(sweep, out=folder / out, report=report)
    return results, pd.read_parquet(folder / out / "candidates.parquet")


def untimed(table):
    return table.drop(columns=[name for name in table if name.endswith("_seconds")])


def test_each_repeat_tests_its_own_best_candidate_and_nothing_else(cluster, tmp_path, monkeypatch):
    tested, test = [], RatingJudge.test
    monkeypatch.setattr(RatingJudge, "test", lambda *args: tested.append(1) or test(*args))
    results, candidates = run(tmp_path)
    assert len(tested) == len(results) == 2
    assert candidates["number"].tolist() == [*range(12)] * 2
    assert candidates.query("number == 0")["offset"].tolist() == [1.2, 1.2]
    best = candidates.loc[candidates.groupby("repeat")["val_rmse"].idxmin()]
    assert best.index.tolist() == candidates.index[candidates["chosen"]].tolist()
    for name in ("offset", "idle", "val_rmse"):
        assert results[name].tolist() == best[name].tolist()
    assert results["offset"].nunique() == 2
    assert results["offset"].abs().max() < 0.5
    rows = candidates.groupby("status")["train_rows"].max()
    assert rows["pruned"] == rows["ok"] / 2


def test_neither_the_order_of_results_nor_a_kill_changes_a_search(cluster, tmp_path):
    calm = run(tmp_path, "calm")
    assert "failed" in set(calm[1]["status"])
    expected, cluster.trained = Counter(cluster.trained), []
    cluster.backwards = True
    for cluster.killed_after in (6, 19):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path)
        assert len(pd.read_parquet(tmp_path / "run" / "candidates.parquet")) >= cluster.killed_after
    cluster.killed_after = None
    for found, wanted in zip(run(tmp_path), calm, strict=True):
        pd.testing.assert_frame_equal(untimed(found), untimed(wanted))
    assert Counter(cluster.trained) == expected
    assert set(expected.values()) == {1}


def test_a_larger_budget_trains_only_the_new_candidates(cluster, tmp_path):
    _, before = run(tmp_path, repeats=1, search={"trials": 6, "batch": 4})
    cluster.trained.clear()
    results, after = run(tmp_path, repeats=1)
    assert after["candidate_id"][:6].tolist() == before["candidate_id"].tolist()
    assert sorted(cluster.trained) == sorted([*after["candidate_id"][6:], *results["fit_id"]])


def test_a_search_with_no_success_fails_its_fit_and_is_tried_again(cluster, tmp_path):
    keys = {"params": {"offset": -2}, "search": {"trials": 3}, "repeats": 1}
    for runs in (1, 2):
        results, _ = run(tmp_path, **keys)
        (error,) = results["error"]
        assert error.startswith("no candidate finished. The first: it diverged (offset_model.py")
        assert results["idle"].isna().all()
        assert len(cluster.trained) == 3 * runs


def test_stacked_candidates_share_cohorts_and_hopeless_ones_stop(cluster, tmp_path):
    results, candidates = run(
        tmp_path,
        models=["dnnmf"],
        params={"dim": 4, "depth": 1, "epochs": 6, "patience": 6},
        search={"trials": 8, "batch": 4},
    )
    assert [len(cohort.fits) for cohort in cluster.cohorts] == [4, 4, 4, 4, 2]
    chosen = candidates[candidates["chosen"]]
    assert results["val_rmse"].tolist() == pytest.approx(chosen["val_rmse"].tolist(), abs=1e-4)
    pruned = candidates[candidates["status"] == "pruned"]
    assert pruned["number"].min() >= 4
    assert pruned["train_rows"].max() < candidates["train_rows"].max()


def test_repeated_invalid_and_oversized_candidates_are_not_trained(cluster, tmp_path):
    space = {"depth": [1, 4], "width": [4, 8], "dim": [4, 10**9]}
    results, candidates = run(
        tmp_path,
        models=[{"name": "dnnmf", "search": {"space": space}}],
        params={"dim": 4, "depth": 1, "width": 8, "epochs": 1},
        search={"trials": 24, "batch": 24},
        repeats=1,
    )
    errors = " ".join(candidates.query("status == 'skipped'")["error"])
    assert "cannot be halved" in errors
    assert "memory_gb" in errors
    assert (len(candidates), len(cluster.trained), *results["status"]) == (24, 3 + 1, "ok")


def test_a_shared_search_runs_once_and_the_report_says_what_that_costs(cluster, tmp_path):
    results, candidates = run(
        tmp_path,
        report=True,
        models=[OFFSET, "bias", "mean"],
        search={"trials": 20, "scope": "shared"},
    )
    assert candidates.groupby("model")["repeat"].agg(list).tolist() == [[0] * 20] * 2
    assert results.groupby("model")["searched"].nunique().tolist() == [1, 0, 1]

    report = tmp_path / "run" / "report"
    assert "may be optimistic" in " ".join(
        PdfReader(report / "report.pdf").pages[0].extract_text().split()
    )
    board = pd.read_csv(report / "tables" / "synthetic-leaderboard.csv")
    marks = dict(zip(board["model"], board["setting"], strict=True))
    assert marks == {"offset": "tuned", "bias": "tuned", "mean": "default"}
    curve = pd.read_csv(report / "synthetic-search-progress.csv").query("model == 'offset'")
    scores = candidates.query("model == 'offset'")["val_rmse"]
    assert curve["mean"].tolist() == pytest.approx(scores.cummin().ffill().tolist())
    gains = pd.read_csv(report / "tables" / "synthetic-search.csv", index_col="model")
    assert gains.loc["offset", "gain"] == pytest.approx(scores[0] - scores.min())
    choices = pd.read_csv(report / "tables" / "synthetic-search-choices.csv", index_col="parameter")
    chosen = json.loads(results["searched"][0])
    assert choices.loc["offset", "chosen"] == pytest.approx(chosen["offset"])
    assert (report / "synthetic-search-importance.png").exists()


def test_each_point_of_a_grid_has_its_own_search_even_if_its_start_fails(cluster, tmp_path):
    entry = OFFSET | {"params": {"offset": -2}, "search": {"space": {"offset": [0, 1]}}}
    keys = {"grid": {"idle": [1, 2]}, "search": {"trials": 8}, "repeats": 1}
    results, candidates = run(tmp_path, report=True, models=[entry], **keys)
    assert results[["idle", "offset"]].to_numpy().tolist() == [[1, 0], [2, 0]]
    assert candidates["idle"].tolist() == [1] * 8 + [2] * 8
    gains = pd.read_csv(tmp_path / "run" / "report" / "tables" / "synthetic-search.csv")
    assert gains["failed"].tolist() == [1, 1]
    assert gains["gain"].isna().all()


@pytest.mark.parametrize("space", [None, {"alpha": [1, 2]}])
def test_each_candidate_is_one_fit_even_where_a_default_is_left_open(space, cluster, tmp_path):
    results, candidates = run(
        tmp_path,
        protocol={"task": "ranking", "candidates": 20},
        models=["ease", {"name": "ials", "params": {"iterations": 1}, "search": {"space": space}}],
        search={"trials": 2},
        repeats=1,
    )
    assert set(candidates["train_rows"]) == {600 - 2 * 60}
    assert candidates["penalty"].notna().all()
    assert results["penalty"].tolist() == candidates.query("chosen")["penalty"].tolist()


def test_choices_of_several_types_reach_parquet(cluster, tmp_path):
    entry = OFFSET | {"search": {"space": {"idle": [2, "none"]}}}
    _, candidates = run(tmp_path, models=[entry], repeats=1)
    assert set(candidates["idle"]) == {"1", "2", "none"}


def test_the_sampler_closes_in_and_finds_what_matters():
    space = {"x": Range(low=1e-4, high=1, log=True), "layers": [[8], [8, 4]]}
    seen = []
    for batch in range(5):
        proposed = propose(space, seen, 8, seed=batch)
        seen += [Observation(values, -abs(log10(values["x"]) + 3)) for values in proposed]
    scores = np.array([observation.score for observation in seen])
    assert np.median(scores[-16:]) > np.median(scores[:8]) / 2
    shares = importances(space, seen)
    assert shares["x"] > 2 * shares["layers"]
    assert importances(space, seen[:3]) == {}


def test_the_floor_is_the_median_after_a_warm_up_but_spares_a_leaders_slow_start():
    curves = [[1, 5, 4], [2, 4], [1, 6, 6], [1, 2, 7, 8], [0, 1, 3, 7, 9]]
    floor = median_floor([np.array(curve, float) for curve in curves])
    assert floor == (-np.inf, -np.inf, 3, 6, 6)
    assert median_floor(curves[:2]) == ()
    verdicts = [is_hopeless(s, floor) for s in ([0, 0], [0, 0, 2], [3, 0, 0], [5] * 9)]
    assert verdicts == [False, True, False, True]
