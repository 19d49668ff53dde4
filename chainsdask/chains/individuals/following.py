"""Following several individuals through a stretch of video, from their poses in the last frame."""

import numpy as np

from chainsdask.chains.individuals.detector import IndividualsDetector, rows_of
from chainsdask.chains.individuals.neighbours import crowds
from chainsdask.chains.individuals.proposals import Proposal
from chainsdask.core.method import Scan
from chainsdask.features.changes import ChangeMap

# All in lengths. How far an animal's centre may be from where it was, or from the nearest change in the picture.
_REACH = 0.4
# How far its body reaches past its parts.
_BODY_MARGIN = 0.2
# Animals whose centres are closer than this are found afresh, since one's crop could slide onto the other.
_TOO_CLOSE = 0.5
# So is one whose centre has moved further than this, since its old pose is then a poor guide to whose parts are whose.
_LONGEST_STEP = 0.2
# And one whose presence is less than this.
_LEAST_PRESENCE = 0.6


class IndividualsFollower:
    """It fits `Detector`. After its first frame, the centroid network sees only what following leaves unexplained."""

    def __init__(self, detector: IndividualsDetector) -> None:
        self._detector = detector
        self._changes: ChangeMap | None = None
        self._last: list[Proposal] = []

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        detector = self._detector
        if self._changes is None or not self._changes.fits(image):
            self._changes = ChangeMap(image, detector.finder.centroids.usual_length)
            proposals = detector.proposals(image, scan)
        else:
            pairs = list(zip(self._last, self._followed(image, scan.candidates)))
            proposals = [now for _, now in pairs if now]
            bodies = [np.vstack([before.pose.points, now.pose.points]) for before, now in pairs if now]
            lost = np.reshape([before.alignment.centre for before, now in pairs if not now], (-1, 2))
            regions = self._changes.regions(image, lost, _REACH, bodies, _BODY_MARGIN)
            if len(regions):
                proposals = detector.proposals(image, scan, regions, proposals)
        self._last = detector.solved(proposals, detector.finder.threshold, scan.individuals or 0)
        return rows_of(self._last, scan)

    def _followed(self, image: np.ndarray, candidates: int) -> list[Proposal | None]:
        """Each of the last frame's individuals in this one, or None if it must be sought afresh."""
        detector = self._detector
        followed: list[Proposal | None] = [None] * len(self._last)
        if detector.refiner is None:
            return followed
        centres = np.reshape([one.alignment.centre for one in self._last], (-1, 2))
        neighbours = crowds([one.as_start for one in self._last], detector.finder.crop)
        for number, (last, crowd) in enumerate(zip(self._last, neighbours)):
            length = last.alignment.length
            is_close = np.linalg.norm(centres - centres[number], axis=1) < _TOO_CLOSE * length
            if is_close.sum() > 1 or last.presence < _LEAST_PRESENCE:
                continue
            sightings = detector.refiner.ensemble.sightings(image, last.alignment, crowd=crowd)
            alignment = sightings[-1].realigned()
            is_there = min(one.presence for one in sightings) >= _LEAST_PRESENCE
            if is_there and np.linalg.norm(alignment.centre - centres[number]) < _LONGEST_STEP * length:
                followed[number] = detector.proposal(image, last.centre_score, alignment, sightings, crowd, candidates)
        return followed
