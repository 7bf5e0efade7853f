import tracemalloc

import numpy as np
import pytest

import qkern
from qkern import FidelityKernel, ProjectedKernel, Simulator
from qkern._utils.memory import TooLargeError
from qkern.backends.simulator.engines import ENGINES, choose_engine
from qkern.simulation.engine import OverlapEngine, Workload
from qkern.simulation.mps.chains import LadderEngine, NetworkEngine, ProductEngine
from qkern.simulation.mps.compressed import CompressedBlochEngine, CompressedEngine
from qkern.simulation.mps.cones import ConeEngine
from qkern.simulation.statevector.engine import StatevectorEngine

LINEAR = qkern.ZZFeatureMap(entanglement="linear")
WEAK = qkern.HamiltonianFeatureMap(distance=7, bandwidth=0.02)


def sample(feature_map, n_columns):
    return feature_map(np.random.default_rng(0).uniform(0, 2, (1, n_columns)))


@pytest.mark.parametrize(
    ("feature_map", "n_columns", "for_pairs", "kind", "reason"),
    [
        (qkern.ZZFeatureMap(), 10, True, StatevectorEngine, "a state takes 16.4 kB"),
        (qkern.ZZFeatureMap(), 10, False, StatevectorEngine, "a state takes"),
        (LINEAR, 4, True, StatevectorEngine, "a state takes"),
        (LINEAR, 14, True, NetworkEngine, "bond dimension within 4"),
        (LINEAR, 14, False, ConeEngine, "more than 5 qubits"),
        (qkern.IQPFeatureMap(entanglement="linear"), 8, True, LadderEngine, "within 2"),
        (qkern.AngleFeatureMap(), 8, True, ProductEngine, "within 1"),
        (WEAK, 24, True, CompressedEngine, "exact compression"),
        (WEAK, 40, False, CompressedBlochEngine, "exact compression"),
        (qkern.ZZFeatureMap(), 20, True, StatevectorEngine, "a state takes"),
    ],
)
def test_auto_takes_the_cheaper_method(feature_map, n_columns, for_pairs, kind, reason):
    circuit = sample(feature_map, n_columns)
    engine = choose_engine(Workload(circuit, 1000, 500_000 * for_pairs))
    assert type(engine) is kind
    assert reason in engine.reason


@pytest.mark.parametrize("method", ["statevector", "mps"])
@pytest.mark.parametrize(("feature_map", "n_columns"), [(LINEAR, 16), (qkern.ZZFeatureMap(), 7)])
def test_a_method_that_is_asked_for_is_used(feature_map, n_columns, method):
    simulator = Simulator(method, precision="single")
    engine = FidelityKernel(feature_map, backend=simulator).job(np.ones((100, n_columns))).engine
    assert (engine.method, engine.dtype) == (method, np.float32)


@pytest.mark.parametrize("kernel_class", [FidelityKernel, ProjectedKernel])
@pytest.mark.parametrize(
    ("feature_map", "n_columns", "size"),
    [(qkern.ZZFeatureMap(), 50, "18 PB"), (LINEAR, 4096, r"1\.7e\+1234 bytes")],
)
def test_too_wide_a_statevector_is_refused_before_allocating(
    kernel_class, feature_map, n_columns, size
):
    kernel = kernel_class(feature_map, backend=Simulator("statevector"))
    tracemalloc.start()
    with pytest.raises(TooLargeError, match=rf'{n_columns} qubits takes {size}.*"mps".*budget'):
        kernel(np.ones((3, n_columns)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e7


def test_the_statevector_engine_follows_the_budget():
    circuit = sample(LINEAR, 24)
    assert choose_engine(Workload(circuit, 2, 3, method="statevector")).n_qubits == 24
    with qkern.config_context(memory_budget=1e8), pytest.raises(TooLargeError, match="100 MB"):
        choose_engine(Workload(circuit, 2, 3, method="statevector"))


def test_a_new_engine_needs_only_its_place_in_the_list(monkeypatch):
    class OneQubit(OverlapEngine):
        method = option = "closed form"
        reason, row_bytes = "there is one Y rotation", 8

        @classmethod
        def offer(cls, workload, to_beat):
            axes = [operation.paulis for operation in workload.sample.operations]
            return cls() if workload.n_pairs and axes == ["Y"] else None

        def seconds(self, n_states, n_pairs):
            return 0.0

        def prepare(self, circuit):
            return circuit.angles

        def fidelities(self, left, right, out):
            out[:] = np.cos((left - right.T) / 2) ** 2

    X, kernel = np.linspace(0, 6, 9)[:, None], FidelityKernel(qkern.AngleFeatureMap())
    expected = kernel(X)
    monkeypatch.setattr("qkern.backends.simulator.engines.ENGINES", [OneQubit, *ENGINES])
    assert kernel.plan(X).method == "closed form"
    assert kernel.plan(np.hstack([X, X])).method != "closed form"
    np.testing.assert_allclose(kernel(X), expected, atol=1e-14)
