"""What the report's page shows of each run, and of several side by side."""

import base64
import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance
from chainsdask.pipeline.frames import drawn_frames
from chainsdask.pipeline.judging import Evaluation, Judged
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.sources import require_unchanged
from chainsdask.pipeline.status import status
from chainsdask.pipeline.summary import SHOWN_FRAMES, Failure, summarise_run
from chainsdask.report import charts
from chainsdask.report.drawing import WHITE, encoded
from chainsdask.report.text import figure_rows, recording_rows, shown
from chainsdask.store.headers import RunHeader
from chainsdask.store.runs import StoredRun
from chainsdask.store.sources import Source

_SIDE = 300
_GROUPS = {"unseen": "Unseen frames", "trained": "Frames that the model was trained on, which flatter it"}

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
    totals: dict[str, int]
    tables: dict[str, Table]
    charts: list[str]
    worst: list[Picture]
    trajectories: dict[str, str]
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


def section_of(run: StoredRun, title: str, evaluation: Evaluation | None, session: Session) -> Section:
    header, summary = run.header, summarise_run(run, session)
    sources = {source.path: source for source in run.sources}
    require_unchanged([sources[path] for path in {frame.source for frame in summary.doubtful}], session.progress.say)
    doubtful = []
    for frame in summary.doubtful:
        note = "" if header.finds == "objects" else f"lowest score {frame.certainty:.2f}"
        doubtful += _picture(run, sources[frame.source], frame.number, note)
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
        totals={
            "sources": len(sources),
            "frames": sum(source.frames for source in run.sources),
            "rows": int(summary.scores.sum()),
            "failures": summary.failed,
        },
        tables=_unfamiliar_table(run) | _tables(evaluation, header),
        charts=[_data(chart) for chart in drawn],
        worst=_worst(run, _Shown.of(evaluation)) if evaluation else [],
        trajectories={
            path: _data(charts.trajectories(rows, run.names, header.finds == "tracks"))
            for path, rows in summary.samples.items()
        },
        doubtful=doubtful,
        failures=summary.failures,
        stages=stages,
        settings=_settings(header),
    )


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
    tables = {}
    for key, title in _GROUPS.items():
        if evaluation and (figures := evaluation.figures[key]):
            tables[f"{title} ({figures['frames']:,})"] = figure_rows(figures)
            if rows := recording_rows(figures):
                tables[f"{title}: by recording, worst first"] = rows
    if header.model and header.model.validation:
        tables["Validation during training"] = figure_rows(header.model.validation)
    return tables


def _error_charts(header: RunHeader, group: _Shown) -> list[bytes]:
    if header.finds == "parts":
        return [charts.error_curves(dict(zip(header.names, group.errors().T)))]
    if header.finds == "objects":
        return [charts.precision_curves(group.precisions(), f"Precision and recall, {group.words}")]
    return []


def _worst(run: StoredRun, group: _Shown) -> list[Picture]:
    pictures = []
    for frame in sorted(group.frames, key=lambda frame: -_badness(frame, run.header))[:SHOWN_FRAMES]:
        badness = _badness(frame, run.header)
        note = f"worst error {badness:.1f} px" if run.header.finds == "parts" else f"{badness:g} missed or false"
        pictures += _picture(run, frame.pair.source, frame.pair.number, note, frame.instances)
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


def _picture(run: StoredRun, source: Source, number: int, note: str, labels: Sequence[Instance] = ()) -> list[Picture]:
    """Empty, if the frame can no longer be read."""
    pictures = []
    caption = f"{source.caption(number)}: {note}" if note else source.caption(number)
    with contextlib.suppress(UsageError):
        for _, canvas in drawn_frames(run, source, [number], _SIDE):
            for one in labels:
                if run.header.finds == "parts" and one.points is not None:
                    for point in one.points[np.isfinite(one.points[:, 0])]:
                        canvas.dot(point, WHITE, 5.5, filled=False)
                elif one.box:
                    canvas.box(one.box, WHITE, weight=1)
            pictures.append(Picture(_data(encoded(canvas.pixels), "jpeg"), caption))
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
