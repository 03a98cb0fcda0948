"""Trains one of RecBole's models on the split in the working folder, and scores for the test.

It keeps the epoch with the best NDCG@10 on the validation items, as the harness does.
"""

import json
from collections.abc import Callable
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import torch

from benchmarks.peer_scripts.exchange import OUTCOME, SCORES, TASK, isolate

SETTINGS = "settings.json"
_NAME = "task"


def _ndcg(scores: np.ndarray, history: list[list[int]], held: np.ndarray) -> float:
    for user, items in enumerate(history):
        scores[user, items] = -np.inf
    ranks = (scores >= scores[np.arange(len(held)), held][:, None]).sum(1)
    return float(np.mean((ranks <= 10) / np.log2(ranks + 1)))


def _scorer(model: torch.nn.Module, data: object, users: int, items: int) -> Callable:
    """A function from every user's history to all scores, both in the harness's numbering."""
    their_users, their_items = (
        torch.tensor(data.token2id(field, list(map(str, range(count)))))
        for field, count in (("user_id", users), ("item_id", items))
    )

    @torch.no_grad()
    def scores(history: list[list[int]]) -> np.ndarray:
        model.eval()
        rows = [their_items[own] for own in history]
        if hasattr(model, "max_seq_length"):
            rows = [row[-model.max_seq_length :] for row in rows]
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            given = {"item_id_list": padded, "item_length": (padded > 0).sum(1)}
            found = model.full_sort_predict(given)
        elif hasattr(model, "get_rating_matrix"):  # its own would lack the validation item
            matrix = torch.zeros(users, model.n_items)
            for user, row in enumerate(rows):
                matrix[user, row] = 1
            found = model(matrix)[0]
        else:
            found = model.full_sort_predict({"user_id": their_users}).view(users, -1)
        return found[:, their_items].numpy()

    return scores


def main() -> None:
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import Trainer
    from recbole.utils import get_model, init_seed

    task, own = dict(np.load(TASK)), json.loads(Path(SETTINGS).read_text())
    users, items = len(task["validation"]), int(task["items"])
    Path(_NAME).mkdir(exist_ok=True)  # where it is missing, RecBole would download a data set
    rows = pd.DataFrame({"user_id:token": task["user"], "item_id:token": task["item"]})
    rows.to_csv(f"{_NAME}/{_NAME}.inter", sep="\t", index_label="timestamp:float")
    pd.DataFrame({"item_id:token": range(items)}).to_csv(f"{_NAME}/{_NAME}.item", index=False)
    common = {
        "data_path": ".",
        "load_col": {"inter": ["user_id", "item_id", "timestamp"], "item": ["item_id"]},
        "eval_args": {"split": {"RS": [1, 0, 0]}, "group_by": "none", "order": "TO"},
        "use_gpu": False,
    }
    config = Config(own["model"], _NAME, config_dict=common | own)
    init_seed(config["seed"], reproducibility=False)
    data = create_dataset(config)
    batches, _, _ = data_preparation(config, data)
    model = get_model(own["model"])(config, batches._dataset)
    batches._dataset.item_feat = None  # every batch would otherwise be joined with the catalogue
    trainer, score = Trainer(config, model), _scorer(model, data, users, items)

    train = rows.groupby("user_id:token")["item_id:token"].agg(list).tolist()
    known = [[*earlier, item] for earlier, item in zip(train, task["validation"], strict=True)]
    best, best_epoch, seconds = -1.0, 0, 0.0
    for epoch in range(1, config["epochs"] + 1):
        began = process_time()
        trainer._train_epoch(batches, epoch)
        seconds += process_time() - began
        if (quality := _ndcg(score(train), train, task["validation"])) > best:
            best, best_epoch, tested = quality, epoch, score(known)
        if epoch - best_epoch == config["stopping_step"]:
            break
    np.save(SCORES, tested)
    Path(OUTCOME).write_text(json.dumps({"best_epoch": best_epoch, "seconds": seconds / epoch}))


if __name__ == "__main__":
    isolate()
    main()
