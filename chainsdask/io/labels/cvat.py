"""CVAT's own XML, "for images" or "for video"."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.records import Box, Frame
from chainsdask.io.labels.documents import read_xml, xml_files, xml_numbers
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import merged
from chainsdask.io.labels.refusals import nothing_labelled
from chainsdask.io.labels.sequences import add_empty_frames, only_video_in
from chainsdask.io.labels.shapes import Shape, labels_from, turned_box
from chainsdask.io.labels.sizes import Size, box_around, fit_to_images, stated_size
from chainsdask.io.paths import is_video

_OPENING_BYTES = 4096


def claims(path: Path) -> bool:
    return any(map(_is_cvat, xml_files(path)[:1]))


def _is_cvat(path: Path) -> bool:
    """VOC's outer element is <annotation>, without the s."""
    try:
        with path.open("rb") as file:
            outer = re.search(rb"<(\w+)", file.read(_OPENING_BYTES))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    return outer is not None and outer[1] == b"annotations"


def read(path: Path) -> Labels:
    return merged([(file, _read_file(file)) for file in xml_files(path)])


def _read_file(path: Path) -> Labels:
    root = read_xml(path)
    if root.find("track") is None and root.find("image") is None:
        raise nothing_labelled(path)
    declared = [name.text or "" for name in root.findall("meta//label/name")]
    labels = _read_images(root, path, declared) if root.find("track") is None else _read_tracks(root, path, declared)
    labels.skeleton = [edge for drawing in root.findall("meta//label/svg") for edge in _edges(drawing.text or "")]
    return labels


def _read_images(root: Element, path: Path, declared: list[str]) -> Labels:
    locator_of = functools.cache(lambda subset: Locator(path, subset))
    video_frame = _video_frames(root, path)
    drawn: dict[Frame, list[Shape]] = {}
    sizes = {}
    for image in root.findall("image"):
        name = image.get("name", "")
        if not name:
            raise UsageError(f"{path}: an <image> has no name")
        locate = locator_of(image.get("subset", ""))
        of_video = re.fullmatch(r"frame_(\d{1,9})", name)
        frame = video_frame(int(of_video[1])) if of_video else Frame(locate(name))
        shapes = [shape for i, element in enumerate(image) for shape in _shapes(element, element, f"shape {i}", path)]
        if drawn.setdefault(frame, shapes) != shapes:
            raise UsageError(f"{path}: {frame} is labelled twice, differently; export each task by itself")
        sizes[frame] = _size(image.get("width"), image.get("height"))
    blank = [frame for frame, shapes in drawn.items() if not shapes]
    labels = labels_from(drawn, path, declared)
    # CVAT lists every frame of a task, and people mark the parts in only some.
    if labels.parts or any(frame.number for frame in drawn):
        labels.frames = {frame: instances for frame, instances in labels.frames.items() if instances}
        labels.unlabelled += blank
    elif blank:
        labels.notes.append(f"{path}: {len(blank)} images have no shape, so they are taken to show no object")
    for subset in {image.get("subset", "") for image in root.findall("image")}:
        labels.notes += locator_of(subset).notes
    fit_to_images(labels, sizes, path)
    return labels


def _read_tracks(root: Element, path: Path, declared: list[str]) -> Labels:
    if len(root.findall("meta//task")) > 1:
        raise UsageError(f"{path}: its tracks are of several videos, numbered as one; export each task by itself")
    frame_at = _video_frames(root, path)
    point_names = {track.get("label") for track in root.findall("track") if track.find("points") is not None}
    drawn: dict[int, list[Shape]] = {}
    for position, track in enumerate(root.findall("track")):
        # Each part of an animal may be a track of its own, in a group with the others.
        is_grouped_part = _group(track) is not None and track.find("points") is not None
        identity = _whole(track.get("group_id" if is_grouped_part else "id", str(position)), path)
        for element in track:
            if element.tag == "attribute":
                continue
            for shape in _shapes(element, track, f"track {position}", path):
                is_whole_object = shape.group is not None or shape.point is None or len(point_names) == 1
                tracked = dataclasses.replace(shape, identity=identity if is_whole_object else None)
                drawn.setdefault(_whole(element.get("frame"), path), []).append(tracked)
    labels = labels_from({frame_at(number): drawn[number] for number in sorted(drawn)}, path, declared)
    if drawn and not labels.parts:
        start = _whole(root.findtext("meta//start_frame") or "0", path)
        stop = _whole(root.findtext("meta//stop_frame") or str(max(drawn)), path)
        step = re.search(r"step\s*=\s*([1-9]\d{0,8})", root.findtext("meta//frame_filter") or "")
        add_empty_frames(labels, range(start, stop + 1, int(step[1]) if step else 1), frame_at, set(drawn), path)
    size = _size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    fit_to_images(labels, dict.fromkeys(labels.frames, size), path)
    return labels


def _video_frames(root: Element, path: Path) -> Callable[[int], Frame]:
    """Frames by number: of the video that the file names, else as exported pictures, else of the only video there."""
    locate = Locator(path)
    sources = {source.text for source in root.findall("meta//source") if source.text and is_video(source.text)}
    named = locate(min(sources)) if len(sources) == 1 else ""
    is_there = os.path.isfile(named)
    beside = only_video_in(path.parent)

    def frame_at(number: int) -> Frame:
        if not is_there:
            for suffix in (".png", ".jpg"):
                if picture := locate.find(f"frame_{number:06d}{suffix}"):
                    return Frame(os.path.realpath(picture))
        return Frame(named or beside, number)

    return frame_at


def _shapes(element: Element, labelled: Element, key: str, path: Path) -> list[Shape]:
    """`labelled` has the label and the group: the element itself, or its track. `key` is unique in the frame."""
    if element.get("outside") == "1" or element.tag == "tag":
        return []
    name = labelled.get("label", "")
    group = _group(labelled)
    if element.tag == "skeleton":
        marks = [mark for mark in element.findall("points") if mark.get("outside") != "1"]
        return [Shape(mark.get("label", ""), _points(mark, path)[0], group=group or key, owner=name) for mark in marks]
    if element.tag != "points":
        return [Shape(name, box=_box(element, path), group=group)]
    points = _points(element, path)
    if len(points) == 1:
        return [Shape(name, points[0], group=group)]
    # Before CVAT had skeletons, a pose was one shape whose points were clicked in a set order.
    return [Shape(f"{name}_{i}", point, group=group or key, owner=name) for i, point in enumerate(points, 1)]


def _group(element: Element) -> str | None:
    return None if element.get("group_id", "0") == "0" else element.get("group_id")


def _box(element: Element, path: Path) -> Box | None:
    if element.tag == "polygon":
        return box_around(np.array(_points(element, path)))
    if element.tag == "mask":
        left, top, width, height = _numbers(element, "left top width height", path)
    elif element.tag == "ellipse":
        x, y, half_width, half_height = _numbers(element, "cx cy rx ry", path)
        left, top = x - half_width, y - half_height
        width, height = 2 * half_width, 2 * half_height
    elif element.tag == "box":
        left, top, right, bottom = _numbers(element, "xtl ytl xbr ybr", path)
        width, height = right - left, bottom - top
    else:
        return None
    (degrees,) = _numbers(element, "rotation", path) if element.get("rotation") else [0.0]
    return turned_box((left, top, width, height), degrees, (left + width / 2, top + height / 2))


def _numbers(element: Element, names: str, path: Path) -> list[float]:
    texts = [element.get(name) for name in names.split()]
    numbers = xml_numbers(texts)
    if numbers is None:
        raise UsageError(f"{path}: a <{element.tag}> needs numbers for {names}; found {texts}")
    return numbers


def _points(element: Element, path: Path) -> list[tuple[float, float]]:
    text = element.get("points", "")
    points = []
    for pair in text.split(";"):
        numbers = xml_numbers(list(pair.split(",")))
        if numbers is None or len(numbers) != 2:
            raise UsageError(f"{path}: a <{element.tag}> needs points as x,y;x,y; found {text[:40]!r}")
        x, y = numbers
        points.append((x, y))
    return points


def _whole(text: str | None, path: Path) -> int:
    if text is None or not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise UsageError(f"{path}: a frame or an id is a whole number from 0, not {text!r}")
    return int(text)


def _size(width: str | None, height: str | None) -> Size | None:
    numbers = xml_numbers([width, height])
    return stated_size(*numbers) if numbers else None


def _edges(drawing: str) -> list[tuple[str, str]]:
    """A skeleton's template is SVG, in which circles are its parts and lines join them."""
    elements = [dict(re.findall(r'data-([\w-]+)="([^"]*)"', tag)) for tag in drawing.split("<")]
    names = {element.get("node-id"): element["label-name"] for element in elements if "label-name" in element}
    ends = [(element["node-from"], element.get("node-to")) for element in elements if "node-from" in element]
    return [(names[start], names[end]) for start, end in ends if start in names and end in names]
