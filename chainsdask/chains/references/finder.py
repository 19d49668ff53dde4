"""Finding a frame's references, and the parts of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.chains.objects.detector import ObjectDetector, ObjectModel
from chainsdask.chains.references.faces import find_faces
from chainsdask.core import boxes
from chainsdask.core.method import Detector, Scan
from chainsdask.core.records import DETECTION, boxes_of
from chainsdask.core.storable import Record

# With one individual, its parts are sought from so many anchors, each with this share of the best one's score. More
# mend more of the anchor detector's mistakes, and each costs a whole search for parts.
_MOST_RIVALS = 3
_LEAST_RIVAL_SHARE = 0.3
_MOST_FACES = 12
_FACE_TILTS = (0.0, -20.0, 20.0)
# With one person, the search for faces stops at one this many times above the threshold. Less stops sooner, and
# sometimes at a false one.
_SURE_FACE = 1.5
# References that share more of their union are one individual's. Less merges individuals that touch.
_MOST_OVERLAP = 0.3


@dataclass(frozen=True, eq=False)
class AnchorModel(Record):
    """An object detector of a part with its surroundings."""

    detector: ObjectModel
    surround: float
    """How many times wider its boxes are than the references."""


@dataclass(frozen=True)
class FaceWidths:
    """In pixels. The usual ones are searched first."""

    least: float
    least_usual: float
    most_usual: float
    most: float


@dataclass(frozen=True, eq=False)
class FinderModel(Record):
    """It has either an `anchor` or `face_widths`."""

    anchor: AnchorModel | None
    face_widths: FaceWidths | None
    threshold: float
    """The least score of a reference that is not in doubt."""
    several: bool
    """Whether training frames had several individuals."""


class _References(NamedTuple):
    boxes: np.ndarray
    """(n, 4)"""
    probabilities: np.ndarray
    """(n,)"""


class Finder:
    """Trained on one individual a frame, it gives the likeliest. Trained on several, all that it is sure of."""

    def __init__(self, model: FinderModel, parts: Detector) -> None:
        """The model must be in memory."""
        self._model = model
        self._parts = parts

    def find(self, image: np.ndarray, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 4) references, and their parts' rows."""
        model = self._model
        tried = []
        poses = []
        scores = []
        for attempt in self._attempts(image):
            for reference, probability in zip(attempt.boxes, attempt.probabilities):
                rows = self._parts.detect(image, reference[None], scan)
                rows["score"] *= min(probability / model.threshold, 1)  # A doubtful reference has doubtful parts.
                _, chosen_rows = np.unique(rows["label"], return_index=True)
                tried.append(reference)
                poses.append(rows)
                scores.append(float(probability * rows["score"][chosen_rows].mean()))
            if not model.several and max(scores, default=0) > _SURE_FACE * model.threshold:
                break

        references = np.reshape(tried, (-1, 4))
        kept = boxes.suppress(references, np.array(scores), _MOST_OVERLAP, len(poses) if model.several else 1)
        if model.several and model.face_widths is not None:
            # The cascade has no scores, so the parts found from a face are what tell it from a false one.
            kept = kept[np.array(scores)[kept] >= model.threshold]
        for instance, number in enumerate(kept):
            poses[number]["instance"] = instance
        return references[kept], np.concatenate([np.empty(0, DETECTION), *(poses[number] for number in kept)])

    def _attempts(self, image: np.ndarray) -> Iterator[_References]:
        """Ever less likely ones."""
        if self._model.anchor is not None:
            yield self._anchors(image, self._model.anchor)
        if (widths := self._model.face_widths) is not None:
            searches = [((widths.least_usual, widths.most_usual), tilt) for tilt in _FACE_TILTS]
            searches += [((widths.most_usual, widths.most), 0), ((widths.least, widths.least_usual), 0)]
            for width_range, tilt in searches:
                faces = find_faces(image, width_range, tilt)[:_MOST_FACES]
                yield _References(faces, np.ones(len(faces)))

    def _anchors(self, image: np.ndarray, anchor: AnchorModel) -> _References:
        rows = ObjectDetector(anchor.detector).detect(image, None, Scan())
        if self._model.several:
            rows = rows[rows["score"] >= self._model.threshold]
        else:
            rows = rows[rows["score"] >= _LEAST_RIVAL_SHARE * rows["score"].max(initial=0)][:_MOST_RIVALS]
        found = boxes_of(rows)
        sides = boxes.sizes(found)[:, None] / anchor.surround
        return _References(boxes.around(boxes.centres(found), sides), rows["score"])
