"""RecBole's models at the harness's parameters. Its GMF is its NeuMF with the MLP off."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.peer_scripts.exchange import Clock, Factors, Task, serve, start_alike, with_ones

NAME = "task"
_CLASSES = {
    **{"gmf": "NeuMF", "bpr": "BPR", "lightgcn": "LightGCN", "ease": "EASE"},
    **{"multvae": "MultiVAE", "gru4rec": "GRU4Rec", "sasrec": "SASRec"},
}


def _own_settings(model: str, p: dict[str, Any]) -> dict[str, Any]:
    if model == "ease":
        return {"reg_weight": p["penalty"]}
    found = {"learning_rate": p["lr"], "epochs": p["epochs"], "train_batch_size": p["batch_size"]}
    if model in ("gru4rec", "sasrec"):  # it gives each target a window of its own
        found |= {"train_batch_size": p["targets_a_step"], "MAX_ITEM_LIST_LENGTH": p["length"]}
        found |= {"train_neg_sample_args": None}
    elif model != "multvae":
        found["train_neg_sample_args"] = {"distribution": "uniform", "sample_num": p["negatives"]}
    match model:
        case "gmf":  # the MLP's embeddings are looked up even with it off
            found |= {"mf_embedding_size": p["dim"], "mlp_train": False, "mlp_embedding_size": 1}
        case "bpr":
            found |= {"embedding_size": p["dim"]}
        case "lightgcn":
            found |= {"embedding_size": p["dim"], "n_layers": p["layers"]}
            found |= {"reg_weight": p["l2"], "require_pow": True}
        case "multvae":  # its latent_dimension counts the means and the variances
            found |= {"latent_dimension": 2 * p["dim"], "mlp_hidden_size": p["hidden"]}
            found |= {"dropout_prob": p["dropout"]}
        case "gru4rec":
            found |= {"embedding_size": p["dim"], "hidden_size": p["expansion"] * p["dim"]}
            found |= {"dropout_prob": p["dropout"]}
        case "sasrec":
            found |= {"hidden_size": p["dim"], "inner_size": p["expansion"] * p["dim"]}
            found |= {"n_layers": p["layers"], "n_heads": p["heads"], "hidden_act": "relu"}
            found |= dict.fromkeys(["hidden_dropout_prob", "attn_dropout_prob"], p["dropout"])
    return found


def configure(task: Task, seed: int = 0, **settings: Any) -> Any:
    from recbole.config import Config
    from recbole.utils import init_seed

    settings |= {"data_path": ".", "use_gpu": False} | _own_settings(task.model, task.params)
    init_seed(seed, reproducibility=False)
    return Config(_CLASSES[task.model], NAME, config_dict=settings | {"seed": seed})


def prepare(task: Task, seed: int = 0) -> tuple[Any, Any]:
    """A trainer, and the batches of all the task's training rows."""
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import Trainer
    from recbole.utils import get_model

    Path(NAME).mkdir(exist_ok=True)  # where it is missing, RecBole would download a data set
    rows = pd.DataFrame(task.train.T, columns=["user_id:token", "item_id:token"])
    rows.to_csv(f"{NAME}/{NAME}.inter", sep="\t", index_label="timestamp:float")
    for side, count in ("user", task.users), ("item", task.items):
        catalogue = pd.DataFrame({f"{side}_id:token": range(count)})
        catalogue.to_csv(f"{NAME}/{NAME}.{side}", index=False)
    columns = {"inter": ["user_id", "item_id", "timestamp"], "user": ["user_id"]}
    config = configure(
        task,
        seed,
        load_col=columns | {"item": ["item_id"]},
        eval_args={"split": {"RS": [1, 0, 0]}, "group_by": "none", "order": "TO"},
    )
    batches, _, _ = data_preparation(config, create_dataset(config))
    data = batches._dataset
    model = get_model(config["model"])(config, data)
    # The models read ids only, and every batch would otherwise be joined with the other columns.
    data.user_feat = data.item_feat = None
    for column in {"timestamp", "timestamp_list"} & set(data.inter_feat.columns):
        data.inter_feat.drop(column)
    return Trainer(config, model), batches


@torch.no_grad()
def factors(task: Task, model: Any, data: Any, history: np.ndarray) -> Factors:
    """The users' histories are the rows `history`. RecBole's own would lack the validation rows."""
    model.eval()
    users, items = (
        torch.tensor(data.token2id(field, list(map(str, range(count)))))
        for field, count in (("user_id", task.users), ("item_id", task.items))
    )
    if task.model in ("gru4rec", "sasrec"):
        rows = [items[own[-model.max_seq_length :]] for own in task.histories(history)]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return model(padded, (padded > 0).sum(1)), model.item_embedding.weight[items]
    if task.model in ("ease", "multvae"):
        seen = torch.zeros(task.users, model.n_items)
        seen[history[0], items[history[1]]] = 1
        if task.model == "ease":
            return seen, torch.tensor(model.item_similarity).T[items]
        means = model.encoder(torch.nn.functional.normalize(seen))[:, : task.params["dim"]]
        last = model.decoder[-1]
        return with_ones(model.decoder[:-1](means), last.weight[items], last.bias[items])
    if task.model == "gmf":
        weighted = model.user_mf_embedding(users) * model.predict_layer.weight
        return weighted, model.item_mf_embedding(items)
    if task.model == "lightgcn":
        of_users, of_items = model()
        return of_users[users], of_items[items]
    return model(users, items)


def train(task: Task, clock: Clock) -> tuple[str, Factors]:
    trainer, batches = prepare(task)
    start_alike(trainer.model, task)
    trainer._train_epoch(clock.over(lambda: batches), 0)
    return "", factors(task, trainer.model, batches._dataset, task.known)


if __name__ == "__main__":
    serve(train)
