"""Results as text, for the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chainsdask.store.headers import ModelHeader

Figures = Mapping[str, Any]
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
    "identity_switches": "ID switches",
    "mota": "MOTA",
}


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
    keys = [key for key in _HEADINGS if key in figures]
    each = figures.get("parts") or figures.get("classes") or figures.get("sequences") or {}
    rows = [(next(iter(each)), figures)] if len(each) == 1 else [*each.items(), ("all", figures)]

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


def model_text(header: "ModelHeader") -> str:
    lines = [f"{header.method} model, from {len(header.trained_on)} frames. Chosen (override with --set NAME=VALUE):"]
    lines += [f"  {name:18}{shown(value)}" for name, value in header.chosen.items()]
    if header.finds == "objects":
        lines.append(f"Suggested threshold: {header.threshold:.3f}")
    lines += ["Validation, on frames that were kept aside:", aligned(figure_rows(header.validation))]
    return "\n".join(lines)


def evaluation_text(evaluation: Figures) -> str:
    lines = []
    for key, title in (
        ("unseen", "Frames that the model has not seen"),
        ("trained", "Frames that it was trained on, which flatter it"),
    ):
        if figures := evaluation[key]:
            lines += [f"{title}: {figures['frames']}", aligned(figure_rows(figures))]
            if "pck_px" in figures:
                lines.append("  within " + ", ".join(f"{px} px {share:.3f}" for px, share in figures["pck_px"].items()))
            if figures.get("oks_ap") is not None:
                lines.append(f"  keypoint AP (OKS) {figures['oks_ap']:.3f}, and {figures['oks_ap50']:.3f} at 0.5")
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
    lines += [f"  {entry['source']}: {entry['done']:,}/{entry['total']:,} frames" for entry in status["inputs"][:10]]
    lines.append(f"failures: {status['failed']}")
    lines += [
        f"  {source}{f', frame {frame}' if frame else ''}: {reason}"
        for source, frame, reason in status["failures"][:10]
    ]
    if status["state"] in ("stopped", "interrupted", "failed"):
        lines.append("Give the same command again to resume.")
    return "\n".join(lines)
