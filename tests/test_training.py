"""Cohorts from start to end: independence, stopping, refitting, failures and leaks."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from harness.baselines.gmf import GMF
from harness.data.schema import Interactions
from harness.engine.batches import Batches
from harness.engine.cpu.stack import CpuStack
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.layout import Layout
from harness.engine.trainer import Trainer
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job, make_trainer
from harness.fitting.trial import run_trial
from harness.planning.trials import Cohort, Trial
from harness.protocol.ranking import RankingJudge
from harness.protocol.untouched import Untouched
from harness.store.result import FitResult
from tests.builders import (
    CPU,
    flat_weights,
    from_rows,
    make_fit,
    needs_gpu,
    results_of,
    synthetic,
    train,
)
from tests.test_adam import STACKED

QUICK = {"dim": 8, "epochs": 6, "patience": 1, "lr": 0.01, "batch_size": 100}


@pytest.mark.parametrize("name", STACKED)
def test_a_fit_is_bit_equal_whatever_shares_its_cohort_of_one_size(name):
    data = synthetic()
    fit = make_fit(data, name, 1, **QUICK)
    mates = [make_fit(data, name, r, **QUICK | {"lr": 0.003, "l2": 0.1}) for r in (0, 1, 2)]
    first = train(data, fit, mates[0], mates[1], width=3)[0]
    for other in train(data, mates[2], fit, width=3)[1], train(data, fit, width=3)[0]:
        assert torch.equal(flat_weights(first), flat_weights(other))
        assert (first.stopper, first.rows) == (other.stopper, other.rows)


@pytest.mark.parametrize("kind", [CpuStack, DeviceStack])
def test_dropping_finished_lanes_changes_only_rounding(kind):
    data = synthetic()
    fits = [
        make_fit(data, "gmf", r, **QUICK | {"epochs": 1 + 2 * r, "patience": 9}) for r in range(3)
    ]
    jobs = [make_job(fit, make_judge(fit, data)) for fit in fits]
    stack = kind(Layout(GMF, fits[0].recipe.params, data.schema, CPU), compiled=False)
    widths = {len(stack.lr) for _ in Trainer(stack, rebuild_rows=0).train(jobs)}
    assert widths == {1, 2, 3}
    for fit, job in zip(fits, jobs, strict=True):
        torch.testing.assert_close(
            flat_weights(job), flat_weights(train(data, fit)[0]), atol=1e-4, rtol=0
        )


def test_a_rerun_gives_the_same_numbers_and_another_repeat_or_seed_does_not():
    data = synthetic()

    def weights(repeat, seed):
        torch.rand(1)  # the global generator must play no part
        return flat_weights(train(data, make_fit(data, "ifdnamf", repeat, seed=seed, **QUICK))[0])

    assert torch.equal(weights(0, 0), weights(0, 0))
    assert not torch.equal(weights(0, 0), weights(1, 0))
    assert not torch.equal(weights(0, 0), weights(0, 1))


def scripted(scores, refit, **params):
    data = synthetic()
    fit = make_fit(data, "gmf", protocol={"refit": refit}, dim=8, **params)
    job, script, seen = make_job(fit, make_judge(fit, data)), iter(scores), []
    job.watch = None
    job.validate = lambda scorer: seen.append(scorer.weights.dense) or next(script)
    list(make_trainer(Cohort((fit,)), data, CPU).train([job]))
    return job, seen


def test_a_fit_stops_after_its_patience_and_keeps_the_first_best_epoch():
    job, seen = scripted([1, 3, 2, 3, 9], refit=False, patience=2)
    assert (job.stopper.best_step, job.stopper.scores) == (2, [1, 3, 2, 3])
    assert not job.stopper.hit_cap
    assert torch.equal(job.trained.weights.dense, seen[1])
    assert job.rows == 4 * 5 * (600 - 2 * 60)


def test_the_refit_is_a_fresh_fit_on_training_and_validation_rows_for_the_best_epochs():
    job, _ = scripted([1, 3, 2], refit=True, epochs=3)
    assert job.stopper.hit_cap
    assert job.rows == job.fewest_rows == 3 * 5 * (600 - 2 * 60) + 2 * 5 * (600 - 60)

    data, rising = synthetic(), iter(range(9))
    fit = make_fit(data, "gmf", dim=8, epochs=2)
    direct = make_job(fit, make_judge(fit, data))
    direct.train, direct.refit_on, direct.validate = direct.refit_on, None, lambda _: next(rising)
    list(make_trainer(Cohort((fit,)), data, CPU).train([direct]))
    assert torch.equal(flat_weights(job), flat_weights(direct))


@pytest.mark.parametrize("name", STACKED)
def test_changing_only_the_test_items_changes_no_trained_weight(name):
    data = synthetic()
    rows = data.interactions
    test = make_judge(make_fit(data, name), data).split.test
    held = np.isin(rows.user * 1000 + rows.item, test.user * 1000 + test.item)
    data = replace(data, interactions=replace(rows, time=held.astype(np.int64)))  # the rest tie
    item = rows.item.copy()
    item[held] = Untouched(rows, data.schema).nth(test.user, np.zeros_like(test.user))
    moved = Interactions(rows.user, item, rows.rating, data.interactions.time)
    other = replace(data, interactions=moved.take(np.lexsort([item, rows.user])), fingerprint="x")

    tests = [make_judge(make_fit(d, name), d).split.test.item for d in (data, other)]
    assert (tests[0] != tests[1]).all()
    first, second = (
        train(d, make_fit(d, name, **QUICK | {"epochs": 30}))[0] for d in (data, other)
    )
    assert not first.stopper.hit_cap
    assert first.refit_on is not None
    assert first.stopper == second.stopper
    assert torch.equal(flat_weights(first), flat_weights(second))


def test_a_diverged_fit_fails_and_spares_its_cohort():
    data = synthetic()
    good, bad = (
        make_fit(data, "gmf_mlp", **QUICK),
        make_fit(data, "gmf_mlp", **QUICK | {"lr": 1e30}),
    )
    failed, spared = results_of(data, bad, good, width=2)
    assert failed.status == "failed"
    assert "NaN" in failed.error
    assert spared.values["ndcg@10"] == results_of(data, good, width=2)[0].values["ndcg@10"]


@pytest.mark.parametrize("width", [None, 4])
def test_a_stack_too_large_for_the_memory_is_split(width, monkeypatch):
    start, widths = CpuStack.start, []

    def cramped(stack, weights, *rest):
        widths.append(len(weights))
        torch.empty(2**60 if len(weights) > 1 else 1, dtype=torch.int8)
        start(stack, weights, *rest)

    monkeypatch.setattr(CpuStack, "start", cramped)
    data = synthetic()
    fits = [make_fit(data, "gmf", r, {"refit": False}, **QUICK) for r in range(3)]
    assert {result.status for result in results_of(data, *fits, width=width)} == {"ok"}
    assert widths == [width or 3, 2, 1, 1, 1]


def test_a_fit_that_raises_spares_its_cohort_and_its_trial(monkeypatch):
    validate = RankingJudge.validate
    monkeypatch.setattr(
        RankingJudge, "validate", lambda j, s: validate(j, s) / (j.streams.repeat != 1)
    )
    data = synthetic()
    cohorts = [
        Cohort(tuple(make_fit(data, m, r, **QUICK) for r in range(3))) for m in ("gmf", "mf")
    ]
    events = run_trial(Trial("cpu", tuple(cohorts)), {"test": data})
    errors = [event.error for event in events if isinstance(event, FitResult)]
    assert errors == [None, "ZeroDivisionError: float division by zero", None] * 2


class Noisy(GMF):
    def encode_user(self, rows):
        return rows["id"] + torch.randn_like(rows["id"])


class Branching(GMF):
    def encode_user(self, rows):
        return rows["id"] if rows["id"].sum() > 0 else -rows["id"]


@pytest.mark.parametrize("model", [Noisy, Branching])
def test_a_model_that_cannot_stack_is_pointed_to_the_plain_contract(model):
    (result,) = results_of(synthetic(), make_fit(synthetic(), model, dim=8))
    assert result.status == "failed"
    assert "PlainModel" in result.error


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_cohorts_of_a_trial_take_turns_and_do_not_disturb_each_other(device):
    data = synthetic()
    fits = [make_fit(data, name, **QUICK | {"batch_size": 32}) for name in ("gmf", "ifdnamf")]

    def run(*chosen):
        return list(run_trial(Trial(device, tuple(Cohort((f,)) for f in chosen)), {"test": data}))

    events = run(*fits)
    assert [list(event.fits) for event in events[:2]] == [[fit.id] for fit in fits]
    together = {event.fit_id: event for event in events if isinstance(event, FitResult)}
    for fit in fits:
        first_loss = run(fit)[-1].arrays["curve.loss"][0]
        assert together[fit.id].arrays["curve.loss"][0] == pytest.approx(first_loss, rel=1e-3)


def epoch_rows(batches):
    block = next(batches.epoch())
    return [column[block.weight > 0].tolist() for column in block[:3]], block.weight


def test_an_epoch_has_each_positive_once_and_fresh_negatives_that_avoid_them():
    data = synthetic()
    rows = data.interactions
    batches = Batches(Layout(GMF, GMF.Params(), data.schema, CPU), rows, seed=0)
    positives = list(zip(rows.user.tolist(), rows.item.tolist(), strict=True))
    drawn = []
    for _ in range(2):
        columns, weight = epoch_rows(batches)
        assert (weight > 0).sum(1).tolist() == [256] * 11 + [3000 - 11 * 256]
        assert weight.sum(1).tolist() == pytest.approx([1] * 12)
        triples = list(zip(*columns, strict=True))
        assert sorted((u, i) for u, i, y in triples if y) == positives
        drawn.append(sorted((u, i) for u, i, y in triples if not y))
        assert not set(drawn[-1]) & set(positives)
        assert (np.bincount([u for u, _ in drawn[-1]]) == 4 * np.bincount(rows.user)).all()
    assert drawn[0] != drawn[1]


def test_a_list_is_a_positive_and_then_negatives_of_its_user():
    data = synthetic()
    rows, params = data.interactions, GMF.Params(loss="bpr", negatives=3, batch_size=50)
    block = next(Batches(Layout(GMF, params, data.schema, CPU), rows, seed=0).epoch())
    assert (block.weight > 0).sum(1).tolist() == [50] * 12
    users, lists = block.user[:, :50].flatten(), block.item.view(12, 4, -1)[..., :50]
    first, *others = (
        sorted(zip(users.tolist(), items.flatten().tolist(), strict=True))
        for items in lists.unbind(1)
    )
    assert first == list(zip(rows.user.tolist(), rows.item.tolist(), strict=True))
    assert not set(first) & set().union(*others)
    assert others[0] != others[1]


def test_a_user_who_touched_everything_gets_no_negatives():
    data = from_rows([("all", i, 0) for i in "abc"] + [("one", "a", 0)])
    batches = Batches(Layout(GMF, GMF.Params(), data.schema, CPU), data.interactions, seed=0)
    (users, _, targets), _ = epoch_rows(batches)
    assert sorted(zip(users, targets, strict=True)) == [(0, 1)] * 3 + [(1, 0)] * 4 + [(1, 1)]


def test_the_gpus_way_to_find_negatives_agrees_with_the_cpus():
    data = synthetic()
    batches = Batches(Layout(GMF, GMF.Params(), data.schema, CPU), data.interactions, seed=0)
    counts = batches.untouched.counts
    users, n = np.repeat(np.arange(60), counts), np.concatenate([np.arange(c) for c in counts])
    found = batches.nth_by_search(torch.tensor(users), torch.tensor(n), *batches.search_tables())
    assert found.tolist() == batches.untouched.nth(users, n).tolist()
