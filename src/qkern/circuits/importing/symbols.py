"""Stand-ins for a row's values, which record the arithmetic that is done with them."""

import math
from collections.abc import Callable, Sequence
from numbers import Complex, Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.rows import Array
from qkern.circuits.importing.limits import MOST_TERMS
from qkern.circuits.importing.template import FUNCTIONS, Formula

_MOST_DEPTH = 60
"""Levels of a formula. It is evaluated and saved by recursion, at several of Python's 1,000 frames
for each level, so this stays well under that limit. Not tuned."""


class NeedsValueError(Exception):
    """What was asked of a symbol cannot be written as a formula."""


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[["Symbol", object], Any]:
    """The method for a binary operator of `Symbol`, which computes as this ufunc does."""

    def method(self: "Symbol", other: object) -> Any:
        if not isinstance(other, Symbol | Complex | np.ndarray | list):
            return NotImplemented  # such as a Pauli operator, which takes any factor
        operands = (other, self) if reflected else (self, other)
        return _apply_ufunc(ufunc, "__call__", operands, options={})

    return method


class Symbol:
    """A formula that takes Python's operators and NumPy's functions.

    It has no `__array_ufunc__`, since PennyLane's tensors cannot compute with what has one. NumPy
    then calls the method of a function's name, such as `sin`. Those are added below `_UFUNCS`.
    """

    # What array libraries ask of a scalar.
    shape = ()
    ndim = 0
    __array_priority__ = 1.0

    def __init__(self, formula: Formula, n_nodes: int = 1, depth: int = 1) -> None:
        if n_nodes > MOST_TERMS or depth > _MOST_DEPTH:
            raise NeedsValueError("an angle's formula is too long")
        self.formula = formula
        self.n_nodes = n_nodes
        self.depth = depth

    __add__ = _operator(np.add)
    __sub__ = _operator(np.subtract)
    __mul__ = _operator(np.multiply)
    __truediv__ = _operator(np.divide)
    __pow__ = _operator(np.power)
    __mod__ = _operator(np.remainder)
    __radd__ = _operator(np.add, reflected=True)
    __rsub__ = _operator(np.subtract, reflected=True)
    __rmul__ = _operator(np.multiply, reflected=True)
    __rtruediv__ = _operator(np.divide, reflected=True)
    __rpow__ = _operator(np.power, reflected=True)
    __rmod__ = _operator(np.remainder, reflected=True)

    def __neg__(self) -> "Angle":
        return _apply("Mul", -1.0, self)

    def __pos__(self) -> "Symbol":
        return self

    def __abs__(self) -> "Angle":
        return _apply("Abs", self)

    def clip(self, low: ArrayLike, high: ArrayLike | None, out: None = None) -> Array:
        """What `np.clip` calls. The array's method handles a bound of None."""
        return np.asarray(self).view(SymbolArray).clip(low, high)

    def _needs_value(self, *_: object) -> NoReturn:
        raise NeedsValueError("it compares a value, or converts it to a plain number")

    __bool__ = __float__ = __int__ = __complex__ = __round__ = _needs_value
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_value
    __hash__ = object.__hash__


Angle = Symbol | float
"""A number, or a formula of the row's values."""


class SymbolArray(np.ndarray):
    """An array of symbols. A plain array would compare them, in `clip` or `maximum`."""

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> Any:
        return _apply_ufunc(ufunc, method, inputs, options)

    def unwrap(self) -> Array:
        """The plain array. PennyLane's tensors call this before they compute."""
        return np.asarray(self)


def symbolic_row(n_columns: int) -> Array:
    """A row whose k-th value is the symbol of column k."""
    row = np.array([Symbol(("column", index)) for index in range(n_columns)], object)
    return row.view(SymbolArray)


def formula_of(angle: Angle) -> Formula:
    """The formula of a symbol or of a number."""
    return _as_symbol(angle).formula


def as_real(symbol: Symbol) -> Symbol:
    """The symbol without complex numbers, which may only be factors that cancel, as in i·(−i·x)."""
    if not _has_complex(symbol.formula):
        return symbol
    name, *factors = symbol.formula
    if name == "Mul":
        constant = math.prod(factor[1] for factor in factors if factor[0] == "number")
        others = [factor for factor in factors if factor[0] != "number"]
        if others and constant.imag == 0 and not any(map(_has_complex, others)):
            return Symbol(("Mul", formula_of(constant.real), *others))
    raise NeedsValueError("it computes with complex numbers")


def _has_complex(formula: Formula) -> bool:
    """Whether any number in a formula is complex."""
    name, *arguments = formula
    if name in ("number", "column"):
        return isinstance(arguments[0], complex)
    return any(map(_has_complex, arguments))


def total(angles: list[Angle]) -> Angle:
    """The sum of some angles, as one flat formula in which the numbers make a single term."""
    symbols = [angle for angle in angles if isinstance(angle, Symbol)]
    constant = sum(angle for angle in angles if not isinstance(angle, Symbol))
    if not symbols:
        return constant
    return Symbol(("Add", formula_of(constant), *map(formula_of, symbols)))


def _as_symbol(value: object) -> Symbol:
    """A symbol as it is, and a number as a constant formula. Anything else is refused."""
    if isinstance(value, Symbol):
        return value
    if isinstance(value, Real):
        return Symbol(("number", float(value)))
    if isinstance(value, Complex):
        return Symbol(("number", complex(value)))
    raise NeedsValueError(f"it computes with a {type(value).__name__}")


def _apply(name: str, *values: Angle) -> Angle:
    """`FUNCTIONS[name]` of the values: a number if they all are, and else a symbol."""
    if not any(isinstance(value, Symbol) for value in values):
        return FUNCTIONS[name](*values)
    first, *others = [_as_symbol(value) for value in values]
    if name in ("Add", "Mul") and first.formula[0] == name:
        # A running sum or product takes in the new terms, and so stays one level deep.
        formula = first.formula
        depth = first.depth
    else:
        formula = (name, first.formula)
        depth = first.depth + 1
    n_nodes = first.n_nodes + 1
    for other in others:
        formula += (other.formula,)
        depth = max(depth, other.depth + 1)
        n_nodes += other.n_nodes
    return Symbol(formula, n_nodes, depth)


def _applying(name: str, *last_arguments: float) -> Callable[..., Angle]:
    """The function that applies `FUNCTIONS[name]` to its arguments, followed by these."""
    return lambda *values: _apply(name, *values, *last_arguments)


def _divide(dividend: Angle, divisor: Angle) -> Angle:
    """A quotient. Dividing by a number gives a product, which `as_real` can simplify."""
    if isinstance(divisor, Real):
        return _apply("Mul", dividend, 1 / divisor)
    return _apply("divide", dividend, divisor)


_UFUNCS: dict[str, Callable[..., Angle]] = {
    **{f.__name__: _applying(name) for name, f in FUNCTIONS.items() if isinstance(f, np.ufunc)},
    "add": _applying("Add"),
    "multiply": _applying("Mul"),
    "subtract": lambda a, b: _apply("Add", a, -b),
    "divide": _divide,
    "negative": _applying("Mul", -1.0),
    "sqrt": _applying("Pow", 0.5),
    "square": _applying("Pow", 2.0),
    "deg2rad": _applying("Mul", np.pi / 180),
    "log1p": lambda a: _apply("log", a + 1),
    "log2": lambda a: _apply("log", a) / np.log(2),
    "log10": lambda a: _apply("log", a) / np.log(10),
    "clip": lambda a, low, high: _apply("minimum", _apply("maximum", a, low), high),
}
"""NumPy's ufuncs for single symbols, by name."""

for _name, _function in _UFUNCS.items():
    if _name != "clip":
        setattr(Symbol, _name, _function)


def _apply_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], options: dict[str, Any]
) -> Any:
    """Run a ufunc's `method`, such as "__call__" or "reduce", on symbols or arrays of them."""
    arrays = [np.asarray(value, object) for value in inputs]
    if "out" in options:
        options["out"] = tuple(map(np.asarray, options["out"]))
    if ufunc.__name__ in _UFUNCS:
        ufunc = np.frompyfunc(_UFUNCS[ufunc.__name__], ufunc.nin, 1)
    elif ufunc is not np.matmul:  # which needs only the symbols' own + and *
        raise NeedsValueError(f"it uses NumPy's {ufunc.__name__}")
    result = getattr(ufunc, method)(*arrays, **options)
    return result.view(SymbolArray) if isinstance(result, np.ndarray) else result
