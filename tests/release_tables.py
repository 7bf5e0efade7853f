"""The tables that the files in persistence/format_2 were fitted on, and what they are asked.

The recorded answers depend on these values, so a table may be added but never changed.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from release_models import FRAME, LABELS, METHODS, NEW, TARGETS, X, outputs, sequel_of


class Table(NamedTuple):
    rows: Any
    y: Any
    new: Any


def _scrambled(column):
    """The numbers 1 to 40, in an order that is this column's own."""
    return (np.arange(1, 41) * (column + 2) % 41).tolist()


def _cells(columns):
    rows = {
        name: [write(n) for n in _scrambled(place)]
        for place, (name, (write, _)) in enumerate(columns.items())
    }
    new = {name: cells for name, (_, cells) in columns.items()}
    y = np.sin(_scrambled(0)) + np.array(_scrambled(1)) / 10
    return Table(pd.DataFrame(rows), y, pd.DataFrame(new))


# For each column: how its training cells are written, given a number from 1 to 40; and new cells.
_UNITS = {
    "mass": (lambda n: f"{n + 0.5} kg", ["12 kg", "12.5kg", "13 KG", "14"]),
    "stay": (lambda n: f"{n} Days" if n > 1 else "1 Day", ["3 Days", "1 Day", "4 days", "5"]),
    "shift": (lambda n: f"{n} hrs", ["3 hrs", "1 hr", "4 Hrs", ""]),
    "power": (lambda n: f"{n} MW", ["5 MW", "6MW", "7.5 MW", "8"]),
    "laser": (lambda n: f"{n} mW", ["5 mW", "6mW", "7.5 mW", "8"]),
    "energy": (lambda n: f"{n} kWh", ["5 kWh", "6 kwh", "7 KWH", "8"]),
    "pressure": (lambda n: f"{100 + n} mmHg", ["120 mmHg", "121mmHg", "122 mmhg", "123"]),
    "strength": (lambda n: f"{n} MPa", ["5 MPa", "6MPa", "7.5 MPa", "8"]),
    "viscosity": (lambda n: f"{n} mPa", ["5 mPa", "6mPa", "7.5 mPa", "8"]),
    "air": (lambda n: f"{n - 10} °C", ["21 °C", "-3°C", "−4.5 °C", "22"]),
    "kelvin": (lambda n: f"{270 + n}.0 K", ["276.0 K", "277 K", "278.5K", "n/a"]),
    "angle": (lambda n: f"{n}°", ["5°", "6 °", "7.5°", "8"]),
    "speed": (lambda n: f"{n} km/h", ["5 km/h", "6km/h", "7 KM/H", "8"]),
    "glucose": (lambda n: f"{80 + n} mg/dL", ["95 mg/dL", "96 mg/dl", "97mg/dL", "98"]),
    "dose": (lambda n: f"{n} µg", ["5 µg", "6 \N{GREEK SMALL LETTER MU}g", "7µg", "8"]),
    "area": (lambda n: f"{n} m²", ["5 m²", "6 m2", "7m²", "8"]),
    "length": (lambda n: f"{n} m", ["5 m", "6m", "7.5 m", "8"]),
    "bolt": (lambda n: f"{n} mm", ["5 mm", "6mm", "7.5 mm", "8"]),
    "delay": (lambda n: f"{n} ms", ["5 ms", "6ms", "7.5 ms", "8"]),
    "disk": (lambda n: f"{n} MB", ["5 MB", "6MB", "7.5 MB", "8"]),
    "memory": (lambda n: f"{n} GB", ["5 GB", "6GB", "7 gb", "8"]),
}
_AMOUNTS = {
    "share": (lambda n: f"{2 * n + 0.5}%", ["45%", "45.5 %", "0%", "-"]),
    "price": (lambda n: f"${n * 1234:,}.50", ["$12,000.50", "$ 950", "$12k", "12000.5"]),
    "salary": (lambda n: f"${n}k", ["$12k", "$12.5K", "$12,000", "$0.03M"]),
    "budget": (
        lambda n: f"${n / 10}M" if n > 9 else f"${n}00k",
        ["$1.2M", "$850k", "$2m", "$0.003B"],
    ),
    "value": (lambda n: f"£{n / 10}bn", ["£1.2bn", "£900M", "£2BN", "£1.5B"]),
    "rent": (lambda n: f"{500 + n} €", ["510 €", "€520", "530€", "515"]),
    "fee": (lambda n: f"USD {n}", ["USD 12", "12 USD", "USD13.5", "14"]),
    "profit": (lambda n: f"${n}.25" if n % 3 else f"(${n}.25)", ["($12.25)", "-$3", "$-4", "$5"]),
    "views": (lambda n: f"{n / 10}M" if n > 9 else f"{n}00k", ["1.2M", "850k", "900K", "950000"]),
    "likes": (lambda n: f"{n / 10}k" if n > 9 else f"{n}00", ["1.2k", "850", "2K", "3000"]),
    "all thousands": (lambda n: f"{n}k", ["12k", "12.5k", "13K", "14 k"]),
    "all millions": (lambda n: f"{n / 10}M", ["1.2M", "2M", "3.5 M", ""]),
    "all billions": (lambda n: f"{n / 10}bn", ["1.2bn", "2bn", "3.5 bn", ""]),
    "floor": (lambda n: f"{n % 9 + 4}th", ["1st", "2nd", "5th", "7"]),
}
_SPELLINGS = {
    "comma": (lambda n: f"{n},25", ["3,5", "12", "1,250", "0,75"]),
    "comma with unit": (lambda n: f"{n},5 kg", ["3,5 kg", "12 kg", "1,250 kg", "4,5"]),
    "grouped comma": (lambda n: f"{n}.250,5", ["3.250,5", "12.000", "950,5", "1 250,5"]),
    "grouped point": (lambda n: f"{n},250.5", ["3,250.5", "12,000", "950.5", "1'250.5"]),
    "bounds": (lambda n: f"{n / 10}" if n % 5 else "<0.5", ["<0.5", ">3", "≤ 2", "3+"]),
    "bounds with unit": (lambda n: f"{n} mg" if n % 5 else "<5 mg", ["<5 mg", "~7 mg", "8 mg", ""]),
    "words": (lambda n: f"{n / 4}" if n % 8 else "refused", ["refused", "Refused", "2.5", "?"]),
    "infinite": (lambda n: f"{n / 4}" if n % 9 else "inf", ["inf", "-Inf", "∞", "1e0"]),
    "flag": (lambda n: n % 2, ["yes", "no", "1", "False"]),
    "lenient": (lambda n: f"{n} kg" if n % 7 else f"box {n}", ["12 kg", "heavy", "500 g", "13"]),
    "two levels": (lambda n: "male" if n % 3 else "female", ["male", "Female", "other", ""]),
    "levels": (lambda n: ["red", "green", "blue"][n % 3], ["red", "BLUE", "pink", ""]),
    "codes": (lambda n: n % 4, [0, 1, 3, 7]),
}

# A file as a German laboratory would export it, with a row of units under the header.
_LAB_HEADER = "mass;volume;colour;yield\nkg;ml;;%\n"
LAB_CSV = _LAB_HEADER + "".join(
    f"{a},5;{b},25;{['red', 'blue'][a % 2]};{a + b},75\n"
    for a, b in zip(_scrambled(3), _scrambled(5), strict=True)
)
NEW_LAB_CSV = _LAB_HEADER + "1,250;3,5;red;\n12;7,125;blue;\n"

_named = partial(pd.DataFrame, columns=["a", "b"])
_NEW_FRAME = pd.DataFrame({"a": [0.3, np.nan, -0.7, 0.1], "b": [*"uvwu"]})
SKEWED = np.exp(3 * TARGETS)
TABLES = {
    "labels": Table(X, LABELS, NEW),
    "two": Table(X, TARGETS > 0, NEW),
    "targets": Table(X, TARGETS, NEW),
    "skewed": Table(X, SKEWED, NEW),
    "outlier": Table(X, np.where(np.arange(len(X)) == 5, 1e6, TARGETS), NEW),
    "outputs": Table(X, np.column_stack([X[:, 0], SKEWED]), NEW),
    "flags": Table(X, X > 0, NEW),
    "positive": Table(X + 2, LABELS, NEW + 2),
    "matrix": Table((1 + X @ X.T) ** 2, LABELS, (1 + NEW @ X.T) ** 2),
    "named labels": Table(_named(X), LABELS, _named(NEW)),
    "named targets": Table(_named(X), TARGETS, _named(NEW)),
    "named skewed": Table(_named(X), SKEWED, _named(NEW)),
    "mixed": Table(FRAME, LABELS, _NEW_FRAME),
    "units": _cells(_UNITS),
    "amounts": _cells(_AMOUNTS),
    "spellings": _cells(_SPELLINGS),
    "lab": _cells(
        {
            "mass": (lambda n: n + 0.5, ["3,5", "12", "1,250", ""]),
            "volume": (lambda n: n + 0.25, ["7,25", "8,5", "9", "10,75"]),
            "colour": (lambda n: ["red", "blue"][n % 2], ["red", "blue", "red", "blue"]),
        }
    ),
}

ATTRIBUTES = """
    classes_ n_features_in_ feature_names_in_ feature_importances_ best_index_ C_ alpha_ epsilon_
    sigma_ ridge_ support_ outliers_ coef_ intercept_ theta_ bias_ loss_curve_ n_iter_ bandwidths_
    weights_ gamma_ observables_ best_score_
"""


def _encoded(model, new):
    """The numbers that a `TableModel` makes of the cells, by feature."""
    features = model.encoder_.transform(new).T
    return dict(zip(model.encoder_.get_feature_names_out(), features, strict=True))


def _tuning(model):
    results = model.cv_results_
    return {key: results[key] for key in results if key.startswith(("mean_test_", "rank_test_"))}


def answer(model, question, name, table):
    """`name` is that of the model's file. The question "sequel" changes the model."""
    if question in ATTRIBUTES.split():
        return getattr(model, question)
    if question in (*METHODS, "diag", "pauli_features"):
        return getattr(model, question)(table.new)
    others = {
        "score": lambda: model.score(table.rows, table.y),
        "get_feature_names_out": lambda: model.get_feature_names_out(),
        "encoder_": lambda: _encoded(model, table.new),
        "cv_results_": lambda: _tuning(model),
        "sequel": lambda: outputs(sequel_of(name)(model), table.new),
    }
    return others[question]()
