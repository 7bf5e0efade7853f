import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qkern.selection import splitting as selection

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
    folds = selection.folds(X, strata, 5, np.random.default_rng(0))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(X)))
    assert not any(np.isin(X[test], X[train]).any() for train, test in folds)
