"""A SamplerV2: IBM's runtime, a simulator's, or the user's own."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, cast

from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import IBMBackend, Sampler

from qkern.backends.device import counts
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import UnreadableResult, asking_again
from qkern.backends.device.identity import devices_of, held, is_plain, layers, wrapped
from qkern.backends.device.providers.base import Provider, Pub, simulates_here
from qkern.backends.device.qiskit_private import billed_instance, service_of, twirled_shots
from qkern.backends.device.store import JobRecord, digest
from qkern.backends.plan import FREE, MINUTE, UNKNOWN


class SamplerProvider(Provider):
    """`inner` is the provider of the device. A sampler that has a `service` is like IBM's."""

    def __init__(self, sampler: Any, inner: Provider) -> None:
        super().__init__(inner.device, {})
        self.sampler, self.inner, self._layers = sampler, inner, [*layers(sampler)]
        self.service = service_of(self.device, *self._layers)
        innermost = [layer for layer in self._layers if not wrapped(layer)]
        self.local &= self.service is None and all(map(_simulates_here, innermost))
        self.local &= all(map(is_plain, self._layers))
        self.keeps_barriers = inner.keeps_barriers
        self._options = next((o for o in self._each("options") if hasattr(o, "environment")), None)
        self.limits_time = self.service is not None and hasattr(self._options, "max_execution_time")
        self.longest_job = _number(getattr(self._options, "max_execution_time", None))
        self._misread = [
            device
            for layer in self._layers
            if reads_memory(layer)
            for device in held(layer, BackendV2)
            if not (simulates_here(device) or (device is inner.device and inner.hexadecimal))
        ]
        self.hexadecimal = not self._misread

    def address(self) -> list[str | None] | None:
        is_ibm = isinstance(self.device, IBMBackend)
        return [self.device.name, billed_instance(self.device)] if is_ibm else None

    def most_shots(self) -> int | None:
        # IBM's devices state a limit that the runtime does not keep to.
        of_device = None if self.inner.local or self.service else self.inner.most_shots()
        return min(filter(None, (of_device, *self._each("max_shots"))), default=None)

    def most_circuits(self, shots: int, gates: int) -> int | None:
        limits = (self.inner.most_circuits(shots, gates), *self._each("max_circuits"))
        return min(filter(None, limits), default=None)

    def shots_run(self, shots: int) -> int:
        return twirled_shots(shots, getattr(self._options, "twirling", None))

    def shot_seconds(self, compiled: Compiled) -> float:
        pause = _number(getattr(getattr(self._options, "execution", None), "rep_delay", None))
        return self.inner.shot_seconds(compiled) if pause is None else compiled.seconds + pause

    def billing_unit(self) -> str:
        """That of the devices which the sampler holds, whichever one circuits are compiled for."""
        remote = [device for device in devices_of(self.sampler) if not simulates_here(device)]
        if not remote or not all(isinstance(device, IBMBackend) for device in remote):
            return self.inner.billing_unit() if self._runs_on_device else UNKNOWN
        # A sampler of the user's own making could send its jobs anywhere.
        is_free = all(map(is_plain, self._layers)) and all(map(_on_open_plan, remote))
        return FREE if is_free else MINUTE

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        return self.inner.circuit_price(compiled, shots) if self._runs_on_device else None

    def circuit_minimum(self, compiled: Compiled, shots: int) -> float:
        return self.inner.circuit_minimum(compiled, shots) if self._runs_on_device else 0.0

    def minute_price(self) -> float | None:
        return self.inner.minute_price() if self._runs_on_device else None

    def job_price(self) -> float:
        return self.inner.job_price() if self._runs_on_device else 0.0

    def prepare(self, pubs: list[Pub]) -> Any:
        return pubs

    def send(self, prepared: Any, shots: int, record: JobRecord, mode: Any) -> Any:
        return self._run(self.sampler, self._options, prepared, shots, record)

    def can_find(self, record: JobRecord) -> bool:
        return self.service is not None and (bool(record.job_id) or self._options is not None)

    def retrieve(self, record: JobRecord) -> Any:
        return self.service.job(record.job_id)

    def search(self, record: JobRecord) -> Any:
        return next(iter(self.service.jobs(job_tags=[record.tag])), None)

    def counts(self, job: Any, record: JobRecord) -> list[bytes | None]:
        if (result := job.result()) is None:  # IBM's client has nothing to decode
            raise LookupError("its result was not found")
        packed = []
        try:
            for part, (n_circuits, n_bits) in zip(result, record.parts(), strict=True):
                bits, shots = part.data.meas, record.shots()
                fits = (bits.size, bits.num_bits) == (n_circuits, n_bits)
                if not fits or counts.too_few(bits.num_shots, shots):
                    asked = f"{n_circuits} × {shots} shots of {n_bits} bits"
                    raise ValueError(f"{asked} came back as {bits}")
                each = bits.array.reshape(n_circuits, bits.num_shots, -1)
                packed += [counts.pack(one, n_bits) for one in each]
        except (AttributeError, TypeError, ValueError) as error:
            raise UnreadableResult(str(error)) from error
        return [*packed]

    def billed_seconds(self, job: Any) -> float | None:
        if self.service is None or not hasattr(job, "metrics"):
            return None
        usage = job.metrics().get("usage", {})
        is_final = usage.get("status", "pending") != "pending"
        return usage.get("qpu_charge_time_seconds") if is_final else None

    def running_seconds(self, job: Any) -> float:
        times = job.metrics()["timestamps"]
        start, end = (datetime.fromisoformat(times[event]) for event in ("running", "finished"))
        return (end - start).total_seconds()

    @property
    def _runs_on_device(self) -> bool:
        held_devices = devices_of(self.sampler)
        return bool(held_devices) and all(device is self.device for device in held_devices)

    def _each(self, name: str) -> Iterator[Any]:
        return (getattr(layer, name, None) for layer in self._layers)

    def _run(self, sampler: Any, options: Any, pubs: Any, shots: int, record: JobRecord) -> Any:
        swaps = {id(device): self._read_as_counts(device) for device in self._misread}
        if self.service is not None and options is not None:
            # The tag finds the job if this process dies before it has learnt the job's id.
            swaps[id(options)] = marked = copy.copy(options)
            marked.environment = copy.copy(options.environment)
            marked.environment.job_tags = [*(options.environment.job_tags or ()), record.tag]
            if record.limit is not None:
                marked.max_execution_time = record.limit
        if not swaps:
            return sampler.run(pubs, shots=shots)
        with _copied(sampler, swaps) as stand_in:
            return stand_in.run(pubs, shots=shots)

    def _read_as_counts(self, device: Any) -> Any:
        def run(circuits: list[Any], **options: Any) -> _HexadecimalJob:
            finish = self.inner.finished if device is self.device else lambda circuit: circuit
            options = {name: value for name, value in options.items() if value is not None}
            sent = counts.named([finish(circuit.copy()) for circuit in circuits])
            return _HexadecimalJob(device.run(sent, **options), len(sent))

        stand_in = copy.copy(device)
        stand_in.run = run
        return stand_in


class Runtime(SamplerProvider):
    """The runtime's sampler as the default one, which is free to take a mode and a seed."""

    has_sessions = True

    def __init__(self, device: Any, options: Any, seed: int | None) -> None:
        super().__init__(Sampler(mode=device, options=options), Provider(device, {}))
        self.seed = seed if self.service is None else None

    def send(self, prepared: Any, shots: int, record: JobRecord, mode: Any) -> Any:
        options = self.sampler.options.model_copy(deep=True)
        if self.seed is not None:  # one seed for all jobs would give them the same luck
            content = digest(record.keys + str(self.seed).encode())
            options.simulator.seed_simulator = int.from_bytes(content[:4]) >> 1
        sampler = Sampler(mode=mode or self.device, options=options)
        return self._run(sampler, sampler.options, prepared, shots, record)


def reads_memory(sampler: Any) -> bool:
    """Whether it takes each shot in a device's `memory` for hexadecimal. AQT's hands on to one."""
    return isinstance(sampler, BackendSamplerV2) or type(sampler).__name__ == "AQTSampler"


def _on_open_plan(device: IBMBackend) -> bool:
    """Whether the instance that a device's jobs are billed to has IBM's free plan."""
    plans = {instance["crn"]: instance["plan"] for instance in device.service.instances()}
    return plans.get(billed_instance(device)) == "open"


def _simulates_here(sampler: Any) -> bool:
    devices = held(sampler, BackendV2)
    is_simulator = isinstance(sampler, StatevectorSampler | AerSampler)
    return all(map(simulates_here, devices)) if devices else is_simulator


def _number(value: Any) -> float | None:
    """An option, unless it is unset."""
    return value if isinstance(value, int | float) and math.isfinite(value) else None


@contextmanager
def _copied(sampler: Any, swaps: dict[int, Any]) -> Iterator[Any]:
    """A copy with some parts replaced, by their ids. Other threads may be using the user's own."""
    originals = {id(layer): layer for layer in layers(sampler)}
    copies = {key: layer.__new__(type(layer)) for key, layer in originals.items()}
    swaps, given = copies | swaps, {}
    for key, layer in originals.items():
        given[key] = {name: swaps.get(id(part), part) for name, part in vars(layer).items()}
        vars(copies[key]).update(given[key])
    try:
        yield copies[id(sampler)]
    finally:  # what a sampler notes in its own `run`, such as a count of jobs, is not lost
        for key, layer in originals.items():
            notes = vars(copies[key]).items()
            vars(layer).update({n: part for n, part in notes if part is not given[key].get(n)})


class _HexadecimalJob:
    """A job whose `memory` is made from its counts, as `BackendSamplerV2` expects it."""

    def __init__(self, job: Any, n_circuits: int) -> None:
        self._job, self._n_circuits = job, n_circuits

    def result(self) -> Any:
        result = asking_again(self._job.result)
        order, parts = counts.in_order(result, self._n_circuits), []
        if None in order:
            raise UnreadableResult(f"{len(order)} circuits came back as {len(result.results)}")
        for k in cast(list[int], order):
            parts.append(part := result.results[k])
            found = counts.as_numbers(counts.of_experiment(result, k))
            shots = [hex(outcome) for outcome, count in found.items() for _ in range(count)]
            # Counts that were rounded from shares may be a few off.
            part.data.memory = [shots[n * len(shots) // part.shots] for n in range(part.shots)]
        result = copy.copy(result)  # the job may keep its own
        result.results = parts
        return result
