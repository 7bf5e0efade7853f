"""`qkern compare`."""

from pathlib import Path
from typing import Annotated

from qkern.cli.options import POSITIVE, BackendChoice, Columns, Reading, Running
from qkern.cli.terminal import check_outputs, say


def run(
    file: str,
    /,
    *,
    json: Path | None = None,
    report: Path | None = None,
    budget: Annotated[float, POSITIVE] = 1.0,
    columns: Columns = Columns(),
    reading: Reading = Reading(),
    device: BackendChoice = BackendChoice(),
    running: Running = Running(),
) -> None:
    """Say whether a quantum kernel helps on a table, against equally tuned classical models.

    Parameters
    ----------
    file
        A CSV, TSV, Excel or Parquet file, or a built-in set such as iris or havlicek.
    json
        Write the result to this file as JSON.
    report
        Write the result to this file as one HTML page.
    budget
        Scales the work. More takes more rows and columns; under 1 leaves out slower models.
    """
    check_outputs(json, report, inputs=[file])
    problem = columns.problem(reading.table(file))
    backend = device.build(running.seed)
    from qkern.study.compare.contest import compare_problem

    with running.applied():
        result = compare_problem(problem, budget=budget, backend=backend, random_state=running.seed)
    try:
        if json:
            result.to_json(json)
        if report:
            result.to_html(report, Path(file).name)
    finally:  # neither a full disk nor a closed pipe loses the other's copy
        say(str(result))
    say(*(f"Wrote {path}." for path in (json, report) if path))
