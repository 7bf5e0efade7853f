"""The commands. Their signatures and docstrings are their help."""

import importlib
import sys
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import qkern
from qkern._utils.wording import printable, quoted
from qkern.cli import actions, options
from qkern.cli.devices import BackendOptions, BudgetOptions
from qkern.cli.options import TableFile, given
from qkern.cli.terminal import echo, open_output
from qkern.tables.writing import write_csv

_USELESS = (
    "the model is not clearly better than the floor, so do not rely on its predictions. "
    "`qkern compare` shows whether any model learns from this table."
)


def rehearse(
    file: TableFile,
    /,
    *,
    metric: str | None = None,
    plot: Path | None = None,
    choice: options.ModelOptions = options.ModelOptions(),
    columns: options.ColumnOptions = options.ColumnOptions(),
    reading: options.ReadOptions = options.ReadOptions(),
    kernel: options.KernelOptions = options.KernelOptions(),
    device: BackendOptions = BackendOptions(),
    budget: BudgetOptions = BudgetOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Say what a device will score in so many --minutes, 10 by default. Nothing is sent.

    Args:
        metric: One of scikit-learn's scorers, such as roc_auc. By default that of `fit`.
        plot: Draw the curve of score against minutes in this file: .svg, .png or .pdf.
    """
    if plot and plot.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise ValueError(f"--plot writes .svg, .png or .pdf. Give {plot.with_suffix('.svg')}.")
    budget = replace(budget, minutes=budget.minutes or 10)
    with running.applied():
        job = _fit_job(file, choice, columns, reading, kernel, device, budget, running, metric)
        echo(*job.notes, "", str(job.rehearsal))
        if plot:
            _draw_curve(job.rehearsal, plot)
            echo(f"Wrote {plot}.")


def fit(
    file: TableFile,
    /,
    *,
    out: Path,
    validate: Annotated[bool, Parameter(negative="--no-validate")] = True,
    choice: options.ModelOptions = options.ModelOptions(),
    columns: options.ColumnOptions = options.ColumnOptions(),
    reading: options.ReadOptions = options.ReadOptions(),
    kernel: options.KernelOptions = options.KernelOptions(),
    device: BackendOptions = BackendOptions(),
    budget: BudgetOptions = BudgetOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Train a model on a table, save it, and score it on held-out rows.

    Args:
        out: The model file to write, such as model.qkern.
        validate: Whether to score it, which takes up to five further fits on the simulator.
    """
    with running.applied():
        job = _fit_job(file, choice, columns, reading, kernel, device, budget, running)
        echo(*job.notes)
        model = job.run()
        qkern.save(model, out)
        echo(*actions.describe_fit(model.model_, len(job.X)), f"Wrote {out}.")
        if not validate:
            return
        scored = job.validate()
    echo(
        *([*scored.notes, str(scored)] if scored else ["Too few rows can be held out for a score."])
    )
    if scored and not scored.beats_floor:
        echo(f"Warning: {_USELESS}", err=True)


def predict(
    model: Path,
    file: str,
    /,
    *,
    out: Path | None = None,
    proba: bool = False,
    keep: tuple[str, ...] = (),
    reading: options.ReadOptions = options.ReadOptions(),
    device: BackendOptions = BackendOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Write a CSV with a prediction for each row of a table.

    Args:
        model: A model file, from `qkern fit` or `qkern.save`.
        file: The rows to predict. Columns are matched by name, and the target may be absent.
        out: The CSV file to write. By default, standard output.
        proba: Add a column with the probability of each class.
        keep: Columns, such as ids, to copy to the output. Repeat the option, or use commas.
    """
    if out and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet", ".npy", ".gz", ".zip"):
        raise ValueError(f"Predictions are written as CSV. Give --out {out.with_suffix('.csv')}.")
    read = partial(reading.table, file)
    saved = actions.SavedModel(model, read, given(device), running.seed)
    with running.applied():
        results = saved.predictions(proba, options.column_keys(keep, saved.table))
    rows: Any = chain([results], zip(*results.values(), strict=True))
    if out is None and sys.stdout.isatty():  # text must not drive the terminal
        rows = ([printable(c) if isinstance(c, str) else c for c in row] for row in rows)
    with open_output(out) as stream:
        write_csv(stream, rows)
    echo(*saved.notes, *([f"Wrote {out}."] if out else []), err=True)


def score(
    model: Path,
    file: str,
    /,
    *,
    target: str | None = None,
    reading: options.ReadOptions = options.ReadOptions(),
    device: BackendOptions = BackendOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Score a saved model on a table that has the true values.

    Args:
        model: A model file, from `qkern fit` or `qkern.save`.
        file: The rows to score. Columns are matched by name.
        target: The column of true values. By default, that of the training table.
    """
    saved = actions.SavedModel(model, partial(reading.table, file), given(device), running.seed)
    with running.applied():
        scores = saved.scores(target)
    echo(*saved.notes, *scores)


def kernel(
    file: TableFile,
    /,
    *,
    out: Path | None = None,
    against: str | None = None,
    method: Literal["auto", "statevector", "mps", "density"] = "auto",
    precision: Literal["double", "single"] = "double",
    columns: options.ColumnOptions = options.ColumnOptions(),
    reading: options.ReadOptions = options.ReadOptions(),
    kernel: options.KernelOptions = options.KernelOptions(),
    device: BackendOptions = BackendOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Write the kernel matrix of a table's rows. With --target none, every column is a feature.

    Args:
        out: A CSV file, or a .npy file, which resumes if interrupted. Default: standard output.
        against: A second table, whose rows become the columns of the matrix.
        method: How the simulator works.
        precision: The simulator's floating-point numbers.
    """
    backend = actions.choose_backend(given(device), running.seed)
    backend = actions.with_simulation(backend, method, precision)
    X, Y, encoder, notes = _feature_rows(file, against, columns, reading)
    chosen = encoder.bound(actions.build_kernel(X, given(kernel))).set_params(backend=backend)
    with running.applied():
        if out and out.suffix.lower() == ".npy":
            matrix = chosen.to_file(out, X, Y)
        else:
            matrix = chosen(X, Y)
            with open_output(out) as stream:
                write_csv(stream, (row.tolist() for row in matrix))
    size = f"{matrix.shape[0]:,} by {matrix.shape[1]:,}"
    echo(*notes, f"Kernel: {actions.describe_kernel(chosen)}.", err=True)
    echo(*([f"Wrote the {size} matrix to {out}."] if out else []), err=True)


def plan(
    file: TableFile,
    /,
    *,
    matrix: bool = False,
    predict: Path | None = None,
    choice: options.ModelOptions = options.ModelOptions(),
    columns: options.ColumnOptions = options.ColumnOptions(),
    reading: options.ReadOptions = options.ReadOptions(),
    kernel: options.KernelOptions = options.KernelOptions(),
    device: BackendOptions = BackendOptions(),
    budget: BudgetOptions = BudgetOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Say what `fit` with these options would cost. Nothing is sent to a device.

    Args:
        matrix: Plan `qkern kernel` instead.
        predict: Plan `qkern predict` with this model file instead.
    """
    if matrix + bool(predict) + bool(budget.minutes) > 1:
        raise ValueError("Plan one thing at a time: give --matrix or --predict or --minutes.")
    seed = running.seed
    with running.applied():
        if predict:
            saved = actions.SavedModel(predict, partial(reading.table, file), given(device), seed)
            X, notes = saved.rows(), saved.notes
            what, plan = "Predicting", actions.plan_of(saved.estimator, X)
        elif matrix:
            X, _, encoder, notes = _feature_rows(file, None, columns, reading)
            backend = actions.choose_backend(given(device), seed)
            chosen = encoder.bound(actions.build_kernel(X, given(kernel)))
            what, plan = "The kernel matrix of", chosen.set_params(backend=backend).plan(X)
        else:
            job = _fit_job(file, choice, columns, reading, kernel, device, budget, running)
            X, notes, (what, plan) = job.X, job.notes, job.plan()
    echo(*notes, "", f"{what} {len(X):,} rows:", str(plan), *device.remarks(plan))


def reproduce(
    paper: Literal["havlicek", "shao"],
    /,
    *,
    folder: Annotated[Path | None, Parameter(name="--out")] = None,
    quick: bool = False,
) -> None:
    """Rerun a paper's experiments, and show its tables and figures beside ours.

    Args:
        paper: Havlicek et al. on quantum feature spaces, or Shao on quantum RBF networks.
        folder: The folder for the images. By default it is named after the paper.
        quick: Run smaller experiments.
    """
    folder = folder or Path(f"{paper}-figures")
    folder.mkdir(parents=True, exist_ok=True)
    echo(importlib.import_module(f"qkern.papers.{paper}").reproduce(folder, quick=quick))


def _fit_job(
    file: str,
    choice: options.ModelOptions,
    columns: options.ColumnOptions,
    reading: options.ReadOptions,
    kernel: options.KernelOptions,
    device: BackendOptions,
    budget: BudgetOptions,
    running: options.RunOptions,
    metric: str | None = None,
) -> Any:
    problem = columns.problem(reading.table(file), choice.model, not given(kernel))
    settings = problem, vars(choice), given(kernel), given(device), running.seed
    if budget.minutes is None:
        return actions.TableFit(*settings)
    return actions.BudgetedFit(*settings, budget.minutes, budget.n_predict, metric)


def _draw_curve(rehearsal: Any, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((5.2, 3.0), layout="constrained")
    qkern.plot.budget_curve(rehearsal, ax=figure.subplots())
    with rc_context({"svg.fonttype": "none"}), open_output(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=170)


def _feature_rows(
    file: str, against: str | None, columns: options.ColumnOptions, reading: options.ReadOptions
) -> tuple[Any, Any, Any, list[str]]:
    """Every row of the tables as numbers, whether or not it has a target; and the encoder."""
    from qkern.tables.inference.problem import fitted_encoder

    table = reading.table(file)
    has_target = columns.target != "none" or "none" in table.names
    target = columns.target if has_target else None
    encoder = fitted_encoder(table, target, by_name=False, **columns.roles(table))
    X, on_cells = encoder.encode(table, fitted_on=True)
    notes = table.notes + encoder.summary() + on_cells
    if encoder.target is not None:
        notes.append(f"The target, {quoted(encoder.target)}, is no feature (see --target none).")
    if against is None:
        return X, None, encoder, notes
    other = reading.table(against, encoder.column_set().expected())
    Y, on_cells = encoder.encode(other)
    return X, Y, encoder, notes + other.notes + on_cells
