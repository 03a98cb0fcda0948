"""What a model is. Models score; the harness splits, trains, selects, ranks and times.

A `StackedModel` is pointwise PyTorch, which the engine stacks and compiles. A `TorchModel` is any
other PyTorch model, which one shared loop trains. A `PlainModel` fits itself. Once trained, each is
evaluated as a `Scorer`.
"""

from harness.config.space import Range, Space
from harness.contract.base import Factors, Model, Params, Scorer, Validate
from harness.contract.looped import LoopParams, PairParams, SequenceParams, TorchModel
from harness.contract.plain import Context, PlainModel, Selection
from harness.contract.stacked import (
    FitDropout,
    MiniBatchParams,
    RankingParams,
    Rows,
    StackedModel,
    Table,
    draw_weights,
)
from harness.data.history import History

__all__ = [
    "Context",
    "Factors",
    "FitDropout",
    "History",
    "LoopParams",
    "MiniBatchParams",
    "Model",
    "PairParams",
    "Params",
    "PlainModel",
    "Range",
    "RankingParams",
    "Rows",
    "Scorer",
    "Selection",
    "SequenceParams",
    "Space",
    "StackedModel",
    "Table",
    "TorchModel",
    "Validate",
    "draw_weights",
]
