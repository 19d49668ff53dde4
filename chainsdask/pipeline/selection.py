"""Choosing frames that are worth labelling: from all over the recordings, and more where a model is unsure.

The very least sure frames are mostly oddities, such as a hand over the arena, and teach less than random ones do.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.core.sequences import batches, evenly
from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.pictures import grey_thumbnail, pictures_of
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.summary import FRAMES_A_TASK
from chainsdask.store.batches import BatchReader
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

# So many frames of a run, evenly spaced, are weighed. More catch briefer troubles.
_MOST_WEIGHED = 50_000
# A frame is as good as they come if its doubt is at this quantile, since parts that are hidden always score low.
_USUAL_DOUBT = 0.1
# Such a frame still weighs this share of the mean. More spreads the labels wider, and less gives more to the worst.
_LEAST_WEIGHT = 0.15
# A frame is compared with so many of the pool on each side of it, so that time grows only in step with the pool.
_COMPARED = 1000
_THUMBNAIL_SIZE = (32, 32)
_THUMBNAILS_A_TASK = 128


def spread_frames(sources: Sequence[Source], most: int) -> list[Frame]:
    """At most `most` frames, evenly spaced over the sources end to end."""
    starts = np.cumsum([0, *(source.frames for source in sources)])
    picks = np.array(evenly(range(starts[-1]), most), int)
    owners = np.searchsorted(starts, picks, "right") - 1
    return [Frame(sources[owner].path, int(pick - starts[owner])) for owner, pick in zip(owners.tolist(), picks)]


class _Doubt(NamedTuple):
    frame: Frame
    doubt: float
    """The share of its parts that should be wrong."""


def unsure_frames(run: StoredRun, parts: Sequence[str], most: int, session: Session) -> list[Frame]:
    """Up to `most` frames that the model was not trained on, each stretch of the run in proportion to its doubt.

    So the worst recordings give the most.
    """
    labels = [run.names.index(part) for part in parts]
    sources = run.done_sources()
    stride = math.ceil(sum(source.frames for source in sources) / _MOST_WEIGHED)
    jobs = [(run.folder, piece, labels, stride) for piece in pieces_of(sources, FRAMES_A_TASK)]
    trained_on = run.header.model.trained_on if run.header.model else []
    trained = {Frame(run.locate(frame.source), frame.number) for frame in trained_on}
    found = [one for some in session.map("rank frames", _doubts, jobs) for one in some if one.frame not in trained]
    if len(found) <= most:
        return [one.frame for one in found]
    doubts = np.array([one.doubt for one in found])
    excess = np.maximum(doubts - np.quantile(doubts, _USUAL_DOUBT), 0) + 1e-9
    return [found[position].frame for position in in_proportion(excess + _LEAST_WEIGHT * excess.mean(), most)]


def in_proportion(weights: np.ndarray, count: int) -> list[int]:
    """`count` distinct positions, evenly spaced along the positive weights end to end: systematic sampling."""
    chances = weights * count / weights.sum()
    while chances.max() > 1:  # What is certain to be taken passes its excess on to the rest.
        is_certain = chances >= 1
        chances = np.where(is_certain, 1, chances * (count - is_certain.sum()) / chances[~is_certain].sum())
    return np.searchsorted(chances.cumsum(), np.arange(count) + 0.5).tolist()


def _doubts(folder: Path, sources: Sequence[Source], labels: Sequence[int], stride: int) -> list[_Doubt]:
    """Of every `stride`th frame. One with no guess at all has no subject in it, and would teach nothing."""
    reader = BatchReader(folder)
    found = []
    passed = 0
    for source in sources:
        for results in reader.results(source):
            rows, count = results.rows, len(results.numbers)
            is_asked = np.isin(rows["label"], labels) & np.isfinite(rows["x"])
            owners = results.for_each_row(np.arange(count))[is_asked]
            guesses = np.bincount(owners, minlength=count)
            misses = np.bincount(owners, 1 - rows["score"][is_asked], count)
            for i in range(-passed % stride, count, stride):
                if guesses[i]:
                    found.append(_Doubt(Frame(source.path, int(results.numbers[i])), misses[i] / guesses[i]))
            passed += count
    return found


def varied_frames(pool: Sequence[Frame], count: int, session: Session) -> list[Frame]:
    """One frame of each of `count` equal stretches of the pool, so that recordings keep their shares of it."""
    found = session.map("look at frames", _thumbnails, [(some,) for some in batches(pool, _THUMBNAILS_A_TASK)])
    thumbnails = {frame: thumbnail for some in found for frame, thumbnail in some.items()}
    readable = [frame for frame in pool if frame in thumbnails]
    if not readable:
        raise UsageError("there is no readable frame left to suggest")
    if len(readable) <= count:
        return readable
    vectors = np.array([thumbnails[frame].ravel() for frame in readable], np.float32)
    return [readable[position] for position in representatives(vectors, count)]


def representatives(vectors: np.ndarray, count: int) -> list[int]:
    """From each of `count` stretches of the (n, length) vectors, the one that most shortens all's way to a chosen one.

    That is greedy facility location. It takes what is common and not yet shown, and does not chase lone oddities.
    """
    from sklearn.metrics import euclidean_distances

    to_chosen = np.full(len(vectors), np.linalg.norm(np.ptp(vectors, axis=0)))
    chosen = []
    for stretch in np.array_split(np.arange(len(vectors)), count):
        nearby = slice(max(stretch[0] - _COMPARED, 0), stretch[-1] + _COMPARED)
        distances = np.minimum(euclidean_distances(vectors[stretch], vectors[nearby]), to_chosen[nearby])
        best = distances.sum(1).argmin()
        chosen.append(int(stretch[best]))
        to_chosen[nearby] = distances[best]
    return chosen


def _thumbnails(frames: Sequence[Frame]) -> dict[Frame, np.ndarray]:
    readable = ((frame, decoded.image) for frame, decoded in pictures_of(frames) if decoded.image is not None)
    return {frame: grey_thumbnail(image, _THUMBNAIL_SIZE) for frame, image in readable}
