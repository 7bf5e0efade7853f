"""Running tests on a backend, and counting what that takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Estimate, Job, in_turn
from qkern.backends.plan import Plan
from qkern.backends.scores import Readout
from qkern.backends.simulator.backend import Simulator
from qkern.models.rbf.circuits.amplitude import amplified, grover_powers, most_likely, resolution
from qkern.models.rbf.circuits.overlaps import HadamardTests
from qkern.models.rbf.circuits.steps import build, size

_TEST_QUBIT = Readout((0,))
_ANGLES_AT_ONCE = 2**23
# Simulating more than this many gates times amplitudes takes over about a second.
_MOST_SIMULATED = 2**31


@dataclass(frozen=True)
class AmplitudeEstimator:
    """Estimates by plain sampling, or with so many rounds of amplitude `amplification`."""

    backend: Backend
    amplification: int = 0
    shots_from: str = "gates"

    @property
    def resolution(self) -> float:
        """The standard error of <Z>, at its largest."""
        return resolution(grover_powers(self.amplification), self.backend.shots)

    def job(self, tests: HadamardTests, draw: int = 0) -> Job[Estimate]:
        """The values of the tests, as measured."""
        # The longest circuit goes first: if it is refused, nothing has been paid for.
        powers = grover_powers(self.amplification)[::-1]
        parts = [AmplifiedTests(self, tests, power, draw) for power in powers]

        def estimate() -> Estimate:
            measured = [part.run() for part in parts]
            mean, variance = measured[0]
            if self.amplification:
                means = np.column_stack([estimate.mean for estimate in measured])
                mean, variance = most_likely(means, powers, self.backend.shots)
            return Estimate(tests.gain * mean, tests.gain**2 * variance)

        return CompositeJob(estimate, parts)


class AmplifiedTests(Job[Estimate]):
    """<Z> of the tests after `power` Grover steps."""

    def __init__(
        self, estimator: AmplitudeEstimator, tests: HadamardTests, power: int, draw: int
    ) -> None:
        self.backend: Any = estimator.backend
        self.tests, self.power, self.draw = tests, power, draw
        self.size = size(amplified(tests.steps(tests.inputs[:1]), power))
        step = max(1, _ANGLES_AT_ONCE // self.size.gates)
        self.batches = np.split(tests.inputs, range(step, len(tests.inputs), step))
        # Building a gate costs about as much as applying it to 2**15 amplitudes.
        is_slow = (
            self.size.gates * (2**self.size.qubits * len(tests.inputs) + 2**15) > _MOST_SIMULATED
        )
        is_pure = isinstance(self.backend, Simulator) and self.backend.noise is None
        if estimator.shots_from == "formula" and not is_pure:
            raise ValueError('shots_from="formula" needs a Simulator without noise. Use "gates".')
        self.by_formula = {"auto": is_slow and is_pure, "gates": False}.get(
            estimator.shots_from, True
        )

    def plan(self) -> Plan:
        method = "known probabilities", "the formula stands in for the gates"
        if not self.by_formula:
            *full, last = self.batches
            try:
                return self._job(last).plan() + in_turn(map(self._job, full[:1]), len(full)).plan()
            except TooLargeError:
                method = "none", "the circuits are too large for this backend"
        count = len(self.tests.inputs)
        return Plan(*method, *self.size[:3], count, count * (self.backend.shots or 0))

    def run(self) -> Estimate:
        if not self.by_formula:
            return Estimate(*np.hstack([self._job(rows).run() for rows in self.batches]))
        tests, power = self.tests, self.power
        mean = np.cos((2 * power + 1) * np.arccos(np.clip(tests.values / tests.gain, -1, 1)))
        chances = np.column_stack([1 + mean, 1 - mean]) / 2
        content = np.column_stack([tests.inputs, mean, np.full(len(mean), power)])
        return self.backend.sample(chances, np.array([1.0, -1.0]), content, self.draw)

    def _job(self, rows: Array) -> Job[Estimate]:
        circuit = build(amplified(self.tests.steps(rows), self.power))
        return self.backend.expectations(
            circuit.with_angles, circuit.angles, _TEST_QUBIT, self.draw
        )
