"""The entrants that are support vector machines. All are tuned by the same code and folds."""

from typing import Any

import numpy as np
from sklearn.base import clone

from qkern._utils.rows import Array
from qkern.kernels.base import Kernel
from qkern.kernels.gaussian import GaussianKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.kernels.training.trained import TrainedKernel
from qkern.models import svm_solver, tuning
from qkern.models.ridge import QuantumRidge, QuantumRidgeClassifier
from qkern.models.svm import C_GRID, QuantumSVC, QuantumSVR
from qkern.models.tuning import Family
from qkern.study.compare.splitting import Rows
from qkern.study.deployment import matrix_fits, repeats_columns
from qkern.study.search.search import search_kernel

_TRAINING_ROWS, _TRAINING_STEPS = 300, 20
_SEARCH_ROWS, _SEARCH_BUDGET = 200, 36


def tuned_svm(rows: Rows, families: list[Family]) -> Any:
    chosen, folds = rows.tuning
    X, y, weights = rows.X[chosen], rows.y[chosen], rows.weights[chosen]
    spread = float(rows.y.std()) or 1.0
    margin = None if rows.classifies else svm_solver.Margin(0.1 * spread, spread)
    Cs = [C * (1 if rows.classifies else spread) for C in C_GRID]

    def row_scores(kernel: Kernel) -> Array:
        outputs = svm_solver.held_out(kernel(X), y, weights, folds, Cs, margin)
        return svm_solver.row_scores(outputs, y)

    kernel, C, _ = tuning.choose(families, "C", Cs, row_scores, weights)
    settings: dict[str, Any] = {"class_weight": rows.class_weight} if rows.classifies else {}
    if matrix_fits(len(rows.X)):
        model: Any = (QuantumSVC if rows.classifies else QuantumSVR)(kernel, C=C, **settings)
    else:
        kind = QuantumRidgeClassifier if rows.classifies else QuantumRidge
        model = kind(kernel, random_state=rows.seed, **settings)
    return model.fit(rows.X, rows.y)


def fidelity(rows: Rows, *, for_device: bool = False) -> Any:
    """The kernels that `QuantumSVC()` tries."""
    families = tuning.default_families(rows.X)
    return tuned_svm(rows, [f for f in families if not (for_device and repeats_columns(f[0][0]))])


def gaussian(rows: Rows) -> Any:
    """As many widths as `fidelity` has kernels, over at least the range that they span."""
    count = sum(len(family.kernels) for family in tuning.default_families(rows.X))
    scaling = Scaling.robust(rows.X)
    # Between near rows, the chain kernel of bandwidth b/√d is a Gaussian of width √(2d)/b.
    unit = (2 * max(1, int(np.count_nonzero(scaling.scale)))) ** 0.5
    widths = unit / np.geomspace(tuning.BANDWIDTHS[0], 4 if count < 10 else 16, count)
    return tuned_svm(rows, [Family([GaussianKernel(s, scaling=scaling) for s in widths.tolist()])])


def projected(rows: Rows) -> Any:
    kernels: list[Kernel] = []
    for bandwidth, factors in ((0.25, (0.04, 0.15, 0.6)), (0.6, (0.6, 2.5))):
        chain = tuning.chain_kernel(bandwidth, Scaling.robust(rows.X))
        kernel = ProjectedKernel(chain.feature_map, gamma="scale", scaling=chain.scaling)
        unit = clone(kernel).fit(rows.X[rows.tuning[0]]).gamma_
        kernels += [clone(kernel).set_params(gamma=factor * unit) for factor in factors]
    return tuned_svm(rows, [Family(kernels)])


def trained(rows: Rows, *, quantum: bool) -> Any:
    """A width for each column. The Gaussian gets this too, or it alone would look like a gain."""
    start = tuning.chain_kernel() if quantum else GaussianKernel()
    start.set_params(scaling=Scaling.robust(rows.X))
    most_rows = int(_TRAINING_ROWS / max(1, rows.X.shape[1] / 40) ** 0.5)
    trainer = TrainedKernel(
        start, max_rows=most_rows, max_iter=_TRAINING_STEPS, random_state=rows.seed
    )
    kernel = trainer.fit(rows.X, _target(rows)).kernel_
    scales = [factor * trainer.bandwidths_ for factor in (0.3, 0.6, 1.2)]
    return tuned_svm(rows, [Family([clone(kernel).set_params(scaling__scale=s) for s in scales])])


def searched(rows: Rows) -> Any:
    settings = {"class_weight": rows.class_weight, "random_state": rows.seed}
    found = search_kernel(
        rows.X, _target(rows), budget=_SEARCH_BUDGET, max_rows=_SEARCH_ROWS, **settings
    )
    return tuned_svm(rows, [Family([found.kernel])])


def _target(rows: Rows) -> Array:
    """Whole numbers would be taken for classes, so a regression's are moved off them."""
    return rows.y if rows.classifies else (rows.y - rows.y.min()) / np.ptp(rows.y) + 0.5
