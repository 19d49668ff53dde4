"""Drawn pictures of nothing in particular, which stand for scenes that no labelled frame shows."""

import cv2
import numpy as np

# The numbers of blotches across a picture, in each of its layers.
_BLOTCHES = np.array([3, 6, 12, 24, 48])
_MOST_SHAPES = 12
# In grey levels.
_MOST_NOISE = 8.0


def clutter(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """An RGB picture of `size` (width, height): blotches of any roughness and contrast, under ovals and lines."""
    roughness = rng.uniform(-1.5, 0)
    blotches = np.zeros(size[::-1], np.float32)
    for count in _BLOTCHES:
        layer = rng.standard_normal((count, count), np.float32) * np.float32(rng.random() * count**roughness)
        blotches += cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC)
    steepness = np.float32(np.exp(rng.uniform(-1.5, 1.5))) / (blotches.std() + np.float32(1e-6))
    shade = np.tanh(steepness * blotches + np.float32(rng.normal()))
    grey = cv2.convertScaleAbs(shade, alpha=rng.uniform(20, 90), beta=rng.uniform(90, 170))
    side = max(size)
    for _ in range(rng.integers(-_MOST_SHAPES // 2, _MOST_SHAPES + 1)):
        start, end = rng.integers(0, size, (2, 2)).tolist()
        level = int(rng.integers(256))
        if rng.random() < 0.5:
            axes = (side * np.exp(rng.uniform(-3.5, -1, 2))).astype(int).tolist()
            cv2.ellipse(grey, start, axes, rng.uniform(0, 180), 0, 360, level, -1)
        else:
            cv2.line(grey, start, end, level, int(side * np.exp(rng.uniform(-5, -2.5))) + 1)
    grain = rng.standard_normal(grey.shape, np.float32) * np.float32(rng.uniform(0, _MOST_NOISE))
    grey = cv2.add(cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.5, 2)), grain, dtype=cv2.CV_8U)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
