"""YAML as a researcher means it, within limits on its size.

PyYAML follows YAML 1.1, in which 040 is 32, 1:30 is 90, no is false and 1e-3 is text. Here numbers
are decimal and only true and false are switches, as in YAML 1.2. Only a field's type can tell
whether 1.10 is a number or a label, so such a number remembers how it was typed.
"""

import re
from typing import Any

import yaml

from harness.errors import InputError

MAX_BYTES, MAX_VALUES, MAX_DEPTH = 1_000_000, 50_000, 50
_CHARACTERS_A_VALUE = 100  # a long text counts as several values
_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_PLAIN = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": rf"[-+]?{_DIGITS}|0x[0-9a-fA-F]+",
    "float": rf"[-+]?(?:(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|\.inf)|\.nan",
    "merge": r"<<",
}


class Typed:
    """A number that Python would write in another way. `str` gives it as it was typed."""

    text: str

    def __str__(self) -> str:
        return self.text


class _Whole(Typed, int):
    pass


class _Fraction(Typed, float):
    pass


class _LimitError(Exception):
    pass


def _number(_: yaml.SafeLoader, node: Any) -> int | float:
    text: str = node.value
    number: int | float
    if node.tag == f"{_TAG}int":
        number = int(text, 16 if text.startswith("0x") else 10)
    else:
        number = float(text.replace(".inf", "inf").replace(".nan", "nan"))
    if str(number) == text:
        return number
    typed = _Whole(number) if isinstance(number, int) else _Fraction(number)
    typed.text = text
    return typed


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        None: [(_TAG + tag, re.compile(rf"(?:{form})\Z")) for tag, form in _PLAIN.items()]
    }

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._values = self._depth = 0
        self._extent: dict[yaml.Node, tuple[int, int]] = {}  # values and levels, aliases expanded

    def compose_node(self, parent: Any, index: Any) -> Any:
        before, is_alias = self._values, self.check_event(yaml.AliasEvent)
        self._depth += 1
        self._check(levels=0)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:  # one inside its own anchor has no extent yet, and no end
            self._values += self._extent.setdefault(node, (0, MAX_DEPTH + 1))[0]
        elif isinstance(node, yaml.ScalarNode):
            self._values += 1 + len(node.value) // _CHARACTERS_A_VALUE
            self._extent[node] = self._values - before, 1
        else:
            self._values += 1
            inner = node.value if node.id == "sequence" else [value for _, value in node.value]
            levels = 1 + max((self._extent[value][1] for value in inner), default=0)
            self._extent[node] = self._values - before, levels
        self._check(self._extent[node][1])
        return node

    def _check(self, levels: int) -> None:
        if self._depth + levels > MAX_DEPTH:
            raise _LimitError(f"{MAX_DEPTH} levels of nesting")
        if self._values > MAX_VALUES:
            raise _LimitError(f"{MAX_VALUES:,} values, counting all that its aliases stand for")

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuses a repeated key, of which PyYAML would silently keep the last."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key must be a name. Put text that has braces in quotes"
            elif key.value in seen:
                problem = f"the key '{key.value}' appears twice"
            else:
                seen.add(key.value)
                continue
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return node


_Loader.add_constructor(f"{_TAG}int", _number)
_Loader.add_constructor(f"{_TAG}float", _number)


def parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        if len(text) > MAX_BYTES:
            raise _LimitError(f"{MAX_BYTES / 1e6:g} MB")
        return yaml.load(text, _Loader)
    except _LimitError as limit:
        raise InputError(f"{where} is over the limit of {limit}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        reason = str(error).splitlines()[0]
        advice = " Save it as UTF-8 text." * isinstance(error, yaml.YAMLError)
        raise InputError(f"{where}: not valid YAML ({reason}).{advice}") from None
