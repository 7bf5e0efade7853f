import multiprocessing
import os
import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from hypothesis import given, settings

import qkern
from qkern import FidelityKernel, ProjectedKernel, Simulator
from qkern._utils.memory import TooLargeError
from qkern.circuits.circuit import gates, preparation, rotations
from qkern.simulation import gaussian as cpu_gaussian
from qkern.simulation.cuda import blocks, layers, runtime, statevector
from qkern.simulation.cuda.gaussian import gaussians
from qkern.simulation.cuda.statevector import CudaStatevectorEngine
from qkern.simulation.mps import UnderflowWarning
from qkern.simulation.statevector.engine import StatevectorEngine

pytestmark = pytest.mark.usefixtures("gpu")
ROWS = np.random.default_rng(0).normal(size=(21, 6)) / 2
WIDE_ROWS = np.random.default_rng(3).normal(size=(2, 13)) / 20
SINGLE = FidelityKernel(backend=Simulator(precision="single"))
"""Every GPU is fast in single precision."""
MAPS = [
    qkern.ZZFeatureMap(),
    qkern.AngleFeatureMap(),
    qkern.AmplitudeFeatureMap(),
    qkern.IQPFeatureMap(entanglement="linear"),
    qkern.HamiltonianFeatureMap(),
    qkern.ReuploadingFeatureMap(theta=0.4),
]


def assert_close(ours, theirs, tolerance=1e-12):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)


@settings(max_examples=15)
@given(reference.circuits(max_qubits=6, max_operations=25))
def test_states_and_gradients_of_random_circuits(circuit):
    rng = np.random.default_rng(1)
    diagonal, weights = rng.normal(size=2**circuit.n_qubits), rng.normal(size=len(circuit))
    results = []
    for engine in (CudaStatevectorEngine(circuit), StatevectorEngine(circuit)):
        states = engine.prepare(circuit)
        again = engine.prepare(circuit[:1], states)
        cotangents = engine.from_complex(engine.to_complex(again))
        results.append(
            [
                engine.to_complex(again),
                engine.probabilities(states, [circuit.n_qubits - 1]),
                engine.expectations(states, diagonal),
                engine.gradient(circuit, states, cotangents),
                engine.expectation_gradient(circuit[:1], again, diagonal, weights),
            ]
        )
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs)


def test_gates_beyond_one_block(monkeypatch):
    monkeypatch.setattr(runtime, "TILE_BITS", 6)
    monkeypatch.setattr(statevector, "cheapest_fusion", layers.CudaLayers)
    runtime._module.cache_clear()
    rng, qubits = np.random.default_rng(2), range(11)
    turns = [rotations(axis, qubits, rng.normal(size=(2, 11))) for axis in "YX"]
    pairs = [(k, (k + 4) % 11) for k in qubits]
    phases = rotations("ZZ", pairs, rng.normal(size=(2, 11)))
    circuit = turns[0].then(phases, gates("cx", pairs), turns[1])
    engine = CudaStatevectorEngine(circuit)
    states = engine.prepare(circuit)
    runtime._module.cache_clear()
    assert_close(engine.to_complex(states), reference.states(circuit))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize(("n_qubits", "n_operations"), [(3, 0), (7, 40), (12, 50)])
def test_blocks_equal_the_reference(monkeypatch, n_qubits, n_operations, dtype, tolerance):
    monkeypatch.setattr(statevector, "cheapest_fusion", blocks.CudaBlocks)
    monkeypatch.setattr(blocks, "_MOST_MATRICES", 50)
    rng = np.random.default_rng(n_qubits)
    circuit = reference.random_circuit(rng, n_qubits, n_operations)
    diagonal, weights = rng.normal(size=2**n_qubits), rng.normal(size=(3, 3))
    cuda, cpu = CudaStatevectorEngine(circuit, dtype), StatevectorEngine(circuit)
    assert_close(cuda.to_complex(cuda.prepare(circuit)), reference.states(circuit), tolerance)
    results = []
    for engine in (cuda, cpu):
        again = engine.prepare(circuit[:1], engine.prepare(circuit))
        shared = engine.expectation_gradient(circuit[:1], again, diagonal, weights[0])
        results.append([shared, engine.overlap_gradient(circuit, circuit, weights)])
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs, 10 * tolerance)


def test_a_register_that_does_not_lead():
    amplitudes = np.array([[0.6, 0, 0.8, 0], [0.5, -0.5, 0.5, 0.5]])
    circuit = gates("h", [0]).then(preparation([2, 1], amplitudes), gates("cx", [(1, 0)]))
    engine = CudaStatevectorEngine(circuit)
    assert_close(engine.bloch_vectors(engine.prepare(circuit)), reference.bloch_vectors(circuit))


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 1e-12), ("single", 2e-5)])
@pytest.mark.parametrize("method", ["statevector", "mps", "auto"])
@pytest.mark.parametrize("feature_map", MAPS)
def test_kernels_equal_the_reference(feature_map, method, precision, tolerance):
    kernel = FidelityKernel(
        feature_map, backend=Simulator(method, device="cuda", precision=precision)
    )
    expected, K = reference.fidelities(feature_map(ROWS)), kernel(ROWS)
    assert_close(K, expected, tolerance)
    assert np.array_equal(K, K.T)
    assert_close(kernel(ROWS[:4], ROWS[4:]), expected[:4, 4:], tolerance)


def test_pauli_strings_equal_the_reference():
    rng = np.random.default_rng(0)
    circuit, paulis = reference.random_circuit(rng, 4, 30), reference.random_paulis(rng, 4, 12)
    job = Simulator("statevector", device="cuda").pauli_means(*reference.rows_of(circuit), paulis)
    assert "GPU" in job.plan().reason
    assert_close(job.run().mean, reference.pauli_means(circuit, paulis))


def test_thirteen_qubits():
    X = WIDE_ROWS
    on_gpu, on_cpu = (Simulator("statevector", device=device) for device in ("cuda", "cpu"))
    assert_close(FidelityKernel(backend=on_gpu)(X), FidelityKernel(backend=on_cpu)(X))


def test_a_wide_chain_that_asks_for_the_gpu_runs_on_the_cpu():
    X = np.random.default_rng(4).normal(size=(9, 200)) / 100
    feature_map = qkern.ZZFeatureMap(entanglement="linear")
    kernel = FidelityKernel(feature_map, backend=Simulator(device="cuda"))
    assert kernel.plan(X).method == "mps"
    assert "CPU only" in kernel.plan(X).reason
    assert_close(kernel(X), FidelityKernel(feature_map)(X))
    with pytest.warns(UnderflowWarning):
        assert np.count_nonzero(kernel(np.tile(100 * X[:3], 8))) == 3


def test_a_method_without_a_kernel_says_so():
    kernel = ProjectedKernel(MAPS[3], backend=Simulator(device="cuda"))
    assert "CPU only" in kernel.plan(np.ones((2, 100))).reason


def test_states_that_exceed_the_gpu_are_tiled(monkeypatch):
    monkeypatch.setattr(runtime, "usable_bytes", lambda: 20_000)
    empty, upload, sizes = runtime.cupy().empty, runtime.upload, []
    monkeypatch.setattr(
        runtime.cupy(), "empty", lambda *a: sizes.append((b := empty(*a)).nbytes) or b
    )
    monkeypatch.setattr(runtime, "upload", lambda *a: sizes.append((b := upload(*a)).nbytes) or b)
    kernel = FidelityKernel(MAPS[3], backend=Simulator("statevector", device="cuda"))
    assert_close(kernel(ROWS), reference.fidelities(MAPS[3](ROWS)))
    assert max(sizes) < 20_000 / 3


@pytest.mark.parametrize("free", [8e9, 25_000])
@pytest.mark.parametrize("feature_map", MAPS[:2])
def test_strips_and_panels_make_the_whole_matrix(monkeypatch, feature_map, free):
    monkeypatch.setattr(runtime, "_STRIP_ROWS", 8)
    monkeypatch.setattr(runtime, "_COPY_BYTES", 500)
    monkeypatch.setattr(runtime, "usable_bytes", lambda: free)
    circuit = feature_map(ROWS[:, :3])
    engine, expected = CudaStatevectorEngine(circuit), reference.fidelities(circuit)
    states, K, crossed = engine.prepare(circuit), np.empty((21, 21)), np.empty((21, 17))
    engine.fidelities(states, states, K)
    engine.fidelities(states, engine.prepare(circuit[4:]), crossed)
    assert np.array_equal(K, K.T)
    assert_close(K, expected)
    assert_close(crossed, expected[:, 4:])


def test_a_state_that_exceeds_the_gpu_is_refused():
    with pytest.raises(TooLargeError, match=r"45 qubits takes 563 TB.*the GPU has"):
        FidelityKernel(backend=Simulator("statevector", device="cuda"))(np.ones((2, 45)))


@pytest.mark.parametrize("laplace_share", [0, 0.3, 1])
def test_gaussians(laplace_share):
    rng = np.random.default_rng(5)
    X, Y = 1e6 + rng.normal(size=(19, 37)), 1e6 + rng.normal(size=(35, 37))
    for right in (X, Y):
        ours, theirs = np.empty((2, len(X), len(right)))
        gaussians(X, right, 6, ours, laplace_share)
        cpu_gaussian.gaussians(X, right, 6, theirs, laplace_share)
        assert_close(ours, theirs)


def test_projected_kernel():
    kernel = ProjectedKernel(backend=Simulator("statevector", device="cuda"))
    assert_close(kernel(ROWS[:5]), ProjectedKernel()(ROWS[:5]))


@pytest.mark.parametrize("n_columns", [2, 5])
def test_variational_training_takes_the_same_steps(n_columns):
    X, y = ROWS[:10, :n_columns], np.arange(10) % 2
    settings = {"depth": 1, "optimizer": "adam", "max_iter": 3, "n_restarts": 1, "random_state": 0}
    ours, theirs = (
        qkern.VariationalClassifier(MAPS[0], backend=Simulator(device=device), **settings).fit(X, y)
        for device in ("cuda", "cpu")
    )
    assert_close(ours.loss_curve_, theirs.loss_curve_, 1e-10)
    assert_close(ours.decision_function(X), theirs.decision_function(X), 1e-7)


@pytest.mark.parametrize("kind", [qkern.FidelityKernel, ProjectedKernel])
def test_kernel_training_takes_the_same_steps(kind):
    X, y = ROWS[:6, :3], np.arange(6) % 2
    kernels = [kind(backend=Simulator("statevector", device=name)) for name in ("cuda", "cpu")]
    ours, theirs = (qkern.TrainedKernel(kernel, max_iter=2).fit(X, y) for kernel in kernels)
    assert "on the GPU" in ours.plan_fit(X).reason
    assert_close(ours.loss_curve_, theirs.loss_curve_, 1e-7)


def test_a_job_can_go_to_another_process():
    for method in ("statevector", "mps"):
        job = Simulator(method, device="cuda").overlaps(MAPS[3].checked_encode, ROWS[:3])
        out = pickle.loads(pickle.dumps(job)).run()
        assert_close(out, reference.fidelities(MAPS[3](ROWS[:3])))


def on_gpu(kernel):
    return "runs on the GPU" in kernel.plan(WIDE_ROWS).reason


@pytest.mark.usefixtures("free_start")
class TestAuto:
    def test_the_gpu_gives_the_values_of_the_cpu(self):
        on_cpu = FidelityKernel(backend=Simulator(precision="single", device="cpu"))
        assert on_gpu(SINGLE)
        assert not on_gpu(on_cpu)
        assert_close(SINGLE(WIDE_ROWS), on_cpu(WIDE_ROWS), 1e-4)

    @pytest.mark.parametrize(("slowdown", "expected"), [(2, True), (64, False)])
    def test_slow_double_precision_is_avoided(self, monkeypatch, slowdown, expected):
        device = SimpleNamespace(attributes={"SingleToDoublePrecisionPerfRatio": slowdown})
        monkeypatch.setattr(runtime.cupy().cuda, "Device", lambda: device)
        assert on_gpu(FidelityKernel()) == expected

    def test_gradients_stay_on_the_cpu(self):
        assert SINGLE.backend.adjoint_engine(MAPS[0](WIDE_ROWS), 2, n_pairs=3).device == "cpu"

    def test_a_full_gpu_is_left_alone(self, monkeypatch):
        monkeypatch.setattr(runtime, "usable_bytes", lambda: 10**8)
        assert not on_gpu(SINGLE)

    @pytest.mark.filterwarnings("error")
    def test_a_missing_compiler_means_the_cpu(self, monkeypatch):
        def fail(dtype):
            warnings.warn("CUDA path could not be detected", stacklevel=1)
            raise OSError("libnvrtc.so: cannot open shared object file")

        monkeypatch.setattr(runtime, "_module", fail)
        assert not on_gpu(SINGLE)

    def test_workers_stay_on_the_cpu(self, monkeypatch):
        assert on_gpu(SINGLE)
        with qkern.config_context(client=object()):
            assert not on_gpu(SINGLE)
        monkeypatch.setattr(multiprocessing, "parent_process", object)
        assert not on_gpu(SINGLE)

    @pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
    @pytest.mark.filterwarnings("ignore:.*fork")
    def test_a_forked_child_uses_the_cpu(self):
        assert on_gpu(SINGLE)
        K = SINGLE(WIDE_ROWS)
        if not (child := os.fork()):
            try:
                os._exit(int(on_gpu(SINGLE) or not np.allclose(SINGLE(WIDE_ROWS), K, atol=1e-4)))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


def test_a_layer_with_no_one_qubit_gate_multiplies_no_factors(monkeypatch):
    start = gates("h", range(3))
    phases = rotations("ZZ", [(0, 1), (1, 2)], [0.3, 0.7])
    initial = CudaStatevectorEngine(start).prepare(start)
    launched = []
    launch = runtime.launch

    def record_and_launch(name, *arguments):
        launched.append(name)
        launch(name, *arguments)

    monkeypatch.setattr(runtime, "launch", record_and_launch)
    engine = CudaStatevectorEngine(phases)
    states = engine.prepare(phases, initial)
    assert launched == ["apply_phases"]
    assert_close(engine.to_complex(states), reference.states(start.then(phases)))
