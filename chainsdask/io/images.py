"""Still images."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from chainsdask.core.errors import UnreadableError

MOST_PIXELS = 150_000_000
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNK = struct.Struct(">I4s")
_PNG_CHECKSUM_BYTES = 4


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


def pending_orientation(image: Image.Image, path: str) -> int:
    """The EXIF orientation, 1 to 8, by which `read_still` turns the image that was opened from `path`.

    It is 1 for a TIFF, whose size Pillow gives upright already.
    """
    # Not `getexif`, which decodes a whole PNG, and heeds an orientation in XMP that OpenCV does not.
    data = image.info.get("exif", b"")
    if not data and image.format == "PNG":  # Pillow has read only the chunks before the pixels.
        with open(path, "rb") as file:
            data = next((file.read(length) for kind, length in png_chunks(file) if kind == b"eXIf"), b"")
    exif = Image.Exif()
    try:
        exif.load(data)
        orientation = exif.get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # How Pillow reports damaged EXIF.
        return 1
    return orientation if orientation in range(1, 9) else 1


def png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each chunk's kind and length, while the file stands at its content. They end at any damage."""
    position = file.seek(len(PNG_SIGNATURE))
    while len(header := file.read(_PNG_CHUNK.size)) == _PNG_CHUNK.size:
        length, kind = _PNG_CHUNK.unpack(header)
        if not kind.isalpha():
            return
        yield kind, length
        position = file.seek(position + _PNG_CHUNK.size + length + _PNG_CHECKSUM_BYTES)


def read_still(path: str) -> np.ndarray:
    """Upright pixels at the file's depth: (height, width) or, in RGB, (height, width, 3)."""
    open_image(path).close()
    # From bytes, since imread pads a truncated JPEG and crashes on a name that is not UTF-8.
    # OpenCV rather than Pillow, which drops the low byte of 16-bit colour.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise UnreadableError("the image is truncated or corrupt")
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
