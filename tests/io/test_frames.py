import ctypes
import os
import struct
import zlib

import av
import numpy as np
import pytest
from PIL import Image

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.records import Frame
from chainsdask.io.frames import index_of, read_frame, read_frames
from chainsdask.io.guard import guarded
from chainsdask.io.images import image_size
from chainsdask.io.inputs import find_sources, parse_frames
from tests.support import number_shown, numbered_frame, save_image, write_numbered


def shown(path, numbers):
    return [
        None if one.image is None else number_shown(one.image)
        for one in read_frames(str(path), index_of(str(path)), numbers)
    ]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        *((f"clip.{suffix}", "libx264", {}) for suffix in ("mp4", "mkv", "MOV", "avi", "ts", "h264")),
        ("open-gop.mp4", "libx264", {"x264-params": "open-gop=1"}),
        ("clip.avi", "mpeg4", {}),
        ("clip.mpg", "mpeg2video", {}),
    ],
)
def test_frame_n_is_the_nth_decoded_frame_however_the_work_is_split(tmp_path, name, codec, options):
    path = write_numbered(tmp_path / name, 130, codec, options=options)
    assert index_of(str(path)).count == 130
    for numbers in (range(130), range(19, 23), range(40, 61), range(127, 130), range(3, 130, 47)):
        assert shown(path, numbers) == list(numbers)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_variable_frame_rate(tmp_path, rng, suffix):
    gaps = rng.choice([1, 4, 30], 90)
    path = str(write_numbered(tmp_path / f"clip.{suffix}", 90, gaps=gaps))
    decoded = list(read_frames(path, index_of(path), range(45, 90)))
    assert [number_shown(one.image) for one in decoded] == list(range(45, 90))
    np.testing.assert_allclose([one.time for one in decoded], np.cumsum(gaps)[44:89] / 100)


def test_a_wrong_frame_count_in_the_header_is_ignored(tmp_path):
    raw = bytearray(write_numbered(tmp_path / "clip.avi", 50, "mpeg4").read_bytes())
    for tag, offset in ((b"avih", 24), (b"strh", 40)):
        struct.pack_into("<I", raw, raw.index(tag) + offset, 500)
    (tmp_path / "clip.avi").write_bytes(raw)
    assert index_of(str(tmp_path / "clip.avi")).count == 50


def test_rotation_metadata_is_applied(tmp_path):
    raw = bytearray(write_numbered(tmp_path / "clip.mp4", 5).read_bytes())
    struct.pack_into(">4i", raw, raw.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -(1 << 16))
    struct.pack_into(">i", raw, raw.rindex(b"tkhd") + 60, 0)
    (tmp_path / "clip.mp4").write_bytes(raw)
    # That is the matrix of a phone held upright, which turns the picture clockwise.
    assert number_shown(np.rot90(read_frame(Frame(str(tmp_path / "clip.mp4"), 3)))) == 3


def test_a_damaged_video_keeps_its_other_frames_under_their_true_numbers(tmp_path):
    path = write_numbered(tmp_path / "clip.mp4", 100)
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux()][45:50]
    raw = bytearray(path.read_bytes())
    for start, size in packets:
        raw[start : start + size] = bytes(size)
    path.write_bytes(raw)
    found = shown(path, range(100))
    assert found[:43] + found[60:] == [*range(43), *range(60, 100)]
    assert found.count(None) >= 5
    assert all(value in (None, number) for number, value in enumerate(found))
    assert shown(path, range(50, 100)) == found[50:]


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
    assert image_size(str(tmp_path / "a.jpg")) == (96, 64)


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


def test_a_tiff_stack_is_a_sequence(tmp_path):
    first, *rest = (Image.fromarray(numbered_frame(n)[..., 0].astype(np.uint16) * 16) for n in range(1, 7))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    assert index_of(str(tmp_path / "stack.tif")).count == 6
    assert shown(tmp_path / "stack.tif", [0, 4, 5]) == [1, 5, 6]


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


def crash():
    yield 1
    ctypes.string_at(0)


def test_a_crash_or_a_hang_costs_only_its_file(tmp_path, monkeypatch):
    items = guarded(crash)
    assert next(items) == 1
    with pytest.raises(UnreadableError, match="crashed"):
        next(items)
    monkeypatch.setenv("CHAINSDASK_DECODE_TIMEOUT", "1")
    os.mkfifo(tmp_path / "stuck.png")
    with pytest.raises(UnreadableError, match="hung for 1 s"):
        read_frame(Frame(str(tmp_path / "stuck.png")))
    assert number_shown(read_frame(Frame(str(save_image(tmp_path / "fine.png", numbered_frame(5)))))) == 5


def test_inputs_of_every_kind(tmp_path):
    odd = os.fsdecode(b"caf\xe9 [1].PNG")
    paths = [str(save_image(tmp_path / name, numbered_frame(3))) for name in ("a/1.png", "a/deep/2.jpg", f"a/{odd}")]
    for other in ("a/notes.txt", "a/._1.png", "a/Thumbs.db"):
        (tmp_path / other).write_text("x")
    (tmp_path / "list.txt").write_text("a/1.png\r\n\r\n# none\r\na/gone.png\r\n")
    assert list(find_sources([tmp_path / "a", tmp_path / "a/1.png"]).sources) == sorted(paths)
    assert list(find_sources([f"{tmp_path}/**/*.jpg"]).sources) == [paths[1]]
    assert list(find_sources([tmp_path / "list.txt"]).sources) == [paths[0], str(tmp_path / "a/gone.png")]
    assert number_shown(read_frame(Frame(*find_sources([paths[2]]).sources))) == 3
    with pytest.raises(UsageError, match="no such file"):
        find_sources([tmp_path / "*.mp4"])


def test_frame_ranges():
    assert [list(range(9)[parse_frames(text)]) for text in ("2:5", "::4", "7:", "3")] == [
        [2, 3, 4],
        [0, 4, 8],
        [7, 8],
        [3],
    ]
    for text in ("5:2", "a", "1:2:0", "-3:", "1:2:3:4"):
        with pytest.raises(UsageError):
            parse_frames(text)


@pytest.mark.parametrize("suffix", ["mkv", "ts"])
def test_packets_lost_from_a_container_do_not_shift_later_frames(tmp_path, suffix):
    path = write_numbered(tmp_path / f"clip.{suffix}", 2000)
    assert not index_of(str(path)).fault
    raw = bytearray(path.read_bytes())
    raw[len(raw) // 2 : len(raw) // 2 + len(raw) // 25] = bytes(len(raw) // 25)
    path.write_bytes(raw)
    found = shown(path, range(2000))
    assert "damaged" in index_of(str(path)).fault
    assert 0 < found.count(None) < 600
    assert found[-20:] == list(range(1980, 2000))
    assert all(value in (None, number) for number, value in enumerate(found))
