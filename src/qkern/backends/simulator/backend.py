"""The built-in simulator."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Literal, cast

import numpy as np

from qkern._utils.params import PROBABILITY, Seed, parametrized
from qkern._utils.rows import Array
from qkern.backends.base import AdjointEngine, Backend
from qkern.backends.jobs import Encode, Estimate, Job
from qkern.backends.matrix import MatrixJob
from qkern.backends.mitigation import Mitigation
from qkern.backends.noise import Noise
from qkern.backends.requests import Request, SamplingJob
from qkern.backends.row_keys import row_keys
from qkern.backends.scores import Readout
from qkern.backends.simulator.engines import ADJOINT_COPIES, choose_engine
from qkern.backends.simulator.noiseless import (
    ExactOverlaps,
    NoiselessExpectations,
    NoiselessPauliMeans,
    SampledOverlaps,
)
from qkern.backends.simulator.noisy import NoisyJob
from qkern.backends.simulator.placement import PlacedJob
from qkern.backends.simulator.settings import SimulatorSettings
from qkern.backends.simulator.shots import estimate, salt, seed_from
from qkern.circuits.circuit import Circuit
from qkern.circuits.paulis import Pauli, Paulis


@parametrized
class Simulator(Backend):
    """Runs circuits on this computer: exactly, unless it is given shots or noise.

    Parameters
    ----------
    method : "statevector", "mps", "density", or "auto" for the fastest that is exact.
    device : "cpu", "cuda" or "auto".
    precision : "double" or "single". Noise is always simulated in double.
    shots : for each circuit. None gives the limit of infinitely many.
    noise : a `Noise`, which is simulated exactly: with density matrices, or as a tensor network.
    mitigation : any of "readout", "zne", "depolarizing" and "bit_flip". Without noise they have
        nothing to do.
    zne_scales : the odd factors by which "zne" multiplies the noise.
    truncation : how much weight a matrix product state may drop. With 0 it is exact.
    random_state : with a number, a circuit gives the same shots every time. None draws afresh.
    """

    method: Literal["auto", "statevector", "mps", "density"] = "auto"
    _: KW_ONLY
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["double", "single"] = "double"
    noise: Noise | None = None
    truncation: Annotated[float, PROBABILITY] = 0.0
    random_state: Seed = None

    _default_parts = {"noise": Noise}

    @property
    def exact(self) -> bool:
        return self.shots is None and self.noise is None

    def sample(
        self, probabilities: Array, values: Array, content: Array, draw: int = 0
    ) -> Estimate:
        """What `expectations` gives for noiseless circuits whose outcome probabilities are known.

        `probabilities` has shape (rows, outcomes), and `values` scores each outcome. A row's shots
        are seeded by its row of `content`: any numbers that tell its circuit from others.
        """
        self._validate_params()
        if self.noise is not None:
            raise ValueError("Noise acts on gates, so it needs the circuits. Set noise=None.")
        rows = np.reshape(content, (len(probabilities), -1))
        keys = row_keys(rows, salt(seed_from(self.random_state), (), draw))
        return estimate(probabilities.T[:-1], values, keys, self.shots)

    def sampling_job(self, requests: Sequence[Request]) -> SamplingJob:
        if self.method == "statevector" or self.device == "cuda":
            raise ValueError(
                "Noise needs density matrices or a tensor network, which run on the CPU; got "
                f'method={self.method!r} and device={self.device!r}. Leave both at "auto".'
            )
        noise = self._part("noise")
        if noise.device is None and noise.qubits is None:
            return NoisyJob(self._settings(), noise, requests)
        return PlacedJob(self._settings(), noise, requests)

    def overlaps(self, encode: Encode, X: Array, Y: Array | None = None) -> MatrixJob:
        if self._is_noisy():
            return super().overlaps(encode, X, Y)
        self._mitigation()  # only to check the parameters
        if self.shots:
            return SampledOverlaps(self._settings(), encode, X, Y)
        return ExactOverlaps(self._settings(), encode, X, Y)

    def expectations(
        self, encode: Encode, X: Array, readout: Readout, draw: int = 0
    ) -> Job[Estimate]:
        if self._is_noisy():
            return super().expectations(encode, X, readout, draw)
        self._mitigation().refuse_bit_flip()
        return NoiselessExpectations(self._settings(), encode, X, readout, draw)

    def pauli_means(
        self, encode: Encode, X: Array, observables: Sequence[Pauli], draw: int = 0
    ) -> Job[Estimate]:
        if self._is_noisy():
            return super().pauli_means(encode, X, observables, draw)
        self._mitigation().refuse_bit_flip()
        return NoiselessPauliMeans(self._settings(), encode, X, tuple(observables), draw)

    def adjoint_engine(
        self,
        sample: Circuit,
        n_states: int,
        *,
        n_pairs: int = 0,
        measured: tuple[int, ...] | None = None,
        paulis: Paulis = (),
    ) -> AdjointEngine | None:
        self._validate_params()
        if self.shots or self._is_noisy():
            return None
        workload = self._settings().workload(
            sample,
            n_states,
            rows_held=ADJOINT_COPIES,
            n_pairs=n_pairs,
            measured=measured,
            paulis=paulis,
        )
        engine = choose_engine(workload._replace(gradient=True))
        return cast(AdjointEngine, engine) if engine.has_adjoint else None

    def _is_noisy(self) -> bool:
        """Whether jobs go to the engines of noise, as `method="density"` asks even with none."""
        return self.noise is not None or self.method == "density"

    def _mitigation(self) -> Mitigation:
        """Without noise there is nothing to mitigate, and the choice is only checked."""
        mitigation = super()._mitigation()
        if self.noise is None:
            return Mitigation(bit_flip=mitigation.bit_flip)  # kept, since some jobs refuse it
        return mitigation

    def _settings(self) -> SimulatorSettings:
        return SimulatorSettings(
            method=self.method,
            device=self.device,
            dtype=np.float64 if self.precision == "double" else np.float32,
            truncation=self.truncation,
            shots=self.shots,
            random_state=self.random_state,
        )
