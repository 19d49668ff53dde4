"""The methods and the feature extractors, by name, with what each can do. Nothing here imports them."""

from typing import Literal, NamedTuple

Finds = Literal["parts", "objects"]

FACE = "face"
"""The reference that an off-the-shelf detector finds."""
SIFT = "sift"
NETWORK = "network"
PAPER = "paper"
QUICK, NORMAL, THOROUGH = EFFORTS = ("quick", "normal", "thorough")


class MethodEntry(NamedTuple):
    """`pipeline.methods.method_for` gives the method itself."""

    finds: tuple[Finds, ...]
    presets: tuple[str, ...] = ()
    takes_extractors: bool = False
    """Whether --descriptor chooses its features."""
    has_efforts: bool = False
    """Whether --effort applies to its models of parts."""


METHODS = {
    "chains": MethodEntry(("parts", "objects"), (PAPER,), takes_extractors=True, has_efforts=True),
    "star": MethodEntry(("parts", "objects"), (PAPER,), takes_extractors=True, has_efforts=True),
    "tree": MethodEntry(("parts",)),
    "hog": MethodEntry(("objects",)),
    "dpm": MethodEntry(("objects",)),
}


class ExtractorEntry(NamedTuple):
    location: str
    """MODULE:CLASS, of a `features.extractor.FeatureExtractor`."""
    joined_with: tuple[str, ...] = ()
    """The extractors whose descriptors follow its own."""
    settings: tuple[str, ...] = ()
    """The names of the user's settings that are for it."""
    weights: str | None = None
    """The pretrained weights that it needs, unless the setting `backbone` names others."""
    parts_only_because: str | None = None
    """Why it is refused for whole objects, if it is."""


EXTRACTORS = {
    SIFT: ExtractorEntry("chainsdask.features.sift_extractor:SiftExtractor"),
    NETWORK: ExtractorEntry(
        "chainsdask.networks.dinov2_extractor:Dinov2Extractor",
        joined_with=(SIFT,),
        settings=("backbone", "tokens"),
        weights="facebook/dinov2-small",
        parts_only_because="the backbone would have to see every frame whole at every size, which takes too long",
    ),
}
"""The choices of --descriptor."""
