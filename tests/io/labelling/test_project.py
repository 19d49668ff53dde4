"""No label is lost, and everyone's readers open what is saved."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from chainsdask import UsageError
from chainsdask.io.labelling import points, saving
from chainsdask.io.labelling.marks import Change, ConflictError, Mark
from chainsdask.io.labelling.project import Project
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.io.labels import read_labels
from tests.support import save_image

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")

NOSE, TAIL = Mark("nose", "", 10.25, 20.5), Mark("tail", "", 30.0, 40.0)
HEADER = "scorer,,,me,me,me,me\nbodyparts,,,nose,nose,tail,tail\ncoords,,,x,y,x,y\n"
ROW = "labeled-data,day1,img1.png,1.123456789012,2,3,4\n"


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        save_image(tmp_path / f"labeled-data/day1/img{number}.png", np.zeros((60, 80), np.uint8))
    (tmp_path / "config.yaml").write_text("# Ours\nscorer: me\nbodyparts:\n- nose\n- tail\nnumframes2pick: 20\n")
    return tmp_path / "labeled-data/day1"


@pytest.fixture
def project(folder):
    return Project(folder.parents[1])


def add(project, number, *marks):
    return project.edit(f"day1/img{number}.png", [Change(None, mark) for mark in marks])


def marks_of(project, number):
    return set(Project(project.root).contents().frames[f"day1/img{number}.png"])


def instances_of(project):
    return {Path(frame.source).stem: instances for frame, instances in read_labels([project.root]).frames.items()}


def test_both_tables_open_as_deeplabcut_opens_them(project, folder):
    add(project, 0, NOSE, TAIL)
    stored = pd.read_hdf(folder / "CollectedData_me.h5", "df_with_missing")
    assert stored.columns.names == ["scorer", "bodyparts", "coords"]
    assert stored.loc["labeled-data", "day1", "img0.png"]["me"]["nose"].tolist() == [10.25, 20.5]
    as_text = pd.read_csv(folder / "CollectedData_me.csv", header=[0, 1, 2], index_col=[0, 1, 2])
    pd.testing.assert_frame_equal(as_text, stored)
    assert read_labels([project.root]).notes == []


def test_hidden_is_not_unlabelled_in_training_either(project):
    add(project, 0, NOSE)
    add(project, 1, NOSE, Mark("tail"))
    assert marks_of(project, 0) == {NOSE}
    assert marks_of(project, 1) == {NOSE, Mark("tail")}
    assert {name: some[0].unlabelled for name, some in instances_of(project).items()} == {"img0": (1,), "img1": ()}


def test_a_new_part_is_unlabelled_in_the_earlier_rows(project, folder):
    (folder / "CollectedData_me.csv").write_text(HEADER + "labeled-data,day1,img1.png,1,2,,\n")
    project.set_scheme(Scheme(["nose", "tail", "ear1", "ear2"], pairs=[("ear1", "ear2")]))
    add(project, 0, Mark("ear1", "", 1.0, 1.0))
    assert marks_of(project, 1) == {Mark("nose", "", 1, 2), Mark("tail")}
    assert instances_of(project)["img1"][0].unlabelled == (2, 3)
    assert read_labels([project.root]).pairs == [("ear1", "ear2")]
    config = (project.root / "config.yaml").read_text()
    assert config.startswith("# Ours\n") and "numframes2pick: 20" in config


def test_a_frame_with_an_animal_still_to_label_is_not_trained_on(project, folder):
    project.set_scheme(Scheme(["nose"], ["ada", "bo"], ["feeder"]))
    add(project, 0, Mark("nose", "ada", 1.0, 2.0))
    add(project, 1, Mark("nose", "ada", 1.0, 2.0), Mark("nose", "bo"), Mark("feeder", "single", 5.0, 5.0))
    assert list(instances_of(project)) == ["img1"]
    assert any("1 frames are left out" in note for note in read_labels([project.root]).notes)
    assert pd.read_hdf(folder / "CollectedData_me.h5")["me", "single", "feeder", "x"].iloc[1] == 5


def test_other_people_s_cells_stay_as_they_were(project, folder):
    theirs = [
        "scorer,,,me,me,me,me,bob,bob,",
        "bodyparts,,,nose,nose,tail,tail,nose,nose,",
        "coords,,,x,y,x,y,x,y,remark",
        'labeled-data,day1,img0.png,,,,,7.000,8,"blurred, a bit"',
        "labeled-data,elsewhere,img0.png,1.123456789012,2,3,4,,,",
    ]
    (folder / "CollectedData_me.csv").write_text("\n".join(theirs) + "\n")
    (folder / "CollectedData_cy.csv").write_text(cys := HEADER.replace("me", "cy") + ROW)
    add(project, 0, TAIL)
    theirs[3] = 'labeled-data,day1,img0.png,7.0,8.0,30.0,40.0,7.000,8,"blurred, a bit"'
    assert (folder / "CollectedData_me.csv").read_text().splitlines() == theirs
    assert Mark("tail", "", 3, 4) in marks_of(project, 1)
    assert (folder / "CollectedData_cy.csv").read_text() == cys
    assert not list(folder.glob("backup*"))


def test_with_no_config_an_edit_of_someone_else_s_frame_is_what_training_reads(project, folder):
    (project.root / "config.yaml").unlink()
    (folder / "CollectedData.csv").write_text(HEADER + ROW)
    project.edit("day1/img1.png", [Change(Mark("tail", "", 3, 4), TAIL)])
    assert instances_of(project)["img1"][0].points[1].tolist() == [30, 40]


def test_a_table_that_new_ones_would_hide_from_training_is_refused(project):
    (project.root / "CollectedData.csv").write_text(HEADER + ROW)
    with pytest.raises(UsageError, match="give train both"):
        Project(project.root)


def test_a_spreadsheet_s_table_is_kept_beside_the_plain_one(project, folder):
    text = "Day one\n" + (HEADER + "labeled-data,day1,img1.png,1.5,2,3,4\n").replace(",", ";").replace("1.5", "1,5")
    (folder / "CollectedData_me.csv").write_text(text)
    add(project, 0, NOSE)
    assert Mark("nose", "", 1.5, 2) in marks_of(project, 1)
    assert [path.read_text() for path in folder.glob("backup*")] == [text]


def test_paths_in_one_cell_and_a_lone_hdf_file_are_taken(project, folder):
    columns = pd.MultiIndex.from_product([["me"], ["nose", "tail"], ["x", "y"]])
    table = pd.DataFrame([[1.0, 2, 3, 4]], ["labeled-data\\day1\\img1.png"], columns)
    table.to_hdf(folder / "CollectedData_me.h5", key="df_with_missing")
    add(project, 0, NOSE, TAIL)
    saved = pd.read_hdf(folder / "CollectedData_me.h5")
    assert saved.index.tolist() == ["labeled-data\\day1\\img1.png", "labeled-data/day1/img0.png"]
    assert sorted(instances_of(project)) == ["img0", "img1"]


@pytest.mark.parametrize("edited", [".csv", ".h5"])
def test_a_change_to_either_file_alone_is_kept(project, folder, edited):
    add(project, 0, NOSE, TAIL)
    path = folder / f"CollectedData_me{edited}"
    table = pd.read_hdf(path.with_suffix(".h5")) + 1
    table.to_csv(path) if edited == ".csv" else table.to_hdf(path, key="df_with_missing", mode="w")
    os.utime(path, (0, path.stat().st_mtime + 60))
    assert "differ" in project.contents().notes[0]
    add(project, 1, NOSE)
    assert Mark("tail", "", 31, 41) in marks_of(project, 0)
    assert {path.suffix for path in folder.glob("backup*")} >= {".csv", ".h5"} - {edited}
    assert project.contents().notes == []


def test_an_edit_of_a_label_that_has_changed_is_refused_until_insisted_on(project):
    add(project, 0, NOSE)
    add(project, 0, NOSE)  # Sent again, since its answer was lost.
    other = Mark("nose", "", 1.0, 1.0)
    with pytest.raises(ConflictError):
        add(project, 0, TAIL, other)
    assert marks_of(project, 0) == {NOSE}
    project.edit("day1/img0.png", [Change(None, other)], insist=True)
    assert marks_of(project, 0) == {other}


def test_two_servers_lose_none_of_each_other_s_edits(project):
    edits = [(number, mark) for number in range(3) for mark in (NOSE, TAIL)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda edit: add(Project(project.root), *edit), edits))
    assert [marks_of(project, number) for number in range(3)] == [{NOSE, TAIL}] * 3


def test_a_row_that_is_written_during_a_save_is_kept(project, folder, monkeypatch):
    def interrupted(*arguments):
        monkeypatch.undo()
        (folder / "CollectedData_me.csv").write_text(HEADER + ROW)
        saving.replace_files(*arguments)

    monkeypatch.setattr(points, "replace_files", interrupted)
    add(project, 0, NOSE)
    assert sorted(instances_of(project)) == ["img0", "img1"]


def test_a_full_disk_changes_no_file(project, folder, monkeypatch):
    add(project, 0, NOSE)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    room = iter([None, None])

    def fill(_descriptor):
        if next(room, "none") is not None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill)
    with pytest.raises(OSError, match="No space"):
        add(project, 0, TAIL)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_crash_between_files_leaves_each_point_old_new_or_unlabelled(project, monkeypatch, renames):
    add(project, 0, NOSE, Mark("tail"))
    add(project, 1, NOSE, TAIL)
    allowed = iter(range(renames))
    monkeypatch.setattr(Path, "replace", lambda draft, path: (next(allowed), shutil.move(draft, path)))
    with pytest.raises(StopIteration):
        project.edit("day1/img0.png", [Change(NOSE, None), Change(Mark("tail"), TAIL)])
    assert marks_of(project, 0) == [{NOSE, Mark("tail")}, {NOSE}, {TAIL}][renames]
    assert marks_of(project, 1) == {NOSE, TAIL}


def test_a_damaged_table_is_named_and_never_replaced(project, folder):
    (folder / "CollectedData_me.csv").write_text(text := HEADER + ROW.replace(",3,", ",three,"))
    assert "line 4" in project.contents().unreadable["day1"]
    with pytest.raises(UsageError, match="three"):
        add(project, 0, NOSE)
    assert (folder / "CollectedData_me.csv").read_text() == text


def test_boxes_train_a_detector_and_keep_other_columns(project, folder):
    project.set_scheme(Scheme(classes=["mouse"]))
    (folder / "boxes.csv").write_text(text := "image,label,x,y,width,height,by\nimg2.png,rat,1,2,3,4,bob\n")
    box = Mark("mouse", "", 1.5, 2.0, 30.0, 40.0)
    add(project, 0, box, Mark("mouse", "", 9.0, 9.0, 9.0, 9.0))
    project.edit("day1/img0.png", [Change(Mark("mouse", "", 9, 9, 9, 9), None)])
    add(project, 1, Mark(""))
    found = {name: [one.box for one in some] for name, some in instances_of(project).items()}
    assert found == {"img0": [(1.5, 2, 30, 40)], "img1": [], "img2": [(1, 2, 3, 4)]}
    assert (folder / "boxes.csv").read_text().startswith(text)


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        (Scheme(), "at least one"),
        (Scheme(["nose"]), "'tail' cannot be removed"),
        (Scheme(["nose", "tail", "Nose"]), "named twice"),
        (Scheme(["nose", "tail", "=1+1"]), "formula"),
        (Scheme(["nose", "tail"], ["ada", "bo"]), "cannot change to several"),
        (Scheme(["nose", "tail", "ear"], pairs=[("nose", "ear"), ("tail", "ear")]), "only one partner"),
    ],
)
def test_a_scheme_that_would_lose_or_garble_labels_is_refused(project, scheme, message):
    add(project, 0, NOSE)
    with pytest.raises(UsageError, match=message):
        project.set_scheme(scheme)


def test_wrong_edits_are_refused(project):
    for frame in ["../config.yaml", "day1/../../config.yaml", "day1/CollectedData_me.csv", "day1/img9.png"]:
        with pytest.raises(UsageError, match="no such frame"):
            project.image_path(frame)
    for mark in [Mark("paw", "", 1.0, 1.0), Mark("nose", "", 1.0), Mark("nose", "", np.nan, 1.0)]:
        with pytest.raises(UsageError, match="no place"):
            add(project, 0, mark)


def test_a_new_video_joins_the_config(project):
    project.add_image("day2", "img000007.png", np.zeros((60, 80, 3), np.uint8), "/films/day2.mp4")
    config = yaml.safe_load((project.root / "config.yaml").read_text())
    assert config["video_sets"] == {"/films/day2.mp4": {"crop": "0, 80, 0, 60"}}
