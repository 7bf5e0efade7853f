"""What designs score on rows that they have not seen, when each fold chooses its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from qkern._utils.threads import parallel_map
from qkern.evaluation.cross_validate import Candidate, cross_validate
from qkern.evaluation.inputs import EncodedInputs
from qkern.evaluation.intervals import Score
from qkern.evaluation.metrics import PREDICT, Metric
from qkern.evaluation.splits import NoFoldsError, Split, own_splits
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.training.weights import learn_weights
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator
from qkern.models.self_tuning import SelfTuningMachine
from qkern.models.tuning import learns_weights
from qkern.rehearsal.spending import kernel_of

TESTED_ROWS = 3000
"""3,000 held-out rows give an accuracy to a point, far better than 200 new rows will show it."""
QUICK_ROWS = 800
"""The rows that a quick rehearsal tests on, and learns weights from. Not tuned."""
_QUICK_GRADIENTS = 9
"""The steps in which a quick rehearsal learns weights. Not tuned."""
_CHOOSING_ROWS = 600
"""The rows on which a fold chooses its design. Not tuned, as only a clear gain is taken."""
_CHOOSING_FOLDS = 3


@dataclass(frozen=True)
class DesignScorer:
    """The splits and the metric on which all the models of a rehearsal are scored."""

    splits: list[Split]
    inputs: EncodedInputs
    metric: Metric
    quick: bool
    """Whether to fit without trying other penalties."""

    def choose(self, models: Mapping[int, SelfTuningMachine], data: TrainingData) -> int:
        """The number of the best model, by folds within these rows.

        A later model must beat the best before it by a standard error.
        """
        numbers = list(models)
        if len(numbers) == 1:
            return numbers[0]
        rng = generator(0)
        data = data.take(data.subsample(_CHOOSING_ROWS, rng))
        try:
            splits = own_splits(data, rng, n_folds=_CHOOSING_FOLDS)
        except NoFoldsError:
            return numbers[0]
        candidates = [self._candidate(lambda _, model=model: model) for model in models.values()]
        scores = cross_validate(candidates, splits, self.metric, "Designs")
        best = 0
        for position, score in enumerate(scores):
            gain = score.less(scores[best])
            if gain.value > gain.standard_error_of_rows:
                best = position
        return numbers[best]

    def choose_in_each_split(self, models: Mapping[int, SelfTuningMachine]) -> dict[bytes, int]:
        """The choice that each split makes from its own training rows, by `rows_key`."""
        trains = [split.train for split in self.splits]
        choices = parallel_map(lambda train: self.choose(models, train), trains)
        return dict(zip(map(rows_key, trains), choices, strict=True))

    def score(self, model_for: Callable[[TrainingData], SelfTuningMachine]) -> Score:
        """The held-out score of the models that `model_for` gives for the splits' training rows."""
        (score,) = cross_validate([self._candidate(model_for)], self.splits, self.metric, "Folds")
        if not np.isfinite(score.value):
            raise ValueError(f"{self.metric.name} is undefined on the held-out rows.")
        return score

    def _candidate(self, model_for: Callable[..., SelfTuningMachine]) -> Candidate:
        """A design's model as it is fitted in a fold: with no more work than the metric needs."""

        def make(train: TrainingData) -> SelfTuningMachine:
            model = model_for(train).but()
            if train.classifies:
                model = model.but(probability=self.metric.response != PREDICT)
            if self.quick and learns_weights(model.kernel):
                return _with_likeliest_weights(model, train)
            return model

        return Candidate(make, self.inputs)


def rows_key(train: TrainingData) -> bytes:
    """What tells one split's training rows from another's."""
    return train.positions.tobytes()


def _with_likeliest_weights(model: SelfTuningMachine, train: TrainingData) -> SelfTuningMachine:
    """qkern's own ridge model, with the weights and the penalty under which y is likeliest.

    That spares the fit its validation.
    """
    data = model.learning_data(train)
    kernel = kernel_of(model)
    assert isinstance(kernel, ProjectedKernel)
    assert isinstance(kernel.scaling, AutoScaling)
    kernel = kernel.but(scaling=kernel.scaling.learned(data))
    data = data.take(data.subsample(QUICK_ROWS, generator(0)))
    features = data.with_rows(kernel.features_job(data.X).run())
    params, noise, _ = learn_weights(features, gradients=_QUICK_GRADIENTS)
    model = model.but(kernel=kernel.but(**params), alpha=noise.ridge)
    # With its kernel and penalty given, a regressor would otherwise take its target as it is.
    return model if train.classifies else model.but(robust_target=True)
