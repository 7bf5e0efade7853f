"""Vectors of floats for compiled loops: of eight, or of as many as one register holds.

LLVM's automatic vectoriser gives up on short strides and on possible aliasing, which is most of a
simulator. These vectors lower to whatever registers the processor has. They support +, − and *,
with each other and with scalars. Nothing here checks bounds.
"""

import ctypes
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import config, extending, types
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

from qkern._utils.jit import OPERATOR_OPTIONS, inlined
from qkern._utils.rows import Array


def _processor_features() -> str:
    """The processor's features, such as "+avx2,-avx512f". Numba's cache is keyed by them too."""
    chosen = config.CPU_FEATURES  # type: ignore[attr-defined]
    if chosen is not None:
        return chosen
    try:
        return binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, as on some Arm machines
        return ""


LANE_BITS = 3
LANES = 1 << LANE_BITS
"""The numbers in a vector. Eight doubles fill the widest registers, and one cache line."""
REGISTER_BYTES = 64 if "+avx512f" in _processor_features() else 32
"""The size of a register of AVX-512, or else of AVX2."""
CACHE_LINE = 64
"""The bytes in a cache line of x86 processors."""
_ALIGNMENT = 4
"""Loads and stores promise LLVM no more than the alignment of one float32."""
_INDEX = ir.IntType(32)
# Callers omit the first argument of an intrinsic, which its own type would not allow.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic

# An intrinsic is called while Numba compiles, with the *types* of its arguments. It returns its
# signature, and a function `build` that emits LLVM instructions for the arguments' values.
_NumbaType: TypeAlias = Any  # such as an array's type, a `Vector` or a literal
_Context: TypeAlias = Any  # Numba's context for generating code, whose class is not public
_Signature: TypeAlias = Any
_Intrinsic = tuple[_Signature, Callable[..., object]]
_Values = Sequence[ir.Value]


class Floats(Protocol):
    """A value inside a compiled loop: a vector of floats, or a scalar that stands in every lane."""

    def __add__(self, other: "Floats | float") -> "Floats": ...
    def __radd__(self, other: float) -> "Floats": ...
    def __sub__(self, other: "Floats | float") -> "Floats": ...
    def __mul__(self, other: "Floats | float") -> "Floats": ...
    def __rmul__(self, other: float) -> "Floats": ...


def n_vectors(length: int) -> int:
    """How many vectors it takes to hold `length` numbers."""
    return -(-length // LANES)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """`np.empty` that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))
    return np.ndarray(shape, dtype, memory, -address % CACHE_LINE)


class Vector(types.Type):
    """Numba's type for `lanes` floats that are worked on by one instruction."""

    def __init__(self, dtype: _NumbaType, lanes: int = LANES) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    """Tells Numba that a `Vector` is LLVM's own vector of the same floats."""

    def __init__(self, manager: _Context, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _lanes_of(kind: _NumbaType) -> int:
    """The lanes of a vector's type. An array or a scalar stands for a vector of LANES."""
    return kind.lanes if isinstance(kind, Vector) else LANES


def _register_type(array: _NumbaType) -> Vector:
    """The vector of an array's floats that fills one register."""
    return Vector(array.dtype, 8 * REGISTER_BYTES // array.dtype.bitwidth)


def _shuffle(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int]
) -> ir.Value:
    """Emit a vector of the listed lanes, which are numbered through `first` and then `second`."""
    indices = ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes)
    return builder.shuffle_vector(first, second, indices)


def _as_vector(
    context: _Context, builder: ir.IRBuilder, value: ir.Value, given: _NumbaType, wanted: Vector
) -> ir.Value:
    """Emit a conversion to `wanted`: of a vector's precision, or of a scalar into every lane."""
    vector_type = context.get_value_type(wanted)
    if given == wanted:
        return value
    if isinstance(given, Vector):
        convert = builder.fpext if wanted.dtype == types.float64 else builder.fptrunc
        return convert(value, vector_type)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(ir.Constant(vector_type, None), scalar, _INDEX(0))
    return _shuffle(builder, first, first, [0] * wanted.lanes)


def _address(
    context: _Context,
    builder: ir.IRBuilder,
    array_type: _NumbaType,
    array: ir.Value,
    index: ir.Value,
    vector: Vector,
) -> ir.Value:
    """Emit a pointer to the vector that starts `index` elements after the array's first."""
    data = context.make_array(array_type)(context, builder, array).data
    element = builder.gep(data, [index])
    return builder.bitcast(element, context.get_value_type(vector).as_pointer())


def _load_intrinsic(array: _NumbaType, vector: Vector) -> _Intrinsic:
    """The intrinsic (array, index) that loads a vector of this type."""

    def build(context: _Context, builder: ir.IRBuilder, _: _Signature, values: _Values) -> ir.Value:
        data, index = values
        address = _address(context, builder, array, data, index, vector)
        return builder.load(address, align=_ALIGNMENT)

    return vector(array, types.intp), build


@intrinsic
def load(_: _Context, array: _NumbaType, index: _NumbaType) -> _Intrinsic:
    """The vector that starts `index` elements after the array's first, whatever its shape."""
    return _load_intrinsic(array, Vector(array.dtype))


@intrinsic
def load_register(_: _Context, array: _NumbaType, index: _NumbaType) -> _Intrinsic:
    """The vector of `register_lanes(array)` elements that starts `index` after the first."""
    return _load_intrinsic(array, _register_type(array))


@intrinsic
def register_lanes(_: _Context, array: _NumbaType) -> _Intrinsic:
    """How many of the array's elements fill a register. It compiles to a constant."""

    def build(context: _Context, *_: object) -> ir.Value:
        return context.get_constant(types.intp, _register_type(array).lanes)

    return types.intp(array), build


@intrinsic
def store(_: _Context, array: _NumbaType, index: _NumbaType, value: _NumbaType) -> _Intrinsic:
    """Write a vector, or a scalar in every lane, `index` elements after the array's first."""
    kind = Vector(array.dtype, _lanes_of(value))

    def build(context: _Context, builder: ir.IRBuilder, _: _Signature, values: _Values) -> None:
        data, position, stored = values
        vector = _as_vector(context, builder, stored, value, kind)
        address = _address(context, builder, array, data, position, kind)
        builder.store(vector, address, align=_ALIGNMENT)

    return types.void(array, types.intp, value), build


@intrinsic
def splat(_: _Context, like: _NumbaType, value: _NumbaType) -> _Intrinsic:
    """A scalar in every lane, in the precision of the array or vector `like`."""
    kind = Vector(like.dtype, _lanes_of(like))

    def build(context: _Context, builder: ir.IRBuilder, _: _Signature, values: _Values) -> ir.Value:
        return _as_vector(context, builder, values[1], value, kind)

    return kind(like, value), build


@intrinsic
def lane(_: _Context, vector: _NumbaType, index: _NumbaType) -> _Intrinsic:
    """The number in one lane of a vector."""

    def build(_: _Context, builder: ir.IRBuilder, __: _Signature, values: _Values) -> ir.Value:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.intp), build


@inlined
def store_in_row(out: Array, row: int, column: int, vector: Floats) -> None:
    """Write as many lanes as fit into `out[row, column:]`. The rows of `out` may be strided."""
    if column + LANES <= out.shape[1]:
        store(out, row * (out.strides[0] // out.itemsize) + column, vector)
    else:
        for k in range(out.shape[1] - column):
            out[row, column + k] = lane(vector, k)


def _flipped(builder: ir.IRBuilder, vector: ir.Value, bit: int) -> ir.Value:
    """Emit the vector in which the lanes whose numbers differ in `bit` have changed places."""
    return _shuffle(builder, vector, vector, [k ^ (1 << bit) for k in range(vector.type.count)])


@intrinsic(prefer_literal=True)
def flip(_: _Context, vector: _NumbaType, bit: _NumbaType) -> _Intrinsic:
    """Swap the lanes whose numbers differ in `bit`, a constant."""

    def build(_: _Context, builder: ir.IRBuilder, __: _Signature, values: _Values) -> ir.Value:
        return _flipped(builder, values[0], bit.literal_value)

    return vector(vector, bit), build


@intrinsic(prefer_literal=True)
def transpose(_: _Context, low: _NumbaType, high: _NumbaType, bit: _NumbaType) -> _Intrinsic:
    """Exchange `bit` of the lanes' numbers, a constant, with the choice between two vectors.

    For bit 0, (a0, a1, …) and (b0, b1, …) become (a0, b0, …) and (a1, b1, …).
    """
    count = low.lanes
    step = (1 << bit.literal_value) % count  # callers also compile bits that a narrow vector lacks
    new_low = [count + k - step if k & step else k for k in range(count)]
    new_high = [source + step for source in new_low]

    def build(
        context: _Context, builder: ir.IRBuilder, signature: _Signature, values: _Values
    ) -> ir.Value:
        halves = [_shuffle(builder, values[0], values[1], lanes) for lanes in (new_low, new_high)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(low, 2)(low, high, bit), build


@intrinsic
def by_parity(_: _Context, mask: _NumbaType, even: _NumbaType, odd: _NumbaType) -> _Intrinsic:
    """Each lane from `even` or `odd`, by the parity of the bits its number shares with `mask`."""

    def build(_: _Context, builder: ir.IRBuilder, __: _Signature, values: _Values) -> ir.Value:
        mask_value, even_value, odd_value = values
        byte = ir.IntType(8)
        word = mask_value.type
        # One 64-bit constant holds a byte for each of the eight masks, with a bit for each lane.
        patterns = sum(
            ((each_mask & index).bit_count() & 1) << (LANES * each_mask + index)
            for each_mask in range(LANES)
            for index in range(LANES)
        )
        shift = builder.mul(builder.and_(mask_value, word(LANES - 1)), word(LANES))
        pattern = builder.trunc(builder.lshr(word(patterns), shift), byte)
        is_odd = builder.bitcast(pattern, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(is_odd, odd_value, even_value)

    return even(types.int64, even, odd), build


@intrinsic
def total(_: _Context, vector: _NumbaType) -> _Intrinsic:
    """The sum of the lanes, by adding halves, then quarters and so on."""

    def build(_: _Context, builder: ir.IRBuilder, __: _Signature, values: _Values) -> ir.Value:
        sums = values[0]
        for bit in reversed(range(vector.lanes.bit_length() - 1)):
            sums = builder.fadd(sums, _flipped(builder, sums, bit))
        return builder.extract_element(sums, _INDEX(0))

    return vector.dtype(vector), build


@intrinsic
def rint(_: _Context, vector: _NumbaType) -> _Intrinsic:
    """Each lane rounded to the nearest whole number."""

    def build(_: _Context, builder: ir.IRBuilder, __: _Signature, values: _Values) -> ir.Value:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.rint.v{vector.lanes}f{vector.dtype.bitwidth}"
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), values)

    return vector(vector), build


def _overload_operators(instruction: str, *operators: Callable[..., Any]) -> None:
    """Make Python's operators emit this LLVM instruction where either operand is a vector."""

    @intrinsic
    def apply(_: _Context, left: _NumbaType, right: _NumbaType) -> _Intrinsic:
        vector = left if isinstance(left, Vector) else right

        def build(
            context: _Context, builder: ir.IRBuilder, signature: _Signature, values: _Values
        ) -> ir.Value:
            operands = [
                _as_vector(context, builder, value, given, vector)
                for value, given in zip(values, signature.args, strict=True)
            ]
            # "contract" lets a product and a sum become one fused multiply-add.
            return getattr(builder, instruction)(*operands, flags=("contract",))

        return vector(left, right), build

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        """The operator's implementation for these types, or None to leave it to Numba's own."""
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for function in operators:
        overload(function, jit_options=OPERATOR_OPTIONS)(choose)


_overload_operators("fadd", operator.add, operator.iadd)
_overload_operators("fsub", operator.sub, operator.isub)
_overload_operators("fmul", operator.mul, operator.imul)
