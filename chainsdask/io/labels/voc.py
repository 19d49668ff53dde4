"""PASCAL VOC XML: one file, or a folder of them. Its pixels count from 1, and a box includes both its corners."""

import os
from pathlib import Path
from xml.etree import ElementTree

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame
from chainsdask.io.labels.text import LARGEST_NUMBER, check_length
from chainsdask.io.paths import IMAGE_SUFFIXES


def claims(path: Path) -> bool:
    return bool(_files(path))


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix.lower() == ".xml" else []
    for folder in (path, path / "Annotations", path / "annotations"):
        if files := sorted(folder.glob("[!.]*.[xX][mM][lL]")):
            return files
    return []


def read(path: Path) -> Labels:
    labels, files = Labels(), _files(path)
    locate = Locator(files[0])
    for file in files:
        check_length(file)
        try:
            root = ElementTree.parse(file).getroot()
        except (ElementTree.ParseError, LookupError, ValueError, OSError) as error:
            raise UsageError(f"{file}: not readable as XML: {error}") from None
        if root.tag != "annotation":
            raise UsageError(f"{file}: not PASCAL VOC: expected <annotation>, found <{root.tag}>")
        # Labelling tools leave stale paths, and the names from before a file was renamed.
        written = [(root.findtext(tag) or "").strip() for tag in ("filename", "path")]
        names = [*filter(None, written), *(file.stem + suffix for suffix in IMAGE_SUFFIXES)]
        names.sort(key=lambda name: Path(name.replace("\\", "/")).stem != file.stem)
        source = next(filter(os.path.isfile, map(locate, names)), None) or locate(names[0])
        add_frame(labels, Frame(source), [_instance(file, entry) for entry in root.findall("object")], str(file))
    labels.classes = sorted({one.name for instances in labels.frames.values() for one in instances})
    return labels


def _instance(file: Path, entry: ElementTree.Element) -> Instance:
    name = (entry.findtext("name") or "").strip()
    corners = [entry.findtext(f"bndbox/{side}") or "" for side in ("xmin", "ymin", "xmax", "ymax")]
    try:
        left, top, right, bottom = values = [float(corner) for corner in corners]
        if not name or not all(abs(value) < LARGEST_NUMBER for value in values):
            raise ValueError
    except ValueError:
        raise UsageError(f"{file}: an object needs a name and four corners; found {name!r} and {corners}") from None
    difficult = (entry.findtext("difficult") or "").strip().lower() in ("1", "true")
    return Instance(name, (left - 1, top - 1, right - left + 1, bottom - top + 1), difficult=difficult)
