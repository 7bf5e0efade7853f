"""A copy of a model that skops writes without changing it: no device, callback or Qiskit object."""

import copy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, stats

from qkern._utils.columns import column_names
from qkern._utils.params import Configurable
from qkern._utils.rows import as_rows
from qkern.backends.device.backend import QiskitBackend
from qkern.circuits.importing.qiskit import from_qiskit
from qkern.feature_maps.from_pennylane import PennyLaneFeatureMap
from qkern.feature_maps.from_qiskit import QiskitFeatureMap
from qkern.persistence.consistency import checked_csr
from qkern.persistence.routing import flatten_requests

_PLAIN = (bool, int, float, str, dict, list, tuple)
_REMEDY = "Give it as plain numbers, text, lists, dicts or NumPy arrays."
_DISTRIBUTIONS = "beta expon gamma geom lognorm loguniform norm poisson randint reciprocal uniform"
_SVM_ROWS = "_BaseLibSVM__Xfit"


def _distribution(parts: list[Any]) -> Any:
    name, arguments, options = parts
    if name not in _DISTRIBUTIONS.split() or not all(
        map(np.isscalar, [*arguments, *options.values()])
    ):
        raise ValueError(f"a distribution takes numbers, and is one of: {_DISTRIBUTIONS}")
    return getattr(stats, name)(*arguments, **options)


_UNPACK: dict[str, Any] = {
    "dict": dict,
    "set": set,
    "frozenset": frozenset,
    "range": lambda ends: range(*ends),
    "slice": lambda ends: slice(*ends),
    "path": lambda parts: Path(*parts),
    "csr": checked_csr,
    "distribution": _distribution,
}


@dataclass
class Packed:
    """A value as a list. skops refuses these types, or writes their keys as text."""

    kind: str
    items: list[Any]


def unpack(kind: str, items: list[Any]) -> Any:
    return _UNPACK[kind](list.copy(items))  # takes only a list: a range could be endless


def portable(part: Any, own: list[type], where: str = "model") -> Any:
    """Containers and objects are copied, and arrays are shared. `part` does not change."""
    kind, library = type(part), type(part).__module__.partition(".")[0]
    if kind in (list, tuple):
        return kind(portable(item, own, where) for item in part)
    if kind.__bases__ == (tuple,) and hasattr(part, "_fields"):
        return kind(*portable([*part], own, where))
    if isinstance(part, dict) and all(type(key) is str for key in part):
        part = copy.copy(part)
        part.update({key: portable(value, own, f"{where}.{key}") for key, value in part.items()})
        return part
    if kind in (dict, set, frozenset):
        items = [*(part.items() if kind is dict else part)]
        return Packed(kind.__name__, portable(items, own, where))
    if kind in (range, slice):
        return Packed(kind.__name__, portable([part.start, part.stop, part.step], own, where))
    if isinstance(part, Path):
        return Packed("path", [part.as_posix()])  # every system reads these slashes
    if kind in (sparse.csr_array, sparse.csr_matrix):
        arrays = [part.data, part.indices, part.indptr]
        return Packed("csr", [kind is sparse.csr_array, *arrays, part.shape])
    if isinstance(part, stats.distributions.rv_frozen):  # of a randomized search
        return Packed("distribution", portable([part.dist.name, part.args, part.kwds], own, where))
    if "qiskit" in sys.modules and isinstance(part, sys.modules["qiskit"].QuantumCircuit):
        return from_qiskit(part)
    if isinstance(part, np.ndarray) and part.dtype == object:
        return _portable_array(part, own, where)
    if kind in _PLAIN or isinstance(part, np.generic):
        return part
    if isinstance(part, _PLAIN) or library == "pandas":  # skops would make an IntEnum an int
        raise TypeError(f"the {kind.__name__} in {where}. {_REMEDY}")
    is_known = kind in own or library in ("qkern", "sklearn") or isinstance(part, Configurable)
    if is_known and hasattr(part, "__dict__"):
        return _portable_object(part, own, where)
    return part


def _portable_object(part: Any, own: list[type], where: str) -> Any:
    if isinstance(part, QiskitBackend):
        part = part.detached().set_params(store=part.store)
    elif isinstance(part, QiskitFeatureMap | PennyLaneFeatureMap):
        part = part.portable()
    state = dict(vars(part))
    if isinstance(part, Configurable):
        # Predictions need neither of these.
        state |= {name: None for name in ("callback", "scoring") if callable(state.get(name))}
        if callable(state.get("readout")) and "model_" in state:
            state["readout"] = state["model_"].ansatz.table > 0  # the function, tabulated
    elif _SVM_ROWS in state:
        state |= _svm_rows(state[_SVM_ROWS], state["kernel"])
    elif "_loss_function_" in state:  # SGD's is compiled, and each fit makes it anew
        state["_loss_function_"] = None
    part = copy.copy(part)
    vars(part).update(state)
    flatten_requests(part)
    vars(part).update(portable(vars(part), own, where))
    return part


def _svm_rows(X: Any, kernel: Any) -> dict[str, Any]:
    """An SVM with a qkern kernel keeps X as it was given, and no other record of its columns."""
    rows, names = as_rows(X), column_names(X)
    state = {_SVM_ROWS: rows, "shape_fit_": rows.shape, "n_features_in_": rows.shape[1]}
    if names is not None and isinstance(kernel, Configurable):
        state["kernel"] = kernel = copy.copy(kernel)  # which goes on refusing other columns
        state["feature_names_in_"] = kernel.feature_names_in_ = np.array(names, object)
    return state


def _portable_array(array: Any, own: list[type], where: str) -> Any:
    array = array.copy()
    cells = np.asarray(array)  # under a mask too
    if not cells.ndim or (cells.ndim > 1 and np.array(cells.tolist(), object).shape != cells.shape):
        raise TypeError(f"the array of objects in {where}, which would lose its shape.")
    for index, cell in np.ndenumerate(cells):
        cells[index] = portable(cell, own, where)
    return array
