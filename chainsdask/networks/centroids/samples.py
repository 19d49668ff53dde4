"""What the centroid network learns from: stored patches of the frames, and augmented tiles of those."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from chainsdask.core import poses
from chainsdask.core.method import Example
from chainsdask.core.storable import Record, in_memory
from chainsdask.features.views import View
from chainsdask.networks.centroids.model import LENGTH, exposure_at, mean_level
from chainsdask.networks.refiner.alignment import Template
from chainsdask.networks.unet.architecture import STRIDE, Design, cell_centres
from chainsdask.networks.unet.training import MapLoss
from chainsdask.training import crowding
from chainsdask.training.augmentation import Lighting, cover, defocused

# A frame is enlarged by no more than this, which would show nothing new.
_MOST_ZOOM = 1.25
# A tile shows about two lengths, and its patch shows all that a turned or shrunken tile does.
_TILE_SIDE, _PATCH_SIDE = 96, 208
_WIDTH = 32
# Most tiles are resized a little, by this deviation in natural logs. The rest are of any size within the range.
_RESIZING, _RESIZED_SHARE, _SIZE_RANGE = 0.13, 0.2, (0.37, 1.55)
# If the labels keep one way up, this share of tiles is turned to any heading, and the rest by about so many degrees.
_TURNED_SHARE, _TILT = 0.5, 10.0
_STRETCHING = 0.04
_COVERED_SHARE = 0.4
# More tiles of subjects teach more of their poses, and less of what is no subject.
_SUBJECT_SHARE = 0.6
# The spread of a centre's peak: in lengths, and at least in pixels. A narrower one parts closer neighbours.
_PEAK_SPREAD, _LEAST_PEAK_SPREAD = 0.075, 2.5
# Labellers often leave out an animal that is cut by the border. So within this many lengths of it, the lack of a
# label counts for this much. What is always there, such as a clock, is still learned to be no animal.
_BORDER_BAND, _BORDER_WEIGHT = 0.35, 0.15
_LIGHTING = Lighting(exposure=0.3, gamma=0.25, white_balance=0.05)


def zoom_for(template: Template) -> float:
    _, usual_length, _ = template.lengths
    return min(LENGTH / usual_length, _MOST_ZOOM)


@dataclasses.dataclass(frozen=True, eq=False)
class FramePatches(Record):
    """n squares of frames at the network's zoom, and the m poses that reach into them, end to end."""

    pixels: np.ndarray
    """(n, side, side, 3)"""
    levels: np.ndarray
    """(n,) the mean of each one's frame."""
    frames: np.ndarray
    """(n, 2, 2) the corners of that frame."""
    has_subject: np.ndarray
    """(n,) whether it is centred on one, and not on some place of the frame."""
    starts: np.ndarray
    """(n + 1,) where each one's poses start."""
    points: np.ndarray
    """(m, parts, 2)"""
    centres: np.ndarray
    """(m, 2)"""
    lengths: np.ndarray
    """(m,)"""


def cut_frame_patches(examples: Sequence[Example], template: Template, each: int) -> FramePatches:
    """From each frame, patches of up to `each` of its subjects, and of up to `each` places that together cover it."""
    template = in_memory(template)
    zoom = zoom_for(template)
    pixels, levels, frames, has_subject, counts = [], [], [], [], [0]
    points, centres, lengths = [], [], []
    for example in examples:
        image = example.read()
        labelled = zoom * np.reshape(poses.posed(example.instances), (-1, len(template.points), 2))
        fits = [template.fit(pose / zoom, np.ones(len(pose))) for pose in labelled]
        middles = zoom * np.reshape([fit.centre for fit in fits], (-1, 2))
        spans = zoom * np.array([fit.length for fit in fits])
        rng = np.random.default_rng([example.group, *image[::64, ::64].sum((0, 1))])
        extent = zoom * (np.array(image.shape[1::-1]) - 1)
        subjects = rng.permutation(middles)[:each]
        for number, place in enumerate([*subjects, *_places(extent, each, rng)]):
            corner = place - (_PATCH_SIDE - 1) / 2
            view = View(np.column_stack([zoom * np.eye(2), -corner]), (_PATCH_SIDE, _PATCH_SIDE))
            pixels.append(view.render(image))
            levels.append(mean_level(image))
            frames.append([-corner, extent - corner])
            has_subject.append(number < len(subjects))
            is_near = np.abs(middles - place).max(1) < _PATCH_SIDE / 2
            counts.append(is_near.sum())
            points.append(labelled[is_near] - corner)
            centres.append(middles[is_near] - corner)
            lengths.append(spans[is_near])
    return FramePatches(
        pixels=np.array(pixels),
        levels=np.array(levels),
        frames=np.array(frames),
        has_subject=np.array(has_subject),
        starts=np.cumsum(counts),
        points=np.concatenate(points),
        centres=np.concatenate(centres),
        lengths=np.concatenate(lengths),
    )


def _places(extent: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """(up to `most`, 2): a random place in each of some cells of a grid over the frame."""
    cells = np.ceil(extent / _TILE_SIDE).clip(min=1).astype(int)
    chosen = rng.choice(cells.prod(), min(most, cells.prod()), replace=False)
    return (np.column_stack(np.unravel_index(chosen, cells)) + rng.random((len(chosen), 2))) * extent / cells


class Targets(NamedTuple):
    centres: np.ndarray
    """(rows, columns) a Gaussian at each centre."""
    centre_weights: np.ndarray
    offsets: np.ndarray
    """(rows, columns, parts, 2) from each cell to the parts of the subject that is nearest."""
    offset_weights: np.ndarray
    """(rows, columns, parts)"""


class _Tile(NamedTuple):
    """A turned and resized piece of a patch, with its n poses."""

    pixels: np.ndarray
    matrix: np.ndarray
    """(2, 3) from the patch."""
    zoom: float
    points: np.ndarray
    """(n, parts, 2)"""
    centres: np.ndarray
    lengths: np.ndarray

    def middle_subject(self) -> int:
        """The one that the patch is centred on."""
        middle = self.matrix @ (_PATCH_SIDE / 2, _PATCH_SIDE / 2, 1)
        return int(np.linalg.norm(self.centres - middle, axis=1).argmin())


@dataclasses.dataclass(frozen=True)
class CentroidSamples:
    """It fits `SampleSource`."""

    chunks: Sequence[FramePatches]
    parts: int
    turns: bool
    mirror: tuple[int, ...] | None

    @property
    def design(self) -> Design:
        return Design((_TILE_SIDE, _TILE_SIDE), 1 + 2 * self.parts, _WIDTH, knows_places=False)

    def loss(self) -> MapLoss:
        from chainsdask.networks.centroids.loss import loss

        return loss

    def samples(self, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, Targets]]:
        chunks = [in_memory(chunk) for chunk in self.chunks]
        subjects = [(chunk, row) for chunk in chunks for row in np.flatnonzero(chunk.has_subject).tolist()]
        places = [(chunk, row) for chunk in chunks for row in np.flatnonzero(~chunk.has_subject).tolist()]
        while True:
            pool = subjects if subjects and rng.random() < _SUBJECT_SHARE else places
            patches, row = pool[rng.integers(len(pool))]
            tile = self._tile(patches, row, rng)
            if pool is subjects and self.parts >= crowding.FEWEST_PARTS and rng.random() < crowding.CROWDED_SHARE:
                tile = _crowded(tile, self._tile(*subjects[rng.integers(len(subjects))], rng, tile.zoom), rng)
            yield _sample(tile, patches, row, rng)

    def _tile(self, patches: FramePatches, row: int, rng: np.random.Generator, zoom: float | None = None) -> _Tile:
        if zoom is None:
            is_resized = rng.random() < _RESIZED_SHARE
            zoom = math.exp(rng.uniform(*np.log(_SIZE_RANGE)) if is_resized else rng.normal(0, _RESIZING))
        is_mirrored = self.mirror is not None and rng.random() < 0.5
        matrix = _random_transform(zoom, self.turns, is_mirrored, rng)
        held = slice(*patches.starts[row : row + 2])
        order = list(self.mirror or ()) if is_mirrored else slice(None)
        points = patches.points[held][:, order] @ matrix[:, :2].T + matrix[:, 2]
        centres = patches.centres[held] @ matrix[:, :2].T + matrix[:, 2]
        pixels = _warped(patches.pixels[row], matrix, zoom)
        return _Tile(pixels, matrix, zoom, points, centres, zoom * patches.lengths[held])


def _crowded(tile: _Tile, other: _Tile, rng: np.random.Generator) -> _Tile:
    """With the other tile's middle subject beside its own, if there is room."""
    own, new = tile.middle_subject(), other.middle_subject()
    step = crowding.step_to_neighbour(tile.lengths[own], rng)
    centre = tile.centres[own] + step
    if np.linalg.norm(tile.centres - centre, axis=1).argmin() != own:
        return tile
    shift = centre - other.centres[new]
    moved = View(np.column_stack([np.eye(2), shift]), (_TILE_SIDE, _TILE_SIDE)).render(other.pixels)
    pose = other.points[new] + shift
    return tile._replace(
        pixels=crowding.crowded(tile.pixels, tile.points, moved, pose, tile.lengths[own]),
        points=np.concatenate([tile.points, pose[None]]),
        centres=np.vstack([tile.centres, centre]),
        lengths=np.append(tile.lengths, other.lengths[new]),
    )


def _sample(tile: _Tile, patches: FramePatches, row: int, rng: np.random.Generator) -> tuple[np.ndarray, Targets]:
    if rng.random() < _COVERED_SHARE:
        middle = slice(_TILE_SIDE // 6, -_TILE_SIDE // 6)
        cover(tile.pixels[middle, middle], patches.pixels[row], np.empty((0, 2)), tile.zoom * LENGTH, rng)
    table = _LIGHTING.table(rng)
    level = float(table[round(patches.levels[row])].mean())
    picture = exposure_at(level).signal(cv2.LUT(defocused(tile.pixels, rng), table))

    targets = _targets(tile.points, tile.centres, tile.lengths)
    inverse = cv2.invertAffineTransform(tile.matrix)
    cells = _cells() @ inverse[:, :2].T + inverse[:, 2]
    targets.centre_weights[(np.abs(cells - _PATCH_SIDE / 2) > _PATCH_SIDE / 2).any(-1)] = 0
    low, high = patches.frames[row]
    is_at_border = np.minimum(cells - low, high - cells).min(-1) < _BORDER_BAND * LENGTH
    targets.centre_weights[is_at_border & (targets.centres < 0.01)] *= _BORDER_WEIGHT
    return picture, targets


def _random_transform(zoom: float, turns: bool, is_mirrored: bool, rng: np.random.Generator) -> np.ndarray:
    """(2, 3) from a patch to a tile, which has the patch's centre somewhere in its middle."""
    degrees = rng.uniform(-180, 180) if turns or rng.random() < _TURNED_SHARE else rng.normal(0, _TILT)
    linear = cv2.getRotationMatrix2D((0, 0), degrees, zoom)[:, :2]
    linear = linear @ (np.eye(2) + rng.normal(0, _STRETCHING, (2, 2)))
    if is_mirrored:
        linear *= (-1, 1)
    middle = _TILE_SIDE * rng.uniform(0.3, 0.7, 2)
    return np.column_stack([linear, middle - linear @ np.full(2, (_PATCH_SIDE - 1) / 2)])


def _warped(patch: np.ndarray, matrix: np.ndarray, zoom: float) -> np.ndarray:
    if zoom < 0.6:  # Otherwise it would alias, and a small subject in a frame does not.
        patch = cv2.blur(patch, (3, 3))
    return cv2.warpAffine(patch, matrix, (_TILE_SIDE, _TILE_SIDE), borderMode=cv2.BORDER_REPLICATE)


def _cells() -> np.ndarray:
    """(rows, columns, 2) where a tile's cells are."""
    places = cell_centres(_TILE_SIDE // STRIDE)
    return np.stack(np.broadcast_arrays(places, places[:, None]), -1)


def _targets(points: np.ndarray, centres: np.ndarray, lengths: np.ndarray) -> Targets:
    """For a tile's (n, parts, 2) poses, with their (n, 2) centres and (n,) lengths."""
    cells = _cells()
    grid = cells.shape[:2]
    parts = points.shape[1]
    peaks = np.zeros(grid, np.float32)
    offsets = np.zeros((*grid, parts, 2), np.float32)
    offset_weights = np.zeros((*grid, parts), np.float32)
    for pose, centre, length in zip(points, centres, lengths):
        spread = max(_PEAK_SPREAD * length, _LEAST_PEAK_SPREAD)
        peak = np.exp(-0.5 * ((cells - centre) ** 2).sum(-1) / spread**2)
        is_own = (peak > peaks) & (peak > 0.05)
        peaks = np.maximum(peaks, peak)
        offsets[is_own] = np.nan_to_num(pose - cells[is_own][:, None])
        # Each subject's cells count as one in all, whatever its size.
        share = STRIDE**2 / (2 * np.pi * spread**2)
        offset_weights[is_own] = peak[is_own, None] * np.isfinite(pose[:, 0]) * share / length
    return Targets(peaks, np.ones(grid, np.float32), offsets, offset_weights)
