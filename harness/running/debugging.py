"""What `--debug` changes in a sweep, and how its results are kept apart from real ones.

A debug run's results are scratch: someone may have paused a fit, or changed its variables. So no
later run builds on them, and a debug run never writes to the folder of a real one.
"""

from collections.abc import Mapping
from typing import Any

from harness.config.sweep import Sweep
from harness.errors import InputError
from harness.store.folder import RunFolder


def reduced(sweep: Sweep, overrides: Mapping[str, Any]) -> Sweep:
    """One repeat, unless `--set` gives a number, on one device and uncompiled."""
    gpus = 0 if sweep.resources.gpus == 0 else None
    resources = sweep.resources.model_copy(update={"cpus": None, "gpus": gpus, "compile": False})
    repeats = sweep.repeats if "repeats" in overrides else 1
    return sweep.model_copy(update={"repeats": repeats, "resources": resources})


def holds_debug_run(folder: RunFolder) -> bool:
    try:
        return bool(folder.read_manifest().provenance.get("invocation", {}).get("debug"))
    except InputError:
        return False


def _holds_real_run(folder: RunFolder) -> bool:
    return any(folder.path.glob("[!.]*")) and not holds_debug_run(folder)


def own_folder(folder: RunFolder) -> RunFolder:
    """`folder`, or its subfolder `debug` if it holds a real run."""
    while _holds_real_run(folder):
        folder = RunFolder(folder.path / "debug")
        folder.check()
    return folder


def clear_last_debug_run(folder: RunFolder, debug: bool) -> bool:
    """Whether there was one. The caller holds the folder's lock, and is about to run there."""
    if found := holds_debug_run(folder):
        for path in list(folder.files_by_id()):
            path.unlink()
    elif debug and _holds_real_run(folder):
        raise InputError(f"Another run has just written to {folder.path}. Run the command again.")
    return found
