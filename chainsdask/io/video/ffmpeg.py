"""Opening, demuxing and decoding through FFmpeg, with its complaints heard."""

import contextlib
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import av

from chainsdask.core.errors import UnreadableError
from chainsdask.io.frame_index import Repairs
from chainsdask.io.images import check_size
from chainsdask.io.video.payloads import is_visibly_damaged

MOST_REORDERED = 16
"""How far a frame can be shown from its place in the order of decoding, by the H.264 and HEVC standards."""
PYAV_VERSION = int(av.__version__.split(".")[0])

# Before version 19, PyAV refuses a file whose title is not UTF-8 unless it is told not to. Now it has no such option.
_ANY_METADATA = {"metadata_errors": "ignore"} if PYAV_VERSION < 19 else {}

# Decoders grumble at the metadata of many healthy cameras. These are what they say of a picture that they then patch.
_PICTURE_DAMAGE = re.compile(
    "error while decoding|undecodable NALU|Error parsing NAL unit|Could not find ref|cu_qp_delta|CABAC_MAX_BIN"
    "|error dc|error count|error y=|bad vlc|^overread [0-9]+$|damaged|slice end not reached|slice mismatch"
    "|SOS before SOF|decode_sos|huffman table decode|^(dqt|dht|sof0|sos):"
    "|AC EOB marker|Concealing bitstream|CRC mismatch|bytestream end mismatching"
)


class LogLine(NamedTuple):
    level: int
    origin: str
    text: str


class Decoding(NamedTuple):
    """What one packet gave. Each frame's `pts` is the ordinal of the packet that it was coded in."""

    frames: list[Any]
    failed: bool


class _PatchedFile(io.FileIO):
    def __init__(self, path: str, patches: Sequence[tuple[int, bytes]]) -> None:
        super().__init__(path)
        self._patches = patches

    def read(self, size: Any = -1) -> bytes:
        position = self.tell()
        data = bytearray(super().read(size))
        for start, patch in self._patches:
            first = max(start, position)
            end = min(start + len(patch), position + len(data))
            if first < end:
                data[first - position : end - position] = patch[first - start : end - start]
        return bytes(data)


@contextlib.contextmanager
def listening() -> Iterator[list[tuple[int, str, str]]]:
    """A list that gains FFmpeg's warnings and errors, each with the fields of a `LogLine`."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level)


@contextlib.contextmanager
def opened(path: str, repairs: Repairs, **options: str) -> Iterator[Any]:
    """The file's video stream."""
    # This list, and the prefix below, stop a file's name or content from being followed as a URL.
    options["protocol_whitelist"] = "file"
    if repairs.follow_avi_index:
        options["fflags"] = options.get("fflags", "") + "+sortdts"
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(_PatchedFile(path, repairs.patches)) if repairs.patches else f"file:{path}"
        try:
            container = stack.enter_context(av.open(source, container_options=options, **_ANY_METADATA))
        except av.FFmpegError as error:
            raise UnreadableError(f"not a readable video ({error.strerror})") from None
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise UnreadableError("it holds no video that can be decoded")
        stream = container.streams.video[0]
        check_size(stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.thread_count = 1
        yield stream


def demuxed(stream: Any) -> Iterator[Any]:
    """The stream's packets from where it stands. A break that FFmpeg cannot pass raises its error."""
    # PyAV stumbles, at the end of the file, over any stream that damage has made up since the file was opened.
    with contextlib.suppress(IndexError):
        yield from (packet for packet in stream.container.demux(stream) if packet.size)


def readable_packets(stream: Any) -> Iterator[Any]:
    with contextlib.suppress(av.FFmpegError):  # Indexing reports the break.
        yield from demuxed(stream)


def decode(stream: Any, packet: Any, ordinal: int) -> Decoding:
    packet.pts = ordinal
    packet.dts = None
    with listening() as lines:
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            return Decoding([], failed=True)
    patched = any(_PICTURE_DAMAGE.search(LogLine(*line).text) for line in lines)
    is_damaged = is_visibly_damaged(bytes(packet), stream.codec_context.name)
    return Decoding([frame for frame in frames if frame.pts is not None], failed=patched or is_damaged)


def drain(stream: Any) -> list[Any]:
    """The frames that the decoder still holds. It is then ready to start again at a keyframe."""
    frames = []
    with contextlib.suppress(av.FFmpegError):
        frames = stream.codec_context.decode(None)
    stream.codec_context.flush_buffers()
    return [frame for frame in frames if frame.pts is not None]


def is_predicted(frame: Any) -> bool:
    """Whether a frame was decoded from others."""
    return not frame.key_frame and frame.pict_type in (av.video.frame.PictureType.P, av.video.frame.PictureType.B)
