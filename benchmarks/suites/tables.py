"""Reading a table from a file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Case, equal_to
from qkern.tables.reading import read_table


def csv_file(n_rows, n_columns, digits=None, gaps=0.0, **options):
    """Numbers and a last column of labels. Writing takes long, so each call gets the same file."""
    folder = tempfile.TemporaryDirectory()

    def make(rng):
        path = Path(folder.name, "table.csv")
        if not path.exists():
            X = rng.normal(size=(n_rows, n_columns - 1))
            X[rng.random(X.shape) < gaps] = np.nan
            frame = pd.DataFrame(X if digits is None else X.round(digits)).add_prefix("x")
            frame.assign(y=rng.choice(["yes", "no"], n_rows)).to_csv(path, index=False, **options)
        return path

    return make


def cases():
    european = {"sep": ";", "decimal": ","}
    for name, shape, form, options in [
        ("6 decimals", (10**6, 21), {"digits": 6}, {}),
        ("all digits", (10**6, 21), {}, {}),
        ("decimal commas, 5% gaps", (10**6, 21), {"digits": 4, "gaps": 0.05}, european),
        ("6 decimals", (2000, 5000), {"digits": 6}, {}),
    ]:
        yield Case(
            f"a CSV of {shape[0]:,} × {shape[1]:,}, {name}",
            csv_file(*shape, **form, **options),
            lambda path: lambda: read_table(path).columns[0].cells,
            {"`pandas.read_csv`": lambda path, o=options: lambda: pd.read_csv(path, **o)["x0"]},
            target=1,
            agree=equal_to(1e-12),
            reason="pandas reads the cells for both. The rest is finding the layout, and checks.",
        )
