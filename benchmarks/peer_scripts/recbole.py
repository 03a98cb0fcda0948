"""RecBole's GMF, which is its NeuMF with the MLP off."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import torch

from benchmarks.peer_scripts.exchange import PeerTask, isolate, serve

_NAME = "task"


def train(task: PeerTask) -> tuple[float, Callable[[], np.ndarray]]:
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.model.general_recommender.neumf import NeuMF
    from recbole.trainer import Trainer
    from recbole.utils import init_seed

    Path(_NAME).mkdir(exist_ok=True)  # where it is missing, RecBole would download a data set
    rows = pd.DataFrame({"user_id:token": task.user, "item_id:token": task.item})
    rows.to_csv(f"{_NAME}/{_NAME}.inter", sep="\t", index=False)
    for side, count in ("user", task.users), ("item", task.items):
        catalogue = pd.DataFrame({f"{side}_id:token": range(count)})
        catalogue.to_csv(f"{_NAME}/{_NAME}.{side}", index=False)
    settings = {
        "data_path": ".",
        "load_col": {"inter": ["user_id", "item_id"], "user": ["user_id"], "item": ["item_id"]},
        "eval_args": {"split": {"RS": [1, 0, 0]}, "group_by": "none"},
        "use_gpu": False,
        "mf_embedding_size": task.dim,
        "mlp_train": False,
        "mlp_embedding_size": 1,  # these are looked up even with the MLP off
        "learning_rate": task.lr,
        "epochs": task.epochs,
        "train_batch_size": task.batch_size,
        "train_neg_sample_args": {"distribution": "uniform", "sample_num": task.negatives},
    }
    config = Config(NeuMF, _NAME, config_dict=settings)
    init_seed(0, reproducibility=False)
    data = create_dataset(config)
    batches, _, _ = data_preparation(config, data)
    # NeuMF reads ids only, and every batch would otherwise be joined with the catalogues.
    batches._dataset.user_feat = batches._dataset.item_feat = None
    assert len(batches._dataset) == len(task.user)
    model = NeuMF(config, batches._dataset)
    trainer = Trainer(config, model)
    began = perf_counter()
    trainer.fit(batches, verbose=False, saved=False, show_progress=False)
    seconds = perf_counter() - began

    def scores() -> np.ndarray:
        users, items = (
            torch.tensor(data.token2id(field, list(map(str, range(count)))))
            for field, count in (("user_id", task.users), ("item_id", task.items))
        )
        return torch.stack([model(user, items) for user in users[:, None]]).numpy()

    return seconds, scores


if __name__ == "__main__":
    isolate()
    serve({"Adam, eager": train})
