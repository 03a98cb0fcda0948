"""Digests of values and of source code, the same on every machine and Python."""

import ast
import hashlib
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_ROOT = Path(__file__).absolute().parents[2]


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


def first_party(module: str, root: Path) -> dict[str, Path]:
    """The files of `module` and of all that it imports from `harness` or from its own `root`."""
    files: dict[str, Path] = {}
    waiting = [module]
    while waiting:
        parts = (name := waiting.pop()).split(".")
        if parts[0] == "harness":
            base = root if module.startswith("harness.") else _ROOT
            options = [base.joinpath(*parts).with_suffix(".py")]
            options += [base.joinpath(*parts, "__init__.py")] if len(parts) > 1 else []
        elif parts[0] == module.split(".")[0] or not (
            module.startswith("harness.") or is_installed(root)
        ):
            options = [
                root.joinpath(*parts, "__init__.py"),
                root.joinpath(*parts).with_suffix(".py"),
            ]
            waiting += [".".join(parts[:-1])] if len(parts) > 1 else []
        else:
            continue
        if name in files or not (path := next(filter(Path.is_file, options), None)):
            continue
        files[name] = path
        package = parts if path.name == "__init__.py" else parts[:-1]
        for node in ast.walk(ast.parse(path.read_bytes(), path)):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                above = package[: len(package) - node.level + 1] if node.level else []
                if source := ".".join([*above, *filter(None, [node.module])]):
                    waiting += [source, *(f"{source}.{alias.name}" for alias in node.names)]
    return files


@cache
def code_digest(module: str, root: Path | None = None) -> str:
    """Of a module and its first-party imports, comments and docstrings apart."""
    files = first_party(module, root or import_root(module))
    return digest({name: _outline(ast.parse(path.read_bytes())) for name, path in files.items()})


def _outline(node: Any) -> Any:
    """A syntax tree without its empty parts, which differ between releases of Python."""
    if isinstance(node, list):
        return [_outline(part) for part in node if not _is_docstring(part)]
    if isinstance(node, ast.Constant) or not isinstance(node, ast.AST):
        return ascii(getattr(node, "value", node))
    parts = {name: part for name, part in ast.iter_fields(node) if part not in (None, [])}
    if isinstance(node, ast.JoinedStr):
        parts["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    return [type(node).__name__, {name: _outline(part) for name, part in parts.items()}]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
