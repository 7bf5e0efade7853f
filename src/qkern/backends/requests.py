"""What mitigation needs from a noisy simulator or a device: raw averages of circuits."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from qkern._utils.rows import Array
from qkern.backends.jobs import Encode, Estimate, Job
from qkern.backends.scores import Score
from qkern.circuits.circuit import Circuit, barrier

NO_ROWS = slice(0, 0)


def overlap(left: Circuit, right: Circuit) -> Circuit:
    """The compute-uncompute circuits: each of `left`, then the inverse of that row of `right`.

    The barrier between them keeps a compiler from cancelling one with the other.
    """
    return left.then(barrier(left.n_qubits), right.inverse())


class Request(NamedTuple):
    """Circuits that share their operations, each ending in a measurement of `qubits`."""

    encode: Encode
    X: Array
    qubits: tuple[int, ...]
    draw: int = 0
    """Which sample of these circuits is wanted. Another number gives new shots."""
    scale: int = 1
    """The odd factor by which folding multiplies the gates, and so their noise."""
    calibrated: bool = False
    """Whether shots are scored so as to undo the readout errors of the measured qubits."""
    mirrored: bool = False
    """Whether a row's circuit is followed by an inverse: its own, or its partner's."""
    alone: slice = slice(None)
    """The rows that run without a partner."""
    left: slice = NO_ROWS
    right: slice = NO_ROWS
    """Each left row runs with each right row. If they are the same rows, each pair runs once."""

    @property
    def has_pairs(self) -> bool:
        """Whether it asks for the overlaps of pairs of rows."""
        return self.left != NO_ROWS

    def circuit(self, rows: slice | Array) -> Circuit:
        """The unfolded circuit of some of the rows, each without a partner."""
        circuit = self.encode(self.X[rows])
        return overlap(circuit, circuit) if self.mirrored else circuit


class Footprint(NamedTuple):
    """What a sampling job's overlaps take, by which a matrix is cut into tiles."""

    row_bytes: int
    """The memory that one prepared row holds."""
    scratch_bytes: int
    """Working memory beyond the prepared rows, whatever their number."""
    pair_seconds: float
    """A rough time for one entry."""


class SamplingJob(Job[None]):
    """Some requests on a noisy simulator or a device, whose shots can be scored in any way.

    `run` accepts or refuses all of the requests at once. The other methods read parts of them.
    """

    distributable: bool = True
    """Whether other processes may read it."""

    @abstractmethod
    def footprint(self) -> Footprint:
        """The memory and the time that its overlaps take."""

    @abstractmethod
    def averages(self, request: Request, score: Score) -> Estimate:
        """The mean scores of each row of the request, run alone: shape (rows, values)."""

    @abstractmethod
    def prepare(self, request: Request, score: Score) -> Any:
        """The request's rows, ready to be paired. The score gives one value.

        The result is in the job's own form, and only its `overlaps` reads it.
        """

    @abstractmethod
    def overlaps(self, left: Any, right: Any) -> Callable[[slice, slice], Estimate]:
        """A function that gives the mean scores of some left rows with some right rows."""
