import cv2
import numpy as np
import pytest

from chainsdask.features.lattice import Lattice
from chainsdask.features.views import view_of


@pytest.mark.parametrize("degrees", [90, 200, 33])
def test_a_strip_turns_with_the_picture(rng, degrees):
    image = cv2.resize(rng.integers(0, 256, (12, 12, 3), np.uint8), (240, 240), interpolation=cv2.INTER_CUBIC)
    (starts, ends), view = rng.uniform(40, 200, (2, 30, 2)), view_of(image.shape, 1.0, degrees=degrees)
    plain = Lattice(image).strips(starts, ends, np.zeros(3, "f4"))
    turned = Lattice(view.render(image)).strips(view.from_image(starts), view.from_image(ends), np.zeros(3, "f4"))
    for columns in (slice(400), slice(400, None)):
        gaps = np.linalg.norm(plain[:, None, columns] - turned[:, columns], axis=-1)
        assert np.median(gaps.diagonal()) < 0.35 * np.median(gaps)
