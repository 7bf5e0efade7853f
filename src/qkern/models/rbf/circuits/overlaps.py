"""Circuits that measure w(θ)·f(x), and the sums over rows that make up its loss.

Each is a test: the quantity is a known gain times <Z> of qubit 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit, gates
from qkern.feature_maps.coherent import CoherentFeatureMap
from qkern.kernels.gaussian import GaussianKernel
from qkern.models.rbf.circuits.steps import Prepare, Steps, controlled_swap, inverse
from qkern.models.rbf.tensor import product_state

KINDS = ("direct", "paper", "sign")
_HADAMARD = gates("h", [0])


class HadamardTests(NamedTuple):
    """A circuit for each row of `inputs`, whose <Z> times `gain` is its row of `values`."""

    steps: Callable[[Array], Steps]
    inputs: Array
    gain: Array | float
    values: Array
    """By the formula. Only a simulator that stands in for the gates may read them."""


@dataclass(frozen=True)
class Overlaps:
    """The circuits of one network: its M centres, their slots on m qubits, and a sized map."""

    centers: Array
    slots: Array
    m: int
    coherent: CoherentFeatureMap

    def outputs(self, kind: str, X: Array, basis: Array, thetas: Array) -> HadamardTests:
        """w(θ)·f(x) for each row x and then each row θ. `basis` holds f(x)."""
        inputs = np.hstack([X.repeat(len(thetas), axis=0), np.tile(thetas, (len(X), 1))])
        weights = self._weights(thetas)
        steps, gain = {
            "direct": (self._direct, np.tile(_sizes(weights).sum(axis=1), len(X))),
            "paper": (self._through_density, len(self.centers) + 1.0),
            "sign": (self._sign, (np.square(basis).sum(axis=1).repeat(len(thetas)) + 1) / 2),
        }[kind]
        values = basis @ weights.T
        return HadamardTests(
            lambda r: steps(r[:, : -self.m], r[:, -self.m :]), inputs, gain, values.ravel()
        )

    def linear_sums(self, gram: Array, factors: Array, thetas: Array) -> HadamardTests:
        """Σ_t factors_t·w(θ)·f(x_t) for each row θ, which is <w|ρ|factors> (equation 30)."""
        system, norm = range(1, 1 + self.m), np.linalg.norm(factors)
        states = np.stack([np.eye(1, 2**self.m)[0], self._in_slots(factors / norm)])

        def steps(angles: Array) -> Steps:
            return _hadamard_test(
                *_products(system, angles, 0 * angles),
                Prepare([0], system, lambda: states[None]),
                *self._density(system, system.stop),
            )

        gain = len(self.centers) * float(norm)
        return HadamardTests(steps, thetas, gain, self._weights(thetas) @ (gram @ factors))

    def quadratic_sums(
        self, gram: Array, factors: Array, left: Array, right: Array
    ) -> HadamardTests:
        """Σ_t factors_t·(w·f(x_t))(w'·f(x_t)), row by row, which is <w|ρDρ|w'> (equation 29)."""
        system, largest = range(1, 1 + self.m), float(factors.max())
        diagonal = np.stack([np.ones(2**self.m), self._in_slots(factors / largest)]).ravel()
        turns = np.column_stack([diagonal, np.sqrt(1 - diagonal**2)])
        n_ancillas = self.m + int(self.coherent.register_qubits.sum())

        def steps(angles: Array) -> Steps:
            return _hadamard_test(
                *_products(system, angles[:, : self.m], angles[:, self.m :]),
                *self._density(system, system.stop + 1),
                Prepare([*system, 0], [system.stop], lambda: turns[None]),
                *self._density(system, system.stop + 1 + n_ancillas),
            )

        values = ((self._weights(left) @ gram) * (self._weights(right) @ gram)) @ factors
        return HadamardTests(
            steps, np.hstack([left, right]), len(self.centers) ** 2 * largest, values
        )

    def superposition(self, index: range, X: Array | None = None) -> Steps:
        """Σ_t |slot_t>|ψ_t>/√M (equation 22), on `index` and the qubits after it.

        With X, the index has one more qubit, and each row joins the centres in slot 2**m.
        """
        taken = self._in_slots(np.ones(len(self.centers)))
        if X is not None:
            taken = np.append(taken, np.eye(1, 2**self.m))
        occupy = Prepare([], index, lambda: taken[None, None] / np.linalg.norm(taken))
        return [occupy, *self._load(index, index.stop, X)]

    def _direct(self, X: Array, thetas: Array) -> Steps:
        """The overlap of Σ √|w_t|·|t>|ψ_t> with Σ ±√|w_t|·|t>|ψ_x>, which qubit 0 chooses between.

        That of equation 22 with |w>|ψ_x> is the same sum, but most of its shots go to light slots.
        """
        index = range(1, 1 + self.m)

        def halves() -> Array:
            weights = self._weights(thetas)
            roots = np.sqrt(_sizes(weights) / _sizes(weights).sum(axis=1, keepdims=True))
            return self._in_slots(np.stack([roots, np.copysign(roots, weights)], axis=1).T).T

        return _hadamard_test(Prepare([0], index, halves), *self._load([*index, 0], index.stop, X))

    def _through_density(self, X: Array, thetas: Array) -> Steps:
        """<w|ρ|x's slot>, where x is one more sample of ρ (equations 23 to 25)."""
        system = range(1, 2 + self.m)
        weights = np.pad(thetas, [(0, 0), (0, 1)])
        own_slot = np.eye(1, self.m + 1, self.m) * np.full((len(X), 1), np.pi / 2)
        return _hadamard_test(
            *_products(system, weights, own_slot), *self._density(system, system.stop, X)
        )

    def _sign(self, X: Array, thetas: Array) -> Steps:
        """Figure 3: equation 14 from computed values of f(x), U(θ) if qubit 0 is 0, and then H."""
        system = range(1, 1 + self.m)

        def extended() -> Array:
            basis = self._in_slots(GaussianKernel(self.coherent.sigma)(self.centers, X)).T
            state = np.hstack([basis, np.eye(1, 2**self.m).repeat(len(X), axis=0)])
            return (state / np.linalg.norm(state, axis=1, keepdims=True))[:, None]

        undo_weights = _products(system, -thetas, 0 * thetas)
        return [Prepare([], [*system, 0], extended), *undo_weights, _HADAMARD]

    def _density(self, system: range, first_ancilla: int, X: Array | None = None) -> Steps:
        """A block encoding of ρ = K/M, if qubit 0 is 1: G†·SWAP(system, index)·G."""
        index = range(first_ancilla, first_ancilla + len(system))
        prepare = self.superposition(index, X)
        swaps = [controlled_swap(0, a, b) for a, b in zip(system, index, strict=True)]
        return [*prepare, *swaps, *inverse(prepare)]

    def _load(self, controls: Sequence[int], first_qubit: int, X: Array | None) -> Steps:
        """Each slot's coherent state. With X, a last control chooses the row's state instead."""

        def states(column: int) -> Array:
            table = self._in_slots(self.coherent.amplitudes(self.centers, column))[None]
            if X is None:
                return table
            return np.hstack(
                np.broadcast_arrays(table, self.coherent.amplitudes(X, column)[:, None])
            )

        registers = enumerate(self.coherent.registers(first_qubit))
        return [Prepare(controls, qubits, partial(states, column)) for column, qubits in registers]

    def _in_slots(self, values: Array) -> Array:
        padded = np.zeros((2**self.m, *values.shape[1:]))
        padded[self.slots] = values
        return padded

    def _weights(self, thetas: Array) -> Array:
        return product_state(thetas)[:, self.slots]


def _sizes(weights: Array) -> Array:
    """|w|, never quite 0: a shifted state can lie wholly in the padding."""
    return np.abs(weights) + 1e-100


def _hadamard_test(*steps: Prepare | Circuit) -> Steps:
    return [_HADAMARD, *steps, _HADAMARD]


def _products(qubits: range, if_zero: Array, if_one: Array) -> Steps:
    """U(θ)† = ⊗ RY(2θ_j), with one set of angles where qubit 0 is 0, and one where it is 1."""

    def states(j: int) -> Array:
        return product_state(np.stack([if_zero[:, [j]], if_one[:, [j]]], axis=1))

    return [Prepare([0], [qubit], partial(states, j)) for j, qubit in enumerate(qubits)]
