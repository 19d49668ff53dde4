"""The report command."""

import base64
import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from chainsdask.errors import UsageError
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.digest import SHOWN_FRAMES, digest_run
from chainsdask.pipeline.evaluating import Judged, Verdict, judge, last_labels
from chainsdask.pipeline.overlaying import drawn_frames
from chainsdask.pipeline.session import Session, reading
from chainsdask.pipeline.status import status
from chainsdask.records import Instance
from chainsdask.report import charts
from chainsdask.report.drawing import WHITE, encoded
from chainsdask.report.pages import render
from chainsdask.report.text import figure_rows, shown
from chainsdask.store.folders import replacing
from chainsdask.store.runs import Source, StoredRun

_SIDE = 300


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
    verdicts: dict[str, Verdict] = {}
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


def _judged(verdict: Verdict) -> tuple[str, dict[str, Any], Sequence[Judged]]:
    """Unseen frames, if there are any."""
    if verdict.figures["unseen"]:
        return "unseen frames", verdict.figures["unseen"], verdict.unseen
    return "frames that it was trained on", verdict.figures["trained"], verdict.trained


def _errors(frames: Sequence[Judged]) -> np.ndarray:
    return np.vstack([frame.matches.errors for frame in frames])


def _curves(figures: Mapping[str, Any]) -> dict[str, Sequence[float]]:
    return {name: own["precision"] for name, own in figures.get("classes", {}).items() if own["objects"]}


def _section(run: StoredRun, verdict: Verdict | None, session: Session) -> dict[str, Any]:
    digest, header, finds = digest_run(run, session), run.header, run.header["finds"]
    sources, model = {source.path: source for source in run.sources}, header["model"] or {}
    section: dict[str, Any] = {
        "folder": run.folder,
        "about": f"{model.get('method', 'structure-preserving tracker')}, finding {finds}: {', '.join(run.names)}",
        "finished": run.finished,
        "totals": {
            "sources": len(sources),
            "frames": sum(s.frames for s in run.sources),
            "rows": digest.scores.sum(),
            "failures": digest.failed,
        },
        "tables": {},
        "charts": [],
        "worst": [],
        "courses": {
            path: _data(charts.courses(rows, run.names, finds == "tracks")) for path, rows in digest.samples.items()
        },
        "doubtful": [
            picture
            for sure, path, number in digest.doubtful
            for picture in _picture(
                run, sources[path], number, "" if finds == "objects" else f"lowest score {sure:.2f}"
            )
        ],
        "failures": digest.failures,
        "stages": [],
        "settings": {
            name: shown(value) for name, value in ({"model": model.get("path")} | model.get("chosen", {})).items()
        }
        | {name: shown(value) for name, value in header["identity"].get("tracker setting", {}).items()}
        | {
            name: shown(header["identity"][name]) for name in ("choice of frames", "crop") if name in header["identity"]
        },
    }
    with contextlib.suppress(UsageError):
        section["stages"] = status(run.folder)["stages"]
    if verdict:
        for key, title in (
            ("unseen", "Unseen frames"),
            ("trained", "Frames that the model was trained on, which flatter it"),
        ):
            if figures := verdict.figures[key]:
                section["tables"][f"{title} ({figures['frames']:,})"] = figure_rows(figures)
        which, figures, frames = _judged(verdict)
        if finds == "parts":
            section["charts"].append(_data(charts.error_curves(dict(zip(run.names, _errors(frames).T)))))
        elif finds == "objects":
            section["charts"].append(_data(charts.precision_curves(_curves(figures), f"Precision and recall, {which}")))
        for badness, frame in sorted(
            ((_badness(f, finds, header["threshold"]), f) for f in frames), key=lambda one: -one[0]
        )[:SHOWN_FRAMES]:
            note = f"worst error {badness:.1f} px" if finds == "parts" else f"{badness:g} missed or false"
            section["worst"] += _picture(
                run, frame.pair.source, frame.pair.number, note, verdict.labels.frames[frame.pair.labelled]
            )
    if model.get("validation"):
        section["tables"]["Validation during training"] = figure_rows(model["validation"])
    section["charts"].append(_data(charts.score_shares(dict(zip(run.names, digest.scores)))))
    return section


def _badness(frame: Judged, finds: str, threshold: float) -> float:
    if finds == "parts":
        return float(np.nan_to_num(frame.matches.errors, posinf=frame.matches.diagonal).max(initial=0))
    kept = [(ranked.outcomes[0][ranked.scores >= threshold], ranked.objects) for ranked in frame.matches]
    return float(sum(objects - (outcomes > 0).sum() + (outcomes == 0).sum() for outcomes, objects in kept))


def _picture(
    run: StoredRun, source: Source, number: int, note: str, truths: Sequence[Instance] = ()
) -> list[dict[str, str]]:
    """None, if the frame can no longer be read."""
    pictures = []
    for _, canvas in drawn_frames(run, source, [number], _SIDE):
        for one in truths:
            if run.header["finds"] == "parts" and one.points is not None:
                for point in one.points[np.isfinite(one.points[:, 0])]:
                    canvas.dot(point, WHITE, 5.5, filled=False)
            elif one.box:
                canvas.box(one.box, WHITE, weight=1)
        name = os.path.basename(source.path) + ("" if source.still else f", frame {number}")
        pictures.append({"data": _data(encoded(canvas.pixels), "jpeg"), "caption": f"{name}{': ' * bool(note)}{note}"})
    return pictures


def _comparison(verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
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
