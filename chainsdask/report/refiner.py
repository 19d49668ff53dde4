"""Pictures of what the refiner saw."""

from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.networks.refiner.alignment import Pose
from chainsdask.networks.refiner.sighting import Sighting
from chainsdask.report.colours import WHITE, colour_of
from chainsdask.report.drawing import Canvas

_DIMMED = 0.7


def refiner_panels(
    image: np.ndarray, rough: Pose, answer: Pose, sighting: Sighting, names: Sequence[str], part: int, side: int
) -> list[np.ndarray]:
    """The sighting's crop, with one part's map on it; and how far each part moved from the `rough` pose."""
    crop = sighting.view.render(image)
    heat = Canvas(cv2.convertScaleAbs(crop, alpha=_DIMMED), side / max(crop.shape[:2]))
    shares = cv2.resize(sighting.maps[part], heat.pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    heat.glow(shares / shares.max())
    # A narrow crop would cut its caption short.
    heat.pixels = np.pad(heat.pixels, [(0, 0), (0, max(side - heat.pixels.shape[1], 0)), (0, 0)])
    heat.caption(f"the refiner's map of {names[part]}, on its aligned crop")

    points = answer.points
    moves = Canvas.around(image, points, side)
    for number, (before, after) in enumerate(zip(rough.points, points)):
        if np.isfinite(before).all():
            moves.line(before, after, WHITE)
            moves.dot(before, WHITE, filled=False)
        moves.dot(after, colour_of(number))
    moves.legend(names)
    moves.caption("the answer; rings are where the chains alone put the parts")
    return [heat.pixels, moves.pixels]
