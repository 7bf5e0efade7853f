"""A copy of a model that is plain data: no device, sampler, callback or Qiskit circuit."""

import copy
import os
from dataclasses import is_dataclass
from typing import Any

from sklearn.base import BaseEstimator

from qkern._utils.params import Configurable
from qkern.backends.base import Backend
from qkern.feature_maps.from_qiskit import QiskitFeatureMap


def portable(part: Any) -> Any:
    """Containers and estimators are copied, and arrays are shared. `part` does not change."""
    if isinstance(part, Backend) and hasattr(part, "detached"):
        part = part.detached()
        settings = portable(part.get_params(deep=False))
        vars(part).clear()  # what it has measured and spent stays behind
        vars(part).update(settings)
        return part
    if isinstance(part, QiskitFeatureMap):
        return part.portable()
    if isinstance(part, os.PathLike):
        return os.fspath(part)
    if type(part) is dict:
        return {key: portable(value) for key, value in part.items()}
    if type(part) in (list, tuple):
        return type(part)(map(portable, part))
    if isinstance(part, BaseEstimator) or (is_dataclass(part) and not isinstance(part, type)):
        state = dict(vars(part))
        if isinstance(part, Configurable) and "callback" in state:
            state["callback"] = None  # it only watches training
        if callable(state.get("readout")) and "model_" in state:
            state["readout"] = state["model_"].ansatz.table > 0  # the function, tabulated
        part = copy.copy(part)
        vars(part).update(portable(state))
    return part
