"""What a backbone is shown: only where parts can be, at the resolution that a budget of tokens allows."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.sequences import evenly
from chainsdask.features.token_maps import whole_tokens
from chainsdask.features.views import View, view_of
from chainsdask.training.crops import CropConfig
from chainsdask.training.subjects import Subject, placed

_DIRECTIONS = 16
# The bounds hold this share of the labelled poses, with this room past them. More of either makes each token coarser.
_SHARE_HELD = 0.99
_ROOM = 0.4
# In units: the least side of a token, however many tokens the budget allows.
_FINEST_TOKEN = 0.3
# More token maps vary the training views more, and each costs a pass of the backbone.
_FEWEST_MAPS = 480
_MOST_MAPS_PER_SUBJECT = 12
_SUBJECTS_MEASURED = 40


@dataclasses.dataclass(frozen=True)
class Coverage:
    """Lengths are in reference widths, or in pixels if there is no reference."""

    token_length: float
    """The side of a token."""
    bounds: tuple[float, ...]
    """How far to look from the subject's centre, in evenly spaced directions from +x. Empty for whole frames."""
    maps_per_subject: int
    """In training."""

    def tokens_wanted(
        self,
        shape: tuple[int, ...],
        centre: np.ndarray | None,
        reference_width: float,
        token_side: int,
        degrees: float = 0.0,
        mirrored: bool = False,
    ) -> tuple[View, np.ndarray]:
        """A view of an image, and which of its (rows, columns) tokens are on the image and in bounds of `centre`."""
        if not self.bounds:
            centre = None
        pixels_per_length = token_side / self.token_length
        radius = max(self.bounds, default=0) * pixels_per_length
        view = view_of(shape, pixels_per_length / reference_width, centre, radius, degrees=degrees, mirrored=mirrored)
        view, token_centres = whole_tokens(view, token_side)
        wanted = view.shows_image(token_centres.reshape(-1, 2), shape).reshape(token_centres.shape[:2])
        if centre is not None:
            reaches = (token_centres - view.from_image(centre)) @ _directions(len(self.bounds))
            wanted &= (reaches <= np.multiply(self.bounds, pixels_per_length)).all(-1)
        if not wanted.any():
            wanted[0, 0] = True
        top, left = np.argwhere(wanted).min(0)
        bottom, right = np.argwhere(wanted).max(0) + 1
        matrix = view.matrix - token_side * np.array([[0, 0, left], [0, 0, top]])
        size = token_side * int(right - left), token_side * int(bottom - top)
        return View(matrix, size), wanted[top:bottom, left:right]


def coverage_for(
    subjects: Sequence[Subject],
    shapes: Sequence[tuple[int, int]],
    crop: CropConfig,
    window_radius: float | None,
    tokens: int,
    token_side: int,
) -> Coverage:
    """What takes about `tokens` tokens a subject. `window_radius` is the region proposer's, if there is one."""
    sides = 1 if crop.mirror is None else 2
    maps_per_side = min(math.ceil(_FEWEST_MAPS / len(subjects) / sides), _MOST_MAPS_PER_SUBJECT // sides)
    finest = Coverage(_FINEST_TOKEN * crop.scale, _bounds(subjects, crop, window_radius), sides * maps_per_side)
    counts = []
    for subject in evenly(subjects, _SUBJECTS_MEASURED):
        shape = shapes[subject.example]
        _, wanted = finest.tokens_wanted(shape, centre_of(subject), subject.reference_width, token_side)
        counts.append(wanted.sum())
    coarsening = max(float(np.mean(counts)) / tokens, 1) ** 0.5
    return dataclasses.replace(finest, token_length=round(finest.token_length * coarsening, 3))


def _bounds(subjects: Sequence[Subject], crop: CropConfig, window_radius: float | None) -> tuple[float, ...]:
    if crop.radius:
        poses = placed(subjects)
        if crop.mirror:
            poses = np.concatenate([poses, poses * (-1, 1)])
        reaches = np.nanmax(poses @ _directions(_DIRECTIONS), 1)
        bounds = np.quantile(reaches, _SHARE_HELD, axis=0).clip(0) + _ROOM
        if crop.rotation > 90:
            bounds[:] = bounds.max()
    elif window_radius:
        bounds = np.full(_DIRECTIONS, window_radius)
    else:
        return ()
    return tuple(bounds.round(2).tolist())


def _directions(count: int) -> np.ndarray:
    """(2, count) unit vectors."""
    angles = np.arange(count) * 2 * np.pi / count
    return np.array([np.cos(angles), np.sin(angles)])


def centre_of(subject: Subject) -> np.ndarray | None:
    """Of its reference, or else of its visible parts. None if it has neither."""
    if subject.reference is not None:
        return boxes.centres(subject.reference)
    visible = subject.points[subject.visible]
    return (visible.min(0) + visible.max(0)) / 2 if len(visible) else None
