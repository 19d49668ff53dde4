"""What a model of several individuals has, besides its chains and its refiner."""

import dataclasses

import numpy as np

from chainsdask.core import boxes
from chainsdask.core.storable import Record
from chainsdask.networks.centroids.model import CentroidModel
from chainsdask.networks.refiner.alignment import Template

UNITS_A_LENGTH = 5
"""The chains' units. An individual's reference is one unit wide, and lies at its centre."""


@dataclasses.dataclass(frozen=True, eq=False)
class IndividualFinder(Record):
    centroids: CentroidModel
    crop: Template
    """What the chains see of an individual, turned and resized to lie as the labelled ones did."""
    threshold: float
    """The least `Proposal.presence` of one that is reported."""


def central_reference(crop: Template) -> np.ndarray:
    """The box that an individual's chains start from, in its crop."""
    return boxes.around(-crop.zoom * np.array(crop.corner), np.full(2, crop.zoom / UNITS_A_LENGTH))
