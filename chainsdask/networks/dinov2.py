"""A frozen vision transformer, DINOv2 (Oquab et al. 2023), as plain matrix products on its stored weights.

A transformer takes any subset of a picture's tokens, so only those that may show the subject are paid for. GELU is its
tanh approximation, and position codes are resampled bicubically, as in the original.
"""

from collections.abc import Mapping

import cv2
import numpy as np

from chainsdask.core.method import Bundle

TOKEN = 14
"""Pixels to the side of a token."""
# Attention costs the square of the tokens that it sees, so a larger grid is taken in tiles of this side.
_TILE = 32
_HEAD = 64
_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def backbone_arrays(published: Mapping[str, np.ndarray]) -> Bundle:
    """The arrays of a `Backbone` from published weights, with every scaling folded in."""

    def layer(name: str) -> tuple[np.ndarray, np.ndarray]:
        return published[f"{name}.weight"].T.astype(float), published[f"{name}.bias"].astype(float)

    def after_norm(norm: str, weights: np.ndarray, biases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gains, shifts = layer(norm)
        return gains[:, None] * weights, biases + shifts @ weights

    kernel = published["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
    codes, width = published["embeddings.position_embeddings"][0], kernel.shape[-1]
    side, bias = round((len(codes) - 1) ** 0.5), published["embeddings.patch_embeddings.projection.bias"]
    arrays = {
        "embedding": (kernel / (255 * _SPREAD[:, None])).reshape(-1, width),
        "codes": codes[1:].reshape(side, side, width) + bias - (kernel * (_MEAN / _SPREAD)[:, None]).sum((0, 1, 2)),
        "gains": np.array(layer("layernorm")),
        "summary": published["embeddings.cls_token"][0] + codes[0],
    }
    if kernel.shape[0] != TOKEN or "embeddings.register_tokens" in published:
        raise ValueError("it has registers, or patches of another size")
    depth = sum(key.endswith(".norm1.weight") for key in published)
    for i in range(depth):
        block = f"encoder.layer.{i}"
        query, key, value = (layer(f"{block}.attention.attention.{name}") for name in ("query", "key", "value"))
        asking = (np.concatenate([q / _HEAD**0.5, k, v], -1) for q, k, v in zip(query, key, value))
        gains = [published[f"{block}.layer_scale{n}.lambda1"] for n in (1, 2)]
        layers = {
            "ask": after_norm(f"{block}.norm1", *asking),
            "mix": tuple(array * gains[0] for array in layer(f"{block}.attention.output.dense")),
            "widen": after_norm(f"{block}.norm2", *layer(f"{block}.mlp.fc1")),
            "narrow": tuple(array * gains[1] for array in layer(f"{block}.mlp.fc2")),
        }
        for name, (weights, biases) in layers.items():
            arrays[f"{name}{i}"] = np.vstack([weights, biases])
    return {key: np.ascontiguousarray(array, np.float32) for key, array in arrays.items()} | {"depth": depth}


class Backbone:
    def __init__(self, arrays: Bundle) -> None:
        self._arrays = dict(arrays)
        self.width: int = self._arrays["summary"].shape[1]

    def tokens(self, picture: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(n, width) features for the `wanted` (rows, columns) tokens of an RGB picture."""
        rows, columns = wanted.shape
        patches = picture.reshape(rows, TOKEN, columns, TOKEN, 3).swapaxes(1, 2)
        order, found = np.cumsum(wanted).reshape(wanted.shape) - 1, np.empty((wanted.sum(), self.width), np.float32)
        for down in np.array_split(np.arange(rows), -(-rows // _TILE)):
            for across in np.array_split(np.arange(columns), -(-columns // _TILE)):
                y, x = np.nonzero(wanted[np.ix_(down, across)])
                signal = patches[down[y], across[x]].reshape(len(y), 3 * TOKEN**2) @ self._arrays["embedding"]
                signal += self._codes(len(down), len(across))[y, x]
                found[order[down[y], across[x]]] = self._transform(np.vstack([self._arrays["summary"], signal]))[1:]
        return found

    def _codes(self, rows: int, columns: int) -> np.ndarray:
        codes = self._arrays["codes"]
        down, across = (_resampling(len(codes), length) for length in (rows, columns))
        return across @ np.tensordot(down, codes, 1)

    def _transform(self, signal: np.ndarray) -> np.ndarray:
        mixed = np.empty((len(signal), self.width // _HEAD, _HEAD), np.float32)
        for i in range(self._arrays["depth"]):
            queries, keys, values = np.split(self._layer(f"ask{i}", _normed(signal)), 3, axis=1)
            for head in range(mixed.shape[1]):
                own = slice(head * _HEAD, (head + 1) * _HEAD)
                attention = keys[:, own] @ queries[:, own].T
                attention -= attention.max(0)
                # The floor keeps the products clear of slow, subnormal numbers.
                np.exp(np.maximum(attention, -30, out=attention), out=attention)
                mixed[:, head] = attention.T @ values[:, own] / attention.sum(0)[:, None]
            signal += self._layer(f"mix{i}", mixed.reshape(signal.shape))
            signal += self._layer(f"narrow{i}", _gelu(self._layer(f"widen{i}", _normed(signal))))
        return _normed(signal) * self._arrays["gains"][0] + self._arrays["gains"][1]

    def _layer(self, name: str, signal: np.ndarray) -> np.ndarray:
        output = signal @ self._arrays[name][:-1]
        output += self._arrays[name][-1]
        return output


def _resampling(old: int, new: int) -> np.ndarray:
    return cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=cv2.INTER_CUBIC)


def _normed(signal: np.ndarray) -> np.ndarray:
    centred = signal - signal.mean(1, keepdims=True)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred) / signal.shape[1] + np.float32(1e-6))[:, None]
    return centred


def _gelu(signal: np.ndarray) -> np.ndarray:
    gate = signal * signal
    gate *= np.float32(0.0356774)
    gate += np.float32(0.7978846)
    gate *= signal
    np.tanh(gate, out=gate)
    gate += 1
    gate *= np.float32(0.5)
    gate *= signal
    return gate
