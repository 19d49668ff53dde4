"""What a method must provide, and what the pipeline provides to it.

A method is a module with three functions:

    check(lesson: Lesson) -> None          refuses wrong settings, before any frame is read
    train(lesson: Lesson, workshop: Workshop) -> Trained
    load(arrays: Bundle) -> Detector

It sees images and arrays, and never Dask, Zarr or a file.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from chainsdask.records import Instance

Bundle = Mapping[str, Any]
"""Named values, each an array or something that JSON can hold."""

Jobs = Sequence[tuple[Any, ...]]

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Stacked:
    """The array `key` of several bundles, end to end. It is stored piece by piece, never whole in memory."""

    bundles: Sequence[Bundle]
    key: str

    def __iter__(self) -> Iterator[np.ndarray]:
        return (bundle[self.key] for bundle in self.bundles)

    def whole(self) -> np.ndarray:
        return np.concatenate(list(self)) if len(self.bundles) > 1 else self.bundles[0][self.key]


@dataclass(frozen=True, eq=False)
class Example:
    """A labelled frame. `read()` gives its RGB pixels; frames that may be near duplicates share a `run`."""

    read: Callable[[], np.ndarray]
    shape: tuple[int, int]
    instances: Sequence[Instance]
    run: int = 0
    references: np.ndarray | None = None
    """(n, 4) boxes that chains start from."""


@dataclass(frozen=True)
class Lesson:
    """All that a method learns from. `parts` is empty when the labels are boxes."""

    examples: Sequence[Example]
    parts: Sequence[str]
    classes: Sequence[str]
    method: str = "chains"
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    backbone: Callable[[], Bundle] | None = None
    """Gives the arrays of a pretrained `Backbone`, whose features are to join the descriptors."""
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """The `plan` of a model that was trained in the same way on most of these frames."""


@dataclass(frozen=True)
class Trained:
    """A method's product: what it detects with, what it chose, and how it did on held-out frames."""

    arrays: Bundle
    chosen: Mapping[str, Any]
    validation: Mapping[str, Any]
    threshold: float = 0.5
    """The suggested least score of a detection worth keeping."""
    plan: Mapping[str, Any] = field(default_factory=dict)
    """What a later training with a few more frames needs, to make the same features and so reuse them."""


@dataclass(frozen=True)
class Scan:
    """How densely a detector searches, and how much it reports. None leaves a choice to the model."""

    scale_step: float | None = None
    stride: int | None = None
    sizes: tuple[float, float] | None = None
    part_boxes: bool = False
    candidates: int = 1
    """The most rows for each part: its own choice, and then the runners-up."""


class Detector(Protocol):
    def detect(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        """The `records.DETECTION` rows of one RGB image."""


class Workshop(Protocol):
    """Runs a method's tasks in parallel, and keeps their results so that interrupted training resumes."""

    def map(self, stage: str, task: Callable[..., Bundle], jobs: Jobs, keep: bool = False) -> list[Bundle]:
        """`task(*job)` for each job, in order. A task's result must depend on its arguments alone.

        With `keep`, the results outlast the training, for the next one to reuse.
        """

    def say(self, message: str) -> None:
        """Tell the user."""


def within(bundle: Bundle, prefix: str) -> dict[str, Any]:
    """The values that `under` filed under `prefix`."""
    return {key.removeprefix(f"{prefix}."): bundle[key] for key in bundle if key.startswith(f"{prefix}.")}


def under(prefix: str, bundle: Bundle) -> dict[str, Any]:
    """The bundle's values, filed under `prefix`. A stored array is referred to, so that it is not sent with a task."""
    stored = not isinstance(bundle, dict)
    return {
        f"{prefix}.{key}": Stacked([bundle], key) if stored and isinstance(value, np.ndarray) else value
        for key, value in bundle.items()
    }


def batches(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def evenly(items: Sequence[_Item], most: int) -> list[_Item]:
    """At most `most` items, spread over the sequence."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def split_runs(examples: Sequence[Any], every: int = 4) -> tuple[list[Any], list[Any]]:
    """The examples to fit on, and those to validate on: one `run` of frames in `every`."""
    runs = sorted({example.run for example in examples})
    held = set(runs[min(every // 2, len(runs) - 1) :: every])
    return [e for e in examples if e.run not in held], [e for e in examples if e.run in held]


def gathered(bundle: Bundle) -> dict[str, Any]:
    """The bundle with its stacked arrays joined in memory."""
    return {key: value.whole() if isinstance(value, Stacked) else value for key, value in bundle.items()}


class Bench:
    """A workshop that runs each task at once and keeps results in memory: for small jobs within a task."""

    def map(self, stage: str, task: Callable[..., Bundle], jobs: Jobs, keep: bool = False) -> list[Bundle]:
        return [gathered(task(*job)) for job in jobs]

    def say(self, message: str) -> None:
        pass
