"""A trained model, opened for use."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.core.method import Detector, Scan, within
from chainsdask.core.records import no_guess
from chainsdask.core.storable import Packed
from chainsdask.io.images import as_rgb
from chainsdask.io.paths import StrPath
from chainsdask.io.tables import table_of
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.pipeline.methods import load_detector, load_finder
from chainsdask.store import format1_chains, format1_pictorial
from chainsdask.store.models import read_model

if TYPE_CHECKING:
    import pandas as pd

    from chainsdask.chains.keypoints.explanation import FeatureGraph


class Model:
    """`names` are the parts or classes, `chosen` what training picked, and `validation` its held-out errors."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self.header, self.arrays = read_model(self.path)
        self.method: str = self.header["method"]
        self.finds: str = self.header["finds"]
        self.names: list[str] = self.header["names"]
        self.chosen: dict[str, Any] = self.header["chosen"]
        self.validation: dict[str, Any] = self.header["validation"]
        self.threshold: float = self.header["threshold"]
        self.failures: list[list[Any]] = self.header["failures"]

    def __repr__(self) -> str:
        return f"<{self.method} model of {', '.join(self.names)} at {self.path}>"

    @functools.cached_property
    def detector(self) -> Detector:
        return load_detector(self.method, self.header["finds"], self._packed("detector"))

    @functools.cached_property
    def _finder(self) -> Any:
        return load_finder(self._packed("finder"), self.detector)

    def _packed(self, name: str) -> Packed:
        fields = within(self.arrays, name)
        if self.header["format"] == 1:
            if name == "finder":
                return Packed(format1_chains.finder(fields))
            old = format1_chains if self.method in ("chains", "star") else format1_pictorial
            return Packed(old.detector(fields, self.header))
        return Packed(fields)

    def check_references(self, given: bool) -> None:
        if given and self.header["reference"] is None:
            raise UsageError(f"{self.path}: it was trained with no reference, and cannot use one")
        if not given and self.header["reference"] == "boxes":
            raise UsageError(
                f"{self.path}: it was trained from reference boxes, so it needs them: give --reference BOXES"
            )

    def references_in(self, image: np.ndarray, given: np.ndarray | None) -> np.ndarray | None:
        """The boxes that chains start from: those given, those that the model finds itself, or None if it uses none."""
        return self._finder.find(image, Scan())[0] if given is None and self.header["reference"] else given

    def rows(self, image: np.ndarray, references: np.ndarray | None, scan: Scan) -> np.ndarray:
        """The `records.DETECTION` rows of one RGB image."""
        if references is None and self.header["reference"]:
            rows = self._finder.find(image, scan)[1]
        else:
            rows = self.detector.detect(image, references, scan)
        return rows if len(rows) or self.finds != "parts" else no_guess(len(self.names))

    def predict(self, image: ArrayLike, reference: ArrayLike | None = None) -> "pd.DataFrame":
        """Detect in one grey or RGB image, with no cluster. The columns are those of detections.csv from `instance` on.

        `reference` is a box (left, top, width, height), or several.
        """
        self.check_references(reference is not None)
        rows = call(self.rows, (as_rgb(np.asarray(image)), reference_boxes(reference), Scan()))
        return table_of(rows, self.names)

    def graph(self, image: ArrayLike, reference: ArrayLike | None = None) -> "FeatureGraph":
        """S, A and D of a chains model of parts, for one image and its first reference."""
        from chainsdask.chains.keypoints.detector import PartDetector
        from chainsdask.chains.keypoints.explanation import FeatureGraph

        if not isinstance(self.detector, PartDetector):
            raise UsageError(f"{self.path}: only a chains or star model of parts has a feature graph")
        self.check_references(reference is not None)
        picture = as_rgb(np.asarray(image))
        references = self.references_in(picture, reference_boxes(reference))
        if references is not None and not len(references):
            raise UsageError("this image has no reference for chains to start from")
        return FeatureGraph(self.detector, picture, None if references is None else references[0])


def reference_boxes(reference: ArrayLike | None) -> np.ndarray | None:
    if reference is None:
        return None
    boxes = np.asarray(reference, float)
    if boxes.size % 4 or not np.isfinite(boxes).all() or (boxes.reshape(-1, 4)[:, 2:] < 1).any():
        raise ValueError("a reference is (left, top, width, height), at least a pixel wide and high")
    return boxes.reshape(-1, 4)


def load_model(path: StrPath) -> Model:
    """Open a model. It holds only numbers and JSON, so one from anywhere is safe to open."""
    return Model(path)


@functools.lru_cache(maxsize=2)
def opened_once(path: Path, digest: str) -> Model:
    """The model for a worker's tasks."""
    model = Model(path)
    if model.arrays.digest != digest:
        raise ChainsdaskError(f"{path}: the model was replaced while it was in use")
    return model
