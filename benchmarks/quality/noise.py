"""What mitigation and repair gain, and the scores of Havlíček's models on a noisy fake device."""

import numpy as np
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qkern import (
    FidelityKernel,
    Noise,
    QiskitBackend,
    QuantumSVC,
    Simulator,
    VariationalClassifier,
    ZZFeatureMap,
)
from qkern.kernels.measured.repair import Repair
from tests import published

PAPER = Noise(1e-3, two_qubit=0.0373, readout=0.05)
MITIGATIONS = [(), ("readout",), ("readout", "zne"), ("readout", "depolarizing")]


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def mitigation_table():
    names = [" + ".join(mitigation) or "none" for mitigation in MITIGATIONS]
    print(f"| RMS error of the kernel | {' | '.join(names)} |\n|---|---|---|---|---|")
    tables = {"Havlíček's points": published.havlicek()[0]}
    for n_qubits in (3, 4):
        tables[f"{n_qubits} qubits"] = np.random.default_rng(0).uniform(
            0, 2 * np.pi, (40, n_qubits)
        )
    for name, X in tables.items():
        for shots in (2000, 50_000):
            kernel = FidelityKernel(backend=Simulator(shots=shots, noise=PAPER, random_state=0))
            measured = [kernel.set_params(backend__mitigation=m)(X) for m in MITIGATIONS]
            cells = [f"{rms(matrix - FidelityKernel()(X)):.4f}" for matrix in measured]
            print(f"| {name}, {shots:,} shots | {' | '.join(cells)} |", flush=True)


def repair_table():
    measured, exact = (
        np.loadtxt(published.path(f"ionq/kernel_{name}.csv"), delimiter=",")
        for name in ("ionq", "noiseless")
    )
    print("\n| IonQ's matrix | least eigenvalue | RMS error |\n|---|---|---|")
    for name, matrix in [("measured", measured), ("repaired", Repair(measured).matrix)]:
        print(f"| {name} | {np.linalg.eigvalsh(matrix)[0]:.2g} | {rms(matrix - exact):.4f} |")


def device_table():
    backend = QiskitBackend(
        FakeManilaV2(), shots=1024, mitigation=("readout", "zne"), random_state=0
    )
    print("\n| fake_manila, 1,024 shots, readout + zne, 100 test rows | |\n|---|---|")
    X, y, X_test, y_test = published.havlicek()
    rows = np.random.default_rng(0).permutation(len(X_test))[:100]
    svm = QuantumSVC(FidelityKernel(backend=backend), C=1.0).fit(X, y)
    print(f"| accuracy of the SVM | {svm.score(X_test[rows], y_test[rows]):.2f} |", flush=True)
    X, y, X_test, _ = published.havlicek(depth=4)
    X_test = np.random.default_rng(0).permutation(X_test)[:100]
    model = VariationalClassifier(ZZFeatureMap(), depth=4, random_state=0).fit(X, y)
    exact = model.predict(X_test)
    agreement = np.mean(model.set_params(backend=backend).predict(X_test) == exact)
    print(f"| variational labels that equal the exact ones | {agreement:.2f} |")


def main():
    mitigation_table()
    repair_table()
    device_table()


if __name__ == "__main__":
    main()
