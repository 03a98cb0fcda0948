"""One row's loss as a list of Triton expressions, and its gradient in reverse mode."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# Beyond these, a kernel takes minutes to compile or outgrows a multiprocessor.
_MOST_VALUES, _MOST_PRODUCTS = 600, 28
_WIDEST = 128
_NAME = re.compile(r"\bv\d+\b")


class Unfusable(Exception):
    """The model does something that the kernels do not cover."""


def padded(width: int) -> int:
    """Triton's tiles have powers of two as sides, and its products want at least 16."""
    return 1 if width == 1 else max(16, 1 << (width - 1).bit_length())


def sides(width: int) -> str:
    """A width as the functions of `rows.py` take it."""
    return f"{width}, {padded(width)}"


@dataclass(frozen=True, eq=False)
class Value:
    """`width` numbers for each row of a tile, or a block of weights. Its padding holds anything."""

    name: str
    width: int
    code: str
    pulls: Sequence[tuple["Value", str]]  # for each input that learns, its gradient from ours, `g`
    sink: str  # the statement that delivers a weight's gradient `g`

    def __str__(self) -> str:
        return self.name

    @property
    def learns(self) -> bool:
        return bool(self.pulls or self.sink)

    @property
    def is_product(self) -> bool:
        return self.code.startswith("product(")

    @property
    def is_cheap(self) -> bool:
        """Whether to get it again on the way back, rather than keep it in registers till then."""
        from_weights = all(source.sink for source, _ in self.pulls)
        return self.width > 1 and from_weights and not self.is_product


class Program:
    def __init__(self) -> None:
        self._values: dict[str, Value] = {}

    @property
    def products(self) -> int:
        return sum(value.is_product for value in self._values.values())

    def add(
        self, width: int, code: str, pulls: Sequence[tuple[Value, str]] = (), sink: str = ""
    ) -> Value:
        """The same code gives the same value, so a shared weight's gradient is delivered once."""
        if code not in self._values:
            if width > _WIDEST or len(self._values) == _MOST_VALUES:
                raise Unfusable("it is too large")
            pulls = [(value, pull) for value, pull in pulls if value.learns]
            self._values[code] = Value(f"v{len(self._values)}", width, code, pulls, sink)
        return self._values[code]

    def pointwise(self, rule: Sequence[str], inputs: Sequence[Value | float]) -> Value:
        """`rule` is the formula, and then the gradient of each input. `{y}` is the result."""
        width = max(x.width for x in inputs if isinstance(x, Value))
        code, *gradients = (part.format(*inputs, y=f"v{len(self._values)}") for part in rule)
        pulls = [
            (x, gradient if x.width == width else f"row_sums({gradient}, {sides(width)})")
            for x, gradient in zip(inputs, gradients, strict=False)
            if isinstance(x, Value)
        ]
        return self.add(width, code, pulls)

    def total(self, x: Value) -> Value:
        spread = f"tl.broadcast_to(g, (ROWS, {padded(x.width)}))"
        return self.add(1, f"row_sums({x}, {sides(x.width)})", [(x, spread)])

    def weights(self, start: int, width: int) -> Value:
        place = f"{start}, {sides(width)}"
        return self.add(
            width, f"load_vector(dense + {place})", sink=f"add_vector(g, d_dense + {place})"
        )

    def product(self, x: Value, start: int, strides: tuple[int, int], width: int) -> Value:
        """x · W, for the (x.width, width) matrix that lies at `start` in the dense weights."""
        if self.products == _MOST_PRODUCTS:
            raise Unfusable("it is too large")
        inputs, outputs = f"{strides[0]}, {sides(x.width)}", f"{strides[1]}, {sides(width)}"
        # The way back loads the matrix again, transposed, and forms its gradient that way round.
        back = f"{start}, {outputs}, {inputs}"
        matrix = self.add(
            width,
            f"load_matrix(dense + {start}, {inputs}, {outputs})",
            sink=f"add_matrix(g, d_dense + {back})",
        )
        left, g = f"trimmed({x}, ROWS, {sides(x.width)})", f"trimmed(g, ROWS, {sides(width)})"
        pulls = [
            (matrix, f"product(tl.trans({g}), {left})"),
            (x, f"product({g}, load_matrix(dense + {back}))"),
        ]
        return self.add(width, f"product({left}, {matrix})", pulls)

    def statements(self, loss: Value, weight: str) -> Iterator[str]:
        """Compute `loss`, and deliver the gradients of Σ weight · loss."""
        cheap: dict[str, Value] = {}
        for value in self._values.values():
            yield f"{value} = {value.code}"
            if value.is_cheap:
                cheap[value.name] = value

        def afresh(code: str) -> Iterator[str]:
            """The cheap values that `code` names, each at its first use on the way back."""
            for name in _NAME.findall(code):
                if value := cheap.pop(name, None):
                    yield from afresh(value.code)
                    yield f"{value} = {value.code}"

        yield f"d_{loss} = {weight}"
        reached = {loss}
        for value in reversed(self._values.values()):
            if value not in reached:
                continue
            yield f"g = d_{value}"
            if value.sink:
                yield value.sink
            for source, pull in value.pulls:
                yield from afresh(pull)
                yield f"d_{source} {'+=' if source in reached else '='} {pull}"
                reached.add(source)
