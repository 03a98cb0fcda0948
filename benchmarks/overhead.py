"""What the harness adds to a fit, and how long planning takes: python -m benchmarks.overhead

The same tiny fits run twice: through Ray into a run folder, and directly in this process. The
overhead is the difference in core-seconds a fit, so it includes starting Ray, the writing and all
the idle time.
"""

import argparse
import os
import tempfile
import threading
from pathlib import Path
from time import perf_counter

import psutil

import harness
from harness.fitting.trial import run_trial
from harness.planning.scheduler import Scheduler
from harness.planning.trials import Node
from harness.running.run import Run

TINY = {
    "datasets": [
        {"name": "synthetic", "generator": {"users": 50, "items": 40, "interactions": 400}}
    ],
    "protocol.candidates": 10,
}


def _drain(run: Run, nodes: list[Node], compute: bool) -> None:
    scheduler = Scheduler(run.plan.fits, (), run.plan.sweep.resources)
    while trial := scheduler.next_trial(nodes):
        for _ in run_trial(trial, run.plan.datasets) if compute else ():
            pass
        scheduler.ended(trial)


def measure_overhead(fits: int, out: Path) -> None:
    changes = TINY | {"models": ["popularity"], "repeats": fits}
    samples, finished = [], threading.Event()

    def watch() -> None:
        while not finished.wait(0.25):
            drivers = [psutil.Process(), *psutil.Process().children()]
            if 0 < (done := len(list(out.glob("fits/*")))) < fits:
                samples.append((done, sum(p.memory_info().rss for p in drivers) / 1e6))

    threading.Thread(target=watch, daemon=True).start()
    began = perf_counter()
    results = harness.run_sweep("ranking", out=out, overrides=changes, report=False)
    whole = perf_counter() - began
    finished.set()
    assert (results["status"] == "ok").sum() == fits

    run = Run.prepare("ranking", out, None, changes, demo=False)
    began = perf_counter()
    _drain(run, [Node(1)], compute=True)
    direct, cores = perf_counter() - began, len(os.sched_getaffinity(0))
    print(f"{fits:,} fits: {whole:.1f} s on {cores} cores with Ray, {direct:.1f} s directly on one")
    print(f"Overhead: {(whole * cores - direct) / fits * 1000:.1f} ms of a core a fit")
    for done, megabytes in samples[len(samples) // 10], samples[len(samples) // 2], samples[-1]:
        print(f"Driver and its child after {done:,} fits: {megabytes:.0f} MB")


def measure_planning(fits: int, out: Path) -> None:
    grid = {"dim": list(range(1, 51)), "lr": [n / 1000 for n in range(1, fits // 2000 + 1)]}
    changes = TINY | {"models": ["gmf", "ifdnamf"], "grid": grid}
    began = perf_counter()
    run = Run.prepare("ranking", out, None, changes, demo=False)
    _drain(run, [Node(32, 4)] * 8, compute=False)
    print(f"Planning and packing {len(run.plan.fits):,} fits: {perf_counter() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=5000)
    parser.add_argument("--planned", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure_overhead(options.fits, Path(folder, "run"))
        measure_planning(options.planned, Path(folder, "plan"))


if __name__ == "__main__":
    main()
