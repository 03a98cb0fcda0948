"""The built-in models by name. A model's module is imported only when a sweep lists it."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from harness.errors import InputError, suggest

if TYPE_CHECKING:
    from harness.contract import Model

MODELS = {
    "concat": "harness.models.concat:Concat",
    "gmf": "harness.baselines.gmf:GMF",
    "gmf_mlp": "harness.models.gmf_mlp:GMFMLP",
    "ifdnamf": "harness.models.ifdnamf:IFDNAMF",
    "popularity": "harness.baselines.popularity:Popularity",
    "sum_pooling": "harness.models.sum_pooling:SumPooling",
}


def find_model(name: str, where: str = "models") -> "type[Model]":
    if name not in MODELS:
        raise InputError(f"{where}: unknown model '{name}'. {suggest(name, MODELS)}")
    return resolve_name(MODELS[name])
