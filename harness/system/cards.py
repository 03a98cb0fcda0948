"""Finds out which of this machine's GPUs torch can compute on.

Torch also counts a card that its driver is too old for, or that it has no kernels for.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

_PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Card:
    id: str  # as in CUDA_VISIBLE_DEVICES
    problem: str | None = None


def card_problem(index: int) -> str | None:
    """Why one real operation fails on this card, if it does."""
    import torch

    try:
        ones = torch.ones(2, 2, device=f"cuda:{index}")
        (ones @ ones).sum().item()
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
    return None


def has_usable_card() -> bool:
    """Whether the first visible card works in this process."""
    import torch

    return torch.cuda.is_available() and card_problem(0) is None


def try_cards() -> list[Card]:
    """Each card that torch counts. Another process tries them, since a context holds memory."""
    command = [sys.executable, "-m", "harness.system.cards"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        output = subprocess.check_output(command, env=environment, timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return [Card("all", f"no answer came within {_PATIENCE_SECONDS} s")]
    except subprocess.CalledProcessError as error:
        return [Card("all", f"the process that tried them ended with status {error.returncode}")]
    problems = json.loads(output.splitlines()[-1])
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = visible.split(",") if visible else map(str, range(len(problems)))
    return [Card(name.strip(), problem) for name, problem in zip(ids, problems, strict=False)]


if __name__ == "__main__":
    import torch

    print(json.dumps([card_problem(index) for index in range(torch.cuda.device_count())]))
