"""The kernel method and the variational classifier, exact and under the paper's noise."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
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
DEVICE_NOISE = Noise(one_qubit=1e-3, two_qubit=0.0373, readout=0.05)
"""The errors that the paper reports for its device."""
CONDITIONS = ("exact", "noisy", "mitigated")
NOISY_CONDITIONS = ("noisy", "mitigated")
PUBLISHED_LABEL = "published (device)"

# The paper's protocol.
_TRAINING_ROWS = 40
_KERNEL_SHOTS = 50_000
_SPSA_STEPS = 250
_TRAINING_SHOTS = 2_000
_CLASSIFYING_SHOTS = 20_000


class DataSet(NamedTuple):
    """The training rows and the test rows of one artificial data set."""

    X: Array
    y: Array
    X_test: Array
    y_test: Array


def data_set(seed: int, n_test: int) -> DataSet:
    """A data set by the paper's recipe. Each seed has its own random unitary."""
    X, y = make_havlicek(_TRAINING_ROWS + n_test, random_state=seed)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, train_size=_TRAINING_ROWS, stratify=y, random_state=seed
    )
    return DataSet(X=X_train, y=y_train, X_test=X_test, y_test=y_test)


def backend(condition: str, shots: int, seed: int) -> Simulator:
    """The simulator for one of the `CONDITIONS`.

    Mitigation is the paper's: readout inversion, and first-order zero-noise extrapolation.
    """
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
    """The paper's kernel method, fitted under one of the `CONDITIONS`."""
    kernel = FidelityKernel(ZZFeatureMap(), backend=backend(condition, _KERNEL_SHOTS, seed))
    return QuantumSVC(kernel, C=1.0).fit(X, y)


def variational_model(
    X: Array, y: Array, depth: int, condition: str, seed: int
) -> VariationalClassifier:
    """The fitted variational classifier: exact with qkern's defaults, or else as in the paper."""
    model = VariationalClassifier(ZZFeatureMap(), depth=depth, random_state=seed)
    if condition != "exact":
        model.set_params(
            optimizer="spsa", loss="sigmoid", max_iter=_SPSA_STEPS, tol=0, n_restarts=1
        )
    model.set_params(backend=backend(condition, _TRAINING_SHOTS, seed)).fit(X, y)
    return model.set_params(backend=backend(condition, _CLASSIFYING_SHOTS, seed))


def classical_model(X: Array, y: Array) -> GridSearchCV:
    """A tuned Gaussian SVM, as a classical baseline for the same rows."""
    grid = {"C": [1, 10, 100], "gamma": [0.1, 1, 10]}
    return GridSearchCV(SVC(), grid, cv=4).fit(X, y)


class Results:
    """Every model under every condition, on each data set, and their test success in percent.

    Attributes
    ----------
    sets : the data sets. Each list of models or of successes has an item for each.
    kernel : the kernel models, by condition.
    variational : the variational models, by condition and depth.
    kernel_success : by condition, and also for the classical SVM.
    variational_success : by condition, with shape (depths, sets).
    grams : the first set's training matrix, sorted by label, by condition.
    """

    def __init__(self, n_sets: int, n_test: int) -> None:
        self.sets = [data_set(seed, n_test) for seed in range(n_sets)]
        self.kernel: dict[str, list[QuantumSVC]] = {}
        self.variational: dict[tuple[str, int], list[VariationalClassifier]] = {}
        for condition in CONDITIONS:
            self.kernel[condition] = [
                kernel_model(data.X, data.y, condition, seed) for seed, data in enumerate(self.sets)
            ]
        for condition, depth in track(list(product(CONDITIONS, DEPTHS)), "Training"):
            self.variational[condition, depth] = [
                variational_model(data.X, data.y, depth, condition, seed)
                for seed, data in enumerate(self.sets)
            ]

        self.kernel_success = {}
        self.variational_success = {}
        self.grams = {}
        first = self.sets[0]
        sorted_by_label = first.X[np.argsort(first.y, kind="stable")]
        for condition in CONDITIONS:
            self.kernel_success[condition] = self._success(self.kernel[condition])
            by_depth = [self._success(self.variational[condition, depth]) for depth in DEPTHS]
            self.variational_success[condition] = np.array(by_depth)
            self.grams[condition] = self.kernel[condition][0].kernel_(sorted_by_label)
        classical = [classical_model(data.X, data.y) for data in self.sets]
        self.kernel_success["classical RBF SVC"] = self._success(classical)

    def _success(self, models: Iterable[BaseEstimator]) -> list[float]:
        """Each data set's test accuracy in percent, given the model that was fitted on it."""
        return [
            100 * model.score(data.X_test, data.y_test)
            for data, model in zip(self.sets, models, strict=True)
        ]
