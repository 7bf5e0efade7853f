"""A quantum kernel in words."""

from typing import Any

import numpy as np

from qkern.feature_maps.trainable import has_theta
from qkern.kernels.base import Kernel


def describe_kernel(kernel: Any) -> str:
    """A quantum kernel in a line."""
    feature_map = kernel._part("feature_map")
    settings = ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in feature_map.get_params(deep=False).items()
        if (name != "columns" or value is not None)
        and len(repr(value)) < 60
        and (has_theta(feature_map) or name not in ("theta", "trainable"))
    )
    scaling = kernel.scaling
    is_raw = scaling is None or (np.all(scaling.scale == 1) and scaling.knots is None)
    columns = "raw columns" if is_raw else "scaled columns"
    if repeats_columns(kernel):
        columns += ", each on several qubits"
    columns += ", with weighted features" * (getattr(kernel, "weights", None) is not None)
    return f"{type(kernel).__name__} of {type(feature_map).__name__}({settings}), on {columns}"


def repeats_columns(kernel: Kernel) -> bool:
    """Whether it spends several qubits on a column, which is free only in a simulator."""
    projection = kernel.scaling and kernel.scaling.projection
    return projection is not None and np.shape(projection)[1] > np.any(projection, axis=1).sum()
