"""One of several processes that share a study's candidates, each fitted as `run_recbole` would.

A process takes a candidate by making its folder, and hands in there. It reads and splits the file
once for each model, and keeps the best weights in memory.
"""

from copy import deepcopy
from pathlib import Path
from time import process_time
from typing import Any

from benchmarks.peer_scripts.exchange import Task, hand_in, isolate, read_settings, read_task
from benchmarks.peer_scripts.recbole import configure, factors

_PROTOCOL = {
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "eval_args": {"split": {"LS": "valid_and_test"}, "order": "TO", "mode": "full"},
    **{"metrics": ["NDCG"], "topk": [10], "valid_metric": "NDCG@10"},
}
_SCORES_AT_ONCE = 1 << 20  # by default it validates a model of users two users at a time


def fit(task: Task, loaded: dict[str, Any], folder: Path) -> None:
    from recbole.data import create_dataset, data_preparation
    from recbole.utils import get_model, get_trainer

    began = process_time()
    own = {} if task.model == "sasrec" else {"eval_batch_size": _SCORES_AT_ONCE}
    config = configure(task, **_PROTOCOL, **own, stopping_step=task.params.get("patience", 1))
    if task.model not in loaded:
        loaded[task.model] = data_preparation(config, create_dataset(config))
    train, validation, _ = loaded[task.model]
    model, best = get_model(config["model"])(config, train._dataset), {}
    score, _ = get_trainer(config["MODEL_TYPE"], config["model"])(config, model).fit(
        train,
        validation,
        verbose=False,
        saved=False,
        callback_fn=lambda *_: best.update(deepcopy(model.state_dict())),
    )
    model.load_state_dict(best)
    found = factors(task, model, train._dataset, task.known)
    hand_in({"score": score, "seconds": process_time() - began}, found, folder)


def main() -> None:
    isolate()
    loaded: dict[str, Any] = {}
    for number, candidate in enumerate(read_settings()):
        try:
            (folder := Path(str(number))).mkdir()
        except FileExistsError:
            continue
        fit(read_task(**candidate), loaded, folder)


if __name__ == "__main__":
    main()
