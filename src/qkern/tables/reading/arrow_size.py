"""The size of what a Parquet or Feather file holds, before its values are unpacked."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import SEEK_END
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
    """Refuse a Parquet file that holds too much. Its metadata tells all but the size of text."""
    metadata = parquet.read_metadata(file)
    allowance.require_columns(metadata.num_columns)
    allowance.require_cells(metadata.num_rows * max(1, metadata.num_columns))

    # A column of numbers has a value for each row. Those of lists or text may hold far more.
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    n_list_items = fixed_bytes = 0
    text_columns = []
    for position in range(metadata.num_columns):
        column = metadata.schema.column(position)
        if column.max_repetition_level:
            n_list_items += sum(group.column(position).num_values for group in groups)
        if column.length > 0:  # binary values of one length
            fixed_bytes += column.length * sum(g.column(position).num_values for g in groups)
        if column.physical_type == "BYTE_ARRAY":
            text_columns.append(position)
    allowance.require_cells(n_list_items, OBJECT_COST, "Give each item of its lists a column.")
    allowance.require_bytes(sum(group.total_byte_size for group in groups))
    allowance.require_bytes(fixed_bytes)
    if not text_columns:
        return

    chunks = _text_chunks(file, metadata, text_columns)
    if fixed_bytes + sum(chunk.most_bytes() for chunk in chunks) <= allowance.n_bytes:
        return  # the bound is enough for most files, which an exact count would slow by 40%
    n_bytes = fixed_bytes
    for chunk in chunks:
        for batch_bytes in chunk.exact_bytes(allowance):
            n_bytes += batch_bytes
            allowance.require_bytes(n_bytes)


@dataclass(frozen=True)
class _TextChunk:
    """One column of text in one group of rows. Parquet stores a repeated string or prefix once."""

    metadata: parquet.ColumnChunkMetaData
    reader: parquet.ParquetFile
    """It leaves the strings as codes into a dictionary, unless they share prefixes."""
    group: int
    n_rows: int

    def most_bytes(self) -> int:
        """An upper bound on the size of the text, for which only its dictionary is read."""
        stored_bytes = self.metadata.total_uncompressed_size
        if _shares_prefixes(self.metadata):  # any value may be as long as the whole chunk
            return stored_bytes * self.metadata.num_values
        if not self.metadata.has_dictionary_page:
            return stored_bytes
        longest = self._longest_in_dictionary() or stored_bytes
        # A writer whose dictionary is full stores the remaining values as they are.
        return longest * self.metadata.num_values + stored_bytes

    def exact_bytes(self, allowance: FileAllowance) -> Iterator[int]:
        """The size of the text, a batch of rows at a time."""
        batch_rows = self.n_rows
        if _shares_prefixes(self.metadata):
            # These come written out, so a batch is kept to a quarter of the limit at worst.
            batch_rows = allowance.n_bytes // (4 * self.metadata.total_uncompressed_size)
        return map(_text_bytes, self._batches(max(1, batch_rows)))

    def _longest_in_dictionary(self) -> int | None:
        first_row = next(self._batches(1), None)  # it comes with the whole dictionary
        if first_row is None:
            return None
        return compute.max(compute.binary_length(_leaf(first_row).dictionary)).as_py()

    def _batches(self, n_rows: int) -> Iterator[pyarrow.Array]:
        columns = [self.metadata.path_in_schema]
        for batch in self.reader.iter_batches(n_rows, [self.group], columns, use_threads=False):
            yield batch.column(0)


def _text_chunks(
    file: IO[bytes], metadata: parquet.FileMetaData, text_columns: list[int]
) -> list[_TextChunk]:
    """The chunks of these columns, leaving out categories, which pandas keeps as small codes."""
    as_text = parquet.ParquetFile(file, metadata=metadata)
    categories = {f.name for f in as_text.schema_arrow if pyarrow.types.is_dictionary(f.type)}
    positions = [j for j in text_columns if metadata.schema.column(j).path not in categories]
    as_codes = parquet.ParquetFile(file, metadata=metadata, read_dictionary=positions)
    chunks = []
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        for position in positions:
            column = group.column(position)
            reader = as_text if _shares_prefixes(column) else as_codes
            chunks.append(_TextChunk(column, reader, group=index, n_rows=group.num_rows))
    return chunks


def _shares_prefixes(chunk: parquet.ColumnChunkMetaData) -> bool:
    """Whether each string is stored as its difference from the one before."""
    return "DELTA_BYTE_ARRAY" in chunk.encodings


def _leaf(array: pyarrow.Array) -> pyarrow.Array:
    """The values inside the lists and records of one Parquet column."""
    while array.type.num_fields:
        array = array.field(0) if pyarrow.types.is_struct(array.type) else array.values
    return array


def _text_bytes(array: pyarrow.Array) -> int:
    """The size of an array's strings, were each of them written out."""
    values = _leaf(array)
    if not pyarrow.types.is_dictionary(values.type):
        return values.nbytes
    lengths = compute.binary_length(values.dictionary).take(values.indices)
    return compute.sum(lengths).as_py() or 0


def check_feather(file: IO[bytes], allowance: FileAllowance) -> None:
    """Refuse a Feather file that unpacks to too many bytes, columns or cells."""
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
    longest = _BEST_COMPRESSION * file.seek(0, SEEK_END)
    file.seek(0)
    n_bytes = last_word = 0
    while len(block := file.read(_BLOCK_BYTES)) >= 8:
        words = np.frombuffer(block, "<u8", len(block) // 8)
        starts = words.astype(np.uint32)  # the first four bytes of each word
        for place in np.flatnonzero((starts == _LZ4_START) | (starts == _ZSTANDARD_START)):
            length = int(words[place - 1]) if place else last_word
            if length <= longest:  # or else the four bytes are part of a value, by chance
                n_bytes += length
        last_word = int(words[-1])
    return n_bytes
