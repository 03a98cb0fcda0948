"""The CPU's fast paths, each against the torch operations that it stands for."""

import pytest
import torch
from torch.nn.functional import dropout

from harness.engine.batches import Batches, Block
from harness.engine.cpu import recording
from harness.engine.cpu.stack import CpuStack
from harness.engine.dropout import KeyedDropout, keyed_scale, keyed_scale_in_torch
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.gradient import trace
from harness.engine.layout import Layout
from harness.kernels import small_matmul
from harness.kernels.small_matmul import AVX2, AVX512, bind_bmm
from harness.planning.registry import find_model
from tests.builders import CPU, needs_compiler, synthetic


def matrix(rows, columns, transposed, dtype):
    """Whole numbers, whose sums are exact, inside a larger matrix."""
    shape = (columns, rows) if transposed else (rows, columns)
    inner = torch.randint(-9, 9, (1, shape[0] + 2, shape[1] + 3)).to(dtype)[:, 1:-1, 1:-2]
    return inner.mT if transposed else inner


@pytest.mark.parametrize("registers", [AVX512, AVX2, None])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("m", "k", "n", "transposed"),
    [(32, 40, 64, "b"), (19, 300, 10, "a"), (7, 5, 83, ""), (1, 1, 1, "ab"), (9, 3, 17, "out")],
)
def test_a_bound_product_is_torchs(m, k, n, transposed, dtype, registers, monkeypatch):
    monkeypatch.setattr(small_matmul, "host_registers", lambda: registers)
    a, b = matrix(m, k, "a" in transposed, dtype), matrix(k, n, "b" in transposed, dtype)
    framed = torch.full((1, m + 2, n + 2), 0.5, dtype=dtype)
    framed = framed.mT.contiguous().mT if transposed == "out" else framed
    expected = framed.clone()
    multiply = bind_bmm(a, b, framed[:, 1:-1, 1:-1])
    for _ in range(2):
        a += 1
        b -= 1
        multiply()
        expected[:, 1:-1, 1:-1] = a @ b
        assert torch.equal(framed, expected)


def with_sorting(x, weights):
    """Kernels of Inductor's, a product, and operators that Inductor leaves to torch."""
    hidden = torch.bmm(x.sin(), weights).sort(-1).values
    return hidden.cumsum(1).relu(), torch.bmm(hidden.view(2, 4, 5), hidden.view(2, 5, 4))


@needs_compiler
@pytest.mark.parametrize("kernels_are_seen", [True, False])
def test_a_replay_follows_its_inputs(kernels_are_seen, monkeypatch):
    if not kernels_are_seen:
        monkeypatch.setattr(recording, "_KERNEL", "another name")
    inputs = [torch.zeros(1, 8, 3), torch.zeros(1, 3, 5)]
    call = recording.record(trace(with_sorting, inputs, compiled=True), inputs)
    assert (call()[0] is call()[0]) == kernels_are_seen
    for _ in range(2):
        for x in inputs:
            x.normal_()
        torch.testing.assert_close([*map(torch.tensor, call())], with_sorting(*inputs))


@needs_compiler
def test_graphs_that_differ_only_in_a_constant_are_not_confused():
    for constant in torch.rand(2, 64):
        inputs = [torch.zeros(64)]
        graph = trace(lambda x: (x + constant,), inputs, compiled=True)  # noqa: B023
        (found,) = recording.record(graph, inputs)()
        assert torch.equal(torch.tensor(found), inputs[0] + constant)


def trained(stack, seeds):
    """Each lane's loss and weights after two blocks. A lane's settings follow from its seed."""
    layout, rows = stack.layout, synthetic().interactions
    rates = [0.001 * (1 + seed) for seed in seeds]
    stack.start([layout.initial_weights(seed) for seed in seeds], rates, rates)
    blocks = [next(Batches(layout, rows, seed).epoch()) for seed in seeds]
    block = Block(*(torch.stack(column, 1)[:9] for column in zip(*blocks, strict=True)))
    losses = stack.run(block) + stack.run(block)
    weights = map(stack.weights, range(len(seeds)))
    return [(loss, *w.banks, w.dense) for loss, w in zip(losses, weights, strict=True)]


def make_layout(name, dim, dtype):
    model = find_model(name)
    return Layout(model, model.Params(dim=dim, batch_size=50), synthetic().schema, CPU, dtype)


@pytest.mark.parametrize("dim", [1, 21, 130])
def test_the_row_kernels_follow_the_definition_at_widths_that_fill_no_register(dim):
    layout = make_layout("sum_pooling", dim, torch.float64)
    found, expected = (
        trained(kind(layout, compiled=False), [0, 1]) for kind in (CpuStack, DeviceStack)
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-11)


@needs_compiler
def test_a_compiled_fit_is_bit_equal_in_stacks_of_any_width_which_share_one_replay():
    layout = make_layout("gmf_mlp", 10, torch.float32)
    stack = CpuStack(layout, compiled=True)
    (alone,) = trained(stack, [2])
    seconds = stack.compile_seconds
    together = trained(stack, [0, 1, 2])
    torch.testing.assert_close(together[2], alone, rtol=0, atol=0)
    assert stack.compile_seconds == seconds
    (graph,) = stack._built.values()
    assert graph.gradient()[1] is graph.gradient()[1]
    eager = trained(CpuStack(layout, compiled=False), [0, 1, 2])
    torch.testing.assert_close(together, eager, rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_kernels_masks_are_the_definitions(dtype):
    starts = torch.tensor([0, 7, 2**31 + 5, 2**32 - 1])
    leasts = torch.tensor([0, 2**30, 3 * 2**30, 2**32])
    given = starts, leasts, torch.tensor([1, 4 / 3, 4, 1], dtype=dtype)
    found = torch.vmap(lambda *lane: keyed_scale(*lane, 1003))(*given)
    assert torch.equal(found, torch.vmap(lambda *lane: keyed_scale_in_torch(*lane, 1003))(*given))
    assert (found > 0).float().mean(1).tolist() == pytest.approx([1, 0.75, 0.25, 0], abs=0.05)


def with_dropout(x, key, rate):
    def lane(x, key, rate):
        with KeyedDropout(key):
            return dropout(dropout(x, rate).exp(), 0.5)

    return (torch.vmap(lane)(x, key, rate),)


@needs_compiler
def test_a_replays_masks_follow_its_key_and_rate():
    inputs = [torch.zeros(1, 8, 9), torch.zeros(1).long(), torch.zeros(1)]
    call = recording.record(trace(with_dropout, inputs, compiled=True), inputs)
    assert call()[0] is call()[0]
    for key, rate in (3, 0.1), (4, 0.1), (5 << 32, 0.6):
        inputs[0].normal_()
        inputs[1].fill_(key)
        inputs[2].fill_(rate)
        torch.testing.assert_close(torch.tensor(call()[0]), with_dropout(*inputs)[0])


def test_a_type_without_a_kernel_has_the_same_mask():
    def kept(dtype):
        with KeyedDropout(torch.tensor(5)):
            return dropout(torch.ones(99, dtype=dtype), 0.5)

    assert torch.equal(kept(torch.bfloat16), kept(torch.float32).bfloat16())
