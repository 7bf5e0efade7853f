"""Constructor parameters and their constraints. scikit-learn's private names are used only here."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
)
from sklearn.utils.validation import _check_feature_names_in, _check_sample_weight

from qkern._utils.rows import Array

Kind = TypeVar("Kind", bound=type["Configurable"])


def between(low: float, high: float | None, closed: str = "both") -> Interval:
    """The constraint of a range: of whole numbers if `low` is an int, and otherwise of any.

    A `high` of None is no upper end. `closed` is "both", "left", "right" or "neither".
    """
    number_type = Integral if isinstance(low, int) else Real
    return Interval(number_type, low, high, closed=closed)


def one_of(*words: str) -> StrOptions:
    """The constraint of being one of these strings."""
    return StrOptions(set(words))


# Constraints, to be written in a field's annotation: `Annotated[float, PROBABILITY]`.
FINITE = Interval(Real, None, None, closed="neither")
COUNT = between(1, None, "left")
COUNT_OR_ZERO = between(0, None, "left")
POSITIVE = between(0.0, None, "neither")
NON_NEGATIVE = between(0.0, None, "left")
PROBABILITY = between(0.0, 1.0)

# Annotations of common fields. A value must meet any one of the constraints after the type.
Auto = Literal["auto"]
Count = Annotated[int, COUNT]
CountOrZero = Annotated[int, COUNT_OR_ZERO]
Positive = Annotated[float, POSITIVE]
NonNegative = Annotated[float, NON_NEGATIVE]
Numbers = Annotated[Any, FINITE, "array-like"]
Seed = Annotated[Any, "random_state"]
Runnable = Annotated[Any, HasMethods("run"), None]

_CONSTRAINT_OF_TYPE: dict[object, object] = {
    bool: "boolean",
    NoneType: None,
    Callable: callable,
    Any: object,
}
"""The types that scikit-learn's constraints spell in another way. Others stand for themselves."""


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def parametrized(kind: Kind) -> Kind:
    """Make a class's fields its constructor's parameters, and their types its constraints."""
    made: Any = dataclass(eq=False, repr=False)(kind)
    made._parameter_constraints = {
        parameter.name: _constraints(parameter.type) for parameter in fields(made) if parameter.init
    }
    return made


def _constraints(annotation: object) -> list[object]:
    """An annotation as a list of scikit-learn's constraints, of which a value must meet one."""
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin in (Union, UnionType):
        return [constraint for member in arguments for constraint in _constraints(member)]
    if origin is Annotated:
        return list(arguments[1:])  # the first is only for type checkers
    if origin is Literal:
        return [one_of(*arguments)]
    bare_type = annotation if origin is None else origin  # `list` for `list[int]`
    return [_CONSTRAINT_OF_TYPE.get(bare_type, bare_type)]


def checked_weights(sample_weight: object, X: Array) -> Array:
    """A non-negative float for each row of X. None gives ones."""
    return _check_sample_weight(sample_weight, X, dtype=float, ensure_non_negative=True)


def checked_input_features(transformer: BaseEstimator, input_features: object) -> Array:
    """The column names for `get_feature_names_out`: as given, as fitted, or else x0, x1, …"""
    return _check_feature_names_in(transformer, input_features)


def positive_label(scorer: object) -> Any:
    """The `pos_label` that one of scikit-learn's scorers gives its function, or None."""
    return scorer._get_pos_label() if hasattr(scorer, "_get_pos_label") else None


def boosted_nodes(model: BaseEstimator) -> tuple[Array, list[Array]]:
    """A histogram boosting model's first outputs, and the nodes of each tree, round by round."""
    trees = [tree.nodes for each_round in model._predictors for tree in each_round]
    return model._baseline_prediction.ravel(), trees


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
        """Each parameter's default. It is cached, as reading a signature dominates a small call."""
        parameters = inspect.signature(cls.__init__).parameters
        return {name: parameters[name].default for name in super()._get_param_names()}

    @classmethod
    def _get_param_names(cls) -> list[str]:
        """scikit-learn's hook, answered from the cache."""
        return list(cls._defaults())

    def _validate_params(self) -> None:
        """Refuse a parameter that breaks its constraint. Defaults are skipped, to save time."""
        given = {}
        for name, default in self._defaults().items():
            value = getattr(self, name)
            if value is not default:
                given[name] = value
        validate_parameter_constraints(self._parameter_constraints, given, type(self).__name__)

    def set_params(self, **params: Any) -> Self:
        """scikit-learn's `set_params`. A nested name in a part that is None creates its default."""
        for name, make_default in self._default_parts.items():
            is_unset = params.get(name, getattr(self, name)) is None
            if is_unset and any(key.startswith(f"{name}__") for key in params):
                params[name] = make_default()
        return super().set_params(**params)

    def but(self, **changes: Any) -> Self:
        """An unfitted copy with some parameters changed. It shares the others."""
        current = {name: getattr(self, name) for name in self._defaults()}
        return type(self)(**(current | changes))

    def _take_fit_from(self, other: Self) -> None:
        """Replace this object's fit with that of `other`, which it then shares.

        Its own parameters stay, and so do scikit-learn's settings, such as metadata requests.
        """
        self._forget_fit()
        for name, value in vars(other).items():
            if name not in self._defaults():
                setattr(self, name, value)

    def _forget_fit(self) -> None:
        """Delete the fitted attributes, whose names end in "_" as in scikit-learn."""
        for name in list(vars(self)):
            if name.endswith("_") and name not in self._defaults():
                delattr(self, name)

    def _part(self, name: str) -> Any:
        """The parameter `name`, or the default that None stands for."""
        given = getattr(self, name)
        return self._default_parts[name]() if given is None else given
