"""The kernel method and the variational classifier, exact and under the paper's noise."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC

from qkern import FidelityKernel, Noise, QuantumSVC, Simulator, VariationalClassifier, ZZFeatureMap
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern.datasets import make_havlicek

PUBLISHED_KERNEL = (100.0, 100.0, 94.75)
"""Success in percent on the device, for the paper's three data sets."""
PUBLISHED_VARIATIONAL = (86.9, 95.7, 99.25, 98.7, 99.6)
"""The same at depths 0 to 4, as the mean over those sets."""
DEPTHS = range(len(PUBLISHED_VARIATIONAL))
DEVICE_NOISE = Noise(1e-3, two_qubit=0.0373, readout=0.05)
CONDITIONS = ("exact", "noisy", "mitigated")
PUBLISHED_LABEL = "published (device)"


class DataSet(NamedTuple):
    X: Array
    X_test: Array
    y: Array
    y_test: Array


def data_set(seed: int, n_test: int) -> DataSet:
    X, y = make_havlicek(40 + n_test, random_state=seed)
    return DataSet(*train_test_split(X, y, train_size=40, stratify=y, random_state=seed))


def backend(condition: str, shots: int, seed: int) -> Simulator:
    """Mitigation is the paper's: readout inversion, and first-order zero-noise extrapolation."""
    if condition == "exact":
        return Simulator()
    return Simulator(
        shots=shots,
        noise=DEVICE_NOISE,
        mitigation=("readout", "zne") if condition == "mitigated" else (),
        zne_scales=(1, 3),
        random_state=seed,
    )


def kernel_model(X: Array, y: Array, condition: str, seed: int) -> QuantumSVC:
    kernel = FidelityKernel(ZZFeatureMap(), backend=backend(condition, 50_000, seed))
    return QuantumSVC(kernel, C=1.0).fit(X, y)


def variational_model(
    X: Array, y: Array, depth: int, condition: str, seed: int
) -> VariationalClassifier:
    """Exact with the library's defaults, or else by the paper's protocol."""
    model = VariationalClassifier(ZZFeatureMap(), depth=depth, random_state=seed)
    if condition != "exact":
        model.set_params(optimizer="spsa", loss="sigmoid", max_iter=250, tol=0, n_restarts=1)
    model.set_params(backend=backend(condition, 2000, seed)).fit(X, y)
    return model.set_params(backend=backend(condition, 20_000, seed))


class Results:
    """Every model under every condition, on each data set, and their test success in percent."""

    def __init__(self, n_sets: int, n_test: int) -> None:
        self.sets = sets = [data_set(seed, n_test) for seed in range(n_sets)]
        self.kernel = {
            condition: [kernel_model(s.X, s.y, condition, seed) for seed, s in enumerate(sets)]
            for condition in CONDITIONS
        }
        self.variational = {
            (c, depth): [variational_model(s.X, s.y, depth, c, seed) for seed, s in enumerate(sets)]
            for c, depth in track([(c, d) for c in CONDITIONS for d in DEPTHS], "Training")
        }
        self.by_set = {c: self._success(self.kernel[c]) for c in CONDITIONS}
        rbf = GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [0.1, 1, 10]}, cv=4)
        self.by_set["classical RBF SVC"] = self._success(rbf.fit(s.X, s.y) for s in sets)
        self.by_depth = {
            c: np.array([self._success(self.variational[c, d]) for d in DEPTHS]) for c in CONDITIONS
        }
        by_label = sets[0].X[np.argsort(sets[0].y, kind="stable")]
        self.grams = {c: self.kernel[c][0].kernel_(by_label) for c in CONDITIONS}

    def _success(self, models: Iterable[Any]) -> list[float]:
        return [100 * m.score(s.X_test, s.y_test) for s, m in zip(self.sets, models, strict=True)]
