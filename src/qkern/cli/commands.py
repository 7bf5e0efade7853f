"""The commands. Their signatures and docstrings are their help."""

import importlib
import sys
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import qkern
from qkern._utils.wording import printable
from qkern.cli import actions, options
from qkern.cli.devices import BackendOptions, BudgetOptions
from qkern.cli.options import TableFile, given
from qkern.cli.terminal import echo, open_output
from qkern.tables.writing import write_csv

if TYPE_CHECKING:
    from qkern.cli.actions.fitting import TableFit
    from qkern.cli.actions.kernel_rows import KernelRows
    from qkern.kernels.base import QuantumKernel
    from qkern.rehearsal.result import Rehearsal
    from qkern.tables.problem import Problem

_REHEARSED_MINUTES = 10
"""What IBM's free plan gives in a month."""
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
    """Say what a device will score in a budget of --minutes, 10 by default. Nothing is sent.

    Args:
        metric: One of scikit-learn's scorers, such as roc_auc. By default that of `fit`.
        plot: Draw the curve of score against minutes in this file: .svg, .png or .pdf.
    """
    if plot and plot.suffix.lower() not in (".svg", ".png", ".pdf"):
        raise ValueError(f"--plot writes .svg, .png or .pdf. Give {plot.with_suffix('.svg')}.")
    with running.applied():
        job = actions.BudgetedFit(
            _problem(file, reading, columns, choice, kernel, metric),
            choice,
            given(kernel),
            given(device),
            running.seed,
            minutes=budget.minutes or _REHEARSED_MINUTES,
            n_predict=budget.n_predict,
            metric=metric,
        )
        echo(*job.remarks, "", str(job.rehearsal))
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
        echo(*job.remarks)
        model = job.run()
        qkern.save(model, out)
        echo(*actions.describe_fit(model.model_, len(job.problem.y)), f"Wrote {out}.")
        if not validate:
            return
        scored = job.validate()
    if scored is None:
        echo("Too few rows can be held out for a score.")
        return
    echo(*scored.remarks, scored)
    if not scored.beats_floor:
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
    echo(*saved.remarks, err=True)
    if out:
        echo(f"Wrote {out}.", err=True)


def score(
    model: Path,
    file: str,
    /,
    *,
    target: tuple[str, ...] = (),
    group: str | None = None,
    order: str | None = None,
    reading: options.ReadOptions = options.ReadOptions(),
    device: BackendOptions = BackendOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Score a saved model on a table that has the true values.

    Args:
        model: A model file, from `qkern fit` or `qkern.save`.
        file: The rows to score. Columns are matched by name.
        target: The column of true values, or one for each output. Default: as in training.
        group: A column whose rows count as one observation in an interval, or none. By default that
            of the training table, or else an id that repeats.
        order: A column of times, file or none. Neighbours in it count as one observation. Default:
            as in training.
    """
    from qkern.tables.definition import role_column

    saved = actions.SavedModel(model, partial(reading.table, file), given(device), running.seed)
    table = saved.table
    with running.applied():
        lines = actions.score_lines(
            saved,
            targets=[table.column(key) for key in options.column_keys(target, table)],
            groups=role_column(table, options.groups_setting(group, table), "group"),
            order=role_column(table, options.order_setting(order, table), "order"),
        )
    echo(*lines)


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
    from qkern.kernels.description import describe_kernel

    backend = actions.choose_backend(given(device), running.seed)
    backend = actions.with_simulation(backend, method, precision)
    rows, chosen = _rows_and_kernel(file, against, columns, reading, kernel)
    chosen.set_params(backend=backend)
    with running.applied():
        if out and out.suffix.lower() == ".npy":
            matrix = chosen.to_file(out, rows.X, rows.Y)
        else:
            matrix = chosen(rows.X, rows.Y)
            with open_output(out) as stream:
                write_csv(stream, (row.tolist() for row in matrix))
    echo(*rows.remarks, f"Kernel: {describe_kernel(chosen)}.", err=True)
    if out:
        echo(f"Wrote the {matrix.shape[0]:,} by {matrix.shape[1]:,} matrix to {out}.", err=True)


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
    if sum(map(bool, (matrix, predict, budget.minutes))) > 1:
        raise ValueError("Plan one thing at a time: give --matrix or --predict or --minutes.")
    seed = running.seed
    with running.applied():
        if predict:
            saved = actions.SavedModel(predict, partial(reading.table, file), given(device), seed)
            what, plan = "Predicting", saved.plan()
            n_rows, remarks = len(saved.table), saved.remarks
        elif matrix:
            rows, chosen = _rows_and_kernel(file, None, columns, reading, kernel)
            chosen.set_params(backend=actions.choose_backend(given(device), seed))
            what, plan = "The kernel matrix of", chosen.plan(rows.X)
            n_rows, remarks = len(rows.X), rows.remarks
        else:
            job = _fit_job(file, choice, columns, reading, kernel, device, budget, running)
            what, plan = job.plan()
            n_rows, remarks = len(job.problem.y), job.remarks
    echo(*remarks, "", f"{what} {n_rows:,} rows:", plan, *device.remarks(plan))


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
) -> "TableFit":
    """What `fit` would do with these options: with --minutes, what a rehearsal finds."""
    problem = _problem(file, reading, columns, choice, kernel)
    arguments = problem, choice, given(kernel), given(device), running.seed
    if budget.minutes is None:
        return actions.TableFit(*arguments)
    return actions.BudgetedFit(*arguments, minutes=budget.minutes, n_predict=budget.n_predict)


def _problem(
    file: str,
    reading: options.ReadOptions,
    columns: options.ColumnOptions,
    choice: options.ModelOptions,
    kernel: options.KernelOptions,
    metric: str | None = None,
) -> "Problem":
    """The problem in a file. A model's class, or a metric of errors, sets the task."""
    from qkern.evaluation.metric_names import implied_task

    task = actions.task_of_name(choice.model) or implied_task(metric)
    return columns.problem(reading.table(file), task, by_name=not given(kernel))


def _draw_curve(rehearsal: "Rehearsal", path: Path) -> None:
    """Write the curve of score against minutes to an image file."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((5.2, 3.0), layout="constrained")
    qkern.plot.budget_curve(rehearsal, ax=figure.subplots())
    with rc_context({"svg.fonttype": "none"}), open_output(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=170)


def _rows_and_kernel(
    file: str,
    against: str | None,
    columns: options.ColumnOptions,
    reading: options.ReadOptions,
    kernel: options.KernelOptions,
) -> tuple["KernelRows", "QuantumKernel"]:
    """The rows of a kernel matrix, and the kernel for their columns."""
    table = reading.table(file)
    reader = columns.reader(table, by_name=False)
    if columns.target == "none" and "none" not in table.names:
        reader = reader.but(target=None)
    read_other = None if against is None else partial(reading.table, against)
    rows = actions.rows_for_kernel(reader, table, read_other)
    return rows, rows.encoder.bound(actions.build_kernel(rows.X, given(kernel)))
