"""Following a lone subject through a stretch of video, from its pose in the last frame."""

from typing import NamedTuple

import numpy as np

from chainsdask.chains.keypoints.detector import SURE_POSE, PartDetector
from chainsdask.chains.keypoints.rows import chosen_pose, unasked, with_answer
from chainsdask.core.method import Scan
from chainsdask.features.changes import ChangeMap
from chainsdask.networks.refiner.alignment import Alignment, certainty
from chainsdask.networks.refiner.model import Refiner
from chainsdask.networks.refiner.sighting import Sighting

# A subject is lost when the refiner's presence is less than this.
_LEAST_PRESENCE = 0.5
# Or when its pose is doubtful, and less certain by this much than the last search left it.
_MOST_DROP = 0.1
# A pose that is less certain than this may be of no subject. Following it would miss one that enters.
_EMPTY = 0.5


class _Search(NamedTuple):
    """The last search of a whole frame."""

    rows: np.ndarray
    """(parts, candidates)"""
    certainty: float
    changes: ChangeMap | None
    """If it found no subject."""


class SubjectFollower:
    """It fits `Detector`. It searches its first frame, and any in which the subject is lost."""

    def __init__(self, detector: PartDetector, refiner: Refiner) -> None:
        self._detector = detector
        self._refiner = refiner
        self._search: _Search | None = None
        self._alignment: Alignment | None = None

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        if (search := self._search) is not None:
            if search.changes is not None and search.changes.is_unchanged(image):
                return search.rows.flatten()
            if self._alignment is not None and (sightings := self._sightings(image, self._alignment)):
                rows = self._rows(image, sightings, search)
                if certainty(rows["score"][:, 0]) >= min(SURE_POSE, search.certainty - _MOST_DROP):
                    return rows.ravel()
        return self._searched(image, scan).flatten()

    def _searched(self, image: np.ndarray, scan: Scan) -> np.ndarray:
        template = self._refiner.model.template
        _, length, _ = template.lengths
        rows = self._detector.detect(image, None, scan).reshape(len(template.points), -1)
        pose = chosen_pose(rows)
        sureness = certainty(pose.scores)
        self._search = _Search(rows, sureness, ChangeMap(image, length / 2) if sureness < _EMPTY else None)
        self._alignment = None
        if sureness < _EMPTY:
            return rows
        sightings = self._sightings(image, template.fit(*pose))
        if not (sightings and self._refiner.is_decisive(sightings)):
            return rows
        # It is answered as its neighbours are, or every search would put a small step in the path.
        return self._rows(image, sightings, self._search)

    def _sightings(self, image: np.ndarray, start: Alignment) -> list[Sighting]:
        """There are none if the subject is lost."""
        sightings = self._refiner.ensemble.sightings(image, start)
        is_there = min(one.presence for one in sightings) >= _LEAST_PRESENCE
        self._alignment = sightings[-1].realigned() if is_there else None
        return sightings if is_there else []

    def _rows(self, image: np.ndarray, sightings: list[Sighting], search: _Search) -> np.ndarray:
        refiner = self._refiner
        tolerance = float(search.rows["tolerance"][0, 0])
        parts, candidates = search.rows.shape
        if refiner.is_decisive(sightings):
            return with_answer(unasked(parts, candidates, tolerance), refiner.answer(None, sightings))
        rows = self._detector.rows_in(self._detector.crop_at(sightings[-1].realigned()), image, candidates)
        rows["tolerance"] = tolerance
        return with_answer(rows, refiner.answer(chosen_pose(rows), refiner.ensemble.resized(image, sightings)))
