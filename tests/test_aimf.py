"""AIMF against its equations, written out densely and with loops."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from harness.contract import Context
from harness.kernels import aimf_fused
from harness.kernels.aimf_fused import Sparse
from harness.models import aimf
from harness.models.aimf import AIMF, AIMFParams, Network
from harness.models.nmf import factorise
from harness.planning.registry import find_model
from tests.builders import make_fit, needs_gpu, results_of, synthetic

USERS, ITEMS, DIM = 6, 7, 3


def sparse(dense):
    cells = dense.nonzero(as_tuple=True)
    return Sparse.of(*cells, dense[cells], dense.shape)


def all_scores(params, device):
    data = synthetic()
    model = AIMF(params, data.schema, Context(device=torch.device(device)))
    model.fit(data.interactions)
    return model.score(np.arange(60)[:, None], np.arange(50)[None]).cpu()


def slide_by_loop(queries, keys, form):
    """`keys` is (d, N), as in the paper."""
    extended = np.hstack([keys] * (1 + DIM))
    weights = []
    for query in queries:
        windows = range(keys.shape[1])
        scores = np.array([[query @ key[w : w + DIM] for key in extended] for w in windows])
        weights.append(
            softmax(scores.mean(0)) if form == "equation" else softmax(scores, 1).mean(0)
        )
    return np.array(weights)


def dense_prediction(w, params, x):
    def mlp(side, rows):
        for layer in [f"{side}_mlp.0.0", f"{side}_mlp.0.1"] if params.mlp else []:
            rows = (rows @ w[f"{layer}.weight"].T + w[f"{layer}.bias"]).clip(0)
        return rows @ w[f"{side}_mlp.1.weight"].T + w[f"{side}_mlp.1.bias"] if params.mlp else rows

    p, q = mlp("user", w["p"]), mlp("item", w["q"]).T
    fused = p @ q
    if params.slide_attention:
        queries = p @ w["slide.query.weight"].T
        weights = slide_by_loop(queries, w["slide.key.weight"] @ q, params.slide)
        fused = weights @ (w["slide.value.weight"] @ q)
    if params.self_attention:
        q1, q2, k1, k2, v1, v2 = np.split(x @ w["among_users.project.weight"].T, 6, axis=1)
        heads = [softmax(a @ b.T / DIM**0.5, 1) @ c for a, b, c in [(q1, k1, v1), (q2, k2, v2)]]
        residual = np.hstack(heads) @ w["among_users.output.weight"].T + x
        fused = fused + (residual - residual.min()) / (residual.max() - residual.min())
    return np.where(fused > 0, fused, w["activation.weight"] * fused)


@pytest.mark.parametrize(
    ("name", "slide"),
    [("aimf", "algorithm"), *((n, "equation") for n in ("aimf", "aimf_ss", "aimf_sm", "aimf_ms"))],
)
def test_values_and_gradients_match_the_dense_equations(name, slide, monkeypatch):
    monkeypatch.setitem(aimf_fused._CELLS_AT_ONCE, "cpu", 30)
    rng = np.random.default_rng(0)
    params = find_model(name).Params(dim=DIM, hidden=[5, 4], slide=slide)
    x = rng.integers(6, size=(USERS, ITEMS)) / 5
    network = Network(params, torch.zeros(USERS, DIM), torch.zeros(ITEMS, DIM)).double()
    w = {key: rng.normal(0, 0.7, value.shape) for key, value in network.state_dict().items()}
    network.load_state_dict({key: torch.tensor(value) for key, value in w.items()})
    ratings, cells = sparse(torch.tensor(x)), torch.tensor(np.indices(x.shape)).flatten(1)
    found = network(ratings, *cells, ratings.at(*cells))
    np.testing.assert_allclose(found.detach(), dense_prediction(w, params, x).ravel(), atol=1e-10)

    found.square().sum().backward()
    way = {key: rng.normal(size=value.shape) for key, value in w.items()}
    ahead, behind = (
        np.square(dense_prediction({k: w[k] + h * way[k] for k in w}, params, x)).sum()
        for h in (1e-6, -1e-6)
    )
    slope = sum((value.grad.numpy() * way[key]).sum() for key, value in network.named_parameters())
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


def test_nmf_fits_the_observed_cells_or_all_of_them():
    generator = torch.Generator().manual_seed(0)
    whole = torch.rand(40, 1, generator=generator) * torch.rand(1, 30, generator=generator) + 0.1
    ratings = whole * (torch.rand(40, 30, generator=generator) < 0.5)
    observed, everything = (
        factorise(sparse(ratings), 2, 100, only, generator) for only in (True, False)
    )
    assert all((factor >= 0).all() for factor in (*observed, *everything))
    assert (observed[0] @ observed[1].T - whole).abs().mean() < 0.03
    assert (everything[0] @ everything[1].T).mean().item() == pytest.approx(
        ratings.mean().item(), rel=0.1
    )


@pytest.mark.parametrize(("preset", "share"), [("masked", 0.2), ("literal", 1)])
def test_the_masked_preset_hides_the_cells_that_it_learns_from(preset, share, monkeypatch):
    data, seen, forward = synthetic(), [], Network.forward

    def spy(network, ratings, users, items, own):
        assert torch.equal(own, ratings.dense[users, items])
        seen.append((len(users), int(own.count_nonzero()), int(ratings.dense.count_nonzero())))
        return forward(network, ratings, users, items, own)

    monkeypatch.setattr(Network, "forward", spy)
    model = AIMF(AIMFParams(preset=preset, steps=20), data.schema, Context())
    model.fit(data.interactions)
    assert np.mean([cells for cells, _, _ in seen]) == pytest.approx(600 * share, rel=0.1)
    for cells, visible, total in seen:
        assert (visible, total) == ((0, 600 - cells) if preset == "masked" else (600, 600))
    rows = data.interactions
    assert model.ratings.dense[rows.user, rows.item].tolist() == pytest.approx(
        (rows.rating / 5).tolist()
    )


@pytest.mark.parametrize("mask", [1e-9, 0.2, 0.99])
def test_padding_the_hidden_cells_to_a_fixed_length_changes_nothing(mask, monkeypatch):
    params, listed, lengths = AIMFParams(steps=20, mask=mask), aimf.listed, set()

    def padded_list(hidden, share, padded):
        places, weights = listed(hidden, share, padded=True)
        lengths.add(len(places))
        return places, weights

    plain = all_scores(params, "cpu")
    monkeypatch.setattr(aimf, "listed", padded_list)
    torch.testing.assert_close(all_scores(params, "cpu"), plain, rtol=0, atol=1e-3)
    assert len(lengths) == 1


def test_each_preset_has_its_own_learning_rate_unless_one_is_given():
    literal = find_model("aimf_literal").Params
    rates = [AIMFParams(), AIMFParams(preset="literal"), literal(), literal(learning_rate=0.1)]
    assert [params.learning_rate for params in rates] == [0.003, 0.5, 0.5, 0.1]


def test_it_stops_on_validation_and_is_refitted_for_the_best_steps():
    data = synthetic()
    (result,) = results_of(data, make_fit(data, "aimf", stall=30))
    steps, errors = result.arrays["curve.step"], result.arrays["curve.validation"]
    best = steps[errors.argmin()]
    assert (result.values["best_epoch"], steps[-1]) == (best, best + 30)
    assert (result.values["val_rmse"], result.values["hit_epoch_cap"]) == (errors.min(), False)
    assert result.values["train_rows"] == steps[-1] * 432 + best * 480


@needs_gpu
@pytest.mark.parametrize("slide", ["equation", "algorithm"])
def test_the_gpu_agrees_with_the_cpu(slide):
    params = AIMFParams(preset="literal", learning_rate=0.001, steps=5, slide=slide)
    scores = (all_scores(params, device) for device in ("cpu", "cuda"))
    torch.testing.assert_close(*scores, rtol=0, atol=0.02)


@needs_gpu
@pytest.mark.parametrize(("slide", "dim"), [("equation", 5), ("algorithm", 5), ("algorithm", 12)])
def test_replayed_steps_agree_with_those_run_from_python(slide, dim, monkeypatch):
    params = AIMFParams(learning_rate=0.001, steps=12, slide=slide, dim=dim)
    replayed = all_scores(params, "cuda")
    monkeypatch.setattr(aimf, "Replay", lambda step, device, generators: step)
    torch.testing.assert_close(replayed, all_scores(params, "cuda"), rtol=0, atol=0.01)
