"""An off-the-shelf face detector: the frontal LBP cascade that ships inside scikit-image.

Only its weights are used, since scikit-image's own scan of them takes many times as long.
"""

import functools
import math
from pathlib import Path

import cv2
import numpy as np

from chainsdask.chains.references.cascade import Cascade
from chainsdask.core import boxes
from chainsdask.features.views import view_of

# Between the sizes tried. Less misses fewer faces, and takes longer.
_SCALE_STEP = 1.15
# The sizes that one picture is searched for: an octave, and a little of the next.
_SIZE_RANGE = 2.2
# A window is of a face if they share more than this of the smaller one.
_SAME_FACE = 0.5
# For one picture. It bounds the work of grouping them, if it is of nothing but faces.
_MOST_WINDOWS = 4000


@functools.cache
def face_cascade() -> Cascade:
    from skimage import data

    return Cascade.read(Path(data.lbp_frontal_face_cascade_filename()).read_text())


def find_faces(image: np.ndarray, widths: tuple[float, float], degrees: float = 0.0, votes: int = 2) -> np.ndarray:
    """(n, 4) boxes of faces within the range of `widths`, tilted by about `degrees`, that `votes` windows agree on."""
    cascade = face_cascade()
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    least, most = widths
    most = min(most, *grey.shape)
    found = [np.zeros((0, 4))]
    # The cascade steps a pixel at a time whatever the face's size, so each octave is searched on a picture of its own.
    while least <= most:
        view = view_of(grey.shape, cascade.side / least, degrees=degrees)
        largest = round(cascade.side * min(most / least, _SIZE_RANGE)) + 1
        scales = _SCALE_STEP ** np.arange(math.log(largest / cascade.side, _SCALE_STEP))
        faces = _grouped(cascade.windows(view.render(grey), scales)[:_MOST_WINDOWS], votes)
        found.append(boxes.around(view.to_image(boxes.centres(faces)), boxes.extents(faces) / view.zoom))
        least *= 2
    return np.vstack(found)


def _grouped(windows: np.ndarray, votes: int) -> np.ndarray:
    """The mean box of each group that has enough `votes`. Each window joins the group whose mean it overlaps most."""
    sums = np.zeros((0, 4))
    counts = np.zeros((0, 1))
    for window in windows:
        means = sums // counts
        shares = boxes.intersections(window[None], means)[0] / np.minimum(boxes.areas(window), boxes.areas(means))
        if shares.max(initial=0) > _SAME_FACE:
            sums[shares.argmax()] += window
            counts[shares.argmax()] += 1
        else:
            sums = np.vstack([sums, window])
            counts = np.vstack([counts, 1])
    return (sums // counts)[counts[:, 0] >= votes]
