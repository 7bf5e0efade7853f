import numpy as np
import pytest
import reference
from hypothesis import given
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import SparsePauliOp, Statevector
from reference import rows_of

import qkern
from qkern import Noise, QiskitBackend, Simulator
from qkern.backends.gradients import differentiate_pauli_means
from qkern.circuits.circuit import gates, rotations
from qkern.circuits.paulis import Pauli, on_every_qubit
from qkern.kernels.observables import resolve

CHAIN = qkern.IQPFeatureMap(entanglement="linear")
MIXED = ["X", "Y", "Z", "ZZ", "XY", ("YZX", (2, 0, 1))]
NINE_PAIRS = [first + second for first in "XYZ" for second in "XYZ"]
NOISE = Noise(readout=[[0.02, 0.1], [0.07, 0], [0.1, 0.15]])
ROWS = np.random.default_rng(0).uniform(0, 3, (400, 3))


def job(backend, circuit, observables, draw=0):
    return backend.pauli_means(*rows_of(circuit), resolve(observables, circuit), draw)


def exact(circuit, observables):
    return reference.pauli_means(circuit, resolve(observables, circuit))


def device(shots=100, **settings):
    return QiskitBackend(StatevectorSampler(seed=np.random.default_rng(0)), shots=shots, **settings)


@given(reference.circuits(max_qubits=5, max_operations=25))
def test_every_method_matches_qiskit(circuit):
    n_qubits = circuit.n_qubits
    paulis = reference.random_paulis(np.random.default_rng(len(circuit.operations)), n_qubits, 6)
    state = Statevector(circuit.to_qiskit(1))
    operators = [SparsePauliOp.from_sparse_list([(*pauli, 1)], n_qubits) for pauli in paulis]
    expected = [state.expectation_value(operator).real for operator in operators]
    for method in ("statevector", "mps", "density"):
        mean, variance = Simulator(method).pauli_means(*rows_of(circuit), paulis).run()
        np.testing.assert_allclose(mean[1], expected, atol=1e-11)
        assert not variance.any()


def test_strings_on_a_long_chain():
    X = np.random.default_rng(0).normal(size=(6, 200))
    wide = job(Simulator(), CHAIN(X), ["XY", ("XZY", (100, 101, 103)), ("XX", (0, 199))])
    assert wide.plan().method == "light cones"
    means = wide.run().mean
    near = exact(CHAIN(X[:, 99:105]), [("XY", (1, 2)), ("XZY", (1, 2, 4))])
    np.testing.assert_allclose(means[:, [100, 199]], near, atol=1e-12)
    ends = np.cos(X[:, [0, 199]]) * np.cos(X[:, [0, 199]] * X[:, [1, 198]])
    np.testing.assert_allclose(means[:, 200], ends.prod(axis=1), atol=1e-12)


@pytest.mark.parametrize(
    ("feature_map", "observables", "per_row"),
    [
        (CHAIN, ["X", "Y", "Z"], 2),
        (CHAIN.but(reps=2), ["X", "Y", "Z"], 3),
        (qkern.AngleFeatureMap(), ["X", "Y", "Z"], 2),
        (CHAIN, ["X", "Y", "XY", "YX", "ZZ"], 2),
        (CHAIN.but(reps=2), ["Z", "ZZ"], 1),
        (CHAIN.but(reps=2), NINE_PAIRS, 9),
        (CHAIN.but(reps=2), [("X", (0,)), ("Z", (1,)), ("YZ", (2, 1))], 1),
        (CHAIN, ["Z", "ZZ"], 0),
    ],
)
def test_plans_count_the_circuits_that_run(feature_map, observables, per_row):
    rows, shots = np.random.default_rng(0).normal(size=(2, 60)), Simulator(shots=10)
    narrow = feature_map(rows[:, :4])
    for backend in (shots, shots.but(noise=Noise(0.01)), device()):
        plan = job(backend, narrow, observables).plan()
        assert (plan.circuits, plan.shots) == (2 * per_row, 2 * per_row * backend.shots)
    assert job(shots, feature_map(rows), observables).plan().circuits == 2 * per_row


@pytest.mark.parametrize(
    "backend",
    [Simulator(), Simulator(shots=10), Simulator(noise=NOISE, mitigation="depolarizing"), device()],
)
@pytest.mark.parametrize("others", [[], [("Z", (0,))]])
def test_constants_are_exact(backend, others):
    circuit = gates("x", [0, 2]).then(rotations("XX", [(0, 1)], ROWS[:2, :1]))
    constant = [("ZZ", (0, 1)), ("X", (0,)), ("ZZZ", (0, 1, 2))]
    mean, variance = job(backend, circuit, constant + others).run()
    assert mean[:, :3].tolist() == [[-1, 0, 1]] * 2
    assert not variance[:, :3].any()


def test_equal_rows_are_still_measured():
    _, variance = job(Simulator(shots=10), CHAIN(np.ones((3, 2))), ["X"]).run()
    assert variance.all()


@pytest.mark.parametrize("settings", [{}, {"noise": NOISE, "mitigation": "readout"}])
def test_shots_have_the_right_mean_and_variance(settings):
    circuit = CHAIN.but(reps=2)(ROWS)
    limit = job(Simulator(), circuit, MIXED).run().mean
    backend = Simulator(shots=1000, random_state=0, **settings)
    mean, variance = job(backend, circuit, MIXED).run()
    if not settings:
        np.testing.assert_allclose(variance, (1 - limit**2) / 1000, atol=1e-14)
    scores = (mean - limit) / np.sqrt(variance)
    assert np.abs(scores.mean(axis=0)).max() < 0.25
    assert np.abs(scores.std(axis=0) - 1).max() < 0.2
    assert (job(backend, circuit, MIXED, draw=1).run().mean != mean).mean() > 0.8


@pytest.mark.parametrize(
    ("n_qubits", "noise", "mitigation"),
    [(3, NOISE, "readout"), (2, Noise(two_qubit=0.05), "depolarizing")],
)
def test_mitigation_undoes_the_noise_that_it_is_for(n_qubits, noise, mitigation):
    circuit, observables = qkern.ZZFeatureMap()(ROWS[:4, :n_qubits]), ["X", "Z", "XY", "ZZ"]
    raw, mitigated = (
        job(Simulator(noise=noise, mitigation=names), circuit, observables).run().mean
        for names in ((), mitigation)
    )
    np.testing.assert_allclose(mitigated, exact(circuit, observables), atol=1e-12)
    assert np.abs(raw - mitigated).max() > 0.02


def test_a_device_measures_them():
    circuit = CHAIN.but(reps=2)(ROWS[:2])
    mean, variance = job(device(2000), circuit, MIXED).run()
    assert (np.abs(mean - exact(circuit, MIXED)) < 4.5 * np.sqrt(variance) + 2e-3).all()


@pytest.mark.parametrize("method", ["auto", "density"])
@pytest.mark.parametrize(
    ("paulis", "message"),
    [([], "at least one"), ([Pauli("XX", (0, 3))], "0 to 2"), ([Pauli("X", (0,))] * 2, "twice")],
)
def test_bad_observables_are_refused(method, paulis, message):
    with pytest.raises(ValueError, match=message):
        Simulator(method).pauli_means(*rows_of(CHAIN(ROWS)), paulis)


def test_observables_that_are_all_constant_have_no_gradient():
    circuit = qkern.ZZFeatureMap(reps=1)(ROWS[:3])
    job = differentiate_pauli_means(Simulator("statevector"), circuit, on_every_qubit(3, "Z"))
    means, pullback = job.run()
    np.testing.assert_array_equal(pullback(np.ones_like(means)), np.zeros_like(circuit.angles))
