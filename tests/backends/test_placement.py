import pickle
import sys
from functools import cache
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Measure, Parameter
from qiskit.circuit.library import IGate
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import InstructionProperties, PassManager, Target
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDelay
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, thermal_relaxation_error
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_ibm_runtime import fake_provider
from reference import rows_of
from sklearn.base import clone

from qkern import (
    AmplitudeFeatureMap,
    FidelityKernel,
    Noise,
    ProjectedKernel,
    QiskitBackend,
    QuantumSVC,
    Simulator,
    TooLargeError,
    ZZFeatureMap,
    load,
    save,
)
from qkern.backends.device.compiler import Toolchain, choose_layout, compile_circuit
from qkern.backends.requests import Request, overlap
from qkern.backends.scores import Readout
from qkern.backends.simulator import placement
from qkern.circuits.circuit import barrier, gates
from qkern.circuits.gates import on_each_qubit
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.paulis import on_every_qubit
from qkern.circuits.routing import coupled_pairs

X = np.random.default_rng(0).uniform(0, 2, (3, 120))
CHAIN, FULL = ZZFeatureMap(reps=1, entanglement="linear"), ZZFeatureMap(reps=1)
PERFECT = {"one_qubit": 0.0, "two_qubit": 0.0, "readout": 0.0, "t1": None, "t2": None}


@cache
def fake(name):
    return getattr(fake_provider, f"Fake{name}")()


@cache
def noise_of(name):
    return Noise.from_backend(fake(name))


@cache
def aers_error(name, gate, qubits, wait):
    """That of the whole device takes seconds to build, so this asks for one step's."""
    target = fake(name).target
    if gate == "delay":
        life = target.qubit_properties[qubits[0]]
        return thermal_relaxation_error(life.t1, min(life.t2, 2 * life.t1), wait * target.dt)
    one = Target(num_qubits=target.num_qubits, qubit_properties=target.qubit_properties)
    one.add_instruction(target.operation_from_name(gate), {qubits: target[gate][qubits]})
    return next((error for *_, error in basic_device_gate_errors(target=one)), None)


def on_aer(name, circuit, measured, layout=None, scale=1):
    """The chance of each outcome of what the device would get, with its idle qubits relaxing."""
    target = fake(name).target
    layout = layout or choose_layout(circuit, target)
    compiled = compile_circuit(circuit, measured, scale, Toolchain(target, reorders=True), layout)
    bound = compiled.circuit.assign_parameters(circuit.angles[0, compiled.columns])
    bound.remove_final_measurements()
    timed = PassManager([ALAPScheduleAnalysis(target=target), PadDelay(target=target)]).run(bound)
    small, errors = QuantumCircuit(len(compiled.qubits)), {}
    for step in timed.data:
        qubits = tuple(timed.find_bit(qubit).index for qubit in step.qubits)
        if step.name == "barrier" or qubits[0] not in compiled.qubits:
            continue
        places = [compiled.qubits.index(qubit) for qubit in qubits]
        wait = step.params[0] if step.name == "delay" else 0
        operation = IGate(label=f"wait {wait}") if wait else step.operation
        small.append(operation, places)
        if error := aers_error(name, step.name, qubits, wait):
            errors[operation.label or operation.name, tuple(places)] = error
    model = NoiseModel()
    for (label, places), error in errors.items():
        model.add_quantum_error(error, label, places)
    small.save_probabilities([compiled.qubits.index(qubit) for qubit in compiled.measured])
    result = AerSimulator(method="density_matrix", noise_model=model).run(small).result()
    chances = result.data()["probabilities"]
    reads = {
        qubit: error.probabilities for (qubit,), error in basic_device_readout_errors(target=target)
    }
    return on_each_qubit(np.array([reads[qubit].T for qubit in compiled.measured]), chances)


@pytest.mark.parametrize(
    ("name", "feature_map", "n_columns", "layout"),
    [
        ("Fez", CHAIN, 4, None),
        ("Fez", FULL, 3, None),
        ("Fez", CHAIN, 3, [3, 23, 1]),  # swaps through qubits that are not measured
        ("Sherbrooke", FULL, 3, None),  # ECR gates, each in one direction
        ("ManilaV2", AmplitudeFeatureMap(), 4, [4, 2]),
    ],
)
def test_values_are_aers_on_the_devices_circuits(name, feature_map, n_columns, layout):
    rows, backend = X[:, :n_columns], Simulator(noise=noise_of(name).but(qubits=layout))
    circuit = expand_preparations(feature_map(rows))
    everything = range(circuit.n_qubits)
    expected = on_aer(name, overlap(circuit[0], circuit[1]), everything, layout)[0]
    entry = FidelityKernel(feature_map, backend=backend)(rows[:1], rows[1:])[0, 0]
    assert entry == pytest.approx(expected, abs=1e-7)
    readout = Readout((circuit.n_qubits - 1, 0), np.array([0.0, 1, -2, 4]))
    expected = on_aer(name, circuit[2], readout.qubits, layout) @ readout.values
    means = backend.expectations(*rows_of(circuit), readout).run().mean
    assert means[2] == pytest.approx(expected, abs=1e-7)


def test_folding_comes_after_routing():
    circuit, layout = FULL(X[:, :3]), [3, 23, 1]
    backend = Simulator(noise=noise_of("Fez").but(qubits=layout), zne_scales=(1, 3))
    once, thrice = (
        on_aer("Fez", overlap(circuit[0], circuit[0]), range(3), layout, scale)[0]
        for scale in (1, 3)
    )
    kernel = FidelityKernel(FULL, backend=backend.but(mitigation="zne"))
    assert kernel(X[:1, :3])[0, 0] == pytest.approx((3 * once - thrice) / 2, abs=0.003)
    assert once - thrice > 0.1


def test_the_fake_device_agrees():
    backends = (
        QiskitBackend(fake("ManilaV2"), shots=50_000, random_state=0),
        Simulator(noise=noise_of("ManilaV2")),
    )
    measured, simulated = (
        b.pauli_means(CHAIN.checked_encode, X[:1, :2], on_every_qubit(2)).run().mean
        for b in backends
    )
    np.testing.assert_allclose(measured, simulated, atol=0.02)


@pytest.mark.parametrize("kind", [FidelityKernel, ProjectedKernel])
@pytest.mark.parametrize("feature_map", [CHAIN, FULL])
def test_the_plan_is_the_devices(kind, feature_map):
    backends = QiskitBackend(fake("Fez"), mitigation="readout"), Simulator(noise=noise_of("Fez"))
    plans = [kind(feature_map, backend=backend).plan(X[:, :5]) for backend in backends]
    device, simulated = ((p.layout, p.qubits, p.depth, p.two_qubit_gates) for p in plans)
    assert device == simulated
    assert f"layout           {', '.join(map(str, plans[0].layout))}" in str(plans[1])


def own_gates():
    """A device whose gates Qiskit does not know."""
    target = Target(num_qubits=4)
    singles = {(q,): InstructionProperties(1e-5, 1e-4) for q in range(4)}
    target.add_instruction(Gate("gpi2", 1, [Parameter("a")]), singles)
    target.add_instruction(Measure(), singles)
    pairs = {pair: InstructionProperties(1e-4, 0.01) for pair in pairwise(range(4))}
    target.add_instruction(Gate("ms", 2, []), pairs)
    return SimpleNamespace(target=target)


@cache
def devices():
    line = [[0, 1], [1, 2], [2, 3]]
    bases = [["u1", "u2", "u3", "cx"], ["r", "rz", "rxx"], ["u", "cz"], ["rx", "rz", "iswap"]]
    others = [GenericBackendV2(4, basis, coupling_map=line, seed=0) for basis in bases]
    return [Noise.typical(), *map(Noise.from_backend, [*others, own_gates(), AerSimulator()])]


@pytest.mark.parametrize("which", range(7))
@settings(max_examples=5)
@given(reference.circuits(max_qubits=4, max_operations=12))
def test_routing_keeps_any_circuit(which, circuit):
    backend = Simulator(noise=devices()[which].but(**PERFECT))
    out = backend.overlaps(*rows_of(circuit)).run()
    np.testing.assert_allclose(out, reference.fidelities(circuit), atol=1e-9)
    means = backend.pauli_means(*rows_of(circuit), on_every_qubit(circuit.n_qubits)).run().mean
    np.testing.assert_allclose(means.ravel(), reference.bloch_vectors(circuit).ravel(), atol=1e-9)


def test_an_idle_qubit_relaxes_and_folding_repeats_its_wait():
    circuit = gates("x", [0]).then(
        barrier(2), gates("h", [1]), *[gates("t", [1]), gates("h", [1])] * 9
    )
    noise = Noise(t1=100, one_qubit_time=1, virtual_z=True, device="line")
    backend = Simulator(noise=noise, zne_scales=(1, 3))
    plain, folded = (
        backend.but(mitigation=names).expectations(*rows_of(circuit), Readout((0,))).run().mean[0]
        for names in ((), "zne")
    )
    assert plain == pytest.approx(1 - 2 * np.exp(-11 / 100))
    left = np.exp(-1 / 100)
    excited = (1 - (1 - left) * left) * left  # X, X, X
    assert folded == pytest.approx((3 * plain - (1 - 2 * excited * left**30)) / 2)


def test_all_mitigations_work_through_spare_qubits():
    exact = FidelityKernel(FULL)(X[:, :3])
    backend = Simulator(noise=noise_of("Fez").but(qubits=[3, 23, 1]))
    raw, mitigated = (
        np.abs(FidelityKernel(FULL, backend=backend.but(mitigation=names))(X[:, :3]) - exact).max()
        for names in ((), ("readout", "zne", "depolarizing"))
    )
    assert mitigated < raw / 4


@pytest.mark.parametrize("kind", [FidelityKernel, ProjectedKernel])
def test_both_methods_agree_after_swaps(kind):
    backend = Simulator(noise=noise_of("Fez").but(qubits=[3, 23, 1]))
    both = [kind(FULL, backend=backend.but(method=name))(X[:, :3]) for name in ("density", "mps")]
    np.testing.assert_allclose(*both, atol=1e-10)


def test_what_is_too_deep_is_refused_before_routing(monkeypatch):
    monkeypatch.delattr(placement, "_route")
    with pytest.raises(TooLargeError, match="too deep"):
        ProjectedKernel(FULL, backend=Simulator(noise=Noise.typical())).plan(X[:, :40])


@pytest.mark.parametrize("length", [100, 120])
def test_long_chains_avoid_bad_qubits(length):
    target = fake("Fez").target
    layout = choose_layout(CHAIN(X[:1, :length]), target)
    is_good = length <= noise_of("Fez").longest_chain()
    assert len(set(layout)) == length
    assert max(target["cz"][pair].error for pair in pairwise(layout)) < (0.039 if is_good else 0.5)
    assert max(target["measure"][qubit,].error for qubit in layout) < (0.076 if is_good else 0.5)


def test_the_longest_chain():
    assert noise_of("Fez").longest_chain() == 107  # as a search of all 23 million paths finds
    assert noise_of("ManilaV2").longest_chain() == 5
    assert noise_of("ManilaV2").but(qubits=[2, 1, 0, 3]).longest_chain() == 3
    assert Noise.typical().longest_chain() is Noise(0.01).longest_chain() is None


@pytest.mark.parametrize("typical", [False, True])
def test_a_chain_stays_a_chain_and_is_compiled_once(typical, monkeypatch):
    monkeypatch.setattr(placement, "NoisyJob", lambda settings, noise, requests: requests)
    backend = Simulator(noise=Noise.typical() if typical else noise_of("Fez"))
    request = Request(CHAIN.checked_encode, X[:, :30], tuple(range(30)), mirrored=True)
    [placed] = backend.sampling_job([request]).job
    pairs = coupled_pairs(placed.circuit(slice(1)).operations)
    assert {frozenset(pair) for pair in pairs} == set(map(frozenset, pairwise(range(30))))
    assert placed.qubits == request.qubits
    misses = placement._route.cache_info().misses
    clone(backend).sampling_job([request._replace(X=X[1:, 30:60])])
    assert placement._route.cache_info().misses == misses


def test_typical_noise_is_like_a_median_device():
    fez, typical = noise_of("Fez"), Noise.typical()
    coupled = fez.two_qubit_time * (1 - np.eye(156)) > 0
    for name in ("one_qubit", "two_qubit", "t1", "t2", "one_qubit_time", "two_qubit_time"):
        values = getattr(fez, name)[coupled if name.startswith("two") else ...]
        assert getattr(typical, name) == pytest.approx(np.median(values), rel=0.15)
    even = typical.but(device=fez.device)
    ours, qiskits = (
        FidelityKernel(CHAIN, backend=Simulator(noise=noise))(X[:, :5]) for noise in (typical, even)
    )
    np.testing.assert_allclose(ours, qiskits, atol=0.005)


def test_typical_noise_needs_no_qiskit(monkeypatch):
    for module in ("qiskit", "qkern.backends.device.offline_transpile"):
        monkeypatch.setitem(sys.modules, module, None)
    rows, feature_map = X[:, :4], ZZFeatureMap(reps=3)
    plan = FidelityKernel(feature_map, backend=Simulator(noise=Noise.typical())).plan(rows)
    assert (
        plan.two_qubit_gates
        > FidelityKernel(feature_map, backend=Simulator(shots=1)).plan(rows).two_qubit_gates
    )
    with pytest.raises(ImportError, match="'qiskit' extra"):
        FidelityKernel(feature_map, backend=Simulator(noise=noise_of("ManilaV2")))(rows)


def test_a_model_keeps_its_device(tmp_path):
    rows = np.random.default_rng(0).uniform(0, 2, (8, 3))
    backend = Simulator(
        noise=Noise.from_backend(fake("ManilaV2"), range(2, 5)), shots=99, random_state=0
    )
    model = QuantumSVC(FidelityKernel(FULL, backend=backend), C=1.0).fit(rows, [0, 1] * 4)
    save(model, tmp_path / "model.qkern")
    for copy in (load(tmp_path / "model.qkern"), clone(model).fit(rows, [0, 1] * 4)):
        np.testing.assert_allclose(copy.decision_function(rows), model.decision_function(rows))
    assert b"qiskit" not in pickle.dumps(backend.overlaps(FULL.checked_encode, rows))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "take 6 qubits, and this Noise's device has 5"),
        ({"qubits": [0, 1]}, "take 6 qubits, and this Noise's `qubits` has 2"),
        ({"qubits": [0, 0, 7]}, "different numbers from 0 to 4"),
        ({"device": "fez"}, "use Noise.from_backend"),
        ({"device": None, "qubits": [0]}, "use Noise.from_backend"),
    ],
)
def test_bad_settings_name_the_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        FidelityKernel(backend=Simulator(noise=noise_of("ManilaV2").but(**changes)))(X[:, :6])
