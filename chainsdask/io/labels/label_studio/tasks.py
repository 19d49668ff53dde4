"""The parts of Label Studio's export that are read."""

from typing import Annotated, Any

import msgspec

from chainsdask.io.labels.documents import Number


class Keyframe(msgspec.Struct):
    frame: Annotated[int, msgspec.Meta(ge=0, lt=10**9)]
    x: Number
    y: Number
    width: Number
    height: Number
    rotation: Number = 0
    enabled: bool = True
    """Whether the object stays in view after this frame."""


class Value(msgspec.Struct, rename="camel"):
    x: Number | None = None
    y: Number | None = None
    width: Number | None = None
    height: Number | None = None
    radius_x: Number | None = None
    radius_y: Number | None = None
    rotation: Number = 0
    points: list[tuple[Number, Number]] | None = None
    sequence: list[Keyframe] | None = None
    frames_count: Number | None = None
    labels: list[str] = []
    keypointlabels: list[str] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    ellipselabels: list[str] = []
    brushlabels: list[str] = []

    @property
    def name(self) -> str:
        names = self.keypointlabels + self.rectanglelabels + self.polygonlabels + self.ellipselabels + self.brushlabels
        return next(iter(names + self.labels), "")


class Result(msgspec.Struct):
    """A region, or something said about one, such as its label or its relation to another."""

    type: str = ""
    id: str | None = None
    value: Value = msgspec.field(default_factory=Value)
    original_width: Number | None = None
    original_height: Number | None = None
    parent: str | None = msgspec.field(default=None, name="parentID")
    from_id: str | None = None
    to_id: str | None = None


class Annotation(msgspec.Struct):
    result: list[Result] = []
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[Annotation] = []
    completions: list[Annotation] = []
    """What early versions call annotations."""
    predictions: list[Any] = []

    @property
    def finished(self) -> list[Annotation]:
        return [annotation for annotation in self.annotations + self.completions if not annotation.was_cancelled]
