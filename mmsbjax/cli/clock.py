"""How far a log is complete: up to `--until`, and without it never into the future."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from mmsbjax.errors import InputError

if TYPE_CHECKING:
    from mmsbjax.network import Network

SLACK = timedelta(days=1)  # a local time that was written with no zone can be ahead of UTC


def parse_time(typed: str | None, rows: Network, flag: str) -> Any:
    """`--until` or `--since` as a time that compares with those of the rows, even if there are none."""
    from mmsbjax.network.times import parse_moment

    if typed is None:
        return None
    is_now = (flag, typed) == ("--until", "now") and rows.dated
    try:
        return parse_moment(datetime.now(UTC) if is_now else typed, rows.dated, rows.notes.time_unit)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def past(rows: Network, until: Any = None) -> Network:
    """The rows that can close an interval. One mistyped year must not make every row to come a late one."""
    return rows.between(None, datetime.now(UTC) + SLACK if until is None and rows.dated else until)


def first_end(rows: Network, every: str) -> Any:
    """The end of the interval that has the earliest row."""
    from mmsbjax.network import intervals
    from mmsbjax.network.times import scalar

    earliest = rows.to_arrays()["times"].min(keepdims=True)
    return scalar(intervals.bounds(earliest, every, rows.notes.time_unit, 1)[1][0])
