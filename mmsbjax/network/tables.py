"""Tables for users: with names, as CSV that is safe in a spreadsheet, and pairs read back from any edge list."""

import io
import os
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from mmsbjax.network import attributes, labels, sides
from mmsbjax.network.labels import TEXT
from mmsbjax.readers import columns, ends, files, graphfiles, layout, read_network, read_table

# Text that a spreadsheet would run gets an apostrophe before it. So does text that only looks escaped,
# which keeps the escape reversible. A spreadsheet that splits on semicolons or tabs does not see a cell's quotes,
# so for it a cell also starts after each of those, and after a line break.
_SIGN = "[-=+@\uff0d\uff1d\uff0b\uff20]"
_STARTS, _FORMULA = "(?:^|(?<=[;\t\r\n]))", f"(?=['\"\\s]*{_SIGN})"
_ESCAPE = re.compile(f"{_STARTS}{_FORMULA}|^(?='*[\t\r\n])")
_UNESCAPE = re.compile(f"{_STARTS}'{_FORMULA}|^'(?='*[\t\r\n])")
_SUSPECT = "^[^0-9A-Za-z]|[;\t\r\n]"
_NEGATIVE = r"-\d+(?:\.\d+)?"
_SPLITS = '[",\r\n\t;]'  # unquoted, each of these would start a new cell in some spreadsheet
_ROWS_AT_ONCE = 50_000


def with_names(table: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """A table of nodes with their `name` after `node`, or one of pairs with `source_name` and `target_name` last.

    It is left as it is if the nodes' attributes, `known`, have no names.
    """
    if (names := attributes.names(known)) is None:
        return table

    def named(column: str, side: int) -> pd.Series:
        found = names.array.take(sides.locate(known.index, table[column], side), allow_fill=True)
        return pd.Series(found, table.index)

    if "node" not in table:
        return table.assign(source_name=named("source", 0), target_name=named("target", 1))
    found = named("node", 0).where(table["side"] == "source", named("node", 1)) if "side" in table else named("node", 0)
    table = table.copy()
    table.insert(list(table).index("node") + 1, "name", found)
    return table


def with_attributes(table: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """A table with a row for each node, then their attributes but the name. One whose title is taken gets a suffix."""
    columns, taken = {}, {str(title).casefold() for title in (*table.index.names, *table.columns)}
    for title, column in attributes.traits(known).items():
        while str(title).casefold() in taken:
            title = f"{title}_attribute"
        taken.add(str(title).casefold())
        columns[str(title)] = pd.Series(column.array, table.index)
    return pd.concat([table, pd.DataFrame(columns, table.index)], axis=1)


def write_table(frame: pd.DataFrame, destination: Any, index: bool = True, header: bool = True) -> None:
    """Write UTF-8 CSV, to a path or an open file, in which no cell can run as a formula.

    With `index`, the index is the first column. Without `header`, the rows can follow those of another table.
    """
    if isinstance(destination, str | os.PathLike):
        with open(destination, "wb") as stream:
            return write_table(frame, stream, index, header)
    table = frame.reset_index(allow_duplicates=True) if index else frame
    titles = _escape(pd.Series(table.columns.to_flat_index()))
    body = [column if column.dtype.kind in "iuf" else _escape(column) for _, column in table.items()]
    for part in [[titles.iloc[[at]] for at in range(len(titles))], body][not header :]:
        # Arrow prints numbers many times faster than pandas does, but quotes either all text or none.
        quoted = any(column.dtype == TEXT and column.str.contains(_SPLITS).any() for column in part)
        options = arrow_csv.WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
        for rows in pa.table([pa.array(column) for column in part], list(titles)).to_batches(_ROWS_AT_ONCE):
            arrow_csv.write_csv(rows, lines := io.BytesIO(), options)
            destination.write(lines.getvalue().decode() if isinstance(destination, io.TextIOBase) else lines.getvalue())


def read_pairs(path: Any, nodes: pd.Index | None = None, **options: Any) -> pd.DataFrame:
    """Every row's `source` and `target`, in the file's order, with the escapes of `write_table` undone.

    Labels that are among `nodes` come back as they are spelled there; with two modes, each on its own side. The options
    are `read_network`'s `source`, `target`, `header`, `separator`, `encoding` and `sheet`.
    """
    given = {end: options.pop(end, None) for end in ("source", "target")} | {"time": False, "weight": False}
    encoding = options.pop("encoding", None)
    by_end = {} if nodes is None else _labels_by_end(nodes)

    def has_node(cells: Any) -> bool:
        return any((_match(pd.Series(cells), own) >= 0).any() for own in by_end.values())

    with files.naming(path):
        format, contents, _ = files.load(path, encoding)
        if format not in (*graphfiles.FORMATS, "Matrix Market"):
            known = None if nodes is None else has_node
            table = read_table(format, contents, list(given.values()), known=known, **options)
            layout.settle(table, options.get("header"), known)
            with table.by_line():
                pairs, names = ends.read(table, columns.choose(table, given), "none")
            if names is not None:
                pairs = pd.DataFrame({end: names[codes] for end, codes in pairs.items()})
            return pd.DataFrame({end: _restore(column, by_end.get(end)) for end, column in pairs.items()})
    return read_network(path, encoding=encoding).links[["source", "target"]]


def _labels_by_end(nodes: pd.Index) -> dict[Any, pd.Index]:
    own = sides.ends(sides.of(nodes), len(nodes))
    return {end: sides.plain(nodes[chosen]) for end, chosen in zip(sides.SIDES, own, strict=True)}


def _escape(column: pd.Series) -> pd.Series:
    cells = column.astype(TEXT)
    return _substitute(cells, cells.str.contains(_SUSPECT) & ~cells.str.fullmatch(_NEGATIVE), _ESCAPE, "'")


def _unescape(cells: pd.Series) -> pd.Series:
    return _substitute(cells, cells.str.contains("'", regex=False), _UNESCAPE, "")


def _substitute(cells: pd.Series, which: pd.Series, pattern: re.Pattern[str], text: str) -> pd.Series:
    """Arrow's patterns cannot look behind, so Python's do the few cells that need it."""
    rows, changed = which.eq(True).to_numpy(), cells.copy()
    if rows.any():
        changed.iloc[rows] = np.array([pattern.sub(text, cell) for cell in cells[rows]], object)
    return changed


def _match(cells: pd.Series, nodes: pd.Index) -> np.ndarray:
    """Each cell's position in `nodes`: as an escaped label, as it stands, or as reading would tidy a label."""
    position = labels.locate(nodes, _unescape(cells))
    if (left := position < 0).any():
        position[left] = labels.locate(nodes, cells[left])
    if (left := position < 0).any():
        tidied = ends.clean(_escape(pd.Series(nodes)))
        position[left] = labels.locate(pd.Index(tidied), cells[left])
    return position


def _restore(column: pd.Series, nodes: pd.Index | None) -> Any:
    if column.dtype != TEXT:
        position = None if nodes is None or nodes.dtype == "int64" else labels.locate(nodes, column)
    else:
        position = None if nodes is None else _match(column, nodes)
        column = _unescape(column)
    if nodes is None or position is None or (position < 0).all():
        return column
    if (position >= 0).all():
        return pd.Series(nodes[position])
    return column.astype(TEXT).mask(position >= 0, pd.Series(labels.text(nodes[position]), dtype=TEXT))
