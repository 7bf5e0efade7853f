"""Work whose cost can be asked before it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from qkern._utils.rows import Array
from qkern.backends.plan import Plan
from qkern.circuits.circuit import Circuit

Result = TypeVar("Result", covariant=True)
Finished = TypeVar("Finished")
Encode: TypeAlias = Callable[[Array], Circuit]
"""Gives the circuit of any rows, always with the same operations. It can be pickled."""
ANGLE_COPIES = 3
"""The copies of a row's angles that an `Encode` is assumed to make as it builds them. Not tuned."""


class Estimate(NamedTuple):
    """Values, and the variance that sampling gives each one (0 when exact)."""

    mean: Array
    variance: Array

    def at(self, index: slice | tuple[slice, int | list[int]]) -> "Estimate":
        """Some of the values with their variances, chosen by a NumPy index."""
        return Estimate(self.mean[index], self.variance[index])


class Job(ABC, Generic[Result]):
    """A computation that has not run yet, and that can say what it would cost."""

    @abstractmethod
    def plan(self) -> Plan:
        """What `run` would take. Nothing is simulated or submitted."""

    @abstractmethod
    def run(self) -> Result:
        """Do the work, and return its result."""

    def then(self, finish: Callable[[Result], Finished]) -> "Job[Finished]":
        """This job, with its result passed through a function that runs no circuit."""
        return CompositeJob(lambda: finish(self.run()), parts=[self])


@dataclass(eq=False)
class CompositeJob(Job[Result]):
    """A function that runs other jobs, and whose plan is the sum of theirs.

    `work` runs each of the `parts` at most `times` times, and runs no other circuit.
    The parts are looked at only for a plan, so a function may make them then.
    """

    work: Callable[[], Result]
    parts: Sequence[Job[object]] | Callable[[], Iterable[Job[object]]] = ()
    times: int = 1

    def plan(self) -> Plan:
        parts = self.parts() if callable(self.parts) else self.parts
        once = sum((part.plan() for part in parts), start=Plan(method=""))
        return once * self.times

    def run(self) -> Result:
        return self.work()


def in_turn(jobs: Iterable[Job[Result]], times: int = 1) -> Job[list[Result]]:
    """One job that runs `jobs` in order, repeats that `times` times, and lists the results."""
    jobs = list(jobs)
    return CompositeJob(lambda: [job.run() for job in jobs * times], parts=jobs, times=times)
