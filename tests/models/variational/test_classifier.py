import pickle
from functools import cached_property, reduce

import numpy as np
import published
import pytest
import reference
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine, make_moons
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split

from qkern import (
    AmplitudeFeatureMap,
    AngleFeatureMap,
    Noise,
    Simulator,
    TooLargeError,
    VariationalClassifier,
    ZZFeatureMap,
    config_context,
)
from qkern.circuits.gates import PAULIS
from qkern.datasets import make_havlicek
from qkern.learning.optimizers import OPTIMIZERS

X, y = make_moons(40, noise=0.1, random_state=0)


def small(**settings):
    defaults = {"depth": 1, "n_restarts": 1, "max_iter": 30}
    return VariationalClassifier(AngleFeatureMap(), **defaults | settings)


class Counting(Simulator):
    """Records the number of circuits in each batch that it is given."""

    def expectations(self, *arguments):
        job = super().expectations(*arguments)
        return job.then(lambda found: self.batches.append(len(found.mean)) or found)

    @cached_property
    def batches(self):
        return []


def test_reaches_the_papers_accuracy_on_its_points():
    scores = []
    for depth in (2, 3, 4):
        train, labels, test, answers = published.havlicek(depth)
        model = VariationalClassifier(ZZFeatureMap(), depth=depth).fit(train, labels)
        scores.append(model.score(test, answers))
    assert np.mean(scores) >= 0.994


def test_default_takes_raw_columns():
    train, test, labels, answers = train_test_split(*load_wine(return_X_y=True), random_state=0)
    assert VariationalClassifier().fit(train, labels).score(test, answers) >= 0.93


def test_default_tunes_on_a_sample_of_many_rows_and_then_uses_all():
    rows, labels = make_moons(4000, noise=0.1, random_state=0)
    steps = []
    model = VariationalClassifier(max_iter=25, callback=steps.append).fit(rows, labels)
    assert {step.start for step in steps} == {0}
    assert model.score(X, y) >= 0.95


def test_default_recognises_angles():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (400, 2))
    parity = np.abs(reference.states(ZZFeatureMap()(angles))) ** 2 @ [1, -1, -1, 1]
    angles, labels = angles[abs(parity) > 0.3], parity[abs(parity) > 0.3] > 0
    model = VariationalClassifier().fit(angles[:40], labels[:40])
    assert isinstance(model.feature_map_, ZZFeatureMap)
    assert model.score(angles[40:], labels[40:]) >= 0.95


@pytest.mark.parametrize("fault", ["one large cell", "a constant column"])
def test_default_recognises_angles_despite(fault):
    angles, labels = make_havlicek(240, random_state=0)
    if fault == "one large cell":
        angles[0, 0] = 6.4
    else:
        angles = np.insert(angles, 1, 7.0, axis=1)
    model = VariationalClassifier().fit(angles[:80], labels[:80])
    assert model.score(angles[80:], labels[80:]) > 0.95
    decisions = model.pauli_features(angles) @ model.pauli_weights() / 4 + model.bias_
    np.testing.assert_allclose(decisions, model.decision_function(angles), atol=1e-12)


def test_the_choice_of_encoding_is_recorded_and_follows_the_scoring():
    model = VariationalClassifier(max_iter=20, n_restarts=1).fit(X, y)
    results = model.cv_results_
    assert results["rank_test_score"][model.best_index_] == 1
    assert results["params"][model.best_index_]["decay"] == model.model_.decay
    assert (results["mean_test_score"] < 0).all()
    model.set_params(scoring="accuracy").fit(X, y)
    assert model.cv_results_["mean_test_score"][model.best_index_] > 0.7
    assert not hasattr(model.set_params(feature_map=AngleFeatureMap()).fit(X, y), "cv_results_")


def test_groups_stay_together_in_tuning():
    rng, groups = np.random.default_rng(0), np.arange(24).repeat(5)
    rows, labels = rng.normal(size=(24, 30))[groups] + rng.normal(0, 0.01, (120, 30)), groups % 2
    model = VariationalClassifier(max_iter=30, n_restarts=1, scoring="accuracy")
    leaky, honest = (
        model.fit(rows, labels, groups=given, order=False).cv_results_["mean_test_score"].max()
        for given in (None, groups)
    )
    assert leaky > 0.9 > 0.75 > honest


def test_the_number_of_threads_changes_nothing():
    decisions = []
    for n_threads in (1, 3):
        with config_context(n_threads=n_threads):
            decisions.append(VariationalClassifier(max_iter=10).fit(X, y).decision_function(X))
    np.testing.assert_allclose(*decisions, atol=1e-9)


@pytest.mark.parametrize("feature_map", [None, ZZFeatureMap()])
def test_the_simulators_method_and_precision_are_honoured_or_refused(feature_map):
    def fitted(*method, **settings):
        backend = Simulator(*method, **settings)
        return small(max_iter=2, backend=backend).set_params(feature_map=feature_map).fit(X, y)

    with pytest.raises(ValueError, match=r"method='mps'.* cannot give"):
        fitted("mps")
    assert fitted("density").plan(X, y).method.startswith("density")
    single, double = (fitted(precision=p).loss_curve_[0] for p in ("single", "double"))
    assert 1e-11 < abs(single - double) < 1e-3


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "spsa"},
        {"backend": Simulator(shots=500, random_state=0)},
        {"backend": Simulator(precision="single")},
    ],
)
def test_default_works_on_any_optimizer_and_backend(settings):
    model = VariationalClassifier(**settings).fit(100 * X + 5, y)
    assert model.score(100 * X + 5, y) >= 0.85
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_decisions_are_those_of_the_plain_circuit():
    model = VariationalClassifier(ZZFeatureMap(), depth=2, max_iter=3).fit(X, y)
    state = reference.states(ZZFeatureMap()(X[:1]))[0]
    for layer, angles in enumerate(model.theta_[0]):
        state = state * [1, 1, 1, -1] if layer else state
        for qubit, pair in enumerate(angles):
            for angle, axis in zip(pair, "YZ", strict=True):
                turn = np.cos(angle / 2) * np.eye(2) - 1j * np.sin(angle / 2) * PAULIS[axis]
                state = reference.apply(turn, (qubit,), state)
    expected = np.abs(state) ** 2 @ [1, -1, -1, 1] + model.bias_[0]
    assert model.decision_function(X[:1]) == pytest.approx(expected)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_each_optimizer_learns(optimizer):
    model = small(optimizer=optimizer, max_iter=200).fit(X, y)
    loss = np.logaddexp(0, -10 * (2 * y - 1) * model.decision_function(X)).mean()
    assert loss < 0.5  # a constant gets log 2 = 0.69, and the best angles about 0.4


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("feature_map", [None, ZZFeatureMap()])
def test_callback_sees_each_step_and_can_end_the_fit(optimizer, feature_map):
    steps = []
    model = small(optimizer=optimizer, max_iter=5, tol=0, callback=steps.append)
    model.set_params(feature_map=feature_map).fit(X, y)
    assert [step.iteration for step in steps] == [1, 2, 3, 4, 5]
    assert (model.n_iter_, model.loss_curve_) == (5, [step.loss for step in steps])

    steps.clear()
    model.set_params(n_restarts=3, callback=lambda step: steps.append(step) or len(steps) == 2)
    assert model.fit(X, y).n_iter_ == len(steps) == 2


def test_restarts_keep_the_best():
    steps = []
    model = small(n_restarts=4, max_iter=3, callback=steps.append).fit(X, y)
    ends = {step.start: step.loss for step in steps}
    assert len(set(ends.values())) == 4
    assert model.loss_curve_[-1] == min(ends.values())


@pytest.mark.parametrize("optimizer", ["auto", *OPTIMIZERS])
def test_batches_that_hold_one_class(optimizer):
    rows, names = load_iris(return_X_y=True)
    model = small(optimizer=optimizer, batch_size=1, max_iter=8).fit(rows[:, 2:], names)
    assert np.isfinite(model.loss_curve_).all()
    assert model.predict_proba(rows[:, 2:]).shape == (150, 3)


def test_probabilities_with_text_labels():
    iris = load_iris()
    labels = iris.target_names[iris.target]
    model = VariationalClassifier(max_iter=30, n_restarts=1).fit(iris.data, labels)
    chances = model.predict_proba(iris.data)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_array_equal(model.classes_[chances.argmax(axis=1)], model.predict(iris.data))
    assert set(model.predict(iris.data)) == set(labels)


@pytest.mark.parametrize("labels", [(0, 1), (1, 0), ("b", "a"), (True, False)])
def test_labels_are_never_inverted(labels):
    rows, target = np.repeat([[0.0, 0], [1, 1]], 10, axis=0), np.repeat(labels, 10)
    assert VariationalClassifier(max_iter=20).fit(rows, target).score(rows, target) == 1


def test_weights_count_as_repeated_rows():
    counts = np.arange(40) % 3
    weighted = small(max_iter=8).fit(X, y, sample_weight=counts)
    repeated = small(max_iter=8).fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.theta_, repeated.theta_, atol=1e-7)
    by_class = small(max_iter=8, class_weight={0: 1, 1: 4}).fit(X, y)
    by_row = small(max_iter=8).fit(X, y, sample_weight=1 + 3 * y)
    np.testing.assert_allclose(by_class.theta_, by_row.theta_)


@pytest.mark.parametrize("feature_map", [None, AngleFeatureMap()])
def test_warm_start_goes_on(feature_map):
    model = small(max_iter=6, warm_start=True).set_params(feature_map=feature_map).fit(X, y)
    reached = model.loss_curve_[-1]
    assert model.fit(X, y).loss_curve_[0] < reached
    with pytest.raises(ValueError, match=r"warm start needs the classes \[0, 1\], depth 1"):
        model.set_params(depth=2).fit(X, y)


def test_bias_can_stay_at_zero():
    assert small(bias=False, optimizer="spsa").fit(X, y).bias_ == 0
    assert small().fit(X, y).bias_ != 0


def test_prediction_moves_to_another_backend_with_the_right_standard_error():
    model = small().fit(X, y)
    rows = np.random.default_rng(0).normal(size=(1500, 2))
    exact = model.decision_function(rows)
    assert not model.decision_std(rows).any()
    model.set_params(backend__shots=4000, backend__random_state=0)
    scores = (model.decision_function(rows) - exact) / model.decision_std(rows).clip(min=1e-3)
    assert scores.std() == pytest.approx(1, abs=0.08)
    model.set_params(backend=Simulator(noise=Noise(readout=0.1)))
    expected = 0.8**2 * (exact - model.bias_) + model.bias_
    np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-12)


@pytest.mark.parametrize(("optimizer", "sets"), [("spsa", 2), ("adam", 13), ("cobyla", 1)])
def test_a_step_is_one_batch_and_the_plan_counts_them(optimizer, sets):
    backend = Counting(shots=100, random_state=0)
    model = small(optimizer=optimizer, max_iter=4, n_restarts=2, backend=backend)
    plan = model.plan(X, y)
    assert not backend.batches
    assert not hasattr(model, "n_features_in_")
    model.fit(X, y)
    assert backend.batches == [40 * sets] * 8 + [40 * 2]
    assert (plan.circuits, plan.shots) == (sum(backend.batches), 100 * sum(backend.batches))
    assert model.plan(X[:7]).circuits == 7


def test_the_default_encoding_is_found_without_spending_shots():
    backend = Counting(shots=100, random_state=0)
    model = VariationalClassifier(max_iter=4, backend=backend).fit(X, y)
    assert backend.batches == [2 * 40] * 4
    assert model.plan(X, y).circuits == sum(backend.batches)
    assert model.score(X, y) >= 0.85


@pytest.mark.parametrize("feature_map", [None, ZZFeatureMap()])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_hyperplane_gives_the_decisions(feature_map, n_classes):
    model = VariationalClassifier(feature_map, max_iter=2).fit(X, np.arange(40) % n_classes)
    weights, features = model.pauli_weights(), model.pauli_features(X)
    products = features @ weights.T if features.ndim == 2 else (features * weights).sum(axis=2)
    decisions = products / 2 ** model.theta_.shape[2] + model.bias_
    np.testing.assert_allclose(decisions, model.decision_function(X), atol=1e-12)


def test_pauli_features_follow_their_labels():
    model = VariationalClassifier(ZZFeatureMap(), max_iter=1).fit(X, y)
    state, letters = reference.states(ZZFeatureMap()(X[:1]))[0], PAULIS | {"I": np.eye(2)}
    for label, feature in zip(model.pauli_labels(), model.pauli_features(X[:1])[0], strict=True):
        pauli = reduce(np.kron, map(letters.get, label))
        assert feature == pytest.approx(np.vdot(state, pauli @ state).real)


def test_settings_survive_a_grid_and_a_pickle():
    search = GridSearchCV(small(max_iter=5), {"depth": [0, 2]}, cv=2).fit(X, y)
    by_hand = [cross_val_score(small(max_iter=5, depth=d), X, y, cv=2).mean() for d in (0, 2)]
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], by_hand)
    model = search.best_estimator_
    for twin in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y)):
        np.testing.assert_array_equal(twin.decision_function(X), model.decision_function(X))


def test_refusals_name_their_cause():
    with pytest.raises(TooLargeError, match="50 qubits"):
        VariationalClassifier(ZZFeatureMap()).fit(np.eye(50), np.arange(50) % 2)
    with pytest.raises(ValueError, match="each of the 4 outcomes"):
        small(readout=[0, 1, 1]).fit(X, y)
    with pytest.raises(ValueError, match="only one class"):
        small().fit(X, y, sample_weight=y)
    with pytest.raises(ValueError, match="row 2"):
        VariationalClassifier(AmplitudeFeatureMap()).fit(np.eye(3, 2), [0, 1, 1], [0, 1, 1])


def test_random_labels_give_even_probabilities():
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(300, 10)), rng.integers(0, 2, 100)
    model = VariationalClassifier(warm_start=True).fit(rows[:100], labels)
    for _ in range(2):
        assert model.predict_proba(rows[100:]).max(axis=1).mean() < 0.6
        model.fit(rows[:100], labels)


def test_wild_values_neither_flatten_a_column_nor_wrap_round():
    rows = np.random.default_rng(0).normal(size=(400, 3))
    rows[::20, 0] = -9999
    labels = rows[:, 0] + rows[:, 1] > 0
    model = VariationalClassifier().fit(rows[:200], labels[:200])
    assert model.score(rows[200:], labels[200:]) > 0.93
    assert np.ptp(model.decision_function([[size, 0, 0] for size in (1e3, 1e5, 1e300)])) < 1e-12
