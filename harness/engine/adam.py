"""Adam that costs only the rows in a batch, and still follows dense Adam.

A row's state is (weights, m, v), and the step `s` at which it was last written. While the row is
idle its moments only decay, so by step t dense Adam has moved it by

    lr · m / (√v + ε_s) · (C[s] − ρ^(t−s) · C[t])

where ρ = β1/√β2, C[s] = Σ_{j≥1} rate_{s+j} ρ^j, rate_t = √(1−β2^t)/(1−β1^t) and ε_s = ε·√(1−β2^s).
That is exact as ε → 0. These functions are the definition, which each device's `rows.py` fuses.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

HORIZON = 40_000
"""From this step on, β2^t is below float64's rounding and the schedule is constant."""

RATE, EPS, CARRY, RHO_POWER, BETA1_POWER, BETA2_POWER = range(6)


@cache
def make_schedule(epsilon: float) -> np.ndarray:
    """A row per step (or number of idle steps), with the six columns named above."""
    t = np.arange(HORIZON + 1.0)
    rho = BETA1 / BETA2**0.5
    root = np.sqrt(1 - BETA2 ** t.clip(1))  # step 0 has no moments, but must not divide 0 by 0
    rate = root / (1 - BETA1 ** t.clip(1))
    carry = np.full_like(t, rho / (1 - rho))
    for s in reversed(range(HORIZON)):
        carry[s] = rho * (rate[s + 1] + carry[s + 1])
    return np.column_stack([rate, epsilon * root, carry, rho**t, BETA1**t, BETA2**t])


def _at(schedule: Tensor, steps: Tensor) -> tuple[Tensor, ...]:
    """The schedule's columns at `steps` (...), each (..., 1)."""
    return schedule[steps.clamp(max=HORIZON)].split(1, dim=-1)


def catch_up(state: Tensor, last: Tensor, now: Tensor, lr: Tensor, schedule: Tensor) -> Tensor:
    """Rows (..., 3, width), written at steps `last` (...), as they stand after step `now` (1,)."""
    weights, m, v = state.unbind(-2)
    then, idle = _at(schedule, last), _at(schedule, now - last)
    travel = lr * (then[CARRY] - idle[RHO_POWER] * _at(schedule, now)[CARRY])
    weights = weights - travel * m / (v.sqrt() + then[EPS])
    return torch.stack([weights, m * idle[BETA1_POWER], v * idle[BETA2_POWER]], dim=-2)


def advance(state: Tensor, gradient: Tensor, now: Tensor, lr: Tensor, schedule: Tensor) -> Tensor:
    """Rows (..., 3, width) that stand after step `now`, taken through the next step."""
    weights, m, v = state.unbind(-2)
    step = _at(schedule, now + 1)
    m = BETA1 * m + (1 - BETA1) * gradient
    v = BETA2 * v + (1 - BETA2) * gradient * gradient
    return torch.stack([weights - lr * step[RATE] * m / (v.sqrt() + step[EPS]), m, v], dim=-2)
