"""The suggest command."""

import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.records import Frame
from chainsdask.core.sequences import batches, evenly
from chainsdask.io import projects
from chainsdask.io.frames import index_of, read_frame, read_frames
from chainsdask.io.inputs import find_sources
from chainsdask.io.naming import distinct_names
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.planning import plan_run
from chainsdask.pipeline.session import Session, reading
from chainsdask.pipeline.summary import certainties
from chainsdask.report.drawing import encoded
from chainsdask.store.runs import BatchReader, Source, StoredRun

# How many frames are looked at for each one that is suggested.
_POOL_OF_ANY, _POOL_OF_UNSURE = 12, 4
_STRETCH = 10


class _Candidate(NamedTuple):
    """A frame, and the recording (a video, or a folder of images) and number under which it would be saved."""

    frame: Frame
    recording: str
    number: int


def suggest(
    inputs: StrPath | Sequence[StrPath],
    count: int,
    out: StrPath,
    *,
    parts: Sequence[str] | str | None = None,
    **where: Unpack[Where],
) -> list[Path]:
    """Write `count` frames to label into the DeepLabCut project `out`, and return their paths.

    From images and videos, they are varied ones, and `parts` names what to label. From a run of parts, they are varied
    ones among those where it is least sure of `parts` (by default, of any), with its predictions as machine labels.
    """
    paths, out = as_paths(inputs), Path(out).absolute()
    names = [name.strip() for name in parts.split(",") if name.strip()] if isinstance(parts, str) else list(parts or [])
    run = StoredRun(paths[0].absolute()) if len(paths) == 1 and (paths[0] / "zarr.json").is_file() else None
    if count < 1:
        raise UsageError(f"--count {count}: give 1 or more")
    if out.is_file() or (out.exists() and any(out.iterdir()) and not (out / "labeled-data").is_dir()):
        raise UsageError(f"{out}: neither empty nor a DeepLabCut project, so it is left alone; choose another --out")
    if run is None and not names and not (out / "config.yaml").exists():
        raise UsageError("name the parts to label, as in --parts snout,left_ear,right_ear")
    if run is not None and (run.header["finds"] != "parts" or not set(names) <= set(run.names)):
        raise UsageError(
            f"{run.folder}: suggest needs a run of parts, and --parts among its own: {', '.join(run.names)}"
        )
    with reading("suggest", out, where) as session:
        if run is None:
            sources = plan_run(find_sources(paths).sources, slice(None), None, session, None).sources
            frames = _spread(sources, count * _POOL_OF_ANY)
        else:
            sources, frames = run.sources, _unsure(run, names or run.names, count * _POOL_OF_UNSURE, session)
        folders = distinct_names({source.recording for source in sources})
        places = _places(sources, frames)
        pool = [one for one in places if not _is_there(out, folders[one.recording], one.number)]
        chosen = _varied(pool, count, session)
    return _write(out, chosen, folders, run, run.names if run else names)


def _spread(sources: Sequence[Source], most: int) -> list[Frame]:
    ends = np.cumsum([source.frames for source in sources])
    picks = np.array(evenly(range(ends[-1]), most), int)
    owners = np.searchsorted(ends, picks, "right").tolist()
    return [Frame(sources[i].path, int(pick - ends[i] + sources[i].frames)) for i, pick in zip(owners, picks)]


def _unsure(run: StoredRun, parts: Sequence[str], most: int, session: Session) -> list[Frame]:
    labels = [run.names.index(part) for part in parts]
    jobs = [(run.folder, piece, labels, most) for piece in pieces_of(run.done_sources(), 200_000)]
    trained = {Frame(source, number) for source, number, _ in run.header["model"]["trained_on"]}
    ranked = sorted(entry for some in session.map("rank frames", _least_sure, jobs) for entry in some)
    return sorted([frame for _, frame in ranked if frame not in trained][:most])


def _least_sure(folder: Path, sources: Sequence[Source], labels: Sequence[int], most: int) -> list[tuple[float, Frame]]:
    """The least sure frame of each short stretch, since neighbours are unsure together."""
    reader, found = BatchReader(folder), list[tuple[float, Frame]]()
    for source in sources:
        for results in reader.results(source):
            rows = results.rows.copy()
            # A frame with no guess at all has no subject in it, or no reference, and labelling it would teach nothing.
            rows["score"][~np.isin(rows["label"], labels) | np.isnan(rows["x"])] = 1
            sure = certainties(rows, results.offsets, "parts", 0)
            order = np.argsort(sure, kind="stable")
            firsts = order[np.unique(results.numbers[order] // _STRETCH, return_index=True)[1]]
            found += [(float(sure[i]), Frame(source.path, int(results.numbers[i]))) for i in firsts]
            found = sorted(found)[:most]
    return found


def _places(sources: Sequence[Source], frames: Sequence[Frame]) -> list[_Candidate]:
    """A still image is numbered by its position in its folder."""
    stills = itertools.groupby(sorted((s.recording, s.path) for s in sources if s.still), lambda pair: pair[0])
    numbered = {path: (folder, i) for folder, some in stills for i, (_, path) in enumerate(some)}
    return [_Candidate(frame, *numbered.get(frame.source, frame)) for frame in frames]


def _is_there(project: Path, folder: str, number: int) -> bool:
    """Under any number of leading zeros."""
    path = projects.image_path(project, folder, number)
    return any(path.with_name(f"img{number:0{digits}d}.png").exists() for digits in range(1, 9))


def _thumbnails(frames: Sequence[Frame]) -> dict[Frame, np.ndarray]:
    small = {}
    for source, some in itertools.groupby(frames, lambda frame: frame.source):
        with contextlib.suppress(UnreadableError):
            for one in read_frames(source, index_of(source), [frame.number for frame in some]):
                if one.image is not None:
                    thumbnail = cv2.resize(one.image, (32, 32), interpolation=cv2.INTER_AREA)
                    small[Frame(source, one.number)] = thumbnail.mean(2)
    return small


def _varied(pool: Sequence[_Candidate], count: int, session: Session) -> list[_Candidate]:
    """Frames whose thumbnails are far apart, by the seeding of k-means++, which does not chase lone oddities."""
    from sklearn.cluster import kmeans_plusplus

    jobs = [([one.frame for one in some],) for some in batches(pool, 128)]
    small = {
        frame: picture for some in session.map("look at frames", _thumbnails, jobs) for frame, picture in some.items()
    }
    if not (pool := [one for one in pool if one.frame in small]):
        raise UsageError("there is no readable frame left to suggest")
    if len(pool) <= count:
        return pool
    picks = kmeans_plusplus(np.array([small[one.frame].ravel() for one in pool]), count, random_state=0)[1].tolist()
    # Identical frames can be picked twice.
    return [pool[i] for i in sorted(list(dict.fromkeys([*picks, *range(len(pool))]))[:count])]


def _write(
    project: Path, chosen: Sequence[_Candidate], folders: dict[str, str], run: StoredRun | None, parts: Sequence[str]
) -> list[Path]:
    written, sizes, individuals = [], {}, 1
    sources = {source.path: source for source in run.sources} if run else {}
    for recording, some in itertools.groupby(sorted(chosen, key=lambda one: one.recording), lambda one: one.recording):
        predicted = {}
        for frame, _, number in some:
            path, image = projects.image_path(project, folders[recording], number), read_frame(frame)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(encoded(image, ".png"))
            written.append(path)
            sizes[recording] = image.shape[1], image.shape[0]
            if run:
                predicted[path] = run.reader.frames(sources[frame.source], [frame.number])[frame.number].rows
                individuals = max(individuals, len(predicted[path]) // len(parts))
        if run:
            projects.write_predictions(predicted, parts, run.header["model"]["several"])
    projects.write_config(project, parts, sizes, individuals)
    return written
