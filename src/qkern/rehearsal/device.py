"""A device as a rehearsal sees it: its noise, its caps and what a model costs on it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend, require_qiskit
from qkern.backends.device.budget import JOB_SECONDS, Budget, Cost
from qkern.backends.noise import Noise
from qkern.backends.plan import SECONDS_PER_SHOT, Plan
from qkern.backends.simulator.backend import Simulator

TYPICAL_NOISE = "The noise is that of `Noise.typical()`, which has the medians of IBM's Fez."
_MOST_QUBITS = 100
"""Of a device that has any number."""


class Allowance(NamedTuple):
    """What a backend's own caps leave to spend."""

    minutes: float = math.inf
    shots: float = math.inf
    money: float = math.inf

    @classmethod
    def of(cls, budget: Budget) -> "Allowance":
        caps, spent = budget.caps, budget.spent(budget.jobs(), Cost(0, 0))
        minutes = _left(caps.minutes, spent.seconds / 60)
        money = _left(caps.money, spent.money or 0)
        if per_second := budget.tariff.per_second:
            minutes = min(minutes, money / per_second / 60)
        return cls(minutes, _left(caps.executions, spent.executions), money)


NO_CAPS = Allowance()


@dataclass(frozen=True)
class Device:
    name: str
    backend: Any
    """A copy of the user's: a `QiskitBackend`, or a `Simulator` that stands for a device."""
    noise: Noise
    is_typical: bool
    """Whether `Noise.typical()` stands in for noise that is not known."""
    spent_minutes: float = 0.0
    """What counts already against the backend's own caps."""
    left: Allowance = NO_CAPS
    lacks_time_cap: bool = False
    """Whether the user has capped neither time nor money. A cap written for them would follow the
    model to a paid device, and count there as their leave to spend."""

    @classmethod
    def of(cls, given: Any, seed: int) -> Self:
        if given is None or isinstance(given, Noise):
            given = Simulator(noise=given, random_state=seed)
        if isinstance(given, Simulator):
            noise, is_typical = clone(given.noise or Noise.typical()), given.noise is None
            name = "a typical device" if is_typical else "a device with the given noise"
            return cls(name, given.but(noise=noise), noise, is_typical)
        if isinstance(given, str):
            require_qiskit()
            from qkern.backends.device.catalogue import device_named

            given = device_named(given)
        if not isinstance(given, QiskitBackend):
            if not hasattr(given, "target"):
                raise TypeError(
                    "device is a Qiskit device such as FakeFez(), its name, a QiskitBackend, a "
                    f"Noise, or None for a typical one; got {type(given).__name__}."
                )
            given = QiskitBackend(given, random_state=seed)
        return cls._of_qiskit(given)

    @classmethod
    def _of_qiskit(cls, given: QiskitBackend) -> Self:
        # A clone shares the user's budget, so it cannot get round their caps.
        is_capped = (given.max_minutes, given.max_executions, given.max_cost) != (None, None, None)
        backend = clone(given) if is_capped else given.but()
        job = backend.sampling_job([])
        device, jobs = job.connection.device, job.budget.jobs()
        noise = Noise() if device is None else Noise.from_backend(device, given.initial_layout)
        is_typical = device is None or (job.budget.paid and not np.any(noise.two_qubit))
        return cls(
            name=job.connection.name,
            backend=backend,
            noise=Noise.typical() if is_typical else noise,
            is_typical=is_typical,
            spent_minutes=sum(job.seconds for job in jobs) / 60,
            left=Allowance.of(job.budget),
            lacks_time_cap=given.max_minutes is None and given.max_cost is None,
        )

    @cached_property
    def qubits(self) -> int:
        """How many a chain can take."""
        if (layout := getattr(self.backend, "initial_layout", None)) is not None:
            return len(layout)
        whole = getattr(getattr(self.backend, "backend", None), "num_qubits", None)
        return min(self.noise.longest_chain() or _MOST_QUBITS, whole or _MOST_QUBITS, _MOST_QUBITS)

    def narrowed(self, width: int) -> Self:
        """With only the first so many qubits of an `initial_layout`."""
        if (layout := getattr(self.backend, "initial_layout", None)) is None:
            return self
        return replace(self, backend=clone(self.backend).set_params(initial_layout=layout[:width]))

    def simulator(self, seed: int, given: Backend | None = None) -> Simulator:
        """With the device's mitigation, or else with that of a model's own backend."""
        source = self.backend if self.backend.mitigation or given is None else given
        return Simulator(noise=self.noise, random_state=seed, **_spending(source)).but(shots=None)

    def running(self, model: Any, minutes: float) -> Any:
        """A simulated model's twin on the device, which may spend so many minutes in all."""
        model = _moved(model, self.backend)
        if isinstance(self.backend, QiskitBackend) and not self.lacks_time_cap:
            cap = min(self.spent_minutes + minutes, self.backend.max_minutes or math.inf)
            model.kernel.backend.max_minutes = cap
        return model

    def unstored(self, model: Any) -> Any:
        """Its twin for sizing. What a store holds must not change a design, or it is paid again."""
        return _moved(model, self._unstored)

    @cached_property
    def _unstored(self) -> Backend:
        return self.backend.but(store=None) if hasattr(self.backend, "store") else self.backend


def timed(plan: Plan) -> Plan:
    """A simulator's plan gets the time that IBM's devices would take."""
    if plan.device_seconds is not None or not plan.shots:
        return plan
    return replace(plan, jobs=1, device_seconds=plan.shots * SECONDS_PER_SHOT + JOB_SECONDS)


def _left(cap: float | None, spent: float) -> float:
    return math.inf if cap is None else max(cap - spent, 0)


def _spending(backend: Backend) -> dict[str, Any]:
    return {name: getattr(backend, name) for name in ("shots", "mitigation", "zne_scales")}


def _moved(model: Any, backend: Backend) -> Any:
    backend = clone(backend).set_params(**_spending(model.kernel.backend))
    return model.but(kernel=model.kernel.but(backend=backend))
