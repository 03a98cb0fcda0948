"""One of irspack's models, on one thread. The working folder names it, with its arguments."""

import json
from pathlib import Path
from time import process_time

import numpy as np
from scipy.sparse import csr_matrix

from benchmarks.peer_scripts.exchange import OUTCOME, SCORES, TASK, isolate, read_settings


def main() -> None:
    isolate()
    import irspack

    with np.load(TASK) as task:
        pairs, shape = (task["user"], task["item"]), tuple(task["shape"])
    seen = csr_matrix((np.ones(len(pairs[0])), pairs), shape)
    name, arguments = read_settings()
    began = process_time()
    model = getattr(irspack, name)(seen, n_threads=1, **arguments).learn()
    Path(OUTCOME).write_text(json.dumps({"seconds": process_time() - began}))
    np.savez(SCORES, scores=model.get_score(np.arange(shape[0])))


if __name__ == "__main__":
    main()
