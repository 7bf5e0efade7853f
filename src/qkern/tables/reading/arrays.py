"""Files whose columns have types: Parquet, Feather, ARFF, and the arrays of NumPy and MATLAB."""

import io
from collections.abc import Callable, Sequence
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from qkern._utils.remarks import setting
from qkern._utils.rows import Array, dense
from qkern._utils.wording import joined, listed, quoted
from qkern.tables.reading import array_size, containers
from qkern.tables.reading.limits import FileAllowance
from qkern.tables.reading.notes import TypedOrigin
from qkern.tables.table import Table

_AnyArray: TypeAlias = Array | sparse.sparray | sparse.spmatrix
_NamedArrays: TypeAlias = dict[str, _AnyArray]


def typed_table(file: containers.Unpacked, wanted: Sequence[str]) -> tuple[Table, TypedOrigin]:
    """The table in a typed file, and where in it that was. `wanted` names arrays to join."""
    with containers.opened(file.content) as stream, containers.reading(file.kind):
        content = _READERS[file.kind](stream, file.allowance)
    if isinstance(content, pd.DataFrame):
        return Table.of(_with_index_as_columns(content)), TypedOrigin(file.kind)
    chosen = list(wanted) or _features_and_target(content)
    table = _side_by_side(content, chosen, file.allowance)
    if len(content) == 1:
        return table, TypedOrigin(file.kind)
    others = tuple(name for name in content if name not in chosen)
    return table, TypedOrigin(file.kind, arrays=tuple(chosen), other_arrays=others)


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the named levels of its index in front, as a CSV file would have them."""
    names = [name for name in frame.index.names if name not in (None, *frame.columns)]
    return frame.reset_index(names) if names else frame


def _read_parquet(file: IO[bytes], allowance: FileAllowance) -> pd.DataFrame:
    from qkern.tables.reading import arrow_size  # its imports would slow down other kinds

    arrow_size.check_parquet(file, allowance)
    file.seek(0)
    return pd.read_parquet(file)


def _read_feather(file: IO[bytes], allowance: FileAllowance) -> pd.DataFrame:
    from qkern.tables.reading import arrow_size

    arrow_size.check_feather(file, allowance)
    file.seek(0)
    return pd.read_feather(file)


def _read_arff(file: IO[bytes], allowance: FileAllowance) -> pd.DataFrame:
    """An ARFF file as a DataFrame, with its nominal attributes as categories."""
    from scipy.io import arff

    array_size.check_arff(file, allowance)
    file.seek(0)
    try:
        rows, attributes = arff.loadarff(io.TextIOWrapper(file, "utf-8-sig"))
    except (NotImplementedError, UnicodeError):
        raise ValueError("it has strings, or letters beyond ASCII; save it as CSV") from None
    frame = pd.DataFrame({name: rows[name] for name in attributes.names()})
    for name, kind in zip(attributes.names(), attributes.types(), strict=True):
        if kind == "nominal":
            frame[name] = pd.Categorical(rows[name].astype(str))
    return frame


def _read_npy(file: IO[bytes], allowance: FileAllowance) -> _NamedArrays:
    array_size.check_npy(file, allowance)
    file.seek(0)
    return {"array": np.load(file)}


def _read_npz(file: IO[bytes], allowance: FileAllowance) -> _NamedArrays:
    """The arrays of a .npz file, or the one sparse matrix that it holds."""
    array_size.check_npz(file, allowance)
    file.seek(0)
    with np.load(file) as archive:
        if {"format", "shape", "data"} <= set(archive):  # as scipy.sparse saves one
            file.seek(0)
            return {"matrix": sparse.load_npz(file)}
        return dict(archive)


def _read_matlab(file: IO[bytes], allowance: FileAllowance) -> _NamedArrays:
    """The variables of a .mat file. Each field of a struct is one, named "struct.field"."""
    from scipy.io import loadmat, matlab

    major_version, _ = matlab.matfile_version(file)
    if major_version == 2:
        raise ValueError("version 7.3 is HDF5; save it with -v7")
    if major_version == 1:  # the versions 5 to 7. Version 4 has no compression.
        array_size.check_matlab(file, allowance)
    file.seek(0)
    arrays: _NamedArrays = {}
    for name, value in loadmat(file, spmatrix=False).items():
        is_struct = isinstance(value, np.ndarray) and value.dtype.names and value.size == 1
        if is_struct:
            arrays |= {f"{name}.{field}": value[field].item() for field in value.dtype.names}
        elif not name.startswith("__"):  # SciPy adds entries such as __header__
            arrays[name] = value
    return {name: _unwrap_cell_array(array) for name, array in arrays.items()}


def _unwrap_cell_array(array: _AnyArray) -> _AnyArray:
    """A MATLAB cell array with values in place of its cells, which SciPy gives as arrays."""
    if array.dtype != object:
        return array
    values = [cell.item() if np.size(cell) == 1 else None for cell in array.flat]
    return np.array(values, object).reshape(array.shape)


_READERS: dict[str, Callable[[IO[bytes], FileAllowance], pd.DataFrame | _NamedArrays]] = {
    containers.PARQUET: _read_parquet,
    containers.FEATHER: _read_feather,
    containers.ARFF: _read_arff,
    containers.NPY: _read_npy,
    containers.NPZ: _read_npz,
    containers.MATLAB: _read_matlab,
}
"""Each refuses a file that holds too much, before it reads the values."""


def _is_vector(array: _AnyArray) -> bool:
    """Whether an array is a single row or column. An array of records is a table."""
    if array.dtype.names:
        return False
    return array.ndim == 1 or (array.ndim == 2 and 1 in array.shape)


def _describe(arrays: _NamedArrays) -> str:
    """Words for some arrays and their shapes, as in "'X' (12 × 3), 'y' (12)"."""
    shapes = {name: " × ".join(map(str, array.shape)) or "1" for name, array in arrays.items()}
    return joined((f"{quoted(name)} ({shape})" for name, shape in shapes.items()), 20) or "none"


def _features_and_target(found: _NamedArrays) -> list[str]:
    """The name of the one matrix, and then that of the one vector that fits it, if there is one."""
    arrays = {name: array for name, array in found.items() if max(array.shape, default=1) > 1}
    if not arrays:  # there are only single values
        arrays = found
    if len(arrays) == 1:
        return list(arrays)
    vectors = {name: array for name, array in arrays.items() if _is_vector(array)}
    matrices = [name for name in arrays if name not in vectors]
    if len(matrices) == 1:
        targets = _fitting_vectors(arrays[matrices[0]], vectors)
        if len(targets) <= 1:
            return matrices + targets
    raise ValueError(
        f"Its arrays can be paired in more than one way: {_describe(found)}. Name the features "
        f"and then the target, as in {setting('array', 'X,y')}."
    )


def _fitting_vectors(matrix: _AnyArray, vectors: _NamedArrays) -> list[str]:
    """The names of the vectors that have a value for each sample of a matrix."""
    lengths = {name: max(vector.shape) for name, vector in vectors.items()}
    along_rows = [name for name in vectors if matrix.shape[:1] == (lengths[name],)]
    if along_rows:
        return along_rows
    # MATLAB often has a sample in each column. But text along the columns is their names.
    along_columns = [name for name in vectors if matrix.shape[1:2] == (lengths[name],)]
    return [name for name in along_columns if vectors[name].dtype.kind not in "OSU"]


def _side_by_side(found: _NamedArrays, chosen: list[str], allowance: FileAllowance) -> Table:
    """The chosen arrays as one table. Of several, the last is the target."""
    if unknown := [name for name in chosen if name not in found]:
        raise ValueError(f"It has no array {listed(unknown)}. Its arrays: {_describe(found)}.")
    arrays = {name: found[name] for name in chosen}
    # A sparse matrix is about to be written out.
    n_cells = sum(array_size.cells_in(array.shape) for array in arrays.values())
    allowance.require_cells(n_cells, remedy="Use fewer rows or columns.")
    last_name = chosen[-1]
    last = arrays[last_name]
    if len(arrays) == 1:
        return Table.of(_as_frame(last_name, last, None, allowance))

    if not _is_vector(last):
        raise ValueError(
            f"The last array is the target, and {_describe({last_name: last})} is wide."
        )
    frames = [_as_frame(name, array, max(last.shape), allowance) for name, array in arrays.items()]
    if len({len(frame) for frame in frames}) > 1:
        raise ValueError(f"The arrays {_describe(arrays)} differ in their rows.")
    whole = pd.concat(frames, axis=1, ignore_index=True)
    if all(frame.shape[1] == 1 for frame in frames):  # each array then names its column
        whole.columns = list(arrays)
    return Table.of(whole)


def _as_frame(
    name: str, array: _AnyArray, n_rows: int | None, allowance: FileAllowance
) -> pd.DataFrame:
    """One array as a DataFrame. It is transposed if only that gives it `n_rows`."""
    if array.ndim not in (1, 2):
        raise ValueError(
            f"The array {_describe({name: array})} is no table. "
            "Reshape it to a row for each sample."
        )
    if array.ndim == 2:
        if array.shape[0] != n_rows and array.shape[1] == n_rows:
            array = array.T
        allowance.require_columns(array.shape[1])
    if not isinstance(array, np.ndarray):  # it is sparse
        if array.format in ("csr", "csc", "bsr"):
            array.check_format()  # compiled code follows the indices unchecked
        array = dense(array)
    frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("=")))  # pandas needs native order
    for label in frame.columns[[dtype.kind in "OS" for dtype in frame.dtypes]]:
        frame[label] = [cell.decode() if isinstance(cell, bytes) else cell for cell in frame[label]]
    return frame
