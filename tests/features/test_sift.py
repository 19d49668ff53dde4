import cv2
import numpy as np
import pytest

from chainsdask.features import sift
from chainsdask.features.lattice import Lattice
from chainsdask.features.pyramid import Pyramid, zooms_for
from chainsdask.features.views import view_of


def plain_sift(grey, point, step, bin_width):
    """Pixel by pixel, with angles."""
    root = np.sqrt(grey / 255)
    histogram = np.zeros((4, 4, 8))
    for y, x in np.ndindex(grey.shape[0] - 2, grey.shape[1] - 2):
        y, x = y + 1, x + 1
        gx, gy = root[y, x + 1] - root[y, x - 1], root[y + 1, x] - root[y - 1, x]
        turns = np.arctan2(gy, gx) % (2 * np.pi) / (np.pi / 4)
        past = turns % 1 * np.pi / 4
        shares = np.hypot(gx, gy) * np.sin([np.pi / 4 - past, past]) / np.sin(np.pi / 4)
        node = np.array([x, y]) // step * step + step // 2
        across, down = (1 - np.abs((node - point)[:, None] / bin_width - (np.arange(4) - 1.5))).clip(0) / bin_width
        for k, share in enumerate(shares):
            histogram[..., (int(turns) + k) % 8] += share * np.outer(down, across)
    return np.sqrt(histogram.ravel() / (histogram.sum() + sift.FLAT))


@pytest.mark.parametrize("step", [1, 3])
def test_fast_descriptor_equals_a_plain_one(rng, step):
    grey = cv2.GaussianBlur(rng.integers(0, 256, (102, 105), np.uint8), (0, 0), 1.2)
    point = np.array([52, 49])
    fast = Lattice(np.dstack([grey] * 3), step).describe(point[None], context=1, colour=False)[0]
    np.testing.assert_allclose(fast[:128], plain_sift(grey, point, step, 6), atol=1e-4)
    np.testing.assert_allclose(fast[128:], plain_sift(grey, point, step, 18), atol=1e-4)


def test_edge_points_lie_on_edges_even_in_a_dark_frame():
    picture = np.full((60, 90, 3), 4, np.uint8)
    picture[:, 46:] = 12
    points = Lattice(picture).edge_points(6)
    assert len(points) == 10
    assert set(points[:, 0]) == {46}


@pytest.mark.parametrize(
    ("zoom", "degrees", "mirrored"), [(1, 0, False), (0.2, 30, True), (0.45, 200, False), (2.3, -75, True)]
)
def test_a_view_puts_pixels_where_it_puts_points(zoom, degrees, mirrored):
    spot, (down, across) = np.array([171.0, 140.0]), np.indices((301, 403))
    image = (255 * np.exp(-((across - spot[0]) ** 2 + (down - spot[1]) ** 2) / 400)).astype(np.uint8)
    view = view_of(image.shape, zoom, spot + 9, 90 * zoom, degrees=degrees, mirrored=mirrored)
    for picture in (view.render(image), Pyramid(image).render(view)):
        centre = [(axis * picture).sum() / picture.sum() for axis in np.indices(picture.shape)[::-1]]
        np.testing.assert_allclose(view.to_image(np.array(centre)), spot, atol=0.1)


@pytest.mark.parametrize("width", [300, 1536, 1600, 3200])
def test_each_place_of_a_level_belongs_to_one_tile(rng, width):
    points = rng.uniform(0, (width, 1700), (500, 2))
    tiles = list(Pyramid(np.zeros((1700, width), np.uint8)).tiles(1.0, (9, 9), 80))
    assert (sum(tile.owns(tile.view.from_image(points)) for tile in tiles) == 1).all()
    assert max(max(tile.view.size) for tile in tiles) < 1800


def test_zooms_cover_the_sizes_that_fit():
    sizes = 48 / np.array(zooms_for((480, 640), 48, (40, 10_000), 1.2))
    assert sizes[0] == pytest.approx(40)
    assert 554 < sizes[-1] < 800
