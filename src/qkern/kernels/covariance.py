"""What scikit-learn asks of a Gaussian process's kernel.

Its other kernel methods pass whole matrices to such a kernel, and single pairs to any other.
"""

from inspect import signature
from pickle import PicklingError
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakValueDictionary

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels

from qkern._utils.params import Configurable
from qkern._utils.rows import Array
from qkern.backends.matrix import MatrixJob

_TRANSIENT = ("_in_process", "_kept", "_kept_for", "_kept_by_clones", "_is_optimised", "_keeper")
"""The attributes that last only while a Gaussian process is fitted. No copy or file has them."""


class Covariance(Configurable, kernels.Kernel):
    """A covariance function with no hyperparameter for the process to optimise.

    A Gaussian process clones its kernel and sets its `theta`. It then asks for the training matrix
    at each step, and for each class. So from that setting until the first prediction, a kernel
    keeps that matrix and lends it to its clones. No other kernel keeps one.

    From scikit-learn 1.10 each step takes a new clone of the kernel whose `theta` the process has
    read. That kernel is then the clones' `_keeper`, and holds the matrix for them.
    """

    # As for any estimator: equal parameters do not make equal fits.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    _in_process = False
    """Whether a Gaussian process has set `theta`, and has not yet predicted."""
    _is_optimised = False
    """Whether a Gaussian process has read `theta`, and so will clone this kernel at each step."""
    _keeper: "Covariance | None" = None
    _kept: Array | None = None
    """The training matrix."""
    _kept_for: tuple[str, str] | None = None
    """The hash of the rows, and the kernel's repr, for which that matrix was computed."""

    if TYPE_CHECKING:  # `Kernel`, the one subclass, defines these

        @property
        def supervised(self) -> bool: ...

        def job(self, X: ArrayLike, Y: ArrayLike | None = None) -> MatrixJob: ...

        def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self: ...

    def __init_subclass__(cls, **options: object) -> None:
        """Let a user's kernel have parameters named `theta` or `bounds`.

        scikit-learn's properties of those names would intercept them, so they are hidden.
        """
        super().__init_subclass__(**options)
        parameters = signature(cls.__init__).parameters
        for name in ("theta", "bounds"):
            if name in parameters and name not in vars(cls):
                setattr(cls, name, None)

    @property
    def hyperparameters(self) -> list[kernels.Hyperparameter]:
        return []

    @property
    def theta(self) -> Array:
        self._is_optimised = True
        return np.zeros(0)

    @theta.setter
    def theta(self, theta: Array) -> None:
        if len(theta):
            raise ValueError(
                f"{type(self).__name__} has no hyperparameters, and theta has {len(theta)}. "
                "Learn its bandwidths with TrainedKernel."
            )
        self._in_process = True

    def clone_with_theta(self, theta: Array) -> Self:
        self.theta = theta
        return self

    def is_stationary(self) -> bool:
        return False

    def __call__(
        self, X: ArrayLike, Y: ArrayLike | None = None, eval_gradient: bool = False
    ) -> Any:
        """The matrix k(X_i, Y_j), of shape (len(X), len(Y)). Y defaults to X.

        `eval_gradient` adds the gradient in `theta`, which is empty.
        """
        if Y is X:  # scikit-learn's way to ask for the symmetric matrix
            Y = None
        job = self._job_after_any_fit(X, Y)
        if not self._in_process:
            matrix = job.run()
        elif Y is None:
            matrix = self._training_matrix(job, X).copy()
        else:  # the process is predicting, so its fit is over
            self._drop_training_matrix()
            matrix = job.run()
        if eval_gradient:
            return matrix, np.empty((*matrix.shape, 0))
        return matrix

    def __sklearn_clone__(self) -> Self:
        return self._sharing_matrices(super().__sklearn_clone__())

    def __getstate__(self) -> dict[str, object]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in _TRANSIENT}

    def _job_after_any_fit(self, X: ArrayLike, Y: ArrayLike | None) -> MatrixJob:
        """`job`. Within a Gaussian process, a kernel that needs only the rows is fitted first."""
        try:
            return self.job(X, Y)
        except NotFittedError as error:
            are_training_rows = self._in_process and Y is None
            if self.supervised or not are_training_rows:
                raise NotFittedError(
                    f"{error} Gaussian processes and searches clone a kernel, which undoes its "
                    "fit: give them FrozenKernel(kernel.fit(X, y))."
                ) from None
            return self.fit(X).job(X)

    def _sharing_matrices(self, new_clone: Self) -> Self:
        """Let a new clone of this kernel find the training matrices that its relatives hold."""
        new_clone._kept_by_clones = self._matrices_of_clones()
        new_clone._keeper = self if self._is_optimised else None
        return new_clone

    def _matrices_of_clones(self) -> WeakValueDictionary[str | None, Array]:
        """The training matrices that any clone still holds, by the hash of kernel and rows."""
        return self.__dict__.setdefault("_kept_by_clones", WeakValueDictionary())

    def _training_matrix(self, job: MatrixJob, X: ArrayLike) -> Array:
        """The result of the job for the rows X, which runs only if no clone has run it."""
        keeper: Covariance = self
        if self._keeper is not None and self._keeper._is_optimised:
            keeper = self._keeper
        # The repr stands for the kernel, whose hash a run may change by its generator or device.
        request = joblib.hash(X), repr(self)
        if keeper._kept is None or keeper._kept_for != request:
            keeper._kept = self._borrowed_or_computed(job, X)
            keeper._kept_for = request
        return keeper._kept

    def _borrowed_or_computed(self, job: MatrixJob, X: ArrayLike) -> Array:
        """The matrix that an equal clone holds for these rows, or else the job's, to lend on."""
        shared = self._matrices_of_clones()
        try:
            key = joblib.hash((self, X))
        except (PicklingError, TypeError, AttributeError):  # it holds a lambda, say
            return job.run()
        matrix = shared.get(key)
        if matrix is None:
            matrix = shared[key] = job.run()
        return matrix

    def _drop_training_matrix(self) -> None:
        self._in_process = False
        self._is_optimised = False
        self._kept = None
