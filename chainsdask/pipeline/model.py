"""A trained model, opened for use."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.core.method import Detector, FollowingDetector, Scan
from chainsdask.core.records import no_guess
from chainsdask.io.brightness import as_rgb
from chainsdask.io.paths import StrPath
from chainsdask.io.tables import table_of
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.pipeline.methods import load_detector, load_finder
from chainsdask.store.headers import ModelHeader
from chainsdask.store.models import read_model, trained_header

if TYPE_CHECKING:
    import pandas as pd

    from chainsdask.chains.keypoints.explanation import FeatureGraph
    from chainsdask.chains.references.finder import Finder


class Model:
    """`names` are the parts or classes, `chosen` what training picked, and `validation` its held-out errors."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self.header, self.arrays, self.digest = read_model(self.path)
        self.method = self.header.method
        self.finds = self.header.finds
        self.names = self.header.names
        self.chosen = self.header.chosen
        self.validation = self.header.validation
        self.threshold = self.header.threshold
        self.failures: list[list[Any]] = [list(failure) for failure in self.header.failures]

    def __repr__(self) -> str:
        return f"<{self.method} model of {', '.join(self.names)} at {self.path}>"

    def __fspath__(self) -> str:
        return str(self.path)

    @functools.cached_property
    def detector(self) -> Detector:
        try:
            return load_detector(self.method, self.finds, self.arrays.detector)
        except ChainsdaskError as error:
            raise type(error)(f"{self.path}: {error}") from None

    @functools.cached_property
    def _finder(self) -> "Finder | None":
        return load_finder(self.arrays.finder, self.detector) if self.arrays.finder else None

    def references_in(self, image: np.ndarray, given: np.ndarray | None) -> np.ndarray | None:
        """The boxes that chains start from: those given, those that the model finds itself, or None if it uses none."""
        if given is None and self._finder:
            return self._finder.find(image, Scan())[0]
        return given

    def follower(self) -> Detector | None:
        """As `FollowingDetector` gives one."""
        return self.detector.follower() if isinstance(self.detector, FollowingDetector) else None

    def rows(
        self, image: np.ndarray, references: np.ndarray | None, scan: Scan, follower: Detector | None = None
    ) -> np.ndarray:
        """The `records.DETECTION` rows of one RGB image."""
        if references is None and self._finder:
            rows = self._finder.find(image, scan)[1]
        else:
            rows = (follower or self.detector).detect(image, references, scan)
        return no_guess(len(self.names)) if self.finds == "parts" and not len(rows) else rows

    def predict(self, image: ArrayLike, reference: ArrayLike | None = None) -> "pd.DataFrame":
        """Detect in one grey or RGB image, with no cluster. The columns are those of detections.csv from `instance` on.

        `reference` is a box (left, top, width, height), or several.
        """
        check_references(self.header, self.path, reference is not None)
        rows = call(self.rows, (as_rgb(np.asarray(image)), _reference_boxes(reference), Scan()))
        return table_of(rows, self.names)

    def graph(self, image: ArrayLike, reference: ArrayLike | None = None, individual: int = 0) -> "FeatureGraph":
        """S, A and D of a chains model of parts, for one image and the `instance` of `predict` that is `individual`."""
        from chainsdask.chains.individuals.detector import IndividualsDetector
        from chainsdask.chains.keypoints.detector import PartDetector
        from chainsdask.chains.keypoints.explanation import FeatureGraph

        detector = self.detector
        if not isinstance(detector, PartDetector):
            raise UsageError(f"{self.path}: only a chains or star model of parts has a feature graph")
        check_references(self.header, self.path, reference is not None)
        picture = as_rgb(np.asarray(image))
        if isinstance(detector, IndividualsDetector):
            found = detector.individuals(picture, Scan())
            _check_individual(individual, len(found))
            return FeatureGraph(detector, picture, None, detector.crop_at(found[individual].alignment))
        references = self.references_in(picture, _reference_boxes(reference))
        if references is not None and not len(references):
            raise UsageError("this image has no reference for chains to start from")
        _check_individual(individual, 1 if references is None else len(references))
        return FeatureGraph(detector, picture, None if references is None else references[individual])


def _check_individual(individual: int, count: int) -> None:
    if not count:
        raise UsageError("the model finds no individual in this image")
    if not 0 <= individual < count:
        raise UsageError(f"there is no individual {individual}: the model finds {count} in this image, counted from 0")


def check_references(model: ModelHeader, path: StrPath, given: bool) -> None:
    if given and model.reference is None:
        raise UsageError(f"{path}: it is trained with no reference, and cannot use one")
    if not given and model.reference == "boxes":
        raise UsageError(f"{path}: it is trained from reference boxes, so it needs them: give --reference BOXES")


def _reference_boxes(reference: ArrayLike | None) -> np.ndarray | None:
    if reference is None:
        return None
    boxes = np.asarray(reference, float)
    if boxes.size % 4 or not np.isfinite(boxes).all() or (boxes.reshape(-1, 4)[:, 2:] < 1).any():
        raise ValueError("a reference is (left, top, width, height), at least a pixel wide and high")
    return boxes.reshape(-1, 4)


def load_model(path: StrPath) -> Model:
    """Open a model. It holds only numbers and JSON, so one from anywhere is safe to open."""
    return Model(path)


def as_model(model: StrPath) -> Model:
    return model if isinstance(model, Model) else Model(model)


@dataclasses.dataclass(frozen=True)
class ModelHandle:
    """What a task carries in place of its model."""

    path: Path
    arrays: str
    """The name of its bundle, which changes with its content."""

    def open(self) -> Model:
        return _opened_once(self)

    def require_current(self) -> None:
        header = trained_header(self.path)
        if header is None or header.arrays != self.arrays:
            raise ChainsdaskError(
                f"{self.path}: it was trained again while this command was using it, and the results of two models "
                "must not mix. Detect with the new model into another --out"
            )


@functools.lru_cache(maxsize=2)
def _opened_once(handle: ModelHandle) -> Model:
    try:
        return Model(handle.path)
    finally:  # Afterwards, since it may be replaced while it is read.
        handle.require_current()
