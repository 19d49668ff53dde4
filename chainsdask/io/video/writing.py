"""Writing video."""

from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np

from chainsdask.io.paths import StrPath


def write_video(
    path: StrPath, pictures: Iterable[np.ndarray], rate: float, size: tuple[int, int], pixel_aspect: float = 1.0
) -> None:
    """H.264, which browsers and slide shows play. Every RGB picture is stretched to `size`, made even.

    `pixel_aspect` is the width over the height at which a player is to show a pixel.
    """
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options={"preset": "veryfast"})
        encoder = stream.codec_context
        encoder.width, encoder.height = (length + length % 2 for length in size)
        encoder.pix_fmt = "yuv420p"
        if pixel_aspect != 1:
            encoder.sample_aspect_ratio = Fraction(pixel_aspect).limit_denominator(1000)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
