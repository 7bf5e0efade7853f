"""The RBF models, beside scikit-learn's SVMs."""

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import qkern
from benchmarks.harness import Case, scores_within
from benchmarks.suites.estimators import fit_case, standard_friedman, table

CLASSIFIERS = (qkern.QuantumRBFClassifier(), qkern.TensorSVC(), qkern.RBFNetworkClassifier())


def name(model):
    return f"`{type(model).__name__}`"


def moons(n_rows, _, random_state):
    return make_moons(n_rows, noise=0.3, random_state=random_state)


def checkerboard(n_rows, _, random_state):
    X = np.random.default_rng(random_state).uniform(0, 4, (n_rows, 2))
    return X, np.floor(X).sum(axis=1) % 2


def fit_and_predict(model):
    def set_up(data):
        X, y, X_test, y_test = data
        return lambda: clone(model).fit(X, y).score(X_test, y_test)

    return set_up


def grid_search(svm, n_columns, n_penalties=4, n_jobs=-1):
    """Three widths are the fewest that an RBF model tries, each with all of its penalties."""
    grid = {"C": np.geomspace(0.1, 100, n_penalties), "gamma": np.array([0.25, 1, 4]) / n_columns}
    search = make_pipeline(StandardScaler(), GridSearchCV(svm, grid, cv=3, n_jobs=n_jobs))
    return {f"`GridSearchCV({type(svm).__name__}())`": search}


def cases():
    for generate in (moons, checkerboard):
        yield Case(
            f"`QuantumRBFClassifier`, fit and predict, 50,000 × 2, {generate.__name__}",
            table(50_000, 2, generate),
            fit_and_predict(qkern.QuantumRBFClassifier()),
            {"`SVC()`": fit_and_predict(SVC())},
            target=5,
            agree=scores_within(0.01),
            remark=lambda score: f"scores {score:.3f}",
        )
    noisy = {"n_informative": 6, "flip_y": 0.05}
    for model in CLASSIFIERS:
        peers = grid_search(SVC(), 8, 15 if model is CLASSIFIERS[-1] else 4)
        yield fit_case(
            f"self-tuning {name(model)}, 2,000 × 8", table(2000, 8, **noisy), model, peers
        )
    yield fit_case(
        "self-tuning `QuantumRBFClassifier`, 200 × 8",
        table(200, 8, **noisy),
        CLASSIFIERS[0],
        grid_search(SVC(), 8, n_jobs=1),  # at this size, workers cost more than they save
    )
    for model in (qkern.QuantumRBFRegressor(), qkern.RBFNetworkRegressor()):
        rows, peers = table(2000, 10, standard_friedman), grid_search(SVR(), 10, 15)
        yield fit_case(f"self-tuning {name(model)}, 2,000 × 10", rows, model, peers)
    for rows, size in ((table(10**6, 2, moons), 2), (table(10**6, 20, **noisy), 20)):
        yield fit_case(f"`QuantumRBFClassifier`, 1,000,000 × {size}", rows, CLASSIFIERS[0], {})
