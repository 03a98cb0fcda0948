"""A real cluster of two nodes, each with two cores and a logical GPU. The tests run in order."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import harness
from tests.builders import run_without_ray, write_sweep
from tests.hosts import Host, require_namespaces, wait_until
from tests.test_ray import numbers

ROOT = Path(__file__).parent.parent
HEAD, WORKER = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"
SLOW = {"dim": 8, "epochs": 40, "patience": 40, "batch_size": 64}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require_namespaces()
    homes, work = tmp_path_factory.mktemp("homes"), tmp_path_factory.mktemp("work")
    scratch = tempfile.mkdtemp(prefix="ray-", dir="/tmp")  # short, for the sockets in it
    head, worker = Host(HEAD, homes / "head"), Host(WORKER, homes / "worker")
    try:
        head.connect(worker)
        data = filter(None, [os.environ.get("HARNESS_DATA_DIR"), os.environ["HARNESS_CACHE_DIR"]])
        worker.hide(*data, ROOT, work, scratch)
        token = secrets.token_hex(16)
        for host in (head, worker):
            host.environment |= {
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_USAGE_STATS_REPORT_URL": "disabled:",
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": token,
                "CUDA_VISIBLE_DEVICES": "77",  # not a real one
            }
        own = ["--head", "--port=6379", f"--temp-dir={scratch}", f"--dashboard-host={HEAD}"]
        for host, role in (head, own), (worker, [f"--address={ADDRESS}"]):
            size = ["--num-cpus=2", "--num-gpus=1", "--object-store-memory=100000000"]
            assert (
                host.ray("start", *role, *size, f"--node-ip-address={host.address}").wait(120) == 0
            )
        yield SimpleNamespace(head=head, worker=worker, work=work)
    finally:
        head.kill()
        worker.kill()
        shutil.rmtree(scratch, ignore_errors=True)


def start_run(cluster, name, **keys):
    (folder := cluster.work / name).mkdir()
    sweep = write_sweep(folder, **keys)
    command = [sys.executable, "-m", "harness.run", sweep, "--out", folder / "run", "--no-report"]
    return cluster.head.start(*command, "--address", ADDRESS, cwd=ROOT), sweep, folder / "run"


def assert_equal_to_a_local_run(sweep, out):
    results = pd.read_parquet(out / "results.parquet")
    local = run_without_ray(sweep, out.with_name("local")).preview()
    pd.testing.assert_frame_equal(numbers(results), numbers(local))
    assert len(list(out.glob("fits/*"))) == len(results) == results["fit_id"].nunique()
    return results


def test_both_nodes_and_all_gpus_work_with_no_shared_files(cluster):
    assert "pyproject.toml" not in cluster.worker.shell(f"ls {ROOT} {cluster.work}")
    own = {"name": f"{ROOT}/examples/stacked_model.py:Distance", "params": SLOW}
    models = [own, {"name": "ials", "params": {"iterations": 300}}]
    keys = {
        "grid": {"dim": [4, 8]},
        "repeats": 8,
        "resources": {"cohort_size": 2, "compile": False},
    }
    run, sweep, out = start_run(cluster, "mixed", models=models, **keys)
    assert run.wait(300) == 0
    results = assert_equal_to_a_local_run(sweep, out)
    places = results.fillna({"gpu": "none"}).value_counts(["model", "node", "gpu"]).index
    assert set(places) == {
        (model, node, gpu)
        for node in (HEAD, WORKER)
        for model, gpu in [("Distance", "77"), ("ials", "none")]
    }


def test_a_job_runs_unless_its_output_would_be_lost(cluster):
    (folder := cluster.work / "job").mkdir()
    write_sweep(folder, models=["popularity"])
    shutil.copytree(Path(harness.__file__).parent, folder / "harness")

    def submit(*options):
        job = ["job", "submit", f"--address=http://{HEAD}:8265", f"--working-dir={folder}", "--"]
        command = [sys.executable, "-m", "harness.run", "study.yaml", "--no-report", *options]
        process = cluster.head.ray(*job, *command, stdout=subprocess.PIPE, text=True)
        return process.communicate(timeout=200)[0], process.returncode

    output, status = submit()
    assert status != 0
    assert "would be inside this Ray job's temporary folder" in output
    output, status = submit("--out", cluster.work / "kept")
    assert status == 0, output
    assert f"Using the Ray cluster at {ADDRESS}, from RAY_ADDRESS" in output
    assert harness.load_results(cluster.work / "kept")["status"].tolist() == ["ok", "ok"]


def test_a_node_killed_midway_costs_no_fit_and_duplicates_none(cluster):
    resources = {"gpus": 0, "cohort_size": 2, "compile": False}
    models = [{"name": "gmf", "params": SLOW}]
    run, sweep, out = start_run(cluster, "killed", models=models, repeats=32, resources=resources)
    wait_until(lambda: any(out.glob("fits/*")) and WORKER in set(harness.load_results(out)["node"]))
    cluster.worker.crash()
    assert len(list(out.glob("fits/*"))) < 32 - 8
    assert run.wait(300) == 0
    assert len(assert_equal_to_a_local_run(sweep, out)) == 32
