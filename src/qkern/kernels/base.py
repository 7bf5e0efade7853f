"""What every kernel shares."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import KW_ONLY
from pathlib import Path
from typing import NamedTuple, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from qkern._utils.columns import column_names, require_same_columns
from qkern._utils.memory import rows_at_once
from qkern._utils.params import parametrized
from qkern._utils.parts import named_parts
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

_DIAGONAL_BLOCK_ROWS = 32
"""`diag` computes square blocks of this side. Not tuned: smaller blocks take more jobs, and larger
ones waste more entries off the diagonal."""
FEW_ROWS = 16
"""The most rows that a prepared kernel takes in one call. Not tuned: a job's setup matters less as
rows grow, and the memory for this many is always held in reserve."""

RowFunction = Callable[[Array], Array]
ColumnNames = Sequence[str] | Array | None


class Differentiable(NamedTuple):
    """A Gram matrix as a function of `inputs`: scaled rows, or the angles of their circuits."""

    inputs: Array
    job: Callable[[], Job[Differentiated]]
    """Gives the matrix, and its pullback to the inputs of each pair's first row."""


class Kernel(Covariance):
    """A similarity of rows. A new kernel writes `evaluate` or, to run circuits, `make_job`."""

    scaling: Scaling | None = None

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if cls.evaluate is not Kernel.evaluate and cls.make_job is not Kernel.make_job:
            raise TypeError(
                f"{cls.__name__} has a make_job, so its evaluate would never be called. Extend "
                "Kernel itself, and call the other kernel in evaluate."
            )

    @property
    def exact(self) -> bool:
        """Whether values are free of shots and noise."""
        return True

    @property
    def supervised(self) -> bool:
        """Whether its fit may read the target. Any kernel with a fit of its own is taken to."""
        has_own_fit = type(self).fit is not Kernel.fit
        has_own_fit_job = type(self).fit_job is not Kernel.fit_job
        return has_own_fit or has_own_fit_job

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

    def job(self, X: ArrayLike, Y: ArrayLike | None = None) -> MatrixJob:
        """The work of `self(X, Y)`, with `plan()` and `run()`."""
        return self.make_job(*self._rows(X, Y))

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from training rows. Most kernels only note the columns, and need no fit."""
        with self._fitting(X):
            return self

    def fit_job(self, data: TrainingData) -> Job[Self]:
        """The work of `fit`, as a model asks for it. Override it to use the task or the weights."""
        return CompositeJob(lambda: self.fit(data.X, data.labels))

    def diag(self, X: ArrayLike) -> Array:
        """The diagonal of `self(X)`, without the rest of the matrix."""
        scaled, _ = self._rows(X, None)
        if self._has_unit_diagonal():
            return np.ones(len(scaled))
        # In small blocks, since a job for each row would be slow, and costly on a device.
        blocks = [scaled[rows] for rows in spans(len(scaled), _DIAGONAL_BLOCK_ROWS)]
        job = in_turn(self.make_job(block, None).then(np.diag) for block in blocks)
        with self.session(job.plan):
            return np.concatenate(job.run())

    def blocks(self, X: ArrayLike, Y: ArrayLike) -> Iterator[tuple[slice, Array]]:
        """Yield `(rows, k(X[rows], Y))` in order, a few megabytes at a time."""
        return self.job(X, Y).blocks()

    def dot(self, X: ArrayLike, Y: ArrayLike, weights: Array) -> Array:
        """k(X, Y) @ weights, without ever holding the matrix."""
        return self.job(X, Y).dot(weights)

    def dot_variance(self, X: ArrayLike, Y: ArrayLike | None, weights: Array) -> Array:
        """The variance that shots give each value of `dot`. Entries are sampled independently."""
        return self.job(X, Y).variances().dot(np.square(weights))

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        """A block of calls that belong together, so a device can check their whole cost first."""
        return nullcontext()

    def to_file(
        self, path: str | os.PathLike[str], X: ArrayLike, Y: ArrayLike | None = None
    ) -> Array:
        """Write the matrix to a .npy file, of any size, and return it memory-mapped.

        The file appears only when it is whole. If the run is killed, the same call resumes it.
        """
        left, right = self._rows(X, Y)
        fingerprint = joblib.hash((self, left, right))
        return on_disk.write(Path(path), fingerprint, self.make_job(left, right))

    def plan(self, X: ArrayLike, Y: ArrayLike | None = None) -> Plan:
        """What `self(X, Y)` would take. Before a `fit`, X stands for the training rows."""
        return self._for_planning(X).job(X, None if Y is X else Y).plan()

    def plan_fit(self, X: ArrayLike) -> Plan:
        """What `fit` would take at most: for most kernels, nothing."""
        return self.fit_job(without_target(as_rows(X))).plan()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _keep(self, X: Array, names: ColumnNames) -> None:
        """Record the columns of the training rows X, at the end of a fit.

        An estimator calls this on its `kernel_`, which never goes through `fit` itself.
        """
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        elif "feature_names_in_" in vars(self):
            del self.feature_names_in_

    def _require_columns(self, names: ColumnNames) -> None:
        """Refuse columns that differ from those of the fit, or that a circuit would mix up."""
        if names is None:
            return
        require_same_columns(list(names), vars(self).get("feature_names_in_"))
        # Only a fit binds by name, or else X and its bare values would give different kernels.
        if bound_by_name(self, names) is not self:
            raise ValueError(OTHER_ORDER)

    @contextmanager
    def _fitting(self, X: ArrayLike) -> Iterator[Array]:
        """The frame around every `fit`, which yields the checked rows.

        Before the work it binds imported circuits to the columns, and after it records them.
        """
        rows = as_rows(X)
        names = column_names(X)
        if not names or not all(isinstance(name, str) for name in names):
            names = None  # as in scikit-learn, only text names a column
        self._bind_circuits(names)
        yield rows
        self._keep(rows, names)

    def _bind_circuits(self, names: ColumnNames) -> None:
        """Replace each part that holds an imported circuit with a copy bound to these columns.

        An estimator keeps its parameters, and has the bound circuits in `kernel_`. A kernel
        computes with its parameters themselves, so they must change.
        """
        own_parts = named_parts(self)
        for name, part in named_parts(for_fit(self, names)).items():
            if part is not own_parts.get(name):
                setattr(self, name, part)

    def _prepared(self, X: Array, Y: Array, cache: dict[str, object]) -> RowFunction | None:
        """A quick function for `self(rows, Y)`, for up to FEW_ROWS checked rows like X.

        The checks, the job and the states of Y are made once, here. So the function holds only
        while the kernel stays as it is. The result is None if the kernel needs a job for each call.
        """
        left, right = self._rows(X, Y)
        if not self.exact:
            return None
        to_job_rows = self._job_rows_function(left)
        if to_job_rows is None:
            return None
        job = self.make_job(left, right).with_features()
        job.cache = cache
        n_columns = job.shape[1]
        if rows_at_once(max(job.row_bytes, 1)) < n_columns + FEW_ROWS:
            return None
        columns = job.prepare_columns(np.asarray(job.Y))

        def values(rows: Array) -> Array:
            out = np.empty((len(rows), n_columns))
            job.pair(job.prepare(to_job_rows(self._scaled(rows))), columns, out)
            return out

        return values

    def _job_rows_function(self, X: Array) -> RowFunction | None:
        """The function from scaled rows like X to the rows that the kernel's job pairs.

        It is None if a job that was made for X would not suit other rows.
        """
        return None

    def _has_unit_diagonal(self) -> bool:
        """Whether k(x, x) is known to be 1, so that `diag` need compute nothing."""
        return False

    def _is_rounded(self) -> bool:
        """Whether it is in single precision, whose errors a small penalty would amplify."""
        return False

    def _for_planning(self, X: ArrayLike) -> "Kernel":
        """A kernel that needs no fit, and whose jobs cost what this one's will after a fit on X."""
        return self

    def _rows(self, X: ArrayLike, Y: ArrayLike | None) -> tuple[Array, Array | None]:
        """X and Y as checked and scaled arrays. The kernel's own parameters are checked too."""
        self._validate_params()
        self._require_columns(column_names(X))
        left = as_rows(X)
        if Y is None:
            return self._scaled(left), None
        self._require_columns(column_names(Y))
        require_same_columns(column_names(X), column_names(Y))  # estimators give training rows as Y
        right = as_rows(Y, "Y")
        if left.shape[1] != right.shape[1]:
            raise ValueError(
                f"X has {left.shape[1]} columns and Y has {right.shape[1]}; they must be the same."
            )
        return self._scaled(left), self._scaled(right)

    def _scaled(self, rows: Array) -> Array:
        return rows if self.scaling is None else self.scaling(rows)


def without_target(X: Array) -> TrainingData:
    """Training data with a target of zeros, for a fit or a plan that looks only at the rows."""
    return TrainingData.of(X, np.zeros(len(X)), REGRESSION)


class FormulaJob(MatrixJob):
    """The matrix of a classical formula, which is called on one tile of rows at a time."""

    # A tile of this side takes 8 MB, and a formula may hold several arrays of that size.
    longest_side = 1024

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
        values = self.formula(_read_only(left), _read_only(right))
        if np.shape(values) != out.shape or not np.isfinite(values).all():
            raise ValueError(
                f"evaluate must give a finite value for each of the {out.shape} pairs of rows; "
                f"got shape {np.shape(values)}, with {np.sum(~np.isfinite(values))} not finite."
            )
        out[:] = values


def _read_only(rows: Array) -> Array:
    """A view that a user's formula cannot change, as the rows may be a model's own."""
    return np.broadcast_to(rows, rows.shape)


@parametrized
class QuantumKernel(Kernel, TakesBareCircuit):
    """A kernel of the states that a feature map prepares on a backend."""

    feature_map: FeatureMap | None = None
    _: KW_ONLY
    backend: Backend | None = None
    scaling: Scaling | None = None

    _default_parts = {"feature_map": ZZFeatureMap, "backend": Simulator}

    @property
    def exact(self) -> bool:
        """Whether values are free of shots and noise."""
        return self._part("backend").exact

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        return self._part("backend").session(plan)

    def _keep(self, X: Array, names: ColumnNames) -> None:
        """Also pin a PennyLane function's circuit, so that a later edit of it changes nothing."""
        super()._keep(X, names)
        if isinstance(self.feature_map, PennyLaneFeatureMap):
            scaled, _ = self._rows(X, None)
            self.feature_map = self.feature_map.pinned(scaled)

    def _is_rounded(self) -> bool:
        return isinstance(self.backend, Simulator) and self.backend.precision == "single"

    def _job_rows_function(self, X: Array) -> RowFunction | None:
        map_looks_at_rows = type(self._part("feature_map")).for_rows is not FeatureMap.for_rows
        return None if map_looks_at_rows else np.asarray

    def _encoder(self, X: Array, Y: Array | None = None) -> Encode:
        """The function from rows to their circuits, with the map sized to hold both X and Y."""
        tables = [X] if Y is None else [X, Y]
        return self._part("feature_map").for_rows(*tables).checked_encode

    def _differentiable_in_angles(
        self, X: Array, make_job: Callable[[Backend, Circuit], Job[Differentiated]]
    ) -> Differentiable | None:
        """The Gram matrix of X as a function of its circuits' angles, by the job of `make_job`."""
        scaled, _ = self._rows(X, None)
        feature_map = self._part("feature_map").for_rows(scaled)
        if feature_map.for_rows(scaled) is not feature_map:
            return None  # a circuit that is sized by the rows would change with the bandwidths
        circuit = expand_preparations(feature_map.checked_encode(scaled))
        return Differentiable(circuit.angles, lambda: make_job(self._part("backend"), circuit))


class WrappingKernel(Kernel):
    """A kernel that is built on another: `kernel`, of which `fit` leaves a copy in `kernel_`."""

    kernel_: Kernel

    @property
    def exact(self) -> bool:
        """Whether values are free of shots and noise."""
        return self._inner().exact

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        return self._inner().session(plan)

    def set_params(self, **params: object) -> Self:
        """`backend` means the inner kernel's backend, and a new one keeps the fit.

        Any other change of `kernel` undoes the fit, which was made for the old one.
        """
        backend_params, other_params = {}, {}
        for name, value in params.items():
            if inner_name := backend_param(name):
                backend_params[inner_name] = value
            else:
                other_params[name] = value
        nested_params = {f"kernel__{name}": value for name, value in backend_params.items()}
        super().set_params(**other_params, **nested_params)

        if any(name.partition("__")[0] == "kernel" for name in other_params):
            self._forget_fit()
        elif backend_params and self._has_fitted_copy():
            self.kernel_.set_params(**backend_params)
        return self

    def _keep(self, X: Array, names: ColumnNames) -> None:
        super()._keep(X, names)
        if self._has_fitted_copy():
            self.kernel_._keep(X, names)

    def _is_rounded(self) -> bool:
        return self._inner()._is_rounded()

    def _inner(self) -> Kernel:
        """The kernel that the values come from: the fitted copy, or before a fit the given one."""
        return self.kernel_ if self._has_fitted_copy() else self._part("kernel")

    def _has_fitted_copy(self) -> bool:
        """Whether a fit has left a `kernel_`. A `FrozenKernel` never makes one of its own."""
        return "kernel_" in vars(self)


def backend_param(name: str) -> str:
    """A parameter's name in the innermost kernel, if it sets that kernel's backend, or else "".

    For example, "kernel__kernel__backend__shots" gives "backend__shots".
    """
    match = re.fullmatch("(?:kernel__)*(backend(?:__.+)?)", name)
    return match[1] if match else ""
