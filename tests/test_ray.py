"""Whole runs on a local Ray."""

import errno
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from random import Random

import pandas as pd
import psutil
import pytest

import harness
from benchmarks.kills import survive_kills
from harness import run
from harness.cluster import session
from tests.builders import write_sweep
from tests.hosts import Host, require_namespaces, wait_until

ENDLESS = {"name": "gmf", "label": "long", "params": {"epochs": 10**6, "patience": 10**6}}
needs_two_cores = pytest.mark.skipif(
    os.cpu_count() < 2, reason="one trial has to run beside another"
)


def test_a_killed_run_ends_as_an_undisturbed_one_and_a_rerun_trains_nothing(
    tmp_path, monkeypatch, capsys
):
    out = survive_kills(tmp_path, ["command", "worker", "child"], 6, Random(0), early=0)
    sweep, results = tmp_path / "kills.yaml", pd.read_parquet(out / "results.parquet")

    monkeypatch.delattr(session, "run_on_ray")
    assert run.main([str(sweep), "--out", str(out), "--no-report"]) == 0
    assert f"{results['hr@10'][:6].mean():.4f}" in capsys.readouterr().out
    pd.testing.assert_frame_equal(results, harness.run_sweep(sweep, out=out, report=False))


def test_a_full_disk_and_a_failed_fit_give_status_1_and_are_left_to_do(tmp_path, capfd):
    sweep, out = write_sweep(tmp_path, grid={"lr": [0.01, 1e30]}, repeats=1), tmp_path / "run"
    arguments, sync = [str(sweep), "--out", str(out), "--no-report"], os.fsync

    def until_full(descriptor):
        if any(out.glob("f*s/[!.]*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", until_full)
        assert run.main(arguments) == 1
    assert "No space left on device. Finished fits are kept" in capfd.readouterr().err
    assert len(harness.load_results(out)) == 1
    assert not list(out.rglob("*.partial"))

    assert run.main(arguments) == 1
    output, messages = capfd.readouterr()
    assert "1 failed, gmf on synthetic: the model scored NaN" in output
    assert "(in epoch 1)" in output
    assert "ray" not in messages.lower()
    assert "ray" not in sys.modules
    assert harness.load_results(out)["status"].tolist() == ["ok", "failed", "ok"]
    preview = harness.run_sweep(sweep, out=out, dry_run=True)
    assert preview["status"].tolist() == ["ok", "pending", "ok"]


def endless_run(tmp_path):
    sweep, out = write_sweep(tmp_path, models=[ENDLESS, "popularity"], repeats=1), tmp_path / "run"
    return [sys.executable, "-m", "harness.run", str(sweep), "--out", str(out)], out


@needs_two_cores
def test_ctrl_c_keeps_the_finished_fits(tmp_path):
    command, out = endless_run(tmp_path)
    # A shell's background jobs, and so perhaps these tests, start with SIGINT ignored.
    child = subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    try:
        wait_until(lambda: any(out.glob("fits/*.parquet")))
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 130
    finally:
        child.kill()
    assert harness.load_results(out)["model"].tolist() == ["popularity"]


@needs_two_cores
def test_a_local_run_stays_on_loopback_and_sigterm_leaves_no_process(tmp_path):
    """The host's default route leads to another test host, so anything sent outward is counted."""
    require_namespaces()
    host, router = Host("10.77.0.1", tmp_path / "host"), Host("10.77.0.2", tmp_path / "router")
    try:
        host.connect(router)
        host.shell(f"ip route add default via {router.address}")
        (tmp_path / "host" / "ray_bootstrap_config.yaml").unlink()
        command, out = endless_run(tmp_path)
        entered = host.start(*command, cwd=Path(harness.__file__).parent.parent)
        wait_until(lambda: any(out.glob("fits/*.parquet")))
        sockets = [line.split() for line in host.shell("ss -Htuan").splitlines()]
        ends = [line[4] for line in sockets] + [line[5] for line in sockets if line[1] == "ESTAB"]
        assert len(ends) > 10
        assert {end.rpartition(":")[0] for end in ends} <= {
            "127.0.0.1",
            "[::1]",
            "[::ffff:127.0.0.1]",
        }

        psutil.Process(entered.pid).children()[0].terminate()
        assert entered.wait(60) == 130
        wait_until(lambda: not psutil.Process(host.pid).children(), seconds=5)
        assert host.shell("grep wire /proc/net/dev").split()[10] == "0"  # packets sent
        assert not (tmp_path / "host" / ".ray").exists()
    finally:
        host.kill()
        router.kill()


def test_a_cluster_that_cannot_be_used_is_refused_at_once(tmp_path, capsys, monkeypatch):
    arguments = [str(write_sweep(tmp_path)), "--out", str(tmp_path / "run")]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("RAY_ADDRESS", address)
        assert run.main(arguments) == 2
        messages = capsys.readouterr().err
        assert f"Using the Ray cluster at {address}, from RAY_ADDRESS" in messages
        assert "No Ray cluster answers" in messages
        assert run.main([*arguments, "--address", f"ray://{address}"]) == 2
        assert "ray job submit" in capsys.readouterr().err
