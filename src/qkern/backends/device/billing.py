"""What a device bills for, and at what prices: the user's, or else those that it reports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from qkern.backends.device.clone_state import CloneState
from qkern.backends.plan import MINUTE, SHOT, UNKNOWN

if TYPE_CHECKING:
    from qkern.backends.device.compiler import Compiled
    from qkern.backends.device.connection import Connection

PriceQuestion = Callable[["Compiled", int], float | None]


class Prices(NamedTuple):
    """The prices that the user gave, in any one currency."""

    per_shot: float | None
    per_minute: float | None
    per_job: float | None


@dataclass
class Tariff:
    """How one device bills. A price of None is one that it charges, and that nobody has stated."""

    connection: "Connection"
    given: Prices
    clone_state: CloneState

    @cached_property
    def units(self) -> list[str]:
        """What costs money here: SHOT, MINUTE, both or neither. Each needs a cap."""
        provider = self.connection.provider
        if provider.local:
            return []
        units = set()
        if self.given.per_shot:
            units.add(SHOT)
        if self.given.per_minute:
            units.add(MINUTE)
        own_unit = provider.billing_unit()
        if own_unit in (SHOT, MINUTE):
            units.add(own_unit)
        elif own_unit == UNKNOWN and not units:
            units.add(SHOT)  # shots are counted exactly, where time could only be estimated
        return sorted(units)

    @property
    def has_prices(self) -> bool:
        """Whether a plan should have a cost at all."""
        return bool(self.units) or any(price is not None for price in self.given)

    @cached_property
    def per_second(self) -> float | None:
        """The price of a second of device time, which is 0 where time is not billed."""
        per_minute = self.given.per_minute
        if per_minute is None:
            if MINUTE not in self.units:
                return 0.0
            per_minute = self.connection.provider.minute_price()
        return None if per_minute is None else per_minute / 60

    @cached_property
    def per_job(self) -> float:
        """The fee for a job, whatever it holds."""
        if self.given.per_job is not None:
            return self.given.per_job
        return self.connection.provider.job_price()

    def per_circuit(self, compiled: "Compiled", shots: int) -> float | None:
        """The price of `shots` shots of one circuit."""
        provider = self.connection.provider
        if self.given.per_shot is None:
            if SHOT not in self.units:
                return 0.0
            return self._ask(provider.circuit_price, compiled, shots)
        price = self.given.per_shot * shots
        if self.given.per_job is not None:  # the user has stated all that is charged
            return price
        minimum = self._ask(provider.circuit_minimum, compiled, shots)
        return price if minimum is None else max(price, minimum)

    def total(self, fees: float | None, seconds: float) -> float | None:
        """The fees for some shots and jobs plus the price of their time, if both are known."""
        if fees is None or self.per_second is None or not self.has_prices:
            return None
        return fees + self.per_second * seconds

    def _ask(self, question: PriceQuestion, compiled: "Compiled", shots: int) -> float | None:
        """A price from the provider, which clones ask for only once. None if the asking fails."""
        key = (question.__name__, self.connection.identity, compiled.fingerprint, shots)
        try:
            return self.clone_state.remember(key, partial(question, compiled, shots))
        except Exception:  # a plan needs no service, and `max_cost` refuses with no price
            return None
