"""Teaching limbs: true ones, and ones with an end moved to where the encoder or another pose would put it."""

from collections.abc import Sequence

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.keypoints.extraction import Copies
from chainsdask.chains.keypoints.features import Look
from chainsdask.chains.keypoints.limbs import describe_limbs
from chainsdask.chains.learning import taught_rows
from chainsdask.core.method import Bundle
from chainsdask.networks.perceptron import BATCH, Trainee, course, sample_of, stored_small
from chainsdask.training.calibration import logistic

_HIDDEN = (128, 64)
_LIMBS_A_VIEW = 72
# In units: how far a true end is jittered, and how far off one is half right.
_JITTER, _HALF_RIGHT = 0.12, 0.45
# Chances that an end is moved: neither, the start, the end, or both.
_MOVED = (0.25, 0.18, 0.38, 0.19)
_ON_A_FEATURE, _ON_A_PART = 0.45, 0.12


def extract_limbs(copies: Copies, encoder_arrays: Bundle, tree: Sequence[int], memory: Bundle) -> Bundle:
    """Empty if no limb is labelled. The poses in `memory` show where else an end could plausibly lie."""
    encoder, parents, known = Encoder(encoder_arrays), np.array(tree), memory["targets"]
    columns = []
    for subject, look, pose, rng in copies.looks(stream=2, relight=True):
        whole = np.flatnonzero((parents >= 0) & np.isfinite(pose + pose[parents])[:, 0])
        if not len(whole) or not len(look.points):
            continue
        parts, gates = rng.choice(whole, _LIMBS_A_VIEW), encoder.respond(look.describe())[1]
        others = rng.integers(len(known), size=len(parts))
        spans = np.nan_to_num(known[others, parts] - known[others, parents[parts]])
        moved = rng.choice(len(_MOVED), len(parts), p=_MOVED)[:, None]
        starts, ends = pose[parents[parts]], pose[parts]
        tried = [
            np.where(moved & 1, _mistakes(look, gates, pose, parents[parts], ends - spans, rng), starts),
            np.where(moved & 2, _mistakes(look, gates, pose, parts, starts + spans, rng), ends),
        ]
        tried += rng.normal(0, _JITTER, np.shape(tried))
        errors = np.linalg.norm(tried - np.array([starts, ends]), axis=-1).max(0)
        truths = 1 / (1 + (errors / _HALF_RIGHT) ** 6)
        columns.append((stored_small(describe_limbs(look, *tried)), parts, truths, np.full(len(parts), subject.seed)))
    return dict(zip(("descriptors", "parts", "truths", "owners"), map(np.concatenate, zip(*columns))))


def _mistakes(
    look: Look, gates: np.ndarray, pose: np.ndarray, parts: np.ndarray, plausible: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A wrong place for each of `parts`: a far feature that passes for it, another part, or a `plausible` place."""
    tempting = np.empty_like(plausible)
    for part in np.unique(parts):
        far = np.linalg.norm(look.positions - pose[part], axis=1) > 1.3 * _HALF_RIGHT
        chances = np.exp((gates[:, part] - gates[:, part].max()) / 2, dtype=float) * far + 1e-30
        tempting[parts == part] = rng.choice(look.positions, (parts == part).sum(), p=chances / chances.sum())
    luck, seen = rng.random((len(parts), 1)), pose[np.isfinite(pose[:, 0])]
    plausible = plausible + rng.normal(0, _JITTER, plausible.shape)
    return np.select([luck < _ON_A_FEATURE, luck > 1 - _ON_A_PART], [tempting, rng.choice(seen, len(parts))], plausible)


def fit_limbs(lessons: Sequence[Bundle], parents: Sequence[int], steps: int, spared: Sequence[int]) -> Bundle:
    """The arrays of `Limbs`: one perceptron, with an output for each part's limb."""
    descriptors, parts, truths = (taught_rows(lessons, key, spared) for key in ("descriptors", "parts", "truths"))
    mean, rng = sample_of(descriptors).mean(0), np.random.default_rng(0)
    network = Trainee((descriptors.shape[1], *_HIDDEN, len(parents)), rng)
    for rows, signal, rate in course(descriptors, mean, steps, rng):
        output, own = network.forward(signal), (np.arange(BATCH), parts[rows])
        slope = np.zeros_like(output)
        slope[own] = logistic(output[own]) - truths[rows]
        network.backward(slope)
        network.descend(rate)
    return {**network.arrays(mean), "parents": list(parents)}
