"""Cut time into intervals. Boundaries are anchored at the epoch, or at zero, and never at the data."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from numbers import Real
from typing import Any, overload

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network.faults import option
from mmsbjax.network.pairs import distinct
from mmsbjax.network.times import MICROSECONDS

MAX_INTERVALS = 10_000

_MONTHS = {"month": 1, "mo": 1, "quarter": 3, "q": 3, "year": 12, "y": 12}
_SYNONYMS = {"hourly": "hour", "daily": "day", "weekly": "week", "w": "week", "d": "day", "h": "hour"}
_SYNONYMS |= {"monthly": "month", "quarterly": "quarter", "yearly": "year"}
_FIRST_MONDAY = 4 * MICROSECONDS["day"]


class Snapshots[Item](Sequence[Item]):
    """A network's intervals in order. Each is built when it is asked for."""

    def __init__(self, build: Callable[[int], Item], positions: range) -> None:
        self._build, self._positions = build, positions

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Snapshots[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | Snapshots[Item]:
        if isinstance(index, slice):
            return Snapshots(self._build, self._positions[index])
        return self._build(self._positions[index])

    def __repr__(self) -> str:
        return f"<{len(self):,} snapshots>"


def bounds(times: np.ndarray, every: Any, time_unit: str | None, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The start and end of every interval from the first time to the last."""
    if every is None:
        moments = distinct(times)
        _check_count(len(moments), limit, "One snapshot for each distinct time")
        return moments, moments
    if len(times) == 0:
        return times, times
    step, origin, unit = parse_length(every, times.dtype.kind == "M", time_unit)
    span = np.array([times.min(), times.max()])
    low, high = (span.astype(f"M8[{unit}]").astype(np.int64) if unit else span).tolist()
    first, last = int((low - origin) // step), int((high - origin) // step)
    _check_count(last - first + 1, limit, f"An interval of {every}")
    edges = np.arange(first - 1, last + 3) * step + origin
    if unit:
        edges = edges.astype(f"M8[{unit}]").astype(times.dtype)
    elif isinstance(step, float):
        edges = np.array([float(f"{edge:.15g}") for edge in edges])  # or 0.3 would fall short of 3 * 0.1
    first, last = np.searchsorted(edges, span, "right")
    return edges[first - 1 : last], edges[first : last + 1]


def group(times: np.ndarray, starts: np.ndarray) -> Callable[[int], Any]:
    """A function from an interval's position to the indices of its rows."""
    if (times[1:] >= times[:-1]).all():
        cuts = np.r_[np.searchsorted(times, starts), len(times)]
        return lambda position: slice(cuts[position], cuts[position + 1])
    if times.dtype.kind == "M":
        times, starts = times.view(np.int64), starts.astype(times.dtype).view(np.int64)
    interval = (np.searchsorted(starts, times, "right") - 1).astype(np.min_scalar_type(len(starts)))
    order = np.argsort(interval, kind="stable")
    cuts = np.r_[0, np.cumsum(np.bincount(interval, minlength=len(starts)))]
    return lambda position: order[cuts[position] : cuts[position + 1]]


def _check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"{what} makes {count:,} intervals, and the limit is {limit:,}. Choose a longer interval, such as "
            f"{option('every', 'week')}, or look for a stray time far from the others."
        )


def parse_length(every: Any, dated: bool, time_unit: str | None) -> tuple[int | float, int, str | None]:
    """An interval's length and origin, and the NumPy unit that they count (None for ordinal times)."""
    invalid = InputError(
        f'"{every}" is not a length of interval. Give {option("every")} hour, day, week, month, quarter, year, '
        'a duration such as "3 days", or a positive number.'
    )
    length = every
    if isinstance(every, str):
        with suppress(ValueError):
            length = float(every)
    if isinstance(length, Real) and not isinstance(length, np.timedelta64):
        number = float(length)
        if not 0 < number < 2**62:
            raise invalid
        if not dated:
            return int(number) if number.is_integer() else number, 0, None
        if time_unit not in MICROSECONDS:
            raise InputError(f'The times are dates, so an interval of {every} needs a unit, as in "{every} days".')
        step, origin, unit = round(number * MICROSECONDS[time_unit]), 0, "us"
    else:
        try:
            step, origin, unit = _duration(every)
        except ValueError, TypeError, OverflowError:
            raise invalid from None
    if not 0 < step < (12_000 if unit == "M" else 2**55):
        raise invalid
    if not dated:
        raise InputError(
            f'The times are plain numbers, so "{every}" has no meaning for them. Say what they count, as in '
            f"{option('time_unit', 's')}, day or excel, or give {option('every')} a number."
        )
    return step, origin, unit


def _duration(every: Any) -> tuple[int, int, str]:
    if not isinstance(every, str | timedelta | np.timedelta64 | pd.offsets.Tick):
        raise TypeError
    if isinstance(every, str) and (match := re.fullmatch(r"\s*(\d*)\s*([A-Za-z]+)\s*", every)):
        count = int(match[1] or 1)
        name = "month" if match[2] == "M" else match[2].lower()
        name = name.removesuffix("s") if len(name) > 3 else name
        name = _SYNONYMS.get(name, name)
        if name in _MONTHS:
            return count * _MONTHS[name], 0, "M"
        if name == "week":
            return count * MICROSECONDS["week"], _FIRST_MONDAY, "us"
        every = f"{count}{name}"
    return int(pd.Timedelta(every) // pd.Timedelta(microseconds=1)), 0, "us"
