"""Trains one of RecBole's models to the end.

It keeps the epoch with the best NDCG@10 on the validation items, as the harness does.
"""

import numpy as np

from benchmarks.peer_scripts.exchange import (
    Factors,
    Task,
    hand_in,
    isolate,
    read_settings,
    read_task,
)
from benchmarks.peer_scripts.recbole import factors, prepare


def _ndcg(task: Task, found: Factors) -> float:
    scores = (found[0] @ found[1].T).detach().numpy()
    scores[tuple(task.train)] = -np.inf
    held = [history[-1] for history in task.histories(task.known)]
    ranks = (scores >= scores[np.arange(task.users), held][:, None]).sum(1)
    return float(np.mean((ranks <= 10) / np.log2(ranks + 1)))


def main() -> None:
    isolate()
    settings = read_settings()
    task = read_task(settings["model"], settings["params"])
    trainer, batches = prepare(task, settings["seed"])
    given = task, trainer.model, batches._dataset
    best, best_epoch = -1.0, 0
    for epoch in range(1, task.params["epochs"] + 1):
        trainer._train_epoch(batches, epoch)
        if (quality := _ndcg(task, factors(*given, task.train))) > best:
            best, best_epoch, tested = quality, epoch, factors(*given, task.known)
        if epoch - best_epoch == task.params["patience"]:
            break
    hand_in({"best_epoch": best_epoch}, tested)


if __name__ == "__main__":
    main()
