"""The command line's side of devices: the options that choose one, and its budget."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from qkern.cli.options import BACKEND, POSITIVE

if TYPE_CHECKING:
    from qkern.backends.plan import Plan


@Parameter(name="*", group=BACKEND)
@dataclass(frozen=True)
class BackendOptions:
    backend: str | None = None
    """Where circuits run: simulator, aer, a fake device such as fake_manila, or an IBM device."""
    shots: Annotated[int | None, POSITIVE] = None
    """Measurements of each circuit. Without them, the simulator is exact."""
    mitigation: tuple[Literal["readout", "zne", "depolarizing", "bit_flip"], ...] = ()
    """Error mitigation. Repeat the option for several."""
    store: Path | None = None
    """A folder that keeps a device's results, so that no circuit is paid for twice."""
    max_executions: Annotated[int | None, POSITIVE] = None
    """Refuse, before the first job, a run of more circuits times shots than this."""

    def remarks(self, plan: "Plan") -> list[str]:
        """What a plan means for the budget."""
        if self.max_executions is None or plan.shots <= self.max_executions:
            return []
        return [f"That is over --max-executions, {self.max_executions:,}, so it would be refused."]
