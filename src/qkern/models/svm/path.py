"""The SVM's solutions along rising values of C, for cross-validation.

Tuning takes hundreds of small fits. Through scikit-learn each pays a millisecond of checks, holds
the GIL for it and starts cold. Here each C starts from the last one's solution.
"""

from typing import Any

import numpy as np

from qkern._utils.jit import compiled, inlined
from qkern._utils.rows import Array

TOLERANCE = 1e-3
_MOST_STEPS_PER_ROW = 300
_INDEX_BITS = (1 << 20) - 1


def predict_path(gram: Array, test: Array, train: Array, *problem: Any) -> Array:
    """For each C, the outputs for the test rows of `solve_path` on the training rows."""
    coefficients, biases = solve_path(_submatrix(gram, train, train), *problem)
    return coefficients @ _submatrix(gram, test, train).T + biases[:, None]


@compiled
def _submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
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
    biases. The method is sequential minimal optimisation with a second-order choice of pairs.
    """
    n = len(targets)
    coefficients, biases = np.zeros((len(Cs), n)), np.zeros(len(Cs))
    c, residual, diagonal = np.zeros(n), targets.copy(), np.empty(n)
    # Added to a residual, these give the gain of raising a coefficient and the cost of lowering it.
    rise, fall = np.empty(n), np.empty(n)
    for index, C in enumerate(Cs):
        # Coefficients at their bounds tend to follow them. If there are none, c is still right.
        last, bounded = Cs[max(index - 1, 0)], False
        for k in range(n):
            bounded |= c[k] != 0 and (c[k] == last * upper[k] or c[k] == last * lower[k])
        for k in range(n):
            if bounded:
                c[k] = min(max(c[k] / last * C, C * lower[k]), C * upper[k])
                residual[k] = targets[k] - (targets[k] - residual[k]) / last * C
            diagonal[k] = gram[k, k]
            rise[k], fall[k] = _offsets(c[k], C * lower[k], C * upper[k], epsilon)
        for _ in range(_MOST_STEPS_PER_ROW * n):
            best = np.iinfo(np.int64).min
            for k in range(n):
                best = max(best, _key(residual[k] + rise[k], k))
            i = best & _INDEX_BITS
            top, row = residual[i] + rise[i], gram[i]
            best = widest = 0
            for k in range(n):
                gap = max(top - residual[k] - fall[k], 0.0)
                curvature = max(diagonal[i] + diagonal[k] - 2 * row[k], 1e-12)
                best, widest = max(best, _key(gap * gap / curvature, k)), max(widest, _key(gap, k))
            j = best & _INDEX_BITS
            if widest < _key(TOLERANCE, 0):
                break
            # The ε term has a kink at 0, so a step ends there too.
            ceiling = 0.0 if c[i] < 0 else C * upper[i]
            floor = 0.0 if c[j] > 0 else C * lower[j]
            curvature = max(diagonal[i] + diagonal[j] - 2 * row[j], 1e-12)
            step = min((top - residual[j] - fall[j]) / curvature, ceiling - c[i], c[j] - floor)
            c[i] = ceiling if step == ceiling - c[i] else c[i] + step
            c[j] = floor if step == c[j] - floor else c[j] - step
            for k in (i, j):
                rise[k], fall[k] = _offsets(c[k], C * lower[k], C * upper[k], epsilon)
            other = gram[j]
            for k in range(n):
                residual[k] -= step * (row[k] - other[k])
        highest, least = -np.inf, np.inf
        for k in range(n):
            coefficients[index, k] = c[k]
            highest, least = max(highest, residual[k] + rise[k]), min(least, residual[k] + fall[k])
        biases[index] = (highest + least) / 2
    return coefficients, biases


@inlined
def _offsets(c: float, lower: float, upper: float, epsilon: float) -> tuple[float, float]:
    rise = -np.inf if c >= upper else epsilon if c < 0 else -epsilon
    fall = np.inf if c <= lower else -epsilon if c > 0 else epsilon
    return rise, fall


@inlined
def _key(value: float, index: int) -> Any:
    """An integer that sorts as the value does and ends in the index: an argmax that vectorises."""
    bits = np.float64(value).view(np.int64)
    ordered = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    return (ordered & ~_INDEX_BITS) | index
