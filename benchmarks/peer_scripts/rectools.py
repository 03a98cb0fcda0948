"""RecTools' SASRec, and its BPR, which is that of the library implicit."""

from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.peer_scripts.exchange import Clock, Factors, Task, serve, step_through

_IMPLICIT_RATE = 0.05  # plain SGD needs larger steps than Adam


def _dataset(task: Task) -> Any:
    from rectools import Columns
    from rectools.dataset import Dataset

    rows = pd.DataFrame(task.train.T, columns=Columns.UserItem)
    rows[Columns.Weight], rows[Columns.Datetime] = 1.0, pd.to_datetime(rows.index, unit="s")
    return Dataset.construct(rows)


def _placed(vectors: Any, ids: np.ndarray, count: int) -> torch.Tensor:
    """In the harness's numbering. What the peer has never seen gets zeros."""
    placed = torch.zeros(count, vectors.shape[1])
    placed[ids.astype(np.int64)] = torch.as_tensor(vectors)
    return placed


def _sasrec(task: Task, clock: Clock) -> tuple[str, Factors]:
    from rectools.models import SASRecModel

    params = task.params
    model = SASRecModel(
        n_factors=params["dim"],
        n_blocks=params["layers"],
        n_heads=params["heads"],
        dropout_rate=params["dropout"],
        session_max_len=params["length"],
        batch_size=params["batch_size"],
        lr=params["lr"],
        loss="softmax",
    )
    model._build_model_from_dataset(_dataset(task))
    module, preparator = model.lightning_model, model.data_preparator
    module.on_train_start()  # draws the weights
    epoch = preparator.get_dataloader_train()
    batches = clock.over(lambda: epoch, lambda batch: int(batch["y"].count_nonzero()))
    halved = params["precision"] == "bfloat16"
    step_through(module, module.configure_optimizers(), batches, halved)

    ids = preparator.get_known_item_ids().astype(np.int64)
    theirs = np.zeros(task.items, np.int64)  # 0 is its padding
    theirs[ids] = preparator.get_known_items_sorted_internal_ids()
    sessions = torch.zeros(task.users, params["length"], dtype=torch.int64)
    for session, history in zip(sessions, task.histories(task.known), strict=True):
        latest = theirs[history][theirs[history] > 0][-len(session) :]
        session[len(session) - len(latest) :] = torch.from_numpy(latest)
    users, items = module._get_user_item_embeddings([{"x": x} for x in sessions.split(64)], "cpu")
    setting = "bfloat16 autocast" if halved else "float32"
    return setting, (users, _placed(items[theirs[ids]], ids, task.items))


def _bpr(task: Task, clock: Clock) -> tuple[str, Factors]:
    """It has no batches, so the clock only gets the rate of whole epochs."""
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    data, epochs = _dataset(task), task.params["epochs"]
    model = BayesianPersonalizedRanking(
        task.params["dim"], _IMPLICIT_RATE, 0, iterations=epochs, num_threads=1, random_state=0
    )
    seen = data.get_user_item_matrix().astype(np.float32)
    began = process_time()
    model.fit(seen, show_progress=False)
    clock.rate = epochs * seen.nnz / (process_time() - began)
    return "SGD on one pair at a time", (
        _placed(model.user_factors, data.user_id_map.external_ids, task.users),
        _placed(model.item_factors, data.item_id_map.external_ids, task.items),
    )


if __name__ == "__main__":
    serve(lambda task, clock: {"sasrec": _sasrec, "bpr": _bpr}[task.model](task, clock))
