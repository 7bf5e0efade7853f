"""Adjoint, parameter-shift and finite-difference gradients, against the plain simulation."""

import numpy as np
import pytest
import reference
from scipy.special import expit

from qkern import AmplitudeFeatureMap, Simulator, ZZFeatureMap, config_context
from qkern.models.variational import encoding, losses
from qkern.models.variational.ansatz import Ansatz
from qkern.models.variational.exact import MatrixReadouts, ProjectionReadouts, StateReadouts
from qkern.models.variational.measured import MeasuredReadouts
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.objective import Target, TrainingLoss, mini_batches

RNG = np.random.default_rng(0)
X = RNG.normal(size=(9, 3))


def target(n_classes, loss):
    return Target.of(np.arange(9) % n_classes, n_classes, np.linspace(1, 2, 9), loss, 3.0)


def differences(loss, point):
    steps = 1e-6 * np.eye(len(point))
    return (loss.losses(point + steps) - loss.losses(point - steps)) / 2e-6


def plain_means(model, rows):
    inputs, diagonal = model.inputs(rows), model.ansatz.diagonal()
    circuits = [
        model.feature_map(inputs[:, k % inputs.shape[1]]).then(model.ansatz.circuit(theta))
        for k, theta in enumerate(model.theta)
    ]
    return np.column_stack([np.abs(reference.states(c)) ** 2 @ diagonal for c in circuits])


@pytest.mark.parametrize(
    ("feature_map", "n_classes", "loss", "entanglement", "readout"),
    [
        (ZZFeatureMap(), 2, "logistic", "linear", "parity"),
        (ZZFeatureMap(), 3, "logistic", "full", "first"),
        (ZZFeatureMap(), 3, "sigmoid", [(0, 2)], lambda outcome: outcome.bit_count() > 1),
        (AmplitudeFeatureMap(), 2, "sigmoid", "circular", "parity"),
    ],
)
def test_the_three_gradients_agree(feature_map, n_classes, loss, entanglement, readout):
    goal = target(n_classes, loss)
    ansatz = Ansatz.of(feature_map(X).n_qubits, 2, entanglement, readout)
    model = CircuitModel.blank(feature_map, ansatz, goal.signs.shape[1])
    point = np.random.default_rng(1).normal(size=len(model.point()))
    exact = Simulator(), feature_map, model.inputs(X), ansatz
    ways = StateReadouts(*exact), MatrixReadouts(*exact), MeasuredReadouts(Simulator(), model, X)
    expected = differences(TrainingLoss(ways[0], goal), point)
    for readouts in ways:
        means = readouts.means(model.at(point).theta.reshape(1, -1), slice(0, 9))[0]
        np.testing.assert_allclose(means, plain_means(model.at(point), X), atol=1e-12)
        gradient = TrainingLoss(readouts, goal).loss_and_gradient(point)[1]
        np.testing.assert_allclose(gradient, expected, atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_gradient_of_the_linear_layer(n_classes):
    goal, ansatz = target(n_classes, "logistic"), Ansatz.of(4, 1, "linear", "parity")
    model = encoding.linear_layer_model(X, goal, ansatz)
    point = np.random.default_rng(1).normal(size=len(model.point(True)))
    standard = (X - model.scaling.center) * model.scaling.scale
    readouts = ProjectionReadouts(Simulator(), model.feature_map, standard, ansatz)
    loss = TrainingLoss(readouts, goal, decay=np.full(len(point) - len(model.bias), 0.01))
    means = readouts.means(loss.split(point[None])[0], slice(0, 9))[0]
    np.testing.assert_allclose(means, plain_means(model.at(point), X), atol=1e-12)
    np.testing.assert_allclose(
        loss.loss_and_gradient(point)[1], differences(loss, point), atol=1e-7
    )


def test_states_beyond_the_budget_are_not_kept_and_change_nothing():
    rows = np.random.default_rng(2).normal(size=(900, 12))
    goal = Target.of(np.arange(900) % 2, 2, np.ones(900), "logistic", 10.0)
    ansatz, results = Ansatz.of(12, 0, "linear", "parity"), []
    for budget in (1e9, 5e7):
        with config_context(memory_budget=budget, n_threads=1):
            readouts = StateReadouts(Simulator(), ZZFeatureMap(1), rows[:, None], ansatz)
            results.append(TrainingLoss(readouts, goal).loss_and_gradient(np.ones(25))[1])
        assert sum(states.nbytes for (states,) in readouts.kept.values()) <= budget / 2
    np.testing.assert_allclose(*results, atol=1e-12)


def test_mini_batches_average_to_the_whole_loss():
    goal, ansatz = target(2, "logistic"), Ansatz.of(3, 1, "linear", "parity")
    loss = TrainingLoss(StateReadouts(Simulator(), ZZFeatureMap(), X[:, None], ansatz), goal)
    batched, point = loss.over(mini_batches(9, 3, np.random.default_rng(0))), np.ones(13)
    gradients = [batched.loss_and_gradient(point)[1] for _ in range(3)]
    np.testing.assert_allclose(
        np.mean(gradients, axis=0), loss.loss_and_gradient(point)[1], atol=1e-12
    )


def test_sigmoid_cost_is_the_papers_with_200_shots():
    means, y, b = np.array([[0.3], [-0.1], [0.05]]), np.array([[1.0], [1.0], [-1.0]]), 0.07
    p = (1 + y * means) / 2
    expected = expit(np.sqrt(200) * ((1 - y * b) / 2 - p) / np.sqrt(2 * p * (1 - p)))
    np.testing.assert_allclose(losses.sigmoid(means, b, y, 10.0).values, expected[:, 0])
    assert np.isfinite(losses.sigmoid(np.array([[1.0], [-1.2], [0]]), b, y, 10.0).by_mean).all()
