"""A user's own PennyLane function as a feature map."""

from contextlib import suppress
from copy import copy
from dataclasses import KW_ONLY, field
from typing import Annotated, Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from qkern._utils.params import FINITE, Numbers, parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.importing.pennylane import Recording, check, convert, record, trace
from qkern.circuits.importing.symbols import NeedsValueError
from qkern.circuits.importing.template import Template
from qkern.feature_maps.base import FeatureMap, times_bandwidth
from qkern.feature_maps.trainable import TrainableFeatureMap

# A function does not say how many columns it takes. Only a model's copy of a map meets the rows,
# so `save` finds them here: by function, the numbers of columns with the shapes of the weights.
_WIDTHS: WeakKeyDictionary[Any, set[tuple[int, Any]]] = WeakKeyDictionary()


class _Pin(NamedTuple):
    """What a function gave in a fit, for so many columns and weights of this shape."""

    function: Any
    sizes: tuple[int, Any]
    circuit: Any
    """A `Template`, or else a `_RowByRow`."""


@parametrized
class PennyLaneFeatureMap(TrainableFeatureMap):
    """The gates that `function(row)` applies, checked against PennyLane's own simulation.

    The function is called once, on symbols, and a model file keeps the gates and formulas. One that
    needs plain numbers, as for `math.sin` or an `if`, is called for each row, must apply the same
    gates to all, and cannot be saved. What has been fitted keeps its circuit, whatever becomes of
    the variables that the function reads.

    Parameters
    ----------
    function : a quantum function or a QNode. Its measurements are left out.
    weights : an array, for `function(row, weights)`. `TrainedKernel` learns it, as its `theta`.
    bandwidth : multiplies X.
    """

    function: Annotated[Any, callable, tuple]
    _: KW_ONLY
    weights: Annotated[Any, FINITE, "array-like", None] = None
    bandwidth: Numbers = 1.0

    _pin: _Pin | None = field(init=False, default=None)

    def pinned(self, X: Array) -> Self:
        """A copy that keeps the circuit which the function gives now, for rows like X."""
        if isinstance(self.function, tuple):
            return self
        twin = self.unpinned().but()
        sized: Any = twin.but().for_rows(X)
        circuit = sized if isinstance(sized, _RowByRow) else sized.function[0]
        twin._pin = _Pin(self.function, (X.shape[1], self._weights().shape), circuit)
        return twin

    def unpinned(self) -> Self:
        return super().but() if self._pin else self

    def but(self, **changes: Any) -> Self:
        twin = super().but(**changes)
        if self._pin and twin.function is self._pin.function:
            twin._pin = self._pin
        return twin

    def __sklearn_clone__(self) -> Self:
        """It shares the function, as a QNode's device may not bear copying."""
        return self.but(weights=copy(self.weights), bandwidth=copy(self.bandwidth))

    @property
    def has_theta(self) -> bool:
        return self.weights is not None

    def theta_shape(self, n_columns: int) -> tuple[int, ...]:
        return self._weights().shape

    def full_theta(self, n_columns: int) -> Array:
        return self._weights()

    def with_theta(self, theta: Array) -> Self:
        return self.but(weights=theta)

    def portable(self) -> Self:
        """The same map, with a `Template` for each number of columns that it has been given."""
        if isinstance(self.function, tuple):
            return self.but(weights=None if self.weights is None else self._weights())
        widths = [n for n, shape in self._widths() if shape == self._weights().shape]
        if self._pin and self._kept(fitted := self._pin.sizes[0]):
            widths = [fitted]
        if not widths:
            raise ValueError(
                "A PennyLaneFeatureMap is saved as the gates for its number of columns, and this "
                "one has had no rows yet. Fit the model first, or call the map on a row."
            )
        try:
            return self.but(function=tuple(map(self._trace, sorted(widths)))).portable()
        except NeedsValueError as error:
            raise ValueError(
                f"A model file holds gates and formulas, and this PennyLane function needs plain "
                f"numbers ({error}). Write its angles with operators and NumPy's functions, or "
                "pickle the model."
            ) from error

    def for_rows(self, *tables: Array) -> FeatureMap:
        self._validate_params()
        if isinstance(self.function, tuple):
            return self
        n_columns = tables[0].shape[1]
        if isinstance(kept := self._kept(n_columns), _RowByRow):
            return kept.but(source=self).for_rows()
        sized: FeatureMap
        try:
            sized = self.but(function=(self._trace(n_columns),))
        except NeedsValueError:
            sized = _RowByRow.checked(self, tables[0])
        self._widths().add((n_columns, self._weights().shape))
        return sized

    def encode(self, X: Array) -> Circuit:
        if not isinstance(self.function, tuple):
            return self.for_rows(X).encode(X)
        inputs = self._inputs(X)
        for template in self.function:
            if template.n_columns == inputs.shape[1]:
                return template.bind(inputs)
        widths = [template.n_columns - self._weights().size for template in self.function]
        raise ValueError(
            f"This PennyLaneFeatureMap was saved for {' or '.join(map(str, widths))} columns; "
            f"got {X.shape[1]}."
        )

    def _weights(self) -> Array:
        return np.empty(0) if self.weights is None else np.array(self.weights, float)

    def _widths(self) -> set[tuple[int, Any]]:
        try:
            return _WIDTHS.setdefault(self.function, set())
        except TypeError:  # an object without a hash, such as a dataclass
            return _WIDTHS.setdefault(type(self.function), set())

    def _inputs(self, X: Array) -> Array:
        """The columns, and then the weights."""
        weights = np.tile(self._weights().ravel(), (len(X), 1))
        return np.hstack([times_bandwidth(X, self.bandwidth), weights])

    def _record(self, inputs: Array) -> Recording:
        if self.weights is None:
            return record(self.function, inputs)
        shape = np.shape(self.weights)
        row, weights = np.split(inputs, [len(inputs) - int(np.prod(shape))])
        return record(self.function, row, weights.reshape(shape)[()])

    def _kept(self, n_columns: int) -> Any:
        pin, sizes = self._pin, (n_columns, self._weights().shape)
        return pin.circuit if pin and pin.function is self.function and pin.sizes == sizes else None

    def _trace(self, n_columns: int) -> Template:
        if isinstance(kept := self._kept(n_columns), Template):
            return kept
        return trace(self._record, n_columns + self._weights().size)


@parametrized
class _RowByRow(FeatureMap):
    """A function that is called on each row's numbers, and held to the gates of the first."""

    source: Any
    gates: Any
    samples: list[tuple[Array, list[float]]]
    """Some inputs and their angles, which show whether the function has changed since."""

    @classmethod
    def checked(cls, source: PennyLaneFeatureMap, X: Array) -> Self:
        rows = source._inputs(X[:: 1 + len(X) // 3])
        own = cls(source, _gates_and_angles(source, rows[0])[0], [])
        for row in rows:
            check(source._record(row.copy()), source._record, row[None])
            own.samples.append((row, _gates_and_angles(source, row)[1]))
        # Other rows may come later, so a branch is looked for beyond these.
        noise = np.random.default_rng(0).uniform(0.5, 1, X.shape[1])
        for row in source._inputs(np.outer([0.01, 1, 1000, -0.01, -1, -1000], noise)):
            found = own.gates
            with suppress(Exception), np.errstate(all="raise"):  # it need not take such values
                found, angles = _gates_and_angles(source, row)
                own.samples.append((row, angles))
            own._require_same(found)
        return own

    def for_rows(self, *tables: Array) -> FeatureMap:
        """Never itself, which keeps gradients away: a matrix's angles may jump."""
        for row, angles in self.samples:
            gates, now = _gates_and_angles(self.source, row)
            if gates != self.gates or not np.allclose(now, angles, 1e-9, 1e-9, equal_nan=True):
                raise ValueError(
                    "The PennyLane function gives another circuit than it did in the fit, so a "
                    "variable that it reads has changed. Set that back, or fit again. A function "
                    "that needs no plain numbers is kept as formulas, and is safe from this."
                )
        return self.but()

    def encode(self, X: Array) -> Circuit:
        angles = []
        for row in self.source._inputs(X):
            gates, values = _gates_and_angles(self.source, row)
            self._require_same(gates)
            angles.append(values)
        wires, operations = self.gates
        return Circuit(len(wires), operations, np.array(angles, float))

    def _require_same(self, gates: Any) -> None:
        if gates != self.gates:
            raise ValueError(
                "The PennyLane function applies different gates to different rows, and only a "
                "map's angles may depend on the values. Apply every gate always, with an angle "
                "of 0 where it is not wanted."
            )


def _gates_and_angles(source: PennyLaneFeatureMap, inputs: Array) -> tuple[Any, list[float]]:
    template = convert(recording := source._record(inputs.copy()), 0)
    return (recording.wires, template.operations), [value for _, value in template.formulas]
