"""What a run would take, for `--dry-run`: time and memory by model, and what would cut them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil

from harness.planning.fits import Recipe
from harness.planning.packing import LANES, compiles
from harness.planning.trials import SPEED, WORKER_BYTES, Device, Node
from harness.running.ledger import Ledger

# Seconds, which `python -m benchmarks.forecast` checks.
_START = 10  # of the command, Ray and the workers, and their end
_DEBUG_START = 3
_TRACING = 1.5  # for each shape of a stacked model, on each worker
_COMPILING = 10
_UNCOMPILED = 2.7  # times as long a row as a model declares, which is for a compiled, full stack
_ALONE = 1.8  # likewise, for a stack of one fit
_UNPRUNED = 0.75  # the share of its epochs that a candidate trains, on average

_LONG_SECONDS = 600
_LARGE_SHARE = 0.25


@dataclass
class Share:
    """One model's part of the work on one data set. Seconds are those of its device."""

    dataset: str
    model: str
    device: Device
    fits: int = 0
    candidates: int = 0
    bytes: float = 0  # of its largest fit
    longest: float = 0
    parts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @property
    def seconds(self) -> float:
        return sum(self.parts.values())

    @property
    def evaluation_seconds(self) -> float:
        return self.parts["validation"] + self.parts["test"]


class Outlook:
    """`machine` is what the run would use. With None, for a cluster, times are one core's."""

    def __init__(self, ledger: Ledger, machine: Node | None, debug: bool = False) -> None:
        self.ledger, self.machine, self.debug = ledger, machine, debug
        cores, gpus = (machine.cores, min(machine.gpus, machine.cores)) if machine else (1, 0)
        self.devices: dict[Device, int] = {"cpu": max(1, cores - gpus), "cuda": gpus}
        work = Counter((fit.recipe, False) for fit in ledger.pending.values())
        work += ledger.searches.unended()
        self._alike: Counter[str] = Counter()
        for (recipe, _), count in work.items():
            self._alike[recipe.shape] += count
        self._shares: dict[tuple[str, str], Share] = {}
        self._prepared: set[str] = set()
        for (recipe, candidate), count in work.items():
            self._add(recipe, candidate, count)
        self.shares = list(self._shares.values())

    def _add(self, recipe: Recipe, candidate: bool, count: int) -> None:
        device: Device = "cuda" if recipe.model.uses_gpu and self.devices["cuda"] else "cpu"
        key = recipe.dataset, recipe.label
        share = self._shares.setdefault(key, Share(*key, device))
        row_seconds = recipe.row_seconds
        if recipe.stacks:
            row_seconds *= self._prepare_stack(recipe, share)
        selecting = recipe.selecting_rows * row_seconds
        if candidate:
            share.candidates += count
            kept = _UNPRUNED if recipe.effort.validations > 1 else 1
            each = {"search": kept * selecting, "validation": kept * recipe.validating_seconds}
        else:
            share.fits += count
            final = (recipe.expected_rows - recipe.selecting_rows) * row_seconds
            refit = final if selecting and recipe.protocol.refit else 0
            each = {"training": selecting + final - refit, "refit": refit}
            each |= {"validation": recipe.validating_seconds, "test": recipe.evaluation.test}
        each = {part: seconds / SPEED[device] for part, seconds in each.items()}
        each["setup"] = recipe.evaluation.setup
        for part, seconds in each.items():
            share.parts[part] += count * seconds
        share.longest = max(share.longest, sum(each.values()))
        share.bytes = max(share.bytes, recipe.expected_bytes + WORKER_BYTES)

    def _prepare_stack(self, recipe: Recipe, share: Share) -> float:
        """Count its tracing or compiling, and give how many times longer its rows will take."""
        scheduler, count = self.ledger.scheduler, self._alike[recipe.shape]
        work = scheduler.work[recipe.shape] + recipe.search_seconds
        compiled = compiles(scheduler.resources, recipe, share.device, work)
        stacked = sum(self._alike.values()) / self.devices[share.device]
        lanes = scheduler.resources.cohort_size or min(count, LANES["cpu"], ceil(stacked))
        if recipe.shape not in self._prepared:
            self._prepared.add(recipe.shape)
            workers = min(self.devices[share.device], ceil(count / lanes))
            share.parts["setup"] += workers * (_COMPILING if compiled else _TRACING)
        return (1 if compiled else _UNCOMPILED) * (1 + (_ALONE - 1) / lanes)

    @property
    def seconds(self) -> float:
        """From the command's start to its last fit's end, or on a cluster, one core's work."""
        if not self.shares:
            return 0
        work: defaultdict[Device, float] = defaultdict(float)
        for share in self.shares:
            work[share.device] += share.seconds / self._at_once(share)
        longest = max(share.longest for share in self.shares)
        return (_DEBUG_START if self.debug else _START) + max(longest, *work.values())

    def _at_once(self, share: Share) -> int:
        count = self.devices[share.device]
        if self.machine and share.device == "cpu":
            count = int(min(count, self.machine.memory / share.bytes))
        return max(1, count)

    def advice(self) -> Iterator[str]:
        """What would cut the time or the memory, where they are large."""
        yield from self._on_memory()
        if self.seconds < _LONG_SECONDS:
            return
        sweep, total = self.ledger.plan.sweep, sum(share.seconds for share in self.shares)
        shared = sweep.search and sweep.search.scope == "repeat" and sweep.repeats > 1
        remedies = {
            "test": ("Testing", "protocol.test_users tests a seeded sample of the users"),
            "validation": ("Validation", "protocol.validation_users sets how many users it takes"),
            "search": (
                "The search",
                "Lower search.trials" + ", or tune once with search.scope: shared" * bool(shared),
            ),
            "refit": ("Refitting", "protocol.refit: false leaves it out"),
        }
        for part, (title, remedy) in remedies.items():
            if (seconds := sum(share.parts[part] for share in self.shares)) > _LARGE_SHARE * total:
                yield f"{title} is {seconds / total:.0%} of the work. {remedy}."
        most = max(self.shares, key=lambda share: share.seconds)
        if len(self.shares) > 1 and most.seconds > total / 2:
            yield f"{most.model} on {most.dataset} is {most.seconds / total:.0%} of the work."
        if sweep.repeats > 1:
            yield (
                f"The work grows with repeats, which is {sweep.repeats}. You can start with fewer: "
                "raising it later trains only the new ones."
            )

    def _on_memory(self) -> Iterator[str]:
        for share in self.shares if self.machine else ():
            assert self.machine
            name = f"A fit of {share.model} on {share.dataset} takes {share.bytes / 1e9:,.1f} GB"
            if share.bytes > self.machine.memory:
                yield (
                    f"{name}, and there are {self.machine.memory / 1e9:,.1f} GB here. Make the "
                    "model smaller, or drop rare users and items with min_interactions."
                )
            elif (count := self._at_once(share)) < min(self.devices[share.device], share.fits):
                yield f"{name}, so the memory here holds only {count} at a time."
