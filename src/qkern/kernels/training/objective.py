"""A kernel in training: its parameters as one vector, and its loss as the optimisers see it."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import Bounds

from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.backends.gradients import Differences
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.layered import AngleFeatureMap, IQPFeatureMap
from qkern.feature_maps.trainable import theta_of, with_theta
from qkern.kernels.base import Differentiable, Kernel, QuantumKernel
from qkern.kernels.radial import FeatureKernel
from qkern.kernels.scaling import Scaling

Criterion = Callable[[Array], tuple[float, Array]]
"""From a Gram matrix K to a loss and its gradient dLoss/dK."""

_START_FACTORS = 2.0 ** np.arange(-3, 3)
"""The common bandwidths that are tried as a start, from 1/8 to 4. Training goes on from there."""
N_STARTS = 1 + len(_START_FACTORS)
"""The kernel's own scaling is tried too."""
_SPARSITY = 7.0
"""The prior's weight on the factors, beside their squared logarithms. With half or twice as much,
a trained Gaussian kernel's mean score on five small tables was 0.853 or 0.852, against 0.856."""
_LARGEST_LOG_FACTOR = 12
"""A factor stays within e^±12, or 160,000 times either way, so that no trial overflows."""
_DIFFERENCE_STEP = 1e-5
"""Central differences are most exact near the cube root of the rounding error, which is 6e-6."""
_DOMAIN_MARGIN = 1e-3
"""A log factor stays this far inside a map's domain, at whose edge arccos is infinitely steep."""
_STEPS_BACK = 20
"""The number of steps in which a point outside the domain is moved back towards the start."""
_SAME_PHASE = 1e-9
"""Angles that differ by whole turns give phases that agree far more closely than this."""

# To find which inputs a coordinate moves, it is changed by a probe, from a point near the start.
# Any sizes would do that are far above rounding.
_NUDGE = 1e-2
_PROBE = 0.3
_UNMOVED = 1e-14
_STEP_FRACTIONS = np.array([[1], [-1], [1e-2], [-1e-2]])
"""If such a step leaves the domain, its opposite is tried, and then a hundredth of each."""

_LINEAR_ANGLE_MAPS = (AngleFeatureMap, IQPFeatureMap)
"""The maps that turn each qubit by the bandwidth times its column."""
_REFUSALS = (ValueError, ArithmeticError, AssertionError)
"""The ways in which a map, which may be the user's, turns down a value."""


class _PointAndInputs(NamedTuple):
    """A point of the optimiser, and the `Differentiable.inputs` of the kernel there."""

    point: Array
    inputs: Array


@dataclass(frozen=True, eq=False)
class KernelObjective:
    """A point holds the logarithm of a factor on each column, and then theta, as far as trained.

    The kernel's job gives the gradient of its inputs. Those are plain NumPy arithmetic in `encode`,
    which central differences follow to about ten digits.

    A map may have no angles past some values, as with arccos. The factors then stop at a ceiling,
    and any other point outside counts as worse than the start.
    """

    kernel: Kernel
    X: Array
    criterion: Criterion
    penalty: float
    """The prior's weight on the squared logarithms and on the factors, so idle columns fade out."""
    with_theta: bool
    with_bandwidths: bool = False
    turn_rates: Array | None = None
    """The angle for each unit of a scaled column, if the column is to stay within a turn."""
    extremes: Array | None = None
    """The rows that hold each column's ends. X may be a sample that lacks them."""
    ceilings: Array | None = None
    """The largest logarithm of each factor, if the map's domain has an end."""

    @property
    def start(self) -> Array:
        """The point of `kernel` itself."""
        return np.concatenate([np.zeros(self._n_factors), self._theta.ravel()])

    @property
    def bounds(self) -> Bounds | None:
        """The ceilings as bounds for L-BFGS, with room for a central difference below them."""
        if self.ceilings is None:
            return None
        upper = np.append(self.ceilings - 2 * _DIFFERENCE_STEP, np.full(self._theta.size, np.inf))
        return Bounds(ub=upper)

    def kernel_at(self, point: Array) -> Kernel:
        """A copy of the kernel, with the bandwidths and the theta of this point."""
        log_factors, theta = np.split(point, [self._n_factors])
        changes: dict[str, Scaling | FeatureMap] = {}
        if self.with_bandwidths:
            changes["scaling"] = self._scaling_at(log_factors)
        if self.with_theta:
            changes["feature_map"] = with_theta(self._feature_map, theta.reshape(self._theta.shape))
        return self.kernel.but(**changes)

    def losses(self, points: Array) -> Array:
        return np.array([self._loss(point) for point in points])

    def loss_and_gradient(self, point: Array) -> tuple[float, Array]:
        kernel = self.kernel_at(point)
        if not self._is_in_domain(kernel):
            return self._worse_than_start, np.zeros_like(point)
        K, pullback = self._differentiable(kernel).job().run()
        loss, grad_K = self.criterion(K)
        grad_inputs = pullback(2 * grad_K)  # a row is the first of only half its pairs

        # At the edge of a domain, the side of a difference that is outside adds nothing.
        shifted_inputs = (
            self._first_step_in_domain(point, [_DIFFERENCE_STEP * shift]).inputs
            for shift in self._differences.shifts
        )
        changes_by_row = self._differences.pullback(shifted_inputs, grad_inputs)
        gradient = changes_by_row.sum(axis=0) / _DIFFERENCE_STEP
        prior_loss, prior_gradient = self._prior(point)
        gradient[: self._n_factors] += prior_gradient
        return loss + prior_loss, gradient

    def moved_to(self, point: Array) -> Self:
        """The objective that starts from this point, or from the nearest that the map accepts."""
        point = self._back_in_domain(point)  # SPSA has not tried the point where it ends
        kernel = self.kernel_at(point)
        if self.with_theta:
            # A theta within ±π reads better, but only some maps are periodic in it.
            wrapped = point.copy()
            wrapped[self._n_factors :] = (point[self._n_factors :] + np.pi) % (2 * np.pi) - np.pi
            wrapped_kernel = self.kernel_at(wrapped)
            if self._differ_by_whole_turns(kernel, wrapped_kernel):
                kernel = wrapped_kernel
        return replace(self, kernel=kernel)

    def from_best_common_bandwidth(self, standard: Scaling, raw: Scaling | None) -> Self:
        """The objective that trains the bandwidths, from the best of a few that all columns share.

        Far from there the matrix is all ones or the identity, and the loss is flat. A kernel with
        no scaling is tried on the `standard` columns, and on any `raw` ones.
        """
        own = self.kernel.scaling
        if own is None:  # more columns lie further apart, and so need smaller bandwidths
            base, factors = standard, _START_FACTORS / np.sqrt(self.X.shape[1])
        else:
            base, factors = own, _START_FACTORS
        scalings = [base.but(scale=np.multiply(base.scale, factor)) for factor in factors]
        turn_rates = _turn_rates_of_outlier_columns(self.kernel, base)
        if turn_rates is not None:
            scalings = [scaling.within_a_turn(turn_rates) for scaling in scalings]
        unscaled = raw if own is None else own
        scalings.insert(0, scalings[0] if unscaled is None else unscaled)

        kernels = [self.kernel.but(scaling=scaling) for scaling in scalings]
        accepted = [kernel for kernel in kernels if self._is_in_domain(kernel)]
        if not accepted:
            accepted = kernels  # the first one's error will then say why
        candidates = [fix_gamma(kernel, self.X) for kernel in accepted]
        best = min(candidates, key=self._criterion_of)
        if best.scaling is raw:
            turn_rates = None
        objective = replace(self, kernel=best, with_bandwidths=True, turn_rates=turn_rates)
        return objective._with_ceilings()

    def with_converted_map(self) -> Self:
        """The objective with its imported circuit as gates and formulas, so it is read once."""
        imported = self._feature_map
        with suppress(*_REFUSALS):  # the rows may need scaling first
            converted = imported.for_rows(self._scaled_rows(self.kernel))
            if type(converted) is type(imported):
                return replace(self, kernel=self.kernel.but(feature_map=converted))
        return self

    def kernel_with_map(self, imported: FeatureMap) -> Kernel:
        """The kernel with the user's map in place of the converted one, at the trained theta."""
        if self.with_theta:
            imported = with_theta(imported, self._theta)
        return self.kernel.but(feature_map=imported)

    @property
    def _n_factors(self) -> int:
        return self.X.shape[1] if self.with_bandwidths else 0

    @property
    def _feature_map(self) -> FeatureMap:
        return self.kernel._part("feature_map")

    @cached_property
    def _theta(self) -> Array:
        """The map's theta at the start, in its own shape. It is empty if it is not trained."""
        if not self.with_theta:
            return np.empty(0)
        return theta_of(self._feature_map, self._scaled_rows(self.kernel).shape[1])

    def _scaled_rows(self, kernel: Kernel) -> Array:
        scaled, _ = kernel._rows(self.X, None)
        return scaled

    def _scaling_at(self, log_factors: Array) -> Scaling:
        """The kernel's scaling, with each column's scale multiplied by its factor."""
        ceilings = _LARGEST_LOG_FACTOR if self.ceilings is None else self.ceilings
        factors = np.exp(log_factors.clip(-_LARGEST_LOG_FACTOR, ceilings))
        scaling = self.kernel.scaling or Scaling()
        scaling = scaling.but(scale=scaling.scale * factors)
        return scaling if self.turn_rates is None else scaling.within_a_turn(self.turn_rates)

    def _criterion_of(self, kernel: Kernel) -> float:
        loss, _ = self.criterion(kernel(self.X))
        return loss

    def _loss(self, point: Array) -> float:
        kernel = self.kernel_at(point)
        if not self._is_in_domain(kernel):
            return self._worse_than_start
        prior_loss, _ = self._prior(point)
        return self._criterion_of(kernel) + prior_loss

    def _prior(self, point: Array) -> tuple[float, Array]:
        """The penalty on the factors f, Σ log² f + s·Σ (f − 1), and its gradient in their logs."""
        logs = point[: self._n_factors]
        sparse_terms = _SPARSITY * np.exp(logs.clip(max=_LARGEST_LOG_FACTOR))
        value = logs @ logs + (sparse_terms - _SPARSITY).sum()
        return self.penalty * float(value), self.penalty * (2 * logs + sparse_terms)

    def _differentiable(self, kernel: Kernel) -> Differentiable:
        differentiable = kernel.differentiable(self.X)
        assert differentiable is not None, "a kernel with no gradient is trained by SPSA"
        return differentiable

    @cached_property
    def _differences(self) -> Differences:
        """The central differences from a point to the kernel's inputs.

        Coordinates that move different inputs can be shifted together, so this finds which inputs
        each one moves. It looks a little off the start, where a weight of 0 may hide a dependence.
        """
        nudge = _NUDGE * np.random.default_rng(0).uniform(0.5, 1, len(self.start))
        nudge[: self._n_factors] = 0
        center, inputs = self._first_step_in_domain(self.start, nudge * _STEP_FRACTIONS)
        moves = []
        for coordinate, unit_vector in enumerate(np.eye(len(center))):
            may_be_at_ceiling = self.ceilings is not None and coordinate < self._n_factors
            probe = -_PROBE if may_be_at_ceiling else _PROBE
            _, probed_inputs = self._first_step_in_domain(
                center, probe * unit_vector * _STEP_FRACTIONS
            )
            moves.append(np.abs(probed_inputs - inputs).max(axis=0) > _UNMOVED)
        return Differences(np.array(moves))

    def _first_step_in_domain(self, point: Array, steps: Iterable[Array]) -> _PointAndInputs:
        """Where the first step that stays in the map's domain leads, and the kernel's inputs there.

        If every step leaves the domain, the result is for the point itself.
        """
        for step in steps:
            with suppress(*_REFUSALS):
                inputs = self._differentiable(self.kernel_at(point + step)).inputs
                return _PointAndInputs(point + step, inputs)
        return _PointAndInputs(point, self._differentiable(self.kernel_at(point)).inputs)

    def _require_in_domain(self, kernel: Kernel) -> None:
        """Let the kernel's map raise its error, if it has no circuit for some training row."""
        if isinstance(kernel, QuantumKernel):
            rows = self.X if self.extremes is None else np.vstack([self.X, self.extremes])
            scaled, _ = kernel._rows(rows, None)
            kernel._part("feature_map")(scaled)

    def _is_in_domain(self, kernel: Kernel) -> bool:
        """Whether the kernel's map has a circuit for every training row."""
        try:
            self._require_in_domain(kernel)
        except TooLargeError:
            raise
        except _REFUSALS:
            return False
        return True

    @cached_property
    def _worse_than_start(self) -> float:
        """The loss that is given to a point outside the domain.

        It is only a little above the start's, as a line search would answer a huge loss with a
        uselessly short step.
        """
        self._require_in_domain(self.kernel)  # a start that is outside is the user's to mend
        loss = self._criterion_of(self.kernel)
        return loss + 0.1 * abs(loss) + 0.01

    def _back_in_domain(self, point: Array) -> Array:
        """The first point that is in the map's domain, on the way from this one to the start."""
        for share in np.linspace(0, 1, _STEPS_BACK + 1):
            nearer = point + share * (self.start - point)
            if self._is_in_domain(self.kernel_at(nearer)):
                return nearer
        return self.start

    def _with_ceilings(self) -> Self:
        """The objective with a ceiling on each factor, if the map's domain has an end.

        Its scaling then gets bounds too, which keep new rows inside the domain.
        """
        self._require_in_domain(self.kernel)

        def is_accepted(log_factors: Array) -> bool:
            return self._is_in_domain(self.kernel_at(np.append(log_factors, self._theta)))

        try:
            if is_accepted(np.full(self._n_factors, float(_LARGEST_LOG_FACTOR))):
                return self
            edges = [_edge_along(axis, is_accepted) for axis in np.eye(self._n_factors)]
        except TooLargeError:  # a register that grows with the values is no such end
            return self
        scaling = self.kernel.scaling or Scaling()
        if scaling.bounds is None and self.extremes is not None:
            scaling = scaling.but(bounds=(self.extremes.min(axis=0), self.extremes.max(axis=0)))
        ceilings = np.array(edges) - _DOMAIN_MARGIN
        return replace(self, kernel=self.kernel.but(scaling=scaling), ceilings=ceilings)

    def _differ_by_whole_turns(self, kernel: Kernel, other: Kernel) -> bool:
        """Whether the maps of two kernels give the same angles, up to multiples of 2π."""
        rows = self._scaled_rows(kernel)
        # A factor on whole numbers would seem to wrap too, so rows between them are tried,
        # at an irrational share of the way.
        rows = np.vstack([rows, rows + (rows[::-1] - rows) / math.e])
        try:
            angles = kernel._part("feature_map")(rows).angles
            change = angles - other._part("feature_map")(rows).angles
        except _REFUSALS:
            return False
        return np.allclose(np.exp(1j * change), 1, rtol=0, atol=_SAME_PHASE)


def _edge_along(axis: Array, is_accepted: Callable[[Array], bool]) -> float:
    """The largest multiple of `axis` that is accepted as log factors, by bisection from 0."""
    inside, outside = 0.0, float(_LARGEST_LOG_FACTOR)
    while outside - inside > _DOMAIN_MARGIN:
        middle = (inside + outside) / 2
        if is_accepted(middle * axis):
            inside = middle
        else:
            outside = middle
    return inside


def _turn_rates_of_outlier_columns(kernel: Kernel, scaling: Scaling) -> Array | None:
    """The angle for each unit of a column that has outliers, and 0 for the other columns.

    The loss sees it when a column's bulk wraps round, but hardly when its outliers do. So these
    columns are held within a turn. It is None unless each column simply turns one qubit.
    """
    feature_map = given_map(kernel)
    if not isinstance(feature_map, _LINEAR_ANGLE_MAPS):
        return None
    if scaling.bounds is None or scaling.knots is None or scaling.projection is not None:
        return None
    has_outliers = np.ptp(scaling.knots, axis=1).any(axis=1)  # some knot is off the identity
    return np.multiply(feature_map.bandwidth, has_outliers)


def given_map(kernel: Kernel) -> FeatureMap | None:
    """The `feature_map` parameter of any kernel, or None if it has none or leaves it unset."""
    return kernel.get_params(deep=False).get("feature_map")


def fix_gamma(kernel: Kernel, X: Array) -> Kernel:
    """The kernel with a number in place of gamma="scale", so that training does not move it."""
    if not (isinstance(kernel, FeatureKernel) and learns_gamma(kernel)):
        return kernel
    return kernel.but(gamma=kernel.but().fit(X).gamma_)


def learns_gamma(kernel: Kernel) -> bool:
    """Whether this is a projected or radial kernel with gamma="scale"."""
    return isinstance(kernel, FeatureKernel) and kernel.gamma == "scale"
