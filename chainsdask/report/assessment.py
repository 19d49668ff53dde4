"""How far a run can be trusted, recording by recording, in a biologist's words."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chainsdask.report.text import Figures
from chainsdask.store.headers import RunHeader

# A recording needs a look if its subjects are found, or are right, less often than this.
_ENOUGH = 0.8
_MOST_NAMED = 3


@dataclasses.dataclass
class RecordingCounts:
    """Of one video, or one folder of images."""

    frames: int = 0
    """Those that were read."""
    failures: int = 0
    with_subject: int = 0
    """Frames in which anything was found."""
    subjects: int = 0
    """Summed over the frames."""
    rows: int = 0
    score_sum: float = 0.0
    doubts: int = 0
    size: tuple[int, int] = (0, 0)

    def add(self, other: "RecordingCounts") -> None:
        for field in dataclasses.fields(self):
            mine, theirs = getattr(self, field.name), getattr(other, field.name)
            setattr(self, field.name, max(mine, theirs) if field.name == "size" else mine + theirs)


class Standing(NamedTuple):
    """A row of the table of recordings."""

    path: str
    name: str
    frames: int
    found_share: float
    mean_score: float | None
    doubts: int
    concerns: list[str]


class Verdict(NamedTuple):
    is_sound: bool
    headline: str
    sentences: list[str]


def standings(
    counts: Mapping[str, RecordingCounts], header: RunHeader, unfamiliar: Mapping[str, float], figures: Figures | None
) -> list[Standing]:
    """From the worst. `figures` are of the labelled frames that the model has not seen."""
    shared = os.path.commonpath([os.path.dirname(path) for path in counts])
    labelled = (figures or {}).get("recordings") or (figures or {}).get("sequences") or {}
    rows = []
    for path, one in counts.items():
        expected = len(header.individuals) if header.follows_videos else 0
        found = min(one.subjects / expected, one.with_subject) if expected else one.with_subject
        share = found / one.frames if one.frames else 0.0
        concerns = _concerns(one, share, header) + _against_labels(labelled.get(path, {}))
        if path in unfamiliar:
            concerns.append("it looks unfamiliar to the model")
        score = one.score_sum / one.rows if one.rows else None
        rows.append(Standing(path, os.path.relpath(path, shared), one.frames, share, score, one.doubts, concerns))
    return sorted(rows, key=lambda row: (row.frames > 0, not row.concerns, row.found_share * (row.mean_score or 0)))


def _concerns(counts: RecordingCounts, found_share: float, header: RunHeader) -> list[str]:
    if not counts.frames:
        return ["it could not be read"]
    concerns = []
    if counts.failures:
        concerns.append("some of it could not be read")
    # An object detector's images often rightly show nothing.
    if found_share < _ENOUGH and (header.finds != "objects" or header.individuals):
        concerns.append(f"its subjects were found only {found_share:.0%} of the time")
    if counts.doubts:
        concerns.append(f"identities may have swapped at {_counted(counts.doubts, 'moment')}")
    return concerns


def _against_labels(figures: Figures) -> list[str]:
    concerns = []
    words = {
        "pck": "only {:.0%} of its labelled points are right",
        "ap50": "its AP50 is only {:.2f}",
        "overlap_50": "only {:.0%} of its labelled boxes are held",
    }
    for key, text in words.items():
        if figures.get(key) is not None and figures[key] < _ENOUGH:
            concerns.append(text.format(figures[key]))
    if switches := figures.get("identity_switches"):
        concerns.append(f"the labels show {_counted(switches, 'identity switch', 'identity switches')}")
    return concerns


def _counted(count: int, one: str, many: str = "") -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def verdict_of(rows: Sequence[Standing], header: RunHeader, figures: Figures | None) -> Verdict:
    worrying = [row for row in rows if row.concerns]
    sentences = [f"{row.name}: {'; '.join(row.concerns)}." for row in worrying[:_MOST_NAMED]]
    validation = header.model.validation if header.model else {}
    is_weak = not figures and bool(_against_labels(validation))
    if worrying and len(rows) == 1:
        headline = "This recording needs a look."
    elif worrying:
        headline = f"{len(worrying):,} of {len(rows):,} recordings {'need' if worrying[1:] else 'needs'} a look."
    elif is_weak:
        headline = "The model was often wrong on frames that training kept aside, so check these results."
    elif len(rows) == 1:
        headline = "Nothing looks wrong in this recording."
    else:
        headline = f"Nothing looks wrong in these {len(rows):,} recordings."
    if figures:
        if accuracy := _accuracy(figures):
            sentences.append(f"Against labels that it did not learn from, {accuracy}.")
        sentences += _identities(figures)
    else:
        sentences.append("No unseen labels were compared, so this rests on the detector's own scores.")
        if accuracy := _accuracy(validation):
            sentences.append(f"On frames that training kept aside, {accuracy}.")
    if any(row.doubts for row in rows):
        sentences.append("Check who is who with chainsdask review, which goes to the doubtful moments.")
    elif worrying and header.model and any(row.frames for row in worrying):
        sentences.append("Look at them with chainsdask overlay. If they are wrong, label a few of their frames.")
    return Verdict(not worrying and not is_weak, headline, sentences)


def _accuracy(figures: Figures) -> str:
    if figures.get("median_px") is not None:
        return f"a typical point is {figures['median_px']:.1f} px off, and {figures['pck']:.0%} of points are right"
    if figures.get("pck") is not None:
        return f"{figures['pck']:.0%} of points are right"
    if figures.get("ap50") is not None:
        return f"its average precision (AP50) is {figures['ap50']:.2f}, where 1 is perfect"
    if figures.get("overlap_50") is not None:
        return f"it holds {figures['overlap_50']:.0%} of the boxes"
    return ""


def _identities(figures: Figures) -> list[str]:
    if "individuals" not in figures:
        return []
    sentence = f"Of {figures['individuals']:,} labelled individuals it misses {figures['missed']:,}"
    sentence += f", and it finds {figures['extra']:,} extra."
    if figures.get("idf1") is None:
        return [sentence]
    return [
        sentence,
        f"Identities switch {_counted(figures['identity_switches'], 'time')} (IDF1 {figures['idf1']:.2f}).",
    ]
