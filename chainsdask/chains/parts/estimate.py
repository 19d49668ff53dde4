"""From one subject's neighbours to the places of its parts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.kernels import NEIGHBOURS, Kernels, matches_of, strengths_of
from chainsdask.chains.parts.limbs import ABSENT, support
from chainsdask.chains.parts.looking import Look
from chainsdask.chains.parts.springs import choose_candidates
from chainsdask.chains.votes import Ballot
from chainsdask.index.search import Index
from chainsdask.method import Bundle

CANDIDATES = 5
_CUE_DISTANCE = 0.6
_LEAST_CUE = -10.0
NO_CUES = (_LEAST_CUE / 2, 0.0, _LEAST_CUE / 2, -1.0, ABSENT / 2)
"""The cues of a lone, faint peak among features that look like nothing known: what an empty frame gives."""


class Evidence(NamedTuple):
    """What the search found for a subject. Kernels are calibrated on this, without searching again."""

    positions: np.ndarray
    rows: np.ndarray
    squared: np.ndarray
    gates: np.ndarray


class Estimate(NamedTuple):
    candidates: np.ndarray
    """(parts, CANDIDATES, 3): x, y and height of the posterior's peaks, highest first. An absent one is NaN, NaN, 0."""
    chosen: np.ndarray
    """(parts,) the candidate that each part takes."""
    shares: np.ndarray
    """(parts, CANDIDATES) the log of each candidate's share of all whole poses."""
    support: np.ndarray
    """(parts, CANDIDATES) the log odds of each candidate's best limb, or a constant with no limbs."""

    @property
    def places(self) -> np.ndarray:
        return self.candidates[np.arange(len(self.chosen)), self.chosen, :2]


def gather_evidence(look: Look, encoder: Encoder, index: Index) -> Evidence:
    positions, vectors, gates = look.encode(encoder)
    return Evidence(positions, *index.search(vectors, NEIGHBOURS), gates)


def estimate_of(
    evidence: Evidence,
    memory: Bundle,
    springs: Bundle,
    kernels: Kernels,
    referenced: bool,
    judge: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Estimate:
    """`judge` gives the `Limbs.log_odds` of candidates."""
    matches = matches_of(evidence.positions, evidence.rows, evidence.squared, memory, kernels.descriptor_width)
    strengths = strengths_of(matches, kernels, referenced)
    top = strengths.max(initial=1e-30)  # Chain weights span more than float32 does.
    ballot = Ballot(matches, memory["voters"], memory["targets"], kernels.reach)
    find = ballot.likeliest if kernels.inference == "map" else ballot.peaks
    peaks = find(strengths / top, kernels.bandwidth, CANDIDATES).astype(float)
    peaks = peaks[np.arange(len(peaks))[:, None], np.argsort(-peaks[..., 2], axis=1, kind="stable")]
    if judge is None or not kernels.limb_weight:
        chosen, shares = choose_candidates(peaks, springs, kernels.stiffness, 0.0)
        return Estimate(peaks, chosen, shares, np.full(shares.shape, ABSENT / 2))
    log_odds = judge(peaks)
    chosen, shares = choose_candidates(peaks, springs, kernels.stiffness, kernels.limb_weight * log_odds)
    return Estimate(peaks, chosen, shares, support(log_odds, np.array(springs["parents"]), chosen))


def cues_of(evidence: Evidence, estimate: Estimate) -> np.ndarray:
    """(parts, CANDIDATES, 5) signs that a candidate is right.

    They are its height, its share of all poses, the best gate near it, how familiar the features near it look, and its
    best limb.
    """
    candidates = estimate.candidates
    gaps = [candidates[..., axis, None].astype(np.float32) - evidence.positions[:, axis] for axis in (0, 1)]
    near = gaps[0] ** 2 + gaps[1] ** 2 < _CUE_DISTANCE**2
    gates = evidence.gates.T[: len(candidates), None] if evidence.gates.shape[1] else 0
    unfamiliarity = (near @ evidence.squared[:, 0].clip(max=1) + 1) / (near.sum(-1) + 1)
    cues = [
        np.log(candidates[..., 2] + 1e-9),
        estimate.shares,
        np.where(near, gates, _LEAST_CUE).max(-1, initial=_LEAST_CUE),
        -unfamiliarity,
        estimate.support,
    ]
    return np.maximum(np.stack(cues, -1), _LEAST_CUE)
