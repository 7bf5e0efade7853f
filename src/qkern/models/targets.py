"""What a regressor makes of far and skewed targets, on the evidence of held-out rows.

The evidence comes from a small Gaussian ridge model, so it costs no circuit and is the same for
every regressor. A target with light tails needs none.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self, cast

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from qkern._utils.remarks import Remark, notify, setting
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern._utils.wording import counted, joined
from qkern.kernels.gaussian import GaussianKernel, median_distance
from qkern.kernels.nystroem import inverse_root
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.scoring import row_scores
from qkern.learning.splitting import generator, quantile_strata
from qkern.learning.target_scaling import OutputScaling, TargetScaling
from qkern.models.ridge.leave_one_out import LeaveOneOut

# The thresholds of this module are rules of thumb.
_FAR = 10
"""The median deviations from the median, beyond which a target is far."""
_SKEWED = 3
"""The ratio of the two tails' lengths, beyond which a target is skewed."""
_MOST_OUTLYING_WEIGHT = 0.1
"""The largest share of the rows' weight that may be left out."""
_OUTLYING_RESIDUAL = 4
"""The least residual of an outlier, in multiples of the usual one."""
_NEGLIGIBLE_R2 = 0.005
"""The loss of R² that a scaling of the target may cost."""
_BY_CHANCE = 0.002
"""The p-value under which far rows count as gathered in a corner of the columns."""
_FEWEST_ROWS = 20
"""With fewer rows, no target is scaled."""
# The pilot model that gives the evidence: its size, and the grid that it is tuned on.
_PILOT_ROWS = 1000
_PILOT_CENTERS = 120
_PILOT_WIDTHS = (0.4, 1.2)
"""As multiples of the median distance between its centres."""
_PILOT_RIDGES = np.geomspace(10, 1e-5, 7)


@dataclass(frozen=True)
class OutliersLeftOut(Remark):
    """A fit leaves out rows whose targets are far, and unexplained."""

    n_rows: int
    values: tuple[float, ...]
    """Their distinct targets."""

    def __str__(self) -> str:
        return (
            f"The fit leaves out {counted(self.n_rows, 'row')} whose target is far from the "
            f"rest, and from what the others predict: {_listed_values(self.values)}. "
            f"{setting('robust_target', False)} keeps all rows."
        )


@dataclass(frozen=True)
class OutliersKept(Remark):
    """A fit keeps rows whose targets are far and unexplained, because there are too many."""

    n_outliers: int
    n_rows: int
    values: tuple[float, ...]
    """The outliers' distinct targets."""

    def __str__(self) -> str:
        return (
            f"{self.n_outliers:,} of {self.n_rows:,} targets are far from the rest, and from what "
            f"the others predict: {_listed_values(self.values)}. They are too many to leave out. "
            "If they stand for missing values, drop those rows."
        )


@dataclass(frozen=True)
class TreatedTarget:
    """The data that a model learns from, with the target on the scale that it is learned on."""

    data: TrainingData
    outliers: Array
    """The positions of the rows that were left out, among those that the user gave."""

    @classmethod
    def untouched(cls, data: TrainingData) -> Self:
        return cls(data, outliers=np.zeros(0, int))


def treat_target(data: TrainingData, *, robust: bool, keep_units: bool) -> TreatedTarget:
    """Put several outputs on one scale. If `robust`, also leave out outliers and rescale a target.

    With `keep_units`, a lone target is never rescaled.
    """
    kept = without_outliers(data) if robust else data
    if data.y.ndim > 1:
        kept = _with_scaled_outputs(kept, robust)
    elif robust and not keep_units:
        kept = with_scaled_target(kept)
    return TreatedTarget(kept, outliers=report_outliers(data, kept))


def robust_targets(data: TrainingData) -> TrainingData:
    """The data without its outliers, and with the target scaled if that predicts better."""
    return with_scaled_target(without_outliers(data))


def without_outliers(data: TrainingData, predictions: Array | None = None) -> TrainingData:
    """Leave out the rows whose targets are far from the rest, and from held-out `predictions`.

    Over a tenth of the weight, or a fifth in one row, is a part of the distribution, and stays.
    """
    if data.classifies:
        return data
    if data.y.ndim > 1:
        return _without_outliers_of_any_output(data, predictions)
    median, deviation = _median_and_deviation(data.y)
    is_far = np.abs(data.y - median) > _FAR * deviation
    if not is_far.any():
        return data
    logs = np.arcsinh((data.y - median) / deviation)
    if predictions is None:
        rows, held_out = _pilot_predictions(replace(data, y=logs), is_far)
    else:
        rows = np.arange(len(data))
        held_out = np.arcsinh((predictions - median) / deviation)
    logs, is_far = logs[rows], is_far[rows]
    residuals = logs - held_out
    _, value, counts = np.unique(logs[~is_far], return_inverse=True, return_counts=True)
    usual = np.average(np.square(residuals[~is_far]), weights=1 / counts[value]) ** 0.5
    # In a long tail that the columns explain, a prediction gets over half way, in logarithms.
    limits = np.maximum(abs(logs) / 2, _OUTLYING_RESIDUAL * usual)
    is_unexplained = is_far & (residuals * np.sign(logs) > limits)
    # Where a third of the rows of about that size are explained, the rest are only near a jump.
    n_explained = _count_near(logs, logs[is_far & ~is_unexplained])
    is_unexplained &= 3 * n_explained < _count_near(logs, logs[is_far])
    # Few rows could vouch for one at the rim of the columns, or of the predictions.
    lowest, highest = np.quantile(held_out[~is_far], [0.05, 0.95])
    is_foreseen = np.where(logs > 0, held_out > highest, held_out < lowest)
    is_spared = (_is_at_rim(data.X[rows]) | is_foreseen) & (abs(logs) < np.arcsinh(_FAR**2))
    outliers = _by_their_kind(data, rows[is_unexplained & ~is_spared], rows[is_far])
    share = data.weights[outliers].sum() / data.weights.sum()
    most_share = 2 * _MOST_OUTLYING_WEIGHT if len(outliers) == 1 else _MOST_OUTLYING_WEIGHT
    if round(share, 6) <= most_share:
        return data.take(np.delete(np.arange(len(data)), outliers))
    notify([OutliersKept(len(outliers), len(data), _distinct(data.y[outliers]))])
    return data


def _without_outliers_of_any_output(data: TrainingData, predictions: Array | None) -> TrainingData:
    kept_positions = []
    for column, output in enumerate(_outputs(data)):
        own_predictions = None if predictions is None else predictions[:, column]
        kept_positions.append(without_outliers(output, own_predictions).positions)
    is_kept = np.isin(data.positions, reduce(np.intersect1d, kept_positions))
    return data.take(np.flatnonzero(is_kept))


def _by_their_kind(data: TrainingData, outliers: Array, far: Array) -> Array:
    """The outliers, after judging the far rows together.

    A value that is mostly an outlier is a code, and all its rows go. Far rows that gather in a
    corner of the columns are real, and all stay.
    """
    _, value, counts = np.unique(data.y, return_inverse=True, return_counts=True)
    n_outlying = np.bincount(value[outliers], minlength=len(counts))
    is_code = ((n_outlying > 2) & (2 * n_outlying > counts))[value]
    outliers, far = outliers[~is_code[outliers]], far[~is_code[far]]
    is_high = data.y[far] > np.median(data.y)
    for side in (far[is_high], far[~is_high]):
        if len(side) > 2 and np.isin(side, outliers).any() and _are_gathered(data.X, side):
            outliers = np.setdiff1d(outliers, side)
    return np.union1d(outliers, np.flatnonzero(is_code))


def _are_gathered(X: Array, rows: Array) -> bool:
    """Whether these rows gather, by a rank-sum test on the two columns where they stand out."""
    shifts = rankdata(X, axis=0)[rows].mean(axis=0) / (len(X) + 1) - 0.5
    largest = np.sort(np.square(shifts) * 12 * len(rows))[-2:]  # ranks have the variance 1/12
    n_tries = len(shifts) ** len(largest) / 2
    return bool(chdtrc(len(largest), largest.sum()) * n_tries < _BY_CHANCE)


def report_outliers(data: TrainingData, kept: TrainingData) -> Array:
    """Tell the user which rows of `data` are not among those `kept`, and give their positions."""
    is_absent = np.isin(data.positions, kept.positions, invert=True)
    if is_absent.any():
        values = data.y[is_absent]
        if values.ndim > 1:  # each row's furthest output
            medians, deviations = np.transpose([*map(_median_and_deviation, data.y.T)])
            distances = np.abs(values - medians) / np.where(deviations > 0, deviations, np.inf)
            values = values[np.arange(len(values)), distances.argmax(axis=1)]
        notify([OutliersLeftOut(len(values), _distinct(values))])
    return np.sort(data.positions[is_absent])


def with_scaled_target(data: TrainingData) -> TrainingData:
    """The data under the `TargetScaling` that predicts the target best, if any beats none."""
    if data.classifies or len(data) < _FEWEST_ROWS:
        return data
    scalings = list(_scalings(data.y))
    if not scalings:
        return data
    sample = data.take(data.subsample(_PILOT_ROWS, generator(0)))
    pilot = _Pilot(sample)
    unit = data.spread
    shares = sample.weights / sample.weights.sum()
    plain = np.abs(pilot.held_out(sample.y) - sample.y) / unit
    hides_bulk = unit > _FAR * bulk_spread(data)  # tuning would not see the errors of most rows
    distinct = np.unique(sample.y, return_index=True)[1]  # many zeros must not be the typical row
    suitable: dict[TargetScaling, float] = {}
    for scaling in scalings:
        errors = np.abs(scaling.inverse(pilot.held_out(scaling(sample.y))) - sample.y) / unit
        gains = np.square(plain) - np.square(errors)
        gain = gains @ shares
        doubt = float(np.linalg.norm(shares * (gains - gain)))
        # A few large targets decide R². Where they leave it open, the typical row decides.
        typical_gain = np.median(plain[distinct]) / max(np.median(errors[distinct]), 1e-12)
        is_open = gain > -max(doubt, _NEGLIGIBLE_R2)
        if (is_open and (typical_gain > 2 or hides_bulk)) or (gain > doubt and typical_gain > 1):
            suitable[scaling] = typical_gain
    if not suitable:
        return data
    chosen = max(suitable, key=suitable.__getitem__)
    return replace(data, y=chosen(data.y), target_scaling=chosen)


def _with_scaled_outputs(data: TrainingData, robust: bool) -> TrainingData:
    """Standardise several outputs. If `robust`, each is first scaled as a lone target is."""
    outputs = _outputs(data)
    if robust:
        outputs = [with_scaled_target(each) for each in outputs]
    scalings = [cast(TargetScaling | None, each.target_scaling) for each in outputs]
    centers = np.array([each.y @ (each.weights / each.weights.sum()) for each in outputs])
    scaling = OutputScaling(scalings, centers, np.array([each.spread for each in outputs]))
    return replace(data, y=scaling(data.y), target_scaling=scaling)


def _outputs(data: TrainingData) -> list[TrainingData]:
    """The data of each of several outputs, as if it were the only target."""
    return [replace(data, y=column, strata=quantile_strata(column)) for column in data.y.T]


def bulk_spread(data: TrainingData) -> float:
    """The targets' standard deviation, in which none counts as more than three times far."""
    median, deviation = _median_and_deviation(data.y)
    reach = 3 * _FAR * deviation
    return replace(data, y=data.y.clip(median - reach, median + reach)).spread


def _distinct(y: Array) -> tuple[float, ...]:
    return tuple(np.unique(y).tolist())


def _listed_values(values: tuple[float, ...]) -> str:
    return joined((f"{value:g}" for value in values), most=4)


def _median_and_deviation(y: Array) -> tuple[float, float]:
    """The median of the distinct values, and their median distance from it.

    A value that fills most rows, such as 0, says nothing of the scale, so each counts once.
    """
    values = np.unique(y)
    median = np.median(values)
    return float(median), float(np.median(np.abs(values - median)))


def _scalings(y: Array) -> Iterator[TargetScaling]:
    """The logarithmic scales worth trying: one if y has far values, and one if it is skewed.

    Each has slope 1 at the median, so that C keeps the target's units there.
    """
    median, deviation = _median_and_deviation(y)
    low, high = float(y.min()), float(y.max())
    if max(high - median, median - low) > _FAR * deviation:
        yield TargetScaling(median, deviation, deviation, low, high)
    short, long = sorted((np.quantile(np.unique(y), [0.025, 0.975]) - median).tolist(), key=abs)
    if abs(long) > _SKEWED * abs(short) > 0:
        # The origin from which the three quantiles are in geometric progression.
        width = abs(short) / (abs(long / short) - 1)
        offset = short + width * float(np.sign(short))
        yield TargetScaling(median + offset, width, float(np.hypot(width, offset)), low, high)


def _count_near(points: Array, values: Array) -> Array:
    """For each point, the number of values within a half of it."""
    values = np.sort(values)
    return values.searchsorted(points + 0.5) - values.searchsorted(points - 0.5)


def _is_at_rim(X: Array) -> Array:
    """Whether each row is among the twentieth that lie furthest out in some column."""
    furthest = np.abs(Scaling.robust(X)(X)).max(axis=1).round(6)
    return furthest > np.quantile(furthest, 0.95)


def _pilot_predictions(data: TrainingData, is_far: Array) -> tuple[Array, Array]:
    """Some rows, with all the far ones among them, and their held-out predictions."""
    far, near = np.flatnonzero(is_far), np.flatnonzero(~is_far)
    near = near[data.take(near).subsample(_PILOT_ROWS, generator(0))]
    n_batches = math.ceil(len(far) / _PILOT_ROWS)
    predictions = np.empty(len(data))
    for start in range(n_batches):
        rows = np.union1d(near, far[start::n_batches])
        sample = data.take(rows)
        stands_for = np.where(is_far[rows], n_batches, (len(data) - len(far)) / len(near))
        pilot = _Pilot(replace(sample, weights=sample.weights * stands_for))
        predictions[rows] = pilot.held_out(sample.y)
    rows = np.union1d(near, far)
    return rows, predictions[rows]


class _Pilot:
    """Ridge regression on a few Gaussians. Equal rows may vouch for each other's targets."""

    @serial_blas()
    def __init__(self, data: TrainingData) -> None:
        rng = generator(0)
        X = Scaling.robust(data.X)(data.X)
        centers = X[data.subsample(_PILOT_CENTERS, rng)]
        kernels = [GaussianKernel(w * median_distance(centers, rng)) for w in _PILOT_WIDTHS]
        self.data = data
        # The columns themselves reach the far rows that no centre is near.
        linear = X[:, :_PILOT_CENTERS] / 10
        self.features = [
            np.hstack([k.dot(X, centers, inverse_root(k(centers))), linear]) for k in kernels
        ]

    @serial_blas()
    def held_out(self, y: Array) -> Array:
        """Each row's prediction by the others, at the best width and ridge."""
        data = replace(self.data, y=y)
        fit = LeaveOneOut(data, _PILOT_RIDGES * data.weights.mean(), row_scores, links=False)
        paths = np.vstack([fit.of_features(features)[..., 0] for features in self.features])
        return paths[np.argmax(row_scores(paths, data) @ data.weights)]
