"""The largest circuits that are imported, whichever library they come from.

A few lines can stand for billions of gates, so `qiskit_size` and `qasm_size` hold a circuit against
these limits before it is written out.
"""

from collections.abc import Sequence

from qkern._utils.memory import TooLargeError

MOST_GATES = 500_000
"""Gates in one circuit. Each is a Python object while it is imported, so this bounds the time and
the memory of an import. Not tuned."""
MOST_NESTING = 50
"""Levels of gates and loops inside each other. Qiskit copies a gate by recursion, and exhausts
Python's stack at about 100 levels."""
MOST_TERMS = 20_000
"""Numbers and parameters in one angle. A value that is used twice doubles the formula, so this
bound stops such growth after about 14 doublings. Not tuned."""
MOST_MATRIX_QUBITS = 6
"""Qubits of a gate that is given only as a matrix, which takes about 4ⁿ rotations."""
GATES_PER_COPY = 25
"""What a defined gate counts besides its own gates, wherever Qiskit copies its definition. A copy
took as much time and memory as this many standard gates, in Qiskit 2.6."""

TOO_DEEP = (
    f"Gates, loops or formulas are nested over {MOST_NESTING} levels deep, which is the limit. "
    "Write the inner gates and loops out, and split a long formula over several gates."
)
_TOO_MANY_GATES = (
    f"The circuit takes over {MOST_GATES:,} of qkern's gates, which is the limit. Use "
    "fewer repetitions, or fewer controls: each one doubles the gates under it."
)


def require_few_gates(n_gates: int) -> None:
    """Refuse a circuit by the number of qkern's own gates that it has been converted to."""
    if n_gates > MOST_GATES:
        raise TooLargeError(_TOO_MANY_GATES)


def require_small_estimate(n_gates: int) -> None:
    """Refuse a circuit by an estimate of its gates, and say how they were counted."""
    if n_gates > MOST_GATES:
        raise TooLargeError(
            f"{_TOO_MANY_GATES} Nested gates, loops and gates on whole registers count as written "
            f"out, and a defined gate inside another counts {GATES_PER_COPY} more."
        )


def require_shallow(depth: int) -> None:
    """Refuse gates or loops whose nesting `depth` is over the limit."""
    if depth > MOST_NESTING:
        raise TooLargeError(TOO_DEEP)


def require_short_angle(n_terms: int) -> None:
    """Refuse an angle's formula if its `n_terms` are over the limit."""
    if n_terms > MOST_TERMS:
        raise TooLargeError(
            f"An angle's formula has over {MOST_TERMS:,} terms when written out, which is the "
            "limit. Compute the value beforehand, as a column of the table."
        )


def require_small_matrix(n_qubits: int) -> None:
    """Refuse to decompose a matrix if its `n_qubits` are over the limit."""
    if n_qubits > MOST_MATRIX_QUBITS:
        raise TooLargeError(
            f"A gate on {n_qubits} qubits is given only as a matrix, and the limit for that is "
            f"{MOST_MATRIX_QUBITS} qubits. Write it in smaller gates."
        )


def matrix_gates(n_qubits: int) -> int:
    """About how many gates Qiskit's decomposition of a matrix comes to."""
    return 4 ** (n_qubits + 1)


def controlled_gates(n_gates: int, n_controls: int) -> int:
    """About how many gates Qiskit makes of `n_gates` under controls.

    In Qiskit 2.6 a control multiplied the gates by 8, and an X with n controls took 10n².
    """
    return 8 * n_controls * n_gates + 10 * n_controls * (n_controls - 1)


def n_rounds(values: Sequence[int]) -> int:
    """The number of a loop's values. `len` overflows on a range of 2⁶³ of them."""
    if not isinstance(values, range):
        return len(values)
    if not values:
        return 0
    return 1 + (values[-1] - values[0]) // values.step
