"""The SVM's solutions along rising values of C, for cross-validation.

Tuning takes hundreds of small fits. Through scikit-learn each pays a millisecond of checks, holds
the GIL for it and starts cold. Here each C starts from the last one's solution.
"""

from typing import NamedTuple

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array

TOLERANCE = 1e-3
"""The violation of the optimality conditions at which a solve ends: libsvm's default."""
_LEAST_CURVATURE = 1e-12
"""What stands in for a curvature that is not positive, as libsvm's τ does."""
_MOST_STEPS_PER_ROW = 300
"""Not tuned: it only keeps a hopeless C from holding up the search."""
_INDEX_MASK = (1 << 20) - 1
"""The low bits of a `_key`, which hold a row's number. A matrix of 2²⁰ rows would take 8 TB."""


class DualProblem(NamedTuple):
    """One SVM on some rows of a Gram matrix. The last three fields are those of `solve_path`."""

    rows: Array
    targets: Array
    lower: Array
    upper: Array


def predict_path(
    gram: Array, test: Array, problem: DualProblem, epsilon: float, Cs: Array
) -> Array:
    """For each C, the outputs of the problem's solution for the rows numbered `test`."""
    train, targets, lower, upper = problem
    train_gram = _submatrix(gram, train, train)
    coefficients, biases = solve_path(train_gram, targets, lower, upper, epsilon, Cs)
    del train_gram  # before the next block is cut
    return coefficients @ _submatrix(gram, test, train).T + biases[:, None]


@compiled
def _submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    """`matrix[np.ix_(rows, columns)]`, without holding the GIL."""
    out = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = matrix[rows[i], columns[j]]
    return out


@compiled
def solve_path(
    gram: Array, targets: Array, lower: Array, upper: Array, epsilon: float, Cs: Array
) -> tuple[Array, Array]:
    """For each C, minimise ½c'Kc − targets·c + ε‖c‖₁ with Σc = 0 and C·lower ≤ c ≤ C·upper.

    A classifier has targets ±1, ε = 0 and one bound at 0. Returns c, of shape (Cs, rows), and the
    biases. The method is sequential minimal optimisation with a second-order choice of pairs:
    each step raises one coefficient c_i, and lowers another, c_j, by as much.
    """
    n = len(targets)
    coefficients = np.zeros((len(Cs), n))
    biases = np.zeros(len(Cs))
    c = np.zeros(n)
    residual = targets.copy()  # targets − Kc
    diagonal = np.empty(n)
    # Added to a residual, these give the gain of raising a coefficient and the cost of lowering it.
    rise, fall = np.empty(n), np.empty(n)
    for index, C in enumerate(Cs):
        _warm_start(c, residual, targets, lower, upper, Cs[max(index - 1, 0)], C)
        for k in range(n):
            diagonal[k] = gram[k, k]
            rise[k], fall[k] = _offsets(c[k], C * lower[k], C * upper[k], epsilon)
        for _ in range(_MOST_STEPS_PER_ROW * n):
            i = _best_to_raise(residual, rise)
            gain = residual[i] + rise[i]
            row_i = gram[i]
            j, is_optimal = _best_to_lower(residual, fall, gain, diagonal[i], diagonal, row_i)
            if is_optimal:
                break
            # The ε term has a kink at 0, so a step ends there too.
            ceiling = 0.0 if c[i] < 0 else C * upper[i]
            floor = 0.0 if c[j] > 0 else C * lower[j]
            curvature = max(diagonal[i] + diagonal[j] - 2 * row_i[j], _LEAST_CURVATURE)
            step = min((gain - residual[j] - fall[j]) / curvature, ceiling - c[i], c[j] - floor)
            # A coefficient that reaches its bound must equal it, whatever the rounding.
            c[i] = ceiling if step == ceiling - c[i] else c[i] + step
            c[j] = floor if step == c[j] - floor else c[j] - step
            for k in (i, j):
                rise[k], fall[k] = _offsets(c[k], C * lower[k], C * upper[k], epsilon)
            row_j = gram[j]
            for k in range(n):
                residual[k] -= step * (row_i[k] - row_j[k])
        # The optimality conditions put the bias between the highest gain and the least cost.
        highest_gain, least_cost = -np.inf, np.inf
        for k in range(n):
            coefficients[index, k] = c[k]
            highest_gain = max(highest_gain, residual[k] + rise[k])
            least_cost = min(least_cost, residual[k] + fall[k])
        biases[index] = (highest_gain + least_cost) / 2
    return coefficients, biases


@inlined
def _warm_start(
    c: Array, residual: Array, targets: Array, lower: Array, upper: Array, last_C: float, C: float
) -> None:
    """Turn the solution for `last_C` into a start for C, in place.

    Coefficients at their bounds tend to follow them, so all are scaled up. If none is at a bound,
    the solution is still right.
    """
    is_any_bounded = False
    for k in range(len(c)):
        is_any_bounded |= c[k] != 0 and (c[k] == last_C * upper[k] or c[k] == last_C * lower[k])
    if is_any_bounded:
        for k in range(len(c)):
            c[k] = min(max(c[k] / last_C * C, C * lower[k]), C * upper[k])
            residual[k] = targets[k] - (targets[k] - residual[k]) / last_C * C


@inlined
def _best_to_raise(residual: Array, rise: Array) -> int:
    """The row whose coefficient gains the most by rising."""
    best = np.iinfo(np.int64).min
    for k in range(len(residual)):
        best = max(best, _key(residual[k] + rise[k], k))
    return best & _INDEX_MASK


@inlined
def _best_to_lower(
    residual: Array, fall: Array, gain: float, diagonal_i: float, diagonal: Array, row_i: Array
) -> tuple[int, bool]:
    """The partner with which row i lowers the objective most, and whether none is worth a step.

    `gain` is that of raising c_i. A step with row k gains gap²/curvature, to second order.
    """
    best = widest_gap = 0
    for k in range(len(residual)):
        gap = max(gain - residual[k] - fall[k], 0.0)
        curvature = max(diagonal_i + diagonal[k] - 2 * row_i[k], _LEAST_CURVATURE)
        best = max(best, _key(gap * gap / curvature, k))
        widest_gap = max(widest_gap, _key(gap, k))
    return best & _INDEX_MASK, widest_gap < _key(TOLERANCE, 0)


@inlined
def _offsets(c: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    """A coefficient's `rise` and `fall`: minus the slopes of ε·|c|, or infinite at a bound."""
    rise = epsilon if c < 0 else -epsilon
    fall = -epsilon if c > 0 else epsilon
    if c >= upper:
        rise = -np.inf
    if c <= lower:
        fall = np.inf
    return rise, fall


@inlined
def _key(value: float, index: int) -> int:
    """An integer that sorts as the value does and ends in the index: an argmax that vectorises."""
    bits = np.float64(value).view(np.int64)
    ordered = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)  # negative floats sort backwards
    return (ordered & ~_INDEX_MASK) | index  # type: ignore[return-value]
