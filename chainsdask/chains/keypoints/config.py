"""Which features a chains model of parts takes from an image."""

from dataclasses import dataclass, field

from chainsdask.chains.selection import Selection
from chainsdask.chains.view_features import Sampling
from chainsdask.features.lattice import UNIT
from chainsdask.training.crops import CropConfig


@dataclass(frozen=True)
class KeypointFeatureConfig(CropConfig):
    context: int = 0
    """How many wider patches are added to the first."""
    colour: bool = True
    selection: Selection = "near"
    sampling: Sampling = field(default_factory=Sampling)
    spacing: float = UNIT / 4
    """Between features, in the view's pixels. Closer ones place parts more exactly, and are more to describe."""
    most_image_spacing: float | None = None
    """A limit on that, in the image's pixels."""
    margin: int = 6
    """How far a view reaches past what it must show, in its pixels, so that features there can be described."""
    position_weight: float = 0.15
    """With a reference, a descriptor ends in the feature's position times this. More trusts the training poses more."""
    searched_per_part: int = 32
    """Only the features of highest logit are searched for. More cast more votes, and search takes most of the time."""
    searched_on_body: int = 64
    neighbours: int = 25
    """For each of those. More smooth the votes, and take longer to find."""

    @property
    def referenced(self) -> bool:
        return self.radius is not None

    @property
    def body_features(self) -> int:
        """Twice as many with a reference: chains from it need unbroken rows of features along the limbs."""
        return 2 * self.searched_on_body if self.referenced else self.searched_on_body

    def searched_features(self, parts: int) -> int:
        """About how many features of a view are searched for, given that some are among the best for several logits."""
        return (self.searched_per_part * parts + self.body_features) * 2 // 3
