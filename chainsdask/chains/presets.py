"""How the default model is trained, and how --preset paper differs from it."""

import dataclasses

from chainsdask.chains.view_features import Sampling
from chainsdask.core.catalogue import PAPER
from chainsdask.core.settings import Change
from chainsdask.features.lattice import UNIT


@dataclasses.dataclass(frozen=True)
class Preset:
    """The defaults are those of a model with no preset."""

    learns_embedding: bool = True
    """Otherwise the encoder has no network: vectors are principal components, and no feature is passed over."""
    relights: bool = True
    """Whether the encoder's samples are seen under random light."""
    tunes_features: bool = True
    """Whether training chooses the context and the augmentations, rather than going by the labels alone."""

    # For parts.
    part_settings: Change = dataclasses.field(default_factory=dict)
    """Fields of `KeypointFeatureConfig` and `InferenceParams` that validation may not change. A user's come first."""
    upright_settings: Change = dataclasses.field(default_factory=dict)
    """Likewise, for subjects that keep one way up."""
    view_thinning: int = 1
    """The encoder learns from this many times fewer views than the budget has."""
    augments_samples: bool = True
    """Whether it sees each subject more than once."""
    degrees_per_bank_view: float | None = None
    """The bank has a view of each subject for so many degrees of rotation. With None, as many as the budget allows."""
    most_held_out: int = 160
    """More subjects choose the parameters more surely, and every trial goes through them all."""
    proposes_regions: bool = True
    has_limbs: bool = True
    has_refiner: bool = True
    always_links: bool = False
    """Otherwise feature links are used only if they help on held-out frames."""

    # For whole objects.
    object_settings: Change = dataclasses.field(default_factory=dict)
    """Fields of `ObjectFeatureConfig`."""
    patch_pixels: float | None = None
    """The side of a patch on an object of the median size. With None, objects are of a fixed number of patches."""
    most_features_per_object: int | None = 64
    """In the bank, from one view. Fewer leave room for more views."""
    background_multiple: int = 1
    """The bank's background features, in halves of the budget's rows."""
    object_links: tuple[Change, ...] = ({"gain": 0.0}, {"gain": 10.0, "power": 0.25})
    """Those to try. The first stands unless another is better."""


PRESETS: dict[str | None, Preset] = {
    None: Preset(),
    PAPER: Preset(
        learns_embedding=False,
        relights=False,
        tunes_features=False,
        part_settings={
            "colour": False,
            "sampling": Sampling(step=1),
            "spacing": 0.2 * UNIT,
            "most_image_spacing": 4.0,
            "size_jitter": 0.0,
            "selection": "ratio",
            "inference": "entrywise",
            "power": 1.0,
            "stiffness": 0.0,
            "limb_weight": 0.0,
        },
        upright_settings={"rotation": 0.0, "mirror": None},
        view_thinning=8,
        augments_samples=False,
        degrees_per_bank_view=20,
        most_held_out=32,
        proposes_regions=False,
        has_limbs=False,
        has_refiner=False,
        always_links=True,
        object_settings={"selection": "ratio"},
        patch_pixels=20,
        most_features_per_object=None,
        background_multiple=3,
        object_links=({"gain": 1.0}, {"gain": 10.0}),
    ),
}
