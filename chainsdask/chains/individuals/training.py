"""Training a model of several individuals: its chains, its networks, and then its scores and threshold."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from chainsdask.chains.individuals.crops import chain_crop, cropped_subjects
from chainsdask.chains.individuals.finder import IndividualFinder
from chainsdask.chains.individuals.validation import assess_individuals
from chainsdask.chains.keypoints.chain_training import TrainedChains, chosen_settings, train_chains
from chainsdask.chains.keypoints.effort import expected_seconds, network_budget_for
from chainsdask.chains.keypoints.refining import network_setup
from chainsdask.chains.keypoints.settings import check
from chainsdask.core import poses
from chainsdask.core.errors import UsageError
from chainsdask.core.method import TaskRunner, Trained, TrainingSet
from chainsdask.core.sequences import evenly
from chainsdask.evaluation.points import error_summary
from chainsdask.networks.refiner.alignment import Template
from chainsdask.networks.refiner.blending import usual_blend
from chainsdask.networks.refiner.model import RefinerModel, Scoring
from chainsdask.networks.training import refiner_template, template_for, train_model_networks
from chainsdask.training.crops import first_guess
from chainsdask.training.subjects import Subject, split_subjects, subjects_of
from chainsdask.training.survey import survey_of

# A crop is aligned, and is mirrored before the chains see it, so they need bear only a found alignment's errors.
_ALIGNED = {"rotation": 10.0, "mirror": False}
# More fit the scores and the threshold more surely, and are all detected by one worker.
_MOST_HELD_OUT, _QUICK_HELD_OUT = 200, 24


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    given = check(training_set)
    subjects = [one for one in subjects_of(training_set.examples, len(training_set.parts)) if one.visible.any()]
    guess = first_guess(subjects, training_set)
    setup = network_setup(subjects, guess, given, training_set)
    budget = network_budget_for(len(subjects), training_set, given, setup)
    runner.expect(expected_seconds(training_set, budget))
    usual = template_for(subjects, setup, runner)
    crop = chain_crop(usual)
    chains = _train_on_crops(subjects, crop, setup.mirror, training_set, runner)
    _, usual_length, _ = usual.lengths
    usual_error = float(poses.median(chains.assessment.errors, None)) * usual_length / crop.zoom
    template = refiner_template(usual, usual_error, budget)
    networks = train_model_networks(subjects, training_set.examples, template, setup, budget, runner)
    twin_centroids, centroids = networks.centroids

    # The one network that has not seen the held-out frames stands in for all.
    scoring = Scoring.unfitted(len(training_set.parts), usual_blend(is_pretrained=training_set.backbone is not None))
    twin_refiner = RefinerModel(template, (networks.refiner[0],) * 2, scoring) if networks.refiner else None
    twin_finder = IndividualFinder(twin_centroids, crop, threshold=0.0)
    twin = dataclasses.replace(chains.twin, refiner=twin_refiner, finder=twin_finder)
    frames = _held_out_frames(subjects, _MOST_HELD_OUT if networks.refiner else _QUICK_HELD_OUT)
    (assessment,) = runner.map("validate the whole model", assess_individuals, [(frames, twin)])
    if not len(assessment.errors):
        raise UsageError(
            "the model finds none of the individuals in the frames that were kept aside; check the labels, or add more"
        )

    fit = assessment.refiner
    refiner = RefinerModel(template, tuple(networks.refiner), fit.scoring) if fit else None
    finder = IndividualFinder(centroids, crop, assessment.threshold)
    model = dataclasses.replace(chains.model, refiner=refiner, finder=finder)
    validation = error_summary(training_set.parts, assessment.errors, assessment.right)
    validation |= {
        "individuals": len(assessment.errors) + assessment.missed,
        "missed": assessment.missed,
        "extra": assessment.extra,
    }
    chosen = chosen_settings(model, training_set.parts) | {
        "rotation": 180.0 if setup.turns else guess.rotation,
        "mirror": setup.mirror is not None,
        "pairs": poses.pairs_text(setup.mirror, training_set.parts),
    }
    survey = survey_of(subjects, training_set, setup.mirror)
    return Trained(chains.finished(model, runner), chosen, validation, plan=chains.plan, survey=survey)


def _train_on_crops(
    subjects: Sequence[Subject],
    crop: Template,
    mirror: tuple[int, ...] | None,
    training_set: TrainingSet,
    runner: TaskRunner,
) -> TrainedChains:
    width, height = crop.size
    examples = [dataclasses.replace(example, shape=(height, width)) for example in training_set.examples]
    settings = {name: value for name, value in training_set.settings.items() if name != "pairs"} | _ALIGNED
    of_crops = dataclasses.replace(training_set, examples=examples, settings=settings)
    return train_chains(cropped_subjects(subjects, crop, mirror, runner), of_crops, runner, tunes_features=False)


def _held_out_frames(subjects: Sequence[Subject], most: int) -> list[list[Subject]]:
    """Whole frames, with about `most` subjects in all."""
    _, held = split_subjects(subjects)
    frames = [list(some) for _, some in itertools.groupby(held, lambda subject: subject.example)]
    return list(evenly(frames, max(round(most / np.mean([len(frame) for frame in frames])), 2)))
