"""A user's own PennyLane function as a feature map.

The function is turned into one of two things for a given number of columns. If it runs on symbols,
it gives a `Template`. If it needs plain numbers, a `_RowByRowMap` calls it for each row.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from dataclasses import KW_ONLY, field
from typing import Annotated, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.params import FINITE, Numbers, parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.importing.pennylane import Recording, check, convert, record, trace
from qkern.circuits.importing.symbols import NeedsValueError
from qkern.circuits.importing.template import Template
from qkern.circuits.ops import Operations
from qkern.feature_maps.base import FeatureMap, times_bandwidth
from qkern.feature_maps.trainable import TrainableFeatureMap

_N_CHECKED_ROWS = 3
"""The most rows of a table that are simulated in PennyLane, the same as for a template."""
_PROBE_SCALES = (0.01, 1, 1000, -0.01, -1, -1000)
"""Rows of these sizes and signs are tried too, to find a branch that only later rows would take."""
_SAME_ANGLE = 1e-9
"""A function whose angles move by more has changed. Not tuned: it only exceeds rounding errors."""


class _InputShape(NamedTuple):
    """The sizes of a function's arguments, on which its gates may depend."""

    n_columns: int
    weights_shape: tuple[int, ...]


# A function does not say how many columns it takes, and only a model's copy of a map meets the
# rows. So the shapes that each function has been given are kept here, where `save` finds them.
_SEEN_SHAPES: WeakKeyDictionary[object, set[_InputShape]] = WeakKeyDictionary()


class _Pin(NamedTuple):
    """The circuit that a function gave in a fit, for inputs of one shape."""

    function: object
    shape: _InputShape
    circuit: "Template | _RowByRowMap"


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

    # Once it is traced, and in a model file, `function` is a template for each number of columns.
    function: Annotated[Callable[..., object] | tuple[Template, ...], callable, tuple]
    _: KW_ONLY
    weights: Annotated[ArrayLike | None, FINITE, "array-like", None] = None
    bandwidth: Numbers = 1.0

    _pin: _Pin | None = field(init=False, default=None)

    def pinned(self, X: Array) -> Self:
        """A copy that keeps the circuit which the function gives now, for rows like X."""
        if isinstance(self.function, tuple):
            return self
        pinned = super().but()
        pinned._validate_params()
        pinned._pin = _Pin(self.function, self._input_shape(X.shape[1]), pinned._circuit_for(X))
        return pinned

    def unpinned(self) -> Self:
        """The map without the circuit of an earlier fit, so that it reads the function anew."""
        return self if self._pin is None else super().but()

    def but(self, **changes: object) -> Self:
        changed = super().but(**changes)
        if self._pin is not None and changed.function is self._pin.function:
            changed._pin = self._pin
        return changed

    def __sklearn_clone__(self) -> Self:
        """A clone that shares the function, as a QNode's device may not bear copying."""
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
        """The same map as plain data, with a `Template` for each number of columns that it had."""
        weights = None if self.weights is None else self._weights()
        if isinstance(self.function, tuple):
            return self.but(weights=weights)
        widths = self._widths_to_save()
        if not widths:
            raise ValueError(
                "A PennyLaneFeatureMap is saved as the gates for its number of columns, and this "
                "one has had no rows yet. Fit the model first, or call the map on a row."
            )
        try:
            templates = tuple(self._template(n_columns) for n_columns in widths)
        except NeedsValueError as error:
            raise ValueError(
                f"A model file holds gates and formulas, and this PennyLane function needs plain "
                f"numbers ({error}). Write its angles with operators and NumPy's functions, or "
                "pickle the model."
            ) from error
        return self.but(function=templates, weights=weights)

    def for_rows(self, *tables: Array) -> FeatureMap:
        self._validate_params()
        if isinstance(self.function, tuple):
            return self
        pinned = self._pinned_circuit(tables[0].shape[1])
        if isinstance(pinned, _RowByRowMap):
            return pinned.but(source=self).for_rows()
        circuit = self._circuit_for(tables[0])
        if isinstance(circuit, _RowByRowMap):
            return circuit
        return self.but(function=(circuit,))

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

    def _circuit_for(self, X: Array) -> "Template | _RowByRowMap":
        """The function's template for rows like X or, if it needs numbers, a map that calls it."""
        circuit: Template | _RowByRowMap
        try:
            circuit = self._template(X.shape[1])
        except NeedsValueError:
            circuit = _RowByRowMap.checked(self, X)
        self._seen_shapes().add(self._input_shape(X.shape[1]))
        return circuit

    def _template(self, n_columns: int) -> Template:
        """The template for `n_columns` columns: the one kept from a fit, or else a new trace."""
        pinned = self._pinned_circuit(n_columns)
        if isinstance(pinned, Template):
            return pinned
        return trace(self._record, n_inputs=n_columns + self._weights().size)

    def _pinned_circuit(self, n_columns: int) -> "Template | _RowByRowMap | None":
        """The circuit kept from a fit, if that had this function and inputs of this shape."""
        pin = self._pin
        if pin is None or pin.function is not self.function:
            return None
        return pin.circuit if pin.shape == self._input_shape(n_columns) else None

    def _widths_to_save(self) -> list[int]:
        """The number of columns of the fit, or else each number that the function has had."""
        if self._pin is not None:
            fitted_width = self._pin.shape.n_columns
            if self._pinned_circuit(fitted_width) is not None:
                return [fitted_width]
        own_shape = self._weights().shape
        return sorted(width for width, shape in self._seen_shapes() if shape == own_shape)

    def _seen_shapes(self) -> set[_InputShape]:
        """The shapes of input that any map has given this function. Callers add to the set."""
        try:
            return _SEEN_SHAPES.setdefault(self.function, set())
        except TypeError:  # an object without a hash, such as a dataclass
            return _SEEN_SHAPES.setdefault(type(self.function), set())

    def _input_shape(self, n_columns: int) -> _InputShape:
        return _InputShape(n_columns, self._weights().shape)

    def _weights(self) -> Array:
        """The weights as a plain array, which is empty if there are none."""
        return np.empty(0) if self.weights is None else np.array(self.weights, float)

    def _inputs(self, X: Array) -> Array:
        """The rows that a template takes: the columns times the bandwidth, then the weights."""
        weights = np.tile(self._weights().ravel(), (len(X), 1))
        return np.hstack([times_bandwidth(X, self.bandwidth), weights])

    def _record(self, inputs: Array) -> Recording:
        """Call the function on one row of `_inputs`, split into the row and the weights."""
        assert callable(self.function)
        if self.weights is None:
            return record(self.function, inputs)
        own_weights = self._weights()
        row, weights = np.split(inputs, [len(inputs) - own_weights.size])
        # Indexing by () turns an array of no dimensions into the single weight that it holds.
        return record(self.function, row, weights.reshape(own_weights.shape)[()])


class _GateLayout(NamedTuple):
    """What a function applies, apart from the angles. It must be the same for all rows."""

    wires: list[Hashable]
    operations: Operations


@parametrized
class _RowByRowMap(FeatureMap):
    """The map of a function that needs plain numbers, and so is called on each row."""

    source: PennyLaneFeatureMap
    layout: _GateLayout
    samples: list[tuple[Array, list[float]]]
    """Some inputs and their angles, which show whether the function has changed since."""

    @classmethod
    def checked(cls, source: PennyLaneFeatureMap, X: Array) -> Self:
        """The map of `source`, checked against PennyLane on a few rows of X and for branches."""
        rows = source._inputs(X[:: 1 + len(X) // _N_CHECKED_ROWS])
        layout, _ = _layout_and_angles(source, rows[0])
        row_by_row = cls(source=source, layout=layout, samples=[])
        for row in rows:
            check(source._record(row.copy()), source._record, row[None])
            _, angles = _layout_and_angles(source, row)
            row_by_row.samples.append((row, angles))
        row_by_row._probe_for_branches(X.shape[1])
        return row_by_row

    def _probe_for_branches(self, n_columns: int) -> None:
        """Refuse a function that applies other gates to small, large or negative values."""
        direction = np.random.default_rng(0).uniform(0.5, 1, n_columns)
        for row in self.source._inputs(np.outer(_PROBE_SCALES, direction)):
            layout = self.layout
            with suppress(Exception), np.errstate(all="raise"):  # it need not take such values
                layout, angles = _layout_and_angles(self.source, row)
                self.samples.append((row, angles))
            self._require_layout(layout)

    def for_rows(self, *tables: Array) -> FeatureMap:
        """A copy of this map, once the function is seen to give the angles that it gave before.

        Gradients are only taken through a map that returns itself here. This one never does, since
        the angles of a decomposed matrix may jump.
        """
        for row, old_angles in self.samples:
            layout, angles = _layout_and_angles(self.source, row)
            is_same = layout == self.layout and np.allclose(
                angles, old_angles, rtol=_SAME_ANGLE, atol=_SAME_ANGLE, equal_nan=True
            )
            if not is_same:
                raise ValueError(
                    "The PennyLane function gives another circuit than it did in the fit, so a "
                    "variable that it reads has changed. Set that back, or fit again. A function "
                    "that needs no plain numbers is kept as formulas, and is safe from this."
                )
        return self.but()

    def encode(self, X: Array) -> Circuit:
        all_angles = []
        for row in self.source._inputs(X):
            layout, angles = _layout_and_angles(self.source, row)
            self._require_layout(layout)
            all_angles.append(angles)
        return Circuit(len(self.layout.wires), self.layout.operations, np.array(all_angles, float))

    def _require_layout(self, layout: _GateLayout) -> None:
        """Refuse a row whose gates are not those of the first row."""
        if layout != self.layout:
            raise ValueError(
                "The PennyLane function applies different gates to different rows, and only a "
                "map's angles may depend on the values. Apply every gate always, with an angle "
                "of 0 where it is not wanted."
            )


def _layout_and_angles(
    source: PennyLaneFeatureMap, inputs: Array
) -> tuple[_GateLayout, list[float]]:
    """The gates and the angles that a map's function gives for one row of plain numbers."""
    recording = source._record(inputs.copy())
    template = convert(recording, n_inputs=0)
    angles = [value for _, value in template.formulas]  # each is ("number", value)
    return _GateLayout(recording.wires, template.operations), angles
