"""Equal shots on all pairs of a fidelity kernel, beside learned landmarks on a fifth of them."""

import math
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score

from qkern import (
    DataWarning,
    FidelityKernel,
    IQPFeatureMap,
    QuantumRidge,
    QuantumRidgeClassifier,
    QuantumSVC,
    QuantumSVR,
    Scaling,
    Simulator,
)
from qkern.rehearsal.spending import LANDMARKS, on_all_pairs, on_learned_landmarks
from tests import published

TEN_MINUTES = 2_400_000
MOST_ROWS = 800
FOLDS = 4


def table(name):
    frame = pd.read_csv(published.path(f"suite/{name}.csv"))
    frame = frame[~frame.iloc[:, :-1].duplicated()].sample(frac=1, random_state=0)[:MOST_ROWS]
    X = pd.get_dummies(frame.iloc[:, :-1]).astype(float)
    return X.fillna(X.median()).to_numpy(), frame.iloc[:, -1].to_numpy()


def chain_kernel(X):
    """The chain kernel at the middle bandwidth of those that the models try by themselves."""
    scaling = Scaling.robust(X)
    bandwidth = 1 / scaling.spread(X)
    feature_map = IQPFeatureMap(entanglement="linear", bandwidth=bandwidth)
    return FidelityKernel(feature_map, scaling=scaling.within_a_turn(bandwidth))


def held_out_score(model, X, y):
    """The score of all folds' predictions together. Each fold has shots of its own."""
    predictions = np.empty_like(y if is_classifier(model) else y.astype(float))
    for fold in range(FOLDS):
        test = np.arange(len(X)) % FOLDS == fold
        backend = (model.kernel.backend or Simulator()).but(random_state=fold)
        fitted = clone(model).set_params(kernel__backend=backend).fit(X[~test], y[~test])
        predictions[test] = fitted.predict(X[test])
    return (accuracy_score if is_classifier(model) else r2_score)(y, predictions)


def scores(name, task):
    X, y = table(name)
    kernel = chain_kernel(X)
    if task == "classification":
        svm, ridge = QuantumSVC(kernel), QuantumRidgeClassifier(kernel)
    else:
        svm, ridge = QuantumSVR(kernel), QuantumRidge(kernel)
    n_rows = len(X) - len(X) // FOLDS
    n_predict = math.ceil(len(X) / FOLDS)
    models = [
        ridge,
        on_all_pairs(svm, n_rows, n_predict, TEN_MINUTES).model,
        on_all_pairs(ridge, n_rows, n_predict, TEN_MINUTES).model,
        on_learned_landmarks(svm, LANDMARKS[0], n_rows, n_predict, TEN_MINUTES // 5).model,
        on_learned_landmarks(svm, LANDMARKS[0], n_rows, n_predict, TEN_MINUTES).model,
    ]
    return [held_out_score(model, X, y) for model in models]


def main():
    warnings.simplefilter("ignore", DataWarning)
    print(
        "| table | exact ridge | all pairs, SVM | all pairs, ridge | learned landmarks, a fifth of "
        "the shots | the same, all shots | a fifth reaches both |\n|---|---|---|---|---|---|---|"
    )
    rows, reached = [], []
    for name, task in pd.read_csv(published.path("suite/reference.csv"))[["table", "task"]].values:
        row = scores(name, task)
        _, all_pairs_svm, all_pairs_ridge, on_a_fifth, _ = row
        rows.append(row)
        reached.append(on_a_fifth >= max(all_pairs_svm, all_pairs_ridge))
        cells = [name, *(f"{score:.3f}" for score in row), "yes" if reached[-1] else "no"]
        print(f"| {' | '.join(cells)} |", flush=True)
    means = " | ".join(f"{score:.3f}" for score in np.mean(rows, axis=0))
    print(f"| **mean** | {means} | {sum(reached)} of {len(rows)} |")


if __name__ == "__main__":
    main()
