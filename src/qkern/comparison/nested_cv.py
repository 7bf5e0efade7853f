"""Each model's outputs for rows that neither its fit nor its tuning has seen."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import ThreadpoolController

from qkern._utils.config import config_context
from qkern._utils.progress import progress
from qkern._utils.remarks import collecting
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern._utils.wording import quoted
from qkern.comparison.as_given import AsGiven
from qkern.comparison.inputs import Prepared
from qkern.comparison.models import UNENTANGLED, ModelSpec, Settings
from qkern.comparison.splits import Splits
from qkern.evaluation.entanglement import entangles
from qkern.evaluation.folds import Split
from qkern.evaluation.metrics import PREDICT, PROBABILITIES
from qkern.learning.calibration import among_classes
from qkern.learning.data import TrainingData
from qkern.learning.splitting import Fold

_FOLDS_AT_ONCE = 10
_LEAST_THREADED_VALUES = 3000
"""On fewer, the fits are mostly Python, and threads would only queue for the GIL."""


@dataclass
class NestedCV:
    splits: Splits
    settings: Settings
    label: str
    entangling: set[str] = field(default_factory=set)
    """The names of the user's models that have entangled in some fold."""
    made: dict[tuple[str, bytes], Any] = field(default_factory=dict)
    """Unfitted models, by their training rows. A twin starts from these, with no new search."""

    def make(self, spec: ModelSpec, train: TrainingData) -> Any:
        if (key := (spec.name, train.positions.tobytes())) not in self.made:
            self.made[key] = spec.make(train)
        return clone(self.made[key])

    def fit(self, spec: ModelSpec, train: TrainingData) -> Any:
        is_prepared = isinstance(spec.inputs, Prepared)
        varies = np.ptp(train.y) and (not is_prepared or np.ptp(train.X, axis=0).any())
        model = train.fit(self.make(spec, train) if varies else self.settings.floor(train))
        if (spec.family is None or spec.kind == UNENTANGLED) and entangles(model, train.X):
            if spec.kind == UNENTANGLED:
                raise ValueError("Its circuit is no parameter that qkern can replace.")
            self.entangling.add(spec.name)
        return model

    def outputs(self, specs: Sequence[ModelSpec], folds: Sequence[Fold]) -> list[Array]:
        """For each model, those of the folds' test rows, one fold after another."""
        openmp = ThreadpoolController().select(user_api="openmp")

        def run(task: tuple[ModelSpec, Split]) -> Array:
            spec, split = task
            with openmp.limit(limits=1), collecting():  # the tasks already fill the cores
                try:
                    outputs = self._predict(self.fit(spec, split.train), split.X_test)
                except (ValueError, TypeError, KeyError) as error:
                    hint = spec.inputs.hint if isinstance(spec.inputs, AsGiven) else ""
                    text = f"The model {quoted(spec.name)} failed: {error}{hint}"
                    raise ValueError(text) from error
            advance()
            return outputs

        found: list[list[Array]] = [[] for _ in specs]
        is_small = self.splits.n_train * self.splits.train.X.shape[1] < _LEAST_THREADED_VALUES
        threads = config_context(n_threads=1) if is_small else nullcontext()
        with threads, progress(self.label, len(folds) * len(specs)) as advance:
            for start in range(0, len(folds), _FOLDS_AT_ONCE):
                some = folds[start : start + _FOLDS_AT_ONCE]
                forms = dict.fromkeys(spec.inputs for spec in specs)
                splits = {form: [form.split(*self.splits.rows(f)) for f in some] for form in forms}
                tasks = [(spec, splits[spec.inputs][k]) for k in range(len(some)) for spec in specs]
                for position, outputs in enumerate(parallel_map(run, tasks)):
                    found[position % len(specs)].append(outputs)
        return [np.concatenate(parts) for parts in found]

    def _predict(self, model: Any, X: Any) -> Array:
        """In the form that the metric takes."""
        metric = self.settings.metric
        if (classes := metric.data.classes) is None:
            outputs = np.asarray(model.predict(X), float).reshape(len(X))
        elif metric.response == PREDICT:
            labels = np.ravel(model.predict(X))
            outputs = classes.searchsorted(labels).clip(max=len(classes) - 1)
            if (classes[outputs] != labels).any():
                raise ValueError("It predicts values that are no labels of the target.")
        elif hasattr(model, PROBABILITIES):  # unlike decisions, these mean the same in every fold
            outputs = np.zeros((len(X), len(classes)))
            outputs[:, classes.searchsorted(model.classes_)] = model.predict_proba(X)
            if len(classes) == 2:  # so that rounding makes the same ties in `predictions`
                outputs = outputs[:, 1] if metric.positive else 1 - outputs[:, 0]
        else:
            seen = classes.searchsorted(model.classes_)
            outputs = among_classes(model.decision_function(X), seen, len(classes))
        if not np.isfinite(outputs).all():
            raise ValueError("It predicts NaN or infinity.")
        return outputs
