"""Published data sets, read from the folder that QKERN_DATA names. Tests skip without it."""

import os
from pathlib import Path

import pandas as pd
import pytest
from sklearn import datasets

SEVEN_TABLES = ("iris", "wine", "breast_cancer", "digits", "ionosphere", "pima", "banknote")
_FILES = {
    "ionosphere": "ionosphere.csv",
    "pima": "pima-indians-diabetes.csv",
    "banknote": "banknote_authentication.csv",
}


def path(name):
    folder = os.environ.get("QKERN_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"QKERN_DATA does not hold {name}")
    return Path(folder) / name


def labelled(name):
    """X and y of a file with no header and the label last."""
    frame = pd.read_csv(path(name), header=None)
    return frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy()


def table(name):
    """X and y of one of SEVEN_TABLES."""
    if name in _FILES:
        return labelled(f"tables/{_FILES[name]}")
    return getattr(datasets, f"load_{name}")(return_X_y=True)


def havlicek(depth=None):
    """X, y, X_test and y_test of the kernel experiment, or of the variational one at a depth."""
    stem = "Direct_Kernel_Set_I" if depth is None else f"Variational_Set_I_d{depth}"
    parts = []
    for suffix in ("Training", "Classifications_ResultsOnly"):
        file = path(f"havlicek/{stem}_{suffix}.csv")
        values = pd.read_csv(file, usecols=[1, 2, 3]).dropna().to_numpy(float)
        parts += [values[:, :2], values[:, 2].astype(int)]
    return tuple(parts)


def bowles_tasks():
    return pd.read_csv(path("bowles/verified.csv"))["task"].tolist()


def bowles(task):
    """X, y, X_test and y_test."""
    return (*labelled(f"bowles/{task}_train.csv"), *labelled(f"bowles/{task}_test.csv"))


def suite():
    """Each table's name, task, X, y and reference scores. Row i belongs to fold i mod 4."""
    for reference in pd.read_csv(path("suite/reference.csv")).itertuples():
        frame = pd.read_csv(path(f"suite/{reference.table}.csv"))
        frame = frame[~frame.iloc[:, :-1].duplicated()].sample(frac=1, random_state=0)[:1500]
        yield reference.table, reference.task, frame.iloc[:, :-1], frame.iloc[:, -1], reference
