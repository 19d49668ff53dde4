"""The settings that chains of parts and of whole objects share."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from chainsdask.chains.inference import Inference
from chainsdask.chains.selection import Selection
from chainsdask.core.settings import Degrees, Positive


@dataclass(frozen=True)
class TrainingBudget:
    views: int
    """Augmented views that the encoder learns from."""
    steps: int
    """Minibatches that its network is trained on."""
    rows: int
    """Features in the bank, if one or two views of everything labelled give fewer."""
    width: int = 128
    """Units in its network's first layer."""


@dataclass(frozen=True)
class ChainSettings:
    """What a user may fix. `InferenceParams`, `TrainingBudget` and the feature configs say what each means."""

    rotation: Degrees | None = None
    mirror: bool | None = None
    context: Annotated[int, Meta(ge=0, le=2)] | None = None
    selection: Selection | None = None
    descriptor_width: Positive | None = None
    bandwidth: Annotated[float, Meta(ge=0.02, le=4)] | None = None
    link_width: Positive | None = None
    gain: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    power: Annotated[float, Meta(gt=0, le=2)] | None = None
    length: Annotated[int, Meta(ge=1, le=4)] | None = None
    inference: Inference | None = None
    views: Annotated[int, Meta(ge=64)] | None = None
    steps: Annotated[int, Meta(ge=10)] | None = None
    rows: Annotated[int, Meta(ge=1000)] | None = None
    width: Annotated[int, Meta(ge=16, le=4096)] | None = None
