"""What the best quantum kernel takes: to simulate, and on a device."""

from dataclasses import dataclass
from typing import Any

from sklearn.base import clone

from qkern import diagnostics
from qkern._utils.rows import Array
from qkern.backends.simulator.backend import Simulator
from qkern.evaluation.metrics import Metric
from qkern.kernels.description import describe_kernel
from qkern.kernels.projected import ProjectedKernel
from qkern.rehearsal.run import rehearse_problem
from qkern.tables.inference.problem import Problem

_MOST_CHEAP_QUBITS, _MOST_CHEAP_BOND = 28, 64
_SAMPLE_ROWS = 100
_MINUTES, _NEW_ROWS, _POINT = 10, 200, 0.01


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

    @classmethod
    def of(cls, model: Any, X: Array, y: Array) -> "KernelCost":
        """For a kernel machine that was fitted on the rows X."""
        kernel, is_projected = model.kernel_, isinstance(model.kernel_, ProjectedKernel)
        sampled = clone(kernel).set_params(backend=Simulator(shots=1))
        plan = model.but(kernel=sampled).plan(X, y, order=False)
        bond = diagnostics.bond_dimension(kernel, X[:: -(-len(X) // _SAMPLE_ROWS)][:8])
        return cls(
            describe_kernel(kernel),
            plan.qubits,
            plan.depth,
            plan.two_qubit_gates,
            bond,
            plan.qubits <= _MOST_CHEAP_QUBITS or bond <= _MOST_CHEAP_BOND,
            plan.circuits,
            plan.circuits // len(X) if is_projected else len(model.support_vectors_),
        )

    def simulation(self) -> str:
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
    """A short rehearsal of the whole table: on fewer held-out rows, and at a few budgets."""
    options: dict[str, Any] = {"scoring": metric.scoring, "random_state": seed}
    rehearsal = rehearse_problem(
        problem, backend, _MINUTES, _NEW_ROWS, quick=True, robust=True, **options
    )

    def is_close(minutes: float) -> bool:
        found = rehearsal.at(minutes)
        return found is not None and found.value >= rehearsal.exact_score - _POINT * metric.unit

    minutes, plan = rehearsal.minutes, rehearsal.plan
    steps = (minutes / 10, minutes) if is_close(minutes) else (10 * minutes, 100 * minutes)
    return {
        "backend": rehearsal.device.name,
        "typical_noise": rehearsal.device.is_typical,
        "design": rehearsal.design,
        "minutes": minutes,
        "n_train": rehearsal.estimator.max_rows,
        "n_test": _NEW_ROWS,
        "circuits": plan.circuits,
        "shots": rehearsal.estimator.kernel.backend.shots,
        "device_seconds": plan.device_seconds or 0.0,
        "score": rehearsal.score,
        "low": rehearsal.low,
        "high": rehearsal.high,
        "exact_score": rehearsal.exact_score,
        "minutes_needed": next(filter(is_close, steps), None),
    }
