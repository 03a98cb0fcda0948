"""Estimates the time left: from the models' rough costs at first, and then from measurements."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness.planning.fits import Fit, Recipe
from harness.planning.trials import SPEED, Device

_TRUSTED_SECONDS = 10  # what other models took counts for little until it is more than this
_OVERRUN = 0.5  # work that has outrun its guess is taken to need this share of its time again

Kind = tuple[Recipe, bool]
"""Fits that cost the same: those of one recipe that are, or are not, a search's candidates."""


@dataclass
class _Running:
    """A fit as it was last heard of. Times are the caller's clock."""

    heard: float
    rows: int
    seconds: float  # of training and validation
    fewest_rows: int
    tested: float | None  # the share of its test that is done
    test_began: float


class _Measurements:
    """What was guessed beside what came of it, for each model and for all that are like it."""

    def __init__(self, earlier: "_Measurements | None" = None) -> None:
        self.measured: Counter[Any] = Counter(earlier.measured if earlier else {})
        self.guessed: Counter[Any] = Counter(earlier.guessed if earlier else {})

    def add(self, what: str, kind: Kind, measured: Any, guessed: Any) -> None:
        if measured and guessed:
            for key in self._keys(what, kind):
                self.measured[key] += measured
                self.guessed[key] += guessed

    def ratio(self, what: str, kind: Kind, default: float) -> float:
        own, others = self._keys(what, kind)
        if self.guessed[own]:
            return self.measured[own] / self.guessed[own]
        weight = _TRUSTED_SECONDS
        return (self.measured[others] + weight) / (self.guessed[others] + weight / default)

    @staticmethod
    def _keys(what: str, kind: Kind) -> tuple[object, object]:
        recipe, candidate = kind
        what += " of candidates" * (candidate and what == "length")  # they may be pruned
        return (what, recipe.dataset, recipe.model), (what, recipe.stacks, recipe.model.uses_gpu)


class Forecast:
    """Validation is counted with the training rows between which it falls, and the test apart."""

    def __init__(self, fits: Iterable[Fit]) -> None:
        self.left: Counter[Kind] = Counter(map(_kind, fits))
        self._running: dict[Fit, _Running] = {}
        self._finished = _Measurements()

    def add(self, fit: Fit) -> None:
        self.left[_kind(fit)] += 1

    def advance(
        self,
        fit: Fit,
        now: float,
        rows: int,
        seconds: float,
        fewest_rows: int = 0,
        tested: float | None = None,
    ) -> None:
        """`rows` and `seconds` are the fit's totals so far. It is known to need `fewest_rows`."""
        before = self._running.get(fit)
        began = before.test_began if before and before.tested is not None else now
        self._running[fit] = _Running(now, rows, seconds, fewest_rows, tested, began)

    def forget(self, fit: Fit) -> None:
        """It will start again."""
        self._running.pop(fit, None)

    def finish(self, fit: Fit, values: Mapping[str, Any]) -> None:
        """`values` are its result's. A failed fit has none that say anything about the others."""
        kind = _kind(fit)
        self.forget(fit)
        self.left[kind] -= 1
        if rows := values.get("train_rows"):
            seconds = values["train_seconds"] + values["validation_seconds"]
            guessed = rows * _row_seconds(kind)
            self._finished.add("length", kind, guessed, _rows(kind) * _row_seconds(kind))
            self._finished.add("pace", kind, seconds, guessed)
            self._finished.add("test", kind, values.get("test_seconds"), _test_seconds(kind))

    def seconds_left(
        self, devices: Mapping[Device, int], now: float, later: Counter[Kind] | None = None
    ) -> float:
        """`later` counts the work that is yet to be added."""
        known, started = _Measurements(self._finished), defaultdict(list)
        for fit, state in self._running.items():
            started[kind := _kind(fit)].append(state)
            known.add("pace", kind, state.seconds, state.rows * _row_seconds(kind))
            share = state.tested or 0
            known.add("test", kind, state.heard - state.test_began, share * _test_seconds(kind))
        work: dict[Device, float] = {"cpu": 0, "cuda": 0}
        longest = 0.0
        for kind, count in (self.left + (later or Counter())).items():
            device: Device = "cuda" if kind[0].model.uses_gpu and devices["cuda"] else "cpu"
            whole, *rests = _seconds(kind, started[kind], known, 1 / SPEED[device], now)
            waiting = count - len(rests)
            work[device] += sum(rests) + waiting * whole
            longest = max([longest, *rests, whole * (waiting > 0)])
        return max(longest, *(seconds / max(1, devices[d]) for d, seconds in work.items()))


def _seconds(
    kind: Kind, started: list[_Running], known: _Measurements, pace: float, now: float
) -> Iterator[float]:
    """Those of a whole fit, and then those that each of the started ones still needs."""
    rows = _rows(kind) * known.ratio("length", kind, 1)
    row_seconds = _row_seconds(kind) * known.ratio("pace", kind, pace)
    test = _test_seconds(kind) * known.ratio("test", kind, pace)
    whole, rests = rows * row_seconds + test, []
    for state in started:
        # A model may say nothing from the start of its fit to the end, so the clock counts too.
        silent = now - state.heard
        if state.tested is None:
            to_go = max(rows - state.rows, state.fewest_rows - state.rows, 0.1 * state.rows)
            rests.append(max(to_go * row_seconds - silent, _OVERRUN * silent) + test)
            spent = state.seconds + silent
        else:
            rests.append(max(test * (1 - state.tested) - silent, _OVERRUN * silent))
            spent = state.seconds + now - state.test_began
        if silent > whole:  # then those that wait will take as long
            whole = spent + rests[-1]
    yield whole + kind[0].evaluation.setup
    yield from rests


def _kind(fit: Fit) -> Kind:
    return fit.recipe, fit.candidate


def _rows(kind: Kind) -> int:
    recipe, candidate = kind
    return max(1, recipe.selecting_rows if candidate else recipe.expected_rows)


def _row_seconds(kind: Kind) -> float:
    return kind[0].row_seconds + kind[0].validating_seconds / _rows(kind)


def _test_seconds(kind: Kind) -> float:
    return 0 if kind[1] else kind[0].evaluation.test
