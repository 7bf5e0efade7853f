import numpy as np
import pytest
from sklearn.linear_model import Ridge

from qkern.models.ridge.least_squares import LeastSquares


def draw(n_rows, n_basis, n_targets):
    rng = np.random.default_rng(0)
    basis, targets = rng.normal(2, 1, (n_rows, n_basis)), rng.normal(size=(n_rows, n_targets))
    return basis, targets, rng.uniform(0, 2, n_rows)


SHORT, TALL = (40, 7, 3), (500, 5, 2)


@pytest.fixture
def problem():
    return draw(*SHORT)


@pytest.mark.parametrize(
    ("shape", "step"), [(SHORT, 1), (SHORT, 9), (SHORT, 40), (TALL, 7), (TALL, 30), (TALL, 220)]
)
def test_any_blocks_give_the_ridge_of_scikit_learn(shape, step):
    basis, targets, weights = draw(*shape)
    blocks = ((slice(i, i + step), basis[i : i + step]) for i in range(0, len(basis), step))
    coef, bias = LeastSquares.empty(*shape[1:]).add_blocks(blocks, targets, weights).solve(0.3)
    oracle = Ridge(0.3).fit(basis, targets, weights)
    np.testing.assert_allclose(coef, oracle.coef_.T, atol=1e-12)
    np.testing.assert_allclose(bias, oracle.intercept_, atol=1e-12)


def test_a_transform_equals_transformed_columns(problem):
    basis, targets, _ = problem
    transform = np.random.default_rng(1).normal(size=(7, 4))
    coef, bias = LeastSquares.empty(7, 3).add(basis, targets).solve(2.0, transform)
    oracle = Ridge(2.0).fit(basis @ transform, targets)
    np.testing.assert_allclose(basis @ coef + bias, oracle.predict(basis @ transform), atol=1e-12)


def test_a_condition_number_that_ruins_the_normal_equations():
    basis = np.vander(np.linspace(0, 1, 200), 14)[:, :-1]
    assert np.linalg.cond(basis) > 1e9
    coef, _ = LeastSquares.empty(13, 1).add(basis, basis.sum(axis=1, keepdims=True)).solve(0)
    np.testing.assert_allclose(coef, 1, atol=1e-5)


def test_without_a_ridge_equal_columns_share_their_weight(problem):
    column = problem[0][:, :1]
    coef, _ = LeastSquares.empty(2, 1).add(np.hstack([column, column]), 2 * column).solve(0)
    np.testing.assert_allclose(coef, 1)
