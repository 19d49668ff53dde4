"""The report command."""

import base64
import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from chainsdask.commands.evaluate import Evaluation, Judged, judge, last_labels
from chainsdask.commands.overlay import drawn_frames
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.session import Session, reading
from chainsdask.pipeline.status import status
from chainsdask.pipeline.summary import SHOWN_FRAMES, summarise_run
from chainsdask.report import charts
from chainsdask.report.drawing import WHITE, encoded
from chainsdask.report.pages import render
from chainsdask.report.text import figure_rows, shown
from chainsdask.store.folders import replacing
from chainsdask.store.runs import Source, StoredRun

_SIDE = 300
_GROUPS = {"unseen": "Unseen frames", "trained": "Frames that the model was trained on, which flatter it"}


def report(
    runs: StrPath | Sequence[StrPath],
    *,
    labels: StrPath | Sequence[StrPath] | None = None,
    out: StrPath | None = None,
    **where: Unpack[Where],
) -> Path:
    """Write one HTML file, which needs no network, about a run or comparing several, and return its path.

    Errors are against `labels`, or else those that each run was last evaluated against. `out` is by default
    report.html in the first run.
    """
    stored = [StoredRun(path.absolute()) for path in dict.fromkeys(as_paths(runs))]
    out = Path(out).absolute() if out else stored[0].folder / "report.html"
    out = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
    shared = Path(os.path.commonpath([run.folder.parent for run in stored]))
    titles, sections = [str(run.folder.relative_to(shared)) for run in stored], []
    verdicts: dict[str, Evaluation] = {}
    with reading("report", stored[0].folder, where) as session:
        for run, title in zip(stored, titles):
            files = as_paths(labels) if labels else last_labels(run) if run.finished else []
            verdict = judge(run.require_finished(), files, session) if files else None
            sections.append(_section(run, verdict, session) | {"title": title})
            verdicts |= {title: verdict} if verdict else {}
    with replacing(out) as draft:
        draft.write_bytes(
            render("report.html", runs=sections, comparison=_comparison(verdicts) if len(stored) > 1 else None)
        )
    return out


def _data(picture: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _judged(verdict: Evaluation) -> tuple[str, dict[str, Any], Sequence[Judged]]:
    """Unseen frames, if there are any."""
    if verdict.figures["unseen"]:
        return "unseen frames", verdict.figures["unseen"], verdict.unseen
    return "frames that it was trained on", verdict.figures["trained"], verdict.trained


def _errors(frames: Sequence[Judged]) -> np.ndarray:
    return np.vstack([frame.matches.errors for frame in frames])


def _curves(figures: Mapping[str, Any]) -> dict[str, Sequence[float]]:
    return {name: own["precision"] for name, own in figures.get("classes", {}).items() if own["objects"]}


def _section(run: StoredRun, verdict: Evaluation | None, session: Session) -> dict[str, Any]:
    digest, finds, model = summarise_run(run, session), run.header["finds"], run.header["model"] or {}
    sources = {source.path: source for source in run.sources}
    doubtful, stages = [], []
    for sure, path, number in digest.doubtful:
        doubtful += _picture(run, sources[path], number, "" if finds == "objects" else f"lowest score {sure:.2f}")
    with contextlib.suppress(UsageError):
        stages = status(run.folder)["stages"]
    drawn = _error_charts(run, verdict) if verdict else []
    drawn.append(charts.score_shares(dict(zip(run.names, digest.scores))))
    frames = sum(source.frames for source in run.sources)
    return {
        "folder": run.folder,
        "about": f"{model.get('method', 'structure-preserving tracker')}, finding {finds}: {', '.join(run.names)}",
        "finished": run.finished,
        "totals": {"sources": len(sources), "frames": frames, "rows": digest.scores.sum(), "failures": digest.failed},
        "tables": _tables(verdict, model),
        "charts": [_data(chart) for chart in drawn],
        "worst": _worst(run, verdict) if verdict else [],
        "courses": {
            path: _data(charts.courses(rows, run.names, finds == "tracks")) for path, rows in digest.samples.items()
        },
        "doubtful": doubtful,
        "failures": digest.failures,
        "stages": stages,
        "settings": _settings(model, run.header["identity"]),
    }


def _settings(model: Mapping[str, Any], identity: Mapping[str, Any]) -> dict[str, str]:
    settings = {"model": model.get("path")} | model.get("chosen", {}) | identity.get("tracker setting", {})
    settings |= {name: identity[name] for name in ("choice of frames", "crop") if name in identity}
    return {name: shown(value) for name, value in settings.items()}


def _tables(verdict: Evaluation | None, model: Mapping[str, Any]) -> dict[str, list[list[str]]]:
    tables = {}
    for key, title in _GROUPS.items():
        if verdict and (figures := verdict.figures[key]):
            tables[f"{title} ({figures['frames']:,})"] = figure_rows(figures)
    if model.get("validation"):
        tables["Validation during training"] = figure_rows(model["validation"])
    return tables


def _error_charts(run: StoredRun, verdict: Evaluation) -> list[bytes]:
    which, figures, frames = _judged(verdict)
    if run.header["finds"] == "parts":
        return [charts.error_curves(dict(zip(run.names, _errors(frames).T)))]
    if run.header["finds"] == "objects":
        return [charts.precision_curves(_curves(figures), f"Precision and recall, {which}")]
    return []


def _worst(run: StoredRun, verdict: Evaluation) -> list[dict[str, str]]:
    finds, pictures = run.header["finds"], []
    ranked = [(_badness(frame, finds, run.header["threshold"]), frame.pair) for frame in _judged(verdict)[2]]
    for badness, pair in sorted(ranked, key=lambda one: -one[0])[:SHOWN_FRAMES]:
        note = f"worst error {badness:.1f} px" if finds == "parts" else f"{badness:g} missed or false"
        pictures += _picture(run, pair.source, pair.number, note, verdict.labels.frames[pair.labelled])
    return pictures


def _badness(frame: Judged, finds: str, threshold: float) -> float:
    if finds == "parts":
        return float(np.nan_to_num(frame.matches.errors, posinf=frame.matches.diagonal).max(initial=0))
    kept = [(ranked.outcomes[0][ranked.scores >= threshold], ranked.objects) for ranked in frame.matches]
    return float(sum(objects - (outcomes > 0).sum() + (outcomes == 0).sum() for outcomes, objects in kept))


def _picture(
    run: StoredRun, source: Source, number: int, note: str, truths: Sequence[Instance] = ()
) -> list[dict[str, str]]:
    """Empty, if the frame can no longer be read."""
    pictures = []
    for _, canvas in drawn_frames(run, source, [number], _SIDE):
        for one in truths:
            if run.header["finds"] == "parts" and one.points is not None:
                for point in one.points[np.isfinite(one.points[:, 0])]:
                    canvas.dot(point, WHITE, 5.5, filled=False)
            elif one.box:
                canvas.box(one.box, WHITE, weight=1)
        caption = source.caption(number) + (note and f": {note}")
        pictures.append({"data": _data(encoded(canvas.pixels), "jpeg"), "caption": caption})
    return pictures


def _comparison(verdicts: Mapping[str, Evaluation]) -> dict[str, Any]:
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    errors: dict[str, np.ndarray] = {}
    curves: dict[str, Sequence[float]] = {}
    for title, verdict in verdicts.items():
        which, figures, frames = _judged(verdict)
        heading, *_, total = figure_rows(figures)
        tables.setdefault(tuple(heading), [heading]).append([f"{title} ({figures['frames']:,} {which})", *total[1:]])
        errors |= {title: _errors(frames).ravel()} if verdict.figures["finds"] == "parts" else {}
        curves |= {f"{title}: {name}": curve for name, curve in _curves(figures).items()}
    drawn = [
        *([charts.error_curves(errors)] if errors else []),
        *([charts.precision_curves(curves, "Precision and recall")] if curves else []),
    ]
    return {"tables": list(tables.values()), "charts": [_data(chart) for chart in drawn]}
