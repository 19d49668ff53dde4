"""Still images and TIFF stacks, decoded to upright 8-bit RGB."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from chainsdask.core.errors import UnreadableError

MOST_PIXELS = 150_000_000


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadableError(f"{width} x {height} pixels is past the limit of {MOST_PIXELS // 10**6} megapixels")


def _open(path: str) -> Image.Image:
    try:
        image = Image.open(path)
    except UnidentifiedImageError:
        raise UnreadableError("not an image" if Path(path).stat().st_size else "the file is empty") from None
    except Image.DecompressionBombError:
        raise UnreadableError(f"past the limit of {MOST_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError) as error:
        raise UnreadableError(getattr(error, "strerror", None) or str(error)) from None
    check_size(*image.size)
    return image


def image_size(path: str) -> tuple[int, int]:
    """The upright (width, height), from the header."""
    with _open(path) as image:
        turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return image.size[::-1] if turned else image.size


def count_pages(path: str) -> int:
    with _open(path) as image:
        return getattr(image, "n_frames", 1)


def read_pages(path: str, numbers: Sequence[int]) -> Iterator[np.ndarray]:
    """The given pages of a TIFF stack, or page 0 of any image."""
    with _open(path) as image:
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            for number in numbers:
                image.seek(number)
                check_size(*image.size)
                page = ImageOps.exif_transpose(image)
                yield as_rgb(np.asarray(page if page.mode.startswith(("I", "F", "L")) else page.convert("RGB")))
            return
    if any(numbers):
        raise UnreadableError("a still image has only frame 0")
    # From bytes, since imread pads a truncated JPEG and crashes on a name that is not UTF-8.
    # OpenCV rather than Pillow, which drops the low byte of 16-bit colour.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise UnreadableError("the image is truncated or corrupt")
    yield as_rgb(pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """(height, width, 3) uint8, from grey, RGB or either with alpha, at any depth.

    A file does not say how many of its 16 bits the camera used, so white is taken to be the top of the least of 8, 10,
    12, 14 or 16 bits that holds the brightest pixel. Floats up to 1 have white at 1.
    """
    if pixels.ndim == 3 and pixels.shape[2] <= 4:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    elif pixels.ndim != 2:
        raise ValueError(f"an image is (height, width) or (height, width, 1 to 4 channels), not {pixels.shape}")
    if not pixels.size:
        raise ValueError("the image has no pixels")
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0).clip(0)
        brightest = float(values.max())
        whites = [1] * (pixels.dtype.kind in "fb") + [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
        pixels = cv2.convertScaleAbs(values, alpha=255 / next((w for w in whites if w >= brightest), brightest))
    pixels = np.ascontiguousarray(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels
