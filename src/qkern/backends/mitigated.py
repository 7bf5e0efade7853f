"""Kernel entries and expectations from any sampling job, with mitigation.

Readout inversion and bit-flip tolerance change the score of each shot. The means are then
extrapolated to zero noise, and last rescaled by the survival, itself measured in the same way.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.rows import Array
from qkern.backends import scores
from qkern.backends.jobs import Encode, Estimate, Job
from qkern.backends.matrix import MatrixJob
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
from qkern.backends.sampling import row_keys
from qkern.circuits.circuit import Circuit, gates
from qkern.circuits.gates import TO_Z_BASIS
from qkern.circuits.paulis import Pauli, Paulis, basis_of
from qkern.simulation.tiles import fill_tiles

MakeJob = Callable[[Sequence[Request]], SamplingJob]
_TILE_SIDE = 256


class _Folded:
    """Requests at each noise scale, and the job that samples them."""

    def __init__(self, make_job: MakeJob, mitigation: Mitigation, requests: list[Request]) -> None:
        self.mitigation = mitigation
        self.job = make_job([part for request in requests for part in self.parts(request)])

    def parts(self, request: Request) -> list[Request]:
        calibrated = self.mitigation.readout
        return [request._replace(scale=s, calibrated=calibrated) for s in self.mitigation.scales]

    def at_scales(self, request: Request, score: scores.Score) -> list[Estimate]:
        return [self.job.averages(part, score) for part in self.parts(request)]

    def extrapolated(self, request: Request, score: scores.Score) -> Estimate:
        weights = polynomial_weights(self.mitigation.scales)
        return extrapolate(weights, self.at_scales(request, score))

    def parities(self, request: Request, paulis: Sequence[Pauli]) -> Estimate:
        """The mean parity of each observable's qubits, for a request that measures all."""
        sets = [pauli.qubits for pauli in paulis]
        score: scores.Score
        if max(map(len, sets)) == 1:  # a qubit's seeded shots then do not depend on the others
            score, columns = scores.each_z, [qubit for (qubit,) in sets]
        else:
            place = {qubits: column for column, qubits in enumerate(dict.fromkeys(sets))}
            score, columns = scores.Parities(tuple(place)), [place[qubits] for qubits in sets]
        return Estimate(*(field[:, columns] for field in self.extrapolated(request, score)))


class MitigatedExpectations(Job[Estimate]):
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
        self.readout, self.request = readout, Request(encode, X, tuple(readout.qubits), draw)
        self.mirror = self.request._replace(mirrored=True)
        everything = [self.request] + [self.mirror] * mitigation.depolarizing
        self.folded = _Folded(make_job, mitigation, everything)

    def plan(self) -> Plan:
        return self.folded.job.plan()

    def run(self) -> Estimate:
        folded, score = self.folded, scores.score_of(self.readout)
        folded.job.run()
        result = folded.extrapolated(self.request, score)
        if folded.mitigation.depolarizing:  # a noiseless mirror has parity 1
            survival = survival_of(folded.extrapolated(self.mirror, scores.parity), np.zeros(1))
            floor = scores.under_pure_noise(score, len(self.mirror.qubits))
            result = rescale(result, floor, survival)
        return Estimate(*(field[:, 0] for field in result))


class MitigatedPauliMeans(Job[Estimate]):
    """Every circuit measures all qubits, so that they share one calibration of the readout."""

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
        sample, self.n_rows = encode(X[:1]), len(X)
        self.measurement = measurement_of(sample.n_qubits, sample.operations, observables)
        plain = Request(encode, X, tuple(range(sample.n_qubits)), draw)
        bases = [basis_of(group, sample.n_qubits) for group in self.measurement.groups]
        self.requests = [plain._replace(encode=partial(_in_basis, encode, b)) for b in bases]
        self.mirror = plain._replace(mirrored=True)
        everything = self.requests + [self.mirror] * mitigation.depolarizing
        self.folded = _Folded(make_job, mitigation, everything) if bases else None

    def plan(self) -> Plan:
        if self.folded is None:
            return Plan("none", "the circuit makes every observable constant")
        return self.folded.job.plan()

    def run(self) -> Estimate:
        folded, measurement, varying = self.folded, self.measurement, self.measurement.varying
        result = Estimate(*np.empty((2, self.n_rows, len(varying))))
        if folded is not None:
            folded.job.run()
            column_of = {pauli: column for column, pauli in enumerate(varying)}
            for request, group in zip(self.requests, measurement.groups, strict=True):
                columns = [column_of[pauli] for pauli in group]
                result.mean[:, columns], result.variance[:, columns] = folded.parities(
                    request, group
                )
            if folded.mitigation.depolarizing:  # a parity is 1 in a mirror, and 0 in pure noise
                floor = np.zeros(1)
                survival = survival_of(folded.parities(self.mirror, varying), floor)
                result = rescale(result, floor, survival)
        return Estimate(measurement.means(result.mean), measurement.variances(result.variance))


def _in_basis(encode: Encode, basis: str, X: Array) -> Circuit:
    turned = {axis: [q for q, letter in enumerate(basis) if letter == axis] for axis in TO_Z_BASIS}
    return encode(X).then(*(gates(TO_Z_BASIS[axis], qubits) for axis, qubits in turned.items()))


class _FoldedRows(NamedTuple):
    at_scales: list[Any]
    keys: Array
    survival: Estimate | None


class MitigatedOverlaps(MatrixJob):
    def __init__(
        self, make_job: MakeJob, mitigation: Mitigation, encode: Encode, X: Array, Y: Array | None
    ) -> None:
        super().__init__(X, Y)
        # Two scales only fix a line, which is the rule of Havlíček et al.
        self._decays = len(mitigation.scales) > 2
        # Flips and decay are judged on a fixed row, so training and test rows share them.
        probe = np.full((int(mitigation.bit_flip or self._decays), X.shape[1]), 0.5)
        rows = np.vstack([X, probe] if Y is None else [X, Y, probe])
        n_given = len(rows) - len(probe)
        self.whole = Request(
            encode,
            rows,
            tuple(range(encode(X[:1]).n_qubits)),
            mirrored=True,
            alone=slice(0 if mitigation.depolarizing else n_given, len(rows)),
            left=slice(0, len(X)),
            right=slice(0 if Y is None else len(X), n_given),
        )
        self.folded = _Folded(make_job, mitigation, [self.whole])
        self.row_bytes, self.scratch_bytes, self.pair_seconds = self.folded.job.footprint()
        self.distributable = self.folded.job.distributable
        # A tile's entries are held for each noise scale, and for up to 16 scores of a shot.
        room = get_config().memory_budget / 4 / (8 * 16 * len(mitigation.scales))
        self.longest_side = max(_TILE_SIDE, math.isqrt(int(room)))

    def circuits(self) -> Plan:
        return self.folded.job.plan()

    def prepare(self, rows: Array) -> _FoldedRows:
        (score, floor, weights), folded = self._scoring, self.folded
        request, survival = self._only(rows), None
        if folded.mitigation.depolarizing:
            survival = survival_of(extrapolate(weights, folded.at_scales(request, score)), floor)
        at_scales = [folded.job.prepare(part, score) for part in folded.parts(request)]
        keys = row_keys(request.encode(rows).angles, np.zeros(0, np.uint64))
        return _FoldedRows(at_scales, keys, survival)

    def pair(self, left: _FoldedRows, right: _FoldedRows, out: Array) -> None:
        self._fill(left, right, out, lambda estimate: estimate.mean)

    def pair_variances(self, left: _FoldedRows, right: _FoldedRows, out: Array) -> None:
        self._fill(left, right, out, lambda estimate: estimate.variance)

    @cached_property
    def _scoring(self) -> tuple[scores.Score, Array, Array]:
        """Run the job. Return a shot's score, that of pure noise, and the weights of the scales."""
        folded, n_qubits, flips = self.folded, len(self.whole.qubits), 0
        probe, scales = self._only(self.whole.X[-1:]), folded.mitigation.scales
        folded.job.run()
        if folded.mitigation.bit_flip:
            flips = self._tolerated_flips(probe, n_qubits)
        score = partial(scores.within_flips, flips)
        floor = scores.under_pure_noise(score, n_qubits)
        if self._decays:
            return score, floor, decay_weights(scales, folded.at_scales(probe, score), floor)
        return score, floor, polynomial_weights(scales)

    def _tolerated_flips(self, probe: Request, n_qubits: int, most: int = 16) -> int:
        """Few are tried first, as simulating the chances of many is costly."""
        choices = partial(scores.up_to_flips, min(most, n_qubits // 2))
        diagonal = self.folded.extrapolated(probe, choices).mean[0]
        if most < n_qubits // 2 and diagonal[-1] < TOLERATED_DIAGONAL:
            return self._tolerated_flips(probe, n_qubits, 2 * most)
        return flip_tolerance(diagonal, scores.under_pure_noise(choices, n_qubits))

    def _only(self, rows: Array) -> Request:
        return self.whole._replace(X=rows, alone=slice(None), left=NO_ROWS, right=NO_ROWS)

    def _fill(
        self, left: _FoldedRows, right: _FoldedRows, out: Array, part: Callable[[Estimate], Array]
    ) -> None:
        _, floor, weights = self._scoring
        tiles = list(map(self.folded.job.overlaps, left.at_scales, right.at_scales))

        def fill(rows: slice, columns: slice, block: Array) -> None:
            raw = [tile(rows, columns) for tile in tiles]
            estimate = extrapolate(weights, raw)
            if left.survival is not None and right.survival is not None:
                down = Estimate(*(field[rows] for field in left.survival))
                across = Estimate(*(field[columns].T for field in right.survival))
                estimate = rescale(estimate, floor, down, across)
                # A row's own entry is what measured its survival, so it is rescaled to 1.
                same = left.keys[rows, None] == right.keys[columns]
                estimate.mean[same], estimate.variance[same] = 1, 0
            block[:] = part(estimate)

        fill_tiles(out, right is left, _TILE_SIDE, fill)
