"""A small file that stands for an enormous table is refused before the table is built."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from pyarrow import feather, parquet
from scipy import sparse
from scipy.io import savemat

from qkern import TooLargeError
from qkern.tables.reading import limits, read_table, text_size
from qkern.tables.table import unique_names

TOP = b"a,b,y\n" + b"1,2,0\n3,4,1\n" * 150
UNPACKS = "unpacks to over .* uncompressed CSV"
CELLS = "cells or more, and the limit"
BLANK = "blank lines.* Remove those lines"
COLUMNS = "columns, .* Put each sample in a row"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "table").write_bytes(content)
        return read_table(tmp_path / "table")

    yield read
    (tmp_path / "table").unlink(missing_ok=True)  # some are large


@pytest.fixture
def low_limits(monkeypatch):
    """Limits that files of a few megabytes pass, which are quick to write."""
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 10**6)
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_CELLS", 10**5)


def written(write, *args, **options):
    write(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def as_parquet(column, **options):
    options = {"compression": "zstd", "store_schema": False, "row_group_size": 10**9} | options
    return written(lambda file: parquet.write_table(pyarrow.table({"a": column}), file, **options))


def as_feather(column, **options):
    table = pyarrow.table({"a": column})
    return written(lambda file: feather.write_feather(table, file, chunksize=10**9, **options))


def repeated_text(length, count):
    return pyarrow.DictionaryArray.from_arrays(np.zeros(count, np.int32), ["x" * length])


def one_list(values):
    return pyarrow.ListArray.from_arrays([0, len(values)], values)


def npy_header(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return written(np.lib.format.write_array_header_1_0, header)


def xlsx(rows="", after="", strings=None):
    """A table of 30 rows, with this XML after its rows and after its sheet's data."""
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"]] + [[i, 2 * i, i % 2] for i in range(30)]:
        book.active.append(row)
    archive = zipfile.ZipFile(io.BytesIO(written(book.save)))
    members = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    members[sheet] = members[sheet].replace("</sheetData>", f"{rows}</sheetData>{after}")
    if strings:
        members["xl/sharedStrings.xml"] = f"<sst><si><t>{strings}</t></si></sst>"
    return zipped(members)


def ods(*rows):
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="t">{"".join(rows)}</table:table>',
    }
    return zipped(members)


def ods_rows(count, cells):
    return f'<table:table-row table:number-rows-repeated="{count}">{cells}</table:table-row>'


def ods_cells(count, value='office:value-type="float" office:value="1"', text=""):
    start = f'<table:table-cell table:number-columns-repeated="{count}" {value}>'
    return f"{start}{text}</table:table-cell>"


def ods_text(text):
    return ods_cells(3, 'office:value-type="string"', f"<text:p>{text}</text:p>")


def one_value(shape):
    return sparse.coo_array(([1.0], ([0], [0])), shape=shape)


def arff(values):
    return b"@relation t\n@attribute a {%b}\n@attribute y numeric\n@data\n" % values


TOO_LARGE = {
    "gigabytes of zstd": (lambda: zstd(TOP) + zstd(b"1,2,0\n" * 10**6) * 500, UNPACKS),
    "300 million blank lines in zstd": (lambda: zstd(TOP) + zstd(b"\n" * 10**6) * 300, UNPACKS),
    "many short rows": (lambda: zstd(TOP) + zstd(b"1,2,0\n" * 10**6) * 12, CELLS),
    "blank lines": (lambda: TOP + b"\n" * 2 * 10**6, BLANK),
    "blank lines on top": (lambda: b" \r\n" * 2 * 10**6 + TOP, BLANK),
    "carriage returns": (lambda: TOP + b"\r" * 2 * 10**6, BLANK),
    "blank lines in UTF-16": (lambda: (TOP + b"\r\n" * 2 * 10**6).decode().encode("utf-16"), BLANK),
    "empty rows": (lambda: TOP + b",,\n" * 2 * 10**6, BLANK),
    "comments": (lambda: TOP + b"# a\n" * 2 * 10**6, BLANK),
    "short lines in a wide table": (
        lambda: (b"1," * 500 + b"1\n") * 300 + b"1\n" * 10**5,
        "blank or short",
    ),
    "an endless line": (lambda: zstd(TOP + b"x" * 2 * 10**7), "a line of over 16 MB"),
    "separators": (lambda: TOP + b"," * 10**6, COLUMNS),
    "spaces": (lambda: b"1 " * 10**6, COLUMNS),
    "empty columns": (lambda: (b"1" + b"," * 40_000 + b"1\n") * 2, COLUMNS),
    "Parquet rows": (lambda: as_parquet(pyarrow.nulls(4 * 10**7)), CELLS),
    "Parquet text": (lambda: as_parquet(repeated_text(10**5, 10**5)), UNPACKS),
    "Parquet text in a list": (lambda: as_parquet(one_list(repeated_text(10**5, 10**5))), UNPACKS),
    "a Parquet list": (lambda: as_parquet(one_list(np.zeros(4 * 10**6, np.int8))), CELLS),
    "Feather rows": (lambda: as_feather(pyarrow.nulls(10**9)), CELLS),
    "npy rows of nothing": (lambda: npy_header((10**9, 0)), CELLS),
    "npy columns of nothing": (lambda: npy_header((0, 10**7)), COLUMNS),
    "sparse npz": (lambda: written(sparse.save_npz, one_value((10**7, 30))), CELLS),
    "sparse mat": (lambda: written(savemat, {"X": one_value((10**7, 30)).tocsc()}), CELLS),
    "ARFF values": (lambda: arff(b"b," + b"x" * 10**5) + b"b,1\n" * 10**4, UNPACKS),
    "ARFF lines": (lambda: arff(b"b") + b"\n" * 2 * 10**6, BLANK),
    "xlsx corner": (lambda: xlsx('<row><c r="XFD1048576"><v>1</v></c></row>'), CELLS),
    "xlsx corner, spelled oddly": (
        lambda: xlsx("<row><c t='n' r='xfd1048576'><v>1</v></c></row>"),
        CELLS,
    ),
    "xlsx corner with no address": (
        lambda: xlsx(f'<row r="1000000">{"<c/>" * 1000}<c><v>1</v></c></row>'),
        CELLS,
    ),
    "xlsx strings": (
        lambda: xlsx('<row><c t="s"><v>0</v></c></row>' * 5000, strings="x" * 10**6),
        UNPACKS,
    ),
    "ods repeats": (lambda: ods(ods_rows(10**6, ods_cells(90))), CELLS),
    "ods corner": (
        lambda: ods(ods_rows(10**6, ""), ods_rows(1, ods_cells(80, "") + ods_cells(1))),
        CELLS,
    ),
    "ods text": (lambda: ods(ods_rows(10**4, ods_text("x" * 10**5))), UNPACKS),
    "ods spaces": (lambda: ods(ods_rows(1, ods_text('<text:s text:c="2000000000"/>'))), UNPACKS),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_file_past_the_limits(read, name):
    build, cause = TOO_LARGE[name]
    with pytest.raises(TooLargeError, match=f"Cannot read .*{cause}"):
        read(build())


def test_300_million_blank_lines_are_not_all_read():
    class BlankLines:
        n_left = 300 * 10**6

        def read(self, size):
            size = min(size, self.n_left)
            self.n_left -= size
            return b"\n" * size

    with pytest.raises(TooLargeError, match=BLANK):
        text_size.count_lines(file := BlankLines())
    assert file.n_left > 290 * 10**6


ROWS = TOP + b"1,2,0\n" * 500_000
ZEROS = np.zeros(400_000)
PACKED = {
    "gzip": lambda: gzip.compress(ROWS),
    "bzip2": lambda: bz2.compress(b"1,2,0\n" * 10**4) * 50,
    "xz": lambda: lzma.compress(ROWS, preset=0),
    "zip": lambda: zipped({"t.csv": ROWS}),
    "npz": lambda: written(np.savez_compressed, X=ZEROS),
    "npz in gzip": lambda: gzip.compress(written(np.savez_compressed, X=ZEROS)),
    "mat": lambda: written(savemat, {"s": {"X": ZEROS}}, do_compression=True),
    "Feather with zstd": lambda: as_feather(ZEROS, compression="zstd"),
    "Feather with LZ4": lambda: as_feather(ZEROS, compression="lz4"),
    "Parquet pages": lambda: as_parquet(["x" * 10**4] * 300, use_dictionary=False),
    "Parquet prefixes": lambda: as_parquet(
        ["x" * 10**4] * 300, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "Parquet of fixed width": lambda: as_parquet(
        pyarrow.array([b"x" * 10**4] * 300, pyarrow.binary(10**4))
    ),
}


@pytest.mark.parametrize("name", PACKED)
def test_every_compression_has_the_same_limit(read, low_limits, name):
    with pytest.raises(TooLargeError, match=UNPACKS):
        read(PACKED[name]())


def test_a_table_that_shrinks_as_real_ones_do_may_be_of_any_size(read, low_limits):
    rare_ones = np.random.default_rng(0).random((10_000, 100)) < 0.02
    text = pd.DataFrame(rare_ones.astype(int)).add_prefix("x").to_csv(index=False).encode()
    assert len(read(gzip.compress(text, 1))) == 10_000


def test_one_long_text_among_short_ones_counts_once(read, low_limits):
    assert len(read(as_parquet(["x" * 10**4] + ["y"] * 10**4))) == 10_001


def test_categories_are_not_written_out(read):
    assert len(read(as_parquet(repeated_text(10**5, 10**4), store_schema=True))) == 10**4


@pytest.mark.parametrize("pack", [bytes, lambda array: zipped({"X.npy": array})])
def test_a_header_that_claims_more_than_the_file_holds(read, pack):
    with pytest.raises(ValueError, match=r"shape \(100000000, 10\), which is more than it holds"):
        read(pack(npy_header((10**8, 10))))


ONLY_LOOKS_LARGE = {
    "a styled corner": lambda: xlsx('<row r="1048576"><c r="XFD1048576" s="0"/></row>'),
    "a merged range": lambda: xlsx(
        after='<mergeCells><mergeCell ref="A33:XFD1048576"/></mergeCells>'
    ),
    "LibreOffice's empty rest": lambda: ods(
        ods_rows(30, ods_cells(3) + ods_cells(16_000, "")), ods_rows(10**6, ods_cells(16_003, ""))
    ),
}


@pytest.mark.parametrize("name", ONLY_LOOKS_LARGE)
def test_empty_cells_after_a_table_do_not_count(read, name):
    table = read(ONLY_LOOKS_LARGE[name]())
    assert (len(table), len(table.columns)) == (30, 3)


def test_a_blank_line_after_each_row_is_no_excess(read, monkeypatch):
    monkeypatch.setattr(text_size, "_MOST_SPARE_LINES", 10)
    assert len(read(TOP.replace(b"\n", b"\n\n"))) == 300
    with pytest.raises(TooLargeError, match=BLANK):
        read(TOP + b"1\n" * 400)


def test_blank_lines_on_top_do_not_hide_the_separator(read):
    assert read(b"\n" * 1000 + TOP).names == ["a", "b", "y"]


def test_many_equal_names():
    assert unique_names(["x"] * 50_000)[-1] == "x (50000)"
    assert unique_names(["x", "x", "x (3)", "x"]) == ["x", "x (2)", "x (3)", "x (4)"]
