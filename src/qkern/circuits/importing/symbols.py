"""Stand-ins for a row's values, which record the arithmetic that is done with them."""

import math
from collections.abc import Callable
from numbers import Complex, Real
from typing import Any, NoReturn

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.importing.template import FUNCTIONS, Formula

_MOST_NODES, _MOST_DEPTH = 20_000, 60


class NeedsValueError(Exception):
    """What was asked of a symbol cannot be written as a formula."""


class Symbol:
    """A formula that takes Python's operators and NumPy's functions.

    It has no `__array_ufunc__`, since PennyLane's tensors cannot compute with what has one.
    """

    shape, ndim, __array_priority__ = (), 0, 1.0

    def __init__(self, formula: Formula, n_nodes: int = 1, depth: int = 1) -> None:
        # A value that is used again and again doubles the formula each time.
        if n_nodes > _MOST_NODES or depth > _MOST_DEPTH:
            raise NeedsValueError("an angle's formula is too long")
        self.formula, self.n_nodes, self.depth = formula, n_nodes, depth

    def clip(self, low: Any, high: Any, out: None = None) -> Any:
        return np.asarray(self).view(Symbols).clip(low, high)

    def __neg__(self) -> Any:
        return _apply("Mul", -1.0, self)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return _apply("Abs", self)

    def _needs_value(self, *_: Any) -> NoReturn:
        raise NeedsValueError("it compares a value, or converts it to a plain number")

    __bool__ = __float__ = __int__ = __complex__ = __round__ = _needs_value
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_value
    __hash__ = object.__hash__


class Symbols(np.ndarray):
    """An array of symbols. A plain one would compare them, in `clip` or `maximum`."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _elementwise(ufunc, method, inputs, options)

    def unwrap(self) -> Array:
        """PennyLane's tensors call this before they compute."""
        return np.asarray(self)


def columns(count: int) -> Array:
    return np.array([Symbol(("column", index)) for index in range(count)], object).view(Symbols)


def formula_of(value: Any) -> Formula:
    return _symbol(value).formula


def real(symbol: Symbol) -> Symbol:
    """Without complex numbers, which may only be factors that cancel, as in i·(−i·x)."""
    name, *factors = symbol.formula
    if not _is_complex(symbol.formula):
        return symbol
    number = math.prod(part[1] for part in factors if name == "Mul" and part[0] == "number")
    others = [part for part in factors if name == "Mul" and part[0] != "number"]
    if not others or number.imag or any(map(_is_complex, others)):
        raise NeedsValueError("it computes with complex numbers")
    return Symbol(("Mul", formula_of(number.real), *others))


def _is_complex(part: Any) -> bool:
    return any(map(_is_complex, part)) if type(part) is tuple else isinstance(part, complex)


def total(values: list[Any]) -> Any:
    """Their sum, with the numbers among them as one term."""
    symbols = [value for value in values if isinstance(value, Symbol)]
    constant = sum(value for value in values if not isinstance(value, Symbol))
    return Symbol(("Add", *map(formula_of, [constant, *symbols]))) if symbols else constant


def _symbol(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if not isinstance(value, Complex):
        raise NeedsValueError(f"it computes with a {type(value).__name__}")
    return Symbol(("number", float(value) if isinstance(value, Real) else complex(value)))


def _apply(name: str, *values: Any) -> Any:
    if not any(isinstance(value, Symbol) for value in values):
        return FUNCTIONS[name](*values)
    first, *others = parts = [_symbol(value) for value in values]
    # A running sum or product stays one level deep.
    goes_on = name in ("Add", "Mul") and first.formula[0] == name
    head = first.formula if goes_on else (name, first.formula)
    depth = max([first.depth - goes_on, *(part.depth for part in others)])
    formula = (*head, *(part.formula for part in others))
    return Symbol(formula, 1 + sum(part.n_nodes for part in parts), 1 + depth)


def _calling(name: str, *constants: float) -> Callable[..., Any]:
    return lambda *values: _apply(name, *values, *constants)


_BY_UFUNC: dict[str, Callable[..., Any]] = {
    **{f.__name__: _calling(name) for name, f in FUNCTIONS.items() if isinstance(f, np.ufunc)},
    "add": _calling("Add"),
    "multiply": _calling("Mul"),
    "subtract": lambda a, b: _apply("Add", a, -b),
    "divide": lambda a, b: (
        _apply("Mul", a, 1 / b) if isinstance(b, Real) else _apply("divide", a, b)
    ),
    "negative": _calling("Mul", -1.0),
    "sqrt": _calling("Pow", 0.5),
    "square": _calling("Pow", 2.0),
    "deg2rad": _calling("Mul", np.pi / 180),
    "log1p": lambda a: _apply("log", a + 1),
    "log2": lambda a: _apply("log", a) / np.log(2),
    "log10": lambda a: _apply("log", a) / np.log(10),
    "clip": lambda a, low, high: _apply("minimum", _apply("maximum", a, low), high),
}


def _elementwise(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    inputs = [np.asarray(value, object) for value in inputs]
    if "out" in options:
        options["out"] = tuple(map(np.asarray, options["out"]))
    if ufunc.__name__ in _BY_UFUNC:
        ufunc = np.frompyfunc(_BY_UFUNC[ufunc.__name__], ufunc.nin, 1)
    elif ufunc is not np.matmul:
        raise NeedsValueError(f"it uses NumPy's {ufunc.__name__}")
    result = getattr(ufunc, method)(*inputs, **options)
    return result.view(Symbols) if isinstance(result, np.ndarray) else result


def _binary(ufunc: np.ufunc, *operands: Any) -> Any:
    if not all(isinstance(each, Symbol | Complex | np.ndarray | list) for each in operands):
        return NotImplemented  # such as a Pauli operator, which takes any factor
    return _elementwise(ufunc, "__call__", operands, {})


def _add_methods() -> None:
    """The operators, and the methods that NumPy calls on the items of a plain array."""
    operators = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
    for name, ufunc in (operators | {"pow": np.power, "mod": np.remainder}).items():
        setattr(Symbol, f"__{name}__", lambda self, other, f=ufunc: _binary(f, self, other))
        setattr(Symbol, f"__r{name}__", lambda self, other, f=ufunc: _binary(f, other, self))
    for name, function in _BY_UFUNC.items():
        if not hasattr(Symbol, name):
            setattr(Symbol, name, function)


_add_methods()
