"""Kills a run at random moments, and checks that nothing is lost: python -m benchmarks.kills

The sweep has searches, and keeps lists and models. Each kill is a SIGKILL of the command, of its
child that drives Ray, of a Ray worker, or of the process in which a worker fits. A run that has
ended is started again, and one that has finished starts over in a new folder. No finished file may
ever change, no process may be left, and each finished folder must equal an undisturbed run's,
timings apart.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import harness
from harness.running.executors import InProcess
from harness.running.run import Run
from harness.store.folder import RunFolder

SWEEP = """
protocol: {{task: ranking, candidates: 20}}
datasets: [{{name: synthetic, generator: {{users: 100, items: 80, interactions: 1200}}}}]
models: [gmf, ease, popularity]
params: {{dim: 8, epochs: 15}}
search: {{trials: 4, batch: 2}}
keep: [lists, models]
repeats: {repeats}
resources: {{cohort_size: 2, compile: false, gpus: 0}}
"""
# The first two take all of Ray with them, which is slow to start again.
ODDS = {"command": 1, "child": 1, "worker": 3, "fitter": 3}
_MARKS = {
    "child": "harness.cluster.driver",
    "worker": "ray::ResourceTrainable",
    "fitter": "harness.cluster.fitter",
}


class Victim:
    """A run into one folder, which is started again whenever it has ended unfinished."""

    def __init__(self, sweep: Path, out: Path) -> None:
        self.command = [sys.executable, "-m", "harness.run", str(sweep), "--out", str(out)]
        self.out, self.kept = out, dict[Path, bytes]()
        self._start()

    def _start(self) -> None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = psutil.Popen([*self.command, "--no-report", "--address", "local"], **quiet)

    def _files(self) -> list[Path]:
        return [*self.out.glob("fits/*.parquet"), *self.out.glob("candidates/*.parquet")]

    def _find(self, target: str) -> list[psutil.Process]:
        found = [self.process] if target == "command" else []
        with suppress(psutil.NoSuchProcess):  # a zombie too
            for process in self.process.children(recursive=True) if not found else ():
                title = " ".join(process.cmdline()[:3])
                if _MARKS[target] in title:
                    found.append(process)
        return found

    def kill(self, target: str, rng: random.Random, at_once: bool) -> bool:
        """Unless `at_once`, some result comes first. False if the run finished before the kill."""
        before = len(self._files())
        while (status := self.process.poll()) != 0:
            if status:  # a fit was lost on each of its tries
                self._start()
            if not ((at_once or len(self._files()) > before) and self._find(target)):
                time.sleep(0.05)
                continue
            time.sleep(rng.uniform(0, 3 if at_once else 0.3))
            with suppress(psutil.NoSuchProcess, IndexError):
                family = self.process.children(recursive=True)
                rng.choice(self._find(target)).kill()
                if target in ("command", "child"):
                    self.process.wait()
                    _await_end(family)
                    self._start()
                self._check_files()
                return True
        return False

    def _check_files(self) -> None:
        found = {path: path.read_bytes() for path in self._files()}
        assert self.kept.items() <= found.items(), "a finished file has changed"
        self.kept = found

    def finish(self) -> None:
        """A fit whose worker was killed on each of its tries has failed, and needs another run."""
        if self.process.wait():
            self._start()
            assert self.process.wait() == 0, f"{' '.join(self.command)} does not finish"
        self._check_files()


def _await_end(family: list[psutil.Process]) -> None:
    deadline = time.monotonic() + 30
    for process in family:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"{process} was left running"
                time.sleep(0.05)


def without_timings(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=table.filter(regex="_seconds$|^node$|^gpu$").columns)


def assert_equal_runs(out: Path, calm: Path) -> None:
    for name in ("results.parquet", "candidates.parquet"):
        found, wanted = (without_timings(pd.read_parquet(run / name)) for run in (out, calm))
        pd.testing.assert_frame_equal(found, wanted, check_exact=True, check_like=True)
    for fit in harness.load_results(calm).itertuples():
        np.testing.assert_equal(
            *(vars(RunFolder(run).read_fit(fit.fit_id))["arrays"] for run in (out, calm))
        )
        models = (harness.load_model(run, fit.model, repeat=fit.repeat) for run in (out, calm))
        pd.testing.assert_frame_equal(*(model.recommend(["1"]) for model in models))


def survive_kills(
    folder: Path, targets: Iterable[str], repeats: int, rng: random.Random, early: float = 0.2
) -> Path:
    """The last finished folder. A share `early` of the kills do not wait for a result."""
    (sweep := folder / "kills.yaml").write_text(SWEEP.format(repeats=repeats))
    calm = Run.prepare(sweep, folder / "calm", None, {}, demo=False, address="local")
    calm.executor = InProcess()
    calm.execute(report=False)

    rounds, victim = 1, Victim(sweep, folder / "killed-1")
    try:
        for number, target in enumerate(targets, 1):
            while not victim.kill(target, rng, at_once=rng.random() < early):
                victim.finish()
                assert_equal_runs(victim.out, calm.folder.path)
                rounds += 1
                victim = Victim(sweep, folder / f"killed-{rounds}")
            print(f"Kill {number}, {target}: {len(victim.kept)} results are safe.", file=sys.stderr)
        victim.finish()
    finally:
        with suppress(psutil.NoSuchProcess):
            victim.process.kill()
    assert_equal_runs(victim.out, calm.folder.path)
    return victim.out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--quick", action="store_true", help="one kill of each kind")
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    targets = [*ODDS] if options.quick else rng.choices([*ODDS], [*ODDS.values()], k=options.kills)
    with tempfile.TemporaryDirectory() as name:
        survive_kills(Path(name), targets, 8 if options.quick else options.repeats, rng)
    kinds = ", ".join(f"{target} {count}" for target, count in Counter(targets).items())
    print(f"After {len(targets)} kills ({kinds}), every result equals an undisturbed run's.")


if __name__ == "__main__":
    main()
