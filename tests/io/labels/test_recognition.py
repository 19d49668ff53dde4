import os

import pytest

from chainsdask.io.labels import is_label_file
from tests.io.labels.samples import (
    COCO,
    CVAT,
    DLC,
    LABEL_STUDIO,
    LABELME,
    MOT,
    PLAIN,
    VOC,
    write,
)

LABELS = {
    "mine.csv": DLC,
    "plain.tsv": "Mice\n" + PLAIN.replace(",", "\t"),
    "cut short.json": COCO[:40],
    "labelme.json": LABELME,
    "studio.json": LABEL_STUDIO,
    "voc.xml": VOC[:30],
    "cvat.xml": CVAT,
    "boxes.txt": MOT,
    "img.txt": "0 0.3 0.6 0.4 0.4\n",
    "labels/empty.txt": "",
    "cats.yaml": "names: [cat\n",
    "config.yaml": "",
    "obj.names": "cat\n",
    "CollectedData_me.h5": "damaged",
    "project.slp": "",
}
OTHERS = {
    "weights.csv": "mouse,day,a,b,c,d\n1,2,3,4,5,6\n",
    "analysis.csv": "bodyparts,a,a,a\ncoords,x,y,likelihood\n0,1,2,0.5\n",
    "results.json": '[{"image_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]',
    "report.html": f"<html>{COCO}",
    "notes.txt": "Fed the mice.",
    "CollectedData.png": "",
    "clip.mp4": MOT,
}


@pytest.mark.parametrize("name", LABELS | OTHERS)
def test_label_files_are_told_from_others(tmp_path, name):
    assert is_label_file(write(tmp_path / name, (LABELS | OTHERS)[name])) == (name in LABELS)


def test_files_that_cannot_be_read_as_labels_are_still_known(tmp_path):
    (tmp_path / "a.csv").write_bytes(DLC.encode("utf-16"))
    os.truncate(tmp_path / "a.csv", 1 << 34)
    assert is_label_file(tmp_path / "a.csv")
    (tmp_path / "link.dat").symlink_to(write(tmp_path / "a.slp", ""))
    assert is_label_file(tmp_path / "link.dat")
    assert not is_label_file(tmp_path / "missing.csv")
    assert not is_label_file(tmp_path)
