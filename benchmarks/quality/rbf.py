"""The accuracy of the RBF models with no arguments, and of their circuits under shots."""

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import StratifiedKFold, cross_val_score

import qkern
from benchmarks.quality.kernel_models import models, show
from qkern.papers.shao.patterns import FIGURE_5, PATTERNS
from tests import published

CLASSIFIERS = (qkern.QuantumRBFClassifier, qkern.TensorSVC, qkern.RBFNetworkClassifier)
REGRESSORS = (qkern.QuantumRBFRegressor, qkern.RBFNetworkRegressor)


def header(*cells):
    names = [cell if isinstance(cell, str) else f"`{cell.__name__}()`" for cell in cells]
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def awkward_tables():
    def generated(n_columns, **settings):
        return make_classification(1000, n_columns, random_state=7, **settings)

    X, y = generated(8, n_informative=5)
    return {
        "90% of one class": generated(10, n_informative=6, weights=[0.9]),
        "10 classes": generated(12, n_informative=8, n_classes=10, n_clusters_per_class=1),
        "25 of 30 columns noise": generated(30, n_informative=5, n_redundant=0),
        "heavy tails": (np.sinh(1.5 * X), y),
    }


def accuracy_table():
    header("5-fold accuracy", *CLASSIFIERS, "tuned RBF SVC")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    real = {name: published.table(name) for name in published.SEVEN_TABLES}
    for tables in (real, awkward_tables()):
        rows = []
        for name, (X, y) in tables.items():
            contenders = [*(make() for make in CLASSIFIERS), models(X.shape[1])[-1]]
            rows.append([cross_val_score(model, X, y, cv=folds).mean() for model in contenders])
            show(name, rows[-1])
        show("**mean**", np.mean(rows, axis=0))


def pattern_table():
    header(
        "`QuantumRBFClassifier`, M = 1024", "RCP", "INF", "paper's σ: RCP", "INF", "at 10⁶ shots"
    )
    for name in FIGURE_5:
        train, test = PATTERNS[name](1024, 0), PATTERNS[name](4096, 1)
        fitted = [qkern.QuantumRBFClassifier(sigma).fit(*train) for sigma in ("auto", "paper")]
        scores = [model.score(*rows) for model in fitted for rows in (train, test)]
        fitted[1].set_params(backend=qkern.Simulator(shots=10**6, random_state=0))
        show(name, [*scores, fitted[1].score(*test)])


def franke(u, v):
    u, v = 9 * u, 9 * v
    return (
        0.75 * np.exp(-((u - 2) ** 2 + (v - 2) ** 2) / 4)
        + 0.75 * np.exp(-((u + 1) ** 2) / 49 - (v + 1) / 10)
        + 0.5 * np.exp(-((u - 7) ** 2 + (v - 3) ** 2) / 4)
        - 0.2 * np.exp(-((u - 4) ** 2) - (v - 7) ** 2)
    )


def regression_table():
    header("R², M = 1024", *REGRESSORS)
    X = np.random.default_rng(0).uniform(size=(4096, 2))
    functions = {
        "sinc": (X[:, :1], np.sinc(8 * X[:, 0] - 4)),
        "Franke": (X, franke(*X.T)),
        "sin·cos": (X, np.sin(2 * np.pi * X[:, 0]) * np.cos(2 * np.pi * X[:, 1])),
        "Friedman 1": make_friedman1(4096, 10, random_state=0),
    }
    for name, (X, y) in functions.items():
        show(
            name, [make().fit(X[:1024], y[:1024]).score(X[1024:], y[1024:]) for make in REGRESSORS]
        )


def main():
    accuracy_table()
    pattern_table()
    regression_table()


if __name__ == "__main__":
    main()
