"""Constructor parameters: their declared constraints, and nested ones that default to None."""

from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from types import NoneType
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions

COUNT = Interval(Integral, 1, None, closed="left")
COUNT_OR_ZERO = Interval(Integral, 0, None, closed="left")
FINITE = Interval(Real, None, None, closed="neither")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
PROBABILITY = Interval(Real, 0, 1, closed="both")


_MOST_REMEMBERED = 1000
_passed: set[tuple[Any, ...]] = set()


def one_of(*words: str) -> StrOptions:
    return StrOptions(set(words))


class Configurable(BaseEstimator):
    """The base of maps, backends, kernels and models.

    `_default_parts` says what a parameter left at None stands for, so that a nested name such as
    `kernel__backend__shots` can be set through it.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    _default_parts: ClassVar[dict[str, Callable[[], Any]]] = {}

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()  # reading the signature would dominate a small call

    def _validate_params(self) -> None:
        # Checking would dominate a small call too, so plain values that passed are remembered.
        values = (getattr(self, name) for name in self._get_param_names())
        key = (type(self), *map(_identity, values))
        if key not in _passed:
            super()._validate_params()
            if None not in key and len(_passed) < _MOST_REMEMBERED:
                _passed.add(key)

    def set_params(self, **params: Any) -> Self:
        for name, make_default in self._default_parts.items():
            is_unset = params.get(name, getattr(self, name)) is None
            if is_unset and any(key.startswith(f"{name}__") for key in params):
                params[name] = make_default()
        return super().set_params(**params)

    def _part(self, name: str) -> Any:
        """The parameter `name`, or the default that None stands for."""
        given = getattr(self, name)
        return self._default_parts[name]() if given is None else given


def _identity(value: Any) -> Any:
    """All that a constraint can see of a value, or None if that is not cheap to tell."""
    if isinstance(value, Configurable):
        return type(value)
    if type(value) is tuple:
        items = tuple(map(_identity, value))
        return None if None in items else (tuple, items)
    return (type(value), value) if type(value) in (str, int, float, bool, NoneType) else None
