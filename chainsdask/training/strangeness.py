"""Held-out subjects as another recording might show them.

Held-out frames are as familiar to a model as the labelled ones, so it is hardly ever unsure and yet right. Scores that
are fitted on those alone are far too low in a new recording.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from chainsdask.core import boxes
from chainsdask.features.views import view_of
from chainsdask.training.augmentation import Lighting, relit
from chainsdask.training.subjects import Subject

# All are beyond what the chains are trained on, and within what a person would still label.
_RESIZING, _TURNING = 0.25, 15.0
_LIGHTING = Lighting(exposure=0.3, gamma=0.5, white_balance=0.1)
# The most blur, as a share of the tolerance, and the most noise in grey levels.
_BLUR, _NOISE = 0.25, 10.0
# In pixels. It bounds the memory that a huge frame takes.
_MOST_RADIUS = 1500


def estranged(subjects: Sequence[Subject], image: np.ndarray, tolerance: float) -> list[Subject]:
    """The subjects of one `image`: resized, tilted, relit, blurred and noisy. `tolerance` is in its pixels."""
    first = subjects[0]
    rng = np.random.default_rng(first.seed)
    zoom = math.exp(rng.uniform(-_RESIZING, _RESIZING))
    middle = np.nanmean(first.points, 0) if first.visible.any() else np.array(image.shape[1::-1]) / 2
    view = view_of(image.shape, zoom, middle, _MOST_RADIUS, degrees=rng.uniform(-_TURNING, _TURNING))
    picture = cv2.GaussianBlur(view.render(image), (0, 0), max(rng.uniform(0, _BLUR) * tolerance, 0.1))
    noise = rng.uniform(0, _NOISE) * rng.standard_normal((*picture.shape[:2], 1), np.float32)
    picture = (relit(picture, rng, _LIGHTING) + noise).clip(0, 255).astype(np.uint8)
    copies = []
    for subject in subjects:
        reference = subject.reference
        if reference is not None:
            reference = boxes.around(view.from_image(boxes.centres(reference)), zoom * boxes.extents(reference))
        points = view.from_image(subject.points)
        copies.append(Subject(picture.copy, points, reference, subject.group, unlabelled=subject.unlabelled))
    return copies
