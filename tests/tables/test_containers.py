"""Every container gives the table that a plain CSV file does."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow
import pytest
from problems import problem_of_table
from scipy import sparse
from scipy.io import savemat

from qkern import TooLargeError
from qkern._utils import memory
from qkern.tables.reading import read_table

X = np.random.default_rng(0).normal(size=(12, 3)).round(4)
Y = np.arange(12) % 2
WORDS = np.array(["no", "yes"])[Y]
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=Y)
CSV = FRAME.to_csv(index=False).encode()
ARFF = "% made up\n@RELATION t\n" + "".join(f"@attribute {name} numeric\n" for name in "abc")
ARFF += "@attribute y {0,1}\n@data\n" + FRAME.to_csv(index=False, header=False)


def written(write, *args, **options):
    write(file := io.BytesIO(), *args, **options)
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def open_document():
    def row(kind, attribute, values):
        cell = f'<table:table-cell office:value-type="{kind}" office:{attribute}="{{}}"/>'
        return f"<table:table-row>{''.join(map(cell.format, values))}</table:table-row>"

    rows = row("string", "string-value", FRAME.columns)
    rows += "".join(row("float", "value", values) for values in FRAME.to_numpy())
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="t">{rows}</table:table>',
    }
    return zipped(**members)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "table").write_bytes(content)
        return read_table(tmp_path / "table", **options)

    return read


FORMS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pyarrow.compress(CSV, "zstd", asbytes=True),
    "zip": zipped(**{"data/t.csv": CSV, "__MACOSX/._t.csv": "x", "data/.DS_Store": "x"}),
    "arff": ARFF.encode(),
    "arff.gz": gzip.compress(ARFF.encode()),
    "ods": open_document(),
    "parquet": written(FRAME.to_parquet),
    "feather": written(FRAME.to_feather),
    "npy": written(np.save, FRAME.to_numpy()),
    "big-endian npy": written(np.save, FRAME.to_numpy(">f8")),
    "records": written(np.save, FRAME.to_records(index=False)),
    "npz": written(np.savez, labels=Y, data=X, names=["a", "b", "c"], seed=3),
    "npz of words": written(np.savez_compressed, X=X, y=WORDS.astype("S")),
    "sparse npz": written(sparse.save_npz, sparse.csr_array(FRAME.to_numpy())),
    "mat": written(savemat, {"y": Y, "X": X}),
    "mat of columns": written(savemat, {"X": X.T, "y": Y[:, None]}),
    "mat of a struct": written(savemat, {"s": {"X": sparse.csc_array(X), "y": WORDS}}),
    "mat of cells": written(savemat, {"X": X, "y": WORDS.astype(object)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_containers(read, form):
    problem = problem_of_table(read(FORMS[form]))
    np.testing.assert_allclose(problem.X, X)
    assert np.unique(problem.y, return_inverse=True)[1].tolist() == Y.tolist()


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_container_gets_a_message(read, form):
    with pytest.raises(ValueError, match="Cannot read"):
        read(FORMS[form][: len(FORMS[form]) // 4 + 9])


def test_nominal_numbers_are_categories(read):
    rows = "".join(f"{i % 3},{i % 25}\n" for i in range(100))
    classes = ",".join(map(str, range(25)))
    arff = f"@relation t\n@attribute a {{0,1,2}}\n@attribute y {{{classes}}}\n@data\n{rows}"
    problem = problem_of_table(read(arff.encode()))
    assert (problem.task, problem.X.shape[1]) == ("classification", 3)


@pytest.mark.parametrize("write", [np.savez, lambda file, **arrays: savemat(file, arrays)])
@pytest.mark.parametrize("more", [{"X_test": X[:5], "y_test": Y[:5]}, {"weight": X[:, 0]}])
def test_arrays_that_pair_in_several_ways_are_listed(read, write, more):
    content = written(write, X=X, y=Y, **more)
    with pytest.raises(ValueError, match=rf"'X' \(12 × 3\), 'y' .*'{min(more)}' .*array="):
        read(content)
    np.testing.assert_allclose(problem_of_table(read(content, array=["X", "y"])).X, X)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (written(np.save, np.array([{}, 1], object)), {}, "allow_pickle"),
        (written(FRAME.to_pickle), {}, "can run code"),
        (written(np.save, np.zeros((4, 8, 8))), {}, "4 × 8 × 8.* Reshape"),
        (written(np.savez, X=X, Y=np.eye(2)[Y]), {"array": ["X", "Y"]}, "last array is the target"),
        (written(np.savez, X=X, y=Y[:5]), {"array": ["X", "y"]}, "differ in their rows"),
        (written(np.savez, X=X), {"array": ["Z"]}, "no array 'Z'"),
        (zipped(a=CSV, b=CSV), {}, "'a', 'b'; unpack"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", {}, "-v7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(read, content, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, **options)


@pytest.mark.parametrize("pack", [lambda data: gzip.compress(data, 1), lambda data: zipped(t=data)])
def test_a_small_file_cannot_fill_the_memory(read, monkeypatch, pack):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**8)
    with pytest.raises(TooLargeError, match="Unpacking"):
        read(pack(b"1,2\n" * 2 * 10**7))
