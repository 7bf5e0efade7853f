"""The connection to a device: sending a job, and finding it again."""

import copy
import warnings
from functools import cached_property
from typing import Any

from qiskit.primitives import BackendSamplerV2
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import Batch, IBMBackend, Sampler, Session
from qiskit_ibm_runtime.exceptions import IBMError, RuntimeJobNotFound
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qkern.backends.device.identity import held, identity, is_sampler, layers
from qkern.backends.device.qiskit_private import service_of
from qkern.backends.device.store import JobRecord, digest


class ExecutionMode:
    """A batch or a session. It opens with its first job, so stored results never open one."""

    def __init__(self, iterative: bool) -> None:
        self._kind = Session if iterative else Batch
        self._opened: Any = None
        self._closed = False

    def mode(self, device: Any) -> Any:
        if self._opened is None and not self._closed:
            try:
                self._opened = self._kind(device)
            except IBMError as error:  # not every plan allows sessions
                self._closed = True
                name = self._kind.__name__
                warnings.warn(f"No {name} could open, so jobs go singly: {error}", stacklevel=2)
        return self._opened or device

    def close(self) -> None:
        """Jobs that were sent still run. Later ones go singly."""
        opened, self._opened, self._closed = self._opened, None, True
        if opened is not None:
            opened.close()


class Connection:
    def __init__(self, device: Any, sampler: Any, options: Any, seed: int | None) -> None:
        if is_sampler(device) and sampler is None:
            device, sampler = None, device
        if sampler is not None and options is not None:
            raise ValueError("options are for the default sampler. Set them on your own sampler.")
        if device is None and sampler is not None:
            device = next((d for layer in layers(sampler) for d in held(layer, BackendV2)), None)
        elif not isinstance(device, BackendV2):
            raise TypeError(
                "QiskitBackend takes a Qiskit BackendV2, such as AerSimulator(), or a SamplerV2; "
                f"got {type(device).__name__}."
            )
        # The runtime's sampler would simulate another provider's device, and not run on it.
        runtime_knows = isinstance(device, IBMBackend | FakeBackendV2 | AerSimulator)
        self._own_runtime = sampler is None and runtime_knows
        if self._own_runtime:
            sampler = Sampler(mode=device, options=options)
        elif sampler is None:
            sampler = BackendSamplerV2(backend=device, options=options)
        self.device, self.sampler = device, sampler
        self.name = type(sampler).__name__ if device is None else device.name
        self.service = service_of(device, *layers(sampler))
        """Where jobs outlive this process, if anywhere."""
        self._seed = seed if self._own_runtime and self.service is None else None
        self.identity = digest(f"{identity(device, sampler)} {self._seed}".encode()).hex()

    @cached_property
    def target(self) -> Any:
        return None if self.device is None else self.device.target

    def submit(
        self, pubs: list[Any], shots: int, job: JobRecord, group: ExecutionMode | None
    ) -> Any:
        sampler = self.sampler
        if self._own_runtime:
            mode = self.device if group is None else group.mode(self.device)
            sampler = Sampler(mode=mode, options=sampler.options.model_copy(deep=True))
            if self._seed is not None:  # one seed for all jobs would give them the same luck
                content = digest(job.keys + str(self._seed).encode())
                sampler.options.simulator.seed_simulator = int.from_bytes(content[:4]) >> 1
        environment = getattr(getattr(sampler, "options", None), "environment", None)
        if self.service is None or environment is None:
            return sampler.run(pubs, shots=shots)
        # The tag finds the job if this process dies before it has learnt the job's id.
        return _run_tagged(sampler, job.tag, pubs, shots)

    def find(self, job: JobRecord) -> Any:
        """The job, or None if the service does not have it. An unreachable service raises."""
        if self.service is None:
            return None
        if not job.job_id:
            return next(iter(self.service.jobs(job_tags=[job.tag])), None)
        try:
            return self.service.job(job.job_id)
        except RuntimeJobNotFound:
            return None


def _run_tagged(sampler: Any, tag: str, pubs: list[Any], shots: int) -> Any:
    """Run a copy that has one more tag, as other threads may be using the user's sampler."""
    options = copy.copy(sampler.options)
    options.environment = copy.copy(options.environment)
    options.environment.job_tags = [*(options.environment.job_tags or ()), tag]
    originals = {id(layer): layer for layer in layers(sampler)}
    copies = {key: layer.__new__(type(layer)) for key, layer in originals.items()}
    swaps, given = copies | {id(sampler.options): options}, {}
    for key, layer in originals.items():
        given[key] = {name: swaps.get(id(part), part) for name, part in vars(layer).items()}
        vars(copies[key]).update(given[key])
    try:
        return copies[id(sampler)].run(pubs, shots=shots)
    finally:  # what a sampler notes in its own `run`, such as a count of jobs, is not lost
        for key, layer in originals.items():
            notes = vars(copies[key]).items()
            vars(layer).update({n: part for n, part in notes if part is not given[key].get(n)})
