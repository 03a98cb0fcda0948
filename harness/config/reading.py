"""Finds a sweep file, and reads it with `--set` applied."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import sweeps
from harness.config.yaml_text import MAX_BYTES, MAX_DEPTH, parse_yaml
from harness.errors import InputError, suggest


def find_sweep(name: str | Path) -> Path:
    """The file at `name`, or else the shipped sweep of that name."""
    if Path(name).is_file():
        return Path(name)
    shipped = {path.stem: path for path in Path(sweeps.__file__).parent.glob("*.yaml")}
    if str(name) in shipped:
        return shipped[str(name)]
    raise InputError(
        f"There is no sweep file {name}. Give a path, or the name of a shipped sweep. "
        + suggest(Path(name).stem, shipped)
    )


def read_sweep(path: Path) -> dict[str, Any]:
    """The file's content, not yet validated."""
    try:
        with path.open("rb") as file:
            raw = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not isinstance(raw, dict):
        raise InputError(f"{path}: expected the keys protocol, datasets and models.")
    return {"name": path.stem, **raw}


def parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: expected KEY=VALUE, such as --set repeats=2.")
    if "#" in value and value.lstrip()[0] not in "\"'[{":  # text, since an option has no comment
        return key.strip(), value.strip()
    return key.strip(), parse_yaml(value, f"--set {key}")


def with_overrides(raw: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `raw` with each dotted key set. A number in a key indexes a list, from 0."""
    for key, value in overrides.items():
        if key.count(".") >= MAX_DEPTH:
            raise InputError(f"--set {key[:40]}… is over the limit of {MAX_DEPTH} levels.")
        raw = _replaced(raw, key.split("."), value, key)
    return raw


def _replaced(node: Any, path: list[str], value: Any, key: str) -> Any:
    if not path:
        return value
    head, *rest = path
    if isinstance(node, list):
        if not head.isdecimal() or int(head) >= len(node):
            raise InputError(f"--set {key}: '{head}' must be a position from 0 to {len(node) - 1}.")
        at = int(head)
        return [*node[:at], _replaced(node[at], rest, value, key), *node[at + 1 :]]
    if isinstance(node, str):  # an entry given by its name alone
        node = {"name": node}
    if not isinstance(node, dict | None):
        raise InputError(f"--set {key}: there is no '{head}' inside the value {node}.")
    return {**(node or {}), head: _replaced((node or {}).get(head), rest, value, key)}
