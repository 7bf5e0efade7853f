"""Counts: from a provider's result to the bytes that a store keeps, and from those to mean scores.

Packed counts have an entry for each outcome that came up: how often it did, and then its bits.
"""

import math
import re
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from qiskit import QuantumCircuit
from qiskit.result import Result
from qiskit.result.models import ExperimentResult

from qkern._utils.rows import Array
from qkern.backends.device.failures import UnreadableResult
from qkern.backends.device.store import JobRecord
from qkern.backends.jobs import Estimate
from qkern.backends.outcomes import outcome_number
from qkern.backends.scores import Score

_COUNT_BYTES = 4
"""The size of an entry's count, which is part of the store's format."""
_CIRCUIT_NAME = re.compile(r"qkern_[0-9a-f]{8}_(?P<index>\d+)")
_LEAST_SHOT_SHARE = 0.5
"""A result needs more than this share of its shots. Some providers give counts that are rounded
from shares, or leave out the shots that went wrong. Not tuned: those lose far less than half."""


def name_by_index(circuits: list[QuantumCircuit]) -> list[QuantumCircuit]:
    """Rename a job's circuits by their indices, so that any process can order their results."""
    job = uuid.uuid4().hex[:8]
    for index, circuit in enumerate(circuits):
        circuit.name = f"qkern_{job}_{index}"
    return circuits


def result_positions(result: Result, n_circuits: int) -> list[int | None]:
    """Where in a result each of a job's circuits is, with None for one that is not there.

    The names from `name_by_index` decide. If they were not kept, the result's own order does.
    """
    position_of = {}
    for position, experiment in enumerate(result.results):
        match = _CIRCUIT_NAME.search(_circuit_name(experiment))
        if match:
            position_of[int(match["index"])] = position
    all_are_named = len(position_of) == len(result.results)
    if all_are_named and all(index < n_circuits for index in position_of):
        return [position_of.get(index) for index in range(n_circuits)]
    return list(range(len(result.results)))


def _circuit_name(experiment: ExperimentResult) -> str:
    """The name in the header of a circuit's result. A header is a mapping or an object."""
    header = getattr(experiment, "header", None)
    if isinstance(header, Mapping):
        return str(header.get("name"))
    return str(getattr(header, "name", None))


def counts_at(result: Result, position: int) -> Mapping[str, int]:
    """The counts of one circuit in a result. If it has none, they are made from its `memory`."""
    data = getattr(result.results[position], "data", None)
    memory = getattr(data, "memory", None)
    if not getattr(data, "counts", None) and memory:
        return Counter(memory)
    return result.get_counts(position)


def by_outcome_number(counts: Mapping[str, int]) -> dict[int, int]:
    """Counts with integer keys. The given keys may be bits with spaces, or hexadecimal after 0x."""
    numbered: dict[int, int] = {}
    for bits, count in counts.items():
        outcome = outcome_number(bits)
        numbered[outcome] = numbered.get(outcome, 0) + int(count)
    return numbered


def too_few_shots(returned: int, asked: int) -> bool:
    """Whether so few shots came back that the result cannot be that of the job."""
    return returned <= _LEAST_SHOT_SHARE * asked


def pack(shots: Array, n_bits: int) -> bytes:
    """The packed counts of one circuit, from Qiskit's array (shots, bytes), highest byte first."""
    if n_bits <= 8:  # an outcome is one byte, so counting needs no sort
        histogram = np.bincount(shots[:, 0])
        outcomes = np.flatnonzero(histogram)
        counts = histogram[outcomes]
    else:
        lowest_byte_first = np.ascontiguousarray(shots[:, ::-1])
        one_item_a_shot = lowest_byte_first.view(f"V{shots.shape[1]}")
        distinct, counts = np.unique(one_item_a_shot, return_counts=True)
        outcomes = distinct.view(np.uint8)
    entries = np.empty(len(counts), _entry_dtype(n_bits))
    entries["count"] = counts
    entries["outcome"] = outcomes.reshape(len(counts), -1)
    return entries.tobytes()


def pack_job(counts: Sequence[Mapping[str, int] | None], job: JobRecord) -> list[bytes | None]:
    """The packed counts of each of a job's circuits, with None for one that has no counts."""
    widths = [n_bits for n_circuits, n_bits in job.parts() for _ in range(n_circuits)]
    if len(counts) != len(widths):
        raise UnreadableResult(f"{len(widths)} circuits came back as {len(counts)}")
    shots = job.shots()
    return [
        None if of_circuit is None else _pack_mapping(of_circuit, n_bits, shots)
        for of_circuit, n_bits in zip(counts, widths, strict=True)
    ]


def _pack_mapping(counts: Mapping[str, int], n_bits: int, shots: int) -> bytes:
    """The packed counts of one circuit, if they fit the bits and shots that were asked for."""
    try:
        numbered = by_outcome_number(counts)
    except (AttributeError, TypeError, ValueError) as error:
        raise UnreadableResult(str(error)) from error
    total = sum(numbered.values())
    if too_few_shots(total, shots):
        raise UnreadableResult(f"{shots:,} shots were asked for, and {total:,} came back")
    width = max(numbered).bit_length()
    if width > n_bits:
        raise UnreadableResult(f"{n_bits} bits were measured, and an outcome has {width}")
    outcome_bytes = math.ceil(n_bits / 8)
    return b"".join(
        count.to_bytes(_COUNT_BYTES, "little") + outcome.to_bytes(outcome_bytes, "little")
        for outcome, count in sorted(numbered.items())
        if count
    )


def mean_scores(packed: Sequence[bytes], score: Score, inverse_confusion: Array) -> Estimate:
    """The mean score of each circuit's shots, and its variance: shape (circuits, values)."""
    n_bits = len(inverse_confusion)
    entries = np.frombuffer(b"".join(packed), _entry_dtype(n_bits))
    first_entries = np.cumsum([0, *map(len, packed[:-1])]) // entries.itemsize
    bits = np.unpackbits(entries["outcome"], axis=1, count=n_bits, bitorder="little")
    scores = score(inverse_confusion, bits)
    counts = entries["count"][:, None].astype(np.float64)

    shots = np.add.reduceat(counts, first_entries)
    mean = np.add.reduceat(counts * scores, first_entries) / shots
    mean_square = np.add.reduceat(counts * scores**2, first_entries) / shots
    return Estimate(mean, np.maximum(mean_square - mean**2, 0) / np.maximum(shots - 1, 1))


def _entry_dtype(n_bits: int) -> np.dtype[np.void]:
    """The layout of one entry. In its outcome, the first measured qubit is the lowest bit."""
    return np.dtype([("count", f"<u{_COUNT_BYTES}"), ("outcome", "u1", (math.ceil(n_bits / 8),))])
