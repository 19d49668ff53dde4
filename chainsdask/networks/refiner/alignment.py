"""Aligning a crop to a rough pose, by fitting the usual pose to it.

Points are complex numbers here, so a similarity transform is z -> factor * z + shift. The usual pose is centred, and
one length from end to end.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from chainsdask.core import poses
from chainsdask.core.poses import as_complex
from chainsdask.core.storable import Record
from chainsdask.features.views import View
from chainsdask.networks.refiner.similarity import robust_similarity
from chainsdask.networks.unet.architecture import SIDE_MULTIPLE

# In lengths. No part is trusted to be steadier than this, or two close parts would decide the whole fit.
_LEAST_SPREAD = 0.04
# Nor steadier than this share of the usual part. Otherwise the fit would pin it, and it would seem ever steadier.
_LEAST_SPREAD_SHARE = 0.7
_MOST_USUAL_MISSES = 3.0
_ITERATIONS = 4
# A pose is flipped only if that fits so much better, so that a symmetric one does not flicker.
_FLIPPED_MISFIT = 0.7
# The crop holds this share of the labelled points on each side, and this many lengths more. More room forgives a worse
# first stage, and leaves fewer pixels for the subject.
_HELD_SHARE, _ROOM = 0.98, 0.12
# The crop's short side is at least this share of its long one, since parts in a line do not span their subject.
_LEAST_ASPECT = 0.6
# The chains bear a subject this many times larger or smaller than usual.
_USUAL_SIZE = 1.5
# Fits are kept within this ratio of the labelled lengths, since a pose of stray points can have any length.
_LENGTH_MARGIN = 3.0
# A network's crop has about this many pixels at the least.
_LEAST_AREA = 96 * 96
_MOST_POSES = 500
# With no mirror order, poses are flipped only if this share of the labelled ones are. Fewer may be wrong labels.
_LEAST_FLIPPED_SHARE = 0.03
_FEWEST_MULTIPLES = 3


class Pose(NamedTuple):
    points: np.ndarray
    """(parts, 2) in the image; NaN where there is no guess."""
    scores: np.ndarray
    """(parts,) from 0 to 1."""


def certainty(scores: np.ndarray) -> float:
    """Of a pose, from its best third of parts alone, since many may be hidden. Fewer than three are right by chance."""
    fewest = 3 if len(scores) > 3 else 2
    return float(np.sort(scores)[-max(len(scores) // 3, fewest) :].mean())


class Alignment(NamedTuple):
    """Where the usual pose lies in an image. If `flipped`, it faces the other way there."""

    factor: complex
    shift: complex
    flipped: bool

    @property
    def length(self) -> float:
        return abs(self.factor)

    @property
    def centre(self) -> np.ndarray:
        """(2,) in the image."""
        return np.array([-self.shift.real if self.flipped else self.shift.real, self.shift.imag])


@dataclasses.dataclass(frozen=True, eq=False)
class Template(Record):
    points: np.ndarray
    """(parts, 2) the usual pose."""
    spreads: np.ndarray
    """(parts,) how far each part usually is from its place in it."""
    turns: bool
    """Whether the subject faces all ways. If not, a fit would rather flip than turn upside down."""
    flip_order: tuple[int, ...]
    """Which part each becomes in a flipped pose."""
    lengths: tuple[float, float, float]
    """The least, the usual and the most length of a pose, in pixels."""
    is_symmetric: bool
    """Whether a labelled subject's mirror image is one too, with its parts in `flip_order`."""
    flips: bool = True
    """Whether a pose may be flipped to fit. If the sides are not known, that would mistake left for right."""
    corner: tuple[float, float] = (0.0, 0.0)
    """The crop's top-left, in lengths."""
    zoom: float = 1.0
    """The crop's pixels to a length."""
    size: tuple[int, int] = (SIDE_MULTIPLE, SIDE_MULTIPLE)

    def fit(self, points: np.ndarray, weights: np.ndarray) -> Alignment:
        """The robust fit to a (parts, 2) pose with at least one finite point, each trusted by its weight."""
        return self.fits(points, weights)[0]

    def fits(self, points: np.ndarray, weights: np.ndarray) -> list[Alignment]:
        """That fit, and then its mirror image if the subject is symmetric and that fits about as well."""
        pose = as_complex(points)
        has_place = np.isfinite(pose)
        weights = np.where(has_place, weights + 1e-6, 0).astype(float)
        pose = np.where(has_place, pose, 0).astype(complex)
        usual = (as_complex(self.points), self.spreads.copy(), self.lengths, self.turns)
        misfit, factor, shift = robust_similarity(pose, weights, *usual)
        plain = Alignment(factor, shift, flipped=False)
        if not self.flips:
            return [plain]
        order = np.array(self.flip_order)
        flipped_misfit, factor, shift = robust_similarity(-pose[order].conj(), weights[order], *usual)
        flipped = Alignment(factor, shift, flipped=True)
        if flipped_misfit < _FLIPPED_MISFIT * misfit:
            return [flipped]
        return [plain, flipped] if self.is_symmetric and _FLIPPED_MISFIT * flipped_misfit < misfit else [plain]

    def aligned(self, points: np.ndarray, alignment: Alignment) -> np.ndarray:
        """A (parts, 2) pose as complex numbers in lengths, to compare with the usual one."""
        pose = as_complex(points)
        if alignment.flipped:
            pose = -pose[list(self.flip_order)].conj()
        return (pose - alignment.shift) / alignment.factor

    def is_usual_size(self, alignment: Alignment) -> bool:
        _, usual_length, _ = self.lengths
        return 1 / _USUAL_SIZE < alignment.length / usual_length < _USUAL_SIZE

    def placed(self, alignment: Alignment) -> np.ndarray:
        """(parts, 2) the usual pose in the image."""
        in_crop = (self.points - self.corner) * self.zoom
        return self.view(alignment).to_image(in_crop)[self.order(alignment)]

    def view(self, alignment: Alignment) -> View:
        """The crop. If the alignment is flipped, its parts are in `flip_order`."""
        gain = self.zoom / alignment.factor
        offset = -gain * alignment.shift - self.zoom * complex(*self.corner)
        matrix = np.array([[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag]])
        if alignment.flipped:
            matrix[:, 0] *= -1
        return View(matrix, self.size)

    def order(self, alignment: Alignment) -> np.ndarray:
        """(parts,) which of the image's parts the crop has in each position, and the other way round."""
        return np.array(self.flip_order) if alignment.flipped else np.arange(len(self.flip_order))

    def around(
        self, points: np.ndarray, mirror: tuple[int, ...] | None, change: complex = 1, step: complex = 0
    ) -> tuple[View, np.ndarray]:
        """The crop of a labelled pose or, with a `mirror` order, of its mirror image; and which part is where in it.

        The fit's factor is multiplied by `change`, and it is moved by `step` lengths.
        """
        order = np.arange(len(points)) if mirror is None else np.array(mirror)
        across = 1 if mirror is None else -1
        fit = self.fit(points[order] * (across, 1), np.ones(len(points)))
        view = self.view(Alignment(fit.factor * change, fit.shift + step * fit.length, fit.flipped))
        return View(view.matrix * (across, 1, 1), view.size), order[self.order(fit)]

    def for_network(self, most_zoom: float, most_area: int) -> "Template":
        """With a crop of sides that a network can take, and of about `most_zoom` pixels to a usual frame's, at most."""
        extent = np.array(self.size) / self.zoom
        _, usual_length, _ = self.lengths
        area = min(max(extent.prod() * (usual_length * most_zoom) ** 2, _LEAST_AREA), most_area)
        multiples = np.rint(extent * math.sqrt(area / extent.prod()) / SIDE_MULTIPLE)
        size = np.maximum(multiples, _FEWEST_MULTIPLES) * SIDE_MULTIPLE
        zoom = float((size / extent).min())
        left, top = (self.corner + (extent - (size - 1) / zoom) / 2).tolist()
        return dataclasses.replace(self, corner=(left, top), zoom=zoom, size=(int(size[0]), int(size[1])))

    def reframed(self, zoom: float, room: float) -> "Template":
        """With a crop of `zoom` pixels to a length, which reaches `room` lengths further on each side."""
        width, height = (round(zoom * (side / self.zoom + 2 * room)) for side in self.size)
        left, top = self.corner
        return dataclasses.replace(self, corner=(left - room, top - room), zoom=zoom, size=(width, height))


def fit_template(labelled: np.ndarray, turns: bool, mirror: tuple[int, ...] | None, least_length: float) -> Template:
    """From (poses, parts, 2) labels, by generalised Procrustes analysis. Its crop is at the labels' own resolution.

    `least_length`, in pixels, stands for the length of poses that are shorter, as those of one part are.
    """
    labelled = labelled[:: len(labelled) // _MOST_POSES + 1]
    parts = labelled.shape[1]
    spans = np.nan_to_num(poses.distances(labelled)).max((1, 2))
    least, usual, most = np.maximum(np.quantile(spans, [0.05, 0.5, 0.95]), least_length).tolist()
    # A typical pose among the most complete ones starts it.
    first = labelled[np.lexsort([np.abs(spans - usual), np.isnan(labelled[..., 0]).sum(1)])[0]]
    template = Template(
        points=np.nan_to_num(first - np.nanmean(first, 0)) / usual,
        spreads=np.where(np.isnan(first[:, 0]), 10.0, 0.15),
        turns=turns,
        flip_order=mirror or tuple(range(parts)),
        lengths=(least / _LENGTH_MARGIN, usual, most * _LENGTH_MARGIN),
        is_symmetric=mirror is not None,
    )
    if mirror is not None:
        labelled = np.concatenate([labelled, labelled[:, list(mirror)] * (-1, 1)])
    for _ in range(_ITERATIONS):
        template = _averaged(template, labelled)
    if mirror is None:
        flipped = [template.fit(pose, np.ones(parts)).flipped for pose in labelled]
        template = dataclasses.replace(template, flips=bool(np.mean(flipped) >= _LEAST_FLIPPED_SHARE))
    return _framed(template, _aligned_poses(template, labelled))


def _aligned_poses(template: Template, labelled: np.ndarray) -> np.ndarray:
    return np.array([template.aligned(pose, template.fit(pose, np.ones(len(pose)))) for pose in labelled])


def _averaged(template: Template, labelled: np.ndarray) -> Template:
    aligned = _aligned_poses(template, labelled)
    counts = np.isfinite(aligned).sum(0)
    # Misses are capped, since a wrong label or a failed fit can put a part anywhere.
    middles = np.nan_to_num(poses.median(aligned.real) + 1j * poses.median(aligned.imag))
    misses = np.abs(aligned - middles) + 1e-9
    capped = np.minimum(misses, _MOST_USUAL_MISSES * poses.median(misses))
    usual = middles + np.nansum((aligned - middles) * (capped / misses), 0) / np.maximum(counts, 1)
    # The one imagined point a length away keeps a part that is seldom seen from being trusted.
    variances = (np.nansum(capped**2, 0) + 1 / (1 + counts)) / (counts + 1)
    usual -= usual[counts > 0].mean()
    if template.turns:  # The longest way lies across the crop.
        usual *= np.exp(-0.5j * np.angle((usual[counts > 0] ** 2).sum()))
    points = np.column_stack([usual.real, usual.imag])
    # The middle of the body, wherever on it most parts are.
    points -= (points[counts > 0].min(0) + points[counts > 0].max(0)) / 2
    spreads = np.sqrt(variances + _LEAST_SPREAD**2)
    spreads = spreads.clip(min=_LEAST_SPREAD_SHARE * np.median(spreads[counts > 0]))
    return dataclasses.replace(template, points=points, spreads=spreads)


def _framed(template: Template, aligned: np.ndarray) -> Template:
    points = np.stack([aligned.real, aligned.imag], -1)
    low = np.quantile(np.nanmin(points, 1), 1 - _HELD_SHARE, axis=0) - _ROOM
    high = np.quantile(np.nanmax(points, 1), _HELD_SHARE, axis=0) + _ROOM
    # A pose that is shorter than its length, as that of one part is, is given that much room all the same.
    lacking = max(1 - (high - low).max(), 0)
    low, high = low - lacking / 2, high + lacking / 2
    narrowness = np.maximum(_LEAST_ASPECT * (high - low).max() - (high - low), 0)
    low, high = low - narrowness / 2, high + narrowness / 2
    _, usual_length, _ = template.lengths
    width, height = np.ceil(usual_length * (high - low)).astype(int).tolist()
    left, top = low.tolist()
    return dataclasses.replace(template, corner=(left, top), zoom=usual_length, size=(width, height))
