"""A user's own Qiskit circuit as a feature map."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np

from qkern._utils.columns import column_names, match_names
from qkern._utils.params import FINITE, Configurable, Numbers, parametrized
from qkern._utils.rows import Array
from qkern._utils.wording import listed
from qkern.circuits import export
from qkern.circuits.circuit import Circuit
from qkern.circuits.importing.qasm import from_qasm
from qkern.circuits.importing.qiskit import from_qiskit, without_idle_qubits
from qkern.circuits.importing.qiskit_gates import load_qiskit
from qkern.circuits.importing.template import Template
from qkern.feature_maps.base import FeatureMap, scalar_or_shape, times_bandwidth
from qkern.feature_maps.trainable import TrainableFeatureMap

OTHER_ORDER = (
    "The circuit's parameters have the names of these columns, in another order. Fit the kernel "
    "on this DataFrame, which binds them by name, or give QiskitFeatureMap columns=list(X.columns)."
)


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

    circuit: Any
    _: KW_ONLY
    trainable: Any = None
    theta: Annotated[Any, FINITE, "array-like", dict] = 1.0
    columns: Annotated[Any, "array-like", None] = None
    bandwidth: Numbers = 1.0

    @property
    def has_theta(self) -> bool:
        return self.trainable is not None and bool(_names(self.trainable))

    def theta_shape(self, n_columns: int) -> tuple[int, ...]:
        return (len(self._trainable_names(self._template())),)

    def full_theta(self, n_columns: int) -> Array:
        return np.array([*self.parameter_values().values()])

    def parameter_values(self) -> dict[str, float]:
        """The value of each trainable parameter, by name, as `assign_parameters` takes them."""
        return self._values(self._template())

    def to_qiskit(self) -> Any:
        """The circuit with `theta` and `bandwidth` in it. Its parameters are the columns."""
        template = self._template()
        values = self._values(template)
        n_columns = template.n_columns - len(values)
        if isinstance(self.circuit, Template):
            columns = load_qiskit().circuit.ParameterVector("x", n_columns)
            return export.to_qiskit(self.encode(np.array([[*columns]], object)), bound=True)
        columns = [self.circuit.get_parameter(name) for name in self._column_names(template)]
        factors = times_bandwidth(np.ones((1, n_columns)), self.bandwidth)[0].tolist()
        scaled = {p: p * factor for p, factor in zip(columns, factors, strict=True) if factor != 1}
        return self.circuit.assign_parameters(values).assign_parameters(scaled)

    def portable(self) -> "QiskitFeatureMap":
        """The same map, with a `Template` and names in place of Qiskit's objects."""
        values = self._values(template := self._template())
        if not values:
            return self.but(circuit=template, trainable=None)
        return self.but(circuit=template, trainable=[*values], theta=np.array([*values.values()]))

    def for_columns(self, names: Sequence[Any] | Array) -> Self:
        """With each parameter on the column of its name, if the names are the same ones."""
        own = self._column_names(self._template())
        positions = match_names([str(name) for name in names], own)
        columns = [own[position] for position in positions if position is not None]
        are_the_same_names = len(columns) == len(names) and sorted(columns) == sorted(own)
        if not are_the_same_names or columns == own:
            return self
        return self.but(columns=columns)

    def __call__(self, X: Any) -> Circuit:
        if (names := column_names(X)) and self.for_columns(names) is not self:
            raise ValueError(OTHER_ORDER)
        return super().__call__(X)

    def for_rows(self, *tables: Array) -> FeatureMap:
        self._validate_params()
        return self if isinstance(self.circuit, Template) else self.portable()

    def encode(self, X: Array) -> Circuit:
        template = self._template()
        values = self._values(template)
        if X.shape[1] != (n_columns := template.n_columns - len(values)):
            raise ValueError(
                f"The circuit has {n_columns} parameters{' to fill' * bool(values)}, so it takes "
                f"as many columns; got {X.shape[1]}. List any that are not data in "
                "QiskitFeatureMap's trainable, or bind them with assign_parameters."
            )
        X = times_bandwidth(X, self.bandwidth)
        if self.columns is not None:
            place = {name: k for k, name in enumerate(self._column_names(template))}
            X = X[:, [place[name] for name in template.names if name in place]]
        if not values:
            return template.bind(X)
        inputs = np.empty((template.n_columns, len(X)), X.dtype)
        is_trained = np.array([name in values for name in template.names])
        inputs[is_trained] = [[values[name]] for name in template.names if name in values]
        inputs[~is_trained] = X.T
        return template.bind(inputs.T)

    def _template(self) -> Template:
        if isinstance(self.circuit, Template):
            return self.circuit
        return without_idle_qubits(from_qiskit(self.circuit, from_zero=True), self.circuit.layout)

    def _column_names(self, template: Template) -> list[str]:
        """Of the parameters that take the columns, in the order of the columns."""
        trainable = set(self._trainable_names(template))
        free = [name for name in template.names if name not in trainable]
        if self.columns is None:
            return free
        if sorted(names := _names(self.columns)) != sorted(free):
            raise ValueError(f"columns must name each of {listed(free)} once; got {listed(names)}.")
        return names

    def _trainable_names(self, template: Template) -> list[str]:
        if self.trainable is None:
            return []
        names, known = [], set(template.names)
        for name in _names(self.trainable):
            found = [name] if name in known else _elements(name, template)
            if not found:
                raise ValueError(
                    f"trainable names {name!r}, which is not a parameter of the circuit. Those "
                    f"are {listed(template.names)}."
                )
            names += found
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"trainable names {repeated[0]!r} twice. List each parameter once.")
        is_unordered = isinstance(self.trainable, set | frozenset)
        return sorted(names, key=template.names.index) if is_unordered else names

    def _values(self, template: Template) -> dict[str, float]:
        names, theta = self._trainable_names(template), self.theta
        if isinstance(theta, Mapping):
            given: dict[str, Any] = {}
            for key, value in theta.items():
                members = self.but(trainable=key)._trainable_names(template)
                given |= _paired(members, value)
            if odd := sorted(given.keys() ^ set(names)):
                raise ValueError(
                    "theta needs a value for each trainable parameter, and for no other; see "
                    f"{listed(odd)}."
                )
            theta = [given[name] for name in names]
        return _paired(names, theta)


def _paired(names: list[str], values: Any) -> dict[str, float]:
    rule = f"theta must be one number, or one for each of the {len(names)} trainable parameters"
    numbers = np.zeros(len(names)) + scalar_or_shape(values, (len(names),), rule)
    return dict(zip(names, numbers.tolist(), strict=True))


def _names(parameters: Any) -> list[str]:
    """Of a name, a parameter or a vector, or of a list of them."""
    if isinstance(name := getattr(parameters, "name", parameters), str):
        return [name]
    if not isinstance(parameters, Iterable):
        raise TypeError(
            f"trainable takes a ParameterVector, or a list of parameters or names; got {name!r}."
        )
    return [name for part in parameters for name in _names(part)]


def _elements(vector: str, template: Template) -> list[str]:
    return [name for name in template.names if name.rpartition("[")[0] == vector]


def is_feature_map(thing: Any) -> bool:
    """Whether it is a map or a bare Qiskit circuit. Whoever holds one has imported Qiskit."""
    circuit_type = getattr(sys.modules.get("qiskit"), "QuantumCircuit", FeatureMap)
    return isinstance(thing, FeatureMap | circuit_type)


def as_feature_map(thing: Any) -> FeatureMap:
    """A map as it is, and a bare Qiskit circuit as a `QiskitFeatureMap`."""
    if not is_feature_map(thing):
        raise TypeError(f"A feature map or a Qiskit circuit is needed; got {thing!r}.")
    return thing if isinstance(thing, FeatureMap) else QiskitFeatureMap(thing)


class TakesBareCircuit(Configurable):
    """Wraps a circuit as it is given for `feature_map`, so that all other code sees a map."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _wrapped(name, value))

    def set_params(self, **params: Any) -> Self:
        return super().set_params(**{name: _wrapped(name, each) for name, each in params.items()})


def _wrapped(name: str, value: Any) -> Any:
    return as_feature_map(value) if name == "feature_map" and is_feature_map(value) else value


def read_qasm(path: str | os.PathLike[str]) -> QiskitFeatureMap:
    """The map of an OpenQASM 3 file. Its parameters are the inputs, in the order of declaration."""
    return QiskitFeatureMap(from_qasm(Path(path)))
