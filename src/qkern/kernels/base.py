"""What every kernel shares."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import joblib
import numpy as np

from qkern._utils.params import Configurable
from qkern._utils.rows import Array, as_rows, column_names, require_same_columns
from qkern._utils.threads import parallel_matmul
from qkern.backends import tiling
from qkern.backends.base import Backend, Encode, Pairing
from qkern.backends.plan import Plan
from qkern.backends.simulator import Simulator
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels import on_disk
from qkern.kernels.scaling import Scaling


class Job(NamedTuple):
    """A pairing, and the rows in the form that it prepares. Y is None for X against itself."""

    pairing: Pairing
    X: Array
    Y: Array | None


class Kernel(Configurable, ABC):
    """A similarity of rows. A new kernel writes `_job`, and nothing else."""

    scaling: Scaling | None = None

    @property
    def exact(self) -> bool:
        """Whether values are free of shots and noise."""
        return True

    @abstractmethod
    def _job(self, X: Array, Y: Array | None) -> Job:
        """The work for checked and scaled rows."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from training rows. Most kernels have nothing to learn, and need no fit."""
        return self

    def __call__(self, X: Any, Y: Any = None) -> Array:
        """The matrix k(X_i, Y_j), of shape (len(X), len(Y)). Y defaults to X."""
        return tiling.matrix(*self._job(*self._rows(X, Y)))

    def blocks(self, X: Any, Y: Any) -> Iterator[tuple[slice, Array]]:
        """Yield `(rows, k(X[rows], Y))` in order, a few megabytes at a time."""
        pairing, left, right = self._job(*self._rows(X, Y))
        return tiling.strips(pairing, left, left if right is None else right)

    def dot(self, X: Any, Y: Any, weights: Array) -> Array:
        """k(X, Y) @ weights, without ever holding the matrix."""
        out = np.empty((np.shape(X)[0], *np.shape(weights)[1:]))
        for rows, block in self.blocks(X, Y):
            parallel_matmul(block, weights, out[rows])
        return out

    def dot_variance(self, X: Any, Y: Any, weights: Array) -> Array:
        """The variance that shots give each value of `dot`. Entries are sampled independently."""
        pairing, left, right = self._job(*self._rows(X, Y))
        strips = tiling.strips(_Variances(pairing), left, left if right is None else right)
        return np.concatenate([block @ np.square(weights) for _, block in strips])

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        """A block of calls that belong together, so a device can check their whole cost first."""
        return nullcontext()

    def to_file(self, path: str | os.PathLike[str], X: Any, Y: Any = None) -> Array:
        """Write the matrix to a .npy file, of any size, and return it memory-mapped.

        The file appears only when it is whole. If the run is killed, the same call resumes it.
        """
        left, right = self._rows(X, Y)
        fingerprint = joblib.hash((self, left, right))
        return on_disk.write(Path(path), fingerprint, *self._job(left, right))

    def plan(self, X: Any, Y: Any = None) -> Plan:
        """What `self(X, Y)` would take. Nothing is simulated or submitted."""
        job = self._job(*self._rows(X, Y))
        return replace(job.pairing.plan(), memory_bytes=tiling.peak_bytes(*job))

    def plan_fit(self, X: Any) -> Plan:
        """What `fit` would take: for most kernels, nothing."""
        return Plan("")

    def _rows(self, X: Any, Y: Any) -> tuple[Array, Array | None]:
        self._validate_params()
        scale = self.scaling or (lambda rows: rows)
        left = as_rows(X)
        if Y is None:
            return scale(left), None
        require_same_columns(column_names(Y), column_names(X))
        right = as_rows(Y, "Y")
        if left.shape[1] != right.shape[1]:
            raise ValueError(
                f"X has {left.shape[1]} columns and Y has {right.shape[1]}; they must be the same."
            )
        return scale(left), scale(right)


class QuantumKernel(Kernel):
    """A kernel of the states that a feature map prepares on a backend."""

    feature_map: FeatureMap | None
    backend: Backend | None

    _default_parts = {"feature_map": ZZFeatureMap, "backend": Simulator}
    _parameter_constraints = {
        "feature_map": [FeatureMap, None],
        "backend": [Backend, None],
        "scaling": [Scaling, None],
    }

    @property
    def exact(self) -> bool:
        return self._part("backend").exact

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        return self._part("backend").session(plan)

    def _encoder(self, X: Array, Y: Array | None) -> Encode:
        return self._part("feature_map").for_rows(*([X] if Y is None else [X, Y])).checked_encode


class WrappingKernel(Kernel):
    """A kernel that is built on another: `kernel`, of which `fit` leaves a copy in `kernel_`."""

    kernel_: Kernel

    @property
    def exact(self) -> bool:
        return self._current().exact

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        return self._current().session(plan)

    def _current(self) -> Kernel:
        return self.kernel_ if hasattr(self, "kernel_") else self._part("kernel")


class _Variances(Pairing):
    """A pairing's variances in place of its values."""

    def __init__(self, values: Pairing) -> None:
        self.values = values
        self.row_bytes, self.scratch_bytes = values.row_bytes, values.scratch_bytes
        self.distributable = values.distributable

    def plan(self) -> Plan:
        return self.values.plan()

    def prepare(self, rows: Array) -> Any:
        return self.values.prepare(rows)

    def pair(self, left: Any, right: Any, out: Array) -> None:
        self.values.variances(left, right, out)
