"""A copy of a model that skops writes without changing it: no device, callback or Qiskit object."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, stats

from qkern._utils.columns import column_names
from qkern._utils.params import Configurable
from qkern._utils.parts import library_of, replace, with_parts
from qkern._utils.rows import Array, as_rows
from qkern.backends.device.backend import QiskitBackend
from qkern.circuits.importing.qiskit import from_qiskit
from qkern.feature_maps.from_pennylane import PennyLaneFeatureMap
from qkern.feature_maps.from_qiskit import QiskitFeatureMap
from qkern.persistence.consistency import SVM_ROWS, checked_csr
from qkern.persistence.routing import flatten_requests

_SCALARS = (bool, int, float, str)
_CONTAINERS = (dict, list, tuple)
_REMEDY = "Give it as plain numbers, text, lists, dicts or NumPy arrays."
_DISTRIBUTIONS = "beta expon gamma geom lognorm loguniform norm poisson randint reciprocal uniform"


@dataclass
class Packed:
    """A value as a list, for the types that skops refuses, or whose keys it writes as text."""

    kind: str
    items: list[Any]


def portable(part: object, trusted: Collection[type], where: str = "model") -> object:
    """A model, or a part of one, as skops can write it. The original does not change.

    `trusted` has the user's own classes, and `where` is the part's path for an error message.
    """
    return replace(part, partial(_stand_in, trusted=trusted, where=where))


def _stand_in(part: object, trusted: Collection[type], where: str) -> object | None:
    """What a file holds in place of a part, or None for a container that `replace` looks into."""
    kind = type(part)
    if kind in _SCALARS or isinstance(part, np.generic):
        return part
    if _is_plain_container(part):
        return None
    if packed := _pack(part):
        return Packed(packed.kind, [portable(item, trusted, where) for item in packed.items])
    if "qiskit" in sys.modules and isinstance(part, sys.modules["qiskit"].QuantumCircuit):
        return from_qiskit(part)
    if isinstance(part, np.ndarray) and part.dtype == object:
        return _portable_array(part, trusted, where)
    library = library_of(kind)
    # skops would load a subclass as its base, and so an IntEnum as an int.
    if isinstance(part, _SCALARS + _CONTAINERS) or library == "pandas":
        raise TypeError(f"the {kind.__name__} in {where}. {_REMEDY}")
    is_known = kind in trusted or library in ("qkern", "sklearn") or isinstance(part, Configurable)
    if is_known and hasattr(part, "__dict__"):
        return _portable_object(part, trusted, where)
    return part  # `save` refuses it, unless its type is listed


def _is_plain_container(part: object) -> bool:
    """Whether skops keeps this container as it is: a list, a tuple, or a dict with text keys."""
    kind = type(part)
    if isinstance(part, dict):
        return all(type(key) is str for key in part)
    is_named_tuple = kind.__bases__ == (tuple,) and hasattr(part, "_fields")
    return kind in (list, tuple) or is_named_tuple


def _pack(part: Any) -> Packed | None:
    """The part as a `Packed`, or None if its type needs none. `unpack` undoes this."""
    kind = type(part)
    if kind is dict:
        return Packed("dict", list(part.items()))
    if kind in (set, frozenset):
        return Packed(kind.__name__, list(part))
    if kind in (range, slice):
        return Packed(kind.__name__, [part.start, part.stop, part.step])
    if isinstance(part, Path):
        return Packed("path", [part.as_posix()])  # every system reads these slashes
    if kind in (sparse.csr_array, sparse.csr_matrix):
        is_array = kind is sparse.csr_array
        return Packed("csr", [is_array, part.data, part.indices, part.indptr, part.shape])
    if isinstance(part, stats.distributions.rv_frozen):  # of a randomized search
        return Packed("distribution", [part.dist.name, part.args, part.kwds])
    return None


def _checked_distribution(items: list[Any]) -> object:
    """A SciPy distribution from a file's items. No other name of SciPy's can be called so."""
    name, arguments, options = items
    takes_numbers = all(map(np.isscalar, [*arguments, *options.values()]))
    if name not in _DISTRIBUTIONS.split() or not takes_numbers:
        raise ValueError(f"a distribution takes numbers, and is one of: {_DISTRIBUTIONS}")
    return getattr(stats, name)(*arguments, **options)


_UNPACKERS: dict[str, Callable[[list[Any]], object]] = {
    "dict": dict,
    "set": set,
    "frozenset": frozenset,
    "range": lambda items: range(*items),
    "slice": lambda items: slice(*items),
    "path": lambda items: Path(*items),
    "csr": checked_csr,
    "distribution": _checked_distribution,
}


def unpack(kind: str, items: list[Any]) -> object:
    """The value that a `Packed` with these fields stands for."""
    return _UNPACKERS[kind](list.copy(items))  # takes only a list: a range could be endless


def _portable_object(part: object, trusted: Collection[type], where: str) -> object:
    """A copy of an estimator, or of another known object, with each attribute made portable."""
    if isinstance(part, QiskitBackend):
        part = part.detached().set_params(store=part.store)
    elif isinstance(part, QiskitFeatureMap | PennyLaneFeatureMap):
        part = part.portable()
    part = with_parts(part, _replaced_attributes(part))
    flatten_requests(part)
    attributes = {
        name: portable(value, trusted, f"{where}.{name}") for name, value in vars(part).items()
    }
    return with_parts(part, attributes)


def _replaced_attributes(part: object) -> dict[str, object]:
    """What a file holds in place of an object's functions, compiled code and DataFrames."""
    state = vars(part)
    if isinstance(part, Configurable):
        replaced: dict[str, object] = {}
        for name in ("callback", "scoring"):  # predictions need neither
            if callable(state.get(name)):
                replaced[name] = None
        if callable(state.get("readout")) and "model_" in state:
            replaced["readout"] = state["model_"].ansatz.table > 0  # the function's truth table
        return replaced
    if SVM_ROWS in state:
        return _svm_rows(state[SVM_ROWS], state["kernel"])
    if "_loss_function_" in state:  # SGD's is compiled, and each fit makes it anew
        return {"_loss_function_": None}
    return {}


def _svm_rows(X: object, kernel: object) -> dict[str, object]:
    """The attributes of a scikit-learn SVM whose training rows X become a plain array.

    With a qkern kernel it keeps X as it was given, and no other record of its columns.
    """
    rows = as_rows(X)
    attributes = {SVM_ROWS: rows, "shape_fit_": rows.shape, "n_features_in_": rows.shape[1]}
    names = column_names(X)
    if names is not None and isinstance(kernel, Configurable):
        named = {"feature_names_in_": np.array(names, object)}
        attributes |= named
        attributes["kernel"] = with_parts(kernel, named)  # which goes on refusing other columns
    return attributes


def _portable_array(array: Array, trusted: Collection[type], where: str) -> Array:
    """A copy of an array of objects, with each cell made portable."""
    array = array.copy()
    cells = np.asarray(array)  # a view of the copy, under a mask too
    # skops writes nested lists, from which NumPy would make a further axis of cells that are lists.
    has_extra_axis = cells.ndim > 1 and np.array(cells.tolist(), object).shape != cells.shape
    if cells.ndim == 0 or has_extra_axis:
        raise TypeError(f"the array of objects in {where}, which would lose its shape.")
    for index, cell in np.ndenumerate(cells):
        cells[index] = portable(cell, trusted, where)
    return array
