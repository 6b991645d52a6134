"""Read a column of text as the numbers, flags, dates or words that it spells."""

import numpy as np
import pandas as pd

from mmsbjax.network import attributes
from mmsbjax.network.dates import DATE, parse_dates
from mmsbjax.network.faults import RowError
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import NUMBER, parse_numbers, sample
from mmsbjax.readers.ends import clean

_MISSING = r"(?:|NA|(?i:n/a|nan|null|<na>|\\n)|#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!)|[-.?]|" "[\u2013\u2014])"
_NO_NUMBER = r"(?i:na|none|nat|-?inf(?:inity)?)"  # among words, "None" is an answer
_CODE = r"(?:0\d+|\d{16,})"  # a number would lose some of these digits
_UNIT = r"^([-+]?)[$€£¥] ?| ?[$€£¥%]$"


def typed(
    column: pd.Series, decimal: str | None = None, date_format: str | None = None, *, wary: bool = False
) -> tuple[pd.Series, int | None]:
    """The values and, if nearly all are numbers or dates, the first row that keeps the column from being so."""
    if column.dtype != TEXT:
        return attributes.plain(column), None
    codes, distinct = column.fillna("").factorize()
    cells = clean(distinct).astype(TEXT)
    cells = cells[~cells.str.fullmatch(_MISSING)]
    try:
        values, odd = _values(cells, decimal, date_format, wary)
    except RowError as error:
        raise RowError(np.argmax(codes == error.row), error.problem) from None
    rows = values.index.get_indexer(np.arange(len(distinct)))[codes]
    if values.dtype.kind in "ib":
        values = values.convert_dtypes()
    read = attributes.plain(pd.Series(values.array.take(rows, allow_fill=True)))
    if odd is None or np.isin(codes, odd).sum() > 0.25 * read.count():
        return read, None
    return read, int(np.argmax(codes == odd[0]))


def stored(column: pd.Series) -> pd.Series:
    """A graph file's values. It is read for its links, so a column in doubt stays text and stops nothing."""
    try:
        return typed(column.astype(TEXT))[0]
    except RowError:
        return attributes.plain(column)


def _values(
    cells: pd.Series, decimal: str | None, date_format: str | None, wary: bool
) -> tuple[pd.Series, pd.Index | None]:
    """The distinct cells' values under the same index, and the cells that spoil a column of numbers or dates."""
    filled = cells[~cells.str.fullmatch(_NO_NUMBER)]
    if not len(filled):
        return cells, None
    if filled.str.fullmatch("(?i:true|false)").all():
        return filled.str.lower() == "true", None
    if not sample(filled).str.contains(r"\d").any():
        return cells, None
    figures, is_number = filled, filled.str.fullmatch(NUMBER)
    if not is_number.all():
        figures = filled.str.normalize("NFKC").str.replace("\u2212", "-").str.replace(_UNIT, r"\1", regex=True)
        is_number = figures.str.fullmatch(NUMBER)
    try:
        if is_number.all() and not figures.str.fullmatch(_CODE).any():
            numbers = parse_numbers(figures.reset_index(drop=True), "value", decimal, wary=wary)
            whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**53  # pandas writes 1.0 beside a gap
            return pd.Series(numbers.astype(np.int64) if whole else numbers, filled.index), None
        if (is_date := filled.str.match(DATE)).all():
            return pd.Series(parse_dates(filled.reset_index(drop=True), date_format)[0], filled.index), None
    except RowError as error:
        raise RowError(filled.index[error.row], _without_roles(error.problem)) from None
    odd = filled.index[~max(is_number, is_date, key=np.sum)]
    return cells, odd if len(odd) else None


def _without_roles(problem: str) -> str:
    """The parsers offer another column for the time or the weight, which is no cure for an attribute."""
    return problem.split(" Fix the row, or name another")[0] + " Fix the row." * ("or name another" in problem)
