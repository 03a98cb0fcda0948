"""irspack's models at the harness's parameters, on one thread."""

import json
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.peer_scripts.exchange import OUTCOME, SCORES, TASK, isolate, read_settings

_WEIGHTINGS = {"none": "NONE", "tfidf": "TF_IDF", "bm25": "BM_25"}


def _build(model: str, p: dict[str, Any], seen: csr_matrix) -> Any:
    import irspack

    if model == "ease":
        return irspack.DenseSLIMRecommender(seen, p["penalty"])
    if model == "ials_scaled":
        sizes = p["dim"], p["unobserved_weight"], p["penalty"]
        return irspack.IALSRecommender(seen, *sizes, train_epochs=p["iterations"], n_threads=1)
    common = {"top_k": p["neighbours"], "n_threads": 1}
    if model == "slim":
        return irspack.SLIMRecommender(seen, p["penalty"], p["l1_ratio"], **common)
    if model == "rp3beta":
        common |= {"normalize_weight": p["normalise"]}
        return irspack.RP3betaRecommender(seen, p["power"], p["beta"], **common)
    if p["similarity"] == "jaccard":  # which it does not weight
        return irspack.JaccardKNNRecommender(seen, p["shrink"], **common)
    common |= {"normalize": True, "feature_weighting": _WEIGHTINGS[p["weighting"]]}
    return irspack.CosineKNNRecommender(seen, p["shrink"], **common)


def main() -> None:
    """With validation rows it hands in each candidate's NDCG@10, and else one fit's scores."""
    isolate()
    import irspack

    with np.load(TASK) as task:
        shape = tuple(task["shape"])
        parts = {name: task[name] for name in task if name != "shape"}
    rows = {name: csr_matrix((np.ones(x.shape[1]), tuple(x)), shape) for name, x in parts.items()}
    model, candidates = read_settings()
    began = process_time()
    fits = (_build(model, params, rows["train"]).learn() for params in candidates)
    if "validation" in rows:
        evaluator = irspack.Evaluator(rows["validation"], cutoff=10, n_threads=1)
        scores = [evaluator.get_score(fit)["ndcg"] for fit in fits]
        seconds = process_time() - began
    else:
        (fit,) = fits
        seconds = process_time() - began
        scores = fit.get_score(np.arange(shape[0]))
    Path(OUTCOME).write_text(json.dumps({"seconds": seconds}))
    np.savez(SCORES, scores=scores)


if __name__ == "__main__":
    main()
