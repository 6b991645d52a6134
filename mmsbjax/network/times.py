"""Turn a column into times: UTC datetime64[us], or numbers that only give an order."""

from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network.dates import parse_dates
from mmsbjax.network.faults import RowError, option, refuse_cells, refuse_rows
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import NUMBER, parse_numbers, sample

MICROSECONDS: dict[Any, Any] = {"ns": 1e-3, "us": 1, "ms": 10**3, "s": 10**6, "minute": 60 * 10**6}
MICROSECONDS |= {"hour": 3_600 * 10**6, "day": 86_400 * 10**6, "week": 604_800 * 10**6, "excel": 86_400 * 10**6}

_SYNONYMS = {"second": "s", "sec": "s", "millisecond": "ms", "microsecond": "us", "nanosecond": "ns"}
_SYNONYMS |= {"m": "minute", "min": "minute", "h": "hour", "d": "day", "w": "week"}
_EPOCH_SECONDS = 3e8, 4.1e9  # 1979 to 2099
_EXCEL_EPOCH = 25_569
_PACKED_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def parse_times(column: pd.Series, unit: str | None = None, date_format: str | None = None) -> tuple[np.ndarray, str]:
    """The times, and how they were read: a unit, a date format, "date" or "ordinal"."""
    unit = unit and _unit(unit)
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype == object:
        column = pd.Series(np.asarray(column), name=column.name).infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    missing = column.isna() | (column == "" if column.dtype == TEXT else False)
    refuse_rows(
        missing.to_numpy(), f"the time is missing. Fill it in, delete the row, or give {option('time', 'none')}."
    )
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy("M8[us]", copy=True), "date"
    if column.dtype.kind == "m":
        column, unit = column.dt.total_seconds(), "s"
    if date_format or not is_numeric(column):
        return parse_dates(column.astype(TEXT), date_format)
    values = parse_numbers(column, "time")
    unit = unit or epoch_unit(values) or "ordinal"
    if unit == "ordinal":
        return values, unit
    if "%" in unit:
        return parse_dates(pd.Series(values.astype(np.int64)).astype(TEXT), unit)
    if unit == "excel":  # a day number's fraction is good to about a second
        return _since_epoch(np.round((values - _EXCEL_EPOCH) * 86_400), "s", column), unit
    return _since_epoch(values, unit, column), unit


def is_numeric(column: pd.Series) -> bool:
    """Whether most of a sample of the cells are numbers."""
    if column.dtype.kind in "biuf" or len(column) == 0:
        return True
    return bool(sample(column).astype(TEXT).str.strip().str.fullmatch(NUMBER).mean() > 0.5)


def epoch_unit(values: np.ndarray) -> str | None:
    """The unit in which all the values are plausible times since 1970, or their format if they are like 20240131."""
    if len(values) == 0:
        return None
    low, high = values.min(), values.max()
    for digits, packed in _PACKED_DATES.items():
        if 19 * 10 ** (digits - 2) <= low <= high < 21 * 10 ** (digits - 2):
            cells = pd.Series(values[:: len(values) // 100 + 1].astype(np.int64)).astype(TEXT)
            valid = pd.to_datetime(cells, format=packed, errors="coerce").notna().mean()
            if valid >= (1 if digits == 10 else 0.5):  # ten digits could also be seconds, in the 2030s
                return packed
    for unit in "s", "ms", "us", "ns":
        if (
            _EPOCH_SECONDS[0] <= float(low) * MICROSECONDS[unit] / 1e6
            and float(high) * MICROSECONDS[unit] / 1e6 < _EPOCH_SECONDS[1]
        ):
            return unit
    return None


def parse_moment(value: Any, dated: bool, unit: str | None) -> Any:
    """One time that a user typed, in the terms of a network's own."""
    column = pd.Series([value])
    try:
        if not dated:
            return scalar(parse_numbers(column, "time")[0])
        time = parse_times(column)[0][0]
        if not isinstance(time, np.datetime64) and unit in MICROSECONDS:
            time = parse_times(column, unit)[0][0]
        if isinstance(time, np.datetime64):
            return scalar(time)
    except RowError:
        pass
    wanted = "dates. Write it as 2024-01-31 or 2024-01-31T18:00" if dated else "plain numbers. Give a number"
    raise InputError(f'"{value}" is not a time for this network, whose times are {wanted}.')


def scalar(time: np.generic) -> Any:
    """A time as users see it."""
    return pd.Timestamp(time) if isinstance(time, np.datetime64) else time.item()


def moment_text(time: Any) -> str:
    return str(time).removesuffix(" 00:00:00").removesuffix(".0")


def _unit(name: str) -> str:
    unit = str(name).lower()
    unit = unit.removesuffix("s") if len(unit) > 3 else unit
    unit = _SYNONYMS.get(unit, unit)
    if unit != "ordinal" and unit not in MICROSECONDS:
        raise InputError(f'{option("time_unit")} must be {", ".join(MICROSECONDS)} or ordinal, not "{name}".')
    return unit


def _since_epoch(values: np.ndarray, unit: str, column: pd.Series) -> np.ndarray:
    seconds = values * (MICROSECONDS[unit] / 1e6)
    beyond = f"is outside the years 1 to 9999 if its unit is {unit}. Fix the row, or change {option('time_unit')}."
    refuse_cells((seconds < -6.2e10) | (seconds > 2.5e11), column, beyond)
    microseconds = values // 1_000 if unit == "ns" else values * MICROSECONDS[unit]
    return np.round(microseconds).astype(np.int64, copy=False).view("M8[us]")
