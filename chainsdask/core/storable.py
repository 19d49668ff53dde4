"""Records that can be stored, and how one becomes named arrays and JSON values.

A record is a frozen dataclass that derives from `Record`. Each field is one of:

    an array                                   stored under the field's name
    another record, or a `Packed` one          its fields are stored as NAME.FIELD
    a sequence of arrays or of records         its length is stored as NAME, and its items as NAME.0, NAME.1, ...
    anything else that msgspec makes JSON of   numbers, text, tuples, and dataclasses of settings

Any of them may be optional. An array that is optional or in a sequence is read along with its record, so a large one
belongs in a record of its own. Otherwise, a record that comes from a store reads an array each time that it is asked
for one, and travels to a worker as a reference to the store. `in_memory` reads it once, for work that asks often.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec
import numpy as np

from chainsdask.core.errors import DamagedError

Fields = Mapping[str, Any]
"""A record laid flat: arrays and JSON values under dotted names. Only storage deals in these."""

_Record = TypeVar("_Record", bound="Record")
_ORIGIN = "_origin"
_type_hints = functools.cache(typing.get_type_hints)


class Record:
    __dataclass_fields__: typing.ClassVar[dict[str, Any]]

    if not TYPE_CHECKING:  # Otherwise mypy would accept any misspelt field.

        def __getattr__(self, name: str) -> np.ndarray:
            if name not in self.__dataclass_fields__:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            fields, prefix = vars(self)[_ORIGIN]
            return _whole(fields[prefix + name])

    def __reduce_ex__(self, protocol: typing.SupportsIndex) -> Any:
        if _ORIGIN in vars(self):
            return restore, (type(self), *vars(self)[_ORIGIN])
        return super().__reduce_ex__(protocol)


@dataclasses.dataclass(frozen=True)
class Stacked:
    """Arrays end to end, each given by where it is kept. They are stored one by one, and are never whole in memory."""

    places: Sequence[tuple[Fields, str]]

    def __iter__(self) -> Iterator[np.ndarray]:
        for fields, name in self.places:
            value = fields[name]
            yield from value if isinstance(value, Stacked) else [value]

    def whole(self) -> np.ndarray:
        arrays = list(self)
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


@dataclasses.dataclass(frozen=True)
class Packed:
    """A record of a class that only its owner knows, such as a method's model."""

    fields: Fields

    @classmethod
    def of(cls, record: Record) -> "Packed":
        return cls(flatten(record))

    def unpack(self, kind: type[_Record]) -> _Record:
        """The record, in memory."""
        return in_memory(restore(kind, self.fields))


@dataclasses.dataclass(frozen=True)
class _Subset(Mapping[str, Any]):
    """The fields whose names start with `prefix`, under the rest of their names. They are read when asked for."""

    fields: Fields
    prefix: str

    def __getitem__(self, name: str) -> Any:
        return self.fields[self.prefix + name]

    def __contains__(self, name: object) -> bool:
        return f"{self.prefix}{name}" in self.fields

    def __iter__(self) -> Iterator[str]:
        return (name.removeprefix(self.prefix) for name in self.fields if name.startswith(self.prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def referred_to(self) -> Fields:
        """With each array replaced by where it is kept."""
        return {
            name: Stacked([(self, name)]) if isinstance(value, np.ndarray) else value for name, value in self.items()
        }


def stacked(records: Sequence[Record], name: str) -> np.ndarray:
    """The array `name` of each record, end to end, as a field for a new record.

    Nothing is read yet: it becomes a true array when that record is stored, or is given to `in_memory`.
    """
    return cast(np.ndarray, Stacked([_place(record, name) for record in records]))


def replaced(record: _Record, **changes: Any) -> _Record:
    """As `dataclasses.replace`, but its stored arrays are not read: they become true ones as `stacked` ones do."""
    return type(record)(**{name: _unread(record, name) for name in _field_types(type(record))} | changes)


def _unread(record: Record, name: str) -> Any:
    return vars(record)[name] if name in vars(record) else Stacked([_place(record, name)])


def _place(record: Record, name: str) -> tuple[Fields, str]:
    if name in vars(record):
        return {name: vars(record)[name]}, name
    fields, prefix = vars(record)[_ORIGIN]
    return fields, prefix + name


def _whole(value: Any) -> Any:
    return value.whole() if isinstance(value, Stacked) else value


def in_memory(record: _Record) -> _Record:
    """A copy that holds all its arrays. Large stored ones are mapped."""

    def held(value: Any) -> Any:
        if isinstance(value, Record):
            return in_memory(value)
        if isinstance(value, list | tuple) and any(isinstance(item, Record | Stacked) for item in value):
            return type(value)(map(held, value))
        return _whole(value)

    return type(record)(**{name: held(getattr(record, name)) for name in _field_types(type(record))})


def flatten(record: Record) -> dict[str, Any]:
    """The record's fields. Stored arrays are referred to, and not read."""
    fields: dict[str, Any] = {}
    for name, kind in _field_types(type(record)).items():
        fields |= _flattened(name, _unread(record, name), kind)
    return fields


def _flattened(name: str, value: Any, kind: Any) -> dict[str, Any]:
    if value is None or kind is np.ndarray:
        return {name: value}
    if isinstance(value, Record):
        return _prefixed(name, flatten(value))
    if isinstance(value, Packed):
        return _prefixed(name, value.fields.referred_to() if isinstance(value.fields, _Subset) else value.fields)
    if item_kind := _item_type(kind):
        fields = {name: len(value)}
        for position, item in enumerate(value):
            fields |= _flattened(f"{name}.{position}", item, item_kind)
        return fields
    return {name: msgspec.to_builtins(value, enc_hook=np.generic.item)}


def _prefixed(prefix: str, fields: Fields) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in fields.items()}


def restore(kind: type[_Record], fields: Fields, prefix: str = "") -> _Record:
    """The record that `flatten` gave these fields for. Its arrays are left where they are."""
    record = object.__new__(kind)
    vars(record)[_ORIGIN] = (fields, prefix)
    hints = _type_hints(cast(Any, kind))
    for name, field_kind in _field_types(kind).items():
        # Python asks `__getattr__` only for what the class lacks, so an array with a default is read now.
        is_left = hints[name] is np.ndarray and not hasattr(kind, name) and prefix + name in fields
        if not is_left:
            vars(record)[name] = _restored(field_kind, fields, prefix + name)
    return record


def _restored(kind: Any, fields: Fields, name: str) -> Any:
    try:
        if name in fields and fields[name] is None:
            return None
        if kind is np.ndarray:
            return _whole(fields[name])
        if kind is Packed:
            return Packed(_Subset(fields, f"{name}."))
        if _is_record(kind):
            return restore(kind, fields, f"{name}.")
        if item_kind := _item_type(kind):
            items = [_restored(item_kind, fields, f"{name}.{position}") for position in range(fields[name])]
            return tuple(items) if typing.get_origin(kind) is tuple else items
        return msgspec.convert(fields[name], kind)
    except (KeyError, msgspec.ValidationError) as error:
        raise DamagedError(f"the stored value {name} is missing or wrong ({error})") from None


def _field_types(kind: Any) -> dict[str, Any]:
    """Each field's type, without its `| None`."""
    hints = _type_hints(kind)
    return {field.name: _required(hints[field.name]) for field in dataclasses.fields(kind)}


def _required(kind: Any) -> Any:
    if typing.get_origin(kind) not in (typing.Union, types.UnionType):
        return kind
    members = [member for member in typing.get_args(kind) if member is not types.NoneType]
    return members[0] if len(members) == 1 else kind


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Record)


def _item_type(kind: Any) -> Any:
    """For a sequence of arrays or of records, the type of its items. Otherwise None."""
    if typing.get_origin(kind) not in (tuple, list, Sequence):
        return None
    item = typing.get_args(kind)[0]
    return item if item in (np.ndarray, Packed) or _is_record(item) else None
