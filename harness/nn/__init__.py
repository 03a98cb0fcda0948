"""The batches that a `TorchModel` is fed, and the fast pieces of the built-in ones."""

from harness.nn.batches import Pairs, UserRows
from harness.nn.dropout import Dropout
from harness.nn.linear import Linear
from harness.nn.sequences import Sequences
from harness.nn.softmax import softmax_loss
from harness.nn.sparse import SparseMatrix

__all__ = ["Dropout", "Linear", "Pairs", "Sequences", "SparseMatrix", "UserRows", "softmax_loss"]
