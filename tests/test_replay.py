"""Every call of a replayed function does its work once."""

import pytest
import torch

from harness.kernels.replay import Replay
from tests.builders import needs_gpu


def check_draws(device):
    """Gives how often the function's Python code ran."""
    own, twin = (torch.Generator(device).manual_seed(1) for _ in range(2))
    total, wanted, calls = torch.zeros(9, device=device), torch.zeros(9, device=device), []

    def add_a_draw():
        calls.append(None)
        total.add_(torch.rand(9, generator=own, device=device))

    replay = Replay(add_a_draw, device, [own], warm_ups=2)
    for _ in range(6):
        replay()
        wanted += torch.rand(9, generator=twin, device=device)
        assert torch.equal(total, wanted)
    return len(calls)


def test_a_cpu_calls_the_function_every_time():
    assert check_draws(torch.device("cpu")) == 6


@needs_gpu
@pytest.mark.parametrize("stream", ["default_stream", "Stream"])
def test_a_gpu_warms_up_captures_and_then_replays(stream):
    with torch.cuda.stream(getattr(torch.cuda, stream)()):
        assert check_draws(torch.device("cuda")) == 3
