"""Video, with exact frame numbers.

Headers miscount frames and seeks miss, so a frame is numbered by its timestamp's rank among those of all packets. That
holds wherever decoding starts, and past damage. A video whose timestamps cannot be trusted is numbered by counting,
and so is always decoded from its start.
"""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np

from chainsdask.core.errors import UnreadableError
from chainsdask.io.images import check_size
from chainsdask.io.paths import StrPath

Index = dict[str, Any]
"""`stamps` and `keyframes` (sorted timestamps), `tick` (seconds a timestamp), `seekable`, `lost` and `fault`."""

_CHECKED_FRAMES = 16


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        # The prefix and the list stop a file's name or content from being followed as a URL.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore") as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise UnreadableError("it holds no video that can be decoded")
            stream = container.streams.video[0]
            check_size(stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.thread_count = 1
            yield stream
    except av.FFmpegError as error:
        raise UnreadableError(f"not a readable video ({error.strerror})") from None


def _packets(stream: Any) -> Iterator[Any]:
    with contextlib.suppress(av.FFmpegError):  # The frames past a break are reported as missing.
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


def _decoded(stream: Any) -> Iterator[Any]:
    for packet in itertools.chain(_packets(stream), [None]):
        with contextlib.suppress(av.FFmpegError):
            yield from stream.codec_context.decode(packet)


def _sound(stream: Any) -> Iterator[Any]:
    """Decoded frames with timestamps, but none between damage and the next keyframe: those are patched from others."""
    damaged = False
    for packet in itertools.chain(_packets(stream), [None]):
        if damaged and packet is not None and not packet.is_keyframe:
            continue
        try:
            frames = stream.codec_context.decode(packet)
            damaged = any(frame.is_corrupt for frame in frames)
            yield from (frame for frame in frames if frame.pts is not None)
        except av.FFmpegError:
            damaged = True


def index_video(path: str) -> Index:
    """List a video's frames from its packets, decoding only the first few to check that the two agree."""
    with _opened(path) as stream:
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        with av.logging.Capture() as logs:
            packets = [(one.pts, one.is_keyframe, one.is_discard, one.is_corrupt) for one in _packets(stream)]
        av.logging.set_level(None)
        tick, rate, promised = float(stream.time_base), float(stream.guessed_rate or 25), stream.frames
        form = stream.container.format.name
        complaints = [message.strip() for _, origin, message in logs if origin == form]
    with _opened(path) as stream:
        opening = [frame.pts for frame in itertools.islice(_decoded(stream), _CHECKED_FRAMES)]
    if not opening:
        raise UnreadableError("no frame of it can be decoded")
    if "mp4" in form and promised > len(packets) + _CHECKED_FRAMES:
        complaints.insert(0, f"it ends after {len(packets)} of the {promised} frames that it lists")
    complaints += ["a packet is corrupt"] * any(corrupt for *_, corrupt in packets)
    index: Index = {"fault": f"the video is damaged: {complaints[0]}" if complaints else "", "lost": np.zeros(0, int)}
    # An MPEG program stream stamps only some frames, and FFmpeg guesses the others differently after a seek.
    if form != "mpeg" and None not in opening and all(stamp is not None for stamp, *_ in packets):
        keyframes = np.array([stamp for stamp, key, *_ in packets if key], np.int64)
        # A recording that starts between keyframes opens with packets that give no frame.
        stamps = np.sort([stamp for stamp, _, discarded, _ in packets if stamp >= opening[0] and not discarded])
        ordered = (np.diff(stamps) > 0).all() and (np.diff(keyframes) > 0).all()
        if ordered and stamps[: len(opening)].tolist() == opening:
            index |= {"stamps": stamps, "keyframes": keyframes, "tick": tick, "seekable": True}
            return index | _mended(stamps, keyframes) if complaints and len(stamps) > 1 else index
    with _opened(path) as stream:
        count = sum(1 for _ in _decoded(stream))
    return index | {"stamps": np.arange(count), "keyframes": np.zeros(0, int), "tick": 1 / rate, "seekable": False}


def _mended(stamps: np.ndarray, keyframes: np.ndarray) -> Index:
    """At a steady rate, the gaps in a damaged video show how many packets it lost, and so the later frames' numbers."""
    gaps = np.diff(stamps)
    usual = gaps[np.abs(gaps / np.median(gaps) - 1) < 0.2]
    if len(usual) < 0.8 * len(gaps) or gaps.sum() > 10 * usual.sum():
        return {}
    # A damaged packet can have any timestamp. One that is off the beat from both its neighbours is no frame.
    off_beat = np.abs(gaps / usual.mean() - np.rint(gaps / usual.mean()).clip(1)) > 0.2
    stamps = np.delete(stamps, 1 + np.flatnonzero(off_beat[:-1] & off_beat[1:]))
    numbers = np.append(0, np.rint(np.diff(stamps) / usual.mean()).clip(1).cumsum()).astype(int)
    whole = np.rint(np.interp(np.arange(numbers[-1] + 1), numbers, stamps)).astype(np.int64)
    # What follows a lost frame is patched from others, up to the next keyframe.
    lost, groups = ~np.isin(whole, stamps), np.searchsorted(keyframes, whole, "right")
    latest = np.maximum.accumulate(np.where(lost, groups, -1))
    return {"stamps": whole, "lost": np.flatnonzero(latest == groups)}


def read_video(path: str, index: Index, numbers: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """The upright RGB frames that have the rising `numbers`, leaving out any that cannot be decoded."""
    stamps, keyframes = index["stamps"], index["keyframes"]
    wanted = np.array([number for number in numbers if number < len(stamps)], int)
    wanted = np.setdiff1d(wanted, index["lost"])
    # The keyframe before each wanted frame: where that jumps ahead, seeking is quicker than decoding on.
    starts = np.searchsorted(keyframes, stamps[wanted], "right") - 1
    converter = av.video.reformatter.VideoReformatter()
    breaks = np.flatnonzero(np.diff(starts) > 1) + 1
    for stretch, start in zip(np.split(wanted, breaks), np.split(starts, breaks)):
        if not len(stretch):
            continue
        remaining = set(stretch.tolist())
        for number, frame in _numbered(path, index, int(start[0]), int(stretch[0])):
            if number in remaining and not frame.is_corrupt:
                remaining.remove(number)
                pixels = _interleaved(converter.reformat(frame, format="gbrp", threads=1))
                yield number, np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
            if not remaining or number > stretch[-1] + _CHECKED_FRAMES:
                break


def _interleaved(frame: Any) -> np.ndarray:
    """RGB from planes. From video with full colour resolution, FFmpeg makes planes twice as fast as it does RGB."""
    green, blue, red = (np.ndarray((p.height, p.width), np.uint8, p, 0, (p.line_size, 1)) for p in frame.planes)
    return cv2.merge([red, green, blue])


def _numbered(path: str, index: Index, keyframe: int, first: int) -> Iterator[tuple[int, Any]]:
    """Decoded frames with their numbers, from frame `first` or earlier."""
    stamps, back = index["stamps"], 1
    while True:
        with _opened(path) as stream:
            if not index["seekable"]:
                yield from enumerate(_decoded(stream))
                return
            if keyframe > 0:
                # The first packet names the encoder, and FFmpeg decodes some old x264 files wrongly unless it knows.
                next(_decoded(stream), None)
                with contextlib.suppress(av.FFmpegError):
                    stream.container.seek(int(index["keyframes"][keyframe]), stream=stream)
            frames = _sound(stream)
            if keyframe > 0:
                frames = itertools.dropwhile(lambda frame: not frame.key_frame, frames)
            landed = next(frames, None)
            if keyframe <= 0 or (landed is not None and landed.pts <= stamps[first]):
                for frame in itertools.chain([landed] if landed is not None else [], frames):
                    number = int(np.searchsorted(stamps, frame.pts))
                    if number < len(stamps) and stamps[number] == frame.pts:
                        yield number, frame
                return
        # The seek overshot, as it does in MPEG streams: aim earlier.
        keyframe, back = keyframe - back, back * 2


def write_video(
    path: StrPath, pictures: Iterable[np.ndarray], rate: float, size: tuple[int, int], pixel_aspect: float = 1.0
) -> None:
    """H.264, which browsers and slide shows play. Every RGB picture is stretched to `size`, made even."""
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options={"preset": "veryfast"})
        stream.width, stream.height = (length + length % 2 for length in size)
        stream.pix_fmt = "yuv420p"
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
