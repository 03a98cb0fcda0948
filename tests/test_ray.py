"""Whole runs on a local Ray."""

import signal
import subprocess
import sys
import time

import pandas as pd
import psutil

import harness
from harness import run
from harness.cluster import session
from tests.builders import run_without_ray, write_sweep


def untimed(results):
    return results.drop(columns=results.filter(like="_seconds").columns)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def test_a_run_equals_one_without_ray_and_a_rerun_trains_nothing(tmp_path, monkeypatch, capsys):
    sweep, out = write_sweep(tmp_path, resources={"cohort_size": 2}), tmp_path / "run"
    results = harness.run_sweep(sweep, out=out)
    run_without_ray(sweep, tmp_path / "direct")
    pd.testing.assert_frame_equal(
        untimed(results), untimed(harness.load_results(tmp_path / "direct"))
    )
    pd.testing.assert_frame_equal(results, pd.read_parquet(out / "results.parquet"))
    assert (out / "report" / "report.pdf").exists()
    assert "ray" not in sys.modules

    monkeypatch.delattr(session, "run_on_ray")
    assert run.main([str(sweep), "--out", str(out), "--no-report"]) == 0
    assert f"{results['hr@10'][:2].mean():.4f}" in capsys.readouterr().out
    pd.testing.assert_frame_equal(results, harness.load_results(out))


def test_a_failed_fit_gives_status_1_and_is_left_to_do(tmp_path, capfd):
    sweep = write_sweep(tmp_path, grid={"lr": [0.01, 1e30]}, repeats=1)
    assert run.main([str(sweep), "--out", str(tmp_path / "run")]) == 1
    out, err = capfd.readouterr()
    assert "1 failed, gmf on synthetic: in epoch 1, the model scored NaN" in out
    assert "ray" not in err.lower()
    assert harness.load_results(tmp_path / "run")["status"].tolist() == ["ok", "failed", "ok"]
    preview = harness.run_sweep(sweep, out=tmp_path / "run", dry_run=True)
    assert preview["status"].tolist() == ["ok", "pending", "ok"]


def test_a_run_stays_on_loopback_and_ctrl_c_leaves_its_fits_and_no_process(tmp_path):
    endless = {"name": "gmf", "label": "long", "params": {"epochs": 10**6, "patience": 10**6}}
    sweep = write_sweep(tmp_path, models=[endless, "popularity"], repeats=1, resources={"cpus": 2})
    out = tmp_path / "run"
    command = [sys.executable, "-m", "harness.run", str(sweep), "--out", str(out)]
    child = subprocess.Popen(command)
    try:
        wait_until(lambda: any(out.glob("fits/*.parquet")))
        time.sleep(0.5)
        processes = psutil.Process(child.pid).children(recursive=True)
        sockets = [socket for process in processes for socket in process.net_connections()]
        hosts = {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
        assert hosts
        assert hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)
    finally:
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 130
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in processes), 5)
    assert pd.read_parquet(out / "results.parquet")["model"].tolist() == ["popularity"]
