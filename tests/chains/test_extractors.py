"""A new feature extractor is a class and a line in the catalogue."""

import dataclasses
import subprocess
import sys

import cv2
import numpy as np
import pytest

from chainsdask.core import boxes
from chainsdask.core.catalogue import EXTRACTORS, METHODS, ExtractorEntry
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.method import Example, InlineRunner, Scan
from chainsdask.core.records import Frame, boxes_of, points_of
from chainsdask.core.storable import Packed
from chainsdask.features.extractor import FeatureExtractor, FeatureMap
from chainsdask.pipeline.methods import fit, load_detector, method_for, training_set_for
from chainsdask.store.bundles import write_bundle
from chainsdask.training import synthetic
from tests.support import SMALL_OBJECTS, SMALL_PARTS


@dataclasses.dataclass(frozen=True, eq=False)
class PatchExtractor(FeatureExtractor):
    """The contrast of a grid of pixels."""

    offsets: np.ndarray

    @classmethod
    def create(cls, settings, weights):
        side = int(settings["patch_side"])
        return cls((np.indices((side, side)).reshape(2, -1).T - side // 2) * 4)

    def features(self, rendered):
        grey = cv2.blur(cv2.cvtColor(rendered.picture, cv2.COLOR_RGB2GRAY), (4, 4)).astype(np.float32)

        def describe(points):
            x, y = np.moveaxis((points[:, None] + self.offsets).clip(0, np.array(grey.shape[::-1]) - 1), -1, 0)
            patches = grey[y, x] - grey[y, x].mean(1, keepdims=True)
            return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 50)

        return FeatureMap(describe)


@pytest.fixture
def patches(monkeypatch):
    monkeypatch.setitem(sys.modules, "patches", type(sys)("patches"))
    sys.modules["patches"].PatchExtractor = PatchExtractor
    monkeypatch.setitem(EXTRACTORS, "patches", ExtractorEntry("patches:PatchExtractor", settings=("patch_side",)))


def trained_with_patches(images, instances, labels, settings, folder):
    """The detector, after its model has been stored and read again."""
    labels.frames[Frame("first")] = instances[0]
    training_set = training_set_for(labels, "drawn", "star", None, "patches", settings)
    examples = [
        Example(image.copy, image.shape[:2], found, n) for n, (image, found) in enumerate(zip(images, instances))
    ]
    fitted = fit(dataclasses.replace(training_set, examples=examples), None, InlineRunner())
    return load_detector(
        "star", training_set.finds, Packed(write_bundle(folder / "model", fitted.trained.model.fields))
    )


def parts_trained_with_patches(rng, side, folder):
    scenes = [synthetic.people(rng, decoys=0) for _ in range(24)]
    instances = [[Instance(points=scene.poses[0])] for scene in scenes]
    settings = SMALL_PARTS | {"scale": 24, "rows": 6000, "patch_side": side}
    labels = Labels(parts=["head", "hand"])
    return trained_with_patches([scene.image for scene in scenes], instances, labels, settings, folder)


def test_a_new_extractor_finds_parts(patches, rng, tmp_path):
    detector = parts_trained_with_patches(rng, 9, tmp_path)
    assert detector.model.encoder.mean.shape == (81,)
    for scene in (synthetic.people(rng, decoys=0) for _ in range(5)):
        np.testing.assert_allclose(points_of(detector.detect(scene.image, None, Scan())), scene.poses[0], atol=6)


def test_a_new_extractor_finds_whole_objects(patches, rng, tmp_path):
    scenes = [synthetic.objects(rng) for _ in range(30)]
    instances = [
        [Instance(synthetic.KINDS[kind], tuple(box)) for kind, box in zip(scene.kinds, scene.boxes)] for scene in scenes
    ]
    labels = Labels(classes=list(synthetic.KINDS))
    settings = SMALL_OBJECTS | {"patch_side": 11}
    detector = trained_with_patches([scene.image for scene in scenes], instances, labels, settings, tmp_path)
    assert detector.model.encoder.mean.shape == (121,)
    overlaps = []
    for scene in (synthetic.objects(rng) for _ in range(8)):
        best = detector.detect(scene.image, None, Scan())[: len(scene.boxes)]
        overlaps += boxes.overlaps(scene.boxes, boxes_of(best)).max(1).tolist()
    assert np.mean(np.array(overlaps) > 0.5) >= 0.7


def test_a_descriptor_too_short_for_the_index_is_refused(patches, rng, tmp_path):
    with pytest.raises(ValueError, match="at least 32 entries, and these have 25"):
        parts_trained_with_patches(rng, 5, tmp_path)


@pytest.mark.parametrize(
    ("method", "preset", "descriptor", "settings", "message"),
    [
        ("chains", None, "sift", {"patch_side": 9}, "patch_side is for --descriptor patches"),
        ("chains", None, "surf", {}, "the descriptors are sift, network, patches"),
        ("tree", None, "patches", {}, "for the method chains or star"),
        ("chains", "paper", "network", {}, "with no preset"),
        ("chains", None, "network", {"tokens": "3"}, "wrong setting.*tokens"),
    ],
)
def test_wrong_requests_are_refused_before_training(patches, method, preset, descriptor, settings, message):
    with pytest.raises(UsageError, match=message):
        training_set_for(Labels(parts=["head"]), "drawn", method, preset, descriptor, settings)


def test_the_catalogue_lists_just_what_each_method_finds():
    for name, entry in METHODS.items():
        for finds in ("parts", "objects"):
            if finds in entry.finds:
                assert callable(method_for(name, finds).train)
            else:
                with pytest.raises(UsageError, match=f"finds {finds}"):
                    method_for(name, finds)


def test_detection_imports_nothing_that_only_training_needs():
    program = """
import sys
from chainsdask.pipeline.methods import method_for
import chainsdask.chains.references.finder, chainsdask.features.sift_extractor
method_for("chains", "parts"), method_for("chains", "objects")
print(*sys.modules)
"""
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "chainsdask.chains.keypoints.detector" in modules
    endings = ("_training", "learning", "tuning", "trainer", "shards", "dinov2", "pynndescent", "sklearn")
    assert [name for name in modules if name.endswith(endings)] == []
