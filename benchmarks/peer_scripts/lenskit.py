"""LensKit's FlexMF for implicit feedback, with the logistic loss: a dot product with biases."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import numpy as np
import pandas as pd
import torch

from benchmarks.peer_scripts.exchange import PeerTask, isolate, serve


def train(task: PeerTask, sparse: bool, compiled: bool) -> tuple[float, Callable[[], np.ndarray]]:
    from lenskit.data import DatasetBuilder
    from lenskit.flexmf import FlexMFImplicitScorer
    from lenskit.training import TrainingOptions

    builder = DatasetBuilder()
    builder.add_entities("user", np.arange(task.users))
    builder.add_entities("item", np.arange(task.items))
    rows = pd.DataFrame({"user_id": task.user, "item_id": task.item}).astype("int64")
    builder.add_interactions("click", rows, entities=["user", "item"], default=True)
    scorer = FlexMFImplicitScorer(
        embedding_size=task.dim,
        loss="logistic",
        negative_count=task.negatives,
        batch_size=task.positives_a_batch,
        learning_rate=task.lr,
        regularization=0,
        reg_method=None if sparse else "AdamW",
    )
    flags = {"LK_TORCH_COMPILE": str(int(compiled))}
    options = TrainingOptions(device="cpu", rng=0, environment=flags)
    trainer = scorer.create_trainer(builder.build(), options)
    began = perf_counter()
    for _ in range(task.epochs):
        trainer.train_epoch()
    seconds = perf_counter() - began

    def scores() -> np.ndarray:
        users = torch.tensor(scorer.users.numbers(np.arange(task.users)))
        items = torch.tensor(scorer.items.numbers(np.arange(task.items)))
        return torch.stack([scorer.score_items(user, items) for user in users[:, None]]).numpy()

    return seconds, scores


if __name__ == "__main__":
    isolate()
    # Compiled, its sparse gradients come out with wrong indices.
    serve(
        {
            "Adam, eager": partial(train, sparse=False, compiled=False),
            "Adam, compiled": partial(train, sparse=False, compiled=True),
            "sparse Adam, eager": partial(train, sparse=True, compiled=False),
        }
    )
