"""`qkern predict`."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import qkern
from qkern.cli.options import BackendChoice, Reading, Running
from qkern.cli.terminal import check_outputs, destination, say
from qkern.tables.wording import printable


def run(
    model: Path,
    file: str,
    /,
    *,
    out: Path | None = None,
    proba: bool = False,
    reading: Reading = Reading(),
    device: BackendChoice = BackendChoice(),
    running: Running = Running(),
) -> None:
    """Write a CSV with a prediction for each row of a table.

    Parameters
    ----------
    model
        A model file, from `qkern fit` or `qkern.save`.
    file
        The rows to predict. Columns are matched by name, and the target may be absent.
    out
        The CSV file to write. By default, standard output.
    proba
        Add a column with the probability of each class.
    """
    check_outputs(out, inputs=[model, file])
    estimator, rows, notes = load_with_rows(model, file, reading, device, running.seed)
    if proba and not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"A {type(estimator).__name__} like this one gives no probabilities. Leave out "
            "--proba, or fit a classifier that has them, such as --model svm."
        )
    from qkern.tables.writing import write_csv

    with running.applied():
        if proba:  # in one pass, so that shots cannot make the label disagree with them
            probabilities = estimator.predict_proba(rows)
            labels = estimator.classes_[probabilities.argmax(axis=1)]
            names = ["prediction", *(f"probability_{label}" for label in estimator.classes_)]
            results = [labels.tolist(), *probabilities.T.tolist()]
        else:
            names, results = ["prediction"], [estimator.predict(rows).tolist()]
    if out is None and sys.stdout.isatty():  # labels must not drive the terminal
        names, results[0] = (
            [printable(str(text)) for text in part] for part in (names, results[0])
        )
    with destination(out) as stream:
        write_csv(stream, [names])
        write_csv(stream, zip(*results, strict=True))
    say(*notes, *([f"Wrote {out}."] if out else []), aside=True)


class Loaded(NamedTuple):
    estimator: Any
    rows: Any
    notes: list[str]


def load_with_rows(
    path: Path, file: str, reading: Reading, device: BackendChoice, seed: int
) -> Loaded:
    """A saved estimator, on the backend that the options ask for, and the rows as it takes them."""
    from qkern.study.deployment import circuit_runner, describe_backend
    from qkern.tables.model import TableModel
    from qkern.tables.preparing.matching import rows_for

    model = qkern.load(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which does not predict.")
    if isinstance(model, TableModel):
        table = reading.table(file, model.encoder_.names_)
        rows, model, notes = (
            model.encoder_.transform(table),
            model.model_,
            model.encoder_.describe(table, fitted_on=False),
        )
    else:
        table = reading.table(file, list(getattr(model, "feature_names_in_", ())))
        rows, notes = rows_for(model, table)
    runner = circuit_runner(model)
    saved: Any = getattr(runner, "backend", None)
    if hasattr(saved, "detached") and device.backend is None:
        raise ValueError(
            f"{path} was fitted for {describe_backend(saved)}, and a model file holds no "
            f"connection. Say where to predict: --backend {saved.backend} or --backend simulator."
        )
    if (backend := device.build(seed, like=saved)) is not None:
        if runner is None:
            raise ValueError(f"The model in {path} runs no circuits, so it takes no backend.")
        runner.set_params(backend=backend)
    if (backend := backend or saved) is not None:
        notes.append(f"Circuits run on {describe_backend(backend)}.")
    return Loaded(model, rows, table.notes + notes)
