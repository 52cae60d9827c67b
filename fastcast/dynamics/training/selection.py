"""Forward selection of groups of weights, from the normal equations alone."""

import numpy as np

from fastcast.support.checks import Array

# A column with less than this share of its square left is a repeat of the chosen ones.
_JITTER = 1e-13


def forward_selection(
    gram: Array, cross: Array, group_of: Array, count: int
) -> tuple[Array, Array]:
    """The groups that in turn most lower a sum of squares, and what each saves.

    Args:
        cross: (weights, targets) products with what is to be explained.
        group_of: Equally large groups numbered from 0, and -1 for weights already in the model.
    """
    n, floor = len(gram), _JITTER * gram.diagonal() + 1e-300
    system = np.hstack([gram + np.diag(floor), cross])

    def eliminate(at: Array) -> None:
        pivot = system[np.ix_(at, at)] + np.diag(floor[at])
        system[...] -= system[:, at] @ np.linalg.solve(pivot, system[at])

    order, given = np.argsort(group_of, kind="stable"), np.count_nonzero(group_of < 0)
    if given:
        eliminate(order[:given])
    members = order[given:].reshape(group_of.max() + 1, -1)
    chosen, savings, jitter = list[int](), [], floor[members][:, None] * np.eye(members.shape[1])
    for _ in range(min(count, len(members))):
        blocks, pulls = system[members[:, :, None], members[:, None]], system[members, n:]
        gains = (pulls * np.linalg.solve(blocks + 10 * jitter, pulls)).sum(axis=(1, 2))
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains)))
        savings.append(gains[chosen[-1]])
        eliminate(members[chosen[-1]])
    return np.array(chosen, np.int64), np.array(savings)
