"""EASE's XᵀX, and its fit on a GPU. Its equations are checked in test_equations.py."""

import numpy as np
import torch
from scipy.sparse import csr_array

from harness.baselines import ease
from harness.contract import Context
from tests.builders import CPU, synthetic
from tests.test_adam import needs_gpu


def test_the_gram_matrix_is_exact_in_blocks(monkeypatch):
    monkeypatch.setattr(ease, "_CELLS_AT_ONCE", 30)
    x = (np.random.default_rng(0).random((9, 7)) < 0.4).astype(np.float32)
    x[-1], x[:, -1] = 0, 0
    np.testing.assert_array_equal(ease._gram(csr_array(x), CPU), x.T @ x)


@needs_gpu
def test_the_gpu_agrees_with_the_cpu():
    data, scores = synthetic(), []
    for device in (CPU, torch.device("cuda")):
        model = ease.EASE(ease.EASEParams(penalty=10), data.schema, Context(device=device))
        model.fit(data.interactions)
        scores.append(model.score(np.arange(60)[:, None], np.arange(50)[None]).cpu())
    torch.testing.assert_close(*scores, rtol=0, atol=1e-4)
