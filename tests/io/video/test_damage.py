import re
import struct

import av
import numpy as np
import pytest

from chainsdask.core.errors import UnreadableError
from chainsdask.core.storable import Packed, flatten
from chainsdask.io.frames import FrameIndex, index_of, read_frames
from tests.io.clips import (
    FRAGMENTED,
    OPEN_GOP,
    Form,
    damaged,
    numbers_shown,
    packet_spans,
    read_all,
    read_some,
    shown,
    write_clip,
)
from tests.support import number_shown, write_numbered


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


COUNT = 72
SHORT_CLUSTERS = (("cluster_time_limit", "300"),)
JPEG = {"codec": "mjpeg", "pixel_format": "yuvj420p"}
FORMS = [
    Form("mp4", b_frames=2, container_options=(("movflags", "faststart"),)),
    Form("mp4", b_frames=3, codec_options=OPEN_GOP),
    Form("mp4", b_frames=2, container_options=FRAGMENTED),
    Form("mp4", container_options=(("movflags", "frag_keyframe+empty_moov"),)),
    Form("mp4", "libx265", 2),
    Form("mkv", b_frames=2, container_options=SHORT_CLUSTERS),
    Form("mkv", container_options=SHORT_CLUSTERS, **JPEG),
    Form("webm", "libvpx-vp9", container_options=SHORT_CLUSTERS),
    Form("ts"),
    Form("m2ts", b_frames=2),
    Form("ts", "mpeg2video", 2),
    Form("avi", **JPEG),
    Form("avi"),
    Form("avi", b_frames=2),
    Form("avi", "mpeg4"),
    Form("flv", b_frames=2),
]
SEEDS = 80


def spoiled(path, seed):
    """A copy of a clip with one stretch of damage, which one time in four is among its first frames."""
    rng = np.random.default_rng(seed)
    spans = packet_spans(path)
    end = spans[3][0] if rng.random() < 0.25 else sum(spans[-1])
    start = int(rng.integers(spans[0][0], end))
    length = int(rng.choice([40, 512, 2000, 6000]))
    kind = ["zeros", "noise", "cut", "truncation"][seed % 4]
    copy = path.with_stem("damaged")
    copy.write_bytes(damaged(path.read_bytes(), kind, start, length, rng))
    return copy, kind


def whole_clips(folder, form):
    """One at a steady rate and one at a varying rate, each with its index and pictures."""
    varying = np.cumsum(np.arange(COUNT) ** 2 % 3 + 1) - 1
    paths = [write_clip(folder / f"steady.{form.suffix}", form, range(COUNT))]
    paths.append(write_clip(folder / f"varying.{form.suffix}", form, varying))
    return [(path, *read_all(path)) for path in paths]


def check_damage(form, clips, seed):
    """The number of frames that were read."""
    path, whole, originals = clips[seed % 5 == 0]
    copy, kind = spoiled(path, seed)
    try:
        index, pictures = read_all(copy)
    except UnreadableError:
        return 0
    case = f"seed {seed}, {kind}"
    is_only_shorter = (
        kind == "truncation" and copy.stat().st_size % {"ts": 188, "m2ts": 192}.get(form.suffix, np.inf) == 0
    )
    if is_only_shorter:
        return len(pictures)
    assert len(pictures) == COUNT or len(pictures) < index.count, f"{case}: a loss is not listed"
    numbers_of = {pixels.tobytes(): number for number, pixels in originals.items()}
    found = {number: numbers_of.get(pixels.tobytes()) for number, pixels in pictures.items()}
    assert all(true in (None, number) for number, true in found.items()), f"{case}: frames are renumbered"
    # No codec has a checksum, so other bytes inside a picture sometimes decode with no complaint.
    changed = [number for number, true in found.items() if true is None]
    is_checkable = kind == "truncation" or (kind == "zeros" and form.codec in ("libx264", "mpeg2video"))
    assert not changed or (not is_checkable and max(changed) - min(changed) <= 24), f"{case}: frames are patched"
    assert all(abs(index.times[number] - whole.times[number]) < 0.002 for number in pictures), f"{case}: times"
    numbers = range(seed % 30, COUNT, 1 + seed % 7)
    some = read_some(copy, index, numbers)
    assert some.keys() == pictures.keys() & numbers, f"{case}: what is lost depends on the batch"
    return len(pictures)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_whatever_the_damage_frame_n_is_frame_n_or_is_listed_as_lost(tmp_path, form):
    clips = whole_clips(tmp_path, form)
    read = [check_damage(form, clips, seed) for seed in range(SEEDS)]
    assert np.mean(read) > COUNT / 4


def blanked(path, first, end):
    raw = path.read_bytes()
    path.write_bytes(raw[:first] + bytes(end - first) + raw[end:])


def lost_frames(path):
    """Each one's reason, once it is checked that every other frame shows its number."""
    index = Packed(flatten(index_of(str(path)))).unpack(FrameIndex)
    decoded = list(read_frames(str(path), index, range(index.count)))
    assert index.count == COUNT
    assert all(one.image is None or number_shown(one.image) == one.number for one in decoded)
    return {one.number: one.fault for one in decoded if one.image is None}


@pytest.mark.parametrize("form", [Form("mp4", b_frames=2), Form("avi", b_frames=2), Form("mp4", "libx265")], ids=str)
def test_a_damaged_first_keyframe_loses_its_own_group(tmp_path, form):
    path = write_clip(tmp_path / f"clip.{form.suffix}", form, range(COUNT))
    start, size = packet_spans(path)[0]
    blanked(path, start, start + size)
    assert list(lost_frames(path)) == list(range(12))


def test_a_damaged_packet_loses_the_frames_up_to_the_next_keyframe(tmp_path):
    path = write_clip(tmp_path / "clip.mp4", Form("mp4"), range(COUNT))
    start, size = packet_spans(path)[5]
    blanked(path, start, start + size)
    assert list(lost_frames(path)) == list(range(5, 12))


def test_lost_avi_chunks_are_found_from_the_index(tmp_path):
    path = write_clip(tmp_path / "clip.avi", Form("avi", **JPEG), range(COUNT))
    spans = packet_spans(path)
    blanked(path, spans[20][0] - 8, spans[25][0] - 8)
    assert list(lost_frames(path)) == list(range(20, 25))


def test_chunks_cut_from_an_avi_leave_the_later_numbers_unknown(tmp_path):
    path = write_clip(tmp_path / "clip.avi", Form("avi", **JPEG), range(COUNT))
    spans = packet_spans(path)
    raw = path.read_bytes()
    path.write_bytes(raw[: spans[20][0] - 8] + raw[spans[25][0] - 8 :])
    lost = lost_frames(path)
    assert list(lost) == list(range(18, COUNT))
    assert set(lost.values()) == {"the video is damaged: the numbers of its frames cannot be known from frame 18 on"}


@pytest.mark.parametrize("kind", ["zeros", "cut"])
@pytest.mark.parametrize("fragment", [1, 3])
def test_frames_after_a_lost_fragment_keep_their_numbers(tmp_path, rng, kind, fragment):
    path = write_clip(tmp_path / "clip.mp4", Form("mp4", b_frames=2, container_options=FRAGMENTED), range(COUNT))
    raw = path.read_bytes()
    starts = [match.start() - 4 for match in re.finditer(b"moof", raw)]
    path.write_bytes(damaged(raw, kind, starts[fragment], starts[fragment + 1] - starts[fragment], rng))
    assert list(lost_frames(path)) == list(range(12 * fragment, 12 * fragment + 12))


@pytest.mark.parametrize("cluster", [0, 2])
def test_frames_after_a_damaged_cluster_keep_their_numbers(tmp_path, cluster):
    path = write_clip(tmp_path / "clip.mkv", Form("mkv", container_options=SHORT_CLUSTERS), range(COUNT))
    start, _ = packet_spans(path)[12 * cluster]
    blanked(path, start - 3, start + 2000)
    assert set(range(12 * cluster, 12 * cluster + 3)) <= lost_frames(path).keys() <= set(range(12 * cluster - 1, 36))


def test_damage_to_a_variable_rate_leaves_the_later_numbers_unknown(tmp_path, rng):
    form = Form("mkv", container_options=SHORT_CLUSTERS)
    path = write_clip(tmp_path / "clip.mkv", form, np.cumsum(rng.integers(1, 4, COUNT)))
    start, _ = packet_spans(path)[30]
    blanked(path, start - 3, start + 2000)
    index, pictures = read_all(path)
    assert numbers_shown(pictures) == {number: number for number in range(29)}
    assert index.fault.endswith("cannot be known from frame 29 on")


@pytest.mark.parametrize("form", [FORMS[0], Form("mkv"), Form("avi")], ids=str)
def test_the_frames_that_a_cut_has_taken_are_listed(tmp_path, form):
    path = write_clip(tmp_path / f"clip.{form.suffix}", form, range(COUNT))
    path.write_bytes(path.read_bytes()[: packet_spans(path)[50][0] + 100])
    lost = lost_frames(path)
    assert set(range(53, COUNT)) <= lost.keys() <= set(range(46, COUNT))
    assert "cut short" in lost[60]


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize("milliseconds", [-900, -50, 17, 100, 116, 20_000])
@pytest.mark.parametrize("has_loss", [False, True])
def test_a_stray_timestamp_moves_no_frame(tmp_path, b_frames, milliseconds, has_loss):
    path = write_clip(
        tmp_path / "clip.mkv", Form("mkv", b_frames=b_frames, container_options=SHORT_CLUSTERS), range(COUNT)
    )
    spans = packet_spans(path)
    raw = bytearray(path.read_bytes())
    stamp_at = spans[41][0] + 1  # A block opens with its track, and then its time.
    struct.pack_into(">h", raw, stamp_at, struct.unpack_from(">h", raw, stamp_at)[0] + milliseconds)
    path.write_bytes(raw)
    if has_loss:
        blanked(path, spans[16][0] - 3, spans[19][0])
    lost = lost_frames(path)
    assert lost.keys() <= (set(range(12, 48)) if has_loss else set())


def test_a_loss_just_after_a_keyframes_leading_frames_patches_no_frame(tmp_path):
    path = write_clip(tmp_path / "clip.ts", Form("ts", "mpeg2video", 2), range(COUNT))
    _, originals = read_all(path)
    start, _ = packet_spans(path)[13]  # The keyframe is packet 10, and frames 10 and 11 follow it in the file.
    blanked(path, start + 371, start + 411)  # The header of its third cell.
    _, pictures = read_all(path)
    assert set(range(24, COUNT)) <= pictures.keys()
    np.testing.assert_equal(pictures, {number: originals[number] for number in pictures})
