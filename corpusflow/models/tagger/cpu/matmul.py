"""Multiply a few rows by one matrix, inside a kernel.

A recurrence multiplies a handful of states by the same weights at every step. A library call for each step
costs more than the product, so the product is emitted here as vector instructions.

Operands are float32, or bytes packed four to an int32: unsigned on the left, and within +-MAX_WEIGHT on the
right, so that AVX2's pairwise products cannot saturate. Integer results are the same on every processor.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from corpusflow.jit.decorators import kernel
from corpusflow.jit.intrinsics import emit_call, emit_pointer, emit_splat

_CPU_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
_HAS_AVX512 = "+avx512bw" in _CPU_FEATURES
_LANES = 16 if _HAS_AVX512 else 8  # of 32 bits, in a vector register
_VECTORS_PER_PANEL = 3
_CACHE_LINE_BYTES = 64

MAX_WEIGHT = 63
PANEL_WIDTH = _VECTORS_PER_PANEL * _LANES
TILE_ROWS = 5 if _HAS_AVX512 else 3
"""As many rows as leave a tile's sums in registers. `multiply` works on whole tiles."""


def pack_panels(matrix: np.ndarray) -> np.ndarray:
    """Lay out a float32 or int8 matrix (input_size, output_size) as the right operand of `multiply`.

    Returns:
        (panel_count, input_size, PANEL_WIDTH), padded with zeros. For int8 it is int32, each of which holds
        the weights of four consecutive inputs.
    """
    input_size, output_size = matrix.shape
    group_size = 4 // matrix.itemsize
    padded = np.zeros((_round_up(input_size, group_size), _round_up(output_size, PANEL_WIDTH)), matrix.dtype)
    padded[:input_size, :output_size] = matrix
    panels = padded.reshape(-1, group_size, padded.shape[1] // PANEL_WIDTH, PANEL_WIDTH).transpose(2, 0, 3, 1)
    # Align it to a cache line: a vector that straddles two takes two loads.
    buffer = np.empty(padded.nbytes + _CACHE_LINE_BYTES, np.uint8)
    aligned = np.ndarray(panels.shape, matrix.dtype, buffer, offset=-buffer.ctypes.data % _CACHE_LINE_BYTES)
    aligned[...] = panels
    return aligned.view(np.float32 if group_size == 1 else np.int32)[..., 0]


@kernel
def multiply(output: np.ndarray, left: np.ndarray, right: np.ndarray, row_count: int) -> None:
    """Compute `output[:row_count] = left[:row_count] @ right`.

    Args:
        output: (rows, panel_count * PANEL_WIDTH), where `rows` is at least `row_count` rounded up to tiles.
        left: (rows, input_size). All three arrays are contiguous, and all float32 or all int32.
        right: The result of `pack_panels`.
        row_count: The number of rows that are needed.
    """
    for panel in range(len(right)):
        for row in range(0, row_count, TILE_ROWS):
            _multiply_tile(output, left, right, row, panel)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _get_vector_type(element_bits: int) -> Any:
    return ir.VectorType(ir.IntType(element_bits), _LANES * 32 // element_bits)


def _emit_multiply_add(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """Emit `sums + left * right`: in each lane, a product of floats or a sum of four products of bytes."""
    if isinstance(sums.type.element, ir.FloatType):
        return emit_call(builder, f"llvm.fmuladd.v{_LANES}f32", sums.type, left, right, sums)
    left, right = builder.bitcast(left, _get_vector_type(8)), builder.bitcast(right, _get_vector_type(8))
    if "+avx512vnni" in _CPU_FEATURES and _HAS_AVX512:
        return emit_call(builder, "llvm.x86.avx512.vpdpbusd.512", sums.type, sums, left, right)
    if "+avx2" in _CPU_FEATURES:
        multiply_bytes = "avx512.pmaddubs.w.512" if _HAS_AVX512 else "avx2.pmadd.ub.sw"
        add_pairs = "avx512.pmaddw.d.512" if _HAS_AVX512 else "avx2.pmadd.wd"
        pairs = emit_call(builder, f"llvm.x86.{multiply_bytes}", _get_vector_type(16), left, right)
        ones = ir.Constant(_get_vector_type(16), [1] * 2 * _LANES)
        return builder.add(sums, emit_call(builder, f"llvm.x86.{add_pairs}", sums.type, pairs, ones))
    widened_type = ir.VectorType(ir.IntType(32), 4 * _LANES)
    products = builder.mul(builder.zext(left, widened_type), builder.sext(right, widened_type))
    for byte in range(4):
        lanes = ir.Constant(sums.type, list(range(byte, 4 * _LANES, 4)))
        sums = builder.add(sums, builder.shuffle_vector(products, products, lanes))
    return sums


@intrinsic
def _multiply_tile(_: Any, output: Any, left: Any, right: Any, row: Any, panel: Any) -> Any:
    """Multiply TILE_ROWS rows of `left`, from `row` on, by one panel of `right`."""
    output_operand, left_operand, right_operand = range(3)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element_type = context.get_data_type(output.dtype)
        vector_type = ir.VectorType(element_type, _LANES)
        first_row, panel_index = values[3:]
        constant = first_row.type

        def get_second_dimension(operand: int) -> Any:
            array = context.make_array(signature.args[operand])(context, builder, values[operand])
            return builder.extract_value(array.shape, 1)

        def get_pointer(operand: int, major: Any, stride: Any, minor: Any, pointee: Any) -> Any:
            index = builder.add(builder.mul(major, stride), minor)
            return emit_pointer(context, builder, signature.args[operand], values[operand], index, pointee)

        rows = [builder.add(first_row, constant(offset)) for offset in range(TILE_ROWS)]
        columns = [constant(offset) for offset in range(0, PANEL_WIDTH, _LANES)]
        sums = [[cgutils.alloca_once_value(builder, vector_type(None)) for _ in columns] for _ in rows]
        input_size, left_stride = get_second_dimension(right_operand), get_second_dimension(left_operand)
        with cgutils.for_range(builder, input_size) as loop:
            weight_row = builder.add(builder.mul(panel_index, input_size), loop.index)
            weights = [
                builder.load(
                    get_pointer(right_operand, weight_row, constant(PANEL_WIDTH), column, vector_type),
                    align=4,
                )
                for column in columns
            ]
            for row_index, row_sums in zip(rows, sums, strict=True):
                value = builder.load(
                    get_pointer(left_operand, row_index, left_stride, loop.index, element_type)
                )
                splat = emit_splat(builder, value, vector_type)
                for total, weight in zip(row_sums, weights, strict=True):
                    builder.store(_emit_multiply_add(builder, builder.load(total), splat, weight), total)
        output_stride = get_second_dimension(output_operand)
        for row_index, row_sums in zip(rows, sums, strict=True):
            for total, column in zip(row_sums, columns, strict=True):
                output_column = builder.add(builder.mul(panel_index, constant(PANEL_WIDTH)), column)
                pointer = get_pointer(output_operand, row_index, output_stride, output_column, vector_type)
                builder.store(builder.load(total), pointer, align=4)
        return context.get_dummy_value()

    return types.none(output, left, right, types.int64, types.int64), emit
