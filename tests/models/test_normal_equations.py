import numpy as np
import pytest

import qkern
from qkern.models.ridge import landmarks as landmark_ridge
from qkern.models.ridge.normal_equations import NormalEquations

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 3))
Y = np.column_stack([np.sin(X[:, 0]) * X[:, 1], 1e6 + X[:, 2]]) + RNG.normal(0, 0.1, (3000, 2))


@pytest.mark.parametrize(
    ("kernel", "alpha", "is_quick"),
    [
        (qkern.RadialKernel(gamma=0.3), [0.1, 1e-3], True),
        (qkern.GaussianKernel(1.0), 0.1, True),
        (qkern.GaussianKernel(3.0), 1e-5, False),
    ],
)
@pytest.mark.parametrize("weights", [None, RNG.uniform(0.1, 3, 3000)])
def test_they_are_used_where_they_agree_with_qr(monkeypatch, kernel, alpha, is_quick, weights):
    def predictions():
        model = qkern.QuantumRidge(kernel, alpha=alpha, n_landmarks=100, random_state=0)
        return model.fit(X, Y, sample_weight=weights).predict(X[::10])

    solves, solve = [], NormalEquations.solve
    monkeypatch.setattr(NormalEquations, "solve", lambda *a: solves.append(1) or solve(*a))
    ours = predictions()
    assert bool(solves) == is_quick
    monkeypatch.setattr(landmark_ridge, "is_well_conditioned", lambda *_: False)
    np.testing.assert_allclose(ours, predictions(), rtol=0, atol=1e-6)


@pytest.mark.parametrize("n_landmarks", [100, 600])
def test_an_offset_of_the_target_only_shifts_the_predictions(n_landmarks):
    model = qkern.QuantumRidge(
        qkern.GaussianKernel(1.0), alpha=1, n_landmarks=n_landmarks, random_state=0
    )
    plain, shifted = (model.fit(X[:600], Y[:600, 0] + c).predict(X[:99]) - c for c in (0, 1.7e12))
    np.testing.assert_allclose(shifted, plain, rtol=0, atol=0.01)


@pytest.mark.parametrize("model", [qkern.QuantumRidge, qkern.RBFNetworkRegressor])
def test_single_precision_is_not_amplified_by_a_small_penalty(model):
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    single = qkern.Simulator(precision="single")
    kernel = qkern.FidelityKernel(qkern.IQPFeatureMap(bandwidth=0.2), backend=single)
    fitted, new = model(kernel=kernel).fit(X[:600], y[:600]), X[600:700] * 0.8
    one_by_one = [fitted.predict(row[None])[0] for row in new]
    assert np.abs(fitted.predict(new) - one_by_one).max() < 0.05
