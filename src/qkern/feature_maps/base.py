"""What every feature map shares."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.params import Configurable
from qkern._utils.rows import Array, as_rows
from qkern.circuits.circuit import Circuit, extent

_SAME_ANGLE = 1e-4
"""A row's angles may differ by this much between two calls of a user's `encode`. Not tuned: it is
far above rounding in single precision, and far below the effect of a batch's statistics."""


class FeatureMap(Configurable, ABC):
    """Turns rows into circuits. A new map writes `encode`, and nothing else."""

    _is_user_defined: ClassVar[bool] = False
    """Whether `encode` is written outside qkern. It is then given copies, and checked once."""
    _is_checked = False
    """Whether this map's `encode` has been seen to treat each row by itself."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls._is_user_defined = not str(cls.encode.__module__).startswith("qkern.")

    @abstractmethod
    def encode(self, X: Array) -> Circuit:
        """The circuit of a matrix of checked rows. A row's angles depend on that row alone."""

    def for_rows(self, *tables: Array) -> "FeatureMap":
        """The map that encodes these tables, in any pieces, with the same operations.

        It is called once with all rows of a job, so it is the place to refuse a row by its number
        or to size a register.
        """
        self._validate_params()
        if self._is_user_defined and not self._is_checked:
            self._require_independent_rows(*tables)
        return self

    def require_fixed(self) -> None:
        """Refuse if a row's state, and not only its register, follows the other rows of a job."""

    def set_params(self, **params: object) -> Self:
        self.__dict__.pop("_is_checked", None)
        return super().set_params(**params)

    def but(self, **changes: object) -> Self:
        changed = super().but(**changes)
        # Training makes thousands of copies with another theta, which need no new check.
        if self._is_checked and changes.keys() <= {"theta"}:
            changed._is_checked = True
        return changed

    def __getstate__(self) -> dict[str, Any]:
        return {k: value for k, value in super().__getstate__().items() if k != "_is_checked"}

    def __call__(self, X: ArrayLike) -> Circuit:
        """The batched circuit of the rows X. `print` draws it."""
        rows = as_rows(X)
        return self.for_rows(rows).checked_encode(rows)

    def checked_encode(self, X: Array) -> Circuit:
        """`encode`, with a row of finite angles for each row of X."""
        if self._is_user_defined and not self._is_checked:  # it may have its own `for_rows`
            self._require_independent_rows(X)
        circuit = self._quietly_encode(X)
        name = type(self).__name__
        if not _is_circuit_for(circuit, X):
            raise TypeError(
                f"{name}.encode must return a Circuit of {len(X)} rows; got {circuit!r}."
            )
        # The compiled loops check no bounds.
        n_qubits, n_columns = extent(circuit.operations)
        if n_qubits > circuit.n_qubits or circuit.angles.shape[1:] != (n_columns,):
            raise ValueError(
                f"The operations of {name} take {n_qubits} qubits and {n_columns} angles; its "
                f"circuit has {circuit.n_qubits} qubits and angles of shape {circuit.angles.shape}."
            )
        if not np.isfinite(circuit.angles).all():
            raise ValueError(
                f"{name} gave angles that are NaN or infinite, for values as large as "
                f"{np.abs(X).max():.3g}. Scale the columns, and check the map's parameters."
            )
        if len(circuit) == len(X):
            return circuit
        return circuit.with_angles(circuit.angles.repeat(len(X), axis=0))

    def _quietly_encode(self, X: Array) -> Circuit:
        """`encode` without NumPy's warnings, since angles that are not finite become an error."""
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            return self.encode(X.copy() if self._is_user_defined else X)

    def _require_independent_rows(self, *tables: Array) -> None:
        """Refuse an `encode` that gives a row one circuit alone, and another among other rows.

        Rows are encoded in tiles, and new rows apart from the training rows, so such a map's
        kernel would depend on how they were grouped.
        """
        rows = np.unique(np.vstack([_extreme_rows(table) for table in tables]), axis=0)
        if len(rows) < 2:
            return
        together = self._quietly_encode(rows)
        if not _is_circuit_for(together, rows):
            return  # `checked_encode` says so
        angles_together = np.broadcast_to(together.angles, (len(rows), together.angles.shape[1]))
        for k, angles in enumerate(angles_together):
            alone = self._quietly_encode(rows[k : k + 1])
            is_same = alone.operations == together.operations and np.allclose(
                alone.angles, angles, rtol=_SAME_ANGLE, atol=_SAME_ANGLE, equal_nan=True
            )
            if not is_same:
                raise ValueError(
                    f"{type(self).__name__}.encode gives a row one circuit alone, and another "
                    "among other rows, so its kernel would be inconsistent. Use no mean, range or "
                    "other statistic of X there, and no random numbers. Scale the columns first, "
                    "by the kernel's scaling=Scaling.standard(X) or in a Pipeline."
                )
        self._is_checked = True


def _is_circuit_for(circuit: object, X: Array) -> bool:
    """Whether `encode` gave a circuit with a row for each row of X, or one row for all."""
    return isinstance(circuit, Circuit) and len(circuit) in (1, len(X))


def _extreme_rows(table: Array) -> Array:
    """A table's first and last rows, and the rows of its smallest and its largest value."""
    n_columns = table.shape[1]
    return table[[0, -1, table.argmin() // n_columns, table.argmax() // n_columns]]


def scalar_or_shape(values: ArrayLike, shape: tuple[int, ...], rule: str) -> Array:
    """`values` as an array that is one number or has this shape, as the message `rule` asks."""
    array = np.asarray(values)
    if array.shape not in ((), shape):
        raise ValueError(f"{rule}; got shape {array.shape}.")
    return array


def times_bandwidth(X: Array, bandwidth: ArrayLike) -> Array:
    """The rows multiplied by a bandwidth, which is one number or one for each column."""
    rule = f"bandwidth must be one number, or one for each of the {X.shape[1]} columns"
    return X * scalar_or_shape(bandwidth, X.shape[1:], rule)
