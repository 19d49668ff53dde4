"""Training a model of parts whose frames have one subject, or a reference for each: its chains, and its networks."""

from chainsdask.chains.keypoints.chain_training import chosen_settings, train_chains
from chainsdask.chains.keypoints.effort import expected_seconds, network_budget_for
from chainsdask.chains.keypoints.refining import Validated, network_setup, with_refiner
from chainsdask.chains.keypoints.settings import check
from chainsdask.core import poses
from chainsdask.core.catalogue import QUICK
from chainsdask.core.method import TaskRunner, Trained, TrainingSet
from chainsdask.evaluation.points import error_summary
from chainsdask.networks.refiner.blending import usual_blend
from chainsdask.networks.training import refiner_template, template_for, train_model_networks
from chainsdask.training.crops import first_guess
from chainsdask.training.subjects import subjects_of
from chainsdask.training.survey import survey_of


def train(training_set: TrainingSet, runner: TaskRunner) -> Trained:
    given = check(training_set)
    subjects = subjects_of(training_set.examples, len(training_set.parts))
    guess = first_guess(subjects, training_set)
    setup = network_setup(subjects, guess, given, training_set)
    budget = network_budget_for(len(subjects), training_set, given, setup)
    runner.expect(expected_seconds(training_set, budget))
    chains = train_chains(subjects, training_set, runner, tunes_features=training_set.effort != QUICK)
    validated = Validated(chains.model, chains.assessment.errors, chains.assessment.right)
    if budget.crops:
        template = refiner_template(
            template_for(subjects, setup, runner), float(poses.median(validated.errors, None)), budget
        )
        networks = train_model_networks(subjects, training_set.examples, template, setup, budget, runner)
        usual = usual_blend(is_pretrained=training_set.backbone is not None)
        validated = with_refiner(chains, networks.refiner, template, usual, "refine" in given, runner)
    return Trained(
        chains.finished(validated.model, runner),
        chosen_settings(validated.model, training_set.parts),
        error_summary(training_set.parts, validated.errors, validated.right),
        plan=chains.plan,
        survey=survey_of(subjects, training_set, guess.mirror),
    )
