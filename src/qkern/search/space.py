"""The space that the kernel search moves in: Pauli terms, entanglement graph, depth and readout."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from qkern._utils.rows import Array
from qkern.feature_maps.base import qubit_groups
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
_MOST_REPS = 3
_MOST_DENSE_QUBITS = 10
_MOST_LIVE_BITS = 6
_MOST_EDITED_QUBITS = 5


class Design(NamedTuple):
    """A kernel of the Pauli family, but for its width."""

    singles: tuple[str, ...] = ("Z",)
    pairs: tuple[str, ...] = ("ZZ",)
    graph: Graph = "linear"
    reps: int = 1
    turn: float | None = None
    """For a projected kernel, the radians that a standard deviation turns a qubit by."""
    on_raw_angles: bool = False

    @property
    def has_width(self) -> bool:
        return not self.on_raw_angles or self.turn is not None

    @property
    def feature_map(self) -> PauliFeatureMap:
        graph = self.graph if isinstance(self.graph, str) else list(self.graph)
        return PauliFeatureMap((*self.singles, *self.pairs), reps=self.reps, entanglement=graph)

    def __str__(self) -> str:
        graph = self.graph if isinstance(self.graph, str) else f"{len(self.graph)} chosen links"
        parts = [
            "fidelity" if self.turn is None else "projected",
            "+".join((*self.singles, *self.pairs)),
            *([graph] if self.pairs else []),
            f"reps={self.reps}",
            *(["raw angles"] if self.on_raw_angles else []),
        ]
        return ", ".join(parts)


class Space:
    """The designs for one table."""

    def __init__(self, X: Array, weights: Array) -> None:
        self.standard = Scaling.robust(X, weights)
        self.raw = raw_scaling(X, self.standard)
        self.n_qubits = int(np.count_nonzero(self.standard.scale)) or X.shape[1]
        if self.n_qubits < X.shape[1]:  # a constant column gets no qubit
            self.standard.projection = varying_columns(self.standard)
        self.tree = _correlation_tree(self.standard(X))

    def kernel(self, design: Design, width: float) -> Kernel:
        """At width 1, near rows are about as alike as under the default kernel of bandwidth 1."""
        unit = width / np.sqrt(self.n_qubits * design.reps * len(design.singles))
        scaling = self.raw if design.on_raw_angles else self._around_pi((design.turn or unit) / 2)
        if design.turn is None:
            return FidelityKernel(design.feature_map, scaling=scaling)
        gamma = float((unit / design.turn / 2) ** 2)
        return ProjectedKernel(design.feature_map, gamma=gamma, scaling=scaling)

    def neighbours(self, design: Design) -> Iterator[Design]:
        """The designs that differ in one choice. The kinds of change take turns."""
        options: dict[str, list[Any]] = {
            "reps": [r for r in (design.reps + 1, design.reps - 1) if 1 <= r <= _MOST_REPS],
            "graph": self._graphs(design) if design.pairs else [],
            "pairs": list(PAIR_TERMS) if self.n_qubits > 1 else [],
            "singles": list(SINGLE_TERMS),
            "turn": [None, 2.0] if design.on_raw_angles else [None, 0.3, 0.7, 1.5],
        }
        changes = [
            (rank, design._replace(**{field: value}))
            for field, values in options.items()
            for rank, value in enumerate(v for v in values if v != getattr(design, field))
        ]
        return (changed for _, changed in sorted(changes, key=lambda change: change[0]))

    def identity(self, design: Design) -> Design:
        """The same for designs whose graphs are the same, whatever they are called."""
        return design._replace(graph=self._links(design.graph) if design.pairs else ())

    def is_affordable(self, design: Design) -> bool:
        """Whether the kernel is cheap to simulate exactly: on few qubits, or of small bond."""
        if self.n_qubits <= _MOST_DENSE_QUBITS:
            return True
        if design.pairs and design.graph == "full":
            return False
        operations = design.feature_map(np.zeros((1, self.n_qubits))).operations
        network = best_network(self.n_qubits, to_steps(self.n_qubits, operations)[0])
        return bool(network.live_bits.max() <= _MOST_LIVE_BITS)

    def _graphs(self, design: Design) -> list[Graph]:
        graphs: list[Graph] = ["full", "linear", "circular", self.tree]
        if self.n_qubits <= _MOST_EDITED_QUBITS:
            links = set(self._links(design.graph))
            toggled = (links ^ {link} for link in combinations(range(self.n_qubits), 2))
            graphs += [tuple(sorted(edited)) for edited in toggled]
        return [graph for graph in graphs if graph]

    def _links(self, graph: Graph) -> tuple[tuple[int, int], ...]:
        return tuple(sorted((min(p), max(p)) for p in qubit_groups(graph, self.n_qubits).tolist()))

    def _around_pi(self, spread: float) -> Scaling:
        """Columns centred on π, where a pair's angle (π − x_j)(π − x_k) is their plain product."""
        scale = self.standard.within_a_turn(2 * spread).scale * spread
        shift = np.divide(np.pi, scale, out=np.zeros_like(scale), where=scale > 0)
        return self.standard.but(center=self.standard.center - shift, scale=scale)


def _correlation_tree(standard: Array) -> Graph:
    """The spanning tree that links the most correlated columns."""
    distances = 2 - np.abs(standard.T @ standard).clip(max=len(standard)) / len(standard)
    links = np.transpose(minimum_spanning_tree(np.triu(distances, 1)).nonzero())
    return tuple((first, second) for first, second in links.tolist())
