"""The correct command."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from chainsdask.commands.options import Computing, Form, Option, RunFolder, SourceGlob, command
from chainsdask.core.errors import UsageError
from chainsdask.io.inputs import parse_frames
from chainsdask.linking.corrections import Action, Correction
from chainsdask.pipeline.aggregation import refresh_table, require_unedited, say_set_aside
from chainsdask.pipeline.correcting import (
    Change,
    add_correction,
    correction_text,
    instance_called,
    undo_correction,
    videos_to_correct,
)
from chainsdask.store.corrections import Entry, is_source
from chainsdask.store.runs import TABLE, StoredRun, matching
from chainsdask.store.waiting import lock_when_free

Individuals = Sequence[str | int] | str | int


@dataclasses.dataclass(frozen=True)
class CorrectOptions(Computing):
    run: RunFolder
    _: dataclasses.KW_ONLY
    source: SourceGlob = None
    swap: Annotated[Individuals | None, Option(Form.TEXT, "A,B", "exchange two individuals, by name or number")] = None
    merge: Annotated[
        Individuals | None, Option(Form.TEXT, "A,B", "B becomes A; a frame that has both keeps the surer")
    ] = None
    delete: Annotated[Individuals | None, Option(Form.TEXT, "A", "remove an individual")] = None
    frames: Annotated[
        str | slice | None, Option(Form.TEXT, "A:B", "only from frame A up to, but not including, frame B")
    ] = None
    undo: Annotated[bool, Option(Form.FLAG, help="take back the last correction")] = False
    history: Annotated[bool, Option(Form.FLAG, help="list the corrections that stand")] = False


@dataclasses.dataclass(frozen=True)
class Corrected:
    corrections: list[Correction]
    """The one that was made or undone, or with `history` all that stand."""
    text: str

    def __str__(self) -> str:
        return self.text


@command(CorrectOptions)
def correct(options: CorrectOptions) -> Corrected:
    """Swap, merge or delete identities over some frames of the linked videos that match `source`, or `undo` that.

    Individuals are given by name or by their `instance`, as earlier corrections have left them. The stored results
    stay as they are: corrections are a log beside them, which every reader applies, and detections.csv is made anew.
    """
    run = StoredRun(Path(options.run).absolute())
    action = _action(options)
    if options.history:
        done = _history(run, options.source)
    else:
        # Another correction may be replacing the table just now.
        with lock_when_free(run.folder, (run.folder / TABLE).exists):
            require_unedited(run, [TABLE], "a correction would replace it")
        done = _undo(run, options.source) if action is None else _add(run, action, options)
    if not options.quiet:
        say_set_aside(run, lambda note: print(note, file=sys.stderr))
    refresh_table(run.folder, options.where)
    return done


def _action(options: CorrectOptions) -> Action | None:
    """None for a call that makes no correction."""
    actions: dict[Action, Individuals | None] = {"swap": options.swap, "merge": options.merge, "delete": options.delete}
    given = [action for action, individuals in actions.items() if individuals is not None]
    if len(given) + [options.undo, options.history].count(True) != 1:
        raise UsageError("give one of --swap A,B, --merge A,B, --delete A, --undo and --history")
    if not given and options.frames is not None:
        raise UsageError("--frames goes with --swap, --merge or --delete")
    return given[0] if given else None


def _add(run: StoredRun, action: Action, options: CorrectOptions) -> Corrected:
    videos = videos_to_correct(run, options.source)
    frames = parse_frames(options.frames)
    start = frames.start or 0
    if frames.step not in (None, 1) or start < 0 or (frames.stop is not None and frames.stop <= start):
        raise UsageError(f"--frames {options.frames}: a correction holds for every frame from A up to B; give A:B")
    instances = _instances(run, action, getattr(options, action))
    correction = Correction(action, instances, int(start), None if frames.stop is None else int(frames.stop))
    changes = add_correction(run, videos, correction)
    return Corrected([correction], "\n".join(_change_text(run, correction, change) for change in changes))


def _instances(run: StoredRun, action: Action, given: Individuals) -> tuple[int, ...]:
    words: Sequence[str | int]
    if isinstance(given, str):
        words = [given] if given in run.header.individuals else given.split(",")
    else:
        words = given if isinstance(given, Sequence) else [given]
    if len(words) != (1 if action == "delete" else 2):
        expected = "one individual" if action == "delete" else "two individuals, with a comma between them"
        raise UsageError(f"--{action} {given}: expected {expected}")
    return tuple(instance_called(word, run) for word in words)


def _change_text(run: StoredRun, correction: Correction, change: Change) -> str:
    text = f"{change.source}: {correction_text(correction, run)} (frames affected: {change.frames:,})"
    if correction.action == "merge" and change.frames_with_both:
        text += (
            f"\n  Both were in {change.frames_with_both:,} of them, which keep only the surer. "
            "If they are two animals, --undo brings the other back."
        )
    return text


def _undo(run: StoredRun, pattern: str | None) -> Corrected:
    entry = undo_correction(run, None if pattern is None else matching(run.sources, pattern, run.folder))
    return Corrected([entry.correction], "\n".join(f"Undone: {line}" for line in _entry_lines(run, entry)))


def _history(run: StoredRun, pattern: str | None) -> Corrected:
    entries = run.reader.log.entries_naming(None if pattern is None else matching(run.sources, pattern, run.folder))
    lines = [f"{entry.time}  {line}" for entry in entries for line in _entry_lines(run, entry)]
    return Corrected([entry.correction for entry in entries], "\n".join(lines) or "No corrections.")


def _entry_lines(run: StoredRun, entry: Entry) -> list[str]:
    lines = []
    for video in entry.videos:
        source = next((source for source in run.sources if source.batches and is_source(video, source)), None)
        line = f"{source.path if source else video.path}: {correction_text(entry.correction, run)}"
        applies = source is not None and run.reader.log.is_current(video, source)
        lines.append(line if applies else f"{line} (set aside)")
    return lines
