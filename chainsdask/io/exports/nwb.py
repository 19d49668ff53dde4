"""Neurodata Without Borders (NWB), with one video's poses as the ndx-pose extension lays them out."""

import datetime
import os
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.version import __version__
from chainsdask.io.exports import Piece
from chainsdask.io.exports.poses import individual_names, instance_count, pose_array
from chainsdask.io.tables import Naming, printable

if TYPE_CHECKING:
    import ndx_pose
    import pynwb

# Readers look for this name unless they are told another.
_LONE_INDIVIDUAL = "PoseEstimation"
_SKELETONS = "Skeletons"
# What a PoseEstimation's group holds besides its series.
_RESERVED = ("animal", "description", "scorer", "source_software", "source_video", "nodes", "edges", "dimensions")


def write_poses(
    path: Path, pieces: Sequence[Piece], naming: Naming, skeleton: Sequence[tuple[str, str]], processing: str
) -> None:
    """All the pieces are of one video, and have times. `processing` says what was done to the points, if anything."""
    import ndx_pose
    import pynwb

    video = pieces[0].source
    times = np.concatenate([results.times for _, results in pieces])
    if not len(times):
        raise UsageError(f"{video}: none of its frames could be read, so there is nothing to export")
    names = individual_names(instance_count(pieces), naming.individuals)
    ends = np.cumsum([len(results.numbers) for _, results in pieces])
    places = np.split(np.arange(len(times)), ends[:-1])
    values = pose_array(pieces, places, (len(times), len(names), len(naming.labels)))

    file = pynwb.NWBFile(
        session_description=f"Poses in {printable(video)}",
        identifier=str(uuid.uuid4()),
        session_start_time=_last_modified(video),
        notes="The session's start is not known. The time given is when the video's file was last modified.",
    )
    parts = _group_names(naming.labels, _RESERVED)
    edges = np.array([[naming.labels.index(part) for part in edge] for edge in skeleton], np.uint32).reshape(-1, 2)
    shared_skeleton = ndx_pose.Skeleton(name="animal", nodes=parts, edges=edges)
    behaviour = file.create_processing_module("behavior", "Poses estimated from video.")
    behaviour.add(ndx_pose.Skeletons(name=_SKELETONS, skeletons=[shared_skeleton]))
    source_video = _source_video(file, pieces, times)

    is_ever_found = np.isfinite(values[..., 0]).any(axis=(0, 2))
    is_named = np.arange(len(names)) < len(naming.individuals)
    kept = np.flatnonzero(is_ever_found | is_named).tolist() or [0]
    titles = [_LONE_INDIVIDUAL] if len(kept) == 1 else _group_names([names[i] for i in kept], [_SKELETONS])
    clock: np.ndarray | pynwb.TimeSeries = times
    for instance, title in zip(kept, titles):
        series = []
        for label, part in enumerate(parts):
            series.append(_series(part, values[:, instance, label], clock))
            if clock is times:
                clock = series[0]  # The times are stored once, and the other series link to them.
        estimation = ndx_pose.PoseEstimation(
            name=title,
            pose_estimation_series=series,
            description=f"The parts of {names[instance]}. {processing}".strip(),
            source_software="chainsdask",
            source_software_version=__version__,
            skeleton=shared_skeleton,
            source_video=source_video,
        )
        behaviour.add(estimation)
    with pynwb.NWBHDF5IO(path, "w") as writer:
        writer.write(file)


def _series(name: str, values: np.ndarray, clock: "np.ndarray | pynwb.TimeSeries") -> "ndx_pose.PoseEstimationSeries":
    """From (frames, 3) x, y and score."""
    import ndx_pose
    import pynwb

    return ndx_pose.PoseEstimationSeries(
        name=name,
        description=f"The place of {name}, or NaN where it was not found.",
        data=pynwb.H5DataIO(values[:, :2].astype(np.float32), compression="gzip"),
        unit="pixels",
        reference_frame="(0, 0) is the centre of the top-left pixel of the upright frame. x runs right, and y down.",
        confidence=pynwb.H5DataIO(values[:, 2].astype(np.float32), compression="gzip"),
        confidence_definition="The chance that the point is within the model's tolerance of the truth.",
        timestamps=clock,
    )


def _source_video(
    file: "pynwb.NWBFile", pieces: Sequence[Piece], times: np.ndarray
) -> "pynwb.image.ImageSeries | None":
    """A link to the video. It needs the time of each frame from the first, so a run that left some out has none."""
    import pynwb

    numbers = np.concatenate([results.numbers for _, results in pieces])
    if numbers[-1] != len(numbers) - 1:
        return None
    video = pynwb.image.ImageSeries(
        name="video",
        description="The video in which the poses were estimated.",
        external_file=[printable(pieces[0].source)],
        format="external",
        starting_frame=[0],
        dimension=next(results.sizes[0].tolist() for _, results in pieces if len(results.sizes)),
        timestamps=times,
    )
    file.add_acquisition(video)
    return video


def _last_modified(video: str) -> datetime.datetime:
    """NWB demands a start for the session. With no video at hand, that is the present."""
    if not os.path.exists(video):
        return datetime.datetime.now(datetime.UTC)
    return datetime.datetime.fromtimestamp(os.path.getmtime(video), datetime.UTC)


def _group_names(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Each name as HDF5 and NWB allow it, and apart from the others and those `taken`."""
    given: list[str] = []
    for name in names:
        allowed = re.sub(r"[/:]|^\.$", "_", name) or "_"
        while allowed in given or allowed in taken:
            allowed += "_"
        given.append(allowed)
    return given
