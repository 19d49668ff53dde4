"""A trained refiner, and its scored answers."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.networks.refiner.alignment import Pose, Template
from chainsdask.networks.refiner.blending import Blend, Consensus, alone, combined
from chainsdask.networks.refiner.ensemble import Ensemble
from chainsdask.networks.refiner.sighting import Sighting
from chainsdask.networks.unet.architecture import Network
from chainsdask.training.calibration import logistic, probabilities

# A part that the networks give less than this chance of being in view has its score cut in proportion. Held-out frames
# have too few covered parts and empty scenes for a fitted curve to be trusted with those.
_IN_VIEW = 0.5
# Of each cue, in a curve that has not been fitted.
_USUAL_SLOPE = 0.3
_BLENDED_CUES = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Scoring(Record):
    """What held-out subjects decide."""

    blend: Blend
    curve: np.ndarray
    """From the cues of a blended answer to its scores."""
    own_curve: np.ndarray | None
    """The same for the networks' own answer. None if that may never stand alone."""

    @classmethod
    def unfitted(cls, parts: int, blend: Blend) -> "Scoring":
        """With scores that rank poses but are no probabilities."""
        return cls(blend, np.tile([*np.full(_BLENDED_CUES, _USUAL_SLOPE), 0], (parts, 1)), None)


@dataclasses.dataclass(frozen=True, eq=False)
class RefinerModel(Record):
    template: Template
    networks: tuple[Network, ...]
    """The first settles the crop, and the others then look at it."""
    scoring: Scoring


class Refiner:
    def __init__(self, model: RefinerModel) -> None:
        """The model must be in memory."""
        self.model = model
        self.ensemble = Ensemble(model.networks, model.template)

    def sightings(self, image: np.ndarray, rough: Pose) -> list[Sighting]:
        """The rough pose must have some finite point."""
        return self.ensemble.sightings(image, self.model.template.fit(*rough))

    @property
    def stands_alone(self) -> bool:
        """Whether it can answer without the first stage."""
        return self.model.scoring.own_curve is not None

    def is_decisive(self, sightings: Sequence[Sighting]) -> bool:
        """Whether the networks leave the first stage nothing to decide."""
        return self.stands_alone and not Consensus.of(sightings, self.model.scoring.blend).is_in_doubt.any()

    def answer(self, rough: Pose | None, sightings: Sequence[Sighting]) -> Pose:
        """It may be given no `rough` pose from the first stage if it `stands_alone`."""
        scoring = self.model.scoring
        if rough is None:
            assert scoring.own_curve is not None
            answer, curve = alone(sightings, scoring.blend), scoring.own_curve
        else:
            answer, curve = combined(rough, sightings, scoring.blend), scoring.curve
        in_view = logistic(np.array([one.seen_logits for one in sightings]).max(0))
        scores = probabilities(answer.cues, np.arange(len(answer.points)), curve)
        return Pose(answer.points, scores * np.minimum(in_view / _IN_VIEW, 1))
