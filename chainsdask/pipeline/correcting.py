"""Adding to a run's log of corrections. It takes no cluster, and may be done while the run goes on.

Every reader sees a correction at once, but for detections.csv, which `aggregation.refresh_table` brings up to date.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.linking.corrections import Correction, RowLayout, frames_showing
from chainsdask.pipeline.aggregation import remember_table
from chainsdask.store.corrections import Entry, Undo
from chainsdask.store.runs import StoredRun, matching
from chainsdask.store.sources import Source


class Change(NamedTuple):
    """What a correction did to one video."""

    source: str
    frames: int
    """Those in its range that had any of its individuals."""
    frames_with_both: int
    """In a merge, each of these lost the less sure of the two."""


def videos_to_correct(run: StoredRun, pattern: str | None) -> list[Source]:
    """The linked videos that match the glob. With none, the run must have only one."""
    if not run.header.follows_videos:
        raise UsageError(
            f"{run.folder}: it is not linked over time, so it has no identities to correct; detect with --link"
        )
    if not run.sources:
        raise UsageError(f"{run.folder}: no results yet")
    videos = [source for source in matching(run.sources, pattern, run.folder) if not source.still and source.batches]
    if not videos:
        raise UsageError(f"{run.folder}: only videos with results have identities, and none of those is chosen")
    if pattern is None and len(videos) > 1:
        raise UsageError(
            f"{run.folder}: it has {len(videos):,} videos; say which to correct, as in "
            f"--source {os.path.basename(videos[0].path)}"
        )
    return videos


def instance_called(word: str | int, run: StoredRun) -> int:
    """The instance that a name or a number stands for. Names come first, since ear tags are numbers too."""
    names = run.header.individuals
    if isinstance(word, str):
        word = word.strip()
        if word in names:
            return names.index(word)
        in_any_case = [instance for instance, name in enumerate(names) if name.casefold() == word.casefold()]
        if len(in_any_case) == 1:
            return in_any_case[0]
    if not (str(word).isdecimal() and len(str(word)) < 10):
        known = f"they are {', '.join(names)}" if names else "they have only their numbers, from the instance column"
        raise UsageError(f"{run.folder}: no individual is called {word!r}; {known}")
    return int(word)


def add_correction(run: StoredRun, videos: Sequence[Source], correction: Correction) -> list[Change]:
    """Log a correction of each of the videos, or raise UsageError, and log none, if it does not fit one of them."""
    if len(set(correction.instances)) != len(correction.instances):
        raise UsageError(f"cannot {correction.action} {_called(correction.instances[0], run)} with itself")
    for video in videos:
        if not run.is_done(video):
            raise UsageError(f"{video.path}: its results are not finished yet")
    log = run.reader.log
    with log.appending() as append:
        changes = [_change(run, video, correction) for video in videos]
        remember_table(run)
        append(Entry(correction, [log.video(video) for video in videos], _layout(run)))
    return changes


def undo_correction(run: StoredRun, sources: Sequence[Source] | None = None) -> Entry:
    """Take back the last correction that stands, of any of these sources or of the whole run, and return it."""
    log = run.reader.log
    if log.entries():
        with log.appending() as append:
            if standing := log.entries_naming(sources):
                remember_table(run)
                append(Undo(standing[-1].id))
                return standing[-1]
    raise UsageError(f"{sources[0].path if sources else run.folder}: there is no correction to undo")


def correction_text(correction: Correction, run: StoredRun) -> str:
    names = [_called(instance, run) for instance in correction.instances]
    deeds = {
        "swap": f"swap {names[0]} and {names[-1]}",
        "merge": f"merge {names[-1]} into {names[0]}",
        "delete": f"delete {names[0]}",
    }
    return f"{deeds[correction.action]} {_range_text(correction)}"


def _layout(run: StoredRun) -> RowLayout:
    if run.header.finds != "parts":
        return RowLayout()
    asked_for = run.header.identity.get("choice of individuals") or 0
    return RowLayout(len(run.names), asked_for if isinstance(asked_for, int) else len(asked_for))


def _range_text(correction: Correction) -> str:
    if correction.stop is None:
        return f"from frame {correction.start} on" if correction.start else "in the whole video"
    last = correction.stop - 1
    return f"in frame {last}" if last == correction.start else f"in frames {correction.start} to {last}"


def _called(instance: int, run: StoredRun) -> str:
    names = run.header.individuals
    return names[instance] if instance < len(names) else f"individual {instance}"


def _change(run: StoredRun, video: Source, correction: Correction) -> Change:
    """What the correction would do. Raises if that is nothing, or if it names nobody that the video has."""
    counts = np.zeros(len(correction.instances), int)
    frames = 0
    frames_with_both = 0
    last = np.inf if correction.stop is None else correction.stop - 1
    for results in run.reader.results(video, correction.start, last):
        shown = np.array([frames_showing(results, instance) for instance in correction.instances])
        shown &= correction.covers(results.numbers)
        counts += shown.sum(1)
        frames += int(shown.any(0).sum())
        frames_with_both += int((shown.sum(0) > 1).sum())
    for instance, count in zip(correction.instances, counts):
        if not count and not _is_known(run, video, instance):
            raise UsageError(f"{video.path}: it has no {_called(instance, run)}")
    # A merge changes only the frames of the individual that goes.
    moved = correction.instances if correction.action == "swap" else correction.instances[-1:]
    if not counts[-len(moved) :].any():
        absent = " or ".join(_called(instance, run) for instance in moved)
        raise UsageError(
            f"{video.path}: there is no sign of {absent} {_range_text(correction)}, so nothing would change"
        )
    return Change(video.path, frames, frames_with_both)


def _is_known(run: StoredRun, video: Source, instance: int) -> bool:
    """One that earlier corrections have emptied is known still, so that frames can be given back to it."""
    if instance < len(run.header.individuals):
        return True
    if any(instance in earlier.instances for earlier in run.reader.log.corrections_of(video)):
        return True
    return any(frames_showing(results, instance).any() for results in run.reader.results(video))
