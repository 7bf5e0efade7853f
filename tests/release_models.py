"""What the tests of released model files share with the scripts that wrote those files.

The files name this module and its classes, so those names must stay.
"""

import re
from zipfile import ZipFile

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


OWN = [OwnMap, OwnSVC]


def saved_and_loaded(model, path):
    qkern.save(model, path, trusted=OWN)
    return qkern.load(path, trusted=OWN)


def qkern_classes_in(file):
    with ZipFile(file) as archive:
        schema = archive.read("schema.json").decode()
    return set(re.findall(r'"__class__":"(\w+)","__module__":"qkern\.', schema))


def assert_same_answer(found, expected, question, tolerance=1e-7):
    """Compare an answer with the one that was kept as JSON. A dict holds several."""
    if isinstance(expected, dict):
        for key, each in expected.items():
            assert_same_answer(found[key], each, f"{question}: {key}", tolerance)
    elif np.asarray(found).dtype.kind == "f":
        assert np.shape(found) == np.shape(expected), question
        np.testing.assert_allclose(found, expected, atol=tolerance, err_msg=question)
    else:
        assert np.asarray(found).tolist() == expected, question


def targets_of(model):
    return TARGETS if is_regressor(model) else LABELS


def outputs(model, rows=NEW):
    return getattr(model, "decision_function", model.predict)(rows)


def on_a_simulator(model):
    estimator = model.model_ if hasattr(model, "encoder_") else model
    owner = estimator if hasattr(estimator, "backend") else estimator.kernel_
    owner.set_params(backend=qkern.Simulator())
    return model


# What is done to a loaded model, by the last word of its file's name.
SEQUELS = {
    "streaming": lambda model: model.partial_fit(X[16:], targets_of(model)[16:]),
    "warming": lambda model: model.partial_fit(X[16:], targets_of(model)[16:]),
    "tuning": lambda model: model.partial_fit(X[16:17], targets_of(model)[16:17]),
    "warm": lambda model: model.fit(X, TARGETS > 0),
    "continued": lambda model: model.set_params(max_iter=1).fit(X, targets_of(model)),
    "device": on_a_simulator,
}


def sequel_of(name):
    return SEQUELS.get(name.split("-")[-1])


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
