"""Where the individuals of a few videos went, sampled on the cluster for the report's maps."""

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.poses import as_complex
from chainsdask.core.records import SAMPLE, Results
from chainsdask.core.sequences import evenly
from chainsdask.io.frames import read_frames
from chainsdask.measures import body
from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.frames import index_in
from chainsdask.pipeline.measuring.sightings import Sifter
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.summary import FRAMES_A_TASK, sifter_of
from chainsdask.report.drawing import Canvas
from chainsdask.store.batches import BatchReader
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

_SAMPLED_FRAMES, _SHAPE_POSES = 20_000, 200
# An animal that moves is in few of so many frames at any one place, and so their median leaves it out.
_BACKGROUND_FRAMES, _BACKGROUND_SIDE = 5, 640


def journeys_of(run: StoredRun, sources: Sequence[Source], session: Session) -> dict[str, np.ndarray]:
    """For each source, `SAMPLE` rows of its individuals' centres in evenly spread frames.

    A row's score is the share of the individual's parts that are sure.
    """
    strides = {source.path: math.ceil(source.frames / _SAMPLED_FRAMES) for source in sources}
    jobs = [(run.folder, sifter_of(run.header), strides, piece) for piece in pieces_of(sources, FRAMES_A_TASK) if piece]
    pieces = [entry for piece in session.map("summarise", _sample, jobs) for entry in piece]
    return {
        path: np.concatenate([np.empty(0, SAMPLE), *(rows for owner, rows in pieces if owner == path)])
        for path in strides
    }


def _sample(
    folder: Path, sifter: Sifter, strides: dict[str, int], sources: Sequence[Source]
) -> list[tuple[str, np.ndarray]]:
    reader = BatchReader(folder)
    return [
        (source.path, _centres(results, source, sifter, strides[source.path]))
        for source in sources
        for results in reader.results(source)
    ]


def _centres(results: Results, source: Source, sifter: Sifter, stride: int) -> np.ndarray:
    found = sifter.sightings(results, source)
    found = found.take(np.isin(found.numbers, results.numbers[::stride]))
    poses = as_complex(found.points)
    places = body.centres(poses, body.mean_shape(as_complex(found.some(_SHAPE_POSES).points)))
    samples = np.empty(len(poses), SAMPLE)
    samples["frame"] = found.numbers
    samples["time"] = results.times[np.searchsorted(results.numbers, found.numbers)]
    samples["instance"] = found.instances
    samples["label"] = found.labels
    samples["x"], samples["y"] = places.real, places.imag
    samples["score"] = (~np.isnan(poses)).mean(1)
    return samples[~np.isnan(places)]


def background_of(run: StoredRun, source: Source) -> np.ndarray | None:
    """A small picture of the empty arena. None if the video can no longer be read."""
    images = []
    with contextlib.suppress(UsageError):
        index = index_in(run, source)
        numbers = evenly(range(index.count), _BACKGROUND_FRAMES) if index.seekable else [0]
        for decoded in read_frames(source.path, index, numbers):
            if decoded.image is not None:
                images.append(Canvas(decoded.image, min(_BACKGROUND_SIDE / max(decoded.image.shape[:2]), 1)).pixels)
    if not images:
        return None
    return np.median([image for image in images if image.shape == images[0].shape], axis=0).astype(np.uint8)
