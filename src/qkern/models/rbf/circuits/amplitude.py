"""Maximum-likelihood amplitude estimation of <Z> on qubit 0.

If a circuit gives <Z> = cos φ, then after k Grover steps it gives cos((2k + 1)φ). The most likely
φ for all k together has an error that falls as one over the runs of the circuit, not its root.
"""

from collections.abc import Sequence

import numpy as np

from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.jobs import Estimate
from qkern.circuits.circuit import gates
from qkern.models.rbf.circuits.steps import Steps, controlled_not, inverse, size


def grover_powers(rounds: int) -> list[int]:
    """0, and then 1, 2, 4 and so on."""
    return [0, *(2**k for k in range(rounds))]


def amplified(steps: Steps, power: int) -> Steps:
    """The circuit A, and then (A·S₀·A†·Z)^power. The reflection S₀ takes one more qubit."""
    if not power:
        return steps
    return (
        steps + [gates("z", [0]), *inverse(steps), *_reflection(size(steps).qubits), *steps] * power
    )


def _reflection(n: int) -> Steps:
    """Flip the sign of |0…0> on n qubits. Each half lends its qubits to the other's gate."""
    low, high = range((n + 1) // 2), range((n + 1) // 2, n)
    flips, turn = gates("x", range(n)), gates("h", [n - 1])
    mark = controlled_not(low, n, high)
    return [flips, *mark, turn, *controlled_not([*high[:-1], n], n - 1, low), turn, *mark, flips]


def most_likely(means: Array, powers: Sequence[int], shots: int | None) -> Estimate:
    """cos φ for each row of `means`, which holds the measured <Z> after each of the powers."""
    multiples = 2 * np.array(powers) + 1
    zeros = np.clip((1 + means) / 2, 0, 1)
    frequencies = np.hstack([zeros, 1 - zeros])

    def log_chances(angles: Array) -> Array:
        halves = angles[..., None] * multiples / 2
        return np.log(np.concatenate([np.cos(halves), np.sin(halves)], axis=-1) ** 2 + 1e-300)

    grid, spacing = np.linspace(0, np.pi, 32 * multiples.max() + 1, retstep=True)
    table = log_chances(grid).T
    pieces = spans(len(means), 2**21 // len(grid))
    angles = np.concatenate([grid[(frequencies[rows] @ table).argmax(axis=1)] for rows in pieces])
    for zoom in range(12):
        nearby = angles[:, None] + np.linspace(-1, 1, 9) * spacing / 4**zoom
        best = np.einsum("rgo,ro->rg", log_chances(nearby), frequencies).argmax(axis=1)
        angles = nearby[np.arange(len(angles)), best]
    return Estimate(np.cos(angles), np.square(np.sin(angles) * resolution(powers, shots)))


def resolution(powers: Sequence[int], shots: int | None) -> float:
    """The standard error of φ, from its Fisher information."""
    return (shots * sum((2 * power + 1) ** 2 for power in powers)) ** -0.5 if shots else 0.0
