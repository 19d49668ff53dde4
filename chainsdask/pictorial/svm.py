"""Linear support vector machines, for examples that have about as many features as there are examples.

libsvm is given the examples' inner products, which BLAS finds far sooner than a primal solver would converge.
"""

from collections.abc import Iterator, Sequence

import numpy as np


def fit_svms(
    groups: Sequence[np.ndarray], negatives: np.ndarray, cost: float, balance: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Weights and bias for each group of positives against the same negatives. A positive counts `balance` times."""
    from sklearn.svm import SVC

    among = negatives @ negatives.T
    for positives in groups:
        across, signs = positives @ negatives.T, np.repeat([1, -1], [len(positives), len(negatives)])
        products = np.block([[positives @ positives.T, across], [across.T, among]])
        machine = SVC(C=cost, kernel="precomputed", class_weight={1: balance}, tol=1e-2).fit(products, signs)
        shares = np.zeros(len(signs), np.float32)
        shares[machine.support_] = machine.dual_coef_[0]
        yield shares[: len(positives)] @ positives + shares[len(positives) :] @ negatives, float(machine.intercept_[0])
