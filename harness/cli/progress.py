"""The one progress display: a live line on a terminal, and a line now and then in a log."""

from collections.abc import Iterable, Mapping, Sequence
from time import monotonic
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from harness.fitting.outcomes import Progress
from harness.planning.fits import Fit
from harness.planning.forecast import Forecast
from harness.planning.trials import Device
from harness.search.coordinator import Coordinator
from harness.store.result import FitResult

_SHOWN_COHORTS = 6


def spell_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


class Display:
    def __init__(
        self, pending: Sequence[Fit], total: int, swept: Sequence[str], searches: Coordinator
    ) -> None:
        self.console = Console(stderr=True)
        self.live = Live(console=self.console, auto_refresh=False, transient=True)
        self.pending = {fit.id: fit for fit in pending}
        self.total, self.swept, self.searches = total, swept, searches
        self.done = total - len(pending)
        self.forecast = Forecast.of(pending)
        self.devices: Mapping[Device, int] | None = None
        self.doing: dict[str, str] = {}
        self.failed = 0
        self.began = monotonic()
        self.due = self.began + (0 if self.console.is_terminal else 20)

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self.live.start()
            self.live.update(Text("Starting Ray…"), refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def add(self, fit: Fit) -> None:
        """A search's candidate is new. Its chosen fit has been pending from the start."""
        if fit.id not in self.pending:
            self.pending[fit.id] = fit
            self.forecast.add(fit)

    def advance(self, progress: Progress) -> None:
        epoch = progress.position.epoch
        stage = "refit, epoch" if progress.position.refitting else "epoch"
        for fit_id, (rows, seconds) in progress.fits.items():
            if fit := self.pending.get(fit_id):
                self.forecast.advance(fit, rows, seconds, progress.fewest_rows.get(fit_id, 0))
                self.doing[fit_id] = self._name(fit) + (f": {stage} {epoch}" if epoch else "")

    def forget(self, fit_ids: Iterable[str]) -> None:
        """These fits are not running, and will start again."""
        for fit_id in fit_ids:
            self.doing.pop(fit_id, None)

    def finish(self, result: FitResult) -> None:
        fit, values = self.pending.pop(result.fit_id), result.values
        self.doing.pop(fit.id, None)
        if not fit.candidate:
            self.done += 1
            self.failed += result.status == "failed"
        seconds = sum(values.get(f"{part}_seconds", 0) for part in ("train", "validation", "test"))
        self.forecast.finish(fit, values.get("train_rows", 0), seconds)

    def _name(self, fit: Fit) -> str:
        params = vars(fit.recipe.params)
        point = [f"{name}={params[name]}" for name in self.swept if name in params]
        words = [fit.recipe.label, *point, *["candidates"] * fit.candidate]
        return " ".join([*words, "on", fit.recipe.dataset])

    def refresh(self) -> None:
        now = monotonic()
        if now < self.due or self.devices is None:
            return
        done, (ended, budget) = self.done, self.searches.tally()
        left = spell_duration(self.forecast.seconds_left(self.devices, self.searches.unasked()))
        status = f"{done:,} of {self.total:,} fits done"
        status += f" ({self.failed:,} failed)" if self.failed else ""
        status += f", {ended:,} of {budget:,} candidates" if budget else ""
        status += f", {spell_duration(now - self.began)} elapsed, about {left} left"
        doing = list(dict.fromkeys(self.doing.values()))
        if len(doing) > _SHOWN_COHORTS:
            doing[_SHOWN_COHORTS:] = [f"and {len(doing) - _SHOWN_COHORTS} more"]
        if self.console.is_terminal:
            lines = Text("\n".join(["", status, *(f"  {line}" for line in doing)]))
            bar = ProgressBar(self.total + budget, done + ended, width=50)
            self.live.update(Group(bar, lines), refresh=True)
            self.due = now + 0.5
        else:
            self.console.print(Text(" | ".join([status, *doing])), soft_wrap=True)
            self.due = now + min(300, max(20, (now - self.began) / 10))
