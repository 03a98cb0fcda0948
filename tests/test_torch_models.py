"""The shared loop and the models that it trains: what they learn, and what they cannot see."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import harness
from harness.baselines.lightgcn import LightGCN
from harness.baselines.sasrec import SASRec
from harness.contract import Context, History, TorchModel
from harness.data.schema import Interactions, Schema, Side
from harness.engine.loop import Looped
from harness.engine.loop.feeds import Feed
from harness.errors import FitError
from harness.nn import Sequences, UserRows
from harness.planning.registry import find_model
from harness.planning.resolving import load_sweep
from tests.builders import CPU, from_rows, make_fit, needs_gpu, results_of, run_without_ray

USERS, ITEMS = 400, 60
QUICK = {"dim": 16, "epochs": 6, "lr": 0.02, "batch_size": 50}
CASES = {
    "sasrec": QUICK,
    "gru4rec": QUICK,
    "lightgcn": QUICK | {"batch_size": 400},
    "multvae": QUICK | {"hidden": 32},
}
SEQUENTIAL = ["sasrec", "gru4rec"]
CHANCE = 10 / (ITEMS - 7)


def walks(pattern=True, tied=False):
    """Each user takes 8 steps round a ring of the items, or else 8 random items."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        items = (user + np.arange(8)) % ITEMS if pattern else rng.choice(ITEMS, 8, replace=False)
        rows += [(user, item, 0 if tied else time) for time, item in enumerate(items)]
    return rows


def hit_rate(rows, model, k=10, **params):
    data, protocol = from_rows(rows), {"candidates": "all", "k": k, "refit": False}
    (result,) = results_of(data, make_fit(data, model, protocol=protocol, **CASES[model] | params))
    assert result.status == "ok", result.error
    return result.values[f"full_hr@{k}"]


@cache
def small():
    """Users with 0, 1, 5 and 9 rows, in descending order of item. The last two items have none."""
    user, item = np.repeat([1, 2, 3], [1, 5, 9]), np.r_[4, 0:5, 1:10]
    rows = Interactions(user.astype(np.int32), item.astype(np.int32), time=-item)
    return rows, Schema(Side(np.arange(4)), Side(np.arange(12)))


def looped(kind, context=None, **params):
    return Looped(kind, kind.Params(**params), small()[1], context or Context())


def scores(model, rows=None):
    users, items = model.score_catalogue(model.history(rows or small()[0]))
    return users @ items.T


def epoch_of(feed, context=None, **params):
    kind = {"sequences": SASRec, "pairs": LightGCN, "rows": Careless}[feed]
    model, (rows, schema) = looped(kind, context, **params), small()
    return list(Feed(feed, model.params, schema, rows, model.history(rows), model.context))


@pytest.mark.parametrize("model", CASES)
def test_a_pattern_is_learned_whatever_the_numbering_and_the_order_of_the_file(model):
    rows, rng = walks(), np.random.default_rng(1)
    names = rng.permutation(ITEMS)
    shuffled = [(user, names[item], time) for user, item, time in rng.permutation(rows)]
    k = 1 if model in SEQUENTIAL else 10
    assert min(hit_rate(rows, model, k), hit_rate(shuffled, model, k)) > 0.95


@pytest.mark.parametrize("loss", ["bce", "sampled_softmax"])
def test_the_sampled_losses_learn_it_too(loss):
    assert hit_rate(walks(), "sasrec", 3, loss=loss) > 0.95


@pytest.mark.parametrize("model", CASES)
def test_noise_stays_at_chance_even_when_all_times_tie(model):
    """Ties that went by item number would teach a sequence model that the numbers rise."""
    error = (CHANCE * (1 - CHANCE) / USERS) ** 0.5
    assert abs(hit_rate(walks(pattern=False, tied=True), model) - CHANCE) < 3 * error


@pytest.mark.parametrize("name", SEQUENTIAL)
def test_an_item_changes_no_output_before_it_or_in_another_sequence(name):
    kind, users = find_model(name), np.repeat([0, 1], [40, 6])
    model = kind(kind.Params(dim=8), small()[1], None).eval()

    def outputs(items):
        return model(Sequences(History(np.arange(2), 12, lambda: Interactions(users, items)), CPU))

    items = np.random.default_rng(0).integers(11, size=46)
    for place in 1, 31, 32, 39:
        changed = (outputs(np.where(np.arange(46) == place, 11, items)) != outputs(items)).any(1)
        assert changed[place]
        assert not changed[:place].any()
        assert not changed[40:].any()


@pytest.mark.parametrize(
    ("windows", "wanted"),
    [
        ("last", [[3, 2, 1], [4, 3, 2]]),
        ("all", [[3, 2, 1], [4], [4, 3, 2], [7, 6, 5], [9, 8]]),
    ],
)
def test_windows_are_cut_from_the_end_and_their_targets_come_next(windows, wanted):
    (batch,) = epoch_of("sequences", length=3, windows=windows)
    assert sorted(part.tolist() for part in batch.items.split(batch.lengths.tolist())) == wanted
    assert torch.equal(batch.targets, batch.items - 1)
    assert torch.equal(batch.times, -batch.items)


def test_an_epoch_of_pairs_has_each_row_once_or_each_user_equally_often():
    batches, rows = epoch_of("pairs", sampling="rows", batch_size=4), small()[0]
    pairs = torch.cat([torch.column_stack([b.users, b.items]) for b in batches])
    assert sorted(pairs.tolist()) == np.column_stack([rows.user, rows.item]).tolist()
    drawn = torch.cat([epoch_of("pairs", Context(seed))[0].users for seed in range(60)])
    np.testing.assert_allclose(drawn.bincount() / len(drawn), [0, 1 / 3, 1 / 3, 1 / 3], atol=0.05)


@pytest.mark.parametrize(("exist", "late"), [(True, {10, 11}), (False, set())])
def test_negatives_and_the_softmax_have_only_items_that_exist(exist, late):
    context = Context(unseen_items_exist=exist)
    (pairs,) = epoch_of("pairs", context, negatives=50, sampling="rows")
    assert set(pairs.negatives[pairs.users == 2].flatten().tolist()) == {5, 6, 7, 8, 9} | late
    (batch,) = epoch_of("sequences", context)
    own = batch.users[batch.owners] == 3
    assert set(batch.negatives(50)[own].flatten().tolist()) == {0} | late
    assert set(batch.random_items(500).tolist()) == set(range(10)) | late
    states, items = torch.randn(len(batch.items), 4), torch.randn(12, 4)
    wanted = torch.nn.functional.cross_entropy(states @ items[: 10 + len(late)].T, batch.targets)
    torch.testing.assert_close(batch.softmax_loss(states, items), wanted)


@pytest.mark.parametrize("feed", ["sequences", "rows"])
def test_the_softmax_refuses_vectors_that_do_not_match_its_targets(feed):
    (batch,) = epoch_of(feed)
    count = len(batch) if feed == "sequences" else len(batch.items)
    with pytest.raises(ValueError, match="the softmax got"):
        batch.softmax_loss(torch.ones(count, 4), torch.ones(12, 4))


def test_a_user_who_has_every_item_still_gets_negatives():
    rows, model = small()[0].take(small()[0].user == 3), looped(LightGCN)
    context = Context(unseen_items_exist=False)
    (pairs,) = Feed("pairs", model.params, small()[1], rows, model.history(rows), context)
    assert set(pairs.negatives.flatten().tolist()) <= set(rows.item)


def test_lightgcn_is_the_mean_of_its_layers():
    model = looped(LightGCN, dim=4, epochs=1)
    model.fit(rows := small()[0])
    edges = torch.zeros(16, 16)
    edges[rows.user, 4 + rows.item] = edges[4 + rows.item, rows.user] = 1
    degrees = edges.sum(1).clamp(min=1)
    graph = edges / degrees.outer(degrees).sqrt()
    final = sum(graph.matrix_power(n) for n in range(4)) @ model.module.nodes.weight / 4
    torch.testing.assert_close(scores(model), final[:4] @ final[4:].T)


@pytest.mark.parametrize("kept", [[0] * 15, [1] * 15, [0, 1, 0, 0, 1, 0, *[0, 1, 1] * 3]])
def test_multvae_reads_each_users_scaled_row_without_the_dropped_items(kept):
    model = looped(find_model("multvae"), dim=3, hidden=5)
    model.start(rows := small()[0])
    vae, batch = model.module, UserRows(model.history(rows), CPU)
    vae.dropout.forward = lambda row: 2 * torch.tensor(kept) * row
    dense = torch.nn.functional.normalize(batch.dense())
    dense[batch.owners, batch.items] *= 2 * torch.tensor(kept)
    wanted = vae.encode(dense @ vae.read.weight + vae.bias)
    torch.testing.assert_close(torch.cat(vae.posterior(batch), 1), wanted)


@pytest.mark.parametrize("name", CASES)
def test_selection_ends_as_a_fit_of_its_best_epoch_does_and_that_can_be_restored(name):
    kind, rows, curve, seen = find_model(name), small()[0], iter([1, 3, 2, 3, 9]), []
    model = looped(kind, **CASES[name] | {"patience": 2})
    selection = model.select(rows, lambda scorer: seen.append(scores(scorer)) or next(curve))
    assert (selection.chosen, selection.passes, selection.hit_cap) == ({"epochs": 2}, 4, False)
    assert not torch.equal(seen[1], seen[3])
    refitted, restored = (looped(kind, **CASES[name] | selection.chosen) for _ in range(2))
    refitted.fit(rows)
    restored.restore_state(rows, model.fitted_state())
    for same in model, refitted, restored:
        assert torch.equal(scores(same), seen[1])


def test_without_patience_it_trains_exactly_its_epochs():
    done = []
    model = looped(SASRec, Context(progress=done.append), epochs=3, patience=None)
    assert model.select(small()[0], pytest.fail) is None
    model.fit(small()[0])
    assert done == [1, 2, 3]


@pytest.mark.parametrize("name", [*SEQUENTIAL, "multvae"])
def test_scores_come_from_the_history_that_is_given(name):
    model, rows = looped(find_model(name), **CASES[name]), small()[0]
    model.fit(rows)
    changed = (scores(model) != scores(model, rows.take(rows.item != 7))).any(1)
    assert changed.tolist() == [False, False, False, True]


class Careless(TorchModel):
    """Writes to all that it is given."""

    feed = "rows"

    def __init__(self, params, schema, train):
        super().__init__(params, schema, train)
        self.items = torch.nn.Embedding(len(schema.items), 3, sparse=True)
        train.items[:], train.users[:] = 0, 0

    def loss(self, batch):
        loss = self.items(batch.items.clone()).square().sum()
        batch.items.zero_(), batch.times.zero_(), batch.lengths.zero_()
        return loss

    def encode_users(self, batch):
        return batch.dense() @ self.items.weight

    def encode_items(self):
        return self.items.weight

    def compare(self, users, items):
        return -torch.cdist(users, items)


def test_a_model_cannot_change_what_it_is_fed_later():
    model, rows = looped(Careless, epochs=300, lr=0.05), small()[0]
    model.fit(rows)
    assert (model.module.items.weight.norm(dim=1) < 0.01).tolist() == [True] * 10 + [False] * 2
    assert model.score_catalogue(model.history(rows)).shape == (4, 12)
    assert rows.item.any()


@pytest.mark.parametrize(
    ("method", "wrong", "message"),
    [
        ("loss", lambda m, b: m.items.weight.sum() / 0 * 0, "loss became nan in epoch 1"),
        ("loss", lambda m, b: m.items.weight, r"one number, not a tensor \(12, 3\)"),
        ("loss", lambda m, b: 0.5, "one number, not a float"),
        ("loss", lambda m, b: torch.ones(()), "does not depend on the model's parameters"),
        ("encode_items", lambda m: m.items.weight[1:], "a row for each of 12 items"),
        ("encode_users", lambda m, b: m.items(b.items), "a row for each of 4 users"),
        ("compare", lambda m, users, items: items @ users.T, "compare must give"),
    ],
)
def test_what_a_model_returns_is_checked(method, wrong, message):
    model = looped(type("Wrong", (Careless,), {method: wrong}), epochs=1)
    with pytest.raises(FitError, match=message):
        model.select(small()[0], lambda scorer: scorer.score_catalogue(model.history(small()[0])))


def test_a_batch_for_scoring_has_no_targets():
    with pytest.raises(ValueError, match="this batch is for scoring"):
        _ = Sequences(looped(SASRec).history(small()[0]), CPU).targets


def test_sequences_of_one_row_are_nothing_to_train_on():
    with pytest.raises(FitError, match="no user has two training rows"):
        looped(SASRec).fit(small()[0].take(np.array([0, 1])))


def test_a_declaration_is_checked():
    assert SASRec.breach() is None
    assert "feed must be one of" in type("Fed", (Careless,), {"feed": "graph"}).breach()
    assert "PairParams" in type("Fed", (SASRec,), {"feed": "pairs"}).breach()


def test_the_example_reaches_a_tuned_comparison(tmp_path):
    changes = {"repeats": 1, "search.trials": 2, "params.epochs": 2, "params.dim": 8}
    changes["datasets"] = [{"name": "synthetic", "generator": {"users": 60, "interactions": 600}}]
    run = run_without_ray("examples/sequence_model.yaml", tmp_path, changes)
    results = harness.load_results(run.folder.path)
    assert sorted(results.model[results.status == "ok"]) == ["Glance", "ease", "sasrec"]
    assert results.searched.all()


@pytest.mark.parametrize(
    "name", ["sequential", "reproduce_sasrec", "reproduce_lightgcn", "reproduce_gowalla_gpu"]
)
def test_a_shipped_sweep_has_a_short_demo(name):
    _, (study,) = load_sweep(name, {}, demo=True)
    assert max(getattr(setting.params, "epochs", 0) for setting in study.settings) < 20


@needs_gpu
@pytest.mark.parametrize("name", CASES)
def test_a_model_that_was_trained_on_a_gpu_scores_alike_on_a_cpu(name):
    kind, rows = find_model(name), small()[0]
    model = looped(kind, replace(Context(), device=torch.device("cuda")), **CASES[name])
    model.fit(rows)
    (copy := looped(kind, **CASES[name])).restore_state(rows, model.fitted_state())
    torch.testing.assert_close(scores(model).cpu(), scores(copy), rtol=1e-2, atol=1e-2)
