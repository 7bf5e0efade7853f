"""What scikit-learn asks of a Gaussian process's kernel.

Its other kernel methods pass whole matrices to such a kernel, and single pairs to any other.
"""

from inspect import signature
from pickle import PicklingError
from typing import Any, Self
from weakref import WeakValueDictionary

import joblib
import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import kernels

from qkern._utils.params import Configurable
from qkern._utils.rows import Array

_TRANSIENT = ("_in_process", "_kept", "_kept_for", "_kept_by_clones", "_is_optimised", "_keeper")


class Covariance(Configurable, kernels.Kernel):
    """A covariance function with no hyperparameter for the process to optimise.

    A Gaussian process clones its kernel and sets its `theta`. It then asks for the training matrix
    at each step, and for each class. So from that setting until the first prediction, a kernel
    keeps that matrix and lends it to its clones. No other kernel keeps one.

    From scikit-learn 1.10 each step takes a new clone of the kernel whose `theta` the process has
    read. That kernel is then the clones' `_keeper`, and holds the matrix for them.
    """

    # As for any estimator: equal parameters do not make equal fits.
    __eq__, __hash__ = object.__eq__, object.__hash__

    _in_process = False
    _kept: Array | None = None
    _kept_for: tuple[str, str] | None = None
    _is_optimised = False
    _keeper: "Covariance | None" = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # These are natural names for the parameters of a user's kernel, which then keeps them.
        for name in {"theta", "bounds"} & signature(cls.__init__).parameters.keys() - vars(
            cls
        ).keys():
            setattr(cls, name, None)

    @property
    def hyperparameters(self) -> list[Any]:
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

    def __call__(self: Any, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """The matrix k(X_i, Y_j), of shape (len(X), len(Y)). Y defaults to X.

        `eval_gradient` adds the gradient in `theta`, which is empty.
        """
        Y = None if Y is X else Y  # scikit-learn's way to ask for the symmetric matrix
        try:
            job = self.job(X, Y)
        except NotFittedError as error:
            if not self._in_process or self.supervised or Y is not None:
                raise NotFittedError(
                    f"{error} Gaussian processes and searches clone a kernel, which undoes its "
                    "fit: give them FrozenKernel(kernel.fit(X, y))."
                ) from None
            job = self.fit(X).job(X)  # a process asks for its training rows first
        if self._in_process and Y is None:
            matrix = self._training_matrix(job, X).copy()
        else:
            if self._in_process:
                self._in_process, self._is_optimised, self._kept = False, False, None
            matrix = job.run()
        return (matrix, np.empty((*matrix.shape, 0))) if eval_gradient else matrix

    def __sklearn_clone__(self) -> Self:
        return self._sharing_matrices(super().__sklearn_clone__())

    def __getstate__(self) -> dict[str, Any]:
        return {k: value for k, value in super().__getstate__().items() if k not in _TRANSIENT}

    def _sharing_matrices(self, twin: Self) -> Self:
        twin._kept_by_clones = self._matrices_of_clones()
        twin._keeper = self if self._is_optimised else None
        return twin

    def _matrices_of_clones(self) -> WeakValueDictionary[Any, Array]:
        return self.__dict__.setdefault("_kept_by_clones", WeakValueDictionary())

    def _training_matrix(self, job: Any, X: Any) -> Array:
        # A run may change the kernel's hash, by its generator or its device's records.
        asked = joblib.hash(X), repr(self)
        keeper = self._keeper if self._keeper is not None and self._keeper._is_optimised else self
        if keeper._kept is None or asked != keeper._kept_for:
            try:
                known, key = self._matrices_of_clones(), joblib.hash((self, X))
            except (PicklingError, TypeError, AttributeError):  # it holds a lambda, say
                known, key = WeakValueDictionary(), None
            matrix = known.get(key)
            keeper._kept = known[key] = job.run() if matrix is None else matrix
            keeper._kept_for = asked
        return keeper._kept
