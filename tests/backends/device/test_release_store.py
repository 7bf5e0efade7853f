"""What release 0.1.0 measured is found again, so nobody pays for it twice.

Run with commit dca98fc and `tests` on the path, this module writes format_1_devices/.
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from qiskit.primitives import BackendSamplerV2, StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from services import transpiler

from qkern import FidelityKernel, ProjectedKernel, QiskitBackend, ZZFeatureMap

FOLDER = Path(__file__).with_name("format_1_devices")
VERSIONS = {name: version(name) for name in ("qiskit", "qiskit-aer", "qiskit-ibm-runtime")}
X = np.array([[0.1, 0.9], [0.4, 0.7]])
MITIGATED = {"mitigation": ("readout", "zne"), "zne_scales": (1, 3)}
DEVICES = {
    "fake": lambda: {"backend": FakeManilaV2(), "random_state": 0} | MITIGATED,
    "aer": lambda: {"backend": AerSimulator()} | MITIGATED,
    "statevector sampler": lambda: {"backend": StatevectorSampler(seed=1), "run": "again"},
    "aer sampler": lambda: {"backend": AerSampler(seed=1)},
    "backend sampler": lambda: {"backend": BackendSamplerV2(backend=AerSimulator())},
}
COMPILED_FOR = {
    "fake": FakeManilaV2,
    "aer": AerSimulator,
    "aer sampler": AerSimulator,
    "backend sampler": AerSimulator,
}
"""The statevector sampler holds no device, so the transpiler never sees its circuits."""
KERNELS = {"fidelity": FidelityKernel, "projected": ProjectedKernel}


def kernel_on(device, kind, store, **settings):
    backend = QiskitBackend(**DEVICES[device](), shots=200, store=store, **settings)
    return KERNELS[kind](ZZFeatureMap(reps=1), backend=backend)


def answers(kernel):
    """After one layer every <Z> is 0, and only the release measured it."""
    is_projected = isinstance(kernel, ProjectedKernel)
    return kernel.transform(X)[:, [0, 1, 3, 4]] if is_projected else kernel(X)


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("device", DEVICES)
def test_nothing_is_measured_again(device, kind, tmp_path):
    store = shutil.copytree(FOLDER, tmp_path / "old")
    record = json.loads((store / "answers.json").read_text())
    kernel = kernel_on(device, kind, store, max_executions=0)  # so sending anything raises
    if kernel.plan(X).circuits and device in COMPILED_FOR:
        transpiler.skip_if_it_has_changed(COMPILED_FOR[device]())
    assert kernel.plan(X).circuits == 0
    np.testing.assert_allclose(answers(kernel), record[f"{device}, {kind}"], atol=1e-9)


if __name__ == "__main__":
    kernels = {f"{d}, {k}": kernel_on(d, k, FOLDER) for d in DEVICES for k in KERNELS}
    values = {name: answers(kernel).tolist() for name, kernel in kernels.items()}
    for lock in FOLDER.glob("*.lock"):
        lock.unlink()
    (FOLDER / "answers.json").write_text(json.dumps(values | {"versions": VERSIONS}) + "\n")
