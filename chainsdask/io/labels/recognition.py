"""Whether a file holds someone's labels, judged from its name and its opening, so that it is never written over."""

import os
import re
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.deeplabcut.tables import HDF_SUFFIXES, load_table
from chainsdask.io.paths import IMAGE_SUFFIXES, is_image, is_video

_OPENING_BYTES = 1 << 20
_OPENING_LINES = 30
_NAMES = re.compile(
    r"collecteddata.*|.*\.(slp|names)|(config|data|dataset)\.ya?ml|(classes|labels|gt)\.txt|obj\.data|_darknet\.labels"
)
_JSON_KEYS = re.compile(
    r'"(annotations|completions|categories|shapes|imagePath|imageData|\w*(point|rectangle|polygon)labels|sequence)"\s*:'
    r'|"images"\s*:\s*\['
)
_YAML_KEYS = re.compile(r"(?m)^(names|nc|kpt_shape|scorer|bodyparts|multianimalbodyparts|video_sets) *:")


def is_label_file(path: Path) -> bool:
    """Whether a file holds labels or is a labelling project's config, even one that is malformed or too large to read.

    Predictions are not labels, except in a form that people correct by hand. A file that cannot be looked into may be.
    """
    if not os.path.isfile(path):
        return False
    try:
        return any(_is_labels(name) for name in {path, Path(os.path.realpath(path))})
    except OSError:
        return True


def _is_labels(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix != ".slp" and (is_image(path) or is_video(path) or suffix in (".html", ".htm")):
        return False
    if _NAMES.fullmatch(path.name.lower()):
        return True
    with path.open("rb") as file:
        # The words that are looked for are ASCII, so this serves for any encoding.
        opening = file.read(_OPENING_BYTES).decode("ascii", "ignore").replace("\0", "").strip()
    if suffix in HDF_SUFFIXES:
        try:
            return not load_table(path).is_predictions
        except UsageError:
            return "bodyparts" in opening
    if opening.startswith(("{", "[")):
        return bool(_JSON_KEYS.search(opening))
    if opening.startswith("<"):
        return bool(re.search(r"<annotations?[\s>]", opening))
    if suffix in (".yaml", ".yml"):
        return bool(_YAML_KEYS.search(opening))
    return _is_table_of_labels(opening) or (suffix == ".txt" and _is_yolo_text(path))


def _is_table_of_labels(opening: str) -> bool:
    lines = opening.lower().splitlines()[:_OPENING_LINES]
    rows = [cells for line in lines if (cells := re.findall(r"[^\s,;|\"']+", line))]
    for cells in rows:
        if len({"label", "x", "y"} & set(cells)) > 1 and {"image", "source"} & set(cells):
            return True
    if any(cells[0] in ("bodyparts", "coords") for cells in rows):
        return not any("likelihood" in cells for cells in rows)
    if rows and rows[0][0] == "frame" and {"id", "identity", "track_id"} & set(rows[0][1:2]):
        rows = rows[1:]  # MOT has no header, but people add one.
    return bool(rows) and all(_is_box_row(cells) for cells in rows[:2])


def _is_box_row(cells: list[str]) -> bool:
    """MOT's frame, identity and box, or YOLO's class and box in shares of the image."""
    try:
        first, *others = map(float, cells)
    except ValueError:
        return False
    is_mot = len(others) >= 5 and first >= 1 and others[0].is_integer()
    is_yolo = len(others) >= 4 and all(0 <= share <= 1 for share in others[:4])
    return first.is_integer() and (is_mot or is_yolo)


def _is_yolo_text(path: Path) -> bool:
    """By where it lies, since an empty one says that its image shows no object."""
    folders = Path(os.path.abspath(path)).parent.parts
    return "labels" in folders[-2:] or any(os.path.exists(path.with_suffix(suffix)) for suffix in IMAGE_SUFFIXES)
