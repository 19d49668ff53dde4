"""The evaluate command."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import DETECTION, FrameResult
from chainsdask.core.sequences import batches
from chainsdask.evaluation.frames import frame_summary, match_objects, match_parts
from chainsdask.evaluation.tracks import count_track, track_summary
from chainsdask.io.frames import content_id
from chainsdask.io.labels import read_labels
from chainsdask.io.labels.merging import with_parts
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.pairing import Pair, pair_frames, same_picture
from chainsdask.pipeline.session import Session, reading
from chainsdask.store.folders import write_json
from chainsdask.store.runs import BatchReader, StoredRun

_SAVED = "evaluation.json"
_FRAMES_A_TASK = 1000
_Labelled = tuple[Pair, Sequence[Instance]]


class Judged(NamedTuple):
    """A labelled frame of the run. `matches` are as `evaluation.frames` makes them."""

    pair: Pair
    content: str
    readable: bool
    matches: Any


class Evaluation(NamedTuple):
    """`figures` is what `evaluate` returns. The frames' own matches are for the report."""

    figures: dict[str, Any]
    labels: Labels
    unseen: Sequence[Judged]
    trained: Sequence[Judged]


def evaluate(run: StrPath, labels: StrPath | Sequence[StrPath], **where: Unpack[Where]) -> dict[str, Any]:
    """Compare a finished run with labels.

    The figures of frames that the model was `trained` on are apart from those of `unseen` frames; either is None if
    there are none. `not_in_run` counts the labelled frames left out, and `unreadable` those that count as misses.
    """
    stored = StoredRun(Path(run).absolute()).require_finished()
    with reading("evaluate", stored.folder, where) as session:
        figures = judge(stored, as_paths(labels), session).figures
    with contextlib.suppress(OSError):  # Someone else's run can still be evaluated.
        write_json(stored.folder / _SAVED, {"labels": [str(path.absolute()) for path in as_paths(labels)]} | figures)
    return figures


def last_labels(run: StoredRun) -> list[Path]:
    """The labels that the run was last evaluated against, if they are still there."""
    if not (run.folder / _SAVED).exists():
        return []
    paths = as_paths(json.loads((run.folder / _SAVED).read_bytes())["labels"])
    return paths if all(path.exists() for path in paths) else []


def judge(run: StoredRun, files: Sequence[Path], session: Session) -> Evaluation:
    labels, named, finds = read_labels(files), ", ".join(map(str, files)), run.header["finds"]
    names = run.header["model"]["names"] if run.header["model"] else run.names
    known = labels.parts if finds == "parts" else labels.classes
    if finds != "tracks" and not set(known) & set(names):
        raise UsageError(
            f"{named}: the run found {', '.join(names)}, but the labels have {', '.join(known) or 'no keypoints'}"
        )
    labelled: list[_Labelled] = [
        (pair, [with_parts(one, labels.parts, names) for one in labels.frames[pair.labelled]])
        for pair in pair_frames(list(labels.frames), run.sources)
    ]
    unseen: list[Judged] = []
    trained: list[Judged] = []
    if finds == "tracks":
        sequences = [list(some) for _, some in itertools.groupby(labelled, lambda entry: entry[0].source.path)]
        counts = session.map(
            "evaluate", _count_track, [(run.folder, some, run.header["threshold"]) for some in sequences]
        )
        counted = {some[0][0].source.path: count for some, count in zip(sequences, counts) if count["boxes"]}
        figures = [track_summary(counted) if counted else None, None]
        matched = sum(map(len, sequences))
    else:
        jobs = [(run.folder, finds, names, some) for some in batches(labelled, _FRAMES_A_TASK)]
        seen = {content for *_, content in run.header["model"]["trained_on"]}
        seen_frames = {(source, number) for source, number, _ in run.header["model"]["trained_on"]}
        judged = {one.pair.labelled: one for some in session.map("evaluate", _match, jobs) for one in some}
        for frame, one in judged.items():
            (trained if one.content in seen or frame in seen_frames else unseen).append(one)
        (figures,) = session.map(
            "evaluate", _summarise, [(finds, names, [[one.matches for one in group] for group in (unseen, trained)])]
        )
        matched = len(judged)
    if not any(figures):
        first = next(iter(labels.frames), "nothing")
        raise UsageError(
            f"{named}: none of its labelled frames is in the run. Frames match by full path, never by name alone: "
            f"the labels begin with {first}, and the run with {run.sources[0].path}"
        )
    totals = {
        "not_in_run": len(labels.frames) - matched,
        "unreadable": sum(not one.readable for one in unseen + trained),
    }
    return Evaluation({"finds": finds, "unseen": figures[0], "trained": figures[1]} | totals, labels, unseen, trained)


def _results(
    folder: Path, labelled: Sequence[_Labelled]
) -> Iterator[tuple[Pair, Sequence[Instance], FrameResult | None]]:
    """The labelled frames that the run covers, each with its result, or None if the run could not read it."""
    reader = BatchReader(folder)
    for _, group in itertools.groupby(labelled, lambda entry: entry[0].source.path):
        entries = list(group)
        source, numbers = entries[0][0].source, {pair.number for pair, _ in entries}
        found: dict[int, FrameResult | None] = dict.fromkeys(numbers if source.fault and not source.frames else ())
        for results in reader.results(source, min(numbers), max(numbers)):
            found |= {number: None for number, _ in results.faults}
            found |= {frame.number: frame for frame in results if frame.number in numbers}
        for pair, instances in entries:
            if pair.number in found and (not pair.unproven or same_picture(pair)):
                yield pair, instances, found[pair.number]


def _match(folder: Path, finds: str, names: Sequence[str], labelled: Sequence[_Labelled]) -> list[Judged]:
    judged = []
    for pair, instances, result in _results(folder, labelled):
        rows, size = (np.empty(0, DETECTION), None) if result is None else (result.rows, result.size)
        matches = (
            match_parts(rows, instances, names, size) if finds == "parts" else match_objects(rows, instances, names)
        )
        judged.append(Judged(pair, content_id(pair.labelled), result is not None, matches))
    return judged


def _summarise(finds: str, names: Sequence[str], groups: Sequence[Sequence[Any]]) -> list[dict[str, Any] | None]:
    return [frame_summary(finds, names, matches) if matches else None for matches in groups]


def _count_track(folder: Path, labelled: Sequence[_Labelled], threshold: float) -> dict[str, float]:
    frames = [
        (np.empty(0, DETECTION) if result is None else result.rows, instances)
        for _, instances, result in _results(folder, labelled)
    ]
    identities = {identity for rows, _ in frames for identity in rows["instance"].tolist()}
    # The first frame's boxes were given, so they prove nothing.
    return count_track(frames[1:] if labelled[0][0].number == 0 else frames, identities, threshold)
