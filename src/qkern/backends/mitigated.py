"""Kernel entries, Bloch vectors and averages from any runner, with mitigation.

Readout inversion and bit-flip tolerance change the score of each shot. The means are then
extrapolated to zero noise, and last rescaled by the survival, itself measured in the same way.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.backends import scores
from qkern.backends.base import Encode, Estimate, Pairing, Readout
from qkern.backends.mitigation import (
    Mitigation,
    decay_weights,
    extrapolate,
    flip_tolerance,
    polynomial_weights,
    rescale,
    survival,
)
from qkern.backends.plan import Plan
from qkern.backends.runner import NO_ROWS, Request, Runner
from qkern.backends.sampling import row_keys
from qkern.circuits.circuit import Circuit, gates
from qkern.circuits.gates import TO_Z_BASIS
from qkern.simulation.engine import fill_tiles

_TILE_SIDE = 256


@dataclass(frozen=True)
class Mitigated:
    runner: Runner
    mitigation: Mitigation

    def pairing(self, encode: Encode, X: Array, Y: Array | None) -> Pairing:
        return MitigatedPairing(self, encode, X, Y)

    def bloch_vectors(self, encode: Encode, X: Array) -> Estimate:
        bases, mirror = self._bloch_requests(encode, X)
        parts = self._estimates(bases, scores.each_z, mirror, scores.each_z)
        return Estimate(*(np.stack(field, axis=2) for field in zip(*parts, strict=True)))

    def plan_bloch_vectors(self, encode: Encode, X: Array) -> Plan:
        return self.runner.plan(self._all_of(*self._bloch_requests(encode, X)))

    def measure(self, circuit: Circuit, readout: Readout, draw: int) -> Estimate:
        requests, mirror = self._measure_requests(circuit, readout, draw)
        [(mean, variance)] = self._estimates(
            requests, scores.score_of(readout), mirror, scores.parity
        )
        return Estimate(mean[:, 0], variance[:, 0])

    def plan_measure(self, circuit: Circuit, readout: Readout) -> Plan:
        return self.runner.plan(self._all_of(*self._measure_requests(circuit, readout, 0)))

    def folded(self, request: Request) -> list[Request]:
        """The request at each noise scale."""
        calibrated = self.mitigation.readout
        return [request._replace(scale=s, calibrated=calibrated) for s in self.mitigation.scales]

    def at_scales(self, request: Request, score: scores.Score) -> list[Estimate]:
        return [self.runner.averages(part, score) for part in self.folded(request)]

    def extrapolated(self, request: Request, score: scores.Score) -> Estimate:
        weights = polynomial_weights(self.mitigation.scales)
        return extrapolate(weights, self.at_scales(request, score))

    def _bloch_requests(self, encode: Encode, X: Array) -> tuple[list[Request], Request]:
        along_z = Request(encode, X, tuple(range(encode(X[:1]).n_qubits)))
        turned = [along_z._replace(encode=partial(_in_basis, encode, axis)) for axis in "XY"]
        return [*turned, along_z], along_z._replace(mirrored=True)

    def _measure_requests(
        self, circuit: Circuit, readout: Readout, draw: int
    ) -> tuple[list[Request], Request]:
        request = Request(circuit.with_angles, circuit.angles, tuple(readout.qubits), draw)
        return [request], request._replace(mirrored=True)

    def _all_of(self, requests: Iterable[Request], mirror: Request) -> list[Request]:
        self.mitigation.refuse_bit_flip()
        wanted = [*requests, *[mirror] * self.mitigation.depolarizing]
        return [part for request in wanted for part in self.folded(request)]

    def _estimates(
        self, requests: list[Request], score: scores.Score, mirror: Request, witness: scores.Score
    ) -> list[Estimate]:
        """The mitigated means of each request. Without noise, `witness` gives the mirror 1."""
        self.runner.run(self._all_of(requests, mirror))
        results = [self.extrapolated(request, score) for request in requests]
        if not self.mitigation.depolarizing:
            return results
        spared = survival(self.extrapolated(mirror, witness), np.zeros(1))
        floor = scores.under_pure_noise(score, len(mirror.qubits))
        return [rescale(result, floor, spared) for result in results]


def _in_basis(encode: Encode, axis: str, X: Array) -> Circuit:
    circuit = encode(X)
    return circuit.then(gates(TO_Z_BASIS[axis], range(circuit.n_qubits)))


class _Rows(NamedTuple):
    at_scales: list[Any]
    keys: Array
    spared: Estimate | None


class MitigatedPairing(Pairing):
    def __init__(self, worker: Mitigated, encode: Encode, X: Array, Y: Array | None) -> None:
        self.worker = worker
        mitigation = worker.mitigation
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
        self.requests = worker.folded(self.whole)
        footprint = worker.runner.footprint(self.requests)
        self.row_bytes, self.scratch_bytes, self.pair_seconds = footprint
        self.distributable = worker.runner.distributable

    def plan(self) -> Plan:
        return self.worker.runner.plan(self.requests)

    def prepare(self, rows: Array) -> _Rows:
        (score, floor, weights), worker = self._scoring, self.worker
        request = self._only(rows)
        spared = None
        if worker.mitigation.depolarizing:
            spared = survival(extrapolate(weights, worker.at_scales(request, score)), floor)
        at_scales = [worker.runner.prepare(part, score) for part in worker.folded(request)]
        keys = row_keys(request.encode(rows).angles, np.zeros(0, np.uint64))
        return _Rows(at_scales, keys, spared)

    def pair(self, left: _Rows, right: _Rows, out: Array) -> None:
        self._fill(left, right, out, lambda estimate: estimate.mean)

    def variances(self, left: _Rows, right: _Rows, out: Array) -> None:
        self._fill(left, right, out, lambda estimate: estimate.variance)

    @cached_property
    def _scoring(self) -> tuple[scores.Score, Array, Array]:
        """Run the job. Return a shot's score, that of pure noise, and the weights of the scales."""
        worker, n_qubits, flips = self.worker, len(self.whole.qubits), 0
        probe, scales = self._only(self.whole.X[-1:]), worker.mitigation.scales
        worker.runner.run(self.requests)
        if worker.mitigation.bit_flip:
            choices = partial(scores.up_to_flips, n_qubits // 2)
            diagonal = worker.extrapolated(probe, choices).mean[0]
            flips = flip_tolerance(diagonal, scores.under_pure_noise(choices, n_qubits))
        score = partial(scores.within_flips, flips)
        floor = scores.under_pure_noise(score, n_qubits)
        if self._decays:
            return score, floor, decay_weights(scales, worker.at_scales(probe, score), floor)
        return score, floor, polynomial_weights(scales)

    def _only(self, rows: Array) -> Request:
        return self.whole._replace(X=rows, alone=slice(None), left=NO_ROWS, right=NO_ROWS)

    def _fill(
        self, left: _Rows, right: _Rows, out: Array, part: Callable[[Estimate], Array]
    ) -> None:
        _, floor, weights = self._scoring
        tiles = list(map(self.worker.runner.overlaps, left.at_scales, right.at_scales))

        def fill(rows: slice, columns: slice, block: Array) -> None:
            raw = [tile(rows, columns) for tile in tiles]
            estimate = extrapolate(weights, raw)
            if left.spared is not None and right.spared is not None:
                down = Estimate(*(field[rows] for field in left.spared))
                across = Estimate(*(field[columns].T for field in right.spared))
                estimate = rescale(estimate, floor, down, across)
                # A row's own entry is what measured its survival, so it is rescaled to 1.
                same = left.keys[rows, None] == right.keys[columns]
                estimate.mean[same], estimate.variance[same] = 1, 0
            block[:] = part(estimate)

        fill_tiles(out, right is left, _TILE_SIDE, fill)
