"""What a method of simulation provides: overlaps, expectations, or both.

Engines are chosen by the time that each expects a job to take. Those times come from counts of work
and are never clocked, so that a job always takes the same method. The `_SECONDS` constants of the
engines are rough costs on one core. Only their ratios matter: a wrong one makes a job take a slower
method.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from qkern._utils.config import get_config
from qkern._utils.memory import format_bytes
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.paulis import Paulis
from qkern.simulation.density.channels import GateNoise
from qkern.simulation.density.observables import Observable

Pullback = Callable[[Array], Array]
"""From a weight for each value, to the gradient of their weighted sum."""
Differentiated = tuple[Array, Pullback]
"""Some values, and their pullback."""

NEIGHBOURS_ONLY = 'a circuit that couples only neighbouring qubits ("linear" entanglement)'
"""A remedy for a job that is too large. It names no parameter, since an engine sees only the
circuit, which may come from a map that has none."""


class Workload(NamedTuple):
    """What an engine is asked for, on circuits that share the operations of `sample`."""

    sample: Circuit
    n_states: int
    n_pairs: int = 0
    """The number of overlaps. With none, the engine is asked for expectations."""
    measured: tuple[int, ...] | None = None
    """The qubits whose outcomes are wanted. None stands for the Bloch vectors of all."""
    method: str = "auto"
    device: str = "auto"
    dtype: DTypeLike = np.float64
    truncation: float = 0.0
    noise: GateNoise | None = None
    noise_scale: int = 1
    """The odd factor by which folding multiplies the noise."""
    observables: tuple[Observable, ...] = ()
    """With noise: what is wanted of the measured qubits, for expectations and overlaps alike."""
    rows_held: int = 2
    """The fewest prepared rows that must fit in memory together."""
    gradient: bool = False
    """Whether the pullback to the angles is wanted too. The circuits then hold no preparation."""
    paulis: Paulis = ()
    """The observables whose means are wanted, if any, in place of the Bloch vectors."""

    @property
    def n_values(self) -> int:
        """The number of values that the observables give, for one row or one pair of rows."""
        return sum(len(observable.table) for observable in self.observables)


class Engine(ABC):
    """A method of simulation, set up for circuits that share their operations.

    Making an engine allocates nothing large, so its size and speed can be asked before it is
    chosen.
    """

    method: ClassVar[str]
    """The engine's name in a plan."""
    option: ClassVar[str]
    """The `Simulator(method=...)` that allows it."""
    device: ClassVar[str] = "cpu"
    noisy: ClassVar[bool] = False
    has_adjoint: ClassVar[bool] = False
    """Whether it has `overlap_gradient` or `pauli_gradient`. If not, jobs use parameter shift."""

    row_bytes: int
    """Memory that one prepared row holds."""
    scratch_bytes: int = 0
    """Working memory beyond the prepared rows, whatever their number."""

    @classmethod
    @abstractmethod
    def offer(cls, workload: Workload, to_beat: float) -> "Engine | None":
        """An engine for the workload, if it suits. The best so far would take `to_beat` seconds."""

    @property
    @abstractmethod
    def reason(self) -> str:
        """What makes the work small enough, for a plan."""

    @abstractmethod
    def seconds(self, n_states: int, n_pairs: int) -> float:
        """A rough time for `n_states` states and `n_pairs` overlaps, to choose a method by."""

    def refusal(self, n_bytes: int) -> str:
        """What to tell a user whose job needs more than the memory budget."""
        return (
            f"As {self.reason}, this job needs {format_bytes(n_bytes)}, and the memory budget is "
            f"{format_bytes(get_config().memory_budget)}. Use fewer columns, or raise the budget "
            "with config_context(memory_budget=...)."
        )


class OverlapEngine(Engine):
    """An engine for fidelities. It prepares each row once, and pairs the prepared rows often."""

    @abstractmethod
    def prepare(self, circuit: Circuit) -> Any:
        """A state for each row, in the engine's own form."""

    @abstractmethod
    def fidelities(self, left: Any, right: Any, out: Array) -> None:
        """Fill `out[i, j]` with |<left_i|right_j>|². If `right is left`, it is symmetric."""


class ExpectationEngine(Engine):
    """An engine that measures the state of each row by itself."""

    @abstractmethod
    def measure(self, circuit: Circuit) -> Array:
        """Each row's Bloch vectors, (rows, qubits, 3), Pauli means or outcome probabilities."""


class NoisyEngine(OverlapEngine, ExpectationEngine):
    """An engine with noise, which gives the mean of each value of the workload's observables.

    From `measure` the means have shape (rows, values). `fidelities` takes them after circuit i and
    the inverse of circuit j, in `out[value, i, j]`, and may leave out i > j if `right is left`.
    """

    noisy = True
