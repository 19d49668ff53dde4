"""Scores that are probabilities: a logistic curve over a detector's cues, fitted on held-out frames (Platt scaling).

A target is a part or a class. A curve is (targets, cues + 1): each target's slopes, and then its intercept.
"""

import numpy as np
from scipy.special import expit

# The penalties on squared parameters. Higher ones are steadier on few frames, and follow many frames less closely.
# The first keeps a slope finite when the hits separate perfectly, and the second pulls the slopes toward each other.
_SLOPE_PENALTY, _UNEVEN_PENALTY = 0.05, 25.0
# The first is on the shared intercept, and the second pulls each target's toward that.
_INTERCEPT_PENALTY, _TARGET_PENALTY = 1e-3, 0.5
_LEAST_SLOPE = 0.01
# Keeps a score above 0 when it is stored in single precision.
_MOST_LOGIT = 60
# More imagined empty frames push weak cues toward a score of 0, and take true but faint parts with them.
_POSES_PER_EMPTY_FRAME = 16


def logistic(logits: np.ndarray) -> np.ndarray:
    """1 / (1 + exp(-logits)), for training and for weights. NumPy's tanh is vectorised, and SciPy's `expit` is not."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def probabilities(cues: np.ndarray, targets: np.ndarray | int, curve: np.ndarray) -> np.ndarray:
    """(n,) probabilities of being right, from (n, cues): logistic(slopes[target] . cues + intercept[target])."""
    slopes, intercepts = curve[targets, :-1], curve[targets, -1]
    logits = (cues * slopes).sum(-1) + intercepts
    return expit(logits.clip(-_MOST_LOGIT, _MOST_LOGIT))  # Unlike `logistic`, it keeps the faintest scores in order.


def fit_curve(cues: np.ndarray, targets: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """The curve for `count` targets, by penalised logistic regression from (n, cues) to whether each of n was `right`.

    The targets share their slopes, which are never negative: a stronger cue never hurts. The cues must be in units of
    about equal worth. Their slopes are pulled toward each other, since the cue that is best on a few frames like the
    labelled ones is often not the best on others.
    """
    from scipy.optimize import minimize

    # As Platt has it, n hits vouch for no more than (n + 1) / (n + 2), or a few easy frames would make all scores 1.
    hits = np.sum(right)
    wanted = right * ((hits + 1) / (hits + 2))
    # The parameters are the slopes, the shared intercept, and each target's departure from that.
    cue_count = cues.shape[1]
    design = np.column_stack([cues, np.ones(len(cues)), np.eye(count)[targets]])
    penalties = np.diag([_SLOPE_PENALTY] * cue_count + [_INTERCEPT_PENALTY] + [_TARGET_PENALTY] * count)
    penalties[:cue_count, :cue_count] += _UNEVEN_PENALTY * (np.eye(cue_count) - 1 / cue_count)

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ parameters
        cross_entropy = (np.logaddexp(0, logits) - wanted * logits).sum()
        gradient = (logistic(logits) - wanted) @ design + 2 * penalties @ parameters
        return cross_entropy + parameters @ penalties @ parameters, gradient

    bounds = [(_LEAST_SLOPE, None)] * cue_count + [(None, None)] * (count + 1)
    best = minimize(loss_and_gradient, np.zeros(design.shape[1]), jac=True, bounds=bounds).x
    slopes, intercept, departures = np.split(best, [cue_count, cue_count + 1])
    return np.column_stack([np.tile(slopes, (count, 1)), intercept + departures])


def recentred(curve: np.ndarray, cues: np.ndarray, targets: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The curve with one amount added to every intercept, so that its mean over (n, cues) is the share that is `right`.

    A curve that was fitted with made-up misses ranks better for them, but expects too many.
    """
    from scipy.optimize import brentq

    def shifted(amount: float) -> np.ndarray:
        return np.column_stack([curve[:, :-1], curve[:, -1] + amount])

    wanted = (np.sum(right) + 1) / (len(right) + 2)
    return shifted(brentq(lambda amount: probabilities(cues, targets, shifted(amount)).mean() - wanted, -200, 200))


def fit_part_curve(
    cues: np.ndarray, right: np.ndarray, empty: np.ndarray | tuple[float, ...], counted: np.ndarray | None = None
) -> np.ndarray:
    """The (parts, cues + 1) curve, from (poses, parts, cues) `cues` and whether each of (poses, parts) was `right`.

    Labels seldom include an empty frame, so a few are imagined, with the cues `empty`. Where the (poses, parts) mask
    `counted` is false, the labels cannot say what is right, and the entry is left out.
    """
    pose_count, part_count = cues.shape[:2]
    imagined = (pose_count // _POSES_PER_EMPTY_FRAME + 1) * part_count
    rows = np.vstack([*cues, np.tile(empty, (imagined, 1))])
    parts = np.arange(len(rows)) % part_count
    outcomes = np.append(right, np.zeros(imagined))
    kept = np.ones(len(rows), bool)
    if counted is not None:
        kept[: pose_count * part_count] = np.ravel(counted)
    return fit_curve(rows[kept], parts[kept], outcomes[kept], part_count)
