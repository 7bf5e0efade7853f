"""Adjoint, parameter-shift and finite-difference gradients, against the plain simulation."""

import numpy as np
import pytest
import reference
from scipy.special import expit

from qkern import (
    AmplitudeFeatureMap,
    Simulator,
    VariationalClassifier,
    ZZFeatureMap,
    config_context,
)
from qkern.learning.data import TrainingData
from qkern.models.variational import losses
from qkern.models.variational.training import TrainingJob, mini_batches

X = np.random.default_rng(0).normal(size=(40, 3))


def training(feature_map, rows, n_classes=2, **settings):
    numbers = np.arange(len(rows))
    data = TrainingData.of(rows, numbers % n_classes, "classification", 1 + numbers / len(rows))
    model = VariationalClassifier(feature_map, sharpness=3.0, **settings)
    return TrainingJob(model, model._first_model(data), data)


def random_point(job):
    return np.random.default_rng(1).normal(size=len(job.first_point(np.random.default_rng(0))))


def differences(loss, point):
    steps = 1e-6 * np.eye(len(point))
    return (loss.losses(point + steps) - loss.losses(point - steps)) / 2e-6


def plain_loss(job, point):
    model, data = job.model_at(point), job.data
    inputs = model.inputs(data.X)
    diagonal = np.resize(model.ansatz.readout.diagonal(), 2**model.ansatz.n_qubits)
    circuits = [
        model.feature_map(inputs[:, k % inputs.shape[1]]).then(model.ansatz.circuit(theta[None]))
        for k, theta in enumerate(model.theta)
    ]
    means = np.column_stack([np.abs(reference.states(c)) ** 2 @ diagonal for c in circuits])
    values = losses.LOSSES[job.settings.loss](means, model.bias, data.targets, 3.0).values
    decay = model.decay and model.decay * np.square(model.scaling.projection).sum() / len(data)
    return np.average(values, weights=data.weights) + decay


def assert_right(job):
    point = random_point(job)
    loss, gradient = job.loss_and_gradient(point)
    np.testing.assert_allclose([loss, *job.losses(point[None])], plain_loss(job, point), atol=1e-11)
    np.testing.assert_allclose(gradient, differences(job, point), atol=1e-7)


@pytest.mark.parametrize(
    ("method", "n_rows"),
    [("auto", 7), ("auto", 40), ("density", 4)],
    ids=["on each state", "on the basis states", "parameter shift"],
)
@pytest.mark.parametrize(
    ("feature_map", "n_classes", "loss", "entanglement", "readout"),
    [
        (ZZFeatureMap(), 2, "logistic", "linear", "parity"),
        (ZZFeatureMap(), 3, "logistic", "full", "first"),
        (ZZFeatureMap(), 3, "sigmoid", [(0, 2)], lambda outcome: outcome.bit_count() > 1),
        (AmplitudeFeatureMap(), 2, "sigmoid", "circular", "parity"),
    ],
)
def test_each_gradient(feature_map, n_classes, loss, entanglement, readout, method, n_rows):
    settings = {"depth": 2, "entanglement": entanglement, "readout": readout, "loss": loss}
    assert_right(
        training(feature_map, X[:n_rows], n_classes, backend=Simulator(method), **settings)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_gradient_of_the_linear_layer(n_classes):
    job = training(None, X[:9], n_classes, depth=1)
    assert job.learns_layer
    assert_right(job)


def test_states_beyond_the_budget_are_not_kept_and_change_nothing():
    rows, results = np.random.default_rng(2).normal(size=(900, 12)), []
    for budget in (1e9, 5e7):
        with config_context(memory_budget=budget, n_threads=1):
            job = training(ZZFeatureMap(reps=1), rows, depth=0)
            results += [job.loss_and_gradient(np.ones(25))[1] for _ in range(2)]
        kept = sum(states.nbytes for (states,) in job.readouts.kept.values())
        assert 1e7 < kept <= budget / 2
    np.testing.assert_allclose(results[1:], [results[0]] * 3, atol=1e-12)


def test_mini_batches_average_to_the_whole_loss():
    job, point = training(ZZFeatureMap(), X[:9], depth=1), np.ones(13)
    whole = job.loss_and_gradient(point)[1]
    job.batches = mini_batches(9, 3, np.random.default_rng(0))
    gradients = [job.loss_and_gradient(point)[1] for _ in range(3)]
    assert abs(gradients[0] - whole).max() > 0.01
    np.testing.assert_allclose(np.mean(gradients, axis=0), whole, atol=1e-12)


def test_sigmoid_cost_is_the_papers_with_200_shots():
    means, y, b = np.array([[0.3], [-0.1], [0.05]]), np.array([[1.0], [1.0], [-1.0]]), 0.07
    p = (1 + y * means) / 2
    expected = expit(np.sqrt(200) * ((1 - y * b) / 2 - p) / np.sqrt(2 * p * (1 - p)))
    np.testing.assert_allclose(losses.sigmoid(means, b, y, 10.0).values, expected[:, 0])
    assert np.isfinite(losses.sigmoid(np.array([[1.0], [-1.2], [0]]), b, y, 10.0).by_mean).all()
