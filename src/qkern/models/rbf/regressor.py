"""Regression by an RBF network whose weights are a matrix product state."""

from dataclasses import KW_ONLY
from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq, orth

from qkern._utils.params import Count, NonNegative, parametrized
from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map, serial_blas
from qkern.kernels.nystroem import inverse_root
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Monitor
from qkern.models.mixins import Regressor
from qkern.models.rbf.hidden_layer import LeastSquaresNetwork
from qkern.models.rbf.tensor import contract, decompose, environment, n_bits
from qkern.models.ridge.landmarks import LandmarkRidge
from qkern.models.ridge.least_squares import LeastSquares
from qkern.models.ridge.penalties import Ridge

_START_RIDGES = np.array([1e-4, 2e-3, 5e-2])
"""Larger ridges, whose free weights are tried as starts, for rows of weight 1. Not tuned."""
_DISTINCT_RIDGE = 3
"""Not tuned. A ridge within this factor of the model's own would give nearly the same start."""
# A singular value under this share of the largest is rounding error, and counts as 0.
_SPAN_CUTOFF = 1e-10
_CORE_CUTOFF = 1e-12


class _SweptState(NamedTuple):
    """A matrix product state after a sweep, with the bias and the loss that go with it."""

    cores: list[Array]
    slots: Array
    """For each centre, the position of its weight among the state's amplitudes."""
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
    max_iter, tol : training ends after `max_iter` sweeps, or if one lowers the loss by under `tol`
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

    def _fit_weights(self, data: TrainingData, problem: LandmarkRidge) -> None:
        squares = problem.least_squares(self.kernel_)
        gram = problem.gram(self.kernel_).measured
        unit = data.spread
        squares.triangle[:, -1] /= unit  # squares of the raw targets could overflow
        total_weight = data.weights.sum()
        whitening = problem.whitening(self.kernel_)
        state = self._best_start(squares, gram, whitening, mean_weight=total_weight / len(data))
        monitor = Monitor(self.max_iter, self.tol)
        with serial_blas(), progress("Sweeps", self.max_iter) as advance:
            while not monitor.should_stop(state.loss / total_weight, state.bias):
                state = self._sweep(state.cores, state.slots, squares, gram)
                advance()
        self.cores_ = [unit * state.cores[0], *state.cores[1:]]
        self.intercept_ = unit * state.bias
        self.centers_ = self.centers_[np.argsort(state.slots)]
        self.coef_ = contract(self.cores_)[0, : len(self.centers_)]
        self.loss_curve_ = [float(loss) * unit * unit for loss in monitor.losses]
        self.n_iter_ = len(self.loss_curve_)

    def _best_start(
        self, squares: LeastSquares, gram: Array, whitening: Array, mean_weight: float
    ) -> _SweptState:
        """The best of a few states, each compressed from free weights and swept once.

        Under a slight ridge, free weights are large and cancel, and compress badly. So those of
        larger ridges are tried too.
        """

        def start_from(ridge: Ridge) -> _SweptState:
            free_weights, _ = squares.solve(ridge, whitening)
            cores, slots = _compressed(free_weights[:, 0], self.bond_dimension)
            return self._sweep(cores, slots, squares, gram)

        ridges = mean_weight * _START_RIDGES
        larger_ridges = ridges[ridges > _DISTINCT_RIDGE * self.ridge_]
        states = parallel_map(start_from, [self.ridge_, *larger_ridges])
        return min(states, key=lambda state: state.loss)

    def _sweep(
        self, cores: list[Array], slots: Array, squares: LeastSquares, gram: Array
    ) -> _SweptState:
        """Give each core in turn its best values, in place, while the others stand still."""
        for site in range(len(cores)):
            # The weights are linear in this core, so it is a ridge fit within that map's span.
            to_weights = environment(cores, site)[slots]
            span = orth(to_weights, rcond=_SPAN_CUTOFF)
            weights, bias = squares.solve(self.ridge_, span @ inverse_root(span.T @ gram @ span))
            core = lstsq(to_weights, weights, cond=_CORE_CUTOFF, check_finite=False)[0]
            cores[site] = core.reshape(cores[site].shape)
        penalty = self.ridge_ * (weights.T @ gram @ weights).item()
        return _SweptState(cores, slots, bias, loss=squares.squared_error(weights) + penalty)


def _compressed(weights: Array, bond: int) -> tuple[list[Array], Array]:
    """The cores of a state that approximates these weights, and the slot of each weight in it.

    The weights are sorted, as they then vary smoothly with the slot, and small bonds hold them.
    """
    order = np.argsort(weights, kind="stable")
    n_slots = 2 ** max(1, n_bits(len(weights)))
    amplitudes = np.pad(weights[order], (0, n_slots - len(weights)), "edge")
    return decompose(amplitudes, bond), np.argsort(order)
