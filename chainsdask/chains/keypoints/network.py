"""Showing subjects to a pretrained backbone.

It costs fifty times as much as all the other features. So it sees only where parts can be, at the resolution that a
budget of tokens allows, and each subject's many training copies share a few impressions.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from chainsdask.chains.keypoints.recipe import Coverage, Recipe
from chainsdask.core import boxes
from chainsdask.core.method import Bundle, TaskRunner
from chainsdask.core.sequences import evenly
from chainsdask.features.views import View, view_of
from chainsdask.networks.dinov2 import TOKEN, Backbone
from chainsdask.networks.token_maps import Impression, impression_of, whole_tokens
from chainsdask.training.subjects import Subject, placed

TOKENS = 144
_DIRECTIONS = np.array([f(np.arange(16) * np.pi / 8) for f in (np.cos, np.sin)])
_ROOM, _FINEST = 0.4, 0.3
_FEWEST_IMPRESSIONS, _MOST_A_SUBJECT = 480, 12
_WHOLE_FRAMES = 8


def coverage_for(
    subjects: Sequence[Subject], shapes: Sequence[tuple[int, int]], recipe: Recipe, window: float | None, tokens: int
) -> Coverage:
    """What takes about `tokens` tokens a subject. `window` is the radius of the scout's, if there is one."""
    bounds = np.full(_DIRECTIONS.shape[1], window or math.inf)
    if recipe.radius:
        poses = placed(subjects)
        poses = np.concatenate([poses, poses * (-1, 1)]) if recipe.mirror else poses
        bounds = np.quantile(np.nanmax(poses @ _DIRECTIONS, 1), 0.99, axis=0).clip(0) + _ROOM
        bounds = np.full_like(bounds, bounds.max()) if recipe.rotation > 90 else bounds
    ways = 1 + (recipe.mirror is not None)
    copies = ways * min(math.ceil(_FEWEST_IMPRESSIONS / len(subjects) / ways), _MOST_A_SUBJECT // ways)
    finest = Coverage(_FINEST * recipe.scale, tuple(bounds.round(2).tolist()) if bounds[0] < math.inf else (), copies)
    counts = [_wanted(shapes[s.example], _middle(s), s.reference_width, finest)[1].sum() for s in evenly(subjects, 40)]
    return dataclasses.replace(finest, token=round(finest.token * max(float(np.mean(counts)) / tokens, 1) ** 0.5, 3))


def _middle(subject: Subject) -> np.ndarray | None:
    if subject.reference is not None:
        return boxes.centres(subject.reference)
    seen = subject.points[np.isfinite(subject.points[:, 0])]
    return (seen.min(0) + seen.max(0)) / 2 if len(seen) else None


def _wanted(
    shape: tuple[int, ...],
    middle: np.ndarray | None,
    ruler: float,
    coverage: Coverage,
    degrees: float = 0.0,
    mirrored: bool = False,
) -> tuple[View, np.ndarray]:
    """A view, and which of its tokens are on the image and within bounds of `middle`."""
    middle, rulers = middle if coverage.bounds else None, TOKEN / coverage.token
    reach = max(coverage.bounds, default=0) * rulers
    view, centres = whole_tokens(view_of(shape, rulers / ruler, middle, reach, degrees=degrees, mirrored=mirrored))
    wanted = view.shows_image(centres.reshape(-1, 2), shape).reshape(centres.shape[:2])
    if middle is not None:
        wanted &= ((centres - view.from_image(middle)) @ _DIRECTIONS <= np.multiply(coverage.bounds, rulers)).all(-1)
    wanted.flat[0] |= not wanted.any()
    (top, left), (bottom, right) = np.argwhere(wanted).min(0), np.argwhere(wanted).max(0) + 1
    matrix = view.matrix - TOKEN * np.array([[0, 0, left], [0, 0, top]])
    return View(matrix, (TOKEN * int(right - left), TOKEN * int(bottom - top))), wanted[top:bottom, left:right]


def impress(
    image: np.ndarray, middle: np.ndarray | None, ruler: float, coverage: Coverage, backbone: Backbone
) -> Impression:
    """What detection uses: around `middle`, or with None, of the whole image."""
    return impression_of(image, *_wanted(image.shape, middle, ruler, coverage), backbone)


def impressed(
    subjects: Sequence[Subject], recipe: Recipe, weights: Callable[[], Bundle], runner: TaskRunner
) -> tuple[list[Subject], Bundle]:
    """The subjects with their impressions, and the backbone's arrays."""
    (backbone,) = runner.map("store the backbone", _read_backbone, [(weights,)])
    jobs = [(dataclasses.replace(subject, group=0, example=0), recipe, backbone) for subject in subjects]
    made = runner.map("run the backbone", _impress_copies, jobs, keep=True)
    return [dataclasses.replace(subject, impressions=own) for subject, own in zip(subjects, made)], backbone


def _read_backbone(weights: Callable[[], Bundle]) -> Bundle:
    return weights()


def _impress_copies(subject: Subject, recipe: Recipe, arrays: Bundle) -> Bundle:
    """The first is as detection would have it. Odd ones are mirrored, if copies are."""
    assert recipe.coverage is not None
    image, backbone, rng = subject.read(), Backbone(arrays), np.random.default_rng(subject.seed)
    turns = np.linspace(-1, 1, recipe.coverage.copies, endpoint=False) + rng.uniform(0, 2 / recipe.coverage.copies)
    headings, made = [0.0, *(rng.permutation(turns)[1:] * recipe.rotation).tolist()], []
    for copy, degrees in enumerate(headings):
        middle, ruler = (
            _middle(subject),
            subject.reference_width * math.exp(rng.uniform(-1, 1) * recipe.size_jitter * bool(copy)),
        )
        if subject.reference is None and middle is not None:
            # A scout's window is never quite centred, and now and then the whole frame is searched instead.
            whole = not copy and subject.seed % _WHOLE_FRAMES == 0
            middle = None if whole else middle + rng.normal(0, recipe.scale / 2, 2)
        mirrored = recipe.mirror is not None and copy % 2 == 1
        view, wanted = _wanted(image.shape, middle, ruler, recipe.coverage, degrees, mirrored)
        made.append(impression_of(image, view, wanted, backbone))
    return {
        "headings": headings,
        "matrices": [one.matrix.tolist() for one in made],
        "grids": [one.grid.tolist() for one in made],
        "starts": np.cumsum([0] + [len(one.tokens) for one in made]).tolist(),
        "tokens": np.concatenate([one.tokens for one in made]),
    }


def impression_for(subject: Subject, copy: int) -> tuple[Impression | None, float | None]:
    """The impression that a copy shares, and how far that is turned. None with no backbone."""
    if (stored := subject.impressions) is None:
        return None, None
    i = copy % len(stored["headings"])
    tokens = stored["tokens"][slice(*stored["starts"][i : i + 2])]
    return Impression(np.array(stored["matrices"][i]), np.array(stored["grids"][i]), tokens), stored["headings"][i]
