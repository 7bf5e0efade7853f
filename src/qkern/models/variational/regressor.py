"""The variational regressor."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import CompositeJob, Estimate, Job
from qkern.learning.data import TrainingData
from qkern.learning.scoring import row_scores
from qkern.learning.splitting import generator
from qkern.models.mixins import Regressor
from qkern.models.targets import TreatedTarget
from qkern.models.variational.base import VariationalModel
from qkern.models.variational.losses import RowLosses, squared_error
from qkern.models.variational.training import TrainingJob

# These decide whether a warm start has met a target in a new unit. `_BY_CHANCE` is derived, and the
# others are not tuned.
_PROBED_ROWS = 200
"""The rows on which the last fit's circuit is run to tell."""
_CLEARLY_BETTER = 0.1
"""The share of the target's variance that a new gain and bias must win, to be taken."""
_BY_CHANCE = 14
"""The improvement, in units of the noise's variance, that refitting the gain and bias gives by
chance once in 1,000 times. That quantile of χ² with 2 degrees of freedom is 13.8."""
_CLOSE = 0.2
"""A mean error that is small, as a share of the widest spread that the target has had."""
_MOST_RANGE_RATIO = 10
"""The ratio of the outputs' range to the target's that shows another unit, whatever the error."""


class _Line(NamedTuple):
    """The gain and the bias that best turn a circuit's readouts into the target."""

    gain: float
    bias: float
    loss: float
    """The share of the target's variance that they leave."""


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

    _decays = (30.0, 3.0, 0.3, 0.03)  # not tuned
    # Fits that stop sooner do not show which decay would overfit, or fit closely, in the end.
    _tuning_tol = 1e-2

    @property
    def gain_(self) -> float:
        return self.model_.gain

    def _row_losses(self, means: Array, bias: Array, targets: Array) -> RowLosses:
        return squared_error(means, bias, targets)

    def _row_scores(self, outputs: Array, data: TrainingData) -> Array:
        return row_scores(outputs, data)

    def _start_job(self, target: TreatedTarget) -> Job[TrainingJob]:
        if self._is_warm_start():
            return self._warm_start_job(target)
        self._target_spread = target.data.spread
        return super()._start_job(target)

    def _warm_start_job(self, target: TreatedTarget) -> Job[TrainingJob]:
        """Go on from the last fit's circuit, and from its scale, g and b if those still suit.

        If the target comes in a new unit, they do not, and are fitted anew.
        """
        on_new_scale = target.data
        on_last_scale = self._on_last_scale(on_new_scale)
        continued = self._first_training(on_last_scale)
        last = continued.model
        rows = on_new_scale.subsample(_PROBED_ROWS, generator(0))
        bare_circuit = replace(last, gain=1.0, bias=np.zeros(1))
        probe = bare_circuit.decisions(continued.backend, on_new_scale.X[rows])

        def choose(readouts: Estimate) -> TrainingJob:
            line = _best_line(readouts.mean, on_new_scale.take(rows))
            last_outputs = last.gain * readouts.mean + last.bias
            if self._still_suits(last_outputs, on_last_scale.take(rows), line.loss):
                self._store_target(replace(target, data=on_last_scale))
                self._target_spread = max(self._target_spread, on_last_scale.spread)
                return continued
            self._store_target(target)
            self._target_spread = on_new_scale.spread
            model = replace(last, gain=line.gain, bias=np.array([line.bias]))
            return TrainingJob(self, model, on_new_scale, warm=True)

        return CompositeJob(lambda: choose(probe.run()), [probe, continued])

    def _on_last_scale(self, data: TrainingData) -> TrainingData:
        """The data with its target on the scale of the last fit, which that fit's weights suit."""
        if self.target_scaling_ is None:
            return replace(data, y=data.labels, target_scaling=None)
        scaling = self.target_scaling_.widened(data.labels)
        return replace(data, y=scaling(data.labels), target_scaling=scaling)

    @np.errstate(over="ignore")
    def _still_suits(self, outputs: Array, data: TrainingData, least_loss: float) -> bool:
        """Whether the last fit's outputs are about as good as the best gain and bias would give."""
        loss = np.average(np.square((outputs - data.y) / data.spread), weights=data.weights)
        if loss - least_loss < max(_CLEARLY_BETTER, _BY_CHANCE * least_loss / len(data)):
            return True
        # A narrow part of the same target has a small spread, of which any error is a large share.
        is_close = np.abs(outputs - data.y).mean() < _CLOSE * self._target_spread
        return bool(is_close and np.ptp(outputs) <= _MOST_RANGE_RATIO * np.ptp(data.y))


def _best_line(means: Array, data: TrainingData) -> _Line:
    """The weighted least-squares line from a circuit's mean readouts to the target."""
    shares = data.weights / data.weights.sum()
    x = means - shares @ means
    y = (data.y - shares @ data.y) / data.spread
    slope = (shares * x) @ y / max(shares @ np.square(x), 1e-12)  # the readouts may be constant
    gain = float(slope * data.spread)
    return _Line(
        gain, bias=shares @ (data.y - gain * means), loss=shares @ np.square(y - slope * x)
    )
