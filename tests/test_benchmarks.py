"""The benchmarks compare like with like, and read the command's phases. Nothing here is timed."""

from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks import phases
from benchmarks.__main__ import BY_NAME, DEFAULT
from benchmarks.commands import FIRST_PHASE, time_command, write_sweep
from benchmarks.contenders import KINDS, Shape, Task, make_contender, train_in_turns
from benchmarks.markdown import at_least, print_table, under
from harness.planning.registry import MODELS
from harness.planning.resolving import load_sweep
from tests.builders import TINY


def test_every_contender_trains_the_same_fit_on_the_same_rows():
    task = Task("gmf", Shape("synthetic", dim=8, epochs=2, cohort=2))
    task.trainer.stack.compiled = False
    contenders = [make_contender(kind, task) for kind in KINDS]
    train_in_turns(*contenders)
    assert {contender.rows for contender in contenders} == {task.rows}
    pairs = np.arange(50)[:, None], np.arange(50)[None]
    first, *others = (contender.scorer().score(*pairs).numpy() for contender in contenders)
    for scores in others:
        assert np.abs(scores - first).mean() < 0.05 * first.std()


def test_the_command_announces_its_phases_in_order(tmp_path):
    data = [{"name": "synthetic", "generator": TINY}]
    keys = {"models": ["popularity"], "repeats": 1, "protocol": {"candidates": 20}}
    timing = time_command(*write_sweep(tmp_path, datasets=data, **keys))
    assert list(timing.phases) == [
        *(FIRST_PHASE, "loading", "writing", "Ray's start", "fitting", "Ray's end"),
        *("report", "exit"),
    ]


def test_a_command_that_fails_gives_its_message_and_no_figure():
    with pytest.raises(SystemExit, match="unrecognized arguments"):
        time_command("depth", "--nonsense")


def test_the_timed_sweeps_are_valid_and_hold_every_model(tmp_path):
    seen = set()
    for keys in phases.sweeps().values():
        sweep, _ = load_sweep(write_sweep(tmp_path, **phases.shortened(keys))[0], {})
        seen |= {model.name for model in sweep.models}
    assert seen == set(MODELS)


def test_every_benchmark_of_a_cpu_exists():
    assert all(find_spec(f"benchmarks.{name}") for name in (DEFAULT | BY_NAME).keys() - {"gpu"})


def test_a_figure_stands_beside_its_target(capsys):
    print_table([at_least(7.99, 8), at_least(8, 8), at_least(3, None)])
    assert capsys.readouterr().out.splitlines()[1:] == [
        "| Ratio | Target |",
        "|---|---|",
        "| 7.99× | 8×: **missed** |",
        "| 8.00× | 8×: met |",
        "| 3.00× |  |",
    ]
    assert under(0.6, 0.5, " s") == {"Measured": "0.60 s", "Target": "under 0.5 s: **missed**"}
