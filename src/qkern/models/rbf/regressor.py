"""Regression by an RBF network whose weights are a matrix product state."""

from dataclasses import KW_ONLY
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq, orth

from qkern._utils.params import Count, NonNegative, parametrized
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, serial_blas
from qkern.kernels.base import Kernel
from qkern.kernels.nystroem import inverse_root
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Monitor
from qkern.models.mixins import Regressor
from qkern.models.rbf.hidden_layer import LeastSquaresNetwork
from qkern.models.rbf.tensor import contract, decompose, environment, n_bits
from qkern.models.ridge.landmarks import LandmarkRidge
from qkern.models.ridge.least_squares import LeastSquares

_START_RIDGES = np.array([1e-4, 2e-3, 5e-2])


class _State(NamedTuple):
    cores: list[Array]
    slots: Array
    bias: Array
    loss: float


@parametrized
class QuantumRBFRegressor(Regressor, LeastSquaresNetwork):
    """w·f(x) + b, where w is the amplitudes of a matrix product state on ⌈log₂ centres⌉ qubits.

    The paper's product state, of bond 1, is too stiff for regression. The cores are trained by
    alternating least squares on the loss of `RBFNetworkRegressor`, whose parameters these share.

    Parameters
    ----------
    bond_dimension : the largest bond. The state has at most 2·bond²·qubits parameters.
    max_iter, tol : training ends after so many sweeps, or once one lowers the loss by under `tol`
        of it (or of a hundredth of the target's variance).

    Attributes
    ----------
    cores_ : for each qubit, an array of shape (left bond, 2, right bond).
    centers_, coef_, intercept_ : the centres in the order of their slots, w, and b.
    n_iter_, loss_curve_ : the sweeps, and the loss for each row after each.
    """

    _: KW_ONLY
    bond_dimension: Count = 4
    max_iter: Count = 50
    tol: NonNegative = 1e-2

    def _fit(self, data: TrainingData, given: list[Kernel], matrices: LandmarkRidge) -> None:
        self._tune(given, matrices)
        rows, gram = matrices.least_squares(self.kernel_), matrices.gram(self.kernel_).measured
        whitening, total = matrices.whitening(self.kernel_), data.weights.sum()
        rows.triangle[:, -1] /= (unit := data.spread)  # squares of the raw targets could overflow

        def start(ridge: float) -> _State:
            free = rows.solve(ridge, whitening)[0][:, 0]
            return self._sweep(*_compressed(free, self.bond_dimension), rows, gram)

        # Under a slight ridge, free weights are large and cancel, and compress badly.
        ridges = [r for r in total / len(data) * _START_RIDGES if r > 3 * self.ridge_]
        state = min(parallel_map(start, [self.ridge_, *ridges]), key=lambda state: state.loss)
        monitor = Monitor(self.max_iter, self.tol)
        with serial_blas(), progress("Sweeps", self.max_iter) as advance:
            while not monitor.should_stop(state.loss / total, state.bias):
                state = self._sweep(state.cores, state.slots, rows, gram)
                advance()
        self.cores_, self.intercept_ = [unit * state.cores[0], *state.cores[1:]], unit * state.bias
        self.centers_ = self.centers_[np.argsort(state.slots)]
        self.coef_ = contract(self.cores_)[0, : len(self.centers_)]
        self.loss_curve_ = [float(loss) * unit * unit for loss in monitor.losses]
        self.n_iter_ = len(self.loss_curve_)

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
