"""The hidden layer of every RBF model: a Gaussian of some width, or any kernel."""

from dataclasses import KW_ONLY, field
from typing import Any, Literal

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from qkern._utils.params import Positive, parametrized
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.kernels.base import Kernel
from qkern.kernels.gaussian import GaussianKernel, median_distance
from qkern.kernels.scaling import Scaling
from qkern.learning.calibration import margins
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial
from qkern.learning.select import Family, Proposer, best_of
from qkern.models.kernel_machine import KernelMachine

REACH = 1e-4
"""A row whose Gaussians sum to less is out of reach: over 4.29σ from every centre."""
_WIDEST, _NARROWEST = 3, -7  # as powers of two of the median distance
_SOFTNESS = 0.2


@parametrized
class RBFModel(KernelMachine):
    """What the models share: `sigma` or `kernel` says what the basis function is."""

    sigma: Positive | Literal["auto", "paper"] = "auto"
    _: KW_ONLY
    kernel: Kernel | None = None
    centers_: Array = field(init=False)

    _default_parts = {"kernel": GaussianKernel}

    @property
    def sigma_(self) -> float | None:
        """The Gaussian's width, in the units of `kernel_.scaling`. None for another kernel."""
        return width(self.kernel_)

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.kernel is not None and self.sigma != "auto":
            raise ValueError("A kernel takes the Gaussian's place: give it or sigma, not both.")

    def _keeps_row_order(self) -> bool:
        return False  # the centres are arranged or drawn, so their pairs are not those of kernel(X)

    def _centers(self) -> Array:
        return self.centers_

    def _bases(
        self,
        data: TrainingData,
        X: Array,
        given: list[Kernel],
        centers: Array,
        rng: np.random.Generator,
    ) -> Proposer:
        """The basis that the parameters fix, or else a search of widths. Returns their trials.

        `data` is a sample of the training rows X.
        """
        if data.classifies and np.ptp(data.y) and not np.ptp(data.X, axis=0).any():
            raise ValueError(
                f"All {len(data)} rows are identical, so nothing tells the classes apart. "
                "Check that X holds the right columns."
            )
        if self.sigma != "auto":
            given = [GaussianKernel(paper_width(centers) if self.sigma == "paper" else self.sigma)]
        if given:
            return (yield Family(given))
        return (yield from search_widths(data.X, Scaling.robust(X), rng))

    def _out_of_reach(self, totals: Array) -> Array:
        return (totals < REACH) & (self.sigma_ is not None)

    def _defer_to_nearest(self, X: Array, totals: Array, decisions: Array, class_of: Any) -> Array:
        """Give a row that is out of reach the `class_of` its nearest centre, by a slight margin.

        Its basis values have vanished, so the bias or a rounding error would decide otherwise.
        `totals` is each row's sum of basis values.
        """
        if len(far := np.flatnonzero(self._out_of_reach(totals))):
            rows, centers = scaled(self.kernel_, X[far]), scaled(self.kernel_, self.centers_)
            nearest = class_of(nearest_centers(rows, centers))
            leads = 2 * nearest - 1 if decisions.ndim == 1 else np.eye(decisions.shape[1])[nearest]
            decisions[far] = REACH * leads
        return decisions


def attenuated(bias: Array, totals: Array) -> Array:
    """A classifier's bias, scaled down where the basis values sum to under 1.

    Each training row sees its own centre, and new rows do not. Under a narrow width, the whole bias
    would outvote their few small basis values.
    """
    return bias * np.minimum(np.maximum(totals, 0), 1)


def width(kernel: Kernel) -> float | None:
    return kernel.sigma if isinstance(kernel, GaussianKernel) else None


def scaled(kernel: Kernel, X: Array) -> Array:
    return X if kernel.scaling is None else kernel.scaling(X)


def paper_width(X: Array) -> float:
    """The greatest distance between rows, over √(2M)."""
    diameter = max(cdist(X[rows], X[rows.start :]).max() for rows in spans(len(X), 256))
    if not 0 < diameter < np.inf:
        raise ValueError(
            f'sigma="paper" is set by the greatest distance between rows, which is {diameter:g} '
            f'here (n_samples={len(X)}). Give a number, or "auto".'
        )
    return float(diameter / np.sqrt(2 * len(X)))


def nearest_centers(X: Array, centers: Array) -> Array:
    """The number of each row's nearest centre, right even where ‖x‖² would swamp the rest."""
    origin = centers.mean(axis=0)
    offsets = centers - origin
    halves = np.square(offsets).sum(axis=1) / 2
    X = np.clip(X - origin, -1e150, 1e150)
    pieces = (X[rows] for rows in spans(len(X), 2**21 // len(centers)))
    return np.concatenate([(halves - piece @ offsets.T).argmin(axis=1) for piece in pieces])


def search_widths(X: Array, scaling: Scaling, rng: np.random.Generator) -> Proposer:
    """Propose Gaussians whose widths are the median distance times powers of two.

    It starts from 1, ½, ¼ and twice the distance between neighbours, where a fine pattern
    would show. It goes on while a width next to the best is untried. Returns their trials.
    """
    rows = scaling(X)
    unit = median_distance(rows, rng)
    distances = cdist(rows[:: 1 + len(rows) // 100], rows)
    spacing = np.median(np.min(distances, axis=1, where=distances > 0, initial=unit))
    powers = sorted({0, -1, -2, int(np.clip(np.log2(2 * spacing / unit), _NARROWEST, 0))})
    trials: list[Trial] = []
    tried: dict[float, int] = {}
    while powers:
        tried |= {unit * 2.0**power: power for power in powers}
        trials += yield Family([GaussianKernel(unit * 2.0**p, scaling=scaling) for p in powers])
        best = tried[best_of(trials).params["sigma"]]
        nearby = {best - 1, best + 1} - set(tried.values())
        powers = sorted(power for power in nearby if _NARROWEST <= power <= _WIDEST)
    return trials


def soft_accuracy(decisions: Array, data: TrainingData, noise: Array | float = 0.0) -> Array:
    """Whether each row is right, averaged with a smooth form of that which breaks ties.

    `noise` is the standard deviation that shots would add to a row's margin.
    """
    leads = margins(decisions, data.y) / decisions.ndim
    return (ndtr(leads / np.hypot(noise, 1e-100)) + ndtr(leads / np.hypot(noise, _SOFTNESS))) / 2
