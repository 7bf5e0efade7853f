"""What every backend provides: kernel entries, Bloch vectors and measured averages."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

from qkern._utils.params import Configurable
from qkern._utils.rows import Array
from qkern.backends.plan import Plan
from qkern.circuits.circuit import Circuit

Encode: TypeAlias = Callable[[Array], Circuit]
"""Gives the circuit of any rows, always with the same operations. It can be pickled."""


class Pairing(ABC):
    """One job's way to kernel entries: prepare rows once, and pair them often.

    Blocks, the memory budget, progress, resuming and Dask lie above this, in `kernels.tiling`.
    """

    row_bytes: int
    """Memory that one prepared row holds."""
    scratch_bytes: int = 0
    """Working memory beyond the prepared rows, whatever their number."""
    pair_seconds: float = 0.0
    """A rough time for one entry, which keeps blocks short enough to show progress."""
    distributable: bool = True
    """Whether other processes may work on its blocks."""

    @abstractmethod
    def plan(self) -> Plan:
        """What the whole job will cost. Nothing is run."""

    @abstractmethod
    def prepare(self, rows: Array) -> Any: ...

    def prepare_recurring(self, rows: Array) -> Any:
        """`prepare` for rows that the next job may bring again, such as support vectors."""
        return self.prepare(rows)

    @abstractmethod
    def pair(self, left: Any, right: Any, out: Array) -> None:
        """Fill `out[i, j]` with k(left_i, right_j). If `right is left`, it must be symmetric."""

    def variances(self, left: Any, right: Any, out: Array) -> None:
        """Fill `out` with the variance that sampling gives each entry of `pair`."""
        out[:] = 0


class Readout(NamedTuple):
    """A number for each outcome of measuring `qubits`, of which the first is the lowest bit.

    `values` has 2**len(qubits) entries. None stands for the parity: +1 if even, and −1 if odd.
    """

    qubits: tuple[int, ...]
    values: Array | None = None


class Estimate(NamedTuple):
    """Values, and the variance that sampling gives each one (0 when exact)."""

    mean: Array
    variance: Array


class Backend(Configurable, ABC):
    @property
    @abstractmethod
    def exact(self) -> bool:
        """Whether values are free of shots and noise."""

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        """A block of calls that belong together, so a device can check their whole cost first."""
        return nullcontext()

    @abstractmethod
    def pairing(self, encode: Encode, X: Array, Y: Array | None) -> Pairing:
        """The way to |<Φ(x)|Φ(y)>|² for the rows of X against Y, or against themselves."""

    @abstractmethod
    def bloch_vectors(self, encode: Encode, X: Array) -> Estimate:
        """<X>, <Y> and <Z> of each qubit: shape (rows, qubits, 3)."""

    @abstractmethod
    def plan_bloch_vectors(self, encode: Encode, X: Array) -> Plan: ...

    @abstractmethod
    def measure(self, circuit: Circuit, readout: Readout, draw: int = 0) -> Estimate:
        """The average of the readout for each row: shape (rows,).

        Sampled values depend on the seed, the circuit's content and `draw`. An optimiser advances
        `draw` to get new samples of the same circuit.
        """

    @abstractmethod
    def plan_measure(self, circuit: Circuit, readout: Readout) -> Plan: ...
