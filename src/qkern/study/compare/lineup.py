"""Who takes part, on how many rows and columns: a budget of work, never of the clock."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from qkern.models.rbf.classifier import QuantumRBFClassifier
from qkern.models.rbf.network import RBFNetworkClassifier, RBFNetworkRegressor
from qkern.models.rbf.regressor import QuantumRBFRegressor
from qkern.models.rbf.tensor_svc import TensorSVC
from qkern.study.compare import baselines, kernel_models
from qkern.study.compare.baselines import TREE_STEP
from qkern.study.compare.scoring import CLASSICAL, QUANTUM
from qkern.study.compare.splitting import Rows
from qkern.study.deployment import matrix_fits

_ROWS, _TUNING_ROWS, _COLUMNS = 2000, 600, 200
_FEWEST_ROWS, _WORK, _TREES = 400, 2000 * 150, 8 * TREE_STEP
_MOST_SEARCHED_COLUMNS, _FEW_CLASSES, _MOST_CLASSES = 8, 12, 100


class Entrant(NamedTuple):
    name: str
    family: str
    about: str
    fit: Callable[[Rows], Any]


class Lineup(NamedTuple):
    entrants: list[Entrant]
    n_rows: int
    n_tuning_rows: int
    n_columns: int
    spare_rounds: int
    """Further rounds of cross-validation that a close call may take."""
    cuts: list[str]


def draw_up(
    n_rows: int, n_columns: int, n_classes: int, budget: float, *, grouped: bool, for_device: bool
) -> Lineup:
    """`n_classes` is 0 for a regression."""
    if n_classes > _MOST_CLASSES * max(1, budget):
        raise ValueError(
            f"The target has {n_classes:,} classes, and the work budget allows {_MOST_CLASSES} for "
            "each unit. Merge rare classes, or raise --budget."
        )
    columns = min(n_columns, max(2, int(_COLUMNS * budget**0.5)))
    # Boosting grows a tree for each class, over every column, and kernels grow with the columns.
    row_work = (columns + 10) * (2 + (n_classes if n_classes > 2 else 1)) / 3
    most_rows = min(_ROWS * budget, max(_FEWEST_ROWS * budget, _WORK * budget / row_work))
    rows = min(n_rows, max(50, int(round(most_rows, -1))))
    tuning_rows = max(40, int(_TUNING_ROWS * budget**0.5))
    step = int(np.clip(_TREES * max(1, budget) // max(1, n_classes), 1, TREE_STEP))
    suffix = ("SVC" if n_classes else "SVR") if matrix_fits(rows * 4 // 5) else "ridge"
    few_classes = n_classes <= _FEW_CLASSES * budget
    can_search = budget >= 1 and few_classes and columns <= _MOST_SEARCHED_COLUMNS
    extras, remarks = [(_trained(suffix), budget >= 0.5)], []
    if grouped:
        remarks.append("The RBF networks and the search sit out, as they cannot follow groups.")
    else:
        extras.append((_networks(n_classes > 0), budget >= 0.5 and few_classes))
        if not for_device:  # the search may choose a kernel of many more qubits
            extras.append((_searched(suffix), can_search))
    entrants = _always(suffix, n_classes > 0, for_device, step)
    entrants += [entrant for group, affordable in extras if affordable for entrant in group]
    left_out = [entrant.name for group, affordable in extras if not affordable for entrant in group]
    possible_cuts = {
        f"used a stratified sample of {rows:,} of the {n_rows:,} rows": rows < n_rows,
        f"tuned on {tuning_rows:,} of each fold's training rows": tuning_rows < 0.8 * rows,
        f"kept each fold's best {columns} of {n_columns:,} columns": columns < n_columns,
        f"gave boosting {10 * step} rounds and one inner fold": step < TREE_STEP,
        f"left out {', '.join(left_out)}": bool(left_out),
    }
    cuts = [cut for cut, was_made in possible_cuts.items() if was_made]
    if cuts:
        remarks.insert(0, f"To stay within the work budget (--budget), it {'; '.join(cuts)}.")
    if suffix == "ridge":
        remarks.append(
            "An exact kernel matrix would not fit in memory, so kernel ridge models "
            "(QuantumRidgeClassifier, QuantumRidge) stream the rows past landmarks."
        )
    spare_rounds = int(np.clip(most_rows // rows - 1, 0, 2)) if few_classes else 0
    return Lineup(entrants, rows, tuning_rows, columns, spare_rounds, remarks)


def _always(suffix: str, classifies: bool, for_device: bool, tree_step: int) -> list[Entrant]:
    linear, floor = (
        ("Logistic regression", "Majority class") if classifies else ("Linear ridge", "Mean")
    )
    fidelity = partial(kernel_models.fidelity, for_device=for_device)
    boosting = partial(baselines.boosting, step=tree_step)
    # Equal scores keep this order, so the plainest model of a family leads it.
    return [
        Entrant(f"Quantum {suffix}", QUANTUM, "overlaps of IQP or ZZ states", fidelity),
        Entrant(f"Projected quantum {suffix}", QUANTUM, "single-qubit views of IQP states",
                kernel_models.projected),
        Entrant(floor, CLASSICAL, "the floor: it ignores the features", baselines.floor),
        Entrant(linear, CLASSICAL, "a weighted sum of the columns", baselines.linear),
        Entrant(f"RBF {suffix}", CLASSICAL, "a Gaussian kernel", kernel_models.gaussian),
        Entrant("Gradient boosting", CLASSICAL, "a sum of decision trees", boosting),
    ]  # fmt: skip


def _trained(suffix: str) -> list[Entrant]:
    quantum, classical = (partial(kernel_models.trained, quantum=q) for q in (True, False))
    return [
        Entrant(
            f"Trained quantum {suffix}", QUANTUM, "IQP, a bandwidth learnt per column", quantum
        ),
        Entrant(
            f"Trained RBF {suffix}", CLASSICAL, "Gaussian, a width learnt per column", classical
        ),
    ]


def _searched(suffix: str) -> list[Entrant]:
    about = "a search of Pauli terms, graphs and depth"
    return [Entrant(f"Searched quantum {suffix}", QUANTUM, about, kernel_models.searched)]


def _networks(classifies: bool) -> list[Entrant]:
    """Their basis is a classical Gaussian, so their winning is no sign of quantum help."""
    kinds: dict[str, type] = {
        "RBF network": RBFNetworkRegressor,
        "Tensor RBF network": QuantumRBFRegressor,
    }
    if classifies:
        kinds = {
            "RBF network": RBFNetworkClassifier,
            "Tensor RBF network": QuantumRBFClassifier,
            "Tensor SVC": TensorSVC,
        }
    return [
        Entrant(
            name, CLASSICAL, f"{kind.__name__}, on a Gaussian basis", partial(_self_tuned, kind)
        )
        for name, kind in kinds.items()
    ]


def _self_tuned(kind: type, rows: Rows) -> Any:
    model = kind(random_state=rows.seed)
    if "class_weight" in model.get_params():
        model.set_params(class_weight=rows.class_weight)
    return model.fit(rows.X, rows.y)
