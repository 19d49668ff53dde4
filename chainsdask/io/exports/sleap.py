"""SLEAP's .slp, with predicted instances.

sleap-io writes the videos, the skeleton and the tracks. It needs an object in memory for each instance, so the three
tables of frames, instances and points are filled here, a piece at a time, with the columns that it gave them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from chainsdask.core.records import Results
from chainsdask.core.version import __version__
from chainsdask.io.exports import Piece
from chainsdask.io.exports.poses import individual_names
from chainsdask.io.paths import is_tiff
from chainsdask.io.tables import Naming

if TYPE_CHECKING:
    import h5py
    import sleap_io

_PREDICTED = 1
_NONE = -1
"""In place of a track, or of the instance that another was made from."""
_ROWS_A_CHUNK = 4096

Video = str | Sequence[str]
"""A video's or a stack's path, or the paths of some still images."""


class _Place(NamedTuple):
    video: int
    first_frame: int
    """A still image's position in its list."""


def write_predictions(
    path: Path,
    pieces: Callable[[], Iterable[Piece]],
    videos: Sequence[Video],
    naming: Naming,
    skeleton: Sequence[tuple[str, str]],
) -> None:
    """`pieces` is read twice. The instances of the `naming.linked` sources are tracks, and the others have none."""
    import h5py
    import sleap_io

    tracked = _tracked_instances(pieces(), naming)
    names = individual_names(tracked.max(initial=-1) + 1, naming.individuals)
    labels = sleap_io.Labels(
        videos=[_video(video) for video in videos],
        skeletons=[sleap_io.Skeleton(list(naming.labels), edges=list(skeleton), name="animal")],
        tracks=[sleap_io.Track(names[instance]) for instance in tracked],
        provenance={"predictor": f"chainsdask {__version__}"},
    )
    sleap_io.save_slp(labels, str(path), embed=False, verbose=False)
    places = _places(videos)
    with h5py.File(path, "a") as file:
        tables = _Tables(file, len(naming.labels))
        for source, results in pieces():
            tables.add(results, places[source], tracked if source in naming.linked else None)


def _tracked_instances(pieces: Iterable[Piece], naming: Naming) -> np.ndarray:
    """In rising order: those that have a name, and those that are ever found."""
    if not naming.linked:
        return np.zeros(0, int)
    instances = np.arange(len(naming.individuals))
    for source, results in pieces:
        if source in naming.linked:
            instances = np.union1d(instances, results.rows["instance"][np.isfinite(results.rows["x"])])
    return instances


def _video(video: Video) -> "sleap_io.Video":
    """It is described, and not opened, so that an export needs no recording at hand."""
    import sleap_io

    if not isinstance(video, str):
        backend = {"type": "ImageVideo", "filename": video[0], "filenames": list(video)}
        return sleap_io.Video(list(video), backend_metadata=backend, open_backend=False)
    if is_tiff(video):
        return sleap_io.Video(video, backend_metadata={"type": "TiffVideo", "filename": video}, open_backend=False)
    described = {"type": "MediaVideo", "filename": video, "bgr": True, "dataset": "", "input_format": ""}
    return sleap_io.Video(video, backend_metadata=described, open_backend=False)


def _places(videos: Sequence[Video]) -> Mapping[str, _Place]:
    places = {}
    for number, video in enumerate(videos):
        for position, source in enumerate([video] if isinstance(video, str) else video):
            places[source] = _Place(number, position)
    return places


class _Tables:
    """A frame's row names a range of instances, and an instance's row a range of points."""

    def __init__(self, file: "h5py.File", parts: int) -> None:
        self._parts = parts
        self._frames = _growing(file, "frames")
        self._instances = _growing(file, "instances")
        self._points = _growing(file, "pred_points")

    def add(self, results: Results, place: _Place, tracked: np.ndarray | None) -> None:
        numbers = results.for_each_row(results.numbers)
        order = np.lexsort((results.rows["label"], results.rows["instance"], numbers))
        poses = results.rows[order].reshape(-1, self._parts)
        is_found = np.isfinite(poses["x"]).any(1)
        poses = poses[is_found]
        numbers, counts = np.unique(numbers[order][:: self._parts][is_found], return_counts=True)

        frames = np.zeros(len(numbers), self._frames.dtype)
        frames["frame_id"] = len(self._frames) + np.arange(len(frames))
        frames["video"] = place.video
        frames["frame_idx"] = place.first_frame + numbers
        frames["instance_id_end"] = len(self._instances) + np.cumsum(counts)
        frames["instance_id_start"] = frames["instance_id_end"] - counts

        instances = np.zeros(len(poses), self._instances.dtype)
        instances["instance_id"] = len(self._instances) + np.arange(len(poses))
        instances["instance_type"] = _PREDICTED
        instances["frame_id"] = np.repeat(frames["frame_id"], counts)
        instances["track"] = _NONE if tracked is None else np.searchsorted(tracked, poses["instance"][:, 0])
        instances["from_predicted"] = _NONE
        instances["score"] = poses["score"].mean(1)
        instances["point_id_start"] = instances["instance_id"] * self._parts
        instances["point_id_end"] = instances["point_id_start"] + self._parts

        points = np.zeros(poses.size, self._points.dtype)
        for column in ("x", "y", "score"):
            points[column] = poses[column].ravel()
        points["visible"] = np.isfinite(points["x"])

        _append(self._frames, frames)
        _append(self._instances, instances)
        _append(self._points, points)


def _growing(file: "h5py.File", name: str) -> "h5py.Dataset":
    """An empty table, made anew so that it can grow."""
    columns = file[name].dtype
    del file[name]
    return file.create_dataset(name, (0,), columns, maxshape=(None,), chunks=(_ROWS_A_CHUNK,))


def _append(table: "h5py.Dataset", rows: np.ndarray) -> None:
    start = len(table)
    table.resize((start + len(rows),))
    table[start:] = rows
