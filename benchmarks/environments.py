"""Other libraries, each in an environment of its own in the cache folder, and scripts run there."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.peer_scripts.exchange import OUTCOME, SCORES, SETTINGS, TASK
from harness.data.sources import cache_folder
from harness.system.digests import digest

REQUIREMENTS = {
    "irspack": ["irspack==0.5.2"],
    "LensKit": ["lenskit==2025.8.1", "numpy==2.4.6", "pandas==2.3.3"],
    # Its LightGCN calls a private method that later releases of SciPy lack.
    "RecBole": [
        *("recbole==1.2.1", "numpy==1.26.4", "pandas==2.3.3", "scipy==1.12.0", "setuptools<81")
    ],
    "RecTools": ["rectools[torch]==0.19.0"],
    "WarpRec": ["warprec[graph]==2.2.8"],
}
_OWN_PYTHON = {"WarpRec": "3.12"}  # from conda-forge, with its build of torch for CPUs
_THREADS = ["LK_NUM_PROCS", "LK_NUM_THREADS", "LK_NUM_BACKEND_THREADS", "OPENBLAS_NUM_THREADS"]


def title(peer: str) -> str:
    return f"{peer} {REQUIREMENTS[peer][0].partition('==')[2]}"


def _quietly(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> None:
    words = list(map(str, command))
    try:
        ended = subprocess.run(
            words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except FileNotFoundError:
        raise SystemExit(f"This benchmark needs {words[0]}, which is not installed.") from None
    if ended.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{(ended.stdout + ended.stderr)[-3000:]}")


def install(peer: str) -> Path:
    """The Python of the peer's environment, which has our release of torch."""
    torch = version("torch").partition("+")[0]
    wanted = [*REQUIREMENTS[peer], f"torch=={torch}"]
    name = f"{peer.lower()}-{digest(wanted, sys.version)[:8]}"
    folder = cache_folder().absolute() / "peers" / name
    python, complete = folder / "bin" / "python", folder / ".complete"
    if not complete.exists():
        print(f"Installing {' '.join(wanted)} into {folder}", file=sys.stderr)
        if peer in _OWN_PYTHON:
            base = f"python={_OWN_PYTHON[peer]}", "pip", f"pytorch-cpu={torch}"
            _quietly("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", *base)
        else:
            _quietly(sys.executable, "-m", "venv", "--clear", folder)
        _quietly(python, "-m", "pip", "install", "--no-compile", *wanted)
        complete.touch()
    return python


def run_script(python: Path, script: str, folder: Path) -> None:
    """One of `peer_scripts`, with `folder` as its working folder."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).absolute().parent.parent)}
    environment |= dict.fromkeys(_THREADS, "1")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each run would compile its imports
    _quietly(python, "-m", f"benchmarks.peer_scripts.{script}", cwd=folder, env=environment)


def ask(
    python: Path, script: str, arrays: Mapping[str, Any], settings: Any
) -> tuple[Any, dict[str, np.ndarray]]:
    """Gives a script its task, and returns the outcome and the arrays that it hands in."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / TASK, **arrays)
        (folder / SETTINGS).write_text(json.dumps(settings))
        run_script(python, script, folder)
        with np.load(folder / SCORES) as scores:
            return json.loads((folder / OUTCOME).read_text()), dict(scores)
