"""The CPU's step: numba reads the rows, the traced graph gives gradients, numba writes.

Compiled, the lanes take a block one after another, through one graph that is a single lane wide.
A lane's step then stays in the core's cache, and stacks of every width share the compiling.
Not compiled, an operator's overhead is what costs, so all the lanes go through the graph together.
"""

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from harness.engine.batches import Block
from harness.engine.cpu.recording import Call, bind, record
from harness.engine.cpu.rows import BankRows, advance_dense
from harness.engine.dropout import step_key
from harness.engine.gradient import trace
from harness.engine.stack import Stack


class _Graph:
    """A stack's gradient for some lanes. Its inputs stay in place, and are filled through NumPy."""

    def __init__(self, stack: Stack, lanes: int, size: int) -> None:
        def zeros(*shape: int) -> Tensor:
            return stack.layout.like.new_zeros(lanes, *shape)

        dense = stack.dense[:lanes].clone()
        columns = [zeros(), zeros().long(), zeros(size), zeros(size)]
        self.sizes = size, size * stack.layout.list_length  # of the users' and the items' batches
        pooled = [
            zeros(len(bank.tables), self.sizes[bank.side], state.shape[-1])
            for bank, state in zip(stack.layout.banks, stack.banks, strict=True)
        ]
        texts = [zeros(self.sizes[side], x.shape[1]) for side, _, x in stack.layout.texts]
        inputs = [dense[:, 0], *columns, *pooled, *texts]
        self.own = [part[:lanes].clone() for part in stack.own]
        traced = trace(stack.gradient, [*inputs, *self.own], stack.compiled)
        self.gradient: Call = (record if stack.compiled else bind)(
            lambda *varying: traced(*varying, *self.own), inputs
        )
        self.dense = dense.numpy()
        self.l2, self.key, self.target, self.weight = (x.numpy() for x in columns)
        self.pooled, self.texts = [x.numpy() for x in pooled], [x.numpy() for x in texts]


class CpuStack(Stack):
    @property
    def narrowing_seconds(self) -> float:
        return 0 if self.compiled else super().narrowing_seconds

    def run(self, block: Block) -> Tensor:
        steps, lanes, size = block.user.shape
        width = 1 if self.compiled else lanes
        graph = self._once((width, size), lambda: _Graph(self, width, size))
        with torch.inference_mode():
            losses = [
                self._take_steps(graph, block, slice(first, first + width))
                for first in range(0, lanes, width)
            ]
        self.now += steps
        return torch.from_numpy(np.concatenate(losses))

    def _take_steps(self, graph: _Graph, block: Block, lanes: slice) -> ndarray:
        """Take these lanes through the block. Returns their summed losses."""
        *ids, targets, weights = (column[:, lanes].numpy() for column in block)
        lr, schedule = self.lr[lanes].numpy(), self.schedule.numpy()
        graph.dense[:], graph.l2[:] = self.dense[lanes].numpy(), self.l2[lanes].numpy()
        for place, part in zip(graph.own, self.own, strict=True):
            place.copy_(part[lanes])
        keys = step_key(self.seeds[lanes], self.now).numpy() + np.arange(len(targets))[:, None]
        banks = [
            (
                n,
                lane,
                BankRows(bank, *arrays, schedule, graph.sizes[bank.side]),
                ids[bank.side][:, lane],
            )
            for n, bank in enumerate(self.layout.banks)
            for lane, arrays in enumerate(
                zip(self.banks[n][lanes].numpy(), self.last[n][lanes].numpy(), lr, strict=True)
            )
        ]
        texts = [
            (vectors.numpy(), ids[side], out)
            for (side, _, vectors), out in zip(self.layout.texts, graph.texts, strict=True)
        ]

        losses = np.empty(targets.shape[:2])
        for step, now in enumerate(range(int(self.now), int(self.now) + len(targets))):
            for n, lane, rows, entities in banks:
                rows.read(entities[step], now, graph.pooled[n][lane])
            for matrix, entities, out in texts:
                matrix.take(entities[step], axis=0, out=out, mode="clip")
            graph.key[:], graph.target[:], graph.weight[:] = (
                keys[step],
                targets[step],
                weights[step],
            )
            losses[step], d_dense, *d_pooled = graph.gradient()
            for n, lane, rows, _ in banks:
                rows.write(now, d_pooled[n][lane])
            for lane, rate in enumerate(lr):
                advance_dense(graph.dense[lane], rate, schedule, now, d_dense[lane])
        self.dense.numpy()[lanes] = graph.dense
        return losses.cumsum(0)[-1]  # in the steps' order, whatever the width
