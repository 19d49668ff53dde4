import cv2
import numpy as np

from chainsdask.features.hog import FLAT, hog, mirrored, whitened


def plain_hog(grey):
    padded = np.pad(grey.astype(float), 1, "edge")
    gx, gy = padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]
    # A vertical gradient is halfway between two directions, and goes to the one on the right.
    directions = np.rint(np.arctan2(gy, gx + 1e-6) / (np.pi / 9)).astype(int) % 18
    down, across = ((1 - np.abs((np.arange(n) - 3.5) / 8 - np.arange(n // 8)[:, None])).clip(0) for n in grey.shape)
    signed = np.einsum(
        "ry,cx,yxk->rck", down, across, np.hypot(gx, gy)[..., None] * (directions[..., None] == np.arange(18))
    )
    cells = np.dstack([signed, signed[..., :9] + signed[..., 9:]])
    energy, features = (cells[..., 18:] ** 2).sum(2), np.zeros((len(down) - 2, len(across) - 2, 32))
    for y, x, v, u in np.ndindex(*features.shape[:2], 2, 2):
        clipped = np.minimum(
            cells[y + 1, x + 1] / np.sqrt(energy[y + v : y + v + 2, x + u : x + u + 2].sum() + FLAT), 0.2
        )
        features[y, x, :27] += clipped / 2
        features[y, x, 27 + 2 * v + u] = clipped.sum() / 8
    return features


def test_fast_hog_equals_a_plain_one(rng):
    grey = cv2.GaussianBlur(rng.integers(0, 256, (56, 72), np.uint8), (0, 0), 1.5)
    np.testing.assert_allclose(hog(grey), plain_hog(grey), atol=1e-5)


def test_the_strongest_stripes_do_not_overflow_a_histogram():
    stripes = (np.indices((40, 40)).sum(0) // 2 % 2 * 255).astype(np.uint8)
    np.testing.assert_allclose(hog(stripes), plain_hog(stripes), atol=1e-5)


def test_mirrored_features_are_those_of_the_mirrored_picture(rng):
    grey = rng.integers(0, 256, (48, 64), np.uint8)
    assert (
        np.abs(mirrored(hog(grey)) - hog(grey[:, ::-1].copy())).mean()
        < 0.002
        < np.abs(hog(grey) - hog(grey[:, ::-1].copy())).mean()
    )


def test_whitened_weights_score_plain_features_as_plain_weights_do_whitened_ones(rng):
    weights, features = rng.normal(size=(2, 3, 5, 4, 32)).astype("f4")
    scores = (whitened(weights, 0.2) * features).sum((1, 2, 3)), (weights * whitened(features, 0.2)).sum((1, 2, 3))
    np.testing.assert_allclose(*scores, atol=1e-3)
    np.testing.assert_allclose(whitened(mirrored(features), 0.2), mirrored(whitened(features, 0.2)), atol=1e-5)
    assert whitened(np.ones((5, 4, 32), "f4"), 0.2)[2, 2, 20] < 0.4


def test_a_picture_too_small_for_a_cell_has_no_features():
    assert hog(np.zeros((10, 100), np.uint8)).size == 0
