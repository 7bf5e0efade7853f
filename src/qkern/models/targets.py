"""What a regressor makes of far and skewed targets, on the evidence of held-out rows.

The evidence comes from a small Gaussian ridge model, so it costs no circuit and is the same for
every regressor. A target with light tails needs none.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from qkern._utils.remarks import notify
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
from qkern.models.ridge.landmarks import LeaveOneOut

_FAR, _SKEWED = 10, 3
"""In median deviations; and as the ratio of the two tails' lengths."""
_MOST_OUTLYING_WEIGHT, _OUTLYING_RESIDUAL = 0.1, 4
_NEGLIGIBLE_R2, _BY_CHANCE = 0.005, 0.002
_FEWEST_ROWS, _PILOT_ROWS, _PILOT_CENTERS = 20, 1000, 120
_PILOT_WIDTHS, _PILOT_RIDGES = (0.4, 1.2), np.geomspace(10, 1e-5, 7)


def robust_targets(data: TrainingData) -> TrainingData:
    """Without its outliers, and with the target scaled if that predicts better."""
    return with_scaled_target(without_outliers(data))


def without_outliers(data: TrainingData, predictions: Array | None = None) -> TrainingData:
    """Without the rows whose targets are far from the rest, and from their held-out predictions.

    Over a tenth of the weight, or a fifth in one row, is a part of the distribution, and stays.
    """
    if data.classifies:
        return data
    if data.y.ndim > 1:
        foreseen = [None] * data.y.shape[1] if predictions is None else predictions.T
        kept = [each.positions for each in map(without_outliers, _outputs(data), foreseen)]
        return data.take(np.flatnonzero(np.isin(data.positions, reduce(np.intersect1d, kept))))
    median, deviation = _median_and_deviation(data.y)
    is_far = np.abs(data.y - median) > _FAR * deviation
    if not is_far.any():
        return data
    logs = np.arcsinh((data.y - median) / deviation)
    if predictions is None:
        rows, held_out = _pilot_predictions(replace(data, y=logs), is_far)
    else:
        rows, held_out = np.arange(len(data)), np.arcsinh((predictions - median) / deviation)
    logs, is_far, residuals = logs[rows], is_far[rows], logs[rows] - held_out
    _, value, counts = np.unique(logs[~is_far], return_inverse=True, return_counts=True)
    usual = np.average(np.square(residuals[~is_far]), weights=1 / counts[value]) ** 0.5
    # In a long tail that the columns explain, a prediction gets over half way, in logarithms.
    limits = np.maximum(abs(logs) / 2, _OUTLYING_RESIDUAL * usual)
    is_unexplained = is_far & (residuals * np.sign(logs) > limits)
    # Where a third of the rows of about that size are explained, the rest are only near a jump.
    n_explained, n_all = (_count_near(logs, logs[of]) for of in (is_far & ~is_unexplained, is_far))
    is_unexplained &= 3 * n_explained < n_all
    # Few rows could vouch for one at the rim of the columns, or of the predictions.
    lowest, highest = np.quantile(held_out[~is_far], [0.05, 0.95])
    is_foreseen = np.where(logs > 0, held_out > highest, held_out < lowest)
    is_spared = (_is_at_rim(data.X[rows]) | is_foreseen) & (abs(logs) < np.arcsinh(_FAR**2))
    outliers = _by_their_kind(data, rows[is_unexplained & ~is_spared], rows[is_far])
    share = data.weights[outliers].sum() / data.weights.sum()
    if round(share, 6) <= _MOST_OUTLYING_WEIGHT * (2 if len(outliers) == 1 else 1):
        return data.take(np.delete(np.arange(len(data)), outliers))
    note = (
        f"{len(outliers):,} of {len(data):,} targets are far from the rest, and from what the "
        f"others predict: {_values(data.y[outliers])}. They are too many to leave out. "
        "If they stand for missing values, drop those rows."
    )
    notify([note])
    return data


def _by_their_kind(data: TrainingData, outliers: Array, far: Array) -> Array:
    """Far rows that one at a time look alike may together be a code, or a corner of the columns."""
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
    """A rank-sum test on the two columns where these rows stand out most, of all pairs."""
    shifts = rankdata(X, axis=0)[rows].mean(axis=0) / (len(X) + 1) - 0.5
    largest = np.sort(np.square(shifts) * 12 * len(rows))[-2:]  # ranks have the variance 1/12
    n_tries = len(shifts) ** len(largest) / 2
    return bool(chdtrc(len(largest), largest.sum()) * n_tries < _BY_CHANCE)


def left_out(data: TrainingData, kept: TrainingData) -> Array:
    """The positions of the outliers, which the user is told of."""
    is_absent = np.isin(data.positions, kept.positions, invert=True)
    if is_absent.any():
        values = data.y[is_absent]
        if values.ndim > 1:  # each row's furthest output
            medians, deviations = np.transpose([*map(_median_and_deviation, data.y.T)])
            distances = np.abs(values - medians) / np.where(deviations > 0, deviations, np.inf)
            values = values[np.arange(len(values)), distances.argmax(axis=1)]
        note = (
            f"The fit leaves out {counted(is_absent.sum(), 'row')} whose target is far from the "
            f"rest, and from what the others predict: {_values(values)}. "
            "robust_target=False (--keep-outliers) keeps all rows."
        )
        notify([note])
    return np.sort(data.positions[is_absent])


def with_scaled_target(data: TrainingData) -> TrainingData:
    """With the `TargetScaling` that predicts the target best, in its own units, if any does."""
    if data.classifies or len(data) < _FEWEST_ROWS or not (scalings := list(_scalings(data.y))):
        return data
    sample = data.take(data.subsample(_PILOT_ROWS, generator(0)))
    pilot, unit = _Pilot(sample), data.spread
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
    chosen = max(suitable, key=suitable.__getitem__, default=None)
    return replace(data, y=chosen(data.y), target_scaling=chosen) if chosen else data


def with_scaled_outputs(data: TrainingData, robust: bool) -> TrainingData:
    """With several outputs on one scale. If `robust`, each is first scaled as a lone target is."""
    outputs = [with_scaled_target(each) if robust else each for each in _outputs(data)]
    scalings: list[Any] = [each.target_scaling for each in outputs]
    centers = np.array([each.y @ (each.weights / each.weights.sum()) for each in outputs])
    scaling = OutputScaling(scalings, centers, np.array([each.spread for each in outputs]))
    return replace(data, y=scaling(data.y), target_scaling=scaling)


def _outputs(data: TrainingData) -> list[TrainingData]:
    return [replace(data, y=column, strata=quantile_strata(column)) for column in data.y.T]


def bulk_spread(data: TrainingData) -> float:
    """The targets' standard deviation, in which none counts as more than three times far."""
    median, deviation = _median_and_deviation(data.y)
    reach = 3 * _FAR * deviation
    return replace(data, y=data.y.clip(median - reach, median + reach)).spread


def _values(y: Array) -> str:
    return joined((f"{value:g}" for value in np.unique(y)), 4)


def _median_and_deviation(y: Array) -> tuple[float, float]:
    """Of the distinct values, since one that fills most rows, such as 0, says nothing of scale."""
    median = np.median(values := np.unique(y))
    return float(median), float(np.median(np.abs(values - median)))


def _scalings(y: Array) -> Iterator[TargetScaling]:
    """Each has slope 1 at the median, so that C keeps the target's units there."""
    (median, deviation), ends = _median_and_deviation(y), (float(y.min()), float(y.max()))
    if max(ends[1] - median, median - ends[0]) > _FAR * deviation:
        yield TargetScaling(median, deviation, deviation, *ends)
    short, long = sorted((np.quantile(np.unique(y), [0.025, 0.975]) - median).tolist(), key=abs)
    if abs(long) > _SKEWED * abs(short) > 0:
        # The origin from which the three quantiles are in geometric progression.
        width = abs(short) / (abs(long / short) - 1)
        offset = short + width * float(np.sign(short))
        yield TargetScaling(median + offset, width, float(np.hypot(width, offset)), *ends)


def _count_near(points: Array, values: Array) -> Array:
    values = np.sort(values)
    return values.searchsorted(points + 0.5) - values.searchsorted(points - 0.5)


def _is_at_rim(X: Array) -> Array:
    furthest = np.abs(Scaling.robust(X)(X)).max(axis=1).round(6)
    return furthest > np.quantile(furthest, 0.95)


def _pilot_predictions(data: TrainingData, is_far: Array) -> tuple[Array, Array]:
    """Some rows, with all the far ones among them, and their held-out predictions."""
    far, near = np.flatnonzero(is_far), np.flatnonzero(~is_far)
    near = near[data.take(near).subsample(_PILOT_ROWS, generator(0))]
    n_batches, predictions = -(-len(far) // _PILOT_ROWS), np.empty(len(data))
    for start in range(n_batches):
        sample = data.take(rows := np.union1d(near, far[start::n_batches]))
        stands_for = np.where(is_far[rows], n_batches, (len(data) - len(far)) / len(near))
        pilot = _Pilot(replace(sample, weights=sample.weights * stands_for))
        predictions[rows] = pilot.held_out(sample.y)
    rows = np.union1d(near, far)
    return rows, predictions[rows]


class _Pilot:
    """Ridge regression on a few Gaussians. Equal rows may vouch for each other's targets."""

    @serial_blas()
    def __init__(self, data: TrainingData) -> None:
        rng, X = generator(0), Scaling.robust(data.X)(data.X)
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
