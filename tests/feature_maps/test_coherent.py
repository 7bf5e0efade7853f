import numpy as np
import pytest
import reference
from scipy.linalg import expm
from scipy.spatial.distance import cdist
from scipy.stats import poisson

import qkern
from qkern import CoherentFeatureMap, FidelityKernel, TooLargeError


@pytest.mark.parametrize("x", [-2.5, 0.0, 0.4, 3.0])
def test_the_series_equals_the_truncated_displacement_of_the_vacuum(x):
    lower = np.diag(np.sqrt(np.arange(1, 128)), 1)
    displaced = expm(x / 0.8 * (lower.T - lower))[:, 0]
    state = reference.states(CoherentFeatureMap(0.8, center=0.0, register_qubits=7)([[x]]))
    np.testing.assert_allclose(state[0], displaced, atol=1e-12)


def test_states_overlap_by_a_gaussian():
    X = np.random.default_rng(0).normal(size=(5, 2))
    states = reference.states(CoherentFeatureMap(1.3)(X))
    expected = np.exp(-cdist(X, X, "sqeuclidean") / (2 * 1.3**2))
    np.testing.assert_allclose(states @ states.T, expected, atol=1e-9)


def test_both_tables_share_a_centre_however_far_from_the_origin():
    rng = np.random.default_rng(1)
    X, Y = 1e4 + rng.normal(size=(4, 2)), 1e4 + 1 + rng.normal(size=(3, 2))
    kernel = FidelityKernel(CoherentFeatureMap(1.5))
    np.testing.assert_allclose(kernel(X, Y), np.exp(-cdist(X, Y, "sqeuclidean") / 2.25), atol=1e-9)


def test_each_register_is_the_smallest_that_holds_its_column():
    reach = np.array([0.0, 1.0, 4.0, 16.0])
    sized = CoherentFeatureMap(1.0, tolerance=1e-6).sized_for(np.array([-reach, reach]))
    levels = 2**sized.register_qubits
    assert levels.tolist() == [2, 16, 64, 512]
    assert (poisson.sf(levels - 1, reach**2) <= 1e-6).all()


@pytest.mark.parametrize("sigma", [1e-3, 1e-300])
def test_an_absurd_cut_off_is_refused(sigma):
    with pytest.raises(TooLargeError, match=r"column 1 .* raise sigma"):
        CoherentFeatureMap(sigma)([[0.0, 0.0], [0.0, 1.0]])


def test_a_given_register_that_is_too_wide_is_named_as_the_cause():
    with pytest.raises(TooLargeError, match="Give register_qubits of at most 14"):
        CoherentFeatureMap(register_qubits=15)([[0.0], [1.0]])


@pytest.mark.parametrize("bad", [{"center": [0, 0, 0]}, {"register_qubits": [2, 0.5]}])
def test_settings_for_each_column_are_checked(bad):
    with pytest.raises(ValueError, match="register_qubits"):
        CoherentFeatureMap(**bad)([[0.0, 1.0]])


def test_values_never_follow_the_other_rows_of_a_call():
    X = np.random.default_rng(0).uniform(-1, 1, (20, 2))
    small = qkern.CoherentFeatureMap(register_qubits=1)
    with pytest.raises(ValueError, match="sized_for"):
        qkern.ProjectedKernel(qkern.CoherentFeatureMap()).transform(X)
    with pytest.raises(ValueError, match="sized_for"):
        qkern.FidelityKernel(small)(X[:3], X)
    for kind in (qkern.ProjectedKernel, qkern.FidelityKernel):
        kernel = kind(small.sized_for(X))
        np.testing.assert_allclose(kernel(X[:1], X[1:4]), kernel(X)[:1, 1:4], atol=1e-12)
