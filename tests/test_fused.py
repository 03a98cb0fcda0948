"""The GPU's written kernels against the plain loop. Without a GPU, Triton interprets them."""

import pytest
import torch
from torch import nn

from harness.baselines.gmf import GMF
from harness.engine import adam
from harness.engine.batches import Batches, Block
from harness.engine.gpu.fused_stack import FusedStack
from harness.engine.gpu.general_stack import DeviceStack
from harness.engine.gpu.program import Unfusable
from harness.engine.layout import Layout
from harness.fitting.stacked import make_stack
from harness.planning.registry import find_model
from tests.builders import CPU, make_fit, needs_gpu, synthetic, train
from tests.test_adam import RATING, STACKED, gaps

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
STEPS = 4 if DEVICE == CPU else None  # interpreting is slow


def fused(layout, compiled, epsilon):
    stack = FusedStack(layout, epsilon)
    stack.steps_per_graph = 3 if DEVICE == CPU else 8
    return stack


class Assorted(GMF):
    """The operations that no built-in model uses."""

    def __init__(self, params, schema):
        super().__init__(params, schema)
        self.mix, self.last = nn.Linear(params.dim + 1, 6), nn.Linear(3, 1)
        self.scale = nn.Parameter(torch.rand(3))

    def score(self, user, item):
        user, item = torch.broadcast_tensors(user, item)
        distance = ((user - item).square().mean(-1, keepdim=True) + 1).sqrt()
        left, right = self.mix(torch.cat([user * item, distance.log()], -1)).chunk(2, -1)
        gates = (1 - right.tanh()) * (-self.scale).exp() / distance
        return self.last(left.softmax(-1) * gates).squeeze(-1) + user[..., 2] * item[..., 5]


@pytest.mark.parametrize("model", [*STACKED, *RATING, Assorted])
def test_exact_as_epsilon_vanishes(model):
    for gap, moved in gaps(model, fused, torch.float64, 1e-16, device=DEVICE, steps=STEPS):
        assert gap.max() < 1e-6
        assert moved.mean() > 2e-4


@pytest.mark.parametrize(("name", "dim"), [("concat", 10), ("gmf_mlp", 80), ("mf", 16)])
def test_close_in_float32_at_other_widths(name, dim):
    for gap, moved in gaps(name, fused, torch.float32, adam.EPSILON, False, DEVICE, STEPS, dim=dim):
        assert gap.mean() < 0.02 * moved.mean()


@pytest.mark.parametrize(("name", "shape"), [("gmf", {"dim": 20}), ("neumf", {"depth": 1})])
def test_dropout_has_the_masks_of_the_general_step_at_each_lanes_rate(name, shape):
    data, model = synthetic(), find_model(name)
    params = [model.Params(batch_size=32, dropout=p, **shape) for p in (0, 0.4)]
    layout = Layout(model, params[0], data.schema, DEVICE, torch.float64, mates=params[1:])
    block = next(Batches(layout, data.interactions, 0).epoch())
    block = Block(*(torch.stack([column[:2]] * 2, 1) for column in block))

    def trained(stack):
        stack.start([layout.initial_weights(2**40 + 7, p) for p in params], [0.01] * 2, [0] * 2)
        losses = stack.run(block) + stack.run(block)
        return losses, [stack.weights(lane).banks for lane in (0, 1)]

    found = trained(FusedStack(layout, 1e-16))
    torch.testing.assert_close(found, trained(DeviceStack(layout, False, 1e-16)), atol=1e-6, rtol=0)
    assert abs(found[0][0] - found[0][1]) > 1e-4


def test_a_loss_over_lists_goes_to_the_general_step():
    with pytest.raises(Unfusable, match="list"):
        FusedStack(Layout(GMF, GMF.Params(loss="bpr"), synthetic().schema, DEVICE))


class Reversed(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda x: x * 1)
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(lambda _, gradient: -gradient)


@pytest.mark.parametrize(
    ("encode", "dim", "reason"),
    [
        (lambda self, x: x - x.mean(0), 8, "other rows"),
        (lambda self, x: nn.functional.dropout(x, 0.1, self.training), 8, "it uses"),
        (lambda self, x: x @ (self.head.weight.T * self.head.weight), 8, "not a parameter"),
        (lambda self, x: x.sin(), 8, "aten.sin"),
        (lambda self, x: x * x.detach(), 8, "gradient"),
        (lambda self, x: x * x.data, 8, "gradient"),
        (lambda self, x: x + torch.no_grad()(torch.neg)(x), 8, "gradient"),
        (lambda self, x: Reversed.apply(x), 8, "gradient"),
        (lambda self, x: x if x.sum() > 0 else -x, 8, "cannot be traced"),
        (lambda self, x: x, 1000, "too large"),
    ],
)
def test_what_the_kernels_do_not_cover_goes_to_the_general_step(encode, dim, reason):
    model = type("Odd", (GMF,), {"encode_user": lambda self, rows: encode(self, rows["id"])})
    layout = Layout(model, model.Params(dim=dim), synthetic().schema, DEVICE)
    with pytest.raises(Unfusable, match=reason):
        FusedStack(layout)
    assert DEVICE == CPU or type(make_stack(layout, compiled=True)) is DeviceStack


def test_a_table_that_only_the_penalty_reads_whole_is_refused_before_training():
    model = type("Part", (GMF,), {"score": lambda self, u, i: (u[..., :8] * i[..., :8]).sum(-1)})
    with pytest.raises(Unfusable, match="too large"):
        FusedStack(Layout(model, model.Params(dim=1000), synthetic().schema, DEVICE))


@needs_gpu
def test_whole_fits_take_the_course_of_the_general_step():
    data = synthetic()
    quick = {"dim": 8, "batch_size": 32, "patience": 9}
    fits = [make_fit(data, "gmf_mlp", r, epochs=2 + r, **quick) for r in range(3)]
    general, written = (train(data, *fits, device=DEVICE, compile=mode) for mode in (False, True))
    for expected, found in zip(general, written, strict=True):
        assert found.stopper.losses == pytest.approx(expected.stopper.losses, rel=2e-3)
        assert found.stopper.scores == pytest.approx(expected.stopper.scores, abs=0.02)
