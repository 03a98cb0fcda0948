"""The CPU's step: numba reads the rows, the traced graph gives gradients, numba writes."""

import numpy as np
import torch
from torch import Tensor

from harness.engine.batches import Block
from harness.engine.dropout import step_key
from harness.engine.kernels import advance_dense, row_kernels
from harness.engine.stack import Stack


class CpuStack(Stack):
    def run(self, block: Block) -> Tensor:
        like, (steps, lanes, size) = self.layout.like, block.user.shape
        ids = block.user.numpy(), block.item.numpy()
        lr, schedule, dense = self.lr.numpy(), self.schedule.numpy(), self.dense.numpy()

        # The graph's inputs are filled in place, through NumPy's views of them.
        inputs, banks, texts = [], [], []
        for bank, state, last in zip(self.layout.banks, self.banks, self.last, strict=True):
            inputs.append(like.new_zeros(lanes, len(bank.tables), size, state.shape[-1]))
            arrays = [x.numpy() for x in (state, last, bank.slots, bank.shares, bank.table_of)]
            banks.append(
                (*row_kernels(state.shape[-1]), arrays, ids[bank.side], inputs[-1].numpy())
            )
        for side, _, vectors in self.layout.texts:
            inputs.append(like.new_zeros(lanes, size, vectors.shape[1]))
            texts.append((vectors.numpy(), ids[side], inputs[-1].numpy()))
        key = step_key(self.seeds, self.now)
        fixed, keys = (self.dense[:, 0], self.l2, key), key.numpy()
        targets, weights = block.target.unbind(), block.weight.unbind()
        gradient = self._traced(self.gradient, [*fixed, targets[0], weights[0], *inputs])

        losses = []
        with torch.inference_mode():
            for step, now in enumerate(range(int(self.now), int(self.now) + steps)):
                for read, _, arrays, entities, out in banks:
                    read(*arrays, entities[step], now, lr, schedule, out)
                for matrix, entities, out in texts:
                    np.take(matrix, entities[step], axis=0, out=out, mode="clip")
                loss, d_dense, *d_rows = gradient(*fixed, targets[step], weights[step], *inputs)
                for (_, write, arrays, entities, _), grads in zip(banks, d_rows, strict=True):
                    write(*arrays, entities[step], now, lr, schedule, grads.numpy())
                advance_dense(dense, d_dense.numpy(), now, lr, schedule)
                losses.append(loss)
                keys += 1
        self.now += steps
        return torch.stack(losses).double().sum(0)
