"""The settings that a user may fix of a chains model of parts."""

import dataclasses
from typing import Annotated

import msgspec

from chainsdask.chains.extractors import method_settings
from chainsdask.chains.presets import PRESETS
from chainsdask.chains.settings import ChainSettings
from chainsdask.core.errors import UsageError
from chainsdask.core.method import TrainingSet
from chainsdask.core.settings import Change, Fraction, Positive, given_settings
from chainsdask.training.crops import CropSettings, fixed_crop


@dataclasses.dataclass(frozen=True)
class Settings(CropSettings, ChainSettings):
    reach: Positive | None = None
    source_width: Positive | None = None
    leak: Fraction | None = None
    scout: bool = True
    """Whether a region proposer may be used."""
    stiffness: Annotated[float, msgspec.Meta(ge=0)] | None = None
    limb_weight: Annotated[float, msgspec.Meta(ge=0)] | None = None
    candidates: Annotated[int, msgspec.Meta(ge=1, le=32)] | None = None
    settle: bool | None = None
    refine: bool | None = None
    crops: Annotated[int, msgspec.Meta(ge=100)] | None = None
    tiles: Annotated[int, msgspec.Meta(ge=100)] | None = None


def check(training_set: TrainingSet) -> Change:
    """The user's settings."""
    given = given_settings(Settings, method_settings(training_set))
    if given.get("limb_weight") and not PRESETS[training_set.preset].has_limbs:
        raise UsageError(f"--preset {training_set.preset} has no limbs, so limb_weight can only be 0")
    if given.get("refine") and not PRESETS[training_set.preset].has_refiner:
        raise UsageError(f"--preset {training_set.preset} has no refiner, so refine can only be no")
    return fixed_crop(given, training_set)
