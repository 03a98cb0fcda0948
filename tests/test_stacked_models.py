"""What the engine does with all that a stacked model holds, is handed and gives back."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from harness.baselines.gmf import GMF
from harness.baselines.mf import MF
from harness.contract import Factors, History
from harness.engine.batches import Batches
from harness.engine.cpu.stack import CpuStack
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.layout import Layout
from harness.engine.trained import Trained
from harness.engine.trainer import Trainer
from harness.fitting.outcomes import make_judge
from harness.fitting.stacked import make_job
from harness.kernels import towers
from harness.kernels.small_matmul import AVX2, AVX512
from harness.models.concat import Concat
from harness.planning.registry import find_model
from tests.builders import CPU, flat_weights, make_fit, results_of, synthetic, train

QUICK = {"dim": 8, "epochs": 2, "lr": 0.01}


class Holding(GMF):
    def __init__(self, params, schema):
        super().__init__(params, schema)
        self.ones = nn.Parameter(torch.ones(params.dim), requires_grad=False)
        self.frozen = nn.Parameter(torch.rand(params.dim), requires_grad=False)
        self.register_buffer("order", torch.randperm(params.dim))
        self.loose = torch.tensor(np.random.rand(params.dim))

    def encode_user(self, rows):
        return (rows["id"] * self.ones * self.frozen * self.loose)[:, self.order]

    def diagnostics(self, users, items):
        places = torch.arange(len(self.order))
        held = {name: getattr(self, name) for name in ("ones", "frozen", "order", "loose")}
        return {name: (x * places).sum() for name, x in held.items()}


def held(result):
    return dict(zip(*(result.arrays[f"diagnostics.{k}"] for k in ("name", "value")), strict=True))


def test_what_is_not_learned_stays_as_each_repeat_drew_it():
    data = synthetic()
    first, second = results_of(data, *(make_fit(data, Holding, r, **QUICK) for r in (0, 1)))
    (longer,) = results_of(data, make_fit(data, Holding, 1, **QUICK | {"epochs": 4, "lr": 0.1}))
    assert held(first)["ones"] == held(second)["ones"] == sum(range(8))
    assert held(second) == held(longer)
    assert all(held(first)[name] != held(second)[name] for name in ("frozen", "order", "loose"))
    assert first.values["parameter_count"] == (60 + 50 + 1) * 8 + 1


@pytest.mark.parametrize(
    ("model", "rates"), [(Holding, [0, 0]), ("gmf", [0.2, 0.5]), ("gmf_mlp", [0.5, 0])]
)
@pytest.mark.parametrize("kind", [CpuStack, DeviceStack])
def test_each_lane_trains_with_its_own_buffers_and_dropout(model, rates, kind):
    data = synthetic()
    fits = [make_fit(data, model, r, dropout=p, **QUICK) for r, p in enumerate(rates)]
    assert fits[0].recipe.shape == fits[1].recipe.shape
    jobs = [make_job(fit, make_judge(fit, data)) for fit in fits]
    layout = Layout(fits[0].recipe.model, jobs[0].params, data.schema, CPU, mates=[jobs[1].params])
    list(Trainer(kind(layout, compiled=False)).train(jobs))
    (alone,) = train(data, fits[1])
    torch.testing.assert_close(flat_weights(jobs[1]), flat_weights(alone), rtol=0, atol=2e-3)


def test_dropout_acts_in_training_only():
    data = synthetic()
    without, dropping = train(data, *(make_fit(data, "gmf", dropout=p, **QUICK) for p in (0, 0.5)))
    assert (flat_weights(without) - flat_weights(dropping)).abs().mean() > 0.01
    assert dropping.validate(dropping.trained) == dropping.validate(dropping.trained)


def test_a_rate_that_the_stack_cannot_vary_is_still_each_fits_own():
    class Own(GMF):
        def __init__(self, params, schema):
            super().__init__(params, schema)
            self.drop = nn.Dropout(params.dropout)

    data = synthetic()
    fits = [make_fit(data, Own, dropout=p, **QUICK) for p in (0.1, 0.6)]
    losses = [results_of(data, *some)[-1].arrays["curve.loss"] for some in (fits, fits[1:])]
    assert losses[0].tolist() == losses[1].tolist()


class Shuffled(Concat):
    """It draws what no buffer holds: a number, and the rows of an attribute."""

    def __init__(self, params, schema):
        np.random.shuffle(schema.users.attributes[0].values)
        super().__init__(params, schema)
        self.number = torch.rand(()).item()

    def diagnostics(self, users, items):
        values = list(self.user_tables.values())[1].field.values[:, 0]
        return {"number": self.number, "rows": values @ np.arange(len(values))}


def test_other_random_settings_are_each_repeats_own_too():
    data = synthetic()
    fits = [make_fit(data, Shuffled, r, **QUICK) for r in (0, 1)]
    first, second = map(held, results_of(data, *fits))
    assert all(first[name] != second[name] for name in ("number", "rows"))
    assert held(results_of(data, fits[1])[0]) == second


class Vandal(Concat):
    def __init__(self, params, schema):
        super().__init__(params, schema)
        for field in schema.users.attributes + schema.items.attributes:
            field.values[:] = field.values[::-1].copy()
        vars(params)["lr"] = 5.0
        torch.set_default_dtype(torch.float64)

    def encode_item(self, rows):
        if not self.training:
            for vectors in rows.values():
                vectors.mul_(2)
        return super().encode_item(rows)


def test_a_model_changes_nothing_outside_itself():
    data = deepcopy(synthetic())
    honest, vandal = (make_fit(data, model, **QUICK) for model in (Concat, Vandal))
    before = flat_weights(train(data, honest)[0])
    mates = [make_fit(data, Vandal, r, **QUICK) for r in (1, 2)]
    alone, beside = (train(data, *some, vandal, width=3)[-1] for some in ([], mates))
    assert torch.equal(flat_weights(alone), flat_weights(beside))
    assert (vandal.recipe.params.lr, torch.get_default_dtype()) == (0.01, torch.float32)
    assert torch.equal(flat_weights(train(data, honest)[0]), before)


def test_a_model_that_writes_to_its_items_still_scores_every_user_alike():
    model = type("Writer", (GMF,), {"score": lambda self, u, i: self.head(u * i.mul_(2))})
    layout = Layout(model, model.Params(), synthetic().schema, CPU)
    trained = Trained(layout, layout.initial_weights(0))
    scores = trained.score(np.zeros((300, 1), int), np.arange(50)[None])
    torch.testing.assert_close(scores[-1], scores[0])


def with_batch_norm(self, params, schema):
    GMF.__init__(self, params, schema)
    self.norm = nn.BatchNorm1d(params.dim)


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        ({"encode_user": lambda self, rows: rows["id"].sum(1)}, "encode_user must give"),
        ({"encode_item": lambda self, rows: rows["id"][:1]}, "encode_item must give"),
        ({"encode_item": lambda self, rows: rows}, "not a dict"),
        ({"encode_item": lambda self, rows: rows["id"][:, 1:]}, "size of tensor a (8)"),
        ({"score": lambda self, u, i: (u * i).sum(-1, keepdim=True)}, "not a tensor (7, 1)"),
        ({"score": lambda self, u, i: (u * i).sum(1)}, "one number for each pair"),
        ({"score": lambda self, u, i: (u * i).sum(-1).squeeze()}, "one number for each pair"),
        ({"score": lambda self, u, i: (u * i.softmax(1)).sum(-1)}, "the pairs beside it"),
        ({"score_catalogue": lambda self, u, i: Factors(u, i)}, "does not give what score"),
        ({"diagnostics": lambda self, u, i: {"rows": u["id"]}}, "under 'rows'"),
        ({"diagnostics": lambda self, u, i: [1.0]}, "must give a dictionary"),
        (
            {"__init__": with_batch_norm, "encode_user": lambda self, rows: self.norm(rows["id"])},
            "changes its own norm.running_mean",
        ),
    ],
)
def test_a_slip_fails_its_fit_and_is_named(methods, words):
    data = synthetic()
    (result,) = results_of(data, make_fit(data, type("Slip", (GMF,), methods), **QUICK))
    assert result.status == "failed"
    assert words in result.error
    assert "cannot be stacked" not in result.error


def catalogue_and_pairs(model, **params):
    layout = Layout(model, model.Params(dim=9, **params), synthetic().schema, CPU)
    weights, generator = layout.initial_weights(0), torch.Generator().manual_seed(0)
    for part in *weights.banks, weights.dense:
        part.normal_(std=0.5, generator=generator)
    trained, users = Trained(layout, weights), np.arange(3, 40)
    found = trained.score_catalogue(History(users, 50, None))
    return trained, found, trained.score(users[:, None], np.arange(50)[None])


@pytest.mark.parametrize("name", ["gmf", "mf", "bpr"])
def test_a_factor_model_gives_its_factors(name):
    _, factors, pairs = catalogue_and_pairs(find_model(name))
    gaps = factors.users @ factors.items.T - pairs
    assert (gaps - gaps[:, :1]).abs().max() < 1e-5


@pytest.mark.parametrize("registers", [AVX512, AVX2])
@pytest.mark.parametrize(
    ("name", "shape"),
    [("ifdnamf", {}), ("gmf_mlp", {"width": 7}), ("neumf", {"depth": 1}), ("neumf", {"depth": 4})],
)
def test_the_towers_kernel_gives_the_scores_of_pairs(name, shape, registers, monkeypatch):
    monkeypatch.setattr(towers, "host_registers", lambda: registers)
    trained, found, pairs = catalogue_and_pairs(find_model(name), **shape)
    assert trained.shortcut_agrees()
    torch.testing.assert_close(found, pairs, rtol=1e-4, atol=1e-4)


def with_another_head(head):
    def construct(self, params, schema):
        GMF.__init__(self, params, schema)
        self.head = head(self.head)

    return type("Heir", (GMF,), {"__init__": construct})


class Bent(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.weight = inner.weight

    def forward(self, x):
        return (x.relu() * self.weight[0]).sum(-1)


@pytest.mark.parametrize(
    "model",
    [
        type("Heir", (MF,), {"score": lambda self, u, i: MF.score(self, u, i).clamp(max=99)}),
        with_another_head(lambda head: nn.Sequential(nn.Tanh(), head)),
        with_another_head(Bent),
    ],
)
def test_inherited_factors_are_not_trusted_once_the_score_has_changed(model):
    _, found, pairs = catalogue_and_pairs(model)
    assert torch.equal(found, pairs)


@pytest.mark.parametrize("loss", ["bce", "bpr"])
@pytest.mark.parametrize("by_search", [False, True])
def test_an_item_that_does_not_exist_yet_is_no_negative(loss, by_search):
    data = synthetic()
    rows = data.interactions.take(data.interactions.item % 3 > 0)
    layout = Layout(GMF, GMF.Params(loss=loss), data.schema, CPU)

    def drawn(unseen_items_exist):
        batches = Batches(layout, rows, 0, unseen_items_exist)
        if by_search:  # as on a GPU
            tables = batches.search_tables()
            batches._nth_untouched = lambda user, n: batches.nth_by_search(user, n, *tables)
        block = next(batches.epoch())
        return set(block.item[block.weight.repeat(1, layout.list_length) > 0].tolist())

    assert drawn(False) == set(rows.item.tolist())
    assert drawn(True) == set(range(50))


def test_a_temporal_fit_never_trains_an_item_from_after_the_cut():
    data = synthetic(items=300)
    fit = make_fit(data, "gmf", protocol={"split": "temporal"}, **QUICK)
    (job,) = train(data, fit)
    start = job.trained.layout.initial_weights(job.seed).banks[1]
    moved = (job.trained.weights.banks[1] != start).any(1)
    assert moved.nonzero()[:, 0].tolist() == np.unique(job.refit_on.item).tolist()
    assert not moved.all()
