"""WarpRec's LightGCN: its model and its batches, without its trainer, which starts Ray."""

import pandas as pd
import torch

from benchmarks.peer_scripts.exchange import Clock, Factors, Task, serve, start_alike, step_through


def train(task: Task, clock: Clock) -> tuple[str, Factors]:
    import narwhals
    from warprec.data.entities import Interactions
    from warprec.recommenders.collaborative_filtering_recommender.graph_based import LightGCN

    params, shape = task.params, (task.users, task.items)
    rows = narwhals.from_native(pd.DataFrame(task.train.T, columns=["user_id", "item_id"]))
    seen = Interactions(rows, shape, *({n: n for n in range(count)} for count in shape))
    theirs = {"embedding_size": params["dim"], "n_layers": params["layers"]}
    theirs |= {"reg_weight": params["l2"], "batch_size": params["batch_size"]}
    model = LightGCN(theirs, {"n_users": task.users, "n_items": task.items}, seen)
    start_alike(model, task)
    epoch = model.get_dataloader(seen, None)
    optimiser = torch.optim.Adam(model.parameters(), params["lr"])
    step_through(model, optimiser, clock.over(lambda: epoch, lambda batch: len(batch[0])))
    users, items = model()
    return "", (users, items[:-1])  # the last is its padding


if __name__ == "__main__":
    serve(train)
