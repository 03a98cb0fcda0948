"""The engine beside plain loops, on one core and on two: python -m benchmarks.engine [MODEL ...]"""

import argparse
from collections.abc import Iterator

from benchmarks import sharing
from benchmarks.contenders import (
    DEFAULT_ADAM,
    ENGINE,
    KINDS,
    Shape,
    Task,
    make_contender,
    train_in_turns,
)
from benchmarks.machine import become_a_worker, cores
from benchmarks.markdown import at_least, print_section, print_table

TARGETS = {"gmf": 8, "gmf_mlp": 7, "ifdnamf": 4}
Qualities = dict[tuple[str, str], dict[str, str]]


def comparison(rate: float, engine: float | None, target: float | None = None) -> dict[str, str]:
    """A contender's rate, and the engine's lead over it. `engine` is None on the engine's row."""
    lead = at_least((engine or 0) / rate, target)
    return {
        "M rows/s": f"{rate / 1e6:.3f}",
        "Engine's lead": lead["Ratio"] if engine else "",
        "Target": lead["Target"],
    }


def one_core(tasks: dict[str, Task], shape: Shape, qualities: Qualities) -> Iterator[dict]:
    for model, task in tasks.items():
        contenders = {kind: make_contender(kind, task) for kind in KINDS}
        train_in_turns(*contenders.values())
        for kind, contender in contenders.items():
            qualities[model, kind] = task.quality(contender.scorer())
            engine = None if kind == ENGINE else contenders[ENGINE].rate
            target = shape.target(TARGETS.get(model)) if kind == DEFAULT_ADAM else None
            names = {"Model": f"`{model}`", "Trained by": kind}
            yield names | qualities[model, kind] | comparison(contender.rate, engine, target)


def two_cores(
    models: list[str], shape: Shape, seconds: float, qualities: Qualities
) -> Iterator[dict]:
    with sharing.sharers() as sharers:
        for model in models:
            found = {kind: sharers.best(model, shape, kind, seconds) for kind in KINDS}
            for kind, (rate, way) in found.items():
                figures = comparison(rate, None if kind == ENGINE else found[ENGINE][0])
                del figures["Target"]
                names = {"Model": f"`{model}`", "Trained by": kind, "Processes × threads": way}
                yield names | qualities[model, kind] | figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(TARGETS))
    Shape.add_options(parser)
    parser.add_argument("--seconds", type=float, default=5, help="a row on two cores; 0 for none")
    options = parser.parse_args()
    become_a_worker()
    shape = Shape.from_options(options)
    tasks = {model: Task(model, shape) for model in options.models}

    print_section(
        "Training rate on one core",
        f"{tasks[options.models[0]].describe()} The engine trains a compiled cohort of "
        f"{shape.cohort}. The plain loop is one model, eager, with `nn.Embedding` and "
        "`torch.optim.Adam`, and has the engine's initial weights, sampler and allocator settings. "
        "The three take turns in one process.",
    )
    qualities: Qualities = {}
    print_table(one_core(tasks, shape, qualities))
    if options.seconds and len(cores()) >= sharing.CORES:
        ways = ", ".join(f"{count} × {threads}" for count, threads in sharing.PLAIN_WAYS)
        print_section(
            "Training rate on two cores",
            "The same fits, in processes that train at the same time. The plain loops get the best "
            f"of {ways} processes × threads. Each row is timed for {options.seconds:g} s in all, "
            "so the quality is that of the whole training on one core.",
        )
        print_table(two_cores(options.models, shape, options.seconds, qualities))


if __name__ == "__main__":
    main()
