"""What the best quantum kernel takes: to simulate, and on a device."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from qkern import diagnostics
from qkern._utils.rows import Array
from qkern.backends.plan import SECONDS_PER_SHOT, format_seconds
from qkern.backends.simulator import Simulator
from qkern.kernels.projected import ProjectedKernel
from qkern.study.deployment import describe_kernel

_MOST_CHEAP_QUBITS, _MOST_CHEAP_BOND = 28, 64
_SAMPLE_ROWS, _SHOT_RANGE = 100, (100, 10**9)


@dataclass(frozen=True)
class KernelCost:
    description: str
    qubits: int
    depth: int
    two_qubit_gates: int
    bond_dimension: int
    cheap_to_simulate: bool
    training_circuits: int
    prediction_circuits: int
    """For each new row."""
    shots: int
    """For each circuit, to keep shot noise to a tenth of the spread of what is measured."""
    device_seconds: float
    """To train, without queueing."""

    @classmethod
    def of(cls, model: Any, X: Array, y: Array) -> "KernelCost":
        """For a kernel machine that was fitted on the rows X."""
        kernel, sample = model.kernel_, X[:: -(-len(X) // _SAMPLE_ROWS)]
        is_projected = isinstance(kernel, ProjectedKernel)
        if is_projected:
            means = kernel.transform(sample)
            shots = 100 * np.mean(1 - means**2) / max(means.var(axis=0).mean(), 1e-12)
        else:
            shots = diagnostics.shots_needed(kernel(sample))
        shots = int(float(f"{np.clip(shots, *_SHOT_RANGE):.1e}"))
        sampled = clone(kernel).set_params(backend=Simulator(shots=shots))
        plan = clone(model).set_params(kernel=sampled).plan(X, y)
        bond = diagnostics.bond_dimension(kernel, sample[:8])
        return cls(
            describe_kernel(kernel),
            plan.qubits,
            plan.depth,
            plan.two_qubit_gates,
            bond,
            plan.qubits <= _MOST_CHEAP_QUBITS or bond <= _MOST_CHEAP_BOND,
            plan.circuits,
            plan.circuits // len(X) if is_projected else len(model.support_vectors_),
            shots,
            plan.circuits * shots * SECONDS_PER_SHOT,
        )

    def simulation(self) -> str:
        size = f"{self.qubits:,} qubits, bond dimension {self.bond_dimension}"
        if not self.cheap_to_simulate:
            return f"The best quantum kernel is hard to simulate classically ({size})."
        return (
            f"The best quantum kernel is cheap to simulate classically ({size}), "
            "so using it needs no quantum computer."
        )

    def on_a_device(self) -> str:
        return (
            f"On a device, training would take {self.training_circuits:,} circuits of "
            f"{self.two_qubit_gates:,} two-qubit gates and {self.shots:,} shots each: about "
            f"{format_seconds(self.device_seconds)} at 250 microseconds a shot. "
            f"Each prediction takes {self.prediction_circuits:,} more circuits."
        )

    def sentences(self) -> list[str]:
        return [f"Best quantum kernel: {self.description}.", self.simulation(), self.on_a_device()]
