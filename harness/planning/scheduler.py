"""Hands out trials, a wave of repeats at a time.

A wave holds every model, so that a partial run already compares them all. Waves are packed only
when they are due, for the nodes that there are by then.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from math import ceil

from harness.config.sweep import Resources
from harness.planning.fits import Fit
from harness.planning.packing import LANES, Packer
from harness.planning.trials import SPEED, WORKER_BYTES, Cohort, Device, Node, Trial

_TRIES = 3
_WAVE_REPEATS: dict[Device, int] = {"cpu": 4, "cuda": 20}
_WAVE_SECONDS = 2  # a device; tiny fits get more repeats a wave, or Ray's overhead would rule


class Scheduler:
    def __init__(self, fits: Sequence[Fit], done: Collection[str], resources: Resources) -> None:
        self.resources = resources
        self.devices: dict[Device, int] = {"cpu": 0, "cuda": 0}
        # Finished fits count too, so that a resumed run compiles just what the first one did.
        self.work: dict[str, float] = defaultdict(float)
        for fit in fits:
            self.work[fit.recipe.shape] += fit.recipe.training_seconds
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

    def ended(self, trial: Trial) -> None:
        self._live[trial.device] -= 1

    def take_back(self, trial: Trial) -> None:
        """It has not started, and no node can run it any more."""
        self.ended(trial)
        self._pool(trial.fits)

    def lost(self, trial: Trial, delivered: Collection[str], retry: bool = True) -> list[Fit]:
        """Its worker died. It is tried again as it was, and then in smaller and smaller trials.

        So the fit that takes its worker down is found. Only that is given up, and returned.
        """
        self.ended(trial)
        rests = [(c, rest) for c in trial.cohorts if (rest := c.without(delivered)).fits]
        if not rests:
            return []
        # A stack goes again whole, since another width would round differently.
        again = Trial(trial.device, tuple(c if c.recipe.stacks else rest for c, rest in rests))
        losses = 1 + trial.losses * (len(again.fits) == len(trial.fits))
        given_up: list[Fit] = []
        if retry and losses < _TRIES:
            trials = [replace(again, losses=losses)]
        elif parts := _smaller(trial, [rest for _, rest in rests]):
            trials = [Trial(trial.device, (part,), _TRIES - 1) for part in parts]
        else:  # it is alone, or first of fits that run one after another
            given_up = [rests[0][1].fits[0]]
            others = rests[0][1].without({given_up[0].id})
            trials = [Trial(trial.device, (others,))] if others.fits else []
        if self.devices[trial.device]:
            self._queues[trial.device].extendleft(trials)
        else:
            self._pool([fit for each in trials for fit in each.fits])
        return given_up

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
        used_cores = min(cores, wanted.cpus or cores)
        used_gpus = min(gpus, used_cores, gpus if wanted.gpus is None else wanted.gpus)
        # Never no core: a waiting trial is what makes an autoscaler add a node.
        self.devices = {"cpu": max(1, used_cores - used_gpus), "cuda": used_gpus}
        self._present: dict[Device, int] = {"cpu": cores - used_gpus, "cuda": gpus}
        self._nodes = nodes
        for device, queue in self._queues.items():  # packed for other nodes
            retries = [trial for trial in queue if trial.losses and self.devices[device]]
            self._pool([fit for trial in queue if trial not in retries for fit in trial.fits])
            self._queues[device] = deque(retries)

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
        return Packer(device, count, lanes, core_bytes, self.resources, self.work).pack(wave)


def _smaller(trial: Trial, unfinished: list[Cohort]) -> list[Cohort]:
    """Parts that narrow down which fit is at fault. A fixed width is the last thing to go."""
    cohort = trial.cohorts[0]
    if len(trial.cohorts) > 1:
        return unfinished
    if cohort.recipe.stacks and len(cohort.fits) > 1:
        return unfinished[0].halves()
    return [cohort.unpadded()] if (cohort.width or 1) > 1 else []
