"""A table that pandas saved as HDF5, in its fixed or its table layout, read without running anything in the file.

Both layouts hold pickles, and pandas and PyTables load those as they open the file, which runs whatever code they name.
So the file is read with h5py, and its pickles may make only plain values.
"""

import io
import math
import pickle
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.text import MOST_BYTES, check_length

if TYPE_CHECKING:
    import h5py

Key = tuple[str, ...]
"""A row's or a column's name at each level of its index."""
_DAMAGE = (OSError, LookupError, TypeError, ValueError, AttributeError, EOFError, ArithmeticError, RuntimeError)


class StoredTable(NamedTuple):
    """`values` is (rows, columns)."""

    rows: list[Key]
    columns: list[Key]
    values: np.ndarray


def read_stored_table(path: Path) -> StoredTable:
    import h5py

    try:
        check_length(path)
        # Many cluster file systems have no locks, and a reader needs none.
        with h5py.File(path, "r", locking=False) as file:
            groups = [group for group in file.values() if group is not None and "pandas_type" in group.attrs]
            if len(groups) != 1:
                raise ValueError(f"it holds {len(groups)} tables")
            return _table_layout(groups[0]) if "table" in groups[0] else _fixed_layout(groups[0])
    except (*_DAMAGE, pickle.UnpicklingError, MemoryError) as error:
        raise UsageError(f"{path}: not a readable DeepLabCut table: {error}") from None


def _fixed_layout(group: "h5py.Group") -> StoredTable:
    """The columns of each type are a block, with an index of its own."""
    rows = _index(group, "axis1")
    blocks: dict[Key, np.ndarray] = {}
    for number in range(int(group.attrs["nblocks"])):
        columns = _index(group, f"block{number}_items")
        values = _array(group[f"block{number}_values"]).astype(float).reshape(len(rows), len(columns))
        blocks.update(zip(columns, values.T))
    return _assembled(rows, _index(group, "axis0"), blocks)


def _table_layout(group: "h5py.Group") -> StoredTable:
    """A record for each row, with a field for the index and one for each block."""
    table = group["table"]
    records = _array(table)
    rows: list[Key] = [(_text(name),) for name in records["index"]]
    blocks: dict[Key, np.ndarray] = {}
    for field in _unpickled(group.attrs["values_cols"]):
        columns = [_key(column) for column in _unpickled(table.attrs[f"{field}_kind"])]
        values = records[field].astype(float).reshape(len(rows), len(columns))
        blocks.update(zip(columns, values.T))
    ((_axis, order),) = _unpickled(group.attrs["non_index_axes"])
    return _assembled(rows, [_key(column) for column in order], blocks)


def _assembled(rows: list[Key], columns: list[Key], blocks: dict[Key, np.ndarray]) -> StoredTable:
    values = np.array([blocks[column] for column in columns]).reshape(len(columns), len(rows))
    return StoredTable(rows, columns, values.T)


def _index(group: "h5py.Group", name: str) -> list[Key]:
    if _text(group.attrs[f"{name}_variety"]) != "multi":
        return [_key(entry) for entry in _array(group[name])]
    levels = []
    for level in range(int(group.attrs[f"{name}_nlevels"])):
        names = [_text(entry) for entry in _array(group[f"{name}_level{level}"])]
        codes = _array(group[f"{name}_label{level}"]).tolist()
        levels.append([names[code] if code >= 0 else "" for code in codes])
    return list(zip(*levels))


def _array(dataset: "h5py.Dataset") -> np.ndarray:
    if dataset.nbytes > MOST_BYTES:
        raise ValueError(f"unpacked, it is past the limit of {MOST_BYTES >> 20} MB for a label file")
    if "shape" in dataset.attrs:  # How pandas marks an empty array, which PyTables cannot store.
        return np.empty(0)
    if "PSEUDOATOM" in dataset.attrs:  # An array of Python objects, as one pickle.
        return _unpickled(dataset[0].tobytes()).values
    return dataset[()]


def _key(name: Any) -> Key:
    return tuple(map(_text, name)) if isinstance(name, tuple) else (_text(name),)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    if not isinstance(value, str | int | float | np.number):
        raise ValueError("a row or a column has no plain name")
    return str(value)


class _PickledType:
    """Stands in for a NumPy dtype, whose own unpickling trusts the file about memory."""

    def __init__(self, code: str, *_flags: object) -> None:
        self.code = code

    def __setstate__(self, _state: object) -> None:
        """The byte order and the like are those of any desktop computer."""


class _PickledArray:
    """Stands in for a NumPy array of Python objects."""

    def __init__(self, *_placeholders: object) -> None:
        self.values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, shape, _dtype, _is_fortran, items = state
        if not isinstance(items, list) or len(items) != math.prod(shape):
            raise ValueError("a pickled array is not of the kind that pandas writes")
        self.values = np.fromiter(items, object, len(items)).reshape(shape)


def _pickled_scalar(dtype: _PickledType, data: bytes) -> Any:
    if not re.fullmatch(r"[fiuU]\d{1,4}", dtype.code):
        raise ValueError("a pickled value is neither a number nor text")
    return np.frombuffer(data, dtype.code).item()


def _pickled_bytes(text: str, _encoding: str) -> bytes:
    return text.encode("latin-1")


class _PlainUnpickler(pickle.Unpickler):
    """Makes numbers, text, lists and tuples, and imports nothing."""

    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "numpy._reconstruct": _PickledArray,
            "numpy.ndarray": _PickledArray,
            "numpy.dtype": _PickledType,
            "numpy.scalar": _pickled_scalar,
            "_codecs.encode": _pickled_bytes,
        }
        package = module.partition(".")[0]
        if f"{package}.{name}" not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which no table of labels needs")
        return stand_ins[f"{package}.{name}"]


def _unpickled(data: bytes) -> Any:
    return _PlainUnpickler(io.BytesIO(data)).load()
