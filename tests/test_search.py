import numpy as np
import pytest
import reference
from sklearn.datasets import load_iris

from qkern import PauliFeatureMap, QuantumSVC, QuantumSVR, search_kernel
from qkern.search.space import KernelDesign, SearchSpace

ROWS = np.random.default_rng(0).normal(size=(300, 12))


def test_finds_the_pauli_terms_behind_the_labels():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (900, 2))
    states = reference.states(PauliFeatureMap(("Y", "ZZ"))(angles))
    margins = np.abs(states) ** 2 @ [1, -1, -1, 1]
    X, y = angles[abs(margins) > 0.2], margins[abs(margins) > 0.2] > 0
    found = search_kernel(X[:80], y[:80])
    assert found.kernel.feature_map.paulis == ("Y", "ZZ")
    assert found.model.fit(X[:80], y[:80]).score(X[80:], y[80:]) > 0.95
    assert QuantumSVC().fit(X[:80], y[:80]).score(X[80:], y[80:]) < 0.9


def test_trained_bandwidths_win_among_idle_columns_but_not_on_random_labels():
    inside = np.square(ROWS[:, :2]).sum(axis=1) < 1.4
    found = search_kernel(ROWS[:120], inside[:120], budget=27)
    assert "trained" in found.description
    assert found.model.fit(ROWS[:120], inside[:120]).score(ROWS[120:], inside[120:]) > 0.9
    trained = search_kernel(ROWS[:120], np.arange(120) % 2, budget=27).candidates[-1]
    assert "trained" in trained.description
    assert trained.score < 0.62


@pytest.mark.parametrize("budget", [1, 7, 23])
def test_the_budget_is_kept_and_equal_calls_agree(budget):
    iris = load_iris()
    X, y = iris.data[::3], iris.target_names[iris.target][::3]
    first, second = (search_kernel(X, y, budget=budget) for _ in range(2))
    assert len(first.candidates) == budget
    assert [c[::2] for c in first.candidates] == [c[::2] for c in second.candidates]
    np.testing.assert_array_equal(first.kernel(X), second.kernel(X))


def test_a_continuous_target_and_a_constant_column():
    X, y = np.column_stack([ROWS[:, :2], np.ones(300)]), 50 * np.sin(ROWS[:, 0])
    found = search_kernel(X[:200], y[:200], budget=40, max_rows=70)
    assert isinstance(found.model, QuantumSVR)
    assert found.model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95


def test_wide_tables_get_only_designs_of_small_bond():
    space = SearchSpace(np.random.default_rng(0).normal(size=(20, 40)), np.ones(20))
    assert space.is_affordable(KernelDesign(graph="circular"))
    assert not space.is_affordable(KernelDesign(graph="full"))
    assert not space.is_affordable(KernelDesign(graph="circular", reps=3))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="budget"):
        search_kernel(ROWS, ROWS[:, 0] > 0, budget=0)
    with pytest.raises(ValueError, match="only one class"):
        search_kernel(ROWS, np.zeros(300))


def test_whole_numbers_of_many_values_are_a_continuous_target():
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.rint(9 * X[:, 0])
    whole, shifted = (search_kernel(X, y + shift, budget=6) for shift in (0, 0.5))
    assert isinstance(whole.model, QuantumSVR)
    assert whole.score == pytest.approx(shifted.score, abs=1e-4)
    few = search_kernel(X[:60], np.sign(y[:60]), task="regression", budget=1)
    assert isinstance(few.model, QuantumSVR)


def test_the_search_follows_groups_and_a_scorer():
    groups = np.random.default_rng(0).permutation(100) // 5  # or the order would show them
    X, y = ROWS[groups, :9] + 1e-3 * ROWS[100:200, :9], groups % 2
    leaky, honest = (
        search_kernel(X, y, groups=g, scoring="roc_auc", budget=5) for g in (None, groups)
    )
    assert leaky.score > 0.99
    assert honest.score < 0.85
