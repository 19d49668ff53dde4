"""Detecting every individual in a frame."""

from collections.abc import Sequence

import numpy as np

from chainsdask.chains.individuals.finder import UNITS_A_LENGTH, central_reference
from chainsdask.chains.individuals.neighbours import crowds, distinct, share_a_centre, with_own_parts
from chainsdask.chains.individuals.proposals import Proposal
from chainsdask.chains.keypoints.detector import AlignedCrop, PartDetector
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.chains.keypoints.rows import unasked
from chainsdask.core.method import Detector, Scan
from chainsdask.core.records import DETECTION
from chainsdask.features.changes import ChangeMap
from chainsdask.networks.centroids.model import CentroidFinder
from chainsdask.networks.refiner.alignment import Alignment
from chainsdask.networks.refiner.sighting import Sighting

MOST_INDIVIDUALS = 500
"""In a frame. It bounds the time that a frame of look-alikes can take."""
# Each part keeps at least so many candidates, to fall back on if a neighbour has the better claim.
_CANDIDATES = 3
# A pose whose presence is less than this is not reported, even to make up a number that the user gave.
_FAINTEST = 0.05
# In lengths: how far an animal's centre may be from where it was, or from the nearest change in the picture.
_REACH = 0.4


class IndividualsDetector(PartDetector):
    def __init__(self, model: KeypointModel) -> None:
        super().__init__(model)
        assert model.finder is not None
        self._finder = model.finder
        self._centroids = CentroidFinder(model.finder.centroids)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        return _rows_of(self.individuals(image, scan), scan)

    def follower(self) -> Detector:
        return _Follower(self)

    def individuals(self, image: np.ndarray, scan: Scan) -> list[Proposal]:
        """The surest first."""
        proposals = self.proposals(image, max(scan.candidates, _CANDIDATES))
        return self.solved(proposals, self._finder.threshold, scan.individuals or 0)

    def proposals(
        self, image: np.ndarray, candidates: int = _CANDIDATES, regions: np.ndarray | None = None
    ) -> list[Proposal]:
        """In the whole image, or within the (n, 2, 2) corners of `regions`. Some may be false, or repeat others."""
        found: list[Proposal] = []

        def is_new(alignment: Alignment) -> bool:
            return not any(share_a_centre(alignment, one.alignment) for one in found)

        starts = self._centroids.poses(image, MOST_INDIVIDUALS, regions)
        for start, crowd in zip(starts, crowds(starts, self._finder.crop)):
            alignment = self._finder.crop.fit(*start)
            if not is_new(alignment):
                continue
            sightings: list[Sighting] = []
            if self.refiner:
                sightings = self.refiner.ensemble.sightings(image, alignment, turning=True, crowd=crowd)
                alignment = sightings[-1].realigned()
                if max(one.presence for one in sightings) < _FAINTEST or not is_new(alignment):
                    continue
            if self.refiner and self.refiner.is_decisive(sightings):
                tolerance = self.model.tolerance * alignment.length / UNITS_A_LENGTH
                rows = unasked(len(start.points), min(candidates, self.model.params.candidates), tolerance)
            else:
                rows = self.rows_in(self.crop_at(alignment), image, candidates)
            found.append(Proposal.of(float(start.scores[0]), alignment, rows, sightings, self.refiner))
        return found

    def crop_at(self, alignment: Alignment) -> AlignedCrop:
        crop = self._finder.crop
        return AlignedCrop(crop.view(alignment), central_reference(crop), crop.order(alignment))

    def solved(self, proposals: Sequence[Proposal], threshold: float, fewest: int = 0) -> list[Proposal]:
        """Those that reach the threshold, and fainter ones to make up the `fewest`."""
        ranked = distinct([one for one in proposals if one.presence >= _FAINTEST])
        sure = [one for one in ranked if one.presence >= threshold]
        faint = [one for one in ranked if one.presence < threshold]
        kept = sure + faint[: max(fewest - len(sure), 0)]
        return with_own_parts(kept, self._finder.crop.flip_order, self.refiner)


class _Follower:
    """After its first frame, it searches only where there were animals, and where the picture has changed."""

    def __init__(self, detector: IndividualsDetector) -> None:
        assert detector.model.finder is not None
        self._detector = detector
        self._finder = detector.model.finder
        self._changes: ChangeMap | None = None
        self._centres = np.empty((0, 2))

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        regions = None
        if self._changes is not None and self._changes.fits(image):
            regions = self._changes.regions(image, self._centres, _REACH)
        else:
            self._changes = ChangeMap(image, self._finder.centroids.usual_length)
        proposals = self._detector.proposals(image, max(scan.candidates, _CANDIDATES), regions)
        found = self._detector.solved(proposals, self._finder.threshold, scan.individuals or 0)
        self._centres = np.reshape([one.alignment.centre for one in found], (-1, 2))
        return _rows_of(found, scan)


def _rows_of(individuals: Sequence[Proposal], scan: Scan) -> np.ndarray:
    rows = [np.empty(0, DETECTION)]
    for instance, individual in enumerate(individuals):
        rows.append(individual.rows[:, : scan.candidates].flatten())
        rows[-1]["instance"] = instance
    return np.concatenate(rows)
