"""Looking inside a model, and copying it with some of its parts changed.

A model is a tree: a Pipeline holds steps, an estimator a kernel, and a kernel a map and a backend.
`walk` visits that tree, and `replace` rebuilds it.
"""

import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, TypeVar, cast

import numpy as np

Model = TypeVar("Model")
_INSTALLED = tuple(sysconfig.get_path(place) for place in ("stdlib", "purelib", "platlib"))
_FITTED_PARTS = (
    "best_estimator_",
    "calibrated_classifiers_",
    "estimator_",
    "estimators_",
    "kernel_",
    "model_",
    "regressor_",
    "transformers_",
)
"""The attributes in which an estimator keeps fitted copies of its parameters."""
_PARTS_FITTED_IN_PLACE = ("steps", "transformer_list", "estimator", "kernel")
"""The parameters that predict, in an estimator that has none of those attributes."""


def is_estimator(part: object) -> bool:
    """Whether this is an object with scikit-learn's `get_params`, as kernels and maps are too."""
    return hasattr(part, "get_params") and not isinstance(part, type)


def named_parts(holder: Any) -> dict[Any, Any]:
    """What a dict, list, tuple or estimator holds, by key, position or attribute name."""
    if isinstance(holder, dict):
        return dict(holder)
    if isinstance(holder, list | tuple):
        return dict(enumerate(holder))
    if is_estimator(holder):
        return dict(getattr(holder, "__dict__", {}))
    return {}


def with_parts(holder: Model, parts: Mapping[Any, object]) -> Model:
    """A shallow copy of `holder`, with these in place of its `named_parts` of the same names."""
    if isinstance(holder, list | tuple):
        items = [parts.get(position, item) for position, item in enumerate(holder)]
        make = getattr(holder, "_make", type(holder))  # a named tuple takes no list
        return make(items)
    changed = copy(holder)
    if isinstance(changed, dict):
        changed.update(parts)
    else:
        vars(changed).update(parts)
    return changed


def replace(model: Model, replacement: Callable[[Any], object | None]) -> Model:
    """The model with some parts replaced, at any depth. The original does not change.

    `replacement` is asked about the model, and then about each of its `named_parts`. It returns
    what is to stand in that part's place, or None to look inside the part. Only the holders of a
    replaced part are copied, so the result is `model` itself if nothing was replaced.
    """
    whole = replacement(model)
    if whole is not None:
        return cast(Model, whole)
    changed = {}
    for name, part in named_parts(model).items():
        new_part = replace(part, replacement)
        if new_part is not part:
            changed[name] = new_part
    return with_parts(model, changed) if changed else model


def walk(
    model: object, inside: Callable[[Any], Iterable[object]]
) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Yield the model and each of its parts once, with the holders that lead to it from the top.

    `inside` says which of a part's own parts to visit. It is `reachable_from` to visit everything.
    """
    seen: dict[int, object] = {}  # the parts are kept, so that no id is used twice
    pending: list[tuple[object, tuple[object, ...]]] = [(model, ())]
    while pending:
        part, holders = pending.pop()
        if id(part) in seen or isinstance(part, str | bytes | int | float | None):
            continue
        seen[id(part)] = part
        yield part, holders
        path = (*holders, part)
        pending += [(inner, path) for inner in reversed(list(inside(part)))]


def predicting_parts(holder: object) -> Sequence[object]:
    """For `walk`: the parts that a fitted model calls when it predicts."""
    if isinstance(holder, list | tuple):
        return holder
    parts = getattr(holder, "__dict__", {})
    fitted = [parts[name] for name in _FITTED_PARTS if name in parts]
    if fitted:
        return fitted
    return [parts[name] for name in _PARTS_FITTED_IN_PLACE if name in parts]


def reachable_from(part: Any) -> Iterable[object]:
    """All that an object refers to directly, including what a user's function or class names."""
    if isinstance(part, Mapping):
        return part.values()
    if isinstance(part, list | tuple | set | frozenset | deque):
        return part
    if isinstance(part, np.ndarray):
        return part.flat if part.dtype == object else ()
    if isinstance(part, partial):
        return part.func, part.args, part.keywords
    if inspect.ismethod(part):
        return part.__self__, part.__func__
    if isinstance(part, FunctionType):
        return _used_by(part)
    if isinstance(part, property):
        return [part.fget]
    if isinstance(part, type):
        return [vars(base) for base in part.__mro__ if is_users_own(base)]
    if library_of(type(part)) in sys.stdlib_module_names and not isinstance(part, SimpleNamespace):
        # A logger or a module leads to everything. A decorator leads to its function.
        return [] if isinstance(part, ModuleType) else [getattr(part, "__wrapped__", None)]
    return [type(part), *_attributes(part)]


def names_in(code: CodeType) -> Iterator[str]:
    """The global names and attributes that some code mentions, also in its inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


def is_users_own(defined: type | FunctionType) -> bool:
    """Whether a class or function comes from the user's code, and not from an installed package."""
    library = library_of(defined)
    if library == "qkern" or library in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(defined.__module__), "__file__", None) or ""
    return not file.startswith(_INSTALLED)


def library_of(defined: type | FunctionType) -> str:
    """The top-level package in which a class or function was defined."""
    return str(defined.__module__).partition(".")[0]


def _attributes(part: object) -> Iterator[object]:
    """The values in an object's `__dict__` and in its slots."""
    yield from getattr(part, "__dict__", {}).values()
    for base in type(part).__mro__:
        for slot in filter(inspect.ismemberdescriptor, vars(base).values()):
            with suppress(AttributeError):  # it is not set
                yield slot.__get__(part)


def _used_by(function: FunctionType) -> Iterator[object]:
    """A function's defaults and enclosed values, and for the user's own code all that it names."""
    yield function.__defaults__
    yield function.__kwdefaults__
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            yield cell.cell_contents
    if not is_users_own(function):
        return
    names = set(names_in(function.__code__))
    for name in names:
        value = function.__globals__.get(name, sys.modules.get(name))  # it may import a module
        if isinstance(value, ModuleType):  # as in `settings.sampler`
            yield from (vars(value)[inner] for inner in names & vars(value).keys())
        else:
            yield value
