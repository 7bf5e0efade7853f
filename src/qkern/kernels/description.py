"""A quantum kernel in words."""

import numpy as np

from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.trainable import has_theta
from qkern.kernels.base import Kernel
from qkern.kernels.radial import FeatureKernel

_LONGEST_VALUE = 60
"""A parameter whose repr has this many characters or more is left out, as it would fill most of a
line."""


def describe_kernel(kernel: Kernel) -> str:
    """A quantum kernel in one line: its kind, its map's parameters and how it scales columns."""
    scaling = kernel.scaling
    is_raw = scaling is None or (np.all(scaling.scale == 1) and scaling.knots is None)
    columns = "raw columns" if is_raw else "scaled columns"
    if repeats_columns(kernel):
        columns += ", each on several qubits"
    if isinstance(kernel, FeatureKernel) and kernel.weights is not None:
        columns += ", with weighted features"
    return f"{type(kernel).__name__} of {_describe_map(kernel._part('feature_map'))}, on {columns}"


def repeats_columns(kernel: Kernel) -> bool:
    """Whether the kernel spends several qubits on a column, which is free only in a simulator."""
    if kernel.scaling is None or kernel.scaling.projection is None:
        return False
    projection = kernel.scaling.projection
    n_used_columns = np.any(projection, axis=1).sum()
    return np.shape(projection)[1] > n_used_columns


def _describe_map(feature_map: FeatureMap) -> str:
    """The map as a constructor call, without parameters that are long or have no effect."""
    settings = []
    for name, value in feature_map.get_params(deep=False).items():
        if name == "columns" and value is None:
            continue
        if name in ("theta", "trainable") and not has_theta(feature_map):
            continue
        if isinstance(value, float):
            settings.append(f"{name}={value:.3g}")
        elif len(repr(value)) < _LONGEST_VALUE:
            settings.append(f"{name}={value!r}")
    return f"{type(feature_map).__name__}({', '.join(settings)})"
