"""Predicting and scoring a table's rows with a saved model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from qkern._utils.remarks import collecting
from qkern._utils.wording import counted, quoted
from qkern.cli.actions.backends import backend_owners, choose_backend
from qkern.cli.actions.descriptions import describe_backend
from qkern.learning.data import CLASSIFICATION, REGRESSION, TrainingData
from qkern.persistence import load
from qkern.tables.encoder import TableEncoder
from qkern.tables.inference.plain import PlainInputs
from qkern.tables.inference.target import absent_rows
from qkern.tables.inference.truth import stray_labels, true_classes, true_numbers
from qkern.tables.model import TableModel
from qkern.tables.reading.layout import Expected
from qkern.tables.table import Column, Table, unique_names

_EQUAL_PRIORS = (
    "The model weighs its classes equally, so the probabilities are as if all were equally common, "
    "and overstate a rare one. For the table's own rates, fit with --no-balanced."
)


class SavedModel:
    """A model file on the backend that is asked for, with a table to run on.

    `read` gives the table, once it is told what to expect. `notes` grow as the work goes on.
    """

    def __init__(
        self, path: Path, read: Callable[[Expected], Table], backend: dict[str, Any], seed: int
    ) -> None:
        model = load(path)
        if not hasattr(model, "predict"):
            raise ValueError(f"{path} holds a {type(model).__name__}, which does not predict.")
        self.inputs, self.estimator = _parts(model)
        on_backend = _move(self.estimator, path, backend, seed)
        self.table = read(self.inputs.column_set().expected())
        self.notes = self.table.notes + on_backend

    def rows(self, aside: Sequence[Column] = ()) -> Any:
        """As the estimator takes them. `aside` are columns that were named for other uses."""
        table = self.inputs.column_set().without(self.table, aside)
        rows, notes = self.inputs.encode(table)
        self.notes += notes
        return rows

    def predictions(self, proba: bool, keep: Sequence[str]) -> dict[str, list[Any]]:
        """The columns to keep, one of predictions, and if asked one for each class."""
        model, kept = self.estimator, [self.table.column(key) for key in keep]
        if proba and not hasattr(model, "predict_proba"):
            raise ValueError(
                f"A {type(model).__name__} like this one gives no probabilities. Leave out "
                "--proba, or fit a classifier that has them, such as --model svm."
            )
        rows = self.rows(kept)
        with self._noting():
            outputs = model.predict_proba(rows) if proba else model.predict(rows)
        results = {"prediction": outputs.tolist()}
        if proba:  # one pass, so shots cannot make the label disagree
            results = {"prediction": model.classes_[outputs.argmax(axis=1)].tolist()}
            self.notes += [_EQUAL_PRIORS] * (getattr(model, "class_weight", None) == "balanced")
            names = [f"probability_{label}" for label in model.classes_]
            results |= dict(zip(names, outputs.T.tolist(), strict=True))
        names = unique_names([*results, *(column.name for column in kept)])[len(results) :]
        return dict(zip(names, (column.text.tolist() for column in kept), strict=True)) | results

    def scores(self, target: str | None) -> list[str]:
        """Sentences on how the predictions compare with a column of the table."""
        from qkern.cli.actions.validation import Scored
        from qkern.evaluation.metrics import ACCURACY, BALANCED_ACCURACY, R2

        columns, classifies = self.inputs.column_set(), is_classifier(self.estimator)
        column = columns.target_column(self.table) if target is None else self.table.column(target)
        if classifies:
            y, present, is_new = true_classes(column, self.estimator.classes_)
            self.notes += stray_labels(column, self.estimator.classes_)
            if is_new.any():
                self.notes.append(f"Wrong, being no class of the model: {column.describe(is_new)}.")
        else:
            y, present = true_numbers(column, columns.target_field)
        self.notes += [f"True values: {quoted(column.name)}.", *absent_rows(column, present)]
        rows = self.rows([] if target is None else [column])
        with self._noting():
            predicted = self.estimator.predict(rows[present])
        task, classes = REGRESSION, None
        if classifies:
            predicted = np.searchsorted(self.estimator.classes_, predicted)
            task, classes = CLASSIFICATION, np.arange(y.max() + 1)
        data = TrainingData.of(np.arange(len(y))[:, None], y, task, classes=classes)
        metrics = [ACCURACY, BALANCED_ACCURACY] if classifies else [R2] * bool(np.ptp(y))
        lines = [str(Scored.of(name, data, predicted, counted(len(y), "row"))) for name in metrics]
        if not classifies:
            lines.append(f"The mean absolute error is {np.abs(predicted - y).mean():.6g}.")
        return lines

    @contextmanager
    def _noting(self) -> Iterator[None]:
        with collecting() as notes:
            yield
        # An encoder has counted the far rows already, by the user's own columns.
        self.notes += notes if isinstance(self.inputs, PlainInputs) else []


def _parts(model: Any) -> tuple[TableEncoder | PlainInputs, Any]:
    """What reads a table's columns, and the estimator that takes those numbers."""
    best = getattr(model, "best_estimator_", model)
    if isinstance(best, TableModel):
        return best.encoder_, best.model_
    if isinstance(best, Pipeline) and isinstance(best[0], TableEncoder):
        return best[0], best[1:]
    return PlainInputs(model), model


def _move(model: Any, path: Path, backend_options: dict[str, Any], seed: int) -> list[str]:
    """Give the model the backend that is asked for, and say where it runs."""
    owners, is_named = backend_owners(model), "backend" in backend_options
    devices = [owner.backend for owner in owners if hasattr(owner.backend, "detached")]
    if devices and not is_named:
        raise ValueError(
            f"{path} was fitted for {describe_backend(devices[0])}, and a model file holds no "
            f"connection. Say where to predict: --backend {devices[0].backend} or --backend "
            "simulator."
        )
    if backend_options and not owners:
        raise ValueError(f"The model in {path} runs no circuits, so it takes no backend.")
    saved = [*devices, *(owner.backend for owner in owners), None][0]
    # All parts share a backend that is named, so that its caps cover them together.
    shared = choose_backend(backend_options, seed, saved) if is_named else None
    for owner in owners if backend_options else ():
        owner.set_params(backend=shared or choose_backend(backend_options, seed, owner.backend))
    places = (describe_backend(owner.backend) for owner in owners if owner.backend is not None)
    return [f"Circuits run on {place}." for place in dict.fromkeys(places)]
