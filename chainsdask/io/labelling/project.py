"""A project's frames and labels. Nothing is remembered that the files do not say, so other programs may edit them."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io import projects
from chainsdask.io.inputs import find_sources
from chainsdask.io.labelling.boxes import BoxFolder
from chainsdask.io.labelling.marks import Change, Mark, changed
from chainsdask.io.labelling.points import PointFolder
from chainsdask.io.labelling.saving import ChangedMeanwhileError, Version, locked, replace_files, version_of
from chainsdask.io.labelling.scheme import Scheme, check_scheme, editing_config, write_scheme
from chainsdask.io.labels.deeplabcut.config import CONFIG, LABELLED_DATA, Config, read_config
from chainsdask.io.labels.deeplabcut.tables import LABELS, SCENE
from chainsdask.io.labels.locating import names_in
from chainsdask.io.labels.merging import distinct
from chainsdask.io.paths import images_in, is_image, is_tiff, is_video

_TRIES = 3


@dataclasses.dataclass(frozen=True)
class Contents:
    """A project at one moment. A frame is known by its image's path inside labeled-data/."""

    scheme: Scheme
    frames: dict[str, list[Mark]]
    notes: list[str]
    unreadable: dict[str, str]
    """Why the labels of some folders cannot be read."""


@dataclasses.dataclass(frozen=True)
class _Folder:
    images: list[str]
    labels: PointFolder | BoxFolder | None
    fault: str = ""


class Project:
    def __init__(self, root: Path) -> None:
        # Tables in labeled-data/ would hide these from `train`.
        if strays := [name for name in names_in(root) if name.startswith(LABELS)]:
            raise UsageError(
                f"{root / strays[0]}: the page edits only the tables in a project's {LABELLED_DATA} folder. Give the "
                "project's own folder; or else label in a new folder, and then give train both"
            )
        self.root = root
        self._frames_folder = root / LABELLED_DATA
        self._lock = threading.RLock()
        self._folders: dict[str, tuple[object, _Folder]] = {}
        """Each with the versions of the files that it was read from."""
        self._config: tuple[Version, Config] = (None, Config())

    def contents(self) -> Contents:
        with self._lock:
            config = self._read_config()
            names = [name for name in names_in(self._frames_folder) if _holds_frames(self._frames_folder / name)]
            folders = {name: self._folder(name, config) for name in names}
        readable = [folder.labels for folder in folders.values() if folder.labels]
        frames = {
            f"{name}/{image}": folder.labels.marks.get(image, []) if folder.labels else []
            for name, folder in folders.items()
            for image in folder.images
        }
        notes = [note for labels in readable for note in labels.notes]
        unreadable = {name: folder.fault for name, folder in folders.items() if folder.fault}
        return Contents(_scheme_of(config, readable), frames, notes, unreadable)

    def image_path(self, frame: str) -> Path:
        """Refuses all but the project's own frames."""
        folder, _, name = frame.partition("/")
        is_listed = folder in names_in(self._frames_folder) and name in names_in(self._frames_folder / folder)
        if not is_listed or not is_image(name):
            raise UsageError(f"{frame}: the project has no such frame")
        return self._frames_folder / folder / name

    def set_scheme(self, scheme: Scheme) -> None:
        with self._lock:
            contents = self.contents()
            check_scheme(scheme, contents.scheme, any(contents.frames.values()) or bool(contents.unreadable))
            self.root.mkdir(parents=True, exist_ok=True)
            write_scheme(self.root, self._scorer(), scheme)

    def edit(self, frame: str, changes: Sequence[Change], insist: bool = False) -> list[Mark]:
        """Make the changes to the frame's labels as they are on the disk, and save. Returns the frame's marks."""
        path = self.image_path(frame)
        self._ensure_config()
        with self._lock, locked(path.parent):
            scheme = self.contents().scheme
            for change in changes:
                if change.after and not scheme.allows(change.after):
                    raise UsageError(f"{frame}: the project has no place for a label of {change.after.name!r}")
            for _ in range(_TRIES - 1):
                with contextlib.suppress(ChangedMeanwhileError):
                    return self._edit(path, changes, insist, scheme)
            return self._edit(path, changes, insist, scheme)

    def videos(self) -> list[str]:
        """Those in videos/ and at the top of the project. With no videos/, those in any folder."""
        places = [self.root / name for name in names_in(self.root) if name != LABELLED_DATA]
        if (self.root / projects.VIDEOS).is_dir():
            places = [place for place in places if place.name == projects.VIDEOS or not place.is_dir()]
        found: list[str] = []
        for place in places:
            if _is_recording(place) or (place.is_dir() and not (place / "zarr.json").exists()):
                with contextlib.suppress(UsageError):  # It holds none.
                    found += find_sources([place]).sources
        return distinct(path for path in found if _is_recording(Path(path)))

    def add_image(self, folder: str, name: str, image: np.ndarray, video: str) -> str:
        """Save a new frame, given in RGB. DeepLabCut trains only on the videos in its config, so `video` joins them."""
        path = self._frames_folder / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self._ensure_config()
        with self._lock:
            with locked(path.parent):
                replace_files({path: projects.image_bytes(image, name, None)}, {path: None})
            if PureWindowsPath(video).stem not in self._read_config().videos:
                with editing_config(self.root, self._scorer()) as config:
                    height, width, _ = image.shape
                    config["video_sets"] = config.get("video_sets") or {}
                    config["video_sets"][video] = projects.video_entry(width, height)
        return f"{folder}/{name}"

    def _edit(self, image: Path, changes: Sequence[Change], insist: bool, scheme: Scheme) -> list[Mark]:
        labels = self._read_labels(image.parent, self._read_config())
        marks = changed(labels.marks.get(image.name, []), changes, insist)
        labels.save(image.name, marks, scheme)
        return marks

    def _ensure_config(self) -> None:
        """Where scorers differ, readers go by the one that the config names."""
        with self._lock:
            if not self._read_config().scorer:
                write_scheme(self.root, self._scorer(), self.contents().scheme)

    def _read_config(self) -> Config:
        version = version_of(self.root / CONFIG)
        if version != self._config[0]:
            self._config = (version, read_config(self.root / CONFIG) if version else Config())
        return self._config[1]

    def _scorer(self) -> str:
        """With none in the config: that of the tables, if there are any."""
        tables = self._frames_folder.glob(f"*/{LABELS}_*")
        scorer = self._read_config().scorer or min(
            (table.stem.removeprefix(f"{LABELS}_") for table in tables), default=projects.NEW_SCORER
        )
        if os.sep in scorer:
            raise UsageError(f"{self.root / CONFIG}: the scorer {scorer!r} cannot be part of a file's name")
        return scorer

    def _folder(self, name: str, config: Config) -> _Folder:
        folder = self._frames_folder / name
        names = names_in(folder)
        versions = (config, names, [version_of(folder / name) for name in names if not is_image(name)])
        if name not in self._folders or self._folders[name][0] != versions:
            images = [image.name for image in images_in(folder)]
            try:
                self._folders[name] = (versions, _Folder(images, self._read_labels(folder, config)))
            except UsageError as error:
                self._folders[name] = (versions, _Folder(images, None, str(error)))
        return self._folders[name][1]

    def _read_labels(self, folder: Path, config: Config) -> PointFolder | BoxFolder:
        return BoxFolder(folder) if config.classes else PointFolder(folder, self._scorer())


def _holds_frames(folder: Path) -> bool:
    """DeepLabCut draws the labels on copies of the frames, in folders beside theirs."""
    return folder.is_dir() and not folder.name.endswith("_labeled")


def _is_recording(path: Path) -> bool:
    return (is_video(path) or is_tiff(path)) and not path.stem.endswith("_labeled")


def _scheme_of(config: Config, folders: Sequence[PointFolder | BoxFolder]) -> Scheme:
    """What the config names, and then whatever else the tables have."""
    if config.classes:
        used = (mark.name for labels in folders for marks in labels.marks.values() for mark in marks if mark.name)
        return Scheme(classes=distinct([*config.classes, *used]))
    slots = [slot for labels in folders if isinstance(labels, PointFolder) for slot in labels.slots]
    scheme = Scheme(
        parts=distinct([*config.bodyparts, *(part for individual, part in slots if individual != SCENE)]),
        individuals=distinct([*config.individuals, *(name for name, _ in slots if name not in ("", SCENE))]),
        landmarks=distinct([*config.unique_bodyparts, *(part for individual, part in slots if individual == SCENE)]),
    )
    known = {*scheme.parts, *scheme.landmarks}
    return msgspec.structs.replace(
        scheme,
        skeleton=[ends for ends in config.skeleton if known.issuperset(ends)],
        pairs=[pair for pair in config.pairs if known.issuperset(pair)],
    )
