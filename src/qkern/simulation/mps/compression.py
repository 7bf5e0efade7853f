"""One row's matrix product state, built coupling by coupling and compressed as it goes.

Tensors have shape (left bond, 2, right bond). All couplings of a layer that begin on one site form
a group: a diagonal operator of bond 2, whatever their number and reach, since the bond need only
carry that site's bit. So no qubit is ever swapped along the chain.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, svd

from qkern._utils.rows import Array
from qkern.circuits.circuit import ROTATION
from qkern.circuits.gates import GATES, PAULIS
from qkern.simulation.mps.steps import WireOperation

_PAULIS = np.array(list(PAULIS.values()))
_CARRY = np.eye(2)[:, None, :].repeat(2, axis=1)
_XOR = np.array([np.eye(2), np.eye(2)[::-1]])


class StepGroup(NamedTuple):
    """Steps on the sites `first` to `last`: one gate, one string, or pairs that share `first`."""

    first: int
    last: int
    steps: list[WireOperation]


def schedule(steps: Sequence[WireOperation], order: Sequence[int]) -> list[StepGroup]:
    """Layer by layer, one-qubit gates and then couplings, on sites: the wires along `order`."""
    site_of = np.argsort(order).tolist()
    groups = defaultdict(list)
    depth, was_coupled = [0] * len(order), [False] * len(order)
    for index, step in enumerate(steps):
        sites = tuple(sorted(site_of[wire] for wire in step.wires))
        first = sites[0]
        if len(sites) > 1:
            key = max(depth[site] for site in sites), first, -1 if len(sites) == 2 else index
            for site in sites:
                depth[site], was_coupled[site] = key[0], True
        else:
            if was_coupled[first] and not step.diagonal:
                depth[first], was_coupled[first] = depth[first] + 1, False
            key = depth[first], -1, index
        groups[key].append(step._replace(wires=sites))
    ordered = (groups[key] for key in sorted(groups))
    return [StepGroup(g[0].wires[0], max(step.wires[-1] for step in g), g) for g in ordered]


class Chain:
    """A state in canonical form. Each compression may drop a part of norm `tolerance`.

    `watch(cut, rows, columns, kept)` hears of each matrix that is compressed, and may raise.
    """

    def __init__(
        self, n_sites: int, tolerance: float, watch: Callable[[int, int, int, int], None]
    ) -> None:
        self.tensors = [np.eye(2, 1, dtype=complex)[None]] * n_sites
        self.centre, self.tolerance, self.watch = 0, tolerance, watch
        self.angle = 0.0
        """A bound on the angle between this state and the exact one."""

    def run(self, groups: Sequence[StepGroup], angles: Array) -> Array:
        """Apply the groups, leave the least bonds, and return each site's Bloch vector."""
        phases = np.exp(1j * angles)
        for group in groups:
            if group.first < group.last:
                self._apply(group.first, _operators(group, phases))
            else:
                [(name, _, column)] = group.steps
                matrix = np.diag([1, phases[column]]) if name == ROTATION else GATES[name].matrix
                self.tensors[group.first] = matrix @ self.tensors[group.first]
        return self._finish()

    def pauli_means(self, strings: Sequence[dict[int, str]]) -> Array:
        """The mean of each product of letters on sites. The centre moves along once."""
        means = np.empty(len(strings))
        for index, letters in sorted(enumerate(strings), key=lambda each: min(each[1])):
            self._move(min(letters))
            behind = np.eye(len(self.tensors[self.centre]), dtype=complex)
            for site in range(self.centre, max(letters) + 1):
                tensor = self.tensors[site]
                ket = PAULIS[letters[site]] @ tensor if site in letters else tensor
                ket = (behind @ ket.reshape(len(ket), -1)).reshape(2 * len(ket), -1)
                behind = tensor.reshape(len(ket), -1).conj().T @ ket
            means[index] = behind.trace().real
        return means

    def _apply(self, first: int, operators: list[Array]) -> None:
        """Apply couplings. They double the bonds, so each is compressed before it is stored."""
        tensors, last = self.tensors, first + len(operators) - 1
        self._move(min(max(self.centre, first), last))
        # What lies right of each cut, in an orthonormal basis. Only the triangle of a QR is needed.
        beyond = {last: np.eye(tensors[last].shape[2], dtype=complex)}
        for site in range(last, first, -1):
            left, _, right = tensors[site].shape
            operator = operators[site - first].transpose(2, 0, 1)[:, :, None, :, None]
            carried = beyond[site].reshape(len(operator), right, -1)
            branches = tensors[site].reshape(-1, right) @ carried
            matrix = _mix(operator, branches.reshape(len(carried), 1, left, 2, -1))
            beyond[site - 1] = _triangle(matrix.reshape(2 * left, -1).T).T
        behind = np.eye(len(tensors[first]), dtype=complex)[None]
        for site in range(first, last + 1):
            left, _, right = tensors[site].shape
            branches = behind @ tensors[site].reshape(left, -1)
            branches = branches.reshape(len(behind), -1, 2, 1, right)
            matrix = _mix(operators[site - first][:, None, :, :, None], branches)
            matrix = matrix.reshape(2 * len(matrix), -1)
            if site < last:
                basis, scale = self._range(site, matrix @ beyond[site])
                behind = ((scale * basis.conj().T) @ matrix).reshape(-1, 2, right).swapaxes(0, 1)
                matrix = basis
            tensors[site] = matrix.reshape(len(matrix) // 2, 2, -1)
        self.centre = last

    def _move(self, target: int) -> None:
        tensors = self.tensors
        for site in range(self.centre, target):
            q, r = np.linalg.qr(tensors[site].reshape(-1, tensors[site].shape[2]))
            after = r @ tensors[site + 1].reshape(r.shape[1], -1)
            tensors[site] = q.reshape(-1, 2, len(r))
            tensors[site + 1] = after.reshape(len(r), 2, -1)
        for site in range(self.centre, target, -1):
            q, r = np.linalg.qr(tensors[site].reshape(len(tensors[site]), -1).T)
            self._absorb_left(site, r.T, q.T)
        self.centre = target

    def _absorb_left(self, site: int, weights: Array, basis: Array) -> None:
        before = self.tensors[site - 1].reshape(-1, len(weights)) @ weights
        self.tensors[site] = basis.reshape(len(basis), 2, -1)
        self.tensors[site - 1] = before.reshape(-1, 2, len(basis))

    def _range(self, cut: int, matrix: Array) -> tuple[Array, float]:
        """A basis for nearly all of a matrix's columns, and the factor that restores its norm.

        A QR with pivoting reveals the rank nearly as well as an SVD, in a fraction of its time.
        """
        work = 64 * (matrix.shape[1] + 1)
        packed, _, reflectors, *_ = lapack.zgeqp3(matrix, lwork=work)
        upper = np.triu(packed[: len(reflectors)])
        rank, scale = self._rank((upper.real**2 + upper.imag**2).sum(axis=1))
        self.watch(cut, len(matrix), matrix.shape[1], rank)
        return lapack.zungqr(packed[:, :rank], reflectors[:rank], work, overwrite_a=True)[0], scale

    def _rank(self, weights: Array) -> tuple[int, float]:
        """How many of these weights to keep, and the factor that then restores the norm."""
        tails = np.cumsum(weights[::-1])[::-1]
        rank = max(1, int(np.count_nonzero(tails > self.tolerance**2 * tails[0])))
        dropped = tails[rank] if rank < len(tails) else 0.0
        self.angle += math.asin(math.sqrt(dropped / tails[0]))
        return rank, 1 / math.sqrt(tails[0] - dropped)

    def _finish(self) -> Array:
        self._move(len(self.tensors) - 1)
        reduced = np.empty((len(self.tensors), 2, 2), complex)
        for site in reversed(range(len(self.tensors))):
            centre = self.tensors[site]
            reduced[site] = np.einsum("lar,lbr->ab", centre, centre.conj())
            if site:
                u, values, basis = _svd(centre.reshape(len(centre), -1))
                rank, scale = self._rank(values**2)
                self._absorb_left(site, u[:, :rank] * (values[:rank] * scale), basis[:rank])
        self.centre = 0
        return np.einsum("sab,pba->sp", reduced, _PAULIS).real


def _operators(group: StepGroup, phases: Array) -> list[Array]:
    """The diagonal of a group on each of its sites, of shape (left bond, 2, right bond)."""
    operators = [_CARRY.astype(complex) for _ in range(group.first, group.last + 1)]
    operators[0] = np.eye(2)[None]
    for step in group.steps:
        for site in step.wires[1:-1]:
            operators[site - group.first] = _XOR
        phase = phases[step.column] if step.name == ROTATION else None
        by_bits = np.array([[1, 1], [1, -1]] if phase is None else [[1, phase], [phase, 1]])
        operators[step.wires[-1] - group.first] *= by_bits[:, :, None]
    operators[-1] = operators[-1].sum(axis=2, keepdims=True)
    return operators


def _svd(matrix: Array) -> tuple[Array, Array, Array]:
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # its driver is fast, but on rare matrices does not converge
        return svd(matrix, full_matrices=False, lapack_driver="gesvd")


def _triangle(matrix: Array) -> Array:
    packed = lapack.zgeqrf(matrix, lwork=8 * matrix.shape[1], overwrite_a=True)[0]
    return np.triu(packed[: min(matrix.shape)])


def _mix(weights: Array, branches: Array) -> Array:
    """Σ weights·branches over the first axis, which has one or two entries."""
    mixed = weights[0] * branches[0]
    if len(weights) > 1:
        mixed += weights[1] * branches[1]
    return mixed
