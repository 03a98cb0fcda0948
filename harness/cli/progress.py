"""The one progress display: a live line on a terminal, and a line now and then in a log."""

from collections.abc import Callable
from time import monotonic

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from harness.fitting.outcomes import Progress
from harness.planning.fits import Fit
from harness.running.ledger import Ledger

_SHOWN_COHORTS = 6


def spell_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


class Display:
    """Shows a ledger. In a debug run it prints tracebacks, and leaves the terminal to the model."""

    def __init__(self, ledger: Ledger, debug: bool = False) -> None:
        self.ledger, self.debug = ledger, debug
        self.console = Console(stderr=True)
        self.animated = self.console.is_terminal and not debug
        self.live = Live(console=self.console, auto_refresh=False, transient=True)
        self.began = monotonic()
        self.due = self.began + (0 if self.animated else 20)
        self.failures_shown = 0

    def __enter__(self) -> Callable[[], None]:
        if self.animated:
            self.live.start()
            self.live.update(Text("Starting Ray…"), refresh=True)
        return self.refresh

    def __exit__(self, *_: object) -> None:
        self.live.stop()

    def refresh(self) -> None:
        if self.debug:
            self._print_new_failures()
        now = monotonic()
        if now < self.due or not any(self.ledger.scheduler.devices.values()):
            return
        ledger, (ended, budget) = self.ledger, self.ledger.searches.tally()
        status = f"{ledger.done:,} of {ledger.total:,} fits done"
        status += f" ({ledger.failed:,} failed)" if ledger.failed else ""
        status += f", {ended:,} of {budget:,} candidates" if budget else ""
        status += f", {spell_duration(now - self.began)} elapsed"
        status += f", about {spell_duration(max(1, ledger.seconds_left()))} left"
        if self.animated:
            lines = Text("\n".join(["", status, *(f"  {line}" for line in self.doing())]))
            bar = ProgressBar(ledger.total + budget, ledger.done + ended, width=50)
            self.live.update(Group(bar, lines), refresh=True)
            self.due = now + 0.5
        else:
            self.console.print(Text(" | ".join([status, *self.doing()])), soft_wrap=True)
            self.due = now + min(300, max(20, (now - self.began) / 10))

    def doing(self) -> list[str]:
        """A line for each running cohort."""
        running = self.ledger.running.items()
        lines = [self._name(self.ledger.pending[key]) + _stage(at) for key, at in running]
        lines = list(dict.fromkeys(lines))
        if len(lines) > _SHOWN_COHORTS:
            lines[_SHOWN_COHORTS:] = [f"and {len(lines) - _SHOWN_COHORTS} more"]
        return lines

    def _name(self, fit: Fit) -> str:
        params = vars(fit.recipe.params)
        point = [f"{name}={params[name]}" for name in self.ledger.plan.sweep.grid if name in params]
        words = [fit.recipe.label, *point, *["candidates"] * fit.candidate]
        return " ".join([*words, "on", fit.recipe.dataset])

    def _print_new_failures(self) -> None:
        for result in self.ledger.failures[self.failures_shown :]:
            text = f"{result.values.get('traceback', '')}A fit failed: {result.error}"
            self.console.print(Text(text), soft_wrap=True)
        self.failures_shown = len(self.ledger.failures)


def _stage(progress: Progress) -> str:
    position = progress.position
    if progress.tested is not None:
        return f": test, {progress.tested:.0%}"
    if not position.epoch:
        return ""
    return f": {'refit, ' * position.refitting}epoch {position.epoch}"
