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

_GRID_STEPS = 32
"""The number of steps that the first search takes in each half period of the fastest cosine, so
that it cannot miss the highest peak of the likelihood."""
_ZOOMS = 12
"""Each zoom makes the grid 4 times finer. After 12, the peak's flat top is lost in rounding."""
_BLOCK_ENTRIES = 2**21
"""The likelihoods that are held at once, which take 16 MB."""
_LEAST_CHANCE = 1e-300
"""Near the least normal float. It keeps the logarithm of a chance of 0 finite."""


def grover_powers(rounds: int) -> list[int]:
    """The Grover steps of each circuit: 0, and then 1, 2, 4 and so on, one for each round."""
    return [0, *(2**k for k in range(rounds))]


def amplified(steps: Steps, power: int) -> Steps:
    """The circuit A, and then (A·S₀·A†·Z)^power. The reflection S₀ takes one more qubit."""
    if power == 0:
        return steps
    grover_step = [gates("z", [0]), *inverse(steps), *_reflection(size(steps).qubits), *steps]
    return steps + grover_step * power


def _reflection(n: int) -> Steps:
    """Flip the sign of |0…0> on n qubits, with qubit n as an ancilla.

    Between X gates, this is a Z on the last qubit under the control of all the others. The ancilla
    stands in for the lower half of those controls, and each half lends its qubits to the other.
    """
    low = range((n + 1) // 2)
    high = range((n + 1) // 2, n)
    last, ancilla = n - 1, n
    flip_all = gates("x", range(n))
    hadamard = gates("h", [last])
    mark_low = controlled_not(low, ancilla, spare=high)
    controlled_z = [hadamard, *controlled_not([*high[:-1], ancilla], last, spare=low), hadamard]
    return [flip_all, *mark_low, *controlled_z, *mark_low, flip_all]


def most_likely(means: Array, powers: Sequence[int], shots: int | None) -> Estimate:
    """cos φ for each row of `means`, which holds the measured <Z> after each of the powers."""
    multiples = 2 * np.array(powers) + 1
    share_of_zeros = np.clip((1 + means) / 2, 0, 1)
    frequencies = np.hstack([share_of_zeros, 1 - share_of_zeros])

    def log_chances(angles: Array) -> Array:
        """For each φ, the log chance of a 0 after each power, and then of a 1."""
        halves = angles[..., None] * multiples / 2
        amplitudes = np.concatenate([np.cos(halves), np.sin(halves)], axis=-1)
        return np.log(amplitudes**2 + _LEAST_CHANCE)

    grid, spacing = np.linspace(0, np.pi, _GRID_STEPS * multiples.max() + 1, retstep=True)
    table = log_chances(grid).T
    blocks = spans(len(means), _BLOCK_ENTRIES // len(grid))
    angles = np.concatenate([grid[(frequencies[rows] @ table).argmax(axis=1)] for rows in blocks])
    for zoom in range(_ZOOMS):
        nearby = angles[:, None] + np.linspace(-1, 1, 9) * spacing / 4**zoom
        log_likelihoods = np.einsum("rgo,ro->rg", log_chances(nearby), frequencies)
        angles = nearby[np.arange(len(angles)), log_likelihoods.argmax(axis=1)]
    errors = np.sin(angles) * resolution(powers, shots)
    return Estimate(mean=np.cos(angles), variance=np.square(errors))


def resolution(powers: Sequence[int], shots: int | None) -> float:
    """The standard error of φ, from its Fisher information. It is 0 without shots."""
    if not shots:
        return 0.0
    information = shots * sum((2 * power + 1) ** 2 for power in powers)
    return information**-0.5
