"""The user's own estimators, kernels, maps and matrices, as contestants of a comparison."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags

from qkern._utils.parts import is_estimator, named_parts, walk
from qkern._utils.remarks import setting
from qkern._utils.wording import listed, quoted
from qkern.backends.device.errors import BudgetError
from qkern.comparison.candidates import KernelsOfKind, KernelsOfMap
from qkern.comparison.contestants import MATRIX, Contestant, SharedSettings
from qkern.comparison.matrix_inputs import MatrixInputs
from qkern.comparison.paid_devices import device_in
from qkern.comparison.raw_inputs import RawInputs
from qkern.comparison.verdict import CLASSICAL, QUANTUM
from qkern.evaluation.inputs import EncodedInputs
from qkern.evaluation.metrics import DECIDE, PREDICT, PROBABILITIES
from qkern.feature_maps.from_qiskit import as_feature_map, is_feature_map
from qkern.kernels.base import Kernel
from qkern.models.base import Estimator
from qkern.models.self_tuning import SelfTuningMachine
from qkern.tables.encoder import TableEncoder
from qkern.tables.model import TableModel, task_of
from qkern.tables.problem import Problem

_PREPARE_THEIR_OWN_COLUMNS = (
    ColumnTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    TargetEncoder,
    TableEncoder,
    TableModel,
)


def user_contestants(
    models: Mapping[str, Any] | None,
    families: Mapping[str, str] | None,
    *,
    problem: Problem,
    test: Problem | None,
    settings: SharedSettings,
    taken_names: Collection[str],
) -> list[Contestant]:
    """A contestant for each of the user's `models`, on any side that `families` gives it."""
    if models is None:
        models = {}
    if families is None:
        families = {}
    if not isinstance(models, Mapping) or not all(isinstance(name, str) for name in models):
        raise ValueError('models is a dict from names to models, as in {"mine": SVC()}.')
    if clashes := [name for name in models if name in taken_names]:
        raise ValueError(f"The names {listed(clashes)} are in use already. Give models others.")
    if not (families.keys() <= models.keys() and set(families.values()) <= {QUANTUM, CLASSICAL}):
        raise ValueError(
            f'families maps names of models to "quantum" or "classical"; got {families}.'
        )
    encoder = problem.encoder.in_table_order(problem.table)
    inputs = EncodedInputs(problem.table, (test or problem).table, encoder)
    contestants = []
    for name, model in models.items():
        _refuse_devices(name, model)
        contestant = _contestant(name, model, inputs, problem, test, settings)
        contestant.family = families.get(name, contestant.family)
        contestants.append(contestant)
    return contestants


def _refuse_devices(name: str, model: object) -> None:
    """Refuse a model that could send jobs to a device, as it is about to be fitted many times."""
    device = device_in(model)
    if device is not None:
        part = getattr(device, "__name__", type(device).__name__)
        raise BudgetError(
            f"The model {quoted(name)} runs on a device, or may do so through its {part}, "
            "and a comparison would fit it many times. Nothing was sent. Give it a simulator, or "
            "measure its kernel matrix once and give that matrix as the model."
        )


def _contestant(
    name: str,
    given: Any,
    inputs: EncodedInputs,
    problem: Problem,
    test: Problem | None,
    settings: SharedSettings,
) -> Contestant:
    """A map, a kernel or a matrix gets an SVM around it. An estimator runs as it is."""
    named = partial(
        Contestant, name=name, family=None, about=f"your {type(given).__name__}", kind=name
    )
    model = inputs.encoder.bound(given)
    if is_feature_map(model):
        kernels = KernelsOfMap(as_feature_map(model), settings.seed)
        return named(lambda _: settings.kernel_machine(kernels), inputs)
    if isinstance(model, Kernel):
        return named(lambda _: settings.kernel_machine(model), inputs)
    if not hasattr(model, "fit") and np.ndim(model) == 2:
        return Contestant(
            make=lambda _: settings.kernel_machine("precomputed"),
            inputs=MatrixInputs.of(name, model, problem, test),
            name=name,
            family=QUANTUM,
            about="your kernel matrix",
            kind=MATRIX,
        )
    estimator = _seeded_copy(name, model, settings)
    if isinstance(estimator, SelfTuningMachine) and estimator.kernel is None:
        # As a parameter, its kernels are within reach of its ablation.
        estimator = estimator.but(kernel=KernelsOfKind("default"))
    if problem.raw_X is None or not _prepares_its_own_columns(estimator):
        return named(lambda _: estimator, inputs)
    raw_inputs = RawInputs.of(problem, test)
    raw_inputs.adapt(name, estimator)
    return named(lambda _: estimator, raw_inputs)


def _prepares_its_own_columns(estimator: BaseEstimator) -> bool:
    parts = walk(estimator, lambda holder: named_parts(holder).values())
    return any(isinstance(part, _PREPARE_THEIR_OWN_COLUMNS) for part, _ in parts)


def _seeded_copy(name: str, model: Any, settings: SharedSettings) -> BaseEstimator:
    """A copy of an estimator with its seeds fixed. One that cannot take part is refused."""
    metric, who = settings.metric, f"The model {quoted(name)}"
    if not (is_estimator(model) and hasattr(model, "fit") and hasattr(model, PREDICT)):
        raise ValueError(
            f"{who} must be an estimator such as SVC(), a kernel, a feature map, a Qiskit circuit "
            f"or a kernel matrix; got {model!r}."
        )
    if task_of(model) not in (None, metric.data.task):
        raise ValueError(
            f"{who} is not for {metric.data.task}, which is the task. See {setting('task')}."
        )
    if hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise:
        raise ValueError(f"{who} takes a precomputed matrix. Give the matrix itself as the model.")

    estimator = clone(model)
    params = estimator.get_params()
    for key, value in params.items():
        if key.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{key: settings.seed})
    if metric.response != PREDICT and isinstance(estimator, Estimator) and "probability" in params:
        estimator.set_params(probability=True)
    ranks_by_probabilities = metric.response == DECIDE and hasattr(estimator, PROBABILITIES)
    if not (hasattr(estimator, metric.response) or ranks_by_probabilities):
        raise ValueError(
            f"{who} has no {metric.response}, which {metric.name} needs. "
            "Put it in a CalibratedClassifierCV, or choose another metric."
        )
    return estimator
