"""A trained chains model of parts."""

from dataclasses import dataclass

from chainsdask.chains.encoder import Encoder
from chainsdask.chains.feature_bank import FeatureBank
from chainsdask.chains.individuals.finder import IndividualFinder
from chainsdask.chains.keypoints.cues import Scorer
from chainsdask.chains.keypoints.features import KeypointFeaturizer
from chainsdask.chains.keypoints.limbs import LimbClassifier
from chainsdask.chains.keypoints.proposer import RegionProposer
from chainsdask.chains.keypoints.springs import Springs
from chainsdask.chains.params import InferenceParams
from chainsdask.core.storable import Record
from chainsdask.networks.refiner.model import RefinerModel


@dataclass(frozen=True, eq=False)
class KeypointModel(Record):
    featurizer: KeypointFeaturizer
    proposer: RegionProposer | None
    encoder: Encoder
    bank: FeatureBank
    params: InferenceParams
    springs: Springs
    limbs: LimbClassifier | None
    scorer: Scorer
    tolerance: float
    """The error that scores speak of: in reference widths, or in pixels if there is no reference."""
    refiner: RefinerModel | None
    finder: IndividualFinder | None
    """If it finds several individuals by itself. `IndividualsDetector` then detects with it."""
