"""The one file that imports PennyLane, which takes seconds."""

import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from scipy.stats import unitary_group
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import qkern
from qkern import FidelityKernel, PennyLaneFeatureMap, TrainedKernel

X = np.random.default_rng(0).uniform(-2, 2, (24, 3))
y = X[:, 0] > X[:, 1]
U = unitary_group.rvs(8, random_state=0)
qml = None


@pytest.fixture(scope="module", autouse=True)
def _pennylane():
    """Only in the process that runs these tests, and without the time that JAX would add."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "jax", None)
        globals()["qml"] = pytest.importorskip("pennylane")


def assert_same_states(function, wires=(0, 1, 2), given=None):
    @qml.qnode(qml.device("default.qubit", wires=wires[::-1]))
    def state(row):
        function(row)
        return qml.state()

    theirs = np.array([state(row) for row in X[:3]])
    ours = reference.states(PennyLaneFeatureMap(given or function)(X[:3]))
    phases = np.sum(ours.conj() * theirs, axis=1, keepdims=True)
    np.testing.assert_allclose(ours * phases / np.abs(phases), theirs, rtol=0, atol=1e-10)


def after_a_layer(gates):
    def function(x):
        for wire in range(3):
            qml.Rot(x[wire], 1 + wire, x[0], wires=wire)
        gates(x)

    return function


def calls_for_many_rows(function):
    calls = []
    PennyLaneFeatureMap(lambda x: calls.append(function(x)))(X)
    return len(calls)


NAMES = """
    Hadamard PauliX PauliY PauliZ S T SX RX RY RZ PhaseShift Rot U1 U2 U3 CNOT CZ CY CH SWAP ISWAP
    SISWAP ECR IsingXX IsingYY IsingZZ IsingXY PSWAP CRX CRY CRZ CRot ControlledPhaseShift
    CPhaseShift01 SingleExcitation SingleExcitationPlus FermionicSWAP Toffoli CSWAP CCZ
"""


def apply_random(rng, x, wires, depth):
    wires = [wires[index] for index in rng.permutation(len(wires))]
    choice, seed = rng.integers(5) if depth else 4, rng.integers(2**32)

    def block(own):
        inner = np.random.default_rng(seed)
        qml.GlobalPhase(x[1])
        for _ in range(2):
            apply_random(inner, x, own, depth - 1)

    if choice == 0:
        qml.adjoint(block)(wires)
    elif choice == 1 and len(wires) > 1:
        qml.ctrl(block, wires[0], control_values=bool(seed % 2))(wires[1:])
    elif choice == 2:
        qml.pow(qml.prod(block)(wires), 2)
    else:
        kinds = [getattr(qml, name) for name in NAMES.split()]
        kind = rng.choice([kind for kind in kinds if kind.num_wires <= len(wires)])
        angles = [x[0], x[1] * x[2], 2 - np.sin(x[1]), 0.7]
        kind(*(angles[rng.integers(4)] for _ in range(kind.num_params)), wires[: kind.num_wires])


@pytest.mark.parametrize("seed", range(6))
def test_random_nested_and_controlled_gates(seed):
    def function(x):
        rng = np.random.default_rng(seed)
        for _ in range(4):
            apply_random(rng, x, [0, 1, 2], 2)

    assert_same_states(after_a_layer(function))


TRACED = {
    "angles": lambda x: qml.AngleEmbedding(np.pi * x / 2, range(3), rotation="Z"),
    "iqp": lambda x: qml.IQPEmbedding(x, range(3), n_repeats=2),
    "layers": lambda x: qml.StronglyEntanglingLayers(np.tile(x, (2, 3, 1)), range(3)),
    "qaoa": lambda x: qml.QAOAEmbedding(x, np.ones((1, 6)), range(3)),
    "unitary": lambda x: qml.QubitUnitary(U, [2, 0, 1]),
    "controlled unitary": lambda x: qml.ControlledQubitUnitary(qml.matrix(qml.SX(0)), [2, 0]),
    "diagonal": lambda x: qml.DiagonalQubitUnitary(np.exp(1j * np.arange(4) ** 2), [2, 0]),
    "pauli": lambda x: qml.PauliRot(x @ x, "XIY", [1, 0, 2]),
    "clip": lambda x: qml.RX(np.arccos(np.clip(x, -1, 1))[0] + np.clip(x[1], 0, None), 0),
    "arithmetic": lambda x: qml.RX(np.tanh(U.real[:3, :3] @ x).mean() / np.linalg.norm(x), 1),
    "its own numpy": lambda x: qml.RX(qml.numpy.sin(x[0]) + qml.math.cos(x[1]) % 0.3, 1),
    "its own tensors": lambda x: qml.IQPEmbedding(
        qml.numpy.ones(3) * x + qml.numpy.array(2) * x[0], range(3)
    ),
    "evolution": lambda x: qml.evolve(qml.X(0) @ qml.X(2) + 0.5 * qml.Z(0), x[0]),
    "exponent": lambda x: qml.exp(qml.X(0) + qml.Z(0) @ qml.Y(1), 1j * x[0] / 2),
    "commuting": lambda x: qml.evolve(qml.X(0) @ qml.Y(2) + 0.5 * qml.Z(1), x[0]),
    "trotter": lambda x: qml.ApproxTimeEvolution(qml.X(0) @ qml.X(2) + qml.Z(0), x[0], 2),
    "root": lambda x: qml.pow(qml.SWAP([0, 2]), 0.3),
    "fourier": lambda x: qml.QFT([1, 2, 0]),
}
ROW_BY_ROW = {
    "math": lambda x: qml.RX(math.sin(x[0]), 0),
    "branch": lambda x: qml.RX(x[0] if x[1] > 0 else 1.0, 0),
    "matrix": lambda x: qml.QubitUnitary(np.diag(np.exp(1j * x[:2])) @ qml.matrix(qml.H(0)), 1),
    "hamiltonian": lambda x: qml.evolve(x[1] * qml.X(0) + qml.Z(0) @ qml.Y(1), x[0]),
}


@pytest.mark.parametrize("name", TRACED | ROW_BY_ROW)
def test_templates_and_arithmetic(name):
    function = after_a_layer((TRACED | ROW_BY_ROW)[name])
    assert_same_states(function)
    assert name in ROW_BY_ROW or calls_for_many_rows(function) == 1


def test_states_and_bits():
    assert_same_states(
        lambda x: qml.AmplitudeEmbedding(x, [1, 0], pad_with=0.5, normalize=True), (0, 1)
    )
    assert_same_states(lambda x: qml.BasisEmbedding((x > 0).astype(int), range(3)))
    assert_same_states(lambda x: (qml.StatePrep(U[0], [1, 2, 0]), qml.RX(x[0], 0)))


def test_wires_follow_the_device_or_else_their_first_use():
    def function(x):
        qml.RY(x[0], "b")
        qml.CRX(x[1], ["b", 7])
        return qml.expval(qml.Z("b"))

    node = qml.QNode(function, qml.device("default.qubit", wires=[7, "idle", "b"]))
    assert_same_states(lambda x: qml.QueuingManager.remove(function(x)), ("b", 7), function)
    assert_same_states(lambda x: qml.QueuingManager.remove(function(x)), (7, "idle", "b"), node)


@pytest.mark.parametrize(
    ("gates", "match"),
    [
        (lambda x: qml.X(0) if x[0] > 0 else None, "different gates to different rows"),
        (lambda x: qml.X(int(x[0] > 50)), "different gates to different rows"),
        (lambda x: qml.cond(qml.measure(0), qml.X)(1), "prepares no fixed state"),
        (lambda x: qml.BitFlip(0.1, 0), "prepares no fixed state"),
        (lambda x: qml.RX(x, 0), "given 3 values"),
        (lambda x: qml.evolve(qml.prod(*map(qml.X, range(7))) + qml.Z(0), x[0]), "TrotterProduct"),
        (lambda x: qml.RX(1.0 if isinstance(x[0], float) else 2.0, 0), "differs from its own"),
    ],
)
def test_functions_that_are_no_feature_map_are_refused(gates, match):
    with pytest.raises(ValueError, match=match):
        PennyLaneFeatureMap(after_a_layer(gates))(X[:3])


def test_a_kernel_circuit_of_two_rows_is_refused_with_advice_that_gives_its_kernel():
    wires = range(3)

    @qml.qnode(qml.device("default.qubit", wires=wires))
    def overlap(x1, x2):
        qml.AngleEmbedding(x1, wires)
        qml.adjoint(qml.AngleEmbedding)(x2, wires)
        return qml.probs()

    advice = "a function of one row that applies only the gates for x1"
    for function in (overlap, overlap.func):
        with pytest.raises(ValueError, match=rf"takes \(x1, x2\).*{advice}"):
            FidelityKernel(PennyLaneFeatureMap(function))(X)
    with pytest.raises(ValueError, match=f"not one that calls a QNode.*{advice}"):
        FidelityKernel(PennyLaneFeatureMap(lambda x: overlap(x, x)))(X)

    advised = PennyLaneFeatureMap(lambda x: qml.AngleEmbedding(x, wires))
    expected = [[overlap(x1, x2)[0] for x2 in X[:2]] for x1 in X[:2]]
    np.testing.assert_allclose(FidelityKernel(advised)(X[:2]), expected, atol=1e-12)


def test_weights_that_the_function_does_not_take_are_named():
    with pytest.raises(ValueError, match=r"takes \(x\), and a map with weights calls"):
        PennyLaneFeatureMap(lambda x: qml.RX(x[0], 0), weights=[1.0])(X)
    with pytest.raises(TypeError, match="has no len"):  # a fault of the function's own
        PennyLaneFeatureMap(lambda x: qml.RX(len(1), 0))(X)


@pytest.mark.parametrize("n_wires", [2, 20])
def test_a_gate_is_not_trusted_by_its_name_or_decomposition(n_wires):
    class RX(qml.RY):
        pass

    class Mistaken(qml.operation.Operation):
        compute_decomposition = staticmethod(lambda angle, wires: [qml.RX(angle, wires)])
        compute_matrix = staticmethod(qml.RY.compute_matrix)

    def ending_in(kind):
        return PennyLaneFeatureMap(lambda x: [*map(qml.H, range(n_wires)), kind(x[0], 0)])

    assert_same_states(lambda x: RX(x[0], 0), (0,))
    with pytest.raises(ValueError, match="differs from its own library's simulation"):
        ending_in(Mistaken)(X)


def test_weights_are_trained_and_saved(tmp_path, monkeypatch):
    def function(x, weights):
        for layer in weights:
            qml.AngleEmbedding(layer[0] * x, range(3), rotation="Y")
            for wire in range(3):
                qml.CRZ(layer[1, wire], [wire, (wire + 1) % 3])

    start = PennyLaneFeatureMap(function, weights=qml.numpy.full((2, 2, 3), 0.5))
    kernel = TrainedKernel(FidelityKernel(start), objective="alignment", train="theta", max_iter=5)
    model = qkern.QuantumSVC(kernel, C=1).fit(X, y)
    weights = model.kernel_.kernel_.feature_map.weights
    before, after = (qkern.diagnostics.alignment(k(X), y) for k in (kernel.kernel, model.kernel_))
    assert after > before + 0.1
    fixed = FidelityKernel(PennyLaneFeatureMap(lambda x: function(x, weights)))
    np.testing.assert_allclose(fixed(X), model.kernel_(X), atol=1e-12)
    qkern.save(model, tmp_path / "model")
    expected = model.decision_function(X)
    monkeypatch.setattr("qkern.circuits.importing.pennylane.load_pennylane", None)
    loaded = qkern.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.decision_function(X), expected, atol=1e-9)
    with pytest.raises(ValueError, match="saved for 3 columns; got 2"):
        clone(loaded).fit(X[:, :2], y)


@pytest.mark.parametrize(
    "make",
    [
        lambda m: qkern.QuantumSVC(FidelityKernel(m), C=1),
        lambda m: qkern.QuantumSVC(qkern.ProjectedKernel(m), C=1),
        lambda m: qkern.QuantumSVC(TrainedKernel(FidelityKernel(m), max_iter=1), C=1),
        lambda m: qkern.RBFNetworkClassifier(kernel=qkern.Nystroem(FidelityKernel(m), 5)),
        lambda m: qkern.VariationalClassifier(m, max_iter=2, n_restarts=1),
        lambda m: make_pipeline(qkern.ProjectedKernel(m), SVC()),
    ],
)
def test_a_fitted_model_keeps_its_circuit(make, tmp_path):
    def function(x):
        return qml.RY(rate * x[0], 0), qml.RX(x[1], 0)

    rate = 1.0
    model = make(PennyLaneFeatureMap(function)).fit(X, y)
    before = model.decision_function(X)
    rate = 3.0
    qkern.save(model, tmp_path / "model")
    for same in (model, qkern.load(tmp_path / "model")):
        np.testing.assert_allclose(same.decision_function(X), before, atol=1e-9)
    expected = make(PennyLaneFeatureMap(function)).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-9)


def test_a_function_of_plain_numbers_is_refused_while_it_differs_from_the_fit():
    feature_map, rate = PennyLaneFeatureMap(lambda x: qml.RY(math.sin(rate * x[0]), 0)), 1.0
    frozen = qkern.FrozenKernel(FidelityKernel(feature_map).fit(X))
    variational = qkern.VariationalClassifier(feature_map, max_iter=1, n_restarts=1)
    for model in (SVC(kernel=frozen), qkern.QuantumSVC(frozen, C=1), variational):
        before, rate = model.fit(X, y).decision_function(X), 3.0
        with pytest.raises(ValueError, match="a variable that it reads has changed"):
            model.predict(X)
        rate = 1.0
        np.testing.assert_allclose(model.decision_function(X), before, atol=1e-9)


def test_what_cannot_be_saved_says_why(tmp_path):
    kernel = FidelityKernel(PennyLaneFeatureMap(lambda x: qml.RX(math.sin(x[0]), 0)))
    with pytest.raises(ValueError, match="no rows yet"):
        qkern.save(kernel, tmp_path / "kernel")
    kernel(X[:2])
    with pytest.raises(ValueError, match="needs plain numbers"):
        qkern.save(kernel, tmp_path / "kernel")


def test_the_example_in_the_manual():
    """The manual's own run skips it, so that no second process imports PennyLane."""
    page = (Path(__file__).parents[2] / "docs" / "own-circuits.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(import pennylane.*?)```", page, re.DOTALL)
    exec(example, {"X": X[:, :2], "y": y, "np": np})
