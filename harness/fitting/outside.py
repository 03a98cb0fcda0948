"""Tests another tool's lists as any model is tested, as far as they reach."""

from dataclasses import replace

import numpy as np
import torch

from harness.baselines.outside import Lists
from harness.contract import Scorer
from harness.data.dataset import Dataset
from harness.fitting.outcomes import Heartbeat, Training, finish, make_judge
from harness.metrics.evidence import LIST_LENGTH, NO_ITEM, count_shown
from harness.planning.fits import Fit
from harness.protocol.judge import Arrays, Judge, Tested, as_evidence, ignore_progress
from harness.protocol.ranking import RankingJudge
from harness.store.result import FitResult

_OF_TRAINING = ("train_rows", "train_seconds", "validation_seconds", "compiled")


class _ListJudge(RankingJudge):
    """A list says nothing about sampled items, nor about the items after its end."""

    def __init__(self, judge: Judge, lists: Lists) -> None:
        protocol = judge.protocol.model_copy(update={"candidates": "all"})
        super().__init__(judge.split, judge.schema, protocol, judge.streams)
        self.lists = lists

    def test(self, scorer: Scorer, progress: Tested = ignore_progress) -> Arrays:
        arrays, users = super().test(scorer, progress), self.test_exam.users
        lengths, depth = np.diff(self.lists.starts), self.lists.depth
        top = arrays["lists.item"].reshape(-1, LIST_LENGTH)
        top[np.arange(LIST_LENGTH) >= lengths[users, None]] = NO_ITEM
        # An item that is not listed is a miss, however few items its user has left.
        ranks = arrays["evidence.full_rank"]
        ranks[(ranks > lengths[self.tested.user]) & (ranks <= depth)] += min(depth, 1 << 30)
        shown = count_shown(users, top, len(self.schema.items))
        return arrays | shown | as_evidence(depth=np.array([depth]))


def run_outside(fit: Fit, dataset: Dataset, heartbeat: Heartbeat) -> FitResult:
    assert fit.lists
    judge = _ListJudge(make_judge(fit, dataset), fit.lists)
    result = finish(fit, judge, fit.lists, torch.device("cpu"), Training(), heartbeat)
    values = {name: value for name, value in result.values.items() if name not in _OF_TRAINING}
    return replace(result, values=values | {"device": "outside", "hardware": "another tool"})
