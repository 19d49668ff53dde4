"""The tasks that try a recipe or a set of kernels on held-out subjects."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.kernels import Kernels
from chainsdask.chains.parts.estimate import NO_CUES, Estimate, Evidence, cues_of, estimate_of, gather_evidence
from chainsdask.chains.parts.looking import look_at
from chainsdask.chains.parts.recipe import Recipe
from chainsdask.confidence import fit_part_curve
from chainsdask.features.lattice import UNIT
from chainsdask.index.search import Index
from chainsdask.method import Bundle, within
from chainsdask.subjects import Subject, error_losses


def search_held_out(subjects: Sequence[Subject], recipe: Recipe, encoder_arrays: Bundle, memory: Bundle) -> Bundle:
    """Each subject's evidence, end to end, with its true pose and the size of a unit in pixels and in rulers."""
    encoder, index = Encoder(encoder_arrays), Index(within(memory, "index"))
    found, truths, pixels = [], [], []
    for subject in subjects:
        look = look_at(subject.read(), subject.reference, recipe)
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
        """With each, the parts' errors in units: NaN if hidden, and infinite if not found."""
        memory, springs = dict(self.memory), dict(self.springs)
        for search in self.searches:
            columns = [np.split(search[name], search["counts"].cumsum()[:-1]) for name in Evidence._fields]
            for evidence, truth in zip(map(Evidence._make, zip(*columns)), search["truths"]):
                estimate = estimate_of(evidence, memory, springs, kernels, self.recipe.radius is not None)
                yield evidence, estimate, np.linalg.norm(np.nan_to_num(estimate.places, nan=1e9) - truth, axis=1)


def try_kernels(held: HeldOut, kernels: Kernels) -> Bundle:
    errors = np.array([errors for _, _, errors in held.estimates(kernels)]) * held.recipe.scale / held.tolerance
    return {"losses": error_losses(errors)}


def assess(held: HeldOut, kernels: Kernels) -> Bundle:
    """The (subjects, parts) errors in pixels, which of them are within tolerance, and the curve that gives scores."""
    cues, errors = [], []
    for evidence, estimate, part_errors in held.estimates(kernels):
        cues.append(cues_of(evidence, estimate.candidates)[np.arange(len(part_errors)), estimate.chosen])
        errors.append(part_errors)
    right = np.array(errors) * held.recipe.scale <= held.tolerance
    curve = fit_part_curve(np.array(cues), right, NO_CUES)
    pixels = np.concatenate([search["pixels"] for search in held.searches])
    return {"errors": np.array(errors) * pixels[:, None], "right": right, "curve": curve}
