import numpy as np
import pytest
import reference
from sklearn.base import clone

import qkern
from qkern.kernels.observables import resolve

X = np.random.default_rng(0).uniform(0, 3, (12, 3))
CHAIN = qkern.IQPFeatureMap(reps=2, entanglement="linear")


@pytest.mark.parametrize(
    ("feature_map", "observables", "names"),
    [
        (CHAIN, ("X", "Y", "Z"), "X0 Y0 Z0 X1 Y1 Z1 X2 Y2 Z2"),
        (CHAIN, ["Y", "X", "ZZ", ("XY", (2, 0))], "Y0 X0 Y1 X1 Y2 X2 Z0Z1 Z1Z2 X2Y0"),
        (CHAIN, [["XYZ", np.arange(3)], "Z"], "X0Y1Z2 Z0 Z1 Z2"),
        (CHAIN.but(entanglement="circular"), np.array(["XY"]), "X0Y1 X0Y2 X1Y2"),
        (qkern.AmplitudeFeatureMap(), ["ZZ"], "Z0Z1"),
    ],
)
def test_names_and_order(feature_map, observables, names):
    assert [pauli.name for pauli in resolve(observables, feature_map(X))] == names.split()


@pytest.mark.parametrize(
    ("observables", "message"),
    [
        ("XY", "takes a list"),
        ([], "takes a list"),
        (["x"], "letters are X, Y and Z"),
        ([("XI", (0, 1))], "letters are X, Y and Z"),
        (["XYZ"], "needs its qubits"),
        (("XY", (0, 2)), "pair of letters and a tuple"),
        ([("X", 0)], "pair of letters and a tuple"),
        ([("X", (0.5,))], "pair of letters and a tuple"),
        ([("XY", (1, 1))], "a different qubit for each"),
        ([("XY", (1,))], "a different qubit for each"),
        ([("XY", (0, 3))], "qubits 0 to 2"),
        ([("X", (-1,))], "qubits 0 to 2"),
        (["X", "X"], "X0 twice"),
        (["XY", ("YX", (1, 0))], "Y1X0 twice"),
    ],
)
def test_bad_observables(observables, message):
    with pytest.raises(ValueError, match=message):
        resolve(observables, CHAIN(X))


def test_a_kernel_measures_them_after_clone_save_and_load(tmp_path):
    observables = ["X", "ZZ", ("XY", (0, 2))]
    qkern.save(clone(qkern.ProjectedKernel(CHAIN, observables=observables)), tmp_path / "k.qkern")
    kernel = qkern.load(tmp_path / "k.qkern")
    assert kernel.observables == observables
    expected = reference.pauli_means(CHAIN(X), resolve(observables, CHAIN(X)))
    np.testing.assert_allclose(kernel.transform(X), expected, atol=1e-12)


def test_two_letters_need_a_coupling():
    with pytest.raises(ValueError, match="couples none"):
        resolve(["ZZ"], qkern.AngleFeatureMap()(X))


@pytest.mark.parametrize("weights", [None, "auto"])
def test_an_estimators_fitted_kernel_names_its_features(weights):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    kernel = qkern.ProjectedKernel(observables=["X", "ZZ"], weights=weights)
    fitted = qkern.QuantumSVC(kernel, C=1).fit(rows, rows[:, 0] > 0).kernel_
    assert fitted.get_feature_names_out().tolist() == ["X0", "X1", "Z0Z1"]
    assert fitted.transform(rows).shape == (30, 3)
