import numpy as np
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels import read_labels
from chainsdask.io.labels.merging import merged, with_parts
from tests.io.labels.samples import DLC, read_text


def test_files_merge_by_part_name(folder):
    (folder / "other.csv").write_text("image,label,x,y\nimg2.png,tail,7,8\nimg2.png,ear,1,1\n")
    read_text(folder, DLC + DLC.splitlines()[3])
    labels = read_labels([folder / "CollectedData_me.csv", folder / "other.csv"])
    np.testing.assert_equal(labels.frames[Frame(str(folder / "img2.png"))][0].points, [[np.nan] * 2, [7, 8], [1, 1]])
    assert [one.unlabelled for one in labels.instances()] == [(2,), (2,), (0,)]
    assert not labels.unlabelled
    assert "line 7" in labels.notes[0]


def test_unlabelled_parts_follow_their_names():
    instance = Instance(points=np.array([[1, 2], [np.nan] * 2, [np.nan] * 2]), unlabelled=(1,))
    moved = with_parts(instance, ["seen", "unlabelled", "hidden"], ["hidden", "new", "seen", "unlabelled"])
    assert moved.unlabelled == (1, 3)
    assert moved.points[2].tolist() == [1, 2]


def posed(name, identity, **fields):
    instance = Instance(points=np.ones((3, 2)), identity=identity)
    return name, Labels({Frame(name): [instance]}, parts=["a", "b", "c"], **fields)


def test_pairs_edges_and_individuals_merge_by_name():
    whole = merged(
        [
            posed("1", 1, individuals=["Ada", "Bo"], pairs=[("a", "b"), ("c", "gone")], skeleton=[("a", "c")]),
            posed("2", 0, individuals=["Bo"], pairs=[("b", "a")], skeleton=[("c", "a"), ("b", "c"), ("b", "gone")]),
            posed("3", 5),
        ]
    )
    assert [whole.individuals[one.identity] for one in whole.instances()] == ["Bo", "Bo", "5"]
    assert whole.pairs == [("a", "b")]
    assert whole.skeleton == [("a", "c"), ("b", "c")]


def test_a_part_has_one_partner():
    with pytest.raises(UsageError, match="only one partner"):
        merged([posed("1", None, pairs=[("a", "b")]), posed("2", None, pairs=[("a", "c")])])
