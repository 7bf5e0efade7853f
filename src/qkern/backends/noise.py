"""The errors of a simulated device."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import combinations_with_replacement
from typing import Annotated, Any, Self

import numpy as np

from qkern._utils.params import NON_NEGATIVE, POSITIVE, PROBABILITY, Configurable, parametrized
from qkern._utils.rows import Array
from qkern.simulation.density.channels import GateNoise, relaxation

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

    @classmethod
    def from_backend(cls, device: Any, qubits: Sequence[int] | None = None) -> Self:
        """The calibration of a Qiskit BackendV2, with our qubit j on its `qubits[j]` (default j).

        Depolarising makes up what relaxation leaves of each gate's reported error. Nothing is
        routed: a pair that the device does not couple gets the median of those that it does.
        """
        target = device.target
        chosen = list(range(target.num_qubits) if qubits is None else qubits)
        if len(set(chosen)) < len(chosen) or not set(chosen) <= set(range(target.num_qubits)):
            raise ValueError(
                f"qubits must be different numbers from 0 to {target.num_qubits - 1}; got {qubits}."
            )
        lives = target.qubit_properties or [None] * target.num_qubits
        t1, t2 = (
            np.array([getattr(lives[qubit], name, None) or np.inf for qubit in chosen])
            for name in ("t1", "t2")
        )
        t2 = np.minimum(t2, 2 * t1)
        gates, reads = _calibrations(target), target.get("measure", {})
        coupled = [figures for group, figures in gates.items() if len(group) == 2]
        typical: dict[int, Any] = {1: (0.0, 0.0), 2: np.median(coupled or [(0.0, 0.0)], axis=0)}
        errors, times = np.zeros((2, len(chosen), len(chosen)))
        for a, b in combinations_with_replacement(range(len(chosen)), 2):
            group = frozenset((chosen[a], chosen[b]))
            error, time = gates.get(group, typical[len(group)])
            decay = np.prod([relaxation(time, t1[q], t2[q]).trace() for q in {a, b}])
            # A channel's average error is (d² − the trace of its transfer matrix)/(d² + d).
            d = 2 ** len(group)
            kept = (d * d - 1 - error * (d * d + d)) / (decay - 1)
            errors[a, b] = errors[b, a] = np.clip(1 - kept, 0, 1)
            times[a, b] = times[b, a] = time
        relaxes = times.any()
        return cls(
            errors.diagonal().copy(),
            two_qubit=errors,
            readout=np.array([getattr(reads.get((q,)), "error", None) or 0.0 for q in chosen]),
            t1=t1 if relaxes else None,
            t2=t2 if relaxes else None,
            one_qubit_time=times.diagonal().copy(),
            two_qubit_time=times,
            virtual_z=True,
        )

    def on_gates(self, n_qubits: int) -> GateNoise:
        self._validate_params()
        errors = self._by_gate("one_qubit", "two_qubit", n_qubits, 1)
        times = self._by_gate("one_qubit_time", "two_qubit_time", n_qubits, np.inf)
        t1 = np.full(n_qubits, np.inf) if self.t1 is None else self._for("t1", (n_qubits,), np.inf)
        t2 = 2 * t1 if self.t2 is None else self._for("t2", (n_qubits,), np.inf)
        if (t2 > 2 * t1).any() or not t2.all():
            raise ValueError(f"t2 must be above 0 and at most 2·t1; got t1={t1} and t2={t2}.")
        if np.isfinite(t2).any() and not np.any(times):
            raise ValueError(
                "t1 and t2 act while gates last. Give one_qubit_time and two_qubit_time as well."
            )
        return GateNoise(errors, times, tuple(t1.tolist()), tuple(t2.tolist()), self.virtual_z)

    def confusion(self, n_qubits: int) -> Array:
        """P(seen | true) for each qubit: shape (qubits, true, seen)."""
        if np.ndim(self.readout) == 2 and np.shape(self.readout)[1] == 2:
            up, down = self._for("readout", (n_qubits, 2), 1).T
        else:
            up = down = self._for("readout", (n_qubits,), 1)
        return np.array([[1 - up, up], [down, 1 - down]]).transpose(2, 0, 1)

    def _by_gate(
        self, one: str, two: str, n_qubits: int, most: float
    ) -> tuple[tuple[float, ...], ...]:
        table = self._for(two, (n_qubits, n_qubits), most)
        np.fill_diagonal(table, self._for(one, (n_qubits,), most))
        return tuple(map(tuple, table.tolist()))

    def _for(self, name: str, shape: tuple[int, ...], most: float) -> Array:
        """A parameter's values for the first qubits."""
        given = np.array(getattr(self, name), dtype=np.float64)
        if not ((given >= 0) & (given <= most)).all():
            raise ValueError(f"Noise's {name} takes values from 0 to {most}; got {given}.")
        if not given.ndim:
            return np.full(shape, given)
        if given.ndim != len(shape) or np.less(given.shape, shape).any():
            raise ValueError(
                f"For {shape[0]} qubits, Noise's {name} must be one number or an array of shape "
                f"{shape} or larger; got shape {given.shape}."
            )
        return given[tuple(map(slice, shape))]


def _calibrations(target: Any) -> dict[frozenset[int], tuple[float, ...]]:
    """The error and the duration of the best driven gate on each qubit and each coupled pair."""
    best: dict[frozenset[int], tuple[float, ...]] = {}
    for name in target.operation_names:
        if name in ("id", "delay", "reset") or name.startswith(("measure", "reset")):
            continue
        for qubits, properties in target[name].items():
            figures = tuple(getattr(properties, key, None) or 0.0 for key in ("error", "duration"))
            if qubits is not None and len(qubits) <= 2 and any(figures):
                best[frozenset(qubits)] = min(figures, best.get(frozenset(qubits), figures))
    return best
