"""Label Studio's JSON and JSON-MIN exports, of images and of videos."""

import os
import re
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.documents import converted, json_format, read_json
from chainsdask.io.labels.label_studio.regions import actual_size, image_shapes
from chainsdask.io.labels.label_studio.tasks import Annotation, Result, Task
from chainsdask.io.labels.label_studio.video import Video
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.refusals import nothing_labelled, only_predictions
from chainsdask.io.labels.sequences import add_empty_frames
from chainsdask.io.labels.shapes import Shape, labels_from
from chainsdask.io.labels.sizes import Size, fit_to_images, stated_size
from chainsdask.io.paths import is_image, is_video

_FORMAT = "Label Studio"


def claims(path: Path) -> bool:
    return json_format(path) == _FORMAT


def read(path: Path) -> Labels:
    locate = Locator(path)
    annotations = _annotations(path, locate)
    drawn: dict[Frame, list[Shape]] = {}
    sizes: dict[Frame, Size | None] = {}
    videos = []
    for source, rivals in annotations.items():
        if not rivals:
            continue
        results = _final_results(rivals)
        if is_video(source):
            video = Video(source, results, path)
            drawn |= {video.frame_at(number): shapes for number, shapes in sorted(video.shapes.items())}
            videos.append(video)
        else:
            stated = (stated_size(result.original_width, result.original_height) for result in results)
            size = next(filter(None, stated), None)
            drawn[Frame(source)] = image_shapes(results, size or actual_size(source, path)) if results else []
            sizes[Frame(source)] = size
    labels = labels_from(drawn, path)
    labels.unlabelled += [Frame(source) for source, rivals in annotations.items() if not rivals and is_image(source)]
    labels.notes += locate.notes
    if contested := sum(len(rivals) > 1 for rivals in annotations.values()):
        labels.notes.append(
            f"{path}: {contested} tasks were annotated more than once. The ground truth is used, or else the latest"
        )
    for video in videos:
        labels.notes += video.notes
        add_empty_frames(labels, range(video.length), video.frame_at, set(video.shapes), path)
    fit_to_images(labels, sizes, path, in_shares=True)
    return labels


def _annotations(path: Path, locate: Locator) -> dict[str, list[Annotation]]:
    """The finished ones of each image or video."""
    entries = converted(read_json(path, _FORMAT), list[dict[str, Any]], path, _FORMAT)
    tasks = converted([entry if "data" in entry else _expanded(entry) for entry in entries], list[Task], path, _FORMAT)
    annotations: dict[str, list[Annotation]] = {}
    for task in tasks:
        annotations.setdefault(_source(task, locate, path), []).extend(task.finished)
    if any(annotations.values()):
        return annotations
    if any(task.predictions for task in tasks):
        raise only_predictions(path, "Label Studio's pre-annotations")
    raise nothing_labelled(path)


def _final_results(rivals: Sequence[Annotation]) -> list[Result]:
    in_order = sorted(rivals, key=lambda rival: (bool(rival.ground_truth), rival.updated_at or ""))
    return in_order[-1].result


def _expanded(entry: dict[str, Any]) -> dict[str, Any]:
    """A JSON-MIN entry as a task. It lists the regions' values under each tool's name, beside the task's data."""
    values = [
        value for field in entry.values() if isinstance(field, list) for value in field if isinstance(value, dict)
    ]
    results = [value | {"type": "labels", "value": value} for value in values]
    is_annotated = bool(results) or entry.get("annotation_id") is not None
    annotation = {"result": results, "updated_at": entry.get("updated_at")}
    return {"data": entry, "annotations": [annotation] if is_annotated else []}


def _source(task: Task, locate: Locator, path: Path) -> str:
    """The server's address for a file is read as a stale path. Nothing is fetched."""
    for address in (value for value in task.data.values() if isinstance(value, str)):
        _, _, local = address.partition("?d=")
        name = local or re.sub(r"^\w+://|\?.*", "", address)
        if is_image(name) or is_video(name):
            decoded = urllib.parse.unquote(name)
            # An upload is stored with eight random characters before its name.
            as_uploaded = re.sub(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)", "", decoded)
            found = locate.find(name) or locate.find(decoded) or locate.find(as_uploaded)
            return os.path.realpath(found) if found else locate(decoded)
    raise UsageError(f"{path}: neither COCO JSON nor Label Studio's: an entry of its list names no image and no video")
