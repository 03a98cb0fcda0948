"""A peer's side of a comparison. Its working folder holds the task, and gets the outcome."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from time import process_time
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

TASK, SETTINGS, OUTCOME, SCORES = "task.npz", "settings.json", "outcome.json", "scores.npz"

Batch = TypeVar("Batch")
Factors = tuple[Tensor, Tensor]  # of all users and of all items, in the harness's numbering


@dataclass(frozen=True)
class Task:
    """Rows are (2, count): users above items, by user and then time."""

    users: int
    items: int
    train: np.ndarray
    known: np.ndarray  # with the validation rows, as a history is at the test
    model: str
    params: dict[str, Any]  # under the harness's names

    def histories(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows[1], np.searchsorted(rows[0], np.arange(1, self.users)))


class Clock:
    """The processor time of some steps, with their batching. The first only warms up."""

    def __init__(self, steps: int) -> None:
        self.steps, self.rate = steps, 0.0

    def over(
        self, epoch: Callable[[], Iterable[Batch]], size: Callable[[Batch], int] = len
    ) -> Iterator[Batch]:
        """The batches, from as many epochs as it takes. `rate` is then their sizes a second."""
        batches = islice(chain.from_iterable(make() for make in repeat(epoch)), self.steps)
        yield next(batches)
        began, total = process_time(), 0
        for batch in batches:
            yield batch
            total += size(batch)
        self.rate = total / (process_time() - began)


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise RuntimeError(f"A peer must not use the network, and tried {event}")


def isolate() -> None:
    """Call it before importing the peer."""
    sys.addaudithook(_refuse_network)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)


def read_settings() -> Any:
    return json.loads(Path(SETTINGS).read_text())


def read_task(model: str, params: dict[str, Any]) -> Task:
    with np.load(TASK) as arrays:
        return Task(*map(int, arrays["shape"]), arrays["train"], arrays["known"], model, params)


def hand_in(outcome: dict[str, Any], factors: Factors, folder: Path = Path()) -> None:
    users, items = (part.detach().float().numpy() for part in factors)
    np.savez(folder / SCORES, users=users, items=items)
    (folder / OUTCOME).write_text(json.dumps(outcome))


def serve(train: Callable[[Task, Clock], tuple[str, Factors]]) -> None:
    """`train` takes the clock's steps, and gives the name of its setting and what it learned."""
    isolate()
    settings = read_settings()
    clock = Clock(settings.pop("steps"))
    setting, factors = train(read_task(**settings), clock)
    hand_in({"setting": setting, "rate": clock.rate}, factors)


def with_ones(users: Tensor, items: Tensor, biases: Tensor) -> Factors:
    """Factors whose product has the items' biases in it."""
    return torch.nn.functional.pad(users, (0, 1), value=1), torch.column_stack([items, biases])


def start_alike(model: torch.nn.Module, task: Task) -> None:
    """Draws the embeddings at the harness's scale, which decides how fast the first steps learn."""
    if task.model in ("bpr", "lightgcn"):
        for weights in model.parameters():
            torch.nn.init.normal_(weights, std=task.params.get("init_std", 0.1))


def step_through(
    module: Any, optimiser: torch.optim.Optimizer, batches: Iterable[Any], halved: bool = False
) -> None:
    """Trains a Lightning module, and spares it the overhead of Lightning's own loop."""
    module.train()
    for number, batch in enumerate(batches):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            loss = module.training_step(batch, number)
        loss.backward()
        optimiser.step()
