"""The schema of a sweep's `protocol` block."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    PositiveInt,
    TypeAdapter,
    field_validator,
    model_validator,
)

from harness.config.section import Section, as_list
from harness.errors import InputError
from harness.metrics.columns import FULL, Column, column_name, find, find_metric
from harness.metrics.definitions import METRICS
from harness.metrics.evidence import KEPT_CUTOFFS, LIST_LENGTH
from harness.metrics.own import is_own, load_own_metric, metric_file, metric_name

_COUNT = TypeAdapter(PositiveInt)
_USUAL_CUTOFF = 10
_USUAL_METRICS = {"ranking": ["hr", "ndcg"], "rating": ["rmse", "mae"]}


def _as_count_or_all(value: Any) -> int | str:
    if isinstance(value, str) and value.lower() == "all":
        return "all"
    if not isinstance(value, bool):
        with suppress(ValueError):
            return _COUNT.validate_python(value)
    raise ValueError(f"expected a whole number above 0, or all, not {value!r}")


CountOrAll = Annotated[int | Literal["all"], PlainValidator(_as_count_or_all)]


@contextmanager
def _as_value_error(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ValueError(f"{prefix}: {error}") from None


class Protocol(Section):
    """The defaults of `k`, `metrics` and `select` follow from the other keys, and stay unset."""

    task: Literal["ranking", "rating"]
    split: Literal["latest", "random", "temporal", "given"] | None = None  # None: by the data
    cut: int | datetime | None = None  # the first time that a temporal split tests
    candidates: CountOrAll = 99  # code reads it as `negatives`
    k: Annotated[list[PositiveInt], Field(min_length=1), BeforeValidator(as_list)] = [_USUAL_CUTOFF]
    metrics: Annotated[list[str], BeforeValidator(as_list)] = []
    full: bool = True
    select: str = ""
    refit: bool = True
    validation_users: CountOrAll | None = None  # None: by the size of the catalogue
    test_users: CountOrAll = "all"

    @field_validator("cut", mode="before")
    @classmethod
    def _is_a_time(cls, cut: Any) -> int | datetime | None:
        if cut is None or (isinstance(cut, int) and not isinstance(cut, bool)):
            return cut
        try:
            return datetime.fromisoformat(str(cut))
        except ValueError:
            raise ValueError(
                f"expected a whole number or a date such as 2024-03-01, not {cut}"
            ) from None

    @field_validator("k")
    @classmethod
    def _sort(cls, cutoffs: list[int]) -> list[int]:
        return sorted(set(cutoffs))

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.cut is not None and self.split != "temporal":
            raise ValueError("cut belongs to split: temporal")
        if self.task == "rating":
            if self.split == "latest":
                raise ValueError("the rating task has no split: latest. Use random or temporal")
            for name in ("candidates", "k", "full"):
                if getattr(self, name) != Protocol.model_fields[name].default:
                    raise ValueError(f"{name} belongs to the ranking task")
        elif not (self.negatives or self.full):
            raise ValueError("candidates: all ranks the full catalogue, so full cannot be false")
        cutoff = min(_USUAL_CUTOFF, self.negatives or _USUAL_CUTOFF)
        if "k" not in self.model_fields_set:
            vars(self)["k"] = [cutoff]
        vars(self).update(metrics=self._checked_metrics(), select=self._checked_select(cutoff))
        return self

    def _checked_metrics(self) -> list[str]:
        entries = []
        for entry in self.metrics or _USUAL_METRICS[self.task]:
            if "@" in metric_name(entry):
                raise ValueError(f"metrics: write {entry.partition('@')[0]}, with its cutoff in k")
            with _as_value_error("metrics"):
                metric = None if is_own(entry) else find_metric(entry)
            if (metric.task if metric else "ranking") != self.task:
                raise ValueError(f"metrics: {entry} is no metric of the {self.task} task")
            if metric and metric.needs == "shown" and not self.full:
                raise ValueError(f"metrics: {entry} needs the full catalogue, and full is false")
            entries.append(metric.name if metric else entry)
        entries = list(dict.fromkeys(entries))
        if len(set(map(metric_name, entries))) < len(entries):
            raise ValueError("metrics: two of them have one name")
        return entries

    def _checked_select(self, cutoff: int) -> str:
        if not self.select:
            if self.task == "rating":
                return "rmse"
            sampled = self.negatives and ("candidates" in self.model_fields_set or not self.full)
            return column_name("ndcg", cutoff, full=not sampled)
        with _as_value_error(f"select: cannot select on '{self.select}'"):
            column = find(self.select)
        if column.metric.task != self.task or not column.per_user:
            names = [n for n, m in METRICS.items() if m.task == self.task and m.needs != "shown"]
            raise ValueError(f"select: cannot select on '{self.select}'. Use {', '.join(names)}")
        if column.full and not self.full:
            raise ValueError(f"select: {column.name} needs the full catalogue, and full is false")
        return column_name(column.metric.name, column.k, column.full or self.candidates == "all")

    @property
    def negatives(self) -> int:
        """How many sampled items a user's held-out items are ranked among. 0 if none are."""
        return self.candidates if self.task == "ranking" and isinstance(self.candidates, int) else 0

    @property
    def selected(self) -> Column:
        return find(self.select)

    @property
    def sign(self) -> int:
        """Times this, a higher validation score is better."""
        return self.selected.sign

    @property
    def columns(self) -> list[str]:
        """The names of the test metrics. The kind that is selected on comes first."""
        names = [metric_name(entry) for entry in self.metrics]
        if self.task == "rating":
            return names
        has, first = {False: bool(self.negatives), True: self.full}, self.selected.full
        return [
            column_name(name, k, full)
            for full in (first, not first)
            for k in self.k
            for name in names
            if has[full] and (full or name not in METRICS or METRICS[name].needs == "ranks")
        ]

    def find(self, name: str) -> Column:
        """Any column, this protocol's own metrics among them."""
        return find(name, map(load_own_metric, filter(is_own, self.metrics)))

    def obstacle(self, column: Column, lists: bool) -> str | None:
        """Why fits under this protocol cannot give `column`. `lists` says if they keep theirs."""
        if column.metric.task != self.task:
            return f"{column.name} is no metric of the {self.task} task"
        if self.task == "rating":
            return None
        if column.full and not self.full:
            return f"{column.name} needs the full catalogue, and protocol.full is false"
        if not column.full and not self.negatives:
            return f"nothing is sampled under candidates: all. Write {FULL}{column.name}"
        if not column.full and column.k > self.negatives:
            return (
                f"{column.name} says nothing among {self.negatives} sampled items, since every "
                "item is within the cutoff. Lower it, or set protocol.candidates higher or to all"
            )
        if not column.per_user and column.k not in (
            range(LIST_LENGTH + 1) if lists else KEPT_CUTOFFS
        ):
            return (
                f"{column.metric.name} is kept at the cutoffs {', '.join(map(str, KEPT_CUTOFFS))}. "
                f"With keep: [lists], any cutoff up to {LIST_LENGTH} will do"
            )
        return None

    def changed(self, where: str, keys: dict[str, Any]) -> Self:
        """With these keys set, and the defaults that follow from them."""
        return self.parse({key: getattr(self, key) for key in self.model_fields_set} | keys, where)

    def relative_to(self, folder: Path) -> Self:
        """With the paths of own metrics made absolute, from the sweep file's folder."""
        if not any(map(is_own, self.metrics)):
            return self
        entries = [
            f"{(folder / metric_file(e)).resolve()}:{metric_name(e)}" if is_own(e) else e
            for e in self.metrics
        ]
        return self.model_copy(update={"metrics": entries})
