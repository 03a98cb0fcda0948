"""A fit is one model, setting, data set and repeat. Its id is a hash of what decides its result."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

from harness.baselines.outside import Lists
from harness.config.protocol import Protocol
from harness.contract import Model, Params, StackedModel
from harness.data.schema import Schema
from harness.planning.costs import (
    Effort,
    Evaluation,
    Scored,
    declared,
    guess_effort,
    guess_evaluation,
)
from harness.planning.ids import model_digest, protocol_digest, selects
from harness.system.digests import digest

_BYTES_PER_INTERACTION = 100


@dataclass(frozen=True, eq=False)
class Recipe:
    """What the repeats of one model, setting and data set share."""

    dataset: str
    label: str
    model: type[Model]
    params: Params
    protocol: Protocol
    seed: int
    fingerprint: str
    interactions: int
    scored: Scored = field(default_factory=Scored)
    row_seconds: float = 0  # a first guess, on one core
    evaluation: Evaluation = field(default_factory=Evaluation)
    model_bytes: float = 0  # what the model needs, apart from the rows
    contested: bool = False  # it competes with other settings, so it needs a validation score
    search_seconds: float = 0  # the one-core work that its search is expected to give its shape

    keep: frozenset[str] = frozenset()
    code: str = ""  # the model's digest, as the run began. A worker checks its own against it

    def __post_init__(self) -> None:
        vars(self)["code"] = self.code or model_digest(self.model)

    def with_params(self, params: Params, schema: Schema) -> Self:
        """With the costs that follow from them."""
        given = params.model_copy(deep=True), deepcopy(schema), self.interactions
        return replace(
            self,
            params=params,
            row_seconds=declared(self.model, "row_cost", *given) * 1e-6,
            evaluation=guess_evaluation(self.model, self.protocol, self.scored, given),
            model_bytes=declared(self.model, "memory", *given),
        )

    def refusal(self, memory_gb: float) -> str | None:
        """Why it is known not to fit, if it is."""
        if (needed := self.model_bytes / 1e9) <= memory_gb:
            return None
        return f"a fit would take {needed:,.1f} GB, and resources.memory_gb allows {memory_gb:g}"

    @cached_property
    def identity(self) -> str:
        """Labels, order, hardware and packing play no part in it."""
        return digest(
            self.fingerprint,
            protocol_digest(self.protocol, self.contested or selects(self.model)),
            self.code,
            self.params.model_dump(mode="json"),
            self.seed,
            self.contested and not self.stacks,
        )

    def matches_this_process(self) -> bool:
        """Whether the code and the libraries here are those that the identity was made from."""
        return self.code == model_digest(self.model)

    @cached_property
    def stacks(self) -> bool:
        return issubclass(self.model, StackedModel)

    @property
    def per_fit(self) -> frozenset[str]:
        """The parameters in which the fits of a cohort may differ."""
        return cast(type[StackedModel], self.model).per_fit if self.stacks else frozenset()

    @cached_property
    def shape(self) -> str:
        """Fits of one shape can share a cohort."""
        params = self.params.model_dump(mode="json", exclude=set(self.per_fit))
        return digest(self.dataset, self.model.__module__, self.model.__qualname__, params)

    @cached_property
    def effort(self) -> Effort:
        return guess_effort(self.model, self.params, self.protocol.refit, self.contested)

    @property
    def selecting_rows(self) -> int:
        """The training rows before the last fit, which are all that a search's candidate has."""
        return self.effort.selecting * self._pass_rows

    @cached_property
    def expected_rows(self) -> int:
        return self.selecting_rows + self.effort.final * self._pass_rows

    @property
    def _pass_rows(self) -> int:
        return self.interactions * getattr(self.params, "rows_per_interaction", 1)

    @property
    def training_seconds(self) -> float:
        """On one core, as the next two are."""
        return self.expected_rows * self.row_seconds

    @property
    def validating_seconds(self) -> float:
        return self.effort.validations * self.evaluation.validation

    @cached_property
    def expected_seconds(self) -> float:
        others = self.evaluation.setup + self.evaluation.test
        return self.training_seconds + self.validating_seconds + others

    @cached_property
    def expected_bytes(self) -> float:
        """With its split, and an epoch's order of rows."""
        return self.model_bytes + self.interactions * _BYTES_PER_INTERACTION


@dataclass(frozen=True, eq=False)
class Fit:
    recipe: Recipe
    repeat: int
    # A searched fit goes by its search's identity, so its id is known before its setting is.
    search: str = ""
    choice: str = ""  # what the search chose, as JSON
    # A search's candidate is scored on validation data only, and is pruned below its floor.
    candidate: bool = False
    floor: tuple[float, ...] = ()
    lists: Lists | None = None  # another tool's, for the model `outside`

    @cached_property
    def id(self) -> str:
        identity = (self.search or self.recipe.identity) + (self.lists.digest if self.lists else "")
        return digest(identity.encode(), b"%d" % self.repeat, *[self.floor] * self.candidate)
