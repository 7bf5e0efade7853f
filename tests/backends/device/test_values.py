"""What a device measures, and what its circuits look like."""

import io

import numpy as np
import pytest
from qiskit import qpy
from qiskit.primitives import StatevectorSampler
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from reference import one_qubit_means, rows_of
from samplers import Recorder, line_device
from services import ANY_SHOTS

from qkern import (
    AmplitudeFeatureMap,
    AngleFeatureMap,
    FidelityKernel,
    Noise,
    ProjectedKernel,
    QiskitBackend,
    Simulator,
    VariationalClassifier,
    ZZFeatureMap,
)
from qkern.backends.scores import Readout

X = np.random.default_rng(0).uniform(0, 6, (5, 3))
ENCODE = ZZFeatureMap().checked_encode
SHOTS = 4000
pytestmark = pytest.mark.filterwarnings("ignore:.*has no QubitProperties")


def assert_within_shot_error(estimate, exact, slack=1e-3):
    assert (np.abs(estimate.mean - exact) <= 4.5 * np.sqrt(estimate.variance) + slack).all()


def assert_measures_exactly(backend, rows):
    circuit, exact = ENCODE(rows), Simulator()
    kernel = FidelityKernel(backend=backend)
    np.testing.assert_allclose(kernel(rows), FidelityKernel()(rows), atol=2.5 / SHOTS**0.5)
    assert_within_shot_error(
        one_qubit_means(backend, ENCODE, rows).run(),
        one_qubit_means(exact, ENCODE, rows).run().mean,
    )
    readout = Readout((rows.shape[1] - 1, 0), np.array([0, 1, -2, 0.5]))
    assert_within_shot_error(
        backend.expectations(*rows_of(circuit), readout).run(),
        exact.expectations(*rows_of(circuit), readout).run().mean,
    )


@pytest.mark.parametrize("layout", [[0, 1], [1, 0], [3, 4], [4, 0, 2], [1, 2, 3]])
def test_the_layout_changes_no_value(layout):
    sampler = Recorder()
    backend = QiskitBackend(line_device(), sampler=sampler, shots=SHOTS, initial_layout=layout)
    assert_measures_exactly(backend, X[:, : len(layout)])
    assert sampler.jobs[0][0].circuit.layout.initial_index_layout(filter_ancillas=True) == layout


@pytest.mark.parametrize("layout", [[0, 1], [1, 0], [3, 4]])
def test_the_layout_changes_no_variational_decision(layout):
    rows = np.random.default_rng(0).uniform(0, 6, (12, 2))
    model = VariationalClassifier(ZZFeatureMap(), depth=1, max_iter=5, n_restarts=1)
    exact = model.fit(rows, rows[:, 0] > 3).decision_function(rows)
    model.set_params(
        backend=QiskitBackend(line_device(), sampler=Recorder(), initial_layout=layout)
    )
    assert (np.abs(model.decision_function(rows) - exact) < 4.5 * model.decision_std(rows)).all()


def test_every_circuit_is_native_and_survives_qpy():
    device = line_device()

    def check(pub):
        qpy.dump(pub.circuit, file := io.BytesIO())
        [circuit] = qpy.load(io.BytesIO(file.getvalue()))
        for step in circuit.data:
            qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
            assert step.name == "barrier" or device.target.instruction_supported(step.name, qubits)
        return SamplerPub.coerce((circuit, pub.parameter_values.as_array()), pub.shots)

    backend = QiskitBackend(device, sampler=Recorder(check=check), shots=6 * SHOTS, retries=0)
    backend.set_params(mitigation=("readout", "zne", "depolarizing"), zne_scales=(1, 3))
    assert_measures_exactly(backend, X[:2])


@pytest.mark.parametrize("device", [line_device(), AerSimulator()], ids=["line", "aer"])
def test_the_diagonal_and_folds_keep_their_two_qubit_gates(device):
    sampler = Recorder()
    FidelityKernel(backend=QiskitBackend(device, sampler=sampler, mitigation="zne"))(X[:1, :2])
    assert [pub.circuit.num_nonlocal_gates() for pub in sampler.jobs[0]] == [8, 24, 40]


def test_swaps_are_folded_too():
    backend = QiskitBackend(line_device(), sampler=Recorder(), initial_layout=[0, 2, 4])
    plain = FidelityKernel(backend=backend).plan(X).two_qubit_gates
    folded = FidelityKernel(backend=backend.set_params(mitigation="zne")).plan(X).two_qubit_gates
    assert folded == 5 * plain > 5 * 24


def test_readout_is_calibrated_on_the_qubits_that_are_read():
    flips, model = [[0.02, 0.2], [0.15, 0.01], [0.05, 0.3]], NoiseModel()
    for qubit, (up, down) in zip([4, 0, 2], flips, strict=True):
        model.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [qubit])
    device = AerSimulator(noise_model=model, n_qubits=5)
    backend = QiskitBackend(device, shots=40_000, initial_layout=[4, 0, 2], random_state=0)
    kernel, noisy = FidelityKernel(backend=backend), Simulator(noise=Noise(readout=flips))
    np.testing.assert_allclose(
        kernel(X).diagonal(), FidelityKernel(backend=noisy)(X)[0, 0], atol=0.01
    )
    kernel.set_params(backend__mitigation="readout")
    assert kernel.plan(X).circuits == 2
    np.testing.assert_allclose(kernel(X), FidelityKernel()(X), atol=0.02)


def test_mitigation_helps_on_a_noisy_fake_device():
    def error(mitigation):
        measured = kernel.set_params(backend__mitigation=mitigation)(X[:, :2])
        return np.sqrt(np.mean((measured - FidelityKernel()(X[:, :2])) ** 2))

    kernel = FidelityKernel(backend=QiskitBackend(FakeManilaV2(), shots=20_000, random_state=0))
    assert error(()) > 3 * max(error(("readout", "zne")), error(("readout", "depolarizing")))


def test_outcomes_of_more_than_one_byte():
    rows = np.random.default_rng(0).uniform(0, 1, (3, 11))
    backend = QiskitBackend(Recorder(), shots=SHOTS)
    for kind in (FidelityKernel, ProjectedKernel):
        measured, exact = kind(AngleFeatureMap(), backend=backend), kind(AngleFeatureMap())
        np.testing.assert_allclose(measured(rows), exact(rows), atol=0.06)
    encode = AngleFeatureMap().checked_encode
    assert_within_shot_error(
        one_qubit_means(backend, encode, rows).run(),
        one_qubit_means(Simulator(), encode, rows).run().mean,
    )


def test_amplitudes_on_a_sampler_alone():
    backend = QiskitBackend(StatevectorSampler(seed=np.random.default_rng(0)), shots=1000)
    measured = FidelityKernel(AmplitudeFeatureMap(), backend=backend)(
        [[3, 4, 0]], [[1, 0, 0], [3, 4, 0]]
    )
    np.testing.assert_allclose(measured, [[0.36, 1]], atol=0.05)


def test_another_providers_device_is_run_and_not_imitated(monkeypatch):
    device, calls = line_device(), []
    run = device.run
    monkeypatch.setattr(device, "run", lambda *args, **kw: calls.append(1) or run(*args, **kw))
    kernel = FidelityKernel(backend=QiskitBackend(device, shots=10, **ANY_SHOTS))
    assert kernel(X[:1]) == 1
    assert calls
    assert kernel.plan(X[:1]).circuits == 0


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"initial_layout": [0, 1]}, ValueError, "3 different qubits"),
        ({"initial_layout": [0, 1, 1]}, ValueError, "3 different qubits"),
        ({"initial_layout": [0, 1, 5]}, ValueError, "from 0 to 4"),
        ({"backend": line_device(2)}, ValueError, "take 3 qubits, and .* has 2"),
        ({"backend": None}, TypeError, "BackendV2"),
        ({"shots": 10**8}, ValueError, "shots"),
        ({"sampler": Recorder(), "options": {}}, ValueError, "your own sampler"),
    ],
)
def test_bad_settings_name_the_cause(settings, error, message):
    with pytest.raises(error, match=message):
        FidelityKernel(backend=QiskitBackend(line_device()).set_params(**settings))(X)
