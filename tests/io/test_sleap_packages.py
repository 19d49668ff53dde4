import numpy as np
import pytest
from PIL import Image

from chainsdask.core.errors import UnreadableError
from chainsdask.io.sleap_packages import count_frames, frame_positions, is_package, read_embedded

sleap_io = pytest.importorskip("sleap_io")


def write_package(folder, plugin):
    """Eleven videos of three coloured frames, of which the last two are labelled. Gives those frames, in order."""
    random = np.random.default_rng(0)
    skeleton = sleap_io.Skeleton(["head"])
    labelled, pictures = [], []
    for number in range(11):
        frames = random.integers(0, 256, (3, 12, 16, 3), np.uint8)
        names = [str(folder / f"{number}_{row}.png") for row in range(3)]
        for name, pixels in zip(names, frames):
            Image.fromarray(pixels).save(name)
        video = sleap_io.Video.from_filename(names)
        for row in (1, 2):
            instance = sleap_io.Instance.from_numpy(np.ones((1, 2)), skeleton)
            labelled.append(sleap_io.LabeledFrame(video, row, [instance]))
            pictures.append(frames[row])
    path = str(folder / "labels.pkg.slp")
    sleap_io.save_slp(sleap_io.Labels(labelled), path, embed="user", plugin=plugin, verbose=False)
    return path, pictures


@pytest.mark.parametrize("plugin", ["opencv", "imageio"])
def test_frames_are_counted_across_videos_and_keep_their_colours(tmp_path, plugin):
    path, pictures = write_package(tmp_path, plugin)
    assert is_package(path)
    assert count_frames(path) == 22
    assert np.array_equal(list(read_embedded(path, range(22))), pictures)
    assert frame_positions(path)["video10", 2] == 21
    with pytest.raises(UnreadableError, match="holds 22 frames"):
        list(read_embedded(path, [22]))


def test_a_file_that_is_no_package_is_unreadable(tmp_path):
    (tmp_path / "a.slp").write_text("words")
    with pytest.raises(UnreadableError, match="not a readable SLEAP package"):
        count_frames(str(tmp_path / "a.slp"))
