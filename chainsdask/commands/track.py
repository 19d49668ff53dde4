"""The track command."""

import dataclasses
import itertools
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.method import under, within
from chainsdask.core.records import DETECTION, Box
from chainsdask.core.settings import given_settings
from chainsdask.io.labels import read_labels
from chainsdask.io.paths import StrPath, as_paths, images_in, is_stack, is_video
from chainsdask.pictorial.tracker import Settings, Tracker
from chainsdask.pipeline.batches import Outcome, count_in, work_through
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.clusters.tasks import Compiles
from chainsdask.pipeline.pairing import pair_frames
from chainsdask.pipeline.planning import Batch, plan_run
from chainsdask.pipeline.results import Run
from chainsdask.pipeline.running import carry_out, run_session
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.runs import Source, key_of

_SMALLEST = 4


class Start(NamedTuple):
    """The objects of one sequence, in the first frame that is labelled."""

    frame: int
    boxes: Sequence[Box]
    identities: Sequence[int]
    names: Sequence[str]


def track(
    inputs: StrPath | Sequence[StrPath],
    boxes: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    settings: Mapping[str, Any] | None = None,
    **where: Unpack[Where],
) -> Run:
    """Follow objects through videos or folders of frames, from their boxes in each one's first labelled frame.

    `boxes` is one label file for each input, or one file that names frames of them all. Calling again resumes.
    """
    chosen, starts = check_tracking(inputs, boxes, settings)
    names = sorted({name for start in starts.values() for name in start.names})
    identity = {"tracker setting": vars(chosen), "set of classes": names}
    header = {
        "identity": identity,
        "finds": "tracks",
        "names": names,
        "threshold": chosen.threshold,
        "model": None,
        "inputs": [],
    }
    with run_session("track", Path(out).absolute(), header, where) as session:
        plan = plan_run(
            dict.fromkeys(starts),
            slice(None),
            lambda path: key_of(starts[path]),
            session,
            session.folder,
            sequences=True,
        )
        undone = {batch.name for batch in plan.undone}
        # Each batch starts from the state that the one before it stored, so all after an undone batch are redone too.
        queues = [list(itertools.dropwhile(lambda batch: batch.name not in undone, some)) for some in plan.by_sequence]
        plan = dataclasses.replace(plan, undone=[batch for queue in queues for batch in queue])
        before = {later: earlier for source in plan.sources for earlier, later in itertools.pairwise(source.batches)}

        def work() -> int:
            rows = 0
            for batch in plan.undone:
                shutil.rmtree(session.folder / batch.name, ignore_errors=True)
            for step in itertools.zip_longest(*queues):
                batches = [batch for batch in step if batch is not None]
                jobs = [
                    (session.folder, b, before.get(b.name), starts[b.sources[0].path], names, chosen) for b in batches
                ]
                outcomes = session.cluster.run(session.progress, "track", _track, jobs, len(jobs), Compiles("track"))
                for i, outcome in outcomes:
                    count_in(session.progress, batches[i], outcome)
                    rows += outcome.rows
            return rows

        carry_out(plan, session, "track", work)
    return Run(out)


def check_tracking(
    inputs: StrPath | Sequence[StrPath], boxes: StrPath | Sequence[StrPath], settings: Mapping[str, Any] | None
) -> tuple[Settings, dict[str, Start]]:
    paths, files = [_sequence(path) for path in as_paths(inputs)], as_paths(boxes)
    if len(files) not in (1, len(paths)):
        raise UsageError(f"--boxes: give one file, or one for each of the {len(paths)} inputs")
    starts = {
        path: _start(path, file, own=len(files) == len(paths)) for path, file in zip(paths, itertools.cycle(files))
    }
    return Settings(**given_settings(Settings, settings or {})), dict(sorted(starts.items()))


def _sequence(path: Path) -> str:
    path = path / "img1" if (path / "img1").is_dir() else path
    if not (images_in(path) if path.is_dir() else path.exists() and (is_video(path) or is_stack(path))):
        raise UsageError(f"{path}: expected a video, a TIFF stack or a folder of frames")
    return os.path.realpath(path)


def _start(path: str, file: Path, own: bool) -> Start:
    """A file that is this input's `own` need not name it: its first frame with boxes is taken to be the input's."""
    frames = {frame: some for frame, some in read_labels([file]).frames.items() if any(one.box for one in some)}
    pairs = [(pair.number, pair.labelled) for pair in pair_frames(list(frames), [Source(path, "", still=False)])]
    if not (pairs := pairs or [(frame.number, frame) for frame in frames if own]):
        raise UsageError(f"{file}: it has no boxes for {path}")
    number, frame = min(pairs)
    objects = [one for one in frames[frame] if one.box and not one.crowd and not one.difficult]
    boxes = [one.box for one in objects if one.box]
    identities = [i if one.identity is None else one.identity for i, one in enumerate(objects)]
    if not objects or len(set(identities)) < len(objects) or min(min(box[2:]) for box in boxes) < _SMALLEST:
        raise UsageError(
            f"{file}: its first frame needs boxes of at least {_SMALLEST} pixels, each with its own identity"
        )
    return Start(number, boxes, identities, [one.name for one in objects])


def _track(
    folder: Path, batch: Batch, previous: str | None, start: Start, names: Sequence[str], settings: Settings
) -> Outcome:
    state = within(StoredBundle(folder / previous).verify(), "tracker") if previous else {}
    tracker, kinds = Tracker(state, settings) if state else None, np.array([names.index(name) for name in start.names])

    def find(_member: int, number: int, image: np.ndarray) -> np.ndarray:
        nonlocal tracker
        if number < start.frame:
            return np.empty(0, DETECTION)
        if tracker is None:
            tracker = Tracker.start(image, np.array(start.boxes), np.array(start.identities), settings)
        else:
            tracker.step(image)
        return tracker.rows(image.shape, kinds)

    return work_through(
        folder, batch, names, settings.threshold, find, lambda: under("tracker", tracker.state if tracker else {})
    )
