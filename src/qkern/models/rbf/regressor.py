"""Regression by an RBF network whose weights are a matrix product state."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import lstsq, orth

from qkern._utils.params import COUNT, NON_NEGATIVE
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, serial_blas
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.models.base import training_rows
from qkern.models.least_squares import LeastSquares
from qkern.models.rbf.network import NetworkRegression
from qkern.models.rbf.tensor import contract, decompose, environment, n_bits

_START_RIDGES = (1e-4, 2e-3, 5e-2)


class _State(NamedTuple):
    cores: list[Array]
    slots: Array
    bias: Array
    loss: float


class QuantumRBFRegressor(NetworkRegression):
    """w·f(x) + b, where w is the amplitudes of a matrix product state on ⌈log₂ centres⌉ qubits.

    The paper's product state, of bond 1, is too stiff for regression. The cores are trained by
    alternating least squares on the loss of `RBFNetworkRegressor`, whose parameters these share.

    Parameters
    ----------
    bond_dimension : the largest bond. The state has at most 2·bond²·qubits parameters.
    max_iter, tol : training ends after so many sweeps, or once one lowers the loss by under `tol`
        of it.

    Attributes
    ----------
    cores_ : for each qubit, an array of shape (left bond, 2, right bond).
    centers_, coef_, intercept_ : the centres in the order of their slots, w, and b.
    n_iter_, loss_curve_ : the sweeps, and the loss for each row after each.
    """

    _parameter_constraints = NetworkRegression._parameter_constraints | {
        "bond_dimension": [COUNT],
        "max_iter": [COUNT],
        "tol": [NON_NEGATIVE],
    }

    def __init__(
        self,
        sigma: Any = "auto",
        *,
        kernel: Kernel | None = None,
        bond_dimension: int = 4,
        centers: Any = "auto",
        n_centers: Any = "auto",
        ridge: Any = "auto",
        max_iter: int = 50,
        tol: float = 1e-2,
        random_state: Any = None,
    ) -> None:
        self.sigma = sigma
        self.kernel = kernel
        self.bond_dimension = bond_dimension
        self.centers = centers
        self.n_centers = n_centers
        self.ridge = ridge
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows X, of shape (rows, columns), and their targets y."""
        with self._session(X, y):
            X, y = training_rows(self, X, y)
            self._choose_hidden_layer(X, y)
            rows, gram = self._least_squares(X, y), self.kernel_(self.centers_)
        whitening = inverse_root(gram)

        def start(ridge: float) -> _State:
            free = rows.solve(ridge, whitening)[0][:, 0]
            return self._sweep(*_compressed(free, self.bond_dimension), rows, gram)

        # Under a slight ridge, free weights are large and cancel, and compress badly.
        ridges = [ridge for ridge in _START_RIDGES if ridge > 3 * self.ridge_]
        state = min(parallel_map(start, [self.ridge_, *ridges]), key=lambda state: state.loss)
        losses = [state.loss]
        with serial_blas():
            for _ in track(range(self.max_iter - 1), "Sweeps"):
                state = self._sweep(state.cores, state.slots, rows, gram)
                losses.append(state.loss)
                if abs(losses[-2] - losses[-1]) < self.tol * losses[-2]:
                    break
        self.cores_, self.intercept_ = state.cores, state.bias
        self.centers_ = self.centers_[np.argsort(state.slots)]
        self.coef_ = contract(state.cores)[0, : len(self.centers_)]
        self.n_iter_, self.loss_curve_ = len(losses), [loss / len(X) for loss in losses]
        return self

    def _sweep(self, cores: list[Array], slots: Array, rows: LeastSquares, gram: Array) -> _State:
        """Give each core in turn its best values, in place, while the others stand still."""
        for site in range(len(cores)):
            to_weights = environment(cores, site)[slots]
            span = orth(to_weights, rcond=1e-10)
            weights, bias = rows.solve(self.ridge_, span @ inverse_root(span.T @ gram @ span))
            core = lstsq(to_weights, weights, cond=1e-12, check_finite=False)[0]
            cores[site] = core.reshape(cores[site].shape)
        penalty = self.ridge_ * (weights.T @ gram @ weights).item()
        return _State(cores, slots, bias, rows.squared_error(weights) + penalty)


def _compressed(weights: Array, bond: int) -> tuple[list[Array], Array]:
    """Cores and slots. Sorted weights vary smoothly with the slot, so small bonds hold them."""
    order = np.argsort(weights, kind="stable")
    padding = 2 ** max(1, n_bits(len(weights))) - len(weights)
    return decompose(np.pad(weights[order], (0, padding), "edge"), bond), np.argsort(order)
