"""A real cluster, which grows and shrinks as the tests run in order.

Its head has no cores. A node on another host joins with two cores and a logical GPU, and then one
on the head's host, with two cores and a GPU that torch cannot use.
"""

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
from benchmarks.kills import without_timings
from tests.builders import run_without_ray, write_sweep
from tests.hosts import Host, require_namespaces, wait_until
from tests.test_machines import ONE_UNUSABLE_CARD

ROOT = Path(__file__).parent.parent
HEAD, WORKER = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"
RATING = {"task": "rating"}
SLOW, FOR_GPU = (f"{ROOT}/tests/slow_models.py:{name}" for name in ("Slow", "SlowOnGpu"))


def start_node(host, *role, cores=2, gpus=1):
    size = [f"--num-cpus={cores}", f"--num-gpus={gpus}", "--object-store-memory=100000000"]
    role = role or [f"--address={ADDRESS}"]
    assert host.ray("start", *role, *size, f"--node-ip-address={host.address}").wait(120) == 0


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
                "RAY_raylet_start_wait_time_s": "120",
                "RAY_AUTH_MODE": "token",
                "RAY_AUTH_TOKEN": token,
                "CUDA_VISIBLE_DEVICES": "77",  # not a real one
            }
        start_node(
            head,
            "--head",
            "--port=6379",
            f"--temp-dir={scratch}",
            f"--dashboard-host={HEAD}",
            cores=0,
            gpus=0,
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
    with (folder / "messages").open("w") as messages:
        run = cluster.head.start(*command, "--address", ADDRESS, cwd=ROOT, stderr=messages)
    return run, sweep, folder / "run"


def messages_of(out):
    return out.with_name("messages").read_text()


def assert_equal_to_a_local_run(sweep, out):
    results = pd.read_parquet(out / "results.parquet")
    local = run_without_ray(sweep, out.with_name("local"), {"resources.gpus": 0}).preview()
    pd.testing.assert_frame_equal(without_timings(results), without_timings(local))
    assert len(list(out.glob("fits/*"))) == len(results) == results["fit_id"].nunique()
    return results


def test_the_only_worker_joins_late_and_shares_no_files(cluster):
    assert "pyproject.toml" not in cluster.worker.shell(f"ls {ROOT} {cluster.work}")
    own = {"name": f"{ROOT}/examples/stacked_model.py:Distance", "params": {"dim": 8, "epochs": 2}}
    keys = {"resources": {"gpus": 1}, "keep": ["models"]}
    run, sweep, out = start_run(cluster, "late", models=[own], **keys)
    wait_until(lambda: run.poll() is not None or "Waiting for a node" in messages_of(out))
    start_node(cluster.worker)
    assert run.wait(300) == 0, messages_of(out)
    results = assert_equal_to_a_local_run(sweep, out)
    assert set(zip(results["node"], results["gpu"], strict=True)) == {(WORKER, "77")}

    # Its models have come back, and their lists go out to it again.
    for repeat in range(2):
        model = harness.load_model(out, repeat=repeat)
        model.recommend(model.users).to_csv(cluster.work / f"lists-{repeat}.csv")
    lists = {"name": "outside", "params": {"lists": "../lists-{repeat}.csv"}}
    run, _, out = start_run(cluster, "outside", models=[lists])
    assert run.wait(300) == 0, messages_of(out)
    assert harness.load_results(out)["full_ndcg@10"].tolist() == results["full_ndcg@10"].tolist()


def test_a_search_runs_on_two_nodes_and_an_unusable_card_gets_no_work(cluster):
    (site := cluster.work / "site").mkdir()
    (site / "sitecustomize.py").write_text(ONE_UNUSABLE_CARD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(cluster.head.environment, "PYTHONPATH", str(site))
        start_node(cluster.head)
    keys = {"models": [{"name": FOR_GPU, "search": False}, SLOW], "search": {"trials": 16}}
    run, sweep, out = start_run(cluster, "search", protocol=RATING, repeats=4, **keys)
    assert run.wait(300) == 0, messages_of(out)
    assert f"The GPUs of the node {HEAD} are left out. GPU 77: " in messages_of(out)
    on_gpu = assert_equal_to_a_local_run(sweep, out).query("model == 'SlowOnGpu'")
    assert set(zip(on_gpu["node"], on_gpu["gpu"], strict=True)) == {(WORKER, "77")}
    assert set(pd.read_parquet(out / "candidates", columns=["node"])["node"]) == {HEAD, WORKER}


def test_a_job_runs_unless_its_output_would_be_lost(cluster):
    (folder := cluster.work / "job").mkdir()
    write_sweep(folder, protocol=RATING, models=["mean"])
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


def test_the_last_gpu_node_killed_midway_costs_no_fit_and_duplicates_none(cluster):
    run, sweep, out = start_run(cluster, "killed", protocol=RATING, models=[FOR_GPU], repeats=24)
    wait_until(lambda: run.poll() is not None or any(out.glob("fits/*.parquet")))
    cluster.worker.crash()
    assert run.wait(300) == 0, messages_of(out)
    results = assert_equal_to_a_local_run(sweep, out)
    assert (len(results), set(results["node"])) == (24, {HEAD, WORKER})
