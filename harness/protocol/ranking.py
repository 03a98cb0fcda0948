"""Scores a trained model on one repeat of the ranking task.

Each user has one list: the held-out items, and rivals that all of them share.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harness.contract import Scorer
from harness.data.schema import Interactions
from harness.protocol.judge import Judge, blocks, checked_scores
from harness.protocol.metrics import evidence_for, first_rows, rank_metric
from harness.protocol.untouched import Untouched


class RankingJudge(Judge):
    @cached_property
    def validation_candidates(self) -> np.ndarray:
        """Each user's first held-out item, then the rivals. The test items play no part in them."""
        return self._candidates(self.split.validation, self.split.known, "validation candidates")

    @cached_property
    def test_candidates(self) -> np.ndarray:
        known, test = self.split.known, self.split.test
        if self.split.negatives is not None:
            return np.column_stack([test.item[first_rows(test.user)], self.split.negatives])
        width = len(self.schema.items)
        pairs = [rows.user.astype(np.int64) * width + rows.item for rows in (known, test)]
        touched = Interactions(*np.divmod(np.sort(np.concatenate(pairs), kind="stable"), width))
        return self._candidates(test, touched, "test candidates")

    def _candidates(self, held: Interactions, touched: Interactions, purpose: str) -> np.ndarray:
        untouched, first = Untouched(touched, self.schema), held.take(first_rows(held.user))
        rivals = untouched.sample(first.user, self.protocol.candidates, self.streams.rng(purpose))
        return np.column_stack([first.item, rivals])

    def validate(self, scorer: Scorer) -> float:
        held = self.split.validation
        ranks = _sampled_ranks(scorer, held, self.validation_candidates)
        return float(rank_metric(self.protocol.select, ranks, held.user).mean())

    def test(self, scorer: Scorer) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        test = self.split.test
        evidence = {
            "user": test.user,
            "item": test.item,
            "activity": self.activity[test.user],
            "rank": _sampled_ranks(scorer, test, self.test_candidates),
        }
        if self.protocol.full:
            evidence["full_rank"] = self._full_ranks(scorer)
        metrics = {
            name: float(rank_metric(name, evidence[evidence_for(name)], test.user).mean())
            for name in self.protocol.metrics
        }
        return metrics, evidence

    def _full_ranks(self, scorer: Scorer) -> np.ndarray:
        """Ranks among all the items that the user has not trained or validated on."""
        known = self.split.known
        catalogue = np.arange(len(self.schema.items), dtype=np.int32)[None]
        ranks = []
        for _, users, owner, items in _user_blocks(self.split.test, catalogue.size):
            scores = checked_scores(scorer, users, catalogue)
            rival = torch.ones(scores.shape, dtype=torch.bool, device=scores.device)
            seen = slice(*np.searchsorted(known.user, [users[0], users[-1] + 1]))
            row = np.searchsorted(users, known.user[seen])
            tested = users[row] == known.user[seen]
            rival[row[tested], known.item[seen][tested]] = False
            held = owner, items.astype(np.int64)
            rival[held] = False
            ranks.append(_ranks(scores[held], owner, scores, rival))
        return np.concatenate(ranks)


def _user_blocks(
    held: Interactions, width: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks of users: their place, their numbers, and their held-out rows' owners and items.

    A row's owner is the position of its user in the block.
    """
    starts = first_rows(held.user)
    counts = np.diff(starts, append=len(held))
    for block in blocks(len(starts), width):
        first = starts[block]
        owner = np.repeat(np.arange(len(first)), counts[block])
        yield block, held.user[first], owner, held.item[first[0] : first[0] + len(owner)]


def _sampled_ranks(scorer: Scorer, held: Interactions, candidates: np.ndarray) -> np.ndarray:
    """A copy of a user's first candidate, which pads given rivals, is no rival."""
    ranks = []
    for block, users, owner, items in _user_blocks(held, candidates.shape[1]):
        scores = checked_scores(scorer, users, candidates[block])
        rival = torch.tensor(candidates[block] != candidates[block, :1], device=scores.device)
        own = (
            scores
            if len(owner) == len(users)
            else checked_scores(scorer, users[owner], items[:, None])
        )
        ranks.append(_ranks(own[:, 0], owner, scores, rival))
    return np.concatenate(ranks)


def _ranks(own: Tensor, owner: np.ndarray, scores: Tensor, rival: Tensor) -> np.ndarray:
    """Each held-out item's place in its user's list. A rival with an equal score goes ahead."""
    parts = []
    for block in blocks(len(own), scores.shape[1]):
        rows = block if len(own) == len(scores) else owner[block]  # a slice copies nothing
        parts.append(((scores[rows] >= own[block, None]) & rival[rows]).sum(1, dtype=torch.int32))
    ranks = 1 + torch.cat(parts).cpu().numpy()
    if len(own) > len(scores):  # a user's held-out items also rank among themselves
        best_first = np.lexsort([-own.detach().cpu().double().numpy(), owner])
        ranks[best_first] += np.arange(len(own)) - np.searchsorted(owner, owner)
    return ranks
