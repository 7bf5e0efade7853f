"""Constructor parameters and their constraints. scikit-learn's private names are used only here."""

import inspect
from collections.abc import Callable
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.validation import _check_sample_weight

from qkern._utils.rows import Array

COUNT = Interval(Integral, 1, None, closed="left")
COUNT_OR_ZERO = Interval(Integral, 0, None, closed="left")
FINITE = Interval(Real, None, None, closed="neither")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
PROBABILITY = Interval(Real, 0, 1, closed="both")


def one_of(*words: str) -> StrOptions:
    return StrOptions(set(words))


def between(low: float, high: float, closed: str = "both") -> Interval:
    """Whole numbers if both ends are, and otherwise any."""
    kind = Integral if isinstance(low + high, int) else Real
    return Interval(kind, low, high, closed=closed)


def having(method: str) -> HasMethods:
    return HasMethods(method)


def checked_weights(sample_weight: Any, X: Array) -> Array:
    return _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)


class Configurable(BaseEstimator):
    """The base of maps, backends, kernels and models.

    `_default_parts` says what a parameter left at None stands for, so that a nested name such as
    `kernel__backend__shots` can be set through it.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    _default_parts: ClassVar[dict[str, Callable[[], Any]]] = {}

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        """Reading the signature at each call would dominate a small one."""
        parameters = inspect.signature(cls.__init__).parameters
        return {name: parameters[name].default for name in super()._get_param_names()}

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return list(cls._defaults())

    def _validate_params(self) -> None:
        given = {
            name: value
            for name, default in self._defaults().items()
            if (value := getattr(self, name)) is not default
        }
        validate_parameter_constraints(self._parameter_constraints, given, type(self).__name__)

    def set_params(self, **params: Any) -> Self:
        for name, make_default in self._default_parts.items():
            is_unset = params.get(name, getattr(self, name)) is None
            if is_unset and any(key.startswith(f"{name}__") for key in params):
                params[name] = make_default()
        return super().set_params(**params)

    def but(self, **changes: Any) -> Self:
        """An unfitted copy with some parameters changed. It shares the others."""
        return type(self)(**{name: getattr(self, name) for name in self._defaults()} | changes)

    def _part(self, name: str) -> Any:
        """The parameter `name`, or the default that None stands for."""
        given = getattr(self, name)
        return self._default_parts[name]() if given is None else given
