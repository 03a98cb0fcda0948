"""Scores a trained model on one repeat of the ranking task."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harness.config.sweep import Protocol
from harness.contract import Scorer
from harness.data.schema import Interactions, Schema
from harness.errors import FitError
from harness.protocol.metrics import evidence_for, rank_metric
from harness.protocol.splits import Split
from harness.protocol.streams import Streams
from harness.protocol.untouched import Untouched

_PAIRS_AT_ONCE = 1 << 22


class RankingJudge:
    def __init__(self, split: Split, schema: Schema, protocol: Protocol, streams: Streams) -> None:
        self.split, self.schema, self.protocol, self.streams = split, schema, protocol, streams

    @cached_property
    def validation_candidates(self) -> np.ndarray:
        """Each user's held-out item, then its rivals. The test items play no part in them."""
        return self._candidates(self.split.validation, self.split.known, "validation candidates")

    @cached_property
    def test_candidates(self) -> np.ndarray:
        known, test = self.split.known, self.split.test
        width = len(self.schema.items)
        pairs = [rows.user.astype(np.int64) * width + rows.item for rows in (known, test)]
        touched = Interactions(*np.divmod(np.sort(np.concatenate(pairs), kind="stable"), width))
        return self._candidates(test, touched, "test candidates")

    def _candidates(self, held: Interactions, touched: Interactions, purpose: str) -> np.ndarray:
        untouched = Untouched(touched, self.schema)
        rivals = untouched.sample(held.user, self.protocol.candidates, self.streams.rng(purpose))
        return np.column_stack([held.item, rivals])

    def validate(self, scorer: Scorer) -> float:
        """The selection metric on validation data."""
        ranks = _sampled_ranks(scorer, self.split.validation.user, self.validation_candidates)
        return float(rank_metric(self.protocol.select, ranks).mean())

    def test(self, scorer: Scorer) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The test metrics, and the per-user evidence that they are the means of."""
        test = self.split.test
        evidence = {
            "user": test.user,
            "item": test.item,
            "activity": np.bincount(self.split.known.user)[test.user].astype(np.int32),
            "rank": _sampled_ranks(scorer, test.user, self.test_candidates),
        }
        if self.protocol.full:
            evidence["full_rank"] = self._full_ranks(scorer)
        metrics = {
            name: float(rank_metric(name, evidence[evidence_for(name)]).mean())
            for name in self.protocol.metrics
        }
        return metrics, evidence

    def _full_ranks(self, scorer: Scorer) -> np.ndarray:
        """Ranks among all the items that the user has not trained or validated on."""
        known, test = self.split.known, self.split.test
        catalogue = np.arange(len(self.schema.items), dtype=np.int32)[None]
        ranks = []
        for block in _blocks(len(test), catalogue.size):
            users = test.user[block]
            scores = _score(scorer, users, catalogue)
            held = torch.tensor(test.item[block, None], dtype=torch.int64, device=scores.device)
            ahead = scores >= scores.gather(1, held)
            seen = slice(*np.searchsorted(known.user, [users[0], users[-1] + 1]))
            row = np.searchsorted(users, known.user[seen])
            tested = users[row] == known.user[seen]
            ahead[row[tested], known.item[seen][tested]] = False
            ranks.append(ahead.sum(1, dtype=torch.int32))
        return torch.cat(ranks).cpu().numpy()


def _blocks(users: int, items: int) -> Iterator[slice]:
    step = max(1, _PAIRS_AT_ONCE // items)
    return (slice(start, start + step) for start in range(0, users, step))


def _score(scorer: Scorer, users: np.ndarray, items: np.ndarray) -> Tensor:
    scores = torch.as_tensor(scorer.score(users[:, None], items))
    if scores.max().isnan():  # max passes any NaN on
        raise FitError("the model scored NaN. If its training diverged, lower lr")
    return scores.expand(len(users), items.shape[1])


def _sampled_ranks(scorer: Scorer, users: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The first candidate's rank. It counts itself, and an equal score counts against it."""
    ranks = []
    for block in _blocks(*candidates.shape):
        scores = _score(scorer, users[block], candidates[block])
        ranks.append((scores >= scores[:, :1]).sum(1, dtype=torch.int32))
    return torch.cat(ranks).cpu().numpy()
