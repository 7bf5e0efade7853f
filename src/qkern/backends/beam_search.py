"""A beam search for cheap paths of every length in a graph, which finds a device's best chains."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qkern._utils.rows import Array

_SEARCH_WORK = 100_000
"""About the edges that each step looks at, over all its paths, which sets the beam's width.

The time is proportional to it. On IBM's Fez, a quarter or twice as much finds a chain of the same
107 qubits. Another value may choose other qubits, and so miss results that a store holds.
"""
_LEAST_WIDTH = 8
"""The width of the beam on a graph of very many edges. Not tuned."""


class _Beam(NamedTuple):
    """Paths of one length, a row for each."""

    paths: Array
    costs: Array
    free: Array
    """For each path and node, whether the path may still visit the node."""


def cheapest_paths(node_costs: Array, edge_costs: Array) -> list[list[int]]:
    """The cheapest path found of 1 node, of 2, and so on to the longest that the search reaches.

    A path visits no node twice. An infinite cost stands for a node or an edge that is missing.
    """
    step_costs = edge_costs + node_costs  # of going from the row's node to the column's
    adjacent = np.isfinite(step_costs + step_costs.T)
    edges = np.argwhere(np.triu(adjacent))
    width = max(_LEAST_WIDTH, _SEARCH_WORK * len(node_costs) // (1 + 2 * len(edges) ** 2))

    is_usable = np.isfinite(node_costs)
    starts = np.flatnonzero(is_usable)
    beam = _Beam(starts[:, None], node_costs[starts], free=np.tile(is_usable, (len(starts), 1)))
    best = []
    while len(beam.paths):
        beam = beam._replace(free=_reachable(beam, edges))
        by_cost = _distinct_by_cost(beam)
        best.append(beam.paths[by_cost[0]])
        # Cheap paths soon end in a corner, so those with the most room to go on are kept too.
        room = _n_passable(beam, adjacent)
        by_room = by_cost[np.argsort(-room[by_cost], kind="stable")]
        kept = np.union1d(by_cost[:width], by_room[:width])
        beam = _extended(beam, kept, adjacent, step_costs)

    def cost(path: Array) -> float:
        return node_costs[path[0]] + step_costs[path[:-1], path[1:]].sum()

    for index in reversed(range(len(best) - 1)):  # part of a longer path may be cheaper still
        longer = best[index + 1]
        best[index] = min(best[index], longer[1:], longer[:-1], key=cost)
    return [path.tolist() for path in best]


def _reachable(beam: _Beam, edges: Array) -> Array:
    """For each path, the free nodes that its end can reach through free nodes, but for the end.

    The end must still be marked as free.
    """
    n_paths, n_nodes = beam.free.shape
    each_path = np.arange(n_paths)
    ends = beam.paths[:, -1]
    # One graph holds a copy of the free nodes for each path, so one call labels them all.
    path_ids, edge_ids = np.nonzero(beam.free[:, edges[:, 0]] & beam.free[:, edges[:, 1]])
    sources, targets = edges[edge_ids].T + path_ids * n_nodes
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(beam.free.size,) * 2)
    _, labels = connected_components(graph, directed=False)
    labels = labels.reshape(n_paths, n_nodes)
    reached = labels == labels[each_path, ends, None]
    reached[each_path, ends] = False
    return reached


def _distinct_by_cost(beam: _Beam) -> Array:
    """The paths' numbers, cheapest first. Of those that can go on in the same ways, only one."""
    cheapest_of_future: dict[tuple[int, bytes], int] = {}
    for index in beam.costs.argsort(kind="stable"):
        future = (beam.paths[index, -1], beam.free[index].tobytes())
        cheapest_of_future.setdefault(future, index)
    return np.array(list(cheapest_of_future.values()))


def _n_passable(beam: _Beam, adjacent: Array) -> Array:
    """For each path, the free nodes that it could both enter and leave."""
    n_exits = beam.free.astype(np.float32) @ adjacent + adjacent[beam.paths[:, -1]]
    return (beam.free & (n_exits > 1)).sum(axis=1)


def _extended(beam: _Beam, kept: Array, adjacent: Array, step_costs: Array) -> _Beam:
    """Every way of adding one free node to the end of one of the `kept` paths."""
    ends = beam.paths[:, -1]
    among_kept, new_ends = np.nonzero(beam.free[kept] & adjacent[ends[kept]])
    parents = kept[among_kept]
    return _Beam(
        paths=np.column_stack([beam.paths[parents], new_ends]),
        costs=beam.costs[parents] + step_costs[ends[parents], new_ends],
        free=beam.free[parents],
    )
