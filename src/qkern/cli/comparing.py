"""The `compare` command."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import Group, Parameter

import qkern
from qkern._utils.wording import listed
from qkern.cli import actions, options
from qkern.cli.devices import BackendOptions
from qkern.cli.options import POSITIVE, TableFile, given
from qkern.cli.terminal import echo, open_output
from qkern.tables.writing import write_csv

if TYPE_CHECKING:
    from qkern.tables.problem import Problem

AnyPath = TypeVar("AnyPath", str, Path)


@Parameter(name="*", group=Group("Output", sort_key=-1))
@dataclass(frozen=True)
class Outputs:
    json: Path | None = None
    """Write the result to this file as JSON."""
    report: Path | None = None
    """Write the result to this file as one HTML page."""
    latex: Path | None = None
    """Write the scores to this file as a LaTeX table."""
    predictions: Path | None = None
    """Write each model's held-out predictions to this file as CSV."""
    out: Path | None = None
    """Save the best model of either side to this file, for `qkern predict`."""

    def write(self, result: Any, title: str) -> None:
        """Write each file that was asked for. `result` is of one table or of several."""
        if self.json:
            result.to_json(self.json)
        if self.out:
            qkern.save(result.winner, self.out)
        if self.predictions:
            frame = result.predictions
            with open_output(self.predictions) as stream:
                write_csv(stream, chain([frame.columns], frame.itertuples(index=False)))
        if self.latex:
            result.to_latex(self.latex)
        if self.report:
            result.to_html(self.report, title)


def compare(
    file: TableFile,
    /,
    *more: Annotated[str, Parameter(help="Further tables, for one verdict across them all.")],
    circuit: tuple[Path, ...] = (),
    metric: str | None = None,
    margin: Annotated[float | None, POSITIVE] = None,
    test: str | None = None,
    budget: Annotated[float, POSITIVE] = 1.0,
    outputs: Outputs = Outputs(),
    columns: options.ColumnOptions = options.ColumnOptions(),
    reading: options.ReadOptions = options.ReadOptions(),
    device: BackendOptions = BackendOptions(),
    running: options.RunOptions = options.RunOptions(),
) -> None:
    """Say whether a quantum kernel helps on a table, against equally tuned classical models.

    Args:
        circuit: An OpenQASM 3 file, whose inputs are the columns. Its kernel joins the models.
        metric: Such as roc_auc, average_precision, f1, mcc, log_loss or mae; any of scikit-learn's.
        margin: The gap under which the two sides are equivalent. Default: 0.01.
        test: A second table to score on, in place of folds.
        budget: Scales the work. More trains on more rows and columns.
    """
    files = [file, *more]
    if more and (test or outputs.out or outputs.predictions):
        raise ValueError("--test, --out and --predictions are for one table. Give only one.")
    from qkern.comparison.across import Comparisons, compare_problems, naming
    from qkern.comparison.result import Comparison
    from qkern.comparison.run import compare_problem
    from qkern.evaluation.metric_names import implied_task
    from qkern.feature_maps.from_qiskit import read_qasm

    keywords: dict[str, Any] = {
        "models": {name: read_qasm(path) for name, path in _by_name(circuit).items()},
        "backend": actions.choose_backend(given(device), running.seed),
        "scoring": metric,
        "margin": margin,
        "budget": budget,
        "random_state": running.seed,
    }
    task = implied_task(metric)
    result: Comparison | Comparisons
    with running.applied():
        if more:
            studies = {}
            for name, path in _by_name(files).items():
                with naming(name):
                    studies[name] = columns.problem(reading.table(path), task), keywords
            result, title = compare_problems(studies), f"{len(files)} tables"
        else:
            problem = columns.problem(reading.table(file), task)
            test_set = None if test is None else _test_set(test, problem, reading)
            result, title = compare_problem(problem, test=test_set, **keywords), Path(file).name
    try:
        outputs.write(result, title)
    finally:  # neither a full disk nor a closed pipe loses the other's copy
        echo(result)
    echo(*(f"Wrote {path}." for path in given(outputs).values()))
    if outputs.out:
        assert isinstance(result, Comparison)
        echo(f"It holds {result.winner_name}, trained on {result.n_rows_used:,} rows.")


def _by_name(paths: Sequence[AnyPath]) -> dict[str, AnyPath]:
    """Files by their names, or by their paths if two have one name."""
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise ValueError(f"A file is given twice among {listed(paths)}.")
    by_name = {Path(path).name: path for path in paths}
    return by_name if len(by_name) == len(paths) else {str(path): path for path in paths}


def _test_set(file: str, problem: "Problem", reading: options.ReadOptions) -> "Problem":
    """The test set in a file, read as the problem's own table was."""
    from qkern.comparison.test_set import comparison_test_set

    columns = problem.encoder.column_set()
    table = reading.table(file, columns.expected())
    (target,) = columns.target_columns(table)
    return comparison_test_set(problem, table, target)
