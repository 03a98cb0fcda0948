"""A pass of stochastic gradient descent for SVD and SVD++, one user after another.

In SVD++ each rating moves the implicit vector y of every item that its user has rated. All n of
them take the same step, y ← decay × y + rate × error × q / √n. So their scaled sum z = Σy / √n
takes the step z ← decay × z + rate × error × q, and is all that the user's next rating reads. The
vectors themselves follow once the user is done, which makes a rating cost dim and not n × dim.
"""

from typing import NamedTuple

import numpy as np

from harness.kernels.jit import jit


class Weights(NamedTuple):
    user_bias: np.ndarray
    item_bias: np.ndarray
    users: np.ndarray
    items: np.ndarray
    implicit: np.ndarray  # a second vector for each item, or no rows at all for SVD


@jit(fastmath={"reassoc", "contract"})
def descend(
    weights: Weights,
    starts: np.ndarray,
    rated: np.ndarray,
    targets: np.ndarray,
    rate: float,
    penalty: float,
) -> None:
    """User u has the rows from `starts[u]` on, of the items `rated` and their centred `targets`."""
    user_bias, item_bias, users, items, implicit = weights
    dim, decay, is_plus = users.shape[1], 1 - rate * penalty, len(implicit) > 0
    z, before = np.zeros(dim), np.zeros(dim)
    for user in range(len(users)):
        first, end = starts[user], starts[user + 1]
        scale = 1 / np.sqrt(end - first)
        if is_plus:
            z[:] = 0
            for item in rated[first:end]:
                for k in range(dim):
                    z[k] += scale * implicit[item, k]
            before[:] = z
        for row in range(first, end):
            item = rated[row]
            error = targets[row] - user_bias[user] - item_bias[item]
            for k in range(dim):
                error -= items[item, k] * (users[user, k] + z[k])
            step = rate * error
            user_bias[user] = decay * user_bias[user] + step
            item_bias[item] = decay * item_bias[item] + step
            for k in range(dim):
                p, q = users[user, k], items[item, k]
                users[user, k] = decay * p + step * q
                items[item, k] = decay * q + step * (p + z[k])
                z[k] = decay * z[k] + is_plus * step * q
        if is_plus:
            left = decay ** (end - first)
            for item in rated[first:end]:
                for k in range(dim):
                    implicit[item, k] = left * implicit[item, k] + scale * (z[k] - left * before[k])
