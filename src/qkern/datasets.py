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
_BATCH = 1024
_LEAST_YIELD = 1e-4


def load(name: str, *, as_frame: bool = False) -> tuple[Any, Any]:
    """X and y of one of `NAMES`: 400 seeded rows of `make_havlicek`, or a set of scikit-learn's.

    With `as_frame`, they are a DataFrame and a Series, and classes that have names go by them.
    """
    if name not in NAMES:
        raise ValueError(f"There is no data set {name!r}. The sets are {', '.join(NAMES)}.")
    if name == "havlicek":
        X, y = make_havlicek(400, random_state=0)
        columns, labels = ["x1", "x2"], y
    else:
        bunch = getattr(datasets, f"load_{name}")()
        X, y, columns = bunch.data, bunch.target, list(map(str, bunch.feature_names))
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
    random_state: Any = None,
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
    parity = Readout(tuple(range(n_qubits))).diagonal()
    missing = {1: n_samples - n_samples // 2, -1: n_samples // 2}
    found, n_drawn = [], 0
    while any(missing.values()):
        X = 2 * np.pi * (1 - rng.random_sample((_BATCH, n_qubits)))
        circuit = ZZFeatureMap()(X)
        engine = StatevectorEngine(circuit)
        margins = np.abs(engine.to_complex(engine.prepare(circuit)) @ unitary.T) ** 2 @ parity
        for label in missing:
            kept = np.flatnonzero(label * margins >= gap)[: missing[label]]
            found.append(np.column_stack([X[kept], margins[kept]]))
            missing[label] -= len(kept)
        n_drawn += _BATCH
        scarcest = n_samples // 2 - max(missing.values())
        if scarcest + 5 < _LEAST_YIELD * n_drawn and any(missing.values()):
            raise ValueError(
                f"On {n_qubits} qubits almost no row has a margin beyond {gap}. Margins shrink as "
                f"2^(−qubits/2), so try gap={min(gap / 2, 2 ** (-n_qubits / 2)):.2g}."
            )
    rows = rng.permutation(np.concatenate(found))
    X, margins = np.ascontiguousarray(rows[:, :-1]), rows[:, -1]
    y = np.where(margins > 0, 1, -1)
    return (X, y, margins) if return_margins else (X, y)
