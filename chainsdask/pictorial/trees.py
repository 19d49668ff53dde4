"""Exact inference on a tree, whatever its nodes' states are.

A configuration gives each node i a state s_i, and scores sum_i score_i(s_i) + sum_i link_i(s_parent(i), s_i).
A tree is given by each node's parent, which is -1 for the root.
"""

from collections.abc import Callable, Sequence

import numpy as np

Message = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a child and its scores: for each state of its parent, the best score less the link's cost, and the child's flat
state that gives it."""


def rooted(edges: Sequence[Sequence[int]], count: int, root: int = 0) -> list[int]:
    """Each node's parent in the tree that has these edges."""
    parents = [-1] * count
    reached = [root]
    for node in reached:
        for a, b in edges:
            if node not in (a, b):
                continue
            neighbour = b if a == node else a
            if neighbour not in reached:
                parents[neighbour] = node
                reached.append(neighbour)
    return parents


class MaxSum:
    """The best configuration, by dynamic programming from the leaves to the root.

    `best` holds, for each state of the root, the highest score of the whole tree.
    """

    def __init__(self, parents: Sequence[int], scores: Sequence[np.ndarray], message: Message) -> None:
        self._parents = parents
        self._root, *self._descendants = _root_first(parents)
        self._choices: dict[int, np.ndarray] = {}
        totals = list(scores)
        for child in reversed(self._descendants):
            gained, self._choices[child] = message(child, totals[child])
            totals[parents[child]] = totals[parents[child]] + gained
        self.best = totals[self._root]

    def states(self, root_state: int | None = None) -> list[int]:
        """Each node's flat state in the best configuration, given the root's, or overall."""
        states = [0] * len(self._parents)
        states[self._root] = int(self.best.argmax()) if root_state is None else root_state
        for child in self._descendants:
            parent_state = states[self._parents[child]]
            states[child] = int(self._choices[child].flat[parent_state])
        return states


def through_table(scores: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The message from a child's (states,) scores, over a link whose score is a (parent states, states) table."""
    totals = table + scores
    return totals.max(1), totals.argmax(1)


def log_marginals(parents: Sequence[int], scores: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """The (nodes, states) log probabilities, by sum-product, if a configuration's is its score up to a constant.

    `scores` is (nodes, states), and `tables` is (nodes, parent states, states).
    """
    _, *descendants = _root_first(parents)
    beliefs = scores.copy()
    sent_up = np.zeros_like(scores)
    for child in reversed(descendants):
        sent_up[child] = np.logaddexp.reduce(tables[child] + beliefs[child], 1)
        beliefs[parents[child]] += sent_up[child]
    for child in descendants:
        # What the child told its parent is taken out again, or it would count twice.
        beliefs[child] += np.logaddexp.reduce(tables[child].T + beliefs[parents[child]] - sent_up[child], 1)
    return beliefs - np.logaddexp.reduce(beliefs, 1, keepdims=True)


def _root_first(parents: Sequence[int]) -> list[int]:
    """The nodes, each after its parent."""
    order = [list(parents).index(-1)]
    for node in order:
        order += [child for child, parent in enumerate(parents) if parent == node]
    return order
