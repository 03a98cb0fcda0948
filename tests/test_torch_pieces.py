"""Each fast piece of `harness.nn` against its plain definition, in value and in gradient."""

import numpy as np
import pytest
import torch
from scipy.sparse import random_array
from torch import nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from harness.contract import History
from harness.data.schema import Interactions
from harness.kernels.softmax import softmax_in_place
from harness.nn import Dropout, Linear, Sequences, SparseMatrix, softmax_loss
from tests.builders import needs_gpu

LENGTHS = [1, 33, 4, 70, 32, 7]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(0)
    return torch.device(request.param)


def sequences(device, lengths=LENGTHS):
    users = np.arange(len(lengths))
    rows = Interactions(np.repeat(users, lengths), np.arange(sum(lengths)))
    return Sequences(History(users, len(rows), lambda: rows), device)


def leaf(device, *shape, dtype=torch.float32):
    return torch.randn(shape, device=device, dtype=dtype, requires_grad=True)


def assert_alike(found, wanted, inputs, tolerance=1e-4):
    weights = torch.randn_like(wanted)
    results = [(x, *torch.autograd.grad(x, inputs, weights)) for x in (found, wanted)]
    for ours, plain in zip(*results, strict=True):
        torch.testing.assert_close(ours, plain, rtol=0, atol=tolerance * plain.abs().max().item())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # float64 pads, as a GPU does
@pytest.mark.parametrize(("heads", "width"), [(1, 64), (2, 64), (3, 15), (1, 50)])
def test_attention_is_that_of_each_sequence_alone(device, heads, width, dtype):
    x = leaf(device, sum(LENGTHS), 3 * width, dtype=dtype)
    parts = [part.view(len(part), 3, heads, -1).permute(1, 2, 0, 3) for part in x.split(LENGTHS)]
    mixed = [scaled_dot_product_attention(*part, is_causal=True) for part in parts]
    wanted = torch.cat([part.transpose(0, 1).flatten(1) for part in mixed])
    assert_alike(sequences(device).attend(x, heads), wanted, [x])


def test_attention_drops_the_same_weights_in_its_gradient():
    cpu, size = torch.device("cpu"), 70
    batch, x = sequences(cpu, [size]), leaf(cpu, size, 3 * size)
    torch.manual_seed(1)
    revealed = batch.attend(torch.cat([torch.zeros(size, 2 * size), torch.eye(size)], 1), 1, 0.25)
    kept, earlier = revealed > 0, torch.ones(size, size, dtype=torch.bool).tril()
    assert kept[earlier].float().mean() == pytest.approx(0.75, abs=0.03)
    q, k, v = x.chunk(3, 1)
    weights = (q @ k.T / size**0.5).where(earlier, -torch.inf).softmax(1)
    torch.manual_seed(1)
    assert_alike(batch.attend(x, 1, 0.25), weights * kept / 0.75 @ v, [x])


def test_attention_refuses_a_shape_that_its_kernel_would_overrun(device):
    for shape in (sum(LENGTHS) - 1, 12), (sum(LENGTHS), 9):
        with pytest.raises(ValueError, match="attend takes"):
            sequences(device).attend(leaf(device, *shape), heads=2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.GRU(5, 6),
        lambda: nn.LSTM(5, 6, num_layers=2),
        lambda: nn.GRU(5, 6, batch_first=True),
        lambda: nn.GRU(5, 6, bidirectional=True),
    ],
)
def test_a_recurrent_network_runs_along_each_sequence_alone(device, make):
    rnn, x = make().to(device), leaf(device, sum(LENGTHS), 5)
    wanted = torch.cat([rnn(part)[0] for part in x.split(LENGTHS)])
    assert_alike(sequences(device).recur(rnn, x), wanted, [x, *rnn.parameters()], 1e-3)


def test_padding_and_positions(device):
    batch = sequences(device, [2, 1, 3])
    padded = batch.pad(batch.items + 1)
    assert padded.tolist() == [[1, 2, 0], [3, 0, 0], [4, 5, 6]]
    assert batch.unpad(padded).tolist() == [1, 2, 3, 4, 5, 6]
    assert batch.positions.tolist() == [1, 0, 0, 2, 1, 0]
    assert batch.last.tolist() == [1, 2, 5]
    assert batch.dense().tolist() == [[1, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05)])
@pytest.mark.parametrize("count", [1, 601])
def test_the_softmax_in_pieces_is_cross_entropy(device, count, dtype, tolerance):
    queries, keys = leaf(device, count, 8), leaf(device, 4000, 8)
    targets = torch.randint(4000, (count,), device=device)
    found = softmax_loss(queries, keys, targets, dtype=dtype)
    assert_alike(found, cross_entropy(queries @ keys.T, targets), [queries, keys], tolerance)


@pytest.mark.parametrize("width", [1, 31, 32, 1001])
def test_the_softmaxs_kernel_is_torchs_wherever_the_largest_logit_lies(width):
    logits = 5 * torch.randn(width + 1, width, generator=torch.Generator().manual_seed(0))
    logits.diagonal().add_(500)
    logits[0, -1] = torch.nan
    wanted = logits.double().softmax(1).float()
    softmax_in_place(logits.numpy())
    torch.testing.assert_close(logits, wanted, rtol=1e-5, atol=1e-30, equal_nan=True)


def test_a_query_may_have_any_number_of_targets(device):
    queries, keys = leaf(device, 601, 8), leaf(device, 4000, 8)
    owners = torch.randint(601, (1000,), device=device).sort().values
    targets = torch.randint(4000, (1000,), device=device)
    wanted = -(queries @ keys.T).log_softmax(1)[owners, targets].sum() / 601
    assert_alike(softmax_loss(queries, keys, targets, owners), wanted, [queries, keys])


@pytest.mark.parametrize("bias", [True, False])
def test_linear_is_torchs(device, bias):
    layer, x = Linear(64, 96, bias, device), leaf(device, 1001, 64)
    found = layer(x).relu_()  # in place, as a model may
    assert_alike(found, nn.Linear.forward(layer, x).relu(), [x, *layer.parameters()])


def test_dropout_is_independent_seeded_and_off_in_evaluation(device):
    layer, x = Dropout(0.3), leaf(device, 500, 200).T
    torch.manual_seed(1)
    first, second = layer(x), layer(x)
    kept = first != 0
    assert_alike(first, x * kept / 0.7, [x])
    assert kept.float().mean().item() == pytest.approx(0.7, abs=0.005)
    for both in kept & (second != 0), kept[1:] & kept[:-1], kept[:, 1:] & kept[:, :-1]:
        assert both.float().mean().item() == pytest.approx(0.49, abs=0.007)
    torch.manual_seed(1)
    assert torch.equal(layer(x), first)
    assert torch.equal(layer.eval()(x), x)


def test_the_sparse_product_and_some_of_its_rows(device):
    matrix = random_array((30, 20), density=0.1, rng=0)
    dense, x = torch.tensor(matrix.toarray(), device=device).float(), leaf(device, 20, 7)
    sparse = SparseMatrix(matrix).to(device)
    assert_alike(sparse @ x, dense @ x, [x])
    rows = torch.randint(30, (9, 3), device=device)
    assert_alike(sparse(x, rows), (dense @ x)[rows], [x])
    assert not sparse.state_dict()


@pytest.mark.parametrize("power", [0, 1, 3])
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_series_is_the_sum_of_the_matrixs_powers(device, symmetric, power):
    matrix = random_array((30, 30), density=0.1, rng=0)
    matrix = matrix + symmetric * matrix.T
    dense, x = torch.tensor(matrix.toarray(), device=device).float(), leaf(device, 30, 7)
    rows = torch.randint(30, (9, 3), device=device)
    wanted = sum(dense.matrix_power(n) @ x for n in range(power + 1))[rows]
    assert_alike(SparseMatrix(matrix).to(device).series(x, power, rows), wanted, [x])
