"""Hands out trials, a wave of repeats at a time.

A wave holds every model, so that a partial run already compares them all. Waves are packed only
when they are due, for the nodes that there are by then.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from math import ceil

from harness.config.sweep import Resources
from harness.planning.fits import Fit
from harness.planning.packing import LANES, Packer
from harness.planning.trials import SPEED, WORKER_BYTES, Device, Node, Trial

_WAVE_REPEATS: dict[Device, int] = {"cpu": 4, "cuda": 20}
_WAVE_SECONDS = 2  # a device; tiny fits get more repeats a wave, or Ray's overhead would rule


class Scheduler:
    def __init__(self, fits: Sequence[Fit], done: Collection[str], resources: Resources) -> None:
        self.resources = resources
        self.devices: dict[Device, int] = {"cpu": 0, "cuda": 0}
        # Finished fits count too, so that a resumed run compiles just what the first one did.
        self._work: dict[str, float] = defaultdict(float)
        for fit in fits:
            self._work[fit.recipe.shape] += fit.recipe.expected_seconds
        # By whether they can use a GPU, and then by repeat.
        self._pools: dict[bool, dict[int, list[Fit]]] = {True: {}, False: {}}
        self._stacked = 0
        self.add([fit for fit in fits if fit.id not in done])
        self._queues: dict[Device, deque[Trial]] = {"cuda": deque(), "cpu": deque()}
        self._live: Counter[Device] = Counter()
        self._nodes: Sequence[Node] | None = None

    @property
    def finished(self) -> bool:
        return not any([*self._pools.values(), *self._queues.values(), self._live.total()])

    def add(self, fits: Sequence[Fit]) -> None:
        """More to do, such as a search's next batch. They join the next wave of their repeat."""
        self._pool(fits)
        self._stacked += sum(fit.recipe.stacks for fit in fits)

    def next_trial(self, nodes: Sequence[Node]) -> Trial | None:
        """The next trial that there is room for, if any."""
        if nodes != self._nodes:
            self._adopt(nodes)
        for device, queue in self._queues.items():
            # One more than there are devices: Tune keeps a worker only for a trial that waits.
            if not self.devices[device] or self._live[device] > self._room(device):
                continue
            if not queue:
                queue.extend(self._next_wave(device))
            if queue:
                self._live[device] += 1
                return queue.popleft()
        return None

    def ended(self, trial: Trial, delivered: Collection[str] | None = None) -> list[Fit]:
        """If not all its fits were delivered, the rest go again, in smaller trials.

        So a fit that takes its worker down ends up alone. Only then is it given up, and returned.
        """
        self._live[trial.device] -= 1
        if delivered is None or len(trial.fits) == 1:
            return [fit for fit in trial.fits if delivered is not None and fit.id not in delivered]
        cohorts = [rest for cohort in trial.cohorts if (rest := cohort.without(delivered)).fits]
        if len(cohorts) == 1:
            cohorts = cohorts[0].unpadded().halves()
        self._queues[trial.device].extendleft(Trial(trial.device, (part,)) for part in cohorts)
        return []

    def _pool(self, fits: Sequence[Fit]) -> None:
        for fit in fits:
            self._pools[fit.recipe.model.uses_gpu].setdefault(fit.repeat, []).append(fit)

    def _room(self, device: Device) -> int:
        """Under a limit below the cluster's size, the trial that should wait would run."""
        return self.devices[device] - (self.devices[device] < self._present[device])

    def _adopt(self, nodes: Sequence[Node]) -> None:
        cores = sum(node.cores for node in nodes)
        gpus = sum(min(node.gpus, node.cores) for node in nodes)  # a GPU trial also takes a core
        wanted = self.resources
        if self._nodes is None:
            wanted.check(cores, gpus)
        used_cores = min(cores, wanted.cpus or cores)
        used_gpus = min(gpus, used_cores, gpus if wanted.gpus is None else wanted.gpus)
        # Never no core: a waiting trial is what makes an autoscaler add a node.
        self.devices = {"cpu": max(1, used_cores - used_gpus), "cuda": used_gpus}
        self._present: dict[Device, int] = {"cpu": cores - used_gpus, "cuda": gpus}
        self._nodes = nodes
        for queue in self._queues.values():  # packed for other nodes
            self._pool([fit for trial in queue for fit in trial.fits])
            queue.clear()

    def _next_wave(self, device: Device) -> list[Trial]:
        """Every fit that can use a GPU does, if there is one."""
        count, size = self.devices[device], self.resources.cohort_size
        kinds = [True] if device == "cuda" else [False] if self.devices["cuda"] else [True, False]
        pools = [self._pools[uses_gpu] for uses_gpu in kinds]
        lanes = min(LANES[device], max(1, ceil(self._stacked / count)))  # few fits, many devices
        step = size or (min(lanes, _WAVE_REPEATS[device]) if self._stacked else 1)

        wave: list[Fit] = []
        seconds = 0.0
        for n, repeat in enumerate(sorted({repeat for pool in pools for repeat in pool})):
            if n % step == 0 and seconds > _WAVE_SECONDS * count * SPEED[device]:
                break
            fits = [fit for pool in pools for fit in pool.pop(repeat, [])]
            seconds += sum(fit.recipe.expected_seconds for fit in fits)
            wave += fits
        shares = [node.memory / node.cores for node in self._nodes or () if node.cores]
        core_bytes = min(shares, default=float("inf")) - WORKER_BYTES
        return Packer(device, count, lanes, core_bytes, self.resources, self._work).pack(wave)
