"""Choose the columns that hold the source, target, time and weight. What is not safe to infer is asked."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network.dates import DATE
from mmsbjax.network.faults import option
from mmsbjax.network.numeric import NUMBER, sample
from mmsbjax.network.times import epoch_unit, is_numeric
from mmsbjax.readers import names
from mmsbjax.readers.layout import NO_LISTS, Table

_ENDS = ("source", "target")
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?i:[ap]m)?"


def choose(table: Table, given: Mapping[str, Any]) -> dict[str, int]:
    """The column for each role that has one. `clock` is a time of day kept apart from its date."""
    unwanted = {role for role, name in given.items() if _is_none(name, table) and role in ("time", "weight")}
    roles = {
        role: given_column(table, role, name)
        for role, name in given.items()
        if name is not None and role not in unwanted
    }
    if len(set(roles.values())) < len(roles):
        raise InputError(f"One column is given for two of {', '.join(roles)}. Give each a column of its own.")
    if table.names is None and konect_kind(table):
        for role, column in ("weight", 2), ("time", 3):
            if column in _free(table, roles) and role not in unwanted:
                roles.setdefault(role, column)
    for role in _ENDS:
        _take(table, roles, role, _called(table, roles, role))
    if "time" not in roles:
        _take(table, roles, "time", _times(table, roles), optional="time" in unwanted)
    if "weight" not in roles:
        counts = [column for column in _called(table, roles, "count") if is_numeric(table.columns[column])]
        counts = counts[:1] if len(counts) == 1 and len(_free(table, roles)) > len(set(_ENDS) - set(roles)) else []
        _take(table, roles, "weight", _called(table, roles, "weight") or counts, optional="weight" in unwanted)
    if "time" in roles and not _all(table, roles["time"], ".*:"):
        clocks = [column for column in _free(table, roles) if _all(table, column, _CLOCK + "$")]
        if len(clocks) == 1 and _all(table, roles["time"], DATE):
            roles["clock"] = clocks[0]
    _ends(table, roles)
    return {role: column for role, column in roles.items() if role.replace("clock", "time") not in unwanted}


def konect_kind(table: Table) -> str | None:
    """ "sym", "asym" or "bip", if the file opens as KONECT's do."""
    match = re.search(r"^%\s*(sym|asym|bip)\b", "\n".join(table.preamble), re.M)
    return match[1] if match else None


def title(table: Table, column: int) -> str:
    return table.names[column] if table.names and table.names[column] else f"column {column}"


def _is_none(name: Any, table: Table) -> bool:
    return name is False or (isinstance(name, str) and name.lower() == "none" and name not in (table.names or ()))


def ask(table: Table, problem: str, *roles: str) -> InputError:
    first = table.names or (table.row(0) if len(table.lines) else [])
    listing = ", ".join(f'{column} "{name:.30}"' for column, name in enumerate(first[:12]))
    choice = ", ".join(map(option, roles))
    return InputError(f"{problem} Choose by name or position, with {choice}. The columns are: {listing}.")


def given_column(table: Table, role: str, name: Any) -> int:
    found = [] if isinstance(name, Integral) else names.find(name, table.names or [])
    if not found and (position := re.fullmatch(r"(?i)(?:column )?(\d+)", str(name))):  # as `title` writes it
        found = [int(position[1])] if int(position[1]) < len(table.columns) else []
    if len(found) != 1:
        raise ask(table, f'There {"are several columns" if found else "is no column"} "{name}".', role)
    return found[0]


def _free(table: Table, roles: Mapping[str, int]) -> list[int]:
    """The columns with no role, without row numbers and directions if the ends can do without those."""
    free = [column for column in range(len(table.columns)) if column not in roles.values()]
    others = _called(table, roles, "type") + _called(table, roles, "serial")
    rest = [column for column in free if column not in others]
    return rest if len(free) > 2 or roles.keys() >= set(_ENDS) or "" in (table.names or []) else free


def _called(table: Table, roles: Mapping[str, int], role: str) -> list[int]:
    return [column for column in names.called(role, table.names or []) if column not in roles.values()]


def _take(table: Table, roles: dict[str, int], role: str, candidates: list[int], optional: bool = False) -> None:
    if role in roles or not candidates:
        return
    if len(candidates) > 1 and not optional:
        raise ask(table, f"The {role} could be {' or '.join(title(table, column) for column in candidates)}.", role)
    roles[role] = candidates[0]


def _all(table: Table, column: int, pattern: str) -> bool:
    """Whether the column's cells start with `pattern`, but for the odd faulty one."""
    return len(table.lines) > 0 and table.sample(column).str.match(pattern).mean() > 0.6


def _holds_epochs(table: Table, column: int) -> bool:
    values = np.sort(numbers(table, column))
    strays = len(values) // 20
    return is_numeric(table.columns[column]) and epoch_unit(values[strays : len(values) - strays]) is not None


def numbers(table: Table, column: int) -> np.ndarray:
    """Roughly the numbers in a sample of a column. Faulty cells are refused later, if the column is used."""
    cells = table.sample(column)
    cells = cells[cells.str.fullmatch(NUMBER)]
    digits = cells.mask(cells.str.fullmatch(r"\d{1,3}(?:\D\d{3}){2,}"), cells.str.replace(r"\D", "", regex=True))
    return pd.to_numeric(digits.str.replace(",", "."), errors="coerce").dropna().to_numpy()


def _is_sorted(table: Table, column: int) -> bool:
    steps = np.diff(numbers(table, column))
    return bool((steps >= 0).all() or (steps <= 0).all())


def _times(table: Table, roles: Mapping[str, int]) -> list[int]:
    named = _called(table, roles, "time")
    named = [column for column in named if not _all(table, column, _CLOCK + "$")]
    named = [column for column in named if title(table, column) != "timeset" or any(table.sample(column))]  # Gephi's
    if named:
        return named
    free = _free(table, roles)
    needed = len(set(_ENDS) - set(roles))
    if len(free) <= needed:
        return []
    dated = [column for column in free if table.columns[column].dtype.kind == "M" or _all(table, column, DATE)]
    timelike = dated or [column for column in free if _holds_epochs(table, column)]
    if table.names:
        timelike = [
            column for column in timelike if not re.search(r"(id|phone|number)$", names.key(table.names[column]))
        ]
    if needed == 2 and not dated:  # long ids, such as phone numbers, look like times
        if free[0] in timelike and free[1] in timelike:
            timelike = free[:1] if _shared(table, *free[1:3]) > _shared(table, *free[:2]) else timelike[2:]
        elif free[0] in timelike and not (_is_sorted(table, free[0]) and len(timelike) == 1):
            raise ask(table, f"{title(table, free[0]).capitalize()} could hold times or nodes.", *_ENDS, "time")
        else:
            timelike = [column for column in timelike if column != free[1]]
    periods = _called(table, roles, "period")
    periods = [
        column
        for column in periods
        if column in timelike or is_numeric(table.columns[column]) or (not timelike and _all(table, column, DATE))
    ]
    return next((choice for choice in (timelike, periods) if len(choice) == 1), [])


def _ends(table: Table, roles: dict[str, int]) -> None:
    missing = [role for role in _ENDS if role not in roles]
    free = _free(table, roles)
    if len(missing) == 2 and len(free) >= 2:
        free = _named_pair(table, table.names, free) if table.names else _first_two(table, free)
    elif table.names and (len(free) > 1 or (len(table.columns) > 2 and free and is_numeric(table.columns[free[0]]))):
        free = []
    if len(free) < len(missing):
        raise ask(table, f"No column is clearly the {' or the '.join(missing)}.", *missing)
    roles.update(zip(missing, free, strict=False))


def _named_pair(table: Table, titles: list[str], free: list[int]) -> list[int]:
    """The two columns that are named as a pair, or the only two of labels. None of the rest may hold more ends."""
    worded = [column for column in free if not is_numeric(table.columns[column])]
    if twins := names.twins([titles[column] for column in free]):
        pair = [free[twin] for twin in twins]
    elif len(free) == 2 or worded == free[:2] or names.are_two_kinds([titles[column] for column in free[:2]]):
        pair = free[:2]
    else:
        return []
    nominated = pair[0] in names.called("nominee", titles) and any(titles[: pair[0]])  # "id,friend1,friend2"
    rivals = (
        names.is_third(titles[column], titles[pair[0]]) or (column in worded and _shared(table, pair[0], column) > 0.1)
        for column in free
        if column not in pair
    )
    return [] if nominated or any(rivals) else pair


def _first_two(table: Table, free: list[int]) -> list[int]:
    """Of several unnamed columns, the first two are the ends only if the third does not hold the same labels."""
    if len(free) == 2 or konect_kind(table):
        return free
    first, second, third = free[:3]
    ends, next_two, outer = (_shared(table, *pair) for pair in ((first, second), (second, third), (first, third)))
    numeric = [is_numeric(table.columns[column]) for column in free[:3]]
    rows = len(table.lines)  # in a few rows, small weights match labels by chance
    listed = rows > 5 and outer > 0.6 and table.columns[first][:100_000].is_unique
    shifted = rows > 3 and next_two > (ends + 0.1 if rows > 20 else max(2 * ends, 0.5))
    if not numeric[2] and (outer or next_two or not (ends or numeric[1])):
        hint = "In SIF, the ends are columns 0 and 2."
    elif listed or shifted or (len(free) > 4 and next_two * len(free) > 4 * ends):
        hint = "The first may be a time."
    else:
        return free
    raise ask(table, f"The first two columns may not be the ends. {hint} {NO_LISTS}", *_ENDS, "time")


def _shared(table: Table, first: int, second: int) -> float:
    """The share of two columns' labels that stand in both."""
    ours, theirs = (set(sample(table.columns[column], 2_000)) - {""} for column in (first, second))
    return len(ours & theirs) / max(len(ours | theirs), 1)
