"""The pipeline's way to the methods: checking a request to train, training, and loading what was trained."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chainsdask.core import poses
from chainsdask.core.catalogue import EFFORTS, EXTRACTORS, METHODS, NORMAL, SIFT, Finds
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.method import Detector, Method, TaskRunner, Trained, TrainingSet
from chainsdask.core.storable import Packed
from chainsdask.io.weights import find_weights

if TYPE_CHECKING:
    from chainsdask.chains.references.finder import Finder


@dataclasses.dataclass(frozen=True)
class Fitted:
    """A trained detector. If it finds its own references: its `finder`, and the part or the face that they are."""

    trained: Trained
    finder: Packed | None = None
    reference: str | None = None


def method_for(name: str, finds: Finds) -> Method:
    """The module behind an entry of the catalogue. Each is imported only when used, and mypy checks that it fits."""
    match name, finds:
        case "chains" | "star", "parts":
            from chainsdask.chains.keypoints import method as chains_of_parts

            return chains_of_parts
        case "chains" | "star", "objects":
            from chainsdask.chains.objects import method as chains_of_objects

            return chains_of_objects
        case "tree", "parts":
            from chainsdask.pictorial.mixture import method as mixture

            return mixture
        case "hog" | "dpm", "objects":
            from chainsdask.pictorial.dpm import method as templates

            return templates
    raise UsageError(f"no method called {name!r} finds {finds}; the methods are {', '.join(METHODS)}")


def training_set_for(
    labels: Labels,
    origin: str,
    method: str,
    preset: str | None,
    descriptor: str,
    settings: Mapping[str, Any],
    effort: str = NORMAL,
) -> TrainingSet:
    """A training set that has no examples yet. Refuses what the method cannot do; `origin` names the labels."""
    if method not in METHODS:
        raise UsageError(f"no method is called {method!r}; the methods are {', '.join(METHODS)}")
    entry = METHODS[method]
    if preset is not None and preset not in entry.presets:
        raise UsageError(f"the method {method} has no preset called {preset!r}")
    parts = labels.parts if "parts" in entry.finds else []
    has_boxes = any(instance.box for instances in labels.frames.values() for instance in instances)
    if not parts and not ("objects" in entry.finds and has_boxes):
        raise UsageError(f"{origin}: the method {method} needs labels with {'boxes' if labels.parts else 'keypoints'}")
    order = poses.order_of_pairs(parts, labels.pairs) if parts and labels.pairs else poses.mirror_order(parts)
    training_set = TrainingSet(
        [], parts, labels.classes, method, preset, settings, descriptor, mirror_order=order, effort=effort
    )
    _check_effort(training_set)
    _check_descriptor(training_set)

    # The weights' file stands for the setting that names it, so that a model does not depend on how it was named.
    settings = dict(settings)
    usual_weights = EXTRACTORS[descriptor].weights
    weights = None if usual_weights is None else str(settings.pop("backbone", usual_weights))
    training_set = dataclasses.replace(training_set, settings=settings)
    method_for(method, training_set.finds).check(training_set)
    if weights is not None:
        return dataclasses.replace(training_set, backbone=find_weights(weights))
    return training_set


def _check_effort(training_set: TrainingSet) -> None:
    effort = training_set.effort
    if effort not in EFFORTS:
        raise UsageError(f"no effort is called {effort!r}; the efforts are {', '.join(EFFORTS)}")
    applies = METHODS[training_set.method].has_efforts and training_set.parts and not training_set.preset
    if effort != NORMAL and not applies:
        raise UsageError(f"--effort {effort} is for chains and star models of parts, with no preset")


def _check_descriptor(training_set: TrainingSet) -> None:
    descriptor = training_set.descriptor
    if descriptor not in EXTRACTORS:
        raise UsageError(f"no descriptor is called {descriptor!r}; the descriptors are {', '.join(EXTRACTORS)}")
    entry = EXTRACTORS[descriptor]
    used = {setting for name in (descriptor, *entry.joined_with) for setting in EXTRACTORS[name].settings}
    for name, other in EXTRACTORS.items():
        for setting in other.settings:
            if setting in training_set.settings and setting not in used:
                raise UsageError(f"the setting {setting} is for --descriptor {name}")
    if entry.parts_only_because and not training_set.parts:
        raise UsageError(f"--descriptor {descriptor} is for parts: for whole objects, {entry.parts_only_because}")
    if descriptor != SIFT and (training_set.preset or not METHODS[training_set.method].takes_extractors):
        methods = " or ".join(name for name, method in METHODS.items() if method.takes_extractors)
        raise UsageError(f"--descriptor {descriptor} is for the method {methods}, with no preset")


def fit(training_set: TrainingSet, reference: str | None, runner: TaskRunner) -> Fitted:
    """Train. With a `reference`, which is a part's name or a face, the model also learns to find that."""
    method = method_for(training_set.method, training_set.finds)
    # The default chains find individuals from their whole bodies. The paper's chains, and trees, need an anchor part.
    finds_individuals = METHODS[training_set.method].has_efforts and not training_set.preset
    if reference is None and (finds_individuals or not training_set.needs_anchor):
        return Fitted(method.train(training_set, runner))
    from chainsdask.chains.references.training import train_anchored

    anchored = train_anchored(method, training_set, reference, runner)
    return Fitted(anchored.trained, Packed.of(anchored.finder), anchored.reference)


def load_detector(method: str, finds: Finds, model: Packed) -> Detector:
    return method_for(method, finds).load(model)


def load_finder(finder: Packed, detector: Detector) -> "Finder":
    from chainsdask.chains.references.finder import Finder, FinderModel

    return Finder(finder.unpack(FinderModel), detector)
