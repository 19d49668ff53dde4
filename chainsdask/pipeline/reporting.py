"""What the report's page shows of each run, and of several side by side."""

import base64
import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.poses import posed
from chainsdask.evaluation.candidates import posed_truths
from chainsdask.io.arenas import Arena, arena_for, polygon
from chainsdask.pipeline.frames import Illustrator, index_in, shown_frames, with_square_pixels
from chainsdask.pipeline.journeys import background_of, journeys_of
from chainsdask.pipeline.judging import Evaluation, Judged
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.sources import require_unchanged
from chainsdask.pipeline.status import Failure, status
from chainsdask.pipeline.summary import SHOWN_FRAMES, RunSummary, summarise_run
from chainsdask.report import charts, maps
from chainsdask.report.assessment import Standing, Verdict, standings, verdict_of
from chainsdask.report.colours import as_hex, colour_of
from chainsdask.report.drawing import encoded
from chainsdask.report.text import Figures, figure_rows, recording_rows, shown
from chainsdask.store.encounters import read_encounters
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

_SIDE = 300
_MAPPED_VIDEOS = 6
_GROUPS = {"unseen": "Unseen frames", "trained": "Frames that the model was trained on, which flatter it"}
_OF_INDIVIDUALS = {
    "individuals": "labelled",
    "missed": "missed",
    "extra": "extra",
    "identity_switches": "identity switches",
    "idf1": "IDF1",
    "mota": "MOTA",
}

Table = list[list[str]]


class Picture(NamedTuple):
    data: str
    caption: str


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    folder: Path
    about: str
    finished: bool
    verdict: Verdict
    recordings: list[Standing]
    is_linked: bool
    totals: dict[str, int]
    tables: dict[str, Table]
    charts: list[str]
    worst: list[Picture]
    maps: dict[str, list[str]]
    """For each of a few videos, its arena and its positions over time."""
    part_colours: dict[str, str]
    doubtful: list[Picture]
    failures: list[Failure]
    stages: list[dict[str, Any]]
    settings: dict[str, str]


class Comparison(NamedTuple):
    tables: list[Table]
    charts: list[str]


class _Shown(NamedTuple):
    """The group of frames that charts are of: the unseen ones, if there are any."""

    words: str
    figures: dict[str, Any]
    frames: Sequence[Judged]

    @classmethod
    def of(cls, evaluation: Evaluation) -> "_Shown":
        if evaluation.figures["unseen"]:
            return cls("unseen frames", evaluation.figures["unseen"], evaluation.unseen)
        return cls("frames that it was trained on", evaluation.figures["trained"], evaluation.trained)

    def errors(self) -> np.ndarray:
        """(poses, parts), in pixels."""
        return np.vstack([frame.matches.errors for frame in self.frames])

    def precisions(self) -> dict[str, Sequence[float]]:
        return {name: one["precision"] for name, one in self.figures.get("classes", {}).items() if one["objects"]}


def _data(picture: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def section_of(
    run: StoredRun, title: str, evaluation: Evaluation | None, arenas: Sequence[Arena], session: Session
) -> Section:
    header, summary = run.header, summarise_run(run, session)
    sources = {source.path: source for source in run.sources}
    unseen = evaluation.figures["unseen"] if evaluation else None
    recordings = standings(summary.recordings, header, run.unfamiliar, unseen)
    videos = [row for row in recordings if row.frames and row.path in sources][:_MAPPED_VIDEOS]
    pictured = {frame.source for frame in summary.doubtful} | {row.path for row in videos}
    require_unchanged([sources[path] for path in pictured], session.progress.say)
    illustrator = Illustrator(run, run.done_sources())
    doubtful = []
    for frame in summary.doubtful:
        note = "" if header.finds == "objects" else f"lowest score {frame.certainty:.2f}"
        doubtful += _picture(run, illustrator, sources[frame.source], frame.number, note)
    stages = []
    with contextlib.suppress(UsageError):
        stages = status(run.folder)["stages"]
    drawn = _error_charts(header, _Shown.of(evaluation)) if evaluation else []
    drawn.append(charts.score_shares(dict(zip(run.names, summary.scores))))
    method = header.model.method if header.model else "structure-preserving tracker"
    return Section(
        title=title,
        folder=run.folder,
        about=f"{method}, finding {header.finds}: {', '.join(run.names)}",
        finished=run.finished,
        verdict=verdict_of(recordings, header, unseen),
        recordings=recordings,
        is_linked=header.follows_videos,
        totals={
            "sources": len(sources),
            "frames": sum(source.frames for source in run.sources),
            "rows": int(summary.scores.sum()),
            "failures": sum(counts.failures for counts in summary.recordings.values()),
        },
        tables=_unfamiliar_table(run) | _tables(evaluation, header),
        charts=[_data(chart) for chart in drawn],
        worst=_worst(run, illustrator, _Shown.of(evaluation)) if evaluation else [],
        maps=_maps(run, {row.name: sources[row.path] for row in videos}, summary, arenas, session),
        part_colours={name: as_hex(colour_of(number)) for number, name in enumerate(illustrator.legend)},
        doubtful=doubtful,
        failures=summary.failures,
        stages=stages,
        settings=_settings(header),
    )


def _maps(
    run: StoredRun, videos: Mapping[str, Source], summary: RunSummary, arenas: Sequence[Arena], session: Session
) -> dict[str, list[str]]:
    samples = journeys_of(run, list(videos.values()), session)
    drawn = {}
    for name, source in videos.items():
        if not len(samples[source.path]):
            continue
        arena = arena_for(arenas, source.path) or Arena("*")
        aspect = arena.pixel_aspect or 1.0
        with contextlib.suppress(UsageError):
            aspect = arena.pixel_aspect or index_in(run, source).pixel_aspect
        shapes = arena.zones | ({"": arena.outline} if arena.outline else {})
        journey = maps.Journey(
            samples=samples[source.path],
            individuals=run.header.individuals,
            is_linked=run.has_identities(source),
            size=summary.recordings[source.path].size,
            pixel_aspect=aspect,
            background=background_of(run, source),
            zones={zone: polygon(shape, aspect) for zone, shape in shapes.items()},
            doubts=[one for one in read_encounters(run.folder, source) if one.is_doubtful],
        )
        drawn[name] = [_data(maps.arena_maps(journey)), _data(maps.over_time(journey, run.header.finds == "parts"))]
    return drawn


def _settings(header: RunHeader) -> dict[str, str]:
    settings = (
        {"model": header.model_path, **header.model.chosen} if header.model else header.identity["tracker setting"]
    )
    options = {name: header.identity[name] for name in ("choice of frames", "crop") if name in header.identity}
    return {name: shown(value) for name, value in (settings | options).items()}


def _unfamiliar_table(run: StoredRun) -> dict[str, Table]:
    rows = [[recording, f"{score:.2f}"] for recording, score in run.unfamiliar.items()]
    return {"Recordings that look unfamiliar to the model": [["", "mean score"], *rows]} if rows else {}


def _tables(evaluation: Evaluation | None, header: RunHeader) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for key, title in _GROUPS.items():
        if evaluation and (figures := evaluation.figures[key]):
            tables |= _figure_tables(title, figures)
            if rows := recording_rows(figures):
                tables[f"{title}: by recording, worst first"] = rows
    if header.model and header.model.validation:
        tables["Validation during training"] = figure_rows(header.model.validation)
    return tables


def _figure_tables(title: str, figures: Figures) -> dict[str, Table]:
    """The figures of whole individuals have a table of their own, since no part or class has them."""
    keys = [key for key in _OF_INDIVIDUALS if key in figures] if "individuals" in figures else []
    others = {key: value for key, value in figures.items() if key not in keys}
    tables = {f"{title} ({figures['frames']:,})": figure_rows(others)}
    if keys:
        headings = ["", *(_OF_INDIVIDUALS[key] for key in keys)]
        tables[f"{title}: whole individuals"] = [headings, ["all", *(shown(figures[key]) for key in keys)]]
    return tables


def _error_charts(header: RunHeader, group: _Shown) -> list[bytes]:
    if header.finds == "parts":
        return [charts.error_curves(dict(zip(header.names, group.errors().T)))]
    if header.finds == "objects":
        return [charts.precision_curves(group.precisions(), f"Precision and recall, {group.words}")]
    return []


def _worst(run: StoredRun, illustrator: Illustrator, group: _Shown) -> list[Picture]:
    pictures = []
    for frame in sorted(group.frames, key=lambda frame: -_badness(frame, run.header))[:SHOWN_FRAMES]:
        shown_frame = (run, illustrator, frame.pair.source, frame.pair.number)
        if run.header.finds == "parts":
            poses = posed(posed_truths(frame.instances))
            worst_first = np.argsort(-np.nan_to_num(frame.matches.errors).max(1, initial=0))
            pictures += _picture(*shown_frame, frame.matches.worst_text(), poses=[poses[i] for i in worst_first])
        else:
            note = f"{_badness(frame, run.header):g} missed or false"
            pictures += _picture(*shown_frame, note, boxes=[one.box for one in frame.instances if one.box])
    return pictures


def _badness(frame: Judged, header: RunHeader) -> float:
    """The largest error in pixels, or how many objects were missed or false."""
    if header.finds == "parts":
        return float(np.nan_to_num(frame.matches.errors, posinf=frame.matches.diagonal).max(initial=0))
    wrong = 0
    for ranked in frame.matches:
        outcomes = ranked.outcomes[0][ranked.scores >= header.threshold]
        missed, false = ranked.objects - (outcomes > 0).sum(), (outcomes == 0).sum()
        wrong += missed + false
    return float(wrong)


def _picture(
    run: StoredRun,
    illustrator: Illustrator,
    source: Source,
    number: int,
    note: str,
    poses: Sequence[np.ndarray] = (),
    boxes: Sequence[Sequence[float]] = (),
) -> list[Picture]:
    """Empty, if the frame can no longer be read. The `poses` and `boxes` are its labels."""
    pictures = []
    caption = f"{source.caption(number)}: {note}" if note else source.caption(number)
    with contextlib.suppress(UsageError):
        for frame in shown_frames(run, source, [number]):
            pixels = illustrator.tile(frame, _SIDE, poses, boxes).pixels
            pixels = with_square_pixels(pixels, index_in(run, source).pixel_aspect)
            pictures.append(Picture(_data(encoded(pixels), "jpeg"), caption))
    return pictures


def comparison_of(evaluations: Mapping[str, Evaluation]) -> Comparison:
    tables: dict[tuple[str, ...], Table] = {}
    errors: dict[str, np.ndarray] = {}
    precisions: dict[str, Sequence[float]] = {}
    for title, evaluation in evaluations.items():
        group = _Shown.of(evaluation)
        heading, *_, total = figure_rows(group.figures)
        row = [f"{title} ({group.figures['frames']:,} {group.words})", *total[1:]]
        tables.setdefault(tuple(heading), [heading]).append(row)
        if evaluation.figures["finds"] == "parts":
            errors[title] = group.errors().ravel()
        precisions |= {f"{title}: {name}": curve for name, curve in group.precisions().items()}
    drawn = []
    if errors:
        drawn.append(charts.error_curves(errors))
    if precisions:
        drawn.append(charts.precision_curves(precisions, "Precision and recall"))
    return Comparison(list(tables.values()), [_data(chart) for chart in drawn])
