"""Convert records to and from typed Arrow tables, with a schema derived from their type annotations.

A record is a dataclass, a NamedTuple or a pydantic model. Deriving the schema keeps it in step with the
records' definitions, which belong to the readers and to the commit protocol.
"""

import dataclasses
import functools
import types
import typing
from collections import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import pyarrow as pa
from pydantic import BaseModel

Record = TypeVar("Record")

_SCALAR_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.large_binary(),
}
# The concrete class that is built for each kind of homogeneous collection.
_COLLECTION_CLASSES: dict[Any, Any] = {
    list: list,
    abc.Sequence: list,
    tuple: tuple,
    set: set,
    frozenset: frozenset,
    abc.Set: frozenset,
}


@dataclass(frozen=True)
class _Codec:
    """An Arrow type, and conversions to and from the Python values that pyarrow uses for it."""

    arrow_type: pa.DataType
    encode: Callable[[Any], Any] = lambda value: value
    decode: Callable[[Any], Any] = lambda value: value


def encode_record(record: object) -> pa.Table:
    """Return a table with one row, and one column for each field of `record`."""
    codec = _get_codec(type(record))
    return pa.Table.from_struct_array(pa.array([codec.encode(record)], codec.arrow_type))


def decode_records(table: pa.Table, record_type: type[Record]) -> list[Record]:
    """Return one record for each row of a table that `encode_record` built."""
    return [_get_codec(record_type).decode(row) for row in table.to_pylist()]


def _build_codec(annotation: Any) -> _Codec:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation in _SCALAR_TYPES:
        return _Codec(_SCALAR_TYPES[annotation])
    if annotation is pa.RecordBatch:
        return _Codec(pa.large_binary(), _serialise_batch, _deserialise_batch)
    if origin is Literal:
        return _build_codec(type(arguments[0]))
    if origin in (typing.Union, types.UnionType):
        return _build_union_codec(arguments)
    if origin is tuple and ... not in arguments:
        field_types = {str(index): argument for index, argument in enumerate(arguments)}
        return _build_struct_codec(
            field_types, lambda value, name: value[int(name)], lambda **fields: tuple(fields.values())
        )
    if origin in _COLLECTION_CLASSES:
        return _build_list_codec(arguments[0], _COLLECTION_CLASSES[origin])
    if origin in (dict, abc.Mapping):
        pairs = _build_list_codec(types.GenericAlias(tuple, arguments), dict)
        return _Codec(pairs.arrow_type, lambda mapping: pairs.encode(mapping.items()), pairs.decode)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        field_types = {name: field.annotation for name, field in annotation.model_fields.items()}
        return _build_struct_codec(field_types, getattr, annotation.model_construct)
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields"):
        return _build_struct_codec(typing.get_type_hints(annotation), getattr, annotation)
    raise TypeError(f"No Arrow type is defined for the annotation {annotation!r}.")


_get_codec: Callable[[Any], _Codec] = functools.cache(_build_codec)


def _build_struct_codec(
    field_types: dict[str, Any], get_field: Callable[[Any, str], Any], construct: Callable[..., Any]
) -> _Codec:
    codecs = {name: _build_codec(field_type) for name, field_type in field_types.items()}
    return _Codec(
        pa.struct([(name, codec.arrow_type) for name, codec in codecs.items()]),
        lambda value: {name: codec.encode(get_field(value, name)) for name, codec in codecs.items()},
        lambda row: construct(**{name: codec.decode(row[name]) for name, codec in codecs.items()}),
    )


def _build_list_codec(item_type: Any, collection_class: Callable[[Any], Any]) -> _Codec:
    item_codec = _build_codec(item_type)
    return _Codec(
        pa.list_(item_codec.arrow_type),
        lambda items: [item_codec.encode(item) for item in items],
        lambda items: collection_class(item_codec.decode(item) for item in items),
    )


def _build_union_codec(member_types: tuple[Any, ...]) -> _Codec:
    """Map `X | None` to a nullable X, and any other union to a struct with one non-null field."""
    value_types = [member for member in member_types if member is not types.NoneType]
    codec = _build_codec(value_types[0]) if len(value_types) == 1 else _build_variant_codec(value_types)
    return _Codec(
        codec.arrow_type,
        lambda value: None if value is None else codec.encode(value),
        lambda value: None if value is None else codec.decode(value),
    )


def _build_variant_codec(classes: list[type]) -> _Codec:
    codecs = {member.__name__: _build_codec(member) for member in classes}

    def encode(value: Any) -> dict[str, Any]:
        name = next(member.__name__ for member in classes if isinstance(value, member))
        return {name: codecs[name].encode(value)}

    def decode(row: dict[str, Any]) -> Any:
        return next(codecs[name].decode(value) for name, value in row.items() if value is not None)

    return _Codec(pa.struct([(name, codec.arrow_type) for name, codec in codecs.items()]), encode, decode)


def _serialise_batch(batch: pa.RecordBatch) -> bytes:
    """Write an IPC stream: a batch's schema depends on the input file, so it cannot be a column's type."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _deserialise_batch(stream: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(stream).read_next_batch()
