"""What every kernel shares."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
from sklearn.utils import Tags

from qkern._utils.columns import column_names, require_same_columns
from qkern._utils.memory import rows_at_once
from qkern._utils.params import parametrized
from qkern._utils.rows import Array, as_rows
from qkern._utils.threads import spans
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Encode, Job, in_turn
from qkern.backends.matrix import MatrixJob
from qkern.backends.plan import Plan
from qkern.backends.simulator.backend import Simulator
from qkern.circuits.circuit import Circuit
from qkern.circuits.lowering import expand_preparations
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.binding import bound_by_name, for_fit
from qkern.feature_maps.from_pennylane import PennyLaneFeatureMap
from qkern.feature_maps.from_qiskit import OTHER_ORDER, TakesBareCircuit
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels import on_disk
from qkern.kernels.covariance import Covariance
from qkern.kernels.scaling import Scaling
from qkern.learning.data import REGRESSION, TrainingData
from qkern.simulation.engine import Differentiated

_DIAGONAL_BLOCK = 32
FEW_ROWS = 16
RowFunction = Callable[[Array], Array]


class Differentiable(NamedTuple):
    """A Gram matrix as a function of `inputs`: scaled rows, or the angles of their circuits."""

    inputs: Array
    job: Callable[[], Job[Differentiated]]
    """Gives the matrix, and its pullback to the inputs of each pair's first row."""


class Kernel(Covariance):
    """A similarity of rows. A new kernel writes `evaluate` or, to run circuits, `make_job`."""

    scaling: Scaling | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.evaluate is not Kernel.evaluate and cls.make_job is not Kernel.make_job:
            raise TypeError(
                f"{cls.__name__} has a make_job, so its evaluate would never be called. Extend "
                "Kernel itself, and call the other kernel in evaluate."
            )

    @property
    def exact(self) -> bool:
        """Whether values are free of shots and noise."""
        return (source := self._source()) is None or source.exact

    @property
    def supervised(self) -> bool:
        """Whether its fit may read the target. Any kernel with a fit of its own is taken to."""
        return type(self).fit is not Kernel.fit or type(self).fit_job is not Kernel.fit_job

    def evaluate(self, X: Array, Y: Array) -> Array:
        """The matrix k(X_i, Y_j), for one tile of checked and scaled rows."""
        if type(self).make_job is Kernel.make_job:
            raise TypeError(f"{type(self).__name__} must define evaluate(X, Y).")
        return self.make_job(X, Y).run()

    def make_job(self, X: Array, Y: Array | None) -> MatrixJob:
        """The job for checked and scaled rows."""
        return FormulaJob(self.evaluate, X, Y)

    def differentiable(self, X: Array) -> Differentiable | None:
        """How `self(X)` is differentiated, if it can be. `TrainedKernel` asks."""
        return None

    def job(self, X: Any, Y: Any = None) -> MatrixJob:
        """The work of `self(X, Y)`, with `plan()` and `run()`."""
        return self.make_job(*self._rows(X, Y))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from training rows. Most kernels only note the columns, and need no fit."""
        with self._fitting(X):
            return self

    def fit_job(self, data: TrainingData) -> Job[Self]:
        """The work of `fit`, as a model asks for it. Override it to use the task or the weights."""
        return CompositeJob(lambda: self.fit(data.X, data.labels))

    def diag(self, X: Any) -> Array:
        """The diagonal of `self(X)`, without the rest of the matrix."""
        scaled, _ = self._rows(X, None)
        if self._has_unit_diagonal():
            return np.ones(len(scaled))
        # In small blocks, since a job for each row would be slow, and on a device dear.
        blocks = (self.make_job(scaled[rows], None) for rows in spans(len(scaled), _DIAGONAL_BLOCK))
        job = in_turn(block.then(np.diag) for block in blocks)
        with self.session(job.plan):
            return np.concatenate(job.run())

    def blocks(self, X: Any, Y: Any) -> Iterator[tuple[slice, Array]]:
        """Yield `(rows, k(X[rows], Y))` in order, a few megabytes at a time."""
        return self.job(X, Y).blocks()

    def dot(self, X: Any, Y: Any, weights: Array) -> Array:
        """k(X, Y) @ weights, without ever holding the matrix."""
        return self.job(X, Y).dot(weights)

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        """The variance that shots give each value of `dot`. Entries are sampled independently."""
        return self.job(X, Y).variances().dot(np.square(weights))

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        """A block of calls that belong together, so a device can check their whole cost first."""
        return source.session(plan) if (source := self._source()) else nullcontext()

    def to_file(self, path: str | os.PathLike[str], X: Any, Y: Any = None) -> Array:
        """Write the matrix to a .npy file, of any size, and return it memory-mapped.

        The file appears only when it is whole. If the run is killed, the same call resumes it.
        """
        rows = self._rows(X, Y)
        return on_disk.write(Path(path), joblib.hash((self, *rows)), self.make_job(*rows))

    def plan(self, X: Any, Y: Any = None) -> Plan:
        """What `self(X, Y)` would take. Before a `fit`, X stands for the training rows."""
        return self._for_planning(X).job(X, None if Y is X else Y).plan()

    def plan_fit(self, X: Any) -> Plan:
        """What `fit` would take at most: for most kernels, nothing."""
        rows = as_rows(X)
        return self.fit_job(TrainingData.of(rows, np.zeros(len(rows)), REGRESSION)).plan()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _keep(self, X: Array, names: Any) -> None:
        """Hold on to what a fit has met: the names of the columns, if any, and the circuit."""
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, object)

    def _require_columns(self, names: Any) -> None:
        """Refuse other columns than those of the fit, or those that a circuit would mix up."""
        if names is None:
            return
        require_same_columns(names, getattr(self, "feature_names_in_", None))
        # Only a fit binds by name, or else X and its bare values would give different kernels.
        if bound_by_name(self, names) is not self:
            raise ValueError(OTHER_ORDER)

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Array]:
        """Around the work of `fit`, to which it gives the checked rows."""
        rows, names = as_rows(X), column_names(X)
        names = names if names and all(isinstance(name, str) for name in names) else None
        self.__dict__.update(vars(for_fit(self, names)))
        yield rows
        self._keep(rows, names)

    def _prepared(self, X: Array, Y: Array, cache: dict[str, Any]) -> RowFunction | None:
        """`self(·, Y)` for up to FEW_ROWS checked rows like X, with all else done beforehand.

        It holds only while the kernel stays as it is. None if this kernel needs its jobs.
        """
        left, right = self._rows(X, Y)
        if not self.exact or (paired := self._paired_rows(left)) is None:
            return None
        job, scale = self.make_job(left, right).with_features(), self.scaling or np.asarray
        (_, n_columns), job.cache = job.shape, cache
        if rows_at_once(job.row_bytes or 1) < n_columns + FEW_ROWS:
            return None
        columns = job.prepare_columns(np.asarray(job.Y))

        def values(rows: Array) -> Array:
            out = np.empty((len(rows), n_columns))
            job.pair(job.prepare(paired(scale(rows))), columns, out)
            return out

        return values

    def _paired_rows(self, X: Array) -> RowFunction | None:
        """From scaled rows like X to those that its job pairs, if that job serves any such rows."""
        return None

    def _has_unit_diagonal(self) -> bool:
        return False

    def _is_rounded(self) -> bool:
        """Whether it is in single precision, whose errors a small penalty would amplify."""
        if isinstance(source := self._source(), Kernel):
            return source._is_rounded()
        return getattr(source, "precision", None) == "single"

    def _source(self) -> Any:
        """The backend or the other kernel that its values come from, if any."""

    def _for_planning(self, X: Any) -> "Kernel":
        """A kernel that needs no fit, and whose jobs cost what this one's will after one on X."""
        return self

    def _rows(self, X: Any, Y: Any) -> tuple[Array, Array | None]:
        self._validate_params()
        self._require_columns(column_names(X))
        scale = self.scaling or (lambda rows: rows)
        left = as_rows(X)
        if Y is None:
            return scale(left), None
        self._require_columns(column_names(Y))
        require_same_columns(column_names(X), column_names(Y))  # estimators give training rows as Y
        right = as_rows(Y, "Y")
        if left.shape[1] != right.shape[1]:
            raise ValueError(
                f"X has {left.shape[1]} columns and Y has {right.shape[1]}; they must be the same."
            )
        return scale(left), scale(right)


class FormulaJob(MatrixJob):
    longest_side = 1024  # a formula may take several arrays of a tile's size

    def __init__(
        self,
        formula: Callable[[Array, Array], Array],
        X: Array,
        Y: Array | None,
        features: Job[Array] | None = None,
    ) -> None:
        super().__init__(X, Y, features)
        self.formula = formula

    def pair(self, left: Array, right: Array, out: Array) -> None:
        # The views are read-only, as the rows may be the caller's or a model's own.
        values = self.formula(*(np.broadcast_to(rows, rows.shape) for rows in (left, right)))
        if np.shape(values) != out.shape or not np.isfinite(values).all():
            raise ValueError(
                f"evaluate must give a finite value for each of the {out.shape} pairs of rows; "
                f"got shape {np.shape(values)}, with {np.sum(~np.isfinite(values))} not finite."
            )
        out[:] = values


@parametrized
class QuantumKernel(Kernel, TakesBareCircuit):
    """A kernel of the states that a feature map prepares on a backend."""

    feature_map: FeatureMap | None = None
    _: KW_ONLY
    backend: Backend | None = None
    scaling: Scaling | None = None

    _default_parts = {"feature_map": ZZFeatureMap, "backend": Simulator}

    def _keep(self, X: Array, names: Any) -> None:
        super()._keep(X, names)
        if isinstance(self.feature_map, PennyLaneFeatureMap):
            self.feature_map = self.feature_map.pinned(self._rows(X, None)[0])

    def _source(self) -> Backend:
        return self._part("backend")

    def _paired_rows(self, X: Array) -> RowFunction | None:
        looks_at_rows = type(self._part("feature_map")).for_rows is not FeatureMap.for_rows
        return None if looks_at_rows else np.asarray

    def _encoder(self, X: Array, Y: Array | None = None) -> Encode:
        return self._part("feature_map").for_rows(*([X] if Y is None else [X, Y])).checked_encode

    def _through_angles(
        self, X: Array, job: Callable[[Backend, Circuit], Job[Differentiated]]
    ) -> Differentiable | None:
        X, _ = self._rows(X, None)
        feature_map = self._part("feature_map").for_rows(X)
        if feature_map.for_rows(X) is not feature_map:
            return None  # a circuit that is sized by the rows would change with the bandwidths
        circuit = expand_preparations(feature_map.checked_encode(X))
        return Differentiable(circuit.angles, lambda: job(self._part("backend"), circuit))


class WrappingKernel(Kernel):
    """A kernel that is built on another: `kernel`, of which `fit` leaves a copy in `kernel_`."""

    kernel_: Kernel

    def set_params(self, **params: Any) -> Self:
        """`backend` is that of the kernel within, and a new one keeps the fit.

        Any other change of `kernel` undoes the fit, which was made for the old one.
        """
        moves = {inner: params.pop(name) for name in [*params] if (inner := backend_param(name))}
        super().set_params(**params, **{f"kernel__{name}": each for name, each in moves.items()})
        if any(name.partition("__")[0] == "kernel" for name in params):
            self.__dict__ = {k: v for k, v in vars(self).items() if not k.endswith("_")}
        elif moves and "kernel_" in vars(self):
            self.kernel_.set_params(**moves)
        return self

    def _keep(self, X: Array, names: Any) -> None:
        super()._keep(X, names)
        if "kernel_" in vars(self):  # a frozen one is not its own
            self.kernel_._keep(X, names)

    def _source(self) -> Kernel:
        return self.kernel_ if hasattr(self, "kernel_") else self._part("kernel")


def backend_param(name: str) -> str:
    """The name as the innermost kernel has it, if it is its backend or a part of that; or empty."""
    match = re.fullmatch("(?:kernel__)*(backend(?:__.+)?)", name)
    return match[1] if match else ""
