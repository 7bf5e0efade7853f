import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score

from qkern.learning import splitting as selection

strata_lists = st.lists(st.integers(0, 4), min_size=2, max_size=200).map(np.array)


@given(strata_lists, st.integers(5, 100))
def test_a_subsample_has_the_size_asked_for_and_every_stratum(strata, most):
    rows = selection.subsample(strata, most, np.random.default_rng(0))
    assert len(set(rows)) == len(rows) == min(most, len(strata))
    assert set(strata[rows]) == set(strata)


def test_a_subsample_keeps_the_proportions():
    strata = np.repeat([0, 1, 2], [7000, 2000, 1000])
    rows = selection.subsample(strata, 1000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(strata[rows]), [700, 200, 100], atol=1)


@given(strata_lists)
def test_folds_hold_each_row_out_once_and_keep_twins_together(strata):
    X = (np.arange(len(strata)) % max(2, len(strata) // 2))[:, None]
    folds = list(selection.GroupedFolds(5).split(X, strata))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(X)))
    assert not any(np.isin(X[test], X[train]).any() for train, test in folds)


def test_equal_rows_and_groups_are_linked_also_by_a_chain():
    X = np.array([0.0, 1, -0.0, 2, 3, 4, 5])[:, None]
    assert selection.linked_rows(X, None).tolist() == [0, 1, 0, 2, 3, 4, 5]
    groups = np.array([7, 8, 9, 9, 8, 5, 6])
    assert selection.linked_rows(X, groups).tolist() == [0, 1, 0, 0, 1, 2, 3]


def test_a_few_distinct_rows_do_not_merge_the_groups():
    X, groups = np.arange(60)[:, None] % 2, np.arange(60) // 3
    np.testing.assert_array_equal(selection.linked_rows(X, groups), groups)


def test_groups_stay_whole_and_a_rare_class_is_spread_in_any_order_of_the_rows():
    X, groups = np.arange(300.0)[:, None], np.arange(300) // 3
    y = 1 * (np.arange(300) % 30 == 1)
    tests = [test for _, test in selection.GroupedFolds(5).split(X, y, groups)]
    assert [(len(set(groups[test])), y[test].sum()) for test in tests] == [(20, 2)] * 5
    order = np.random.default_rng(0).permutation(300)
    shuffled = selection.GroupedFolds(5).split(X[order], y[order], groups[order])
    assert [set(order[test]) for _, test in shuffled] == list(map(set, tests))


def test_scikit_learn_takes_the_splitter():
    X, y = np.arange(40.0)[:, None], np.arange(40) % 2
    assert (
        cross_val_score(DummyClassifier(), X, y, cv=selection.GroupedFolds(4)).tolist() == [0.5] * 4
    )


def test_a_few_levels_that_recur_are_not_linked_but_copied_rows_are():
    grid = np.column_stack([np.arange(160) % 4, np.arange(160) // 4 % 4])
    assert selection.linked_rows(grid, None).max() == 159
    copies = np.tile(np.random.default_rng(0).normal(size=(16, 2)), (10, 1))
    assert selection.linked_rows(copies, None).max() == 15
