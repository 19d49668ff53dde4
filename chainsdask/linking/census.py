"""What must be known of a whole video before any of it is linked: how many individuals it has, and how they differ."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chainsdask.linking.appearance import Metric, MetricLearner
from chainsdask.linking.gallery import Gallery
from chainsdask.linking.kinds import KindFinder
from chainsdask.linking.sightings import SeenFrame, gathered
from chainsdask.linking.sketch import sketch_of
from chainsdask.linking.windows import window_length, windows

Frames = Callable[[], Iterable[SeenFrame]]
"""Gives a video's frames from the first, each time that it is called."""

_SCORE_BINS = 100
_FRAMES_A_BLOCK = 256
# The usual score is this quantile of each frame's best, since many frames may show nobody; and at least so much.
_USUAL_QUANTILE, _LEAST_USUAL = 0.8, 0.2
# A number of individuals must be seen at once in this share of the frames. Less counts an animal that seldom shows
# itself, and a lasting mistake too.
_LEAST_SHARE = 0.002
# If that number is seen in less than this share of the frames, animals hide so much that their looks may show more.
_SELDOM = 0.2


class Overview(NamedTuple):
    frames: int
    sightings: int
    most_at_once: int
    usual_score: float
    look_bytes: int

    @property
    def window(self) -> int:
        return window_length(self.sightings / max(self.frames, 1))


@dataclass(frozen=True)
class Census:
    overview: Overview
    individuals: int
    metric: Metric
    means: np.ndarray | None
    """(individuals, features) how each looks, if the video's tracklets show that plainly."""


def overview_of(frames: Frames, as_boxes: bool) -> Overview:
    best_scores = np.zeros(_SCORE_BINS + 1, int)
    count = sightings = most_at_once = look_bytes = 0
    for block, _ in windows(frames(), _FRAMES_A_BLOCK, 0, 0):
        seen, looks = gathered(block, 0, as_boxes)
        _, starts, crowds = np.unique(seen.times, return_index=True, return_counts=True)
        best = np.maximum.reduceat(seen.scores, starts).clip(0, 1)
        best_scores += np.bincount((best * _SCORE_BINS).astype(int), minlength=len(best_scores))
        count += len(block)
        sightings += len(seen.times)
        most_at_once = max(most_at_once, int(crowds.max(initial=0)))
        look_bytes = looks.shape[1]
    usual = np.searchsorted(np.cumsum(best_scores), _USUAL_QUANTILE * best_scores.sum()) / _SCORE_BINS
    return Overview(count, sightings, most_at_once, max(float(usual), _LEAST_USUAL), look_bytes)


def take_census(
    frames: Frames, overview: Overview, as_boxes: bool, individuals: int | None, gallery: Gallery | None
) -> Census:
    """`individuals` is their number, if the user has given it."""
    learner = MetricLearner(overview.look_bytes)
    finder = KindFinder()
    frames_by_count = np.zeros(1, int)
    for position, (window, _) in enumerate(windows(frames(), overview.window, 0, 0)):
        seen, looks = gathered(window, position * overview.window, as_boxes)
        if len(seen.times):
            sketch = sketch_of(seen, window[0].area, overview.usual_score, overview.frames)
            learner.add_frames(seen, looks, sketch)
            finder.add_frames(seen, looks, sketch)
            counts = itertools.zip_longest(frames_by_count, np.bincount(sketch.head_counts), fillvalue=0)
            frames_by_count = np.array([sum(both) for both in counts])
    if gallery is not None and overview.look_bytes:
        learner.add_labelled(gallery.means, gallery.within)
    with_at_least = np.cumsum(frames_by_count[::-1])[::-1]
    counted = max(int(np.sum(with_at_least > _LEAST_SHARE * overview.frames)) - 1, 1)
    metric = learner.metric(individuals or counted)
    kinds = finder.kinds(metric, individuals or counted)
    if with_at_least[counted:].max(initial=0) < _SELDOM * overview.frames and not kinds.is_shared.any():
        counted = max(counted, len(kinds.means))
    return Census(overview, individuals or counted, metric, kinds.for_each_of(individuals or counted))
