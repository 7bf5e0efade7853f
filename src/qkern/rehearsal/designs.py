"""The designs that a rehearsal chooses among. Each gives a model for any number of shots."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import cast

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.wording import counted
from qkern.backends.base import Backend
from qkern.backends.device.errors import MOST_EXECUTIONS
from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.models.defaults import look_like_angles, measured_kernel
from qkern.models.self_tuning import SelfTuningMachine
from qkern.rehearsal.spending import (
    LANDMARKS,
    Spending,
    is_svm,
    kernel_of,
    on_all_pairs,
    on_learned_landmarks,
)

MOST_ROWS = 20_000
"""The most training rows of a ridge model, which bounds a rehearsal's own time. Not tuned."""
_MOST_SVM_ROWS = 4000
"""The most training rows of an SVM, fewer since it holds a matrix of pairs. Not tuned."""
_FEWEST_ROWS = 50
"""The fewest rows that are of use. To keep them, a design takes fewer shots. Not tuned."""
_FEWEST_SHOTS = 16
"""Fewer shots for a projected kernel are of no use: these leave an error of 1/√16, or a quarter of
a feature's spread."""
_SHOTS_PER_PAIR = 30
"""The shots for each pair, which set the rows of a design that measures all pairs. On Friedman's
first problem, half or twice this moves R² by under 0.02."""
_SHOTS_PER_ROW = 100
"""The shots for each row, which set the rows of a design with landmarks. On Friedman's first
problem, half or twice this moves R² by about 0.02."""
_MOST_ANGLE_COLUMNS = 5
"""The widest table for the ZZ kernel of raw angles. Its circuits link all pairs of qubits, so their
noise grows as the square of the width. Not tuned."""
_SMALL_DEVICE_QUBITS = 20
"""With fewer qubits, principal components are tried beside the strongest columns. The more columns
a device holds, the less is lost with the rest, and a second design takes time. Not tuned."""
_RAW_ANGLE_BOUNDS = (-4 * np.pi, 4 * np.pi)
"""Where raw angles are clipped: twice the range that `look_like_angles` accepts."""
_CHAIN_BASES = 2
"""The circuits for a row of qkern's own kernel, which measures every qubit in X and then in Y."""


@dataclass(frozen=True)
class DeviceDesign(ABC):
    """A kind of model for a device, whose rows and shots are yet to be sized to a budget."""

    model: SelfTuningMachine
    """Unfitted, with a kernel on the device's simulator, and as yet no shots."""
    n_rows: int
    """The training rows that there are. A small budget may measure fewer."""
    n_predict: int

    @abstractmethod
    def spending(self, total_shots: int) -> Spending | None:
        """The model whose fit and predictions take these shots, or None if they are too few."""

    def exact(self, model: SelfTuningMachine) -> SelfTuningMachine:
        """One of this design's models as it would be with no budget, shots or noise."""
        kernel = kernel_of(model).but(backend=Simulator())
        return self.model.but(kernel=kernel, max_rows=self._rows_to_measure(math.inf))

    def _rows_to_measure(self, affordable_rows: float) -> int:
        """The number of training rows nearest to what is affordable, within the design's limits."""
        most_rows = self.model.max_rows
        if most_rows is None:
            most_rows = _MOST_SVM_ROWS if is_svm(self.model) else MOST_ROWS
        return int(min(max(affordable_rows, _FEWEST_ROWS), most_rows, self.n_rows))

    def _limited_to(self, n_measured: int, model: SelfTuningMachine, description: str) -> Spending:
        """The spending of a model that measures `n_measured` rows, however many it is given."""
        if n_measured == self.n_rows:
            rows = f"all {n_measured:,} rows"
        else:
            rows = f"{n_measured:,} of {self.n_rows:,} rows"
        return Spending(f"{description}, for {rows}", model.but(max_rows=n_measured))


@dataclass(frozen=True)
class ProjectedDesign(DeviceDesign):
    """A model on a projected kernel, which measures each row once in each basis."""

    n_bases: int

    def spending(self, total_shots: int) -> Spending | None:
        # Errors fall as 1/shots and about as 1/√rows. Their sum is least where each circuit gets
        # about the cube root of all the shots.
        wanted_shots = max(total_shots ** (1 / 3), _FEWEST_SHOTS)
        affordable_rows = total_shots / wanted_shots / self.n_bases - self.n_predict
        # Where predictions take most of the budget, a few training rows add little to it.
        n_measured = self._rows_to_measure(max(affordable_rows, self.n_predict / 4))

        n_circuits = self.n_bases * (n_measured + self.n_predict)
        shots = min(total_shots // n_circuits, MOST_EXECUTIONS)
        if shots < _FEWEST_SHOTS:
            return None
        # With two digits, a device's next calibration seldom changes what its store is asked for.
        shots = _rounded_down_to_two_digits(shots)

        backend = kernel_of(self.model)._part("backend").but(shots=shots)
        kernel = self._kernel_on(backend)
        circuits = counted(self.n_bases, "circuit")
        description = f"{self._describe(kernel)}, in {circuits} a row of {shots:,} shots"
        return self._limited_to(n_measured, self.model.but(kernel=kernel), description)

    def _kernel_on(self, backend: Backend) -> ProjectedKernel:
        """The design's kernel, for a backend whose shots are set."""
        return cast(ProjectedKernel, self.model.kernel).but(backend=backend)

    def _describe(self, kernel: ProjectedKernel) -> str:
        """A phrase that names a kernel of `_kernel_on`."""
        return "the given projected kernel"


@dataclass(frozen=True)
class ChainDesign(ProjectedDesign):
    """qkern's own design: a projected kernel on an IQP chain, whose bandwidth follows the shots."""

    n_columns: int

    def _kernel_on(self, backend: Backend) -> ProjectedKernel:
        scaling = cast(AutoScaling, kernel_of(self.model).scaling)
        return measured_kernel(backend, scaling.qubits, scaling.merge)

    def _describe(self, kernel: ProjectedKernel) -> str:
        scaling = cast(AutoScaling, kernel.scaling)
        n_qubits = scaling.width(self.n_columns)
        text = f"a projected kernel with learned weights, on an IQP chain of {n_qubits} qubits"
        if n_qubits < self.n_columns:
            kept = "principal components" if scaling.merge else "strongest"
            text += f" (the {kept} of {self.n_columns:,} columns)"
        return f"{text} at bandwidth {scaling.bandwidth:g}"


@dataclass(frozen=True)
class FidelityDesign(DeviceDesign):
    """A model on a fidelity kernel, which runs a circuit for each pair of a row and a centre."""

    n_landmarks: int | None
    """How many centres to learn, or None to take every training row as a centre."""
    kernel_name: str = "the given fidelity kernel"

    def spending(self, total_shots: int) -> Spending | None:
        if self.n_landmarks is None:
            # r training rows make r²/2 + r·n_predict pairs, which is solved for r.
            n_pairs = total_shots / _SHOTS_PER_PAIR
            affordable_rows = math.sqrt(self.n_predict**2 + 2 * n_pairs) - self.n_predict
            n_measured = self._rows_to_measure(affordable_rows)
            spending = on_all_pairs(self.model, n_measured, self.n_predict, total_shots)
        else:
            n_measured = self._rows_to_measure(total_shots / _SHOTS_PER_ROW)
            spending = on_learned_landmarks(
                self.model, self.n_landmarks, n_measured, self.n_predict, total_shots
            )
        if spending is None:
            return None
        description = f"{self.kernel_name} on {spending.description}"
        return self._limited_to(n_measured, spending.model, description)


def own_designs(
    model: SelfTuningMachine, X: Array, n_predict: int, simulator: Simulator, qubits: int
) -> list[DeviceDesign]:
    """The designs for a model that has no kernel. A later one must beat the first clearly."""
    n_rows, n_columns = X.shape

    def chain(principal_components: bool) -> ChainDesign:
        kernel = measured_kernel(simulator, qubits, merge=principal_components)
        return ChainDesign(
            model.but(kernel=kernel), n_rows, n_predict, n_bases=_CHAIN_BASES, n_columns=n_columns
        )

    designs: list[DeviceDesign] = [chain(principal_components=False)]
    if qubits < n_columns and qubits < _SMALL_DEVICE_QUBITS:
        designs.append(chain(principal_components=True))
    if 2 <= n_columns <= min(_MOST_ANGLE_COLUMNS, qubits) and look_like_angles(X):
        scaling = Scaling(bounds=_RAW_ANGLE_BOUNDS)
        zz_kernel = FidelityKernel(ZZFeatureMap(), backend=simulator, scaling=scaling)
        zz_design = FidelityDesign(
            model.but(kernel=zz_kernel),
            n_rows,
            n_predict,
            n_landmarks=None,
            kernel_name="the ZZ kernel of the raw angles",
        )
        designs.append(zz_design)
    return designs


def given_designs(model: SelfTuningMachine, X: Array, n_predict: int) -> list[DeviceDesign]:
    """The designs that keep a model's own kernel. Its penalty is tuned again, under the shots."""
    model = model.but(C="auto") if is_svm(model) else model.but(alpha="auto")
    kernel = kernel_of(model)
    if isinstance(kernel, ProjectedKernel):
        return [ProjectedDesign(model, len(X), n_predict, n_bases=_circuits_per_row(kernel, X))]
    return [FidelityDesign(model, len(X), n_predict, count) for count in (*LANDMARKS, None)]


def _circuits_per_row(kernel: ProjectedKernel, X: Array) -> int:
    """How many circuits the kernel runs to measure one row, which is at least 1."""
    row = X[:1]
    if isinstance(kernel.scaling, AutoScaling):  # it has yet to be learned, but its width is known
        row = np.ones((1, kernel.scaling.width(X.shape[1])))
        kernel = kernel.but(scaling=None)
    return max(kernel.features_job(row).plan().circuits, 1)


def _rounded_down_to_two_digits(shots: int) -> int:
    unit = 10 ** (len(str(shots)) - 2)
    return shots - shots % unit
