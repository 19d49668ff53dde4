"""The robust fit of the usual pose to a rough one. Points are complex numbers."""

import math

import numpy as np

from chainsdask.core.jit import kernel

# A part this many spreads from its usual place counts half as much. Lower sheds more outliers, and more real bends.
_OUTLIER_SPREADS = 2.5
_ITERATIONS = 4
# It is added to every misfit, so that the ratio of two good ones is near 1.
_LEAST_MISFIT = 0.05
# For a subject that keeps one way up, a crop stays level up to this tilt, since the floor shows where feet are.
_LEVEL_ANGLE = math.radians(12)


@kernel
def robust_similarity(
    pose: np.ndarray,
    trust: np.ndarray,
    usual: np.ndarray,
    spreads: np.ndarray,
    lengths: tuple[float, float, float],
    turns: bool,
) -> tuple[float, complex, complex]:
    """The misfit, factor and shift that minimise sum_i w_i |factor usual_i + shift - pose_i|^2, under a Cauchy loss.

    The arrays are (parts,), and `Template` says what the last four arguments are. It is reweighted least squares.
    """
    least, usual_length, most = lengths
    # Medians start it, since a stray point can be further off than the whole pose is long.
    middle = complex(_weighted_median(pose.real.copy(), trust), _weighted_median(pose.imag.copy(), trust))
    distances = np.abs(pose - middle)
    closeness = 1 / (1 + (distances / (2 * _weighted_median(distances, trust) + usual_length / 2)) ** 4)
    for _ in range(_ITERATIONS):
        weights = trust * closeness / spreads**2
        weights = weights / weights.sum()
        offsets = usual - (weights * usual).sum()
        variance = (weights * np.abs(offsets) ** 2).sum()
        # The small prior gives a pose of one point the usual length.
        factor = ((weights * np.conj(offsets) * pose).sum() + 1e-6 * usual_length) / (variance + 1e-6)
        length = min(max(abs(factor), least), most)
        angle = math.atan2(factor.imag, factor.real)
        if not turns:
            angle -= min(max(angle, -_LEVEL_ANGLE), _LEVEL_ANGLE)
        factor = complex(length * math.cos(angle), length * math.sin(angle))
        shift = (weights * (pose - factor * usual)).sum()
        errors = np.abs(pose - factor * usual - shift) / (length * spreads)
        closeness = 1 / (1 + (errors / _OUTLIER_SPREADS) ** 2)
    misfit = -(trust * np.log(closeness)).sum() / trust.sum() + _LEAST_MISFIT
    return misfit if turns else misfit + 1 - math.cos(angle), factor, shift


@kernel
def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """The least value that has half of the weight at or below it. Sorting is no quicker, and is slow to compile."""
    half = weights.sum() / 2
    median = math.inf
    for value in values:
        passed = 0.0
        for other, weight in zip(values, weights):
            passed += weight * (other <= value)
        if passed >= half:
            median = min(median, value)
    return median
