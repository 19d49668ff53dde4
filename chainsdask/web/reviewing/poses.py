"""A run's rows, as the page draws them."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from chainsdask.core.records import Results
from chainsdask.core.sequences import evenly
from chainsdask.io.labelling.marks import Mark
from chainsdask.report.skeletons import guessed_skeleton
from chainsdask.store.headers import RunHeader
from chainsdask.web.labelling.proposals import mark_of
from chainsdask.web.reviewing.recordings import Recording

_SAMPLED_BATCHES, _FRAMES_A_BATCH = 4, 12


class Subject(msgspec.Struct, frozen=True):
    """One instance in one frame."""

    instance: int
    marks: list[Mark]
    scores: list[float]


class FramePoses(msgspec.Struct, frozen=True):
    position: int
    caption: str
    time: float | None
    size: tuple[int, int]
    subjects: list[Subject]


def is_shown(results: Results, header: RunHeader) -> np.ndarray:
    """(rows,) leaving out the rows of no guess, runners-up, faint objects, and the boxes of objects' parts."""
    rows = results.rows
    # Until a video is linked, each part's first row is followed by its runners-up.
    keys = np.column_stack([results.for_each_row(results.numbers), rows["instance"], rows["label"]])
    is_first_choice = np.diff(keys, axis=0, prepend=-1).any(1)
    shown = is_first_choice & np.isfinite(rows["x"]) & (rows["label"] < len(header.subject_names))
    return shown & (rows["score"] >= header.threshold) if header.finds == "objects" else shown


def poses_in(recording: Recording, positions: range) -> list[FramePoses]:
    header = recording.run.header
    frames = []
    for results in recording.results(positions):
        shown = is_shown(results, header)
        for i in np.flatnonzero((results.numbers >= positions.start) & (results.numbers < positions.stop)):
            position = int(results.numbers[i])
            source, number = recording.frame_at(position)
            own = slice(results.offsets[i], results.offsets[i + 1])
            time = None if math.isnan(results.times[i]) else float(results.times[i])
            subjects = _subjects(results.rows[own][shown[own]], header.names)
            size = tuple(results.sizes[i].tolist())
            frames.append(FramePoses(position, source.caption(number), time, size, subjects))
    return frames


def subjects_at(recording: Recording, position: int) -> list[Subject]:
    return [subject for frame in poses_in(recording, range(position, position + 1)) for subject in frame.subjects]


def skeleton_for(recording: Recording) -> list[tuple[str, str]]:
    """The labels' own, or else one that is guessed from some of the recording's poses, as in the pictures."""
    header = recording.run.header
    if header.model is None or header.finds != "parts":
        return []
    if header.model.skeleton:
        return header.model.skeleton
    batches = evenly(recording.batch_spans(), _SAMPLED_BATCHES)
    positions = [position for batch in batches for position in evenly(batch[:: recording.stride], _FRAMES_A_BATCH)]
    subjects = [subject for position in positions for subject in subjects_at(recording, position)]
    poses = np.full((len(subjects), len(header.names), 2), np.nan)
    for pose, subject in zip(poses, subjects):
        for mark in subject.marks:
            pose[header.names.index(mark.name)] = mark.x, mark.y
    return [(header.names[start], header.names[end]) for start, end in guessed_skeleton(header.names, poses)]


def _subjects(rows: np.ndarray, names: Sequence[str]) -> list[Subject]:
    subjects = []
    for instance in np.unique(rows["instance"]).tolist():
        own = rows[rows["instance"] == instance]
        scores = np.nan_to_num(own["score"].astype(float)).round(3).tolist()
        subjects.append(Subject(instance, [mark_of(row, names) for row in own], scores))
    return subjects
