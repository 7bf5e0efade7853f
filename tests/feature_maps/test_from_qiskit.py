import sys
import warnings

import numpy as np
import pytest
import reference
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    Gate,
    InverseModifier,
    Parameter,
    ParameterVector,
    PowerModifier,
    library,
)
from qiskit.quantum_info import (
    Pauli,
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_statevector,
    random_unitary,
)
from qiskit.transpiler import CouplingMap
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import qkern
from qkern import FidelityKernel, ProjectedKernel, QiskitFeatureMap, TrainedKernel, diagnostics
from qkern.circuits.importing.qiskit import from_qiskit
from qkern.kernels.training.objective import KernelObjective

x, w = ParameterVector("x", 2), ParameterVector("w", 3)
X = np.random.default_rng(0).uniform(0.1, 0.9, (24, 2))
y = X[:, 0] > X[:, 1]
STANDARD = [g for g in library.get_standard_gate_name_mapping().values() if isinstance(g, Gate)]


def assert_same_states(circuit, like=None, high=2 * np.pi):
    like = circuit if like is None else like
    rows = np.random.default_rng(0).uniform(0.1, high, (2, like.num_parameters))
    theirs = np.array([Statevector(like.assign_parameters(row)).data for row in rows])
    ours = reference.states(QiskitFeatureMap(circuit)(rows))
    phases = np.sum(ours.conj() * theirs, axis=1, keepdims=True)
    np.testing.assert_allclose(ours * phases / np.abs(phases), theirs, rtol=0, atol=1e-10)


def around(operation, n_qubits=None):
    """The operation on a state that depends on both columns."""
    circuit = QuantumCircuit(n_qubits or operation.num_qubits)
    for qubit in range(circuit.num_qubits):
        circuit.u(x[0] + qubit, x[1], 0.3, qubit)
    circuit.append(operation, range(operation.num_qubits))
    return circuit


def random_gate(rng, most, depth):
    if depth and rng.random() < 0.5:
        inner = random_circuit(rng, rng.integers(1, most + 1), 3, depth - 1)
        inner.name = str(rng.choice(["rzz", "h", "cx", "ry", "unitary", "block"]))
        gate = inner.to_gate()
    elif rng.random() < 0.1:
        gate = library.UnitaryGate(random_unitary(2 ** rng.integers(1, min(most, 2) + 1), rng))
    else:
        examples = [gate for gate in STANDARD if gate.num_qubits <= most]
        example = examples[rng.integers(len(examples))]
        angles = [x[0], x[0] * x[1], 2 - x[1].sin(), 0.7]
        gate = example.base_class(*(angles[rng.integers(4)] for _ in example.params))
    if gate.num_qubits < most and rng.random() < 0.3:
        return gate.control(1, ctrl_state=int(rng.integers(2)), annotated=False)
    return gate


def random_circuit(rng, n_qubits, length, depth):
    circuit = QuantumCircuit(n_qubits, global_phase=x[1] if rng.random() < 0.5 else 0.4)
    for _ in range(length):
        gate = random_gate(rng, n_qubits, depth)
        circuit.append(gate, rng.permutation(n_qubits)[: gate.num_qubits].tolist())
    return circuit


@pytest.mark.parametrize("seed", range(8))
def test_random_nested_controlled_and_renamed_gates(seed):
    rng = np.random.default_rng(seed)
    circuit = around(library.IGate(), 4).compose(random_circuit(rng, 4, 3, 1))
    modifiers = [InverseModifier(), ControlModifier(2, int(rng.integers(4))), PowerModifier(2)]
    inner = random_circuit(rng, 2, 2, 1).to_gate()
    circuit.append(AnnotatedOperation(inner, modifiers[: 2 + seed % 2]), [3, 0, 2, 1])
    assert_same_states(circuit)


def test_every_standard_gate_keeps_its_phase_under_a_control():
    circuit = around(library.IGate(), 5)
    for example in STANDARD:
        gate = example.base_class(*[x[0], x[1], 0.4, 1.1][: len(example.params)])
        circuit.append(AnnotatedOperation(gate, ControlModifier(1)), range(gate.num_qubits + 1))
    assert_same_states(circuit)


class OnlyMatrix(Gate):
    def __init__(self, matrix, name="h"):
        super().__init__(name, len(matrix).bit_length() - 1, [])
        self.matrix = matrix

    def __array__(self, dtype=None, copy=None):
        return self.matrix


def impostor(name, n_qubits):
    inner = QuantumCircuit(n_qubits, name=name)
    inner.ry(x[0] if name == "rzz" else 0.3, 0)
    return inner.to_gate()


NONCOMMUTING = SparsePauliOp(["XX", "IZ"])
OPERATIONS = {
    "own rzz": impostor("rzz", 2),
    "own h": impostor("h", 1),
    "matrix": OnlyMatrix(random_unitary(8, 0).data),
    "nearly a product": library.UnitaryGate(library.RXXGate(1e-6).to_matrix()),
    "annotated": library.RYGate(x[0]).control(2, annotated=True),
    "root": library.SwapGate().power(0.3, annotated=True),
    "open controls": library.MCXGate(4, ctrl_state=5),
    "evolution": library.PauliEvolutionGate(NONCOMMUTING, x[0]),
    "fixed evolution": library.PauliEvolutionGate(SparsePauliOp(["XIY", "IIZ"], [1, 0.3]), 0.8),
    "commuting": library.PauliEvolutionGate(SparsePauliOp(["XXI", "YYZ", "III"]), x[0] * x[1]),
    "controlled evolution": library.PauliEvolutionGate(NONCOMMUTING, x[1]).control(1),
    "hamiltonian": library.HamiltonianGate(NONCOMMUTING.to_matrix(), x[1]),
    "permutation": library.PermutationGate([2, 0, 1]),
    "clifford": random_clifford(3, 0),
    "diagonal": library.DiagonalGate(np.exp(1j * np.arange(4) ** 2)),
    "fourier": library.QFTGate(3),
    "preparation": library.StatePreparation(random_statevector(4, 0)),
}


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_means_what_it_does_to_a_statevector(name):
    assert_same_states(around(OPERATIONS[name]))


def test_gates_that_differ_only_in_their_matrices_are_told_apart():
    for seed in range(2):
        assert_same_states(around(OnlyMatrix(random_unitary(2, seed).data)))


def test_circuits_from_qiskits_library():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        blueprint = getattr(library, "ZZFeatureMap", library.zz_feature_map)(3)
    assert_same_states(blueprint)
    assert_same_states(library.efficient_su2(3, reps=2))
    assert_same_states(library.zz_feature_map(11, reps=1, entanglement="linear"))  # x[10] is last


def test_a_circuit_of_expressions_and_compound_gates():
    z, inner = Parameter("a z"), QuantumCircuit(2)
    inner.h(0)
    inner.cry(x[0] * z - 1, 0, 1)
    circuit = QuantumCircuit(4, global_phase=z)
    circuit.append(inner.to_gate(), [2, 0])
    circuit.u(x[1].sin() / z, (x[0] ** 2).exp(), z.arccos(), 1)
    circuit.barrier()
    circuit.rzx(abs(x[0] - 0.5) + x[1].log(), 1, 2)
    circuit.ccx(0, 1, 2)
    circuit.swap(0, 3)
    circuit.cp(2 ** x[0].tan(), 3, 1)
    circuit.rxx(0.3, 0, 1)
    circuit.rx(x[0] - x[0] + x[1], 0)
    circuit.ry(z - z + 0.4, 2)
    circuit.ryy(z.arctan(), 1, 2)
    assert_same_states(circuit, high=1)


def test_a_saved_circuit_gives_its_formulas_back():
    circuit = around(library.CRXGate((x[0] - 0.5).sign() / x[1] ** 2 + x[1].arccos()))
    assert_same_states(QiskitFeatureMap(circuit).portable().to_qiskit(), circuit, high=1)


def test_a_circuit_changed_in_place_is_read_again():
    circuit = library.z_feature_map(2)
    kernel = FidelityKernel(circuit)
    before = kernel(X)
    circuit.rxx(circuit.parameters[0], 0, 1)
    assert np.abs(kernel(X) - before).max() > 0.01
    assert_same_states(circuit)


def test_first_resets_loops_and_final_measurements():
    state = random_statevector(4, 1)
    circuit, plain = QuantumCircuit(2), QuantumCircuit(2)
    circuit.reset([0, 1])
    circuit.initialize(state)
    plain.prepare_state(state)
    with circuit.for_loop(range(1, 3)) as count:
        circuit.cry(count * x[0] + x[1], 1, 0)
    for count in range(1, 3):
        plain.cry(count * x[0] + x[1], 1, 0)
    circuit.delay(100)
    circuit.measure_all()
    assert_same_states(circuit, plain)
    with pytest.raises(ValueError, match="resets or initializes"):
        from_qiskit(circuit)  # as an ansatz, which does not start from |0…0>


def test_circuits_that_are_no_feature_map_are_refused():
    def refuse(match, change):
        circuit = around(library.IGate(), 2).compose(QuantumCircuit(2, 1))
        change(circuit)
        with pytest.raises(ValueError, match=match):
            QiskitFeatureMap(circuit)(X)

    refuse("has 3 parameters", lambda c: c.rx(w[0], 0))
    refuse("after a 'measure'", lambda c: (c.measure(0, 0), c.h(0)))
    refuse("resets or initializes qubit 1", lambda c: c.reset(1))
    refuse("resets or initializes qubit 0", lambda c: c.initialize([0, 1], 0))
    refuse("classical bits", lambda c: c.if_test((0, 1), QuantumCircuit(1, 1), [0], [0]))
    refuse("no definition", lambda c: c.append(Gate("rx", 1, [x[0]]), [0]))
    refuse("not unitary", lambda c: c.append(OnlyMatrix(np.ones((2, 2))), [0]))
    root = library.RXGate(x[0]).power(0.5, annotated=True)
    refuse("not whole", lambda c: c.append(AnnotatedOperation(root, PowerModifier(0.5)), [0]))
    with pytest.raises(TypeError, match="QuantumCircuit"):
        QiskitFeatureMap("h q[0];")(X)
    with pytest.raises(qkern.TooLargeError, match="fewer controls"):
        from_qiskit(around(library.RYGate(x[0]).control(30, annotated=True)))


def test_amplitudes_as_parameters_point_to_the_amplitude_map():
    class ParameterizedInitialize(Gate):  # what `raw_feature_vector` holds
        pass

    with pytest.raises(ValueError, match="AmplitudeFeatureMap"):
        QiskitFeatureMap(around(ParameterizedInitialize("amplitudes", 1, [*x])))(X)


def test_a_wide_evolution_is_refused_with_the_way_to_its_trotter_circuit():
    circuit = around(library.PauliEvolutionGate(SparsePauliOp(["X" * 7, "IIIIIIZ"]), x[0]))
    with pytest.raises(ValueError, match=r"circuit.decompose\('PauliEvolution'\)"):
        QiskitFeatureMap(circuit)(X)
    assert_same_states(circuit.decompose("PauliEvolution"))


class Mistaken(Gate):
    def __init__(self, angle):
        super().__init__("mistaken", 1, [angle])

    def _define(self):
        self.definition = library.RXGate(*self.params).definition

    def __array__(self, dtype=None, copy=None):
        return library.RYGate(*self.params).to_matrix()


@pytest.mark.parametrize("n_qubits", [2, 40])
def test_a_definition_that_contradicts_its_matrix_is_an_error(n_qubits):
    inner = QuantumCircuit(n_qubits)
    inner.append(Mistaken(x[0]), [1])
    with pytest.raises(ValueError, match="differs from its own library's simulation"):
        from_qiskit(around(inner.to_gate()))


@pytest.mark.parametrize("places", [[90, 89, 88], [7, 5, 6]])
def test_a_transpiled_circuit_keeps_its_own_qubits_in_their_order(places):
    circuit = library.zz_feature_map(3, reps=2)  # its triangle needs swaps on a line
    options = {"basis_gates": ["rz", "sx", "x", "ecr"], "seed_transpiler": 0}
    line = CouplingMap.from_line(127)
    placed = transpile(circuit, coupling_map=line, initial_layout=places, **options)
    rows = np.random.default_rng(0).uniform(0, 3, (2, 3))
    states = [Statevector(circuit.assign_parameters(row)) for row in rows]
    means = [[s.expectation_value(Pauli(p), [q]) for q in range(3) for p in "XYZ"] for s in states]
    np.testing.assert_allclose(ProjectedKernel(placed).transform(rows), means, atol=1e-10)
    assert from_qiskit(placed).n_qubits == 127


def weighted():
    circuit = QuantumCircuit(2)
    circuit.ry(w[0] * x[0] + w[2], 0)
    circuit.ry(x[1], 1)
    circuit.crx(w[1] * w[0] * x[1].sin(), 0, 1)
    circuit.ry(x[0] * x[1], 0)
    return circuit


@pytest.mark.parametrize(
    ("trainable", "theta"),
    [
        (w, [0.1, 0.2, 0.3]),
        ("w", {w: [0.1, 0.2, 0.3]}),
        ([w[2], "w[0]", w[1]], [0.3, 0.1, 0.2]),
        ({*w}, {"w[1]": 0.2, w[0]: 0.1, w[2]: 0.3}),
    ],
)
def test_the_ways_to_name_trainable_parameters(trainable, theta):
    feature_map = clone(QiskitFeatureMap(weighted(), trainable=trainable, theta=theta))
    bound = weighted().assign_parameters({w: [0.1, 0.2, 0.3]})
    assert feature_map.parameter_values() == {"w[0]": 0.1, "w[1]": 0.2, "w[2]": 0.3}
    np.testing.assert_allclose(FidelityKernel(feature_map)(X), FidelityKernel(bound)(X), atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "match"),
    [
        ({"trainable": ["v"]}, "'v', which is not a parameter"),
        ({"trainable": [w, w[0]]}, "twice"),
        ({"trainable": w, "theta": [1, 2]}, "each of the 3"),
        ({"trainable": w, "theta": {w[0]: 1}}, r"see 'w\[1\]'"),
        ({"trainable": [w[0]]}, "4 parameters to fill.* List any that are not data"),
        ({"trainable": [w, x[0]]}, "1 parameters to fill.* Give only the columns that it takes"),
    ],
)
def test_wrong_trainable_parameters(settings, match):
    with pytest.raises(ValueError, match=match):
        QiskitFeatureMap(weighted(), **settings)(X)


def test_the_gradient_follows_products_of_weights_that_start_at_zero():
    kernel = FidelityKernel(QiskitFeatureMap(weighted(), trainable=w, theta=0.0))
    target = np.outer(2 * y - 1, 2 * y - 1)
    objective = KernelObjective(kernel, X, lambda K: ((K * target).sum(), target), 0.0, True)
    point, steps = np.array([0.9, -0.7, 0.4]), 1e-5 * np.eye(3)
    expected = (objective.losses(point + steps) - objective.losses(point - steps)) / 2e-5
    np.testing.assert_allclose(objective.loss_and_gradient(point)[1], expected, rtol=1e-5)


def test_trained_values_are_read_back_and_saved(tmp_path, monkeypatch):
    start = QiskitFeatureMap(weighted(), trainable=w, bandwidth=[2, 1])
    trained = TrainedKernel(FidelityKernel(start), train="theta", max_iter=5).fit(X, y)
    learned = trained.kernel_.feature_map
    assert trained.loss_curve_[-1] < trained.loss_curve_[0]
    assert start.theta == 1.0 not in learned.parameter_values().values()
    qkern.save(trained, tmp_path / "model")
    expected = trained(X)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "qiskit", None)
        patch.setattr("qkern.circuits.importing.qiskit.load_qiskit", None)
        loaded = qkern.load(tmp_path / "model")
        np.testing.assert_allclose(loaded(X), expected, atol=1e-12)
        np.testing.assert_allclose(clone(loaded).fit(X, y)(X), expected, atol=1e-7)
    for each in (learned, loaded.kernel_.feature_map):
        assert each.parameter_values() == learned.parameter_values()
        np.testing.assert_allclose(FidelityKernel(each.to_qiskit())(X), trained(X), atol=1e-12)


def test_a_bare_circuit_stands_for_its_map(tmp_path):
    circuit, same = library.zz_feature_map(2), qkern.ZZFeatureMap()
    expected = FidelityKernel(same)(X)
    kernel = FidelityKernel().set_params(feature_map=circuit, feature_map__bandwidth=2)
    np.testing.assert_allclose(kernel(X / 2), expected)
    assert diagnostics.bond_dimension(circuit, X) == 2
    assert diagnostics.concentration(circuit, X).mean == pytest.approx(
        diagnostics.concentration(same, X, [2]).mean
    )
    grid = {"kernel__feature_map__bandwidth": [0.5]}
    models = [
        GridSearchCV(qkern.QuantumSVC(FidelityKernel(circuit), C=1), grid, cv=2),
        qkern.VariationalClassifier(circuit, max_iter=2, random_state=0),
        qkern.QuantumRBFClassifier(kernel=ProjectedKernel(circuit)),
    ]
    for model in models:
        qkern.save(model.fit(X, y), tmp_path / "model")
        scores = qkern.load(tmp_path / "model").decision_function(X)
        np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-9)
