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
# Diagonal operators of shape (left bond, bit, right bond), whose bond carries one bit.
_CARRY = np.eye(2)[:, None, :].repeat(2, axis=1)
"""It passes the carried bit on as it is."""
_XOR = np.array([np.eye(2), np.eye(2)[::-1]])
"""It adds the site's own bit to the carried one, for the parity of a longer string."""
# LAPACK's workspace for each column, which bounds the blocks that it factors at once.
_PIVOTED_QR_BLOCK = 64
_QR_BLOCK = 8


class StepGroup(NamedTuple):
    """Steps on the sites `first` to `last`: one gate, one string, or pairs that share `first`."""

    first: int
    last: int
    steps: list[WireOperation]


def schedule(steps: Sequence[WireOperation], order: Sequence[int]) -> list[StepGroup]:
    """The steps in groups, on sites: the wires' places along `order`.

    Each layer has its one-qubit gates, and then its couplings from left to right. Couplings are
    diagonal and commute, so a site begins a new layer only at a gate that is not.
    """
    site_of = np.argsort(order).tolist()
    groups = defaultdict(list)  # by (layer, first site or −1 for a gate, step or −1 for pairs)
    layer_of = [0] * len(order)
    was_coupled = [False] * len(order)
    for index, step in enumerate(steps):
        sites = tuple(sorted(site_of[wire] for wire in step.wires))
        first = sites[0]
        if len(sites) > 1:
            layer = max(layer_of[site] for site in sites)
            for site in sites:
                layer_of[site] = layer
                was_coupled[site] = True
            key = layer, first, -1 if len(sites) == 2 else index
        else:
            if was_coupled[first] and not step.diagonal:
                layer_of[first] += 1
                was_coupled[first] = False
            key = layer_of[first], -1, index
        groups[key].append(step._replace(wires=sites))
    return [
        StepGroup(first=group[0].wires[0], last=max(step.wires[-1] for step in group), steps=group)
        for _, group in sorted(groups.items())
    ]


class MatrixProductState:
    """A state in canonical form: the tensors on either side of `centre` are orthonormal.

    Each compression may drop a part of norm `tolerance`. `watch(cut, rows, columns, kept)` hears of
    each matrix that is compressed, and may raise.
    """

    def __init__(
        self, n_sites: int, tolerance: float, watch: Callable[[int, int, int, int], None]
    ) -> None:
        self.tensors = [np.eye(2, 1, dtype=complex)[None]] * n_sites
        self.centre = 0
        self.tolerance = tolerance
        self.watch = watch
        self.error_angle = 0.0
        """A bound on the angle between this state and the exact one."""

    def run(self, groups: Sequence[StepGroup], angles: Array) -> Array:
        """Apply the groups, leave the least bonds, and return each site's Bloch vector."""
        phases = np.exp(1j * angles)
        for group in groups:
            if group.first < group.last:
                self._apply_couplings(group.first, _operators(group, phases))
            else:
                [(name, _, column)] = group.steps
                matrix = np.diag([1, phases[column]]) if name == ROTATION else GATES[name].matrix
                self.tensors[group.first] = matrix @ self.tensors[group.first]
        return self._compress_and_measure()

    def pauli_means(self, strings: Sequence[dict[int, str]]) -> Array:
        """The mean of each product of letters on sites. The centre moves along once."""
        means = np.empty(len(strings))
        for index, letters in sorted(enumerate(strings), key=lambda each: min(each[1])):
            self._move_centre(min(letters))
            environment = np.eye(len(self.tensors[self.centre]), dtype=complex)
            for site in range(self.centre, max(letters) + 1):
                tensor = self.tensors[site]
                ket = PAULIS[letters[site]] @ tensor if site in letters else tensor
                ket = (environment @ ket.reshape(len(ket), -1)).reshape(2 * len(ket), -1)
                environment = tensor.reshape(len(ket), -1).conj().T @ ket
            means[index] = environment.trace().real
        return means

    def _apply_couplings(self, first: int, operators: list[Array]) -> None:
        """Apply a diagonal operator on the sites from `first` on, and compress each of their bonds.

        The operator doubles the bonds. So a sweep to the left first finds what matters of the rest
        of the state, and the sweep to the right then compresses each bond before it is stored.
        """
        last = first + len(operators) - 1
        self._move_centre(min(max(self.centre, first), last))
        beyond = self._right_factors(first, operators)
        # The part that is passed on: (the operator's bond, the new left bond, the old left bond).
        carried = np.eye(len(self.tensors[first]), dtype=complex)[None]
        for site, operator in enumerate(operators, first):
            left, _, right = self.tensors[site].shape
            branches = carried @ self.tensors[site].reshape(left, -1)
            branches = branches.reshape(len(carried), -1, 2, 1, right)
            matrix = _mix(operator[:, None, :, :, None], branches)
            matrix = matrix.reshape(2 * len(matrix), -1)
            if site < last:
                basis, scale = self._column_basis(site, matrix @ beyond[site])
                carried = ((scale * basis.conj().T) @ matrix).reshape(-1, 2, right).swapaxes(0, 1)
                matrix = basis
            self.tensors[site] = matrix.reshape(len(matrix) // 2, 2, -1)
        self.centre = last

    def _right_factors(self, first: int, operators: list[Array]) -> dict[int, Array]:
        """For the cut after each site, the new state's right part in an orthonormal basis.

        The basis itself is never needed, so only the triangle of each QR is formed.
        """
        last = first + len(operators) - 1
        beyond = {last: np.eye(self.tensors[last].shape[2], dtype=complex)}
        for site in range(last, first, -1):
            left, _, right = self.tensors[site].shape
            operator = operators[site - first].transpose(2, 0, 1)[:, :, None, :, None]
            carried = beyond[site].reshape(len(operator), right, -1)
            branches = self.tensors[site].reshape(-1, right) @ carried
            matrix = _mix(operator, branches.reshape(len(carried), 1, left, 2, -1))
            beyond[site - 1] = _qr_triangle(matrix.reshape(2 * left, -1).T).T
        return beyond

    def _move_centre(self, target: int) -> None:
        """Move the centre of the canonical form to a site, with a QR at each step."""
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
        """Replace a site's tensor weights·basis by the basis, and pass the weights to the left."""
        before = self.tensors[site - 1].reshape(-1, len(weights)) @ weights
        self.tensors[site] = basis.reshape(len(basis), 2, -1)
        self.tensors[site - 1] = before.reshape(-1, 2, len(basis))

    def _column_basis(self, cut: int, matrix: Array) -> tuple[Array, float]:
        """A basis for nearly all of a matrix's columns, and the factor that restores its norm.

        A QR with pivoting reveals the rank nearly as well as an SVD, in a fraction of its time.
        """
        work = _PIVOTED_QR_BLOCK * (matrix.shape[1] + 1)
        packed, _, reflectors, *_ = lapack.zgeqp3(matrix, lwork=work)
        upper = np.triu(packed[: len(reflectors)])
        rank, scale = self._truncate((upper.real**2 + upper.imag**2).sum(axis=1))
        self.watch(cut, len(matrix), matrix.shape[1], rank)
        basis, *_ = lapack.zungqr(packed[:, :rank], reflectors[:rank], work, overwrite_a=True)
        return basis, scale

    def _truncate(self, weights: Array) -> tuple[int, float]:
        """How many of these squared norms to keep, and the factor that then restores the norm.

        What is dropped is added to `error_angle`.
        """
        tails = np.cumsum(weights[::-1])[::-1]
        rank = max(1, int(np.count_nonzero(tails > self.tolerance**2 * tails[0])))
        dropped = tails[rank] if rank < len(tails) else 0.0
        self.error_angle += math.asin(math.sqrt(dropped / tails[0]))
        return rank, 1 / math.sqrt(tails[0] - dropped)

    def _compress_and_measure(self) -> Array:
        """Sweep to the left with an SVD at each cut, which leaves the least bonds.

        Each site is the centre once on the way, which gives the Bloch vectors: shape (sites, 3).
        """
        self._move_centre(len(self.tensors) - 1)
        reduced = np.empty((len(self.tensors), 2, 2), complex)
        for site in reversed(range(len(self.tensors))):
            centre = self.tensors[site]
            reduced[site] = np.einsum("lar,lbr->ab", centre, centre.conj())
            if site > 0:
                u, values, basis = _svd(centre.reshape(len(centre), -1))
                rank, scale = self._truncate(values**2)
                self._absorb_left(site, u[:, :rank] * (values[:rank] * scale), basis[:rank])
        self.centre = 0
        return np.einsum("sab,pba->sp", reduced, _PAULIS).real


def _operators(group: StepGroup, phases: Array) -> list[Array]:
    """The diagonal of a group on each of its sites, of shape (left bond, 2, right bond)."""
    operators = [_CARRY.astype(complex) for _ in range(group.first, group.last + 1)]
    operators[0] = np.eye(2)[None]  # the first site puts its own bit on the bond
    for step in group.steps:
        for site in step.wires[1:-1]:
            operators[site - group.first] = _XOR
        # The step's last site applies its phase, by the carried bit and its own.
        if step.name == ROTATION:
            phase = phases[step.column]
            by_bits = np.array([[1, phase], [phase, 1]])
        else:  # CZ
            by_bits = np.array([[1, 1], [1, -1]])
        operators[step.wires[-1] - group.first] *= by_bits[:, :, None]
    operators[-1] = operators[-1].sum(axis=2, keepdims=True)  # the bond ends here
    return operators


def _svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin singular value decomposition."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:  # its driver is fast, but on rare matrices does not converge
        return svd(matrix, full_matrices=False, lapack_driver="gesvd")


def _qr_triangle(matrix: Array) -> Array:
    """The R of a QR decomposition. The matrix may be overwritten."""
    packed = lapack.zgeqrf(matrix, lwork=_QR_BLOCK * matrix.shape[1], overwrite_a=True)[0]
    return np.triu(packed[: min(matrix.shape)])


def _mix(weights: Array, branches: Array) -> Array:
    """Σ weights·branches over the first axis, which has one or two entries."""
    mixed = weights[0] * branches[0]
    if len(weights) > 1:
        mixed += weights[1] * branches[1]
    return mixed
