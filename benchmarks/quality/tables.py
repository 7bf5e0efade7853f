"""The published tables through `compare`, `fit` and `predict`, with no option but the target."""

import io
import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from qkern import cli
from qkern.evaluation.metric_names import metric_label
from tests import published

HEADINGS = "metric | best quantum | best classical | gap (99% interval) | call"
TARGETS = {
    "ionosphere.csv": "-1",
    "pima-indians-diabetes.csv": "-1",
    "banknote_authentication.csv": "-1",
    "german.csv": "-1",
    "breast-cancer-wisconsin.data": "-1",
    "ecoli.data": "-1",
    "processed.cleveland.data": "Target",
    "penguins_raw.csv": "Species",
    "winequality-red.csv": "quality",
    "HTRU_2.csv": "class",
    "Raisin_Dataset.xlsx": "Class",
}


def run_commands(file, target):
    """The JSON of `compare`, and the number of predictions."""
    with (
        tempfile.TemporaryDirectory() as folder,
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        result, model, labels = (f"{folder}/{name}" for name in ("r.json", "m.qkern", "p.csv"))
        cli.main(["compare", file, "--target", target, "--json", result])
        cli.main(["fit", file, "--target", target, "--out", model])
        cli.main(["predict", model, file, "--out", labels])
        return json.loads(Path(result).read_text()), len(Path(labels).read_text().splitlines()) - 1


def cells(result):
    """For the JSON of one table."""
    best = [
        f"{max(m['score'] for m in result['models'] if m['family'] == family):.3f}"
        for family in ("quantum", "classical")
    ]
    gap = "{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**result["gap"])
    call = "equivalent" if result["equivalent"] else result["verdict"]
    call = f"{result['rows_needed']:,} rows needed" if result["rows_needed"] else call
    return " | ".join([metric_label(result["metric"]), *best, gap, call])


def main():
    print(f"| table | rows predicted | {HEADINGS} |\n{'|---' * 7}|")
    for name, target in TARGETS.items():
        result, n_predicted = run_commands(str(published.path(f"tables/{name}")), target)
        print(f"| {name} | {n_predicted:,} | {cells(result)} |", flush=True)


if __name__ == "__main__":
    main()
