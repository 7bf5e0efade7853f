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
_TEST_QUBIT = 0
_HADAMARD = gates("h", [_TEST_QUBIT])
_LEAST_WEIGHT = 1e-100
"""Added to each |w|, since a shifted state can lie wholly in the padding and have no norm."""


class HadamardTests(NamedTuple):
    """A circuit for each row of `inputs`, whose <Z> times `gain` is its row of `values`."""

    steps: Callable[[Array], Steps]
    inputs: Array
    gain: Array | float
    values: Array
    """The exact values. Only a simulator that stands in for the gates may read them."""


@dataclass(frozen=True)
class Overlaps:
    """The circuits of one network: its M centres, their slots on m qubits, and a sized map."""

    centers: Array
    slots: Array
    m: int
    coherent: CoherentFeatureMap

    def outputs(self, kind: str, X: Array, basis: Array, thetas: Array) -> HadamardTests:
        """Tests of w(θ)·f(x), for each row x and within it each row θ. `basis` holds f(x)."""
        weights = self._weights(thetas)
        gain: Array | float
        if kind == "direct":
            make_steps = self._direct_test
            gain = np.tile(_sizes(weights).sum(axis=1), len(X))
        elif kind == "paper":
            make_steps = self._density_test
            gain = len(self.centers) + 1.0
        else:
            make_steps = self._sign_test
            gain = (np.square(basis).sum(axis=1).repeat(len(thetas)) + 1) / 2

        def steps(inputs: Array) -> Steps:
            return make_steps(inputs[:, : -self.m], inputs[:, -self.m :])

        inputs = np.hstack([X.repeat(len(thetas), axis=0), np.tile(thetas, (len(X), 1))])
        return HadamardTests(steps, inputs, gain, values=(basis @ weights.T).ravel())

    def linear_sums(self, gram: Array, factors: Array, thetas: Array) -> HadamardTests:
        """Tests of Σ_t factors_t·w(θ)·f(x_t) for each row θ: <w|ρ|factors> (equation 30)."""
        system = range(1, 1 + self.m)
        norm = np.linalg.norm(factors)
        zero_or_factors = np.stack([self._first_slot(), self._in_slots(factors / norm)])

        def steps(angles: Array) -> Steps:
            return _hadamard_test(
                *_product_states(system, if_zero=angles, if_one=0 * angles),
                Prepare([_TEST_QUBIT], system, lambda: zero_or_factors[None]),
                *self._density(system, first_ancilla=system.stop),
            )

        gain = len(self.centers) * float(norm)
        return HadamardTests(steps, thetas, gain, values=self._weights(thetas) @ (gram @ factors))

    def quadratic_sums(
        self, gram: Array, factors: Array, left: Array, right: Array
    ) -> HadamardTests:
        """Tests of Σ_t factors_t·(w·f(x_t))(w'·f(x_t)), which is <w|ρDρ|w'> (equation 29).

        w and w' have the angles of one row of `left` and of `right`. D is diag(factors).
        """
        system = range(1, 1 + self.m)
        # D is applied by turning one ancilla until its |0> has that amplitude, in the test's |1>.
        largest = float(factors.max())
        diagonal = np.concatenate([np.ones(2**self.m), self._in_slots(factors / largest)])
        ancilla_states = np.column_stack([diagonal, np.sqrt(1 - diagonal**2)])
        diagonal_ancilla = system.stop
        n_density_ancillas = self.m + int(self.coherent.register_qubits.sum())

        def steps(angles: Array) -> Steps:
            return _hadamard_test(
                *_product_states(system, if_zero=angles[:, : self.m], if_one=angles[:, self.m :]),
                *self._density(system, first_ancilla=diagonal_ancilla + 1),
                Prepare([*system, _TEST_QUBIT], [diagonal_ancilla], lambda: ancilla_states[None]),
                *self._density(system, first_ancilla=diagonal_ancilla + 1 + n_density_ancillas),
            )

        values = ((self._weights(left) @ gram) * (self._weights(right) @ gram)) @ factors
        gain = len(self.centers) ** 2 * largest
        return HadamardTests(steps, np.hstack([left, right]), gain, values)

    def superposition(self, index: range, X: Array | None = None) -> Steps:
        """Prepare Σ_t |slot_t>|ψ_t>/√M (equation 22), on `index` and the qubits after it.

        With X, the index has one more qubit, and each row joins the centres in slot 2**m.
        """
        is_taken = self._in_slots(np.ones(len(self.centers)))
        if X is not None:
            is_taken = np.append(is_taken, self._first_slot())
        over_slots = Prepare([], index, lambda: is_taken[None, None] / np.linalg.norm(is_taken))
        return [over_slots, *self._coherent_states(index, index.stop, X)]

    def _direct_test(self, X: Array, thetas: Array) -> Steps:
        """Test the overlap of Σ √|w_t|·|t>|ψ_t> with Σ ±√|w_t|·|t>|ψ_x>, which is w·f(x)/Σ|w_t|.

        Equation 22's overlap with |w>|ψ_x> is the same sum, but spends most shots on light slots.
        """
        index = range(1, 1 + self.m)

        def index_states() -> Array:
            """Shape (rows, values of the test qubit, slots)."""
            weights = self._weights(thetas)
            sizes = _sizes(weights)
            roots = np.sqrt(sizes / sizes.sum(axis=1, keepdims=True))
            by_center = np.stack([roots, np.copysign(roots, weights)], axis=1)
            return self._in_slots(by_center.T).T

        return _hadamard_test(
            Prepare([_TEST_QUBIT], index, index_states),
            *self._coherent_states([*index, _TEST_QUBIT], index.stop, X),
        )

    def _density_test(self, X: Array, thetas: Array) -> Steps:
        """Test <w|ρ|x's slot>, where x is one more sample of ρ (equations 23 to 25)."""
        system = range(1, 2 + self.m)
        # The system has one more qubit, which is 0 for the centres' slots, and 1 for the slot of x.
        weight_angles = np.pad(thetas, [(0, 0), (0, 1)])
        own_slot_angles = np.zeros((len(X), self.m + 1))
        own_slot_angles[:, self.m] = np.pi / 2
        return _hadamard_test(
            *_product_states(system, if_zero=weight_angles, if_one=own_slot_angles),
            *self._density(system, first_ancilla=system.stop, X=X),
        )

    def _sign_test(self, X: Array, thetas: Array) -> Steps:
        """The circuit of figure 3, which starts from classically computed values of f(x).

        It prepares |0>|f(x)> + |1>|0…0> (equation 14), applies U(θ) where qubit 0 is 0, and then H.
        """
        system = range(1, 1 + self.m)

        def extended_states() -> Array:
            basis = self._in_slots(GaussianKernel(self.coherent.sigma)(self.centers, X)).T
            states = np.hstack([basis, np.tile(self._first_slot(), (len(X), 1))])
            return (states / np.linalg.norm(states, axis=1, keepdims=True))[:, None]

        return [
            Prepare([], [*system, _TEST_QUBIT], extended_states),
            *_product_states(system, if_zero=-thetas, if_one=0 * thetas),
            _HADAMARD,
        ]

    def _density(self, system: range, first_ancilla: int, X: Array | None = None) -> Steps:
        """A block encoding of ρ = K/M, if qubit 0 is 1: G†·SWAP(system, index)·G."""
        index = range(first_ancilla, first_ancilla + len(system))
        prepare = self.superposition(index, X)
        swaps = [controlled_swap(_TEST_QUBIT, a, b) for a, b in zip(system, index, strict=True)]
        return [*prepare, *swaps, *inverse(prepare)]

    def _coherent_states(self, controls: Sequence[int], first_qubit: int, X: Array | None) -> Steps:
        """Prepare the coherent state of the centre whose slot the controls hold, column by column.

        With X there is one more control, whose 1 chooses the state of the row instead.
        """

        def states(column: int) -> Array:
            of_centers = self._in_slots(self.coherent.amplitudes(self.centers, column))[None]
            if X is None:
                return of_centers
            of_rows = self.coherent.amplitudes(X, column)[:, None]
            return np.hstack(np.broadcast_arrays(of_centers, of_rows))

        registers = enumerate(self.coherent.registers(first_qubit))
        return [Prepare(controls, qubits, partial(states, column)) for column, qubits in registers]

    def _in_slots(self, values: Array) -> Array:
        """Each centre's values in the place of its slot, and zeros in the empty slots."""
        padded = np.zeros((2**self.m, *values.shape[1:]))
        padded[self.slots] = values
        return padded

    def _first_slot(self) -> Array:
        """The amplitudes of |0…0> on m qubits."""
        return np.eye(1, 2**self.m)[0]

    def _weights(self, thetas: Array) -> Array:
        """The centres' weights w(θ), with a row for each row of angles."""
        return product_state(thetas)[:, self.slots]


def _sizes(weights: Array) -> Array:
    """|w|, but never quite 0."""
    return np.abs(weights) + _LEAST_WEIGHT


def _hadamard_test(*steps: Prepare | Circuit) -> Steps:
    """The steps between two H gates on qubit 0, whose <Z> is then its two branches' overlap."""
    return [_HADAMARD, *steps, _HADAMARD]


def _product_states(qubits: range, if_zero: Array, if_one: Array) -> Steps:
    """U(θ)† = ⊗ RY(2θ_j), with one set of angles where qubit 0 is 0, and one where it is 1."""

    def states(j: int) -> Array:
        return product_state(np.stack([if_zero[:, [j]], if_one[:, [j]]], axis=1))

    return [Prepare([_TEST_QUBIT], [qubit], partial(states, j)) for j, qubit in enumerate(qubits)]
