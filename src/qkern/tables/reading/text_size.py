"""A quick pass over the bytes of a text file, which refuses lines that cannot be a table's."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from qkern._utils.memory import TooLargeError, format_bytes
from qkern.tables.reading.limits import MOST_COLUMNS, require_few_columns

_LONGEST_LINE = 32 * MOST_COLUMNS
"""In bytes: the most columns, each with a number in full precision."""
_MOST_SPARE_LINES = 2**20
"""Blank lines beyond one for each filled line. Excel may export all of a sheet's 2²⁰ rows."""

_BLOCK_BYTES = 2**18  # it stays in the processor's cache, and is too short for MOST_COLUMNS
_SEPARATORS = (b",", b";", b"|", b"\t")
# What a blank line may hold. C2 A0 is a no-break space, and UTF-16 has a zero in each letter.
_FILLER = b',;|\t "\r\n\0\x1a\xc2\xa0'
_SHORT_LINE_BYTES = 5
"""Less than the row "1,2,0". Longer blank lines cost no more than rows, and are counted later."""


def count_lines(file: IO[bytes]) -> int:
    """The number of lines. It refuses one that is too long or too wide, and too many blank ones."""
    n_lines = n_blank = 0
    for piece in _whole_lines(file):
        if len(piece) > MOST_COLUMNS:
            require_few_columns(_most_values(piece))
        line_end, n_ends = _line_ends(piece)
        n_lines += n_ends
        if len(piece) <= n_ends * _SHORT_LINE_BYTES:
            n_blank += _count_blank_lines(piece, line_end)
        require_mostly_rows(n_lines, n_blank)
    return n_lines


def require_mostly_rows(n_lines: int, n_others: int) -> None:
    """Refuse a file whose first `n_lines` have `n_others` among them that are not rows."""
    n_rows = n_lines - n_others
    if n_others > n_rows + _MOST_SPARE_LINES:
        raise TooLargeError(
            f"Its blank lines, comments and incomplete rows outnumber its rows by over "
            f"{_MOST_SPARE_LINES:,}, which is the limit. Remove those lines."
        )


def _whole_lines(file: IO[bytes]) -> Iterator[bytes]:
    """The file in pieces that end where a line does. A long line is at the start of its piece."""
    started = bytearray()
    while block := file.read(_BLOCK_BYTES):
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        if end:
            yield b"".join([started, memoryview(block)[:end]])
            started.clear()
        started += block[end:]
        if len(started) > _LONGEST_LINE:
            raise TooLargeError(
                f"It has a line of over {format_bytes(_LONGEST_LINE)}, which is the limit. Put "
                "each row of the table on a line of its own."
            )
    if started:
        yield bytes(started) + b"\n"


def _most_values(piece: bytes) -> int:
    """The values in a piece's first line, under the separator that gives the most."""
    line = piece.partition(b"\n")[0].partition(b"\r")[0]
    n_separators = max(map(line.count, _SEPARATORS))
    n_words = len(line.split(maxsplit=MOST_COLUMNS))
    return max(n_separators + 1, n_words)


def _line_ends(piece: bytes) -> tuple[bytes, int]:
    """The byte that ends a piece's lines, and how often it is there. Old Macs use a return."""
    codes = np.frombuffer(piece, np.uint8)
    n_feeds = int(np.count_nonzero(codes == ord("\n")))
    n_returns = int(np.count_nonzero(codes == ord("\r"))) if b"\r" in piece else 0
    if n_returns > n_feeds + 1:  # a piece may end between the two bytes of a Windows line end
        return b"\r", n_returns
    return b"\n", n_feeds


def _count_blank_lines(piece: bytes, line_end: bytes) -> int:
    """The lines of a piece that are comments, or hold nothing but separators and spaces."""
    without_filler = line_end + piece.translate(None, _FILLER.replace(line_end, b""))
    is_end = np.frombuffer(without_filler, np.uint8) == ord(line_end)
    n_empty = int(np.count_nonzero(is_end[1:] & is_end[:-1]))
    n_comments = piece.count(line_end + b"# ") if b"#" in piece else 0
    return n_empty + n_comments
