"""The size of what a Parquet or Feather file holds, before its values are unpacked."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow
from pyarrow import compute, dataset, parquet

from qkern.tables.reading.limits import OBJECT_COST, FileAllowance

# The first four bytes of a frame of LZ4 and of Zstandard, as little-endian numbers.
_LZ4_START = 0x184D2204
_ZSTANDARD_START = 0xFD2FB528
_BEST_COMPRESSION = 2**15
"""Zstandard needs at least 4 bytes for a block of 128 KiB, and LZ4 needs more."""
_BLOCK_BYTES = 2**18
"""What is searched at once. Any multiple of 8 would do."""


def check_parquet(file: IO[bytes], allowance: FileAllowance) -> None:
    metadata = parquet.read_metadata(file)
    allowance.require_columns(metadata.num_columns)
    allowance.require_cells(metadata.num_rows * max(1, metadata.num_columns))

    # A column of numbers has a value for each row. Those of lists or text may hold far more.
    columns = [metadata.schema.column(j) for j in range(metadata.num_columns)]
    lists = [j for j, column in enumerate(columns) if column.max_repetition_level]
    texts = [j for j, column in enumerate(columns) if column.physical_type == "BYTE_ARRAY"]
    fixed = {j: column.length for j, column in enumerate(columns) if column.length > 0}
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    n_items = sum(group.column(j).num_values for group in groups for j in lists)
    allowance.require_cells(n_items, OBJECT_COST, "Give each item of its lists a column.")
    allowance.require_bytes(sum(group.total_byte_size for group in groups))

    n_bytes = sum(group.column(j).num_values * fixed[j] for group in groups for j in fixed)
    allowance.require_bytes(n_bytes)
    if texts:
        text = _ParquetText(file, metadata, texts, allowance)
        if n_bytes + text.most_bytes() > allowance.n_bytes:
            for n_more in text.batch_bytes():
                n_bytes += n_more
                allowance.require_bytes(n_bytes)


class _ParquetText:
    """The text columns of a Parquet file, which stores a repeated string or prefix only once."""

    def __init__(
        self,
        file: IO[bytes],
        metadata: parquet.FileMetaData,
        texts: list[int],
        limit: FileAllowance,
    ) -> None:
        self.metadata, self.limit = metadata, limit
        self.groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        self.plain = parquet.ParquetFile(file, metadata=metadata)
        # pandas keeps categories as codes, so they take no more room than in the file.
        fields = self.plain.schema_arrow
        categories = {field.name for field in fields if pyarrow.types.is_dictionary(field.type)}
        paths = {j: metadata.schema.column(j).path for j in texts}
        self.paths = {j: path for j, path in paths.items() if path not in categories}
        self.coded = parquet.ParquetFile(file, metadata=metadata, read_dictionary=list(self.paths))

    def most_bytes(self) -> int:
        """An upper bound, for which only the dictionaries are read."""
        n_bytes = 0
        for i, group in enumerate(self.groups):
            for j in self.paths:
                chunk = group.column(j)
                longest = chunk.total_uncompressed_size
                if _shares_prefixes(chunk) or not chunk.has_dictionary_page:
                    n_bytes += longest * (chunk.num_values if _shares_prefixes(chunk) else 1)
                    continue
                for first_row in self._batches(i, j, n_rows=1):
                    words = _leaf(first_row).dictionary
                    longest = compute.max(compute.binary_length(words)).as_py() or longest
                    break
                n_bytes += longest * chunk.num_values + chunk.total_uncompressed_size
        return n_bytes

    def batch_bytes(self) -> Iterator[int]:
        """The exact size of all the text, a batch of rows at a time."""
        for i, group in enumerate(self.groups):
            for j in self.paths:
                chunk = group.column(j)
                n_rows = group.num_rows
                if _shares_prefixes(chunk):
                    # These come written out, and any one may be as long as the whole chunk.
                    n_rows = self.limit.n_bytes // (4 * chunk.total_uncompressed_size)
                yield from map(_text_bytes, self._batches(i, j, max(1, n_rows)))

    def _batches(self, group: int, column: int, n_rows: int) -> Iterator[pyarrow.Array]:
        chunk = self.groups[group].column(column)
        reader = self.plain if _shares_prefixes(chunk) else self.coded
        for batch in reader.iter_batches(n_rows, [group], [self.paths[column]], use_threads=False):
            yield batch.column(0)


def _shares_prefixes(chunk: parquet.ColumnChunkMetaData) -> bool:
    return "DELTA_BYTE_ARRAY" in chunk.encodings


def _leaf(array: pyarrow.Array) -> pyarrow.Array:
    """The values inside the lists and records of one Parquet column."""
    while array.type.num_fields:
        array = array.field(0) if pyarrow.types.is_struct(array.type) else array.values
    return array


def _text_bytes(array: pyarrow.Array) -> int:
    values = _leaf(array)
    if not pyarrow.types.is_dictionary(values.type):
        return values.nbytes
    lengths = compute.binary_length(values.dictionary).take(values.indices)
    return compute.sum(lengths).as_py() or 0


def check_feather(file: IO[bytes], allowance: FileAllowance) -> None:
    allowance.require_bytes(_unpacked_bytes(file))
    fragment = dataset.IpcFileFormat().make_fragment(pyarrow.PythonFile(file, mode="r"))
    n_columns = len(fragment.physical_schema)
    allowance.require_columns(n_columns)
    allowance.require_cells(fragment.count_rows() * max(1, n_columns))


def _unpacked_bytes(file: IO[bytes]) -> int:
    """The sum of the lengths that a Feather file gives in front of its compressed buffers.

    PyArrow does not tell them without unpacking. But each buffer starts at a multiple of 8 bytes,
    with its length in 8 bytes and then a frame of LZ4 or Zstandard.
    """
    longest = _BEST_COMPRESSION * file.seek(0, 2)
    file.seek(0)
    n_bytes = length_before = 0
    while len(block := file.read(_BLOCK_BYTES)) >= 8:
        words = np.frombuffer(block, "<u8", len(block) // 8)
        starts = words.astype(np.uint32)
        for place in np.flatnonzero((starts == _LZ4_START) | (starts == _ZSTANDARD_START)):
            length = int(words[place - 1]) if place else length_before
            if length <= longest:  # or else the four bytes are part of a value, by chance
                n_bytes += length
        length_before = int(words[-1])
    return n_bytes
