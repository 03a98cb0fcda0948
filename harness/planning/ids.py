"""What a fit's id covers: all that decides its evidence, and no more."""

from functools import cache
from importlib.metadata import version

from harness.config.protocol import Protocol
from harness.contract import Model, PlainModel
from harness.system.digests import code_digest, digest

RESULTS_VERSION = 2
"""Raise it whenever a change to the protocol or the engine changes results beyond rounding."""

_NO_ARITHMETIC = ("harness.config", "harness.errors", "harness.system")
_version = cache(version)


def model_digest(model: type[Model]) -> str:
    """Of its code and of its libraries' versions, as this process has them."""
    libraries = {name: _version(name) for name in model.libraries}
    return digest(
        model.__qualname__, code_digest(model.__module__, apart=_NO_ARITHMETIC), libraries
    )


def selects(model: type[Model]) -> bool:
    """Whether it looks at validation data by itself."""
    return not issubclass(model, PlainModel) or model.select is not PlainModel.select


def protocol_digest(protocol: Protocol, validated: bool) -> str:
    """Metrics and their cutoffs are read from the evidence, so they play no part."""
    unused = {"k", "metrics"} | (set() if validated else {"select", "validation_users"})
    return digest(RESULTS_VERSION, protocol.model_dump(mode="json", exclude=unused))
