"""Detecting with a chains model of parts."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chainsdask.chains.keypoints.estimate import Estimate, Evidence, estimate_of, gather_evidence
from chainsdask.chains.keypoints.features import SubjectFeatures, Window
from chainsdask.chains.keypoints.glance import Glance
from chainsdask.chains.keypoints.model import KeypointModel
from chainsdask.chains.keypoints.rows import chosen_pose, merged, with_answer
from chainsdask.core import poses
from chainsdask.core.method import Detector, Scan
from chainsdask.core.records import DETECTION, point_rows
from chainsdask.features.views import View, view_of
from chainsdask.networks.refiner.alignment import Alignment, Pose, Template, certainty
from chainsdask.networks.refiner.model import Refiner
from chainsdask.networks.refiner.sighting import Sighting
from chainsdask.training.calibration import probabilities
from chainsdask.training.subjects import reference_width

# The whole frame is searched after all, unless this share of the parts plainly show in the proposed window. More
# catches more wrong windows, and pays for the whole frame whenever a few parts are hidden.
_LEAST_SHOWING = 0.75
# With no reference to give its size, a subject whose pose is doubtful is sought at these zooms too, the cheapest
# first. The chains bear sizes a quarter off, and the refiner does the rest, which covers 0.35 to 2.9 times.
_OTHER_ZOOMS = (0.65, 0.43, 1.55, 2.3)
# A pose is doubtful if its best third of parts score less than this. Higher mends more, and makes more frames slow.
SURE_POSE = 0.7
# If the labels keep one way up, it is also sought at these headings, in degrees: from above, it can turn.
_OTHER_HEADINGS = (180, 90, -90, 45, -45, 135, -135)
# Where the refiner's presence is this much, the chains are given a second look, at the very heading and size.
_PROMISING = 0.15
# In so many tries, either stage finds false poses. So one of an unusual size or heading keeps its scores only if the
# refiner's presence, times the certainty of those of the chains' parts that agree with it, is this much.
_CORROBORATED = 0.6
# In lengths: how near the two stages' parts are if they agree.
_AGREEING = 0.1
# The chains bear a subject that is turned this many degrees past their own.
_USUAL_TURN = 15.0
# In lengths: room around the refiner's crop, for that look.
_ROOM = 0.25


class Examination(NamedTuple):
    """Each stage's result, for one subject."""

    features: SubjectFeatures
    evidence: Evidence
    estimate: Estimate


class AlignedCrop(NamedTuple):
    """A picture in which a subject lies as the labelled ones did."""

    view: View
    reference: np.ndarray | None
    """In the view's picture."""
    order: np.ndarray
    """(parts,) the part of the picture that each of the image's is."""


class _Find(NamedTuple):
    """What both stages make of one search."""

    rows: np.ndarray
    corroboration: float = 1.0
    """From 0 to 1. A pose of the usual size and heading needs none."""

    def discounted(self) -> np.ndarray:
        rows = self.rows.copy()
        rows["score"] *= min(self.corroboration / _CORROBORATED, 1) ** 2
        return rows


class PartDetector:
    def __init__(self, model: KeypointModel) -> None:
        """The model must be in memory."""
        self.model = model
        self.refiner = Refiner(model.refiner) if model.refiner else None
        self._glance = None
        if self.refiner and model.proposer:
            # The proposer does without a backbone. If the chains have one, it is too slow to run twice.
            has_backbone = len(model.featurizer.extractors) > len(model.proposer.featurizer.extractors)
            self._glance = None if has_backbone else Glance(model, model.proposer, self.refiner)

    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        if references is None:
            return self._anywhere(image, scan.candidates).ravel()
        rows = [np.empty(0, DETECTION)]
        for instance, reference in enumerate(references):
            rows.append(self._refined(image, self.chain_rows(image, reference, scan.candidates)).ravel())
            rows[-1]["instance"] = instance
        return np.concatenate(rows)

    def follower(self) -> Detector | None:
        from chainsdask.chains.keypoints.following import SubjectFollower

        if self.refiner is None or self.model.featurizer.config.referenced:
            return None
        return SubjectFollower(self, self.refiner)

    def _anywhere(self, image: np.ndarray, most: int) -> np.ndarray:
        """The first sure pose, or else the first."""
        if self._glance and (plain := self._glance.rows(image, most)) is not None and _is_sure(plain):
            return plain
        rows = self.chain_rows(image, None, most)
        if self.refiner is None or np.isnan(rows["x"]).all():
            return rows
        first = self._looked_over(image, rows, self.refiner, is_first=True)
        if _is_sure(first.rows):
            return first.discounted()
        _, length, _ = self.refiner.model.template.lengths
        for view in self._other_views(image, poses.median(chosen_pose(rows).points), length):
            rows = self.chain_rows(image, None, most, view)
            if not np.isnan(rows["x"]).all() and _is_sure((found := self._looked_over(image, rows, self.refiner)).rows):
                return found.discounted()
        return first.discounted()

    def _looked_over(self, image: np.ndarray, rows: np.ndarray, refiner: Refiner, is_first: bool = False) -> _Find:
        """The chains' rows, refined. If that leaves any doubt, both stages take a second look at the subject."""
        template = refiner.model.template
        rough = chosen_pose(rows)
        sightings = refiner.ensemble.sightings(image, template.fit(*rough), turning=is_first)
        refined = with_answer(rows, refiner.answer(rough, sightings))
        alignment = sightings[-1].realigned()
        is_usual = is_first and self._is_usual(alignment, template)
        is_as_expected = is_usual and _is_sure(refined)
        if sightings[-1].presence < _PROMISING or (is_as_expected and refiner.is_decisive(sightings)):
            return _Find(refined) if is_usual else _Find(refined, sightings[-1].presence)
        aligned = self.rows_in(self.crop_at(alignment), image, rows.shape[1])
        if is_as_expected:
            aligned = merged(rows, aligned, sightings)
        else:
            sightings = refiner.ensemble.sightings(image, alignment)
        again = with_answer(aligned, refiner.answer(chosen_pose(aligned), refiner.ensemble.resized(image, sightings)))
        best = again if is_as_expected else max(refined, again, key=lambda one: one["score"][:, 0].mean())
        return _Find(best) if is_usual else _Find(best, _corroboration(chosen_pose(aligned), sightings))

    def crop_at(self, alignment: Alignment) -> AlignedCrop:
        """For the chains, of a subject that the refiner has seen."""
        assert self.refiner is not None
        template = self.refiner.model.template
        _, length, _ = template.lengths
        crop = template.reframed(length, _ROOM)
        return AlignedCrop(crop.view(alignment), None, crop.order(alignment))

    def _is_usual(self, alignment: Alignment, template: Template) -> bool:
        """Whether the chains were trained on subjects of about this size and heading."""
        config = self.model.featurizer.config
        is_turned = abs(np.angle(alignment.factor, deg=True)) > config.rotation + _USUAL_TURN
        is_mirrored = alignment.flipped and config.mirror is None and config.rotation <= 90
        return template.is_usual_size(alignment) and not is_turned and not is_mirrored

    def _other_views(self, image: np.ndarray, first_guess: np.ndarray, length: float) -> Iterator[View]:
        for zoom in _OTHER_ZOOMS:
            # Enlarging the whole frame would cost too much, and a small subject draws the first guess to itself.
            yield view_of(image.shape, zoom) if zoom < 1 else view_of(image.shape, zoom, first_guess, 1.5 * length)
        if self.model.featurizer.config.rotation <= 90:
            window = self.model.proposer.window(image) if self.model.proposer else None
            for degrees in _OTHER_HEADINGS:
                yield view_of(image.shape, 1, *(window or ()), degrees=degrees)

    def rows_in(self, crop: AlignedCrop, image: np.ndarray, most: int) -> np.ndarray:
        """The chains' (parts, up to `most`) rows, in the image's own places and order."""
        rows = self.chain_rows(image, crop.reference, most, crop.view)[crop.order]
        rows["label"] = np.arange(len(rows))[:, None]
        return rows

    def _refined(self, image: np.ndarray, rows: np.ndarray) -> np.ndarray:
        rough = chosen_pose(rows)
        if self.refiner is None or np.isnan(rough.points).all():
            return rows
        sightings = self.refiner.sightings(image, rough)
        if not self.refiner.is_decisive(sightings):
            sightings = self.refiner.ensemble.resized(image, sightings)
        return with_answer(rows, self.refiner.answer(rough, sightings))

    def examine(self, image: np.ndarray, reference: np.ndarray | None, through: View | None = None) -> Examination:
        """`through` a view, the chains see only its picture, in which the reference lies. They answer in the image."""
        model = self.model
        picture = image if through is None else through.render(image)
        window = model.proposer.window(picture) if model.proposer else None
        features, evidence = self._search(picture, reference, window)
        if window is not None and (evidence.logits > 0).any(0).mean() < _LEAST_SHOWING:
            features, evidence = self._search(picture, reference, None)
        score_limbs = functools.partial(model.limbs.logits, features) if model.limbs else None
        estimate = estimate_of(evidence, model.bank, model.springs, model.params, reference is not None, score_limbs)
        if model.limbs and model.params.settle:
            estimate = estimate.moved(model.limbs.settling_steps(features, estimate.pose))
        if through is not None:
            features.view = features.view.after(through)
        return Examination(features, evidence, estimate)

    def _search(
        self, image: np.ndarray, reference: np.ndarray | None, window: Window | None
    ) -> tuple[SubjectFeatures, Evidence]:
        features = self.model.featurizer.of_image(image, reference, window)
        return features, gather_evidence(features, self.model.encoder, self.model.bank)

    def chain_rows(
        self, image: np.ndarray, reference: np.ndarray | None, most: int, through: View | None = None
    ) -> np.ndarray:
        """(parts, up to `most`): each part's chosen candidate, and then the others from the highest."""
        features, evidence, estimate = self.examine(image, reference, through)
        part_count, candidate_count = estimate.candidates.heights.shape
        parts = np.arange(part_count)[:, None]
        is_runner_up = np.arange(candidate_count) != estimate.chosen[:, None]
        shown = np.argsort(is_runner_up, axis=1, kind="stable")[:, :most]
        places = features.to_image(estimate.candidates.places[parts, shown]).reshape(-1, 2)
        cues = self.model.scorer.config.cues(evidence, estimate, self.model.springs.parents)
        scores = probabilities(cues[parts, shown], parts, self.model.scorer.curve).ravel()
        tolerance = self.model.tolerance * reference_width(reference)
        rows = point_rows(0, places, scores, tolerance if through is None else tolerance / through.zoom)
        rows["score"][np.isnan(rows["x"])] = 0
        rows["label"] = parts.repeat(shown.shape[1])
        return rows.reshape(shown.shape)


def _corroboration(rough: Pose, sightings: Sequence[Sighting]) -> float:
    last = sightings[-1]
    agrees = np.linalg.norm(rough.points - last.points, axis=1) < _AGREEING * last.alignment.length
    return certainty(rough.scores * agrees) * min(one.presence for one in sightings)


def _is_sure(rows: np.ndarray) -> bool:
    return certainty(rows["score"][:, 0]) >= SURE_POSE
