"""An off-the-shelf face detector: the frontal LBP cascade that ships inside scikit-image."""

import functools
from typing import Any

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.features.views import view_of

# The side of the cascade's window, in pixels.
_WINDOW = 24
# Between the sizes tried. Less misses fewer faces, and takes longer.
_SCALE_STEP = 1.15
# The sizes that one picture is searched for: an octave, and a little of the next.
_SIZE_RANGE = 2.2


@functools.cache
def _cascade() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())


def find_faces(image: np.ndarray, widths: tuple[float, float], degrees: float = 0.0, votes: int = 2) -> np.ndarray:
    """(n, 4) boxes of faces within the range of `widths`, tilted by about `degrees`, that `votes` windows agree on."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    least, most = widths
    most = min(most, *grey.shape)
    found = [np.zeros((0, 4))]
    # The cascade steps a pixel at a time whatever the face's size, so each octave is searched on a picture of its own.
    while least <= most:
        view = view_of(grey.shape, _WINDOW / least, degrees=degrees)
        largest = round(_WINDOW * min(most / least, _SIZE_RANGE)) + 1
        faces = _cascade().detect_multi_scale(
            view.render(grey), _SCALE_STEP, 1, (_WINDOW, _WINDOW), (largest, largest), min_neighbor_number=votes
        )
        corners = np.reshape([(face["c"], face["r"]) for face in faces], (-1, 2))
        extents = np.reshape([(face["width"], face["height"]) for face in faces], (-1, 2))
        centres = boxes.centres(np.hstack([corners, extents]))
        found.append(boxes.around(view.to_image(centres), extents / view.zoom))
        least *= 2
    return np.vstack(found)
