"""The tasks that try a recipe or a set of kernels on held-out subjects."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.kernels import Kernels
from chainsdask.chains.keypoints.cues import NO_CUES, cues_of
from chainsdask.chains.keypoints.estimate import Estimate, Evidence, estimate_of, gather_evidence
from chainsdask.chains.keypoints.features import Look, look_at
from chainsdask.chains.keypoints.limbs import Limbs
from chainsdask.chains.keypoints.network import impression_for
from chainsdask.chains.keypoints.recipe import Recipe
from chainsdask.core.method import Bundle, within
from chainsdask.features.lattice import UNIT
from chainsdask.index.search import Index
from chainsdask.training.calibration import fit_part_curve
from chainsdask.training.subjects import Subject, error_losses


def _look_at(subject: Subject, recipe: Recipe) -> Look:
    return look_at(subject.read(), subject.reference, recipe, impression=impression_for(subject, 0)[0])


def search_held_out(subjects: Sequence[Subject], recipe: Recipe, encoder_arrays: Bundle, memory: Bundle) -> Bundle:
    """Each subject's evidence, end to end, with its true pose and the size of a unit in pixels and in rulers."""
    encoder, index = Encoder(encoder_arrays), Index(within(memory, "index"))
    found, truths, pixels = [], [], []
    for subject in subjects:
        look = _look_at(subject, recipe)
        found.append(gather_evidence(look, encoder, index))
        truths.append(look.from_image(subject.points))
        pixels.append(UNIT / look.view.zoom)
    joined = {name: np.concatenate(arrays) for name, arrays in zip(Evidence._fields, zip(*found))}
    counts = np.array([len(evidence.rows) for evidence in found])
    return joined | {"counts": counts, "truths": np.array(truths), "pixels": np.array(pixels)}


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Searched subjects, and the model that has not seen them. `tolerance` is in rulers."""

    searches: Sequence[Bundle]
    memory: Bundle
    springs: Bundle
    recipe: Recipe
    tolerance: float

    def estimates(self, kernels: Kernels) -> Iterator[tuple[Evidence, Estimate, np.ndarray]]:
        """With each, the errors of the (parts, candidates) in tolerances: NaN if hidden, and huge if absent."""
        memory, springs, referenced = dict(self.memory), dict(self.springs), self.recipe.radius is not None
        for search in self.searches:
            columns = [np.split(search[name], search["counts"].cumsum()[:-1]) for name in Evidence._fields]
            judged, steps = iter(search.get("limbs", ())), iter(search.get("steps", ()))
            for evidence, truth in zip(map(Evidence._make, zip(*columns)), search["truths"]):
                judge = (lambda _, tables=judged: next(tables)) if "limbs" in search else None
                estimate = estimate_of(evidence, memory, springs, kernels, referenced, judge)
                estimate = estimate.moved(next(steps)) if kernels.settle else estimate
                misses = np.nan_to_num(estimate.candidates[..., :2], nan=1e9) - truth[:, None]
                yield evidence, estimate, np.linalg.norm(misses, axis=-1) * self.recipe.scale / self.tolerance


def judge_held_out(subjects: Sequence[Subject], held: HeldOut, kernels: Kernels, arrays: Bundle) -> Bundle:
    """The one search of `held`, with the log odds of the `limbs` between the candidates that these kernels give."""
    limbs, estimates = Limbs(arrays), (estimate for _, estimate, _ in held.estimates(kernels))
    tables = [limbs.log_odds(_look_at(s, held.recipe), one.candidates) for s, one in zip(subjects, estimates)]
    return {**held.searches[0], "limbs": np.array(tables)}


def settle_held_out(subjects: Sequence[Subject], held: HeldOut, kernels: Kernels, arrays: Bundle) -> Bundle:
    """The one search of `held`, with the `steps` that settle the poses that these kernels give."""
    limbs, estimates = Limbs(arrays), (estimate for _, estimate, _ in held.estimates(kernels))
    steps = [limbs.settling(_look_at(s, held.recipe), one.places) for s, one in zip(subjects, estimates)]
    return {**held.searches[0], "steps": np.array(steps)}


def _of_chosen(values: np.ndarray, estimate: Estimate) -> np.ndarray:
    return values[np.arange(len(values)), estimate.chosen]


def try_kernels(held: HeldOut, kernels: Kernels) -> Bundle:
    """Each subject's `losses`, and as `doubts`, those plus the share of the posterior that is off each chosen place.

    `mendable` is how often each part's runner-up was right where its choice was wrong.
    """
    outcomes = [
        (_of_chosen(errors, estimate), errors.min(1), _of_chosen(estimate.shares, estimate))
        for _, estimate, errors in held.estimates(kernels)
    ]
    errors, least, shares = np.array(outcomes).swapaxes(0, 1)
    losses, mendable = error_losses(errors), ((errors > 1) & (least <= 1)).sum(0)
    return {"losses": losses, "doubts": losses + (1 - np.exp(shares)).sum(1), "mendable": mendable}


def assess(held: HeldOut, kernels: Kernels) -> Bundle:
    """The (subjects, parts) errors in pixels, which of them are within tolerance, and the curve that gives scores."""
    cues, errors = [], []
    for evidence, estimate, own in held.estimates(kernels):
        cues.append(_of_chosen(cues_of(evidence, estimate, held.springs["parents"]), estimate))
        errors.append(_of_chosen(own, estimate))
    right = np.array(errors) <= 1
    pixels = np.concatenate([search["pixels"] for search in held.searches]) * held.tolerance / held.recipe.scale
    curve = fit_part_curve(np.array(cues), right, NO_CUES)
    return {"errors": np.array(errors) * pixels[:, None], "right": right, "curve": curve}
