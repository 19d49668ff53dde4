"""Still images."""

import os

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from chainsdask.core.errors import UnreadableError
from chainsdask.io.brightness import as_rgb

__all__ = ["MOST_PIXELS", "as_rgb", "check_size", "image_size", "open_image", "read_still"]

MOST_PIXELS = 150_000_000
_FIRST_TRANSPOSING_ORIENTATION = 5


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadableError(f"{width} x {height} pixels is past the limit of {MOST_PIXELS // 10**6} megapixels")


def open_image(path: str) -> Image.Image:
    """An image of which only the header has been read."""
    try:
        image = Image.open(path)
    except UnidentifiedImageError:
        raise UnreadableError("not an image" if os.path.getsize(path) else "the file is empty") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"past the limit of {MOST_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError) as error:
        raise UnreadableError(getattr(error, "strerror", None) or str(error)) from None
    check_size(*image.size)
    return image


def image_size(path: str) -> tuple[int, int]:
    """The upright (width, height), from the header."""
    with open_image(path) as image:
        width, height = image.size
        if image.format == "TIFF":  # Pillow has turned its size already.
            return width, height
        is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) >= _FIRST_TRANSPOSING_ORIENTATION
        return (height, width) if is_turned else (width, height)


def read_still(path: str) -> np.ndarray:
    """Upright pixels at the file's depth: (height, width) or, in RGB, (height, width, 3)."""
    open_image(path).close()
    # From bytes, since imread pads a truncated JPEG and crashes on a name that is not UTF-8.
    # OpenCV rather than Pillow, which drops the low byte of 16-bit colour.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise UnreadableError("the image is truncated or corrupt")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
