"""The errors of a simulated device."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np

from qkern._utils.params import NON_NEGATIVE, POSITIVE, PROBABILITY, Configurable, parametrized
from qkern._utils.rows import Array
from qkern.backends.coupling import Coupling, coupling_of, describe
from qkern.simulation.density.channels import GateNoise, relaxation

LINE = "line"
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
    def from_backend(cls, device: Any, qubits: Sequence[int] | None = None) -> Self:
        """A Qiskit BackendV2 as `QiskitBackend` would use it, with `qubits` as `initial_layout`.

        Depolarising makes up what relaxation leaves of each gate's reported error.
        """
        target: Any = getattr(device, "target", None)
        if not getattr(target, "num_qubits", None):
            raise TypeError(
                "Noise.from_backend takes a Qiskit BackendV2 with a number of qubits, such as "
                f"FakeFez(); got {type(device).__name__}."
            )
        coupling = coupling_of(description := describe(target))
        lives = target.qubit_properties or [None] * target.num_qubits
        t1, t2 = (
            np.array([getattr(life, name, None) or np.inf for life in lives])
            for name in ("t1", "t2")
        )
        t2 = np.minimum(t2, 2 * t1)
        errors, times = np.zeros((2, target.num_qubits, target.num_qubits))
        for group, (error, time) in coupling.driven.items():
            decay = np.prod([relaxation(time, t1[q], t2[q]).trace() for q in group])
            # A channel's average error is (d² − the trace of its transfer matrix)/(d² + d).
            d = 2 ** len(group)
            kept = (d * d - 1 - error * (d * d + d)) / (decay - 1)
            errors[group[0], group[-1]], times[group[0], group[-1]] = np.clip(1 - kept, 0, 1), time
        relaxes = times.any()
        noise = cls(
            errors.diagonal().copy(),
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
        noise.named_qubits()
        return noise

    @classmethod
    def typical(cls) -> Self:
        """A superconducting device of 2025, on a line: the medians of IBM's Fez, in seconds."""
        return cls(
            1.8e-4,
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
        return sum(coupling.allows(named[: n + 1], links[:n]) for n in range(len(named)))

    def coupling(self) -> Coupling:
        try:
            return coupling_of(self.device)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(
                f'Noise\'s device is None, "line" or what Noise.from_backend writes; got '
                f"{self.device!r:.40}. For a device, or for `qubits`, use Noise.from_backend."
            ) from error

    def named_qubits(self) -> tuple[int, ...] | None:
        self._validate_params()
        if self.qubits is None:
            return None
        width = self.coupling().n_qubits
        if not 0 < len(self.qubits) == len(set(self.qubits) & set(range(width))):
            raise ValueError(
                f"qubits must be different numbers from 0 to {width - 1}; got {self.qubits}."
            )
        return tuple(map(int, self.qubits))

    def on_qubits(self, qubits: Sequence[int], measured: Collection[int]) -> Self:
        """The noise of these physical qubits, numbered from 0. Only those measured are misread."""
        width, chosen, changes = max(qubits) + 1, list(qubits), {}
        for name in ("one_qubit", "t1", "t2", "one_qubit_time", "two_qubit", "two_qubit_time"):
            if np.ndim(getattr(self, name)):
                rank = 2 if name.startswith("two") else 1
                changes[name] = self._for(name, (width,) * rank, np.inf)[np.ix_(*[chosen] * rank)]
        if np.ndim(self.readout) or len(measured) < len(qubits):
            flips = self.confusion(width)[chosen][:, [0, 1], [1, 0]]
            changes["readout"] = flips * np.isin(chosen, list(measured))[:, None]
        return self.but(device=None, qubits=None, **changes)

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
