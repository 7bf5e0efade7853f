import csv
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import problem_of_table

from qkern.tables.inference.notation import Notation
from qkern.tables.inference.roles import holds_numbers
from qkern.tables.reading import read_table
from qkern.tables.reading.layout import Expected
from qkern.tables.reading.notes import DecimalComma, LinesSkipped, TableRead, TextOrigin

ROWS = [
    [1.5, 1200, "red", "yes"],
    [2.25, 950, "blue", "no"],
    [3.125, 2400, "red", "yes"],
    [-0.5, 100, "blue", "no"],
    [7.5, 1800, "red", "yes"],
    [2.5, 30, "blue", "no"],
]
NAMES = ["x", "mass", "color", "label"]
HEADER = "x,mass,color,label\n"
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
PLAIN = HEADER + BODY
SEMICOLONS = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t[1]*'.csv"

    def read(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def contents(table):
    columns = [Notation.of(c).read(c) if holds_numbers(c) else c.text for c in table.columns]
    return [list(row) for row in zip(*columns, strict=True)]


SAME_TABLE = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "old mac, with a margin": "\r" + "".join(f",{line}\r" for line in PLAIN.splitlines()),
    "doubled line ends": PLAIN.replace("\n", "\r\r\n"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "bars": PLAIN.replace(",", " | "),
    "runs of spaces": PLAIN.replace(",", "   "),
    "spaces and decimal commas": SEMICOLONS.replace(";", " "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.splitlines()),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1200", "1.200").replace("2400", "2.400"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\xa0200"),
    "thousands commas": PLAIN.replace("1200", '"1,200"'),
    "other digits": PLAIN.replace("950", "９５０").replace("-0.5", "−5E-1"),
    "a minus in brackets": PLAIN.replace("-0.5", "(0.5)"),
    "a minus after the number": PLAIN.replace("-0.5", "0.5-"),
    "units": HEADER + "".join(f"{x} mm,${mass},{c},{y}\n" for x, mass, c, y in ROWS),
    "title": "Field survey, spring\n\n" + PLAIN,
    "padded title": "Survey,,,\nRows:,6,,\n,,,\n" + PLAIN,
    "comments": "# made by hand\n" + PLAIN.replace("7.5", "# checked twice\n7.5"),
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "group names": "size,size,kind,kind\n" + PLAIN,
    "units row": HEADER + "mm,g,,\n" + BODY,
    "dashes for units": HEADER + "-,-,-,-\n" + BODY,
    "total": PLAIN + "Total,6480,,\n",
    "footnote": PLAIN + "\nSource: our own weighing, 2024\n",
    "code fence": f"```csv\n{PLAIN}```\n",
    "blank rows": PLAIN.replace("7.5", "\n  \n,,,\n7.5") + ",,,\n\n",
    "separator at each end": PLAIN.replace("\n", ",\n"),
    "separator after data only": HEADER + BODY.replace("\n", ",\n"),
    "joined files": PLAIN.replace("-0.5", HEADER + "-0.5"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_ordinary_variants_give_the_same_table(read, name):
    table = read(SAME_TABLE[name])
    assert table.names == NAMES
    assert contents(table) == ROWS


def test_skipped_lines_are_named(read):
    notes = read("Survey\n" + PLAIN + "Total,6480,,\n").notes
    assert "line 1 ('Survey')" in str(notes[1])
    assert "line 9 ('Total 6480')" in str(notes[1])


def test_notes_are_records_of_how_the_file_was_read(read):
    assert read("Survey\n" + SEMICOLONS).notes == [
        TableRead(6, 4, TextOrigin("utf-8", False, "semicolons"), None, has_header=True),
        LinesSkipped(((1, "Survey"),)),
        DecimalComma(),
    ]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (BODY, False),
        ("Survey\n" + BODY, False),
        (BODY.replace("1.5", "?"), False),
        (BODY.replace("1.5", "about 2"), False),
        (BODY.replace("red,yes", "green,maybe", 1), False),
        ("a,u\nb,v\na,v\nb,u\n", False),
        ("kind,class\nb,v\na,v\nb,u\na,u\n", True),
        ("0,1,2\n" + "".join(f"{i}.5,{i}.25,{i % 2}\n" for i in range(12)), True),
        ("0,1,2\n" + "".join(f"{i % 3},{i % 2},{i % 4}\n" for i in range(30)), False),
        ("400,410,kind\n" + "".join(f"0.{i},0.{i}5,{'ab'[i % 2]}\n" for i in range(30)), True),
    ],
)
def test_header_is_told_from_data(read, content, named):
    table = read(content)
    assert table.named is named
    assert len(table) == content.count("\n") - named - content.startswith("Survey")


def test_expected_names_mark_a_header_of_numbers(read):
    assert read("0,1\n5,7\n").names == ["column 1", "column 2"]
    assert read("0,1\n5,7\n", expected=Expected(["0", "1", "y"], {2, 3})).names == ["0", "1"]


def test_header_option_overrides(read):
    assert len(read(BODY, header=True)) == 5
    assert len(read(PLAIN, header=False)) == 7


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n ,,\n", "no rows"),
        (HEADER, "no rows"),
        (PLAIN.replace("950,blue,", "950,"), "Line 3 has 3 values"),
        (PLAIN.replace("2.25", "2,25"), "Line 3 has 5 values"),
        (PLAIN[:-8], "Line 7 has 3 values"),
        (BODY.replace("1.5,1200,red,yes", "1.5,1200"), "Line 1 has 2 values"),
        (HEADER + BODY.replace("1.5,1200,red,yes", "1.5"), "Line 2 has 1 value"),
        ("x,mass,label\n" + BODY, "Line 1 has 3 values"),
        (PLAIN.replace("950,blue", '950,"blue'), "Line 3 has a quotation mark"),
        ("x,1.5,2.5\n" + "1,2,3\n4,5,6\n" * 3, "Line 1 mixes .* header=True or header=False"),
        (bytes(range(256)) * 8, "Cannot read"),
        (b"PK\x03\x04 cut short", "not a spreadsheet"),
        (b"PAR1\0 cut short", "not a Parquet file"),
    ],
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_a_number_that_could_be_either_needs_the_option(read):
    content = "a;b\n950;x\n1,200;y\n1,450;x\n"
    with pytest.raises(ValueError, match=r"'1,200' on line 3.* decimal="):
        contents(read(content))
    assert read(content, decimal=",").columns[0].numbers.tolist() == [950, 1.2, 1.45]
    assert read(content, decimal=".").columns[0].numbers.tolist() == [950, 1200, 1450]


def test_an_old_encoding_is_called_a_guess_and_can_be_given(read):
    content = PLAIN.replace("blue", "très pâle").encode("cp1252")
    assert "a guess; see encoding=" in str(read(content).notes[0])
    assert read(content, encoding="cp1252").column("color").text[1] == "très pâle"
    with pytest.raises(ValueError, match="no encoding 'x'"):
        read(content, encoding="x")


@pytest.mark.parametrize("word", ["très pâle", "niño", "Größe", "blå"])
def test_western_windows_text_keeps_its_accents(read, word):
    assert read(PLAIN.replace("blue", word).encode("cp1252")).column("color").text[1] == word


@pytest.mark.parametrize(
    ("word", "encoding"), [("красный", "cp1251"), ("赤い花", "cp932"), ("maçã", "cp1252")]
)
def test_an_encoding_in_doubt_is_asked_for(read, word, encoding):
    content = PLAIN.replace("blue", word).encode(encoding)
    with pytest.raises(ValueError, match="encoding="):
        read(content)
    assert read(content, encoding=encoding).column("color").text[1] == word


@pytest.mark.parametrize("column", [0, 1])
def test_a_stray_decimal_mark_multiplies_nothing(read, column):
    rows = [[f"{120 + i}.{125 + i}"] * 2 for i in range(30)]
    rows[7][column] = '"126,2"'
    content = "a,b\n" + "\n".join(map(",".join, rows))
    with pytest.raises(ValueError, match="decimal="):
        contents(read(content))
    assert np.max(contents(read(content, decimal="."))) == pytest.approx(149.154)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_three_decimals_are_ordinary(read, options):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": 1 + rng.lognormal(0, 2, 300), "b": rng.uniform(1e5, 1e6, 300)}
    ).round(3)
    np.testing.assert_allclose(contents(read(frame.to_csv(index=False, **options))), frame)


def test_words_beside_pandas_index_are_a_header(read):
    table = read(pd.DataFrame({"a": list("xy") * 9, "b": list("uvv") * 6}).to_csv())
    assert (table.names, len(table)) == (["column 1", "a", "b"], 18)


def test_ditto_marks_swallow_no_rows(read):
    rows = [f"{i}.5\t{'ab'[i % 2]}\t{chr(34) if i in (11, 14) else 'seen'}" for i in range(20)]
    with pytest.raises(ValueError, match=r"Line 13 .* ditto"):
        read("\n".join(["x\ty\tnote", *rows]))


def test_a_merged_cell_stands_for_each_of_its_rows(read):
    frame = pd.DataFrame({"site": np.repeat(["a", "b"], 3), "n": range(6), "x": np.arange(6) / 4})
    frame.set_index(["site", "n"]).to_excel(file := io.BytesIO())
    assert read(file.getvalue()).column("site").text.tolist() == frame["site"].tolist()


def test_summary_rows(read):
    frame = pd.DataFrame({"x": np.arange(12) ** 2, "y": np.arange(12) % 2}).rename(
        index="r{}".format
    )
    summary = frame.agg(["mean", "std"]).set_axis(["Mean", "SD"]).round(2)
    assert len(read(pd.concat([frame, summary]).to_csv())) == 12
    sums = [part.sum().to_frame(name).T for name, part in [("A", frame), ("Grand Total", frame)]]
    with pytest.raises(ValueError, match="subtotals"):
        read(pd.concat([frame, *sums]).to_csv())


def test_a_very_long_cell(read):
    assert len(read(PLAIN.replace("blue", "x" * 200_000, 1)).column("color").text[1]) == 200_000


@pytest.mark.parametrize(
    ("last", "is_data"),
    [
        ("average,3,20,yes", True),
        ("Total,1,20,yes", True),
        ("average,2.5,25,", False),
        ("Total,10,100,", False),
        (",10,100,", False),
        (",10,99,yes", True),
    ],
)
def test_a_total_is_one_that_adds_up(read, last, is_data):
    rows = "".join(f"{'ab'[i % 2]},{i},{10 * i},no\n" for i in range(1, 5))
    assert len(read(f"kind,x,z,y\n{rows}{last}")) == 4 + is_data


LATE = {
    "a word": ("7,lost,a", "lost"),
    "a code": ("7,007,a", "007"),
    "thousands": ('7,"1,200",a', "1,200"),
    "an accent": ("7,é,a".encode("cp1252"), "é"),
    "a line break": ('7,"x\ny",a', "x\ny"),
    "a separator at the end": ("7,8,a,", "8"),
    "a blank line and a comment": ("\n# seen, and, checked, twice\n7,8,a", "8"),
    "a short row": ("7,8", ValueError("Line 3002 has 2 values")),
    "a long row": ("7,8,a,b", ValueError("Line 3002 has 4 values")),
    "stray quotation marks": ('7,8,"a\n9,1,"b', ValueError("Line 3002 has a quotation mark")),
}


@pytest.mark.parametrize("name", LATE)
def test_what_comes_after_the_sampled_rows(read, name):
    line, expected = LATE[name]
    rows = "".join(f"{i}.5,{i},b\n" for i in range(3000)).encode()
    content = (
        b"x,z,y\n" + rows + (line if isinstance(line, bytes) else line.encode()) + b"\n" + rows
    )
    if isinstance(expected, ValueError):
        with pytest.raises(ValueError, match=str(expected)):
            read(content)
    else:
        table = read(content)
        assert (len(table), table.column("z").text[3000]) == (6001, expected)
        assert table.source.lines[-1] == content.count(b"\n")


@given(
    st.lists(st.tuples(*[st.text('ab ,;"\n1.', max_size=4)] * 2), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_cells_come_back_as_csv_wrote_them(read, cells, separator, end):
    rows = [[f"{i}.5", *pair, str(i)] for i, pair in enumerate([("a", "b")] * 9 + cells)]
    writer = csv.writer(file := io.StringIO(), delimiter=separator, lineterminator=end)
    writer.writerows([["x", "u", "v", "n"], *rows])
    found = zip(*(column.text for column in read(file.getvalue()).columns), strict=True)
    assert [*map(list, found)] == [[cell.strip() for cell in row] for row in rows]


def test_one_column(read):
    assert contents(read("x\n1,5\n2,25\n")) == [[1.5], [2.25]]
    assert read('x\n1\n""\n3\n').columns[0].where(str.__len__).tolist() == [True, False, True]
    assert contents(read("city\nNew York\nRome\nNew York\n"))[0] == ["New York"]
    assert contents(read("1 200\n3 400\n")) == [[1, 200], [3, 400]]


def test_names_are_made_unique(read):
    assert read(",x,x,x (2)\n1,2,3,4\n5,6,7,8\n").names == ["column 1", "x", "x (3)", "x (2)"]


def test_row_names_without_a_header_cell(read):
    table = read('"a" "b"\n' + "".join(f'"r{i}" {i}.5 {i % 2}\n' for i in range(6)))
    assert table.names == ["column 1", "a", "b"]


def test_rows_beyond_the_first_chunk(read):
    table = read("a,b\n" + "".join(f"{i},{i % 7}.5\n" for i in range(120_000)) + "Total,1\n")
    np.testing.assert_array_equal(table.columns[0].numbers, np.arange(120_000))
    assert table.source.lines[-1] == 120_001


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def test_spreadsheet(read):
    offset = [[], ["Survey"], *([None, *row] for row in [NAMES, *ROWS])]
    offset[4][1] = "2,25"
    data = workbook(notes=[["Read me"]], data=offset, other=[["a", "b"], [1, 2]])
    table = read(data)
    assert (table.names, contents(table)) == (NAMES, ROWS)
    assert table.source.lines[0] == 4
    assert read(data, sheet="other").names == ["a", "b"]
    with pytest.raises(ValueError, match="no sheet 'x'"):
        read(data, sheet="x")


@pytest.mark.filterwarnings("error::DeprecationWarning")
def test_a_merged_value_stands_for_each_row(read):
    rows = [["site", "x"], ["north", 1], [None, 2], ["south", 3], [None, 4]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=rows)))
    book["data"].merge_cells("A2:A3")
    book["data"].merge_cells("A4:A5")
    book.save(data := io.BytesIO())
    assert [row[0] for row in contents(read(data.getvalue()))] == ["north"] * 2 + ["south"] * 2


def test_parquet(read, tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    more = {"at": pd.Timestamp("2024-01-31 10:00Z"), "fee": Decimal("1.5"), "gap": None}
    frame.assign(**more).sample(frac=1).sort_index().to_parquet(tmp_path / "t.parquet")
    table = read((tmp_path / "t.parquet").read_bytes())
    assert [row[:4] for row in contents(table)] == ROWS
    assert table.column("fee").numbers[0] == 1.5
    assert table.column("gap").distinct.texts == [""]


PIECES = [*',;\t| "\n\r.-', "1", "25", "1,200", "0.5", "a", "NA", "Total", "é", "\0", "# ", "1e999"]


@settings(max_examples=300)
@given(
    st.one_of(
        st.binary(max_size=200),
        st.lists(st.sampled_from(PIECES), max_size=60).map("".join),
        st.tuples(st.integers(0, len(PLAIN)), st.integers(0, 9), st.sampled_from(PIECES)).map(
            lambda edit: PLAIN[: edit[0]] + edit[2] + PLAIN[edit[0] + edit[1] :]
        ),
    )
)
def test_any_bytes_give_finite_rows_or_a_refusal(read, content):
    try:
        problem = problem_of_table(read(content))
        rows = problem.X
    except ValueError as error:
        refusal = str(error)
    else:
        assert np.isfinite(rows).all()
        assert len(rows) == len(problem.y)
        assert problem.encoder.describe(problem.table)
        return
    assert refusal.endswith(".")
    assert not any(word in refusal for word in ("zip()", "iterable", "array", "codec"))


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(-(10**6), 10**6)), min_size=2, max_size=9),
    st.sampled_from([",.", ";,", "\t,", "\t.", "|."]),
)
def test_numbers_come_back_exactly(read, rows, marks):
    separator, decimal = marks
    rows = [(0.5, 1), *rows]
    lines = [
        f"a{separator}b",
        *(f"{a!r}".replace(".", decimal) + f"{separator}{b}" for a, b in rows),
    ]
    # Before 3.1, pandas reads the last digits loosely.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    found = contents(read("\n".join(lines)))
    np.testing.assert_allclose(
        found, rows, rtol=0 if is_exact else 1e-11, atol=0 if is_exact else 1e-15
    )
