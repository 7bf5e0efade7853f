"""What the best quantum kernel takes: to simulate, and on a device."""

import math
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import clone

from qkern import diagnostics
from qkern._utils.rows import Array
from qkern.backends.device.budget import DEFAULT_MINUTES
from qkern.backends.simulator.backend import Simulator
from qkern.comparison.verdict import MARGIN
from qkern.evaluation.metrics import Metric
from qkern.kernels.description import describe_kernel
from qkern.kernels.projected import ProjectedKernel
from qkern.models.kernel_machine import KernelMachine
from qkern.rehearsal.run import DEFAULT_PREDICTIONS, rehearse_problem
from qkern.rehearsal.spending import kernel_of
from qkern.tables.problem import Problem

_MOST_CHEAP_QUBITS = 28
"""A state of 28 qubits takes 4 GB, which a laptop has."""
_MOST_CHEAP_BOND = 64
"""A chain's tensors then take 130 kB a qubit. The manual states both limits."""
_BOND_ROWS = 8
"""The rows whose states give the bond dimension. Not tuned, as it hardly varies by row."""


@dataclass(frozen=True)
class KernelCost:
    """The size of a quantum kernel's circuits, and how many of them a model needs."""

    description: str
    qubits: int
    depth: int
    two_qubit_gates: int
    bond_dimension: int
    cheap_to_simulate: bool
    training_circuits: int
    prediction_circuits: int
    """For each new row."""

    @classmethod
    def of(cls, model: KernelMachine, X: Array, y: Array) -> Self:
        """The cost for a kernel machine that was fitted on the rows X."""
        kernel = model.kernel_
        sampled = clone(kernel).set_params(backend=Simulator(shots=1))
        plan = model.but(kernel=sampled).plan(X, y, order=False)
        spread_out_rows = X[:: math.ceil(len(X) / _BOND_ROWS)]
        bond = diagnostics.bond_dimension(kernel, spread_out_rows)
        if isinstance(kernel, ProjectedKernel):  # each row is measured by itself
            prediction_circuits = plan.circuits // len(X)
        else:
            prediction_circuits = len(model.support_vectors_)
        return cls(
            description=describe_kernel(kernel),
            qubits=plan.qubits,
            depth=plan.depth,
            two_qubit_gates=plan.two_qubit_gates,
            bond_dimension=bond,
            cheap_to_simulate=plan.qubits <= _MOST_CHEAP_QUBITS or bond <= _MOST_CHEAP_BOND,
            training_circuits=plan.circuits,
            prediction_circuits=prediction_circuits,
        )

    def simulation(self) -> str:
        """A sentence on whether a classical computer can do the kernel's work."""
        size = f"{self.qubits:,} qubits, bond dimension {self.bond_dimension}"
        if not self.cheap_to_simulate:
            return f"qkern knows no cheap way to simulate this kernel classically ({size})."
        return (
            f"The best quantum kernel is cheap to simulate classically ({size}), "
            "so using it needs no quantum computer."
        )

    def sentences(self) -> list[str]:
        return [f"Best quantum kernel: {self.description}.", self.simulation()]


def device_answer(problem: Problem, backend: Any, metric: Metric, seed: int) -> dict[str, Any]:
    """What a device would score, by a short rehearsal: on fewer held-out rows, at a few budgets."""
    rehearsal = rehearse_problem(
        problem, backend, DEFAULT_MINUTES, scoring=metric.scoring, random_state=seed, quick=True
    )

    def is_close(minutes: float) -> bool:
        """Whether this budget comes within a point of the exact score."""
        found = rehearsal.at(minutes)
        return found is not None and found.value >= rehearsal.exact_score - MARGIN * metric.unit

    minutes, plan = rehearsal.minutes, rehearsal.plan
    steps = (minutes / 10, minutes) if is_close(minutes) else (10 * minutes, 100 * minutes)
    return {
        "backend": rehearsal.device.name,
        "typical_noise": rehearsal.device.is_typical,
        "design": rehearsal.design,
        "minutes": minutes,
        "n_train": rehearsal.estimator.max_rows,
        "n_test": DEFAULT_PREDICTIONS,
        "circuits": plan.circuits,
        "shots": kernel_of(rehearsal.estimator)._part("backend").shots,
        "device_seconds": plan.device_seconds or 0.0,
        "score": rehearsal.score,
        "low": rehearsal.low,
        "high": rehearsal.high,
        "exact_score": rehearsal.exact_score,
        "minutes_needed": next(filter(is_close, steps), None),
    }
