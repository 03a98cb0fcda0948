"""Estimates the time left: from the models' rough costs at first, and then from measurements."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from harness.planning.fits import Fit, Recipe
from harness.planning.trials import SPEED, Device


@dataclass
class _Tally:
    """Guesses beside what came of them, for the fits of one model on one data set."""

    guessed_rows: float = 0  # of finished fits
    rows: float = 0
    guessed_seconds: float = 0  # for all the rows done, running fits' too
    seconds: float = 0


def _ratio(own: tuple[float, float], overall: tuple[float, float], default: float) -> float:
    for measured, guessed in (own, overall):
        if measured and guessed:
            return measured / guessed
    return default


@dataclass
class Forecast:
    _left: Counter[Recipe] = field(default_factory=Counter)
    _running: dict[Fit, tuple[int, float, int]] = field(default_factory=dict)
    _tallies: dict[object, _Tally] = field(default_factory=lambda: defaultdict(_Tally))

    @classmethod
    def of(cls, fits: Iterable[Fit]) -> "Forecast":
        return cls(Counter(fit.recipe for fit in fits))

    def add(self, fit: Fit) -> None:
        self._left[fit.recipe] += 1

    def _tallies_of(self, recipe: Recipe) -> tuple[_Tally, _Tally]:
        """The model's own, and that of all the models of its kind."""
        return self._tallies[recipe.dataset, recipe.model], self._tallies[
            recipe.stacks, recipe.model.uses_gpu
        ]

    def advance(self, fit: Fit, rows: int, seconds: float, fewest_rows: int = 0) -> None:
        """`rows` and `seconds` are the fit's totals so far. It is known to need `fewest_rows`."""
        rows_before, seconds_before, _ = self._running.get(fit, (0, 0.0, 0))
        self._running[fit] = rows, seconds, fewest_rows
        if rows > rows_before:  # not so when a trial starts again
            for tally in self._tallies_of(fit.recipe):
                tally.guessed_seconds += (rows - rows_before) * fit.recipe.row_seconds
                tally.seconds += seconds - seconds_before

    def finish(self, fit: Fit, rows: int, seconds: float) -> None:
        """`rows` is 0 for a failed fit, which says nothing about the others."""
        if rows:
            self.advance(fit, rows + 1, seconds)
            for tally in self._tallies_of(fit.recipe):
                tally.guessed_rows += fit.recipe.expected_rows
                tally.rows += rows
        self._running.pop(fit, None)
        self._left[fit.recipe] -= 1

    def seconds_left(
        self, devices: Mapping[Device, int], later: Counter[Recipe] | None = None
    ) -> float:
        """`later` counts the work that is yet to be added."""
        started: dict[Recipe, list[tuple[int, int]]] = defaultdict(list)
        for fit, (done, _, fewest) in self._running.items():
            started[fit.recipe].append((done, fewest))
        work: dict[Device, float] = {"cpu": 0, "cuda": 0}
        longest = 0.0
        for recipe, count in (self._left + (later or Counter())).items():
            device: Device = "cuda" if recipe.model.uses_gpu and devices["cuda"] else "cpu"
            own, kind = self._tallies_of(recipe)
            length = _ratio((own.rows, own.guessed_rows), (kind.rows, kind.guessed_rows), 1)
            pace = _ratio(
                (own.seconds, own.guessed_seconds),
                (kind.seconds, kind.guessed_seconds),
                1 / SPEED[device],
            )
            rows, row_seconds = recipe.expected_rows * length, recipe.row_seconds * pace
            # A fit that has outrun the guess, and what it is known to need, is nearly done.
            rests = [
                max(rows - done, fewest - done, 0.1 * rows) for done, fewest in started[recipe]
            ]
            waiting = count - len(rests)
            work[device] += (sum(rests) + waiting * rows) * row_seconds
            longest = max(longest, (rows if waiting else max(rests)) * row_seconds)
        return max(longest, *(seconds / max(1, devices[d]) for d, seconds in work.items()))
