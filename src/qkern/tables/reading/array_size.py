"""The size of what a typed file holds, from its headers, before its values are read."""

import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import SEEK_END
from typing import IO

import numpy as np

from qkern.tables.reading.limits import OBJECT_COST, FileAllowance
from qkern.tables.reading.text_size import count_lines

_MATLAB_HEADER_BYTES = 128
_MATLAB_COMPRESSED = 15  # the type miCOMPRESSED
_MATLAB_START_BYTES = 4096  # of compressed data, which is ample for the 8 bytes of a tag


def check_npy(file: IO[bytes], allowance: FileAllowance) -> None:
    """Refuse a .npy file whose header claims too many cells."""
    n_bytes = file.seek(0, SEEK_END)
    file.seek(0)
    allowance.require_cells(_npy_cells(file, n_bytes))


def check_npz(file: IO[bytes], allowance: FileAllowance) -> None:
    """Refuse a .npz file whose arrays have too many cells between them."""
    n_cells = 0
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            with archive.open(member) as array:
                n_cells += _npy_cells(array, member.file_size)
    allowance.require_cells(n_cells)


def _npy_cells(file: IO[bytes], n_bytes: int) -> int:
    """The cells that a .npy file's header claims. It is refused if `n_bytes` cannot hold them."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:  # version 3 differs from 2 only in how names are encoded
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > n_bytes:
        raise ValueError(
            f"its header gives the shape {shape}, which is more than it holds; save it again"
        )
    n_fields = len(dtype.names) if dtype.names else 1
    return cells_in(shape) * n_fields


def cells_in(shape: tuple[int, ...]) -> int:
    """The cells of an array. A row counts even if there are no columns."""
    return math.prod(max(1, int(side)) for side in shape)


def check_matlab(file: IO[bytes], allowance: FileAllowance) -> None:
    """Refuse a .mat file of version 5 to 7 that unpacks to too many bytes or cells."""
    from scipy.io import matlab

    allowance.require_bytes(sum(_matlab_variable_bytes(file)))
    file.seek(0)
    n_numbers = n_objects = 0
    with suppress(TypeError):  # SciPy lists no shapes if a variable is a MATLAB object
        for _, shape, kind in matlab.whosmat(file):
            if kind in ("cell", "struct"):
                n_objects += cells_in(shape)
            elif kind not in ("sparse", "logical"):  # either may be sparse, and small until chosen
                n_numbers += cells_in(shape)
    allowance.require_cells(n_objects, OBJECT_COST)
    allowance.require_cells(n_numbers)


def _matlab_variable_bytes(file: IO[bytes]) -> Iterator[int]:
    """The unpacked size of each compressed variable, from its tag: a type and a number of bytes."""
    file.seek(0)
    is_little_endian = file.read(_MATLAB_HEADER_BYTES).endswith(b"IM")
    tag = struct.Struct("<II" if is_little_endian else ">II")
    while len(head := file.read(tag.size)) == tag.size:
        kind, n_bytes = tag.unpack(head)
        end = file.tell() + n_bytes
        if kind == _MATLAB_COMPRESSED:
            inner = zlib.decompressobj().decompress(file.read(_MATLAB_START_BYTES), tag.size)
            _, n_unpacked = tag.unpack(inner)
            yield n_unpacked
        file.seek(end)


def check_arff(file: IO[bytes], allowance: FileAllowance) -> None:
    """Refuse an ARFF file with too many cells, or too many bytes once SciPy has read it.

    SciPy gives each nominal cell the room of its attribute's longest value.
    """
    n_rows = count_lines(file)
    file.seek(0)
    n_attributes = row_bytes = 0
    for line in file:
        keyword = line.lstrip()[: len(b"@attribute")].lower()
        if keyword.startswith(b"@data"):
            break
        n_rows -= 1
        if keyword == b"@attribute":
            values = re.split(rb"[,\t]", line.partition(b"{")[2])
            n_attributes += 1
            row_bytes += max(map(len, values))
    allowance.require_columns(n_attributes)
    allowance.require_cells(n_rows * n_attributes, remedy="Remove any blank lines.")
    allowance.require_bytes(n_rows * row_bytes)
