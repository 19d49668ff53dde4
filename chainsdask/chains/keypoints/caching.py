"""Running a costly extractor on each subject, ahead of the many augmentations that share its token maps."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from chainsdask.chains.keypoints.config import KeypointFeatureConfig
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.core.method import TaskRunner
from chainsdask.core.storable import Packed, in_memory, restore
from chainsdask.features.extractor import StoredExtractor, extractor_class
from chainsdask.features.token_maps import TokenMaps
from chainsdask.networks.cached_extractor import CachedExtractor
from chainsdask.training.subjects import Subject


class Cached(NamedTuple):
    subjects: Sequence[Subject]
    """With their token maps."""
    featurizer: KeypointFeaturizer
    plan: Mapping[str, Any]
    """The extractor's, for a later training."""


def cheap_ones(extractors: Sequence[StoredExtractor]) -> tuple[StoredExtractor, ...]:
    return tuple(one for one in extractors if not issubclass(extractor_class(one.name), CachedExtractor))


def cache_token_maps(
    subjects: Sequence[Subject],
    shapes: Sequence[tuple[int, int]],
    featurizer: KeypointFeaturizer,
    window_radius: float | None,
    earlier: Mapping[str, Any],
    runner: TaskRunner,
) -> Cached:
    """Nothing changes unless the first extractor, which is the one that the user named, is a `CachedExtractor`."""
    first, *others = featurizer.extractors
    kind = extractor_class(first.name)
    if not issubclass(kind, CachedExtractor):
        return Cached(subjects, featurizer, {})
    config = featurizer.config
    extractor = restore(kind, first.state.fields).planned(subjects, shapes, config, window_radius, earlier)
    # Without its place in the training set, a subject's job stays the same when other frames are added.
    jobs = [(dataclasses.replace(subject, group=0, example=0), config, extractor) for subject in subjects]
    token_maps = runner.map("run the backbone", _token_maps, jobs, keep=True)
    return Cached(
        [dataclasses.replace(subject, token_maps=maps) for subject, maps in zip(subjects, token_maps)],
        KeypointFeaturizer(config, (StoredExtractor(first.name, Packed.of(extractor)), *others)),
        extractor.plan,
    )


def _token_maps(subject: Subject, config: KeypointFeatureConfig, extractor: CachedExtractor) -> TokenMaps:
    return in_memory(extractor).token_maps(subject, config)
