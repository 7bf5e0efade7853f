"""Vectors of floats for compiled loops: of eight, or of as many as one register holds.

LLVM's automatic vectoriser gives up on short strides and on possible aliasing, which is most of a
simulator. These vectors lower to whatever registers the processor has. They support +, − and *,
with each other and with scalars. Nothing here checks bounds.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.extending import models, overload, register_model

from qkern._utils.jit import OPERATOR_OPTIONS, inlined
from qkern._utils.rows import Array


def _processor_features() -> str:
    """Such as "+avx2,-avx512f". Numba's cache is keyed by the same, so compiled code agrees."""
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    if chosen is not None:
        return chosen
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, as on some Arm machines
        return ""


LANE_BITS = 3
LANES = 1 << LANE_BITS
REGISTER_BYTES = 64 if "+avx512f" in _processor_features() else 32
CACHE_LINE = 64
_INDEX = ir.IntType(32)
# Callers omit the first argument of an intrinsic, which its own type would not allow.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """`np.empty` that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    return np.ndarray(shape, dtype, memory, -address % CACHE_LINE)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, indices)


def _as_vector(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    vector_type = context.get_value_type(wanted)
    if given == wanted:
        return value
    if isinstance(given, Vector):
        convert = builder.fpext if wanted.dtype == types.float64 else builder.fptrunc
        return convert(value, vector_type)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(ir.Constant(vector_type, None), scalar, _INDEX(0))
    return _shuffle(builder, first, first, [0] * wanted.lanes)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, to: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(to).as_pointer())


def _loading(array: Any, vector: Vector) -> Any:
    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(
            _address(context, builder, array, values[0], values[1], vector), align=4
        )

    return vector(array, types.intp), build


def _register(array: Any) -> Vector:
    return Vector(array.dtype, 8 * REGISTER_BYTES // array.dtype.bitwidth)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts `index` elements after the array's first."""
    return _loading(array, Vector(array.dtype))


@intrinsic
def load_register(_: Any, array: Any, index: Any) -> Any:
    """As `load`, for `register_lanes(array)` elements."""
    return _loading(array, _register(array))


@intrinsic
def register_lanes(_: Any, array: Any) -> Any:
    return types.intp(array), lambda context, *_: context.get_constant(
        types.intp, _register(array).lanes
    )


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a scalar in every lane, `index` elements after the array's first."""
    kind = Vector(array.dtype, getattr(value, "lanes", LANES))

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = _as_vector(context, builder, values[2], value, kind)
        builder.store(
            vector, _address(context, builder, array, values[0], values[1], kind), align=4
        )

    return types.void(array, types.intp, value), build


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """A scalar in every lane, in the precision of the array or vector `like`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[1], value, signature.return_type)

    return Vector(like.dtype, getattr(like, "lanes", LANES))(like, value), build


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.intp), build


@inlined
def store_in_row(out: Array, row: int, column: int, vector: Any) -> None:
    """Write as many lanes as fit into `out[row, column:]`. The rows of `out` may have gaps."""
    if column + LANES <= out.shape[1]:
        store(out, row * (out.strides[0] // out.itemsize) + column, vector)
    else:
        for k in range(out.shape[1] - column):
            out[row, column + k] = lane(vector, k)


def _flipped(builder: Any, vector: Any, bit: int) -> Any:
    return _shuffle(builder, vector, vector, [k ^ (1 << bit) for k in range(vector.type.count)])


@intrinsic(prefer_literal=True)
def flip(_: Any, vector: Any, bit: Any) -> Any:
    """Swap the lanes whose numbers differ in `bit`, a constant."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _flipped(builder, values[0], bit.literal_value)

    return vector(vector, bit), build


@intrinsic(prefer_literal=True)
def transpose(_: Any, low: Any, high: Any, bit: Any) -> Any:
    """Exchange `bit` of the lanes' numbers, a constant, with the choice between two vectors."""
    step, count = (1 << bit.literal_value) % low.lanes, low.lanes

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sources = [count * bool(k & step) + (k & ~step) for k in range(count)]
        halves = [
            _shuffle(builder, values[0], values[1], [k + up for k in sources]) for up in (0, step)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(low, 2)(low, high, bit), build


@intrinsic
def by_parity(_: Any, mask: Any, even: Any, odd: Any) -> Any:
    """Each lane from `even` or `odd`, by the parity of the bits its number shares with `mask`."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        byte, word = ir.IntType(8), values[0].type
        patterns = sum(
            ((mask & index).bit_count() & 1) << (LANES * mask + index)
            for mask in range(LANES)
            for index in range(LANES)
        )
        shift = builder.mul(builder.and_(values[0], word(LANES - 1)), word(LANES))
        pattern = builder.trunc(builder.lshr(word(patterns), shift), byte)
        is_odd = builder.bitcast(pattern, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(is_odd, values[2], values[1])

    return even(types.int64, even, odd), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = values[0]
        for bit in reversed(range(vector.lanes.bit_length() - 1)):
            sums = builder.fadd(sums, _flipped(builder, sums, bit))
        return builder.extract_element(sums, _INDEX(0))

    return vector.dtype(vector), build


@intrinsic
def rint(_: Any, vector: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.rint.v{vector.lanes}f{vector.dtype.bitwidth}"
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), values)

    return vector(vector), build


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                _as_vector(context, builder, value, given, vector)
                for value, given in zip(values, signature.args, strict=True)
            ]
            return getattr(builder, instruction)(*operands, flags=("contract",))

        return vector(left, right), build

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for function in operators:
        overload(function, jit_options=OPERATOR_OPTIONS)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
