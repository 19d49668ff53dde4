"""The interface of a feature extractor, which turns points of a picture into descriptors.

A new extractor is a subclass of `FeatureExtractor`, and a line in `core.catalogue.EXTRACTORS`. Models of parts and of
whole objects then train with it, store it, and detect with it.
"""

import abc
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from chainsdask.core.catalogue import EXTRACTORS
from chainsdask.core.errors import UsageError
from chainsdask.core.method import Weights
from chainsdask.core.settings import Change
from chainsdask.core.storable import Packed, Record
from chainsdask.features.lattice import Lattice
from chainsdask.features.token_maps import TokenMap
from chainsdask.features.views import View


class RenderedView(NamedTuple):
    """All that an extractor may draw on."""

    image: np.ndarray
    """The whole RGB frame."""
    view: View
    picture: np.ndarray
    """The view's RGB pixels, at the model's scale. In training they may be relit."""
    lattice: Lattice
    """The picture's gradients and colours."""
    context: int
    """How much of its surroundings a descriptor should take in, from 0 to 2. Training chooses it."""
    colour: bool
    """Whether a descriptor may use colour."""
    centre: np.ndarray | None = None
    """Where the subject is in the image, if that is known."""
    reference_width: float = 1.0
    token_map: TokenMap | None = None
    """In training, what a `CachedExtractor` has already made of this subject."""


class FeatureMap(NamedTuple):
    """An extractor's features of one view. Both functions take (n, 2) whole pixel positions in the view's picture."""

    describe: Callable[[np.ndarray], np.ndarray]
    """Gives (n, length) float32 descriptors of about unit length, with entries from -1 to 1. n may be 0."""
    covers: Callable[[np.ndarray], np.ndarray] | None = None
    """Gives (n,) whether each point can be described. None if all can."""


class FeatureExtractor(Record, abc.ABC):
    """A subclass is a frozen dataclass, whose fields are stored in the model."""

    dropout: ClassVar[float] = 0.0
    """The share of a descriptor's entries that the encoder's training should strike out."""

    @classmethod
    def check(cls, settings: Change) -> None:
        """Refuse wrong values of the user's settings, which may be text, before any frame is read."""

    @classmethod
    def create(cls, settings: Change, weights: Weights | None) -> Self:
        """For a new model. `weights` is None unless its entry in the catalogue names some."""
        return cls()

    @abc.abstractmethod
    def features(self, rendered: RenderedView) -> FeatureMap: ...


def extractor_class(name: str) -> type[FeatureExtractor]:
    if name not in EXTRACTORS:
        raise UsageError(f"this model needs the descriptor {name!r}, which this version of chainsdask does not have")
    return pkgutil.resolve_name(EXTRACTORS[name].location)


@dataclass(frozen=True)
class StoredExtractor(Record):
    """An extractor as models and tasks hold it: by its name in the catalogue, since a model names no code."""

    name: str
    state: Packed

    def load(self) -> FeatureExtractor:
        return self.state.unpack(extractor_class(self.name))
