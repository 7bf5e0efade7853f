"""The user's own estimators, kernels, maps and matrices, as models of a comparison."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.utils import get_tags

from qkern._utils.rows import as_rows
from qkern._utils.wording import listed, quoted
from qkern.backends.device.errors import BudgetError
from qkern.comparison import candidates
from qkern.comparison.as_given import AsGiven
from qkern.comparison.inputs import Inputs, Precomputed
from qkern.comparison.models import MATRIX, ModelSpec, Settings
from qkern.comparison.paid_devices import device_in
from qkern.comparison.rows import Rows
from qkern.evaluation.entanglement import parts
from qkern.evaluation.metrics import DECIDE, PREDICT, PROBABILITIES
from qkern.evaluation.scoring import CLASSICAL, QUANTUM
from qkern.feature_maps.from_qiskit import as_feature_map, is_feature_map
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.models.base import Estimator
from qkern.models.defaults import own_kernels
from qkern.models.self_tuning import SelfTuningMachine
from qkern.tables.encoder import TableEncoder
from qkern.tables.index import require_same_order
from qkern.tables.model import TableModel

_TAKE_TEXT = (
    ColumnTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    TargetEncoder,
    TableEncoder,
    TableModel,
)


def given_models(
    models: Any, families: Any, settings: Settings, rows: Rows, taken: Sequence[str]
) -> list[ModelSpec]:
    """`taken` are the names that a model cannot have."""
    models, families = ({} if each is None else each for each in (models, families))
    if not isinstance(models, Mapping) or not all(isinstance(name, str) for name in models):
        raise ValueError('models is a dict from names to models, as in {"mine": SVC()}.')
    if clashes := [name for name in models if name in taken]:
        raise ValueError(f"The names {listed(clashes)} are in use already. Give models others.")
    if any(
        name not in models or side not in (QUANTUM, CLASSICAL) for name, side in families.items()
    ):
        raise ValueError(
            f'families maps names of models to "quantum" or "classical"; got {families}.'
        )
    specs = [_spec(name, thing, settings, rows) for name, thing in models.items()]
    return [spec._replace(family=families.get(spec.name, spec.family)) for spec in specs]


def _spec(name: str, thing: Any, settings: Settings, rows: Rows) -> ModelSpec:
    about = f"your {type(thing).__name__}"
    inputs: Inputs = rows.in_own_order
    if (device := device_in(thing)) is not None:
        part = getattr(device, "__name__", type(device).__name__)
        raise BudgetError(
            f"The model {quoted(name)} runs on a device, or may do so through its {part}, "
            "and a comparison would fit it many times. Nothing was sent. Give it a simulator, or "
            "measure its kernel matrix once and give that matrix as the model."
        )
    thing = rows.in_own_order.encoder.bound(thing)
    if is_feature_map(thing):
        kernels = partial(candidates.around_map, as_feature_map(thing))
        return ModelSpec(name, None, about, partial(settings.among, kernels), inputs, name)
    if isinstance(thing, Kernel):
        return ModelSpec(name, None, about, lambda _: settings.machine(clone(thing)), inputs, name)
    if not hasattr(thing, "fit") and np.ndim(thing) == 2:
        machine, matrices = settings.machine("precomputed"), _matrices(name, thing, rows)
        return ModelSpec(
            name, QUANTUM, "your kernel matrix", lambda _: clone(machine), matrices, MATRIX
        )
    estimator = _checked(name, thing, settings)
    if rows.X is not None and any(isinstance(part, _TAKE_TEXT) for part, _ in parts(estimator)):
        inputs = AsGiven.of(rows)
        inputs.adapt(name, estimator)
    return ModelSpec(name, None, about, partial(_copy, estimator), inputs, name)


def _copy(estimator: Any, data: TrainingData) -> Any:
    """A model that chooses its kernels is given them, so that its twin can be made of them."""
    chooses = isinstance(estimator, SelfTuningMachine) and estimator.kernel is None
    return estimator.but(kernel=own_kernels(data)) if chooses else clone(estimator)


def _checked(name: str, thing: Any, settings: Settings) -> Any:
    """A copy whose seeds are fixed."""
    data, response, who = (
        settings.metric.data,
        settings.metric.response,
        f"The model {quoted(name)}",
    )
    if isinstance(thing, type) or not all(
        hasattr(thing, m) for m in ("fit", PREDICT, "get_params")
    ):
        raise ValueError(
            f"{who} must be an estimator such as SVC(), a kernel, a feature map, a Qiskit circuit "
            f"or a kernel matrix; got {thing!r}."
        )
    has_tags = hasattr(thing, "__sklearn_tags__")
    if has_tags and (is_regressor if data.classifies else is_classifier)(thing):
        raise ValueError(f"{who} is not for {data.task}, which is the task. See `task`.")
    if has_tags and get_tags(thing).input_tags.pairwise:
        raise ValueError(f"{who} takes a precomputed matrix. Give the matrix itself as the model.")
    estimator = clone(thing)
    params = estimator.get_params()
    unseeded = [
        k for k, v in params.items() if k.rpartition("__")[2] == "random_state" and v is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, settings.seed))
    if response != PREDICT and isinstance(estimator, Estimator) and "probability" in params:
        estimator.set_params(probability=True)
    if not (
        hasattr(estimator, response) or (response == DECIDE and hasattr(estimator, PROBABILITIES))
    ):
        raise ValueError(
            f"{who} has no {response}, which {settings.metric.name} needs. "
            "Put it in a CalibratedClassifierCV, or choose another metric."
        )
    return estimator


def _matrices(name: str, matrix: Any, rows: Rows) -> Precomputed:
    gram, count = as_rows(matrix, f"The matrix {quoted(name)}"), len(rows.table)
    if isinstance(matrix, pd.DataFrame):
        _require_aligned(name, matrix, rows)
    if rows.test is None:
        if gram.shape != (count, count):
            raise ValueError(
                f"The matrix {quoted(name)} needs a row and a column for each of the {count:,} "
                f"rows of X, in their order; got shape {gram.shape}."
            )
        return Precomputed(gram, gram)
    if len(gram) != (total := count + len(rows.test.table)) or gram.shape[1] not in (count, total):
        raise ValueError(
            f"The matrix {quoted(name)} needs the rows of X and then those of the test set, "
            f"against the rows of X: shape {total, count}; got {gram.shape}."
        )
    return Precomputed(gram[:count], gram[count:])


def _require_aligned(name: str, matrix: pd.DataFrame, rows: Rows) -> None:
    own, test = rows.table.index, rows.test and rows.test.table.index
    both = None if own is None or test is None else own.append(test)
    by_label = f".loc[X.index{'.append(X_test.index)' * (both is not None)}, X.index]"
    for index, labels in product((own, both), matrix.axes):
        require_same_order(index, labels, f"matrix {quoted(name)}", by_label)
