"""One subject's answer, as (parts, candidates) rows: each part's chosen candidate, and then its runners-up."""

from collections.abc import Sequence

import numpy as np

from chainsdask.core.records import no_guess, points_of
from chainsdask.networks.refiner.alignment import Pose
from chainsdask.networks.refiner.blending import claims
from chainsdask.networks.refiner.sighting import Sighting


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


def merged(rows: np.ndarray, other: np.ndarray, sightings: Sequence[Sighting]) -> np.ndarray:
    """Of two searches by the chains. Places at one peak are averaged. Else the maps help to choose, at a cost."""
    first, second = chosen_pose(rows), chosen_pose(other)
    agree = np.linalg.norm(first.points - second.points, axis=1) < sightings[-1].peak_radius
    weights = np.array([first.scores, second.scores]) + 1e-9
    means = (weights[..., None] * [first.points, second.points]).sum(0) / weights.sum(0)[:, None]
    surer = np.where((claims(second, sightings) > claims(first, sightings))[:, None], other, rows)
    points = np.where(agree[:, None], means, chosen_pose(surer).points)
    scores = np.where(agree, np.maximum(first.scores, second.scores), chosen_pose(surer).scores)
    scores[~agree] *= 1 - np.minimum(first.scores, second.scores)[~agree] / 2
    surer["tolerance"] = rows["tolerance"]
    return with_answer(surer, Pose(points, scores))


def unasked(parts: int, candidates: int, tolerance: float) -> np.ndarray:
    """What stands for the chains' rows where they had no say."""
    rows = no_guess(parts)[:, None].repeat(candidates, 1)
    rows["tolerance"] = tolerance
    return rows
