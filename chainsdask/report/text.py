"""Results as text, for the terminal."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

Figures = Mapping[str, Any]
_MOST_RECORDINGS, _MOST_FAILURES = 10, 10
_HEADINGS = {
    "points": "points",
    "missing": "missing",
    "mean_px": "mean px",
    "median_px": "median px",
    "pck": "PCK",
    "objects": "objects",
    "ap50": "AP50",
    "ap": "AP50:95",
    "recall_at_eer": "recall at EER",
    "boxes": "boxes",
    "overlap_50": "overlap 50",
    "mean_iou": "mean IoU",
    "individuals": "individuals",
    "missed": "missed",
    "extra": "extra",
    "identity_switches": "ID switches",
    "idf1": "IDF1",
    "mota": "MOTA",
}
# These are of whole individuals, so no part or class has them.
_OF_INDIVIDUALS = ("individuals", "missed", "extra", "identity_switches", "idf1", "mota")


def shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    if value in (None, ""):
        return "-"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def figure_rows(figures: Figures) -> list[list[str]]:
    """A heading, a row for each part, class or sequence, and one for them all."""
    each = figures.get("parts") or figures.get("classes") or figures.get("sequences") or {}
    rows = [(next(iter(each)), figures)] if len(each) == 1 else [*each.items(), ("all", figures)]
    return _table(figures, rows)


def _figure_lines(figures: Figures) -> list[str]:
    """The table, with the figures of whole individuals put in words below it."""
    if "individuals" not in figures:
        return [aligned(figure_rows(figures))]
    of_parts = {key: value for key, value in figures.items() if key not in _OF_INDIVIDUALS}
    lines = [
        aligned(figure_rows(of_parts)),
        f"  labelled individuals {figures['individuals']:,}: missed {figures['missed']:,}, extra {figures['extra']:,}",
    ]
    if figures.get("missing"):
        lines.append("  missing points count as wrong in PCK, and are left out of the errors in px")
    if "idf1" in figures:
        lines.append(
            f"  identity switches {figures['identity_switches']:,}, IDF1 {figures['idf1']:.3f} (1 if each is always "
            f"found, and always as itself), MOTA {figures['mota']:.3f}"
        )
    return lines


def recording_rows(figures: Figures) -> list[list[str]]:
    """A heading, and a row for each recording, named from the folder that they share. Empty if there is only one."""
    recordings = figures.get("recordings", {})
    if len(recordings) < 2:
        return []
    shared = os.path.commonpath([os.path.dirname(path) for path in recordings])
    return _table(figures, [(os.path.relpath(path, shared), row) for path, row in recordings.items()])


def _table(figures: Figures, rows: Sequence[tuple[str, Figures]]) -> list[list[str]]:
    keys = [key for key in _HEADINGS if key in figures and not (key == "individuals" and "objects" in figures)]

    def cell(key: str, value: Any) -> str:
        return f"{value:.{2 if key.endswith('_px') else 3}f}" if isinstance(value, float) else shown(value)

    return [
        ["", *(_HEADINGS[key] for key in keys)],
        *([name, *(cell(key, row.get(key)) for key in keys)] for name, row in rows),
    ]


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  " + "  ".join(line) for line in lines)


def unfamiliar_text(recordings: Mapping[str, float]) -> str:
    lines = [
        "These recordings look unfamiliar to the model, or their subject is often out of view. Check them with "
        "overlay, and label a few frames of each:",
        *(f"  {recording}: mean score {score:.2f}" for recording, score in list(recordings.items())[:_MOST_RECORDINGS]),
    ]
    if len(recordings) > _MOST_RECORDINGS:
        lines.append(f"  and {len(recordings) - _MOST_RECORDINGS:,} more, which the report lists")
    return "\n".join(lines)


def evaluation_text(evaluation: Figures) -> str:
    lines = []
    for key, title in (
        ("unseen", "Frames that the model has not seen"),
        ("trained", "Frames that it was trained on, which flatter it"),
    ):
        if figures := evaluation[key]:
            lines += [f"{title}: {figures['frames']}", *_figure_lines(figures)]
            if "pck_px" in figures:
                lines.append("  within " + ", ".join(f"{px} px {share:.3f}" for px, share in figures["pck_px"].items()))
            if figures.get("oks_ap") is not None:
                lines.append(f"  keypoint AP (OKS) {figures['oks_ap']:.3f}, and {figures['oks_ap50']:.3f} at 0.5")
            if rows := recording_rows(figures):
                lines += ["By recording, worst first:", aligned(rows[: _MOST_RECORDINGS + 1])]
                if left_out := len(rows[_MOST_RECORDINGS + 1 :]):
                    lines.append(f"  and {left_out:,} more, which --json and the report list")
    if not evaluation["unseen"]:
        lines.append("No unseen frame was evaluated. Label some more, or train with --holdout 0.2.")
    if evaluation["not_in_run"]:
        lines.append(f"Labelled frames that are not in the run, and are left out: {evaluation['not_in_run']}")
    if evaluation["unreadable"]:
        lines.append(f"Labelled frames that the run could not read, which count as misses: {evaluation['unreadable']}")
    return "\n".join(lines)


def status_text(status: Figures) -> str:
    place = f" (process {status['pid']} on {status['host']})" if "pid" in status else ""
    lines = [f"{status['command']}: {status['state']}{place}", *filter(None, [status["error"]])]
    if status["dashboard"]:
        lines.append(f"dashboard: {status['dashboard']}")
    lines += [f"warning: {warning}" for warning in status["warnings"]]
    lines += [f"  {stage['name']}: {stage['text']}" for stage in status["stages"]]
    for entry in status["inputs"][:_MOST_RECORDINGS]:
        lines.append(f"  {entry['source']}: {entry['done']:,}/{entry['total']:,} frames")
    lines.append(f"failures: {status['failed']}")
    for source, frame, reason in status["failures"][:_MOST_FAILURES]:
        lines.append(f"  {source}, frame {frame}: {reason}" if frame else f"  {source}: {reason}")
    if status["state"] in ("stopped", "interrupted", "failed"):
        lines.append("Give the same command again to resume.")
    return "\n".join(lines)
