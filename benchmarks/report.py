"""Times the report of a large made-up run: python -m benchmarks.report

Eight models at four depths, with 20 repeats, are 640 fits. The report is built in a process of
its own, as `python -m harness.report` builds it, so its imports count.
"""

import argparse
import resource
import subprocess
import sys
from tempfile import TemporaryDirectory
from time import perf_counter

from harness.store.manifest import processor_name
from tests.report_runs import make_run

MODELS = ["gmf_mlp", "concat", "sum_pooling", "ifdnamf", "a", "b", "c", "d"]
DEPTHS = [1, 2, 3, 4]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=22_000)
    parser.add_argument("--task", choices=["ranking", "rating"], default="ranking")
    parser.add_argument("--quick", action="store_true", help="two repeats, for a check")
    options = parser.parse_args()
    repeats = 2 if options.quick else 20
    with TemporaryDirectory() as path:
        skills = {model: 0.02 * n for n, model in enumerate(MODELS)}
        make_run(path, skills, options.task, options.users, grid={"depth": DEPTHS}, repeats=repeats)
        began = perf_counter()
        subprocess.run([sys.executable, "-m", "harness.report", path], check=True)
        wall, usage = perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{len(MODELS) * len(DEPTHS) * repeats} {options.task} fits of {options.users:,} users on "
        f"{processor_name()}: {wall:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
