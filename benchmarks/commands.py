"""Runs `python -m harness.run` as a user would, and times it from outside."""

import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import yaml

FIRST_PHASE = "start-up"
_MARK = " Phase: "


@dataclass(frozen=True)
class Timing:
    phases: dict[str, float]

    @property
    def seconds(self) -> float:
        return sum(self.phases.values())


def write_sweep(folder: Path, task: str = "ranking", **keys: Any) -> list[str]:
    """The arguments that run this sweep into `folder`/run."""
    sweep = keys | {"protocol": {"task": task, **keys.get("protocol", {})}}
    (path := folder / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    return [str(path), "--out", str(folder / "run"), "--address", "local"]


def time_command(*arguments: str) -> Timing:
    """The seconds of each phase that the command announces in its debug log."""
    phases: dict[str, float] = defaultdict(float)
    phase, began, messages = FIRST_PHASE, perf_counter(), []
    with subprocess.Popen(
        [sys.executable, "-m", "harness.run", *arguments],
        env=os.environ | {"HARNESS_DEBUG": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as command:
        for line in command.stdout or ():
            if _MARK in line:
                now = perf_counter()
                phases[phase] += now - began
                phase, began = line.partition(_MARK)[2].strip(), now
            else:
                messages.append(line)
    phases[phase] += perf_counter() - began
    if command.returncode:
        raise SystemExit(f"harness.run {' '.join(arguments)} failed:\n{''.join(messages[-30:])}")
    return Timing(phases)
