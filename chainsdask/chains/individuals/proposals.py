"""An individual that the centroid network has proposed, and what the later stages make of it."""

import dataclasses
import functools

import numpy as np

from chainsdask.chains.keypoints.rows import chosen_pose, with_answer
from chainsdask.core.records import points_of
from chainsdask.networks.refiner.alignment import Alignment, Pose, Template
from chainsdask.networks.refiner.model import Refiner
from chainsdask.networks.refiner.sighting import Sighting

SURE_CENTRE = 0.6
"""A centre that scores less than this casts doubt on its pose, in proportion."""


@dataclasses.dataclass(frozen=True)
class Proposal:
    centre_score: float
    alignment: Alignment
    """Of the chains' crop."""
    chain_rows: np.ndarray
    """(parts, candidates). They have no places if the chains were not asked."""
    sightings: list[Sighting]
    """Empty if the model has no refiner."""
    rows: np.ndarray
    """(parts, candidates) with both stages' answer first."""

    @classmethod
    def of(
        cls,
        centre_score: float,
        alignment: Alignment,
        chain_rows: np.ndarray,
        sightings: list[Sighting],
        refiner: Refiner | None,
    ) -> "Proposal":
        rows = chain_rows
        if refiner:
            is_alone = np.isnan(chain_rows["x"]).all() and refiner.stands_alone
            rows = with_answer(chain_rows, refiner.answer(None if is_alone else chosen_pose(chain_rows), sightings))
        return cls(centre_score, alignment, chain_rows, sightings, rows)

    @functools.cached_property
    def pose(self) -> Pose:
        return chosen_pose(self.rows)

    @functools.cached_property
    def presence(self) -> float:
        """From 0 to 1: that it is an individual at all.

        It goes by the networks, which are taught where there is none. Its parts' scores fall in any new recording.
        """
        seen = np.mean([one.presence for one in self.sightings]) if self.sightings else 1.0
        return float(seen * min(self.centre_score / SURE_CENTRE, 1))

    def distance_inside(self, shape: tuple[int, ...]) -> float:
        """In lengths, from the border of an image of this shape to its centre. It is negative outside."""
        centre = self.alignment.centre
        return float(np.minimum(centre, shape[1::-1] - centre).min()) / self.alignment.length

    def as_start(self, template: Template) -> Pose:
        """The usual pose, where it lies. Its own would keep a leg that it had wrongly taken, from frame to frame."""
        return Pose(template.placed(self.alignment), np.full(len(self.rows), self.centre_score))

    def without(self, part: int, place: np.ndarray, refiner: Refiner | None) -> "Proposal":
        """Given that what lies at this place is not its part."""
        rows = self.chain_rows.copy()
        candidates = rows[part]
        is_taken = np.linalg.norm(points_of(candidates) - place, axis=1) < candidates["tolerance"]
        candidates["score"][is_taken] = 0
        rows[part] = candidates[np.argsort(is_taken | np.isnan(candidates["x"]), kind="stable")]
        sightings = [sighting.without(part, place) for sighting in self.sightings]
        return Proposal.of(self.centre_score, self.alignment, rows, sightings, refiner)
