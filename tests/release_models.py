"""What the files in persistence/format_1 share with the script that wrote them.

The files name this module and its classes, so those names must stay.
"""

import numpy as np
import pandas as pd
from sklearn.base import is_regressor

import qkern

X = np.sin(np.arange(48.0) ** 2).reshape(24, 2)
TARGETS = X.sum(axis=1)
LABELS = np.array(["low", "middle", "high"])[np.digitize(TARGETS, [-0.4, 0.4])]
FRAME = pd.DataFrame({"a": np.where(X[:, 0] > 0.9, np.nan, X[:, 0]), "b": [*"uvw"] * 8})
NEW = np.cos(np.arange(8.0) ** 2).reshape(4, 2)
METHODS = ("__call__", "transform", "decision_function", "decision_std", "predict_proba", "predict")


class OwnMap(qkern.FeatureMap):
    def __init__(self, start):
        self.start = start

    def encode(self, X):
        return self.start.then(qkern.rotations("Y", range(X.shape[1]), X))


class OwnSVC(qkern.QuantumSVC):
    pass


def targets_of(model):
    return TARGETS if is_regressor(model) else LABELS


def outputs(model, rows=NEW):
    return getattr(model, "decision_function", model.predict)(rows)


def on_a_simulator(model):
    model.kernel_.set_params(backend=qkern.Simulator())
    return model


# What is done to a loaded model, by the last word of its file's name.
SEQUELS = {
    "streaming": lambda model: model.partial_fit(X[16:], targets_of(model)[16:]),
    "warming": lambda model: model.partial_fit(X[16:], targets_of(model)[16:]),
    "tuning": lambda model: model.partial_fit(X[16:17], targets_of(model)[16:17]),
    "warm": lambda model: model.fit(X, TARGETS > 0),
    "device": on_a_simulator,
}


def messy_rows():
    """Rows to train on, and new ones with words and values that those lack."""
    n = np.arange(40)
    rows = pd.DataFrame(
        {
            "mass": [f"{i * 7 % 40 + 0.5} kg" for i in n],
            "pay": [f"{i * 11 % 37}k" for i in n],
            "level": np.where(n % 5, n * 3 % 17 / 10, "<0.5"),
            "ratio": np.where(n % 7, n * 5 % 23 / 10, np.inf),
            "sex": np.where(n % 3, "male", "female"),
        }
    )
    new = rows[:8].assign(sex=["M", None, "male", "female"] * 2)
    return rows, new.assign(mass=["heavy", "500 g", *new["mass"][2:]])
