"""Commuting gates run side by side, and what release 0.1.0 measured in their old order is found.

Run with commit dca98fc and `tests` on the path, this module writes format_1_providers/.
"""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFez
from services import ANY_SHOTS, network, on, transpiler

import qkern
from qkern import FidelityKernel, IQPFeatureMap, ProjectedKernel, QiskitBackend

FOLDER = Path(__file__).with_name("format_1_providers")
X = np.random.default_rng(0).uniform(0, 2, (3, 100))
LINEAR = IQPFeatureMap(entanglement="linear")


def test_a_linear_maps_depth_does_not_grow_with_its_qubits():
    backend = QiskitBackend(FakeFez())
    plans = [FidelityKernel(LINEAR, backend=backend).plan(X[:, :n]) for n in (6, 18, 60)]
    assert [plan.two_qubit_gates for plan in plans] == [4 * (n - 1) for n in (6, 18, 60)]
    assert max(plan.depth for plan in plans) <= plans[0].depth + 4 < 80
    assert [len(set(plan.layout)) for plan in plans] == [6, 18, 60]


@pytest.mark.parametrize(
    "make",
    [
        lambda n: qkern.ZZFeatureMap(entanglement="circular"),
        lambda n: qkern.PauliFeatureMap(["Y", "XX"], entanglement="linear"),
        lambda n: qkern.HamiltonianFeatureMap(),
        lambda n: qkern.QiskitFeatureMap(zz_feature_map(n, entanglement="linear")),
    ],
)
def test_nor_does_that_of_other_chains_and_values_stay(make):
    backend = QiskitBackend(AerSimulator(), shots=4000, random_state=0)
    narrow, wide = (FidelityKernel(make(n), backend=backend).plan(X[:, :n]) for n in (8, 16))
    assert narrow.depth == wide.depth
    rows = X[:2, :6] / 8
    exact = FidelityKernel(make(6))(rows)
    np.testing.assert_allclose(FidelityKernel(make(6), backend=backend)(rows), exact, atol=0.04)


def kernels(device, store, **settings):
    backend = QiskitBackend(device, shots=200, store=store, **settings, **ANY_SHOTS)
    return [kind(LINEAR, backend=backend) for kind in (FidelityKernel, ProjectedKernel)]


def values(fidelity, projected):
    """After one layer every <Z> is 0, and only the release measured it."""
    x_and_y = projected.transform(X[:2, :5])[:, np.arange(15) % 3 < 2]
    return np.hstack([fidelity(X[:2, :5]), x_and_y])


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "old")


@on("IBM")
def test_the_releases_results_are_found_and_its_circuit_goes_on(cloud, store):
    answers = json.loads((store / "answers.json").read_text())
    fidelity, projected = kernels(device := cloud.device(), store, mitigation="readout")
    if fidelity.plan(X[:2, :5]).circuits:
        transpiler.skip_if_it_has_changed(device)
    assert fidelity.plan(X[:2, :5]).circuits == 0
    np.testing.assert_allclose(values(fidelity, projected), answers["IBM"], atol=1e-12)
    assert not cloud.jobs
    more = kernels(device, store)[0].plan(X[:, :5])
    folded = kernels(device, store, mitigation="zne", zne_scales=(1, 3))[0].plan(X[:2, :5])
    anew = kernels(device, store, run="anew")[0].plan(X[:, :5])
    assert (more.circuits, folded.circuits, anew.circuits) == (3, 3, 6)
    assert anew.depth < 0.7 * more.depth < 0.7 * folded.depth / 2.5


# The stores' own circuits come out alike at each level of optimisation, and need no swaps. These
# maps do not. Each has a digest of the keys that the release of commit 019e902 stores for it.
PINNED = {
    "reordered": (LINEAR, "254b20d10873bc2a"),
    "optimised": (qkern.PauliFeatureMap(["Y", "XX"], entanglement="linear"), "5b69911b5395ba90"),
    "routed": (qkern.ZZFeatureMap(), "46cca3d9c5edd8ef"),
}


@pytest.mark.parametrize("name", PINNED)
@on("IBM")
def test_circuits_keep_the_keys_that_stores_have_for_them(cloud, name, tmp_path):
    feature_map, expected = PINNED[name]
    backend = QiskitBackend(
        cloud.device(),
        shots=200,
        store=tmp_path / "new",
        initial_layout=[0, 1, 2, 3],
        mitigation="zne",
        zne_scales=(1, 3),
        **ANY_SHOTS,
    )
    FidelityKernel(feature_map, backend=backend)(X[:1, :4])
    ProjectedKernel(feature_map, backend=backend).transform(X[:1, :4])
    with closing(sqlite3.connect(tmp_path / "new/results.sqlite")) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM results ORDER BY key")]
    found = hashlib.sha256(b"".join(keys)).hexdigest()[:16]
    if found != expected:
        transpiler.skip_if_it_has_changed(backend.backend)
    assert found == expected


@on("IonQ", "Other")
def test_what_the_release_misread_is_kept_and_never_used(cloud, store):
    def results():
        with closing(sqlite3.connect(store / "results.sqlite")) as database:
            return set(database.execute("SELECT * FROM results"))

    before, rows = results(), X[:2, :2]
    measured, exact = kernels(cloud.device(), store)[0](rows), FidelityKernel(LINEAR)(rows)
    np.testing.assert_allclose(measured, exact, atol=0.16)
    assert cloud.billed_executions == 3 * 200
    assert results() > before


if __name__ == "__main__":
    from services import ibm, ionq, other

    answers = {"qiskit": version("qiskit")}
    for cloud in (ibm.IBM(), ionq.IonQ(), other.Other()):
        with pytest.MonkeyPatch.context() as patch:
            network.block(patch)
            cloud.install(patch, FOLDER)
            network.use_clock(patch, cloud)
            if isinstance(cloud, ibm.IBM):
                both = kernels(cloud.device(), FOLDER, mitigation="readout")
                answers["IBM"] = values(*both).tolist()
            else:
                print(kernels(cloud.device(), FOLDER)[0](X[:2, :2]))
    for lock in FOLDER.glob("*.lock"):
        lock.unlink()
    (FOLDER / "answers.json").write_text(json.dumps(answers) + "\n")
