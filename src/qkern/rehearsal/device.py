"""A device as a rehearsal sees it: its noise, its caps and what a model costs on it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import clone

from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend, require_qiskit
from qkern.backends.device.budget import JOB_SECONDS, Budget, Cost
from qkern.backends.noise import Noise
from qkern.backends.plan import SECONDS_PER_SHOT, Plan
from qkern.backends.simulator.backend import Simulator
from qkern.models.self_tuning import SelfTuningMachine
from qkern.rehearsal.spending import kernel_of

TYPICAL_NOISE = "The noise is that of `Noise.typical()`, which has the medians of IBM's Fez."
_MOST_QUBITS = 100
"""The longest chain on any device, and the size of a simulated one. It is of the order of IBM's
largest devices."""


class Allowance(NamedTuple):
    """What a backend's own caps leave to spend. A cap that is not set leaves infinity."""

    minutes: float = math.inf
    shots: float = math.inf
    money: float = math.inf

    @classmethod
    def of(cls, budget: Budget) -> "Allowance":
        """A backend's caps, less what its jobs have spent so far."""
        caps = budget.caps
        spent = budget.spent(budget.jobs(), Cost(0, 0))
        minutes = _left_under(caps.minutes, spent.seconds / 60)
        money = _left_under(caps.money, spent.money or 0)
        if budget.tariff.per_second:  # where time is billed, a cap on money caps the time too
            minutes = min(minutes, money / budget.tariff.per_second / 60)
        shots = _left_under(caps.executions, spent.executions)
        return cls(minutes=minutes, shots=shots, money=money)


NO_CAPS = Allowance()


@dataclass(frozen=True)
class Device:
    """The device to rehearse for. It makes the simulator that stands in for it, and moves a
    rehearsed model from that simulator to itself."""

    name: str
    backend: QiskitBackend | Simulator
    """A copy of the user's backend. A `Simulator` stands for a device that is not named."""
    noise: Noise
    is_typical: bool
    """Whether `Noise.typical()` stands in for noise that is not known."""
    spent_minutes: float = 0.0
    """The time that already counts against the backend's own caps."""
    left: Allowance = NO_CAPS
    lacks_time_cap: bool = False
    """Whether the user has capped neither time nor money. A cap written for them would follow the
    model to a paid device, and count there as their leave to spend."""

    @classmethod
    def of(cls, device: object, seed: int) -> Self:
        """The `Device` for any value that `rehearse` takes as its `device`."""
        if device is None or isinstance(device, Noise):
            return cls._of_simulator(Simulator(noise=device, random_state=seed))
        if isinstance(device, Simulator):
            return cls._of_simulator(device)
        if isinstance(device, QiskitBackend):
            return cls._of_qiskit(device)
        if isinstance(device, str):
            require_qiskit()
            from qkern.backends.device.catalogue import device_named

            device = device_named(device)
        if not hasattr(device, "target"):  # every Qiskit device has one
            raise TypeError(
                "device is a Qiskit device such as FakeFez(), its name, a QiskitBackend, a "
                f"Noise, or None for a typical one; got {type(device).__name__}."
            )
        return cls._of_qiskit(QiskitBackend(device, random_state=seed))

    @classmethod
    def _of_simulator(cls, simulator: Simulator) -> Self:
        """An unnamed device with the simulator's noise, or with typical noise if it has none."""
        if simulator.noise is None:
            name, noise = "a typical device", Noise.typical()
        else:
            name, noise = "a device with the given noise", clone(simulator.noise)
        backend = simulator.but(noise=noise)
        return cls(name=name, backend=backend, noise=noise, is_typical=simulator.noise is None)

    @classmethod
    def _of_qiskit(cls, users_backend: QiskitBackend) -> Self:
        """The device behind a backend, with its reported noise and what its caps leave."""
        lacks_time_cap = users_backend.max_minutes is None and users_backend.max_cost is None
        is_capped = not lacks_time_cap or users_backend.max_executions is not None
        # A clone shares the user's budget, so it cannot get round their caps.
        backend = clone(users_backend) if is_capped else users_backend.but()
        empty_job = backend.sampling_job([])
        connection, budget = empty_job.connection, empty_job.budget

        if connection.device is None:  # a bare sampler
            noise, is_typical = Noise.typical(), True
        else:
            noise = Noise.from_backend(connection.device, users_backend.initial_layout)
            # A device that is paid for has errors, even if it reports none.
            is_typical = budget.paid and not np.any(noise.two_qubit)
            if is_typical:
                noise = Noise.typical()
        return cls(
            name=connection.name,
            backend=backend,
            noise=noise,
            is_typical=is_typical,
            spent_minutes=sum(job.seconds for job in budget.jobs()) / 60,
            left=Allowance.of(budget),
            lacks_time_cap=lacks_time_cap,
        )

    @cached_property
    def qubits(self) -> int:
        """The most qubits that a chain can have: those of the user's layout, if there is one."""
        limits = [_MOST_QUBITS, self.noise.longest_chain()]
        if isinstance(self.backend, QiskitBackend):
            if self.backend.initial_layout is not None:
                return len(self.backend.initial_layout)
            # The backend may hold a bare sampler or a name, which do not tell a size.
            limits.append(getattr(self.backend.backend, "num_qubits", None))
        return min(limit for limit in limits if limit)

    def narrowed(self, width: int) -> Self:
        """This device with only the first `width` qubits of the user's layout, if there is one."""
        if not isinstance(self.backend, QiskitBackend) or self.backend.initial_layout is None:
            return self
        layout = self.backend.initial_layout[:width]
        return replace(self, backend=clone(self.backend).set_params(initial_layout=layout))

    def simulator(self, seed: int, models_backend: Backend | None = None) -> Simulator:
        """A simulator with this device's noise, whose shots are yet to be set.

        It has the device's mitigation or, if the device has none, that of a model's own backend.
        """
        source: Backend = self.backend
        if models_backend is not None and not self.backend.mitigation:
            source = models_backend
        return Simulator(
            noise=self.noise,
            random_state=seed,
            mitigation=source.mitigation,
            zne_scales=source.zne_scales,
        )

    def model_on_device(self, model: SelfTuningMachine, minutes: float) -> SelfTuningMachine:
        """A copy of a simulated model that runs on this device, with a cap of `minutes`."""
        backend = _with_shots_of(model, self.backend)
        if isinstance(backend, QiskitBackend) and not self.lacks_time_cap:
            cap = self.spent_minutes + minutes
            if backend.max_minutes:
                cap = min(cap, backend.max_minutes)
            backend.max_minutes = cap
        return model.but(kernel=kernel_of(model).but(backend=backend))

    def model_without_store(self, model: SelfTuningMachine) -> SelfTuningMachine:
        """A copy of a simulated model on this device with no store, for planning its full cost.

        If what a store holds made room for more shots, the design would change and be paid again.
        """
        backend = _with_shots_of(model, self._backend_without_store)
        return model.but(kernel=kernel_of(model).but(backend=backend))

    @cached_property
    def _backend_without_store(self) -> Backend:
        if isinstance(self.backend, QiskitBackend):
            return self.backend.but(store=None)
        return self.backend


def with_device_time(plan: Plan) -> Plan:
    """The plan with a device time. A simulator's has none, and gets what IBM's would take."""
    if plan.device_seconds is not None or not plan.shots:
        return plan
    return replace(plan, jobs=1, device_seconds=plan.shots * SECONDS_PER_SHOT + JOB_SECONDS)


def _left_under(cap: float | None, spent: float) -> float:
    """What remains to be spent under a cap, which may be None for no cap."""
    return math.inf if cap is None else max(cap - spent, 0)


def _with_shots_of(model: SelfTuningMachine, backend: Backend) -> Backend:
    """A clone of the backend, with the shots and the mitigation that the model was sized for."""
    sized = kernel_of(model)._part("backend")
    return clone(backend).set_params(
        shots=sized.shots, mitigation=sized.mitigation, zne_scales=sized.zne_scales
    )
