"""A saved model, with a table to run it on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from qkern._utils.parts import predicting_parts, walk
from qkern._utils.remarks import Remark, collecting
from qkern._utils.rows import Array
from qkern._utils.wording import counted
from qkern.backends.device.backend import QiskitBackend
from qkern.backends.plan import Plan
from qkern.cli.actions.backends import Options, backend_owners, choose_backend
from qkern.cli.actions.notes import CircuitsRunOn, EqualPriors, describe_backend
from qkern.persistence import load
from qkern.tables.model import TableModel
from qkern.tables.reading.layout import Expected
from qkern.tables.table import Column, Table, unique_names


class SavedModel:
    """A model file on the backend that is asked for, with a table to run on.

    `read` gives the table, once it is told what to expect. `remarks` grow as the work goes on.
    """

    def __init__(
        self, path: Path, read: Callable[[Expected], Table], backend: Options, seed: int
    ) -> None:
        loaded = load(path)
        if not hasattr(loaded, "predict"):
            raise ValueError(f"{path} holds a {type(loaded).__name__}, which does not predict.")
        self.model = TableModel.around(loaded)
        on_backend = _move_to_backend(self.model.model_, path, backend, seed)
        self.columns = self.model.encoder_.column_set()
        self.table = read(self.columns.expected())
        self.remarks: list[Remark] = [*self.table.notes, *on_backend]

    def feature_table(self, set_aside: Sequence[Column]) -> Table:
        """The table as the model is to see it, where some columns were named for other uses."""
        return self.columns.without(self.table, set_aside)

    def target_columns(self, table: Table, named: Sequence[Column]) -> list[Column]:
        """The column of true values for each of the model's outputs: those `named`, if any."""
        n_outputs = _count_outputs(self.model.model_)
        if not named:
            return self.columns.target_columns(table, n_outputs or 1)
        if n_outputs is not None:  # a device should not be paid for rows that cannot be scored
            require_target_for_each(n_outputs, named)
        return list(named)

    def predictions(self, proba: bool, keep: Sequence[str]) -> dict[str, list[Any]]:
        """The columns to write: those to keep, the predictions, and if asked the probabilities."""
        if proba and not hasattr(self.model, "predict_proba"):
            raise ValueError(
                f"A {type(self.model.model_).__name__} like this one gives no probabilities. Leave "
                "out --proba, or fit a classifier that has them, such as --model svm."
            )
        kept = [self.table.column(key) for key in keep]
        table = self.feature_table(kept)
        with collecting() as remarks:
            results = self._probability_columns(table) if proba else self._prediction_columns(table)
        self.remarks += remarks
        if proba and getattr(self.model.model_, "class_weight", None) == "balanced":
            self.remarks.append(EqualPriors())
        # A kept column that is called "prediction" gives way to the real one.
        kept_names = unique_names([*results, *(column.name for column in kept)])[len(results) :]
        texts = [column.text.tolist() for column in kept]
        return dict(zip(kept_names, texts, strict=True)) | results

    def plan(self) -> Plan:
        """The cost of predicting the table. Nothing is sent."""
        require_plan(self.model.model_)
        self.remarks += self.model.encoder_.encode(self.table)[1]
        return self.model.plan(self.table)

    def _prediction_columns(self, table: Table) -> dict[str, list[Any]]:
        """One column of predictions, or one for each of several outputs."""
        outputs = np.reshape(self.model.predict(table), (len(table), -1)).T
        if len(outputs) == 1:
            return {"prediction": outputs[0].tolist()}
        names: Sequence[object] = self.columns.target_names
        if len(names) != len(outputs):
            names = range(1, len(outputs) + 1)
        return {f"prediction_{n}": each.tolist() for n, each in zip(names, outputs, strict=True)}

    def _probability_columns(self, table: Table) -> dict[str, list[Any]]:
        """The likeliest class, and each class's probability."""
        # One pass gives both, so that shots cannot make them disagree.
        probabilities, classes = self.model.predict_proba(table), self.model.classes_
        columns = {"prediction": classes[probabilities.argmax(axis=1)].tolist()}
        for label, of_class in zip(classes, probabilities.T, strict=True):
            columns[f"probability_{label}"] = of_class.tolist()
        return columns


def require_target_for_each(n_outputs: int, targets: Sequence[Column]) -> None:
    """Refuse true values in more or fewer columns than the model has outputs."""
    if len(targets) != n_outputs:
        raise ValueError(
            f"The model gives {counted(n_outputs, 'output')}, so --target takes as many "
            f"columns; got {len(targets)}."
        )


def classes_by_output(classifier: BaseEstimator) -> list[Array]:
    """The classes of each of a classifier's outputs."""
    classes = classifier.classes_
    return classes if isinstance(classes, list) else [classes]


def require_plan(model: BaseEstimator) -> None:
    """Refuse a model that cannot say what its circuits cost."""
    if not hasattr(model, "plan"):
        raise ValueError(f"A {type(model).__name__} has no circuits of its own to plan.")


def _count_outputs(model: BaseEstimator) -> int | None:
    """A fitted model's number of outputs, if its attributes show it."""
    if hasattr(model, "classes_"):
        return len(classes_by_output(model))
    for part, _ in walk(model, predicting_parts):
        if type(part).__name__ == "MultiOutputRegressor":
            return len(part.estimators_)
        if hasattr(part, "predict") and hasattr(part, "intercept_"):
            return int(np.size(part.intercept_))
    return None


def _move_to_backend(model: BaseEstimator, path: Path, options: Options, seed: int) -> list[Remark]:
    """Give a loaded model the backend that the options ask for, and say where it runs."""
    owners = backend_owners(model)
    devices = [owner.backend for owner in owners if isinstance(owner.backend, QiskitBackend)]
    if devices and "backend" not in options:
        raise ValueError(
            f"{path} was fitted for {describe_backend(devices[0])}, and a model file holds no "
            f"connection. Say where to predict: --backend {devices[0].backend} or --backend "
            "simulator."
        )
    if options and not owners:
        raise ValueError(f"The model in {path} runs no circuits, so it takes no backend.")
    if "backend" in options:
        # All parts share a backend that is named, so that its caps cover them together.
        shared = choose_backend(options, seed, devices[0] if devices else owners[0].backend)
        for owner in owners:
            owner.set_params(backend=shared)
    elif options:
        for owner in owners:
            owner.set_params(backend=choose_backend(options, seed, owner.backend))
    places = [describe_backend(owner.backend) for owner in owners if owner.backend is not None]
    return [CircuitsRunOn(place) for place in dict.fromkeys(places)]
