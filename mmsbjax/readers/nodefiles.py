"""Find the nodes and their attributes in a table that has a row for each node."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network import attributes, matching
from mmsbjax.network.faults import option, refuse_cells, refuse_rows
from mmsbjax.network.labels import TEXT
from mmsbjax.network.matching import IsNode
from mmsbjax.network.numeric import NUMBER
from mmsbjax.readers import cells, columns, ends, layout, names
from mmsbjax.readers.files import LineError
from mmsbjax.readers.layout import Table

_MOST_TITLES = 20


def opens_table(row: Sequence[str], is_node: IsNode) -> bool:
    """Whether a row is a header beyond doubt: it starts with a word such as "node", and holds no number."""
    words = [cell for cell in row if cell]
    if len(words) < 2 or not matching.is_id(words[0]):
        return False
    return not is_node(words[:1])[0] and not any(re.fullmatch(NUMBER, word) for word in words)


def to_frame(
    table: Table, is_node: IsNode, node: Any, header: bool | None, decimal: str | None, date_format: str | None
) -> pd.DataFrame:
    """The attributes, indexed by the column of nodes. Row for row, it follows what is left of `table`."""
    if table.unit == "line":
        _settle(table, is_node, header)
    titles = [columns.title(table, place) for place in range(len(table.columns))]
    if len(set(titles)) < len(titles):
        raise InputError(f'Two columns are called "{max(titles, key=titles.count)}". Rename one.')
    place = _node_column(table, titles, is_node, node)
    last = table.columns[place].iloc[-1:]
    if len(last) and names.key(last.iloc[0] or table.row(-1)[0]) in names.TOTALS and not is_node(last)[0]:
        table.remarks.append(f"line {table.lines[-1]} is a row of totals, and was left out")
        table.keep(slice(-1))
    values = {}
    with table.by_line():
        ids = _labels(table.columns[place], is_node)
        refuse_rows(ids == "", f"the {titles[place]} is missing. Fill it in, or delete the row.")
        for at, (title, column) in enumerate(zip(titles, table.columns, strict=True)):
            if at == place or (table.names and not table.names[at] and (_counts_rows(column) or (column == "").all())):
                continue
            values[title], odd = cells.typed(column, decimal, date_format, wary=table.separator == ";")
            if odd is not None:
                table.remarks.append(
                    f'{title} is read as categories, since line {table.lines[odd]} has "{column[odd]:.30}"'
                )
            elif values[title].dtype == TEXT and (alike := _lookalikes(values[title])):
                table.remarks.append(f'"{alike[0]}" and "{alike[1]}" look alike, and are separate values of {title}')
    return attributes.framed(values, ids.rename(titles[place]))


def forced(frame: pd.DataFrame, categories: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """With those of the named columns that it has read as the user says, whatever they look like."""
    for title in frame.columns:
        if names.find(title, categories):
            frame[title] = frame[title].astype("category")
        elif names.find(title, numbers) and frame[title].dtype.kind not in "mM":
            values = pd.to_numeric(frame[title], errors="coerce").astype("float64")
            odd = values.isna() & frame[title].notna()
            refuse_cells(odd.to_numpy(), frame[title], "is not a number. Fix the row, or leave the cell empty.")
            frame[title] = values
    return frame


def require_columns(wanted: Sequence[str], titles: Sequence[str]) -> None:
    for title in wanted:
        if not names.find(title, titles):
            raise InputError(f'There is no attribute "{title}" among {", ".join(titles)}. Give a list of their names.')


def _settle(table: Table, is_node: IsNode, header: bool | None) -> None:
    """Find the header, and refuse rows that do not fit it."""
    if table.names is None and len(table.lines) and header is not False:
        row = _header_row(table, is_node)
        if row is not None or header:
            row = row or 0
            table.names = layout.trimmed(table.row(row))
            table.keep(slice(row + 1, None))
            again = np.all([column == name for column, name in zip(table.columns, table.names, strict=False)], axis=0)
            table.keep(~again)  # files joined end to end repeat their header
    used = max((at + 1 for at, column in enumerate(table.columns) if (column != "").any()), default=0)
    if table.names is None:
        table.width = used
    elif used == len(table.names) + 1 and (table.columns[used - 1] != "").mean() > 0.5:
        table.names = [""] * (not matching.is_id(table.names[0])) + table.names  # R writes nothing above its row names
    if len(table.names or range(used)) < 2:
        problem = f"there is only one column. Give the nodes and their attributes, or {option('separator')}."
        raise LineError(table.lines[0] if len(table.lines) else 1, problem)
    layout.fit_width(table, "node")


def _header_row(table: Table, is_node: IsNode) -> int | None:
    """The widest and fullest row above the first that holds data, since a title may have several cells too."""
    widths = []
    for row in range(min(len(table.lines), _MOST_TITLES)):
        texts = layout.trimmed(table.row(row))
        recurs = [
            bool(text) and (column.iloc[row + 1 :] == text).any()
            for text, column in zip(texts, table.columns, strict=False)
        ]
        if re.fullmatch(NUMBER, texts[0]) or is_node(texts[:1])[0] or (any(recurs) and not recurs[0]):
            break
        widths.append((len(texts), -texts.count("")))
    return widths.index(max(widths)) if widths else None


def _node_column(table: Table, titles: list[str], is_node: IsNode, node: Any) -> int:
    cure = f"Name the column of nodes, with {option('node')}."
    if node is not None:
        return columns.given_column(table, "node", node)

    def spells_node(column: Any) -> np.ndarray:
        return is_node(_labels(pd.Series(column), is_node))

    title = matching.id_column(pd.DataFrame(dict(zip(titles, table.columns, strict=True))), spells_node, cure)
    if title is not None:
        return titles.index(title)
    if table.names and not table.names[0] and _counts_rows(table.columns[0]):
        second = table.columns[1]
        if second.is_unique and spells_node(second).all() and not second.equals(table.columns[0]):
            raise InputError(f"The nodes could be the row numbers or the column {titles[1]}. {cure}")
    return 0


def _labels(column: pd.Series, is_node: IsNode) -> pd.Index:
    """The cells, spelled as reading the links would spell them."""
    ids = ends.clean(column).fillna("")
    unknown = ids[~is_node(ids)]
    if len(unknown):
        respelled = unknown.str.removeprefix("'")  # as `write_table` guards a label
        if (whole := respelled.str.fullmatch(ends.WHOLE)).any():
            values = respelled[whole].str.replace("[, ]", "", regex=True).astype(float)
            respelled[whole] = values.astype(np.int64).astype(TEXT).where(values % 1 == 0, respelled[whole])
        ids.update(respelled[is_node(respelled)])
    return pd.Index(ids)


def _lookalikes(column: pd.Series) -> list[str]:
    """Two spellings of what is likely one category, if there are any."""
    values = pd.Series(column.dropna().unique())
    folded = values.str.normalize("NFKC").str.lower().str.rstrip(".")
    again = folded[folded.duplicated()]
    return values[folded == again.iloc[0]].tolist() if len(again) else []


def _counts_rows(column: pd.Series) -> bool:
    """Whether these are the row numbers that pandas and R write."""
    return any(column.tolist() == [str(row + first) for row in range(len(column))] for first in (0, 1))
