"""The pipeline's way to the methods: checking a request to train, training, and loading what was trained."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from chainsdask.core import poses
from chainsdask.core.catalogue import METHODS, NETWORK, SIFT, method_named
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.method import Detector, Finds, TaskRunner, Trained, TrainingSet
from chainsdask.core.storable import Packed
from chainsdask.io.weights import DEFAULT_BACKBONE, find_weights

if TYPE_CHECKING:
    from chainsdask.chains.references.finder import Finder


@dataclasses.dataclass(frozen=True)
class Fitted:
    """A trained detector. If it finds its own references: its `finder`, and the part or the face that they are."""

    trained: Trained
    finder: Packed | None = None
    reference: str | None = None


def training_set_for(
    labels: Labels, origin: str, method: str, preset: str | None, descriptor: str, settings: Mapping[str, Any]
) -> TrainingSet:
    """A training set that has no examples yet. Refuses what the method cannot do; `origin` names the labels."""
    module = method_named(method)
    if preset is not None and preset not in METHODS[method].presets:
        raise UsageError(f"the method {method} has no preset called {preset!r}")
    if descriptor not in (SIFT, NETWORK):
        raise UsageError(f"no descriptor is called {descriptor!r}; the descriptors are {SIFT} and {NETWORK}")
    parts = labels.parts if "parts" in METHODS[method].finds else []
    has_boxes = any(one.box for instances in labels.frames.values() for one in instances)
    if not parts and not ("objects" in METHODS[method].finds and has_boxes):
        raise UsageError(f"{origin}: the method {method} needs labels with {'boxes' if labels.parts else 'keypoints'}")
    settings = dict(settings)
    if descriptor != NETWORK and (stray := sorted(settings.keys() & {"backbone", "tokens"})):
        raise UsageError(f"the setting {stray[0]} is for --descriptor {NETWORK}")
    if descriptor == NETWORK and (not parts or preset or not METHODS[method].takes_backbone):
        raise UsageError(f"--descriptor {NETWORK} is for parts, with the method chains or star and no preset")
    backbone = str(settings.pop("backbone", DEFAULT_BACKBONE))
    order = poses.order_of_pairs(parts, labels.pairs) if parts and labels.pairs else poses.mirror_order(parts)
    training_set = TrainingSet([], parts, labels.classes, method, preset, settings, mirror_order=order)
    module.check(training_set)
    if descriptor == NETWORK:
        return dataclasses.replace(training_set, backbone=find_weights(backbone))
    return training_set


def fit(training_set: TrainingSet, reference: str | None, runner: TaskRunner) -> Fitted:
    """Train. With a `reference`, which is a part's name or a face, the model also learns to find that."""
    if reference is None and not training_set.needs_anchor:
        return Fitted(method_named(training_set.method).train(training_set, runner))
    from chainsdask.chains.references.training import train_anchored

    trained, finder, reference = train_anchored(training_set, reference, runner)
    return Fitted(trained, Packed(finder), reference)


def load_detector(method: str, finds: Finds, model: Packed) -> Detector:
    return method_named(method).load(model)


def load_finder(finder: Packed, detector: Detector) -> "Finder":
    from chainsdask.chains.references.finder import Finder

    return Finder(finder.fields, detector)
