"""Under `compile: auto`, a compiler's failure costs speed and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from harness.contract import Context
from harness.engine.cpu import recording
from harness.engine.gpu.general_stack import DeviceStack
from harness.fitting import stacked
from harness.kernels import aimf_cpu, aimf_fused, fallback
from harness.models.aimf import AIMF, AIMFParams
from tests.builders import make_fit, results_of, synthetic

QUICK = {"dim": 8, "epochs": 3, "patience": 1, "lr": 0.01}


@pytest.fixture(autouse=True)
def no_fallback_yet():
    fallback.taken.clear()
    yield
    fallback.taken.clear()


def figures(compile):
    data = synthetic()
    results = results_of(
        data, *(make_fit(data, "gmf", r, **QUICK) for r in (0, 1)), compile=compile
    )
    return [r.error or (r.values["compiled"], r.arrays["curve.loss"].tolist()) for r in results]


def broken(*args, **kwargs):
    raise AttributeError("no such thing in this release")


def test_a_compiler_that_exists_and_fails_gives_the_figures_of_none(tmp_path):
    compiler = tmp_path / "g++"
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "g++ (GCC) 8.5.0" || exit 1\n')
    compiler.chmod(0o755)
    script = "from tests.test_fallback import *; print(figures('auto'), len(fallback.taken))"
    changes = {"CXX": str(compiler), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    root, command = Path(__file__).parent.parent, [sys.executable, "-c", script]
    printed = subprocess.check_output(command, env=os.environ | changes, cwd=root, text=True)
    assert printed.strip() == f"{figures(False)} 1"


@pytest.mark.parametrize(
    "entry", ["torch._inductor.standalone_compile", "torch.fx.experimental.proxy_tensor.make_fx"]
)
def test_a_private_entry_point_of_torchs_may_fail(entry, monkeypatch):
    expected = figures(False)
    monkeypatch.setattr(stacked, "can_compile", lambda device: True)
    monkeypatch.setattr(entry, broken)
    assert figures("auto") == expected
    assert "no such thing" in next(iter(fallback.taken.values()))
    assert all("resources.compile" in error for error in figures(True))


def test_a_graph_that_cannot_be_recorded_is_called(monkeypatch):
    monkeypatch.setattr(recording, "_Recorder", broken)
    assert recording.record(lambda x: [x + 1], [torch.ones(1)])()[0].tolist() == [2]


def test_fused_kernels_that_fail_give_way_to_the_general_step(monkeypatch):
    def make_stack(layout, compiled, fused):
        stack = DeviceStack(layout, compiled=False)
        if fused:
            stack._take_steps = fallback.compiling(fallback.FUSING)(broken)
        return stack

    monkeypatch.setattr(stacked, "make_stack", make_stack)
    found = figures("auto")
    assert list(fallback.taken) == [fallback.FUSING]
    monkeypatch.setattr(stacked, "make_stack", lambda layout, *_: DeviceStack(layout, False))
    assert found == figures(False)


def test_aimf_does_without_kernels_that_cannot_be_built(monkeypatch):
    def weights():
        model = AIMF(AIMFParams(steps=3, nmf_iterations=2), data.schema, Context())
        model.fit(data.interactions)
        return model.network.p

    def as_on_a_gpu(*_):
        return aimf_fused._gpu_kernels() and aimf_cpu

    data = synthetic()
    monkeypatch.setattr(aimf_fused, "_kernels", lambda *_: None)
    expected = weights()
    monkeypatch.setattr(aimf_fused, "_kernels", as_on_a_gpu)
    monkeypatch.setattr(aimf_cpu, "attend_back", fallback.compiling(fallback.AIMF_KERNELS)(broken))
    assert torch.equal(weights(), expected)
    assert list(fallback.taken) == [fallback.AIMF_KERNELS]
