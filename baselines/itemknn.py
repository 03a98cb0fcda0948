"""Item-based nearest neighbours: an item's score is its summed similarity to the user's items."""

import numpy as np
from scipy.sparse import csr_array

from harness.baselines.item_to_item import ItemToItem
from harness.baselines.knn import SPACE, KNNParams, similarities, weights
from harness.kernels.cooccurrence import cooccurrences
from harness.kernels.sparse import top_of_rows


class ItemKNN(ItemToItem):
    Params = KNNParams
    space = SPACE

    def columns(self, seen: csr_array, rng: np.random.Generator) -> csr_array:
        idf, tf = weights(seen, seen.sum(0), self.params.weighting)
        squares = (idf**2 @ seen * tf**2).astype(np.float32)
        blocks = similarities(self.params, cooccurrences(seen, idf**2, tf, tf), squares, squares)
        return top_of_rows(blocks, self.params.neighbours, rng)
