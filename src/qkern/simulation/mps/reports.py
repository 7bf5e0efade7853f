"""What wide circuits lose, to underflow or to truncation, and telling the user so."""

import math
import warnings
from functools import cache

import numpy as np

from qkern._utils.rows import Array

_NARROWEST_TO_UNDERFLOW = 24


class UnderflowWarning(RuntimeWarning):
    """Most values of a kernel matrix were too small for floating point, and came out as 0."""


class TruncationWarning(UserWarning):
    """States were truncated, as was asked. `bound` limits the error of any one result."""

    def __init__(self, message: str, bound: float = math.nan) -> None:
        super().__init__(message)
        self.bound = bound


def least_fidelity(dtype: np.dtype) -> float:
    return 2.0**-1000 if dtype == np.float64 else 2.0**-110


@cache
def flush_level(dtype: np.dtype, squared: bool = False) -> float:
    """Adding and subtracting this takes to 0 an amplitude, or a fidelity, that would underflow."""
    return least_fidelity(dtype) ** (1 if squared else 0.5) / float(np.finfo(dtype).eps)


def warn_of_underflow(out: Array, symmetric: bool, n_qubits: int, dtype: np.dtype) -> None:
    # On a few qubits a 0 means orthogonal states, and nothing is lost.
    if n_qubits < _NARROWEST_TO_UNDERFLOW:
        return
    rows = out[:: -(-len(out) // 8)]
    if 2 * np.count_nonzero(rows == 0) > rows.size - symmetric * len(rows):
        remedy = 'precision="double", ' if dtype != np.float64 else ""
        warnings.warn(
            f"Most kernel values underflow to 0: these states of {n_qubits} qubits are so nearly "
            f"orthogonal that their fidelities are under {least_fidelity(dtype):.0e}, and no "
            f"model can learn from them. Use {remedy}a smaller bandwidth (about 1/√columns on "
            "standardised columns), fewer columns, or a ProjectedKernel.",
            UnderflowWarning,
            stacklevel=2,
        )


def warn_of_truncation(truncation: float, angle: float) -> None:
    """`angle` bounds the angle between a state and the exact one."""
    bound = min(2.0, 2 * angle)
    # The text is rounded up, so that Python shows it once and not for every tile.
    shown = 10.0 ** math.ceil(math.log10(bound))
    message = (
        f"With truncation={truncation:g}, each kernel value and each Pauli expectation is off by "
        f"at most {min(shown, 2):g}. Set truncation=0 for exact values."
    )
    warnings.warn(TruncationWarning(message, bound), stacklevel=2)
