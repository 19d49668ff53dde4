import av
import numpy as np
import pytest
import tifffile

from chainsdask.core.records import Frame
from chainsdask.io.brightness import as_rgb
from chainsdask.io.frames import index_of, read_frame, read_frames
from tests.support import save_image


@pytest.mark.parametrize(
    ("white", "suffix", "colour"),
    [(4095, ".png", True), (65535, ".tif", True), (4095, ".tif", False), (1.0, ".tif", False)],
)
def test_deep_images_equal_their_8_bit_twins(tmp_path, rng, white, suffix, colour):
    clean = rng.integers(0, 256, (20, 30, 3) if colour else (20, 30), np.uint8)
    deep = (clean / 255).astype(np.float32) if white == 1 else np.rint(clean / 255 * white).astype(np.uint16)
    np.testing.assert_array_equal(
        *(
            read_frame(Frame(str(save_image(tmp_path / name, pixels))))
            for name, pixels in (("a.png", clean), (f"b{suffix}", deep))
        )
    )


def ten_bit_frames():
    """They fade, so that each alone would choose its own white, and every other one has a stuck pixel."""
    frames = np.repeat(np.array([800, 800, 400, 200, 200, 40], np.uint16), 32 * 48).reshape(6, 32, 48)
    frames[::2, 5, 7] = 65535
    return frames


def write_deep_video(path, frames, pixel_format):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25, width=48, height=32, pix_fmt=pixel_format)
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="gray16le")))
        container.mux(stream.encode())


@pytest.mark.parametrize("name", ["stack.tif", "folder", "gray16le.mkv", "gray10le.mkv", "yuv420p10le.mkv"])
def test_a_deep_recording_has_one_scaling_that_stuck_pixels_cannot_move(tmp_path, name):
    path = tmp_path / name
    frames = ten_bit_frames()
    if name == "stack.tif":
        tifffile.imwrite(path, frames)
    elif name == "folder":
        for number, pixels in enumerate(frames):
            save_image(path / f"{number}.png", pixels)
    else:
        # In a 10-bit format, the same scene fills the range.
        write_deep_video(path, frames if "16" in name else frames.clip(0, 1023) * 64, path.stem)
    pictures = [one.image for one in read_frames(str(path), index_of(str(path)), range(6))]
    np.testing.assert_allclose([picture[20, 20, 0] for picture in pictures], [199, 199, 100, 50, 50, 10], atol=2)
    for number, picture in enumerate(pictures):
        np.testing.assert_array_equal(read_frame(Frame(str(path), number)), picture)


@pytest.mark.parametrize("stuck", [np.s_[0, 0], np.s_[4:6, 4:6], np.s_[:, 0], np.s_[9]])
def test_stuck_pixels_do_not_blacken_a_still(stuck):
    pixels = np.full((32, 48), 800, np.uint16)
    pixels[stuck] = 65535
    assert as_rgb(pixels)[20, 20].tolist() == [199] * 3
