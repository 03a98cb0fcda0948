"""Item-based nearest neighbours: an item's score is its summed similarity to the user's items."""

import numpy as np
from scipy.sparse import csr_array

from harness.baselines.item_to_item import ItemToItem
from harness.baselines.knn import SPACE, KNNParams, similarities, squared_lengths, weighted
from harness.kernels.sparse import top_of_rows, transposed


class ItemKNN(ItemToItem):
    Params = KNNParams
    space = SPACE

    def columns(self, seen: csr_array, rng: np.random.Generator) -> csr_array:
        by_user = weighted(seen, seen.sum(0), self.params.weighting)
        by_item, own = transposed(by_user), np.arange(seen.shape[1])
        blocks = similarities(self.params, by_item, by_user, squared_lengths(by_item), own)
        return top_of_rows(blocks, self.params.neighbours, rng)
