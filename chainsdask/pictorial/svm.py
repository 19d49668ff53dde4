"""Linear support vector machines, for examples that have about as many features as there are examples.

libsvm is given the examples' inner products, which BLAS finds far sooner than a primal solver would converge.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

# Of libsvm's stopping rule, in units of the margin. A tighter one takes longer, and moves the weights little.
_TOLERANCE = 1e-2


class LinearSvm(NamedTuple):
    """An example x scores `weights . x + bias`."""

    weights: np.ndarray
    bias: float


def fit_svms(
    groups: Sequence[np.ndarray], negatives: np.ndarray, cost: float, positive_weight: float
) -> Iterator[LinearSvm]:
    """An SVM for each group of (p, features) positives, against the same (n, features) negatives.

    Each minimises |w|^2 / 2 + cost * sum_i c_i max(0, 1 - y_i (w . x_i + b)), where y is 1 and c is `positive_weight`
    for a positive, and y is -1 and c is 1 for a negative.
    """
    from sklearn.svm import SVC

    among_negatives = negatives @ negatives.T
    for positives in groups:
        across = positives @ negatives.T
        gram = np.block([[positives @ positives.T, across], [across.T, among_negatives]])
        signs = np.repeat([1, -1], [len(positives), len(negatives)])
        machine = SVC(C=cost, kernel="precomputed", class_weight={1: positive_weight}, tol=_TOLERANCE)
        machine.fit(gram, signs)
        duals = np.zeros(len(signs), np.float32)
        duals[machine.support_] = machine.dual_coef_[0]
        weights = duals[: len(positives)] @ positives + duals[len(positives) :] @ negatives
        yield LinearSvm(weights, float(machine.intercept_[0]))


def fit_svm(positives: np.ndarray, negatives: np.ndarray, cost: float, positive_weight: float) -> LinearSvm:
    return next(fit_svms([positives], negatives, cost, positive_weight))
