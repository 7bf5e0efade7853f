"""The designs that a rehearsal chooses among. Each gives a model for any number of shots."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.wording import counted
from qkern.backends.device.errors import MOST_EXECUTIONS
from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.scaling import Scaling
from qkern.models.defaults import look_like_angles, measured_kernel
from qkern.rehearsal.spending import LANDMARKS, Spending, on_all_pairs, on_learned_landmarks

MOST_ROWS, _MOST_SVM_ROWS = 20_000, 4000
_FEWEST_ROWS, _FEWEST_SHOTS = 50, 16
"""Fewer are of no use: 16 shots leave an error of a quarter of a column's spread."""
_SHOTS_A_PAIR, _SHOTS_A_ROW = 30, 100
_MOST_ANGLES, _FEW_QUBITS = 5, 20


@dataclass(frozen=True)
class Design(ABC):
    model: Any
    """Unfitted, with a kernel on the device's simulator, and as yet no shots."""
    n_rows: int
    n_predict: int

    @abstractmethod
    def spending(self, total_shots: int) -> Spending | None:
        """For the fit and the predictions together. None if the shots are too few."""

    def exact(self, model: Any) -> Any:
        """What one of its models is with no budget, shots or noise."""
        kernel = model.kernel.but(backend=Simulator())
        return self.model.but(kernel=kernel, max_rows=self._rows(math.inf))

    def _rows(self, affordable: float) -> int:
        most = _MOST_SVM_ROWS if hasattr(self.model, "C") else MOST_ROWS
        most = min(self.n_rows, self.model.max_rows or most)
        return int(min(max(affordable, _FEWEST_ROWS), most))

    def _on_rows(self, rows: int, spending: Spending | None) -> Spending | None:
        if spending is None:
            return None
        # A fit on more rows than were rehearsed measures no more of them.
        model = spending.model.but(max_rows=rows)
        which = f"all {rows:,} rows" if rows == self.n_rows else f"{rows:,} of {self.n_rows:,} rows"
        return Spending(f"{spending.description}, for {which}", model)


@dataclass(frozen=True)
class Projected(Design):
    """Each row is measured once, in each basis."""

    bases: int

    def spending(self, total_shots: int) -> Spending | None:
        # Errors fall with the shots, and with about the root of the rows, so the shots go as this.
        circuits = total_shots / max(total_shots ** (1 / 3), _FEWEST_SHOTS)
        rows = self._rows(max(circuits / self.bases - self.n_predict, self.n_predict / 4))
        shots = min(total_shots // (self.bases * (rows + self.n_predict)), MOST_EXECUTIONS)
        if shots < _FEWEST_SHOTS:
            return None
        # With two digits, a device's next calibration seldom changes what its store is asked for.
        shots -= shots % 10 ** (len(str(shots)) - 2)
        kernel = self._kernel(self.model.kernel.backend.but(shots=shots))
        description = (
            f"{self._about(kernel)}, in {counted(self.bases, 'circuit')} a row of {shots:,} shots"
        )
        return self._on_rows(rows, Spending(description, self.model.but(kernel=kernel)))

    def _kernel(self, backend: Simulator) -> Any:
        return self.model.kernel.but(backend=backend)

    def _about(self, kernel: Any) -> str:
        return "the given projected kernel"


@dataclass(frozen=True)
class Chain(Projected):
    """qkern's own, whose bandwidth follows the shots."""

    n_columns: int

    def _kernel(self, backend: Simulator) -> Any:
        scaling = self.model.kernel.scaling
        return measured_kernel(backend, scaling.qubits, scaling.merge)

    def _about(self, kernel: Any) -> str:
        scaling: AutoScaling = kernel.scaling
        text = f"a projected kernel with learned weights, on an IQP chain of {self.width} qubits"
        if self.width < self.n_columns:
            what = "principal components" if scaling.merge else "strongest"
            text += f" (the {what} of {self.n_columns:,} columns)"
        return f"{text} at bandwidth {scaling.bandwidth:g}"

    @property
    def width(self) -> int:
        return self.model.kernel.scaling.width(self.n_columns)


@dataclass(frozen=True)
class Fidelity(Design):
    landmarks: int | None
    """How many to learn, or None for all pairs of some rows."""
    about: str = "the given fidelity kernel"

    def spending(self, total_shots: int) -> Spending | None:
        if self.landmarks:
            rows = self._rows(total_shots / _SHOTS_A_ROW)
            found = on_learned_landmarks(
                self.model, self.landmarks, rows, self.n_predict, total_shots
            )
        else:  # r rows make r²/2 + r·n_predict pairs
            pairs = total_shots / _SHOTS_A_PAIR
            rows = self._rows(math.sqrt(self.n_predict**2 + 2 * pairs) - self.n_predict)
            found = on_all_pairs(self.model, rows, self.n_predict, total_shots)
        named = found and Spending(f"{self.about} on {found.description}", found.model)
        return self._on_rows(rows, named)


def own_designs(
    model: Any, X: Array, n_predict: int, simulator: Simulator, qubits: int
) -> list[Design]:
    """The first is the rule. Any other must beat it clearly."""
    (n_rows, n_columns), sizes = X.shape, (len(X), n_predict)
    merges = [False, True] if qubits < min(n_columns, _FEW_QUBITS) else [False]
    kernels = [measured_kernel(simulator, qubits, merge) for merge in merges]
    designs: list[Design] = [Chain(model.but(kernel=k), *sizes, 2, n_columns) for k in kernels]
    if 2 <= n_columns <= min(_MOST_ANGLES, qubits) and look_like_angles(X):
        scaling = Scaling(bounds=(-4 * np.pi, 4 * np.pi))
        zz = model.but(kernel=FidelityKernel(ZZFeatureMap(), backend=simulator, scaling=scaling))
        designs.append(Fidelity(zz, n_rows, n_predict, None, "the ZZ kernel of the raw angles"))
    return designs


def given_designs(model: Any, X: Array, n_predict: int) -> list[Design]:
    """Ways to spend on the model's own kernel. Its penalty is chosen under those shots."""
    n_rows = len(X)
    model = model.but(**{"C" if hasattr(model, "C") else "alpha": "auto"})
    if isinstance(kernel := model.kernel, FidelityKernel):
        return [Fidelity(model, n_rows, n_predict, count) for count in (*LANDMARKS, None)]
    if isinstance(kernel.scaling, AutoScaling):
        kernel, X = kernel.but(scaling=None), np.ones((1, kernel.scaling.width(X.shape[1])))
    bases = max(kernel.features_job(X[:1]).plan().circuits, 1)
    return [Projected(model, n_rows, n_predict, bases)]
