"""TIFF files, read by their series and axes: plain stacks, ImageJ's, OME's and BigTIFF."""

import contextlib
import logging
import logging.handlers
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image

from chainsdask.core.errors import UnreadableError
from chainsdask.io.images import check_size, read_still

_AXIS_NAMES = {"T": "time points", "Z": "slices", "C": "channels"}
_MOST_CHANNELS = 3
# Scripts that save a plain stack for ImageJ often get its pages marked as channels. Microscopes seldom have more.
_MOST_TRUE_CHANNELS = 4
_SECONDS_IN = {"sec": 1.0, "s": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0, "h": 3600.0, "hour": 3600.0}
_PILLOW_MODES = {tifffile.PHOTOMETRIC.SEPARATED: "CMYK", tifffile.PHOTOMETRIC.YCBCR: "YCbCr"}
_MOST_PLANES = 50_000_000


class _Layout(NamedTuple):
    pages: Sequence[Any]
    """Those that the file has. In a file with one directory, the other planes follow its page's pixels."""
    planes: np.ndarray
    """(frames, channels) positions among the pages."""


class Stack(contextlib.ExitStack):
    """An open TIFF. A single image is a stack of one frame."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        errors = logging.handlers.BufferingHandler(capacity=1000)
        errors.setLevel(logging.ERROR)
        tifffile.logger().addHandler(errors)
        try:
            # A file of a set stands for its own frames, or else each file would give all the set's.
            self._file = self.enter_context(
                tifffile.TiffFile(path, _multifile=False, is_mmstack=False, is_ndtiff=False)
            )
            self._layout = _layout(self._file)
        except (tifffile.TiffFileError, IndexError):
            self.close()
            read_still(path)  # It says what is wrong, or reads an image that is a TIFF only in name.
            self._layout = _Layout([], np.zeros((1, 1), int))
        finally:
            tifffile.logger().removeHandler(errors)
        self.count = len(self._layout.planes)
        self.is_cut_short = any(
            re.search("page offset|corrupted IFD|corrupted tag list", error.getMessage()) for error in errors.buffer
        )
        """Whether its chain of pages breaks, so that there may have been more."""

    def frame(self, number: int) -> np.ndarray:
        """Upright pixels at the file's depth: (height, width), or (height, width, 3 or 4) in RGB."""
        if not self._layout.pages:
            return read_still(self._path)
        # OpenCV reads a single image as it does any other. But it garbles deep colours that are stored a plane each.
        is_deep_and_planar = self.is_deep() and self._file.pages.first.axes.startswith("S")
        if self._layout.planes.size == 1 and not is_deep_and_planar:
            with contextlib.suppress(UnreadableError):  # It is of a kind that only tifffile reads.
                return read_still(self._path)
        channels = [self._plane(position) for position in self._layout.planes[number]]
        if len(channels) == 1:
            return channels[0]
        if len(channels) == 2:  # Magenta and green, which keep both in view, and both in the grey.
            channels.append(channels[0])
        return np.stack([channel if channel.ndim == 2 else channel.max(axis=2) for channel in channels], axis=2)

    def is_deep(self) -> bool:
        return bool(self._layout.pages) and self._file.pages.first.bitspersample > 8

    def times(self) -> np.ndarray | None:
        """Seconds from frame 0, if ImageJ has recorded the interval."""
        metadata = self._file.imagej_metadata or {}
        seconds = _SECONDS_IN.get(metadata.get("tunit", "sec"), 0) * metadata.get("finterval", 0)
        return np.arange(self.count) * seconds if seconds > 0 else None

    def _plane(self, position: int) -> np.ndarray:
        pages = self._layout.pages
        is_appended = len(pages) == 1 and position > 0 and pages[0].is_final
        page_number = 0 if is_appended else position
        page = pages[page_number] if page_number < len(pages) else None
        if page is None:
            raise UnreadableError("the frame is missing from the stack")
        directory = page.keyframe
        check_size(directory.imagewidth, directory.imagelength)
        try:
            if is_appended:
                offset = page.dataoffsets[0] + position * page.nbytes
                kind = self._file.byteorder + page.dtype.char
                pixels = self._file.filehandle.read_array(kind, page.size, offset).reshape(page.shape)
            else:
                pixels = page.asarray(maxworkers=1)
        except (ValueError, RuntimeError) as error:
            raise UnreadableError(f"the frame is truncated or corrupt ({error})") from None
        if directory.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        return _upright(_in_true_colours(pixels, directory), directory)


def _layout(file: tifffile.TiffFile) -> _Layout:
    metadata = file.imagej_metadata or {}
    if not file.is_ome and metadata.get("images", 1) > 1 and (lengths := _imagej_lengths(metadata)):
        # From the description itself, so that a stack that is cut short still has all its frames' numbers.
        return _Layout(_all_pages(file), _planes("TZC", lengths))
    series = [one for one in file.series if not one.keyframe.is_reduced and any(page is not None for page in one)]
    if not series:
        series = file.series[:1]
    if len(series) > 1 and (file.is_ome or any(len(_outer_axes(one)[0]) > 1 for one in series)):
        raise UnreadableError(f"it holds {len(series)} series, such as stage positions; save each as its own file")
    if len(series) > 1 or series[0].kind == "generic":  # Pages of several sizes, or that were written one by one.
        pages = [page for page in _all_pages(file) if not page.is_reduced] or [file.pages.first]
        return _Layout(pages, _planes("I", [len(pages)]))
    planes = _planes(*_outer_axes(series[0]))
    if file.is_ome and len(set(re.findall('FileName="([^"]*)"', file.ome_metadata or ""))) > 1:
        is_here = np.array([page is not None for page in series[0]])
        planes = planes[is_here[planes].any(axis=1)]
    has_one_directory = len(file.pages) == 1 and not file.is_ome
    return _Layout([file.pages.first] if has_one_directory else series[0], planes)


def _all_pages(file: tifffile.TiffFile) -> Sequence[Any]:
    file.pages.cache = False
    file.pages.useframes = False
    return file.pages


def _imagej_lengths(metadata: dict[str, Any]) -> list[int] | None:
    lengths = [metadata.get(name, 1) for name in ("frames", "slices", "channels")]
    if math.prod(lengths) == 1:
        return [metadata["images"], 1, 1]
    return lengths if math.prod(lengths) == metadata["images"] else None


def _outer_axes(series: Any) -> tuple[str, list[int]]:
    """The axes along which a series' pages are laid, and their lengths."""
    lengths = list(series.shape)
    while lengths and math.prod(series.shape[len(lengths) :]) < series.keyframe.size:
        lengths.pop()
    return series.axes[: len(lengths)], lengths


def _planes(axes: str, lengths: Sequence[int]) -> np.ndarray:
    """(frames, channels) positions among pages that are laid along these axes."""
    if math.prod(lengths) > _MOST_PLANES:
        raise UnreadableError(
            f"it claims {math.prod(lengths)} pages, past the limit of {_MOST_PLANES // 10**6} million"
        )
    long_axes = [(axis, length) for axis, length in zip(axes, lengths) if length > 1]
    channels = dict(long_axes).get("C", 1)
    if len(long_axes) == 1 and channels > _MOST_TRUE_CHANNELS:
        channels = 1
    elif channels > _MOST_CHANNELS:
        raise UnreadableError(f"it has {channels} channels, and a picture holds 3; save the ones to use as a new stack")
    elif len(long_axes) - (channels > 1) > 1:
        shape = " by ".join(f"{length} {_AXIS_NAMES.get(axis, 'pages')}" for axis, length in long_axes)
        raise UnreadableError(f"it has {shape}, so its frames are ambiguous; save one slice, or a projection")
    planes = np.arange(math.prod(lengths))
    is_channel_first = channels > 1 and long_axes[0] == ("C", channels)
    return planes.reshape(channels, -1).T if is_channel_first else planes.reshape(-1, channels)


def _in_true_colours(pixels: np.ndarray, directory: Any) -> np.ndarray:
    photometric = directory.photometric
    if photometric == tifffile.PHOTOMETRIC.PALETTE and directory.bitspersample <= 8:
        palette = directory.colormap.T
        return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[pixels.astype(np.uint8)]
    if directory.bitspersample < 8:
        pixels = pixels.astype(np.uint8) * np.uint8(255 // (2**directory.bitspersample - 1))
    if photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype == np.uint8:
        return 255 - pixels
    is_decoded_to_rgb = photometric == tifffile.PHOTOMETRIC.YCBCR and "JPEG" in directory.compression.name
    if photometric in _PILLOW_MODES and pixels.dtype == np.uint8 and not is_decoded_to_rgb:
        size = (directory.imagewidth, directory.imagelength)
        return np.asarray(Image.frombytes(_PILLOW_MODES[photometric], size, pixels.tobytes()).convert("RGB"))
    return pixels


def _upright(pixels: np.ndarray, directory: Any) -> np.ndarray:
    orientation = int(directory.tags.valueof("Orientation", 1))
    if orientation >= 5:  # TIFF's orientations 5 to 8 are 1 to 4, with rows for columns.
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
