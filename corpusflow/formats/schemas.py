"""Arrow schemas: normalise them, unify those of different chunks, and address their nested fields."""

import base64
import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from corpusflow.errors import InputError
from corpusflow.formats.arrow_utils import replace_list_values

# The names from a column down to a nested field. Lists on the way add no name.
FieldPath: TypeAlias = tuple[str, ...]

# The limit on distinct fields, nested ones included, that JSON keys or the union of schemas may reach. Every
# field is a full-length column, so objects that are used as maps would take rows x keys memory.
MAX_FIELD_COUNT = 1000

_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType)
_NORMALISED_TYPES = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    # Parquet cannot store a struct without fields, and such a struct has no content.
    pa.struct([]): pa.null(),
}


class SchemaOrigin(Protocol):
    """The rows that a schema describes, for error messages. `str()` gives the name of their file."""

    def locate_field(self, path: FieldPath) -> str:
        """Return the file and, if it can be determined, the line that gave the field at `path` its type."""


@dataclass(frozen=True, kw_only=True)
class TypeConflict:
    """A field that has incompatible types in two schemas."""

    path: FieldPath
    type: pa.DataType
    other_type: pa.DataType


def map_leaf_types(data_type: pa.DataType, convert: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Apply `convert` to the innermost types. The result is nullable, with plain lists and values."""
    if isinstance(data_type, _LIST_TYPES):
        return pa.list_(map_leaf_types(data_type.value_type, convert))
    if types.is_struct(data_type) and data_type.num_fields:
        return pa.struct([(field.name, map_leaf_types(field.type, convert)) for field in data_type])
    if types.is_dictionary(data_type):
        return map_leaf_types(data_type.value_type, convert)
    return convert(data_type)


def normalise_schema(schema: pa.Schema) -> pa.Schema:
    """Give each kind of value one type, whatever its physical layout, and drop the metadata."""

    def normalise_type(data_type: pa.DataType) -> pa.DataType:
        if isinstance(data_type, pa.BaseExtensionType):  # It may not be hashable.
            return data_type
        return _NORMALISED_TYPES.get(data_type, data_type)

    return pa.schema([(field.name, map_leaf_types(field.type, normalise_type)) for field in schema])


def cast_to_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast a table to `schema`, with nulls for the columns and nested fields that it lacks.

    Raises:
        InputError: A value would overflow or be rounded.
    """
    if not schema:
        return table
    column_names = set(table.schema.names)
    columns = []
    for field in schema:
        chunks = table[field.name].chunks if field.name in column_names else [pa.nulls(len(table))]
        try:
            columns.append(pa.chunked_array([_cast_array(chunk, field.type) for chunk in chunks], field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"field `{field.name}` does not fit its type, {field.type}: {error}") from None
    return pa.table(columns, schema=schema)


def _cast_array(array: pa.Array, data_type: pa.DataType) -> pa.Array:
    if array.type == data_type:
        return array
    if pa.null() in (array.type, data_type):
        return pa.nulls(len(array), data_type)
    if types.is_dictionary(array.type):
        if types.is_string_view(array.type.value_type):  # Arrow has no `take` for views.
            return _cast_array(array.dictionary, data_type).take(array.indices)
        return _cast_array(array.dictionary_decode(), data_type)
    if types.is_struct(data_type):
        children = dict(zip(array.type.names, array.flatten(), strict=True))
        nulls = pa.nulls(len(array))
        cast_children = [_cast_array(children.get(field.name, nulls), field.type) for field in data_type]
        return pa.StructArray.from_arrays(cast_children, fields=list(data_type), mask=array.is_null())
    if types.is_list(data_type):
        return replace_list_values(array, _cast_array(array.flatten(), data_type.value_type))
    if types.is_decimal(array.type) and array.type.scale == 0 and types.is_floating(data_type):
        # Arrow rounds a decimal silently, but refuses to round an integer.
        return array.cast(pa.int64()).cast(data_type)
    # The copy's offsets start at 0, whereas those of a slice may exceed 32 bits.
    return pa.concat_arrays([array]).cast(data_type)


class SchemaUnion:
    """The schema that can hold the rows of all the schemas added so far.

    Attributes:
        schema: The union, with its fields in order of first appearance.
    """

    def __init__(self) -> None:
        self.schema = pa.schema([])
        self._last_schema = self.schema
        # The schemas that changed the union. One of them is the other side of any later conflict.
        self._contributors: list[tuple[pa.Schema, str | SchemaOrigin]] = []
        self._max_field_count = MAX_FIELD_COUNT

    def add(self, schema: pa.Schema, origin: str | SchemaOrigin) -> None:
        """Extend the union with `schema`. `origin` is its file name or a `SchemaOrigin`, for messages.

        Raises:
            InputError: A field has incompatible types, or the union has more than `MAX_FIELD_COUNT` fields
                and more than any single schema.
        """
        if schema == self._last_schema:
            return
        try:
            union = pa.unify_schemas([self.schema, schema], promote_options="permissive")
        except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
            description = self._describe_conflict(schema, origin) or f"{origin}: {error}"
            raise InputError(f"{description}. All rows must share one schema.") from None
        if union != self.schema:
            # A wide Parquet table takes no more memory than it did in its own file.
            self._max_field_count = max(self._max_field_count, len(list(iter_field_paths(schema))))
            if len(paths := list(iter_field_paths(union))) > self._max_field_count:
                raise make_field_count_error(str(origin), paths)
            self._contributors.append((schema, origin))
        self.schema, self._last_schema = union, schema

    def _describe_conflict(self, schema: pa.Schema, origin: str | SchemaOrigin) -> str | None:
        for other_schema, other_origin in self._contributors:
            if conflict := find_type_conflict(schema, other_schema):
                return (
                    f"{_locate_field(origin, conflict.path)}: field `{format_field_path(conflict.path)}` is "
                    f"{conflict.type}, but {conflict.other_type} "
                    f"in {_locate_field(other_origin, conflict.path)}"
                )
        return None


def _locate_field(origin: str | SchemaOrigin, path: FieldPath) -> str:
    return origin if isinstance(origin, str) else origin.locate_field(path)


def unify_schemas(schemas: Iterable[tuple[pa.Schema, str | SchemaOrigin]]) -> pa.Schema:
    """Return the `SchemaUnion` of (schema, origin) pairs."""
    union = SchemaUnion()
    for schema, origin in schemas:
        union.add(schema, origin)
    return union.schema


def concat_tables(tables: Sequence[tuple[pa.Table, str | SchemaOrigin]]) -> pa.Table:
    """Concatenate (table, origin) pairs in the union of their schemas. Rows without columns are kept.

    Raises:
        InputError: The schemas cannot be unified, or a value does not fit the unified type.
    """
    schema = unify_schemas((table.schema, origin) for table, origin in tables)
    if not schema:
        return _make_table_without_columns(sum(len(table) for table, _ in tables))
    cast_tables = []
    for table, origin in tables:
        try:
            cast_tables.append(cast_to_schema(table, schema))
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
    return pa.concat_tables(cast_tables)


def find_type_conflict(schema: pa.Schema, other_schema: pa.Schema) -> TypeConflict | None:
    """Return the first field whose types in two schemas cannot be unified, or None."""
    return next(_iter_type_conflicts(pa.struct(schema), pa.struct(other_schema), ()), None)


def _iter_type_conflicts(
    data_type: pa.DataType, other_type: pa.DataType, path: FieldPath
) -> Iterator[TypeConflict]:
    if types.is_list(data_type) and types.is_list(other_type) and types.is_struct(data_type.value_type):
        yield from _iter_type_conflicts(data_type.value_type, other_type.value_type, path)
    elif types.is_struct(data_type) and types.is_struct(other_type):
        for field in data_type:
            if (index := other_type.get_field_index(field.name)) >= 0:
                yield from _iter_type_conflicts(field.type, other_type[index].type, (*path, field.name))
    else:
        schemas = [pa.schema({"": data_type}), pa.schema({"": other_type})]
        try:
            pa.unify_schemas(schemas, promote_options="permissive")
        except (pa.ArrowTypeError, pa.ArrowInvalid):
            yield TypeConflict(path=path, type=data_type, other_type=other_type)


def make_field_count_error(location: str, paths: Collection[FieldPath]) -> InputError:
    """Build the error for input with too many distinct field `paths`. It names the object with most keys."""
    parent_path = Counter(path[:-1] for path in paths).most_common(1)[0][0]
    parent = f"`{format_field_path(parent_path)}`" if parent_path else "the top-level object"
    return InputError(
        f"{location}: the input has more than {MAX_FIELD_COUNT:,} distinct fields, and {parent} has the most "
        "keys. Every key becomes a column, so an object cannot be used as a map. Remove it, or store it as "
        "a string or as a list of key-value pairs (`to_entries` in jq)."
    )


def format_field_path(path: FieldPath) -> str:
    """Join a path with dots, as `input.column` does."""
    return ".".join(path)


def iter_field_paths(fields: Iterable[pa.Field], parent_path: FieldPath = ()) -> Iterator[FieldPath]:
    """Yield the path of every field at any depth, including those of structs inside lists."""
    for field in fields:
        path = (*parent_path, field.name)
        yield path
        data_type = field.type
        while types.is_list(data_type):
            data_type = data_type.value_type
        if types.is_struct(data_type):
            yield from iter_field_paths(data_type, path)


def iter_leaf_arrays(array: pa.Array, path: FieldPath = ()) -> Iterator[tuple[FieldPath, pa.Array]]:
    """Yield the path and the flattened values of each innermost field of `array`, which is at `path`."""
    if types.is_struct(array.type):
        for name, child in zip(array.type.names, array.flatten(), strict=True):
            yield from iter_leaf_arrays(child, (*path, name))
    elif types.is_map(array.type):
        yield from iter_leaf_arrays(array.values, path)
    elif isinstance(array.type, (*_LIST_TYPES, pa.FixedSizeListType)):
        yield from iter_leaf_arrays(array.flatten(), path)
    else:
        yield path, array


def iter_leaf_names(fields: Iterable[pa.Field]) -> Iterator[str]:
    """Yield the dotted name of every field that `get_column` can return and that is not a struct."""
    for field in fields:
        if types.is_struct(field.type):
            yield from (f"{field.name}.{name}" for name in iter_leaf_names(field.type))
        else:
            yield field.name


def get_column(table: pa.Table, name: str) -> pa.ChunkedArray | None:
    """Return a column, or a field of a struct column named with dots. Return None if there is neither."""
    if name in table.schema.names:
        return table[name]
    parent_name, dot, field_name = name.rpartition(".")
    parent = get_column(table, parent_name) if dot else None
    if parent is None or types.is_null(parent.type):
        return parent
    if types.is_struct(parent.type) and field_name in parent.type.names:
        return pc.struct_field(parent, [field_name])
    return None


def get_text_column(table: pa.Table, name: str) -> pa.Array | pa.ChunkedArray:
    """Return a column as strings: all null if the table lacks it, as a chunk of JSON Lines may."""
    texts = get_column(table, name)
    return pa.nulls(len(table), pa.string()) if texts is None else texts.cast(pa.string())


def insert_null_rows(table: pa.Table, is_present: np.ndarray) -> pa.Table:
    """Spread the rows of `table` over a longer table whose other rows are null.

    Args:
        table: The rows to keep, in order.
        is_present: bool (output_row_count,), True once for each row of `table`.
    """
    if not table.num_columns:
        return _make_table_without_columns(len(is_present))
    if is_present.all():
        return table
    return table.take(pa.array(is_present.cumsum() - 1, mask=~is_present))


def _make_table_without_columns(row_count: int) -> pa.Table:
    return pa.table({"": pa.nulls(row_count)}).select([])


def serialise_schema(schema: pa.Schema) -> str:
    """Encode a schema as base64 IPC, the form that Arrow stores in a Parquet file."""
    return base64.b64encode(schema.serialize()).decode()


@functools.lru_cache(256)
def deserialise_schema(encoded_schema: str) -> pa.Schema:
    """Decode the result of `serialise_schema`."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded_schema)))
