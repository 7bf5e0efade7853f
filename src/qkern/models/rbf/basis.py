"""The hidden layer of every RBF model: a Gaussian of some width, or any kernel."""

from collections.abc import Callable
from dataclasses import KW_ONLY, field
from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from qkern._utils.params import Positive, parametrized
from qkern._utils.rows import Array
from qkern._utils.threads import spans
from qkern.backends.jobs import CompositeJob, Job
from qkern.kernels.base import Kernel
from qkern.kernels.gaussian import GaussianKernel, median_distance
from qkern.kernels.scaling import Scaling
from qkern.learning.calibration import margins
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial
from qkern.learning.select import Family, Proposer, best_of
from qkern.models.kernel_machine import KernelMachine
from qkern.models.matrices import TrainingMatrices
from qkern.models.resolving import given_kernels_job

REACH = 1e-4
"""A row whose Gaussians sum to less is out of reach: over 4.29σ from every centre."""
# A width is the median distance between rows times a power of two, within these limits. They are
# not tuned.
_WIDEST_POWER = 3
_NARROWEST_POWER = -7
_SPACING_ROWS = 100
"""The rows whose nearest neighbours show the spacing. Not tuned: they are enough for a median."""
_SOFTNESS = 0.2
"""The margin over which `soft_accuracy` goes from wrong to right.

On six public tables `RBFNetworkClassifier` loses .01 at half of it, and nothing at twice.
"""
_DISTANCE_BLOCK_ROWS = 256
"""The rows whose distances to all others are held at once. It bounds only the memory."""
_DISTANCE_BLOCK_VALUES = 2**21
"""The distances from rows to centres that are held at once: 16 MB."""


@parametrized
class RBFModel(KernelMachine):
    """What the RBF models share: `sigma` or `kernel` says what the basis function is."""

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

    def _tunes_width(self) -> bool:
        """Whether neither a kernel nor a width was given."""
        return self.kernel is None and self.sigma == "auto"

    def _centers(self) -> Array:
        return self.centers_

    def _given_kernel_job(
        self, data: TrainingData, matrices: TrainingMatrices
    ) -> Job[Kernel | None]:
        """The job that fits a copy of `kernel`, and gives that or None. It plans the whole fit."""
        if self.kernel is not None:
            return given_kernels_job(self.kernel, data, matrices).then(lambda kernels: kernels[0])
        return CompositeJob(matrices.require_room, lambda: matrices.jobs(GaussianKernel()))

    def _propose_bases(
        self,
        sample: TrainingData,
        X: Array,
        given: Kernel | None,
        centers: Array,
        rng: np.random.Generator,
    ) -> Proposer:
        """Propose the basis function that the parameters fix, or else search the widths.

        `sample` is some of the training rows X. It returns the trials of all that it proposed.
        """
        has_several_classes = sample.classifies and np.ptp(sample.y) > 0
        if has_several_classes and not np.ptp(sample.X, axis=0).any():
            raise ValueError(
                f"All {len(sample)} rows are identical, so nothing tells the classes apart. "
                "Check that X holds the right columns."
            )
        if given is not None:
            return (yield Family([given]))
        if self.sigma == "auto":
            return (yield from search_widths(sample.X, Scaling.robust(X), rng))
        sigma = paper_width(centers) if self.sigma == "paper" else self.sigma
        return (yield Family([GaussianKernel(sigma)]))

    def _out_of_reach(self, totals: Array) -> Array:
        """Whether each row's Gaussians, which sum to `totals`, vanish. Other kernels never do."""
        return (totals < REACH) & (self.sigma_ is not None)

    def _defer_to_nearest(
        self, X: Array, totals: Array, decisions: Array, class_of: Callable[[Array], Array]
    ) -> Array:
        """Give a row that is out of reach the `class_of` its nearest centre, by a slight margin.

        Its basis values have vanished, so the bias or a rounding error would decide otherwise.
        `totals` is each row's sum of basis values. The decisions are changed in place.
        """
        out_of_reach = np.flatnonzero(self._out_of_reach(totals))
        if len(out_of_reach) == 0:
            return decisions
        rows = scaled(self.kernel_, X[out_of_reach])
        centers = scaled(self.kernel_, self.centers_)
        codes = class_of(nearest_centers(rows, centers))
        if decisions.ndim == 1:
            decisions[out_of_reach] = REACH * (2 * codes - 1)
        else:
            decisions[out_of_reach] = REACH * np.eye(decisions.shape[1])[codes]
        return decisions


def attenuated(bias: Array, totals: Array) -> Array:
    """A classifier's bias, scaled down where the basis values sum to under 1.

    Each training row sees its own centre, and new rows do not. Under a narrow width, the whole bias
    would outvote their few small basis values.
    """
    return bias * np.minimum(np.maximum(totals, 0), 1)


def width(kernel: Kernel) -> float | None:
    """A Gaussian kernel's σ, or None for any other kernel."""
    return kernel.sigma if isinstance(kernel, GaussianKernel) else None


def scaled(kernel: Kernel, X: Array) -> Array:
    """The rows as the kernel sees them, after its scaling."""
    return X if kernel.scaling is None else kernel.scaling(X)


def paper_width(X: Array) -> float:
    """The paper's σ for M rows: the greatest distance between them, over √(2M)."""
    blocks = spans(len(X), _DISTANCE_BLOCK_ROWS)
    diameter = max(cdist(X[rows], X[rows.start :]).max() for rows in blocks)
    if not 0 < diameter < np.inf:
        raise ValueError(
            f'sigma="paper" is set by the greatest distance between rows, which is {diameter:g} '
            f'here (n_samples={len(X)}). Give a number, or "auto".'
        )
    return float(diameter / np.sqrt(2 * len(X)))


def nearest_centers(X: Array, centers: Array) -> Array:
    """The number of each row's nearest centre, right even where ‖x‖² would swamp the rest."""
    origin = centers.mean(axis=0)
    centers = centers - origin
    X = np.clip(X - origin, -1e150, 1e150)  # so that no product overflows
    half_squares = np.square(centers).sum(axis=1) / 2
    # ‖x − c‖²/2 is ‖c‖²/2 − x·c, but for ‖x‖²/2, which is the same for all centres.
    blocks = spans(len(X), _DISTANCE_BLOCK_VALUES // len(centers))
    return np.concatenate([(half_squares - X[rows] @ centers.T).argmin(axis=1) for rows in blocks])


def search_widths(X: Array, scaling: Scaling, rng: np.random.Generator) -> Proposer:
    """Propose Gaussians whose widths are the median distance times powers of two.

    It starts from 1, ½, ¼ and twice the distance between neighbours, where a fine pattern
    would show. It goes on while a width next to the best is untried. Returns their trials.
    """
    rows = scaling(X)
    median = median_distance(rows, rng)
    distances = cdist(rows[:: 1 + len(rows) // _SPACING_ROWS], rows)
    spacing = np.median(np.min(distances, axis=1, where=distances > 0, initial=median))
    finest_power = int(np.clip(np.log2(2 * spacing / median), _NARROWEST_POWER, 0))
    powers = sorted({0, -1, -2, finest_power})
    trials: list[Trial] = []
    power_of_width: dict[float, int] = {}
    while powers:
        widths = [median * 2.0**power for power in powers]
        power_of_width.update(zip(widths, powers, strict=True))
        trials += yield Family([GaussianKernel(sigma, scaling=scaling) for sigma in widths])
        best_power = power_of_width[best_of(trials).params["sigma"]]
        untried = {best_power - 1, best_power + 1} - set(power_of_width.values())
        powers = sorted(power for power in untried if _NARROWEST_POWER <= power <= _WIDEST_POWER)
    return trials


def soft_accuracy(decisions: Array, data: TrainingData, noise: Array | float = 0.0) -> Array:
    """Whether each row is right, averaged with a smooth form of that which breaks ties.

    `noise` is the standard deviation that shots would add to a row's margin.
    """
    leads = margins(decisions, data.y)
    if decisions.ndim == 2:  # a class's lead then counts both its own score and its rival's
        leads = leads / 2
    chance_of_right = ndtr(leads / np.hypot(noise, 1e-100))  # 0 or 1 without noise
    smooth = ndtr(leads / np.hypot(noise, _SOFTNESS))
    return (chance_of_right + smooth) / 2
