"""Today's models beside other libraries', on one core: python -m benchmarks.peer_models [CASE ...]

The first run installs each library into an environment of its own in the cache folder. WarpRec's
needs Python 3.12, which `micromamba` fetches from conda-forge.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from benchmarks.contenders import Shape, Task, measure
from benchmarks.machine import become_a_worker
from benchmarks.markdown import at_least, print_section, print_table, print_text
from benchmarks.peer_fits import Timed, peer_params, plan_one, time_peer
from benchmarks.peer_scripts.exchange import Clock
from benchmarks.peers import time_engine
from harness.contract.isolation import isolated
from harness.engine.loop import Looped
from harness.fitting.plain import PlainFit
from harness.nn import Pairs, Sequences
from harness.nn.softmax import HAS_BFLOAT16
from harness.planning.fits import Fit
from harness.protocol.judge import Judge

OURS = "recharness"


@dataclass(frozen=True)
class Case:
    model: str
    dataset: str
    peers: tuple[str, ...]
    steps: int  # 0: whole epochs
    target: float | None  # beside the fastest peer
    params: dict[str, Any] = field(default_factory=dict)
    halved: float | None = None  # the target in bfloat16, beside the same peer in float32


_SASREC = {"dim": 64, "layers": 2, "heads": 2, "dropout": 0.2, "batch_size": 256, "lr": 0.005}
_GRAPH = {"dim": 64, "layers": 3, "l2": 0, "sampling": "rows", "lr": 0.01}
_BPR = {"dim": 64, "epochs": 1, "lr": 0.003}
CASES = {
    "sasrec_ml1m": Case("sasrec", "sasrec-ml-1m", ("RecTools",), 10, 6, _SASREC, 10),
    "sasrec_beauty": Case(
        "sasrec", "amazon-beauty", ("RecTools",), 16, 25, _SASREC | {"length": 50}, 40
    ),
    "lightgcn": Case("lightgcn", "gowalla", ("RecBole", "LensKit", "WarpRec"), 40, 5, _GRAPH),
    "bpr": Case("bpr", "ml-1m", ("RecBole", "LensKit", "RecTools"), 0, 10, _BPR),
    "bpr_2048": Case("bpr", "ml-1m", ("RecBole", "LensKit"), 0, 10, _BPR | {"batch_size": 2048}),
    "multvae": Case("multvae", "ml-1m", ("RecBole",), 65, 2),
    "gru4rec": Case("gru4rec", "ml-1m", ("RecBole",), 16, 3, {"lr": 0.01}),
}


def targets(batch: Any) -> int:
    """What a rate counts: a pair, a position of a sequence, or a user's row."""
    return len(batch.items) if isinstance(batch, Pairs | Sequences) else len(batch)


def time_loop(fit: Fit, judge: Judge, steps: int, **changes: str) -> Timed:
    params, clock = fit.recipe.params.model_copy(update=changes), Clock(steps)
    looped = PlainFit(fit, judge, torch.device("cpu")).build(params)
    assert isinstance(looped, Looped)
    with isolated(looped.context.seed):
        feed = looped.start(judge.split.train)
        looped.train_on(clock.over(lambda: feed, targets))
    return Timed(", ".join([OURS, *changes.values()]), clock.rate, looped)


def _row(judge: Judge, timed: Timed, ratio: float | None, target: float | None) -> dict[str, str]:
    found = measure(judge, timed.scorer)
    quality = {"HR@10": f"{found['full_hr@10']:.4f}", "NDCG@10": f"{found['full_ndcg@10']:.4f}"}
    lead = at_least(ratio, target) if ratio else {"Ratio": "", "Target": ""}
    return {"Trained by": timed.name, **quality, "Targets a second": f"{timed.rate:,.0f}", **lead}


def compare(case: Case) -> Iterator[dict[str, str]]:
    """A peer's row has our lead over it, and the fastest with our batches has the target."""
    fit, judge = plan_one(case.dataset, case.model, case.params)
    params, steps = peer_params(fit.recipe.params, judge), case.steps
    if fit.recipe.stacks:
        task = Task(
            case.model, Shape(case.dataset, params["dim"], params["epochs"], 1), case.params
        )
        ours = time_engine(task, OURS)
        ours = replace(ours, rate=ours.rate / fit.recipe.params.rows_per_interaction)
        steps = params["epochs"] * len(judge.split.train) // params["batch_size"]
    else:
        ours = time_loop(fit, judge, steps)
    shown = ", ".join(f"`{name}` {value}" for name, value in case.params.items()) or "its defaults"
    print_text(f"**`{case.model}` on {case.dataset}**, for {steps:,} steps, with {shown}.")

    found = {peer: time_peer(peer, judge, case.model, params, steps) for peer in case.peers}
    alike = [x for peer, x in found.items() if (peer, case.model) != ("RecTools", "bpr")]
    fastest = max(alike, key=lambda x: x.rate)
    yield _row(judge, ours, None, None)
    for timed in found.values():
        yield _row(judge, timed, ours.rate / timed.rate, case.target if timed is fastest else None)
    if case.model == "sasrec" and HAS_BFLOAT16:
        ours = time_loop(fit, judge, steps, precision="bfloat16")
        yield _row(judge, ours, ours.rate / fastest.rate, case.halved)
        params |= {"precision": "bfloat16"}
        for peer in case.peers:
            timed = time_peer(peer, judge, case.model, params, steps)
            yield _row(judge, timed, ours.rate / timed.rate, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--steps", type=int, help="for every model that does not take whole epochs")
    parser.add_argument("--dataset", help="in place of each case's own, and with no target")
    parser.add_argument("--quick", action="store_true", help="three steps, on ML-100K")
    options = parser.parse_args()
    if not CASES.keys() >= set(options.cases):
        parser.error(f"the cases are {', '.join(CASES)}")
    if options.quick:
        options.steps, options.dataset = options.steps or 3, options.dataset or "ml-100k"
    if options.steps is not None and options.steps < 2:
        parser.error("--steps must be at least 2, since the first step is not timed")
    become_a_worker()
    print_section(
        "Today's models beside other libraries",
        "All have one thread, the same release of torch, the same allocator settings, and the same "
        "split, shapes, batch size, loss and number of steps. A target is a pair, a position in a "
        "sequence or, for `multvae`, a user. Rates are by processor time, with batching and "
        "negatives, and without set-up, compiling and the first step. A peer's ratio is our lead "
        "over it at its precision, and that of our bfloat16 is over the peer's float32. There are "
        "rows for bfloat16 only where the processor has it. Quality is "
        "the harness's test on the full catalogue after those steps. They are few, since some "
        "peers take minutes for an epoch, so it is far from a finished fit's. RecBole runs its GRU "
        "anew for each target, and gets as many targets a step as our batches have. RecTools' BPR "
        "has neither batches nor Adam, so it stands beside no target.",
    )
    for case in (CASES[name] for name in options.cases):
        case = replace(case, steps=case.steps and (options.steps or case.steps))
        if options.dataset:
            case = replace(case, dataset=options.dataset, target=None, halved=None)
        print_table(compare(case))


if __name__ == "__main__":
    main()
