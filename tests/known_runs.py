"""Runs that are written straight from known poses and boxes, with no model and no cluster."""

import dataclasses

import msgspec
import numpy as np

from chainsdask.core.records import DETECTION, FrameResult, box_rows, no_guess, point_rows
from chainsdask.core.storable import flatten
from chainsdask.io.stamps import stamp_of
from chainsdask.linking.encounters import LinkSummary
from chainsdask.pipeline.aggregation import aggregate
from chainsdask.pipeline.session import writing
from chainsdask.store.batches import batch_of
from chainsdask.store.bundles import write_bundle
from chainsdask.store.encounters import EncounterLog
from chainsdask.store.folders import write_header
from chainsdask.store.headers import ModelHeader, RunHeader
from chainsdask.store.keys import key_of
from chainsdask.store.runs import write_listing
from chainsdask.store.sources import Source

PARTS = ["head", "middle", "tail"]
SKELETON = [("head", "middle"), ("middle", "tail")]
TOLERANCE = 4.0
SIZE = (320, 240)
FRAMES_A_SECOND = 25


def walking_poses(frames, individuals):
    """(frames, individuals, parts, 2): each walks to the right along a lane of its own."""
    poses = np.zeros((frames, individuals, len(PARTS), 2))
    poses[..., 0] = 60 + np.arange(frames)[:, None, None] - 15 * np.arange(len(PARTS))
    poses[..., 1] = 30 + 60 * np.arange(individuals)[:, None] + 4 * np.arange(len(PARTS))
    return poses


def pose_frames(poses, scores=0.9):
    """Each frame's rows, from (frames, individuals, parts, 2) poses, which are NaN where an individual is absent."""
    scores = np.where(np.isfinite(poses[..., 0]), scores, 0)
    frames = []
    for frame, frame_scores in zip(poses, scores):
        present = np.flatnonzero(np.isfinite(frame).any((1, 2)))
        rows = [point_rows(instance, frame[instance], frame_scores[instance], TOLERANCE) for instance in present]
        frames.append(np.concatenate(rows) if rows else no_guess(poses.shape[2]))
    return frames


def box_frames(boxes):
    """Each frame's rows, from (frames, individuals, 4) boxes, which are NaN where an individual is absent."""
    every = [box_rows(frame, np.full(len(frame), 0.9)) for frame in boxes]
    return [np.concatenate([np.empty(0, DETECTION), rows[np.isfinite(rows["x"])]]) for rows in every]


@dataclasses.dataclass(frozen=True)
class KnownRun:
    """`write` stands in for a `detect` command, and may be called again as that may."""

    finds: str = "parts"
    individuals: tuple[str, ...] = ()
    linked: bool = True
    several: bool = True
    frames_a_batch: int = 20
    version: str = "1"
    """Another gives every video another key, as another version of the code does."""

    def header(self):
        names = PARTS if self.finds == "parts" else ["animal"]
        model = ModelHeader(
            method="chains",
            finds=self.finds,
            names=names,
            reference=None,
            several=self.several,
            settings={},
            skeleton=SKELETON if self.finds == "parts" else [],
        )
        return RunHeader(
            identity={"linking": self.linked},
            finds=self.finds,
            names=names,
            threshold=0.5,
            model=model,
            individuals=list(self.individuals),
        )

    def write(self, folder, videos, finished=True, quiet=True):
        """`videos` has, under each one's path, the rows of each of its frames, or of some frames by number."""
        header = self.header()
        with writing("detect", folder, "run", {"quiet": quiet}, lambda: None) as session:
            write_header(folder, "run", msgspec.structs.asdict(header))
            sources = [self._store(folder, str(path), frames) for path, frames in sorted(videos.items())]
            if finished:
                aggregate(sources, 0, session)
            write_listing(folder, sources, self.version, finished)
        return folder

    def _store(self, folder, path, frames):
        key = key_of(path, self.version)
        numbered = list(frames.items() if isinstance(frames, dict) else enumerate(frames))
        home = f"sequences/{key}/linked" if self.linked else f"sequences/{key}"
        names = []
        for start in range(0, len(numbered), self.frames_a_batch):
            some = numbered[start : start + self.frames_a_batch]
            results = [(0, FrameResult(number, number / FRAMES_A_SECOND, SIZE, rows)) for number, rows in some]
            names.append(f"{home}/{some[0][0]}-{some[-1][0]}")
            write_bundle(folder / names[-1], flatten(batch_of([key], results, [])))
        return Source(path, key, names, len(numbered), still=False, stamp=stamp_of(path))


def write_encounters(folder, source, encounters):
    log = EncounterLog()
    for encounter in encounters:
        log.add(encounter)
    log.write(folder, source, LinkSummary())
