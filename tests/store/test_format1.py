"""Models and runs that release 0.1.0 stored, in format 1, open, detect and export as they did."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import chainsdask

MADE_IN = "/lab/project"
PART_MODELS = [
    "chains",
    "chains-scout",
    "chains-links",
    "chains-limbs",
    "chains-paper",
    "chains-part",
    "chains-several",
    "chains-face",
    "chains-network",
    "star",
    "star-sharded",
    "tree",
    "tree-boxes",
]
OBJECT_MODELS = ["chains-objects", "hog", "dpm"]
EXPORTS = [
    ("plain", "csv"),
    ("plain", "dlc"),
    ("stills", "csv"),
    ("linked", "csv"),
    ("linked", "dlc"),
    ("linked-objects", "csv"),
    ("linked-objects", "mot"),
    ("tracked", "csv"),
    ("tracked", "mot"),
]


def unpacked(folder):
    with tarfile.open(Path(__file__).with_name("format1") / "project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "project"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("format1"))


@pytest.mark.parametrize("name", PART_MODELS + OBJECT_MODELS)
def test_a_model_detects_as_it_did(project, name, tmp_path):
    before = json.loads((project / "predictions.json").read_text())[name]
    reference = before["reference"] and project / before["reference"]
    model = chainsdask.load_model(project / "models" / name)
    run = chainsdask.detect(model, project / before["pictures"], tmp_path, reference=reference, quiet=True)
    found, expected = run.table(), pd.DataFrame(before["rows"])
    if name in OBJECT_MODELS:  # Another kind of CPU may order the faint candidates differently.
        found, expected = (table[table["score"] >= model.threshold] for table in (found, expected))
    assert expected["x"].notna().sum() >= 2
    assert found["label"].tolist() == expected["label"].tolist()
    assert found["instance"].tolist() == expected["instance"].tolist()
    places = ["x", "y", "width", "height"]
    np.testing.assert_allclose(found[places], expected[places].astype(float), atol=0.25)
    np.testing.assert_allclose(found["score"], expected["score"], atol=0.02)


@pytest.mark.parametrize(("run", "form"), EXPORTS)
def test_a_run_exports_as_it_did(project, run, form, tmp_path):
    written = chainsdask.export(project / "runs" / run, form, tmp_path, quiet=True)
    before = project / "exports" / run / form
    assert sorted(path.name for path in written) == sorted(path.name for path in before.iterdir())
    for path in written:
        if path.suffix == ".h5":
            pd.testing.assert_frame_equal(pd.read_hdf(path), pd.read_hdf(before / path.name))
        else:
            assert path.read_text().replace(str(project), MADE_IN) == (before / path.name).read_text()


@pytest.mark.parametrize("run", ["plain", "stills", "linked", "linked-objects", "tracked"])
def test_a_run_opens_whole(project, run):
    opened = chainsdask.open_run(project / "runs" / run)
    table, expected = opened.table(), pd.read_csv(opened.path / "detections.csv")
    assert (opened.frames, opened.failed) == (2 if run == "stills" else 12, 0)
    assert chainsdask.status(opened.path)["state"] == "finished"
    columns = list(expected.columns[1:])
    pd.testing.assert_frame_equal(table[columns], expected[columns], check_dtype=False, atol=0.006)
