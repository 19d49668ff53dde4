"""An off-the-shelf face detector: the frontal LBP cascade that ships inside scikit-image."""

import functools
from typing import Any

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.features.views import view_of

_WINDOW = 24
_STEP = 1.15


@functools.cache
def _cascade() -> Any:
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())


def find_faces(image: np.ndarray, widths: tuple[float, float], degrees: float = 0.0, votes: int = 2) -> np.ndarray:
    """(n, 4) boxes of faces within the range of `widths`, tilted by about `degrees`, that `votes` windows agree on."""
    grey, found = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), [np.zeros((0, 4))]
    least, most = widths[0], min(widths[1], *grey.shape)
    # The cascade steps a pixel at a time whatever the face's size, so each octave is searched on a picture of its own.
    while least <= most:
        view = view_of(grey.shape, _WINDOW / least, degrees=degrees)
        largest = round(_WINDOW * min(most / least, 2.2))
        faces = _cascade().detect_multi_scale(
            view.render(grey), _STEP, 1, (_WINDOW, _WINDOW), (largest + 1, largest + 1), min_neighbor_number=votes
        )
        own = np.reshape([(face["c"], face["r"], face["width"], face["height"]) for face in faces], (-1, 4))
        found.append(boxes.around(view.to_image(boxes.centres(own)), own[:, 2:] / view.zoom))
        least *= 2
    return np.vstack(found)
