"""Signs that a candidate is right, from which its score is made."""

from collections.abc import Sequence

import numpy as np

from chainsdask.chains.keypoints.estimate import Estimate, Evidence
from chainsdask.chains.keypoints.limbs import ABSENT

_DISTANCE = 0.6
_LEAST = -10.0
# How much each sign usually varies. Its mean over a pose varies about half as much.
_SPREADS = np.array([0.65, 0.13, 0.22, 2.0, 0.12, 2.5])
_UNITS = np.concatenate([_SPREADS, _SPREADS / 2, _SPREADS[-1:]])
_FAINT = (_LEAST / 2, 0.5, 0.0, _LEAST / 2, -1.0, ABSENT / 2)

NO_CUES = np.array([*_FAINT, *_FAINT, _FAINT[-1]]) / _UNITS
"""The cues of a lone, faint peak among features that look like nothing known: what an empty frame gives."""


def cues_of(evidence: Evidence, estimate: Estimate, parents: Sequence[int]) -> np.ndarray:
    """(parts, candidates, 13): each candidate's own six signs, their means over the chosen pose, and its parent's limb.

    The six are its height, its sharpness, its share of all poses, the best gate near it, how familiar the features near
    it look, and its best limb. A scene that misleads the model about one part tends to mislead it about the others.
    """
    candidates, parts = estimate.candidates, np.arange(len(parents))
    gaps = [candidates[..., axis, None].astype(np.float32) - evidence.positions[:, axis] for axis in (0, 1)]
    near = gaps[0] ** 2 + gaps[1] ** 2 < _DISTANCE**2
    gates = evidence.gates.T[: len(candidates), None] if evidence.gates.shape[1] else 0
    unfamiliarity = (near @ evidence.squared[:, 0].clip(max=1) + 1) / (near.sum(-1) + 1)
    signs = [
        np.log(candidates[..., 2] + 1e-9),
        estimate.sharpness,
        estimate.shares,
        np.where(near, gates, _LEAST).max(-1, initial=_LEAST),
        -unfamiliarity,
        estimate.support,
    ]
    own = np.maximum(np.stack(signs, -1), _LEAST)
    chosen = own[parts, estimate.chosen]
    above = chosen[np.where(np.less(parents, 0), parts, parents), -1]
    around = np.column_stack([np.tile(chosen.mean(0), (len(parts), 1)), above])
    return np.dstack([own, around[:, None].repeat(own.shape[1], 1)]) / _UNITS
