"""The feature extractor of --descriptor network: a pretrained DINOv2's tokens.

It costs fifty times as much as SIFT. So it sees only where parts can be, and each subject's many augmentations share a
few token maps.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.core.method import Weights
from chainsdask.core.settings import Change, given_settings
from chainsdask.features.extractor import FeatureMap, RenderedView
from chainsdask.features.token_maps import TokenMap, TokenMaps
from chainsdask.networks.cached_extractor import CachedExtractor
from chainsdask.networks.coverage import Coverage, centre_of, coverage_for
from chainsdask.networks.dinov2 import Backbone, backbone_of
from chainsdask.training.crops import CropConfig
from chainsdask.training.subjects import Subject

# One subject in this many is seen in its whole frame, as when detection does not trust the proposed region.
_WHOLE_FRAME_EVERY = 8
# Few entries of a token of unit length pass a quarter of that, so few are clipped.
_TOKEN_STEPS = 500


@dataclasses.dataclass(frozen=True)
class Settings:
    tokens: Annotated[int, msgspec.Meta(ge=16, le=4096)] = 144
    """For each subject. More place parts more finely, and take longer."""


@dataclasses.dataclass(frozen=True, eq=False)
class Dinov2Extractor(CachedExtractor):
    backbone: Backbone
    token_budget: int
    token_steps: int
    """Of their quantisation."""
    coverage: Coverage | None
    """None until it is planned."""

    # Its features are many, and are not made anew for each augmentation, so the encoder could learn them by heart.
    dropout: ClassVar[float] = 0.3

    @classmethod
    def check(cls, settings: Change) -> None:
        given_settings(Settings, settings)

    @classmethod
    def create(cls, settings: Change, weights: Weights | None) -> Self:
        assert weights is not None
        published = weights.read()
        try:
            backbone = backbone_of(published)
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(f"{weights}: not the weights of a DINOv2 model ({error!r})") from None
        return cls(backbone, Settings(**given_settings(Settings, settings)).tokens, _TOKEN_STEPS, coverage=None)

    def features(self, rendered: RenderedView) -> FeatureMap:
        token_map = rendered.token_map or self._token_map(rendered.image, rendered.centre, rendered.reference_width)
        return FeatureMap(
            describe=lambda points: token_map.at(rendered.view.to_image(points)),
            covers=lambda points: token_map.covers(rendered.view.to_image(points)),
        )

    def planned(
        self,
        subjects: Sequence[Subject],
        shapes: Sequence[tuple[int, int]],
        crop: CropConfig,
        window_radius: float | None,
        earlier: Mapping[str, Any],
    ) -> Self:
        if earlier:
            coverage = msgspec.convert(earlier, Coverage)
            is_bounded = bool(crop.radius or window_radius)
            if is_bounded == bool(coverage.bounds):  # Otherwise a region proposer has come or gone.
                return dataclasses.replace(self, coverage=coverage)
        coverage = coverage_for(subjects, shapes, crop, window_radius, self.token_budget, self.backbone.token_side)
        return dataclasses.replace(self, coverage=coverage)

    @property
    def plan(self) -> Mapping[str, Any]:
        return msgspec.to_builtins(self.coverage)

    def token_maps(self, subject: Subject, crop: CropConfig) -> TokenMaps:
        assert self.coverage is not None
        image = subject.read()
        rng = np.random.default_rng(subject.seed)
        count = self.coverage.maps_per_subject
        turns = np.linspace(-1, 1, count, endpoint=False) + rng.uniform(0, 2 / count)
        headings = [0.0, *(rng.permutation(turns)[1:] * crop.rotation).tolist()]
        maps = []
        for number, degrees in enumerate(headings):
            resizing = math.exp(rng.uniform(-1, 1) * crop.size_jitter)
            width = subject.reference_width * resizing if number > 0 else subject.reference_width
            centre = centre_of(subject)
            if subject.reference is None and centre is not None:
                if number == 0 and subject.seed % _WHOLE_FRAME_EVERY == 0:
                    centre = None
                else:
                    centre = centre + rng.normal(0, crop.scale / 2, 2)  # A proposed region is never quite centred.
            maps.append(self._token_map(image, centre, width, degrees, crop.is_mirrored(number)))
        return TokenMaps.of(maps, headings)

    def _token_map(
        self,
        image: np.ndarray,
        centre: np.ndarray | None,
        reference_width: float,
        degrees: float = 0.0,
        mirrored: bool = False,
    ) -> TokenMap:
        """Around `centre`, or with None, of the whole image."""
        assert self.coverage is not None
        side = self.backbone.token_side
        view, wanted = self.coverage.tokens_wanted(image.shape, centre, reference_width, side, degrees, mirrored)
        return TokenMap.of(self.backbone.tokens(view.render(image), wanted), view, wanted, side, self.token_steps)
