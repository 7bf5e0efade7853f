"""What the commands say of the models that they choose, fit and run."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator

from qkern._utils.memory import format_bytes
from qkern._utils.remarks import Remark
from qkern._utils.wording import quoted
from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend
from qkern.cli.actions.backends import backend_owners
from qkern.kernels.base import QuantumKernel
from qkern.kernels.description import describe_kernel


@dataclass(frozen=True)
class RidgeForLongTable(Remark):
    """No model was named, and the default one would not fit in memory."""

    n_rows: int

    def __str__(self) -> str:
        return (
            f"An SVM's kernel matrix would take {format_bytes(8 * self.n_rows**2)} of memory, so "
            "the scalable ridge model takes its place. --model svm insists on the SVM."
        )


@dataclass(frozen=True)
class ClassesBalanced(Remark):
    """The classes are uneven, and the user has not said how to weigh them."""

    def __str__(self) -> str:
        return "The classes differ in size, so each is given the same weight (see --no-balanced)."


@dataclass(frozen=True)
class EqualPriors(Remark):
    """Probabilities come from a model with balanced class weights."""

    def __str__(self) -> str:
        return (
            "The model weighs its classes equally, so the probabilities are as if all were equally "
            "common, and overstate a rare one. For the table's own rates, fit with --no-balanced."
        )


@dataclass(frozen=True)
class TrainedOnSimulator(Remark):
    """The model uses its backend only to predict."""

    def __str__(self) -> str:
        return "Training runs on the exact simulator."


@dataclass(frozen=True)
class CircuitsRunOn(Remark):
    """Where a saved model predicts."""

    backend: str

    def __str__(self) -> str:
        return f"Circuits run on {self.backend}."


@dataclass(frozen=True)
class TargetIsNoFeature(Remark):
    """A kernel matrix leaves one column out."""

    column: str

    def __str__(self) -> str:
        return f"The target, {quoted(self.column)}, is no feature (see --target none)."


@dataclass(frozen=True)
class RelatedRows(Remark):
    """The scored rows are not all independent, which widens their intervals."""

    n_observations: int
    n_rows: int
    group: str | None

    def __str__(self) -> str:
        if self.group is None:
            what = "Copies of a row, or neighbours in time,"
        else:
            what = f"Rows that share {quoted(self.group)}"
        return f"{what} count as one observation: {self.n_observations:,} in {self.n_rows:,} rows."


def describe_backend(backend: Backend) -> str:
    """A backend and its shots, for a sentence."""
    if isinstance(backend, QiskitBackend):
        place = str(backend.detached().backend)
    else:
        place = "the exact simulator" if backend.exact else "the simulator"
    return f"{place} with {backend.shots:,} shots" if backend.shots else place


def describe_fit(model: BaseEstimator, n_rows: int) -> list[str]:
    """Sentences on a fitted estimator: what its tuning chose, and where its circuits run."""
    most_rows = getattr(model, "max_rows", None)
    if most_rows is not None:
        n_rows = min(n_rows, most_rows)
    summary = f"Fitted {type(model).__name__} on {n_rows:,} rows"
    for name in ("C", "alpha", "sigma"):
        chosen = getattr(model, f"{name}_", None)
        if isinstance(chosen, float):
            summary += f", {name}={chosen:.3g}"
    lines = [f"{summary}."]
    if isinstance(getattr(model, "kernel_", None), QuantumKernel):
        lines.append(f"Kernel: {describe_kernel(model.kernel_)}.")
    for owner in backend_owners(model):
        if owner.backend is not None:
            lines.append(f"Its circuits run on {describe_backend(owner.backend)}.")
    return lines
