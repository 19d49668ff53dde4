"""Clips whose frames show their own numbers, and ways to damage them."""

import dataclasses
from fractions import Fraction

import av
import cv2
import numpy as np

from chainsdask.io.brightness import as_rgb
from chainsdask.io.frames import index_of, read_frames
from chainsdask.io.video import index_video, read_video
from tests.support import number_shown, numbered_frame

RATE = 30
FRAGMENTED = (("movflags", "frag_keyframe+empty_moov+default_base_moof"),)
OPEN_GOP = (("x264-params", "open-gop=1:scenecut=0:b-adapt=0"),)
_ONE_THREAD = {
    "libx264": {"x264-params": "scenecut=0:b-adapt=0"},
    "libx265": {"x265-params": "pools=none:frame-threads=1:log-level=none:scenecut=0:keyint=12:min-keyint=12"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "mpeg4": {"sc_threshold": "1000000000"},
    "mpeg2video": {"sc_threshold": "1000000000"},
}


@dataclasses.dataclass(frozen=True)
class Form:
    suffix: str
    codec: str = "libx264"
    b_frames: int = 0
    codec_options: tuple = ()
    container_options: tuple = ()
    container: str | None = None
    pixel_format: str = "yuv420p"
    size: tuple = (96, 64)
    rate: int = RATE
    sound: str | None = None

    def __str__(self):
        options = "".join(f"-{value}" for _, value in self.codec_options + self.container_options)
        return f"{self.suffix}-{self.codec}-b{self.b_frames}{options}{self.sound or ''}"


def picture(number):
    """Its number in stripes, between bands of noise that give each packet some bulk."""
    pixels = numbered_frame(number).copy()
    pixels[:16] = np.random.default_rng(number).integers(0, 256, (16, 96, 1))
    return pixels


def write_clip(path, form, slots, first_packet=0):
    """Frame n is shown at `slots[n]` periods. The packets before `first_packet` are left out."""
    with av.open(str(path), "w", format=form.container, container_options=dict(form.container_options)) as container:
        options = {"g": "12", "bf": str(form.b_frames)} | _ONE_THREAD.get(form.codec, {}) | dict(form.codec_options)
        stream = container.add_stream(form.codec, form.rate, options=options)
        stream.codec_context.width, stream.codec_context.height = form.size
        stream.codec_context.pix_fmt = form.pixel_format
        stream.codec_context.thread_count = 1
        packets = []
        if form.sound:
            packets += silence(container.add_stream(form.sound, 44100, layout="mono"), (slots[-1] + 1) / form.rate)
        for number, slot in enumerate(slots):
            frame = av.VideoFrame.from_ndarray(picture(number), format="rgb24")
            frame.pts = int(slot)
            frame.time_base = Fraction(1, form.rate)
            packets += stream.encode(frame)
        container.mux([*packets, *stream.encode()][first_packet:])
    return path


def silence(stream, seconds):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, round(seconds * 44100)), np.int16), "s16", "mono")
    frame.sample_rate = 44100
    frame.pts = 0
    return [*stream.encode(frame), *stream.encode()]


def packet_spans(path):
    """Each packet's first byte and its size."""
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def read_all(path, numbers=None):
    """The index, and the pictures that can be read, by number. They are decoded in this process, which is quicker."""
    index = index_video(str(path))
    return index, read_some(path, index, range(index.count) if numbers is None else numbers)


def read_some(path, index, numbers):
    return {number: as_rgb(pixels) for number, pixels in read_video(str(path), index, numbers)}


def numbers_shown(pictures):
    return {number: number_shown(cv2.resize(pixels, (96, 64))) for number, pixels in pictures.items()}


def damaged(raw, kind, start, length, rng):
    if kind == "truncation":
        return raw[:start]
    length = min(length, len(raw) - start)
    replacement = {"zeros": bytes(length), "noise": rng.bytes(length), "cut": b""}[kind]
    return raw[:start] + replacement + raw[start + length :]


def shown(path, numbers):
    """The number that each frame shows, or None, as a run reads them."""
    return [
        None if one.image is None else number_shown(one.image)
        for one in read_frames(str(path), index_of(str(path)), numbers)
    ]
