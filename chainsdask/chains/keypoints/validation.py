"""The tasks that say how a model does on held-out subjects."""

from dataclasses import dataclass

import numpy as np

from chainsdask.chains.keypoints.cues import CueConfig, Scorer
from chainsdask.chains.keypoints.held_out import HeldOut
from chainsdask.chains.params import InferenceParams
from chainsdask.core.storable import Record
from chainsdask.training.calibration import fit_part_curve, probabilities
from chainsdask.training.subjects import error_losses
from chainsdask.training.tuning import Trial


@dataclass(frozen=True, eq=False)
class ParamsTrial(Trial):
    doubts: np.ndarray
    """(subjects,) the losses, plus the share of each part's posterior that is off its chosen candidate."""
    mendable: np.ndarray
    """(parts,) in how many subjects a runner-up was right where the chosen candidate was wrong."""


def try_params(held: HeldOut, params: InferenceParams) -> ParamsTrial:
    outcomes = list(held.outcomes(params))
    errors = np.array([outcome.estimate.of_chosen(outcome.errors) for outcome in outcomes])
    least_errors = np.array([outcome.errors.min(1) for outcome in outcomes])
    log_shares = np.array([outcome.estimate.of_chosen(outcome.estimate.log_shares) for outcome in outcomes])
    losses = error_losses(errors)
    return ParamsTrial(
        losses=losses,
        doubts=losses + (1 - np.exp(log_shares)).sum(1),
        mendable=((errors > 1) & (least_errors <= 1)).sum(0),
    )


@dataclass(frozen=True, eq=False)
class Assessment(Record):
    errors: np.ndarray
    """(subjects, parts) in pixels, and NaN where a part has no true place."""
    right: np.ndarray
    """(subjects, parts) which are within tolerance."""
    scorer: Scorer
    points: np.ndarray
    """(subjects, parts, 2) the answers, in their images."""
    scores: np.ndarray


def assess(held: HeldOut, params: InferenceParams) -> Assessment:
    """Any place is wrong for a hidden part. An unlabelled one has no say in the scores."""
    config = CueConfig()
    cues = []
    relative_errors = []
    places = []
    for evidence, estimate, errors in held.outcomes(params):
        cues.append(estimate.of_chosen(config.cues(evidence, estimate, held.springs.parents)))
        relative_errors.append(estimate.of_chosen(errors))
        places.append(estimate.pose)
    right = np.array(relative_errors) <= 1
    labelled = np.concatenate([batch.search.labelled for batch in held.batches])
    curve = fit_part_curve(np.array(cues), right, config.of_empty_frame(), labelled)
    pixels_per_unit = np.concatenate([batch.search.pixels_per_unit for batch in held.batches])
    tolerances = pixels_per_unit * held.tolerance / held.featurizer.config.scale
    origins = np.concatenate([batch.search.origins for batch in held.batches])
    points = origins[:, None] + np.array(places) * pixels_per_unit[:, None, None]
    scores = probabilities(np.array(cues), np.arange(len(curve)), curve) * np.isfinite(points).all(-1)
    return Assessment(np.array(relative_errors) * tolerances[:, None], right, Scorer(config, curve), points, scores)
