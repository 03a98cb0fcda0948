"""A stacked fit against the same fit trained alone with `torch.optim.Adam`."""

import numpy as np
import pytest
import torch

from benchmarks.plain_loop import PlainLoop
from harness.engine import adam
from harness.engine.batches import Batches, Block
from harness.engine.cpu.stack import CpuStack
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.layout import Layout
from harness.planning.registry import find_model
from tests.builders import CPU, needs_compiler, needs_gpu, synthetic

STACKED = ["gmf", "gmf_mlp", "concat", "sum_pooling", "ifdnamf", "mf", "neumf"]
RATING = ["dnnmf", "deephamf"]
LANES = [{"lr": 0.001, "l2": 0.0}, {"lr": 0.003, "l2": 0.01}]


def gaps(model, kind, dtype, epsilon, compiled=False, device=CPU, steps=None, **shape):
    """Per lane: each weight's distance from the plain loop's, and from where it started."""
    dataset, model = synthetic(), find_model(model) if isinstance(model, str) else model
    # Batches of 23 rows leave most rows idle for a while, and need padding.
    params = [model.Params(**{"dim": 8, "batch_size": 23} | shape | lane) for lane in LANES]
    layouts = [Layout(model, p, dataset.schema, device, dtype) for p in params]
    starts = [layout.initial_weights(seed) for seed, layout in enumerate(layouts)]
    blocks = [next(Batches(layouts[0], dataset.interactions, seed).epoch()) for seed in (0, 1)]
    blocks = [Block(*(column[:steps] for column in block)) for block in blocks]
    stack = kind(layouts[0], compiled, epsilon)
    stack.start(starts, [p.lr for p in params], [p.l2 for p in params])
    losses = stack.run(Block(*(torch.stack(column, 1) for column in zip(*blocks, strict=True))))

    for lane, block in enumerate(blocks):
        loop = PlainLoop(layouts[lane], starts[lane], epsilon)
        loss = sum(
            loop.step(u[w > 0], i.view(-1, len(u)).squeeze(0)[..., w > 0], y[w > 0])
            for u, i, y, w in zip(*block, strict=True)
        )
        assert losses[lane].item() == pytest.approx(loss.item(), rel=1e-3)
        alone, stacked, start = (
            torch.cat([part.flatten() for part in (*w.banks, w.dense)])
            for w in (loop.weights(), stack.weights(lane), starts[lane])
        )
        yield (stacked[: len(alone)] - alone).abs(), (start[: len(alone)] - alone).abs()


@pytest.mark.parametrize("kind", [CpuStack, DeviceStack])
@pytest.mark.parametrize("name", STACKED + RATING)
def test_exact_as_epsilon_vanishes(name, kind):
    # Not smaller: Adam would blow the rounding of a gradient that is truly 0 up to a whole step.
    for gap, moved in gaps(name, kind, torch.float64, 1e-16):
        assert gap.max() < 1e-6
        assert moved.mean() > 2e-3


@pytest.mark.parametrize("kind", [CpuStack, DeviceStack])
@pytest.mark.parametrize("name", STACKED + RATING)
def test_close_at_the_default_epsilon(name, kind):
    for gap, moved in gaps(name, kind, torch.float32, adam.EPSILON):
        assert gap.mean() < 0.02 * moved.mean()


@pytest.mark.parametrize("kind", [CpuStack, DeviceStack])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("bpr", {}),
        ("concat", {"loss": "bpr", "negatives": 3}),
        ("gmf", {"loss": "sampled_softmax"}),
    ],
)
def test_the_losses_over_lists_are_exact_too(name, shape, kind):
    # These losses ignore a bias that a whole list shares, so its gradient is rounding alone.
    for gap, moved in gaps(name, kind, torch.float64, 1e-11, **shape):
        assert gap.max() < 1e-5
        assert moved.mean() > 1e-3


@needs_compiler
@pytest.mark.parametrize("kind", [CpuStack, DeviceStack])
def test_compiled_steps_are_exact_too(kind):
    for gap, _ in gaps("ifdnamf", kind, torch.float64, 1e-16, compiled=True):
        assert gap.max() < 1e-6


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["gmf", "ifdnamf"])
def test_cuda_graphs_are_exact_too(name, compiled):
    for gap, _ in gaps(name, DeviceStack, torch.float64, 1e-16, compiled, torch.device("cuda")):
        assert gap.max() < 1e-6


@pytest.mark.parametrize(("last", "now"), [(1, 2), (3, 900), (39_990, 40_020), (50, 45_000)])
def test_catching_up_equals_idle_steps(last, now):
    w, m, v = 0.5, 0.02, 0.0003
    state = torch.tensor([[w], [m], [v]], dtype=torch.float64)
    for t in range(last + 1, now + 1):
        m, v = 0.9 * m, 0.999 * v
        w -= 0.01 * (m / (1 - 0.9**t)) / np.sqrt(v / (1 - 0.999**t))
    schedule = torch.tensor(adam.make_schedule(0.0))
    found = adam.catch_up(state, torch.tensor(last), torch.tensor([now]), 0.01, schedule)
    assert found.flatten().tolist() == pytest.approx([w, m, v], rel=1e-10, abs=1e-20)
