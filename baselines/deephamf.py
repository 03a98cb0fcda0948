"""DeepHAMF (Li, Su and Wu, 2023), reconstructed from its abstract."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from harness.contract import MiniBatchParams, Range
from harness.data.schema import Schema
from harness.models.layers import (
    AttentionWeights,
    IdModel,
    Projection,
    ReluLayers,
    TowerShape,
    join,
    linear,
)


class DeepHAMFParams(TowerShape, MiniBatchParams):
    dim: PositiveInt = 32
    depth: PositiveInt = 2
    attention_dim: PositiveInt = 16
    l2: NonNegativeFloat = 0.2
    init_std: PositiveFloat = 0.03


class Level(nn.Module):
    """p ⊙ q and an MLP of [p; q], each times its attention weight: (..., 2 · dim)."""

    def __init__(self, params: DeepHAMFParams) -> None:
        super().__init__()
        self.hidden = ReluLayers([2 * params.dim, *params.widths], params.init_std)
        self.to_dim = linear(params.widths[-1], params.dim, params.init_std)
        self.weigh = AttentionWeights(params.dim, params.attention_dim, params.init_std)

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        options = torch.stack([p * q, self.to_dim(self.hidden(join(p, q)))])
        return join(*(self.weigh(options).unsqueeze(-1) * options))


class DeepHAMF(IdModel):
    Params = DeepHAMFParams
    l2_delay = 1  # in the first epoch, a penalty can pull the small embeddings to 0 for good
    space = {"lr": Range(low=2e-4, high=1.5e-3, log=True), "l2": Range(low=0.01, high=1, log=True)}
    task = "rating"
    reconstruction = True
    cost = 1.4

    def __init__(self, params: DeepHAMFParams, schema: Schema) -> None:
        super().__init__(params, schema)
        dim, std = params.dim, params.init_std
        self.query, self.key, self.value = (linear(dim, dim, std, bias=False) for _ in range(3))
        self.plain, self.attended = Level(params), Level(params)
        self.squeeze, self.expand = linear(4 * dim, dim, std), linear(dim, 4 * dim, std)
        self.output = Projection(4 * dim, std)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        # Self-attention over two tokens, where the softmax is a sigmoid of the scores' difference.
        keys, (of_user, of_item) = self.key(user - item), map(self.value, (user, item))
        shares = [
            ((self.query(x) * keys).sum(-1, keepdim=True) / x.shape[-1] ** 0.5).sigmoid()
            for x in (user, item)
        ]
        p, q = (share * of_user + (1 - share) * of_item for share in shares)
        four = join(self.plain(user, item), self.attended(p, q))
        return self.output(four + self.expand(self.squeeze(four).relu()))  # the residual block
