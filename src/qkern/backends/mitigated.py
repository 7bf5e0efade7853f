"""Kernel entries and expectations from any sampling job, with mitigation.

Readout inversion and bit-flip tolerance change the score of each shot. The means are then
extrapolated to zero noise, and last rescaled by the survival, itself measured in the same way.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern.backends import scores
from qkern.backends.jobs import Encode, Estimate, Job
from qkern.backends.matrix import SAMPLED_BLOCK_SIDE, MatrixJob
from qkern.backends.measurement import measurement_of
from qkern.backends.mitigation import (
    TOLERATED_DIAGONAL,
    Mitigation,
    decay_weights,
    extrapolate,
    flip_tolerance,
    polynomial_weights,
    rescale,
    survival_of,
)
from qkern.backends.plan import Plan
from qkern.backends.requests import NO_ROWS, Request, SamplingJob
from qkern.backends.row_keys import row_keys
from qkern.circuits.circuit import Circuit, gates
from qkern.circuits.gates import TO_Z_BASIS
from qkern.circuits.paulis import Pauli, Paulis, basis_of
from qkern.simulation.tiles import fill_tiles

MakeJob = Callable[[Sequence[Request]], SamplingJob]
"""A backend's `sampling_job`."""

_SCORES_PER_ENTRY = 16
"""The means that a simulated entry may need at each scale: one for each score of a shot."""
_TILE_SHARE_OF_BUDGET = 0.25
"""The share of the memory budget that those means may take. Not tuned: states need the rest."""
_FIRST_FLIPS_TRIED = 16
"""The bit-flip tolerance that is tried first. Not tuned: it only affects speed, as it is doubled
until it is enough."""
_PROBE_VALUE = 0.5
"""Every column of the row on which flips and decay are judged. Stored results depend on it."""
_PARITY_OF_PURE_NOISE = np.zeros(1)


class _FoldedRequests:
    """Some requests at each noise scale of zero-noise extrapolation, and the job that samples them.

    Without extrapolation the only scale is 1.
    """

    def __init__(self, make_job: MakeJob, mitigation: Mitigation, requests: list[Request]) -> None:
        self.mitigation = mitigation
        self.job = make_job([copy for request in requests for copy in self.scaled_copies(request)])

    def scaled_copies(self, request: Request) -> list[Request]:
        """The request at each noise scale, marked for readout calibration if that was chosen."""
        calibrated = self.mitigation.readout
        return [request._replace(scale=s, calibrated=calibrated) for s in self.mitigation.scales]

    def at_scales(self, request: Request, score: scores.Score) -> list[Estimate]:
        """The request's mean scores at each noise scale."""
        return [self.job.averages(copy, score) for copy in self.scaled_copies(request)]

    def extrapolated(self, request: Request, score: scores.Score) -> Estimate:
        """The request's mean scores at zero noise, by the polynomial through the scales."""
        weights = polynomial_weights(self.mitigation.scales)
        return extrapolate(weights, self.at_scales(request, score))

    def parities(self, request: Request, paulis: Sequence[Pauli]) -> Estimate:
        """The mean parity of each observable's qubits, for a request that measures all."""
        score: scores.Score
        if all(len(pauli.qubits) == 1 for pauli in paulis):
            # With every qubit scored, one's seeded shots do not depend on which others are wanted.
            score = scores.each_z
            columns = [pauli.qubits[0] for pauli in paulis]
        else:
            distinct_sets = tuple(dict.fromkeys(pauli.qubits for pauli in paulis))
            column_of = {qubits: column for column, qubits in enumerate(distinct_sets)}
            score = scores.Parities(distinct_sets)
            columns = [column_of[pauli.qubits] for pauli in paulis]
        return self.extrapolated(request, score).at(np.s_[:, columns])


class MitigatedExpectations(Job[Estimate]):
    """Each row's mean readout, on a backend with noise."""

    def __init__(
        self,
        make_job: MakeJob,
        mitigation: Mitigation,
        encode: Encode,
        X: Array,
        readout: scores.Readout,
        draw: int,
    ) -> None:
        mitigation.refuse_bit_flip()
        scores.check_readout(readout, encode(X[:1]).n_qubits)
        self.readout = readout
        self.request = Request(encode, X, qubits=tuple(readout.qubits), draw=draw)
        self.mirror = self.request._replace(mirrored=True)
        requests = [self.request]
        if mitigation.depolarizing:
            requests.append(self.mirror)
        self.folded = _FoldedRequests(make_job, mitigation, requests)

    def plan(self) -> Plan:
        return self.folded.job.plan()

    def run(self) -> Estimate:
        self.folded.job.run()
        score = scores.score_of(self.readout)
        result = self.folded.extrapolated(self.request, score)
        if self.folded.mitigation.depolarizing:
            mirrored = self.folded.extrapolated(self.mirror, scores.parity)  # 1 without noise
            survival = survival_of(mirrored, _PARITY_OF_PURE_NOISE)
            noise_floor = scores.under_pure_noise(score, len(self.mirror.qubits))
            result = rescale(result, noise_floor, survival)
        return result.at(np.s_[:, 0])


class MitigatedPauliMeans(Job[Estimate]):
    """Each row's mean of some Pauli observables, on a backend with noise.

    Every circuit measures all qubits, so that they share one calibration of the readout.
    """

    def __init__(
        self,
        make_job: MakeJob,
        mitigation: Mitigation,
        encode: Encode,
        X: Array,
        observables: Paulis,
        draw: int,
    ) -> None:
        mitigation.refuse_bit_flip()
        sample = encode(X[:1])
        self.n_rows = len(X)
        self.measurement = measurement_of(sample.n_qubits, sample.operations, observables)
        in_z_basis = Request(encode, X, qubits=tuple(range(sample.n_qubits)), draw=draw)
        self.mirror = in_z_basis._replace(mirrored=True)
        self.group_requests = []
        for group in self.measurement.groups:
            basis = basis_of(group, sample.n_qubits)
            rotated = partial(_encode_in_basis, encode, basis)
            self.group_requests.append(in_z_basis._replace(encode=rotated))
        self.folded = None  # where every observable is constant, nothing runs
        if self.group_requests:
            requests = list(self.group_requests)
            if mitigation.depolarizing:
                requests.append(self.mirror)
            self.folded = _FoldedRequests(make_job, mitigation, requests)

    def plan(self) -> Plan:
        if self.folded is None:
            return Plan("none", "the circuit makes every observable constant")
        return self.folded.job.plan()

    def run(self) -> Estimate:
        if self.folded is None:
            measured = _empty_estimate(self.n_rows, n_columns=0)
        else:
            measured = self._measure_varying(self.folded)
        return Estimate(
            mean=self.measurement.means(measured.mean),
            variance=self.measurement.variances(measured.variance),
        )

    def _measure_varying(self, folded: _FoldedRequests) -> Estimate:
        """Run the circuits, and return the mitigated means of the observables that vary."""
        folded.job.run()
        varying = self.measurement.varying
        column_of = {pauli: column for column, pauli in enumerate(varying)}
        result = _empty_estimate(self.n_rows, n_columns=len(varying))
        for request, group in zip(self.group_requests, self.measurement.groups, strict=True):
            columns = [column_of[pauli] for pauli in group]
            parities = folded.parities(request, group)
            result.mean[:, columns] = parities.mean
            result.variance[:, columns] = parities.variance
        if folded.mitigation.depolarizing:
            mirrored = folded.parities(self.mirror, varying)  # all 1 without noise
            survival = survival_of(mirrored, _PARITY_OF_PURE_NOISE)
            result = rescale(result, _PARITY_OF_PURE_NOISE, survival)
        return result


def _empty_estimate(n_rows: int, n_columns: int) -> Estimate:
    return Estimate(mean=np.empty((n_rows, n_columns)), variance=np.empty((n_rows, n_columns)))


def _encode_in_basis(encode: Encode, basis: str, X: Array) -> Circuit:
    """The rows' circuits, and then gates after which measuring qubit q measures `basis[q]`."""
    rotations = []
    for axis, to_z in TO_Z_BASIS.items():
        qubits = [qubit for qubit, letter in enumerate(basis) if letter == axis]
        rotations.append(gates(to_z, qubits))
    return encode(X).then(*rotations)


class _FoldedRows(NamedTuple):
    """Rows that are ready to be paired at every noise scale."""

    at_scales: list[object]
    """What the sampling job prepared for each scale."""
    keys: Array
    """A hash of each row's angles, which shows where a row meets itself."""
    survival: Estimate | None
    """The share of each row's state that noise spares, with "depolarizing"."""


class _EntryRule(NamedTuple):
    """How shots become a kernel entry. It is the same for all entries of a job."""

    score: scores.Score
    """1 for a shot that is near enough to all zeros."""
    noise_floor: Array
    """The mean score of pure noise."""
    scale_weights: Array
    """The weight of each noise scale in the extrapolation."""


class MitigatedOverlaps(MatrixJob):
    """A fidelity kernel's matrix on a backend with noise, by compute-uncompute circuits."""

    def __init__(
        self, make_job: MakeJob, mitigation: Mitigation, encode: Encode, X: Array, Y: Array | None
    ) -> None:
        super().__init__(X, Y)
        # Two scales only fix a line, which is the rule of Havlíček et al.
        self._fits_decay = len(mitigation.scales) > 2
        needs_probe = mitigation.bit_flip or self._fits_decay
        self.request = _matrix_request(encode, X, Y, needs_probe, mitigation.depolarizing)
        self.folded = _FoldedRequests(make_job, mitigation, [self.request])
        self.row_bytes, self.scratch_bytes, self.pair_seconds = self.folded.job.footprint()
        self.distributable = self.folded.job.distributable
        entry_bytes = 8 * _SCORES_PER_ENTRY * len(mitigation.scales)
        most_entries = _TILE_SHARE_OF_BUDGET * get_config().memory_budget / entry_bytes
        self.longest_side = max(SAMPLED_BLOCK_SIDE, math.isqrt(int(most_entries)))

    def circuits(self) -> Plan:
        return self.folded.job.plan()

    def prepare(self, rows: Array) -> _FoldedRows:
        rule = self._rule
        request = self._unpaired(rows)
        survival = None
        if self.folded.mitigation.depolarizing:
            diagonal = extrapolate(rule.scale_weights, self.folded.at_scales(request, rule.score))
            survival = survival_of(diagonal, rule.noise_floor)
        copies = self.folded.scaled_copies(request)
        return _FoldedRows(
            at_scales=[self.folded.job.prepare(copy, rule.score) for copy in copies],
            keys=row_keys(request.encode(rows).angles, salt=np.zeros(0, np.uint64)),
            survival=survival,
        )

    def pair(self, left: _FoldedRows, right: _FoldedRows, out: Array) -> None:
        self._fill(left, right, out, lambda estimate: estimate.mean)

    def pair_variances(self, left: _FoldedRows, right: _FoldedRows, out: Array) -> None:
        self._fill(left, right, out, lambda estimate: estimate.variance)

    @cached_property
    def _rule(self) -> _EntryRule:
        """The rule for all entries. Its first use runs the job, whose probe row decides it."""
        self.folded.job.run()
        mitigation = self.folded.mitigation
        probe = self._unpaired(self.request.X[-1:])
        flips = self._tolerated_flips(probe) if mitigation.bit_flip else 0
        score = partial(scores.within_flips, flips)
        noise_floor = scores.under_pure_noise(score, len(probe.qubits))
        if self._fits_decay:
            weights = decay_weights(
                mitigation.scales, self.folded.at_scales(probe, score), noise_floor
            )
        else:
            weights = polynomial_weights(mitigation.scales)
        return _EntryRule(score=score, noise_floor=noise_floor, scale_weights=weights)

    def _tolerated_flips(self, probe: Request) -> int:
        """How many bits may be set in a shot that counts as all zeros: up to half of them.

        Few are tried first, as simulating the chances of many is costly.
        """
        n_qubits = len(probe.qubits)
        n_tried = _FIRST_FLIPS_TRIED
        while True:
            each_tolerance = partial(scores.up_to_flips, min(n_tried, n_qubits // 2))
            diagonal = self.folded.extrapolated(probe, each_tolerance).mean[0]
            if diagonal[-1] >= TOLERATED_DIAGONAL or n_tried >= n_qubits // 2:
                return flip_tolerance(diagonal, scores.under_pure_noise(each_tolerance, n_qubits))
            n_tried *= 2

    def _unpaired(self, rows: Array) -> Request:
        """The part of the job in which each of these rows is followed by its own inverse."""
        return self.request._replace(X=rows, alone=slice(None), left=NO_ROWS, right=NO_ROWS)

    def _fill(
        self, left: _FoldedRows, right: _FoldedRows, out: Array, pick: Callable[[Estimate], Array]
    ) -> None:
        """Fill `out` with the mitigated entries' means or variances, whichever `pick` takes."""
        rule = self._rule
        readers = list(map(self.folded.job.overlaps, left.at_scales, right.at_scales))

        def fill_block(rows: slice, columns: slice, block: Array) -> None:
            at_scales = [read(rows, columns) for read in readers]
            estimate = extrapolate(rule.scale_weights, at_scales)
            if left.survival is not None and right.survival is not None:
                left_survival = left.survival.at(rows)
                right_survival = Estimate(
                    right.survival.mean[columns].T, right.survival.variance[columns].T
                )
                estimate = rescale(estimate, rule.noise_floor, left_survival, right_survival)
                # A row's own entry is what measured its survival, so it is rescaled to 1.
                is_same_row = left.keys[rows, None] == right.keys[columns]
                estimate.mean[is_same_row] = 1
                estimate.variance[is_same_row] = 0
            block[:] = pick(estimate)

        fill_tiles(out, right is left, SAMPLED_BLOCK_SIDE, fill_block)


def _matrix_request(
    encode: Encode, X: Array, Y: Array | None, needs_probe: bool, needs_survivals: bool
) -> Request:
    """One request for all circuits of a kernel matrix. Its rows are X, then Y, then a probe.

    The probe is a fixed row on which flips and decay are judged, so that training and test rows
    share them. It runs alone, as all other rows also do where their survivals are needed.
    """
    parts = [X] if Y is None else [X, Y]
    n_data_rows = sum(len(part) for part in parts)
    n_probes = 1 if needs_probe else 0
    rows = np.vstack([*parts, np.full((n_probes, X.shape[1]), _PROBE_VALUE)])
    return Request(
        encode,
        rows,
        qubits=tuple(range(encode(X[:1]).n_qubits)),
        mirrored=True,
        alone=slice(0 if needs_survivals else n_data_rows, len(rows)),
        left=slice(0, len(X)),
        right=slice(0 if Y is None else len(X), n_data_rows),
    )
