"""The feature extractors that a training set asks for, and their share of its settings."""

from collections.abc import Sequence

from chainsdask.core.catalogue import EXTRACTORS
from chainsdask.core.method import TaskRunner, TrainingSet, Weights
from chainsdask.core.settings import Change
from chainsdask.core.storable import Packed
from chainsdask.features.extractor import StoredExtractor, extractor_class


def _names(training_set: TrainingSet) -> list[str]:
    return [training_set.descriptor, *EXTRACTORS[training_set.descriptor].joined_with]


def _settings_of(name: str, training_set: TrainingSet) -> Change:
    return {key: value for key, value in training_set.settings.items() if key in EXTRACTORS[name].settings}


def method_settings(training_set: TrainingSet) -> Change:
    """The user's settings that are not the extractors'. The extractors check theirs."""
    remaining = dict(training_set.settings)
    for name in _names(training_set):
        settings = _settings_of(name, training_set)
        extractor_class(name).check(settings)
        remaining = {key: value for key, value in remaining.items() if key not in settings}
    return remaining


def create_extractors(training_set: TrainingSet, runner: TaskRunner) -> tuple[StoredExtractor, ...]:
    extractors = []
    for name in _names(training_set):
        settings = _settings_of(name, training_set)
        if EXTRACTORS[name].weights is None:
            extractors.append(_create(name, settings, None))
        else:
            # In a task, so that later tasks carry where the weights are stored, and not the weights.
            extractors += runner.map("store the backbone", _create, [(name, settings, training_set.backbone)])
    return tuple(extractors)


def _create(name: str, settings: Change, weights: Weights | None) -> StoredExtractor:
    return StoredExtractor(name, Packed.of(extractor_class(name).create(settings, weights)))


def dropout_for(extractors: Sequence[StoredExtractor]) -> float:
    return max(extractor_class(extractor.name).dropout for extractor in extractors)
