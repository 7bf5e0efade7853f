"""Complex arithmetic in compiled loops, on pairs (real, imaginary) of vectors or scalars."""

from typing import Any

from qkern._utils.jit import inlined


@inlined
def times(a: Any, b: Any) -> Any:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inlined
def add_product(sums: Any, a: Any, b: Any) -> Any:
    return sums[0] + a[0] * b[0] - a[1] * b[1], sums[1] + a[0] * b[1] + a[1] * b[0]


@inlined
def add_conjugate_product(sums: Any, a: Any, b: Any) -> Any:
    """sums + conj(a)·b."""
    return sums[0] + a[0] * b[0] + a[1] * b[1], sums[1] + a[0] * b[1] - a[1] * b[0]


@inlined
def square(value: Any) -> Any:
    return value[0] * value[0] + value[1] * value[1]
