"""A worker's memory over many fits: python -m benchmarks.workers"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.commands import write_sweep
from benchmarks.markdown import print_section, print_table

_PARTS = 4
_MARKS = ("ray::", "harness.cluster.fitter")


def _worker_bytes(command: psutil.Process) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in command.children(recursive=True):
            title = " ".join(process.cmdline()[:3])
            if "Agent" not in title and any(mark in title for mark in _MARKS):
                total += process.memory_info().rss
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=200)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--quick", action="store_true", help="40 fits")
    options = parser.parse_args()
    fits = 40 if options.quick else options.fits
    print_section(
        "A worker's memory",
        f"The peak resident memory of one worker's two processes, in each quarter of {fits} fits "
        f"of `popularity` on {options.rows:,} generated rows.",
    )
    size = {"users": options.rows // 100, "items": 2000, "interactions": options.rows}
    peaks = [0] * _PARTS
    with TemporaryDirectory() as name:
        arguments = write_sweep(
            Path(name),
            datasets=[{"name": "synthetic", "generator": size}],
            models=["popularity"],
            protocol={"candidates": 99, "full": False},
            repeats=fits,
            resources={"cpus": 1},
        )
        line = [sys.executable, "-m", "harness.run", *arguments, "--no-report"]
        command = psutil.Popen(line, stdout=subprocess.DEVNULL)
        while command.poll() is None:
            done = len(list(Path(name, "run").glob("fits/*.parquet")))
            part = min(_PARTS - 1, done * _PARTS // fits)
            peaks[part] = max(peaks[part], _worker_bytes(command))
            time.sleep(0.25)
    if command.returncode:
        raise SystemExit("The run failed.")
    print_table(
        {"Fits": f"up to {(n + 1) * fits // _PARTS}", "Peak": f"{peak / 1e6:,.0f} MB"}
        for n, peak in enumerate(peaks)
    )


if __name__ == "__main__":
    main()
