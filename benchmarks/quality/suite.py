"""The SVMs and ridge models with no arguments on 21 public tables, beside CatBoost and an SVM."""

import time
import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.base import clone
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

import qkern
from qkern.tables.model import TableEncoder, TableModel
from tests import published

FOLDS = 4
OURS = "`QuantumSVC()`, `QuantumSVR()`"


def as_numbers():
    return make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


def models(classifies, X, y):
    """Each takes raw rows, and may use both cores."""
    svm = qkern.QuantumSVC() if classifies else qkern.QuantumSVR()
    ridge = qkern.QuantumRidgeClassifier() if classifies else qkern.QuantumRidge()
    encoder = TableEncoder(by_name=True)
    scaling = qkern.Scaling.ranked(clone(encoder).fit_transform(X, y))
    no_circuit = svm.but(kernel=qkern.RadialKernel(weights="auto", scaling=scaling))
    boosting = CatBoostClassifier if classifies else CatBoostRegressor
    width = as_numbers().fit_transform(X).shape[1]
    grid = {"C": [0.3, 3, 30, 300], "gamma": 4.0 ** np.arange(-2, 2) / width}
    search = GridSearchCV(SVC() if classifies else SVR(), grid, cv=3, n_jobs=-1)
    if not classifies:
        search = TransformedTargetRegressor(search, transformer=StandardScaler())
    return {
        OURS: TableModel(svm),
        "the ridge models": TableModel(ridge),
        "the SVMs with no circuit": TableModel(no_circuit, encoder=encoder),
        "CatBoost": make_pipeline(as_numbers(), boosting(verbose=0, allow_writing_files=False)),
        "tuned RBF SVM": make_pipeline(as_numbers(), StandardScaler(), search),
    }


def cross_validate(classifies, X, y):
    """Each model's score on all held-out rows together, and its mean seconds for a fit."""
    folds, predictions, seconds = np.arange(len(y)) % FOLDS, {}, {}
    for fold in range(FOLDS):
        train = X[folds != fold], y[folds != fold]
        for name, model in models(classifies, *train).items():
            time.sleep(0.1)  # the last model's idle threads spin for a while
            start = time.perf_counter()
            model.fit(*train)
            seconds[name] = seconds.get(name, 0) + (time.perf_counter() - start) / FOLDS
            predictions.setdefault(name, []).extend(np.ravel(model.predict(X[folds == fold])))
    truth = y.to_numpy()[np.argsort(folds, kind="stable")]
    metric = accuracy_score if classifies else r2_score
    return {name: metric(truth, guesses) for name, guesses in predictions.items()}, seconds


def show(name, values, form=".3f"):
    print(f"| {name} | {' | '.join(format(value, form) for value in values)} |", flush=True)


def main():
    warnings.simplefilter("ignore")
    X, y = qkern.datasets.load("iris", as_frame=True)
    for model in (warm := models(True, X, y)).values():
        model.fit(X, y)  # compiles, and starts the grid search's workers
    print(f"| table | {' | '.join(warm)} |\n|{'---|' * (1 + len(warm))}")
    scores, seconds = {}, []
    for name, task, X, y, _ in published.suite():
        scores[task, name], times = cross_validate(task == "classification", X, y)
        seconds.append(times)
        show(name, scores[task, name].values())
    table, total = pd.DataFrame(scores).T, pd.DataFrame(seconds).sum()
    show("**mean accuracy**", table.loc["classification"].mean())
    show("**mean R²**", table.loc["regression"].mean())
    show("**mean**", table.mean())
    show("seconds, for one fit of each table", total, ".1f")
    show("that over qkern's SVMs", total / total[OURS], ".1f")


if __name__ == "__main__":
    main()
