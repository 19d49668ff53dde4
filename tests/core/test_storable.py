import dataclasses
import pickle
from collections.abc import Sequence

import numpy as np
import pytest

from chainsdask.core.errors import DamagedError
from chainsdask.core.storable import Packed, Record, flatten, in_memory, replaced, restore, stacked
from chainsdask.store.bundles import write_bundle


@dataclasses.dataclass(frozen=True)
class Config:
    scale: float
    order: tuple[int, ...] | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Layer(Record):
    weights: np.ndarray
    bias: np.ndarray | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Network(Record):
    config: Config
    layers: tuple[Layer, ...]
    filters: Sequence[np.ndarray]
    head: Layer | None
    extra: Packed | None = None


def stored(record, path):
    return restore(type(record), write_bundle(path, flatten(record)))


def test_every_kind_of_field_survives_storage(tmp_path):
    layers = Layer(np.eye(2)), Layer(np.ones(3), np.arange(3))
    made = Network(Config(np.float32(0.5), (1, 0)), layers, [np.zeros(1), np.ones(2)], None, Packed.of(layers[1]))
    once = stored(made, tmp_path / "once")
    for found in (once, in_memory(once), stored(once, tmp_path / "twice"), pickle.loads(pickle.dumps(once))):
        assert (found.config, found.head, found.layers[0].bias) == (Config(0.5, (1, 0)), None, None)
        assert [layer.weights.tolist() for layer in found.layers] == [[[1, 0], [0, 1]], [1, 1, 1]]
        assert [one.tolist() for one in found.filters] == [[0], [1, 1]]
        assert found.extra.unpack(Layer).bias.tolist() == [0, 1, 2]


def test_stored_arrays_travel_as_references(tmp_path):
    large = [stored(Layer(np.full(50_000, number)), tmp_path / str(number)) for number in range(2)]
    joined = Layer(stacked([*large, Layer(np.array([7]))], "weights"))
    for value in (large[0], joined, Packed.of(Network(Config(1), (joined,), [], large[1]))):
        assert len(pickle.dumps(value)) < 2000
    for found in (in_memory(joined), stored(joined, tmp_path / "joined")):
        assert found.weights[[0, 50_000, -1]].tolist() == [0, 1, 7]


def test_a_changed_record_leaves_its_stored_arrays_where_they_are(tmp_path):
    changed = replaced(stored(Layer(np.arange(50_000)), tmp_path / "layer"), bias=np.ones(2))
    assert len(pickle.dumps(Packed.of(changed))) < 2000
    assert (in_memory(changed).weights[-1], changed.bias.tolist()) == (49_999, [1, 1])


def test_a_packed_record_s_arrays_travel_as_references_when_packed_again(tmp_path):
    outer = stored(Network(Config(1), (), [], None, Packed.of(Layer(np.arange(50_000)))), tmp_path / "outer")
    again = Packed.of(Network(Config(2), (), [], None, outer.extra))
    for value in (outer.extra, again):
        assert len(pickle.dumps(value)) < 2000
    assert again.unpack(Network).extra.unpack(Layer).weights[-1] == 49_999


def test_a_missing_value_is_named():
    with pytest.raises(DamagedError, match="weights"):
        restore(Layer, {"bias": None})
