import os
import pickle
import re
import warnings

import h5py
import numpy as np
import pandas as pd
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.labels import read_labels
from chainsdask.io.labels.deeplabcut import ProjectColumns, project_columns
from tests.io.labels.samples import DLC, assert_clean, points_of, read_text, write, write_images


def test_paths_in_three_columns_and_a_whole_project(folder):
    assert_clean(read_text(folder, re.sub(r"(?m)^(scorer|bodyparts|coords)", r"\1,,", DLC).replace("/", ",")), folder)
    project = folder.parent.parent
    (project / "config.yaml").write_text("project_path: /stale\nbodyparts: [old]\n")
    (folder.parent / "unlabelled").mkdir()
    for path in (project, project / "config.yaml", folder):
        assert_clean(read_labels([path]), folder)


def test_individuals(folder):
    text = "individuals,a,a,b,b,single,single\nbodyparts,nose,nose,nose,nose,cup,cup\ncoords,x,y,x,y,x,y\n"
    labels = read_text(folder, text + "img0.png,1,2,3,4,9,9\nimg1.png,,,5,6,9,9\n")
    assert [[one.points.tolist() for one in some] for some in labels.frames.values()] == [
        [[[1, 2]], [[3, 4]]],
        [[[5, 6]]],
    ]
    assert "unique body parts" in labels.notes[0]
    assert [labels.individuals[one.identity] for one in labels.instances()] == ["a", "b", "b"]


def clean_table():
    columns = pd.MultiIndex.from_product(
        [["me"], ["nose", "tail"], ["x", "y"]], names=["scorer", "bodyparts", "coords"]
    )
    values = [[1.5, 2.25, 30, 40], [5.5, 6, np.nan, np.nan], [np.nan] * 4]
    return pd.DataFrame(values, [f"labeled-data\\v\\img{i}.png" for i in range(3)], columns)


def write_hdf(table, path, layout="fixed"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of the pickles in pandas's layouts.
        table.to_hdf(path, key="df_with_missing", mode="w", format=layout)
    return path


def with_three_levels(table):
    return table.set_axis(pd.MultiIndex.from_tuples([tuple(name.split("\\")) for name in table.index]))


def with_mixed_types(table):
    return table.astype({table.columns[1]: "float32"})


def with_numpy_scalars(table):
    values = np.fromiter(table.to_numpy().flat, object).reshape(table.shape)
    return pd.DataFrame(values, table.index, table.columns, dtype=object)


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        ("fixed", pd.DataFrame.copy),
        ("fixed", with_three_levels),
        ("fixed", with_mixed_types),
        ("fixed", with_numpy_scalars),
        ("table", pd.DataFrame.copy),
        ("table", with_mixed_types),
    ],
)
def test_a_folder_with_only_the_hdf_file(folder, layout, change):
    write_hdf(change(clean_table()), folder / "CollectedData_me.h5", layout)
    assert_clean(read_labels([folder.parent.parent]), folder)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_pickle_in_a_table_is_run(folder):
    path = write_hdf(clean_table(), folder / "CollectedData_me.h5", "table")
    pickled = np.bytes_(pickle.dumps(MakesAFolder(folder / "ran"), protocol=0))
    with h5py.File(path, "r+") as file:
        file["df_with_missing"].attrs["info"] = pickled
    assert_clean(read_labels([path]), folder)
    with h5py.File(path, "r+") as file:
        file["df_with_missing"].attrs["values_cols"] = pickled
    with pytest.raises(UsageError, match=r"asks to run \w+\.mkdir"):
        read_labels([path])
    assert not (folder / "ran").exists()


def test_the_csv_wins_over_the_hdf_file_with_a_note(folder):
    write(folder / "CollectedData_me.csv", DLC)
    write_hdf(clean_table().iloc[::-1, ::-1], folder / "CollectedData_me.h5")
    assert read_labels([folder]).notes == []
    write_hdf(clean_table().replace(30, 31), folder / "CollectedData_me.h5")
    labels = read_labels([folder])
    assert_clean(labels, folder)
    assert "differs from CollectedData_me.h5 in 1 frames" in labels.notes[0]


def test_a_part_with_no_column_is_unlabelled(folder):
    write(folder / "CollectedData_me.csv", DLC)
    (frame,) = write_images(folder.parent / "w", "img0.png")
    write(folder.parent / "w/CollectedData_me.csv", "bodyparts,nose,nose,ear,ear\ncoords,x,y,x,y\nimg0.png,1,2,,\n")
    labels = read_labels([folder.parent.parent])
    assert labels.parts == ["nose", "tail", "ear"]
    assert labels.frames[Frame(str(folder / "img1.png"))][0].unlabelled == (2,)
    assert labels.frames[frame][0].unlabelled == (1,)
    assert "other files have ear, which count as unlabelled" in labels.notes[0]


def test_the_config_gives_crops_and_the_skeleton(folder):
    config = "scorer: me\nskeleton: [[nose, tail], [nose, gone]]\n"
    config += "video_sets:\n  C:\\my videos\\v.mp4:\n    crop: 10, 110, 6, 56\n"
    write(folder.parent.parent / "config.yaml", config)
    labels = read_text(folder, DLC)
    assert labels.offsets == dict.fromkeys(labels.frames, (10, 6))
    assert labels.skeleton == [("nose", "tail")]


def test_a_broken_config_is_noted(folder):
    write(folder.parent.parent / "config.yaml", "scorer: [me\n")
    labels = read_text(folder, DLC)
    assert_clean(labels, folder)
    assert "read without it" in labels.notes[0]


@pytest.mark.parametrize("in_one_table", [True, False])
def test_two_scorers(folder, in_one_table):
    def write_rival(first_row):
        rival = clean_table().rename(columns={"me": "al"})
        rival.iloc[0] = first_row
        rival.iloc[2] = 9
        if in_one_table:
            pd.concat([rival, clean_table()], axis=1).to_csv(folder / "CollectedData_me.csv")
        else:
            rival.to_csv(folder / "CollectedData_al.csv")
            clean_table().to_csv(folder / "CollectedData_me.csv")

    def noses():
        labels = read_labels([folder])
        return [points_of(labels, frame)[0]["nose"] for frame in sorted(labels.frames)]

    write_rival(clean_table().iloc[0].to_numpy())
    assert noses() == [(1.5, 2.25), (5.5, 6), (9, 9)]
    write_rival(7)
    with pytest.raises(UsageError, match=r"img0\.png is labelled differently by two scorers, al in .* and me in"):
        noses()
    write(folder.parent.parent / "config.yaml", "scorer: me\n")
    assert noses() == [(1.5, 2.25), (5.5, 6), (9, 9)]
    assert "the config's scorer is me" in read_labels([folder]).notes[0]
    write(folder.parent.parent / "config.yaml", "scorer: al\n")
    assert noses() == [(7, 7), (5.5, 6), (9, 9)]


def test_a_backup_gives_way_to_the_table_that_deeplabcut_uses(folder):
    write(folder.parent.parent / "config.yaml", "scorer: me\n")
    write(folder / "CollectedData_me - Copy.csv", DLC.replace("30", "31"))
    write(folder / "CollectedData_me.csv", DLC)
    assert_clean(read_labels([folder]), folder)


def test_a_project_without_labels_says_so(folder):
    config = write(folder.parent.parent / "config.yaml", "scorer: me\nbodyparts: [nose]\n")
    for path in (config, config.parent):
        with pytest.raises(UsageError, match="nothing is labelled there yet"):
            read_labels([path])
    predictions = write_hdf(clean_table(), folder / "machinelabels-iter0.h5")
    for path in (config, config.parent, folder, predictions):
        with pytest.raises(UsageError, match="only a model's predictions"):
            read_labels([path])


def test_a_projects_columns_cover_its_config_and_its_tables(folder):
    project = folder.parent.parent
    assert project_columns(project, "v") is None
    write(project / "config.yaml", "scorer: 007\nbodyparts: [no, nose]\nindividuals: [unused]\n")
    assert project_columns(project, "v") == ProjectColumns("007", [], ["no", "nose"], [])
    write_hdf(clean_table(), folder / "CollectedData_me.h5")
    assert project_columns(project, "v").bodyparts == ["no", "nose", "tail"]

    (folder / "CollectedData_me.h5").unlink()
    config = (
        "scorer: me\nmultianimalproject: true\nindividuals: [a]\nmultianimalbodyparts: [ear]\nuniquebodyparts: [cup]"
    )
    write(project / "config.yaml", config)
    write(folder / "CollectedData_me.csv", "individuals,b,b,single,single\nbodyparts,nose,nose,lid,lid\ncoords,x,y,x,y")
    assert project_columns(project, "v") == ProjectColumns("me", ["a", "b"], ["ear", "nose"], ["cup", "lid"])
    write(folder / "CollectedData_me.h5", "damaged")
    with pytest.raises(UsageError, match="not a readable"):
        project_columns(project, "v")
