import h5py
import numpy as np

from chainsdask.core.records import Frame
from chainsdask.io.frames import content_id, index_of, read_frame
from tests.io.clips import shown
from tests.support import number_shown, numbered_frame, save_image


def test_a_sleap_package_is_a_sequence(tmp_path):
    path = tmp_path / "labels.pkg.slp"
    with h5py.File(path, "w") as file:
        file["video0/video"] = np.stack([numbered_frame(number) for number in (4, 5, 6)])
    assert index_of(str(path)).count == 3
    assert shown(path, [0, 2, 3]) == [4, 6, None]
    assert number_shown(read_frame(Frame(str(path), 1))) == 5


def test_an_unreadable_image_in_a_folder_costs_only_its_frame(tmp_path):
    for number in (1, 2, 10):
        save_image(tmp_path / f"{number}.png", numbered_frame(number))
    (tmp_path / "2.png").write_bytes(b"")
    assert shown(tmp_path, range(3)) == [1, None, 10]


def test_content_ids_are_those_in_released_models(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"abc")
    assert content_id(Frame(str(tmp_path / "a.mp4"), 7)) == "ba7816bf8f01cfea4141-3-7"
