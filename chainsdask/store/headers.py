"""What the root of a model or a run says about it."""

from typing import Any, Literal, NamedTuple

import msgspec

from chainsdask.core.method import Finds
from chainsdask.core.survey import Survey

ReferenceKind = Literal["boxes", "found"]
LINKING = "linking"
"""The key of a run's identity that says whether its videos are linked."""


class TrainedFrame(NamedTuple):
    """A frame that a model learned from, and how to know it again elsewhere."""

    source: str
    number: int
    content: str
    """Shared by copies of its file."""
    picture: str = ""
    """Shared by frames with the very same pixels. Empty if unknown."""
    thumbnail: str = ""
    """Near to that of any frame that shows the same."""


class ModelHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The fields that have no default are known before training, so a job's later steps can be checked against them."""

    method: str
    finds: Finds
    names: list[str]
    reference: ReferenceKind | None
    """Whether chains start from boxes that the user gives, from ones that the model finds, or from none."""
    several: bool
    """Whether the labels had several individuals in a frame."""
    settings: dict[str, Any]
    preset: str | None = None
    descriptor: str = "sift"
    effort: str = "normal"
    skeleton: list[tuple[str, str]] = []
    individuals: list[str] = []
    chosen: dict[str, Any] = {}
    validation: dict[str, Any] = {}
    survey: Survey | None = None
    threshold: float = 0.5
    labels: list[str] = []
    trained_on: list[TrainedFrame] = []
    held_out: list[tuple[str, int]] = []
    skipped_rows: int = 0
    failures: list[tuple[str, int, str]] = []
    identity: str = ""
    """A digest of all that decides the model: pictures, labels, settings and code."""
    way: str = ""
    """The same without the pictures and labels."""
    plan: dict[str, Any] = {}
    """What the method needs to reuse its features when it is trained in the same way again."""
    arrays: str = ""
    """The name of the bundle that it detects with."""
    home: str = ""
    """Where the model was when these paths were true."""


class RunHeader(msgspec.Struct, frozen=True, kw_only=True):
    identity: dict[str, Any]
    """The options that decide the results, each under the words that name it in a refusal to mix them."""
    finds: Literal["parts", "objects", "tracks"]
    names: list[str]
    threshold: float
    model: ModelHeader | None = None
    """None for the tracker, which has no model."""
    model_path: str | None = None
    reference: str | None = None
    inputs: list[str] = []
    """The label files and lists that were given as inputs."""
    individuals: list[str] = []
    """The name of each `instance` of a linked video, from 0. Empty if they have only their numbers."""

    @property
    def follows_videos(self) -> bool:
        """Whether `instance` is an identity in a video, and not just a rank within each frame."""
        return self.finds == "tracks" or bool(self.identity[LINKING])

    @property
    def subject_names(self) -> list[str]:
        """The `names` of parts or classes, without those of objects' part boxes."""
        return self.model.names if self.model else self.names
