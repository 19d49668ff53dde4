"""PASCAL VOC XML: one file, or a folder of them. Its pixels count from 1, and a box includes both its corners."""

from pathlib import Path
from xml.etree.ElementTree import Element

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.documents import read_xml, xml_files, xml_numbers
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame
from chainsdask.io.labels.sizes import fit_to_images, stated_size


def claims(path: Path) -> bool:
    return bool(xml_files(path))


def read(path: Path) -> Labels:
    files = xml_files(path)
    locate = Locator(files[0])
    labels = Labels()
    sizes = {}
    for file in files:
        root = read_xml(file)
        if root.tag != "annotation":
            raise UsageError(f"{file}: not PASCAL VOC: expected <annotation>, found <{root.tag}>")
        frame = Frame(locate.image_of(file, [(root.findtext(tag) or "").strip() for tag in ("filename", "path")]))
        add_frame(labels, frame, [_instance(file, entry) for entry in root.findall("object")], str(file))
        size = xml_numbers([root.findtext("size/width"), root.findtext("size/height")])
        sizes[frame] = stated_size(*size) if size else None
    labels.classes = sorted({instance.name for instance in labels.instances()})
    labels.notes += locate.notes
    fit_to_images(labels, sizes, path)
    return labels


def _instance(file: Path, entry: Element) -> Instance:
    name = (entry.findtext("name") or "").strip()
    corners = [entry.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
    numbers = xml_numbers(corners)
    if not name or numbers is None:
        raise UsageError(f"{file}: an object needs a name and four corners; found {name!r} and {corners}")
    left, top, right, bottom = numbers
    difficult = (entry.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true")
    return Instance(name, (left - 1, top - 1, right - left + 1, bottom - top + 1), difficult=difficult)
