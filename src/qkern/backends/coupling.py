"""A device's gates and couplers as plain data, and the chains of good qubits among them."""

import json
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qkern._utils.rows import Array

Qubits = tuple[int, ...]
_SEARCH_WORK = 100_000
"""The couplers that each step of the search for chains looks at, over all its candidates."""


def describe(target: Any) -> str:
    """A Qiskit Target as JSON. A gate has rows: qubits or null, and [error, duration] or null."""
    gates = {
        name: [
            [qubits, known and [known.error, known.duration]]
            for qubits, known in target[name].items()
        ]
        for name in sorted(target.operation_names)
    }
    return json.dumps({"n_qubits": target.num_qubits, "gates": gates}, separators=(",", ":"))


def require_width(n_qubits: int, width: int, name: str) -> None:
    if n_qubits > width:
        raise ValueError(
            f"These circuits take {n_qubits} qubits, and {name} has {width}. Use fewer columns, "
            "or a larger device."
        )


@lru_cache(maxsize=8)
def coupling_of(description: str) -> "Coupling":
    return Coupling(description)


class Coupling:
    """What `describe` wrote."""

    def __init__(self, description: str) -> None:
        facts = json.loads(description)
        self.n_qubits: int = facts["n_qubits"]
        self.gates: dict[str, dict[Any, Any]] = {
            name: {qubits and tuple(qubits): known for qubits, known in rows}
            for name, rows in facts["gates"].items()
        }
        self._chains: dict[bool, list[list[int]]] = {}

    @cached_property
    def driven(self) -> dict[Qubits, tuple[float, float]]:
        """The error and duration of the best driven gate on each qubit and each coupled pair."""
        best: dict[Qubits, tuple[float, float]] = {}
        for name, rows in self.gates.items():
            if name in ("id", "delay") or name.startswith(("measure", "reset")):
                continue
            for qubits, known in rows.items():
                error, duration = known or (None, None)
                figures = error or 0.0, duration or 0.0
                if qubits and (len(qubits) == 2 or (len(qubits) == 1 and any(figures))):
                    best[qubits] = min(figures, best.get(qubits, figures))
        return {qubits[::-1]: figures for qubits, figures in best.items()} | best

    @cached_property
    def readout(self) -> Array:
        reads = self.gates.get("measure", {})
        return np.array([(reads.get((q,)) or [0])[0] or 0.0 for q in range(self.n_qubits)])

    def allows(self, layout: Sequence[int], pairs: Collection[Qubits], strict: bool = True) -> bool:
        """Whether a circuit's pairs are coupled in this layout, and it has nothing broken.

        If `strict`, it must also have no qubit or coupler that is far worse than the others.
        """
        qubits, couplers = self._costs(strict)
        total = qubits[list(layout)].sum() + sum(couplers[layout[a], layout[b]] for a, b in pairs)
        return bool(np.isfinite(total))

    def chains(self, strict: bool = True) -> list[list[int]]:
        """The best chain that it `allows` of 1 qubit, of 2, and so on to the longest found."""
        if strict not in self._chains:
            self._chains[strict] = _cheapest_paths(*self._costs(strict))
        return self._chains[strict]

    def _costs(self, strict: bool) -> tuple[Array, Array]:
        """What each qubit and each coupler adds to a chain's error. Those to avoid add infinity."""
        errors = np.full((self.n_qubits, self.n_qubits), np.inf)
        if all(len(qubits) == 1 for qubits in self.driven):  # any two qubits can interact
            errors[:] = 0
        np.fill_diagonal(errors, 0)
        for qubits, (error, _) in self.driven.items():
            errors[qubits[0], qubits[-1]] = error
        gates = _usable(errors.diagonal(), strict)
        np.fill_diagonal(errors, np.inf)
        # A layer of ZZ rotations takes two gates on each pair, and about four on each qubit.
        return _usable(self.readout, strict) + 4 * gates, 2 * _usable(errors, strict)


def _usable(errors: Array, strict: bool) -> Array:
    """Infinity for an error that is broken; or, if `strict`, over 1% and ten times the median."""
    works = errors < 0.5
    most = max(0.01, 10 * np.median(errors[works])) if strict and works.any() else np.inf
    return np.where(works & (errors <= most), errors, np.inf)


def _cheapest_paths(nodes: Array, edges: Array) -> list[list[int]]:
    """A path of each length that a beam search reaches, given the costs of a graph.

    The beam keeps the cheapest paths, and also those that can still pass through the most nodes.
    """
    steps = edges + nodes
    linked = np.isfinite(steps + steps.T)
    links = np.argwhere(np.triu(linked)).T
    width = max(8, _SEARCH_WORK * len(nodes) // (1 + 2 * links.shape[1] ** 2))
    paths = np.flatnonzero(np.isfinite(nodes))[:, None]
    costs, free = nodes[paths[:, 0]], np.tile(np.isfinite(nodes), (len(paths), 1))
    best = []
    while len(paths):
        free = _reachable(free, paths[:, -1], links)
        order = costs.argsort(kind="stable")
        # Of the paths that can go on in the same ways, only the cheapest counts.
        futures = [(paths[k, -1], free[k].tobytes()) for k in order]
        first = dict(zip(futures[::-1], order[::-1], strict=True))
        order = order[np.isin(order, list(first.values()))]
        best.append(paths[order[0]])
        exits = free.astype(np.float32) @ linked + linked[paths[:, -1]]
        passable = (free & (exits > 1)).sum(axis=1)
        roomiest = order[np.argsort(-passable[order], kind="stable")]
        kept = np.union1d(order[:width], roomiest[:width])
        rows, ends = np.nonzero(free[kept] & linked[paths[kept, -1]])
        rows = kept[rows]
        costs, free = costs[rows] + steps[paths[rows, -1], ends], free[rows]
        paths = np.column_stack([paths[rows], ends])

    def cost(path: Array) -> float:
        return nodes[path[0]] + steps[path[:-1], path[1:]].sum()

    for length in range(len(best) - 1, 0, -1):  # part of a longer path may be cheaper still
        best[length - 1] = min(best[length - 1], best[length][1:], best[length][:-1], key=cost)
    return [path.tolist() for path in best]


def _reachable(free: Array, ends: Array, links: Array) -> Array:
    """For each row of free nodes, the others that its end can reach through them."""
    rows, kept = np.nonzero(free[:, links[0]] & free[:, links[1]])
    joined = tuple(links[:, kept] + rows * free.shape[1])
    graph = coo_array((np.ones(len(rows)), joined), shape=(free.size, free.size))
    labels = connected_components(graph, directed=False)[1].reshape(free.shape)
    reached = labels == labels[np.arange(len(ends)), ends, None]
    reached[np.arange(len(ends)), ends] = False
    return reached
