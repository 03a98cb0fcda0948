"""AIMF: attention interaction matrix factorisation, and its ablations.

As printed, the model adds each training rating to its own prediction (Eq. 26), so it learns to
copy, and predicts near zero for unseen cells. The `masked` preset hides the ratings that it takes
the loss on. The `literal` preset is the paper's, whose learning rate of 0.5 learns little.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from harness.contract import Params, PlainModel, Range, Selection, Space, Validate
from harness.data.schema import Interactions, Schema
from harness.kernels.aimf_fused import WIDEST, Sparse, dot_cells, or_with_torch
from harness.kernels.replay import Replay
from harness.models.aimf_layers import HEADS, SlideAttention, UserAttention
from harness.models.layers import ReluLayers, linear
from harness.models.nmf import factorise
from harness.nn import Linear
from harness.protocol.stopping import Stopper

LEARNING_RATES = {"masked": 0.003, "literal": 0.5}
VALIDATE_EVERY = 10  # steps
_MLP_STD = 0.1  # the paper's variance of 0.01


class AIMFParams(Params):
    preset: Literal["masked", "literal"] = "masked"
    dim: PositiveInt = 5
    hidden: Annotated[list[PositiveInt], Field(min_length=1)] = [150, 100, 10]
    slide: Literal["equation", "algorithm"] = "equation"
    steps: PositiveInt = 2000
    stall: PositiveInt = 300  # steps without a better validation score
    learning_rate: PositiveFloat = LEARNING_RATES["masked"]
    mask: Annotated[float, Field(gt=0, lt=1)] = 0.2
    nmf_iterations: PositiveInt = 100
    mlp: bool = True
    self_attention: bool = True
    slide_attention: bool = True

    @model_validator(mode="before")
    @classmethod
    def _rate_of_the_preset(cls, data: dict[str, Any]) -> dict[str, Any]:
        preset = str(data.get("preset", cls.model_fields["preset"].default))
        return {"learning_rate": LEARNING_RATES.get(preset, 1), **data}


class Network(nn.Module):
    def __init__(self, params: AIMFParams, p: Tensor, q: Tensor) -> None:
        super().__init__()
        dim, sizes = params.dim, [params.dim, *params.hidden]
        self.p, self.q = nn.Parameter(p), nn.Parameter(q)
        self.user_mlp, self.item_mlp = (  # Eq. 4–8
            nn.Sequential(ReluLayers(sizes, _MLP_STD, Linear), linear(sizes[-1], dim, _MLP_STD))
            if params.mlp
            else nn.Identity()
            for _ in range(2)
        )
        self.slide = SlideAttention(dim, params.slide) if params.slide_attention else None
        self.among_users = UserAttention(len(q), dim) if params.self_attention else None
        self.activation = nn.PReLU(init=0.25)

    def forward(self, ratings: Sparse, users: Tensor, items: Tensor, own: Tensor) -> Tensor:
        """The prediction's cells (users, items), where the scaled ratings (M, N) have `own`."""
        left, right = self.user_mlp(self.p), self.item_mlp(self.q)
        if self.slide:
            left, right = self.slide(left, right)
        fused = dot_cells(left, right, users, items)
        if self.among_users:
            fused = fused + self.among_users(ratings, users, items, own)  # Eq. 27
        return self.activation(fused)  # Eq. 29

    def penalty(self) -> Tensor:
        return self.p.norm() / len(self.p) + self.q.norm() / len(self.q)  # Eq. 30


def draw_hidden(count: int, share: float, generator: torch.Generator) -> Tensor:
    """Which of `count` cells a step hides: each by the chance `share`, and at least one."""
    lots = torch.rand(count, generator=generator, device=generator.device)
    return lots <= lots.min().clamp(min=share)


def listed(hidden: Tensor, share: float, padded: bool) -> tuple[Tensor, Tensor]:
    """The places of the hidden cells, and their weights in the loss.

    A `padded` list has a fixed length, and ends in the last cell with a weight of 0. A draw
    overflows it less than once in 10¹³, and the loss then leaves the excess out.
    """
    if not padded:
        places = hidden.nonzero()[:, 0]
        return places, torch.ones_like(places) / len(places)
    mean = len(hidden) * share
    ranks = torch.arange(min(len(hidden), int(mean + 8 * mean**0.5) + 20), device=hidden.device)
    places = torch.searchsorted(hidden.cumsum(0), ranks, right=True)
    real = places < len(hidden)
    return places.clamp(max=len(hidden) - 1), real / real.sum()


class AIMF(PlainModel):
    Params: ClassVar[type[AIMFParams]] = AIMFParams
    space: ClassVar[Space] = {
        "dim": [5, 10, 20],
        "learning_rate": Range(low=5e-4, high=0.03, log=True),
        "mask": Range(low=0.05, high=0.5),
    }
    task = "rating"
    uses_gpu = True

    @classmethod
    def passes(cls, params: AIMFParams) -> int:
        return params.steps

    @classmethod
    def memory(cls, params: AIMFParams, schema: Schema, interactions: int) -> float:
        users, items = len(schema.users), len(schema.items)
        layers = 3 * (users + items) * sum(params.hidden)
        copies = 16 if HEADS * params.dim > WIDEST["product"] else 2  # of a cell's vector
        return 4 * (users * items + layers + interactions * (30 + copies * params.dim))

    @classmethod
    def row_cost(cls, params: AIMFParams, schema: Schema, interactions: int) -> float:
        users, items = len(schema.users), len(schema.items)
        dense = params.self_attention * params.dim * users * (2.2e-4 * users + 4e-5 * items)
        dense += params.slide_attention * (params.slide == "algorithm") * 0.004 * users * items
        return 0.02 + (dense + 1.5 * params.mlp * (users + items)) / interactions

    def _start(self, train: Interactions) -> None:
        """Set up the scaled ratings and the network."""
        device, params = self.context.device, self.params
        # Into (0, 1], with 0 for unrated (Eq. 1). A scale that reaches 0 is spread as stars are.
        low, high = float(train.ratings.min()), float(train.ratings.max())
        self.zero = 0 if low > 0 else low - ((high - low) / 4 or 1)
        self.span = high - self.zero
        users, items = (torch.tensor(x, device=device).long() for x in (train.user, train.item))
        scaled = (torch.tensor(train.ratings, device=device) - self.zero) / self.span
        shape = len(self.schema.users), len(self.schema.items)
        self.ratings = Sparse.of(users, items, scaled, shape)

        with torch.random.fork_rng(devices=[]):
            generator = torch.default_generator.manual_seed(self.context.seed)
            masked = params.preset == "masked"
            p, q = factorise(self.ratings, params.dim, params.nmf_iterations, masked, generator)
            self.network = Network(params, p, q).to(device)

    def _train(self, train: Interactions) -> Iterator[tuple[int, Tensor]]:
        """Full-batch Adam. Every few steps, yields the step and a tensor that holds its loss."""
        self._start(train)
        params, network, ratings = self.params, self.network, self.ratings
        users, items, targets = ratings.rows, ratings.columns, ratings.values
        device, last_loss = targets.device, targets.new_zeros(())
        optimiser = torch.optim.Adam(
            network.parameters(), params.learning_rate, fused=True, capturable=targets.is_cuda
        )
        generator = torch.Generator(device).manual_seed(self.context.seed + 1)

        def descend(loss: Tensor) -> None:
            optimiser.zero_grad()
            (loss + network.penalty()).backward()
            optimiser.step()
            last_loss.copy_(loss.detach())

        def literal_step() -> None:
            descend((network(ratings, users, items, targets) - targets).square().mean())

        def masked_step() -> None:
            hidden = draw_hidden(len(users), params.mask, generator)
            chosen, weights = listed(hidden, params.mask, padded=targets.is_cuda)
            visible = replace(ratings, values=targets * ~hidden)
            *cells, wanted = (
                x.index_select(0, chosen) for x in (users, items, visible.values, targets)
            )
            descend(((network(visible, *cells) - wanted).square() * weights).sum())

        masked = params.preset == "masked"
        take_step = Replay(masked_step if masked else literal_step, device, [generator])
        for step in range(1, params.steps + 1):
            take_step()
            if step % VALIDATE_EVERY == 0 or step == params.steps:
                self.context.progress(step)
                yield step, last_loss

    @or_with_torch
    def select(self, train: Interactions, validate: Validate) -> Selection:
        stopper = Stopper(self.params.steps, self.params.stall)
        for step, loss in self._train(train):
            stopper.record(step, loss.item(), validate(self))
            if stopper.done:
                break
        curve: dict[str, list[Any]] = {"step": stopper.steps, **stopper.curve}
        best = stopper.best_step
        return Selection({"steps": best}, stopper.best_score, step, curve, best, stopper.hit_cap)

    @or_with_torch
    def fit(self, train: Interactions) -> None:
        for _ in self._train(train):
            pass

    @or_with_torch
    @torch.no_grad()
    def score(self, users: np.ndarray, items: np.ndarray) -> Tensor:
        pairs = np.stack(np.broadcast_arrays(users, items))
        cells = torch.tensor(pairs, device=self.context.device)
        flat = cells.long().flatten(1)
        scaled = self.network(self.ratings, *flat, self.ratings.at(*flat))
        return (scaled * self.span + self.zero).view(cells.shape[1:])

    def fitted_state(self) -> dict[str, Any]:
        return dict(self.network.state_dict())

    def restore_state(self, train: Interactions, state: dict[str, Any]) -> None:
        self.params = self.params.model_copy(update={"nmf_iterations": 1})  # `state` has p and q
        self._start(train)
        self.network.load_state_dict(state)

    def parameter_count(self) -> int:
        return sum(weights.numel() for weights in self.network.parameters())


class AIMFLiteral(AIMF):
    # It hides nothing, so it has no use for `mask`. Below these rates it learns to copy, and above
    # them it often learns nothing.
    space = {"dim": [5, 10, 20], "learning_rate": Range(low=0.015, high=0.25, log=True)}

    class Params(AIMFParams):
        preset: Literal["masked", "literal"] = "literal"


class AIMFSS(AIMF):
    class Params(AIMFParams):
        mlp: bool = False


class AIMFSM(AIMF):
    class Params(AIMFParams):
        self_attention: bool = False


class AIMFMS(AIMF):
    class Params(AIMFParams):
        slide_attention: bool = False
