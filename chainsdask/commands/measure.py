"""The measure command."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from chainsdask.commands.options import Computing, Form, Option, RunFolder, SourceGlob, StrPath, command
from chainsdask.core.errors import UsageError
from chainsdask.io.animal_sheets import read_animal_sheet
from chainsdask.io.arenas import arena_for, read_arenas
from chainsdask.io.outputs import Outputs
from chainsdask.measures.smoothing import Smoothing
from chainsdask.pipeline.aggregation import require_unedited, say_set_aside
from chainsdask.pipeline.measuring.plan import Plan, Recording, Settings, Table, with_headings
from chainsdask.pipeline.measuring.sightings import NOT_LINKED
from chainsdask.pipeline.measuring.study import METHODS, SETTINGS, Measures, measure_study
from chainsdask.pipeline.session import reading
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import TABLE, StoredRun, matching
from chainsdask.store.sources import Source

# Seconds. Margins of a few times these are held in memory, and a fit's time grows with its window.
_LONGEST_GAP, _LONGEST_WINDOW = 600, 10

Named = Mapping[str, str | Sequence[str]]


def _number(metavar: str, help: str) -> Option:
    return Option(Form.NUMBER, metavar, help)


@dataclasses.dataclass(frozen=True)
class MeasureOptions(Computing):
    run: RunFolder
    out: Annotated[StrPath, Option(Form.PATH, "DIR", "a folder for the tables")]
    _: dataclasses.KW_ONLY
    arena: Annotated[StrPath | None, Option(Form.PATH, "ARENA.toml", "each rig's scale and zones")] = None
    animals: Annotated[
        StrPath | None, Option(Form.PATH, "SHEET", "a .csv or .xlsx of each recording's animal and group")
    ] = None
    source: SourceGlob = None
    part: Annotated[str | None, Option(Form.TEXT, "NAME", "the part to follow (default: the body's centre)")] = None
    distance: Annotated[
        Named | None, Option(Form.NAMED, "NAME=A,B", "the distance between two parts; may be repeated")
    ] = None
    angle: Annotated[Named | None, Option(Form.NAMED, "NAME=A,B,C", "the angle at part B; may be repeated")] = None
    near: Annotated[float | None, _number("CM", "count the time that each pair spends within this distance")] = None
    bin: Annotated[float | None, _number("SECONDS", "also give the measures in time bins of this length")] = None
    min_score: Annotated[float | None, _number("SCORE", "drop points below this (default: the model's own)")] = None
    max_gap: Annotated[float, _number("SECONDS", "bridge gaps up to this long (default: 0.5)")] = Smoothing.max_gap
    smooth: Annotated[
        float | None, _number("SECONDS", "the smoothing window, or 0 (default: 0.2, but at most 7 frames)")
    ] = None
    min_move: Annotated[
        float | None, _number("CM", "the smallest step that counts (default: the model's tolerance)")
    ] = None
    still_speed: Annotated[
        float | None, _number("CM_S", "slower than this is still (default: two tolerances a second)")
    ] = None
    summary_only: Annotated[bool, Option(Form.FLAG, help="write no tables of frames, which are large")] = False


class CheckedMeasuring(NamedTuple):
    plan: Plan
    recordings: list[Recording]
    notes: list[str]
    outputs: Outputs


@command(MeasureOptions)
def measure(options: MeasureOptions) -> Measures:
    """Write each individual's distance, speed, stillness and time in zones, and each pair's distance, into `out`.

    Lengths are in centimetres where the `arena` file gives a scale, and otherwise in pixels. `distance` and `angle`
    name measures between parts, as in {"pupil": "top,bottom"}. `animals` is a sheet whose columns are joined in.
    """
    run = StoredRun(Path(options.run).absolute()).require_finished()
    require_unedited(run, [TABLE], "the measures would leave those edits out, as they come from the stored results")
    plan, recordings, notes, outputs = check_measure(options, run.header, run.sources, run.input_files())
    say_set_aside(run, lambda note: notes.append(note.removeprefix("note: ")))
    out = Path(options.out).absolute()
    with reading("measure", run.folder, options.where) as session:
        return measure_study(run, plan, recordings, notes, out, not options.summary_only, outputs, session)


def check_measure(
    options: MeasureOptions, header: RunHeader, sources: Sequence[Source], inputs: Sequence[str]
) -> CheckedMeasuring:
    folder, out = Path(options.run).absolute(), Path(options.out).absolute()
    settings = _settings(options, header)
    chosen = matching(sources, options.source, folder)
    videos = [source for source in chosen if not source.still]
    if not videos:
        raise UsageError(f"{folder}: measure follows animals through videos, and these inputs are all still images")
    if header.model and header.model.several and not header.follows_videos:
        raise UsageError(f"{videos[0].path}: {NOT_LINKED}")
    notes = []
    if stills := len(chosen) - len(videos):
        notes.append(f"still images have no times, and are left out: {stills:,}")
    arena_file = None if options.arena is None else Path(options.arena).absolute()
    recordings = _in_arenas(videos, arena_file)
    _require_one_unit(options, recordings)
    sheet_headings: Sequence[str] = ()
    if options.animals is not None:
        recordings, sheet_headings = _with_sheet(recordings, sources, Path(options.animals).absolute(), notes)
    individuals = header.individuals if header.follows_videos else []
    plan = Plan(folder, header.finds, header.subject_names, individuals, header.follows_videos, settings, arena_file)
    outputs = Outputs(out, inputs=[*inputs, *filter(None, [options.arena, options.animals])])
    for name in (Table.SUMMARY.value, SETTINGS, METHODS):
        outputs.check(out / name)
    return CheckedMeasuring(with_headings(plan, recordings, sheet_headings), recordings, notes, outputs)


def _settings(options: MeasureOptions, header: RunHeader) -> Settings:
    limits = {"min_score": 1, "max_gap": _LONGEST_GAP, "smooth": _LONGEST_WINDOW}
    for name in (*limits, "near", "bin", "min_move", "still_speed"):
        value = getattr(options, name)
        if value is not None and not (math.isfinite(value) and 0 <= value <= limits.get(name, math.inf)):
            allowed = f"from 0 to {limits[name]}" if name in limits else "of 0 or more"
            raise UsageError(f"--{name.replace('_', '-')} {value:g}: give a number {allowed}")
    if options.bin is not None and options.bin < 1e-3:
        raise UsageError(f"--bin {options.bin:g}: give the length of a bin in seconds, as in --bin 60")
    if header.finds != "parts" and (options.part or options.distance or options.angle):
        raise UsageError("--part, --distance and --angle are for runs of parts, and this run has boxes")
    if options.part is not None and options.part not in header.names:
        raise UsageError(f"--part {options.part}: the run has {', '.join(header.names)}")
    smoothing = Smoothing(header.threshold if options.min_score is None else options.min_score, options.max_gap)
    if options.smooth is not None:
        smoothing = dataclasses.replace(smoothing, window=options.smooth, most_frames=None)
    return Settings(
        smoothing=smoothing,
        part=options.part,
        min_move=options.min_move,
        still_speed=options.still_speed,
        near=options.near,
        bin_seconds=options.bin,
        distances=_named_parts("--distance", options.distance, 2, header.names),
        angles=_named_parts("--angle", options.angle, 3, header.names),
    )


def _named_parts(flag: str, named: Named | None, count: int, known: Sequence[str]) -> dict[str, tuple[str, ...]]:
    checked = {}
    for name, given in (named or {}).items():
        parts = tuple(part.strip() for part in given.split(",")) if isinstance(given, str) else tuple(given)
        if not name.strip() or len(parts) != count or len(set(parts) & set(known)) != count:
            raise UsageError(
                f"{flag} {name}={','.join(parts)}: give a name, and then {count} different parts with commas between "
                f"them. The run has {', '.join(known)}"
            )
        checked[name] = parts
    return checked


def _in_arenas(videos: Sequence[Source], path: Path | None) -> list[Recording]:
    arenas = [] if path is None else read_arenas(path)
    recordings = []
    for source in videos:
        arena = arena_for(arenas, source.path)
        warnings = [source.fault] if source.fault else []
        if arenas and arena is None:
            warnings.append("no arena matches it, so it is measured in pixels and has no zones")
        recordings.append(Recording(source, arena, warnings=warnings))
    if arenas and not any(recording.arena for recording in recordings):
        globs = ", ".join(glob for arena in arenas for glob in arena.globs)
        raise UsageError(
            f"{path}: sources: none of its patterns ({globs}) matches a recording, such as {videos[0].path}"
        )
    return recordings


def _require_one_unit(options: MeasureOptions, recordings: Sequence[Recording]) -> None:
    examples = {recording.unit: recording.source.path for recording in recordings}
    for name in ("near", "min_move", "still_speed"):
        if getattr(options, name) and len(examples) > 1:
            raise UsageError(
                f"--{name.replace('_', '-')} would mean centimetres in {examples['cm']}, but pixels in "
                f"{examples['px']}, for which {options.arena} has no scale. Give it one, or choose with --source"
            )


def _with_sheet(
    recordings: Sequence[Recording], sources: Sequence[Source], path: Path, notes: list[str]
) -> tuple[list[Recording], list[str]]:
    """The recordings with their rows, and the sheet's headings. Rows of no recording in the run are noted."""
    sheet = read_animal_sheet(path)
    rows = sheet.by_recording([source.path for source in sources if not source.still])
    if not any(recording.source.path in rows for recording in recordings):
        listed = f"it lists {sheet.rows[0].recording}" if sheet.rows else "it has no rows"
        raise UsageError(f"{path}: it names none of the recordings, such as {recordings[0].source.path}; {listed}")
    matched = {row.recording for some in rows.values() for row in some}
    if strays := [row for row in sheet.rows if row.recording not in matched]:
        first = f"line {strays[0].line}, {strays[0].recording}"
        notes.append(f"{path}: rows that name no recording of this run: {len(strays):,}, from {first}")
    joined = []
    for recording in recordings:
        if recording.source.path in rows:
            joined.append(recording._replace(sheet_rows=rows[recording.source.path]))
        else:
            joined.append(recording._replace(warnings=[*recording.warnings, "the sheet has no row for it"]))
    return joined, sheet.headings
