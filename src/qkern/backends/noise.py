"""The errors of a simulated device."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np

from qkern._utils.params import NON_NEGATIVE, POSITIVE, PROBABILITY, Configurable, parametrized
from qkern._utils.rows import Array
from qkern.backends.coupling import Coupling, GateCalibration, coupling_of, describe
from qkern.simulation.density.channels import GateNoise, relaxation

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit.transpiler import Target

LINE = "line"
"""The `device` that has any number of qubits in a row."""

_Chances = Annotated[Any, PROBABILITY, "array-like"]
_Lifetimes = Annotated[Any, POSITIVE, "array-like", None]
_Durations = Annotated[Any, NON_NEGATIVE, "array-like"]


@parametrized
class Noise(Configurable):
    """After each gate, ρ ↦ (1 − p)·ρ + p·I/d on its qubits, as in Qiskit Aer; then relaxation.

    The gates are those that a device would run: a ZZ rotation is CX, RZ, CX. A parameter is one
    number, or one for each qubit; those of two-qubit gates take a matrix, by pair of qubits.

    Parameters
    ----------
    one_qubit, two_qubit : the depolarising probability p.
    readout : the probability that a measured bit flips. Shape (qubits, 2) gives each qubit
        P(1 | 0) and P(0 | 1).
    t1, t2 : the times of thermal relaxation and dephasing, which act on a gate's qubits while it
        lasts. t2 is at most 2·t1, which is its default.
    one_qubit_time, two_qubit_time : how long a gate lasts, in the unit of t1 and t2.
    virtual_z : whether rotations about Z are free of noise, as on most devices.
    device : with None, any two qubits interact and none waits. Otherwise circuits are routed and
        scheduled, idle qubits relax, and the other parameters are by physical qubit. It is "line"
        for any number of qubits in a row, or the text that `from_backend` writes.
    qubits : the physical qubit of each of ours, with `from_backend`. By default the best.
    """

    one_qubit: _Chances = 0.0
    _: KW_ONLY
    two_qubit: _Chances = 0.0
    readout: _Chances = 0.0
    t1: _Lifetimes = None
    t2: _Lifetimes = None
    one_qubit_time: _Durations = 0.0
    two_qubit_time: _Durations = 0.0
    virtual_z: bool = False
    device: str | None = None
    qubits: Annotated[Any, "array-like", None] = None

    @classmethod
    def from_backend(cls, device: "BackendV2", qubits: Sequence[int] | None = None) -> Self:
        """A Qiskit BackendV2 as `QiskitBackend` would use it, with `qubits` as `initial_layout`.

        Depolarising makes up what relaxation leaves of each gate's reported error.
        """
        target: Any = getattr(device, "target", None)
        if not getattr(target, "num_qubits", None):
            raise TypeError(
                "Noise.from_backend takes a Qiskit BackendV2 with a number of qubits, such as "
                f"FakeFez(); got {type(device).__name__}."
            )
        description = describe(target)
        coupling = coupling_of(description)
        t1, t2 = _lifetimes(target)
        # Those of one-qubit gates go on the diagonals.
        errors = np.zeros((target.num_qubits, target.num_qubits))
        times = np.zeros_like(errors)
        for group, gate in coupling.physical_gates.items():
            place = group[0], group[-1]
            errors[place] = _depolarizing_part(gate, t1[list(group)], t2[list(group)])
            times[place] = gate.duration
        relaxes = times.any()
        noise = cls(
            one_qubit=errors.diagonal().copy(),
            two_qubit=errors,
            readout=coupling.readout.copy(),
            t1=t1 if relaxes else None,
            t2=t2 if relaxes else None,
            one_qubit_time=times.diagonal().copy(),
            two_qubit_time=times,
            virtual_z=True,
            device=description,
            qubits=None if qubits is None else np.asarray(qubits).tolist(),
        )
        noise.named_qubits()  # refuses bad ones now, and not at the first run
        return noise

    @classmethod
    def typical(cls) -> Self:
        """A superconducting device of 2025, on a line: the medians of IBM's Fez, in seconds."""
        return cls(
            one_qubit=1.8e-4,
            two_qubit=3.5e-3,
            readout=8e-3,
            t1=145e-6,
            t2=90e-6,
            one_qubit_time=24e-9,
            two_qubit_time=84e-9,
            virtual_z=True,
            device=LINE,
        )

    def longest_chain(self) -> int | None:
        """How many qubits a linear circuit can take with no swap, and no bad qubit or coupler.

        Bad is an error of over 1% and ten times the device's median. None stands for any number.
        """
        named = self.named_qubits()
        if self.device in (None, LINE):
            return None
        coupling = self.coupling()
        if named is None:
            return len(coupling.chains())
        links = list(pairwise(range(len(named))))
        length = 0
        while length < len(named) and coupling.allows(named[: length + 1], links[:length]):
            length += 1
        return length

    def coupling(self) -> Coupling:
        """The gates and couplers of the device that `from_backend` described."""
        try:
            return coupling_of(self.device)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(
                f'Noise\'s device is None, "line" or what Noise.from_backend writes; got '
                f"{self.device!r:.40}. For a device, or for `qubits`, use Noise.from_backend."
            ) from error

    def named_qubits(self) -> tuple[int, ...] | None:
        """The `qubits` parameter once it is checked against the device, or None if it is unset."""
        self._validate_params()
        if self.qubits is None:
            return None
        width = self.coupling().n_qubits
        distinct_and_on_device = set(self.qubits) & set(range(width))
        if len(self.qubits) == 0 or len(distinct_and_on_device) < len(self.qubits):
            raise ValueError(
                f"qubits must be different numbers from 0 to {width - 1}; got {self.qubits}."
            )
        return tuple(map(int, self.qubits))

    def on_qubits(self, qubits: Sequence[int], measured: Collection[int]) -> Self:
        """The noise of these physical qubits, numbered from 0. Only those measured are misread."""
        width = max(qubits) + 1
        chosen = list(qubits)
        changes = {}
        for name in ("one_qubit", "t1", "t2", "one_qubit_time"):
            if np.ndim(getattr(self, name)):
                changes[name] = self._values(name, (width,))[chosen]
        for name in ("two_qubit", "two_qubit_time"):
            if np.ndim(getattr(self, name)):
                changes[name] = self._values(name, (width, width))[np.ix_(chosen, chosen)]
        if np.ndim(self.readout) or len(measured) < len(qubits):
            flips = self._flip_chances(width)[chosen]
            flips[~np.isin(chosen, list(measured))] = 0
            changes["readout"] = flips
        return self.but(device=None, qubits=None, **changes)

    def on_gates(self, n_qubits: int) -> GateNoise:
        """The noise of the gates on the first qubits, checked and in the form that engines take."""
        self._validate_params()
        errors = self._gate_table("one_qubit", "two_qubit", n_qubits, most=1)
        times = self._gate_table("one_qubit_time", "two_qubit_time", n_qubits, most=np.inf)
        t1 = np.full(n_qubits, np.inf) if self.t1 is None else self._values("t1", (n_qubits,))
        t2 = 2 * t1 if self.t2 is None else self._values("t2", (n_qubits,))
        if (t2 > 2 * t1).any() or not t2.all():
            raise ValueError(f"t2 must be above 0 and at most 2·t1; got t1={t1} and t2={t2}.")
        if np.isfinite(t2).any() and not np.any(times):
            raise ValueError(
                "t1 and t2 act while gates last. Give one_qubit_time and two_qubit_time as well."
            )
        return GateNoise(errors, times, tuple(t1.tolist()), tuple(t2.tolist()), self.virtual_z)

    def confusion(self, n_qubits: int) -> Array:
        """P(seen | true) for each qubit: shape (qubits, true, seen)."""
        up, down = self._flip_chances(n_qubits).T
        return np.array([[1 - up, up], [down, 1 - down]]).transpose(2, 0, 1)

    def _flip_chances(self, n_qubits: int) -> Array:
        """P(1 | 0) and P(0 | 1) for each qubit: shape (qubits, 2)."""
        if np.ndim(self.readout) == 2 and np.shape(self.readout)[1] == 2:
            return self._values("readout", (n_qubits, 2), most=1)
        either_way = self._values("readout", (n_qubits,), most=1)
        return np.column_stack([either_way, either_way])

    def _gate_table(
        self, one_qubit_name: str, two_qubit_name: str, n_qubits: int, most: float
    ) -> tuple[tuple[float, ...], ...]:
        """A two-qubit parameter by pair of qubits, with the one-qubit parameter on its diagonal."""
        table = self._values(two_qubit_name, (n_qubits, n_qubits), most)
        np.fill_diagonal(table, self._values(one_qubit_name, (n_qubits,), most))
        return tuple(map(tuple, table.tolist()))

    def _values(self, name: str, shape: tuple[int, ...], most: float = np.inf) -> Array:
        """A parameter's values for the first qubits, in a new array. They must be 0 to `most`."""
        given = np.array(getattr(self, name), dtype=np.float64)
        if not ((given >= 0) & (given <= most)).all():
            raise ValueError(f"Noise's {name} takes values from 0 to {most}; got {given}.")
        if given.ndim == 0:
            return np.full(shape, given)
        if given.ndim != len(shape) or np.less(given.shape, shape).any():
            raise ValueError(
                f"For {shape[0]} qubits, Noise's {name} must be one number or an array of shape "
                f"{shape} or larger; got shape {given.shape}."
            )
        return given[tuple(slice(length) for length in shape)]


def _lifetimes(target: "Target") -> tuple[Array, Array]:
    """Each qubit's T1 and T2, infinite where none is reported. T2 is cut to its limit of 2·T1."""
    t1 = np.full(target.num_qubits, np.inf)
    t2 = np.full(target.num_qubits, np.inf)
    for qubit, properties in enumerate(target.qubit_properties or ()):
        if properties is not None and properties.t1:
            t1[qubit] = properties.t1
        if properties is not None and properties.t2:
            t2[qubit] = properties.t2
    return t1, np.minimum(t2, 2 * t1)


def _depolarizing_part(gate: GateCalibration, t1: Array, t2: Array) -> float:
    """The depolarising probability that, with its qubits' relaxation, gives a gate its error."""
    # A channel's average error is (d² − the trace of its transfer matrix)/(d² + d). Depolarising
    # multiplies all of that trace but its first entry, which is 1, by 1 − p.
    d = 2 ** len(t1)
    relaxations = [relaxation(gate.duration, *times) for times in zip(t1, t2, strict=True)]
    trace_of_relaxation = np.prod([matrix.trace() for matrix in relaxations])
    kept = (d * d - 1 - gate.error * (d * d + d)) / (trace_of_relaxation - 1)
    return np.clip(1 - kept, 0, 1)
