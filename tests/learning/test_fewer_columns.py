import numpy as np
from sklearn.decomposition import PCA

from qkern.learning.columns import principal_components, ranked_columns
from qkern.learning.data import REGRESSION, TrainingData


def test_columns_rank_by_relevance_with_copies_and_constants_last():
    noise, weak, curved, strong = np.random.default_rng(0).normal(size=(4, 2000))
    X = np.column_stack([np.ones(2000), noise, weak, strong, strong, curved])
    data = TrainingData.of(X, 4 * strong + 2 * curved**2 + weak, REGRESSION)
    assert ranked_columns(X, data, 3).tolist() == [3, 5, 2]
    assert ranked_columns(X, data, 99).tolist() == [3, 5, 2, 1, 0, 4]


def test_principal_components_are_those_of_scikit_learn():
    X = np.random.default_rng(0).normal(size=(50, 4)) * [1, 4, 2, 3] + 7
    variances, directions = principal_components(X)
    reference = PCA().fit(X)
    np.testing.assert_allclose(variances, reference.explained_variance_)
    np.testing.assert_allclose(directions.T, reference.components_, atol=1e-10)
    assert principal_components(X[:, :1]).directions.tolist() == [[1.0]]
