"""Machine instructions that numba lacks, emitted as LLVM IR.

An `@intrinsic` function runs at compile time: it receives the types of its arguments, and returns their
signature with a function that emits the code. Arrays must be contiguous, and no bounds are checked.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


def emit_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    """Emit the address of `array[index]`, as a pointer to the LLVM type `pointee`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def emit_call(builder: Any, name: str, result_type: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic function `name`."""
    signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_splat(builder: Any, value: Any, vector_type: Any) -> Any:
    """Emit a vector with `value` in every lane."""
    first_lane = builder.insert_element(vector_type(None), value, ir.IntType(32)(0))
    zero_indices = ir.VectorType(ir.IntType(32), vector_type.count)(None)
    return builder.shuffle_vector(first_lane, first_lane, zero_indices)


@intrinsic
def load64(_: Any, array: Any, index: Any) -> Any:
    """Load the eight bytes that start at `array[index]`, at any alignment, as a little-endian uint64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = emit_pointer(context, builder, array, values[0], values[1], ir.IntType(64))
        return builder.load(pointer, align=1)

    return types.uint64(array, types.int64), emit


@intrinsic
def store64(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Store the uint64 `value` in the eight bytes that start at `array[index]`, at any alignment."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = emit_pointer(context, builder, array, values[0], values[1], ir.IntType(64))
        builder.store(values[2], pointer, align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.uint64), emit


@intrinsic
def copy16(_: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
    """Copy sixteen bytes from `source[source_index]` to `target[target_index]` in one vector move."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type = ir.VectorType(ir.IntType(8), 16)
        source_pointer = emit_pointer(context, builder, source, values[2], values[3], vector_type)
        vector = builder.load(source_pointer, align=1)
        target_pointer = emit_pointer(context, builder, target, values[0], values[1], vector_type)
        builder.store(vector, target_pointer, align=1)
        return context.get_dummy_value()

    return types.none(target, types.int64, source, types.int64), emit


@intrinsic
def unlikely(_: Any, condition: Any) -> Any:
    """Return `condition`, with the hint that it is nearly always false, so that its branch is moved away."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bit_type = ir.IntType(1)
        return emit_call(builder, "llvm.expect.i1", bit_type, values[0], bit_type(0))

    return types.boolean(types.boolean), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the CPU's cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = emit_pointer(context, builder, array, values[0], values[1], ir.IntType(8))
        for_reading, high_locality, data_cache = map(ir.IntType(32), (0, 3, 1))
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, high_locality, data_cache)
        return context.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic
def compare_bytes64(_: Any, array: Any, index: Any, byte: Any) -> Any:
    """Return a uint64 whose bit i is set if `array[index + i]` equals `byte`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type = ir.VectorType(ir.IntType(8), 64)
        pointer = emit_pointer(context, builder, array, values[0], values[1], vector_type)
        vector = builder.load(pointer, align=1)
        is_equal = builder.icmp_unsigned("==", vector, emit_splat(builder, values[2], vector_type))
        return builder.bitcast(is_equal, ir.IntType(64))

    return types.uint64(array, types.int64, types.uint8), emit


@intrinsic
def popcount(_: Any, bits: Any) -> Any:
    """Count the bits that are set in a uint64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.uint64), emit
