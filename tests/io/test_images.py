import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from chainsdask.core.errors import UnreadableError
from chainsdask.core.records import Frame
from chainsdask.io.frames import STILL, index_of, read_frame, read_frames
from chainsdask.io.labels.sizes import image_header
from tests.support import number_shown, numbered_frame, save_image


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation):
    undo = {
        2: "FLIP_LEFT_RIGHT",
        3: "ROTATE_180",
        4: "FLIP_TOP_BOTTOM",
        5: "TRANSPOSE",
        6: "ROTATE_90",
        7: "TRANSVERSE",
        8: "ROTATE_270",
    }
    image, exif = Image.fromarray(numbered_frame(1234)), Image.Exif()
    exif[0x0112] = orientation
    (image.transpose(Image.Transpose[undo[orientation]]) if orientation > 1 else image).save(
        tmp_path / "a.jpg", exif=exif
    )
    assert number_shown(read_frame(Frame(str(tmp_path / "a.jpg")))) == 1234
    assert image_header(str(tmp_path / "a.jpg")).upright == (96, 64)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("1", "png"),
        ("L", "png"),
        ("LA", "png"),
        ("P", "png"),
        ("RGBA", "png"),
        ("CMYK", "jpg"),
        ("CMYK", "tif"),
        ("P", "gif"),
        ("RGB", "webp"),
    ],
)
def test_colour_modes(tmp_path, mode, suffix):
    Image.fromarray(numbered_frame(77)).convert(mode).save(tmp_path / f"a.{suffix}")
    assert number_shown(read_frame(Frame(str(tmp_path / f"a.{suffix}")))) == 77


def huge_png(_):
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda raw: b"", "empty"),
        (lambda raw: b"hello", "not an image"),
        (lambda raw: raw[: len(raw) // 2], "truncated"),
        (huge_png, "150 megapixels"),
    ],
)
def test_bad_images_say_why(tmp_path, rng, spoil, cause):
    path = save_image(tmp_path / "a.jpg", rng.integers(0, 256, (99, 99, 3), np.uint8))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(UnreadableError, match=cause):
        read_frame(Frame(str(path)))


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_is_a_sequence_with_its_times(tmp_path, suffix):
    first, *rest = (Image.fromarray(numbered_frame(number)) for number in range(1, 6))
    path = str(tmp_path / f"a.{suffix}")
    first.save(path, save_all=True, append_images=rest, duration=[40, 40, 200, 40, 40], lossless=True)
    index = index_of(path)
    decoded = list(read_frames(path, index, range(index.count)))
    assert [number_shown(one.image) for one in decoded] == [1, 2, 3, 4, 5]
    assert [one.time for one in decoded] == pytest.approx([0, 0.04, 0.08, 0.28, 0.32])
    np.testing.assert_array_equal(read_frame(Frame(path, 3)), decoded[3].image)


@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_a_plain_image_is_indexed_with_no_decoder(tmp_path, monkeypatch, suffix):
    Image.fromarray(numbered_frame(1)).save(tmp_path / f"a.{suffix}")
    monkeypatch.delattr("chainsdask.io.frames.guarded")
    assert index_of(str(tmp_path / f"a.{suffix}")) is STILL
