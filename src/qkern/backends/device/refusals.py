"""Whether the caps refuse some work, and in what words. Each refusal names what would allow it.

A run raises the first refusal as a `BudgetError`, and a plan lists them all.
"""

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from qkern._utils.remarks import Remark, setting
from qkern.backends.plan import MINUTE, SHOT, Plan, format_seconds

ROUNDING = 1e-6
"""By how much a sum may pass a cap, in the cap's unit: above any rounding error, and far below a
shot, a second or a cent."""
_PRICE_ARGUMENTS = {SHOT: "price_per_shot", MINUTE: "price_per_minute"}


class Caps(NamedTuple):
    """`max_executions`, `max_minutes` and `max_cost`, as the user set them."""

    executions: float | None
    minutes: float | None
    money: float | None


class Amount(NamedTuple):
    """Some work on a device, in each unit that a cap can have."""

    executions: int
    seconds: float
    money: float | None
    """None if a price is not known."""


class Stage(Enum):
    """How far some work has come. The value says what a refusal then means for it."""

    PLANNED = "It would be refused."
    UNSENT = "None of it was sent."
    UNDER_WAY = "No more is sent."


@dataclass(frozen=True)
class Demand:
    """Work that asks a budget for room, and the phrases in which refusals speak of it."""

    device: str
    needed: Amount
    spent: Amount
    stage: Stage
    is_rerun: bool = False
    """Whether what is spent includes earlier runs of the same work."""

    def needs(self, amount: str) -> str:
        """A clause that says the work needs this amount, and at what cost if that is known."""
        subject = "The rest" if self.stage is Stage.UNDER_WAY else "This"
        if self.needed.money is None:
            return f"{subject} needs {amount}"
        return f"{subject} needs {amount} at a cost of about {self.needed.money:,.2f}"

    def summary(self) -> str:
        """Sentences on the shots, time and money that the work needs, and on its refusal."""
        time = format_seconds(self.needed.seconds)
        amount = f"{self.needed.executions:,} shots in about {time} of device time"
        return f"{self.needs(amount)}. {self.stage.value}"

    def over_cap(self, needed: str, spent: str | None, cap: str, remedy: str) -> str:
        """The sentences of a refusal for passing a cap, from a phrase for each of their parts."""
        clauses = [self.needs(needed)]
        if spent is not None:
            clauses.append(
                f"{spent} with earlier runs of the same work" if self.is_rerun else spent
            )
        clauses.append(f"and {cap}")
        return (
            f"{', '.join(clauses)}. {self.stage.value} Use fewer rows or shots, or allow it with "
            f"{remedy}."
        )

    def least_cap(self, unit: str) -> str:
        """The setting of the least cap in this unit that allows the work."""
        if unit == SHOT:
            return setting("max_executions", int(self.spent.executions + self.needed.executions))
        return setting("max_minutes", math.ceil((self.spent.seconds + self.needed.seconds) / 60))

    def least_cap_on_money(self) -> str:
        """The setting of the least `max_cost` that allows the work."""
        return setting("max_cost", math.ceil((self.spent.money or 0) + (self.needed.money or 0)))


@dataclass(frozen=True)
class NoCap(Remark):
    """The device bills in these units, and neither they nor money have a cap."""

    demand: Demand
    units: tuple[str, ...]

    def __str__(self) -> str:
        demand = self.demand
        caps_in_units = " and ".join(demand.least_cap(unit) for unit in self.units)
        if demand.needed.money is None:
            prices = " and ".join(setting(_PRICE_ARGUMENTS[unit]) for unit in self.units)
            cap_on_money = f"{setting('max_cost')} with {prices}"
        else:
            cap_on_money = demand.least_cap_on_money()
        plurals = " and ".join(f"{unit}s" for unit in self.units)
        return (
            f"{demand.device} is taken to bill by the {' and the '.join(self.units)}, and no cap "
            f"is set on {plurals} or on money. {demand.summary()} To allow it, give "
            f"{caps_in_units}, or {cap_on_money}. Leave room for predictions and retries, which "
            "count too."
        )


@dataclass(frozen=True)
class NoPrice(Remark):
    """Money has a cap, but the price of a unit that the device bills in is not known."""

    demand: Demand
    unit: str

    def __str__(self) -> str:
        return (
            f"The cap on money ({setting('max_cost')}) cannot be kept, as {self.demand.device} "
            f"reports no price for a {self.unit}. {self.demand.summary()} Give "
            f"{setting(_PRICE_ARGUMENTS[self.unit])}, or replace that cap by "
            f"{self.demand.least_cap(self.unit)}."
        )


@dataclass(frozen=True)
class PlanWithoutCost(Remark):
    """Money has a cap, and a plan has no cost: its device is free, or a price is not known."""

    def __str__(self) -> str:
        return f"No price is known. On a paid device, the cap ({setting('max_cost')}) needs one."


@dataclass(frozen=True)
class OverExecutions(Remark):
    """The work would pass `max_executions`."""

    demand: Demand
    cap: float

    def __str__(self) -> str:
        return self.demand.over_cap(
            needed=f"{self.demand.needed.executions:,} executions (circuits × shots)",
            spent=f"{self.demand.spent.executions:,} are spent",
            cap=f"the cap ({setting('max_executions')}) is {self.cap:,.0f}",
            remedy=self.demand.least_cap(SHOT),
        )


@dataclass(frozen=True)
class OverMinutes(Remark):
    """The work would pass `max_minutes`, or the default cap on device time."""

    demand: Demand
    cap: float
    is_default: bool

    def __str__(self) -> str:
        if self.is_default:
            cap = f"the default cap is {self.cap:g} minutes"
        else:
            cap = f"the cap ({setting('max_minutes')}) is {self.cap:g}"
        spent = self.demand.spent.seconds
        return self.demand.over_cap(
            needed=f"about {format_seconds(self.demand.needed.seconds)} of device time",
            spent=f"{format_seconds(spent)} are spent" if spent else None,
            cap=cap,
            remedy=self.demand.least_cap(MINUTE),
        )


@dataclass(frozen=True)
class OverCost(Remark):
    """The work would pass `max_cost`."""

    demand: Demand
    cap: float

    def __str__(self) -> str:
        spent = self.demand.spent.money
        return self.demand.over_cap(
            needed=f"{self.demand.needed.executions:,} shots",
            spent=f"{spent:,.2f} is spent" if spent else None,
            cap=f"the cap ({setting('max_cost')}) is {self.cap:,.2f}",
            remedy=self.demand.least_cap_on_money(),
        )


def refusals(
    demand: Demand,
    caps: Caps,
    *,
    minutes: float | None,
    uncapped: tuple[str, ...],
    unpriced: str | None = None,
) -> list[Remark]:
    """Every reason for which the caps refuse a demand. With none, it is allowed.

    `minutes` is the cap on time in force, which may be a default. `uncapped` are the units that the
    device bills in and that have no cap, and `unpriced` is one whose price is not known.
    """
    needed = demand.needed
    spent = demand.spent
    reasons: list[Remark] = []
    if uncapped:
        reasons.append(NoCap(demand, uncapped))
    if caps.executions is not None and _exceeds(
        caps.executions, spent.executions, needed.executions
    ):
        reasons.append(OverExecutions(demand, caps.executions))
    if minutes is not None and _exceeds(minutes, spent.seconds / 60, needed.seconds / 60):
        reasons.append(OverMinutes(demand, minutes, is_default=caps.minutes is None))
    if caps.money is not None:
        if unpriced is not None:
            reasons.append(NoPrice(demand, unpriced))
        elif needed.money is not None and _exceeds(caps.money, spent.money or 0, needed.money):
            reasons.append(OverCost(demand, caps.money))
    return reasons


def refusals_of_plan(plan: Plan, caps: Caps) -> list[Remark]:
    """Every reason for which a backend that has spent nothing would refuse a plan's work."""
    needed = Amount(
        executions=plan.shots,
        seconds=max(plan.device_seconds or 0, plan.session_seconds),
        money=None if plan.cost is None else plan.cost + plan.session_cost,
    )
    nothing = Amount(executions=0, seconds=0, money=0)
    demand = Demand("This device", needed, spent=nothing, stage=Stage.PLANNED)
    uncapped = plan.uncapped if plan.shots else ()  # stored results need no cap
    reasons = refusals(demand, caps, minutes=plan.max_minutes, uncapped=uncapped)
    if caps.money is not None and plan.cost is None:
        reasons.append(PlanWithoutCost())
    return reasons


def _exceeds(cap: float, spent: float, needed: float) -> bool:
    """Whether more work would pass a cap. Work that needs nothing in its unit never does."""
    return needed > 0 and spent + needed > cap + ROUNDING
