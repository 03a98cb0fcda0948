"""Scores a trained model on one repeat of the ranking task."""

from functools import cached_property

import numpy as np
import torch

from harness.contract import Scorer
from harness.data.schema import Interactions
from harness.protocol.judge import Judge, blocks, checked_scores
from harness.protocol.metrics import evidence_for, rank_metric
from harness.protocol.untouched import Untouched


class RankingJudge(Judge):
    @cached_property
    def validation_candidates(self) -> np.ndarray:
        """Each user's held-out item, then its rivals. The test items play no part in them."""
        return self._candidates(self.split.validation, self.split.known, "validation candidates")

    @cached_property
    def test_candidates(self) -> np.ndarray:
        known, test = self.split.known, self.split.test
        if self.split.negatives is not None:
            return np.column_stack([test.item, self.split.negatives])
        width = len(self.schema.items)
        pairs = [rows.user.astype(np.int64) * width + rows.item for rows in (known, test)]
        touched = Interactions(*np.divmod(np.sort(np.concatenate(pairs), kind="stable"), width))
        return self._candidates(test, touched, "test candidates")

    def _candidates(self, held: Interactions, touched: Interactions, purpose: str) -> np.ndarray:
        untouched = Untouched(touched, self.schema)
        rivals = untouched.sample(held.user, self.protocol.candidates, self.streams.rng(purpose))
        return np.column_stack([held.item, rivals])

    def validate(self, scorer: Scorer) -> float:
        ranks = _sampled_ranks(scorer, self.split.validation.user, self.validation_candidates)
        return float(rank_metric(self.protocol.select, ranks).mean())

    def test(self, scorer: Scorer) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        test = self.split.test
        evidence = {
            "user": test.user,
            "item": test.item,
            "activity": self.activity[test.user],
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
        for block in blocks(len(test), catalogue.size):
            users = test.user[block]
            scores = checked_scores(scorer, users, catalogue)
            held = torch.tensor(test.item[block, None], dtype=torch.int64, device=scores.device)
            ahead = scores >= scores.gather(1, held)
            seen = slice(*np.searchsorted(known.user, [users[0], users[-1] + 1]))
            row = np.searchsorted(users, known.user[seen])
            tested = users[row] == known.user[seen]
            ahead[row[tested], known.item[seen][tested]] = False
            ranks.append(ahead.sum(1, dtype=torch.int32))
        return torch.cat(ranks).cpu().numpy()


def _sampled_ranks(scorer: Scorer, users: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The first candidate's rank. An equal score counts against it, but copies of it do not."""
    ranks = []
    for block in blocks(*candidates.shape):
        scores = checked_scores(scorer, users[block], candidates[block])
        rival = torch.tensor(candidates[block] != candidates[block, :1], device=scores.device)
        ranks.append(1 + ((scores >= scores[:, :1]) & rival).sum(1, dtype=torch.int32))
    return torch.cat(ranks).cpu().numpy()
