"""Which models take part, on how many rows and columns: a budget of work, never of the clock."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor

import qkern
from qkern.models.default_kernels import chain_kernel
from qkern.selection.data import TrainingData
from qkern.study.compare import candidates
from qkern.study.compare.baselines import TREE_STEP, Boosting, Linear
from qkern.study.deployment import matrix_fits
from qkern.study.scoring import CLASSICAL, QUANTUM

_ROWS, _COLUMNS = 2000, 200
_FEWEST_ROWS, _WORK, _TREES = 400, 2000 * 150, 8 * TREE_STEP
_MOST_SEARCHED_COLUMNS, _FEW_CLASSES, _MOST_CLASSES = 8, 12, 100
Make = Callable[[TrainingData, str | None, int], Any]
"""From training rows, a class weight and a seed, to an estimator that has yet to be fitted."""


class ModelSpec(NamedTuple):
    name: str
    family: str
    about: str
    make: Make


class Allocation(NamedTuple):
    models: list[ModelSpec]
    n_rows: int
    n_columns: int
    spare_rounds: int
    """Further rounds of cross-validation that a close call may take."""
    cuts: list[str]


def allocate(n_rows: int, n_columns: int, n_classes: int, budget: float) -> Allocation:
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
    step = int(np.clip(_TREES * max(1, budget) // max(1, n_classes), 1, TREE_STEP))
    is_exact = matrix_fits(rows * 4 // 5)
    few_classes = n_classes <= _FEW_CLASSES * budget
    can_search = budget >= 1 and few_classes and columns <= _MOST_SEARCHED_COLUMNS
    models, trained, networks, searched = _models(n_classes > 0, is_exact, step)
    extras = [(trained, budget >= 0.5), (networks, budget >= 0.5 and few_classes)]
    extras += [(searched, can_search)]
    models += [model for group, affordable in extras if affordable for model in group]
    left_out = [model.name for group, affordable in extras if not affordable for model in group]
    possible_cuts = {
        f"used a stratified sample of {rows:,} of the {n_rows:,} rows": rows < n_rows,
        f"kept each fold's best {columns} of {n_columns:,} columns": columns < n_columns,
        f"gave boosting {10 * step} rounds and one inner fold": step < TREE_STEP,
        f"left out {', '.join(left_out)}": bool(left_out),
    }
    cuts = [cut for cut, was_made in possible_cuts.items() if was_made]
    remarks = [f"To stay within the work budget (--budget), it {'; '.join(cuts)}."] if cuts else []
    if not is_exact:
        remarks.append(
            "An exact kernel matrix would not fit in memory, so kernel ridge models "
            "(QuantumRidgeClassifier, QuantumRidge) stream the rows past landmarks."
        )
    spare_rounds = int(np.clip(most_rows // rows - 1, 0, 2)) if few_classes else 0
    return Allocation(models, rows, columns, spare_rounds, remarks)


def dummy(data: TrainingData, *_: Any) -> Any:
    return DummyClassifier() if data.classifies else DummyRegressor()


def _own(name: str, kernels: Any = None) -> Make:
    """One of qkern's estimators, with its own candidates or else with these."""

    def make(data: TrainingData, class_weight: str | None, seed: int) -> Any:
        model = getattr(qkern, name)(kernel=kernels and kernels(data, seed), random_state=seed)
        return model.but(class_weight=class_weight) if hasattr(model, "class_weight") else model

    return make


def _models(classifies: bool, is_exact: bool, step: int) -> list[list[ModelSpec]]:
    """Those that always take part; then the trained kernels, the RBF networks and the search."""
    suffix = ("SVC" if classifies else "SVR") if is_exact else "ridge"
    machine = f"Quantum{suffix}" if is_exact else "QuantumRidge" + "Classifier" * classifies
    kind = "Classifier" if classifies else "Regressor"
    networks = {"RBF network": f"RBFNetwork{kind}", "Tensor RBF network": f"QuantumRBF{kind}"}
    networks |= {"Tensor SVC": "TensorSVC"} if classifies else {}

    def svm(name: str, family: str, about: str, kernels: Any = None) -> ModelSpec:
        return ModelSpec(f"{name} {suffix}", family, about, _own(machine, kernels))

    def linear(data: TrainingData, *settings: Any) -> Any:
        return Linear(data.task, *settings)

    def boosting(data: TrainingData, class_weight: str | None, seed: int) -> Any:
        return Boosting(data.task, class_weight, seed, 3 if step >= TREE_STEP else 1, step)

    names = ("Majority class", "Logistic regression") if classifies else ("Mean", "Linear ridge")
    iqp, rbf = (partial(candidates.trained, k) for k in (chain_kernel(), qkern.GaussianKernel()))
    # Equal scores keep this order, so the plainest model of a family leads it.
    always = [
        svm("Quantum", QUANTUM, "projected IQP states with learnt weights, or overlaps"),
        ModelSpec(names[0], CLASSICAL, "the floor: it ignores the features", dummy),
        ModelSpec(names[1], CLASSICAL, "a weighted sum of the columns", linear),
        svm("RBF", CLASSICAL, "a Gaussian kernel", candidates.gaussian),
        svm(
            "Weighted Laplace",
            CLASSICAL,
            "the same learnt weights, with no circuit",
            candidates.weighted,
        ),
        ModelSpec("Gradient boosting", CLASSICAL, "a sum of decision trees", boosting),
    ]
    trained = [
        svm("Trained quantum", QUANTUM, "IQP, a bandwidth learnt per column", iqp),
        svm("Trained RBF", CLASSICAL, "Gaussian, a width learnt per column", rbf),
    ]
    # Their basis is a classical Gaussian, so their winning is no sign of quantum help.
    gaussians = [
        ModelSpec(name, CLASSICAL, f"{own}, on a Gaussian basis", _own(own))
        for name, own in networks.items()
    ]
    about = "a search of Pauli terms, graphs and depth"
    return [
        always,
        trained,
        gaussians,
        [svm("Searched quantum", QUANTUM, about, candidates.searched)],
    ]
