"""Exact inference on a tree, whatever its nodes' states are."""

from collections.abc import Callable, Sequence

import numpy as np

Message = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a child and its scores: for each state of its parent, the best score less the link's cost, and the child's flat
state that gives it."""


def rooted(edges: Sequence[Sequence[int]], count: int, root: int = 0) -> list[int]:
    """Each node's parent, and -1 for the root, in the tree that has these edges."""
    parents, reached = [-1] * count, [root]
    for node in reached:
        for a, b in edges:
            other = b if a == node else a if b == node else root
            if other not in reached:
                parents[other] = node
                reached.append(other)
    return parents


class MaxSum:
    """`best` holds, for each state of the root, the highest total score of the whole tree."""

    def __init__(self, parents: Sequence[int], scores: Sequence[np.ndarray], message: Message) -> None:
        self._parents, self._order = parents, _descending(parents)
        totals, self._choices = list(scores), {}
        for child in reversed(self._order[1:]):
            gained, self._choices[child] = message(child, totals[child])
            totals[parents[child]] = totals[parents[child]] + gained
        self.best = totals[self._order[0]]

    def states(self, root_state: int | None = None) -> list[int]:
        """Each node's flat state in the best configuration, given the root's, or overall."""
        states = [int(self.best.argmax()) if root_state is None else root_state] * len(self._order)
        for child in self._order[1:]:
            states[child] = int(self._choices[child].flat[states[self._parents[child]]])
        return states


def through_table(scores: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The message over a link whose score is listed for each (parent state, child state)."""
    totals = table + scores
    return totals.max(1), totals.argmax(1)


def log_marginals(parents: Sequence[int], scores: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """The log chance of each (node, state), from `scores` and each node's table of links as `through_table` has it."""
    order, beliefs, sent = _descending(parents), scores.copy(), np.zeros_like(scores)
    for child in reversed(order[1:]):
        sent[child] = np.logaddexp.reduce(tables[child] + beliefs[child], 1)
        beliefs[parents[child]] += sent[child]
    for child in order[1:]:
        beliefs[child] += np.logaddexp.reduce(tables[child].T + beliefs[parents[child]] - sent[child], 1)
    return beliefs - np.logaddexp.reduce(beliefs, 1, keepdims=True)


def _descending(parents: Sequence[int]) -> list[int]:
    order = [list(parents).index(-1)]
    for node in order:
        order += [child for child, parent in enumerate(parents) if parent == node]
    return order
