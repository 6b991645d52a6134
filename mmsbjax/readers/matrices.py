"""Tell whether a table is a matrix and, if it is, take its labels and cells apart."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network import labels
from mmsbjax.network.faults import RowError, option
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import FLAGS, NUMBER, parse_numbers
from mmsbjax.readers import columns, names
from mmsbjax.readers.ends import clean
from mmsbjax.readers.files import LineError
from mmsbjax.readers.layout import HEAD_ROWS, Table, trimmed

_MARKS = FLAGS | {"x": "1", "-": "0"}
_GAP = r"(?:|na|nan|n/a|#n/a|null|\.|\?)"
_CELL = f"(?:{NUMBER}|{_GAP})"


class _Margins(NamedTuple):
    """The labels of the first rows and of the columns, if any, and where the cells lie."""

    rows: list[str]
    heads: list[str]
    down: slice
    across: slice
    corner: str | None


def find(table: Table, header: bool | None, decimal: str | None, two_mode: bool | None) -> pd.DataFrame | None:
    """The table as a matrix, with NaN for what is unobserved, or None if nothing shows that it is one."""
    headed = names.is_header(table.names or [], []) and table.columns[0][:HEAD_ROWS].tolist() != (table.names or [])[1:]
    if len(table.lines) < 2 or headed or columns.konect_kind(table):
        return None
    filled = [place for place, column in enumerate(table.columns) if (column[:HEAD_ROWS].astype(TEXT) != "").any()]
    if len(filled) < 3:
        return None
    table = table if table.names else replace(table, columns=table.columns[filled[0] : filled[-1] + 1])
    margins = _margins(table, header)
    if margins is None or not _is_matrix(table, margins, two_mode):
        return None
    codes, cells = _cells([column[margins.down] for column in table.columns[margins.across]])
    gaps = cells.str.fullmatch(_GAP).to_numpy()
    try:
        values = parse_numbers(cells.mask(gaps, "0"), "weight", decimal, wary=table.separator == ";")
    except RowError as error:
        line = table.lines[margins.down][np.argmax((codes == error.row).any(axis=1))]
        problem = error.problem.partition(", or name another")[0].removesuffix(".")
        raise LineError(line, f"in this matrix, {problem}.", table.unit) from None
    rows = labels.narrow(pd.Index(clean(table.columns[0][margins.down]))) if margins.rows else None
    heads = labels.narrow(labels.as_index(margins.heads)) if margins.heads else None
    return pd.DataFrame(_filled(values[codes], gaps[codes]), rows, heads)


def _margins(table: Table, header: bool | None) -> _Margins | None:
    """How the table would be labelled, if it were a matrix."""
    width = len(table.names or table.columns)
    first, below = table.names or trimmed(table.row(0)), 0 if table.names else 1
    top = clean([""] * (len(first) == width - 1) + first).tolist()  # R writes no corner
    side = clean(table.columns[0][below : max(HEAD_ROWS, width + 2)].astype(TEXT).fillna("")).tolist()
    has_top = bool(table.names or (_is_top(top, table.row(1), side) if header is None else header))
    side = side if has_top else [table.row(0)[0], *side]
    has_side = _is_side(side, top if has_top else None, square=len(side) == width)
    if has_top and len(top) != width:
        return None
    down = slice(below * has_top, len(table.lines) - (has_side and _has_total(table.row(-1)[:1])))
    across = slice(int(has_side), width - (has_top and _has_total(top)))
    rows = side[: down.stop - down.start] * has_side
    return _Margins(rows, _as_rows(top[across] * has_top, rows), down, across, top[0] if has_top and has_side else None)


def _is_matrix(table: Table, margins: _Margins, two_mode: bool | None) -> bool:
    """It is if rows and columns are labelled alike, if it is square with a plain diagonal, or if it has many zeros."""
    rows, heads, down, across, corner = margins
    height, width = down.stop - down.start, across.stop - across.start
    if min(height, width) < 2:
        return False
    codes, cells = _cells([column[down][: max(HEAD_ROWS, width)] for column in table.columns[across]])
    valid, gaps, blank = (cells.str.fullmatch(form).to_numpy()[codes] for form in (_CELL, _GAP, ""))
    values = np.where(gaps, 0, _rough(cells.str.replace(",", ".").tolist())[codes])
    empty = values == 0
    shared, labelled = len(set(heads) & set(rows)), corner is not None and not re.fullmatch(NUMBER, corner)
    if not labelled and (blank & (np.eye(len(codes), width) == 0)).any():  # as in an adjacency list
        return False
    worded = _are_words(rows)
    if width == 2 and not worded:  # two columns of numbers are links
        return False
    if shared == height == width or (2 * shared >= max(min(height, width), 4) and _are_words(heads)):
        return valid.mean() > 0.7
    if valid.mean() < 0.9:
        return False
    binary = (empty | (values == 1)).all()
    if height == width:
        level = empty.diagonal().all() or (width > 3 and len(set(values.diagonal())) == 1)
        if binary or level or np.allclose(values, values.T, atol=0):
            return True
    hollow = empty[np.arange(len(codes)), np.arange(len(codes)) % width].all()
    if hollow and height % width == 0 and not rows and two_mode is None and width > 3 - binary:
        raise InputError(f"This could be several matrices, one above another. Give one, or {option('two_mode')}.")
    if binary or (two_mode and worded and width > 2):
        return labelled or max(height, width) > 3
    sparse = empty.mean() >= 0.2 and empty.any(axis=0).mean() >= 0.8
    from_0_to_0 = empty[:, :2].all(axis=1).mean()  # rare in a list of links
    return sparse and (worded or (width > 3 and (two_mode or from_0_to_0 >= 0.1)))


def _cells(grid: list[pd.Series]) -> tuple[np.ndarray, pd.Series]:
    """The grid as positions among its distinct cells, and those."""
    codes, cells = pd.concat(grid, ignore_index=True).astype(TEXT).fillna("").factorize()
    return codes.reshape(len(grid), -1).T, pd.Series(cells).str.lower().replace(_MARKS)


def _are_words(cells: list[str]) -> bool:
    return 2 * sum(not re.fullmatch(_CELL, _MARKS.get(cell, cell)) for cell in map(str.lower, cells)) > len(cells)


def _are_distinct(cells: list[str]) -> bool:
    return "" not in cells and len(set(cells)) == len(cells)


def _rough(cells: list[str]) -> np.ndarray:
    return pd.to_numeric(np.array(cells, object), errors="coerce").astype(float)


def _steps(cells: list[str]) -> np.ndarray:
    """From each number to the next. Labels rise, often by 1, and cells seldom do."""
    return np.diff(_rough(cells)) if len(cells) > 1 else np.zeros(1)


def _has_total(cells: list[str]) -> bool:
    return bool(cells) and names.key(cells[-1]) in (*names.TOTALS, "all")


def _is_top(top: list[str], second: list[str], side: list[str]) -> bool:
    """Whether the first row labels the columns. If it holds numbers, the row and the column that follow must tell."""
    corner, *heads = top
    heads = heads[: len(heads) - _has_total(heads)]
    if _are_words(heads) or not _are_distinct(heads):
        return _are_words(heads)
    rising, sparse = (_steps(heads) > 0).all(), (np.nan_to_num(_rough(second[1:])) == 0).sum() > 1
    if not corner:  # or else a blank diagonal
        return bool(rising or sparse or second[1])
    if _are_words([corner]):
        return set(heads) <= set(side) or (len(heads) > 2 and bool(rising))
    counts = corner in ("0", "1") and (_steps([corner, *heads]) == 1).all()  # as pandas writes with no index
    return bool((counts and (len(top) > 3 or len(side) == 3)) or (heads == side and rising and sparse))


def _is_side(side: list[str], top: list[str] | None, square: bool) -> bool:
    if _are_words(side) or not _are_distinct(side):
        return _are_distinct(side) or (_are_words(side) and all(side) and top is not None and not top[0])
    if top is not None and (not top[0] or set(side) == set(top[1:])):
        return True
    steps, named = _steps(side[: len(side) - _has_total(side)]), top is not None and _are_words(top[:1])
    return not square and len(side) > 3 and bool((steps > 0).all() if named else (steps == 1).all())


def _as_rows(heads: list[str], rows: list[str]) -> list[str]:
    """The columns' labels as the rows spell them. R makes Ann.Lee of Ann Lee, X7 of 7 and V1 of no name."""
    if rows and heads in ([f"{letter}{at + 1}" for at in range(len(heads))] for letter in "VX"):
        return heads if set(heads) <= set(rows) else [head[1:] for head in heads]
    spelled = {prefix + names.key(row): row for prefix in ("x", "") for row in rows}
    respelled = [spelled.get(names.key(head), "") for head in heads]
    return respelled if _are_distinct(respelled) else heads


def _filled(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """An empty triangle mirrors the other. Other gaps are unobserved, or absent if no link is written as 0."""
    off_diagonal: np.ndarray = np.ones(values.shape, bool)
    if len(values) == values.shape[1]:
        upper, off_diagonal = np.triu(off_diagonal, 1), ~np.eye(len(values), dtype=bool)
        for half in upper, upper.T:
            written = not gaps.T[half].any() or ((values == 0) & ~gaps).T[half].any()
            if len(values) > 2 and gaps[half].all() and written:
                values, gaps = np.where(half, values.T, values), np.where(half, gaps.T, gaps)
    return np.where(gaps, np.nan, values) if ((values == 0) & ~gaps & off_diagonal).any() else values
