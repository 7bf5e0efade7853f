"""The interface to a provider, as it works for any BackendV2."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

from qiskit.primitives import PrimitiveJob
from qiskit.providers import JobV1
from qiskit.transpiler import generate_preset_pass_manager

from qkern._utils.rows import Array
from qkern.backends.device import counts
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import UnreadableResult, Untraceable, is_not_found
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import SECONDS_PER_SHOT, UNKNOWN

Pub: TypeAlias = tuple[Any, Array]
"""A parametrised circuit, and a row of values for each time that it runs."""
_SIMULATORS = (
    "qiskit.providers.basic_provider.",
    "qiskit.providers.fake_provider.",
    "qiskit_aer.",
    "qiskit_aqt_provider._offline_sim.",
    "qiskit_braket_provider.providers.braket_backend.BraketLocalBackend",
    "qiskit_ibm_runtime.fake_provider.",
)


def simulates_here(device: Any) -> bool:
    """Whether its `run` is that of a known simulator. One that replaces it may go anywhere."""
    owner = next(kind for kind in type(device).__mro__ if "run" in vars(kind))
    is_known = f"{owner.__module__}.{owner.__name__}".startswith(_SIMULATORS)
    return is_known and "run" not in vars(device)


class Provider:
    """Runs bound circuits with the device's own `run`, and reads `get_counts`.

    A device is remote and paid unless it is a known simulator. Only `send` costs money.
    """

    keeps_barriers = True
    """Whether the service leaves a circuit and its inverse apart."""
    limits_time = False
    """Whether the service ends a job at the `limit` of its record."""
    has_sessions = False
    longest_job: float | None = None
    """A limit on a job's seconds that the user has set."""

    def __init__(self, device: Any, options: Mapping[str, Any]) -> None:
        self.device, self.options = device, options
        self.local = device is None or simulates_here(device)
        self.hexadecimal = self.local
        """Whether `BackendSamplerV2` is known to read this device's shots rightly."""

    def address(self) -> list[str | None] | None:
        """The arguments of `device_named` that reach the device again. They hold no credential."""
        return None

    def reconnection(self) -> tuple[Callable[..., Any], tuple[Any, ...]] | None:
        """What to pickle in place of the device, if that is not its address."""
        return None

    def most_shots(self) -> int | None:
        """Of one circuit."""
        limits = [getattr(self.device, name, None) for name in ("max_shots", "MAX_SHOTS")]
        with suppress(AttributeError):
            limits.append(self.device.configuration().max_shots)
        with suppress(AttributeError, KeyError, TypeError):
            limits.append(max(self.device.options.validator["shots"]))
        return min((limit for limit in limits if isinstance(limit, int) and limit), default=None)

    def most_circuits(self, shots: int, gates: int) -> int | None:
        """Of one job, if each has so many shots and gates."""
        return getattr(self.device, "max_circuits", None)

    def shots_run(self, shots: int) -> int:
        """How many are run, and billed, when so many are asked for."""
        return shots

    def shot_seconds(self, compiled: Compiled) -> float:
        pause = getattr(self.device, "default_rep_delay", None) or SECONDS_PER_SHOT
        return compiled.seconds + pause

    def billing_unit(self) -> str:
        """SHOT or MINUTE; or else FREE or UNKNOWN. It is asked only of a remote device."""
        return UNKNOWN

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        """What the service says that so many shots of a circuit cost."""
        return None

    def circuit_minimum(self, compiled: Compiled, shots: int) -> float:
        """The least that a circuit costs, however cheap its shots are."""
        return 0.0

    def minute_price(self) -> float | None:
        return None

    def job_price(self) -> float:
        """The fee for a job, whatever it holds."""
        return 0.0

    def prepare(self, pubs: list[Pub]) -> Any:
        """What `send` takes. An error here has sent nothing."""
        bound = (circuit.assign_parameters(row) for circuit, values in pubs for row in values)
        return counts.named([self.finished(circuit) for circuit in bound])

    def finished(self, circuit: Any) -> Any:
        """A bound circuit after the device's own last stage, which may need the angles."""
        if self._scheduling is None:
            return circuit
        fenced = circuit.copy()  # passes look for the measurements behind a barrier
        first = next(k for k, step in enumerate(circuit.data) if step.name == "measure")
        del fenced.data[first:]
        fenced.barrier()
        for step in circuit.data[first:]:
            fenced.append(step)
        return self._scheduling.run(fenced)

    def send(self, prepared: Any, shots: int, record: JobRecord, mode: Any) -> Any:
        """Start a job, in a batch or a session if `mode` is one."""
        return self.device.run(prepared, **{**self.options, "shots": shots})

    def can_find(self, record: JobRecord) -> bool:
        return bool(record.job_id) and self._retrieve is not None

    def find(self, record: JobRecord) -> Any:
        """The job, or None if the service does not have it. `Untraceable` if it cannot say."""
        if not self.can_find(record):
            raise Untraceable
        if not record.job_id:
            return self.search(record)
        try:
            return self.retrieve(record)
        except Exception as error:
            if is_not_found(error):
                return None
            raise

    def retrieve(self, record: JobRecord) -> Any:
        """By its id."""
        return self._retrieve(record.job_id)

    def search(self, record: JobRecord) -> Any:
        """By its tag."""
        raise Untraceable

    def counts(self, job: Any, record: JobRecord) -> list[bytes | None]:
        """Wait for the job. Each circuit's packed counts, or None where it failed."""
        result = job.result()
        try:
            found = [
                counts.of_experiment(result, k)
                if k is not None and getattr(result.results[k], "success", False)
                else None
                for k in counts.in_order(result, sum(n for n, _ in record.parts()))
            ]
        except Exception as error:
            raise UnreadableResult(str(error)) from error
        if not any(found):
            raise UnreadableResult(f"it says {getattr(result, 'status', None)!r}")
        return counts.pack_job(found, record)

    def status(self, job: Any) -> str:
        """The name of Qiskit's JobStatus."""
        status = job.status()
        return str(getattr(status, "name", status))

    def can_cancel(self, job: Any) -> bool:
        cancel = getattr(type(job), "cancel", JobV1.cancel)
        return cancel is not JobV1.cancel and not isinstance(job, PrimitiveJob)

    def billed_seconds(self, job: Any) -> float | None:
        """Of a job that has ended, if the service says. With 0 it never started."""
        return None

    def running_seconds(self, job: Any) -> float:
        """From a job's start to its end, which bounds its bill. 0 if the service does not say."""
        return 0.0

    @cached_property
    def _retrieve(self) -> Any:
        holders = (self.device, getattr(self.device, "provider", None))
        names = ("retrieve_job", "get_job")
        methods = (getattr(holder, name, None) for holder in holders for name in names)
        return next(filter(callable, methods), None)

    @cached_property
    def _scheduling(self) -> Any:
        if not hasattr(self.device, "get_scheduling_stage_plugin"):
            return None
        return generate_preset_pass_manager(1, backend=self.device).scheduling


def ion_seconds(compiled: Compiled, timing: Mapping[str, float]) -> float:
    """A shot on trapped ions, which take their gates one at a time."""
    seconds = {name.lower(): value for name, value in timing.items()}
    gates = compiled.one_qubit_gates * seconds.get("1q", 0)
    gates += compiled.two_qubit_gates * seconds.get("2q", 0)
    return gates + seconds.get("readout", 0) + seconds.get("reset", 0)
