"""Bayesian personalised ranking (Rendle et al., 2009): `mf` with a pairwise loss."""

from typing import Literal

from pydantic import PositiveInt

from harness.baselines.mf import MF
from harness.models.layers import EmbeddingParams


class BPR(MF):
    class Params(EmbeddingParams):
        loss: Literal["bce", "bpr", "sampled_softmax"] = "bpr"
        negatives: PositiveInt = 1
