from itertools import count

import numpy as np
import pytest
import reference
from sklearn.base import clone
from sklearn.datasets import make_blobs, make_moons

from qkern import (
    CoherentFeatureMap,
    FidelityKernel,
    GaussianKernel,
    Noise,
    QiskitBackend,
    QuantumRBFClassifier,
    Simulator,
    TooLargeError,
)
from qkern.backends.jobs import CompositeJob
from qkern.circuits import scheduling
from qkern.models.rbf.arrangement import PairNetwork
from qkern.models.rbf.circuits.amplitude import amplified
from qkern.models.rbf.circuits.estimator import AmplifiedTests, AmplitudeEstimator
from qkern.models.rbf.circuits.hybrid import MeasuredLoss
from qkern.models.rbf.circuits.overlaps import KINDS, Overlaps
from qkern.models.rbf.circuits.steps import build, size
from qkern.models.rbf.tensor import product_state, shifted
from qkern.models.rbf.training import Loss

each_kind = pytest.mark.parametrize("kind", KINDS)
LINE, SIDES = np.array([[-0.9], [-0.6], [-0.4], [0.5], [0.7], [1.0]]), np.repeat([0, 1], 3)


class Counting(Simulator):
    """Records the circuits that it is given."""

    log = []

    def expectations(self, *arguments):
        job = super().expectations(*arguments)
        return CompositeJob(lambda: self.log.append(job.plan()) or job.run(), [job])


def three_centres():
    """In four slots, so one is padding."""
    centers, slots = np.array([[-0.3], [0.1], [0.3]]), np.array([2, 0, 1])
    overlaps = Overlaps(centers, slots, 2, CoherentFeatureMap(1.0).sized_for(centers))
    return overlaps, GaussianKernel(1.0)(centers)


def small_tests(kind):
    overlaps, gram = three_centres()
    return overlaps.outputs(kind, overlaps.centers, gram, np.array([[0.4, -1.0]]))


@each_kind
@pytest.mark.parametrize(("M", "n_columns"), [(4, 2), (8, 1), (16, 1)])
def test_qiskit_gives_the_formula_for_exported_circuits(kind, M, n_columns):
    from qiskit_aer import AerSimulator

    X, y = make_blobs(M, n_columns, centers=2, center_box=(-1, 1), cluster_std=0.3, random_state=M)
    model = QuantumRBFClassifier(1.5, circuit=kind).fit(X, y)
    circuit, gain, bias = model.circuits(X[:2] + 0.05)
    exported = circuit.to_qiskit(1)
    exported.save_probabilities([0])
    zero, one = AerSimulator().run(exported, shots=1).result().data()["probabilities"]
    expected = model.decision_function(X[:2] + 0.05)[1]
    assert gain[1] * (zero - one) + bias[1] == pytest.approx(expected, abs=1e-6)


def test_the_superposition_reduces_to_the_kernel_matrix():
    overlaps, gram = three_centres()
    state = reference.states(build(overlaps.superposition(range(2)))).reshape(-1, 4)
    density = (state.T @ state)[np.ix_(overlaps.slots, overlaps.slots)]
    np.testing.assert_allclose(density, gram / 3, atol=1e-9)


def test_the_sign_test_has_the_outcomes_of_equations_15_and_16():
    (overlaps, gram), tests = three_centres(), small_tests("sign")
    chances = np.abs(reference.states(build(tests.steps(tests.inputs)))) ** 2
    outputs = gram @ product_state(np.array([0.4, -1.0]))[overlaps.slots]
    expected = (outputs[:, None] + [1, -1]) ** 2 / (2 * (gram**2).sum(axis=1, keepdims=True) + 2)
    np.testing.assert_allclose(chances[:, :2], expected, atol=1e-12)


@each_kind
def test_measured_moments_equal_computed_ones(kind):
    overlaps, gram = three_centres()
    network = PairNetwork(overlaps.slots, np.array([0.4, -1.0]))
    loss = Loss.of("normalized", network, gram, np.array([2.0, 1.0, 1.0]))
    thetas = shifted(network.theta, second=True)
    measured = MeasuredLoss(loss, overlaps, kind, AmplitudeEstimator(Simulator()), count()).moments(
        thetas
    )
    np.testing.assert_allclose(measured, loss.moments(thetas), atol=1e-8)


@each_kind
@pytest.mark.parametrize("power", [0, 1, 2])
def test_known_probabilities_and_counts_equal_those_of_the_gates(kind, power):
    tests = small_tests(kind)
    steps = amplified(tests.steps(tests.inputs), power)
    circuit = build(steps)
    assert size(steps) == (circuit.n_qubits, *scheduling.size(circuit), len(circuit.operations))
    results = []
    for source in ("gates", "formula"):
        exact, sampled = (
            AmplifiedTests(AmplitudeEstimator(Simulator(shots=shots), 0, source), tests, power, 0)
            for shots in (None, 1000)
        )
        assert exact.plan().method == (
            "statevector" if source == "gates" else "known probabilities"
        )
        results.append([exact.run().mean, sampled.run().variance])
    np.testing.assert_allclose(*results, atol=1e-8)


def test_amplitude_estimation_converges_twice_as_fast_as_sampling():
    overlaps, gram = three_centres()
    thetas = np.random.default_rng(0).uniform(-3, 3, (300, 2))
    tests = overlaps.outputs("direct", overlaps.centers, gram, thetas)

    def slope(estimators):
        queries, errors = [], []
        for estimator in estimators:
            mean, variance = estimator.job(tests).run()
            errors.append(np.median(np.abs(mean - tests.values)))
            assert errors[-1] == pytest.approx(0.674 * np.median(variance) ** 0.5, rel=0.25)
            queries.append(
                estimator.backend.shots
                * (2 ** (estimator.amplification + 1) + estimator.amplification - 1)
            )
        return np.polyfit(np.log(queries), np.log(errors), 1)[0]

    sampling = [
        AmplitudeEstimator(Simulator(shots=shots, random_state=0), 0, "formula")
        for shots in (10**3, 10**4, 10**5)
    ]
    estimation = [
        AmplitudeEstimator(Simulator(shots=100, random_state=0), rounds, "formula")
        for rounds in (4, 6, 8)
    ]
    assert slope(sampling) == pytest.approx(-0.5, abs=0.05)
    assert slope(estimation) == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("kind", ["direct", "sign"])
def test_hybrid_training_lowers_the_loss_and_costs_what_was_planned(kind):
    backend = Counting(shots=100_000, random_state=0)
    model = QuantumRBFClassifier(
        0.8, backend=backend, circuit=kind, C=0.1, max_iter=4, shots_from="gates"
    )
    planned = model.plan(LINE, SIDES)
    Counting.log.clear()
    model.fit(LINE, SIDES)
    assert sum(Counting.log) == planned
    trained = np.mean((model.decision_function(LINE) - (2 * SIDES - 1)) ** 2) / 2
    assert max(trained, model.loss_curve_[-1]) < 0.2 * model.loss_curve_[0]
    Counting.log.clear()
    assert model.score(LINE + 0.05, SIDES) == 1
    assert sum(Counting.log) == model.plan(LINE + 0.05)


@each_kind
def test_exact_circuits_train_the_same_model_as_the_formula(kind):
    model = QuantumRBFClassifier(0.8, circuit=kind, C=0, optimizer="gd", max_iter=3, tol=0)
    hybrid = clone(model).set_params(backend=Simulator(), shots_from="gates").fit(LINE, SIDES)
    np.testing.assert_allclose(hybrid.theta_, model.fit(LINE, SIDES).theta_, atol=1e-6)


@pytest.mark.parametrize("loss", ["relaxed", "normalized"])
def test_a_fitted_model_moves_to_shots_with_honest_error_bars(loss):
    X, y = make_moons(300, noise=0.15, random_state=0)
    model = QuantumRBFClassifier(0.2, C=0.1, loss=loss).fit(X, y)
    exact = model.decision_function(X)
    assert not model.decision_std(X).any()
    model.set_params(backend=Simulator(shots=10**6, random_state=0))
    errors = (model.decision_function(X) - exact) / model.decision_std(X)
    assert errors.std() == pytest.approx(1, abs=0.15)
    assert model.predict([[50.0, -50.0]]).tolist() == [1]


def test_tuning_for_shots_keeps_the_signal_above_their_noise():
    X, y = make_blobs(150, 3, centers=3, cluster_std=1.5, random_state=1)
    model = QuantumRBFClassifier(backend=Simulator(shots=4096, random_state=0)).fit(X, y)
    assert model.score(X, y) > 0.95
    assert model.decision_std(X).shape == (150, 3)


def test_a_plan_of_any_size_builds_nothing():
    X, y = make_moons(1024, noise=0.1, random_state=0)
    model = QuantumRBFClassifier("paper", circuit="paper").fit(X, y)
    plan = model.set_params(backend=Simulator(shots=1000)).plan(X)
    assert plan.qubits == 1 + 2 * 11 + 10 + 8
    assert plan.two_qubit_gates > 5e6
    assert (plan.circuits, plan.shots) == (1024, 1024_000)
    model.set_params(backend=Simulator(shots=1000, noise=Noise(readout=0.01)))
    assert model.plan(X).two_qubit_gates == plan.two_qubit_gates
    with pytest.raises(TooLargeError, match="gates"):
        model.predict(X)


@pytest.mark.parametrize("kind", ["direct", "sign"])
def test_training_and_prediction_on_a_qiskit_backend(kind):
    from qiskit_aer import AerSimulator

    backend = QiskitBackend(AerSimulator(seed_simulator=0), shots=4000)
    model = QuantumRBFClassifier(1.5, backend=backend, circuit=kind, C=0, max_iter=1)
    X, y = LINE[1:5], SIDES[1:5]
    measured = model.fit(X, y).decision_function(X)
    errors = model.decision_std(X)
    assert (
        np.abs(measured - model.set_params(backend=None).decision_function(X)) < 5 * errors
    ).all()
    assert ((measured > 0) == y).all()


def test_the_circuits_are_for_a_gaussian_basis():
    with pytest.raises(ValueError, match="give that kernel the backend"):
        QuantumRBFClassifier(kernel=FidelityKernel(), backend=Simulator()).fit(LINE, SIDES)


def test_the_direct_test_spends_its_shots_on_the_heavy_centres():
    X, y = make_moons(300, noise=0.1, random_state=0)
    model = QuantumRBFClassifier().fit(X, y)
    model.set_params(backend=Simulator(shots=4000, random_state=0))
    gain = np.abs(model.dual_coef_).sum()
    np.testing.assert_allclose(model.decision_std(X), gain / 4000**0.5, rtol=0.05)
    assert model.score(X, y) > 0.97
