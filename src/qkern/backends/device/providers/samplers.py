"""A SamplerV2 as a provider: IBM's runtime, a simulator's, or the user's own."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from qiskit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2, BitArray, StatevectorSampler
from qiskit.providers import BackendV2
from qiskit.result import Result
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime import IBMBackend, Sampler

from qkern.backends.device import counts
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import UnreadableResult, with_retries
from qkern.backends.device.providers.base import (
    Mode,
    Payload,
    Provider,
    ProviderJob,
    Pub,
    lowest_limit,
    simulates_here,
)
from qkern.backends.device.qiskit_private import billed_instance, service_of, twirled_shots
from qkern.backends.device.sampler_layers import (
    devices_of,
    held_by,
    is_transparent,
    layers_of,
    wrapped_by,
)
from qkern.backends.device.store import JobRecord, digest
from qkern.backends.plan import FREE, MINUTE, UNKNOWN

_RuntimeOptions = Any
"""The options of one of the runtime's samplers, or of a user's sampler that imitates them."""


class SamplerProvider(Provider):
    """Runs jobs through a sampler. `inner` is the provider of the device compiled for.

    If the sampler or the device has a `service` like IBM's, jobs can be found again through that.
    """

    def __init__(self, sampler: BaseSamplerV2, inner: Provider) -> None:
        super().__init__(inner.device, {})
        self.sampler = sampler
        self.inner = inner
        self._layers = list(layers_of(sampler))
        self.service: Any = service_of(self.device, *self._layers)
        self.local = self.local and self._sampler_is_local()
        self.keeps_barriers = inner.keeps_barriers

        self._runtime_options = self._find_runtime_options()
        has_time_option = hasattr(self._runtime_options, "max_execution_time")
        self.limits_time = self.service is not None and has_time_option
        self.longest_job = _number_option(self._runtime_options, "max_execution_time")

        self._misread_devices = self._find_misread_devices()
        self.hexadecimal_memory = not self._misread_devices

    def _sampler_is_local(self) -> bool:
        """Whether every layer of the sampler is known to end at a simulator in this process."""
        if self.service is not None:
            return False
        innermost = [layer for layer in self._layers if not wrapped_by(layer)]
        return all(map(_sampler_simulates_here, innermost)) and self._is_transparent()

    def _is_transparent(self) -> bool:
        """Whether no layer of the sampler could send its jobs elsewhere than a library's would."""
        return all(is_transparent(layer) for layer in self._layers)

    def _find_runtime_options(self) -> _RuntimeOptions:
        """The options of the outermost layer that has options like IBM's, or None."""
        for options in self._of_each_layer("options"):
            if hasattr(options, "environment"):
                return options
        return None

    def _find_misread_devices(self) -> list[BackendV2]:
        """The devices whose shots the sampler reads as hexadecimal, though they may be bits."""
        misread = []
        for layer in filter(reads_memory, self._layers):
            for device in held_by(layer, BackendV2):
                is_known_good = device is self.inner.device and self.inner.hexadecimal_memory
                if not simulates_here(device) and not is_known_good:
                    misread.append(device)
        return misread

    def _of_each_layer(self, name: str) -> Iterator[Any]:
        """The attribute of this name of each layer of the sampler, or None where it has none."""
        return (getattr(layer, name, None) for layer in self._layers)

    @property
    def _runs_on_device(self) -> bool:
        """Whether the sampler holds just the device compiled for, so that its prices apply."""
        devices = devices_of(self.sampler)
        return bool(devices) and all(device is self.device for device in devices)

    def address(self) -> list[str | None] | None:
        if not isinstance(self.device, IBMBackend):
            return None
        return [self.device.name, billed_instance(self.device)]

    def most_shots(self) -> int | None:
        # IBM's devices state a limit that the runtime does not keep to.
        is_unlimited = self.inner.local or self.service is not None
        of_device = None if is_unlimited else self.inner.most_shots()
        return lowest_limit(of_device, *self._of_each_layer("max_shots"))

    def most_circuits(self, shots: int, gates: int) -> int | None:
        of_device = self.inner.most_circuits(shots, gates)
        return lowest_limit(of_device, *self._of_each_layer("max_circuits"))

    def shots_run(self, shots: int) -> int:
        return twirled_shots(shots, self._runtime_options)

    def shot_seconds(self, compiled: Compiled) -> float:
        pause = _number_option(getattr(self._runtime_options, "execution", None), "rep_delay")
        if pause is None:
            return self.inner.shot_seconds(compiled)
        return compiled.seconds + pause

    def billing_unit(self) -> str:
        """What the sampler's own devices bill by, whichever device circuits are compiled for."""
        remote = [device for device in devices_of(self.sampler) if not simulates_here(device)]
        if remote and all(isinstance(device, IBMBackend) for device in remote):
            # A sampler of the user's own making could send its jobs to a paid instance.
            is_free = self._is_transparent() and all(map(_on_open_plan, remote))
            return FREE if is_free else MINUTE
        return self.inner.billing_unit() if self._runs_on_device else UNKNOWN

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        return self.inner.circuit_price(compiled, shots) if self._runs_on_device else None

    def circuit_minimum(self, compiled: Compiled, shots: int) -> float:
        return self.inner.circuit_minimum(compiled, shots) if self._runs_on_device else 0.0

    def minute_price(self) -> float | None:
        return self.inner.minute_price() if self._runs_on_device else None

    def job_price(self) -> float:
        return self.inner.job_price() if self._runs_on_device else 0.0

    def prepare(self, pubs: list[Pub]) -> Payload:
        """The pubs as they are, since a sampler binds the parameters itself."""
        return pubs

    def send(self, payload: Payload, shots: int, record: JobRecord, mode: Mode) -> ProviderJob:
        return self._run(self.sampler, self._runtime_options, payload, shots, record)

    def _run(
        self,
        sampler: BaseSamplerV2,
        options: _RuntimeOptions,
        pubs: Payload,
        shots: int,
        record: JobRecord,
    ) -> ProviderJob:
        """Start a job on a sampler, or on a copy if its `options` or devices need changing."""
        replacements = {
            id(device): self._reading_counts(device) for device in self._misread_devices
        }
        if self.service is not None and options is not None:
            replacements[id(options)] = _with_tag_and_limit(options, record)
        if not replacements:
            return sampler.run(pubs, shots=shots)
        with _copy_with_parts(sampler, replacements) as stand_in:
            return stand_in.run(pubs, shots=shots)

    def _reading_counts(self, device: BackendV2) -> BackendV2:
        """A copy of a device whose jobs give hexadecimal shots, made from their counts."""

        def run(circuits: list[QuantumCircuit], **options: object) -> _HexadecimalJob:
            sent = [circuit.copy() for circuit in circuits]
            if device is self.device:
                sent = [self.inner.finalize(circuit) for circuit in sent]
            given = {name: value for name, value in options.items() if value is not None}
            return _HexadecimalJob(device.run(counts.name_by_index(sent), **given), len(sent))

        stand_in = copy.copy(device)
        stand_in.run = run
        return stand_in

    def can_find(self, record: JobRecord) -> bool:
        was_tagged = self._runtime_options is not None
        return self.service is not None and (bool(record.job_id) or was_tagged)

    def retrieve_by_id(self, record: JobRecord) -> ProviderJob:
        return self.service.job(record.job_id)

    def search_by_tag(self, record: JobRecord) -> ProviderJob:
        return next(iter(self.service.jobs(job_tags=[record.tag])), None)

    def counts(self, job: ProviderJob, record: JobRecord) -> list[bytes | None]:
        result = job.result()
        if result is None:  # IBM's client has nothing to decode
            raise LookupError("its result was not found")
        packed: list[bytes | None] = []
        try:
            for part, (n_circuits, n_bits) in zip(result, record.parts(), strict=True):
                packed += _pack_bit_array(part.data.meas, n_circuits, n_bits, record.shots())
        except (AttributeError, TypeError, ValueError) as error:
            raise UnreadableResult(str(error)) from error
        return packed

    def billed_seconds(self, job: ProviderJob) -> float | None:
        if self.service is None or not hasattr(job, "metrics"):
            return None
        usage = job.metrics().get("usage", {})
        is_final = usage.get("status", "pending") != "pending"
        return usage.get("qpu_charge_time_seconds") if is_final else None

    def running_seconds(self, job: ProviderJob) -> float:
        times = job.metrics()["timestamps"]
        start = datetime.fromisoformat(times["running"])
        end = datetime.fromisoformat(times["finished"])
        return (end - start).total_seconds()


class RuntimeProvider(SamplerProvider):
    """The runtime's sampler, where the user gave none. So qkern may choose its mode and seed."""

    has_sessions = True

    def __init__(self, device: BackendV2, options: dict[str, Any] | None, seed: int | None) -> None:
        super().__init__(Sampler(mode=device, options=options), Provider(device, {}))
        self.seed = seed if self.service is None else None  # a real device takes no seed

    def send(self, payload: Payload, shots: int, record: JobRecord, mode: Mode) -> ProviderJob:
        options = self.sampler.options.model_copy(deep=True)
        if self.seed is not None:
            options.simulator.seed_simulator = _job_seed(self.seed, record)
        sampler = Sampler(mode=self.device if mode is None else mode, options=options)
        return self._run(sampler, sampler.options, payload, shots, record)


def reads_memory(sampler: BaseSamplerV2) -> bool:
    """Whether a sampler takes each shot in its device's `memory` for a hexadecimal number.

    `BackendSamplerV2` does, and AQT's sampler hands its jobs on to one.
    """
    return isinstance(sampler, BackendSamplerV2) or type(sampler).__name__ == "AQTSampler"


def _job_seed(seed: int, record: JobRecord) -> int:
    """A 31-bit seed from the user's and a job's circuits. With one seed, jobs would share luck."""
    content = digest(record.keys + str(seed).encode())
    return int.from_bytes(content[:4]) >> 1


def _pack_bit_array(bits: BitArray, n_circuits: int, n_bits: int, shots: int) -> list[bytes]:
    """The packed counts of each circuit in a pub's result, if it has the shape asked for."""
    has_shape = bits.size == n_circuits and bits.num_bits == n_bits
    if not has_shape or counts.too_few_shots(bits.num_shots, shots):
        raise ValueError(f"{n_circuits} × {shots} shots of {n_bits} bits came back as {bits}")
    by_circuit = bits.array.reshape(n_circuits, bits.num_shots, -1)
    return [counts.pack(circuit_shots, n_bits) for circuit_shots in by_circuit]


def _with_tag_and_limit(options: _RuntimeOptions, record: JobRecord) -> _RuntimeOptions:
    """A copy of a sampler's options with a job's tag and its time limit.

    The tag finds the job if this process dies before it has learnt the job's id.
    """
    marked = copy.copy(options)
    marked.environment = copy.copy(options.environment)
    marked.environment.job_tags = [*(options.environment.job_tags or ()), record.tag]
    if record.limit is not None:
        marked.max_execution_time = record.limit
    return marked


def _on_open_plan(device: IBMBackend) -> bool:
    """Whether the instance that a device's jobs are billed to has IBM's free plan."""
    plans = {instance["crn"]: instance["plan"] for instance in device.service.instances()}
    return plans.get(billed_instance(device)) == "open"


def _sampler_simulates_here(sampler: BaseSamplerV2) -> bool:
    """Whether a sampler holds only local simulators or, if it holds no device, is one itself."""
    devices = held_by(sampler, BackendV2)
    if devices:
        return all(simulates_here(device) for device in devices)
    return isinstance(sampler, StatevectorSampler | AerSampler)


def _number_option(options: object, name: str) -> float | None:
    """The value of an option, or None if it is absent, unset or not a finite number."""
    value = getattr(options, name, None)
    if isinstance(value, int | float) and math.isfinite(value):
        return value
    return None


@contextmanager
def _copy_with_parts(
    sampler: BaseSamplerV2, replacements: dict[int, object]
) -> Iterator[BaseSamplerV2]:
    """A copy of each layer of a sampler, in which attributes are replaced by their `id`.

    The user's own sampler is not changed for the job, as other threads may be using it. But what a
    copy assigns to itself in `run`, such as a count of jobs, is written back afterwards.
    """
    originals = {id(layer): layer for layer in layers_of(sampler)}
    copies = {key: layer.__new__(type(layer)) for key, layer in originals.items()}
    replacements = copies | replacements
    initial_attributes = {}
    for key, original in originals.items():
        initial_attributes[key] = {
            name: replacements.get(id(value), value) for name, value in vars(original).items()
        }
        vars(copies[key]).update(initial_attributes[key])
    try:
        yield copies[id(sampler)]
    finally:
        for key, original in originals.items():
            assigned = {
                name: value
                for name, value in vars(copies[key]).items()
                if value is not initial_attributes[key].get(name)
            }
            vars(original).update(assigned)


class _HexadecimalJob:
    """A job whose `memory` is made from its counts, as `BackendSamplerV2` expects it."""

    def __init__(self, job: ProviderJob, n_circuits: int) -> None:
        self._job = job
        self._n_circuits = n_circuits

    def result(self) -> Result:
        """The job's result in the order of its circuits, each with a hexadecimal `memory`."""
        result = with_retries(self._job.result)
        positions = counts.result_positions(result, self._n_circuits)
        experiments = []
        for position in positions:
            if position is None:
                n_returned = len(result.results)
                raise UnreadableResult(f"{len(positions)} circuits came back as {n_returned}")
            experiment = result.results[position]
            found = counts.by_outcome_number(counts.counts_at(result, position))
            experiment.data.memory = _hexadecimal_memory(found, experiment.shots)
            experiments.append(experiment)
        ordered = copy.copy(result)  # the job may keep its own
        ordered.results = experiments
        return ordered


def _hexadecimal_memory(found: dict[int, int], n_shots: int) -> list[str]:
    """Exactly `n_shots` shots, in the proportions of these counts.

    Counts that were rounded from shares may be a few off, so shots are dropped or repeated evenly.
    """
    shots = [hex(outcome) for outcome, count in found.items() for _ in range(count)]
    return [shots[index * len(shots) // n_shots] for index in range(n_shots)]
