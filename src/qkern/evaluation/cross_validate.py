"""Cross-validation: each model's score on rows that neither its fit nor its tuning has seen."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier, DummyRegressor
from threadpoolctl import ThreadpoolController

from qkern._utils.config import config_context
from qkern._utils.progress import progress
from qkern._utils.remarks import ignoring_remarks
from qkern._utils.rows import Array, is_float_matrix
from qkern._utils.threads import parallel_map
from qkern.evaluation.inputs import Inputs, SplitInputs
from qkern.evaluation.intervals import Score, Scorer
from qkern.evaluation.metric_names import BALANCED_ACCURACY
from qkern.evaluation.metrics import DECIDE, Metric
from qkern.evaluation.splits import Split, mean_training_rows
from qkern.learning.data import TrainingData

_SPLITS_AT_ONCE = 10
"""The most splits whose prepared rows are in memory together. qkern's own rounds have no more."""
_LEAST_THREADED_VALUES = 3000
"""With fewer training rows × columns the fits are mostly Python, and threads would only queue for
the GIL. Not tuned."""


@dataclass(eq=False)
class Candidate:
    """A model to cross-validate."""

    make: Callable[[TrainingData], BaseEstimator]
    """From a split's training rows to an estimator that has yet to be fitted."""
    inputs: Inputs

    def unfitted(self, train: TrainingData) -> BaseEstimator:
        return self.make(train)

    def fit(self, train: TrainingData, metric: Metric) -> BaseEstimator:
        """A model fitted on these rows. If nothing in them varies, it is the baseline."""
        has_constant_columns = is_float_matrix(train.X) and not np.ptp(train.X, axis=0).any()
        if has_constant_columns or not np.ptp(train.y):
            return train.fit(baseline_model(metric, train))
        return train.fit(self.unfitted(train))

    def held_out_outputs(self, inputs: SplitInputs, metric: Metric) -> Array:
        """Fit on a split's training rows, and give the outputs for its test rows."""
        return metric.outputs_of(self.fit(inputs.train, metric), inputs.X_test)


def cross_validate(
    candidates: Sequence[Candidate], splits: Sequence[Split], metric: Metric, label: str = "Scoring"
) -> list[Score]:
    """Prepare, tune and fit each candidate afresh in each split, and score it on the test rows.

    `label` is for the progress bar.
    """
    scorer = Scorer.of_splits(splits, metric)
    return [scorer.score(each) for each in held_out_outputs(candidates, splits, metric, label)]


def held_out_outputs(
    candidates: Sequence[Candidate], splits: Sequence[Split], metric: Metric, label: str
) -> list[Array]:
    """For each candidate, its outputs for the test rows of one split after another."""
    openmp = ThreadpoolController().select(user_api="openmp")

    def run(task: tuple[Candidate, SplitInputs]) -> Array:
        candidate, inputs = task
        # The tasks already fill the cores. A fold's remarks would repeat those on the whole table.
        with openmp.limit(limits=1), ignoring_remarks():
            outputs = candidate.held_out_outputs(inputs, metric)
        advance()
        return outputs

    outputs: list[Array] = []
    forms = dict.fromkeys(candidate.inputs for candidate in candidates)
    with _threads_for(splits), progress(label, len(splits) * len(candidates)) as advance:
        for start in range(0, len(splits), _SPLITS_AT_ONCE):
            batch = splits[start : start + _SPLITS_AT_ONCE]
            # Candidates that take the same form of the rows share its preparation.
            prepared = {
                (split, form): form.prepare(split.train, split.test_positions)
                for split, form in product(batch, forms)
            }
            tasks = [
                (candidate, prepared[split, candidate.inputs])
                for split, candidate in product(batch, candidates)
            ]
            outputs += parallel_map(run, tasks)
    return [np.concatenate(outputs[k :: len(candidates)]) for k in range(len(candidates))]


def baseline_model(metric: Metric, train: TrainingData) -> BaseEstimator:
    """An unfitted model that ignores the features: it gives the mean, or the commonest class."""
    classes = metric.data.classes
    if classes is None:
        return DummyRegressor()
    # The folds differ slightly in their shares of the classes, which must not pass for knowledge.
    if metric.response == DECIDE or metric.name.startswith("roc_auc"):
        return DummyClassifier(strategy="uniform")
    commonest = np.bincount(metric.data.y).argmax()
    if metric.scoring == BALANCED_ACCURACY and commonest in train.y:
        return DummyClassifier(strategy="constant", constant=[classes[commonest]])
    return DummyClassifier(strategy="prior")


def _threads_for(splits: Sequence[Split]) -> AbstractContextManager[object]:
    """A block in which small fits run on one thread."""
    n_values = mean_training_rows(splits) * splits[0].data.X.shape[1]
    return config_context(n_threads=1) if n_values < _LEAST_THREADED_VALUES else nullcontext()
