"""A column of dates, times or numbers as values that sort in the order of time."""

import re

import numpy as np
import pandas as pd

from qkern._utils.remarks import ignoring_warnings
from qkern._utils.rows import Array
from qkern.tables.inference.notation import Notation
from qkern.tables.numbers import MISSING
from qkern.tables.table import Column

_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)(.*)")
_MOSTLY, _MOST_YEARS = 0.8, 40


def readings(column: Column) -> list[Array]:
    """Numbers, with NaN for a cell that is no time. Several if it is unclear which is the day."""
    if column.is_typed:
        return _of_numbers(np.where(np.isfinite(column.numbers), column.numbers, np.nan))
    if column.declared == "dates":
        return [_ranks(pd.Series(column.cells))]
    if column.declared == "categories" and column.cells.ordered:
        return [np.where(column.cells.codes < 0, np.nan, column.cells.codes)]
    codes, texts = column.distinct
    cells = [cell for text, cell in zip(texts, column.parsed, strict=True) if text not in MISSING]
    if all(cell and cell.is_bare for cell in cells) and not any(map(_YEAR_LAST.match, texts)):
        return _of_numbers(Notation.of(column).read(column))
    spellings = {
        tuple(_year_first(text, day_first) for text in texts): None for day_first in (False, True)
    }
    return _likeliest([_dates(list(each))[codes] for each in spellings])


def packed_dates(values: Array) -> list[Array]:
    """The readings of numbers such as 31012024, 01312024 or 310120241530. Others have none.

    No date that starts with its year is one of these too, as 19 and 20 are no months.
    """
    known = values[~np.isnan(values)]
    if not len(known) or (known % 1).any():
        return []
    width = 2 * ((len(f"{np.median(known):.0f}") + 1) // 2)  # a leading zero may be lost
    if width not in (8, 12, 14):
        return []
    digits, time = np.divmod(values, 10 ** (width - 8))
    front, year = np.divmod(digits, 10**4)
    year = np.where((year >= 1900) & (year < 2100), year, np.nan)
    found = [date * 10 ** (width - 8) + time for date in _day_or_month_first(front, year)]
    found = [each for each in found if np.isfinite(each).sum() > _MOSTLY * len(known)]
    # A count may pass through the years of one day.
    return [each for each in found if np.ptp(front[np.isfinite(each)]) or width > 8]


def _of_numbers(values: Array) -> list[Array]:
    if found := packed_dates(values):
        return _likeliest([_ranks(pd.Series(each)) for each in found])
    # Six digits may have the year at either end. A count fills more of its last two than years do.
    front, year = np.divmod(values, 100)
    if not len(np.unique(year)) < min(len(np.unique(front)), _MOST_YEARS) or (year % 1 > 0).any():
        return [values]
    dates = _day_or_month_first(front, (year - 69) % 100)
    dates = [each for each in dates if np.isnan(each).sum() == np.isnan(values).sum()]
    return _likeliest([_ranks(pd.Series(each)) for each in (values, *dates)]) if dates else [values]


def _day_or_month_first(front: Array, year: Array) -> list[Array]:
    """From the four digits before the year, numbers that sort by time. NaN is no date."""
    pair = np.divmod(front, 100)
    return [
        np.where((day >= 1) & (day <= 31) & (month >= 1) & (month <= 12), 1, np.nan)
        * (year * 10**4 + month * 100 + day)
        for day, month in (pair, pair[::-1])
    ]


def _likeliest(found: list[Array]) -> list[Array]:
    """Of readings as ranks, the different ones that read the most cells."""
    fewest = min(np.isnan(each).sum() for each in found)
    different = {np.nan_to_num(e).tobytes(): e for e in found if np.isnan(e).sum() == fewest}
    found = [*different.values()]
    # A file is hardly in the order of its dates by accident.
    return [each for each in found if is_sorted(each)][:1] or found


def is_sorted(times: Array) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def rises_with(times: Array, places: Array) -> bool:
    """Whether no row has an earlier time than one that is placed before it."""
    times = times[np.lexsort((times, places))]
    return bool((np.diff(times[~np.isnan(times)]) >= 0).all())


def read_times(column: Column) -> Array:
    """For a column that the user names as the order."""
    times, *others = readings(column)
    if np.isnan(times).any():
        raise ValueError(
            f"The order needs a date, a time or a number in each row, and not "
            f"{column.describe(np.isnan(times))}. Write those cells as 2024-01-31 or as numbers, "
            "or remove their rows."
        )
    if others:
        raise ValueError(
            f"The day cannot be told from the month or the year in "
            f"{column.describe(times != others[0])}. Write the dates as 2024-01-31, or sort the "
            "rows by date."
        )
    return times


def _year_first(text: str, day_first: bool) -> str:
    """pandas would choose between the day and the month anew for each cell."""
    if not (parts := _YEAR_LAST.fullmatch(text)):
        return text
    month, day, year = map(int, parts.group(2, 1, 3) if day_first else parts.group(1, 2, 3))
    year += 0 if year > 99 else 1900 if year >= 69 else 2000  # as strptime has it
    return f"{year}-{month:02}-{day:02}{parts[4]}" if month <= 12 else ""


def _dates(texts: list[str]) -> Array:
    cells = pd.Series([text if re.search(r"\d", text) else "" for text in texts])
    with ignoring_warnings():  # of formats and time zones that pandas had to guess
        dates = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
        if (dates.isna() & (cells != "")).any():
            dates = pd.to_datetime(cells, errors="coerce", format="mixed", utc=True)
    return _ranks(dates)


def _ranks(dates: pd.Series) -> Array:
    return dates.rank(method="dense").where(dates.notna()).to_numpy(float)
