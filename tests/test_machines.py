"""The machines that labs have: limits, unusable cards, odd temporary folders, changing clusters."""

import os
import shutil
import tempfile
from itertools import count
from multiprocessing import Pipe
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from harness.cluster import child, membership, session
from harness.cluster.membership import Membership
from harness.cluster.sharing import NodeCopy, Unpacked, pack
from harness.config.sweep import Resources
from harness.errors import InputError
from harness.planning.scheduler import Scheduler
from harness.system import allotment
from tests.builders import make_fit, synthetic

GB = 1 << 30
# For a sitecustomize.py. The card fails in earnest, since no such device exists.
ONE_UNUSABLE_CARD = """
import sys
if "harness.system.cards" in sys.orig_argv:
    import torch
    torch.cuda.device_count = lambda: 1
"""


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def write(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(allotment, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(allotment, "GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("CPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU"):
        monkeypatch.delenv(f"SLURM_{name}", raising=False)
    return write


def test_the_tightest_control_group_sets_the_limits(groups):
    job, step = "slurm/job_7", "slurm/job_7/step_0"
    files = {f"{job}/memory.max": GB, f"{step}/memory.max": "max", "slurm/memory.max": 2 * GB}
    groups(f"0::/{step}", files | {f"{job}/cpu.max": "350000 100000", "cpu.max": "max 100000"})
    assert (allotment.memory(), allotment.cores()) == (GB, 3)

    files = {f"memory/{job}/memory.limit_in_bytes": GB // 2, "cpu/cpu.cfs_quota_us": -1}
    groups(f"4:memory:/{step}\n3:cpu,cpuacct:/", files | {"cpu/cpu.cfs_period_us": 100000})
    assert (allotment.memory(), allotment.cores()) == (GB // 2, 64)


def test_slurm_s_allotment_counts_where_no_control_group_enforces_it(groups, monkeypatch):
    whole = allotment.memory()
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert allotment.memory() == whole
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    assert (allotment.memory(), allotment.cores()) == (GB, 4)


def test_a_card_that_torch_counts_but_cannot_use_gets_no_work(tmp_path, monkeypatch, caplog):
    (tmp_path / "sitecustomize.py").write_text(ONE_UNUSABLE_CARD)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "77")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert session.local_cards(Resources()) == []
    assert "GPU 77 is left out, since torch cannot use it. " in caplog.text


def test_ray_gets_a_temporary_folder_that_it_can_work_in(monkeypatch):
    free = {"/é": GB, "/full": 1000, "/tmp": GB, "/var/tmp": 2 * GB, "/mine": GB}
    monkeypatch.setattr(os, "access", lambda *_: True)
    monkeypatch.setattr(shutil, "disk_usage", lambda place: SimpleNamespace(free=free[place]))

    def chosen(tmpdir, needed=GB / 2):
        monkeypatch.setattr(tempfile, "tempdir", tmpdir)
        return child._scratch_parent(needed)

    assert [*map(chosen, ["/mine", "/é", "/full", "/long" * 9])] == ["/mine", *["/tmp"] * 3]
    assert chosen("/mine", needed=1.5 * GB) == "/var/tmp"
    with pytest.raises(InputError, match=r"Ray needs 3,221 MB .* set TMPDIR"):
        chosen("/mine", needed=3 * GB)


def test_workers_map_one_file_of_the_data_and_cannot_change_each_other_s(tmp_path):
    data, path = synthetic(), tmp_path / "data"
    block = pack({"one": data, "two": synthetic(seed=1)})
    path.write_bytes(block[:1000])  # its writer was killed
    copy = NodeCopy(path, block)
    first, second = (Unpacked(copy.file.fileno())["one"] for _ in range(2))
    assert not first.interactions.item.flags.owndata
    first.interactions.item[:] = 0
    np.testing.assert_array_equal(second.interactions.item, data.interactions.item)
    assert second.schema.items.ids.tolist() == data.schema.items.ids.tolist()
    copy.close()
    assert not path.exists()


def node(cores, gpus=0, gb=64, problems=()):
    report = {"CPU": cores, "GPU": gpus, "memory": gb * 1e9, "problems": problems}
    return report | {"id": f"{cores}-{gpus}", "address": "10.0.0.1"}


@pytest.mark.parametrize(
    ("node_gb", "asked_gb"), [(64, [2, 2, 2, 8]), (6, [1.5, 1.5, 2, 6]), (2, [1, 2, 2, 2])]
)
def test_small_trials_ask_for_the_same_memory_so_that_they_share_workers(node_gb, asked_gb):
    trials = [SimpleNamespace(device="cpu", host_bytes=gb * 1e9) for gb in (0.7, 1.2, 1.9, 5)]
    (cluster := Membership()).update([node(4, gb=node_gb), node(0, gb=1)])
    requests = [cluster.request(trial)["bundle"]["memory"] for trial in trials]
    assert requests == [gb * 1e9 for gb in asked_gb]


class Tune:
    """Plays the driver's part, and starts no trial."""

    def __init__(self, gpus):
        (ours, self.pipe), self.names = Pipe(), count()
        scheduler = Scheduler([make_fit(synthetic(), "gmf")], (), Resources(gpus=gpus))
        self.events = session._serve(ours, scheduler, Membership(gpus or 0))

    def ask(self, *nodes):
        self.pipe.send(("ask", next(self.names), nodes))
        next(self.events)
        return self.pipe.recv()


def test_a_trial_goes_to_the_cpus_when_the_last_gpu_node_has_left():
    tune, bad = Tune(gpus=None), node(4, 1, problems=["GPU 0: no kernel image"])
    request = tune.ask(bad, node(2, 1))
    assert (request["bundle"]["GPU"], request["avoid"]) == (1, [bad["id"]])
    assert tune.ask(bad, node(2, 1)) is None
    assert tune.ask(bad)["bundle"]["GPU"] == 0


def test_wanted_gpus_are_asked_of_an_empty_cluster_but_not_awaited_for_ever(monkeypatch, caplog):
    tune = Tune(gpus=2)
    assert tune.ask(node(0))["bundle"]["GPU"] == 1
    assert tune.ask(node(0), node(8)) is None
    monkeypatch.setattr(membership, "GPU_PATIENCE_SECONDS", 0)
    assert tune.ask(node(0), node(8))["bundle"]["GPU"] == 0
    assert "The missing GPUs have not come" in caplog.text


def test_a_trial_that_was_sized_before_any_node_came_is_sized_again():
    tune = Tune(gpus=None)
    assert tune.ask(node(0))["bundle"]["memory"] == 2e9
    assert tune.ask(node(0), node(1, gb=1))["bundle"]["memory"] == 1e9
