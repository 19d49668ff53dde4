import pytest

from tests.io.labels.samples import write_images


@pytest.fixture
def folder(tmp_path):
    """A folder of three frames, in a DeepLabCut project."""
    folder = tmp_path / "project/labeled-data/v"
    write_images(folder, "img0.png", "img1.png", "img2.png")
    return folder
