"""Files whose columns have types: Parquet, Feather, ARFF, and the arrays of NumPy and MATLAB."""

import io
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from qkern._utils.remarks import setting
from qkern._utils.rows import dense
from qkern._utils.wording import joined, listed, quoted
from qkern.tables.reading import array_size, containers
from qkern.tables.reading.limits import FileAllowance
from qkern.tables.reading.notes import TypedOrigin
from qkern.tables.table import Table

Arrays = dict[str, Any]


def typed_table(
    content: containers.Content, kind: str, wanted: Sequence[str], allowance: FileAllowance
) -> tuple[Table, TypedOrigin]:
    """The table, and words for where it came from."""
    with containers.opened(content) as file, containers.reading(kind):
        _size_check(kind)(file, allowance)
        file.seek(0)
        found = _READERS[kind](file)
    if isinstance(found, pd.DataFrame):
        named_index = [name for name in found.index.names if name not in (None, *found.columns)]
        return Table.of(found.reset_index(named_index) if named_index else found), TypedOrigin(kind)
    chosen = list(wanted) or _pairing(found)
    others = [name for name in found if name not in chosen]
    form = TypedOrigin(kind) if len(found) == 1 else TypedOrigin(kind, tuple(chosen), tuple(others))
    return _side_by_side(found, chosen, allowance), form


def _size_check(kind: str) -> Callable[[IO[bytes], FileAllowance], None]:
    """The function that refuses a file of this kind if it holds too much."""
    if kind in (containers.PARQUET, containers.FEATHER):
        from qkern.tables.reading import arrow_size  # its imports would slow down other kinds

        return arrow_size.check_parquet if kind == containers.PARQUET else arrow_size.check_feather
    return {
        containers.ARFF: array_size.check_arff,
        containers.NPY: array_size.check_npy,
        containers.NPZ: array_size.check_npz,
        containers.MATLAB: array_size.check_matlab,
    }[kind]


def _arff(file: IO[bytes]) -> pd.DataFrame:
    from scipy.io import arff

    try:
        rows, meta = arff.loadarff(io.TextIOWrapper(file, "utf-8-sig"))
    except (NotImplementedError, UnicodeError):
        raise ValueError("it has strings, or letters beyond ASCII; save it as CSV") from None
    frame = pd.DataFrame({name: rows[name] for name in meta.names()})
    for name in meta.names():
        if meta[name][0] == "nominal":
            frame[name] = pd.Categorical(rows[name].astype(str))
    return frame


def _npz(file: IO[bytes]) -> Arrays:
    with np.load(file) as archive:
        if {"format", "shape", "data"} <= set(archive):  # as scipy.sparse saves one
            file.seek(0)
            return {"matrix": sparse.load_npz(file)}
        return dict(archive)


def _matlab(file: IO[bytes]) -> Arrays:
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(file)[0] == 2:
        raise ValueError("version 7.3 is HDF5; save it with -v7")
    found: Arrays = {}
    for name, value in loadmat(file, spmatrix=False).items():
        fields = getattr(getattr(value, "dtype", None), "names", None)
        if fields and value.size == 1:  # a struct
            found |= {f"{name}.{field}": value[field].item() for field in fields}
        elif not name.startswith("__"):
            found[name] = value
    for name, value in found.items():
        if value.dtype == object:  # a cell array, whose cells are arrays of one value
            cells = [cell.item() if np.size(cell) == 1 else None for cell in value.flat]
            found[name] = np.array(cells, object).reshape(value.shape)
    return found


_READERS: dict[str, Any] = {
    containers.PARQUET: pd.read_parquet,
    containers.FEATHER: pd.read_feather,
    containers.ARFF: _arff,
    containers.NPY: lambda file: {"array": np.load(file)},
    containers.NPZ: _npz,
    containers.MATLAB: _matlab,
}


def _is_vector(array: Any) -> bool:
    return not array.dtype.names and (array.ndim == 1 or (array.ndim == 2 and 1 in array.shape))


def _shapes(found: Arrays) -> str:
    sizes = {name: " × ".join(map(str, array.shape)) or "1" for name, array in found.items()}
    return joined((f"{quoted(name)} ({size})" for name, size in sizes.items()), 20) or "none"


def _pairing(found: Arrays) -> list[str]:
    """The one table, and the one vector that fits it as a target, if there is one."""
    arrays = {name: array for name, array in found.items() if max(array.shape, default=1) > 1}
    arrays = arrays or found
    lengths = {name: max(array.shape) for name, array in arrays.items() if _is_vector(array)}
    matrices = [name for name in arrays if name not in lengths]
    if len(arrays) == 1:
        return list(arrays)
    if len(matrices) == 1:
        sides = arrays[matrices[0]].shape[:2]
        # MATLAB often has a sample in each column. But text along the columns is their names.
        along = [
            [
                n
                for n in lengths
                if lengths[n] == side and not (axis and arrays[n].dtype.kind in "OSU")
            ]
            for axis, side in enumerate(sides)
        ]
        if len(targets := next(filter(None, along), [])) <= 1:
            return matrices + targets
    raise ValueError(
        f"Its arrays can be paired in more than one way: {_shapes(found)}. Name the features and "
        f"then the target, as in {setting('array', 'X,y')}."
    )


def _side_by_side(found: Arrays, chosen: list[str], allowance: FileAllowance) -> Table:
    if unknown := [name for name in chosen if name not in found]:
        raise ValueError(f"It has no array {listed(unknown)}. Its arrays: {_shapes(found)}.")
    arrays = {name: found[name] for name in chosen}
    # A sparse matrix is about to be written out.
    n_cells = sum(array_size.cells_in(array.shape) for array in arrays.values())
    allowance.require_cells(n_cells, remedy="Use fewer rows or columns.")
    last = arrays[chosen[-1]]
    if len(arrays) > 1 and not _is_vector(last):
        raise ValueError(
            f"The last array is the target, and {_shapes({chosen[-1]: last})} is wide."
        )
    n_rows = max(last.shape) if len(arrays) > 1 else None
    frames = [_frame(name, array, n_rows, allowance) for name, array in arrays.items()]
    if len({len(frame) for frame in frames}) > 1:
        raise ValueError(f"The arrays {_shapes(arrays)} differ in their rows.")
    named = len(arrays) > 1 and all(frame.shape[1] == 1 for frame in frames)
    if named:
        frames = [
            frame.set_axis([name], axis=1) for name, frame in zip(chosen, frames, strict=True)
        ]
    return Table.of(pd.concat(frames, axis=1, ignore_index=not (named or last.dtype.names)))


def _frame(name: str, array: Any, n_rows: int | None, allowance: FileAllowance) -> pd.DataFrame:
    """With `n_rows`, the array is turned if only that gives it so many."""
    if array.ndim not in (1, 2):
        raise ValueError(
            f"The array {_shapes({name: array})} is no table. Reshape it to a row for each sample."
        )
    if array.ndim == 2 and array.shape[0] != n_rows == array.shape[1]:
        array = array.T
    if array.ndim == 2:
        allowance.require_columns(array.shape[1])
    if sparse.issparse(array):
        # Compiled code follows the indices unchecked.
        getattr(array, "check_format", lambda: None)()
        array = dense(array)
    frame = pd.DataFrame(array.astype(array.dtype.newbyteorder("=")))
    for label in frame.columns[[dtype.kind in "OS" for dtype in frame.dtypes]]:
        frame[label] = [cell.decode() if isinstance(cell, bytes) else cell for cell in frame[label]]
    return frame
