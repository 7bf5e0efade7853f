"""The words in which a budget refuses work. Each names the option that would allow it."""

import math
from typing import NamedTuple

from qkern.backends.device.errors import BudgetError
from qkern.backends.plan import MINUTE, SHOT, format_seconds

_PRICE_OPTIONS = {SHOT: "price_per_shot", MINUTE: "price_per_minute"}
_CAP_OPTIONS = {SHOT: "max_executions", MINUTE: "max_minutes"}


class Amount(NamedTuple):
    """Some work on a device, in each unit that a cap can have."""

    executions: int
    seconds: float
    money: float | None
    """None if a price is not known."""


class Refusal(NamedTuple):
    device: str
    needed: Amount
    spent: Amount
    under_way: bool
    """Whether part of the work has been sent."""
    is_rerun: bool
    """Whether what is spent includes earlier runs of the same work."""

    def no_cap(self, units: list[str]) -> BudgetError:
        """For a device that bills in these units, none of which has a cap."""
        allowed_by = " and ".join(map(self._cap_in, units))
        if self.needed.money is None:
            prices = " and ".join(_option(_PRICE_OPTIONS[unit]) for unit in units)
            allowed_by += f", or {_option('max_cost')} with {prices}"
        else:
            allowed_by += f", or {self._cap_on_money()}"
        what = " and ".join(f"{unit}s" for unit in units)
        return BudgetError(
            f"{self.device} is taken to bill by the {' and the '.join(units)}, and no cap is set "
            f"on {what} or on money. {self._planned()} {self._outcome} To allow it, give "
            f"{allowed_by}. Leave room for predictions and retries, which count too."
        )

    def no_price(self, unit: str) -> BudgetError:
        """For a cap on money, where the price of this unit is not known."""
        return BudgetError(
            f"max_cost cannot be kept, as {self.device} reports no price for a {unit}. "
            f"{self._planned()} {self._outcome} Give {_option(_PRICE_OPTIONS[unit])}, or replace "
            f"max_cost by {self._cap_in(unit)}."
        )

    def over_executions(self, cap: float) -> BudgetError:
        needed, spent = self.needed.executions, self.spent.executions
        return BudgetError(
            f"{self._needs} {needed:,} executions (circuits × shots){self._at_a_cost}, {spent:,} "
            f"are spent{self._earlier}, and max_executions is {cap:,.0f}. {self._outcome} Use "
            f"fewer rows or shots, or allow it with {self._cap_in(SHOT)}."
        )

    def over_minutes(self, cap: float, is_default: bool) -> BudgetError:
        limit = f"the default cap is {cap:g} minutes" if is_default else f"max_minutes is {cap:g}"
        spent = self.spent.seconds
        before = f", {format_seconds(spent)} are spent{self._earlier}," if spent else ","
        return BudgetError(
            f"{self._needs} about {format_seconds(self.needed.seconds)} of device time"
            f"{self._at_a_cost}{before} and {limit}. {self._outcome} Use fewer rows or shots, or "
            f"allow it with {self._cap_in(MINUTE)}."
        )

    def over_cost(self, cap: float) -> BudgetError:
        spent = self.spent.money
        before = f", {spent:,.2f} is spent{self._earlier}," if spent else ","
        return BudgetError(
            f"{self._needs} {self.needed.executions:,} shots{self._at_a_cost}{before} and max_cost "
            f"is {cap:,.2f}. {self._outcome} Use fewer rows or shots, or allow it with "
            f"{self._cap_on_money()}."
        )

    @property
    def _needs(self) -> str:
        return "The rest needs" if self.under_way else "This needs"

    @property
    def _outcome(self) -> str:
        return "No more is sent." if self.under_way else "None of it was sent."

    @property
    def _earlier(self) -> str:
        return " with earlier runs of the same work" if self.is_rerun else ""

    @property
    def _at_a_cost(self) -> str:
        money = self.needed.money
        return "" if money is None else f" at a cost of about {money:,.2f}"

    def _planned(self) -> str:
        time = format_seconds(self.needed.seconds)
        return (
            f"{self._needs} {self.needed.executions:,} shots in about {time} of device time"
            f"{self._at_a_cost}."
        )

    def _cap_in(self, unit: str) -> str:
        """The least cap in this unit that allows the work."""
        if unit == SHOT:
            least = self.spent.executions + self.needed.executions
        else:
            least = math.ceil((self.spent.seconds + self.needed.seconds) / 60)
        return _option(_CAP_OPTIONS[unit], least)

    def _cap_on_money(self) -> str:
        return _option("max_cost", math.ceil((self.spent.money or 0) + (self.needed.money or 0)))


def _option(name: str, value: int | None = None) -> str:
    """As it is written in Python, and on the command line."""
    flag = f"--{name.replace('_', '-')}"
    return f"{name} ({flag})" if value is None else f"{name}={value} ({flag} {value})"
