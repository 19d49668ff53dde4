import struct

import av
import numpy as np
import pytest

from chainsdask.core.records import Frame
from chainsdask.core.storable import Packed, flatten
from chainsdask.io.frames import FrameIndex, index_of, read_frame, read_frames
from chainsdask.io.inputs import find_sources
from chainsdask.io.video import read_video, write_video
from tests.io.clips import FRAGMENTED, OPEN_GOP, RATE, Form, numbers_shown, read_all, read_some, shown, write_clip
from tests.support import number_shown, numbered_frame, write_numbered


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


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p", "yuv444p"])
@pytest.mark.parametrize("width", [96, 98, 104, 110])
def test_every_column_is_read_at_any_width(tmp_path, width, pixel_format):
    path = str(write_clip(tmp_path / "clip.mp4", Form("mp4", pixel_format=pixel_format, size=(width, 64)), range(3)))
    with av.open(path) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    decoded = [one.image for one in read_frames(path, index_of(path), range(3))]
    np.testing.assert_allclose(decoded, np.array(expected, float), atol=3)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuvj420p", "yuv444p", "gray"])
def test_grey_frames_stay_grey_with_ffmpeg_s_own_levels_and_a_coloured_speck_is_kept(tmp_path, pixel_format):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (64, 1))
    specked = np.dstack([ramp] * 3)
    specked[30:34, 100:104] = (255, 0, 0)
    path = str(tmp_path / "clip.mkv")
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, options={"qp": "0"})
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = 256, 64, pixel_format
        for picture, kind in ((ramp, "gray"), (specked, "rgb24")):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format=kind)))
        container.mux(stream.encode())
    index = index_of(path)
    assert [pixels.ndim for _, pixels in read_video(path, index, [0, 1])] == [2, 2 if pixel_format == "gray" else 3]
    decoded = [one.image for one in read_frames(path, index, [0, 1])]
    np.testing.assert_array_equal(decoded, plainly_decoded(path))


def test_a_wrong_frame_count_in_the_header_is_ignored(tmp_path):
    raw = bytearray(write_numbered(tmp_path / "clip.avi", 50, "mpeg4").read_bytes())
    for tag, offset in ((b"avih", 24), (b"strh", 40)):
        struct.pack_into("<I", raw, raw.index(tag) + offset, 500)
    (tmp_path / "clip.avi").write_bytes(raw)
    assert index_of(str(tmp_path / "clip.avi")).count == 50


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    raw = write_numbered(tmp_path / "clip.mp4", 5).read_bytes()
    assert b"Lavf" in raw
    (tmp_path / "clip.mp4").write_bytes(raw.replace(b"Lavf", "Mäus".encode("latin-1")))
    assert shown(tmp_path / "clip.mp4", range(5)) == list(range(5))


def test_rotation_metadata_is_applied(tmp_path):
    raw = bytearray(write_numbered(tmp_path / "clip.mp4", 5).read_bytes())
    struct.pack_into(">4i", raw, raw.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -(1 << 16))
    struct.pack_into(">i", raw, raw.rindex(b"tkhd") + 60, 0)
    (tmp_path / "clip.mp4").write_bytes(raw)
    # That is the matrix of a phone held upright, which turns the picture clockwise.
    assert number_shown(np.rot90(read_frame(Frame(str(tmp_path / "clip.mp4"), 3)))) == 3


JPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p"}
STAMPED = [
    *(Form(suffix, b_frames=2) for suffix in ("mp4", "mkv", "avi", "ts", "m2ts", "flv", "nut", "3gp", "asf")),
    *(Form(suffix, b_frames=2, sound="aac") for suffix in ("mp4", "mkv", "ts", "flv")),
    Form("mp4", b_frames=2, container_options=FRAGMENTED, sound="aac"),
    Form("avi", sound="pcm_s16le"),
    Form("avi"),
    Form("avi", "mpeg4", 2),
    Form("avi", **JPEG),
    Form("mp4", b_frames=2, container_options=FRAGMENTED),
    Form("mp4", b_frames=3, codec_options=OPEN_GOP),
    Form("mp4", codec_options=(("x264-params", "intra-refresh=1:scenecut=0"),)),
    Form("mp4", "libx265", 2),
    Form("ts", "mpeg2video", 2),
    Form("webm", "libvpx-vp9"),
    Form("wmv", "wmv2"),
]
OTHERS = [
    Form("h264", b_frames=2),
    Form("h265", "libx265", 2),
    *(Form(suffix, "mpeg2video", 2, rate=25) for suffix in ("mpg", "vob", "mxf", "m2v")),
    Form("mod", "mpeg2video", 2, container="vob"),
    Form("tod", "mpeg2video", 2, container="mpegts"),
    Form("ogv", "libvpx"),
    Form("y4m", "rawvideo"),
    Form("dv", "dvvideo", size=(720, 576), rate=25),
]


def plainly_decoded(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="gbrp") for frame in container.decode(video=0)]


def check_clip(path, slots, rate):
    index, pictures = read_all(path)
    assert (index.count, index.fault) == (len(slots), "")
    assert numbers_shown(pictures) == {number: number for number in range(len(slots))}
    np.testing.assert_allclose(index.times, np.divide(slots, rate), atol=0.002)
    for numbers in (range(23, 27), range(3, len(slots), 17)):
        some = read_some(path, index, numbers)
        np.testing.assert_equal(some, {number: pictures[number] for number in numbers})
    return pictures


@pytest.mark.parametrize("form", STAMPED + OTHERS, ids=str)
def test_every_container_is_taken_with_its_true_times_and_pixels(tmp_path, form):
    path = write_clip(tmp_path / f"clip.{form.suffix}", form, range(40))
    assert list(find_sources([tmp_path]).sources) == [str(path)]
    np.testing.assert_array_equal(list(check_clip(path, range(40), form.rate).values()), plainly_decoded(path))


@pytest.mark.parametrize("form", STAMPED, ids=str)
def test_frames_that_the_camera_dropped_are_no_damage(tmp_path, form):
    slots = [*range(18), *range(48, 70)]
    check_clip(write_clip(tmp_path / f"clip.{form.suffix}", form, slots), slots, form.rate)


@pytest.mark.parametrize("suffix", ["ts", "mkv", "mp4", "h264", "avi"])
@pytest.mark.parametrize("options", [(), OPEN_GOP], ids=["closed", "open"])
def test_a_recording_that_starts_between_keyframes_counts_from_its_first_whole_frame(tmp_path, suffix, options):
    form = Form(suffix, b_frames=2, codec_options=options)
    index, pictures = read_all(write_clip(tmp_path / f"clip.{suffix}", form, range(60), first_packet=5))
    assert (index.count, index.fault) == (48, "")
    assert numbers_shown(pictures) == {number: number + 12 for number in range(48)}


def test_frames_that_an_edit_list_hides_are_no_loss(tmp_path):
    index, pictures = read_all(write_clip(tmp_path / "clip.mp4", Form("mp4", b_frames=2), range(-40, 50)))
    assert (index.count, index.fault) == (50, "")
    assert numbers_shown(pictures) == {number: number + 40 for number in range(50)}


def test_joined_recordings_go_on_counting(tmp_path):
    raw = write_clip(tmp_path / "part.ts", Form("ts", b_frames=2), range(48)).read_bytes()
    (tmp_path / "joined.ts").write_bytes(raw + raw)
    index, pictures = read_all(tmp_path / "joined.ts")
    assert numbers_shown(pictures) == {number: number % 48 for number in range(96)}
    np.testing.assert_allclose(index.times, np.arange(96) / RATE, atol=0.002)


def test_a_stream_that_gives_no_rate_has_no_times(tmp_path):
    index, pictures = read_all(write_clip(tmp_path / "clip.mjpeg", Form("mjpeg", **JPEG), range(20)))
    assert (index.rate, index.times, len(pictures)) == (None, None, 20)


def test_an_index_can_be_stored(tmp_path):
    path = str(write_clip(tmp_path / "clip.mp4", Form("mp4", b_frames=2), range(30)))
    index = Packed(flatten(index_of(path))).unpack(FrameIndex)
    (decoded,) = read_frames(path, index, [20])
    assert (number_shown(decoded.image), decoded.time) == (20, pytest.approx(20 / RATE))


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "avi"])
@pytest.mark.parametrize("aspect", [1, 4 / 3])
def test_a_pixels_shape_is_written_and_read(tmp_path, suffix, aspect):
    write_video(tmp_path / f"clip.{suffix}", map(numbered_frame, range(3)), 25, (96, 64), aspect)
    assert index_of(str(tmp_path / f"clip.{suffix}")).pixel_aspect == pytest.approx(aspect)
