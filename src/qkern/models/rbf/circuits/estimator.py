"""Running tests on a backend, and counting what that takes."""

from dataclasses import dataclass

import numpy as np

from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Estimate, Job
from qkern.backends.plan import Plan
from qkern.backends.scores import Readout
from qkern.backends.simulator.backend import Simulator
from qkern.models.rbf.circuits.amplitude import amplified, grover_powers, most_likely, resolution
from qkern.models.rbf.circuits.overlaps import HadamardTests
from qkern.models.rbf.circuits.steps import build, size

_TEST_QUBIT = Readout((0,))
_ANGLES_AT_ONCE = 2**23
"""The angles of one batch of circuits, which take 64 MB."""
_MOST_SIMULATED = 2**31
"""Simulating more than this many gates times amplitudes takes over about a second."""
_AMPLITUDES_A_BUILD = 2**15
"""The number of amplitudes to which a gate can be applied in the time that building it takes."""


@dataclass(frozen=True)
class AmplitudeEstimator:
    """Measures Hadamard tests by plain sampling, or with rounds of amplitude `amplification`.

    `shots_from` says whether a simulator runs the "gates", or samples the known "formula". With
    "auto" it takes the formula only where the gates would be slow.
    """

    backend: Backend
    amplification: int = 0
    shots_from: str = "gates"

    @property
    def resolution(self) -> float:
        """The standard error of <Z>, at its largest."""
        return resolution(grover_powers(self.amplification), self.backend.shots)

    def job(self, tests: HadamardTests, draw: int = 0) -> Job[Estimate]:
        """The job that measures the tests' values. Each `draw` gets shots of its own."""
        # The longest circuit goes first: if it is refused, nothing has been paid for.
        powers = grover_powers(self.amplification)[::-1]
        parts = [AmplifiedTests(self, tests, power, draw) for power in powers]

        def estimate() -> Estimate:
            measured = [part.run() for part in parts]
            if self.amplification:
                means = np.column_stack([each.mean for each in measured])
                mean, variance = most_likely(means, powers, self.backend.shots)
            else:
                mean, variance = measured[0]
            return Estimate(tests.gain * mean, tests.gain**2 * variance)

        return CompositeJob(estimate, parts)


class AmplifiedTests(Job[Estimate]):
    """The job that measures <Z> of the tests after `power` Grover steps."""

    def __init__(
        self, estimator: AmplitudeEstimator, tests: HadamardTests, power: int, draw: int
    ) -> None:
        self.backend = estimator.backend
        self.tests = tests
        self.power = power
        self.draw = draw
        self.size = size(amplified(tests.steps(tests.inputs[:1]), power))
        batch_rows = max(1, _ANGLES_AT_ONCE // self.size.gates)
        self.batches = np.split(tests.inputs, range(batch_rows, len(tests.inputs), batch_rows))
        self.formula_sampler = self._formula_sampler(estimator.shots_from)

    def plan(self) -> Plan:
        if self.formula_sampler is not None:
            return self._counted_plan("known probabilities", "the formula stands in for the gates")
        *full_batches, last_batch = self.batches
        try:
            plan = self._gates_job(last_batch).plan()
            if full_batches:  # they all cost the same
                plan += self._gates_job(full_batches[0]).plan() * len(full_batches)
        except TooLargeError:
            return self._counted_plan("none", "the circuits are too large for this backend")
        return plan

    def run(self) -> Estimate:
        if self.formula_sampler is not None:
            return self._sample_formula(self.formula_sampler)
        mean, variance = np.hstack([self._gates_job(rows).run() for rows in self.batches])
        return Estimate(mean, variance)

    def _formula_sampler(self, shots_from: str) -> Simulator | None:
        """The simulator that is to sample the formula's chances, or None if the gates must run."""
        if shots_from == "gates":
            return None
        if not isinstance(self.backend, Simulator) or self.backend.noise is not None:
            if shots_from == "formula":
                raise ValueError(
                    'shots_from="formula" needs a Simulator without noise. Use "gates".'
                )
            return None
        n_amplitudes = 2**self.size.qubits * len(self.tests.inputs)
        is_slow = self.size.gates * (n_amplitudes + _AMPLITUDES_A_BUILD) > _MOST_SIMULATED
        return self.backend if shots_from == "formula" or is_slow else None

    def _sample_formula(self, simulator: Simulator) -> Estimate:
        """Draw the shots from the chances that the circuits are known to have."""
        tests = self.tests
        angles = np.arccos(np.clip(tests.values / tests.gain, -1, 1))
        mean = np.cos((2 * self.power + 1) * angles)
        chances = np.column_stack([1 + mean, 1 - mean]) / 2
        outcome_values = np.array([1.0, -1.0])
        # This stands for each circuit's content, which seeds its shots.
        content = np.column_stack([tests.inputs, mean, np.full(len(mean), self.power)])
        return simulator.sample(chances, outcome_values, content, self.draw)

    def _gates_job(self, inputs: Array) -> Job[Estimate]:
        """The job that builds and runs the circuits of one batch."""
        circuit = build(amplified(self.tests.steps(inputs), self.power))
        return self.backend.expectations(
            circuit.with_angles, circuit.angles, _TEST_QUBIT, self.draw
        )

    def _counted_plan(self, method: str, reason: str) -> Plan:
        """The plan of circuits that are counted, but never built."""
        n_circuits = len(self.tests.inputs)
        return Plan(
            method=method,
            reason=reason,
            qubits=self.size.qubits,
            depth=self.size.depth,
            two_qubit_gates=self.size.two_qubit_gates,
            circuits=n_circuits,
            shots=n_circuits * (self.backend.shots or 0),
        )
