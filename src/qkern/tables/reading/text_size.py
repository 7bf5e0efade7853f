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
    """The number of lines, unless one is too long or too wide, or nearly all are blank."""
    n_lines = n_blank = 0
    for piece in _whole_lines(file):
        if len(piece) > MOST_COLUMNS:
            require_few_columns(_most_values(piece))
        n_ends, n_empty = _lines_and_blank_lines(piece)
        n_lines += n_ends
        n_blank += n_empty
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


def _lines_and_blank_lines(piece: bytes) -> tuple[int, int]:
    """Comments count as blank lines."""
    codes = np.frombuffer(piece, np.uint8)
    line_end, n_lines = b"\n", np.count_nonzero(codes == ord("\n"))
    if b"\r" in piece and (n_returns := np.count_nonzero(codes == ord("\r"))) > n_lines + 1:
        line_end, n_lines = b"\r", n_returns
    if n_lines * _SHORT_LINE_BYTES < len(piece):
        return int(n_lines), 0

    bare = line_end + piece.translate(None, _FILLER.replace(line_end, b""))
    is_end = np.frombuffer(bare, np.uint8) == ord(line_end)
    n_comments = piece.count(line_end + b"# ") if b"#" in piece else 0
    return int(n_lines), int(np.count_nonzero(is_end[1:] & is_end[:-1])) + n_comments
