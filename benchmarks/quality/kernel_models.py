"""The accuracy of the SVM and the ridge classifier with no arguments, beside a tuned RBF SVC."""

import numpy as np
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from qkern import QuantumRidgeClassifier, QuantumSVC
from tests import published


def models(n_columns):
    grid = {"C": [0.3, 3, 30, 300], "gamma": 4.0 ** np.arange(-3, 2) / n_columns}
    return (
        QuantumSVC(),
        QuantumRidgeClassifier(),
        make_pipeline(StandardScaler(), GridSearchCV(SVC(), grid)),
    )


def show(name, scores):
    print(f"| {name} | {' | '.join(f'{score:.3f}' for score in scores)} |", flush=True)


def main():
    print(
        "| data | `QuantumSVC()` | `QuantumRidgeClassifier()` | tuned RBF SVC |\n|---|---|---|---|"
    )
    folds, rows = StratifiedKFold(5, shuffle=True, random_state=0), []
    for name in published.SEVEN_TABLES:
        X, y = published.table(name)
        rows.append([cross_val_score(model, X, y, cv=folds).mean() for model in models(X.shape[1])])
        show(name, rows[-1])
    show("**mean**", np.mean(rows, axis=0))
    X, y, X_test, y_test = published.havlicek()
    show("Havlíček's points", [model.fit(X, y).score(X_test, y_test) for model in models(2)])


if __name__ == "__main__":
    main()
