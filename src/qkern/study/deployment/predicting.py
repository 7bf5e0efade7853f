"""Predicting a table's rows with a saved model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qkern.persistence import load
from qkern.study.deployment.backends import backend_owner, choose_backend
from qkern.study.deployment.descriptions import describe_backend
from qkern.tables.model import TableModel
from qkern.tables.preparing.matching import rows_for
from qkern.tables.table import Table


def load_with_rows(
    path: Path, read: Callable[[list[str]], Table], backend_options: dict[str, Any], seed: int
) -> tuple[Any, Any, list[str]]:
    """A saved estimator on the backend that is asked for, the rows as it takes them, and notes.

    `read` gives the table, once it is told which columns to expect.
    """
    model = load(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which does not predict.")
    if isinstance(model, TableModel):
        encoder, model = model.encoder_, model.model_
        table = read(encoder.names_)
        rows, notes = encoder.transform(table), encoder.describe(table, fitted_on=False)
    else:
        table = read(list(getattr(model, "feature_names_in_", ())))
        rows, notes = rows_for(model, table)
    owner = backend_owner(model)
    saved: Any = getattr(owner, "backend", None)
    if hasattr(saved, "detached") and "backend" not in backend_options:
        raise ValueError(
            f"{path} was fitted for {describe_backend(saved)}, and a model file holds no "
            f"connection. Say where to predict: --backend {saved.backend} or --backend simulator."
        )
    if (backend := choose_backend(backend_options, seed, saved)) is not None:
        if owner is None:
            raise ValueError(f"The model in {path} runs no circuits, so it takes no backend.")
        owner.set_params(backend=backend)
    if (backend := backend or saved) is not None:
        notes.append(f"Circuits run on {describe_backend(backend)}.")
    return model, rows, table.notes + notes


def predict_columns(model: Any, rows: Any, proba: bool) -> tuple[list[str], list[list[Any]]]:
    """The names and values of a column of predictions, and if asked one for each class."""
    if not proba:
        return ["prediction"], [model.predict(rows).tolist()]
    if not hasattr(model, "predict_proba"):
        raise ValueError(
            f"A {type(model).__name__} like this one gives no probabilities. Leave out "
            "--proba, or fit a classifier that has them, such as --model svm."
        )
    probabilities = model.predict_proba(rows)  # one pass, so shots cannot make the label disagree
    labels = model.classes_[probabilities.argmax(axis=1)]
    names = ["prediction", *(f"probability_{label}" for label in model.classes_)]
    return names, [labels.tolist(), *probabilities.T.tolist()]
