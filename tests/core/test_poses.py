import numpy as np
import pytest

from chainsdask.core import poses
from chainsdask.core.errors import UsageError


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("snout leftear rightear tailbase", (0, 2, 1, 3)),
        ("Left_Paw nose right_paw", (2, 1, 0)),
        ("earL earR l_hip r_hip tail", (1, 0, 3, 2, 4)),
        ("pawLF pawRF pawLH pawRH", (1, 0, 3, 2)),
        ("wingL wingR Ear_L Ear_R", (1, 0, 3, 2)),
        ("forelegL1 forelegL2 forelegR1 forelegR2", (2, 3, 0, 1)),
        ("leftLip upperLip rightLip", (2, 1, 0)),
        ("nose tail", (0, 1)),
        ("paw1LH paw4RH nose", None),
        ("left_ear nose", None),
    ],
)
def test_sides_from_names(names, order):
    assert poses.mirror_order(names.split()) == order


def mice(rng, turn):
    shape = (np.array([30, 20 - 8j, 20 + 8j, -40]) + rng.normal(0, 1.5, (60, 4, 2)) @ [1, 1j]) * np.exp(
        1j * rng.uniform(-turn, turn, (60, 1))
    )
    return poses.centred(np.stack([shape.real, shape.imag], -1))


def test_rotation_is_read_from_the_labels(rng):
    assert poses.turns_freely(mice(rng, np.pi))
    assert not poses.turns_freely(mice(rng, 0.2))


def test_a_pair_that_names_hide_is_not_mirrored_nor_is_an_animal_that_faces_one_way(rng):
    groups = np.arange(60) // 5
    assert poses.looks_right_mirrored(mice(rng, np.pi), groups, (0, 2, 1, 3), free=True)
    assert not poses.looks_right_mirrored(mice(rng, np.pi), groups, (0, 1, 2, 3), free=True)
    assert not poses.looks_right_mirrored(mice(rng, 0.2), groups, (0, 2, 1, 3), free=False)


def test_pairs_can_be_given():
    assert poses.chosen_order(["a", "b", "c"], "a:c") == (2, 1, 0)


@pytest.mark.parametrize("pair", ["a:d", "a:a", "a:b:d", "a:d:b"])
def test_a_wrong_pair_is_refused(pair):
    with pytest.raises(UsageError, match=f"wrong pair '{pair}'"):
        poses.chosen_order(["a", "b", "c"], pair)


def test_a_file_s_pairs_are_completed_by_name():
    assert poses.order_of_pairs(["a", "left_ear", "b", "nose", "right_ear"], [("a", "b")]) == (2, 4, 0, 3, 1)


def test_a_side_view_that_faces_both_ways_keeps_one_way_up(rng):
    rat = np.array([[50.0, 0], [-5, -25], [-50, -5], [-20, 25]]) + rng.normal(0, 3, (40, 4, 2))
    rat[::2] *= (-1, 1)
    assert not poses.turns_freely(poses.centred(rat))
    rat[::3] = rat[::3, :, ::-1]
    assert poses.turns_freely(poses.centred(rat))
