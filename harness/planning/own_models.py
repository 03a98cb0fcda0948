"""Imports a user's own model, checks it against the contract, and lists the files that it needs."""

import importlib
import inspect
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from harness.contract import (
    MiniBatchParams,
    Model,
    Params,
    PlainModel,
    RankingParams,
    StackedModel,
    TorchModel,
)
from harness.contract.base import nearest_definitions
from harness.errors import InputError, suggest
from harness.store.table import RESERVED_COLUMNS
from harness.system.digests import code_digest, first_party, import_root, is_installed

_files: dict[str, tuple[Path, Path]] = {}  # by module: the folder that it is found from, its file
_added_folders: list[str] = []


def forget_own_models() -> None:
    """So that the next sweep in this process sees the files as they are by then."""
    for name in _files:
        sys.modules.pop(name, None)
    if _files:
        code_digest.cache_clear()
    sys.path[:] = [entry for entry in sys.path if entry not in _added_folders]
    _files.clear()
    _added_folders.clear()
    importlib.invalidate_caches()


def own_code() -> dict[Path, Path]:
    """The present sweep's own files, each by the path from which a worker has to import it."""
    return {file.relative_to(root): file for root, file in _files.values()}


def load_own_model(name: str, folder: Path, where: str) -> type[Model]:
    """`name` is `path/to/file.py:Class`, relative to `folder`, or `package.module:Class`."""
    place, _, class_name = name.rpartition(":")
    where = f"{where}: {name}"
    module = _import(place, folder, where)
    offered = {
        key: value
        for key, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, PlainModel | StackedModel | TorchModel)
    }
    if class_name not in offered:
        own = [key for key, value in offered.items() if not value.__module__.startswith("harness.")]
        raise InputError(
            f"{where}: there is no class '{class_name}' that subclasses PlainModel, StackedModel "
            f"or TorchModel from harness.contract. {suggest(class_name, own)}"
        )
    if problem := _breach(offered[class_name]):
        raise InputError(f"{where}: {problem}.")
    return offered[class_name]


def _import(place: str, folder: Path, where: str) -> ModuleType:
    file = (folder / Path(place).expanduser()).resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{where}: there is no file {file}. Paths start at the sweep file.")
    name, root = (file.stem, file.parent) if file else (place, folder.resolve())
    if str(root) not in sys.path:  # last, so that nothing in it can hide a library
        sys.path.append(str(root))
        _added_folders.append(str(root))
    if file:
        spec = find_spec(name) if name and "." not in name and name != "__main__" else None
        if not (spec and spec.origin and Path(spec.origin).resolve() == file):
            raise InputError(f"{where}: Python cannot import it as '{name}'. Rename the file.")

    # Python's cache of byte code would miss an edit of the same length within one second.
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        module = importlib.import_module(name)
        root = import_root(name)
        found = {} if is_installed(root) else first_party(name, root)
    except Exception as error:
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(str(root))
        ]
        line = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise InputError(
            f"{where}: cannot import it. {type(error).__name__}: {error}{line}"
        ) from None
    finally:
        sys.dont_write_bytecode = previous
    _files.update({k: (root, path) for k, path in found.items() if not k.startswith("harness.")})
    return module


def _breach(model: type[Model]) -> str | None:
    if inspect.isabstract(model):
        return f"it still has to define {', '.join(sorted(vars(model)['__abstractmethods__']))}"
    if model.task not in ("ranking", "rating"):
        return f"its task must be 'ranking' or 'rating', not {model.task!r}"
    if issubclass(model, TorchModel) and (problem := model.breach()):
        return problem
    methods = nearest_definitions(model, "score", "score_catalogue")
    if issubclass(model, PlainModel) and "score" not in methods:
        if model.task == "rating":
            return "it still has to define score"
        if not methods:
            return "it still has to define score or score_catalogue"
    base: type[Params] = Params
    if issubclass(model, StackedModel):
        base = RankingParams if model.task == "ranking" else MiniBatchParams
    if not (inspect.isclass(model.Params) and issubclass(model.Params, base)):
        return f"its Params must subclass harness.contract.{base.__name__}"
    if model.task == "rating" and issubclass(model.Params, RankingParams):
        return "a rating model has no negatives, so its Params must subclass MiniBatchParams only"
    for name, field in model.Params.model_fields.items():
        if field.is_required():
            return f"its parameter '{name}' needs a default"
        if name in RESERVED_COLUMNS:
            return f"its parameter '{name}' has the name of a column of the results. Rename it"
    return None
