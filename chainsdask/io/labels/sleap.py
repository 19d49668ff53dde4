"""SLEAP's .slp projects and packages, through sleap-io. Predicted instances are read only if they are proofread."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame, distinct, with_parts
from chainsdask.io.labels.refusals import nothing_labelled, only_predictions
from chainsdask.io.labels.sizes import Size, fit_to_images, stated_size
from chainsdask.io.paths import is_image, is_video
from chainsdask.io.sleap_packages import frame_positions, is_package

if TYPE_CHECKING:
    import sleap_io

PROOFREAD = ("edited", "all")
"""The frames whose predictions are labels: those in which a person has labelled or corrected an instance, or all."""


def claims(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".slp"


def read(path: Path, proofread: str | None = None) -> Labels:
    project = _load(path)
    accepted = [_accepted(labelled, proofread) for labelled in project.labeled_frames]
    labels = _names(project, [instance for instances in accepted for instance in instances])
    if not labels.parts and not any(labelled.is_negative for labelled in project.labeled_frames):
        if any(labelled.predicted_instances for labelled in project.labeled_frames):
            refusal = only_predictions(path, "SLEAP's predicted instances")
            raise UsageError(f"{refusal}. If you have checked them, train takes them with --proofread all")
        raise nothing_labelled(path)
    finder = _FrameFinder(path)
    sizes = {}
    cropped: dict[Frame, list[Instance]] = {}
    for labelled, vouched_for in zip(project.labeled_frames, accepted):
        crop = labelled.video.crop_rect
        # A crop that shows no animal says nothing of the rest of its frame.
        if not vouched_for and not (labelled.is_negative and crop is None):
            continue
        frame = finder.find(labelled.video, int(labelled.frame_idx))
        instances = [_instance(instance, labelled.video, labels) for instance in vouched_for]
        if crop is None:
            add_frame(labels, frame, instances, str(path))
        else:
            cropped.setdefault(frame, []).extend(instances)
        sizes[frame] = _stated_size(labelled.video)
    for frame, instances in cropped.items():
        add_frame(labels, frame, instances, str(path))

    labels.notes += finder.locate.notes
    if cropped:
        labels.notes.append(
            f"{path}: {len(cropped)} frames were labelled through a crop. The whole frames are used, "
            "and are taken to show no animal outside their crops"
        )
    taken = sum(map(len, accepted)) - sum(len(labelled.user_instances) for labelled in project.labeled_frames)
    if taken:
        labels.notes.append(f"{path}: {taken} predicted instances are taken to be proofread, and are used as labels")
    if left := sum(len(labelled.unused_predictions) for labelled in project.labeled_frames) - taken:
        labels.notes.append(f"{path}: {left} predicted instances that nobody has corrected are left out")
    fit_to_images(labels, sizes, path)
    return labels


def _load(path: Path) -> "sleap_io.Labels":
    try:
        import sleap_io
    except ImportError:
        raise UsageError(f'{path}: reading SLEAP files needs the extra: pip install ".[sleap]"') from None
    try:
        return sleap_io.load_slp(os.path.abspath(path), open_videos=False)
    except (OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{path}: not a readable SLEAP project: {error}") from None


def _accepted(labelled: "sleap_io.LabeledFrame", proofread: str | None) -> list["sleap_io.Instance"]:
    """The frame's instances that are labels. A prediction that someone has corrected gives way to the correction."""
    is_proofread = proofread == "all" or (proofread == "edited" and bool(labelled.user_instances))
    if not is_proofread or labelled.is_negative:
        return labelled.user_instances
    return [*labelled.user_instances, *labelled.unused_predictions]


def _names(project: "sleap_io.Labels", instances: Sequence["sleap_io.Instance"]) -> Labels:
    """Labels with no frames yet. Projects gather skeletons and tracks that none of the labelled `instances` uses."""
    skeletons = {id(instance.skeleton): instance.skeleton for instance in instances}.values()
    tracks = {instance.track.name for instance in instances if instance.track is not None}
    labels = Labels(classes=["animal"])
    labels.parts = distinct(name for skeleton in skeletons for name in skeleton.node_names)
    labels.individuals = distinct(track.name for track in project.tracks if track.name in tracks)
    for skeleton in skeletons:
        names = skeleton.node_names
        labels.skeleton += [(names[start], names[end]) for start, end in skeleton.edge_inds]
        labels.pairs += [(names[min(pair)], names[max(pair)]) for pair in skeleton.symmetry_inds]
    return labels


def _instance(instance: "sleap_io.Instance", video: "sleap_io.Video", labels: Labels) -> Instance:
    points = video.to_source_coords(instance.numpy().astype(float))
    points[~np.isfinite(points).all(1)] = np.nan
    identity = None if instance.track is None else labels.individuals.index(instance.track.name)
    return with_parts(Instance("animal", points=points, identity=identity), instance.skeleton.node_names, labels.parts)


def _stated_size(video: "sleap_io.Video") -> Size | None:
    """Of the whole frame. A list of images states the size of its first alone."""
    shape = video.backend_metadata.get("source_shape") or video.backend_metadata.get("shape")
    if not shape or len(shape) != 4 or isinstance(video.filename, list):
        return None
    _frames, height, width, _channels = shape
    return stated_size(width, height)


class _FrameFinder:
    """Finds a project's frames: in a list of images, in a video, or inside a package."""

    def __init__(self, path: Path) -> None:
        self.locate = Locator(path)
        self._path = path
        self._source_of = functools.cache(self.locate)
        self._positions_in = functools.cache(frame_positions)
        self._first_copies: dict[tuple[str, int], Frame] = {}

    def find(self, video: "sleap_io.Video", number: int) -> Frame:
        name = video.filename
        if isinstance(name, list):
            if number >= len(name):
                raise UsageError(f"{self._path}: it labels frame {number} of a list of {len(name)} images")
            return Frame(self._source_of(name[number]))
        if is_package(name):
            return self._in_package(video, self._source_of(name), number)
        if not (is_image(name) or is_video(name)):
            raise UsageError(
                f"{self._path}: its frames are in {name}, which is not a video or an image. "
                "Export a package from SLEAP, with the frames inside"
            )
        return Frame(self._source_of(name), number)

    def _in_package(self, video: "sleap_io.Video", package: str, number: int) -> Frame:
        group, _, _ = video.backend_metadata.get("dataset", "").strip("/").partition("/")
        try:
            position = self._positions_in(package).get((group, number))
            lack = f"frame {number} of {group} is not inside {package}"
        except UnreadableError as error:
            position = None
            lack = f"its frames are inside {package}, which is {error}"
        if position is None:
            if video.source_video is None:
                raise UsageError(f"{self._path}: {lack}")
            return self.find(video.source_video, number)
        frame = Frame(package, position)
        if video.crop_rect is None or video.original_video is None:
            return frame
        # A package holds the whole frame again for each crop of it, and all their animals belong in one copy.
        return self._first_copies.setdefault((str(video.original_video.filename), number), frame)
