"""Running tests on a backend, and counting what that takes."""

from dataclasses import dataclass

import numpy as np

from qkern._utils.memory import TooLargeError
from qkern._utils.rows import Array
from qkern.backends.base import Backend, Estimate, Readout
from qkern.backends.plan import Plan
from qkern.backends.simulator import Simulator
from qkern.models.rbf.circuits.amplitude import amplified, grover_powers, most_likely, resolution
from qkern.models.rbf.circuits.overlaps import Tests
from qkern.models.rbf.circuits.steps import Size, build, size

_TEST_QUBIT = Readout((0,))
_ANGLES_AT_ONCE = 2**23
# Simulating more than this many gates times amplitudes takes over about a second.
_MOST_SIMULATED = 2**31


@dataclass(frozen=True)
class Meter:
    """Estimates by plain sampling, or with so many rounds of amplitude `amplification`."""

    backend: Backend
    amplification: int = 0

    @property
    def shots(self) -> int | None:
        return getattr(self.backend, "shots", None)

    @property
    def resolution(self) -> float:
        """The standard error of <Z>, at its largest."""
        return resolution(grover_powers(self.amplification), self.shots)

    def run(self, tests: Tests, draw: int) -> Estimate:
        """The values of the tests, as measured."""
        powers = grover_powers(self.amplification)
        # The longest circuit goes first: if it is refused, nothing has been paid for.
        measured = [self._measure(tests, power, draw) for power in reversed(powers)][::-1]
        mean, variance = measured[0]
        if self.amplification:
            means = np.column_stack([estimate.mean for estimate in measured])
            mean, variance = most_likely(means, powers, self.shots)
        return Estimate(tests.gain * mean, tests.gain**2 * variance)

    def plan(self, tests: Tests) -> Plan:
        return sum((self._plan(tests, k) for k in grover_powers(self.amplification)), Plan(""))

    def _measure(self, tests: Tests, power: int, draw: int) -> Estimate:
        each = self._size(tests, power)
        if simulator := self._stand_in(each, len(tests.inputs)):
            mean = np.cos((2 * power + 1) * np.arccos(np.clip(tests.values / tests.gain, -1, 1)))
            chances = np.column_stack([1 + mean, 1 - mean]) / 2
            content = np.column_stack([tests.inputs, mean, np.full(len(mean), power)])
            return simulator.sample(chances, np.array([1.0, -1.0]), content, draw)
        parts = [
            self.backend.measure(build(amplified(tests.steps(rows), power)), _TEST_QUBIT, draw)
            for rows in _batches(tests.inputs, each)
        ]
        return Estimate(*np.hstack(parts))

    def _plan(self, tests: Tests, power: int) -> Plan:
        each, count = self._size(tests, power), len(tests.inputs)

        def counted(method: str, reason: str) -> Plan:
            return Plan(method, reason, *each[:3], count, count * (self.shots or 0))

        def of_batch(rows: Array) -> Plan:
            circuit = build(amplified(tests.steps(rows), power))
            return self.backend.plan_measure(circuit, _TEST_QUBIT)

        if self._stand_in(each, count):
            return counted("known probabilities", "the gates would take too long to simulate")
        *full, last = _batches(tests.inputs, each)
        try:
            return of_batch(last) + (of_batch(full[0]) * len(full) if full else Plan(""))
        except TooLargeError:
            return counted("none", "the circuits are too large for this backend")

    def _size(self, tests: Tests, power: int) -> Size:
        return size(amplified(tests.steps(tests.inputs[:1]), power))

    def _stand_in(self, each: Size, count: int) -> Simulator | None:
        """The backend, if it may draw shots from the formula in place of running the gates."""
        # Building a gate costs about as much as applying it to 2**15 amplitudes.
        work = each.gates * (2**each.qubits * count + 2**15)
        if isinstance(self.backend, Simulator) and self.backend.noise is None:
            return self.backend if work > _MOST_SIMULATED else None
        return None


def _batches(inputs: Array, each: Size) -> list[Array]:
    step = max(1, _ANGLES_AT_ONCE // each.gates)
    return [inputs[start : start + step] for start in range(0, len(inputs), step)]
