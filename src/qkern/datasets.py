"""Data sets by name, and the generator of Havlíček et al."""

from typing import Any

import numpy as np
from scipy.stats import unitary_group
from sklearn import datasets
from sklearn.utils import check_random_state

from qkern._utils.rows import Array
from qkern.backends.scores import Readout
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.simulation.statevector.engine import StatevectorEngine

NAMES = ("havlicek", "iris", "wine", "breast_cancer", "digits", "diabetes")

_MOST_QUBITS = 10
"""The widest data set. Not tuned: the random unitary has 4ⁿ entries, and margins shrink as
2^(−n/2)."""
_BATCH_ROWS = 1024
"""The candidate rows that are drawn at once. Seeded data sets depend on it."""
_LEAST_YIELD = 1e-4
"""The search gives up where a smaller share of candidates has a label. Not tuned."""
_LUCK_ROWS = 5
"""Rows credited to the scarcer label, so that the search tries 50,000 before it gives up."""


def load(name: str, *, as_frame: bool = False) -> tuple[Any, Any]:
    """X and y of one of `NAMES`: 400 seeded rows of `make_havlicek`, or a set of scikit-learn's.

    With `as_frame`, they are a DataFrame and a Series, and classes that have names go by them.
    """
    if name not in NAMES:
        raise ValueError(f"There is no data set {name!r}. The sets are {', '.join(NAMES)}.")
    if name == "havlicek":
        X, y = make_havlicek(400, random_state=0)
        columns = ["x1", "x2"]
        labels = y
    else:
        bunch = getattr(datasets, f"load_{name}")()
        X, y = bunch.data, bunch.target
        columns = [str(column) for column in bunch.feature_names]
        labels = bunch.target_names[y] if "target_names" in bunch else y
    if not as_frame:
        return X, y
    import pandas as pd

    return pd.DataFrame(X, columns=columns), pd.Series(labels, name="target")


def make_havlicek(
    n_samples: int = 40,
    *,
    n_qubits: int = 2,
    gap: float = 0.3,
    random_state: int | np.random.RandomState | None = None,
    return_margins: bool = False,
) -> tuple[Array, ...]:
    """Rows in (0, 2π]ⁿ, labelled ±1 by the sign of their margin <Φ(x)|V† Z…Z V|Φ(x)>.

    Φ is the ZZ map, and V is a Haar-random unitary. Rows whose margin is within `gap` of 0 are
    dropped. Each label gets half of the rows, in random order. Each seed has its own V, so draw
    training and test rows in one call. Returns X and y, and the margins if asked.
    """
    if not (1 <= n_qubits <= _MOST_QUBITS and n_samples >= 1 and 0 <= gap < 1):
        raise ValueError(
            f"make_havlicek needs n_samples ≥ 1, n_qubits from 1 to {_MOST_QUBITS} and a gap in "
            f"[0, 1); got {n_samples}, {n_qubits} and {gap}."
        )
    rng = check_random_state(random_state)
    unitary = unitary_group.rvs(2**n_qubits, random_state=rng)
    n_missing = {1: n_samples - n_samples // 2, -1: n_samples // 2}
    found_rows = []
    found_margins = []
    n_drawn = 0
    while any(n_missing.values()):
        n_of_scarcer_label = n_samples // 2 - max(n_missing.values())
        if n_of_scarcer_label + _LUCK_ROWS < _LEAST_YIELD * n_drawn:
            raise ValueError(
                f"On {n_qubits} qubits almost no row has a margin beyond {gap}. Margins shrink as "
                f"2^(−qubits/2), so try gap={min(gap / 2, 2 ** (-n_qubits / 2)):.2g}."
            )
        candidates = 2 * np.pi * (1 - rng.random_sample((_BATCH_ROWS, n_qubits)))
        n_drawn += _BATCH_ROWS
        margins = _margins(candidates, unitary)
        for label in n_missing:
            kept = np.flatnonzero(label * margins >= gap)[: n_missing[label]]
            found_rows.append(candidates[kept])
            found_margins.append(margins[kept])
            n_missing[label] -= len(kept)
    order = rng.permutation(n_samples)
    X = np.concatenate(found_rows)[order]
    margins = np.concatenate(found_margins)[order]
    y = np.where(margins > 0, 1, -1)
    return (X, y, margins) if return_margins else (X, y)


def _margins(X: Array, unitary: Array) -> Array:
    """<Φ(x)|V† Z…Z V|Φ(x)> for each row: the mean parity after the ZZ map and then the unitary."""
    circuit = ZZFeatureMap()(X)
    engine = StatevectorEngine(circuit)
    states = engine.to_complex(engine.prepare(circuit))
    probabilities = np.abs(states @ unitary.T) ** 2
    parity = Readout(qubits=tuple(range(circuit.n_qubits))).diagonal()
    return probabilities @ parity
