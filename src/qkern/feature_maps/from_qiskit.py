"""A user's own Qiskit circuit as a feature map."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.columns import column_names, match_names
from qkern._utils.extras import import_extra
from qkern._utils.params import FINITE, Configurable, Numbers, parametrized
from qkern._utils.rows import Array
from qkern._utils.wording import listed
from qkern.circuits import export
from qkern.circuits.circuit import Circuit
from qkern.circuits.importing.qiskit import from_qiskit, without_idle_qubits
from qkern.circuits.importing.qiskit_gates import load_qiskit
from qkern.circuits.importing.template import Template
from qkern.feature_maps.base import FeatureMap, scalar_or_shape, times_bandwidth
from qkern.feature_maps.trainable import TrainableFeatureMap

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

OTHER_ORDER = (
    "The circuit's parameters have the names of these columns, in another order. Fit the kernel "
    "on this DataFrame, which binds them by name, or give QiskitFeatureMap columns=list(X.columns)."
)
"""The error where a table is given to a circuit that no fit has bound to its columns."""


@parametrized
class QiskitFeatureMap(TrainableFeatureMap):
    """A Qiskit circuit, whose parameters take the columns in the order of `circuit.parameters`.

    If they have the names of a table's columns, a fit binds them by name.
    Angles may be expressions of the parameters. In a model file the circuit is kept as plain gates
    and formulas, so loading it needs no Qiskit.

    Parameters
    ----------
    circuit : a `QuantumCircuit`. Its conversion is checked against Qiskit's own simulation.
    trainable : the parameters that are not columns: a `ParameterVector`, or a list of vectors,
        parameters or the names of either. `TrainedKernel` learns them.
    theta : their values: one number, one for each in that order, or a dict by parameter or name.
    columns : for each column of X, the name of the parameter that takes it.
    bandwidth : multiplies X.
    """

    circuit: Annotated["QuantumCircuit | Template", object]
    _: KW_ONLY
    trainable: object = None
    theta: Annotated[ArrayLike | Mapping[object, ArrayLike], FINITE, "array-like", dict] = 1.0
    columns: Annotated[Sequence[str] | None, "array-like", None] = None
    bandwidth: Numbers = 1.0

    @property
    def has_theta(self) -> bool:
        return self.trainable is not None and bool(_names(self.trainable, "trainable"))

    def theta_shape(self, n_columns: int) -> tuple[int, ...]:
        return (len(_trainable_names(self.trainable, self._template())),)

    def full_theta(self, n_columns: int) -> Array:
        return np.array(list(self.parameter_values().values()))

    def parameter_values(self) -> dict[str, float]:
        """The value of each trainable parameter, by name, as `assign_parameters` takes them."""
        return self._trainable_values(self._template())

    def to_qiskit(self) -> "QuantumCircuit":
        """The circuit with `theta` and `bandwidth` in it. Its parameters are the columns."""
        template = self._template()
        values = self._trainable_values(template)
        n_columns = template.n_columns - len(values)
        if isinstance(self.circuit, Template):
            # A row of Qiskit's parameters gives angles that are Qiskit's expressions.
            row = list(load_qiskit().circuit.ParameterVector("x", n_columns))
            return export.to_qiskit(self.encode(np.array([row], object)), bound=True)
        columns = [self.circuit.get_parameter(name) for name in self._column_names(template)]
        factors = times_bandwidth(np.ones((1, n_columns)), self.bandwidth)[0].tolist()
        scaled = {p: p * factor for p, factor in zip(columns, factors, strict=True) if factor != 1}
        return self.circuit.assign_parameters(values).assign_parameters(scaled)

    def portable(self) -> "QiskitFeatureMap":
        """The same map, with a `Template` and names in place of Qiskit's objects."""
        template = self._template()
        values = self._trainable_values(template)
        if not values:
            return self.but(circuit=template, trainable=None)
        theta = np.array(list(values.values()))
        return self.but(circuit=template, trainable=list(values), theta=theta)

    def column_names(self) -> list[str]:
        """The names of the parameters that take the columns, in the order of the columns."""
        return self._column_names(self._template())

    def for_columns(self, names: Sequence[object] | Array) -> Self:
        """The map that gives each parameter the column of its name, if the names all match."""
        own = self.column_names()
        positions = match_names([str(name) for name in names], own)
        columns = [own[position] for position in positions if position is not None]
        are_the_same_names = len(columns) == len(names) and sorted(columns) == sorted(own)
        if not are_the_same_names or columns == own:
            return self
        return self.but(columns=columns)

    def __call__(self, X: ArrayLike) -> Circuit:
        names = column_names(X)
        if names and self.for_columns(names) is not self:
            raise ValueError(OTHER_ORDER)
        return super().__call__(X)

    def for_rows(self, *tables: Array) -> FeatureMap:
        self._validate_params()
        return self if isinstance(self.circuit, Template) else self.portable()

    def encode(self, X: Array) -> Circuit:
        template = self._template()
        values = self._trainable_values(template)
        _require_width(X.shape[1], template.n_columns - len(values), has_trainable=bool(values))
        X = times_bandwidth(X, self.bandwidth)
        if self.columns is not None:
            column_of = {name: k for k, name in enumerate(self._column_names(template))}
            X = X[:, [column_of[name] for name in template.names if name in column_of]]
        if not values:
            return template.bind(X)
        # The template takes the trainable values as more columns, each in its parameter's place.
        inputs = np.empty((template.n_columns, len(X)), X.dtype)
        is_trainable = np.array([name in values for name in template.names])
        inputs[is_trainable] = [[values[name]] for name in template.names if name in values]
        inputs[~is_trainable] = X.T
        return template.bind(inputs.T)

    def _template(self) -> Template:
        """The circuit in qkern's gates. A Qiskit circuit is read anew, as it may have changed."""
        if isinstance(self.circuit, Template):
            return self.circuit
        return without_idle_qubits(from_qiskit(self.circuit, from_zero=True), self.circuit.layout)

    def _column_names(self, template: Template) -> list[str]:
        """The names of the parameters that take the columns, in the order of the columns."""
        trainable = set(_trainable_names(self.trainable, template))
        free = [name for name in template.names if name not in trainable]
        if self.columns is None:
            return free
        names = _names(self.columns, "columns")
        if sorted(names) != sorted(free):
            raise ValueError(f"columns must name each of {listed(free)} once; got {listed(names)}.")
        return names

    def _trainable_values(self, template: Template) -> dict[str, float]:
        """The value that `theta` gives each trainable parameter, by name."""
        names = _trainable_names(self.trainable, template)
        if not isinstance(self.theta, Mapping):
            return _values_by_name(names, self.theta)
        given: dict[str, float] = {}
        for parameter_or_vector, value in self.theta.items():
            given |= _values_by_name(_trainable_names(parameter_or_vector, template), value)
        missing_or_extra = sorted(given.keys() ^ set(names))
        if missing_or_extra:
            raise ValueError(
                "theta needs a value for each trainable parameter, and for no other; see "
                f"{listed(missing_or_extra)}."
            )
        return {name: given[name] for name in names}


def _require_width(n_columns: int, n_parameters: int, has_trainable: bool) -> None:
    """Refuse rows unless they have a column for each parameter that is not trainable."""
    if n_columns == n_parameters:
        return
    parameters = "parameters to fill" if has_trainable else "parameters"
    if n_columns < n_parameters:
        advice = (
            "List any that are not data in QiskitFeatureMap's trainable, or bind them with "
            "assign_parameters."
        )
    else:
        advice = "Give only the columns that it takes, or a circuit with a parameter for each."
    raise ValueError(
        f"The circuit has {n_parameters} {parameters}, so it takes as many columns; got "
        f"{n_columns}. {advice}"
    )


def _trainable_names(trainable: object, template: Template) -> list[str]:
    """The names of the circuit's parameters that `trainable` stands for, with vectors spread."""
    if trainable is None:
        return []
    known = set(template.names)
    names = []
    for name in _names(trainable, "trainable"):
        members = [name] if name in known else _vector_elements(name, template)
        if not members:
            raise ValueError(
                f"trainable names {name!r}, which is not a parameter of the circuit. Those "
                f"are {listed(template.names)}."
            )
        names += members
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"trainable names {repeated[0]!r} twice. List each parameter once.")
    if isinstance(trainable, set | frozenset):  # which has no order of its own
        names.sort(key=template.names.index)
    return names


def _values_by_name(names: list[str], values: ArrayLike) -> dict[str, float]:
    """Pair the names with `values`, which is one number for all or a number for each."""
    rule = f"theta must be one number, or one for each of the {len(names)} trainable parameters"
    numbers = np.zeros(len(names)) + scalar_or_shape(values, (len(names),), rule)
    return dict(zip(names, numbers.tolist(), strict=True))


def _names(parameters: object, argument: str) -> list[str]:
    """The names in a name, a parameter, a vector or a list of those, given as `argument`."""
    name = getattr(parameters, "name", parameters)
    if isinstance(name, str):
        return [name]
    if not isinstance(parameters, Iterable):
        raise TypeError(f"{argument} takes a list of parameters or of their names; got {name!r}.")
    return [name for part in parameters for name in _names(part, argument)]


def _vector_elements(vector_name: str, template: Template) -> list[str]:
    """The names of a `ParameterVector`'s elements in the circuit, such as "w[0]" for "w"."""
    return [name for name in template.names if name.rpartition("[")[0] == vector_name]


def is_feature_map(thing: object) -> bool:
    """Whether this is a map, or a bare Qiskit circuit that stands for one."""
    if isinstance(thing, FeatureMap):
        return True
    # Whoever holds a circuit has imported Qiskit, so the slow import is not needed here.
    circuit_class = getattr(sys.modules.get("qiskit"), "QuantumCircuit", None)
    return circuit_class is not None and isinstance(thing, circuit_class)


def as_feature_map(thing: object) -> FeatureMap:
    """A map as it is, and a bare Qiskit circuit as a `QiskitFeatureMap`."""
    if not is_feature_map(thing):
        raise TypeError(f"A feature map or a Qiskit circuit is needed; got {thing!r}.")
    return thing if isinstance(thing, FeatureMap) else QiskitFeatureMap(thing)


class TakesBareCircuit(Configurable):
    """A base whose `feature_map` may be set to a Qiskit circuit, and is always read as a map."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, _wrap_bare_circuit(name, value))

    def set_params(self, **params: object) -> Self:
        # Wrapped first, so that `feature_map__bandwidth` in the same call reaches the map.
        wrapped = {name: _wrap_bare_circuit(name, value) for name, value in params.items()}
        return super().set_params(**wrapped)


def _wrap_bare_circuit(name: str, value: object) -> object:
    """A parameter's value, with a Qiskit circuit as its map if the parameter is `feature_map`."""
    if name == "feature_map" and is_feature_map(value):
        return as_feature_map(value)
    return value


def read_qasm(path: str | os.PathLike[str]) -> QiskitFeatureMap:
    """The map of an OpenQASM 3 file. Its parameters are the inputs, in the order of declaration."""
    import_extra("qiskit_qasm3_import", "qiskit")
    from qkern.circuits.importing.qasm import from_qasm

    return QiskitFeatureMap(from_qasm(Path(path)))
