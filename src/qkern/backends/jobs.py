"""Work whose cost can be asked before it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from qkern._utils.rows import Array
from qkern.backends.plan import Plan
from qkern.circuits.circuit import Circuit

Result = TypeVar("Result", covariant=True)
Finished = TypeVar("Finished")
Encode: TypeAlias = Callable[[Array], Circuit]
"""Gives the circuit of any rows, always with the same operations. It can be pickled."""


class Estimate(NamedTuple):
    """Values, and the variance that sampling gives each one (0 when exact)."""

    mean: Array
    variance: Array


class Job(ABC, Generic[Result]):
    @abstractmethod
    def plan(self) -> Plan:
        """What `run` would take. Nothing is simulated or submitted."""

    @abstractmethod
    def run(self) -> Result: ...

    def then(self, finish: Callable[[Result], Finished]) -> "Job[Finished]":
        """This job, with its result passed through a function that runs no circuit."""
        return CompositeJob(lambda: finish(self.run()), [self])


@dataclass(eq=False)
class CompositeJob(Job[Result]):
    """`work` runs each of the `parts`, at most so many `times`, and all else that it does is free.

    The parts are looked at only for a plan, so a function may make them then.
    """

    work: Callable[[], Result]
    parts: Sequence[Job[Any]] | Callable[[], Iterable[Job[Any]]] = ()
    times: int = 1

    def plan(self) -> Plan:
        parts = self.parts() if callable(self.parts) else self.parts
        return sum((part.plan() for part in parts), Plan("")) * self.times

    def run(self) -> Result:
        return self.work()


def in_turn(jobs: Iterable[Job[Result]], times: int = 1) -> Job[list[Result]]:
    """The jobs one after another, so many times over."""
    jobs = list(jobs)
    return CompositeJob(lambda: [job.run() for job in jobs * times], jobs, times)
