"""Writes format_1/more: files of release 0.1.0, and what it answered after loading them.

Run it with commit dca98fc: `PYTHONPATH=that/src:tests python tests/persistence/write_format_1.py`.
It leaves the files that exist alone.
"""

import json
from pathlib import Path

import numpy as np
from builders import FIXED, NOISY, SHOTS, TWO, ZZ, rbf, svc, variational
from qiskit.circuit.library import zz_feature_map
from qiskit_aer import AerSimulator
from release_models import (
    LABELS,
    METHODS,
    NEW,
    TARGETS,
    OwnMap,
    OwnSVC,
    X,
    messy_rows,
    outputs,
    saved_and_loaded,
    sequel_of,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qkern as q
from qkern.persistence import FORMAT
from qkern.tables.model import TableModel

assert FORMAT == 1, "This is not the release."


def models():
    for feature_map in [
        q.AmplitudeFeatureMap(),
        q.CoherentFeatureMap(0.8, center=np.array([0.1, -0.2]), register_qubits=3, tolerance=0.01),
        q.CovariantFeatureMap(theta=0.4),
        q.HamiltonianFeatureMap(3, bandwidth=0.5),
        q.PauliFeatureMap(("Y", "XZ"), reps=1, bandwidth=np.array([0.3, 0.6])),
        q.QiskitFeatureMap(zz_feature_map(2, reps=1), bandwidth=0.5),
        q.ReuploadingFeatureMap(1, theta=0.3),
        q.ZFeatureMap(reps=3),
    ]:
        yield type(feature_map).__name__, q.FidelityKernel(feature_map)
    yield "ProjectedKernel", q.ProjectedKernel(ZZ, gamma="scale").fit(X)
    yield "Nystroem", q.Nystroem(q.FidelityKernel(ZZ), 5, random_state=0).fit(X)
    own = q.FidelityKernel(OwnMap(q.rotations("XZ", [(0, 1)], 0.4)))
    yield "own", OwnSVC(own, C=2.0).fit(X, LABELS)
    yield "svc-binary", svc(class_weight={False: 1, True: 5}, probability=True).fit(X, TWO)
    yield "svc-multiclass", svc(q.Simulator("mps")).fit(X, LABELS)
    yield "svc-binary-shots", svc(SHOTS).fit(X, TWO)
    yield "svc-multiclass-shots", svc(SHOTS).fit(X, LABELS)
    yield "svc-device", svc(q.QiskitBackend(AerSimulator(), shots=99, random_state=0)).fit(X, TWO)
    trained = q.TrainedKernel(q.FidelityKernel(q.ReuploadingFeatureMap(1)), max_iter=3)
    yield "svc-trained", q.QuantumSVC(trained, C=2.0).fit(X, LABELS)
    yield "svr-shots", q.QuantumSVR(svc(SHOTS).kernel, C=2.0, epsilon=0.1).fit(X, TARGETS)
    yield "Pipeline", make_pipeline(StandardScaler(), svc()).fit(X, LABELS)
    yield "GridSearchCV", GridSearchCV(svc(), {"C": [1, 3]}, cv=2).fit(X, LABELS)
    for name, kind, y in [
        ("regressor", q.QuantumRidge, TARGETS),
        ("classifier", q.QuantumRidgeClassifier, LABELS),
    ]:
        yield f"ridge-{name}-landmarks", kind(svc().kernel, alpha=0.1, n_landmarks=6).fit(X, y)
    for name, kind, y in [
        ("regressor", q.RBFNetworkRegressor, TARGETS),
        ("classifier", q.RBFNetworkClassifier, LABELS),
    ]:
        yield f"network-{name}-streaming", kind(centers=X[:6], **FIXED).partial_fit(X[:16], y[:16])
        yield (
            f"network-{name}-warming",
            kind(centers="samples", **FIXED).partial_fit(X[:16], y[:16]),
        )
    yield "network-tuning", q.RBFNetworkRegressor(0.7).partial_fit(X[:16], TARGETS[:16])
    yield "rbf-binary", rbf().fit(X, TWO)
    yield "rbf-normalized", rbf(loss="normalized").fit(X, LABELS)
    yield "rbf-shots", rbf(backend=SHOTS).fit(X[:12], TWO[:12])
    yield "tensor-binary", q.TensorSVC(0.7, C=1.0).fit(X, TWO)
    yield "variational-function", variational(readout=lambda k: k > 0).fit(X, TWO)
    yield "variational-shots", variational().fit(X, LABELS).set_params(backend=SHOTS)
    yield "variational-noisy", variational().fit(X, TWO).set_params(backend=NOISY)
    warm = variational(readout=lambda k: k > 0, warm_start=True, max_iter=500, tol=1e-12)
    yield "variational-warm", warm.fit(X[:20], TWO[:20])


for name, model in models():
    if not (path := Path(__file__).parent / "format_1" / "more" / f"{name}.qkern").exists():
        model, sequel = saved_and_loaded(model, path), sequel_of(name)
        methods = [m for m in METHODS if hasattr(model, m) and name != "svc-device"]
        answers = {method: getattr(model, method)(NEW) for method in methods}
        answers |= {"sequel": outputs(sequel(model))} if sequel else {}
        text = json.dumps(answers, default=np.ndarray.tolist)
        path.with_suffix(".json").write_text(text + "\n", encoding="utf-8")

if not (path := Path(__file__).with_name("format_1") / "messy.qkern").exists():
    rows, new = messy_rows()
    q.save(TableModel(q.QuantumRidge()).fit(rows, np.sin(np.arange(len(rows)))), path)
    text = json.dumps(q.load(path).predict(new).tolist())
    path.with_suffix(".json").write_text(text, encoding="utf-8")
