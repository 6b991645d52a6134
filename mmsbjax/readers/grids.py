"""Read delimited text, Excel and Parquet as tables."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from mmsbjax.errors import InputError
from mmsbjax.network.faults import option
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import NUMBER
from mmsbjax.readers.files import LineError, parsing, require_room
from mmsbjax.readers.layout import COMMENT, HEAD_ROWS, Table, TableStart, find_start, tidy, trimmed, usual_width
from mmsbjax.readers.names import is_header

# In order of preference: labels and numbers often hold the later ones.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_BLOCK = 2**24  # Arrow reads this much at a time, and a row must fit in it
_QUOTED = rb'"(?:[^"]++|"")*+"'


def read_text(data: bytes, given: Sequence[Any], header: bool | None, separator: str | None, known: Any) -> Table:
    if hint := re.match(rb'"?sep=([ -~\t])"?[,;\t]*\n', data):  # a first line for Excel's benefit
        separator, data = separator or hint[1].decode(), data[hint.end() - 1 :]
    if re.match(rb"(?:#.*\n)*+\S+ \S+ \{[}']", data):  # networkx ends each line with a dict of attributes
        weighted = b"'weight'" in data
        data = re.sub(rb" \{(?:.*'weight': (?:np\.\w+\()?([^,)}]+))?.*\}", lambda at: b" " + (at[1] or b"1"), data)
        table = read_text(data, given, False, " ", known)
        table.names, table.columns = ["source", "target", "weight"][: 2 + weighted], table.columns[: 2 + weighted]
        return table
    comments = sum(1 for _ in takewhile(lambda line: line.isspace() or re.match(COMMENT, line), _lines(data)))
    head = list(islice(_lines(data), comments + HEAD_ROWS))
    separator = _SPELLED.get(separator, separator) if separator else _separator(head, given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\n\r':
        raise InputError(f'{option("separator")} must be one character, or "tab" or "space", not "{separator}".')
    rows = _split(head, separator)
    start = find_start(list(map(trimmed, rows)), given, header)
    widths = Counter(len(row) for row in rows[start.row :] if row)
    table = _parse(
        _unpadded(data, separator.encode()), separator, start, max(widths, key=widths.__getitem__, default=start.width)
    )
    table.format, table.separator = f"edge list, separated by {_SEPARATORS.get(separator, separator)}", separator
    return tidy(table, start, known)


def read_excel(data: bytes, given: Sequence[Any], header: bool | None, sheet: Any, known: Any) -> Table:
    import openpyxl

    with parsing("Excel"), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        for page in book.worksheets:
            page.reset_dimensions()  # some programs record a wrong size
        heads = {page.title: list(islice(_cells(page), HEAD_ROWS)) for page in book.worksheets}
        title = _sheet(heads, given, sheet)
        start = find_start(heads[title], given, header)
        grid = _grid(islice(_cells(book[title]), start.row, None), start.widest)
    table = Table(
        list(map(_trimmed, grid.columns)), np.arange(len(grid)) + start.row + 1, format=f'Excel, sheet "{title}"'
    )
    return tidy(table, start, known)


def read_parquet(data: bytes) -> Table:
    from pyarrow.parquet import ParquetFile

    with parsing("Parquet"):
        file = ParquetFile(pa.BufferReader(data))
        for batch in islice(file.iter_batches(1_000), 1):  # a file stores a repeated cell once
            require_room(batch.nbytes / len(batch) * file.metadata.num_rows, file.metadata.num_rows)
        frame = file.read().to_pandas(types_mapper={pa.string(): TEXT, pa.large_string(): TEXT}.get)
    frame = frame.reset_index(drop=not any(frame.index.names) and frame.index.dtype.kind == "i", allow_duplicates=True)
    columns, names = [column for _, column in frame.items()], [str(name) for name in frame.columns]
    return Table(columns, np.arange(1, len(frame) + 1), names, len(names), "Parquet", unit="row")


def _lines(data: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(data))


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    """The first lines as rows, one for each line: the later lines of a cell that spans several come out empty."""
    lines = [line.replace('"', "") if re.match(COMMENT, line) else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        for row in reader:
            rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
    return rows


def _separator(head: list[str], given: Sequence[Any]) -> str:
    head = [line for line in head if not re.match(COMMENT, line)]
    for separator in list(_SEPARATORS)[:-1]:
        if any(is_header(trimmed(row), given) for row in _split(head[:20], separator)):
            return separator
    bare = re.sub(r'"[^"]*"', "x", "".join(head)).split("\n")  # what stands in quotes separates nothing
    splits = {
        separator: [trimmed(line.split(separator.strip(" ") or None)) for line in bare] for separator in _SEPARATORS
    }
    shares = {separator: usual_width(rows)[1] for separator, rows in splits.items()}
    best = next((separator for separator, share in shares.items() if share > 0.6), max(shares, key=shares.__getitem__))
    ends = "".join(cell for row in splits["\t"] for cell in row[:2])
    if best == "\t" and " " in ends and re.fullmatch(r"[-\d. ]*", ends):
        return " "  # numbers set apart by tabs and spaces alike
    after_two = rf"\s*(?:[^\s,]+\s+[^\s,]+(?:\s+{NUMBER})+\s*)?"
    return " " if best == "," and all(re.fullmatch(after_two, line) for line in bare) else best  # decimal commas


def _unpadded(data: bytes, separator: bytes) -> bytes:
    """The same lines, without the spaces that line up columns or stand before a cell's opening quote."""
    if separator == b" ":
        parts = re.sub(rb"(?m)^[#%]+ .*", b"#", data).split(b'"') if b'"' in data else [data]
        for at in range(0, len(parts), 2):
            parts[at] = parts[at].replace(b"\t", b" ")
            while b"  " in parts[at]:
                parts[at] = parts[at].replace(b"  ", b" ")
        return b'"'.join(parts).replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
    if b'"' in data and re.search(rb' "(?<=[ \n%s] ")' % re.escape(separator), data):
        return re.sub(rb"(?<![^\n%s]) *(%s)" % (re.escape(separator), _QUOTED), rb"\1", data)
    return data


def _parse(data: bytes, separator: str, start: TableStart, width: int) -> Table:
    """Arrow reads the rows that have `width` cells, and hands back any others."""
    offset = sum(map(len, islice(io.BytesIO(data), start.row)))  # a slice would copy the text
    size, quoted = data.count(b"\n", offset), data.find(b'"', offset) >= 0
    require_room(len(data) + 4 * size * start.widest, size)
    names, uneven = [str(column) for column in range(width)], {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    with parsing("CSV", "Look for a quote that is not closed."):
        grid = arrow_csv.read_csv(
            pa.BufferReader(memoryview(data)[offset:] or b"\n"),
            arrow_csv.ReadOptions(use_threads=False, block_size=_BLOCK, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
        ).slice(0, size)
        spanning = len(grid) + len(uneven) < size
        if quoted:  # if no cell spans lines, only the last line can leave a quote open
            _require_closed_quotes(data, offset if spanning else data.rfind(b"\n", 0, -1) + 1, separator)
        if uneven:
            others = _grid(csv.reader(uneven.values(), delimiter=separator), max(width, start.widest))
            places = np.r_[np.delete(np.arange(len(grid) + len(uneven)), list(uneven)), list(uneven)]
            grid = pa.concat_tables([grid, others], promote_options="default")
            grid = grid.take(np.argsort(places, kind="stable")) if (np.diff(places) < 0).any() else grid
    lines = np.arange(start.row + 1, start.row + 1 + len(grid))
    for column in grid.columns if spanning else ():
        lines[1:] += np.cumsum(pc.count_substring(column, "\n").fill_null(0).to_numpy())[:-1]
    return Table([_trimmed(column) for column in grid.columns], lines)


def _require_closed_quotes(data: bytes, offset: int, separator: str) -> None:
    """Arrow lets an open quote swallow the rows below it."""
    mark = re.escape(separator.encode())
    sound = re.compile(rb'(?:[^"]++|(?<=[^\n%s])"|%s(?= *[\n%s]))*+' % (mark, _QUOTED, mark)).match(data, offset)
    if sound and sound.end() < len(data):
        raise LineError(data.count(b"\n", 0, sound.end()) + 1, "a quote is not closed. Fix the row.")


def _grid(rows: Iterable[list[str]], width: int) -> pa.Table:
    """One more column than `width` gathers whatever lies beyond it."""
    cells = (row if len(row) <= width else [*row[:width], " ".join(row[width:])] for row in rows)
    columns = zip_longest([""] * (width + 1), *cells, fillvalue="")
    return pa.table({str(place): pa.array(column[1:], pa.large_string()) for place, column in enumerate(columns)})


def _trimmed(column: pa.ChunkedArray) -> pd.Series:
    column = column.fill_null("")
    if any(pc.any(at_end(column, space)).as_py() for at_end in (pc.starts_with, pc.ends_with) for space in " \t"):
        column = pc.utf8_trim_whitespace(column)  # looking is quicker than copying
    return pd.Series(pd.array(column, dtype=TEXT))


def _cells(page: Any) -> Iterator[list[str]]:
    for row in page.iter_rows(values_only=True):
        whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row)
        yield trimmed(["" if cell is None else str(cell) for cell in whole])


def _sheet(heads: dict[str, list[list[str]]], given: Sequence[Any], sheet: Any) -> str:
    titles = list(heads)
    if sheet is not None:
        chosen = [title for title in titles if title.casefold() == str(sheet).casefold()]
        chosen = chosen or [title for position, title in enumerate(titles) if str(position) == str(sheet)]
    else:
        filled = [title for title in titles if any(heads[title])]
        if not filled:
            raise InputError("The workbook is empty. Check the export that made it.")
        chosen = [title for title in filled if any(is_header(row, given) for row in heads[title][:20])]
        chosen = chosen or [title for title in filled if usual_width(heads[title])[1]] or filled[:1]
    if len(chosen) != 1:
        raise InputError(f"Say which sheet holds the table, with {option('sheet')}: {', '.join(titles)}.")
    return chosen[0]
