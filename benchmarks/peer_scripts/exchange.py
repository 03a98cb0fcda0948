"""A peer's side of the comparison. Its working folder holds the task, and gets the outcome."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

TASK, OUTCOME, SCORES = "task.npz", "outcome.json", "scores.npy"
_TRIAL_BATCHES = 400


@dataclass(frozen=True)
class PeerTask:
    user: np.ndarray
    item: np.ndarray
    users: int
    items: int
    dim: int
    batch_size: int  # rows, positives and negatives together
    negatives: int
    lr: float
    epochs: int

    @property
    def positives_a_batch(self) -> int:
        return self.batch_size // (1 + self.negatives)


Train = Callable[[PeerTask], tuple[float, Callable[[], np.ndarray]]]
"""Gives the seconds of training, set-up apart, and a function for all scores (users, items)."""


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise RuntimeError(f"A peer must not use the network, and tried {event}")


def isolate() -> None:
    """Call it before importing the peer."""
    sys.addaudithook(_refuse_network)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def serve(settings: Mapping[str, Train]) -> None:
    """Train with the fastest of `settings`, by a short trial that also does any compiling."""
    with np.load(TASK) as arrays:
        task = PeerTask(**{k: v if v.ndim else v.item() for k, v in arrays.items()})
    # Two rows over, so that a short last batch is compiled too.
    size = _TRIAL_BATCHES * task.positives_a_batch + 2
    rows = np.random.default_rng(0).permutation(len(task.user))[:size]
    trial = replace(task, user=task.user[rows], item=task.item[rows], epochs=1)
    times = {name: min(train(trial)[0] for _ in range(3)) for name, train in settings.items()}
    fastest = min(times, key=times.__getitem__)
    seconds, scores = settings[fastest](task)
    with torch.no_grad():
        np.save(SCORES, scores())
    Path(OUTCOME).write_text(json.dumps({"setting": fastest, "seconds": seconds}))
