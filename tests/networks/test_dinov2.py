import cv2
import numpy as np
from scipy.special import erf, softmax

from chainsdask.features.views import view_of
from chainsdask.networks.dinov2 import Backbone, backbone_arrays
from chainsdask.networks.token_maps import impression_of, whole_tokens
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
    found = Backbone(backbone_arrays(weights)).tokens(picture, wanted)
    np.testing.assert_allclose(found, plain_tokens(weights, picture, wanted), atol=5e-3)


def test_a_large_grid_is_taken_in_tiles(rng):
    weights, picture = tiny_dinov2(rng), rng.integers(0, 256, (28, 14 * 40, 3), np.uint8)
    found = Backbone(backbone_arrays(weights)).tokens(picture, np.ones((2, 40), bool)).reshape(2, 40, -1)
    right = plain_tokens(weights, picture[:, 14 * 20 :], np.ones((2, 20), bool))
    np.testing.assert_allclose(found[:, 20:].reshape(right.shape), right, atol=5e-3)


def test_an_impression_gives_each_token_at_its_place_in_the_image(rng):
    image, backbone = rng.integers(0, 256, (90, 120, 3), np.uint8), Backbone(backbone_arrays(tiny_dinov2(rng)))
    view, centres = whole_tokens(view_of(image.shape, 0.8, degrees=30, mirrored=True))
    wanted = rng.random(centres.shape[:2]) < 0.7
    impression, tokens = impression_of(image, view, wanted, backbone), backbone.tokens(view.render(image), wanted)
    unit = tokens / np.linalg.norm(tokens, axis=1, keepdims=True)
    np.testing.assert_allclose(impression.at(view.to_image(centres[wanted])), unit.clip(-0.254, 0.254), atol=2e-3)
    np.testing.assert_array_equal(impression.covers(view.to_image(centres.reshape(-1, 2))), wanted.ravel())
