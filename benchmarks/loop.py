"""The shared loop's models beside the same ones in plain PyTorch: python -m benchmarks.loop"""

import argparse
from collections.abc import Iterator
from itertools import chain, islice, repeat
from time import perf_counter
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.machine import become_a_worker
from benchmarks.markdown import print_section, print_table
from harness.baselines.lightgcn import LightGCN
from harness.baselines.sasrec import SASRec
from harness.contract import TorchModel
from harness.engine.loop import Looped
from harness.engine.loop.feeds import Feed
from harness.fitting.outcomes import make_judge
from harness.fitting.plain import PlainFit
from harness.nn import Sequences
from harness.nn.softmax import HAS_BFLOAT16
from harness.running.run import Run


class PlainSASRec(SASRec):
    """Torch's own layers on a padded batch, and all the logits of the real positions at once."""

    def __init__(self, params: Any, *data: Any) -> None:
        super().__init__(params, *data)
        shape = params.dim, params.heads, params.expansion * params.dim, params.dropout
        layer = nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(layer, params.layers, enable_nested_tensor=False)
        self.dropout = nn.Dropout(params.dropout)

    def forward(self, batch: Sequences) -> Tensor:
        x = self.items(batch.items) * self.params.dim**0.5 + self.positions(batch.positions)
        x = self.dropout(batch.pad(x))
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device)
        return self.norm(batch.unpad(self.blocks(x, mask, is_causal=True)))

    def loss(self, batch: Sequences) -> Tensor:
        if self.params.loss != "softmax":
            return super().loss(batch)
        return nn.functional.cross_entropy(self(batch) @ self.items.weight.T, batch.targets)


class PlainLightGCN(LightGCN):
    """Every layer over the whole graph by `torch.sparse.mm`, as its authors' code has it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        edges = self.graph.matrix.tocoo()
        cells = torch.stack([torch.from_numpy(part) for part in edges.coords])
        graph = torch.sparse_coo_tensor(cells, edges.data, edges.shape, check_invariants=True)
        self.edges = nn.Buffer(graph.coalesce(), persistent=False)

    def forward(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        layers = [self.nodes.weight]
        for _ in range(self.params.layers):
            layers.append(torch.sparse.mm(self.edges, layers[-1]))
        return self.nodes(nodes), torch.stack(layers).mean(0)[nodes]


PLAIN = {SASRec: PlainSASRec, LightGCN: PlainLightGCN}


class Stepper:
    """An ordinary training loop for `kind`, on a fit's batches and device."""

    def __init__(self, kind: type[TorchModel], params: Any, fit: PlainFit) -> None:
        looped, train = fit.build(params), fit.judge.split.train
        assert isinstance(looped, Looped)
        history, self.scorer = looped.history(train), looped
        torch.manual_seed(looped.context.seed)
        looped.module = kind(params, looped.schema, history).to(fit.device)
        self.feed = Feed(kind.feed, params, looped.schema, train, history, looped.context)
        self.optimiser = torch.optim.AdamW(
            looped.module.parameters(), params.lr, weight_decay=params.weight_decay, fused=True
        )

    def steps(self) -> Iterator[int]:
        """Epoch after epoch. Each step gives its number of targets."""
        for batch in chain.from_iterable(repeat(self.feed)):
            self.optimiser.zero_grad()
            self.scorer.module.loss(batch).backward()
            self.optimiser.step()
            yield len(batch.items)


def rate(kind: type[TorchModel], params: Any, fit: PlainFit, seconds: float) -> float:
    """Targets a second, batching included, after three steps that are not timed."""
    sum(islice(running := Stepper(kind, params, fit).steps(), 3))
    began, targets = perf_counter(), 0
    while (elapsed := perf_counter() - began) < seconds:
        targets += next(running)
    return targets / elapsed


def rows(seconds: float) -> Iterator[dict[str, str]]:
    for sweep in "reproduce_sasrec", "reproduce_lightgcn":
        plan = Run.prepare(sweep, None, None, {}, demo=False).plan
        for planned in plan.fits:
            recipe, params = planned.recipe, planned.recipe.params
            judge = make_judge(planned, plan.datasets[recipe.dataset])
            fit, kind = PlainFit(planned, judge, torch.device("cpu")), recipe.model
            plain, ours = rate(PLAIN[kind], params, fit, seconds), rate(kind, params, fit, seconds)
            row = {"Model": recipe.label, "Data": recipe.dataset, "Plain PyTorch": f"{plain:,.0f}"}
            row |= {"recharness": f"{ours:,.0f}", "Ratio": f"{ours / plain:.1f}×", "bfloat16": ""}
            if HAS_BFLOAT16 and getattr(params, "loss", None) == "softmax":
                halved = params.model_copy(update={"precision": "bfloat16"})
                row["bfloat16"] = f"{rate(kind, halved, fit, seconds):,.0f}"
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="time each for a second, not five")
    seconds = 1 if parser.parse_args().quick else 5
    become_a_worker()
    print_section(
        "Sequence and graph models",
        "Training targets a second on one core, at the published settings. Plain PyTorch has the "
        "same batches and fused Adam. Its SASRec is `TransformerEncoder` on a padded batch, with "
        "`cross_entropy` at the real positions, and its LightGCN is `torch.sparse.mm` over the "
        "whole graph. The last column is with `precision: bfloat16`, if the processor has it.",
    )
    print_table(rows(seconds))


if __name__ == "__main__":
    main()
