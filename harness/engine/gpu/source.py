"""Writes the two kernels of a step for one layout. The second axis of their grids is the lane.

`gradient` takes a tile of a batch's rows through the model and back without leaving the
multiprocessor, and adds to the gradients in memory. `update` is Adam's step, on the rows of this
batch and of the next. The next batch's have no gradient yet, so for them it is the catch-up, and
`gradient` has only plain weights to read. Nothing but numbers goes into the source.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from harness.engine.gpu.lowering import Lowering, other_row, trace_forward
from harness.engine.gpu.masks import MarkedDropout
from harness.engine.gpu.program import Unfusable, Value, padded, sides
from harness.engine.layout import Layout
from harness.engine.losses import make_losses

TILE_ROWS = 16
_UPDATED_AT_ONCE = 1024  # numbers
_SIDES = "user", "item"


class _Table(NamedTuple):
    bank: int
    side: str
    first_row: int
    rows: int
    width: int
    first_slot: int
    slots: int
    bank_slots: int

    @property
    def rows_at_once(self) -> int:
        return max(1, min(128, _UPDATED_AT_ONCE // padded(self.width)))


class Source:
    def __init__(self, layout: Layout, penalised: bool) -> None:
        if layout.list_length > 1:
            raise Unfusable("its loss compares the items of a list")
        self.layout, self.tables = layout, list(self._list_tables(layout))
        names = ["loss", "now", "lr", "l2", "schedule", "dense", "d_dense"]
        names += [f"text{n}" for n in range(len(layout.texts))]
        for n in range(len(layout.banks)):
            names += [f"{name}{n}" for name in ("state", "last", "totals", "slots", "shares")]
        self.rates = layout.rate_names if layout.dropping else []
        names += ["seeds"] * layout.dropping + [f"rate{n}" for n in range(len(self.rates))]
        fixed = ", ".join(names)
        parts = {
            f"gradient(user, item, target, weight, step, size, {fixed})": self._gradient(penalised),
            f"update(user, item, step, following, size, {fixed})": self._update(),
        }
        self.text = "".join(
            f"def {head}:\n" + "".join(f"    {line}\n" for line in (*self._to_lane(), *body))
            for head, body in parts.items()
        )

    def update_programs(self, size: int) -> int:
        """The first axis of `update`'s grid, for batches of `size` rows."""
        counts = [
            (t.rows if self._is_small(t) else 2 * size * t.slots, t.rows_at_once)
            for t in self.tables
        ]
        counts.append((self.layout.dense_size, _UPDATED_AT_ONCE))
        return sum(-(-count // at_once) for count, at_once in counts)

    @staticmethod
    def _list_tables(layout: Layout) -> Iterator[_Table]:
        for n, bank in enumerate(layout.banks):
            row = slot = 0
            for table, slots in zip(bank.tables.values(), bank.slot_counts, strict=True):
                rows, side = table.field.size, _SIDES[bank.side]
                yield _Table(n, side, row, rows, table.width, slot, slots, sum(bank.slot_counts))
                row, slot = row + rows, slot + slots

    def _is_small(self, table: _Table) -> bool:
        """Whether it is less work to update all its rows than those that two batches mention."""
        return table.rows <= 2 * self.layout.params.batch_size * table.slots

    def _to_lane(self) -> Iterator[str]:
        yield "lane, lanes = tl.program_id(1).to(tl.int64), tl.num_programs(1)"
        yield f"dense += lane * {3 * self.layout.dense_size}"
        yield f"d_dense += lane * {self.layout.dense_size}"
        for n, table in {table.bank: table for table in self.tables}.items():  # each bank's last
            rows = table.first_row + table.rows
            yield f"state{n} += lane * {rows * 3 * table.width}"
            yield f"totals{n} += lane * {rows * table.width}"
            yield f"last{n} += lane * {rows}"

    def _gradient(self, penalised: bool) -> Iterator[str]:
        lowering, loss = self._lower(penalised)
        yield f"ROWS: tl.constexpr = {TILE_ROWS}"
        yield "row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]"
        if self.rates:
            yield "example, seed, taken = row, tl.load(seeds + lane), tl.load(now) + step"
        yield "row += (step * lanes + lane) * size"
        yield "user, item = tl.load(user + row).to(tl.int64), tl.load(item + row).to(tl.int64)"
        yield "weight = tl.load(weight + row)"
        yield from lowering.program.statements(loss, "weight")
        total = "sum_by_product" if lowering.program.products else "tl.sum"
        yield f"tl.atomic_add(loss + lane, {total}(weight * {loss}).to(tl.float64), sem='relaxed')"

    def _lower(self, penalised: bool) -> tuple[Lowering, Value]:
        """Traces a batch of two rows and follows the first, to be sure that it needs no other."""
        layout, like = self.layout, self.layout.like
        banks = [[t for t in self.tables if t.bank == n] for n in range(len(layout.banks))]
        graph = trace_forward(
            make_losses(layout, penalised, MarkedDropout),
            like.new_zeros(layout.dense_size),
            [like.new_zeros(len(tables), 2, tables[0].width) for tables in banks],
            [like.new_zeros(2, vectors.shape[1]) for _, _, vectors in layout.texts],
            {name: like.new_zeros(()) for name in self.rates},
            like.new_zeros(()),
            like.new_zeros((), dtype=torch.int64),
            like.new_zeros(2),
        )
        lowering = Lowering(graph, layout.dense_size)
        add = lowering.program.add

        def rows(width: int, take: partial[Value]) -> Tensor:
            return torch.stack([lowering.source(width, take), lowering.source(width, other_row)])

        def table_row(t: _Table, start: int, width: int) -> Value:
            at = f"{t.side} * {t.bank_slots} + {t.first_slot}"
            state, totals = f"state{t.bank} + {start}", f"totals{t.bank} + {start}"
            if t.slots == 1:
                row = add(1, f"tl.load(slots{t.bank} + {at}).to(tl.int64)")
                code = f"load_vector({state} + {row} * {3 * t.width}, {sides(width)})"
                sink = f"add_rows(g, {totals} + {row} * {t.width}, {sides(width)})"
            else:
                rest = f"slots{t.bank} + {at}, shares{t.bank} + {at}, {t.slots}, {sides(width)}"
                code = f"load_pooled({state}, {3 * t.width}, {rest})"
                sink = f"add_pooled(g, {totals}, {t.width}, {rest})"
            return add(width, code, sink=sink)

        def constant(place: str, start: int, width: int) -> Value:
            return add(width, f"load_vector({place} + {start}, {sides(width)})")

        losses = lowering.run(
            lowering.dense,
            [
                torch.stack([rows(t.width, partial(table_row, t)) for t in tables])
                for tables in banks
            ],
            [
                rows(
                    size := vectors.shape[1],
                    partial(constant, f"text{n} + {_SIDES[side]} * {size}"),
                )
                for n, (side, _, vectors) in enumerate(layout.texts)
            ],
            {
                name: lowering.source(1, partial(constant, f"rate{n} + lane"))[0]
                for n, name in enumerate(self.rates)
            },
            lowering.source(1, partial(constant, "l2 + lane"))[0],
            torch.tensor(-1),  # dropout's key: integer arithmetic is not covered
            rows(1, partial(constant, "target + row"))[:, 0],
        )
        return lowering, lowering.value(losses[:1].numpy())

    def _update(self) -> Iterator[str]:
        """A `step` of −1 only catches up the rows of the `following` batch."""
        yield "this = (tl.maximum(step, 0) * lanes + lane) * size"
        yield "ahead = (following * lanes + lane) * size"
        yield "now, lr, part = tl.load(now) + step, tl.load(lr + lane), tl.program_id(0)"
        adam = "now, lr, schedule"
        for n, t in enumerate(self.tables):
            small, mention = self._is_small(t), f"mention{n}"
            count = t.rows if small else f"2 * size * {t.slots}"
            batches = f"{t.side} + this, {t.side} + ahead, size"
            slots = f"slots{t.bank} + {t.first_slot}, {t.bank_slots}, {t.slots}"
            rows = (
                f"{t.first_row} + {mention}"
                if small
                else f"mentioned_rows({mention}, {batches}, {slots})"
            )
            bank = f"state{t.bank}, last{t.bank}, totals{t.bank}"
            yield f"parts = ({count} + {t.rows_at_once - 1}) // {t.rows_at_once}"
            yield "if (part >= 0) & (part < parts):"
            yield f"    {mention} = part * {t.rows_at_once} + tl.arange(0, {t.rows_at_once})"
            yield f"    update_rows({bank}, {rows}, {mention} < {count}, {adam}, {sides(t.width)})"
            yield "part -= parts"
        yield "if (part >= 0) & (step >= 0):"
        yield f"    place = part * {_UPDATED_AT_ONCE} + tl.arange(0, {_UPDATED_AT_ONCE})"
        yield f"    update_dense(dense, d_dense, place, {adam}, {self.layout.dense_size})"
