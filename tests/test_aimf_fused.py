"""AIMF's fused kernels against their definitions in torch, which float64 always takes.

Without a GPU, Triton interprets the GPU's kernels.
"""

from unittest.mock import Mock

import pytest
import torch
import triton.language as tl

from harness.kernels import aimf_fused, aimf_gpu
from harness.kernels.aimf_fused import (
    attention,
    dot_cells,
    extremes,
    sparse_product,
    summed_softmax,
)
from tests.builders import needs_gpu
from tests.test_aimf import sparse

COMPILED = ["cpu", "cuda"]
EVERYWHERE = COMPILED if torch.cuda.is_available() else [*COMPILED, "interpreter"]
INTERPRETED_TILE = 4  # interpreting is slow, so a few columns have to fill several tiles


def cases(small, large):
    """Each with the places that can afford it."""
    groups = (small, EVERYWHERE), (large, COMPILED)
    return [
        pytest.param(place, *case, marks=[needs_gpu] * (place == "cuda"))
        for sizes, places in groups
        for case in sizes
        for place in places
    ]


@pytest.fixture
def draw(place, monkeypatch):
    """Gives random tensors that go to the kernels of `place`."""
    generator, device = torch.Generator().manual_seed(0), "cuda" if place == "cuda" else "cpu"
    choose, triton = aimf_fused._kernels, Mock(wraps=aimf_gpu)
    if place != "cpu":
        monkeypatch.setattr(aimf_fused, "_kernels", lambda *given: choose(*given) and triton)
    if place == "interpreter":
        monkeypatch.setattr(aimf_gpu, "_TILE", tl.constexpr(INTERPRETED_TILE))
    yield lambda *shape: torch.randn(shape, generator=generator).to(device)
    assert place == "cpu" or triton.method_calls


def assert_matches(function, draw, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    fused, plain = function(*inputs), function(*(x.double() for x in inputs)).float()
    upstream = draw(*plain.shape)
    found, wanted = ((out, *torch.autograd.grad(out, inputs, upstream)) for out in (fused, plain))
    for one, other in zip(found, wanted, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=1e-6 + 1e-4 * other.abs().max().item())


@pytest.mark.parametrize(
    ("place", "tokens", "width", "size"),
    [
        *cases(
            [(1, 5, 1), (9, 3, 1), (5, 7, 6), (3, 10, 1)], [(37, 1, 1), (531, 5, 1), (130, 10, 6)]
        ),
        ("cpu", 70, 20, 2),
    ],
)
def test_attention(tokens, width, size, draw):
    assert_matches(attention, draw, size * draw(3, 2, width, tokens))


@pytest.mark.filterwarnings("ignore:overflow")  # past the end of a row, where it is masked
@pytest.mark.parametrize(("place", "tokens"), cases([(6,)], [(40,)]))
def test_attention_stays_finite_at_the_scores_of_a_high_learning_rate(tokens, draw):
    qkv = (1e5 * draw(3, 2, 5, tokens)).requires_grad_()
    out = attention(qkv)
    torch.testing.assert_close(out, attention(qkv.double()).float(), rtol=1e-4, atol=1)
    assert torch.autograd.grad(out.sum(), qkv)[0].isfinite().all()


@pytest.mark.parametrize(("place", "tokens"), cases([(9,)], [(40,)]))
def test_attention_passes_nan_on(tokens, draw):
    qkv = draw(3, 1, 5, tokens)
    qkv[1, 0, 0, 7] = torch.nan
    assert attention(qkv).isnan().all()


@pytest.mark.parametrize(
    ("place", "users", "items", "dim", "size"),
    cases([(1, 1, 1, 1), (6, 9, 3, 1), (5, 3, 6, 6)], [(300, 531, 5, 1), (9, 37, 10, 6)]),
)
def test_summed_softmax(users, items, dim, size, draw):
    assert_matches(summed_softmax, draw, size * draw(users, dim), size * draw(dim, dim, items))


@pytest.mark.parametrize(
    ("place", "count", "width"), cases([(1, 1), (19, 5), (8, 32)], [(300, 5), (300, 40)])
)
def test_dot_cells(count, width, draw):
    users, items = ((draw(count).abs() * 100).long() % size for size in (9, 14))
    left, right = draw(9, width), draw(14, width)
    used = (torch.arange(count) % 3 < 2).to(left)  # padding has a gradient of 0
    assert_matches(lambda *pair: dot_cells(*pair, users, items) * used, draw, left, right)


@pytest.mark.parametrize("place", ["cpu"])  # a GPU has no kernel for it
@pytest.mark.parametrize("width", [1, 30])
def test_sparse_product(width, draw):
    rows, columns = ((draw(300).abs() * 100).long() % count for count in (9, 14))
    values, dense = draw(300), draw(14, width)
    assert_matches(lambda x: sparse_product(values.to(x), rows, columns, x, 11), draw, dense)


@pytest.mark.parametrize(
    ("place", "users", "items", "width"),
    cases([(1, 1, 2), (7, 10, 3), (6, 5, 40)], [(37, 300, 10)]),
)
def test_extremes(users, items, width, draw):
    base, left, right = draw(users, items).relu(), draw(users, width) / 9, draw(items, width)
    for shift in 0, 9, -9:  # the zeros past a row's end must be neither extreme
        whole = base + shift + left @ right.T
        ends = extremes(sparse(base + shift), left, right)
        assert whole[ends].tolist() == [whole.min(), whole.max()]
