"""Fitting a design into a number of minutes, by the plans of the device path itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.device.budget import JOB_SECONDS
from qkern.backends.device.errors import BudgetError
from qkern.backends.plan import SECONDS_PER_SHOT, Plan
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.projected import ProjectedKernel
from qkern.learning.data import TrainingData
from qkern.rehearsal.designs import Design
from qkern.rehearsal.device import NO_CAPS, Allowance, Device, timed
from qkern.rehearsal.spending import Spending

_SAFE_SHARE = 0.98
"""A device that proves a little slow must still have time for the predictions."""
_PLANNED_ROWS = 5000


@dataclass(frozen=True)
class Budget:
    """Plans are for stand-ins, which all differ, so that they hold for any rows of that number."""

    device: Device
    data: TrainingData
    n_predict: int

    def spending(self, design: Design, minutes: float, caps: Allowance) -> Spending | None:
        """The design with as many shots as fit, if any useful number does.

        They fit in `minutes`, and in the shots and the money of `caps`.
        """
        allowed = 60 * minutes * _SAFE_SHARE - 1  # a service limits a job in whole seconds
        # A device that claims a quicker pace is not relied on for it.
        total = max(allowed - 2 * JOB_SECONDS, 0) / SECONDS_PER_SHOT
        while spending := design.spending(int(min(total, caps.shots))):
            plan = self._planned(spending)
            seconds, cost = plan.device_seconds or 0, (plan.cost or 0) + plan.session_cost
            if seconds <= allowed and plan.shots <= caps.shots and cost <= caps.money:
                return spending
            affordable = caps.money / cost if cost else 1
            total = min(total, plan.shots) * min(0.99, allowed / seconds, affordable)
        return None

    def too_small(self, designs: Sequence[Design], minutes: float) -> ValueError:
        """The error for a budget that no design fits, with the least that one does."""
        left, work = self.device.left, f"a fit and {self.n_predict:,} predictions"

        def fits(minutes: float, caps: Allowance = NO_CAPS) -> bool:
            return any(self.spending(design, minutes, caps) for design in designs)

        least = max(minutes, 0.01)
        while not fits(least):
            least *= 2
        low = least / 2
        for _ in range(6):
            low, least = (low, middle) if fits(middle := (low + least) / 2) else (middle, least)
        least = _rounded_up(least)
        while not fits(least):
            least = _rounded_up(1.01 * least)
        if not fits(2 * least, Allowance(shots=left.shots)):
            return BudgetError(
                f"The backend's max_executions leaves {left.shots:,.0f} shots, too few for {work}. "
                f"Raise it by {60 * least / SECONDS_PER_SHOT:,.0f}."
            )
        if not fits(2 * least, Allowance(money=left.money)):
            found = (self.spending(design, least, NO_CAPS) for design in designs)
            cost = min(self._planned(spending).cost or 0 for spending in found if spending)
            return BudgetError(
                f"The backend's max_cost leaves {left.money:,.2f}, too little for {work}. The "
                f"smallest design costs about {cost:,.2f}: raise max_cost (--max-cost), or predict "
                "fewer rows."
            )
        is_capped = minutes == left.minutes
        budget = "What the backend's cap leaves" if is_capped else "The budget"
        remedy = f"give minutes={least:g} (--minutes {least:g})"
        if is_capped:
            remedy = f"raise max_minutes (--max-minutes) by {least:g}, or max_cost by their price"
        return ValueError(
            f"{budget} is too small to be of use on {self.device.name}. The least that would do "
            f"is {least:g} minutes, for {work}: {remedy}, or predict fewer rows."
        )

    def fitting(self, model: Any) -> Plan:
        if isinstance(model.kernel, ProjectedKernel):
            return self._measuring(model, model.max_rows)
        X, y = self._stand_ins(model.max_rows, 0), np.resize(self.data.labels, model.max_rows)
        y[:2] = self.data.labels[[self.data.y.argmin(), self.data.y.argmax()]]
        whole = {"robust_target": False} if hasattr(model, "robust_target") else {}
        return timed(model.but(**whole).plan(X, y))

    def predicting(self, model: Any) -> Plan:
        """Many rows are planned as several calls, which costs no less than one."""
        calls, rest = divmod(self.n_predict, _PLANNED_ROWS)
        parts = [(_PLANNED_ROWS, calls), (rest, 1)]
        return sum((self._measuring(model, n) * times for n, times in parts if n * times), Plan(""))

    def _planned(self, spending: Spending) -> Plan:
        model = self.device.unstored(spending.model)
        return self.fitting(model) + self.predicting(model)

    def _measuring(self, model: Any, n_rows: int) -> Plan:
        kernel = model.kernel
        if isinstance(kernel.scaling, AutoScaling):
            shape = n_rows, kernel.scaling.width(self.data.X.shape[1])
            kernel, rows = kernel.but(scaling=None), np.random.default_rng(0).random(shape)
        else:
            rows = self._stand_ins(n_rows, 1)
        if isinstance(kernel, ProjectedKernel):
            return timed(kernel.features_job(rows).plan())
        centres = model.n_landmarks if getattr(model, "learn_landmarks", False) else model.max_rows
        return timed(kernel.plan(rows, self._stand_ins(centres, 2)))

    def _stand_ins(self, count: int, seed: int) -> Array:
        """Random means of rows, so they suit any map or scaling that the rows do."""
        rng, X = np.random.default_rng(seed), self.data.X
        shares = rng.dirichlet(np.ones(4), count).T
        mixed = sum(share[:, None] * X[rng.integers(len(X), size=count)] for share in shares[1:])
        return mixed + shares[0, :, None] * X.mean(axis=0)


def _rounded_up(minutes: float) -> float:
    """To two digits."""
    unit = 10 ** (math.floor(math.log10(minutes)) - 1)
    return float(f"{math.ceil(minutes / unit) * unit:.2g}")
