"""What a job will cost, worked out before it starts."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import lru_cache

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

    @classmethod
    def of(
        cls, circuit: Circuit, method: str, reason: str, count: int = 1, shots: int | None = None
    ) -> "Plan":
        """For `count` circuits like this one, scheduled in a device's gates, with so many shots."""
        circuit = expand_preparations(circuit[:1])
        sizes = circuit.n_qubits, *_scheduled_size(circuit.n_qubits, circuit.operations)
        return cls(method, reason, *sizes, circuits=count, shots=count * int(shots or 0))

    def __add__(self, other: "Plan") -> "Plan":
        if not isinstance(other, Plan):
            return NotImplemented
        return Plan(
            _join(" + ", self.method, other.method),
            _join("; ", self.reason, other.reason),
            max(self.qubits, other.qubits),
            max(self.depth, other.depth),
            max(self.two_qubit_gates, other.two_qubit_gates),
            self.circuits + other.circuits,
            self.shots + other.shots,
            self.jobs + other.jobs,
            max(self.memory_bytes, other.memory_bytes),
            _total(self.device_seconds, other.device_seconds),
            _total(self.cost, other.cost),
            max(self.session_seconds, other.session_seconds),
            max(self.session_cost, other.session_cost),
            min(_known(self.max_minutes, other.max_minutes), default=None),
            max(self.layout, other.layout, key=len),
            tuple(sorted({*self.uncapped, *other.uncapped})),
        )

    def __radd__(self, other: int) -> "Plan":
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __mul__(self, count: int) -> "Plan":
        count = int(count)
        return replace(
            self,
            circuits=self.circuits * count,
            shots=self.shots * count,
            jobs=self.jobs * count,
            device_seconds=self.device_seconds and self.device_seconds * count,
            cost=self.cost and self.cost * count,
        )

    __rmul__ = __mul__

    def __str__(self) -> str:
        counts = ("qubits", "depth", "two_qubit_gates", "circuits", "shots", "jobs")
        lines = {"method": f"{self.method} ({self.reason})" if self.reason else self.method}
        for name in counts:
            lines[name.replace("two_qubit_", "two-qubit ")] = f"{getattr(self, name):,}"
        if self.layout:
            shown = (
                (*self.layout[:8], "...", *self.layout[-2:]) if self.layout[12:] else self.layout
            )
            lines["layout"] = ", ".join(map(str, shown))
        lines["memory"] = format_bytes(self.memory_bytes)
        if self.device_seconds is not None:
            lines["device time"] = f"about {format_seconds(self.device_seconds)}"
        if self.session_seconds:
            lines["session"] = f"up to {format_seconds(self.session_seconds)}, billed by the clock"
        if self.cost is not None:
            most = "up to" if self.session_cost else "about"
            lines["cost"] = f"{most} {self.cost + self.session_cost:,.2f}"
        return "\n".join(f"{name:<17}{text}" for name, text in lines.items())


@lru_cache(maxsize=32)
def _scheduled_size(n_qubits: int, operations: Operations) -> tuple[int, int]:
    return size(gate_orders(blank(n_qubits, operations))[-1])


def _known(*amounts: float | None) -> list[float]:
    return [amount for amount in amounts if amount is not None]


def _total(*amounts: float | None) -> float | None:
    return sum(known) if (known := _known(*amounts)) else None


def _join(separator: str, *texts: str) -> str:
    parts = (part for text in texts if text for part in text.split(separator))
    return separator.join(dict.fromkeys(parts))


def format_seconds(seconds: float) -> str:
    for unit in ("days", "hours", "minutes"):
        if (amount := seconds / timedelta(**{unit: 1}).total_seconds()) >= 2:
            return f"{amount:,.1f} {unit}"
    return f"{seconds:.3g} seconds"
