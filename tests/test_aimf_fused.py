"""AIMF's fused kernels against their definitions in torch, which float64 always takes."""

import pytest
import torch

from harness.kernels.aimf_fused import (
    attention,
    dot_cells,
    extremes,
    sparse_product,
    summed_softmax,
)
from tests.test_adam import needs_gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def draw(request):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator).to(request.param)


def assert_matches(function, draw, *inputs):
    inputs = [x.requires_grad_() for x in inputs]
    fused, plain = function(*inputs), function(*(x.double() for x in inputs)).float()
    upstream = draw(*plain.shape)
    found, wanted = ((out, *torch.autograd.grad(out, inputs, upstream)) for out in (fused, plain))
    for one, other in zip(found, wanted, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=1e-6 + 1e-4 * other.abs().max().item())


@pytest.mark.parametrize(
    ("tokens", "width", "size"), [(1, 5, 1), (37, 1, 1), (531, 5, 1), (130, 10, 6)]
)
def test_attention(tokens, width, size, draw):
    assert_matches(attention, draw, size * draw(3, 2, width, tokens))


def test_attention_stays_finite_at_the_scores_of_a_high_learning_rate(draw):
    qkv = (1e5 * draw(3, 2, 5, 40)).requires_grad_()
    out = attention(qkv)
    torch.testing.assert_close(out, attention(qkv.double()).float(), rtol=1e-4, atol=1)
    assert torch.autograd.grad(out.sum(), qkv)[0].isfinite().all()


def test_attention_passes_nan_on(draw):
    qkv = draw(3, 1, 5, 40)
    qkv[1, 0, 0, 7] = torch.nan
    assert attention(qkv).isnan().all()


@pytest.mark.parametrize(
    ("users", "items", "dim", "size"), [(1, 1, 1, 1), (300, 531, 5, 1), (9, 37, 10, 6)]
)
def test_summed_softmax(users, items, dim, size, draw):
    assert_matches(summed_softmax, draw, size * draw(users, dim), size * draw(dim, dim, items))


@pytest.mark.parametrize("width", [5, 40])
def test_dot_cells(width, draw):
    users, items = ((draw(300).abs() * 100).long() % count for count in (9, 14))
    left, right = draw(9, width), draw(14, width)
    assert_matches(lambda *pair: dot_cells(*pair, users, items), draw, left, right)


@pytest.mark.parametrize("width", [1, 30])
def test_sparse_product(width, draw):
    rows, columns = ((draw(300).abs() * 100).long() % count for count in (9, 14))
    values, dense = draw(300), draw(14, width)
    assert_matches(lambda x: sparse_product(values.to(x), rows, columns, x, 11), draw, dense)


@pytest.mark.parametrize(("users", "items", "width"), [(1, 1, 2), (37, 300, 10), (6, 5, 40)])
def test_extremes(users, items, width, draw):
    base, left, right = draw(users, items).relu(), draw(users, width) / 9, draw(items, width)
    whole = base + left @ right.T
    assert whole[extremes(base, left, right)].tolist() == [whole.min(), whole.max()]
