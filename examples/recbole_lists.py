"""Trains RecBole's BPR on an exported split, and writes its lists for the model `outside`.

Run it in RecBole's own environment: python recbole_lists.py splits/ml-100k-0 bpr/ml-100k-0.tsv
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender.bpr import BPR
from recbole.trainer import Trainer
from recbole.utils import init_seed
from recbole.utils.case_study import full_sort_topk

PARTS, LENGTH, EPOCHS = ["train", "validation", "test"], 100, 20
split, target = map(Path, sys.argv[1:3])

with tempfile.TemporaryDirectory() as scratch:
    (folder := Path(scratch, "split")).mkdir()
    for part in PARTS:
        rows = pd.read_csv(split / f"{part}.tsv", sep="\t", dtype=str, keep_default_na=False)
        rows = rows[["user", "item"]].set_axis(["user_id:token", "item_id:token"], axis=1)
        rows.to_csv(folder / f"split.{part}.inter", sep="\t", index=False)
    settings = {
        "data_path": scratch,
        "checkpoint_dir": scratch,
        "benchmark_filename": PARTS,  # so that RecBole does not split the rows again
        "epochs": EPOCHS,
        "eval_step": 0,
        "learning_rate": 0.003,
        "metrics": ["Hit", "NDCG", "MRR"],
        "topk": [10, 20],
        "metric_decimal_place": 6,
        "eval_batch_size": 1 << 20,
    }
    config = Config(BPR, "split", config_dict=settings)
    init_seed(config["seed"], config["reproducibility"])
    data = create_dataset(config)
    train, _, test = data_preparation(config, data)
    model = BPR(config, train.dataset).to(config["device"])
    trainer = Trainer(config, model)
    trainer.fit(train, saved=False, verbose=False)
    print("RecBole's own figures:", dict(trainer.evaluate(test, load_best_model=False)))

users = torch.as_tensor(test.uid_list)
scores, items = full_sort_topk(users, model, test, LENGTH, config["device"])
lists = {
    "user": data.id2token("user_id", users.numpy()).repeat(LENGTH),
    "item": data.id2token("item_id", items.cpu().numpy().ravel()),
    "score": scores.cpu().numpy().ravel(),
}
target.parent.mkdir(parents=True, exist_ok=True)
pd.DataFrame(lists).to_csv(target, sep="\t", index=False)
