"""A device's gates and couplers as plain data, and the chains of good qubits among them."""

import json
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.beam_search import cheapest_paths

if TYPE_CHECKING:
    from qiskit.transpiler import Target

Qubits = tuple[int, ...]

_BROKEN_ERROR = 0.5
"""A qubit or coupler with this error is no better than a coin. IBM reports dead ones as 1."""
_BAD_TIMES_MEDIAN = 10
"""An error is bad above this multiple of the device's median. Not tuned, nor is the next.

Lower values avoid more qubits and couplers, and so leave shorter chains.
"""
_NEVER_BAD_ERROR = 0.01
"""An error up to this is never bad, so a very good device is not cut up for small differences."""
_GATES_PER_QUBIT = 4
"""About the one-qubit gates that a layer of ZZ rotations takes on each qubit."""
_GATES_PER_COUPLER = 2
"""The two-qubit gates of a ZZ rotation: CX, RZ, CX."""


def describe(target: "Target") -> str:
    """A Qiskit Target as JSON. A gate has rows: qubits or null, and [error, duration] or null."""
    gates = {}
    for name in sorted(target.operation_names):
        gates[name] = [
            [qubits, None if properties is None else [properties.error, properties.duration]]
            for qubits, properties in target[name].items()
        ]
    return json.dumps({"n_qubits": target.num_qubits, "gates": gates}, separators=(",", ":"))


def require_width(n_qubits: int, width: int, name: str) -> None:
    """Refuse circuits of more qubits than the `width` of the device called `name`."""
    if n_qubits > width:
        raise ValueError(
            f"These circuits take {n_qubits} qubits, and {name} has {width}. Use fewer columns, "
            "or a larger device."
        )


@lru_cache(maxsize=8)
def coupling_of(description: str) -> "Coupling":
    """The `Coupling` of what `describe` wrote. It is cached, so its chains are searched once."""
    return Coupling(description)


class GateCalibration(NamedTuple):
    """A gate's calibration. What the device does not report is 0."""

    error: float
    duration: float


class Coupling:
    """A device's gates with their errors and durations, read from the text of `describe`.

    `gates[name][qubits]` is [error, duration], or None if neither is known. A key of None stands
    for any qubits.
    """

    def __init__(self, description: str) -> None:
        facts = json.loads(description)
        self.n_qubits: int = facts["n_qubits"]
        self.gates: dict[str, dict[Any, Any]] = {
            name: {
                None if qubits is None else tuple(qubits): calibration
                for qubits, calibration in rows
            }
            for name, rows in facts["gates"].items()
        }
        self._chains: dict[bool, list[list[int]]] = {}

    @cached_property
    def physical_gates(self) -> dict[Qubits, GateCalibration]:
        """The calibration of the best gate on each qubit, and on each coupled pair in both orders.

        Only gates that take a pulse count, so virtual gates such as RZ are left out.
        """
        best: dict[Qubits, GateCalibration] = {}
        for name, rows in self.gates.items():
            if name in ("id", "delay") or name.startswith(("measure", "reset")):
                continue
            for qubits, reported in rows.items():
                if not qubits or len(qubits) > 2:
                    continue
                calibration = _calibration_of(reported)
                is_virtual = len(qubits) == 1 and calibration == (0, 0)  # as RZ is
                if not is_virtual:
                    best[qubits] = min(calibration, best.get(qubits, calibration))
        reversed_pairs = {qubits[::-1]: calibration for qubits, calibration in best.items()}
        return reversed_pairs | best

    @cached_property
    def readout(self) -> Array:
        """Each qubit's readout error."""
        measure = self.gates.get("measure", {})
        return np.array(
            [_calibration_of(measure.get((qubit,))).error for qubit in range(self.n_qubits)]
        )

    def allows(self, layout: Sequence[int], pairs: Collection[Qubits], strict: bool = True) -> bool:
        """Whether a circuit's pairs are coupled in this layout, and it has nothing broken.

        If `strict`, it must also have no qubit or coupler that is far worse than the others.
        """
        qubit_costs, coupler_costs = self._costs(strict)
        total = qubit_costs[list(layout)].sum()
        total += sum(coupler_costs[layout[a], layout[b]] for a, b in pairs)
        return bool(np.isfinite(total))

    def chains(self, strict: bool = True) -> list[list[int]]:
        """The best chain that it `allows` of 1 qubit, of 2, and so on to the longest found."""
        if strict not in self._chains:
            self._chains[strict] = cheapest_paths(*self._costs(strict))
        return self._chains[strict]

    def _costs(self, strict: bool) -> tuple[Array, Array]:
        """What each qubit and each coupler adds to a chain's error. Those to avoid add infinity."""
        gate_errors = np.zeros(self.n_qubits)
        names_couplers = any(len(qubits) == 2 for qubits in self.physical_gates)
        # A device that names no coupler lets any two qubits interact.
        coupler_errors = np.full((self.n_qubits, self.n_qubits), np.inf if names_couplers else 0.0)
        np.fill_diagonal(coupler_errors, np.inf)
        for qubits, calibration in self.physical_gates.items():
            if len(qubits) == 1:
                gate_errors[qubits] = calibration.error
            else:
                coupler_errors[qubits] = calibration.error
        readout_costs = _infinite_if_unusable(self.readout, strict)
        gate_costs = _GATES_PER_QUBIT * _infinite_if_unusable(gate_errors, strict)
        coupler_costs = _GATES_PER_COUPLER * _infinite_if_unusable(coupler_errors, strict)
        return readout_costs + gate_costs, coupler_costs


def _calibration_of(reported: Sequence[float | None] | None) -> GateCalibration:
    """A row's [error, duration], with 0 for whatever is null."""
    if reported is None:
        return GateCalibration(error=0.0, duration=0.0)
    error, duration = (0.0 if value is None else value for value in reported)
    return GateCalibration(error=error, duration=duration)


def _infinite_if_unusable(errors: Array, strict: bool) -> Array:
    """The errors, with infinity for those that are broken and, if `strict`, those that are bad."""
    usable = errors < _BROKEN_ERROR
    if strict and usable.any():
        usable &= errors <= max(_NEVER_BAD_ERROR, _BAD_TIMES_MEDIAN * np.median(errors[usable]))
    return np.where(usable, errors, np.inf)
