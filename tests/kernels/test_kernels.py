import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline

import qkern
from qkern import (
    AngleFeatureMap,
    FidelityKernel,
    GaussianKernel,
    Kernel,
    Nystroem,
    ProjectedKernel,
    QuantumSVC,
    Simulator,
    ZZFeatureMap,
)

ROWS = np.random.default_rng(0).uniform(0, 2, (21, 3))
KERNELS = [
    FidelityKernel(),
    FidelityKernel(backend=Simulator("statevector")),
    FidelityKernel(backend=Simulator("mps")),
    FidelityKernel(backend=Simulator(shots=100, random_state=0)),
    ProjectedKernel(),
    GaussianKernel(),
]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=str)


def test_two_tables_of_one_length_are_not_taken_for_the_same():
    values = FidelityKernel(AngleFeatureMap("y"))([[0], [1]], [[2], [3]])
    np.testing.assert_allclose(values, [[0.292, 0.005], [0.770, 0.292]], atol=5e-4)


@each_kernel
def test_no_earlier_call_changes_a_result(kernel):
    A, B = ROWS[:10].copy(), ROWS[10:20]
    expected = clone(kernel)(B, A), clone(kernel)(shifted := A + 1, shifted)
    kernel(A, A)
    np.testing.assert_array_equal(kernel(B, A), expected[0])
    A += 1
    np.testing.assert_array_equal(kernel(A, A), expected[1])
    for _ in range(2):
        A += 1
        np.testing.assert_allclose(kernel.dot(B, A, np.eye(10)), kernel(B, A), rtol=0, atol=1e-14)


@each_kernel
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_named(kernel, value, word):
    bad = ROWS.copy()
    bad[4, 2] = value
    with pytest.raises(ValueError, match=f"X contains {word} at row 4, column 2"):
        kernel(bad)
    with pytest.raises(ValueError, match=f"Y contains {word} at row 4, column 'c'"):
        kernel(ROWS, pd.DataFrame(bad, columns=list("abc")))


@each_kernel
def test_columns_must_match(kernel):
    frame = pd.DataFrame(ROWS, columns=list("abc"))
    with pytest.raises(ValueError, match="3 columns and Y has 2"):
        kernel(ROWS, ROWS[:, :2])
    with pytest.raises(ValueError, match=r"Pass the columns \['b', 'a', 'c'\]"):
        kernel(frame, frame[list("bac")])


@each_kernel
def test_dot_is_the_matrix_times_the_weights(kernel):
    weights = np.arange(10.0).reshape(5, 2)
    np.testing.assert_allclose(
        kernel.dot(ROWS, ROWS[:5], weights), kernel(ROWS, ROWS[:5]) @ weights
    )


def test_settings_survive_clone_and_pickle():
    kernel = FidelityKernel().set_params(feature_map__reps=3, backend__precision="single")
    for copy in (clone(kernel), pickle.loads(pickle.dumps(kernel))):
        assert (copy.feature_map.reps, copy.backend.precision) == (3, "single")
    with pytest.raises(ValueError, match="repz"):
        kernel.set_params(feature_map__repz=1)


@pytest.mark.parametrize("n_qubits", [3, 10])
def test_single_precision_is_close(n_qubits):
    X = np.random.default_rng(0).uniform(0, 6, (20, n_qubits))
    error = FidelityKernel(backend=Simulator(precision="single"))(X) - FidelityKernel()(X)
    assert 1e-10 < np.abs(error).max() < 1e-5


@pytest.mark.parametrize("n_rows", [3, 100_000])
def test_a_statevector_too_wide_is_refused_before_any_row_is_encoded(n_rows):
    kernel = FidelityKernel(ZZFeatureMap(), backend=Simulator("statevector"))
    with pytest.raises(qkern.TooLargeError, match=r"50 qubits.*PB.*linear"):
        kernel(np.ones((n_rows, 50)))


def test_a_matrix_too_large_is_refused():
    with pytest.raises(qkern.TooLargeError, match=r"2,000,000 × 2,000,000.*32 TB.*to_file"):
        GaussianKernel()(np.zeros((2_000_000, 1)))


@pytest.mark.parametrize("n_columns", [1, 7, 70])
def test_the_gaussian_kernel_is_its_formula_even_far_from_the_origin(n_columns):
    X = np.random.default_rng(0).normal(1e8, 1, (300, n_columns))
    expected = np.exp(-cdist(X, X, "sqeuclidean") / (2 * 3.0**2))
    np.testing.assert_allclose(GaussianKernel(3.0)(X), expected, rtol=1e-13)
    np.testing.assert_allclose(GaussianKernel(3.0)(X[:11], X), expected[:11], rtol=1e-13)


def test_the_projected_kernel_is_its_formula():
    features = reference.bloch_vectors(ZZFeatureMap()(ROWS)).reshape(len(ROWS), -1)
    expected = np.exp(-0.7 * cdist(features, features, "sqeuclidean"))
    np.testing.assert_allclose(ProjectedKernel(gamma=0.7)(ROWS), expected, atol=1e-13)
    np.testing.assert_allclose(ProjectedKernel(gamma=0.7)(ROWS[:2], ROWS), expected[:2], atol=1e-13)


def test_the_projected_kernel_fixes_gamma_at_fit():
    kernel = ProjectedKernel(gamma="scale")
    with pytest.raises(NotFittedError, match="call fit"):
        kernel(ROWS)
    kernel.fit(ROWS)
    np.testing.assert_allclose(kernel(ROWS[:2], ROWS[5:7]), kernel(ROWS)[:2, 5:7])
    assert kernel.gamma_ == pytest.approx(1 / kernel.transform(ROWS).var(axis=0).sum())


def test_a_projected_kernel_that_underflows_says_so():
    X = np.random.default_rng(0).uniform(0, 2 * np.pi, (20, 500))
    with pytest.warns(qkern.UnderflowWarning, match='gamma="scale"'):
        assert ProjectedKernel(AngleFeatureMap())(X)[0, 1] == 0


@pytest.mark.filterwarnings("error::qkern.UnderflowWarning")
def test_a_default_fit_does_not_warn_of_its_own_weights():
    # Near copies share their label, so the likeliest kernel is very narrow. Few draws make it a
    # pure Gaussian too, whose exponent is then in the thousands: this is one.
    rng = np.random.default_rng(45)
    rng.integers(3, size=3)
    centres = rng.normal(size=(300, 3))
    rng.normal(size=900)
    rng.random(1200)
    rng.normal(size=300)
    X = centres.repeat(3, axis=0) * (1 + 1e-9 * rng.normal(size=(900, 3)))
    y = (rng.random(300) < 0.5).repeat(3)
    model = qkern.QuantumSVC(random_state=0).fit(X, y)
    assert model.score(X, y) > 0.99


@pytest.mark.filterwarnings("error::qkern.UnderflowWarning")
def test_a_narrow_kernel_that_still_sees_neighbours_does_not_warn():
    X = np.random.default_rng(0).normal(size=(50, 2)).repeat(2, axis=0)
    X[::2] += 1e-3
    assert ProjectedKernel(AngleFeatureMap(), weights=np.full(6, 100.0))(X)[0, 1] > 0.9


def test_nystroem_is_exact_once_the_landmarks_span_the_feature_space():
    X, y = qkern.datasets.make_havlicek(200, random_state=0)
    nystroem = Nystroem(FidelityKernel(), 40).fit(X)
    features = nystroem.transform(X)
    assert features.shape == (200, 40)
    np.testing.assert_allclose(features @ features.T, FidelityKernel()(X), atol=1e-9)
    np.testing.assert_allclose(nystroem(X[:5], X), FidelityKernel()(X[:5], X), atol=1e-9)
    assert make_pipeline(nystroem, RidgeClassifier(0.01)).fit(X, y).score(X, y) == 1


def test_fitted_landmarks_refuse_reordered_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=[*"abc"])
    kernel, other = qkern.Nystroem(n_components=4).fit(frame), frame[[*"cab"]]
    for arguments in [(other,), (other, other), (frame.to_numpy(), other), (other, frame)]:
        for call in (kernel, kernel.plan):
            with pytest.raises(ValueError, match="in the order"):
                call(*arguments)
    with pytest.raises(ValueError, match="in the order"):
        kernel.dot(other, other, np.ones(12))


def test_a_kernel_of_ones_own_needs_only_its_formula():
    class Laplace(qkern.Kernel):
        def evaluate(self, X, Y):
            return np.exp(-np.abs(X[:, None] - Y).sum(axis=2))

    class Misshapen(qkern.Kernel):
        def evaluate(self, X, Y):
            return Y @ np.ones(Y.shape[1])

    X = np.random.default_rng(0).normal(size=(70, 3))
    with qkern.config_context(memory_budget=1000):
        np.testing.assert_allclose(Laplace()(X), laplacian_kernel(X, gamma=1), atol=1e-14)
    assert qkern.QuantumSVC(Laplace()).fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.9
    with pytest.raises(ValueError, match="a finite value for each"):
        Misshapen()(X)
    with pytest.raises(TypeError, match="must define evaluate"):
        qkern.Kernel()(X)


def test_an_evaluate_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="never be called"):
        type("Cubed", (FidelityKernel,), {"evaluate": lambda self, X, Y: X @ Y.T})


def test_a_formula_cannot_change_the_rows():
    class Halving(Kernel):
        def evaluate(self, X, Y):
            Y /= 2
            return X @ Y.T

    rows = np.ones((3, 2))
    with pytest.raises(ValueError, match="read-only"):
        Halving()(rows)
    assert (rows == 1).all()


def test_the_plan_of_a_fit_counts_the_circuits_that_fix_gamma():
    kernel, rows = ProjectedKernel(backend=Simulator(shots=10)), np.eye(4)
    assert kernel.plan_fit(rows).circuits == 0
    assert kernel.set_params(gamma="scale").plan_fit(rows).circuits == 3 * 4
    assert Nystroem(kernel, 2).plan_fit(rows).circuits >= 3 * 4
    assert QuantumSVC(kernel).plan(rows, [0, 1, 0, 1]).circuits == 3 * 4


def test_the_variances_of_a_low_rank_kernel_take_no_second_table():
    rows, weights = np.eye(4), np.arange(4.0)
    kernel = Nystroem(FidelityKernel(backend=Simulator(shots=100, random_state=0)), 3).fit(rows)
    expected = kernel.dot_variance(rows, rows, weights)
    np.testing.assert_allclose(kernel.dot_variance(rows, None, weights), expected)
