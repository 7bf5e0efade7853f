"""Sizing a design to a number of minutes, by the same plans that a run on the device makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from sklearn.base import is_regressor

from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern.backends.device.budget import JOB_SECONDS
from qkern.backends.device.errors import BudgetError
from qkern.backends.plan import SECONDS_PER_SHOT, Plan
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.projected import ProjectedKernel
from qkern.learning.data import TrainingData
from qkern.models.ridge.estimators import QuantumRidge, QuantumRidgeClassifier
from qkern.models.self_tuning import SelfTuningMachine
from qkern.rehearsal.designs import DeviceDesign
from qkern.rehearsal.device import NO_CAPS, Allowance, Device, with_device_time
from qkern.rehearsal.spending import Spending, kernel_of

_USABLE_SHARE = 0.98
"""The share of the minutes that a design may fill, so that a device which proves a little slow
still has time for the predictions. Not tuned."""
_LEAST_SHRINKING = 0.99
"""A design that does not fit is tried with at most this share of its shots, so the search ends."""
_ROWS_PER_PLAN = 5000
"""The most new rows that are planned at once, which bounds the time to plan. Not tuned."""
_SMALLEST_MINUTES = 0.01
"""Where the search for the least budget starts: under a second, which no job fits in."""
_BISECTIONS = 6
"""They narrow a factor of 2 to under 2%, about the step of the two digits that an error shows."""


@dataclass(frozen=True)
class BudgetPlanner:
    """Finds how many shots a design can have on a device, and what its models would cost.

    It plans for made-up rows that all differ. Repeated rows cost less, so a plan holds for any
    rows of that number.
    """

    device: Device
    data: TrainingData
    n_predict: int

    def spending(self, design: DeviceDesign, minutes: float, caps: Allowance) -> Spending | None:
        """The design with as many shots as fit, or None if too few do to be of use.

        They fit in `minutes`, and in the shots and the money of `caps`.
        """
        allowed_seconds = 60 * minutes * _USABLE_SHARE - 1  # a service counts whole seconds
        # The fit and the predictions are two jobs. A device that claims a quicker pace than the
        # usual one is not relied on for it.
        total_shots = max(allowed_seconds - 2 * JOB_SECONDS, 0) / SECONDS_PER_SHOT
        while True:
            spending = design.spending(int(min(total_shots, caps.shots)))
            if spending is None:
                return None
            plan = self._whole_plan(spending)
            seconds = plan.device_seconds or 0
            cost = (plan.cost or 0) + plan.session_cost
            if seconds <= allowed_seconds and plan.shots <= caps.shots and cost <= caps.money:
                return spending

            shrinking = min(_LEAST_SHRINKING, allowed_seconds / seconds)
            if cost > 0:
                shrinking = min(shrinking, caps.money / cost)
            total_shots = min(total_shots, plan.shots) * shrinking

    def too_small_error(self, designs: Sequence[DeviceDesign], minutes: float) -> ValueError:
        """The error to raise when no design fits. It names the limit, and what would do."""
        left = self.device.left
        work = f"a fit and {self.n_predict:,} predictions"
        least = self._least_minutes(designs, minutes)
        # With time to spare, only a cap on shots or on money can be in the way.
        ample_minutes = 2 * least
        if not self._any_fits(designs, ample_minutes, Allowance(shots=left.shots)):
            return BudgetError(
                f"The backend's cap leaves {left.shots:,.0f} shots, too few for {work}. "
                f"Raise {setting('max_executions')} by {60 * least / SECONDS_PER_SHOT:,.0f}."
            )
        if not self._any_fits(designs, ample_minutes, Allowance(money=left.money)):
            return BudgetError(
                f"The backend's cap leaves {left.money:,.2f}, too little for {work}. The "
                f"smallest design costs about {self._least_cost(designs, least):,.2f}: raise "
                f"{setting('max_cost')} or predict fewer rows."
            )
        if minutes == left.minutes:
            limit = "What the backend's cap leaves"
            remedy = (
                f"raise {setting('max_minutes')} by {least:g}, or {setting('max_cost')} by their "
                "price"
            )
        else:
            limit = "The budget"
            remedy = f"give {setting('minutes', least)} or more"
        return ValueError(
            f"{limit} is too small to be of use on {self.device.name}. The least that would do "
            f"is {least:g} minutes, for {work}: {remedy}, or predict fewer rows."
        )

    def fit_plan(self, model: SelfTuningMachine) -> Plan:
        """The plan of a fit on as many rows as the model's `max_rows`."""
        n_rows = cast(int, model.max_rows)  # every design sets it
        if isinstance(model.kernel, ProjectedKernel):
            return self._measuring(model, n_rows)
        X = self._made_up_rows(n_rows, seed=0)
        y = np.resize(self.data.labels, n_rows)
        y[:2] = self.data.labels[[self.data.y.argmin(), self.data.y.argmax()]]  # so that y varies
        if is_regressor(model):  # every row counts, whatever its target
            model = model.but(robust_target=False)
        return with_device_time(model.plan(X, y))

    def predict_plan(self, model: SelfTuningMachine) -> Plan:
        """The plan of `n_predict` predictions.

        Many rows are planned as several calls, which cost no less than the one call that is made.
        """
        n_full_calls, n_other_rows = divmod(self.n_predict, _ROWS_PER_PLAN)
        plan = Plan("")
        if n_full_calls:
            plan += self._measuring(model, _ROWS_PER_PLAN) * n_full_calls
        if n_other_rows:
            plan += self._measuring(model, n_other_rows)
        return plan

    def _whole_plan(self, spending: Spending) -> Plan:
        """The plan of the fit and the predictions on the device, as if nothing were stored."""
        model = self.device.model_without_store(spending.model)
        return self.fit_plan(model) + self.predict_plan(model)

    def _any_fits(
        self, designs: Sequence[DeviceDesign], minutes: float, caps: Allowance = NO_CAPS
    ) -> bool:
        """Whether some design fits in these minutes and caps."""
        return any(self.spending(design, minutes, caps) is not None for design in designs)

    def _least_minutes(self, designs: Sequence[DeviceDesign], start: float) -> float:
        """The shortest time that some design fits in, to two digits, by doubling and bisection."""
        enough = max(start, _SMALLEST_MINUTES)
        while not self._any_fits(designs, enough):
            enough *= 2
        too_few = enough / 2
        for _ in range(_BISECTIONS):
            middle = (too_few + enough) / 2
            if self._any_fits(designs, middle):
                enough = middle
            else:
                too_few = middle
        # Rows and shots are whole numbers, so a slightly longer time may fail where this one fits.
        enough = _rounded_up_to_two_digits(enough)
        while not self._any_fits(designs, enough):
            enough = _rounded_up_to_two_digits(1.01 * enough)
        return enough

    def _least_cost(self, designs: Sequence[DeviceDesign], minutes: float) -> float:
        """The price of the cheapest design that fits in these minutes."""
        spendings = [self.spending(design, minutes, NO_CAPS) for design in designs]
        plans = [self._whole_plan(spending) for spending in spendings if spending is not None]
        return min(plan.cost or 0 for plan in plans)

    def _measuring(self, model: SelfTuningMachine, n_rows: int) -> Plan:
        """The plan to measure `n_rows`: their features, or their overlaps with the centres."""
        kernel = kernel_of(model)
        if isinstance(kernel.scaling, AutoScaling):
            # The scaling has yet to be learned, so these stand for rows that it has scaled.
            n_qubits = kernel.scaling.width(self.data.X.shape[1])
            rows = np.random.default_rng(0).random((n_rows, n_qubits))
            kernel = kernel.but(scaling=None)
        else:
            rows = self._made_up_rows(n_rows, seed=1)
        if isinstance(kernel, ProjectedKernel):
            return with_device_time(kernel.features_job(rows).plan())
        centres = self._made_up_rows(_n_centres(model), seed=2)
        return with_device_time(kernel.plan(rows, centres))

    def _made_up_rows(self, n_rows: int, seed: int) -> Array:
        """Distinct rows to plan with, each a random mixture of the mean row and three real ones.

        A mixture lies within the data's range, so it suits any map or scaling that the data do.
        """
        rng = np.random.default_rng(seed)
        X = self.data.X
        share_of_mean, *shares_of_rows = rng.dirichlet(np.ones(4), n_rows).T
        mixtures = np.zeros((n_rows, X.shape[1]))
        for share in shares_of_rows:
            mixtures += share[:, None] * X[rng.integers(len(X), size=n_rows)]
        return mixtures + share_of_mean[:, None] * X.mean(axis=0)


def _n_centres(model: SelfTuningMachine) -> int:
    """How many rows a new row is measured against, under a design's fidelity kernel."""
    if isinstance(model, QuantumRidge | QuantumRidgeClassifier) and model.learn_landmarks:
        return cast(int, model.n_landmarks)
    return cast(int, model.max_rows)


def _rounded_up_to_two_digits(minutes: float) -> float:
    unit = 10 ** (math.floor(math.log10(minutes)) - 1)
    return float(f"{math.ceil(minutes / unit) * unit:.2g}")
