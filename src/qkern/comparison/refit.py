"""The models that a comparison returns, fitted once more on all the rows that it may use."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from qkern._utils.remarks import ignoring_remarks
from qkern._utils.rows import Array
from qkern.comparison.contestants import FLOOR, MATRIX, Contestant
from qkern.comparison.ranking import Ranking
from qkern.comparison.raw_inputs import RawInputs
from qkern.comparison.verdict import QUANTUM
from qkern.evaluation.inputs import EncodedInputs
from qkern.kernels.base import QuantumKernel
from qkern.learning.data import TrainingData
from qkern.tables.model import TableModel
from qkern.tables.problem import Problem


@dataclass(frozen=True)
class BestModel:
    """The best model with a quantum kernel, refitted on the rows that were used, as prepared."""

    model: Any
    columns: Array
    """The names of the columns of X."""
    X: Array
    y: Array
    name: str


class FinalModels(NamedTuple):
    """The best models of a comparison. The first two take rows as the user has them."""

    quantum: BaseEstimator
    winner: BaseEstimator
    with_kernel: BestModel


def final_models(ranking: Ranking, problem: Problem, data: TrainingData) -> FinalModels:
    """Fit the best quantum model, the best of either side, and the best with a quantum kernel."""

    @cache
    def fitted(contestant: Contestant) -> BaseEstimator:
        with ignoring_remarks():
            return _refit(contestant, problem, data)

    usable = [each for each in ranking.ranked() if each.kind not in (FLOOR, MATRIX)]
    quantum = [each for each in usable if each.family == QUANTUM]
    # qkern's own quantum model has such a kernel, so there is always one.
    described = next(
        each
        for each in quantum
        if isinstance(each.inputs, EncodedInputs)
        and isinstance(getattr(fitted(each), "kernel_", None), QuantumKernel)
    )
    model = fitted(described)
    X, _ = model.encoder_.encode(problem.table.take(data.positions))
    with_kernel = BestModel(
        model=model.model_,
        columns=model.encoder_.get_feature_names_out(),
        X=X,
        y=data.y if problem.labels is None else problem.labels[data.y],
        name=described.name,
    )
    return FinalModels(fitted(quantum[0]), fitted(usable[0]), with_kernel)


def _refit(contestant: Contestant, problem: Problem, data: TrainingData) -> BaseEstimator:
    """A contestant fitted on `data`, behind whatever prepares the user's rows for it."""
    inputs = contestant.inputs
    if isinstance(inputs, RawInputs):
        train, _ = inputs.prepare(data, np.arange(0))
        return inputs.taking_all_columns(train.fit(clone(contestant.make(train))))
    assert isinstance(inputs, EncodedInputs)
    encoder, train = inputs.learn(data)
    used = problem.restricted_to(train, encoder)
    return TableModel.for_problem(contestant.make(train), used).fit_problem(used)
