"""The variational regressor."""

from dataclasses import replace

import numpy as np

from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import Estimate, Job
from qkern.learning.data import TrainingData
from qkern.learning.scoring import row_scores
from qkern.learning.splitting import generator
from qkern.models.mixins import Regressor
from qkern.models.variational.base import VariationalModel
from qkern.models.variational.losses import RowLosses, squared_error
from qkern.models.variational.training import TrainingJob

_PROBED_ROWS, _CLOSE, _CLEARLY_BETTER, _BY_CHANCE = 200, 0.2, 0.1, 14


@parametrized
class VariationalRegressor(Regressor, VariationalModel):
    """Predicts g·<Φ(x)|W(θ)† f W(θ)|Φ(x)> + b, with θ, g and b trained on the squared error.

    Parameters
    ----------
    feature_map : prepares |Φ(x)> from X, untouched. With None, X may be any raw columns: a
        trained linear layer turns them into RY angles.
    ansatz, depth, entanglement, readout : W and f, as in `VariationalClassifier`.
    optimizer, max_iter, tol, n_restarts, initial_point : as in `VariationalClassifier`.
    batch_size, learning_rate, callback, warm_start, backend : as in `VariationalClassifier`.
    robust_target : whether far targets are left out, and a skewed target is learned on a
        logarithmic scale. "auto" is True unless a feature map is given.
    scoring : what chooses the encoding: a scorer, or its name. None is R².

    Attributes
    ----------
    feature_map_, scaling_, cv_results_, best_index_, theta_ : as in `VariationalClassifier`.
    gain_, bias_ : g, and b of shape (1,), in the units of the target after `target_scaling_`.
    target_scaling_, outliers_ : the target's scale or None, and the rows that were left out.
    n_iter_, loss_curve_ : of the best start. The loss is a share of the target's variance.
    """

    # Fits that stop sooner do not show which decay would overfit, or fit closely, in the end.
    _decays, _tuning_tol = (30.0, 3.0, 0.3, 0.03), 1e-2

    @property
    def gain_(self) -> float:
        return self.model_.gain

    def _row_losses(self, means: Array, bias: Array, targets: Array) -> RowLosses:
        return squared_error(means, bias, targets)

    def _row_scores(self, outputs: Array, data: TrainingData) -> Array:
        return row_scores(outputs, data)

    def _is_given(self) -> bool:
        return self.feature_map is not None

    def _prepared(self, data: TrainingData) -> TrainingData:
        if not self._continues():
            return super()._prepared(data)
        # The weights of the last fit suit the scale that its target had.
        last, kept = self.target_scaling_, super()._prepared(data)
        self._on_own_scale = kept  # until `_start` takes it
        self.target_scaling_ = scaling = last and last.widened(kept.labels)
        y = scaling(kept.labels) if scaling else kept.labels
        return replace(kept, y=y, target_scaling=scaling)

    def _start(self, first: TrainingJob) -> Job[TrainingJob]:
        """A warm start keeps the circuit. If the target's unit is new, g and b are fitted anew."""
        if not self._continues():
            self._target_spread = first.data.spread
            return super()._start(first)
        own = self.__dict__.pop("_on_own_scale")
        rows = own.subsample(_PROBED_ROWS, generator(0))
        bare = replace(first.model, gain=1.0, bias=np.zeros(1))

        def choose(estimate: Estimate) -> TrainingJob:
            gain, bias, least = _best_line(estimate.mean, own.take(rows))
            outputs = first.model.gain * estimate.mean + first.model.bias
            if self._still_suits(outputs, first.data.take(rows), least):
                self._target_spread = max(self._target_spread, first.data.spread)
                return first
            self.target_scaling_, self._target_spread = own.target_scaling, own.spread
            model = replace(first.model, gain=gain, bias=np.array([bias]))
            return TrainingJob(self, model, own, warm=True)

        return bare.decisions(first.backend, own.X[rows]).then(choose)

    @np.errstate(over="ignore")
    def _still_suits(self, outputs: Array, data: TrainingData, least: float) -> bool:
        """Whether the last fit's outputs are about as good as those of the `least` loss."""
        loss = np.average(np.square((outputs - data.y) / data.spread), weights=data.weights)
        if loss - least < max(_CLEARLY_BETTER, _BY_CHANCE * least / len(data)):
            return True
        # A narrow part of the same target has a small spread, of which any error is a large share.
        is_close = np.abs(outputs - data.y).mean() < _CLOSE * self._target_spread
        return bool(is_close and np.ptp(outputs) <= 10 * np.ptp(data.y))


def _best_line(means: Array, data: TrainingData) -> tuple[float, float, float]:
    """g and b, and the share of the target's variance that they leave."""
    shares = data.weights / data.weights.sum()
    x, y = means - shares @ means, (data.y - shares @ data.y) / data.spread
    slope = (shares * x) @ y / max(shares @ np.square(x), 1e-12)
    gain = float(slope * data.spread)
    return gain, shares @ (data.y - gain * means), shares @ np.square(y - slope * x)
