"""What every backend provides: jobs for kernel entries, readouts and Pauli observables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY
from typing import Annotated, Any, Protocol

from qkern._utils.params import Configurable, Count, parametrized
from qkern._utils.rows import Array
from qkern.backends.jobs import Encode, Estimate, Job
from qkern.backends.matrix import MatrixJob
from qkern.backends.mitigated import MitigatedExpectations, MitigatedOverlaps, MitigatedPauliMeans
from qkern.backends.mitigation import Mitigation
from qkern.backends.plan import Plan
from qkern.backends.requests import Request, SamplingJob
from qkern.backends.scores import Readout
from qkern.circuits.circuit import Circuit
from qkern.circuits.paulis import Pauli, Paulis


class AdjointEngine(Protocol):
    """A simulation engine that differentiates by the adjoint method, as gradients use it."""

    row_bytes: int
    scratch_bytes: int

    def overlap_gradient(self, left: Circuit, right: Circuit, weights: Array, /) -> Array:
        """The gradient of Σ weights[i, j]·|<left_i|right_j>|² by the angles of `left`."""

    def pauli_gradient(self, circuit: Circuit, observables: Paulis, weights: Array, /) -> Array:
        """The gradient of Σ weights[i, k]·<observable k of row i> by the circuit's angles."""


@parametrized
class Backend(Configurable, ABC):
    """Where circuits run. It makes jobs for kernel entries, readouts and Pauli observables.

    A new backend writes `sampling_job`, and gets mitigation and every model from it.
    """

    _: KW_ONLY
    shots: Count | None = None
    mitigation: Annotated[Any, str, tuple, list, set, frozenset, None] = ()
    zne_scales: tuple[int, ...] | list[int] = (1, 3, 5)

    @property
    def exact(self) -> bool:
        """Whether values are free of shots and noise."""
        return False

    @abstractmethod
    def sampling_job(self, requests: Sequence[Request]) -> SamplingJob:
        """The job that runs these circuits as they are."""

    def overlaps(self, encode: Encode, X: Array, Y: Array | None = None) -> MatrixJob:
        """|<Φ(x)|Φ(y)>|² for the rows of X against Y, or against themselves."""
        return MitigatedOverlaps(self.sampling_job, self._mitigation(), encode, X, Y)

    def expectations(
        self, encode: Encode, X: Array, readout: Readout, draw: int = 0
    ) -> Job[Estimate]:
        """Each row's mean readout.

        Sampled values depend on the seed, the circuit's content and `draw`. An optimiser advances
        `draw` to get new samples of the same circuit.
        """
        mitigation = self._mitigation()
        return MitigatedExpectations(self.sampling_job, mitigation, encode, X, readout, draw)

    def pauli_means(
        self, encode: Encode, X: Array, observables: Sequence[Pauli], draw: int = 0
    ) -> Job[Estimate]:
        """Each row's mean of each observable: shape (rows, observables).

        Those that commute qubit-wise share a circuit. One that the operations make constant is not
        measured: it gets its noiseless value, with variance 0. `draw` is that of `expectations`.
        """
        mitigation = self._mitigation()
        paulis = tuple(observables)
        return MitigatedPauliMeans(self.sampling_job, mitigation, encode, X, paulis, draw)

    def adjoint_engine(
        self,
        sample: Circuit,
        n_states: int,
        *,
        n_pairs: int = 0,
        measured: tuple[int, ...] | None = None,
        paulis: Paulis = (),
    ) -> AdjointEngine | None:
        """An engine that differentiates circuits like `sample`, or None if parameter shift must.

        The arguments are fields of the `Workload` that it is chosen for.
        """
        return None

    def session(self, plan: Callable[[], Plan]) -> AbstractContextManager[None]:
        """A block of jobs that belong together, so a device can check their whole cost first."""
        return nullcontext()

    def _mitigation(self) -> Mitigation:
        """Check all parameters, and return the mitigation that they ask for."""
        self._validate_params()
        return Mitigation.parse(self.mitigation, self.zne_scales)
