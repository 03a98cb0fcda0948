"""The ranking models that fit themselves, against their definitions on dense matrices.

Each is fitted to X and asked about longer histories H, as at a test without a refit.
"""

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from harness.contract import Context, Factors, History
from harness.data.schema import Interactions, Schema, Side
from harness.kernels import cooccurrence, elastic_net, ridge, sparse, sparse_dense
from harness.planning.registry import find_model
from tests.builders import make_fit, needs_gpu, results_of, synthetic


def binary(users, items, seed=0):
    """Uneven enough that some rows of XᵀX are full and others nearly empty."""
    rng = np.random.default_rng(seed)
    x = rng.random((users, items)) < np.geomspace(0.7, 0.02, items)
    x[rng.integers(users, size=items), np.arange(items)] = True
    x[np.arange(users), rng.integers(items, size=users)] = True
    return x.astype(float)


X = binary(40, 60)
H = np.maximum(X, np.eye(*X.shape, 9))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(sparse, "_ENTRIES_AT_ONCE", 100)
    monkeypatch.setattr(elastic_net, "_ENTRIES_AT_ONCE", 100)
    monkeypatch.setattr(cooccurrence, "_CELLS_AT_ONCE", 500)
    monkeypatch.setattr(sparse_dense, "_LANES", 7)
    monkeypatch.setattr(ridge, "_TILE", 16)


def rows_of(x):
    return Interactions(*np.array(x.nonzero(), np.int32))


def built(name, shape, seed=0, device="cpu", **params):
    kind, schema = find_model(name), Schema(*(Side(np.arange(n)) for n in shape))
    return kind(kind.Params(**params), schema, Context(seed, torch.device(device)))


def fitted(name, x=X, **params):
    model = built(name, x.shape, **params)
    model.fit(rows_of(x))
    return model


def scores(model, history=H):
    given = model.score_catalogue(model.history(rows_of(history)))
    given = given.users @ given.items.T if isinstance(given, Factors) else given
    return torch.as_tensor(given).cpu().numpy()


def assert_close(found, wanted, share=1e-5):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=share * np.abs(wanted).max())


def assert_keeps_the_top_of_each_column(model, whole, share=1e-5):
    """Whichever of those that tie."""
    kept, count = model.weights.toarray(), model.params.neighbours
    assert (np.count_nonzero(whole, axis=0) > count).any()
    assert np.count_nonzero(kept, axis=0).max() == count
    assert_close(kept, np.where(kept > 0, whole, 0), share)
    assert_close(np.sort(kept, axis=0)[-count:], np.sort(whole, axis=0)[-count:], share)
    assert_close(scores(model), H @ kept)


@pytest.mark.parametrize("most_cells", [0, 60**2])
def test_cooccurrences_are_the_weighted_product_whether_it_is_held_whole_or_not(
    monkeypatch, most_cells
):
    monkeypatch.setattr(cooccurrence, "_MOST_CELLS", most_cells)
    rng, found = np.random.default_rng(0), np.full((60, 60), np.nan)
    users, left, right = (rng.uniform(-0.2, 1, size).clip(0) for size in (40, 60, 60))
    for rows, block in cooccurrence.cooccurrences(csr_array(X), users, left, right):
        found[rows] = block.toarray()
        assert block.data.all()
    assert_close(found, left[:, None] * (X.T * users @ X) * right * (1 - np.eye(60)))


def test_popularity():
    assert_close(scores(fitted("popularity")), np.tile(X.sum(0), (len(X), 1)))


@pytest.mark.parametrize("shape", [(40, 60), (60, 40), (30, 30)])
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(shape):
    x, history = binary(*shape), binary(*shape, seed=1)
    found = scores(fitted("ease", x, penalty=2), history)
    for item in range(shape[1]):
        others = np.delete(x, item, axis=1)
        weights = np.linalg.solve(
            others.T @ others + 2 * np.eye(shape[1] - 1), others.T @ x[:, item]
        )
        assert_close(found[:, item], np.delete(history, item, axis=1) @ weights, 1e-4)


@pytest.mark.parametrize("x", [X, X.T])
def test_ease_tries_each_penalty_as_a_fit_of_its_own_would(x):
    model, tried = built("ease", x.shape), {}

    def validate(scorer):
        tried[scorer.params.penalty] = scores(scorer, x)
        return -abs(scorer.params.penalty - 100)

    assert model.select(rows_of(x), validate).chosen == {"penalty": 100}
    assert len(tried) == 7
    for penalty, found in tried.items():
        np.testing.assert_array_equal(found, scores(fitted("ease", x, penalty=penalty), x))
    other = binary(*x.shape, seed=1)
    model.fit(rows_of(other))
    np.testing.assert_array_equal(model.weights, fitted("ease", other, penalty=100).weights)


@pytest.mark.parametrize("invert", [ridge._invert_with_lapack, ridge._invert_with_torch])
def test_both_inversions_read_one_triangle_and_notice_a_singular_matrix(invert):
    whole = X.T @ X + np.eye(60)
    matrix = torch.tensor(np.triu(whole), dtype=torch.float32)
    assert invert(matrix)
    assert_close(matrix, np.linalg.inv(whole), 1e-4)
    assert not invert(torch.ones(3, 3))


@needs_gpu
@pytest.mark.parametrize("x", [X, X.T])
def test_ease_on_a_gpu_agrees_with_the_cpu(x):
    found = [scores(fitted("ease", x, device=device, penalty=10), x) for device in ("cuda", "cpu")]
    assert_close(*found, 1e-4)


def weighted(x, weighting):
    idf, lengths = np.log(x.shape[1] / (1 + x.sum(1, keepdims=True))), X.sum(0)
    tf = 2.2 / (1 + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
    return x * {"none": 1, "tfidf": idf, "bm25": idf * tf}[weighting]


def similarity(a, b, kind, shrink):
    dots, left, right = a @ b.T, (a**2).sum(1)[:, None], (b**2).sum(1)
    scale = np.sqrt(left * right) if kind == "cosine" else left + right - dots
    return dots / (scale + shrink + 1e-6) * (1 - np.eye(len(a)))


@pytest.mark.parametrize("kind", ["cosine", "jaccard"])
@pytest.mark.parametrize("weighting", ["none", "tfidf", "bm25"])
class TestNeighbours:
    def test_of_items(self, kind, weighting):
        model = fitted("itemknn", neighbours=8, shrink=3, similarity=kind, weighting=weighting)
        items = weighted(X, weighting).T
        assert_keeps_the_top_of_each_column(model, similarity(items, items, kind, 3))

    @pytest.mark.parametrize("history", [X, H])
    def test_of_users(self, kind, weighting, history):
        model = fitted("userknn", neighbours=8, shrink=3, similarity=kind, weighting=weighting)
        users = weighted(X, weighting)
        bars = np.sort(similarity(users, users, kind, 3), axis=0)[-8]
        near = similarity(weighted(history, weighting), users, kind, 3)
        assert_close(scores(model, history), (near * (near >= bars - 1e-12)) @ X)


@pytest.mark.parametrize("normalise", [True, False])
def test_rp3beta(normalise):
    x = np.maximum(X, np.random.default_rng(1).random(X.shape) < 0.4)  # dense, so without ties
    to_users, to_items = ((m / m.sum(1, keepdims=True)) ** 0.8 for m in (x.T, x))
    walks = to_users @ to_items * x.sum(0) ** -0.6 * (1 - np.eye(60))
    walks *= walks >= np.sort(walks, axis=1)[:, -8, None]
    walks /= walks.sum(1, keepdims=True) if normalise else 1
    model = fitted("rp3beta", x, neighbours=8, power=0.8, beta=0.6, normalise=normalise)
    assert_keeps_the_top_of_each_column(model, walks)


@pytest.mark.parametrize("l1_ratio", [0, 0.1, 0.3])
def test_slim(l1_ratio):
    """By projected gradient descent on scikit-learn's objective."""
    gram, penalty, weights = X.T @ X / len(X), 0.1, np.zeros((60, 60))
    for _ in range(1500):
        slope = gram @ weights - gram + penalty * (l1_ratio + (1 - l1_ratio) * weights)
        weights = (weights - slope / np.trace(gram)).clip(0) * (1 - np.eye(60))
    model = fitted("slim", neighbours=5, penalty=penalty, l1_ratio=l1_ratio)
    assert_keeps_the_top_of_each_column(model, weights, 3e-3)


def projection(matrix, dim):
    vectors = np.linalg.svd(matrix)[2][: min(dim, np.linalg.matrix_rank(matrix))]
    return vectors.T @ vectors


@pytest.mark.parametrize("dim", [5, 30, 100])
@pytest.mark.parametrize("x", [X, np.tile(X[:4], (10, 1))], ids=["full rank", "rank 4"])
def test_pure_svd(dim, x):
    assert_close(scores(fitted("pure_svd", x, dim=dim)), H @ projection(x, dim), 1e-3)


@pytest.mark.parametrize("dim", [5, 30])
def test_gfcf(dim):
    root = np.sqrt(X.sum(0))
    graph = X / np.sqrt(X.sum(1, keepdims=True)) / root
    wanted = H @ graph.T @ graph + 0.4 * (H / root) @ projection(graph, dim) * root
    assert_close(scores(fitted("gfcf", dim=dim, weight=0.4)), wanted, 1e-3)


@pytest.mark.parametrize(("weight", "penalty"), [(0.3, 0.02), (0.01, 0.003)])
def test_a_round_of_ials_scaled_solves_each_sides_equations(weight, penalty):
    def solved(x, fixed):
        shared, eye = weight * fixed.T @ fixed, penalty * np.eye(6)
        return np.array(
            [
                np.linalg.solve(
                    fixed.T * row @ fixed + shared + (row.sum() + weight * len(row)) * eye,
                    row @ fixed,
                )
                for row in x
            ]
        )

    params = {"dim": 6, "unobserved_weight": weight, "penalty": penalty}
    before, after = (fitted("ials_scaled", iterations=n, **params) for n in (2, 3))
    assert_close(after.users, solved(X, before.items), 1e-2)
    assert_close(after.items, solved(X.T, after.users), 1e-2)
    assert_close(scores(after), after.users @ after.items.T)


def test_markov_counts_what_came_next_and_then_popularity():
    sequences = {0: [2, 0, 1], 1: [0, 1, 3], 3: [4, 0, 3], 4: [4], 5: [4]}
    rows = [(u, i, time) for u, items in sequences.items() for time, i in enumerate(items)]
    user, item, time = np.array(sorted(rows), np.int32).T
    model = built("markov", (6, 6))
    model.fit(Interactions(user, item, time=time))
    asked = Interactions(np.array([0, 0, 1]), np.array([4, 0, 2], np.int32))
    found = model.score_catalogue(History(np.arange(3), 6, lambda: asked))
    assert found.astype(int).tolist() == [[0, 2, 0, 1, 0, 0], [1, 0, 0, 0, 0, 0], [0] * 6]
    assert_close(found % 1, np.tile([3, 2, 1, 2, 3, 0], (3, 1)) / 4)  # as the items' counts


def test_neighbours_that_tie_are_drawn_evenly():
    """All 30 items are alike, so each should be a neighbour of 5 others in the mean."""
    kept = [fitted("itemknn", np.ones((2, 30)), seed=n, neighbours=5).weights for n in range(40)]
    assert {weights.nnz for weights in kept} == {150}
    times = np.mean([(weights > 0).sum(1) for weights in kept], axis=0)
    assert np.abs(times - 5).max() < 4 * np.sqrt(5 / 40)


@pytest.mark.parametrize(
    "name", ["ease", "itemknn", "userknn", "rp3beta", "slim", "pure_svd", "gfcf"]
)
def test_users_and_items_without_a_training_row_change_no_score(name):
    params = {"ease": {"penalty": 5}, "itemknn": {"weighting": "bm25"}}.get(name, {})
    x, history = (np.pad(m, (0, 9)) for m in (X, H))
    history[:, -1] = name != "userknn"  # to which any item counts in a history's length
    found = scores(fitted(name, x, **params), history)
    assert_close(found[:40, :60], scores(fitted(name, **params)), 1e-4)
    assert not found[:, 60:].any()


def test_ease_fails_where_rounding_would_decide_its_scores():
    data = synthetic(items=200, interactions=3000)
    lost, sound = (results_of(data, make_fit(data, "ease", penalty=p))[0] for p in (3e-4, 3))
    assert "the penalty is too small" in lost.error
    assert sound.status == "ok"
