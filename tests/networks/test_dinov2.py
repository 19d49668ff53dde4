import cv2
import numpy as np
import pytest
from scipy.special import erf, softmax

from chainsdask.core.errors import UsageError
from chainsdask.features.token_maps import TokenMap, whole_tokens
from chainsdask.features.views import view_of
from chainsdask.io.weights import find_weights
from chainsdask.networks.dinov2 import backbone_of
from tests.support import tiny_dinov2


def plain_tokens(weights, picture, wanted):
    def linear(name, x):
        return x @ weights[f"{name}.weight"].reshape(-1, x.shape[-1]).T + weights[f"{name}.bias"]

    def norm(name, x):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    pixels = (picture / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    patches = [pixels[14 * y :, 14 * x :][:14, :14].transpose(2, 0, 1).ravel() for y, x in np.argwhere(wanted)]
    codes = weights["embeddings.position_embeddings"][0]
    grid = [cv2.resize(one, wanted.shape[::-1], interpolation=cv2.INTER_CUBIC) for one in codes[1:].T.reshape(-1, 6, 6)]
    x = linear("embeddings.patch_embeddings.projection", np.array(patches)) + np.dstack(grid)[wanted]
    x = np.vstack([weights["embeddings.cls_token"][0] + codes[0], x])
    for block in ("encoder.layer.0", "encoder.layer.1"):
        asked = (
            linear(f"{block}.attention.attention.{n}", norm(f"{block}.norm1", x)) for n in ("query", "key", "value")
        )
        mixed = np.hstack([softmax(q @ k.T / 8, 1) @ v for q, k, v in zip(*(np.hsplit(one, 2) for one in asked))])
        x = x + weights[f"{block}.layer_scale1.lambda1"] * linear(f"{block}.attention.output.dense", mixed)
        wide = linear(f"{block}.mlp.fc1", norm(f"{block}.norm2", x))
        x = x + weights[f"{block}.layer_scale2.lambda1"] * linear(
            f"{block}.mlp.fc2", wide * (1 + erf(wide / 2**0.5)) / 2
        )
    return norm("layernorm", x)[1:]


def test_the_folded_transformer_equals_the_plain_one(rng):
    weights, picture, wanted = tiny_dinov2(rng), rng.integers(0, 256, (70, 112, 3), np.uint8), rng.random((5, 8)) < 0.7
    found = backbone_of(weights).tokens(picture, wanted)
    np.testing.assert_allclose(found, plain_tokens(weights, picture, wanted), atol=5e-3)


def test_a_large_grid_is_taken_in_tiles(rng):
    weights, picture = tiny_dinov2(rng), rng.integers(0, 256, (28, 14 * 40, 3), np.uint8)
    found = backbone_of(weights).tokens(picture, np.ones((2, 40), bool)).reshape(2, 40, -1)
    right = plain_tokens(weights, picture[:, 14 * 20 :], np.ones((2, 20), bool))
    np.testing.assert_allclose(found[:, 20:].reshape(right.shape), right, atol=5e-3)


def test_a_token_map_gives_each_token_at_its_place_in_the_image(rng):
    view, centres = whole_tokens(view_of((90, 120), 0.8, degrees=30, mirrored=True), 14)
    wanted = rng.random(centres.shape[:2]) < 0.7
    tokens = rng.normal(size=(wanted.sum(), 128)).astype("f4")
    token_map = TokenMap.of(tokens, view, wanted, 14, steps=500)
    unit = tokens / np.linalg.norm(tokens, axis=1, keepdims=True)
    np.testing.assert_allclose(token_map.at(view.to_image(centres[wanted])), unit.clip(-0.254, 0.254), atol=2e-3)
    np.testing.assert_array_equal(token_map.covers(view.to_image(centres.reshape(-1, 2))), wanted.ravel())


# Every ninth token and every 48th channel of `last_hidden_state`, less its class token, for `drawn_picture` with
# ImageNet's standardisation. From facebook/dinov2-small, run by transformers 5.27.1 on PyTorch 2.13.0.
PUBLISHED = [
    [0.536, 3.873, -0.01, -2.785, 3.467, -1.213, -3.675, 3.365],
    [-4.209, 1.559, 0.838, -0.845, 1.678, 0.242, -7.482, -0.288],
    [-3.753, 0.898, 0.008, 0.49, 1.466, 1.009, -4.837, 0.591],
    [-5.619, 1.277, 0.622, -0.815, 1.522, 1.449, -5.656, -0.677],
    [-2.888, 3.395, 1.045, -2.647, 3.763, 0.63, -3.062, 2.453],
]


def drawn_picture():
    """5 x 8 tokens: a yellow disc on colour ramps and a chequer."""
    y, x = np.mgrid[:70, :112]
    picture = np.dstack([2 * x, 3 * y, 200 * ((x // 8 + y // 8) % 2)]).astype(np.uint8)
    picture[(x - 40) ** 2 + (y - 30) ** 2 < 400] = (250, 240, 30)
    return picture


def test_the_published_weights_give_the_published_model_s_outputs():
    try:
        weights = find_weights("facebook/dinov2-small")
    except UsageError as error:
        pytest.skip(f"the weights cannot be had: {error}")
    tokens = backbone_of(weights.read()).tokens(drawn_picture(), np.ones((5, 8), bool))
    np.testing.assert_allclose(tokens[::9, ::48], PUBLISHED, atol=0.02)
