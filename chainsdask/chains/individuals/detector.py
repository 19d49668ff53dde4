"""Detecting every individual in a frame."""

from collections.abc import Sequence

import numpy as np

from chainsdask.chains.individuals.finder import UNITS_A_LENGTH, central_reference
from chainsdask.chains.individuals.neighbours import crowds, distinct, share_a_centre, with_own_parts
from chainsdask.chains.individuals.proposals import SURE_CENTRE, Proposal
from chainsdask.chains.keypoints.detector import AlignedCrop, PartDetector
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.chains.keypoints.rows import unasked
from chainsdask.core.method import Detector, Scan
from chainsdask.core.records import DETECTION
from chainsdask.networks.centroids.model import CentroidFinder
from chainsdask.networks.refiner.alignment import Alignment
from chainsdask.networks.refiner.blending import Consensus
from chainsdask.networks.refiner.sighting import Crowd, Sighting

MOST_INDIVIDUALS = 500
"""In a frame. It bounds the time that a frame of look-alikes can take."""
# Each part keeps at least so many candidates, to fall back on if a neighbour has the better claim.
_CANDIDATES = 3
# A pose whose presence is less than this is not reported, even to make up a number that the user gave.
_FAINTEST = 0.05
# In lengths: a part that is this near to a neighbour's may be that neighbour's.
_CONTESTED = 0.1


class IndividualsDetector(PartDetector):
    def __init__(self, model: KeypointModel) -> None:
        super().__init__(model)
        assert model.finder is not None
        self.finder = model.finder
        self._centroids = CentroidFinder(model.finder.centroids)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        return rows_of(self.individuals(image, scan), scan)

    def follower(self) -> Detector:
        from chainsdask.chains.individuals.following import IndividualsFollower

        return IndividualsFollower(self)

    def individuals(self, image: np.ndarray, scan: Scan) -> list[Proposal]:
        """The surest first."""
        return self.reported(self.proposals(image, scan), image, scan)

    def reported(self, proposals: Sequence[Proposal], image: np.ndarray, scan: Scan) -> list[Proposal]:
        """One whose centre is past the border is mostly guessed, so it can only make up a number that the user gave."""
        if not scan.individuals:
            proposals = [one for one in proposals if one.distance_inside(image.shape) >= 0]
        return self.solved(proposals, self.finder.threshold, scan.individuals or 0)

    def proposals(
        self, image: np.ndarray, scan: Scan, regions: np.ndarray | None = None, known: Sequence[Proposal] = ()
    ) -> list[Proposal]:
        """The `known` ones and new ones, in the whole image or within the (n, 2, 2) corners of `regions`.

        Some may be false, and some may repeat others.
        """
        found = list(known)

        def is_new(alignment: Alignment) -> bool:
            return not any(share_a_centre(alignment, one.alignment) for one in found)

        # A fainter centre could only make up a number.
        least_score = 0 if scan.individuals else SURE_CENTRE * self.finder.threshold
        starts = self._centroids.poses(image, MOST_INDIVIDUALS, regions)
        everyone = [*starts, *(one.as_start(self.finder.crop) for one in known)]
        for start, crowd in zip(starts, crowds(everyone, self.finder.crop)):
            if start.scores[0] < least_score or not is_new(alignment := self.finder.crop.fit(*start)):
                continue
            sightings: list[Sighting] = []
            if self.refiner:
                sightings = self.refiner.ensemble.sightings(image, alignment, turning=True, crowd=crowd)
                alignment = sightings[-1].realigned()
                if max(one.presence for one in sightings) < _FAINTEST or not is_new(alignment):
                    continue
            found.append(self.proposal(image, float(start.scores[0]), alignment, sightings, crowd, scan.candidates))
        return found

    def proposal(
        self,
        image: np.ndarray,
        centre_score: float,
        alignment: Alignment,
        sightings: list[Sighting],
        crowd: Crowd | None,
        candidates: int,
    ) -> Proposal:
        candidates = min(max(candidates, _CANDIDATES), self.model.params.candidates)
        if self._needs_chains(sightings, crowd):
            rows = self.rows_in(self.crop_at(alignment), image, candidates)
        else:
            tolerance = self.model.tolerance * alignment.length / UNITS_A_LENGTH
            rows = unasked(len(self.finder.crop.points), candidates, tolerance)
        return Proposal.of(centre_score, alignment, rows, sightings, self.refiner)

    def _needs_chains(self, sightings: Sequence[Sighting], crowd: Crowd | None) -> bool:
        """They tell whose a part is. Where that is not in doubt, they add nothing to the refiner but time."""
        if self.refiner is None or not self.refiner.stands_alone:
            return True
        if crowd is None:
            return False
        consensus = Consensus.of(sightings, self.refiner.model.scoring.blend)
        is_contested = crowd.contests(consensus.points, _CONTESTED * sightings[-1].alignment.length)
        return bool((is_contested & consensus.is_torn).any())

    def crop_at(self, alignment: Alignment) -> AlignedCrop:
        crop = self.finder.crop
        return AlignedCrop(crop.view(alignment), central_reference(crop), crop.order(alignment))

    def solved(self, proposals: Sequence[Proposal], threshold: float, fewest: int = 0) -> list[Proposal]:
        """Those that reach the threshold, and fainter ones to make up the `fewest`."""
        ranked = distinct([one for one in proposals if one.presence >= _FAINTEST])
        sure = [one for one in ranked if one.presence >= threshold]
        faint = [one for one in ranked if one.presence < threshold]
        kept = sure + faint[: max(fewest - len(sure), 0)]
        return with_own_parts(kept, self.finder.crop.flip_order, self.refiner)


def rows_of(individuals: Sequence[Proposal], scan: Scan) -> np.ndarray:
    rows = [np.empty(0, DETECTION)]
    for instance, individual in enumerate(individuals):
        rows.append(individual.rows[:, : scan.candidates].flatten())
        rows[-1]["instance"] = instance
    return np.concatenate(rows)
