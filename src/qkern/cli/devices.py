"""The command line's side of devices: the options that choose one, its budget and its jobs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from qkern.cli.options import BACKEND, POSITIVE
from qkern.cli.terminal import echo

if TYPE_CHECKING:
    from qkern.backends.plan import Plan


@Parameter(name="*", group=BACKEND)
@dataclass(frozen=True)
class BackendOptions:
    """The options that say where circuits run, and what may be spent there."""

    backend: str | None = None
    (
        "Where circuits run: simulator, aer, a fake device such as fake_manila, or a real one: "
        "ibm_NAME, ionq_qpu.NAME, aqt:WORKSPACE/NAME or a Braket ARN."
    )
    shots: Annotated[int | None, POSITIVE] = None
    """Measurements of each circuit. Without them, the simulator is exact."""
    mitigation: tuple[Literal["readout", "zne", "depolarizing", "bit_flip"], ...] = ()
    """Error mitigation. Repeat the option for several."""
    store: Path | None = None
    """A folder that keeps a device's results, so that no circuit is paid for twice."""
    max_executions: Annotated[int | None, POSITIVE] = None
    """Refuse, before the first job, a run of more circuits times shots than this."""
    max_minutes: Annotated[float | None, POSITIVE] = None
    """Refuse a run of more device time than this. On IBM's free plan it is 10 by default."""
    max_cost: Annotated[float | None, POSITIVE] = None
    (
        "Refuse a run that costs more than this. A paid device is sent nothing without it, or a "
        "cap in the unit that it bills in."
    )
    price_per_minute: Annotated[float | None, POSITIVE] = None
    (
        "The price of device time in any currency, for a plan and --max-cost. By default the "
        "provider's, if it reports one."
    )
    price_per_shot: Annotated[float | None, POSITIVE] = None
    """The price of one shot, likewise."""
    price_per_job: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None
    """The fee for each job, likewise."""

    def remarks(self, plan: "Plan") -> list[str]:
        """A paragraph for each reason why a run of this plan would be refused under these caps."""
        from qkern.backends.device.refusals import Caps, refusals_of_plan

        caps = Caps(executions=self.max_executions, minutes=self.max_minutes, money=self.max_cost)
        return [str(refusal) for refusal in refusals_of_plan(plan, caps)]


@Parameter(name="*", group=BACKEND)
@dataclass(frozen=True)
class BudgetOptions:
    """The options that have a rehearsal design a model for a budget of device time."""

    minutes: Annotated[float | None, POSITIVE] = None
    (
        "The device time for the fit and the predictions together. A rehearsal then chooses the "
        "kernel, the rows and the shots."
    )
    n_predict: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 200
    """How many new rows those minutes must leave time for. Default: 200."""


def jobs(store: Path, /, *, cancel: bool = False) -> None:
    """List the jobs of a store that are pending, and what has been spent on each device.

    Args:
        store: The folder that --store named.
        cancel: First cancel the pending jobs that have not started.
    """
    from qkern.backends.device.ledger import Ledger

    ledger = Ledger(store)
    if cancel:
        echo(*ledger.cancel(), "")
    echo(*ledger.describe())
