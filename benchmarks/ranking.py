"""A factor model's full test beside the bare matrix product of its shape, on one core."""

import argparse
import tracemalloc
from collections.abc import Callable
from time import perf_counter
from types import SimpleNamespace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.markdown import print_section, print_table, under
from harness.config.protocol import Protocol
from harness.contract import Factors
from harness.data.schema import Interactions, Schema, Side
from harness.protocol.ranking import RankingJudge
from harness.protocol.splits import Split
from harness.protocol.streams import Streams

HISTORY = 20  # rows a user
BLOCKS = (64, 256, 1024)  # of users: the bare product gets the best of these


def make_test(users: int, items: int, dim: int) -> tuple[Callable[[], object], Factors]:
    rng = np.random.default_rng(0)
    drawn = (rng.integers(items, size=(users, 1)) + np.arange(HISTORY + 1) * 7) % items
    numbers = np.arange(users, dtype=np.int32)
    known = Interactions(numbers.repeat(HISTORY), np.sort(drawn[:, 1:]).ravel().astype(np.int32))
    held = Interactions(numbers, drawn[:, 0].astype(np.int32))
    schema = Schema(Side(np.arange(users)), Side(np.arange(items)))
    protocol = Protocol(task="ranking", split="given", candidates="all")
    left, right = (rng.standard_normal((n, dim), np.float32) for n in (users, items))
    model = SimpleNamespace(score_catalogue=lambda history: Factors(left[history.users], right))

    def test() -> object:
        judge = RankingJudge(Split(known, held, known, held), schema, protocol, Streams(0, 0))
        return judge.test(model)

    return test, Factors(left, right)


def multiply(factors: Factors, block: int) -> None:
    out = np.empty((block, len(factors.items)), np.float32)
    for start in range(0, len(factors.users), block):
        users = factors.users[start : start + block]
        np.matmul(users, factors.items.T, out=out[: len(users)])


def seconds(work: Callable[..., object], *arguments: object, runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        began = perf_counter()
        work(*arguments)
        times.append(perf_counter() - began)
    return min(times)


def speed_row(users: int, items: int, dim: int) -> dict[str, object]:
    test, factors = make_test(users, items, dim)
    bare, whole = min(seconds(multiply, factors, block) for block in BLOCKS), seconds(test)
    times = {"Product": f"{bare:.2f} s", "Test": f"{whole:.2f} s"}
    return {"Shape": f"{users:,} × {items:,} × {dim}", **times, **under(whole / bare, 2, "×")}


def memory_row(users: int, items: int) -> dict[str, object]:
    test, _ = make_test(users, items, 8)
    tracemalloc.start()
    test()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    every = f"{4 * users * items / 1e9:,.0f} GB"
    return {"Shape": f"{users:,} × {items:,}", "Peak": f"{peak / 1e6:,.0f} MB", "All scores": every}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=50_000)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--dims", type=int, nargs="+", default=[40, 64])
    parser.add_argument("--scale", type=int, default=10, help="of both sides, for the memory")
    options = parser.parse_args()
    make_test(100, 1000, 8)[0]()  # compiles
    with threadpool_limits(1):
        print_section(
            "Ranking the full catalogue",
            "The test of random factors, with its ranks, top-100 lists and counts by item, beside "
            "the product alone, taken in blocks into one buffer. Each is the best of three runs.",
        )
        print_table(speed_row(options.users, options.items, dim) for dim in options.dims)
        print_table(memory_row(n * options.users, n * options.items) for n in {1, options.scale})


if __name__ == "__main__":
    main()
