import numpy as np
import pytest
from samplers import Recorder
from sklearn.datasets import make_friedman1

from qkern import (
    AngleFeatureMap,
    FidelityKernel,
    GaussianKernel,
    IQPFeatureMap,
    Noise,
    QiskitBackend,
    QuantumRidge,
    QuantumRidgeClassifier,
    QuantumSVC,
    Scaling,
    Simulator,
    rehearse,
)
from qkern.rehearsal.designs import given_designs
from qkern.rehearsal.spending import LANDMARKS, on_all_pairs, on_learned_landmarks

X = np.random.default_rng(0).normal(size=(50, 2))
LABELS = X[:, 0] > 0


def models_of_each_design(model, n_rows, n_predict, total_shots):
    designs = given_designs(model, X[:n_rows], n_predict)
    return [design.spending(total_shots).model for design in designs]


def test_a_fifth_of_the_shots_scores_as_much_as_all_pairs():
    rows, y = make_friedman1(600, n_features=8, noise=0.5, random_state=0)
    feature_map = IQPFeatureMap(entanglement="linear", bandwidth=0.35)
    backend = Simulator(random_state=0)
    model = QuantumRidge(FidelityKernel(feature_map, backend=backend, scaling=Scaling.robust(rows)))
    uniform = on_all_pairs(model, 300, 300, 2_000_000)
    chosen = on_learned_landmarks(model, LANDMARKS[0], 300, 300, 400_000)
    assert uniform.description == "all pairs, at 14 shots a circuit"
    scores = [
        s.model.fit(rows[:300], y[:300]).score(rows[300:], y[300:]) for s in (uniform, chosen)
    ]
    assert 0.4 < scores[0] < scores[1]


@pytest.mark.parametrize(
    "mitigation", [(), "readout", "zne", "bit_flip", ("readout", "zne", "depolarizing")]
)
@pytest.mark.parametrize("n_predict", [1, 30])
def test_each_spending_nearly_fills_the_budget(mitigation, n_predict):
    backend = Simulator(noise=Noise(1e-3), mitigation=mitigation, random_state=0)
    model = QuantumSVC(FidelityKernel(AngleFeatureMap(), backend=backend))
    found = models_of_each_design(model, 20, n_predict, 500_000)
    assert len(found) == 4
    for each in found:
        centers = X[20 : 20 + getattr(each, "n_landmarks", 20)]
        plan = each.plan(X[:20], LABELS[:20]) + each.kernel.plan(X[:n_predict], centers)
        assert 400_000 < plan.shots <= 500_000


@pytest.mark.parametrize("mitigation", [(), ("readout", "zne", "depolarizing")])
def test_a_device_bills_no_more_than_the_budget(mitigation):
    sampler = Recorder()
    backend = QiskitBackend(sampler, mitigation=mitigation, max_executions=20_000)
    model = QuantumSVC(FidelityKernel(AngleFeatureMap(), backend=backend))
    on_learned_landmarks(model, 4, 8, 3, 20_000).model.fit(X[:8], LABELS[:8]).predict(X[8:11])
    assert 15_000 < sampler.totals[1] <= 20_000


def test_the_users_choices_are_kept_but_for_the_penalty():
    kernel = FidelityKernel(AngleFeatureMap(bandwidth=0.3), scaling=Scaling(scale=2.0))
    model = QuantumSVC(kernel, C=1e6, class_weight="balanced", scoring="roc_auc", random_state=4)
    found = models_of_each_design(model, 50, 10, 10**6)
    assert [type(each) for each in found] == 3 * [QuantumRidgeClassifier] + [QuantumSVC]
    assert found[-1].C == "auto"
    for each in found:
        assert (each.class_weight, each.scoring, each.random_state) == ("balanced", "roc_auc", 4)
        assert (each.kernel.feature_map.bandwidth, each.kernel.scaling.scale) == (0.3, 2.0)
    assert (model.C, kernel.backend) == (1e6, None)


def test_a_model_whose_kernel_runs_no_circuits_is_refused():
    with pytest.raises(ValueError, match="one FidelityKernel"):
        rehearse(X, LABELS, model=QuantumSVC(GaussianKernel()))
