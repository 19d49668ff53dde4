"""One subject's answer, as (parts, candidates) rows: each part's chosen candidate, and then its runners-up."""

import numpy as np

from chainsdask.core.records import points_of
from chainsdask.networks.refiner.alignment import Pose


def chosen_pose(rows: np.ndarray) -> Pose:
    return Pose(points_of(rows[:, 0]), rows["score"][:, 0].astype(float))


def with_answer(rows: np.ndarray, answer: Pose) -> np.ndarray:
    """The chains' rows, with the refiner's answer in place of each part's chosen candidate."""
    rows = rows.copy()
    # Where the refiner overrules the chains, their choice is the first runner-up, for linking to fall back on.
    overruled = np.linalg.norm(answer.points - chosen_pose(rows).points, axis=1) > rows["tolerance"][:, 0]
    rows[overruled, 1:] = rows[overruled, :-1]
    chosen = rows[:, 0]
    chosen["x"], chosen["y"] = answer.points.T
    chosen["score"] = answer.scores
    return rows
