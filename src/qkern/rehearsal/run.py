"""`rehearse`: from a table, a device and a budget to a model and the score to expect."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone

from qkern._utils.remarks import notify
from qkern.backends.device.budget import DEFAULT_MINUTES
from qkern.evaluation.arguments import study_problem
from qkern.evaluation.inputs import EncodedInputs
from qkern.evaluation.metric_names import default_scoring, implied_task
from qkern.evaluation.metrics import PREDICT, Metric
from qkern.evaluation.splits import N_FOLDS, own_splits
from qkern.feature_maps.from_qiskit import is_feature_map
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.learning.scoring import Scoring
from qkern.learning.splitting import generator
from qkern.models.ridge.estimators import QuantumRidge, QuantumRidgeClassifier
from qkern.models.self_tuning import SelfTuningMachine
from qkern.rehearsal.budget import BudgetPlanner
from qkern.rehearsal.designs import MOST_ROWS, given_designs, own_designs
from qkern.rehearsal.device import Device
from qkern.rehearsal.result import Rehearsal
from qkern.rehearsal.scoring import QUICK_ROWS, TESTED_ROWS, DesignScorer
from qkern.rehearsal.spending import kernel_of
from qkern.tables.encoder import TableLike
from qkern.tables.inference.roles import constant_numbers
from qkern.tables.model import TableModel, chooses_its_own_map, task_of
from qkern.tables.problem import Problem, RowRole
from qkern.tables.table import Table

DEFAULT_PREDICTIONS = 200
"""The new rows that a budget leaves time for, as the manual states."""


def rehearse(
    X: TableLike,
    y: ArrayLike,
    device: Any = None,
    minutes: float | None = None,
    n_predict: int = DEFAULT_PREDICTIONS,
    *,
    model: Any = None,
    scoring: Scoring | None = None,
    groups: RowRole = None,
    order: RowRole = None,
    task: str | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    numeric: Sequence[str] = (),
    categorical: Sequence[str] = (),
    random_state: Any = None,
) -> Rehearsal:
    """What a device will score within a budget, and the model that does it. Nothing is sent.

    The result has `score`, its 95% interval `low` and `high`, `exact_score`, `unentangled_score`,
    `curve`, `design` and `plan`. Its `model` is an unfitted `TableModel` that reads rows as the
    rehearsal did, runs on the device and cannot pass the budget.
    `simulated` is the same on the simulator, with the device's noise.

    Parameters
    ----------
    X, y, groups, order, task, drop, keep, numeric, categorical : as in `compare`.
    device : a Qiskit device or its name; a `QiskitBackend`, whose sampler, store, mitigation,
        prices and lower caps are kept; a `Noise`; or None for `Noise.typical()`.
    minutes : the device time for the fit and the predictions together. None plans for 10, but is
        no leave to spend them on a device that bills money.
    n_predict : how many new rows will be predicted, in one call. The interval is for their score.
    model : an SVM or ridge model, alone or in a `TableModel`; a fidelity or projected kernel; or a
        feature map, for its fidelity kernel. Its map, scaling and kind of kernel are kept.
    scoring : a scorer of scikit-learn's, or its name. None is accuracy, or R².
    random_state : seeds the folds and the simulated shots. None is a fixed seed.
    """
    given = model if isinstance(model, TableModel) else TableModel(model)
    roles = {"drop": drop, "keep": keep, "numeric": numeric, "categorical": categorical}
    encoder = given.but(encoder=given.unfitted_encoder(), **roles).unfitted_encoder()
    if given.model is None or chooses_its_own_map(given.model):
        encoder = encoder.but(by_name=True)
    elif given is not model:  # a bare map or model expects each column in its own place
        constant = [column.name for column in constant_numbers(Table.of(X).columns)]
        encoder = encoder.but(keep=[*encoder.keys_for("keep"), *constant])
    reader = TableModel(
        None,
        encoder=encoder,
        task=task_of(given.model) or task or given.task or implied_task(scoring),
        groups=given.groups if groups is None else groups,
        order=given.order if order is None else order,
        target=given.target,
    )
    problem = study_problem(reader, X, y)
    if problem.time_order.ranks is not None and not problem.time_order.is_asked:
        notify(problem.fold_remarks)
    rehearsal = rehearse_problem(
        problem,
        device,
        minutes,
        n_predict,
        model=given.model,
        scoring=scoring,
        random_state=random_state,
        keep_outliers=True,
    )
    rehearsal.expectation()  # so that a model which cannot be scored fails here
    return rehearsal


def rehearse_problem(
    problem: Problem,
    device: Any,
    minutes: float | None,
    n_predict: int = DEFAULT_PREDICTIONS,
    *,
    model: Any = None,
    scoring: Scoring | None = None,
    random_state: Any = None,
    quick: bool = False,
    keep_outliers: bool = False,
) -> Rehearsal:
    """`rehearse`, on a table that has been read already.

    A `quick` one holds out fewer rows and tries one penalty, and takes no `model`. Rows whose
    target is wild are scored only with `keep_outliers`.
    """
    _check_budget(minutes, n_predict)
    rng = generator(random_state)
    seed = int(rng.integers(2**31))
    metric = Metric.of(scoring or default_scoring(problem.data.classifies, False), problem.data)

    # The device, and the designs that could run on it.
    target = Device.of(device, seed)
    if minutes is None:
        minutes = DEFAULT_MINUTES
    else:  # the user's own minutes are a cap on time
        target = replace(target, lacks_time_cap=False)
    estimator = _estimator(problem.encoder.bound(model), metric, seed)
    X = problem.data.X
    if estimator.kernel is None:
        designs = own_designs(estimator, X, n_predict, target.simulator(seed), target.qubits)
        target = target.narrowed(max(X.shape[1], 2))  # a lone column goes on two qubits
    else:
        kernel = kernel_of(estimator)
        kernel.backend = target.simulator(seed, kernel.backend)
        designs = given_designs(estimator, X, n_predict)

    # The splits. A fold of the sample trains on as many rows as any design measures.
    most_rows = MOST_ROWS * N_FOLDS // (N_FOLDS - 1)
    sample, _ = problem.sample(most_rows, rng, keep_outliers=keep_outliers)
    splits = own_splits(sample, rng, n_tested=QUICK_ROWS if quick else TESTED_ROWS)
    return Rehearsal(
        minutes=min(minutes, target.left.minutes),
        device=target,
        n_predict=n_predict,
        _problem=problem,
        _planner=BudgetPlanner(target, problem.data, n_predict),
        _designs=designs,
        _scorer=DesignScorer(splits, EncodedInputs.of(problem), metric, quick),
    )


def _check_budget(minutes: object, n_predict: object) -> None:
    if minutes is not None and not (isinstance(minutes, Real) and 0 <= float(minutes) < math.inf):
        raise ValueError(f"minutes is a positive number, such as 10; got {minutes!r}.")
    if not (isinstance(n_predict, Integral) and int(n_predict) >= 0):
        raise ValueError(f"n_predict is a number of rows, such as 200; got {n_predict!r}.")


def _estimator(given: Any, metric: Metric, seed: int) -> SelfTuningMachine:
    """A seeded copy of the user's model, or a ridge model around their kernel or map, if any."""
    model = FidelityKernel(given) if is_feature_map(given) else given
    if model is None or isinstance(model, FidelityKernel | ProjectedKernel):
        if metric.data.classifies:
            class_weight = metric.class_weight(metric.data.has_uneven_classes)
            model = QuantumRidgeClassifier(model, class_weight=class_weight, probability=True)
        else:
            model = QuantumRidge(model)
    kernel = model.kernel if isinstance(model, SelfTuningMachine) else model
    if not isinstance(kernel, FidelityKernel | ProjectedKernel | None):
        raise ValueError(
            "A rehearsal takes a QuantumSVC, QuantumSVR, QuantumRidge or QuantumRidgeClassifier "
            "with one FidelityKernel or ProjectedKernel, or with none; such a kernel; or a feature "
            f"map. It got a {type(kernel).__name__}. For a trained kernel, give its kernel_."
        )
    model = clone(model)
    if model.random_state is None:
        model.random_state = seed
    if metric.response != PREDICT:  # it is scored by its probabilities, so it must have them
        model.probability = True
    return model
