"""The engine beside LensKit and RecBole, on one core: python -m benchmarks.peers [PEER ...]

The first run installs each from PyPI, into an environment of its own in the cache folder.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.contenders import ENGINE, Engine, Shape, Task, train_in_turns
from benchmarks.engine import comparison
from benchmarks.machine import become_a_worker
from benchmarks.markdown import print_section, print_table
from benchmarks.peer_scripts.exchange import OUTCOME, SCORES, TASK, PeerTask
from harness.data.sources import cache_folder
from harness.system.digests import digest

TARGET = 10
TITLES = {"lenskit": "LensKit FlexMF", "recbole": "RecBole GMF"}
REQUIREMENTS = {
    "irspack": ["irspack==0.5.2"],
    "lenskit": ["lenskit==2025.8.1", "numpy==2.4.6", "pandas==2.3.3"],
    "recbole": ["recbole==1.2.1", "numpy==1.26.4", "pandas==2.3.3", "setuptools<81"],
}


@dataclass(frozen=True)
class Matrix:
    scores: np.ndarray

    def score(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.scores[users, items]


def _quietly(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> None:
    words = list(map(str, command))
    ended = subprocess.run(
        words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if ended.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{(ended.stdout + ended.stderr)[-3000:]}")


def install(peer: str) -> Path:
    """The Python of the peer's environment, which has our release of torch."""
    wanted = [*REQUIREMENTS[peer], f"torch=={version('torch').partition('+')[0]}"]
    folder = cache_folder().absolute() / "peers" / f"{peer}-{digest(wanted, sys.version)[:8]}"
    python, complete = folder / "bin" / "python", folder / ".complete"
    if not complete.exists():
        print(f"Installing {' '.join(wanted)} into {folder}", file=sys.stderr)
        _quietly(sys.executable, "-m", "venv", "--clear", folder)
        _quietly(python, "-m", "pip", "install", "--no-compile", *wanted)
        complete.touch()
    return python


def train_peer(peer: str, python: Path, task: Task) -> tuple[float, dict[str, str]]:
    """Its rows a second, and its other columns."""
    train, params, schema = task.judge.split.train, task.layout.params, task.layout.schema
    shared = params.model_dump(include={"dim", "batch_size", "negatives", "lr", "epochs"})
    given = PeerTask(train.user, train.item, len(schema.users), len(schema.items), **shared)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).absolute().parent.parent)}
    environment |= dict.fromkeys(["LK_NUM_PROCS", "LK_NUM_THREADS", "LK_NUM_BACKEND_THREADS"], "1")
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / TASK, **vars(given))
        _quietly(python, "-m", f"benchmarks.peer_scripts.{peer}", cwd=folder, env=environment)
        outcome = json.loads((folder / OUTCOME).read_text())
        quality = task.quality(Matrix(np.load(folder / SCORES)))
    columns = {
        "Trained by": f"{TITLES[peer]} {REQUIREMENTS[peer][0].partition('==')[2]}",
        "Setting": outcome["setting"],
        "Rows a batch": str(given.positives_a_batch * params.rows_per_interaction),
    }
    return task.rows / outcome["seconds"], columns | quality


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", default=list(TITLES))
    Shape.add_options(parser)
    options = parser.parse_args()
    if not TITLES.keys() >= set(options.peers):
        parser.error(f"the peers are {' and '.join(TITLES)}")
    become_a_worker()
    pythons = {peer: install(peer) for peer in options.peers}
    shape = Shape.from_options(options)
    task = Task("gmf", shape)
    print_section(
        "Beside LensKit and RecBole",
        f"`gmf` on one core. {task.describe()} All have one thread, the same release of torch and "
        "the same allocator settings. FlexMF is a dot product with biases, with the logistic loss, "
        "and gets the fastest of eager Adam, compiled Adam and sparse Adam, by a short trial. "
        "RecBole's GMF is its NeuMF with the MLP off. Each draws its own initial weights and "
        "negatives.",
    )
    engine = Engine(task)
    train_in_turns(engine)
    found = [train_peer(peer, python, task) for peer, python in pythons.items()]
    fastest = max(rate for rate, _ in found)
    rows = [
        columns | comparison(rate, engine.rate, shape.target(TARGET) if rate == fastest else None)
        for rate, columns in found
    ]
    ours = {
        "Trained by": ENGINE,
        "Setting": f"compiled cohort of {shape.cohort}",
        "Rows a batch": task.layout.params.batch_size,
    }
    print_table([*rows, ours | task.quality(engine.scorer()) | comparison(engine.rate, None)])


if __name__ == "__main__":
    main()
