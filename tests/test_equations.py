"""Each model against its equations, written out in NumPy one row at a time."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from harness.data.schema import Field, Schema, Side
from harness.engine.layout import Layout
from harness.engine.trained import Trained
from harness.planning.registry import find_model
from tests.builders import CPU

GENDER = Field("gender", "categorical", 3, np.array([[1], [2]]))
JOB = Field("job", "categorical", 2, np.array([[0], [1]]))
TITLE = Field("title", "text", 2, np.array([[1.0, -2.0], [0.5, 0.25], [0.0, 3.0]]))
GENRES = Field("genres", "multi", 4, np.array([[1, 3], [2, -1], [0, -1]]))
SCHEMA = Schema(Side(np.arange(2), (GENDER, JOB)), Side(np.arange(3), (TITLE, GENRES)))


class Case:
    """A model with random weights, biases included, and those weights by name."""

    def __init__(self, name, schema=SCHEMA, **params):
        model = find_model(name)
        layout = Layout(
            model, model.Params(dim=3, init_std=1, **params), schema, CPU, torch.float64
        )
        weights = layout.initial_weights(seed=1)
        weights.dense.normal_(generator=torch.Generator().manual_seed(2))
        for bank in weights.banks:
            bank.normal_(generator=torch.Generator().manual_seed(len(bank)))
        self.trained = Trained(layout, weights)
        self.user_rows, self.item_rows = (
            np.hstack(
                [m for m, b in zip(weights.banks, layout.banks, strict=True) if b.side == side]
            )
            for side in (0, 1)
        )
        self.w = layout.call(
            weights.dense, weights.own, lambda m: {k: v.numpy() for k, v in m.named_parameters()}
        )

    def user_fields(self, u):
        rows = self.user_rows  # two ids, three genders, two jobs
        return [rows[u], rows[2 + [1, 2][u]], rows[5 + u]]

    def item_fields(self, i):
        genre = self.item_rows[3:]
        genres = [(genre[1] + genre[3]) / 2, genre[2], genre[0]][i]
        return [self.item_rows[i], self.w["item_fields.maps.1.weight"] @ TITLE.values[i], genres]

    def tower(self, x, name="tower", depth=3):
        for n in range(depth):
            layer = f"{name}.hidden.{n}"
            x = np.maximum(0, self.w[f"{layer}.weight"] @ x + self.w[f"{layer}.bias"])
        return (self.w[f"{name}.output.weight"] @ x + self.w[f"{name}.output.bias"])[0]

    def attention(self, fields, side):
        a, b, c = fields
        crosses = np.array([a * b, a * c, b * c])
        matrix, bias = (
            self.w[f"{side}_fusion.weigh.hidden.weight"],
            self.w[f"{side}_fusion.weigh.hidden.bias"],
        )
        h = self.w[f"{side}_fusion.weigh.output.weight"][0]
        strengths = np.exp([h @ np.maximum(0, matrix @ cross + bias) for cross in crosses])
        return strengths / strengths.sum(), crosses

    def check(self, logit):
        expected = [[logit(u, i) for i in range(3)] for u in range(2)]
        assert len(np.unique(expected)) == 6
        scores = self.trained.score(np.array([[0], [1]]), np.array([[0, 1, 2]]))
        np.testing.assert_allclose(scores, expected, rtol=1e-10)

    def check_fusion(self, fuse):
        self.check(
            lambda u, i: self.tower(
                fuse(self.user_fields(u), "user") * fuse(self.item_fields(i), "item")
            )
        )


def test_gmf():
    case = Case("gmf")
    h, b = case.w["head.weight"][0], case.w["head.bias"][0]
    case.check(lambda u, i: h @ (case.user_rows[u] * case.item_rows[i]) + b)


@pytest.mark.parametrize(
    ("tower", "widths"), [("halving", [64, 32, 16, 8]), ("constant", [64] * 4)]
)
def test_gmf_mlp(tower, widths):
    case = Case("gmf_mlp", depth=4, tower=tower)
    assert [len(case.w[f"head.hidden.{n}.bias"]) for n in range(4)] == widths
    case.check(lambda u, i: case.tower(case.user_rows[u] * case.item_rows[i], "head", 4))


def test_concat():
    case = Case("concat")
    case.check_fusion(
        lambda fields, side: (
            case.w[f"{side}_fusion.mix.weight"] @ np.concatenate(fields)
            + case.w[f"{side}_fusion.mix.bias"]
        )
    )


@pytest.mark.parametrize(("pooling", "divisor"), [("sum", 1), ("mean", 3)])
def test_sum_pooling(pooling, divisor):
    case = Case("sum_pooling", pooling=pooling)
    case.check_fusion(lambda f, _: (f[0] * f[1] + f[0] * f[2] + f[1] * f[2]) / divisor)


def test_ifdnamf():
    case = Case("ifdnamf", attention_dim=4)
    case.check_fusion(lambda fields, side: np.matmul(*case.attention(fields, side)))


def test_ifdnamf_keeps_the_mean_attention_of_each_pair():
    case = Case("ifdnamf", attention_dim=4)
    expected = np.mean([case.attention(case.user_fields(u), "user")[0] for u in range(2)], axis=0)
    found = case.trained.diagnostics()
    pairs = ["id × gender", "id × job", "gender × job"]
    assert [found[f"attention/user/{pair}"] for pair in pairs] == pytest.approx(expected)
    assert len(found) == 6


@pytest.mark.parametrize("name", ["concat", "sum_pooling", "ifdnamf"])
def test_a_side_without_attributes_uses_its_id_and_says_so(name):
    bare = Schema(Side(np.arange(2)), Side(np.arange(3)))
    case = Case(name, bare)
    case.check(lambda u, i: case.tower(case.user_rows[u] * case.item_rows[i]))
    assert "users have no attributes" in find_model(name).notes(bare)[0]
    assert find_model(name).notes(SCHEMA) == []


def test_mf():
    case = Case("mf")
    p, q = case.user_rows, case.item_rows
    case.check(lambda u, i: p[u, :3] @ q[i, :3] + p[u, 3] + q[i, 3] + case.w["bias"])


def test_neumf():
    case = Case("neumf")
    p, q = case.user_rows, case.item_rows  # the GMF branch's table, and then the MLP's
    case.check(
        lambda u, i: (
            case.w["gmf.weight"][0] @ (p[u] * q[i])
            + case.tower(np.concatenate([p[2 + u], q[3 + i]]), "mlp")
        )
    )


def test_dnnmf():
    case = Case("dnnmf")
    case.check(lambda u, i: case.tower(np.abs([*case.user_rows[u], *case.item_rows[i]])))


def test_deephamf():
    case = Case("deephamf", depth=1, width=4)

    def affine(name, x):
        return case.w[f"{name}.weight"] @ x + case.w.get(f"{name}.bias", 0)

    def level(name, p, q):
        m = affine(f"{name}.to_dim", affine(f"{name}.hidden.0", np.r_[p, q]).clip(0))
        scores = [
            affine(f"{name}.weigh.output", affine(f"{name}.weigh.hidden", x).clip(0))
            for x in (p * q, m)
        ]
        a, b = softmax(np.ravel(scores))
        return np.r_[a * p * q, b * m]

    def rating(u, i):
        tokens = case.user_rows[u], case.item_rows[i]
        q, k, v = (
            np.array([affine(name, x) for x in tokens]) for name in ("query", "key", "value")
        )
        four = np.r_[level("plain", *tokens), level("attended", *softmax(q @ k.T / 3**0.5, 1) @ v)]
        return affine("output", four + affine("expand", affine("squeeze", four).clip(0)))[0]

    case.check(rating)


def test_weights_start_from_a_normal_cut_at_two_sigma():
    model = find_model("gmf")
    schema = Schema(Side(np.arange(2000)), Side(np.arange(3)))
    table = Layout(model, model.Params(), schema, CPU).initial_weights(0).banks[0]
    assert 0.199 < table.abs().max() <= 0.2
    assert table.std() == pytest.approx(0.08796, abs=0.001)
