"""What a job will cost, worked out before it starts."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from qkern._utils.memory import format_bytes
from qkern.circuits.circuit import Circuit, blank
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.ops import Operations
from qkern.circuits.scheduling import gate_orders, size

SECONDS_PER_SHOT = 250e-6
"""The default pause between shots on IBM's devices, which dwarfs a short circuit."""
SHOT = "shot"
"""The unit that IonQ, AQT and Braket's QPUs bill in."""
MINUTE = "minute"
"""The unit that IBM's paid plans and Braket's simulators bill in."""
FREE = "free"
"""In place of a unit, for a plan that costs no money."""
UNKNOWN = "unknown"
"""In place of a unit, for a provider that qkern does not know."""

_LONGEST_WHOLE_LAYOUT = 12
"""A longer layout is printed by its ends, so that it stays on one line."""
_SECONDS_IN = {"days": 86_400, "hours": 3_600, "minutes": 60}


class _Choice(NamedTuple):
    """The method chosen for one job, and the reason for it."""

    method: str
    reason: str


@dataclass(frozen=True)
class Plan:
    """The method chosen for a job, the reason, and what it takes.

    `qubits`, `depth` and `two_qubit_gates` are those of the largest circuit, and `memory_bytes` is
    the peak. The rest are totals. `a + b` is one job after the other, and `a * 3` is three like it.
    """

    method: str
    reason: str = ""
    qubits: int = 0
    depth: int = 0
    two_qubit_gates: int = 0
    circuits: int = 0
    shots: int = 0
    """Over all circuits."""
    jobs: int = 0
    memory_bytes: int = 0
    device_seconds: float | None = None
    cost: float | None = None
    """At the backend's prices, or else the provider's. None if they are not known."""
    session_seconds: float = 0
    """The limit of a session that was asked for. Jobs share one, so it does not add up."""
    session_cost: float = 0
    """The most that its time can cost. That time is then no part of `cost`."""
    max_minutes: float | None = None
    """The cap on device time that is in force."""
    layout: tuple[int, ...] = ()
    """The physical qubits of the widest circuit: those on which ours start, then any others."""
    uncapped: tuple[str, ...] = ()
    """The units that the device bills in and that have no cap. With any, the job is refused."""
    _summed_choices: tuple[_Choice, ...] = field(default=(), repr=False, compare=False)
    """In a sum of plans, the distinct choices of its jobs, which `method` and `reason` display."""

    @classmethod
    def of(
        cls, circuit: Circuit, method: str, reason: str, count: int = 1, shots: int | None = None
    ) -> "Plan":
        """The plan of `count` circuits like this one, in a device's gates, with `shots` each."""
        circuit = expand_preparations(circuit[:1])
        depth, two_qubit_gates = _scheduled_size(circuit.n_qubits, circuit.operations)
        return cls(
            method=method,
            reason=reason,
            qubits=circuit.n_qubits,
            depth=depth,
            two_qubit_gates=two_qubit_gates,
            circuits=count,
            shots=0 if shots is None else count * int(shots),
        )

    def __add__(self, other: "Plan") -> "Plan":
        """The plan of this job and then the other."""
        if not isinstance(other, Plan):
            return NotImplemented
        choices = tuple(dict.fromkeys([*self._choices(), *other._choices()]))
        return Plan(
            method=_join_distinct(" + ", [choice.method for choice in choices]),
            reason=_join_distinct("; ", [choice.reason for choice in choices]),
            qubits=max(self.qubits, other.qubits),
            depth=max(self.depth, other.depth),
            two_qubit_gates=max(self.two_qubit_gates, other.two_qubit_gates),
            circuits=self.circuits + other.circuits,
            shots=self.shots + other.shots,
            jobs=self.jobs + other.jobs,
            memory_bytes=max(self.memory_bytes, other.memory_bytes),
            device_seconds=_sum_of_known(self.device_seconds, other.device_seconds),
            cost=_sum_of_known(self.cost, other.cost),
            session_seconds=max(self.session_seconds, other.session_seconds),
            session_cost=max(self.session_cost, other.session_cost),
            max_minutes=min(_known(self.max_minutes, other.max_minutes), default=None),
            layout=max(self.layout, other.layout, key=len),
            uncapped=tuple(sorted({*self.uncapped, *other.uncapped})),
            _summed_choices=choices,
        )

    def _choices(self) -> tuple[_Choice, ...]:
        """The method and the reason of each job that this plan covers."""
        return self._summed_choices or (_Choice(self.method, self.reason),)

    def __radd__(self, other: int) -> "Plan":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __mul__(self, count: int) -> "Plan":
        """The plan of running this job `count` times."""
        count = int(count)
        return replace(
            self,
            circuits=self.circuits * count,
            shots=self.shots * count,
            jobs=self.jobs * count,
            device_seconds=None if self.device_seconds is None else self.device_seconds * count,
            cost=None if self.cost is None else self.cost * count,
        )

    __rmul__ = __mul__

    def __str__(self) -> str:
        lines = {
            "method": f"{self.method} ({self.reason})" if self.reason else self.method,
            "qubits": f"{self.qubits:,}",
            "depth": f"{self.depth:,}",
            "two-qubit gates": f"{self.two_qubit_gates:,}",
            "circuits": f"{self.circuits:,}",
            "shots": f"{self.shots:,}",
            "jobs": f"{self.jobs:,}",
        }
        if self.layout:
            lines["layout"] = _format_layout(self.layout)
        lines["memory"] = format_bytes(self.memory_bytes)
        if self.device_seconds is not None:
            lines["device time"] = f"about {format_seconds(self.device_seconds)}"
        if self.session_seconds:
            lines["session"] = f"up to {format_seconds(self.session_seconds)}, billed by the clock"
        if self.cost is not None:
            qualifier = "up to" if self.session_cost else "about"
            lines["cost"] = f"{qualifier} {self.cost + self.session_cost:,.2f}"
        return "\n".join(f"{name:<17}{text}" for name, text in lines.items())


@lru_cache(maxsize=32)
def _scheduled_size(n_qubits: int, operations: Operations) -> tuple[int, int]:
    """The depth and the two-qubit gates of these operations, once scheduled in a device's gates."""
    return size(gate_orders(blank(n_qubits, operations))[-1])


def _known(*amounts: float | None) -> list[float]:
    return [amount for amount in amounts if amount is not None]


def _sum_of_known(*amounts: float | None) -> float | None:
    """The sum of the amounts that are not None, or None if all are."""
    known = _known(*amounts)
    return sum(known) if known else None


def _join_distinct(separator: str, texts: list[str]) -> str:
    """Join the texts that are not empty, each only once."""
    return separator.join(dict.fromkeys(text for text in texts if text))


def _format_layout(layout: tuple[int, ...]) -> str:
    qubits = [str(qubit) for qubit in layout]
    if len(qubits) > _LONGEST_WHOLE_LAYOUT:
        qubits = [*qubits[:8], "...", *qubits[-2:]]
    return ", ".join(qubits)


def format_seconds(seconds: float) -> str:
    """A duration in the largest unit of which it takes at least two: "90.0 minutes"."""
    for unit, unit_seconds in _SECONDS_IN.items():
        amount = seconds / unit_seconds
        if amount >= 2:
            return f"{amount:,.1f} {unit}"
    return f"{seconds:.3g} seconds"
