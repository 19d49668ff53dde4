"""Runs that are built from known poses, with no model and no detection."""

import msgspec
import numpy as np

from chainsdask.core.records import DETECTION
from chainsdask.core.storable import flatten
from chainsdask.io.frame_index import FrameIndex, mean_rate
from chainsdask.store.batches import Fault, StoredBatch
from chainsdask.store.bundles import write_bundle
from chainsdask.store.folders import write_header
from chainsdask.store.headers import ModelHeader, RunHeader
from chainsdask.store.runs import write_listing
from chainsdask.store.sources import Source

PARTS = ["nose", "left", "right", "tail"]
SHAPE = np.array([20, 5 - 8j, 5 + 8j, -30])
"""About its mean, facing right."""
TOLERANCE = 4.0


def posed(path, heading=0.0):
    """(frames, parts) poses as x + iy, whose centres follow the path."""
    return np.asarray(path, complex)[:, None] + np.exp(1j * np.asarray(heading))[..., None] * SHAPE


class DrawnRun:
    """Add videos to it, and give it to any command as a run's path."""

    def __init__(self, folder, names=PARTS, individuals=(), finds="parts", linked=True, **model):
        self.folder = folder
        self.sources = []
        self.finds = finds
        learned = {"method": "chains", "reference": None, "several": False, "settings": {}} | model
        header = RunHeader(
            identity={"linking": linked, "tracker setting": {}},
            finds=finds,
            names=list(names),
            threshold=0.5,
            model=None if finds == "tracks" else ModelHeader(finds=finds, names=list(names), **learned),
            individuals=list(individuals),
        )
        write_header(folder, "run", msgspec.structs.asdict(header))

    def __fspath__(self):
        return str(self.folder)

    def add(self, name, poses, scores=0.9, *, index=None, batch=1000, numbers=None, unreadable=(), size=(640, 480)):
        """`poses` is (frames, individuals, parts) as x + iy. One that is all NaN has no rows. Boxes are 40 px wide."""
        frames = len(poses)
        numbers = np.arange(frames) if numbers is None else np.asarray(numbers)
        index = index or index_at(np.arange(numbers[-1] + 1) / 25)
        times = np.full(frames, np.nan) if index.times is None else index.times[numbers]
        rows = np.zeros(poses.shape, DETECTION)
        _, rows["instance"], rows["label"] = np.indices(poses.shape)
        is_box = self.finds != "parts"
        corners = poses - (19.5 + 19.5j) if is_box else poses
        rows["x"], rows["y"], rows["score"] = corners.real, corners.imag, scores
        rows["width"] = rows["height"] = 40 if is_box else np.nan
        rows["tolerance"] = np.nan if is_box else TOLERANCE
        is_seen = ~np.isnan(poses).all(2)
        key = f"video{len(self.sources)}"
        write_bundle(self.folder / "sequences" / key / "index", flatten(index))
        batches = []
        for start in range(0, frames, batch):
            asked = np.arange(start, min(start + batch, frames))
            read = asked[~np.isin(numbers[asked], unreadable)]
            kept = rows[read][is_seen[read]].ravel()
            stored = StoredBatch(
                sources=[key],
                faults=[Fault(0, int(number), "damaged") for number in numbers[asked] if number in unreadable],
                frames=np.column_stack(np.broadcast_arrays(0, numbers[read], *size)).astype(np.int32),
                times=times[read],
                offsets=np.concatenate([[0], is_seen[read].sum(1).cumsum() * poses.shape[2]]),
                keys=np.column_stack([kept[name] for name in StoredBatch.key_columns]),
                values=np.column_stack([kept[name] for name in StoredBatch.value_columns]),
            )
            batches.append(f"sequences/{key}/linked/{numbers[asked[0]]}-{numbers[asked[-1]]}")
            write_bundle(self.folder / batches[-1], flatten(stored))
        return self.list(Source(str(self.folder.parent / name), key, batches, frames, still=False))

    def list(self, source):
        self.sources.append(source)
        write_listing(self.folder, self.sources, "", finished=True)
        return self


def index_at(times, **fields):
    return FrameIndex(len(times), rate=mean_rate(times), times=np.asarray(times, float), **fields)
