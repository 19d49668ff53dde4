"""What a method must provide, and what the pipeline provides to it.

A method is a module that fits `Method`. It sees images and arrays, and never Dask, Zarr or a file.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, TypeVarTuple, runtime_checkable

import numpy as np

from chainsdask.core import poses
from chainsdask.core.catalogue import NORMAL, SIFT, Finds
from chainsdask.core.labels import Instance
from chainsdask.core.storable import Packed, Record, in_memory
from chainsdask.core.survey import Survey

Result = TypeVar("Result", bound=Record)
Arguments = TypeVarTuple("Arguments")


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled frame. `read()` gives its RGB pixels; frames that may be near duplicates share a `group`."""

    read: Callable[[], np.ndarray]
    shape: tuple[int, int]
    instances: Sequence[Instance]
    group: int = 0
    references: np.ndarray | None = None
    """(n, 4) boxes that chains start from."""


class Weights(Protocol):
    """A pretrained network's weights, which travel to a worker unread. Their `str` says where they are."""

    def read(self) -> Mapping[str, np.ndarray]:
        """The arrays, under their published names."""


@dataclass(frozen=True)
class TrainingSet:
    """All that a method learns from. `parts` is empty when the labels are boxes."""

    examples: Sequence[Example]
    parts: Sequence[str]
    classes: Sequence[str]
    method: str = "chains"
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    descriptor: str = SIFT
    """The name of a feature extractor in the catalogue."""
    backbone: Weights | None = None
    """Pretrained weights, if that extractor needs them."""
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """The `plan` of a model that was trained in the same way on most of these frames."""
    mirror_order: tuple[int, ...] | None = None
    """Which part each becomes in a mirror, as the label files or the parts' names have it. None if that is unclear."""
    effort: str = NORMAL

    @property
    def finds(self) -> Finds:
        return "parts" if self.parts else "objects"

    @property
    def has_several(self) -> bool:
        """Whether some frame has the poses of several individuals."""
        return any(len(poses.posed(example.instances)) > 1 for example in self.examples)

    @property
    def needs_anchor(self) -> bool:
        """Whether individuals must be told apart, with no reference boxes to do that by."""
        return bool(self.parts) and self.has_several and self.examples[0].references is None


@dataclass(frozen=True)
class Trained:
    """A method's product: what it detects with, what it chose, and how it did on held-out frames."""

    model: Packed
    chosen: Mapping[str, Any]
    validation: Mapping[str, Any]
    threshold: float = 0.5
    """The suggested least score of a detection worth keeping."""
    plan: Mapping[str, Any] = field(default_factory=dict)
    """What a later training with a few more frames needs, to make the same features and so reuse them."""
    survey: Survey | None = None
    """What the labelled poses cover, if it finds parts."""


@dataclass(frozen=True)
class Scan:
    """How densely a detector searches, and how much it reports. None leaves a choice to the model."""

    scale_step: float | None = None
    stride: int | None = None
    sizes: tuple[float, float] | None = None
    part_boxes: bool = False
    candidates: int = 1
    """The most rows for each part: its own choice, and then the runners-up."""
    individuals: int | None = None
    """How many there are, if that is known. Fainter poses are then reported too, to make up the number."""


class Detector(Protocol):
    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        """The `records.DETECTION` rows of one RGB image."""


@runtime_checkable
class FollowingDetector(Protocol):
    def follower(self) -> Detector | None:
        """A new detector for a stretch of a video's frames in order, which saves work by remembering the last one.

        It is given no references. None if this model cannot follow.
        """


class TaskRunner(Protocol):
    """Runs a method's tasks in parallel, and keeps their results so that interrupted training resumes."""

    def map(
        self, stage: str, task: Callable[[*Arguments], Result], jobs: Sequence[tuple[*Arguments]], keep: bool = False
    ) -> list[Result]:
        """`task(*job)` for each job, in order. A task's result must depend on its arguments alone.

        With `keep`, the results outlast the training, for the next one to reuse.
        """

    def say(self, message: str) -> None:
        """Tell the user."""

    def expect(self, seconds: float) -> None:
        """Say that the rest of training usually takes so long on two cores. The runner allows for its own pace."""

    def compile_meanwhile(self, task: Callable[..., Record]) -> None:
        """Say that a task which is `slow_to_compile` will be needed, so that its compiling can start now."""


class Method(Protocol):
    def check(self, training_set: TrainingSet) -> object:
        """Refuse wrong settings, before any frame is read."""

    def train(self, training_set: TrainingSet, runner: TaskRunner) -> Trained: ...

    def load(self, model: Packed) -> Detector: ...


class InlineRunner:
    """A runner that runs each task at once and keeps results in memory: for small jobs within a task."""

    def map(
        self, stage: str, task: Callable[[*Arguments], Result], jobs: Sequence[tuple[*Arguments]], keep: bool = False
    ) -> list[Result]:
        return [in_memory(task(*job)) for job in jobs]

    def say(self, message: str) -> None:
        pass

    def expect(self, seconds: float) -> None:
        pass

    def compile_meanwhile(self, task: Callable[..., Record]) -> None:
        pass
