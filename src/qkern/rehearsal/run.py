"""`rehearse`: from a table, a device and a budget to a model and the score to expect."""

import math
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from qkern._utils.columns import column_names
from qkern._utils.remarks import notify
from qkern._utils.rows import as_rows
from qkern.backends.device.budget import DEFAULT_MINUTES
from qkern.evaluation.inputs import problem_of
from qkern.evaluation.metrics import BALANCED_ACCURACY, checked_scoring, metric_for
from qkern.feature_maps.binding import bound_by_name
from qkern.feature_maps.from_qiskit import is_feature_map
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.learning.data import CLASSIFICATION, REGRESSION
from qkern.learning.splitting import generator
from qkern.models.ridge.estimators import QuantumRidge, QuantumRidgeClassifier
from qkern.models.self_tuning import SelfTuningMachine
from qkern.rehearsal.budget import Budget
from qkern.rehearsal.designs import MOST_ROWS, given_designs, own_designs
from qkern.rehearsal.device import Device
from qkern.rehearsal.held_out import HeldOut
from qkern.rehearsal.result import Rehearsal
from qkern.tables.encoder import TableEncoder
from qkern.tables.index import index_of
from qkern.tables.inference.holding_out import names_column
from qkern.tables.inference.problem import Problem
from qkern.tables.model import TableModel
from qkern.tables.table import Table

BALANCING = (BALANCED_ACCURACY, "recall_macro")
"""The scorers that ask for the classes to be weighed equally."""
_FEWEST_ROWS = 10
_ROLES = ("drop", "keep", "numeric", "categorical")


def rehearse(
    X: Any,
    y: Any,
    device: Any = None,
    minutes: float | None = None,
    n_predict: int = 200,
    *,
    model: Any = None,
    scoring: Any = None,
    groups: Any = None,
    order: Any = None,
    task: str | None = None,
    random_state: Any = None,
) -> Rehearsal:
    """What a device will score within a budget, and the model that does it. Nothing is sent.

    The result has `score`, its 95% interval `low` and `high`, `exact_score`, `unentangled_score`,
    `curve`, `design` and `plan`. Its `model` is unfitted, takes rows like X, runs on the device and
    cannot pass the budget. `simulated` is the same on the simulator, with the device's noise.

    Parameters
    ----------
    X, y, groups, order, task : as in `compare`.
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
    inner = model.model if isinstance(model, TableModel) else model
    if isinstance(inner, SelfTuningMachine):
        task = CLASSIFICATION if is_classifier(inner) else REGRESSION
    has_map = inner is not None and getattr(inner, "kernel", inner) is not None
    encoder = getattr(model, "encoder", None) or TableEncoder()
    is_column = names_column(order) or names_column(groups)
    if has_map and inner is model and not is_column and (rows := _as_numbers(X)) is not None:
        # Each column stays where the given map and scaling expect it.
        problem = problem_of(rows, y, groups, task, False, order, numeric=Table.of(rows).names)
        for_raw_rows: Any = clone
        inner = bound_by_name(inner, column_names(X))
    else:
        encoder = encoder.but(by_name=encoder.by_name or not has_map)
        roles = {role: getattr(encoder, role) for role in _ROLES}
        if encoder.target in (names := Table.of(X).names):
            roles["drop"] = [*np.atleast_1d(roles["drop"]).tolist(), encoder.target]
        problem = problem_of(X, y, groups, task, encoder.by_name, order, **roles)
        dropped = [name for name in problem.encoder.drop if name in names]
        encoder = encoder.but(drop=dropped) if is_column else encoder
        for_raw_rows, inner = partial(_in_table_model, encoder), problem.encoder.bound(inner)
    if order is None and problem.order is not None:
        notify(problem.on_folds)
    options = {"model": inner, "scoring": scoring, "random_state": random_state}
    rehearsal = rehearse_problem(
        problem, device, minutes, n_predict, for_raw_rows=for_raw_rows, **options
    )
    rehearsal.expectation()  # so that a scorer which does not suit the target fails here
    return rehearsal


def rehearse_problem(
    problem: Problem,
    device: Any,
    minutes: float | None,
    n_predict: int,
    *,
    model: Any = None,
    scoring: Any = None,
    random_state: Any = None,
    quick: bool = False,
    robust: bool = False,
    for_raw_rows: Any = clone,
) -> Rehearsal:
    """With `robust`, rows whose target is wild are not scored. `quick` takes no `model`."""
    are_given = minutes is not None
    minutes = DEFAULT_MINUTES if minutes is None else minutes
    _check(len(problem.y), minutes, n_predict)
    classifies = problem.data.classifies
    scoring = checked_scoring(scoring or metric_for(classifies, False), classifies)
    rng, model = generator(random_state), _estimator(model, problem, scoring)
    seed = int(rng.integers(2**31))
    model.random_state = seed if model.random_state is None else model.random_state
    device, X = Device.of(device, seed), problem.data.X
    if are_given:  # the user's own minutes are a cap on time
        device = replace(device, lacks_time_cap=False)
    if model.kernel is None:
        designs = own_designs(model, X, n_predict, device.simulator(seed), device.qubits)
        device = device.narrowed(max(X.shape[1], 2))
    else:
        model.kernel.backend = device.simulator(seed, model.kernel.backend)
        designs = given_designs(model, X, n_predict)
    table, sample, _ = problem.sample(MOST_ROWS * 5 // 4, rng, robust)
    held_out = HeldOut.of(table, problem.encoder, sample, rng, scoring, n_predict, quick)
    budget, minutes = Budget(device, problem.data, n_predict), min(minutes, device.left.minutes)
    return Rehearsal(minutes, device, budget, designs, held_out, sample, for_raw_rows)


def _check(n_rows: int, minutes: Any, n_predict: Any) -> None:
    if not (isinstance(minutes, Real) and 0 <= float(minutes) < math.inf):
        raise ValueError(f"minutes is a positive number, such as 10; got {minutes!r}.")
    if not (isinstance(n_predict, Integral) and int(n_predict) >= 0):
        raise ValueError(f"n_predict is a number of rows, such as 200; got {n_predict!r}.")
    if n_rows < _FEWEST_ROWS:
        raise ValueError(f"A rehearsal needs at least {_FEWEST_ROWS} rows; got {n_rows}.")


def _estimator(given: Any, problem: Problem, scoring: Any) -> Any:
    """A copy of the user's, or a ridge model around what they gave."""
    model = FidelityKernel(given) if is_feature_map(given) else given
    if model is None or isinstance(model, FidelityKernel | ProjectedKernel):
        class_weight: Any = "balanced" if scoring in BALANCING else None
        if problem.data.classifies:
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
    return clone(model)


def _as_numbers(X: Any) -> Any:
    """None for a table with text or gaps."""
    try:
        return pd.DataFrame(as_rows(X), index_of(X))
    except (ValueError, TypeError):
        return None


def _in_table_model(encoder: TableEncoder, estimator: Any) -> TableModel:
    return TableModel(clone(estimator), encoder=clone(encoder))
