"""Fitted decision trees as plain arrays, which a model file can hold whatever scikit-learn does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from qkern._utils.jit import compiled
from qkern._utils.params import boosted_nodes
from qkern._utils.rows import Array

RandomForest: TypeAlias = RandomForestClassifier | RandomForestRegressor
GradientBoosting: TypeAlias = HistGradientBoostingClassifier | HistGradientBoostingRegressor
_NO_CHILD = -1


class _TreeNodes(NamedTuple):
    """The nodes of one tree, numbered from its root at 0. The fields are as in `Trees`."""

    children: Array
    columns: Array
    thresholds: Array
    values: Array


@dataclass
class Trees:
    """`start` plus the values of the leaves that a row reaches. Nodes are numbered across trees."""

    start: Array
    roots: Array
    first_outputs: Array
    """For each tree, the first of the outputs that its values add to."""
    children: Array
    """Shape (nodes, 2): for a value up to the threshold, and above it. A leaf's are −1."""
    columns: Array
    """The column that each node compares with its threshold."""
    thresholds: Array
    values: Array
    """Shape (nodes, outputs of a tree): what a leaf adds."""

    @classmethod
    def of_forest(cls, forest: RandomForest) -> Self:
        """A fitted forest, whose output is the mean of its trees' class shares or predictions."""
        n_trees = len(forest.estimators_)
        trees = []
        for estimator in forest.estimators_:
            tree = estimator.tree_
            nodes = _TreeNodes(
                children=np.column_stack([tree.children_left, tree.children_right]),
                columns=tree.feature,
                thresholds=tree.threshold,
                values=tree.value[:, 0] / n_trees,
            )
            trees.append(nodes)
        n_outputs = trees[0].values.shape[1]
        return cls._joined(trees, start=np.zeros(n_outputs), first_outputs=np.zeros(n_trees))

    @classmethod
    def of_boosting(cls, model: GradientBoosting) -> Self:
        """A fitted boosting model, which has a tree for each output in each round."""
        start, node_records = boosted_nodes(model)
        trees = []
        for records in node_records:
            children = np.column_stack([records["left"], records["right"]]).astype(int)
            children[records["is_leaf"].astype(bool)] = _NO_CHILD
            nodes = _TreeNodes(
                children=children,
                columns=records["feature_idx"],
                thresholds=records["num_threshold"],
                values=records["value"][:, None],
            )
            trees.append(nodes)
        return cls._joined(trees, start=start, first_outputs=np.arange(len(trees)) % len(start))

    @classmethod
    def _joined(cls, trees: Sequence[_TreeNodes], start: Array, first_outputs: Array) -> Self:
        """The trees end to end, with each one's nodes numbered on from those before it."""
        sizes = [len(tree.children) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.concatenate([tree.children for tree in trees])
        root_of_node = np.repeat(roots, sizes)
        children = np.where(children < 0, _NO_CHILD, children + root_of_node[:, None])
        return cls(
            start=start,
            roots=roots.astype(np.int64),
            first_outputs=first_outputs.astype(np.int64),
            children=children.astype(np.int64),
            columns=np.concatenate([tree.columns for tree in trees]).astype(np.int64),
            thresholds=np.concatenate([tree.thresholds for tree in trees]),
            values=np.concatenate([tree.values for tree in trees]),
        )

    def __call__(self, X: Array) -> Array:
        """The outputs for the rows X, of shape (rows, outputs)."""
        # The loop checks no bounds, and these arrays may come from a file.
        if not (self._shapes_agree() and self._numbers_are_in_range(X.shape[1])):
            raise ValueError("The model's trees are damaged. Fit it again.")
        outputs = np.tile(self.start, (len(X), 1))
        nodes = self.children, self.columns, self.thresholds, self.values
        _add_leaves(np.ascontiguousarray(X), self.roots, self.first_outputs, *nodes, outputs)
        return outputs

    def _shapes_agree(self) -> bool:
        n_nodes = len(self.values)
        return (
            self.values.ndim == 2
            and self.children.shape == (n_nodes, 2)
            and self.columns.shape == self.thresholds.shape == (n_nodes,)
            and self.start.ndim == self.roots.ndim == 1
            and self.roots.shape == self.first_outputs.shape
        )

    def _numbers_are_in_range(self, n_columns: int) -> bool:
        """Whether every node, column and output that the trees name exists, and every walk ends."""
        n_nodes, outputs_of_tree = self.values.shape
        forks = np.flatnonzero(self.children[:, 0] >= 0)
        return (
            _all_within(self.roots, 0, n_nodes)
            and _all_within(self.first_outputs, 0, len(self.start) - outputs_of_tree + 1)
            and _all_within(self.children[forks], forks[:, None] + 1, n_nodes)  # after the parent
            and _all_within(self.columns[forks], 0, n_columns)
        )


def _all_within(values: Array, start: Array | int, stop: int) -> bool:
    return bool(((start <= values) & (values < stop)).all())


@compiled
def _add_leaves(
    X: Array,
    roots: Array,
    first_outputs: Array,
    children: Array,
    columns: Array,
    thresholds: Array,
    values: Array,
    outputs: Array,
) -> None:
    """Walk each row down each tree, and add its leaf's values to the row's outputs."""
    for tree in range(len(roots)):
        for row in range(len(X)):
            node = roots[tree]
            while children[node, 0] >= 0:
                is_above = X[row, columns[node]] > thresholds[node]
                node = children[node, int(is_above)]
            for k in range(values.shape[1]):
                outputs[row, first_outputs[tree] + k] += values[node, k]
