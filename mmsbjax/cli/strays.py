"""Rows with a wrong time: a few ahead of the log close no interval, and one far before it is refused."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mmsbjax.cli.console import moment
from mmsbjax.errors import InputError
from mmsbjax.network import Network, intervals
from mmsbjax.network.faults import RowError
from mmsbjax.network.times import scalar

RECENT = 7  # the intervals that tell how busy a stream is
FEWEST_SENDERS, ENOUGH_SENDERS, SHARE_OF_SENDERS = 4, 11, 0.05
SCATTERED = 5  # this many times the senders needed are a stream that has dwindled, however far apart
DAY = 86_400e6  # in microseconds
FAR_INTERVALS, FAR_DAYS = 10, 180
FEW_ROWS, SHARE_OF_ROWS = 10, 0.1


def count_senders(rows: Network) -> int:
    """One wrong clock, or one mailing, makes many rows and one sender."""
    return len(np.unique(rows.to_arrays()["source"]))


def count_over(earlier: Sequence[int], waiting: Sequence[int]) -> int:
    """How many of the waiting intervals the log has left behind, given each interval's senders."""
    senders = np.array([*earlier, *waiting], int)
    busy = np.flatnonzero(senders)
    for position in range(len(earlier), len(senders)):
        recent = senders[max(position + 1 - RECENT, 0) : position + 1]
        if not _is_followed(senders, busy[np.searchsorted(busy, position, "right") :], recent):
            return position - len(earlier)
    return 0


def _is_followed(senders: np.ndarray, later: np.ndarray, recent: np.ndarray) -> bool:
    """Whether enough senders come later, with no silence among them that the stream's pace makes unlikely."""
    needed = max(np.clip(recent.max() / 2, FEWEST_SENDERS, ENOUGH_SENDERS), SHARE_OF_SENDERS * recent.max())
    longest_silence = needed * len(recent) / max(recent.sum(), 1)
    found = last = 0
    for position in later:
        found = senders[position] + (found if position - last - 1 <= longest_silence else 0)
        if found >= needed:
            return True
        last = position
    return bool(senders[later].sum() >= SCATTERED * needed)


def refuse_far_past(export: Network, every: str, known: np.ndarray | None = None) -> None:
    """Refuse a log whose first few rows lie far before the rest. `known` has the times of the job's earlier rows."""
    own = export.to_arrays()["times"]
    times = own if known is None or not len(known) else np.concatenate([own, known])
    numbers = np.sort(times.astype("M8[us]").view(np.int64) if export.dated else times)
    times = numbers.view("M8[us]") if export.dated else numbers
    step, _, unit = intervals.parse_length(every, export.dated, export.notes.time_unit)
    quarter, few = len(times) // 4, max(FEW_ROWS, int(SHARE_OF_ROWS * len(times)))
    far = max(
        FAR_INTERVALS * step * (30 * DAY if unit == "M" else 1),
        FAR_DAYS * DAY * export.dated,
        numbers[-quarter - 1] - numbers[quarter],  # the span of the log's middle half
    )
    gaps = np.flatnonzero(np.diff(numbers[: min(quarter, few) + 1]) > far)
    if not len(gaps):
        return
    start, stray = times[gaps[-1] + 1], own < times[gaps[-1] + 1]
    first, rest = (moment(scalar(time)) for time in (own[stray][0] if stray.any() else times[0], start))
    day = moment(pd.Timestamp(start).normalize()) if export.dated else rest
    cure = f"--since {day} to leave out the rows before that, or --since {moment(scalar(times[0]))} if they are right."
    problem = f"is far before the rest of the log, which starts at {rest}"
    if stray.any():
        raise RowError(int(stray.argmax()), f"the time {first} {problem}. Fix the row, or give {cure}")
    raise InputError(f"The job holds a row of an earlier export, whose time {first} {problem}. Give {cure}")
