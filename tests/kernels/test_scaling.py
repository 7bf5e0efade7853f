import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import qkern
from qkern import Scaling
from qkern.learning.data import TrainingData
from qkern.models.defaults import RAW, default_kernels


def awkward_columns(seed, n_rows):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n_rows))
    columns = [
        np.exp(3 * a),
        rng.standard_cauchy(n_rows),
        np.where(b > 0.5, -999, a),
        np.where(b > 2.3, np.exp(a), 0),
        10.0 ** rng.choice(5, n_rows, p=[0.88, 0.03, 0.03, 0.03, 0.03]),
        np.append(a[3:], [1e200, 1e100, -1e30]),
        np.where(b > 1, 0, 1.7e9 + np.round(1e5 * a)),
        rng.zipf(1.5, n_rows),
    ]
    return np.column_stack(columns)


@given(st.integers(0, 2**32), st.sampled_from([12, 40, 500, 8000]))
def test_it_rises_strictly_and_stays_near(seed, n_rows):
    X = awkward_columns(seed, n_rows)
    scaling = Scaling.robust(X)
    scaled = scaling(np.sort(X, axis=0))
    np.testing.assert_array_equal(
        np.diff(scaled, axis=0) > 0, np.diff(np.sort(X, axis=0), axis=0) > 0
    )
    assert np.abs(scaled).max() < 7.001
    assert scaling.knots.shape[2] <= 128
    np.testing.assert_array_equal(scaling(np.repeat([[-1e300], [1e300]], 8, 1)), scaled[[0, -1]])


@given(st.integers(0, 2**32), st.sampled_from([1e-9, 0.3, 1e9]))
def test_units_and_offsets_change_nothing(seed, unit):
    X = np.delete(awkward_columns(seed, 300), 5, axis=1)
    other = (X + 32) * unit
    np.testing.assert_allclose(Scaling.robust(other)(other), Scaling.robust(X)(X), atol=1e-4)


def test_ordinary_columns_are_only_shifted_and_stretched():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=500), rng.integers(0, 2, 500), rng.uniform(size=500)])
    assert Scaling.robust(X).knots is None
    np.testing.assert_allclose(Scaling.robust(X)(X), Scaling.standard(X)(X), rtol=0.05, atol=0.02)


def test_knots_are_joined_by_straight_lines_and_survive(tmp_path):
    knots = [[[0, 1, 3], [0, 10, 11]], [[5, 6, 6], [0, 2, 2]]]
    X = np.array([[-1, 4], [0.5, 5.5], [1, 6], [2, 7], [4, 5]])
    qkern.save(Scaling(knots=knots), tmp_path / "scaling")
    for scaling in (clone(Scaling(knots=knots)), qkern.load(tmp_path / "scaling")):
        np.testing.assert_allclose(scaling(X), [[-1, -1], [5, 1], [10, 2], [10.5, 3], [12, 0]])
    with pytest.raises(ValueError, match=r"shape \(columns, 2, knots\)"):
        Scaling(knots=knots)(np.ones((2, 3)))


@pytest.mark.parametrize("n_columns", [1, 2, 4])
def test_no_default_kernel_turns_a_far_value_onto_another(n_columns):
    X = np.random.default_rng(0).normal(size=(300, n_columns))
    X[:3, 0] = 30, 1e4, -1e3
    families = default_kernels(TrainingData.of(X, X[:, 0], "regression"))
    line = np.zeros((300, n_columns))
    line[:, 0] = X[:, 0]
    for kernel in (k for family in families if family.name != RAW for k in family.candidates):
        # Going round may make them somewhat alike, but never as alike as a deviation's twentieth.
        nearby = kernel(line[3:4], line[3:4] + 0.05 * np.eye(n_columns)[0]).item()
        assert kernel(line[:3], line[3:]).max() < nearby


def test_raw_angles_stop_at_their_range_or_at_the_ends_of_the_circle():
    X = np.random.default_rng(0).uniform([0, 1], [2 * np.pi, 5], (80, 2))
    ends = Scaling.angles(X)(np.array([[-50.0, -50], [50, 50]]))
    np.testing.assert_array_equal(ends, [[0, X[:, 1].min()], [2 * np.pi, X[:, 1].max()]])
    np.testing.assert_array_equal(Scaling.angles(X)(X), X)
