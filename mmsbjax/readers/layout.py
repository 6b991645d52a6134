"""Find the table in a grid of text cells: pass over titles and comments, and tell a header from a first link."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network.dates import DATE
from mmsbjax.network.faults import RowError, option
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import NUMBER, sample
from mmsbjax.readers import names
from mmsbjax.readers.files import LineError

HEAD_ROWS = 200
NO_LISTS = "An adjacency list, with all a node's neighbours on a row, is not read."
# "#python" may be a label, so only a mark that stands apart is sure to open a comment.
COMMENT = r"(?:(?:[#%]+|//)(?:\s|$)|[#%]{2}|```)"
_MARKS = ("#", "%", "//", "```")
_VALUE = rf"(?:{NUMBER}$|{DATE})"


@dataclass
class Table:
    """Columns of cells, with each row's line in the file. `names` is None if there is no header.

    `width` is how many cells a usual row has. A graph file also lists its `nodes`, what it says of each,
    and with two modes their sides.
    """

    columns: list[pd.Series]
    lines: np.ndarray
    names: list[str] | None = None
    width: int = 0
    format: str = ""
    unit: str = "line"
    nodes: pd.Index | None = None
    is_source: np.ndarray | None = None
    node_records: list[dict[str, str]] = field(default_factory=list)
    separator: str | None = None
    preamble: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    blank_rows: int = 0
    comment_rows: int = 0

    def keep(self, rows: Any) -> None:
        self.columns = [pd.Series(column.array[rows], copy=False) for column in self.columns]
        self.lines = self.lines[rows]

    def row(self, position: int) -> list[str]:
        return [str(column.iloc[position]) for column in self.columns]

    def sample(self, column: int) -> pd.Series:
        return sample(self.columns[column]).astype(TEXT)

    @contextmanager
    def by_line(self) -> Iterator[None]:
        """Restate a fault in a row by its place in the file."""
        try:
            yield
        except RowError as error:
            raise LineError(self.lines[error.row], error.problem, self.unit) from None


class TableStart(NamedTuple):
    """Where the data begins, what its columns are called, how many are usual and the most, and the rows above."""

    row: int
    names: list[str] | None
    width: int
    widest: int
    above: list[list[str]]


def trimmed(row: Sequence[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def usual_width(rows: Sequence[list[str]]) -> tuple[int, float]:
    """The commonest number of cells above 1, and the share of rows that have at least 2."""
    widths = [len(row) for row in rows if row and not re.match(COMMENT, row[0])]
    counts = Counter(width for width in reversed(widths) if width > 1)
    return (counts.most_common(1)[0][0], counts.total() / len(widths)) if counts else (1, 0.0)


def find_start(rows: list[list[str]], given: Sequence[Any], header: bool | None) -> TableStart:
    """`rows` are the first rows of the file, trimmed."""
    width = usual_width(rows)[0]
    filled = [position for position, row in enumerate(rows) if row]
    widest = max((len(row) for row in rows if row and not re.match(COMMENT, row[0])), default=0)
    for position in filled:
        row, later = rows[position], [cell for row in rows[position + 1 :] for cell in row[:2]]
        commented = bool(re.match(COMMENT, row[0]))
        cells = [cell for cell in (row[0].lstrip("#%/ "), *row[1:]) if cell] if commented else row
        if header is not False and names.is_header(cells, given) and len(cells) >= width - 1:
            following = usual_width(rows[position + 1 :])
            if not commented or len(cells) == following[0] or not following[1]:
                return TableStart(
                    position + 1, cells, max(len(cells), following[0]), max(len(cells), widest), rows[:position]
                )
        if not commented and len(row) > 1 and (row[0] in later or re.match(_VALUE, row[0])):
            break  # this is data, so a later "from,to" is a link between two words
    for position in filled:
        if not _is_title(rows, position, width):
            return TableStart(
                position, None, max(width, len(rows[position])) if header else width, widest, rows[:position]
            )
    raise InputError("The file has only comments, and no links. Check the export or download that made it.")


def _is_title(rows: list[list[str]], position: int, width: int) -> bool:
    row, below = rows[position], rows[position + 1 :]
    data = [other for other in below if len(other) == width and not re.match(COMMENT, other[0])]
    if re.match(COMMENT, row[0]) or row[-1] == "Column Labels":  # above Excel's pivot tables
        return True
    if not data or re.match(_VALUE, row[0]) or any(row[0] in other[:2] for other in data):
        return False
    numbered = all(other[0].isdigit() for other in data[-len(data) // 2 :])
    if row[0].startswith(_MARKS):
        return len(row) != width or (numbered and not re.match(_VALUE, row[1]))
    set_apart = next((not other for other in below if len(other) in (0, width)), False)
    if len(row) == 1:
        return width > 1 and (numbered or set_apart or " " in row[0])
    return len(row) != width and set_apart


def tidy(table: Table, start: TableStart, known: Any) -> Table:
    """Drop the rows that hold no link."""
    table.names, table.width, table.preamble = start.names, start.width, [" ".join(row) for row in start.above if row]
    table.columns += [
        pd.Series("", range(len(table.lines)), TEXT) for _ in range(len(table.columns), max(start.widest, 2))
    ]
    filled = np.zeros(len(table.lines), np.int32)
    for column in table.columns:
        filled += (column != "").to_numpy()
    skipped = _comments(table, filled, start.width, known)
    if table.names:  # files joined end to end repeat their header
        again = table.columns[0].str.endswith(table.names[0]).to_numpy()
        for column, name in zip(table.columns, table.names, strict=False):
            again = again & column.isin([name, "\ufeff" + name, f'\ufeff"{name}"']).to_numpy() if again.any() else again
        skipped |= again
    if len(filled) and all(re.fullmatch(r"[-=:+ ]{3,}|", cell) for cell in table.row(0)):
        skipped[0] = filled[0] > 0
    table.blank_rows = int((filled == 0).sum()) + len(start.above) - len(table.preamble)
    table.comment_rows = int(skipped.sum()) + len(table.preamble)
    if not (keep := (filled > 0) & ~skipped).all():
        kept = int(keep.sum())
        table.keep(slice(kept) if keep[:kept].all() else keep)  # a slice copies nothing
    return table


def settle(table: Table, header: bool | None, known: Any = None) -> None:
    """Take the table for a list of links: find its header, and refuse rows that do not fit."""
    if table.unit != "line":
        return
    if table.width < 2:
        problem = f"there is only one column, and a link needs two. If it holds both ends, give {option('separator')}."
        raise LineError(table.lines[0] if len(table.lines) else 1, problem)
    for row, what in (-1, "totals"), (0, "counts of nodes and links"):
        if len(table.lines) > 1 and (_is_total(table) if row else header is None and _is_size(table)):
            table.remarks.append(f"line {table.lines[row]} is a row of {what}, and was left out")
            table.comment_rows += 1
            table.keep(slice(-1) if row else slice(1, None))
    if table.names is None and len(table.lines) and (header or (header is None and _has_header(table, known))):
        table.names = trimmed(table.row(0))
        table.keep(slice(1, None))
    fit_width(table)


def _comments(table: Table, filled: np.ndarray, width: int, known: Any) -> np.ndarray:
    """Which rows are comments, among those that open with a comment's mark. `filled` counts each row's cells."""
    first = table.columns[0]
    marked = first.str.startswith(_MARKS).to_numpy()
    comments = marked & ((filled < 2) | (filled > width))
    if not marked.any():
        return comments
    apart = marked & ~comments
    if apart.any():
        apart[apart] = first[apart].str.match(COMMENT).to_numpy()
    if table.separator == " " or table.sample(0).str.isdigit().mean() > 0.5:
        return comments | apart
    # Shaped like a link: "# 1 fan,bob" is one, but "# so far, so good" and a struck-out "# ann,bob" are not.
    ends = pd.concat([column[~apart] for column in table.columns[:2]]) if apart.any() else first[:0]
    rows = pd.DataFrame({place: column[apart] for place, column in enumerate(table.columns[: max(width, 2)])})
    linked = rows[0].duplicated(keep=False) | rows[0].isin(ends) | rows[1].isin(ends)
    for place in rows.columns[1:]:
        linked |= rows[place].str.match(_VALUE)
    linked &= ~rows[0].str.replace(r"^[#%/]+\s+", "", regex=True).isin(ends) | rows[0].isin(ends)
    dropped = [row for row in rows.index[~linked] if not (known and known([first[row]]))]
    comments[dropped] = True
    if dropped:
        table.remarks.append(f'line {table.lines[dropped[0]]}, "{first[dropped[0]]:.30}", was taken for a comment')
    return comments


def _is_total(table: Table) -> bool:
    last = table.row(-1)
    if names.key(last[0]) not in names.TOTALS:
        return False
    return "" in last[:2] or bool(table.columns[0].iloc[:-1][-100:].str.isdigit().all())


def _is_size(table: Table) -> bool:
    first, (source, target) = trimmed(table.row(0)), table.columns[:2]
    if table.names or len(table.lines) < 6 or first[-1] != str(len(table.lines) - 1):
        return False
    return first[0] == str(pd.concat([source[1:], target[1:]]).nunique())


def _has_row_numbers(table: Table, first: int) -> bool:
    """Whether the first column numbers the rows, as R's does with no name above it, and is not an end of a chain."""
    numbers, second, third = (column[first:HEAD_ROWS].tolist() for column in table.columns[:3])
    chain = len(set(numbers) & set(second)) > max(len(numbers) / 2, 2 * len(set(second) & set(third)))
    return numbers == [str(row + 1) for row in range(len(numbers))] and not chain


def _has_header(table: Table, known: Any) -> bool:
    """Whether a first row with no usual names is a header all the same."""
    first = trimmed(table.row(0))
    worded = len(first) > 1 and not any(re.match(_VALUE, cell) for cell in first)
    if len(first) > 2 and first[0] == "":  # perhaps above the row labels that pandas and R write
        index = table.columns[0].iloc[1:]
        counts = index[:HEAD_ROWS].tolist() == [str(row) for row in range(len(index[:HEAD_ROWS]))]
        return index.is_unique and (counts or worded or set(index) == set(first[1:]))
    if worded and len(first) == table.width - 1 and _has_row_numbers(table, 1):
        return True
    ends, body = first[:2], [column.iloc[1:] for column in table.columns[: max(len(first), 2)]]
    if not worded or (known and known(ends)):
        return False
    if any(column.isin(ends).any() for column in body[:2]):
        return False
    heads = [column[:HEAD_ROWS] for column in body]
    if any(len(head) and head.str.match(_VALUE).mean() > 0.5 for head in heads):
        return True
    shapes = {_shape(cell) for head in heads[:2] for cell in head}
    if all(_shape(cell) in shapes for cell in ends):
        return False
    if (
        names.are_nouns(ends)
        or names.twins(first)
        or names.are_two_kinds(ends)
        or any(names.called(role, first) for role in ("source", "target", "time", "weight"))
    ):
        return True
    if len(table.lines) == 1:
        return False
    raise LineError(
        table.lines[0],
        f'"{ends[0]}" and "{ends[1]}" appear nowhere else, so this could be a header or a link. '
        "Say which, with header=True or False (--header or --no-header).",
    )


def _shape(label: str) -> str:
    """What labels from one scheme share: u17 and u5, or two e-mail addresses."""
    return "@" if "@" in label else label[0] if label.startswith(("#", "%")) else re.sub(r"\d+", "0", label)


def fit_width(table: Table, subject: str = "link") -> None:
    """Refuse rows that are too long or too short. A row holds one `subject`."""
    if table.names and 1 < len(table.names) == table.width - 1 and _has_row_numbers(table, 0):
        table.names.insert(0, "")
    width = table.width if table.names is None else len(table.names)
    lists = f" {NO_LISTS}" * (table.names is None and subject == "link")
    for column in table.columns[width:]:
        if (extra := (column != "").to_numpy()).any():
            raise LineError(
                table.lines[row := int(np.argmax(extra))],
                f'"{column[row]:.60}" lies beyond the table\'s {width} columns. Put quotes around a cell that holds '
                f"the separator, give one {subject} a row, or name that column in the header.{lists}",
            )
    table.columns = table.columns[:width]
    if table.separator == " " and (short := (table.columns[-1] == "").to_numpy()).any():
        problem = f"there are fewer than {width} values, so one is missing. Fill it in, or delete the row.{lists}"
        raise LineError(table.lines[np.argmax(short)], problem)
