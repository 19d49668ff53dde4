"""What a DeepLabCut project's config.yaml says. It goes stale, so its tables have the last word on parts."""

import dataclasses
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.text import read_opening, read_text

CONFIG = "config.yaml"
LABELLED_DATA = "labeled-data"
# DeepLabCut has no keys for these two, and ignores them.
PAIRS_KEY, CLASSES_KEY = "left_right_pairs", "box_classes"


@dataclasses.dataclass(frozen=True)
class Config:
    scorer: str = ""
    individuals: list[str] = dataclasses.field(default_factory=list)
    bodyparts: list[str] = dataclasses.field(default_factory=list)
    unique_bodyparts: list[str] = dataclasses.field(default_factory=list)
    skeleton: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    pairs: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    classes: list[str] = dataclasses.field(default_factory=list)
    """For a project of boxes, the kinds of object."""
    videos: list[str] = dataclasses.field(default_factory=list)
    """The names of their folders of frames."""
    offsets: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    """The left and top of each cropped video's crop, by the name of its folder of frames."""


def is_config(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() not in (".yaml", ".yml"):
        return False
    return bool(re.search(r"(?m)^(scorer|bodyparts|multianimalbodyparts|video_sets) *:", read_opening(path)))


def find_config(path: Path) -> Path | None:
    """The config of the project that a file or folder belongs to."""
    if is_config(path):
        return path
    place = Path(os.path.abspath(path))
    folder = place if place.is_dir() else place.parent
    projects = [folder, *(above.parent for above in (folder, folder.parent) if above.name == LABELLED_DATA)]
    return next((project / CONFIG for project in projects if (project / CONFIG).is_file()), None)


def read_config(path: Path) -> Config:
    try:
        # This loader leaves every value as text, so that a scorer 007 or a part called "no" keeps its name.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path}: not readable as YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        return Config()
    scorer = content.get("scorer")
    video_sets = content.get("video_sets")
    config = Config(
        scorer=scorer if isinstance(scorer, str) else "",
        bodyparts=_names(content.get("bodyparts")),
        skeleton=_name_pairs(content.get("skeleton")),
        pairs=_name_pairs(content.get(PAIRS_KEY)),
        classes=_names(content.get(CLASSES_KEY)),
        videos=[PureWindowsPath(video).stem for video in video_sets] if isinstance(video_sets, dict) else [],
        offsets=_offsets(video_sets),
    )
    if content.get("multianimalproject") not in ("true", "True", "yes") and content.get("bodyparts") != "MULTI!":
        return config
    return dataclasses.replace(
        config,
        individuals=_names(content.get("individuals")),
        bodyparts=_names(content.get("multianimalbodyparts")),
        unique_bodyparts=_names(content.get("uniquebodyparts")),
    )


def _names(value: Any) -> list[str]:
    return [name for name in value if isinstance(name, str) and name] if isinstance(value, list) else []


def _name_pairs(value: Any) -> list[tuple[str, str]]:
    return [(ends[0], ends[1]) for ends in map(_names, value or []) if len(ends) == 2]


def _offsets(video_sets: Any) -> dict[str, tuple[int, int]]:
    offsets = {}
    for video, settings in video_sets.items() if isinstance(video_sets, dict) else []:
        crop = settings.get("crop") if isinstance(settings, dict) else None
        text = crop if isinstance(crop, str) else ",".join(_names(crop))
        sides = re.findall(r"(\d{1,9})(?:\.\d*)?", text)
        if len(sides) == 4:
            left, _right, top, _bottom = map(int, sides)
            if left or top:
                # A Windows path takes either kind of slash.
                offsets[PureWindowsPath(video).stem] = (left, top)
    return offsets
