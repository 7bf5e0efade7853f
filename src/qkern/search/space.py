"""The space that the kernel search moves in: Pauli terms, entanglement graph, depth and readout."""

from collections.abc import Iterator
from itertools import combinations, zip_longest
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from qkern._utils.rows import Array
from qkern.feature_maps.entanglement import qubit_groups
from qkern.feature_maps.pauli import PauliFeatureMap
from qkern.kernels.base import Kernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.projected import ProjectedKernel
from qkern.kernels.scaling import Scaling
from qkern.models.defaults import raw_scaling, varying_columns
from qkern.simulation.mps.network import best_network
from qkern.simulation.mps.steps import to_steps

Graph = str | tuple[tuple[int, int], ...]

SINGLE_TERMS = (("Z",), ("Y",), ("Z", "Y"))
PAIR_TERMS = (("ZZ",), ("YY",), ("XX",), ("ZY",), ("ZX",), ())

# These bound the search's time. They are not tuned.
_MOST_REPS = 3
_MOST_DENSE_QUBITS = 10
"""The most qubits on which any circuit is cheap. Their state has 1,024 amplitudes."""
_MOST_LIVE_BITS = 6
"""The most indices that the tensor network of a wider circuit may have open at once."""
_MOST_EDITED_QUBITS = 5
"""The most qubits on which single links are added or dropped. They have ten pairs."""

_TURNS = (0.3, 0.7, 1.5)
"""The `turn`s of projected designs: from nearly linear features to a qubit's full swing."""
_RAW_TURN = 2.0
"""On raw angles there is no choice: the Pauli maps turn a qubit by twice the value."""


class KernelDesign(NamedTuple):
    """A kernel of the Pauli family, with everything chosen but its width."""

    singles: tuple[str, ...] = ("Z",)
    pairs: tuple[str, ...] = ("ZZ",)
    graph: Graph = "linear"
    reps: int = 1
    turn: float | None = None
    """The radians that a standard deviation turns a qubit by in a projected kernel. None makes it a
    fidelity kernel."""
    on_raw_angles: bool = False

    @property
    def has_width(self) -> bool:
        """Whether a width changes it. A fidelity kernel on raw angles has nothing to scale."""
        return not self.on_raw_angles or self.turn is not None

    @property
    def feature_map(self) -> PauliFeatureMap:
        graph = self.graph if isinstance(self.graph, str) else list(self.graph)
        return PauliFeatureMap((*self.singles, *self.pairs), reps=self.reps, entanglement=graph)

    def __str__(self) -> str:
        graph = self.graph if isinstance(self.graph, str) else f"{len(self.graph)} chosen links"
        readout = "fidelity" if self.turn is None else "projected"
        parts = [readout, "+".join((*self.singles, *self.pairs))]
        if self.pairs:
            parts.append(graph)
        parts.append(f"reps={self.reps}")
        if self.on_raw_angles:
            parts.append("raw angles")
        return ", ".join(parts)


class SearchSpace:
    """The designs that suit one table, and the kernel that each stands for on it."""

    def __init__(self, X: Array, weights: Array) -> None:
        self.standard = Scaling.robust(X, weights)
        self.raw = raw_scaling(X, self.standard)
        self.n_qubits = X.shape[1]
        n_varying = int(np.count_nonzero(self.standard.scale))
        if 0 < n_varying < X.shape[1]:  # a constant column gets no qubit
            self.n_qubits = n_varying
            self.standard.projection = varying_columns(self.standard)
        self.tree = _correlation_tree(self.standard(X))

    def kernel(self, design: KernelDesign, width: float) -> Kernel:
        """The kernel of a design, which takes raw rows.

        At width 1, near rows are about as alike as under the default kernel of bandwidth 1.
        """
        # Small turns add up in squares, over all the one-qubit gates.
        n_rotations = self.n_qubits * design.reps * len(design.singles)
        fidelity_turn = width / np.sqrt(n_rotations)
        turn = fidelity_turn if design.turn is None else design.turn
        scaling = self.raw if design.on_raw_angles else self._around_pi(spread=turn / 2)
        if design.turn is None:
            return FidelityKernel(design.feature_map, scaling=scaling)
        # A projected kernel's turn is fixed, so its γ makes up the difference.
        gamma = float((fidelity_turn / turn / 2) ** 2)
        return ProjectedKernel(design.feature_map, gamma=gamma, scaling=scaling)

    def neighbours(self, design: KernelDesign) -> Iterator[KernelDesign]:
        """The designs that differ in one choice. The kinds of change take turns."""
        options: dict[str, list[Any]] = {
            "reps": [r for r in (design.reps + 1, design.reps - 1) if 1 <= r <= _MOST_REPS],
            "graph": self._graphs(design) if design.pairs else [],
            "pairs": list(PAIR_TERMS) if self.n_qubits > 1 else [],
            "singles": list(SINGLE_TERMS),
            "turn": [None, _RAW_TURN] if design.on_raw_angles else [None, *_TURNS],
        }
        by_kind = []
        for field, values in options.items():
            changed = [design._replace(**{field: value}) for value in values]
            by_kind.append([neighbour for neighbour in changed if neighbour != design])
        for one_of_each_kind in zip_longest(*by_kind):
            yield from (neighbour for neighbour in one_of_each_kind if neighbour is not None)

    def canonical(self, design: KernelDesign) -> KernelDesign:
        """The design with its graph as sorted links, so that equal circuits compare equal."""
        return design._replace(graph=self._links(design.graph) if design.pairs else ())

    def is_affordable(self, design: KernelDesign) -> bool:
        """Whether the kernel is cheap to simulate exactly: on few qubits, or of small bond."""
        if self.n_qubits <= _MOST_DENSE_QUBITS:
            return True
        if design.pairs and design.graph == "full":
            return False
        operations = design.feature_map(np.zeros((1, self.n_qubits))).operations
        steps = to_steps(self.n_qubits, operations)[0]
        network = best_network(self.n_qubits, steps)
        return bool(network.live_bits.max() <= _MOST_LIVE_BITS)

    def _graphs(self, design: KernelDesign) -> list[Graph]:
        """The graphs to try: the usual ones, and on few qubits the design's with a link toggled."""
        graphs: list[Graph] = ["full", "linear", "circular", self.tree]
        if self.n_qubits <= _MOST_EDITED_QUBITS:
            links = set(self._links(design.graph))
            toggled = (links ^ {link} for link in combinations(range(self.n_qubits), 2))
            graphs += [tuple(sorted(edited)) for edited in toggled]
        return [graph for graph in graphs if graph]

    def _links(self, graph: Graph) -> tuple[tuple[int, int], ...]:
        """A graph's pairs of qubits, sorted, with the lower qubit first."""
        pairs = qubit_groups(graph, self.n_qubits).tolist()
        return tuple(sorted((min(pair), max(pair)) for pair in pairs))

    def _around_pi(self, spread: float) -> Scaling:
        """The scaling to mean π and this standard deviation.

        Around π, a pair's angle (π − x_j)(π − x_k) is the plain product of its centred columns.
        """
        scale = self.standard.within_a_turn(2 * spread).scale * spread
        shift = np.divide(np.pi, scale, out=np.zeros_like(scale), where=scale > 0)
        return self.standard.but(center=self.standard.center - shift, scale=scale)


def _correlation_tree(standard: Array) -> Graph:
    """The spanning tree that links the most correlated columns."""
    correlations = np.abs(standard.T @ standard).clip(max=len(standard)) / len(standard)
    distances = 2 - correlations  # never 0, which SciPy would take for no link
    links = np.transpose(minimum_spanning_tree(np.triu(distances, 1)).nonzero())
    return tuple((first, second) for first, second in links.tolist())
