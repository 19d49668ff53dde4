"""The interface of a feature extractor that costs too much to be run on every training augmentation."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, Self

from chainsdask.features.extractor import FeatureExtractor
from chainsdask.features.token_maps import TokenMaps
from chainsdask.training.crops import CropConfig
from chainsdask.training.subjects import Subject


class CachedExtractor(FeatureExtractor):
    """A model of parts runs it a few times on each subject, and gives the results back as `RenderedView.token_map`.

    Settings are tried, and regions are proposed, without it. So its entry in the catalogue joins it with a cheap one.
    """

    @abc.abstractmethod
    def planned(
        self,
        subjects: Sequence[Subject],
        shapes: Sequence[tuple[int, int]],
        crop: CropConfig,
        window_radius: float | None,
        earlier: Mapping[str, Any],
    ) -> Self:
        """With what it is to look at fixed. To keep an `earlier` model's `plan` is to reuse that model's token maps.

        `shapes` are those of the subjects' examples, and `window_radius` is the region proposer's, if there is one.
        """

    @property
    @abc.abstractmethod
    def plan(self) -> Mapping[str, Any]:
        """What `planned` fixed, as JSON."""

    @abc.abstractmethod
    def token_maps(self, subject: Subject, crop: CropConfig) -> TokenMaps:
        """The first is as detection would have it. Each is mirrored if the augmentations that share it are."""
