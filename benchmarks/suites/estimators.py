"""The SVMs and ridge models, through the estimator and through a Pipeline."""

import warnings
from functools import partial

import numpy as np
from sklearn import kernel_approximation
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.decomposition import KernelPCA
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, scale
from sklearn.svm import SVC, SVR

import qkern
from benchmarks import simulators
from benchmarks.harness import Case, angles, equal_to, scores_within
from qkern.learning.data import TrainingData
from qkern.models.defaults import BANDWIDTHS, default_kernels
from qkern.models.svm.grid import C_GRID

TEST_ROWS = 5000
SMALL_CALLS = "Most is NumPy's time for each call, in checking the row and building its angles."
ZZ = qkern.ZZFeatureMap(bandwidth=0.3)


def table(n_rows, n_columns, generate=make_classification, **settings):
    def make(rng):
        X, y = generate(n_rows + TEST_ROWS, n_columns, random_state=rng.integers(2**31), **settings)
        return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:]

    return make


def fitting(model):
    """Times the fit alone. The result scores the model when it is called."""

    def set_up(data):
        X, y, X_test, y_test = data
        with warnings.catch_warnings(action="ignore"):
            clone(model).fit(X[:100], y[:100])  # starts a grid search's workers
        return lambda: partial(clone(model).fit(X, y).score, X_test, y_test)

    return set_up


def fit_case(name, make_input, ours, peers, target=2, reason=""):
    peers = {peer: fitting(model) for peer, model in peers.items()}
    check = scores_within(0.01)
    return Case(
        name,
        make_input,
        fitting(ours),
        peers,
        target,
        agree=lambda our_score, their_score: check(our_score(), their_score()),
        remark=lambda score: f"scores {score():.3f}",
        reason=reason,
    )


def grid_search(svm, n_columns, n_jobs=-1):
    """As many widths as qkern tries kernels on ordinary columns, over its first family's range."""
    X = np.random.default_rng(0).normal(0, 100, (10, n_columns))
    families = default_kernels(TrainingData.of(X, X[:, 0], "regression"))
    widths = np.geomspace(BANDWIDTHS[0], BANDWIDTHS[-1], sum(len(f.candidates) for f in families))
    grid = {"C": C_GRID, "gamma": widths**2 / (4 * n_columns)}
    return make_pipeline(StandardScaler(), GridSearchCV(svm, grid, cv=3, n_jobs=n_jobs))


def standard_friedman(n_rows, n_columns, random_state):
    X, y = make_friedman1(n_rows, n_columns, noise=1.0, random_state=random_state)
    return X, scale(y)


def given_kernel_ours(data):
    X, y, X_test, _ = data
    model = make_pipeline(MinMaxScaler(), qkern.QuantumSVC(qkern.FidelityKernel(ZZ), C=1))
    return lambda: model.fit(X, y).decision_function(X_test[: len(X)])


def given_kernel_qulacs(data):
    X, y, X_test, _ = data
    rows = MinMaxScaler().fit(X).transform(np.vstack([X, X_test[: len(X)]]))
    prepare = simulators.qulacs_states(ZZ, rows, lambda state: state.get_vector())

    def run():
        train, test = np.split(prepare(), 2)
        svm = SVC(kernel="precomputed").fit(simulators.squared_overlaps(train, train), y)
        block = simulators.squared_overlaps(test, train[svm.support_])
        return block @ svm.dual_coef_[0] + svm.intercept_

    return run


def fitted_on(X):
    return qkern.QuantumSVC(qkern.FidelityKernel(ZZ), C=1).fit(X[1:], X[1:, 0] > X[1:, 1])


def one_row_ours(X):
    model = fitted_on(X)
    model.predict(X[1:2])
    return partial(model.decision_function, X[:1])


def one_row_qulacs(X):
    """The states of the support vectors are kept, as a careful user would keep them."""
    model = fitted_on(X)
    support, new = (
        simulators.qulacs_states(ZZ, rows, lambda state: state.get_vector())
        for rows in (model.support_vectors_, X[:1])
    )
    kept = support()
    return lambda: simulators.squared_overlaps(new(), kept) @ model.dual_coef_[0] + model.intercept_


def one_row_by(model):
    """The result counts the predictions that differ from those of one call."""

    def set_up(X):
        fitted = clone(model).fit(X[1:], X[1:, 0] > X[1:, 1])
        fitted.predict(X[1:2])
        together = fitted.predict(X[:100])
        return lambda: sum(fitted.predict(X[k : k + 1])[0] != together[k] for k in range(100))

    return set_up


class Precomputed(kernels.Kernel):
    """A Gaussian process has no "precomputed", so this gives its training matrix."""

    def __init__(self, matrix):
        self.matrix = matrix

    def __sklearn_clone__(self):
        return self

    def __call__(self, X, Y=None, eval_gradient=False):
        matrix = self.matrix.copy()  # the process adds to its diagonal
        return (matrix, np.empty((*matrix.shape, 0))) if eval_gradient else matrix

    def diag(self, X):
        return self.matrix.diagonal()

    def is_stationary(self):
        return False


def process(kernel, X):
    noisy = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.3, len(X))
    return GaussianProcessRegressor(kernel, alpha=0.1).fit(X, noisy).alpha_


def tuned_process(kernel, X):
    return process(kernels.ConstantKernel() * kernel + kernels.WhiteKernel(), X)


def components(kernel, X):
    return KernelPCA(5, kernel=kernel, random_state=0).fit(X).eigenvalues_


def scikit_learn_cases():
    kernel = qkern.FidelityKernel(ZZ)
    for name, fit, on_matrix in [
        ("`GaussianProcessRegressor`", process, lambda K, X: process(Precomputed(K), X)),
        (
            "the same with a learned amplitude and noise",
            tuned_process,
            lambda K, X: tuned_process(Precomputed(K), X),
        ),
        ("`KernelPCA`", components, lambda K, X: components("precomputed", K)),
    ]:
        yield Case(
            f"{name}, on the ZZ kernel, 2,000 × 10",
            # The optimiser's steps depend on the rows, so both sides keep the same ones.
            lambda _: angles(2000, 10)(np.random.default_rng(0)),
            lambda X, fit=fit: partial(fit, qkern.FidelityKernel(ZZ), X),
            {"the matrix, then a fit on it": lambda X, fit=on_matrix: lambda: fit(kernel(X), X)},
            target=0.83,  # within a fifth
            agree=equal_to(1e-6),
        )


def cases():
    noisy = {"n_informative": 6, "flip_y": 0.05}
    for n_rows in (200, 2000):
        yield fit_case(
            f"self-tuning `QuantumSVC`, {n_rows:,} × 8",
            table(n_rows, 8, **noisy),
            qkern.QuantumSVC(),
            {
                "`GridSearchCV(SVC())`": grid_search(SVC(), 8),
                "the same without workers": grid_search(SVC(), 8, n_jobs=1),
            },
        )
    yield fit_case(
        "self-tuning `QuantumSVC`, 2,000 × 60, 5 classes",
        table(2000, 60, n_informative=12, n_classes=5),
        qkern.QuantumSVC(),
        {"`GridSearchCV(SVC())`": grid_search(SVC(), 60)},
    )
    yield fit_case(
        "self-tuning `QuantumSVR`, 2,000 × 10",
        table(2000, 10, standard_friedman),
        qkern.QuantumSVR(),
        {"`GridSearchCV(SVR())`": grid_search(SVR(), 10)},
    )
    yield fit_case(
        "self-tuning `QuantumSVC`, 20,000 × 8", table(20_000, 8, **noisy), qkern.QuantumSVC(), {}
    )
    for n_rows, n_qubits in [(40, 4), (1500, 10)]:
        yield Case(
            f"Pipeline with the ZZ kernel, fit and predict, {n_rows:,} × {n_qubits}",
            table(n_rows, n_qubits),
            given_kernel_ours,
            {"Qulacs and `SVC`": given_kernel_qulacs},
            agree=equal_to(5e-3),
            reason="Most is scikit-learn's checks, in the scaler, the Pipeline and `SVC`.",
        )
    reading = "Both read every support vector's state from memory."
    for n_qubits, reason in [(4, SMALL_CALLS), (12, reading)]:
        yield Case(
            f"predicting one row, 500 training rows × {n_qubits} qubits",
            angles(501, n_qubits),
            one_row_ours,
            {"Qulacs": one_row_qulacs},
            reason=reason,
        )
    for name, model in [
        ("`QuantumSVC()`", qkern.QuantumSVC()),
        ("the ZZ kernel", qkern.QuantumSVC(qkern.FidelityKernel(ZZ), C=1)),
    ]:
        yield Case(
            f"100 calls of `predict` on one row, by {name}, 500 × 4",
            angles(501, 4),
            one_row_by(model),
            {"`SVC()`": one_row_by(SVC())},
            target=1,
            reason=SMALL_CALLS,
        )
    yield from scikit_learn_cases()
    classical = kernel_approximation.Nystroem(n_components=1000, random_state=0)
    yield fit_case(
        "self-tuning `QuantumRidgeClassifier`, 300,000 × 8, 1,000 landmarks",
        table(300_000, 8, **noisy),
        qkern.QuantumRidgeClassifier(n_landmarks=1000),
        {
            "classical `Nystroem` and ridge": make_pipeline(
                StandardScaler(), classical, RidgeClassifier()
            )
        },
        target=3,
    )
    yield fit_case(
        "self-tuning `QuantumRidgeClassifier`, 1,000,000 × 8",
        table(1_000_000, 8, **noisy),
        qkern.QuantumRidgeClassifier(),
        {},
    )
