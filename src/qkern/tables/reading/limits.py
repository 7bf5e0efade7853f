"""How much a file may hold for its size, so that a tiny one cannot take hours or all memory."""

from dataclasses import dataclass

from qkern._utils.memory import TooLargeError, format_bytes, require_memory

MOST_EXPANSION = 200
"""Bytes or cells for each byte of a file. Real tables shrink by a factor of 3 to 50, and one value
repeated by over 220, even under the weakest gzip or LZ4."""
ALWAYS_ALLOWED_BYTES = 256_000_000
"""What a file of any size may unpack to: a million rows of 21 numbers with 11 characters each."""
ALWAYS_ALLOWED_CELLS = ALWAYS_ALLOWED_BYTES // 8
"""The number of cells that fit in the bytes that are always allowed."""
OBJECT_COST = 10
"""A cell that is read as a Python object, as in a sheet, takes at least this many cells' time."""
COLUMN_COST = 1_000
"""A column takes at least this many cells' time, even if it is empty: 0.2 ms, for 50 ns."""
MOST_COLUMNS = 500_000
"""The widest common tables, of DNA methylation, have 485,000."""
MEMORY_PER_BYTE = 3
"""Roughly what reading takes for each byte of a file: its text, its cells and a copy."""

FEWER_ROWS = "Use a sample of its rows."
_FEWER_COLUMNS = "Put each sample in a row of its own, and remove empty columns."
_AS_CSV = "If the table really is so large, give it as an uncompressed CSV file."


@dataclass(frozen=True)
class FileAllowance:
    """What a file of `file_bytes` on disk may hold, through all its layers of compression."""

    file_bytes: int

    @property
    def n_bytes(self) -> int:
        """The most that its content may take once it is unpacked."""
        return max(ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * self.file_bytes)

    @property
    def n_cells(self) -> int:
        """The most cells that its table may have."""
        return max(ALWAYS_ALLOWED_CELLS, MOST_EXPANSION * self.file_bytes)

    def require_bytes(self, n_bytes: int) -> None:
        """Refuse content that takes `n_bytes` once it is unpacked."""
        if n_bytes > self.n_bytes:
            raise TooLargeError(
                f"It unpacks to over {format_bytes(self.n_bytes)}, and to over {MOST_EXPANSION} "
                f"times its size, which is the limit. {_AS_CSV}"
            )
        require_memory(MEMORY_PER_BYTE * n_bytes, "Unpacking it", FEWER_ROWS)

    def require_cells(self, n_cells: int, cost: int = 1, remedy: str = FEWER_ROWS) -> None:
        """Refuse `n_cells`, empty ones included, each of which counts `cost` times."""
        if n_cells * cost > self.n_cells:
            raise TooLargeError(
                f"It spans {n_cells:,} cells or more, and the limit for a file of "
                f"{format_bytes(self.file_bytes)} is {self.n_cells // cost:,}. {remedy} {_AS_CSV}"
            )
        require_memory(8 * n_cells * cost, "Reading its cells", remedy)

    def require_columns(self, n_columns: int) -> None:
        """Refuse more columns than any table has, or than a file of this size should."""
        require_few_columns(n_columns)
        if n_columns * COLUMN_COST > self.n_cells:
            raise TooLargeError(
                f"It has {n_columns:,} columns, and the limit for a file of "
                f"{format_bytes(self.file_bytes)} is {self.n_cells // COLUMN_COST:,}. "
                f"{_FEWER_COLUMNS} {_AS_CSV}"
            )


def require_few_columns(n_columns: int) -> None:
    """Refuse more columns than any table has, whatever the file's size."""
    if n_columns > MOST_COLUMNS:
        raise TooLargeError(
            f"It has over {MOST_COLUMNS:,} columns, which is the limit. {_FEWER_COLUMNS}"
        )
