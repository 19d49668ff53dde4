"""An off-the-shelf face detector: the frontal LBP cascade that ships inside scikit-image.

Only its weights are used, since scikit-image's own scan of them takes many times as long.
"""

import functools
from pathlib import Path

import cv2
import numpy as np

from chainsdask.chains.references.cascade import Cascade
from chainsdask.core import boxes
from chainsdask.features.pyramid import Pyramid
from chainsdask.features.views import view_of

# Between the sizes tried. Less misses fewer faces, and takes longer.
_SCALE_STEP = 1.15
# Windows that share this much of their union are of one face, and faces that share the second are one.
_SAME_FACE, _MOST_OVERLAP = 0.5, 0.3
# It bounds the work of comparing them, in a picture of nothing but faces.
_MOST_WINDOWS = 4000


@functools.cache
def face_cascade() -> Cascade:
    from skimage import data

    return Cascade.read(Path(data.lbp_frontal_face_cascade_filename()).read_text())


def find_faces(image: np.ndarray, widths: tuple[float, float], degrees: float = 0.0, votes: int = 2) -> np.ndarray:
    """(n, 4) boxes of faces within the range of `widths`, tilted by about `degrees`, that `votes` windows agree on.

    Those with the most votes come first.
    """
    cascade = face_cascade()
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    pyramid = Pyramid(grey)
    width, most = widths
    found = [np.zeros((0, 4))]
    while width <= min(most, *grey.shape):
        view = view_of(grey.shape, cascade.side / width, degrees=degrees)
        centres = cascade.corners(pyramid.render(view)) + (cascade.side - 1) / 2
        found.append(boxes.around(view.to_image(centres), np.full(2, width)))
        width *= _SCALE_STEP
    windows = np.vstack(found)[-_MOST_WINDOWS:]
    counts = (boxes.overlaps(windows, windows) >= _SAME_FACE).sum(1)
    kept = boxes.suppress(windows, counts, _MOST_OVERLAP, len(windows))
    return boxes.blended(windows, np.ones(len(windows)), kept[counts[kept] >= votes], _SAME_FACE)
