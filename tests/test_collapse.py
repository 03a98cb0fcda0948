"""Fits that never learn: made rare, restarted, and otherwise failed."""

import numpy as np
import pytest
import torch
from torch import nn

from harness.baselines.dnnmf import DNNMF
from harness.baselines.gmf import GMF
from harness.engine.jobs import MOST_RESTARTS
from harness.engine.layout import Layout
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job, make_trainer
from harness.models.gmf_mlp import GMFMLP
from harness.models.layers import Tower, TowerParams
from harness.planning.trials import Cohort
from tests.builders import CPU, make_fit, results_of, synthetic, train

QUICK = {"dim": 8, "epochs": 2, "lr": 0.01}
SKEWED = {"users": 400, "items": 200, "interactions": 6000, "skew": 1.5}
RATED = {"users": 150, "items": 100, "interactions": 6000, "signal": 0.95}


class Dead(GMFMLP):
    def __init__(self, params, schema):
        super().__init__(params, schema)
        nn.init.constant_(self.head.hidden[-1].bias, -9)


class Unlucky(GMFMLP):
    """Half of its sets of initial weights are dead."""

    def __init__(self, params, schema):
        super().__init__(params, schema)
        nn.init.constant_(self.head.hidden[-1].bias, -9 * (torch.rand(()).item() < 0.5))


class DeadRater(DNNMF):
    def __init__(self, params, schema):
        super().__init__(params, schema)
        nn.init.constant_(self.tower.hidden[-1].bias, -9)


def test_a_tower_has_as_many_units_that_lower_the_logit_as_raise_it():
    torch.manual_seed(0)
    weights = torch.cat([Tower(4, TowerParams(depth=4)).output.weight for _ in range(200)]).detach()
    assert (weights < 0).sum(1).tolist() == [4] * 200
    assert weights.abs().max() <= 0.2
    assert weights.std() == pytest.approx(0.088, abs=0.005)  # the paper's, cut at ±2σ


def test_the_narrowest_tower_lives():
    data = synthetic()
    fits = [make_fit(data, "gmf_mlp", r, depth=2, width=4, dim=8, epochs=9) for r in range(16)]
    assert sum(result.values["restarts"] for result in results_of(data, *fits)) <= 2


@pytest.mark.parametrize(("model", "data"), [(Dead, {}), (DeadRater, RATED)])
def test_a_fit_that_is_always_dead_fails_with_the_cause(model, data):
    (result,) = results_of(synthetic(**data), make_fit(synthetic(**data), model, **QUICK))
    assert result.status == "failed"
    assert f"each of {MOST_RESTARTS + 1} sets" in result.error
    assert "the same score" in result.error


def test_restarts_are_recorded_and_do_not_depend_on_the_cohort():
    data = synthetic()
    fits = [make_fit(data, Unlucky, r, **QUICK) for r in range(3, 7)]
    together = results_of(data, *fits, width=4)
    assert {result.values["restarts"] > 0 for result in together} == {True, False}
    assert min(result.values["hr@10"] for result in together) > 0.3
    for fit, result in zip(fits[1:3], together[1:3], strict=True):
        (alone,) = results_of(data, fit, width=4)
        for name in "restarts", "train_rows", "ndcg@10":
            assert alone.values[name] == result.values[name]


@pytest.mark.parametrize(("data", "status"), [(SKEWED, "failed"), (SKEWED | {"skew": 0}, "ok")])
def test_a_score_at_chance_fails_only_where_there_was_much_to_learn(data, status):
    data = synthetic(**data, signal=0)
    (result,) = results_of(data, make_fit(data, "gmf", dim=8, epochs=3, lr=1e-9))
    assert result.status == status
    assert status == "ok" or "no better than chance" in result.error


def test_a_few_steps_may_end_at_chance():
    data = synthetic(**SKEWED, signal=0)
    (result,) = results_of(data, make_fit(data, "gmf", dim=8, epochs=1, lr=1e-9))
    assert (result.status, result.values["restarts"]) == ("ok", 0)


def test_a_constant_is_an_honest_rating_of_noise():
    data = synthetic(**RATED | {"signal": 0})
    assert results_of(data, make_fit(data, DeadRater, **QUICK))[0].status == "ok"


@pytest.mark.parametrize("spoil", [torch.Tensor.zero_, torch.Tensor.normal_])
def test_a_refit_that_collapses_is_done_again(spoil, monkeypatch):
    data = synthetic(**SKEWED, signal=0)
    fit, starts, draw = make_fit(data, GMF, **QUICK), [], Layout.initial_weights
    job, trainer = make_job(fit, make_judge(fit, data)), make_trainer(Cohort((fit,)), data, CPU)
    weights = trainer.stack.weights

    def spoilt(lane):
        found = weights(lane)
        for bank in found.banks if len(starts) == 2 else ():
            spoil(bank)
        return found

    monkeypatch.setattr(Layout, "initial_weights", lambda *a: starts.append(a[1]) or draw(*a))
    monkeypatch.setattr(trainer.stack, "weights", spoilt)
    list(trainer.train([job]))
    assert (job.restarts, job.rows) == (1, job.fewest_rows)
    assert starts[0] == starts[1] != starts[2]
    assert job.validate(job.trained) > 0.9 * np.max(job.stopper.scores)


@pytest.mark.parametrize("name", ["ifdnamf", "sum_pooling"])
def test_a_penalty_begins_once_the_head_has_grown_and_does_not_kill_the_fit(name):
    data, keys = synthetic(**RATED), {"dim": 8, "epochs": 4, "batch_size": 64, "lr": 0.003}
    fits = [make_fit(data, name, protocol={"refit": False}, l2=l2, **keys) for l2 in (0, 0.003)]
    free, penalised = (job.stopper for job in train(data, *fits))
    assert free.losses[:3] == pytest.approx(penalised.losses[:3])  # an epoch has 446 steps
    assert penalised.losses[3] > 1.01 * free.losses[3]
    assert penalised.scores[3] > 0.9 * free.scores[3]
