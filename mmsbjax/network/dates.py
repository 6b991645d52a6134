"""Read dates from text. A whole column has one order of day and month, and it is never guessed."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from mmsbjax.errors import InputError
from mmsbjax.network import labels
from mmsbjax.network.faults import RowError, option, refuse_cells
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import cast

_MONTH_NAMES = "january february march april may june july august september october november december"
_BATCH = 500_000
_ORDERS = ("day-first", "month-first")
_YEAR_FIRST = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?(?:$|[ ,TZ+])|\d{4}[-/]\d\d?$|\d{8}T)"
_YEAR_LAST = r"^(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d)(?P<clock>$|[ ,T].*)"
_MONTH = rf"(?i:{'|'.join(f'{name}|{name[:3]}' for name in _MONTH_NAMES.split())}|sept)"
_NAMED_DAY = rf"(?:\w+,? )?(?:\d\d?\w?\w?[-/. ]*{_MONTH}[-/., ]*(?:\d\d){{1,2}}\b|{_MONTH}[-. ]+\d\d?\D.*\b\d{{4}}\b)"
_NAMED_MONTH = rf"(?:{_NAMED_DAY}|\d{{4}}[- /]{_MONTH}\b|{_MONTH}[- ]\d{{4}}$)"
DATE = rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_DAY})"
_TWELVE_HOURS = [
    f"%Y-%m-%d {clock}%p{zone}" for zone in ("", "%z") for clock in ("%I:%M:%S", "%I:%M", "%I:%M:%S.%f", "%I")
]
# In RE2's syntax. dateutil takes GMT-8 for eight hours ahead and passes over EST, so it is shown only plain offsets.
_RESPELLINGS = {
    r"^(\d{4})[/.](\d\d?)[/.](\d\d?),?": r"\1-\2-\3",
    r"(:\d\d),(\d)": r"\1.\2",
    r"(?i)(\d) ?([ap])\.?m\b\.?": r"\1\2M",
    r"(?i)( 00?:[\d:.]+)aM|( (?:1[3-9]|2\d):[\d:.]+)pM": r"\1\2",
    r"([+-][\d:]+|UTC|GMT) \([\w .+:-]+\)$": r"\1",
    r"\(?(?:UTC|GMT) ?([+-])(\d(?::?\d\d)?)\b\)?": r"GMT\10\2",
    r"\(?(?:UTC|GMT) ?([+-]\d\d):?(\d\d)\b\)?": r"\1:\2",
    r"\(?(?:UTC|GMT) ?([+-]\d\d)\b\)?": r"\1:00",
    r" ?(?:UTC|GMT)$": "+00:00",
    r"M ([+-])": r"M\1",
}
_ZONE_NAME = r":\d\d(?:[aApP]M)? ?\(?(?:[A-FH-TV-Z][A-Z]{0,3}T|UTC.*[+-]|MSK|WIB|[A-Z][a-z]+/\w+)\b"


def parse_dates(column: pd.Series, date_format: str | None = None) -> tuple[np.ndarray, str]:
    """UTC datetime64[us], and the order or format that was used. A time with no zone is taken as UTC."""
    if date_format not in (None, *_ORDERS) and "%" not in str(date_format):
        wanted = 'day-first, month-first or a pattern such as "%d/%m/%Y %H:%M"'
        raise InputError(f'{option("date_format")} must be {wanted}, not "{date_format}".')
    if date_format in (None, *_ORDERS):
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):
                return cast(pa.array(column), pa.timestamp("us", zone)).to_numpy(zero_copy_only=False), "date"
        with suppress(RowError):
            if parts := _day_and_clock(column, date_format):
                return parts
    codes, uniques = column.factorize()
    cells = _tidied(pa.array(uniques))
    try:
        if date_format in (None, *_ORDERS):
            dates, used = _any_spelling(cells, date_format)
            cure = f"name another column with {option('time')}, or give {option('date_format')}"
        else:
            dates, used = _to_utc(cells, str(date_format)), str(date_format)
            cure = f'change {option("date_format")} from "{date_format}"'
        refuse_cells(np.isnat(dates), cells, f"is not a date. Fix the row, or {cure}.")
    except RowError as error:
        raise RowError(int(np.argmax(codes == error.row)), error.problem) from None
    return dates[codes], used


def _tidied(cells: pa.Array) -> pd.Series:
    return pd.Series(pd.array(pc.utf8_normalize(cells, "NFKC"), dtype=TEXT)).str.strip()


def _day_and_clock(column: pd.Series, order: str | None) -> tuple[np.ndarray, str] | None:
    """A long log has few distinct days and clock times, so parsing them apart is several times quicker."""

    def split(start: int) -> list[pa.DictionaryArray]:
        halves = pc.split_pattern(labels.text(column.iloc[start : start + _BATCH]), " ", max_splits=1)
        return [pc.list_element(halves, half).dictionary_encode() for half in (0, 1)]

    try:
        with ThreadPoolExecutor(2) as pool:
            batches = list(pool.map(split, range(0, len(column), _BATCH)))
    except pa.ArrowInvalid:  # a day with no clock time
        return None
    day, clock = (pa.chunked_array(half).unify_dictionaries().combine_chunks() for half in zip(*batches, strict=True))
    days, clocks = _tidied(day.dictionary), _tidied(clock.dictionary)
    if not days.str.fullmatch(r"\d+[-/.]\d+[-/.]\d+,?").all():
        return None
    midnights, used = _any_spelling(days, order)
    dates = midnights[day.indices.to_numpy()]
    dates += (_any_spelling("1970-01-01 " + clocks, None)[0] - np.datetime64(0, "us"))[clock.indices.to_numpy()]
    return None if np.isnat(dates).any() else (dates, used)


def _any_spelling(cells: pd.Series, order: str | None) -> tuple[np.ndarray, str]:
    iso, used = cells.copy(), "date"
    year_last = cells.str.match(_YEAR_LAST).to_numpy()
    if year_last.any():
        fields = pc.extract_regex(pa.array(cells[year_last]), _YEAR_LAST).flatten()
        first, second, year, clock = (pd.Series(pd.array(field, dtype=TEXT)) for field in fields)
        numbers = [field.cast(pa.int64()).to_numpy() for field in fields[:3]]
        used = order or _order(cells[year_last], *numbers)
        day, month = (first, second) if used == "day-first" else (second, first)
        year = year.where(year.str.len() == 4, ("20" + year).where(year < "69", "19" + year))
        iso[year_last] = (year + "-" + month + "-" + day + clock.str.lstrip(",")).array
    spelled = pa.array(iso)
    for pattern, replacement in _RESPELLINGS.items():
        spelled = pc.replace_substring_regex(spelled, pattern, replacement)
    iso = pd.Series(pd.array(spelled, dtype=TEXT))
    cure = "Write it as an offset, such as -05:00, or leave it out."
    refuse_cells(iso.str.contains(_ZONE_NAME).to_numpy(), cells, f"names a zone, and zones share names. {cure}")

    dates = np.full(len(iso), np.datetime64("NaT", "us"))
    numbered, named = (np.flatnonzero(iso.str.match(form)) for form in (_YEAR_FIRST, _NAMED_MONTH))
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess for cell in iso.iloc[named[:1]] if (guess := guess_datetime_format(cell))]
        # "mixed" is slow, and would swap a numbered day and month.
        for left, patterns in (numbered, ["ISO8601", *_TWELVE_HOURS]), (named, [*guesses, "mixed"]):
            for pattern in patterns:
                if len(left := left[np.isnat(dates[left])]):
                    dates[left] = _to_utc(iso.iloc[left], pattern)
    return dates, used


def _order(cells: pd.Series, first: np.ndarray, second: np.ndarray, year: np.ndarray) -> str:
    """The one order of day and month that the dates allow, or "date" if all of them read the same both ways."""
    day_first, month_first = (first > 12) & (second <= 12), (second > 12) & (first <= 12)
    cure = f"Say which, with {option('date_format', 'day-first')} or month-first."
    if day_first.any() and month_first.any():
        odd, usual = sorted((month_first, day_first), key=np.sum)
        problem = f'and "{cells[usual].iloc[0]}" have their day and month in different orders. Write all dates one way.'
    elif day_first.any() and year.max() <= 31 and len(np.unique(first)) <= len(np.unique(year)):
        odd = day_first
        problem = f'could start with the day or the year. Give {option("date_format")} day-first, or "%y/%m/%d".'
    elif day_first.any() or month_first.any():
        return "day-first" if day_first.any() else "month-first"
    else:
        odd, problem = (first != second) & (first <= 12), f"could be day-first or month-first. {cure}"
    if odd.any():
        raise RowError(cells.index[odd][0], f'"{cells[odd].iloc[0]}" {problem}')
    return "date"


def _to_utc(cells: pd.Series, pattern: str) -> np.ndarray:
    try:
        dates = pd.to_datetime(cells, format=pattern, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f'The dates cannot be read as "{pattern}": {error}. Check {option("date_format")}.') from None
    return dates.dt.tz_localize(None).to_numpy("M8[us]", copy=True)
