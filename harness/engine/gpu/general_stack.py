"""The step in torch operations alone, for any device. On a GPU it replays as a CUDA graph."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from harness.engine import adam
from harness.engine.batches import Block
from harness.engine.dropout import step_key
from harness.engine.gradient import trace
from harness.engine.layout import Weights
from harness.engine.stack import Stack
from harness.kernels.replay import Replay


class DeviceStack(Stack):
    steps_per_graph = 32

    def start(self, weights: Sequence[Weights], lr: Sequence[float], l2: Sequence[float]) -> None:
        super().start(weights, lr, l2)
        self._bind()

    def narrow(self, lanes: list[int]) -> None:
        super().narrow(lanes)
        self._bind()

    def _bind(self) -> None:
        """CUDA graphs hold the addresses of the step's inputs, so they go with them."""
        self._loss = self.lr.new_zeros(len(self.lr), dtype=torch.float64)
        self._fixed = self._inputs()
        self._graphs: dict[int, tuple[Replay, list[Tensor]]] = {}  # by their number of steps

    def _inputs(self) -> list[Tensor]:
        """What each step gets besides its batch."""
        fixed = [self._loss, self.now, self.lr, self.l2, self.seeds, self.schedule, self.dense]
        fixed += [vectors for _, _, vectors in self.layout.texts]
        for bank, state, last in zip(self.layout.banks, self.banks, self.last, strict=True):
            totals = state.new_zeros(last.numel(), state.shape[-1])
            fixed += [state.flatten(0, 1), last.flatten(), totals]
            fixed += [bank.slots, bank.shares, bank.table_of]
        return fixed + self.own

    def _step(self, *inputs: Tensor) -> tuple[()]:
        user, item, target, weight, loss, now, lr, l2, seeds, schedule, dense, *rest = inputs
        ids, count = (user, item), len(self.layout.texts)
        texts = [rest[n][ids[side]] for n, (side, _, _) in enumerate(self.layout.texts)]
        first_own = len(rest) - len(self.own)
        banks, own = [rest[n : n + 6] for n in range(count, first_own, 6)], rest[first_own:]
        lanes = torch.arange(len(lr), device=lr.device).view(-1, 1, 1)
        row_lr = lr.view(-1, 1, 1, 1)

        pooled, reads = [], []
        for bank, (state, last, _, slots, shares, _) in zip(self.layout.banks, banks, strict=True):
            index = slots[ids[bank.side]] + lanes * (len(last) // len(lr))  # (lanes, batch, slots)
            rows = adam.catch_up(state[index], last[index], now, row_lr, schedule)
            share = shares[ids[bank.side]]
            pooled.append(bank.pool(rows[..., 0, :], share))
            reads.append((index, rows, share))

        value, d_dense, *d_rows = self.gradient(
            dense[:, 0], l2, step_key(seeds, now), target, weight, *pooled, *texts, *own
        )

        for (state, last, totals, _, _, table_of), (index, rows, share), grads in zip(
            banks, reads, d_rows, strict=True
        ):
            # Every occurrence of a row reads its total gradient, and writes the same result.
            by_slot = grads.transpose(1, 2)[:, :, table_of] * share.unsqueeze(-1)
            totals.index_put_((index,), by_slot, accumulate=True)
            state.index_put_((index,), adam.advance(rows, totals[index], now, row_lr, schedule))
            totals.index_put_((index,), totals.new_zeros(()))
            last.index_put_((index,), now + 1)
        dense.copy_(adam.advance(dense, d_dense, now, lr.view(-1, 1), schedule))
        loss.add_(value)
        now.add_(1)
        return ()

    def _take_steps(self, columns: Sequence[Tensor]) -> None:
        inputs = [*(column[0] for column in columns), *self._fixed]
        step = self._once(inputs[0].shape, lambda: trace(self._step, inputs, self.compiled))
        with torch.no_grad():
            for batch in zip(*columns, strict=True):
                step(*batch, *self._fixed)

    def run(self, block: Block) -> Tensor:
        self._loss.zero_()
        for columns in zip(*(column.split(self.steps_per_graph) for column in block), strict=True):
            if (steps := len(columns[0])) not in self._graphs:
                buffers = [torch.empty_like(column) for column in columns]
                work = partial(self._take_steps, buffers)
                self._graphs[steps] = Replay(work, self.dense.device, warm_ups=1), buffers
            replay, buffers = self._graphs[steps]
            for buffer, column in zip(buffers, columns, strict=True):
                buffer.copy_(column)
            replay()
        return self._loss.clone()
