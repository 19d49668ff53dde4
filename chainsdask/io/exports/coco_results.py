"""A COCO results list, as pycocotools scores it."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chainsdask.core.records import Frame
from chainsdask.evaluation.points import poses_in
from chainsdask.io.exports import Piece
from chainsdask.io.tables import open_text


class KeypointCategory(NamedTuple):
    id: int | str
    parts: Sequence[str]
    """In the order that its keypoints must have."""


class Ids(NamedTuple):
    """What the file that the results are scored against calls things."""

    images: Mapping[Frame, int | str]
    categories: Mapping[str, int | str]
    keypoints: KeypointCategory | None = None
    """None for boxes."""


def write_images(path: Path, pieces: Iterable[Piece], names: Sequence[str], of_parts: bool) -> Ids:
    """Number the frames, and list them in a COCO file that has no annotations."""
    entries = []
    images: dict[Frame, int] = {}
    for source, results in pieces:
        for frame in results:
            images[Frame(source, frame.number)] = number = len(images) + 1
            width, height = frame.size
            entries.append({"id": number, "file_name": source, "frame": frame.number, "width": width, "height": height})
    categories = {name: number for number, name in enumerate(["subject"] if of_parts else names, 1)}
    keypoints = {"keypoints": list(names)} if of_parts else {}
    listed = [{"id": number, "name": name, **keypoints} for name, number in categories.items()]
    with open_text(path) as file:
        json.dump({"info": {}, "images": entries, "annotations": [], "categories": listed}, file)
    return Ids(images, categories, KeypointCategory(1, names) if of_parts else None)


def write_results(path: Path, pieces: Iterable[Piece], names: Sequence[str], ids: Ids) -> None:
    """For the frames that have ids."""
    with open_text(path) as file:
        file.write("[")
        separator = ""
        for source, results in pieces:
            for frame in results:
                image = ids.images.get(Frame(source, frame.number))
                if image is None:
                    continue
                found = _poses(frame.rows, names, ids.keypoints) if ids.keypoints else _boxes(frame.rows, names, ids)
                for entry in found:
                    file.write(separator + json.dumps({"image_id": image, **entry}))
                    separator = ",\n"
        file.write("]\n")


def _poses(rows: np.ndarray, names: Sequence[str], category: KeypointCategory) -> Iterator[dict[str, Any]]:
    for pose in poses_in(rows, len(names)):
        seen = np.isfinite(pose["x"])
        if not seen.any():
            continue
        triples = np.nan_to_num(np.column_stack([pose["x"], pose["y"], seen]).astype(float)).round(2)
        named = dict(zip(names, triples.tolist()))
        keypoints = [value for part in category.parts for value in named.get(part, (0.0, 0.0, 0.0))]
        yield {"category_id": category.id, "keypoints": keypoints, "score": float(pose["score"].mean())}


def _boxes(rows: np.ndarray, names: Sequence[str], ids: Ids) -> Iterator[dict[str, Any]]:
    for label, score, *box in rows[["label", "score", "x", "y", "width", "height"]].tolist():
        if names[label] in ids.categories and not math.isnan(box[0]):
            rounded = [round(value, 2) for value in box]
            yield {"category_id": ids.categories[names[label]], "bbox": rounded, "score": score}
