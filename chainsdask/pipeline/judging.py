"""Comparing a run with labels, on the cluster."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import DETECTION, Frame, FrameResult
from chainsdask.core.sequences import batches
from chainsdask.evaluation.candidates import box_candidates
from chainsdask.evaluation.frames import Recording, match_objects, match_parts, recordings_summary
from chainsdask.evaluation.identities import Candidates
from chainsdask.evaluation.tracks import TrackCounts, count_track, track_summary
from chainsdask.io.frames import content_id
from chainsdask.io.labels import read_labels
from chainsdask.io.labels.merging import with_parts
from chainsdask.pipeline.examples import look_over, say_notes
from chainsdask.pipeline.pairing import Offset, Pair, pair_frames, place_in
from chainsdask.pipeline.pictures import TrainingPictures, pictures_of
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.sources import require_unchanged
from chainsdask.store.batches import BatchReader
from chainsdask.store.headers import ModelHeader, RunHeader, TrainedFrame
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

_FRAMES_A_TASK = 250


class _Labelled(NamedTuple):
    pair: Pair
    instances: Sequence[Instance]
    cut: Offset | None


class _Compared(NamedTuple):
    """A labelled frame that the run covers. Its `result` is None if the run could not read it."""

    pair: Pair
    instances: Sequence[Instance]
    result: FrameResult | None
    image: np.ndarray | None

    @property
    def rows(self) -> np.ndarray:
        return np.empty(0, DETECTION) if self.result is None else self.result.rows


class Judged(NamedTuple):
    """A labelled frame of the run. `matches` are as `evaluation.frames` makes them."""

    pair: Pair
    instances: Sequence[Instance]
    """In the pixels of the run's frame."""
    trained: bool
    readable: bool
    matches: Any
    candidates: Candidates


class _ModelFacts(NamedTuple):
    """What a task must know of the run's model."""

    finds: str
    names: Sequence[str]
    several: bool
    threshold: float


class Evaluation(NamedTuple):
    """`figures` is what `evaluate` returns. The frames' matches are for the report."""

    figures: dict[str, Any]
    unseen: Sequence[Judged]
    trained: Sequence[Judged]


def check_comparable(labels: Labels, origin: str, header: RunHeader, sources: Sequence[Source]) -> list[Pair]:
    """The labelled frames that may be in a run of these sources. Raises if the two cannot be compared."""
    if not labels.frames:
        raise UsageError(f"{origin}: nothing is labelled there")
    names = header.subject_names
    known = labels.parts if header.finds == "parts" else labels.classes
    if header.finds != "tracks" and not set(known) & set(names):
        raise UsageError(
            f"{origin}: the run finds {', '.join(names)}, but the labels have {', '.join(known) or 'no keypoints'}"
        )
    pairs = pair_frames(list(labels.frames), sources)
    if not pairs:
        first = next(iter(labels.frames))
        raise UsageError(
            f"{origin}: none of its labelled frames is in the run. Frames match by full path, never by name alone: "
            f"the labels begin with {first}, and the run with {sources[0].path}"
        )
    return pairs


def judge(run: StoredRun, files: Sequence[Path], session: Session) -> Evaluation:
    labels, origin = read_labels(files), ", ".join(map(str, files))
    say_notes(labels.notes, session)
    pairs = check_comparable(labels, origin, run.header, run.sources)
    require_unchanged(list({pair.source.path: pair.source for pair in pairs}.values()), session.progress.say)
    labelled = []
    for pair in pairs:
        instances = [with_parts(one, labels.parts, run.header.subject_names) for one in labels.frames[pair.labelled]]
        labelled.append(_Labelled(pair, instances, labels.offsets.get(pair.labelled)))
    if run.header.model is None:
        evaluation = _judge_tracks(run, labelled, session)
        matched = len(labelled)
    else:
        evaluation = _judge_frames(run, run.header.model, labelled, session)
        matched = len(evaluation.unseen) + len(evaluation.trained)
    if not evaluation.figures["unseen"] and not evaluation.figures["trained"]:
        raise UsageError(f"{origin}: {_why_none(pairs[0])}")
    unreadable = sum(not one.readable for one in [*evaluation.unseen, *evaluation.trained])
    totals = {"not_in_run": len(labels.frames) - matched, "unreadable": unreadable}
    return evaluation._replace(figures={"finds": run.header.finds} | evaluation.figures | totals)


def _why_none(pair: Pair) -> str:
    if pair.unproven:
        return (
            f"no labelled image shows a frame of the run. {pair.labelled} is named like frame {pair.number} of "
            f"{pair.source.path}, but the run leaves that frame out, or the two are different pictures"
        )
    return (
        f"the run has no frame to compare with these labels, which begin with {pair.labelled}; was it given --frames?"
    )


def _judge_frames(run: StoredRun, model: ModelHeader, labelled: Sequence[_Labelled], session: Session) -> Evaluation:
    trained_on = TrainingPictures(_trained_frames(run, model, session))
    facts = _ModelFacts(model.finds, model.names, model.several, run.header.threshold)
    jobs = [(run.folder, facts, trained_on, some) for some in batches(labelled, _FRAMES_A_TASK)]
    judged = {one.pair.labelled: one for some in session.map("evaluate", _match, jobs) for one in some}
    unseen = [one for one in judged.values() if not one.trained]
    trained = [one for one in judged.values() if one.trained]
    groups = {"unseen": _by_recording(unseen, run), "trained": _by_recording(trained, run)}
    (figures,) = session.map("evaluate", _summarise, [(model.finds, model.names, groups)])
    return Evaluation(figures, unseen, trained)


def _by_recording(judged: Sequence[Judged], run: StoredRun) -> dict[str, Recording]:
    groups: dict[str, list[Judged]] = {}
    for one in sorted(judged, key=lambda one: (one.pair.source.path, one.pair.number)):
        groups.setdefault(one.pair.source.recording, []).append(one)
    return {
        name: Recording(
            matches=[one.matches for one in some],
            candidates=[one.candidates for one in some],
            is_linked=run.has_identities(some[0].pair.source),
        )
        for name, some in groups.items()
    }


def _trained_frames(run: StoredRun, model: ModelHeader, session: Session) -> list[TrainedFrame]:
    """At their present paths. Those whose pictures the model did not record are read, if they are still there."""
    frames = [frame._replace(source=run.locate(frame.source)) for frame in model.trained_on]
    unknown = [Frame(frame.source, frame.number) for frame in frames if not frame.picture]
    found = session.map("read training frames", look_over, [(some,) for some in batches(unknown, _FRAMES_A_TASK)])
    return frames + [fact.identity for some in found for fact in some.values() if not isinstance(fact, str)]


def _judge_tracks(run: StoredRun, labelled: Sequence[_Labelled], session: Session) -> Evaluation:
    sequences = {path: list(some) for path, some in itertools.groupby(labelled, lambda entry: entry.pair.source.path)}
    jobs = [(run.folder, some, run.header.threshold) for some in sequences.values()]
    counts = session.map("evaluate", _count_track, jobs)
    counted = {path: count for path, count in zip(sequences, counts) if count.boxes}
    return Evaluation({"unseen": track_summary(counted) if counted else None, "trained": None}, [], [])


def _compared(folder: Path, labelled: Sequence[_Labelled], with_images: bool) -> Iterator[_Compared]:
    reader = BatchReader(folder)
    for _, group in itertools.groupby(labelled, lambda entry: entry.pair.source.path):
        entries = list(group)
        source = entries[0].pair.source
        found = _results(reader, source, {entry.pair.number for entry in entries})
        by_number: dict[int, list[_Labelled]] = {}
        for entry in (entry for entry in entries if entry.pair.number in found):
            by_number.setdefault(entry.pair.number, []).append(entry)
        images: Iterator[np.ndarray | None] = itertools.repeat(None)
        if with_images or any(entry.pair.unproven for entry in entries):
            images = (decoded.image for _, decoded in pictures_of([Frame(source.path, n) for n in by_number]))
        for (number, some), image in zip(by_number.items(), images):
            for entry in some:
                instances = _in_frame(entry, image) if entry.pair.unproven else entry.instances
                if instances is not None:
                    yield _Compared(entry.pair, instances, found[number], image)


def _results(reader: BatchReader, source: Source, numbers: set[int]) -> dict[int, FrameResult | None]:
    """For those of the frames that the run covers. None for one that it could not read."""
    if source.fault and not source.frames:
        return dict.fromkeys(numbers)
    found: dict[int, FrameResult | None] = {}
    for results in reader.results(source, min(numbers), max(numbers)):
        found |= {number: None for number, _ in results.faults}
        found |= {frame.number: frame for frame in results if frame.number in numbers}
    return found


def _in_frame(entry: _Labelled, frame: np.ndarray | None) -> list[Instance] | None:
    """The labels of an image that was taken from a video, in that video's pixels. None if it is another picture."""
    ((_, labelled),) = pictures_of([entry.pair.labelled])
    if frame is None or labelled.image is None:
        return None
    offset = place_in(frame, labelled.image, entry.cut)
    return None if offset is None else [_shifted(one, offset) for one in entry.instances]


def _shifted(instance: Instance, offset: Offset) -> Instance:
    box = instance.box and (instance.box[0] + offset[0], instance.box[1] + offset[1], *instance.box[2:])
    points = None if instance.points is None else instance.points + offset
    return dataclasses.replace(instance, box=box, points=points)


def _match(
    folder: Path, facts: _ModelFacts, trained_on: TrainingPictures, labelled: Sequence[_Labelled]
) -> list[Judged]:
    judged = []
    for frame in _compared(folder, labelled, with_images=True):
        matches: Any
        if facts.finds == "parts":
            size = frame.result.size if frame.result else None
            matches = match_parts(frame.rows, frame.instances, facts.names, size, facts.several)
            candidates = matches.candidates
        else:
            matches = match_objects(frame.rows, frame.instances, facts.names)
            # The labels past the classes are of objects' part boxes.
            is_claim = (frame.rows["score"] >= facts.threshold) & (frame.rows["label"] < len(facts.names))
            candidates = box_candidates(frame.rows[is_claim], frame.instances, facts.names)
        trained = trained_on.has_file_of(frame.pair.labelled, content_id(frame.pair.labelled))
        trained = trained or (frame.image is not None and trained_on.has_picture(frame.image))
        judged.append(Judged(frame.pair, frame.instances, trained, frame.result is not None, matches, candidates))
    return judged


def _summarise(finds: str, names: Sequence[str], groups: dict[str, dict[str, Recording]]) -> dict[str, Any]:
    return {key: recordings_summary(finds, names, matches) if matches else None for key, matches in groups.items()}


def _count_track(folder: Path, labelled: Sequence[_Labelled], threshold: float) -> TrackCounts:
    frames = list(_compared(folder, labelled, with_images=False))
    identities = {identity for frame in frames for identity in frame.rows["instance"].tolist()}
    # The first frame's boxes were given, so they prove nothing, and nothing was tracked before it.
    first = _first_tracked_frame(folder, labelled[0].pair.source)
    later = [(frame.rows, frame.instances) for frame in frames if frame.pair.number > first]
    return count_track(later, identities, threshold)


def _first_tracked_frame(folder: Path, source: Source) -> int:
    batches_as_stored = BatchReader(folder, as_stored=True).results(source)
    return next((frame.number for results in batches_as_stored for frame in results if len(frame.rows)), 0)
