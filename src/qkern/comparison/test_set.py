"""The test set of a comparison, and what it shares with the training rows."""

from dataclasses import replace

import numpy as np

from qkern._utils.remarks import Remark, collecting
from qkern._utils.wording import counted
from qkern.comparison import notes
from qkern.learning.data import REGRESSION, TrainingData
from qkern.learning.splitting import linked_rows
from qkern.models.targets import without_outliers
from qkern.tables.notes import UnseenClasses, WildTargetsNotScored
from qkern.tables.numbers import MISSING
from qkern.tables.problem import Problem
from qkern.tables.table import Column, Table
from qkern.tables.test_set import define_test_set, times_on_one_scale

FEWEST_CLUSTERS = 4
"""The fewest independent rows for a verdict. With fewer, Student's t passes 9."""
_MOST_WILD_SHARE = 0.1
"""More wild targets are a part of the distribution. A fit leaves out no more either."""


def comparison_test_set(
    problem: Problem, table: Table, target: Column, groups: Column | bool | None = None
) -> Problem:
    """The rows of `table` on which the problem's models can be scored, as folds would score them.

    `target` and `groups` belong to the rows of that table. By default the groups are those of the
    problem's own column.
    """
    test = define_test_set(
        table,
        target,
        encoder=problem.encoder,
        classes=problem.data.classes,
        groups=problem.test_groups if groups is None else groups,
        order=problem.test_order,
        training=problem,
    )
    test = _with_known_classes(test, problem) if test.classes is not None else _tamed(test, problem)
    n_values = len(np.unique(test.y))
    if len(test.y) < FEWEST_CLUSTERS or n_values < 2:
        raise ValueError(
            f"A test set needs at least {FEWEST_CLUSTERS} rows whose targets are known and not "
            f"all equal; this one has {len(test.y):,}, with {counted(n_values, 'value')}."
        )

    # A few rows that repeat may look like chance, until they stand beside the training rows.
    copies, training_copies = np.split(
        linked_rows(np.vstack([test.X, problem.X]), None), [len(test.y)]
    )
    remarks = list(test.remarks)
    group_ids = test.groups
    n_distinct = len(np.unique(copies))
    if n_distinct < len(copies):
        remarks.append(notes.CopiesCountOnce(n_distinct, len(copies)))
        if group_ids is None and n_distinct > 1:
            group_ids = copies
    shared = notes.TestRowsNotNew(
        in_known_groups=_count_in_known_groups(test, problem),
        not_later=_count_not_later(test, problem),
        copies=int(np.isin(copies, training_copies).sum()),
    )
    return replace(
        test,
        groups=group_ids,
        remarks=[notes.OnTestSet(remark) for remark in remarks],
        leaks=[] if shared == notes.TestRowsNotNew(0, 0, 0) else [shared],
    )


def _with_known_classes(test: Problem, problem: Problem) -> Problem:
    """The test set with the problem's labels, less the rows of classes that no model has seen."""
    classes = problem.data.classes
    assert classes is not None
    known = test.keeping(test.y < len(classes))
    remarks = [
        replace(remark, count_as_wrong=False) if isinstance(remark, UnseenClasses) else remark
        for remark in test.remarks
    ]
    return replace(known, y=classes[known.y], classes=classes, remarks=remarks)


def _tamed(test: Problem, problem: Problem) -> Problem:
    """The test set without its wild targets, which are judged among all rows as in folds."""
    train = problem.data
    both = TrainingData.of(np.vstack([test.X, train.X]), np.append(test.y, train.y), REGRESSION)
    with collecting() as on_both:
        is_wild = ~np.isin(np.arange(len(test.y)), without_outliers(both).positions)
    remarks: list[Remark] = [*test.remarks, *map(notes.WithTrainingRows, on_both)]
    if not is_wild.any():
        return replace(test, remarks=remarks)
    cells = test.target.chosen_cells(np.isin(np.arange(len(test.table)), test.rows[is_wild]))
    if is_wild.sum() > max(1, _MOST_WILD_SHARE * len(test.y)):
        return replace(test, remarks=[*remarks, notes.TooManyWildTargets(cells)])
    return replace(test.keeping(~is_wild), remarks=[*remarks, WildTargetsNotScored(cells)])


def _count_in_known_groups(test: Problem, problem: Problem) -> int:
    """How many test rows belong to a group that the training table has too."""
    if test.group is None or problem.group is None:
        return 0
    known = set(problem.group.distinct.texts) - MISSING
    return int(test.group.where(known.__contains__)[test.rows].sum())


def _count_not_later(test: Problem, problem: Problem) -> int:
    """How many test rows have a time that is not after the last training row's."""
    name = problem.test_order
    column = problem.encoder.column_set().find(test.table, name) if isinstance(name, str) else None
    if column is None:
        return 0
    training_times, times = times_on_one_scale(problem, column, test.rows)
    return int(np.count_nonzero(times <= np.fmax.reduce(training_times)))
