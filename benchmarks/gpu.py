"""Sweeps on one GPU, beside plain loops that share it: python -m benchmarks.gpu [PART ...]"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

import harness
from benchmarks import gpu_rivals
from benchmarks.commands import time_command, write_sweep
from benchmarks.machine import become_a_worker
from benchmarks.markdown import at_least, print_section, print_table, print_text, under
from benchmarks.sharing import pooled
from harness.contract import StackedModel
from harness.planning.registry import find_model
from harness.system.cards import try_cards

METHOD = (
    "Each sweep is the whole command, with Ray and `--no-report`. Its rate is its rows over the "
    "sum of its fits' training times, which include drawing the batches and leave out compiling "
    "and evaluation. The plain loops are processes that share the device, as fractional-GPU "
    "trials would, and are timed for a few seconds once all have warmed up. Those of `gmf` and "
    "`ifdnamf` get their batches ready-made."
)
VALIDATION_PERCENT = 10
_TINY = {"name": "synthetic", "generator": {"users": 200, "items": 150, "interactions": 3000}}


@dataclass(frozen=True)
class Part:
    model: str
    dataset: str
    metric: str
    params: dict[str, Any] = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    target: float | None = None  # against the plain loops. Without one, none are run


_FULL = {"candidates": "all", "k": [10, 20], "metrics": ["recall", "ndcg"], "refit": False}
_SASREC = {"dropout": 0.1, "epochs": 10, "patience": None}
_LIGHTGCN = {"epochs": 5, "patience": None}
PARTS = {
    "sasrec": Part("sasrec", "sasrec-ml-1m", "full_ndcg@10", _SASREC, _FULL, target=5),
    "lightgcn": Part("lightgcn", "gowalla", "full_recall@20", _LIGHTGCN, _FULL, target=5),
    "ifdnamf": Part("ifdnamf", "ml-1m", "hr@10", {"epochs": 3}, target=250),
    "gmf": Part("gmf", "ml-1m", "hr@10", {"epochs": 3}, target=100),
    "validation": Part("gmf", "ml-1m", "hr@10"),
}


class Measurement:
    """Targets are set for a GPU, and for the full size."""

    def __init__(self, part: Part, device: str, quick: bool) -> None:
        self.part, self.device, self.quick = part, device, quick
        self.judged = device == "cuda" and not quick
        self.stacks = issubclass(find_model(part.model), StackedModel)
        self.loops, self.seconds = ((1, 2), 0.2) if quick else ((1, 2, 4, 8, 16), 3)

    def sweep(self) -> dict[str, Any]:
        part, on_gpu = self.part, self.device == "cuda"
        params = part.params | ({"epochs": 2} if self.quick else {})
        return {
            "datasets": [_TINY if self.quick else part.dataset],
            "models": [{"name": part.model, "params": params}],
            "protocol": part.protocol,
            "repeats": 2 if self.quick else 20,
            "resources": {"gpus": 1, "compile": True} if on_gpu else {"cpus": 1, "gpus": 0},
        }

    def run(self) -> None:
        with TemporaryDirectory() as name:
            arguments = write_sweep(Path(name), **self.sweep())
            seconds = time_command(*arguments, "--no-report").seconds
            results = harness.load_results(Path(name, "run")).sort_values("repeat")
            if (used := set(results["device"])) != {self.device}:
                raise SystemExit(f"The sweep ran on {used}, and not on {self.device}.")
            self._describe(results, seconds)
            if self.part.target:
                self._compare(arguments[0], results)
            else:
                print_table([self._validation(results)])

    def _describe(self, results: pd.DataFrame, seconds: float) -> None:
        first, scores = results.iloc[0], results[self.part.metric]
        print_text(
            f"`{first['model']}` on {first['dataset']}, with `epochs` {first['epochs']}, on "
            f"{first['hardware']}. The command took {seconds:.0f} s, of which "
            f"{results['train_seconds'].sum():.1f} s were training. Its {len(results)} repeats "
            f"have a mean {self.part.metric} of {scores.mean():.4f} (σ {scores.std():.4f}), and "
            f"the first has {scores.iloc[0]:.4f}."
        )

    def _validation(self, results: pd.DataFrame) -> dict[str, str]:
        train, validation = results[["train_seconds", "validation_seconds"]].mean()
        share = under(100 * validation / (train + validation), VALIDATION_PERCENT, "%")
        times = {"A fit's training, s": f"{train:.3f}", "Its validation, s": f"{validation:.3f}"}
        return times | share | ({} if self.judged else {"Target": ""})

    def _compare(self, sweep: str, results: pd.DataFrame) -> None:
        ours = results["train_rows"].sum() / results["train_seconds"].sum()
        kinds = (False, True) if self.stacks else (True,)
        ways = [(loops, fused) for loops in reversed(self.loops) for fused in kinds]
        with pooled(max(self.loops)) as sharers:  # the most come first, and all load at once
            rates = {
                (loops, fused): sharers.total(
                    loops, gpu_rivals.rate, sweep, self.device, fused, self.seconds
                )
                for loops, fused in ways
            }
            print_table(self.rows(ours, rates))
            tested = sharers.pool.submit(gpu_rivals.quality, sweep, self.device, self.part.metric)
            print_text(tested.result())

    def rows(self, ours: float, rates: dict[tuple[int, bool], float]) -> Iterator[dict[str, str]]:
        """A stacked model's target is against 16 loops with the default Adam, others' the best."""
        rival = (max(self.loops), False) if self.stacks else max(rates, key=lambda way: rates[way])
        yield {
            "Trained by": "The sweep",
            "M rows/s": f"{ours / 1e6:.3f}",
            "Ratio": "",
            "Target": "",
        }
        for (loops, fused), rate in sorted(rates.items(), key=lambda entry: entry[0][::-1]):
            target = self.part.target if self.judged and (loops, fused) == rival else None
            yield {
                "Trained by": f"{loops} plain loop{'s' * (loops > 1)}{', fused Adam' * fused}",
                "M rows/s": f"{rate / 1e6:.3f}",
            } | at_least(ours / rate, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--quick", action="store_true", help="a trial run, on tiny generated data")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"unknown part '{unknown[0]}'. Choose from {', '.join(PARTS)}.")
    become_a_worker()
    if options.device == "cuda" and all(card.problem for card in try_cards()):
        raise SystemExit("There is no usable GPU, so these figures stay unmeasured.")
    print_section("On one GPU" if options.device == "cuda" else "On a CPU, as a trial", METHOD)
    for name in options.parts or PARTS:
        Measurement(PARTS[name], options.device, options.quick).run()


if __name__ == "__main__":
    main()
