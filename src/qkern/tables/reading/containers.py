"""What a file holds, by its first bytes, once any compression is undone."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow

from qkern._utils.wording import listed
from qkern.tables.reading.limits import FileAllowance

Content = Path | bytes
"""A plain file stays on disk, where pandas reads it on several threads."""

# The kinds of file, as messages name them.
TEXT = "text"
SPREADSHEET = "spreadsheet"
ODS = ".ods"
PARQUET = "Parquet"
FEATHER = "Feather"
NPY = ".npy"
NPZ = ".npz"
MATLAB = "MATLAB"
ARFF = "ARFF"
_ZIP = "zip"
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    _ZIP: rb"PK\x03\x04",
    SPREADSHEET: rb"\xd0\xcf\x11\xe0",
    PARQUET: rb"PAR1.*\0",
    FEATHER: rb"ARROW1\0",
    NPY: rb"\x93NUMPY",
    MATLAB: rb"MATLAB [0-9.]+ MAT-file",
    ARFF: rb"(?:\xef\xbb\xbf)?(?:\s|%[^\n]*\n)*+(?i:@relation)\s",
    "HDF5": rb"\x89HDF",
    "pickle": rb"\x80[\x02-\x05]",
    "tar": rb".{257}ustar",
}
_UNPACK_IT = "Unpack it, and give the table's file."
_REFUSED = {
    "HDF5": "Save the table as Parquet, .npz or CSV.",
    "pickle": "Loading one can run code, so save the table as Parquet, .npz or CSV.",
    "tar": _UNPACK_IT,
}
_HEAD_BYTES = 2**16
"""What is searched for a signature. It leaves room for the comments at the top of an ARFF file."""
_PIECE_BYTES = 2**22
"""What is unpacked between two checks, and so the most by which a limit is passed."""


class Unpacked(NamedTuple):
    """A file's content, without any compression round it."""

    content: Content
    kind: str
    compression: str | None
    allowance: FileAllowance


def opened(content: Content) -> IO[bytes]:
    """The content as a binary file, whether it is on disk or in memory."""
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Turn whatever a library raises within this block into a `ValueError` about the file.

    Libraries raise errors of every class on a damaged file, and a panic in Rust is no `Exception`.
    """
    try:
        yield
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise ValueError(f"It is not a {kind} file that can be read ({cause}).") from None


def unpack(path: Path) -> Unpacked:
    """Undo one layer of compression, if there is any, and tell what kind of file is inside."""
    content: Content
    if path.is_file():
        content = path.resolve()
        allowance = FileAllowance(path.stat().st_size)
    else:  # a pipe can be read only once
        content = path.read_bytes()
        allowance = FileAllowance(len(content))
    kind = _kind(content, allowance)
    compression = None
    if kind in _DECOMPRESSORS:
        compression = kind
        content = _decompressed(content, compression)
        kind = _kind(content, allowance)
    if kind in _REFUSED or kind in _DECOMPRESSORS:
        raise ValueError(f"It holds a {kind} file. {_REFUSED.get(kind, _UNPACK_IT)}")
    return Unpacked(content, kind, compression, allowance)


def _kind(content: Content, allowance: FileAllowance) -> str:
    """The kind of file that starts with these bytes. One with no signature is text."""
    with opened(content) as file:
        head = file.read(_HEAD_BYTES)
        for kind, signature in _SIGNATURES.items():
            if re.match(signature, head, re.DOTALL):
                return _kind_of_zip(file, allowance) if kind == _ZIP else kind
    return TEXT


def _kind_of_zip(file: IO[bytes], allowance: FileAllowance) -> str:
    """Workbooks and .npz files are zips too, which the names of their members tell apart."""
    with reading("spreadsheet or zip"):
        members = zipfile.ZipFile(file).infolist()
    allowance.require_bytes(sum(member.file_size for member in members))
    names = [member.filename for member in members]
    if "[Content_Types].xml" in names:
        return SPREADSHEET
    if "content.xml" in names:
        return ODS
    return NPZ if all(name.endswith(".npy") for name in names) else _ZIP


def _only_member(file: IO[bytes]) -> IO[bytes]:
    """Open the one file in a zip. Folders, hidden files and those that macOS adds do not count."""
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", n)]
    if len(names) != 1:
        raise ValueError(f"it holds {listed(names) or 'nothing'}; unpack it, and give one file")
    return archive.open(names[0])


def _zstandard(file: IO[bytes]) -> pyarrow.NativeFile:
    return pyarrow.input_stream(file, compression="zstd")


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], io.IOBase | IO[bytes]]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "Zstandard": _zstandard,
    _ZIP: _only_member,
}


def _decompressed(content: Content, kind: str) -> bytes:
    """The unpacked bytes. They come piece by piece, so that a small file cannot fill the memory."""
    whole = io.BytesIO()
    with opened(content) as file, reading(kind), _DECOMPRESSORS[kind](file) as stream:
        while whole.write(stream.read(_PIECE_BYTES)):
            # Only the bytes read so far count, so a large file is refused as soon as a small one.
            FileAllowance(file.tell()).require_bytes(whole.tell())
    return whole.getvalue()
