"""Animated GIF, PNG and WebP."""

import contextlib
import os

import numpy as np
from PIL import Image, ImageOps

from chainsdask.io.images import PNG_SIGNATURE, check_size, open_image, png_chunks

_WEBP_FLAGS_AT = 20
_WEBP_IS_ANIMATED = 2


def may_be_animated(path: str) -> bool:
    """From a few bytes and with no decoder, since a study may hold a million plain images."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        opening = file.read(_WEBP_FLAGS_AT + 1)
        if opening[8:16] == b"WEBPVP8X":
            return any(flags & _WEBP_IS_ANIMATED for flags in opening[_WEBP_FLAGS_AT:])
        if not opening.startswith(PNG_SIGNATURE):
            return opening.startswith(b"GIF8")
        # An animation is announced before the first pixels.
        return next((kind == b"acTL" for kind, _ in png_chunks(file) if kind in (b"acTL", b"IDAT")), False)
    return False


class Animation(contextlib.ExitStack):
    """Each frame is drawn on the last, so they are quick to read only in rising order."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._image: Image.Image = self.enter_context(open_image(path))
        # A PNG may open with a poster, for viewers that cannot play it.
        self._first = int(self._image.info.get("default_image", False))
        self.count: int = getattr(self._image, "n_frames", 1) - self._first

    def frame(self, number: int) -> np.ndarray:
        """(height, width) at the file's depth, or (height, width, 3) in 8-bit RGB."""
        self._image.seek(self._first + number)
        check_size(*self._image.size)
        upright = ImageOps.exif_transpose(self._image)
        return np.asarray(upright if upright.mode.startswith("I") else upright.convert("RGB"))

    def times(self) -> np.ndarray | None:
        """Seconds from frame 0, as far as the frames can be read. None if they have no durations."""
        milliseconds = []
        with contextlib.suppress(OSError, EOFError, SyntaxError):  # Pillow's errors for a damaged frame.
            for number in range(self.count):
                self._image.seek(self._first + number)
                self._image.load()
                milliseconds.append(self._image.info.get("duration", 0))
        return np.append(0, np.cumsum(milliseconds[:-1])) / 1000 if any(milliseconds) else None
