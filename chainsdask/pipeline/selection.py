"""Choosing frames that are worth labelling: unsure ones, and varied ones."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.core.sequences import batches, evenly
from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.pictures import grey_thumbnail, pictures_of
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.summary import FRAMES_A_TASK, DoubtfulFrame, certainties
from chainsdask.store.batches import BatchReader
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

# Neighbouring frames are unsure together, so only one is taken from each stretch of this many.
_STRETCH = 10
_THUMBNAIL_SIZE = (32, 32)
_THUMBNAILS_A_TASK = 128


def spread_frames(sources: Sequence[Source], most: int) -> list[Frame]:
    """At most `most` frames, evenly spaced over the sources end to end."""
    starts = np.cumsum([0, *(source.frames for source in sources)])
    picks = np.array(evenly(range(starts[-1]), most), int)
    owners = np.searchsorted(starts, picks, "right") - 1
    return [Frame(sources[owner].path, int(pick - starts[owner])) for owner, pick in zip(owners.tolist(), picks)]


def unsure_frames(run: StoredRun, parts: Sequence[str], most: int, session: Session) -> list[Frame]:
    """The frames in which one of the parts scores lowest, apart from those that the model was trained on."""
    labels = [run.names.index(part) for part in parts]
    jobs = [(run.folder, piece, labels, most) for piece in pieces_of(run.done_sources(), FRAMES_A_TASK)]
    trained_on = run.header.model.trained_on if run.header.model else []
    trained = {Frame(run.locate(frame.source), frame.number) for frame in trained_on}
    ranked = sorted(entry for some in session.map("rank frames", _least_sure, jobs) for entry in some)
    frames = [Frame(entry.source, entry.number) for entry in ranked]
    return sorted([frame for frame in frames if frame not in trained][:most])


def _least_sure(folder: Path, sources: Sequence[Source], labels: Sequence[int], most: int) -> list[DoubtfulFrame]:
    reader = BatchReader(folder)
    found: list[DoubtfulFrame] = []
    for source in sources:
        for results in reader.results(source):
            rows = results.rows.copy()
            # A frame with no guess at all has no subject in it, or no reference, and labelling it would teach nothing.
            rows["score"][~np.isin(rows["label"], labels) | np.isnan(rows["x"])] = 1
            certainty = certainties(rows, results.offsets, "parts", 0)
            order = np.argsort(certainty, kind="stable")
            firsts = order[np.unique(results.numbers[order] // _STRETCH, return_index=True)[1]]
            found += [DoubtfulFrame(float(certainty[i]), source.path, int(results.numbers[i])) for i in firsts]
            found = sorted(found)[:most]
    return found


def varied_frames(pool: Sequence[Frame], count: int, session: Session) -> list[Frame]:
    """Frames whose thumbnails are far apart, by the seeding of k-means++, which does not chase lone oddities."""
    from sklearn.cluster import kmeans_plusplus

    found = session.map("look at frames", _thumbnails, [(some,) for some in batches(pool, _THUMBNAILS_A_TASK)])
    thumbnails = {frame: thumbnail for some in found for frame, thumbnail in some.items()}
    readable = [frame for frame in pool if frame in thumbnails]
    if not readable:
        raise UsageError("there is no readable frame left to suggest")
    if len(readable) <= count:
        return readable
    _, picks = kmeans_plusplus(np.array([thumbnails[frame].ravel() for frame in readable]), count, random_state=0)
    # Identical frames can be picked twice, and others then make up the count.
    distinct = list(dict.fromkeys([*picks.tolist(), *range(len(readable))]))[:count]
    return [readable[position] for position in sorted(distinct)]


def _thumbnails(frames: Sequence[Frame]) -> dict[Frame, np.ndarray]:
    readable = ((frame, decoded.image) for frame, decoded in pictures_of(frames) if decoded.image is not None)
    return {frame: grey_thumbnail(image, _THUMBNAIL_SIZE) for frame, image in readable}
