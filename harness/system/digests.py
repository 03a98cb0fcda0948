"""Digests of values and of source code, the same on every machine and Python."""

import ast
import hashlib
import json
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

_ROOT = Path(__file__).absolute().parents[2]

Import = tuple[int, str | None, list[str]]  # its level of dots, its module and its names


def digest(*parts: Any) -> str:
    """Of bytes, arrays and JSON values. The order of a mapping's keys does not matter."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype.str}{part.shape}".encode())
            part = part.tobytes()
        elif not isinstance(part, bytes):
            part = json.dumps(part, sort_keys=True).encode()
        total.update(len(part).to_bytes(8, "little"))
        total.update(part)
    return total.hexdigest()[:24]


def import_root(module: str) -> Path:
    """The folder from which `module`, which is imported already, was found."""
    file = Path(str(sys.modules[module].__file__)).absolute()
    return file.parents[module.count(".") + (file.name == "__init__.py")]


def is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages")


def first_party(module: str, root: Path, apart: tuple[str, ...] = ()) -> dict[str, Path]:
    """The files of `module` and of all that it imports from `harness` or from its own `root`.

    The packages `apart` are left out. So is `harness` itself, whose functions lead everywhere.
    """
    files: dict[str, Path] = {}
    waiting = [module]
    while waiting:
        parts = (name := waiting.pop()).split(".")
        if name == "harness" or any(f"{name}.".startswith(f"{other}.") for other in apart):
            continue
        if parts[0] == "harness":
            base = root if module.startswith("harness.") else _ROOT
        elif parts[0] == module.split(".")[0] or not (
            module.startswith("harness.") or is_installed(root)
        ):
            base = root
        else:
            continue
        options = base.joinpath(*parts, "__init__.py"), base.joinpath(*parts).with_suffix(".py")
        waiting += [".".join(parts[:-1])] if len(parts) > 1 else []
        if name in files or not (path := next(filter(Path.is_file, options), None)):
            continue
        files[name] = path
        package = parts if path.name == "__init__.py" else parts[:-1]
        for level, source, names in _read(path.read_bytes(), str(path))[0]:
            above = package[: len(package) - level + 1] if level else []
            if source := ".".join([*above, *filter(None, [source])]):
                waiting += [source, *(f"{source}.{name}" for name in names)]
    return files


@cache
def code_digest(module: str, root: Path | None = None, apart: tuple[str, ...] = ()) -> str:
    """Of a module and its first-party imports, without comments, docstrings and errors' texts.

    Where a file of the harness lies plays no part, so that it can move.
    """
    found = []
    for name, path in first_party(module, root or import_root(module), apart).items():
        if outline := _read(path.read_bytes(), str(path))[1 + name.startswith("harness.")]:
            found.append(("" if name.startswith("harness.") else name, outline))
    return digest(sorted(found))


def imported_packages(source: bytes, path: str) -> set[str]:
    """The top-level packages that a file imports."""
    return {name.split(".")[0] for level, name, _ in _read(source, path)[0] if name and not level}


@lru_cache(1024)
def _read(source: bytes, path: str) -> tuple[list[Import], str, str]:
    """A file's imports, its digest, and that without its imports from the harness."""
    tree = ast.parse(source, path)
    imports: list[Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name, []) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports.append((node.level, node.module, [alias.name for alias in node.names]))
    outlines = [(node, _outline(node)) for node in tree.body if not _is_docstring(node)]
    whole = [outline for _, outline in outlines]
    movable = [outline for node, outline in outlines if not _imports_harness(node)]
    return imports, digest(whole) if whole else "", digest(movable) if movable else ""


def _outline(node: Any, raising: bool = False) -> Any:
    """A syntax tree without its empty parts, which differ between releases of Python."""
    if isinstance(node, list):
        return [_outline(part, raising) for part in node if not _is_docstring(part)]
    if raising and (isinstance(node, ast.JoinedStr) or _is_text(node)):
        return "a message"
    if isinstance(node, ast.Constant) or not isinstance(node, ast.AST):
        return ascii(getattr(node, "value", node))
    parts = {name: part for name, part in ast.iter_fields(node) if part not in (None, [])}
    if isinstance(node, ast.JoinedStr):
        parts["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    if isinstance(node, ast.Assert):
        parts.pop("msg", None)
    raising = raising or isinstance(node, ast.Raise)
    return [type(node).__name__, {name: _outline(part, raising) for name, part in parts.items()}]


def _is_text(node: Any) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports_harness(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "harness"
