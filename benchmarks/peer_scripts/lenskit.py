"""LensKit's FlexMF, as `gmf` (a dot product with biases), `bpr` or `lightgcn`.

Its other LightGCN, which it calls experimental, passes messages from users to items only.
"""

from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.peer_scripts.exchange import Clock, Factors, Task, serve, with_ones

_TRIAL_STEPS = 100
# Whether Adam is sparse, and whether the model is compiled. Compiled, its sparse gradients come out
# with wrong indices.
_WAYS = {"eager": (False, False), "compiled": (False, True), "sparse Adam": (True, False)}


def _dataset(task: Task) -> Any:
    from lenskit.data import DatasetBuilder

    builder = DatasetBuilder()
    builder.add_entities("user", np.arange(task.users))
    builder.add_entities("item", np.arange(task.items))
    rows = pd.DataFrame(task.train.T, columns=["user_id", "item_id"], dtype="int64")
    builder.add_interactions("click", rows, entities=["user", "item"], default=True)
    return builder.build()


def _fit(task: Task, data: Any, way: str, clock: Clock) -> Any:
    from lenskit.flexmf import FlexMFImplicitScorer
    from lenskit.training import TrainingOptions

    params, (sparse, compiled) = task.params, _WAYS[way]
    rows = 1 + params["negatives"] if task.model == "gmf" else 1  # that a positive counts for
    size = params["batch_size"] // rows
    scorer = FlexMFImplicitScorer(
        embedding_size=params["dim"],
        loss="logistic" if task.model == "gmf" else "pairwise",
        item_bias=task.model == "gmf",
        convolution_layers=params.get("layers", 0),
        negative_count=params["negatives"],
        batch_size=size,
        learning_rate=params["lr"],
        regularization=0,
        reg_method=None if sparse else "AdamW",
    )
    flags = {"LK_TORCH_COMPILE": str(int(compiled))}
    trainer = scorer.create_trainer(data, TrainingOptions(device="cpu", rng=0, environment=flags))

    def epoch() -> Any:  # without its short last batch, for which it would compile again
        return (batch for batch in trainer.epoch_data().batches() if len(batch.users) == size)

    for batch in clock.over(epoch, lambda _: size * rows):
        trainer.train_batch(batch)
        trainer.opt.zero_grad()
    return trainer


@torch.no_grad()
def _factors(task: Task, trainer: Any) -> Factors:
    model, scorer = trainer.model, trainer.component
    users, items = model.u_embed.weight, model.i_embed.weight
    if model.layers:
        model.update_convolution(trainer.data.ui_matrix, trainer.data.iu_matrix)
        users, items = model.u_layers.mean(0), model.i_layers.mean(0)
    if model.i_bias is not None:
        users, items = with_ones(users, items, model.i_bias.weight)
    return (
        users[scorer.users.numbers(np.arange(task.users))],
        items[scorer.items.numbers(np.arange(task.items))],
    )


def train(task: Task, clock: Clock) -> tuple[str, Factors]:
    """In the fastest way, by a short trial."""
    data = _dataset(task)

    def rate(way: str) -> float:
        _fit(task, data, way, trial := Clock(_TRIAL_STEPS))
        return trial.rate

    # A graph's gradient is dense, and its products lie outside what LensKit compiles.
    way = "eager" if task.model == "lightgcn" else max(_WAYS, key=rate)
    return way, _factors(task, _fit(task, data, way, clock))


if __name__ == "__main__":
    serve(train)
