"""Following several individuals through a stretch of video, from their poses in the last frame."""

import math
from collections.abc import Sequence

import numpy as np

from chainsdask.chains.individuals.detector import IndividualsDetector, rows_of
from chainsdask.chains.individuals.neighbours import crowds
from chainsdask.chains.individuals.proposals import Proposal
from chainsdask.core.method import Scan
from chainsdask.features.changes import ChangeMap
from chainsdask.networks.refiner.sighting import Crowd

# All in lengths. How far an animal's centre may be from where it was, or from the nearest change in the picture.
_REACH = 0.4
# How far its body reaches past its parts.
_BODY_MARGIN = 0.2
# Animals whose centres are closer than this are found afresh, since one's crop could slide onto the other.
_TOO_CLOSE = 0.5
# So is one whose centre has moved further than this, since its old pose is then a poor guide to whose parts are whose.
_LONGEST_STEP = 0.1
# And one whose presence is less than this, as that of a pose that lies back to front is.
_CLEAR_PRESENCE = 0.8


class IndividualsFollower:
    """It fits `Detector`. After its first frame, the centroid network sees only what following leaves unexplained."""

    def __init__(self, detector: IndividualsDetector) -> None:
        self._detector = detector
        self._changes: ChangeMap | None = None
        self._last: list[Proposal] = []
        self._most = 0
        self._lost: list[np.ndarray] = []
        """While fewer than the most are found: where some vanished. They may come to light with little change."""

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        detector = self._detector
        if self._changes is None or not self._changes.fits(image):
            self._changes = ChangeMap(image, detector.finder.centroids.usual_length)
            proposals = detector.proposals(image, scan)
        else:
            proposals = self._proposals(image, scan, self._changes)
        found = detector.reported(proposals, image, scan)
        self._most = max(self._most, len(found))
        places = [*self._lost, *(one.alignment.centre for one in self._last)] if len(found) < self._most else []
        self._lost = [place for place in places if not _count_near(place, found, _BODY_MARGIN)]
        self._last = found
        return rows_of(found, scan)

    def _proposals(self, image: np.ndarray, scan: Scan, changes: ChangeMap) -> list[Proposal]:
        clear: list[Proposal] = []
        doubtful: list[Proposal] = []
        bodies = []
        places = list(self._lost)
        template = self._detector.finder.crop
        for last, crowd in zip(self._last, crowds([one.as_start(template) for one in self._last], template)):
            now = self._followed(image, last, crowd, scan)
            if now and self._is_clear(last, now):
                clear.append(now)
                bodies.append(np.vstack([last.pose.points, now.pose.points]))
            else:
                doubtful += [now] if now else []
                places.append(last.alignment.centre)
        regions = changes.regions(image, np.reshape(places, (-1, 2)), _REACH, bodies, _BODY_MARGIN)
        if not len(regions):
            return clear
        proposals = self._detector.proposals(image, scan, regions, clear)
        # Where the centroid network misses an animal, as it may beside another, its followed pose stands.
        found = [one for one in proposals if one.presence >= self._detector.finder.threshold]
        return proposals + [one for one in doubtful if not _count_near(one.alignment.centre, found, _REACH)]

    def _is_clear(self, last: Proposal, now: Proposal) -> bool:
        """Whether following is enough, with no search around it."""
        place = last.alignment.centre
        is_apart = _count_near(place, self._last, _TOO_CLOSE) == 1
        is_slow = math.dist(place, now.alignment.centre) < _LONGEST_STEP * now.alignment.length
        return is_apart and is_slow and now.presence >= _CLEAR_PRESENCE

    def _followed(self, image: np.ndarray, last: Proposal, crowd: Crowd | None, scan: Scan) -> Proposal | None:
        """One of the last frame's individuals in this frame. None if it has gone far, or there is no refiner."""
        if (refiner := self._detector.refiner) is None:
            return None
        sightings = refiner.ensemble.sightings(image, last.alignment, crowd=crowd)
        alignment = sightings[-1].realigned()
        if math.dist(alignment.centre, last.alignment.centre) > _REACH * last.alignment.length:
            return None
        return self._detector.proposal(image, last.centre_score, alignment, sightings, crowd, scan.candidates)


def _count_near(place: np.ndarray, individuals: Sequence[Proposal], lengths: float) -> int:
    return sum(math.dist(place, one.alignment.centre) < lengths * one.alignment.length for one in individuals)
