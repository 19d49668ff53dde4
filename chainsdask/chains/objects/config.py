"""Which features a chains model of whole objects takes from an image, and which boxes it reports."""

from dataclasses import dataclass, field

from chainsdask.chains.selection import Selection
from chainsdask.chains.view_features import Sampling


@dataclass(frozen=True)
class ObjectFeatureConfig:
    span: float
    """An object's size, the square root of its area, in units."""
    sizes: tuple[float, float]
    """The least and the most size to search for, in pixels."""
    context: int = 0
    """How many wider patches are added to the first."""
    colour: bool = False
    mirror: bool = True
    rotation: float = 0.0
    scale_step: float = 1.25
    """Between the pyramid's levels. Less fits each object's size better, and makes more levels."""
    overlap: float = 0.4
    """Of two boxes that share more of their union than this, one is suppressed."""
    clipped: bool = False
    """Whether boxes stop at the image's border."""
    selection: Selection = "near"
    sampling: Sampling = field(default_factory=Sampling)
    stride: int = 6
    """Between the bank's features, in a level's pixels."""
    search_stride: int = 9
    """Between those of a new frame. Closer ones cast more votes, and are more to describe and to search for."""
    margin: int = 9
    """How far a level reaches past the image, in its pixels, so that features at the border can be described."""
    least_coarse_logit: float = -0.5
    """The features beside a coarse one are described only above this. Lower misses fewer objects, and takes longer."""
    least_logit: float = 0.0
    """Likewise, for a feature to be searched for."""
    most_searched: int = 500
    """Of a tile's features, and as many again for each `features_per_quota` that it has. It bounds a crowd's cost."""
    features_per_quota: int = 9000
    neighbours: int = 12
    """Half as many as for parts: an object has far more features to vote for it."""

    @property
    def window(self) -> float:
        """An object's size in the pixels of its own level."""
        return self.span * self.sampling.unit
