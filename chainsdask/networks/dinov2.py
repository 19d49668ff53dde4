"""A frozen vision transformer, DINOv2 (Oquab et al. 2023), run by ONNX Runtime from its stored weights.

A transformer takes any subset of a picture's tokens, so only those that may show the subject are paid for. Position
embeddings are resampled bicubically, as in the original.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from chainsdask.core.storable import Record
from chainsdask.networks.graphs import Graph
from chainsdask.networks.perceptron import Linear

_TOKEN_SIDE = 14
_HEAD_WIDTH = 64
# Of ImageNet's colours, which the published weights expect to be standardised.
_PIXEL_MEAN = np.array([0.485, 0.456, 0.406])
_PIXEL_SPREAD = np.array([0.229, 0.224, 0.225])
# Attention costs the square of the tokens that it sees, so a larger grid is taken in tiles of this side.
_TILE_SIDE = 32


@dataclass(frozen=True, eq=False)
class Block(Record):
    """x += attention(norm(x)), then x += mlp(norm(x)). The norms' gains and the layer scales are in the weights."""

    query_key_value: Linear
    projection: Linear
    mlp_in: Linear
    mlp_out: Linear


@dataclass(frozen=True, eq=False)
class Backbone(Record):
    token_side: int
    """In pixels."""
    head_width: int
    patch_embedding: np.ndarray
    """(3 side^2, width), for RGB bytes."""
    position_embeddings: np.ndarray
    """(rows, rows, width), with the patch embedding's bias."""
    class_token: np.ndarray
    """(1, width)"""
    blocks: tuple[Block, ...]
    final_gains: np.ndarray
    """(width,)"""
    final_shifts: np.ndarray
    """(width,)"""

    def tokens(self, picture: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(n, width) features for the `wanted` (rows, columns) tokens of an RGB picture, in reading order."""
        rows, columns = wanted.shape
        patches = picture.reshape(rows, self.token_side, columns, self.token_side, 3).swapaxes(1, 2)
        places = np.cumsum(wanted).reshape(wanted.shape) - 1
        features = np.empty((wanted.sum(), self.class_token.shape[1]), np.float32)
        for down in np.array_split(np.arange(rows), math.ceil(rows / _TILE_SIDE)):
            for across in np.array_split(np.arange(columns), math.ceil(columns / _TILE_SIDE)):
                y, x = np.nonzero(wanted[np.ix_(down, across)])
                pixels = patches[down[y], across[x]].reshape(len(y), len(self.patch_embedding))
                embedded = pixels @ self.patch_embedding
                embedded += self._positions(len(down), len(across))[y, x]
                transformed = self._transform(np.vstack([self.class_token, embedded])[None])[0]
                features[places[down[y], across[x]]] = transformed[1:]
        return features

    def _positions(self, rows: int, columns: int) -> np.ndarray:
        down = _resampling(len(self.position_embeddings), rows)
        across = _resampling(len(self.position_embeddings), columns)
        return across @ np.tensordot(down, self.position_embeddings, 1)

    @functools.cached_property
    def _transform(self) -> Callable[[np.ndarray], np.ndarray]:
        """From (1, n, width) embedded tokens to their features."""
        graph = Graph()
        width = self.class_token.shape[1]
        heads = width // self.head_width

        def linear(signal: str, weights: np.ndarray, biases: np.ndarray) -> str:
            return graph.node("Add", graph.node("MatMul", signal, weights), biases)

        def normalised(signal: str, *gains_and_shifts: np.ndarray) -> str:
            factors = gains_and_shifts or (np.ones(width, np.float32),)
            return graph.node("LayerNormalization", signal, *factors, epsilon=1e-6)

        tokens = graph.input(np.float32, (1, None, width))
        for block in self.blocks:
            signal = normalised(tokens)
            thirds = zip(np.split(block.query_key_value.weights, 3, axis=1), np.split(block.query_key_value.biases, 3))
            asked = [linear(signal, weights, biases) for weights, biases in thirds]
            # The queries already have their factor of 1 / sqrt(head_width).
            signal = graph.node("Attention", *asked, q_num_heads=heads, kv_num_heads=heads, scale=1.0)
            tokens = graph.node("Add", tokens, linear(signal, block.projection.weights, block.projection.biases))
            signal = graph.node("Gelu", linear(normalised(tokens), block.mlp_in.weights, block.mlp_in.biases))
            tokens = graph.node("Add", tokens, linear(signal, block.mlp_out.weights, block.mlp_out.biases))
        return graph.compiled(normalised(tokens, self.final_gains, self.final_shifts))


def _resampling(old: int, new: int) -> np.ndarray:
    """(new, old): bicubic interpolation as a matrix."""
    return cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=cv2.INTER_CUBIC)


def backbone_of(published: Mapping[str, np.ndarray]) -> Backbone:
    """From weights under the names that Hugging Face publishes, with every scaling folded in."""
    patch_weights = published["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
    if len(patch_weights) != _TOKEN_SIDE or "embeddings.register_tokens" in published:
        raise ValueError("it has registers, or patches of another size")
    width = patch_weights.shape[-1]
    positions = published["embeddings.position_embeddings"][0]
    rows = round((len(positions) - 1) ** 0.5)
    patch_bias = published["embeddings.patch_embeddings.projection.bias"]
    mean_response = (patch_weights * (_PIXEL_MEAN / _PIXEL_SPREAD)[:, None]).sum((0, 1, 2))
    depth = sum(name.endswith(".norm1.weight") for name in published)
    return Backbone(
        token_side=_TOKEN_SIDE,
        head_width=_HEAD_WIDTH,
        patch_embedding=_single((patch_weights / (255 * _PIXEL_SPREAD[:, None])).reshape(-1, width)),
        position_embeddings=_single(positions[1:].reshape(rows, rows, width) + patch_bias - mean_response),
        class_token=_single(published["embeddings.cls_token"][0] + positions[0]),
        blocks=tuple(_block(published, f"encoder.layer.{number}") for number in range(depth)),
        final_gains=_single(published["layernorm.weight"]),
        final_shifts=_single(published["layernorm.bias"]),
    )


def _block(published: Mapping[str, np.ndarray], block: str) -> Block:
    def layer(name: str) -> Linear:
        weights = published[f"{block}.{name}.weight"].T
        return Linear(weights.astype(float), published[f"{block}.{name}.bias"].astype(float))

    def after_norm(norm_name: str, linear: Linear) -> Linear:
        norm = layer(norm_name)
        weights = norm.weights[:, None] * linear.weights
        return Linear(_single(weights), _single(linear.biases + norm.biases @ linear.weights))

    def before_scale(linear: Linear, scale_name: str) -> Linear:
        gains = published[f"{block}.{scale_name}.lambda1"]
        return Linear(_single(linear.weights * gains), _single(linear.biases * gains))

    query, key, value = (layer(f"attention.attention.{name}") for name in ("query", "key", "value"))
    query_key_value = Linear(
        np.hstack([query.weights / _HEAD_WIDTH**0.5, key.weights, value.weights]),
        np.hstack([query.biases / _HEAD_WIDTH**0.5, key.biases, value.biases]),
    )
    return Block(
        query_key_value=after_norm("norm1", query_key_value),
        projection=before_scale(layer("attention.output.dense"), "layer_scale1"),
        mlp_in=after_norm("norm2", layer("mlp.fc1")),
        mlp_out=before_scale(layer("mlp.fc2"), "layer_scale2"),
    )


def _single(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)
