"""Finding a frame's references, and the parts of each."""

from collections.abc import Iterator

import numpy as np

from chainsdask.chains.objects.detector import ObjectDetector
from chainsdask.chains.references.faces import find_faces
from chainsdask.core import boxes
from chainsdask.core.method import Bundle, Detector, Scan, within
from chainsdask.core.records import DETECTION, boxes_of

_RIVALS, _RIVAL_SHARE = 3, 0.3
_TILTS = (0.0, -20.0, 20.0)
_MOST_FACES = 12


class Finder:
    """Trained on one individual a frame, it gives the likeliest. Trained on several, all that it is sure of."""

    def __init__(self, arrays: Bundle, parts: Detector) -> None:
        self._arrays, self._parts = arrays, parts
        self._anchor = ObjectDetector(within(arrays, "anchor")) if "anchor.curve" in arrays else None

    def find(self, image: np.ndarray, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 4) references, and their parts' rows."""
        several, threshold = self._arrays["several"], self._arrays["threshold"]
        references, merits, poses = np.zeros((0, 4)), np.zeros(0), list[np.ndarray]()
        for found, chances in self._candidates(image):
            for reference, chance in zip(found, chances):
                poses.append(self._parts.detect(image, reference[None], scan))
                # A doubtful reference makes all its parts doubtful.
                poses[-1]["score"] *= min(chance / threshold, 1)
                own = poses[-1]["score"][np.unique(poses[-1]["label"], return_index=True)[1]]
                references = np.vstack([references, reference])
                merits = np.append(merits, chance * own.mean())
            if self._anchor is None and not several and merits.max(initial=0) > 1.5 * threshold:
                break
        # The cascade has no scores, so the parts found from a face are what tell it from a false one.
        kept = boxes.suppress(references, merits, 0.3, len(poses) if several else 1)
        kept = kept[merits[kept] >= threshold] if several and self._anchor is None else kept
        for instance, i in enumerate(kept):
            poses[i]["instance"] = instance
        return references[kept], np.concatenate([np.empty(0, DETECTION), *(poses[i] for i in kept)])

    def _candidates(self, image: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """References and their chances, in ever more costly attempts."""
        if self._anchor is None:
            least, low, high, most = self._arrays["widths"]
            for widths, tilt in [*(((low, high), tilt) for tilt in _TILTS), ((high, most), 0), ((least, low), 0)]:
                faces = find_faces(image, widths, tilt)[:_MOST_FACES]
                yield faces, np.ones(len(faces))
            return
        rows = self._anchor.detect(image, None, Scan())
        if self._arrays["several"]:
            rows = rows[rows["score"] >= self._arrays["threshold"]]
        else:
            rows = rows[rows["score"] >= _RIVAL_SHARE * rows["score"].max(initial=0)][:_RIVALS]
        found = boxes_of(rows)
        sides = boxes.sizes(found)[:, None] * np.ones(2) / self._arrays["surround"]
        yield boxes.around(boxes.centres(found), sides), rows["score"]
