"""The base of every typed block of a sweep file."""

from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from harness.errors import InputError, suggest


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def as_switch(value: Any) -> Any:
    """For a key that takes other values beside true and false, which pydantic reads by itself."""
    words = {"yes": True, "on": True, "no": False, "off": False}
    return words.get(value.lower(), value) if isinstance(value, str) else value


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @classmethod
    def parse(cls, data: Any, where: str) -> Self:
        """Validate `data`, or raise an `InputError` with a line per fault, starting at `where`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError("\n".join(_explain(e, where) for e in error.errors())) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
        return data

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_switch_for_number(cls, value: Any, info: ValidationInfo) -> Any:
        # Pydantic would take true for 1.
        wanted = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and wanted in (int, float):
            raise ValueError(f"expected a number, not {str(value).lower()}")
        return value


def _explain(error: Any, where: str) -> str:
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        problem = "this key is required"
    elif error["type"] in ("model_type", "dict_type"):
        problem = f"expected `key: value` pairs, not {error['input']!r}"
    else:
        problem = f"{error['msg'][0].lower()}{error['msg'][1:]} (got {error['input']!r})"
    key = ".".join(map(str, error["loc"]))
    return ": ".join(filter(None, [where, key, problem])) + ("" if problem[-1] in ".?" else ".")
