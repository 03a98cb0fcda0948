"""The engine beside LensKit and RecBole, on one core: python -m benchmarks.peers [PEER ...]

The first run installs each from PyPI, into an environment of its own in the cache folder.
"""

import argparse
from time import process_time

from benchmarks.contenders import ENGINE, Engine, Shape, Task, train_in_turns
from benchmarks.engine import comparison
from benchmarks.machine import become_a_worker
from benchmarks.markdown import print_section, print_table
from benchmarks.peer_fits import Timed, time_peer

TARGET = 10
PEERS = {"lenskit": "LensKit", "recbole": "RecBole"}


def time_engine(task: Task, name: str) -> Timed:
    """The rows a second of the whole cohort, by the processor's time, as the peers are timed."""
    engine, began = Engine(task), process_time()
    train_in_turns(engine)
    return Timed(name, task.rows * len(task.fits) / (process_time() - began), engine.scorer())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", default=list(PEERS))
    Shape.add_options(parser)
    options = parser.parse_args()
    if not PEERS.keys() >= set(options.peers):
        parser.error(f"the peers are {' and '.join(PEERS)}")
    become_a_worker()
    shape = Shape.from_options(options)
    task = Task("gmf", shape)
    params = task.layout.params
    size = params.batch_size - params.batch_size % params.rows_per_interaction
    print_section(
        "Beside LensKit and RecBole",
        f"`gmf` on one core. {task.describe()} All have one thread, the same release of torch and "
        f"the same allocator settings. The peers' batches have {size} rows, since they keep a "
        "positive with its negatives. LensKit's FlexMF is a dot product with biases, with the "
        "logistic loss, and gets the fastest of eager Adam, compiled Adam and sparse Adam, by a "
        "short trial. RecBole's GMF is its NeuMF with the MLP off. Each draws its own initial "
        "weights and negatives.",
    )
    ours = time_engine(task, f"{ENGINE}, a compiled cohort of {shape.cohort}")
    given = task.judge, "gmf", params.model_dump(), task.rows // size
    found = [time_peer(PEERS[peer], *given) for peer in options.peers]
    fastest = max(found, key=lambda one: one.rate)
    print_table(
        {"Trained by": one.name}
        | task.quality(one.scorer)
        | comparison(
            one.rate,
            None if one is ours else ours.rate,
            shape.target(TARGET) if one is fastest else None,
        )
        for one in (*found, ours)
    )


if __name__ == "__main__":
    main()
