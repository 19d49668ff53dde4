"""Scores that are chances: a logistic curve over a detector's cues, fitted on held-out frames."""

import numpy as np

# Pulls each target's own intercept toward the shared one, and keeps a slope finite when the hits separate perfectly.
_TARGET_PENALTY, _SLOPE_PENALTY = 0.5, 0.05
_UNEVEN_PENALTY = 25.0
# More imagined empty frames push weak cues toward a score of 0, and take true but faint parts with them.
_POSES_PER_EMPTY_FRAME = 16


def logistic(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def probabilities(cues: np.ndarray, targets: np.ndarray | int, curve: np.ndarray) -> np.ndarray:
    """The chance of being right, from (n, cues) and the (targets, cues + 1) `curve` of slopes and an intercept."""
    return 1 / (1 + np.exp(-((cues * curve[targets, :-1]).sum(-1) + curve[targets, -1]).clip(-60, 60)))


def fit_curve(cues: np.ndarray, targets: np.ndarray, right: np.ndarray, count: int) -> np.ndarray:
    """The curve for `count` targets. They share their slopes, which are never negative: a stronger cue never hurts.

    The cues must be in units of about equal worth. Their slopes are pulled toward each other, since the cue that is
    best on a few frames like the labelled ones is often not the best on others.
    """
    from scipy.optimize import minimize

    # As Platt has it, n hits vouch for no more than (n + 1) / (n + 2), or a few easy frames would make all scores 1.
    hits, width = np.sum(right), cues.shape[1]
    right = right * ((hits + 1) / (hits + 2))
    design = np.column_stack([cues, np.ones(len(cues)), np.eye(count)[targets]])
    penalties = np.diag([_SLOPE_PENALTY] * width + [1e-3] + [_TARGET_PENALTY] * count)
    penalties[:width, :width] += _UNEVEN_PENALTY * (np.eye(width) - 1 / width)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ values
        errors = logistic(logits) - right
        total = (np.logaddexp(0, logits) - right * logits).sum() + values @ penalties @ values
        return total, errors @ design + 2 * penalties @ values

    bounds = [(0.01, None)] * width + [(None, None)] * (count + 1)
    values = minimize(loss, np.zeros(design.shape[1]), jac=True, bounds=bounds).x
    return np.column_stack([np.tile(values[:width], (count, 1)), values[width] + values[width + 1 :]])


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
