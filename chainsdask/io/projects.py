"""Frames to label, written as a DeepLabCut project. Nothing here changes a file that is already there."""

import datetime
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from PIL import ExifTags, Image

from chainsdask.core.errors import UsageError
from chainsdask.io.exports.deeplabcut import COORDS, SCORER, write_table
from chainsdask.io.exports.poses import NO_POINT, individual_names
from chainsdask.io.labels.deeplabcut import ProjectColumns
from chainsdask.io.labels.deeplabcut.config import CONFIG, LABELLED_DATA
from chainsdask.io.labels.deeplabcut.tables import HEADERS, PREDICTIONS, SCENE
from chainsdask.io.labels.locating import names_in
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import is_video

FRAMES = LABELLED_DATA
VIDEOS = "videos"
NEW_SCORER = "labeller"
# What DeepLabCut's labelling tool shows.
_SHOWN_SUFFIXES = (".png", ".jpg", ".jpeg")


def frame_name(number: int) -> str:
    return f"img{number:06d}.png"


def saved_frame(folder: Path, number: int) -> Path | None:
    """The frame's image, under any number of leading zeros."""
    paths = (folder / f"img{number:0{digits}d}.png" for digits in range(1, 9))
    return next((path for path in paths if path.exists()), None)


def require_project_folder(folder: Path, option: str) -> None:
    """Refuse a folder unless it is a project already, or is new, or holds videos to make one of."""
    names = names_in(folder)
    is_empty = not names and not folder.is_file()
    if not is_empty and not any(name in (FRAMES, CONFIG, VIDEOS) or is_video(name) for name in names):
        raise UsageError(
            f"{folder}: not empty, a folder of videos or a DeepLabCut project, so it is left alone; "
            f"choose another {option}"
        )


def still_name(path: Path) -> str:
    """Its own name, with another suffix only if the labelling tool would not show it."""
    return path.name if path.suffix.lower() in _SHOWN_SUFFIXES else f"{path.stem}.png"


def image_bytes(image: np.ndarray, name: str, original: Path | None) -> bytes:
    """A file of the RGB `image`. A still's `original` serves, unless the labelling tool would show it unturned."""
    if original and original.name == name:
        with Image.open(original) as opened:
            if opened.getexif().get(ExifTags.Base.Orientation, 1) == 1:
                return original.read_bytes()
    return cv2.imencode(Path(name).suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def new_columns(parts: Sequence[str], individuals: int) -> ProjectColumns:
    """Those of a project that does not exist yet."""
    return ProjectColumns(NEW_SCORER, individual_names(individuals) if individuals > 1 else [], list(parts), [])


def write_config(
    project: Path,
    columns: ProjectColumns,
    skeleton: Sequence[tuple[str, str]],
    recordings: Mapping[str, tuple[int, int]],
    outputs: Outputs,
) -> None:
    """`recordings` are the videos' paths, with their width and height."""
    config = new_config(project, columns.scorer) | config_entries(columns, skeleton)
    config["video_sets"] = {path: video_entry(*size) for path, size in recordings.items()}
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    outputs.draft(project / CONFIG).write_text(text, encoding="utf-8")


def new_config(project: Path, scorer: str) -> dict[str, Any]:
    """The entries that DeepLabCut needs, whatever is labelled."""
    return {
        "Task": project.name,
        "scorer": scorer,
        "date": datetime.date.today().strftime("%b%d"),
        "project_path": str(project),
        "video_sets": {},
        "skeleton_color": "black",
        "pcutoff": 0.5,
        "dotsize": 8,
        "alphavalue": 0.7,
        "colormap": "rainbow",
        "iteration": 0,
    }


def config_entries(columns: ProjectColumns, skeleton: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """The entries that say what is labelled."""
    entries: dict[str, Any] = {
        "multianimalproject": bool(columns.individuals),
        "bodyparts": "MULTI!" if columns.individuals else columns.bodyparts,
        "skeleton": [list(ends) for ends in skeleton],
    }
    if columns.individuals:
        entries["individuals"] = columns.individuals
        entries["multianimalbodyparts"] = columns.bodyparts
        entries["uniquebodyparts"] = columns.unique_bodyparts
    return entries


def video_entry(width: int, height: int) -> dict[str, str]:
    return {"crop": f"0, {width}, 0, {height}"}


def write_predictions(
    folder: Path, images: Mapping[str, np.ndarray], names: Sequence[str], columns: ProjectColumns, outputs: Outputs
) -> None:
    """The rows of some named images of one folder, as `machinelabels`: points that await a person.

    They must have exactly the project's columns. On saving them, the labelling tool deletes the labels of any column
    that they lack.
    """
    import pandas as pd

    individuals = columns.individuals or [""]
    points = [(individual, part) for individual in individuals for part in columns.bodyparts]
    points += [(SCENE, part) for part in columns.unique_bodyparts]
    positions = {point: position for position, point in enumerate(points)}
    values = np.full((len(images), len(points), len(COORDS)), NO_POINT)
    for image_values, rows in zip(values, images.values()):
        for individual, pose in zip(individuals, _poses(rows)):
            for row in pose:
                if (position := positions.get((individual, names[row["label"]]))) is not None:
                    image_values[position] = row["x"], row["y"], row["score"]
    header = pd.MultiIndex.from_tuples([(SCORER, *point, coord) for point in points for coord in COORDS], names=HEADERS)
    if not columns.individuals:
        header = header.droplevel("individuals")
    index = pd.MultiIndex.from_product([[FRAMES], [folder.name], list(images)])
    table = pd.DataFrame(values.reshape(len(images), -1), index, header)
    stems = (f"{PREDICTIONS}-iter{iteration}" for iteration in itertools.count())
    stem = next(stem for stem in stems if not any(folder.glob(f"{stem}.*")))
    write_table(table, outputs.draft(folder / f"{stem}.csv"), outputs.draft(folder / f"{stem}.h5"))


def _poses(rows: np.ndarray) -> list[np.ndarray]:
    """Each instance's rows, surest first, since the project may have room for fewer."""
    poses = [rows[rows["instance"] == instance] for instance in np.unique(rows["instance"])]
    return sorted(poses, key=lambda pose: -pose["score"].mean())
