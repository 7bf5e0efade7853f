"""Each letter and sign of a number's cell is read, or the cell is refused by name."""

import random
import re
import string

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from qkern import DataWarning, load, save
from qkern.tables.encoder import TableEncoder
from qkern.tables.estimator_schema import EstimatorSchema
from qkern.tables.inference.notation import Notation
from qkern.tables.inference.schema import NumericField
from qkern.tables.inference.target import read_target
from qkern.tables.inference.test_labels import true_numbers
from qkern.tables.model import TableModel
from qkern.tables.reading import read_table
from qkern.tables.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning")


def frame(cells, name="v"):
    return pd.DataFrame({name: cells, "other": np.sin(np.arange(len(cells)))})


def column(cells, name="v"):
    return Table.of(frame(cells, name)).columns[0]


def encoded(trained, given=None, name="v", **options):
    """The first feature of the given cells."""
    encoder = TableEncoder(**options).fit(frame(trained, name))
    return encoder.transform(frame(trained if given is None else given, name))[:, 0]


def written(form, low=10, high=90):
    return [form.format(value) for value in np.linspace(low, high, 41).round(2)]


VALUES = [
    {"$850,000": 850e3, "$1.20 million": 1.2e6, "$2 Billion": 2e9},
    {"$2.08T": 2.08e12, "$699B": 699e9, "$1.5tn": 1.5e12, "$3bn": 3e9},
    {"$850,000": 850e3, "$1.2MM": 1.2e6, "$3 mn": 3e6, "$5m": 5e6},
    {"₹90,000": 90e3, "₹5 lakhs": 5e5, "₹1.2 crore": 1.2e7},
    {"900 €": 900, "5 k€": 5e3, "1,2 Mio €": 1.2e6, "€7 EUR": 7},
    {"$1.2M CAD": 1.2e6, "$900 CAD": 900},
    {"850 mn": 850e6, "1.2 bn": 1.2e9, "3 thousand": 3e3},
    {"12": 12, "950": 950, "1.2K": 1200, "30K": 30e3},
    {"850,000": 850e3, "1.2M": 1.2e6},
    {"400": 400, "12k": 12e3, "30k": 30e3},
    {"300K": 300e3, "1.2M": 1.2e6},
    {"12k": 12e3, "14K": 14e3},
    {"276.0 K": 276, "277.5 K": 277.5},
    {"$25 hourly": 25, "$30 Hourly": 30},
    {"12 kg": 12, "13 KG": 13, "14 Kgs": 14, "15㎏": 15},
    {"1 bedroom": 1, "2 Bedrooms": 2, "3 BEDROOMS": 3},
    {"1 Month": 1, "2 months": 2},
    {"5 ml": 5, "6 mL": 6},
    {"90 mg/dl": 90, "95 mg/dL": 95, "99 MG/DL": 99},
    {"50 m²": 50, "60 m2": 60, "70㎡": 70},
    {"20 ℃": 20, "21°C": 21, "２２ °c": 22},
    {"11st": 11, "12st": 12, "21st": 21},
    {"2nd": 2, "3": 3, "11th": 11, "21ST": 21},
    {"$1,200.00": 1200, "$ -": 0, "$-": 0, "$35.50": 35.5},
    {"-$5": -5, "$-6": -6, "($7)": -7, "+$8": 8},
]


@pytest.mark.parametrize("values", VALUES, ids=" ".join)
def test_features_and_targets_have_their_true_value(values):
    cells, expected = list(values), list(values.values())
    np.testing.assert_allclose(encoded(cells), expected)
    np.testing.assert_allclose(encoded(cells, numeric=["v"]), expected)
    np.testing.assert_allclose(read_target(column(cells), "regression").y, expected)
    for cell, value in values.items():  # a row's value does not depend on the rows beside it
        np.testing.assert_allclose(encoded(cells, [cell]), [value])


CONFLICTS = [
    ("${}", "$25 hourly"),
    ("${} hourly", "$25"),
    ("${} hourly", "$25 daily"),
    ("${}", "$50 CAD"),
    ("${} USD", "$50 CAD"),
    ("${}", "$50 €"),
    ("${}", "$50%"),
    ("${}", "$50 kg"),
    ("${}", "$50 t"),
    ("₹{}", "₹50 Cr"),
    ("${} CR", "$50 DR"),
    ("{} CR", "50 DR"),
    ("{} CR", "50"),
    ("{} Cr", "50"),
    ("{} MPa", "50 mPa"),
    ("{} mbar", "50 Mbar"),
    ("{} mPa", "50 mPas"),
    ("{} Mbps", "50 MBps"),
    ("{} GB", "50 Gb"),
    ("{} MB", "50 Mb"),
    ("{} mg", "50 Mg"),
    ("{} mM", "50 mm"),
    ("{} mm", "50 MM"),
    ("{} ms", "50 mS"),
    ("{} cal", "50 Cal"),
    ("{} m", "50 ms"),
    ("{} m", "50 m²"),
    ("{} m", "50k"),
    ("{}m", "850000"),
    ("${}m", "50m"),
    ("{}B", "2.08T"),
    ("{} °C", "0 °F"),
    ("{}", "50.0 K"),
    ("{}", "50K"),
    ("{}", "50k"),
    ("{}", "50 M"),
    ("{} K", "50.0"),
    ("{}K", "50M €"),
    ("{}", "11st"),
    ("{} kg", "22nd"),
    *[("{}", cell) for cell in ["10³", "10²", "10₂", "1½", "½", "①", "5²5"]],
    *[("{}", cell) for cell in ["(-5)", "+-5", "-5.0-", "<5+", "~5+"]],
    *[("${}", cell) for cell in ["-$-5", "+$-5"]],
]


@pytest.mark.parametrize(("form", "cell"), CONFLICTS)
def test_a_cell_in_another_form_is_refused_by_name(form, cell):
    cells = written(form)
    attempts = [
        lambda: encoded([*cells, cell]),
        lambda: read_target(column([*cells, cell]), None),
        lambda: encoded(cells, [cells[0], cell]),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match="those cells") as refusal:
            attempt()
        assert f"'v' ({cell!r} on row" in str(refusal.value)


@pytest.mark.parametrize(("form", "cell"), CONFLICTS)
def test_numeric_counts_a_cell_in_another_form_as_missing(form, cell):
    cells = column([*written(form), cell])
    assert np.isnan(Notation.of(cells, lenient=True).read(cells)).tolist() == [False] * 41 + [True]


@pytest.mark.parametrize(("low", "high"), [(270, 310), (1, 1000)])
def test_kelvin_is_no_thousand(low, high):
    cells = [*written("{} K", low, high), *written("{}", low, high)[1:]]
    with pytest.raises(ValueError, match="If K stands for 1,000, write the numbers in full"):
        encoded(cells)
    expected = [float(cell.removesuffix(" K")) for cell in cells]
    np.testing.assert_allclose(encoded(cells, name="temperature (K)"), expected)


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ([*written("{} Mio €", 1, 9), "173 T€"], "173 T€"),
        ([*written("${}MM", 1, 9), "$173M"], "$173M"),
        ([*written("${}M"), "$17"], "$17"),
        ([*written("{} BC"), "50"], "50"),
        ([*written("{}°S"), "50"], "50"),
        ([*written("{} Lac"), "50"], "50"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_scale_or_a_sign_that_is_in_doubt_is_refused(cells, named):
    with pytest.raises(ValueError, match=re.escape(f"'v' ({named!r} on row 41)")):
        encoded(cells)


@pytest.mark.parametrize("unit", ["kg", "years", "bedrooms", "€"])
def test_a_known_unit_may_be_left_off(unit):
    assert encoded([*written("{} " + unit), "50"])[-1] == 50


@pytest.mark.parametrize(("form", "short"), [("${}M", "$39.0"), ("{} million", 39.0)])
def test_a_multiple_that_every_training_cell_had_may_not_be_left_off(form, short):
    with pytest.raises(ValueError, match="A multiple such as k or million may be missing"):
        encoded(written(form), [short])
    in_full = [39e6, 2e6, 0, 900e6]
    np.testing.assert_allclose(encoded(written(form), in_full), in_full)


@pytest.mark.parametrize(
    ("name", "stated", "other"),
    [("rain in cm", "cm", "in"), ("min dose (in mg)", "mg", "min"), ("m (dry, kg)", "kg", "m")],
)
def test_only_the_unit_of_a_name_may_be_added(name, stated, other):
    assert encoded(written("{}"), [f"50 {stated}"], name) == [50]
    with pytest.raises(ValueError, match=f"is in {other}"):
        encoded(written("{}"), [f"50 {other}"], name)


def test_a_model_that_learnt_the_accounting_zero_as_a_word_keeps_it_so():
    field = NumericField(Notation("$", words=("$-",), low=1, high=9), median=5, marked=("$-",))
    features = field.encode(column(["$2", "$ -"])).features
    np.testing.assert_array_equal(features, [[2, 5], [0, 1]])


def test_two_currencies_among_plain_numbers_are_refused():
    with pytest.raises(ValueError, match=r"'\$50' on row 41"):
        encoded([*written("{}"), "$50", "€60"])


@pytest.mark.parametrize(
    ("form", "cell"), [("{}k", "50M"), ("{} M", "50 K"), ("${}", "$50 million"), ("{}", "50 bn")]
)
def test_a_scale_that_training_did_not_have_is_refused(form, cell):
    with pytest.raises(ValueError, match="The model learnt it"):
        encoded(written(form), [cell])


def test_a_multiple_in_new_rows_is_read():
    np.testing.assert_allclose(encoded(written("${}M"), ["$2 billion", "$900k"]), [2e9, 9e5])
    np.testing.assert_allclose(encoded(written("{}", 1e5, 2e6), ["1.2 million"]), [1.2e6])
    np.testing.assert_allclose(encoded(written("{}k"), ["50K"]), [50])


@pytest.mark.parametrize(
    "forms",
    [
        ["{}mg", "{}g", "{}kg", "{}lb", "{}oz"],
        ["${} hourly", "${} daily", "${} weekly", "${} monthly", "${} yearly"],
        ["${} per hour"],
        ["${}/hr", "${}"],
        ["{} €/h"],
        ["RM {},250.00"],
        ["{}/-"],
        ["{}²"],
        ["{}½", "{}"],
        ["-$-{}"],
        ["(-{})", "{}"],
        ["<{}+"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("copies", [1, 3])
def test_amounts_that_cannot_be_read_are_no_ids_or_categories(forms, copies):
    cells = [forms[i % len(forms)].format(3 * i + 1) for i in range(60)] * copies
    with pytest.raises(ValueError, match=r"of 'v' \('.*drop='v'"):
        encoded(cells)


@pytest.mark.parametrize("form", ["{}{}", "{} A{}", "AUD-{}-{}"])
def test_codes_are_still_ids(form):
    cells = [form.format(1000 + i, "ABCDEF"[i % 6]) for i in range(60)]
    assert TableEncoder().fit(frame(cells)).left_out_ == {"v": "an identifier"}


@pytest.mark.parametrize("levels", [["5 mPa", "5 MPa"], ["276 K", "277"], ["10²", "10³"]])
def test_a_few_amounts_in_several_units_are_said_to_be_categories(levels):
    with pytest.warns(DataWarning, match="Used as categories.*'v'"):
        TableModel(LinearRegression()).fit(frame(levels * 9), np.arange(18))
    asked = TableEncoder(categorical=["v"]).fit(frame(levels * 9))
    assert "Used as categories" not in " ".join(asked.describe(frame(levels * 9)))


@pytest.mark.parametrize(
    ("usual", "rare"),
    [("5 mM", "5 mm"), ("5m", "5M"), ("8 MB", "8 Mb"), ("103", "10³"), ("5'", '5"')],
)
def test_labels_of_different_amounts_stay_apart(usual, rare):
    labels = [usual] * 20 + ["other"] * 20 + [rare] * 2
    assert len(set(read_target(column(labels), "classification").y)) == 3
    assert encoded([usual, "other"] * 9, [rare], categorical=["v"]).tolist() == [0.5]


@pytest.mark.parametrize(
    ("usual", "rare"), [("5 kg", "5KG"), (">50K", ">50k"), ("1a", "1A"), ("CO2", "CO₂")]
)
def test_a_stray_spelling_of_a_label_joins_it(usual, rare):
    labels = [usual] * 20 + ["other"] * 20 + [rare] * 2
    assert set(read_target(column(labels), "classification").y) == {usual, "other"}


def test_a_model_without_units_drops_no_letter():
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit([[5], [6]], [0, 1])
    with pytest.raises(ValueError, match="plain numbers, and not 1 value"):
        EstimatorSchema(model).encode(Table.of([["5k"]]))
    with pytest.raises(ValueError, match="cannot tell what k means"):
        true_numbers(column(written("{}k")), None)


def test_text_in_a_sheet_is_read_like_text_in_a_file(tmp_path):
    book = openpyxl.Workbook()
    for row in [["price", "heat"], [850000, 277.5], ["$1.20 million", "276.0 K"], ["$2M", 279]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    price, heat = read_table(tmp_path / "t.xlsx").columns
    assert Notation.of(price).read(price).tolist() == [850e3, 1.2e6, 2e6]
    with pytest.raises(ValueError, match=r"'276.0 K' on line 3"):
        Notation.of(heat)


def test_a_saved_model_knows_the_case_of_its_unit(tmp_path):
    X = frame(written("{} MPa"))
    save(TableModel(LinearRegression()).fit(X, np.arange(41)), tmp_path / "m")
    model = load(tmp_path / "m")
    np.testing.assert_allclose(model.predict(frame(["50 MPa"])), [20])
    with pytest.raises(ValueError, match=r"in mPa.* in MPa"):
        model.predict(frame(["50 mPa"]))


@pytest.mark.parametrize(
    ("unit", "cells", "values"),
    [
        ("mpa", ["50 MPa", "60 mpa"], [50, 60]),
        ("mbp", ["50 Mbps"], [50]),
        ("k", ["50 K", "60k"], [50, 60]),
        ("million", ["50 million"], [50]),
        ("", ["11st", "12st"], [11, 12]),
        ("", ["0.05K", "60"], [50, 60]),
        ("$", ["$50 hourly", "$60 hourly"], [50, 60]),
        ("$", ["$50 USD", "$60"], [50, 60]),
    ],
)
def test_a_model_with_a_folded_unit_reads_its_own_rows(unit, cells, values):
    notation = Notation(unit, low=10, high=90, is_folded=True)
    np.testing.assert_allclose(notation.read(column(cells)), values)


@pytest.mark.parametrize(
    ("unit", "cells", "cause"),
    [
        ("$", ["$12 million"], "Fit it again"),
        ("$", ["$20T"], "Fit it again"),
        ("mpa", ["50 MPa", "50 mPa"], "Fit it again"),
        ("$", ["$50 CR", "$50 DR"], r"is in \$ CR"),
        ("$", ["$25 hourly", "$50"], r"is in \$ hourly"),
    ],
)
def test_a_model_with_a_folded_unit_refuses_what_it_may_have_mislearnt(unit, cells, cause):
    with pytest.raises(ValueError, match=cause):
        Notation(unit, low=10, high=90, is_folded=True).read(column(cells))


def test_a_model_that_kept_no_unit_counts_another_suffix_as_missing():
    values = Notation(None, lenient=True).read(column(["$850", "$900", "$1.2 million"]))
    np.testing.assert_array_equal(values, [850, 900, np.nan])


@pytest.mark.parametrize(
    "form", ["{}", "${}", "{} €", "{}%", "{} MPa", "{} kg", "${}k", "${} hourly", "{} million"]
)
def test_a_changed_or_added_letter_changes_the_value_or_is_refused(form):
    rng = random.Random(0)
    training = column(written(form))
    notation = Notation.of(training)
    cell = form.format(50)
    value = notation.read(column([cell]))[0]
    for _ in range(100):
        place = rng.randrange(len(cell) + 1)
        replaces = cell[place : place + 1].isalpha() and rng.random() < 0.5
        changed = (
            cell[:place] + rng.choice(string.ascii_letters + "²³½µ") + cell[place + replaces :]
        )
        if changed.lower().removesuffix("s") == cell.lower():  # another spelling of the same word
            continue
        try:
            new_value = notation.read(column([changed], "amount"))[0]
        except ValueError:
            continue
        assert new_value != value, changed
