"""The published tables through `compare`, `fit` and `predict`, with no option but the target."""

import io
import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from qkern import cli
from tests import published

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


def main():
    print("| table | rows predicted | metric | best quantum | best classical | verdict |")
    print("|---|---|---|---|---|---|")
    for name, target in TARGETS.items():
        result, n_predicted = run_commands(str(published.path(f"tables/{name}")), target)
        best = [
            f"{max(m['score'] for m in result['models'] if m['family'] == family):.3f}"
            for family in ("quantum", "classical")
        ]
        cells = [name, f"{n_predicted:,}", result["metric"], *best, result["verdict"]]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
