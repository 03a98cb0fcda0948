"""Gibbs sampling of a factorisation machine whose features come in blocks (Rendle, 2013).

A block holds the features of one kind of entity, such as the users, and a training row has one
entity of each block. A weight's posterior needs only a few sums over each entity's rows. So a sweep
costs rows + entries of the blocks, however many rows share those entries.

The weights are (1 + dim, features): the linear ones, then each factor's.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, hstack

from harness.kernels.jit import inline, jit
from harness.kernels.pairs import paired_products
from harness.kernels.sparse import Parts, parts, transposed

_INITIAL_STD = 0.1
_BURN_IN = 5


class Block(NamedTuple):
    groups: list[csr_array]  # each has a row for every entity, and a prior of its own
    entities: np.ndarray  # of the training rows


class Sample(NamedTuple):
    """One machine, by the entities of all the blocks in turn."""

    intercept: float
    biases: np.ndarray  # all the terms within an entity's own features
    vectors: np.ndarray  # (entities, dim)


# The columns of an entity's sums. With e a row's error, and o the other blocks' part of the factor:
# Σ1, Σo, Σo², Σe, Σeo, then the entity's own part, and the changes to that and to its bias.
_N, _O, _OO, _E, _EO, _OWN, _MOVED, _BIAS = range(8)


@inline
def _draw(
    features: Parts, feature: int, paired: bool, old: float, prior: np.ndarray, sums: np.ndarray
) -> float:
    """A weight from its posterior. `prior` is a mean, a precision over the noise's, and a draw.

    A row's prediction has the slope x (o + rest) in it, where `rest` is the part of the factor
    from the entity's other features.
    """
    starts, entities, values = features
    curvature = gradient = 0.0
    for n in range(starts[feature], starts[feature + 1]):
        e, x = entities[n], values[n]
        rest = (sums[e, _OWN] - x * old) * paired
        curvature += x * x * (sums[e, _OO] + rest * (2 * sums[e, _O] + rest * sums[e, _N]))
        gradient += x * (sums[e, _EO] + rest * sums[e, _E])
    precision = curvature + prior[1]
    step = (prior[1] * (prior[0] - old) - gradient) / precision + prior[2] / np.sqrt(precision)
    for n in range(starts[feature], starts[feature + 1]):
        e, x = entities[n], values[n]
        rest, move = (sums[e, _OWN] - x * old) * paired, step * x
        sums[e, _E] += move * (sums[e, _O] + rest * sums[e, _N])
        sums[e, _EO] += move * (sums[e, _OO] + rest * sums[e, _O])
        sums[e, _OWN] += move
        sums[e, _MOVED] += move
        sums[e, _BIAS] += move * rest
    return old + step


@jit(fastmath={"contract"})
def _sweep(
    features: Parts,
    cuts: np.ndarray,
    rows: np.ndarray,
    paired: bool,
    priors: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Draws one factor's weights, or the linear ones, which are a factor whose o is always 1."""
    others = np.ones(len(errors))
    for block in range(len(rows)):
        if paired:
            others[:] = 0
            for other in range(len(rows)):
                for row in range(len(errors) if other != block else 0):
                    others[row] += sums[rows[other, row], _OWN]
        for row in range(len(errors)):
            e, o, error = rows[block, row], others[row], errors[row]
            sums[e, _N] += 1
            sums[e, _O] += o
            sums[e, _OO] += o * o
            sums[e, _E] += error
            sums[e, _EO] += error * o
        for n in range(cuts[block], cuts[block + 1]):
            weights[n] = _draw(features, n, paired, weights[n], priors[n], sums)
        for row in range(len(errors)):
            e = rows[block, row]
            errors[row] += sums[e, _MOVED] * others[row] + sums[e, _BIAS]


def _draw_prior(
    weights: np.ndarray, sizes: np.ndarray, means: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean and precision, under N(0, 1 / precision) and Gamma(½, ½)."""
    firsts = sizes.cumsum() - sizes
    squares = np.add.reduceat((weights - means.repeat(sizes)) ** 2, firsts) + means**2
    precisions = rng.gamma((2 + sizes) / 2, 2 / (1 + squares))
    centres = np.add.reduceat(weights, firsts) / (1 + sizes)
    return rng.normal(centres, (precisions * (1 + sizes)) ** -0.5), precisions


def gibbs_samples(
    blocks: Sequence[Block], targets: np.ndarray, dim: int, rng: np.random.Generator
) -> Iterator[Sample]:
    """An endless chain. The priors suit targets with a mean of 0 and a variance of 1."""
    tables = [hstack(block.groups) for block in blocks]
    firsts, cuts = np.cumsum([(0, 0), *(table.shape for table in tables)], axis=0).T.copy()
    rows = np.array([b.entities + n for b, n in zip(blocks, firsts, strict=False)], np.uint32)
    sizes = np.array([group.shape[1] for block in blocks for group in block.groups])
    x = csr_array(block_diag(tables), dtype=np.float32)
    features = parts(transposed(x))

    weights = rng.normal(0, _INITIAL_STD, (1 + dim, x.shape[1]))
    means, intercept, totals = np.zeros((1 + dim, len(sizes))), 0.0, (x @ weights.T).T.copy()
    within = ((totals[1:] ** 2).sum(0) - x.astype(float).power(2) @ (weights[1:] ** 2).sum(0)) / 2
    errors = (totals[0] + within)[rows].sum(0) - targets
    for a, b in combinations(rows, 2):
        errors += paired_products(totals[1:].T, a, totals[1:].T, b)

    while True:
        noise = rng.gamma((1 + len(errors)) / 2, 2 / (1 + errors @ errors))  # its precision
        precision = 1 + noise * len(errors)
        step = rng.normal(-(noise * errors.sum() + intercept) / precision, precision**-0.5)
        intercept, errors = intercept + step, errors + step
        for factor, own in enumerate(weights):
            means[factor], precisions = _draw_prior(own, sizes, means[factor], rng)
            prior = np.column_stack([means[factor], precisions / noise]).repeat(sizes, axis=0)
            priors = np.column_stack([prior, rng.normal(0, noise**-0.5, len(own))])
            sums = np.zeros((x.shape[0], 8))
            sums[:, _OWN] = totals[factor]
            _sweep(features, cuts, rows, factor > 0, priors, own, sums, errors)
            totals[factor], within = sums[:, _OWN], within + sums[:, _BIAS]
        yield Sample(intercept, totals[0] + within, totals[1:].T.copy())


def averaged(chain: Iterator[Sample], length: int, progress: Callable[[int], None]) -> Sample:
    """A machine that predicts the mean of the samples after the burn-in, up to `length` in all.

    Its vectors are the samples' side by side, so that a product of two sums over the samples.
    """
    kept, first = max(1, length - _BURN_IN), next(chain)
    size, dim = first.vectors.shape
    intercept, biases, vectors = 0.0, np.zeros(size), np.empty((size, kept, dim), np.float32)
    for done in range(length):
        sample = next(chain) if done else first
        if (place := done + kept - length) >= 0:
            intercept, biases = intercept + float(sample.intercept), biases + sample.biases
            vectors[:, place] = sample.vectors / kept**0.5
        progress(done + 1)
    return Sample(intercept / kept, biases / kept, vectors.reshape(size, -1))
