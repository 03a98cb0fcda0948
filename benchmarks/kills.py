"""Kills a run at random moments, and checks that nothing is lost: python -m benchmarks.kills

Each kill is a SIGKILL, in turn of the command and of its child that drives Ray. The finished run
must equal an undisturbed one, timings apart, and no fit's file may ever change.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import harness

SWEEP = """
protocol: {{task: ranking, candidates: 20}}
datasets: [{{name: synthetic, generator: {{users: 100, items: 80, interactions: 1200}}}}]
models: [gmf, gmf_mlp, popularity]
params: {{dim: 8, epochs: 15}}
repeats: {repeats}
resources: {{cohort_size: 2, compile: false}}
"""


def _fits(out: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in out.glob("fits/*.parquet")}


def _kill_once(command: list[str], out: Path, number: int, rng: random.Random) -> None:
    before = len(_fits(out))
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    if number % 4 == 3:  # while it starts up
        time.sleep(rng.uniform(0, 8))
    else:
        while process.poll() is None and len(list(out.glob("fits/*.parquet"))) == before:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 1))
    if process.poll() is not None:
        raise SystemExit("The run ended before it could be killed. Raise --repeats.")
    family = process.children(recursive=True)
    (process.children()[:1] if number % 2 and family else [process])[0].kill()
    process.wait()
    _, alive = psutil.wait_procs(family, timeout=30)
    with suppress(psutil.NoSuchProcess):
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive), alive


def survive_kills(folder: Path, kills: int, repeats: int, seed: int = 0) -> pd.DataFrame:
    """The results of a run that was killed `kills` times, in `folder`/killed."""
    (sweep := folder / "kills.yaml").write_text(SWEEP.format(repeats=repeats))
    out, rng = folder / "killed", random.Random(seed)
    command = [sys.executable, "-m", "harness.run", str(sweep), "--out", str(out), "--no-report"]
    kept: dict[str, bytes] = {}
    for number in range(kills):
        _kill_once(command, out, number, rng)
        found = _fits(out)
        assert kept.items() <= found.items()
        kept = found
        assert not kept or len(harness.load_results(out)) == len(kept)
        print(f"Kill {number + 1}: {len(kept)} fits are safe.", flush=True)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    assert kept.items() <= _fits(out).items()
    return pd.read_parquet(out / "results.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        killed = survive_kills(folder, options.kills, options.repeats, options.seed)
        calm = harness.run_sweep(folder / "kills.yaml", out=folder / "calm", report=False)
    timings = calm.filter(like="_seconds").columns
    pd.testing.assert_frame_equal(
        killed.drop(columns=timings), calm.drop(columns=timings), check_exact=True, check_like=True
    )
    print(f"After {options.kills} kills, all {len(calm)} fits equal those of an undisturbed run.")


if __name__ == "__main__":
    main()
