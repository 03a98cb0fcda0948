"""The loss of each example in one fit's batch.

An example is a pair with its target or, for a loss over lists, a user's item with its negatives.
"""

from collections.abc import Callable, Mapping, Sequence

from torch import Tensor
from torch.nn.functional import softplus

from harness.contract import StackedModel
from harness.engine.dropout import KeyedDropout
from harness.engine.layout import Layout


def _bpr(logits: Tensor, _: Tensor) -> Tensor:
    # The gradient of a split is formed once. That of slices would be in every loop that reads it.
    positive, negatives = logits.split([1, len(logits) - 1])
    return softplus(negatives - positive).mean(0)


# Of logits (examples,), or (1 + negatives, examples) with the positives first.
_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "squared_error": lambda logits, target: (logits - target).square(),
    "bce": lambda logits, target: softplus(logits) - target * logits,
    "bpr": _bpr,
    "sampled_softmax": lambda logits, _: logits.logsumexp(0) - logits[0],
}


def make_losses(
    layout: Layout, penalised: bool, dropout: type[KeyedDropout] = KeyedDropout
) -> Callable[..., Tensor]:
    def losses(
        dense: Tensor,
        pooled: Sequence[Tensor],
        texts: Sequence[Tensor],
        own: Mapping[str, Tensor],
        l2: Tensor,
        key: Tensor,
        target: Tensor,
    ) -> Tensor:
        users, items = layout.name_rows(pooled, texts)

        def logits(model: StackedModel) -> Tensor:
            if layout.list_length == 1:
                return model(users, items)
            lists = model.encode_item(items).unflatten(0, (layout.list_length, -1))
            return model.score(model.encode_user(users)[None], lists)

        with dropout(key, layout.dropping):
            found = _LOSSES[layout.loss](layout.call(dense, own, logits, training=True), target)
        if not penalised:
            return found
        lengths = [part.square().sum((0, 2)) for part in pooled]
        return found + l2 * sum(
            x if len(x) == len(target) else x.view(-1, len(target)).sum(0) for x in lengths
        )

    return losses
