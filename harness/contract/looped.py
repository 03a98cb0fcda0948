"""A PyTorch model that the shared loop trains: one of sequences, of a graph, or of users' rows."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from harness.config.space import Range, Space
from harness.contract.base import Factors, Model, Params, dot_pair_cost
from harness.data.history import History
from harness.data.schema import Schema


class LoopParams(Params):
    """What the loop needs to train a `TorchModel`."""

    epochs: PositiveInt = 200
    patience: PositiveInt | None = 10  # None: exactly `epochs`, with no validation
    batch_size: PositiveInt = 128  # sequences, pairs or users
    lr: PositiveFloat = 0.001
    weight_decay: NonNegativeFloat = 0.0  # decoupled, as in AdamW


class SequenceParams(LoopParams):
    length: PositiveInt = 50  # the most items that a prediction looks back on
    # A longer history is cut into windows, from its end. Training takes the last, or all of them.
    windows: Literal["last", "all"] = "all"


class PairParams(LoopParams):
    batch_size: PositiveInt = 2048
    negatives: PositiveInt = 1
    # An epoch has each row once, or as many draws of a user and then of one of the user's items.
    sampling: Literal["rows", "users"] = "rows"


FEEDS: dict[str, type[LoopParams]] = {
    "sequences": SequenceParams,
    "pairs": PairParams,
    "rows": LoopParams,
}
"""What a model can be fed, and the class that its `Params` then has to subclass."""


def _dim(params: Any) -> int:
    return getattr(params, "dim", 64)


class TorchModel(Model, nn.Module, ABC):
    """It gives a loss, and vectors for users and items. The harness does the rest.

    `loss` gets `harness.nn.Sequences`, `Pairs` or `UserRows`, as `feed` says. `encode_users` gets
    `Sequences` if the model is fed them, and otherwise `UserRows`. The harness seeds torch's
    generator, and moves the model to its device after the constructor.
    """

    feed: ClassVar[Literal["sequences", "pairs", "rows"]]
    Params: ClassVar[type[LoopParams]] = LoopParams
    uses_gpu = True
    cost = 10.0
    space: ClassVar[Space] = {"lr": Range(low=3e-4, high=1e-2, log=True)}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if (feed := vars(cls).get("feed")) in FEEDS:
            if cls.Params is LoopParams:
                cls.Params = FEEDS[feed]
            if feed == "sequences":
                cls.needs_order = True

    def __init__(self, params: Any, schema: Schema, train: History) -> None:
        """`train` has every user's training rows, such as for a graph."""
        super().__init__()
        self.params = params

    @classmethod
    def breach(cls) -> str | None:
        """What is wrong with the way that this class is declared."""
        if getattr(cls, "feed", None) not in FEEDS:
            return f"its feed must be one of {', '.join(map(repr, FEEDS))}"
        if cls.task != "ranking":
            return "a TorchModel ranks. Write a rating model as a StackedModel or a PlainModel"
        if not (isinstance(cls.Params, type) and issubclass(cls.Params, FEEDS[cls.feed])):
            return f"its Params must subclass harness.contract.{FEEDS[cls.feed].__name__}"
        return None

    @classmethod
    def passes(cls, params: Any) -> int:
        """How often a fit goes through its rows, if it does not stop early."""
        return params.epochs

    @classmethod
    def row_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        """For sequences: `position_cost` and a full softmax, for the rows that training takes."""
        if cls.feed != "sequences":
            return cls.cost
        full = getattr(params, "loss", "softmax") == "softmax"
        position = cls.position_cost(params) + full * 5e-5 * _dim(params) * len(schema.items)
        taken = 0.6 * params.length * len(schema.users) / interactions
        return position * (min(1, taken) if params.windows == "last" else 1)

    @classmethod
    def position_cost(cls, params: Any) -> float:
        """Rough microseconds to train the layers on one position of a sequence."""
        return cls.cost

    @classmethod
    def pair_cost(cls, params: Any, schema: Schema, interactions: int) -> float:
        cost = dot_pair_cost(_dim(params))
        if cls.feed == "sequences":  # a pass forward is a third of a step
            positions = min(params.length, interactions / len(schema.users))
            cost += cls.position_cost(params) * positions / 3 / len(schema.items)
        return cost

    @classmethod
    def memory(cls, params: Any, schema: Schema, interactions: int) -> float:
        """Ids' rows of `dim` with their copies, a batch of sequences, and the training rows."""
        rows = 12.0 * (len(schema.items) + len(schema.users) * (cls.feed == "pairs"))
        if cls.feed == "sequences":
            positions = params.batch_size * min(params.length, interactions / len(schema.users))
            rows += 40 * getattr(params, "layers", 1) * positions
        return 4 * _dim(params) * rows + 128 * interactions

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """One number to minimise."""

    @abstractmethod
    def encode_users(self, batch: Any) -> Tensor:
        """(n, width), from the histories of n users."""

    @abstractmethod
    def encode_items(self) -> Tensor:
        """(items, width). An evaluation calls it once, before any `encode_users`."""

    def compare(self, users: Tensor, items: Tensor) -> Tensor | Factors:
        """Override it to give the scores (n, items), if they are not the vectors' products."""
        return Factors(users, items)
