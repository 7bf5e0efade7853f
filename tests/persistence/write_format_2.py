"""Writes format_2: files of release 0.2.0, and what it answered after loading them.

Run it with commit 019e902: `PYTHONPATH=that/src:tests python tests/persistence/write_format_2.py`.
It leaves the files that exist alone. Each is kept compressed, as its schema is long and repetitive.
"""

import contextlib
import json
import lzma
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pennylane as qml
from builders import FIXED, NOISY, SHOTS, ZZ, rbf, svc, variational
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import real_amplitudes
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from release_models import METHODS, OWN, OwnMap, OwnSVC, X, sequel_of
from release_tables import ATTRIBUTES, LAB_CSV, TABLES, answer
from scikit_learn_cases import scikit_learn_models, search_over_values
from scipy import stats
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qkern as q
from qkern.cli import main
from qkern.feature_maps.unentangled import Unentangled
from qkern.models.classical.baselines import Boosting, Forest, Linear
from qkern.study.compare.ranking import Ranking
from qkern.tables.model import TableModel
from qkern.tables.preparing.encoder import TableEncoder

assert "_known" in q.ProjectedKernel().get_params(), "This is not the release."
FOLDER = Path(__file__).resolve().with_name("format_2")
MODEL_FILE = Path("model.qkern")
PREDICTIONS = [*METHODS, "diag", "pauli_features", "score"]
DESCRIPTIONS = ["get_feature_names_out", "encoder_", "cv_results_"]
# Methods that raise, or whose answer hangs on a tie that each processor breaks in its own way.
UNANSWERED = {
    "sklearn-isotonic": "score",
    "svc-precomputed": "decision_std",
    "sklearn-transformers": "get_feature_names_out",
    "sklearn-columns": "get_feature_names_out",
}
QASM = """OPENQASM 3.0;
include "stdgates.inc";
input float a;
input float b;
qubit[2] q;
h q;
rz(a) q[0];
ry(b / 2) q[1];
cx q[0], q[1];
rx(a * b) q[1];
"""


def save(model):
    q.save(model, MODEL_FILE, trusted=OWN)


def fitted(name, table, model):
    """A case: the name of its file, that of its table, and a function that writes MODEL_FILE."""
    rows, y, _ = TABLES[table]
    return name, table, lambda: save(model.fit(rows, y))


def unfitted(name, kernel):
    return name, "labels", partial(save, kernel)


def streamed(name, table, model):
    """The file's sequel gives it the other rows."""
    rows, y, _ = TABLES[table]
    return name, table, lambda: save(model.partial_fit(rows[:16], y[:16]))


def run(command, table):
    rows, y, _ = TABLES[table]
    pd.DataFrame(rows).assign(y=y).to_csv("rows.csv", index=False)
    main([*command.split(), "rows.csv", "--out", str(MODEL_FILE)])


def maps():
    for feature_map in [
        q.AmplitudeFeatureMap(),
        q.AngleFeatureMap("x", bandwidth=0.7),
        q.ChebyshevFeatureMap(degree=2, entanglement="linear", hadamard=True, bandwidth=0.5),
        q.CoherentFeatureMap(0.8, center=np.array([0.1, -0.2]), register_qubits=3, tolerance=0.01),
        q.CovariantFeatureMap(theta=0.4),
        q.HamiltonianFeatureMap(3, bandwidth=0.5),
        q.HeisenbergFeatureMap(steps=2, seed=7, bandwidth=0.5),
        q.IQPFeatureMap(2, entanglement="linear", bandwidth=0.6, coupling=0.4),
        q.PauliFeatureMap(("Y", "XZ"), reps=1, bandwidth=np.array([0.3, 0.6])),
        q.ReuploadingFeatureMap(1, n_qubits=3, theta=0.3),
        q.ZFeatureMap(reps=3),
        Unentangled(q.ReuploadingFeatureMap(1, theta=0.3)),
    ]:
        yield unfitted(f"map-{type(feature_map).__name__}", q.FidelityKernel(feature_map))
    own = q.FidelityKernel(OwnMap(q.rotations("XZ", [(0, 1)], 0.4)))
    yield fitted("map-own", "labels", OwnSVC(own, C=2.0))


def qiskit_circuit():
    a, b, weights = Parameter("a"), Parameter("b"), ParameterVector("w", 2)
    circuit = QuantumCircuit(2)
    circuit.h([0, 1])
    circuit.ry(b.sin() * weights[0], 0)
    circuit.rzz((np.pi - a) * b, 0, 1)
    circuit.u(a, weights[1], 0.3, 1)
    circuit.unitary(np.eye(4)[[1, 2, 0, 3]], [0, 1])
    return circuit


def pennylane_function(row, weights):
    qml.AngleEmbedding(row, wires=[0, 1])
    qml.CRY(weights[0] * row[0], wires=[0, 1])
    qml.RZ(np.sin(row[1]) + weights[1], wires=1)


def imported_circuits():
    from_qiskit = q.QiskitFeatureMap(qiskit_circuit(), trainable=["w"], theta=0.7)
    trained = q.TrainedKernel(q.FidelityKernel(from_qiskit), max_iter=3)
    yield fitted("imported-qiskit", "named labels", q.QuantumSVC(trained, C=2.0))
    from_pennylane = q.PennyLaneFeatureMap(pennylane_function, weights=np.array([0.4, 0.9]))
    model = q.QuantumRidge(q.ProjectedKernel(from_pennylane), alpha=0.1)
    yield fitted("imported-pennylane", "targets", model)
    yield fitted(
        "imported-ansatz", "two", variational(ansatz=real_amplitudes(2, reps=1), depth=None)
    )
    Path("map.qasm").write_text(QASM, encoding="utf-8")
    command = "fit --circuit map.qasm --standardize --no-validate"
    yield "imported-qasm", "named labels", partial(run, command, "named labels")


def kernels():
    ranked = q.Scaling.ranked(X).but(projection=np.array([[1.0, 0.2, 0], [0, 0.5, 1.0]]))
    projected = q.ProjectedKernel(ZZ, scaling=ranked, gamma="scale", observables=("X", "ZZ"))
    learned = q.ProjectedKernel(ZZ, weights="auto")
    reuploading = q.FidelityKernel(q.ReuploadingFeatureMap(1))
    yield fitted("kernel-projected", "labels", projected)
    yield fitted("kernel-learned-weights", "named labels", learned)
    yield fitted("kernel-radial", "targets", q.RadialKernel(weights="auto"))
    yield fitted("kernel-nystroem", "labels", q.Nystroem(svc().kernel, 5, random_state=0))
    yield fitted("kernel-trained", "labels", q.TrainedKernel(reuploading, max_iter=3))
    frozen = q.FrozenKernel(learned.but().fit(*TABLES["labels"][:2]))
    yield fitted("kernel-frozen", "labels", q.QuantumSVC(frozen, C=2.0))
    yield unfitted("kernel-gaussian", q.GaussianKernel(0.7, scaling=q.Scaling.robust(X)))
    yield unfitted("kernel-periodic", q.PeriodicKernel(0.3, scaling=q.Scaling.standard(X)))


def backends():
    relaxing = q.Simulator(noise=q.Noise.typical(), mitigation={"readout", "bit_flip"})
    manila = q.Simulator(
        shots=300, noise=q.Noise.from_backend(FakeManilaV2(), [1, 2]), random_state=3
    )
    yield fitted("backend-shots", "labels", svc(SHOTS, probability=True))
    yield fitted("backend-mitigated", "two", svc(NOISY))
    yield fitted(
        "backend-calibration", "targets", q.QuantumSVR(q.ProjectedKernel(ZZ, backend=manila), C=2.0)
    )
    yield unfitted("backend-typical-noise", svc(relaxing).kernel)
    yield unfitted("backend-mps", svc(q.Simulator("mps", truncation=1e-12)).kernel)
    device = q.QiskitBackend(
        AerSimulator(),
        shots=99,
        mitigation=frozenset({"readout"}),
        zne_scales=(1, 3),
        initial_layout=[1, 0],
        max_executions=1e6,
        max_minutes=5.0,
        price_per_minute=96.0,
        price_per_shot=0.01,
        store=Path("results"),
        run="first",
        max_circuits=500,
        retries=1,
        random_state=0,
    )
    yield fitted("backend-device", "two", svc(device, max_rows=8))


def kernel_machines():
    kernel, projected = svc().kernel, q.ProjectedKernel(ZZ, backend=SHOTS, weights="auto")
    yield fitted("svc-default", "named labels", q.QuantumSVC(probability=True))
    yield fitted("svc-weighted", "two", svc(class_weight={False: 1, True: 5}, probability=True))
    yield fitted("svc-precomputed", "matrix", q.QuantumSVC("precomputed", C=2.0))
    yield fitted("svc-measured", "labels", q.QuantumSVC(projected, C=2.0))
    yield fitted(
        "svc-rivals", "labels", q.QuantumSVC([kernel, q.ProjectedKernel(ZZ)], scoring="f1_macro")
    )
    yield fitted("svr-skewed", "skewed", q.QuantumSVR(q.GaussianKernel(), robust_target=True))
    yield fitted("svr-outlier", "outlier", q.QuantumSVR(kernel, C=2.0, robust_target=True))
    yield fitted("ridge-outputs", "outputs", q.QuantumRidge(kernel, robust_target=True))
    landmarks = q.QuantumRidgeClassifier(kernel, n_landmarks=6, probability=True)
    yield fitted("ridge-landmarks", "labels", landmarks)
    learned = q.QuantumRidge(kernel, alpha=0.1, n_landmarks=4, learn_landmarks=True)
    yield fitted("ridge-learned-landmarks", "targets", learned)
    measured = learned.but(kernel=svc(SHOTS).kernel, fit_shots=50)
    yield fitted("ridge-measured-landmarks", "targets", measured)


def networks():
    for name, kind, table in [
        ("regressor", q.RBFNetworkRegressor, "targets"),
        ("classifier", q.RBFNetworkClassifier, "labels"),
    ]:
        yield streamed(f"network-{name}-streaming", table, kind(centers=X[:6], **FIXED))
        yield streamed(f"network-{name}-warming", table, kind(centers="samples", **FIXED))
    yield streamed("network-tuning", "targets", q.RBFNetworkRegressor(0.7))
    model = q.RBFNetworkRegressor(centers=X[:6], robust_target=True, **FIXED)
    yield fitted("network-outputs", "outputs", model)
    yield fitted("rbf-normalized", "labels", rbf(loss="normalized"))
    yield fitted("rbf-shots", "two", rbf(backend=SHOTS, max_centers=4))
    yield fitted(
        "rbf-regressor", "skewed", q.QuantumRBFRegressor(max_iter=2, robust_target=True, **FIXED)
    )
    yield fitted("rbf-tensor", "two", q.TensorSVC(0.7, C=1.0))


def variational_models():
    regressor = q.VariationalRegressor(ZZ, depth=1, max_iter=20, n_restarts=1, random_state=0)
    yield fitted("variational-function", "two", variational(readout=lambda k: k > 0))
    yield fitted("variational-skewed", "skewed", regressor.but(robust_target=True))
    settled = {"warm_start": True, "max_iter": 500, "tol": 1e-12}
    yield fitted("variational-classifier-continued", "labels", variational(**settled))
    yield fitted("variational-regressor-continued", "targets", regressor.but(**settled))
    noisy = variational(backend=NOISY, max_iter=2, n_restarts=1)
    yield fitted("variational-noisy", "two", noisy)


def searches():
    """This release gave `ProjectedKernel` a parameter `_known`, which later ones lack."""
    model = q.QuantumSVC(q.ProjectedKernel(ZZ), C=2.0)
    grid = {"kernel": [q.ProjectedKernel(ZZ, gamma=0.1), q.ProjectedKernel(ZZ, gamma=2.0)]}
    yield fitted("search-grid", "labels", GridSearchCV(model, grid, cv=2))
    draws = {"C": stats.loguniform(0.1, 10), "kernel__gamma": range(1, 4)}
    search = RandomizedSearchCV(model, draws, n_iter=2, cv=2, random_state=0)
    yield fitted("search-randomized", "labels", search)


def scikit_learn_steps():
    for name, table, model in scikit_learn_models():
        yield fitted(f"sklearn-{name}", table, model)
    yield "sklearn-options", None, partial(save, search_over_values())


def fit_command():
    families = ["svm", "ridge", "variational", "quantum-rbf", "rbf-network"]
    cases = [(f"{each}-classes", "mixed", f"--model {each}") for each in [*families, "tensor-svc"]]
    cases += [(f"{each}-numbers", "named skewed", f"--model {each}") for each in families]
    cases += [
        ("minutes", "named labels", "--minutes 1"),
        ("minutes-device", "named targets", "--minutes 0.1 --n-predict 4 --backend fake_manila"),
        ("shots", "named labels", "--shots 200 --balanced"),
    ]
    for name, table, options in cases:
        yield f"fit-{name}", table, partial(run, f"fit --no-validate {options}", table)


def compare_with_winner(kind, table):
    """Run `qkern compare`, with the model of this kind put first, whatever its score."""
    ranked = Ranking.ranked

    def winner_first(ranking, *family):
        return sorted(ranked(ranking, *family), key=lambda model: model.kind != kind)

    with mock.patch.object(Ranking, "ranked", winner_first):
        run("compare", table)


def compare_command():
    cases = [(kind, "mixed") for kind in ("quantum", "rbf", "linear", "boosting", "forest")]
    cases += [(kind, "named skewed") for kind in ("weighted laplace", "periodic")]
    cases += [(kind, "named skewed") for kind in ("linear", "boosting", "forest")]
    for kind, table in cases:
        task = "classes" if table == "mixed" else "numbers"
        name = f"compare-{kind.replace(' ', '-')}-{task}"
        yield name, table, partial(compare_with_winner, kind, table)


def messy_tables():
    model = q.QuantumRidge(q.GaussianKernel(5.0), alpha=0.1)
    scaled = make_pipeline(StandardScaler(), model)
    yield fitted("cells-units", "units", TableModel(scaled))
    yield fitted("cells-amounts", "amounts", TableModel(scaled))
    encoder = TableEncoder(numeric=["lenient"], categorical=["codes"])
    yield fitted("cells-spellings", "spellings", TableModel(scaled, encoder=encoder))
    Path("lab.csv").write_text(LAB_CSV, encoding="utf-8")
    command = f"fit lab.csv --model rbf-network --no-validate --out {MODEL_FILE}"
    yield "cells-lab", "lab", partial(main, command.split())


def parameters_of(model):
    """The numbers and words among the parameters of qkern's objects, at any depth."""
    parameters = model.get_params()
    kept = {}
    for name, value in parameters.items():
        owner = parameters.get(name.rpartition("__")[0], model)
        is_ours = type(owner).__module__.startswith("qkern.")
        if is_ours and isinstance(value, bool | int | float | str):
            kept[name] = value
    return kept


def questions_for(model, name):
    if name.endswith("-device"):  # it predicts only in its sequel, once it has a backend
        wanted = DESCRIPTIONS + ATTRIBUTES.split()
    elif name.startswith("sklearn-"):  # their attributes come and go with the version
        wanted = PREDICTIONS + DESCRIPTIONS
    else:
        wanted = PREDICTIONS + DESCRIPTIONS + ATTRIBUTES.split()
    questions = [each for each in wanted if getattr(model, each, None) is not None]
    if name in UNANSWERED:
        questions.remove(UNANSWERED[name])
    if isinstance(getattr(model, "model_", None), Linear | Boosting | Forest):
        questions.remove("score")  # these had none
    return [*questions, "sequel"] if sequel_of(name) else questions


def record(name, table):
    model = q.load(MODEL_FILE, trusted=OWN)
    parameters = parameters_of(model)
    questions = questions_for(model, name) if table else []
    answers = {each: answer(model, each, name, TABLES[table]) for each in questions}
    return {"table": table, "parameters": parameters, "answers": answers}


def write(name, table, write_model_file):
    path = FOLDER / f"{name}.qkern.xz"
    if path.exists():
        return
    write_model_file()
    text = json.dumps(record(name, table), default=lambda value: np.asarray(value).tolist())
    (FOLDER / f"{name}.json").write_text(text + "\n", encoding="utf-8", newline="\n")
    path.write_bytes(lzma.compress(MODEL_FILE.read_bytes()))


GROUPS = [maps, imported_circuits, kernels, backends, kernel_machines, networks, variational_models]
GROUPS += [searches, scikit_learn_steps, fit_command, compare_command, messy_tables]

warnings.simplefilter("ignore", q.DataWarning)
FOLDER.mkdir(exist_ok=True)
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    for cases in GROUPS:
        for case in cases():
            write(*case)
