"""Complex arithmetic in compiled loops, on pairs (real, imaginary) of vectors or scalars."""

from qkern._utils.jit import inlined
from qkern.simulation.simd import Floats

Complex = tuple[Floats, Floats]
"""The real parts and the imaginary parts of a vector of complex numbers, or of one number."""


@inlined
def times(a: Complex, b: Complex) -> Complex:
    """a·b."""
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inlined
def add_product(sums: Complex, a: Complex, b: Complex) -> Complex:
    """sums + a·b."""
    return sums[0] + a[0] * b[0] - a[1] * b[1], sums[1] + a[0] * b[1] + a[1] * b[0]


@inlined
def add_conjugate_product(sums: Complex, a: Complex, b: Complex) -> Complex:
    """sums + conj(a)·b."""
    return sums[0] + a[0] * b[0] + a[1] * b[1], sums[1] + a[0] * b[1] - a[1] * b[0]


@inlined
def square(value: Complex) -> Floats:
    """|value|²."""
    return value[0] * value[0] + value[1] * value[1]
