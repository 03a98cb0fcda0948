"""The GPU's benchmark, as far as it can be checked without one. Nothing here is timed."""

import re

import pytest

from benchmarks import gpu_rivals
from benchmarks.commands import write_sweep
from benchmarks.gpu import PARTS, Measurement
from harness.planning.resolving import load_sweep
from tests.simulated_card import simulated_card


@pytest.mark.parametrize("name", PARTS)
def test_each_part_is_a_valid_sweep_of_20_repeats(name, tmp_path):
    keys = Measurement(PARTS[name], "cuda", quick=False).sweep()
    sweep, _ = load_sweep(write_sweep(tmp_path, **keys)[0], {})
    assert (sweep.repeats, sweep.resources.gpus) == (20, 1)
    assert PARTS[name].metric in sweep.protocol.columns


@pytest.mark.parametrize("name", ["sasrec", "lightgcn", "gmf"])
def test_a_plain_loop_keeps_to_the_rules_of_a_second_device(name, tmp_path):
    sweep, *_ = write_sweep(tmp_path, **Measurement(PARTS[name], "cpu", quick=True).sweep())
    with simulated_card():
        assert gpu_rivals.rate(sweep, "cuda", True, 0.01, lambda: None) > 0
        assert re.search(r"has 0\.\d{4}", gpu_rivals.quality(sweep, "cuda", PARTS[name].metric))


@pytest.mark.parametrize(
    ("name", "device", "verdicts"),
    [
        ("sasrec", "cuda", {"4 plain loops": "5×: **missed**"}),
        ("ifdnamf", "cuda", {"16 plain loops": "250×: met"}),
        ("ifdnamf", "cpu", {}),
    ],
)
def test_a_target_stands_beside_its_own_rival_and_only_on_a_gpu(name, device, verdicts):
    rates = {(1, False): 2, (4, False): 100, (16, False): 1}
    rows = Measurement(PARTS[name], device, quick=False).rows(300, rates)
    assert {row["Trained by"]: row["Target"] for row in rows if row["Target"]} == verdicts
