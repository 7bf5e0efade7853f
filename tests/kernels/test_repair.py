import numpy as np
import published
import pytest

from qkern import FidelityKernel, Simulator
from qkern.kernels.measured.repair import Repair

X = np.random.default_rng(0).uniform(0, 6, (120, 2))
NOISY = FidelityKernel(backend=Simulator(shots=100, random_state=0))


def assert_repaired(measured, exact):
    matrix = Repair(measured).matrix
    assert np.linalg.eigvalsh(measured)[0] < -0.1
    np.testing.assert_array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix)[0] >= -1e-10
    assert np.linalg.norm(matrix - exact) < np.linalg.norm(measured - exact)


def test_negative_eigenvalues_are_clipped():
    np.testing.assert_allclose(Repair(np.array([[1, 1.2], [1.2, 1]])).matrix, 1.1)


def test_a_sampled_matrix_comes_closer():
    assert_repaired(NOISY(X), FidelityKernel()(X))


def test_a_matrix_from_ionq_comes_closer():
    files = [published.path(f"ionq/kernel_{name}.csv") for name in ("ionq", "noiseless")]
    assert_repaired(*(np.loadtxt(file, delimiter=",") for file in files))


def test_a_sound_matrix_is_left_alone():
    repair, coefficients = Repair(exact := FidelityKernel()(X)), np.arange(3.0)
    np.testing.assert_array_equal(repair.matrix, exact)
    np.testing.assert_array_equal(repair.weights(np.arange(3), coefficients), coefficients)


@pytest.mark.parametrize("ridge", [1e-2, 1e-4])
def test_new_rows_are_decided_as_the_repaired_rows_were(ridge):
    train, test = X[:80], X[80:]
    repair, target = Repair(NOISY(train)), FidelityKernel()(X, X[:2])
    coefficients = np.linalg.solve(repair.matrix + ridge * np.eye(80), target[:80])
    weights = repair.weights(np.arange(80), coefficients)
    error, unweighted = (NOISY(test, train) @ w - target[80:] for w in (weights, coefficients))
    assert error.std() < 0.05 < unweighted.std()


def test_weights_need_the_support_only():
    repair, support = Repair(NOISY(X)), np.arange(0, 120, 3)
    coefficients = np.random.default_rng(0).normal(size=40)
    weights, decisions = (
        repair.weights(support, coefficients),
        repair.matrix[:, support] @ coefficients,
    )
    gap, unweighted = (repair.measured[:, support] @ w - decisions for w in (weights, coefficients))
    assert np.linalg.norm(gap) < np.linalg.norm(unweighted)
