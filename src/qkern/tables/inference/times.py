"""A column of dates, times or numbers as values that sort in the order of time."""

import re

import numpy as np
import pandas as pd

from qkern._utils.remarks import ignoring_warnings
from qkern._utils.rows import Array
from qkern.tables.inference.notation import Notation
from qkern.tables.numbers import MISSING
from qkern.tables.table import Cells, Column

_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)(?!\d)(.*)")
_CENTURY_PIVOT = 69
"""As `strptime` has it, 69 is 1969 and 68 is 2068."""
# These are not tuned.
_LEAST_DATE_SHARE = 0.8
"""More than this share of a column's numbers must be valid dates."""
_MOST_YEARS = 40
"""The number of different last two digits from which numbers are not taken to end in a year."""


def time_readings(column: Column) -> list[Array]:
    """The ways to read a column as times: several if it is unclear which part is the day.

    Each has a number for each row that sorts as its time does, or NaN for a cell that is no time.
    """
    if column.is_typed:
        return _readings_of_numbers(np.where(np.isfinite(column.numbers), column.numbers, np.nan))
    if column.declared == "dates":
        return [_time_ranks(column.cells)]
    if isinstance(column.cells, pd.Categorical) and column.cells.ordered:
        return [np.where(column.cells.codes < 0, np.nan, column.cells.codes)]
    codes, texts = column.distinct
    cells = [cell for text, cell in zip(texts, column.parsed, strict=True) if text not in MISSING]
    if all(cell and cell.is_bare for cell in cells) and not any(map(_YEAR_LAST.match, texts)):
        return _readings_of_numbers(Notation.of(column).read(column))
    month_first = [_year_first(text, day_first=False) for text in texts]
    day_first = [_year_first(text, day_first=True) for text in texts]
    spellings = [month_first] if month_first == day_first else [month_first, day_first]
    return _likeliest([_ranks_of_texts(spelling)[codes] for spelling in spellings])


def packed_dates(values: Array) -> list[Array]:
    """The readings of numbers such as 31012024, 01312024 or 310120241530. Others have none.

    No date that starts with its year is one of these too, as 19 and 20 are no months.
    """
    known = values[~np.isnan(values)]
    if not len(known) or (known % 1).any():
        return []
    n_digits = len(f"{np.median(known):.0f}")
    n_digits += n_digits % 2  # a leading zero may be lost
    if n_digits not in (8, 12, 14):
        return []
    has_time = n_digits > 8
    time_scale = 10 ** (n_digits - 8)
    date_digits, time = np.divmod(values, time_scale)
    day_and_month, year = np.divmod(date_digits, 10**4)
    year = np.where((year >= 1900) & (year < 2100), year, np.nan)
    found = []
    for date in _day_or_month_first(day_and_month, year):
        is_date = np.isfinite(date)
        if is_date.sum() <= _LEAST_DATE_SHARE * len(known):
            continue
        if has_time or np.ptp(day_and_month[is_date]):  # a count may pass through one day's years
            found.append(date * time_scale + time)
    return found


def _readings_of_numbers(values: Array) -> list[Array]:
    """The readings of numbers: as dates whose digits are run together, or as they are."""
    if packed := packed_dates(values):
        return _likeliest([_time_ranks(dates) for dates in packed])
    # Six digits may have the year at either end. A count fills more of its last two than years do.
    day_and_month, year = np.divmod(values, 100)
    has_few_years = len(np.unique(year)) < min(len(np.unique(day_and_month)), _MOST_YEARS)
    if not has_few_years or (year % 1 > 0).any():
        return [values]
    n_missing = np.isnan(values).sum()
    years_since_pivot = (year - _CENTURY_PIVOT) % 100
    year_last = [
        dates
        for dates in _day_or_month_first(day_and_month, years_since_pivot)
        if np.isnan(dates).sum() == n_missing
    ]
    if not year_last:
        return [values]
    return _likeliest([_time_ranks(dates) for dates in (values, *year_last)])


def _day_or_month_first(day_and_month: Array, year: Array) -> list[Array]:
    """Dates as YYYYMMDD, from four digits as DDMM and then as MMDD. NaN is no date."""
    first, second = np.divmod(day_and_month, 100)
    found = []
    for day, month in ((first, second), (second, first)):
        is_date = (day >= 1) & (day <= 31) & (month >= 1) & (month <= 12)
        found.append(np.where(is_date, year * 10**4 + month * 100 + day, np.nan))
    return found


def _likeliest(candidates: list[Array]) -> list[Array]:
    """The different readings, as ranks, that read the most cells. One that is sorted wins."""
    fewest_missing = min(np.isnan(ranks).sum() for ranks in candidates)
    different = {
        np.nan_to_num(ranks).tobytes(): ranks
        for ranks in candidates
        if np.isnan(ranks).sum() == fewest_missing
    }
    for ranks in different.values():
        if is_sorted(ranks):  # a file is hardly in the order of its dates by accident
            return [ranks]
    return list(different.values())


def is_sorted(times: Array) -> bool:
    """Whether the times only rise or only fall, missing values aside."""
    steps = np.diff(times[~np.isnan(times)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def rises_with(times: Array, places: Array) -> bool:
    """Whether no row has an earlier time than one that is placed before it."""
    times = times[np.lexsort((times, places))]
    return bool((np.diff(times[~np.isnan(times)]) >= 0).all())


def read_times(column: Column) -> Array:
    """The one reading of a column that the user names as the order. Any doubt is refused."""
    times, *others = time_readings(column)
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
    """A date such as 31/01/24 as 2024-01-31, or "" if there is no such month. Other text stays.

    pandas would choose between the day and the month anew for each cell.
    """
    parts = _YEAR_LAST.fullmatch(text)
    if not parts:
        return text
    month, day, year = map(int, parts.group(1, 2, 3))
    if day_first:
        day, month = month, day
    if year < 100:
        year += 1900 if year >= _CENTURY_PIVOT else 2000
    return f"{year}-{month:02}-{day:02}{parts[4]}" if month <= 12 else ""


def _ranks_of_texts(texts: list[str]) -> Array:
    """The `_time_ranks` of dates as pandas parses them. Text with no digit, as "now", is none."""
    cells = pd.Series([text if re.search(r"\d", text) else "" for text in texts])
    with ignoring_warnings():  # of formats and time zones that pandas had to guess
        dates = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
        if (dates.isna() & (cells != "")).any():
            dates = pd.to_datetime(cells, errors="coerce", format="mixed", utc=True)
    return _time_ranks(dates)


def _time_ranks(times: Cells | pd.Series) -> Array:
    """Each time's rank among the different ones, from 1, with NaN for a missing value."""
    series = pd.Series(times)
    return series.rank(method="dense").where(series.notna()).to_numpy(float)
