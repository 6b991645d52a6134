"""`read_network` and `read_attributes`: a network, and what is known of its nodes, from files in the usual forms."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mmsbjax.errors import InputError
from mmsbjax.network import matching
from mmsbjax.network.core import Network
from mmsbjax.network.faults import option
from mmsbjax.network.sides import SIDES
from mmsbjax.readers import edgelists, files, graphfiles, grids, layout, matrices, nodefiles
from mmsbjax.readers.layout import Table
from mmsbjax.readers.remarks import likely_slips


def read_network(
    path: Any,
    *,
    source: str | int | None = None,
    target: str | int | None = None,
    time: str | int | None = None,
    weight: str | int | None = None,
    min_weight: float | None = None,
    directed: bool | None = None,
    two_mode: bool | None = None,
    split: str | None = None,
    time_unit: str | None = None,
    date_format: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    attributes: Any = None,
    _check: Callable[[Network], None] | None = None,
) -> Network:
    """Read an edge list (text, Parquet or Excel), a matrix, or a GML, GraphML, GEXF or Pajek file.

    What is left as None is inferred where that is safe; `network.describe()` says how.

    Args:
        path: A path or an open file. It may be compressed with gzip, bzip2, xz, zstd or zip.
        source: The senders' column, by name or by position from 0.
        target: The receivers' column.
        time: The column or edge attribute of times, or "none" to read no times.
        weight: The column or edge attribute of weights, or "none" to read no weights.
        min_weight: The least total weight, or with no weights the fewest rows, that makes a link.
        directed: Overrides what the file declares. A file that declares nothing is directed.
        two_mode: Whether sources and targets are different things, each with labels of their own: user 7 is not film 7.
        split: What separates several nodes in one cell, or "none" to take every cell for one label.
        time_unit: What numeric times count: "s", "ms", "us", "ns", "minute", "hour", "day" or "week" since 1970,
            "excel" for a spreadsheet's day numbers, or "ordinal" for plain numbers.
        date_format: "day-first", "month-first", or a `strptime` pattern.
        header: Whether the table's first row names its columns.
        separator: One character, "tab" or "space".
        decimal: The decimal mark, "." or ",".
        encoding: For text that is not Unicode or Windows-1252.
        sheet: A workbook's sheet, by name or by position from 0.
        attributes: A file with a row for each node, for `read_attributes`. With two modes, it may be one for each side:
            `{"source": "users.csv", "target": "films.csv"}`.
    """
    given = {"source": source, "target": target, "time": time, "weight": weight}
    options: dict[str, Any] = {"min_weight": min_weight, "directed": directed, "two_mode": two_mode}
    with files.naming(path) as name:
        format, contents, remarks = files.load(path, encoding)
        if format == "Matrix Market":
            _refuse_columns(format, given)
            network = graphfiles.read_matrix_market(contents, **options).annotated(format=format)
        else:
            if format in graphfiles.FORMATS:
                _refuse_columns(format, {"source": source, "target": target})
                table = graphfiles.read_graph(format, contents, directed, two_mode)
                given |= {"source": 0, "target": 1}
            else:
                table = read_table(format, contents, list(given.values()), header, separator, sheet)
            del contents
            unnamed = all(map(_is_unset, given.values()))
            if unnamed and (matrix := matrices.find(table, header, decimal, two_mode)) is not None:
                matrix = matrix if weight is None else np.sign(matrix).abs()
                network, table.format = Network.from_adjacency(matrix, **options), "matrix"
            else:
                layout.settle(table, header)
                options |= {"time_unit": time_unit, "date_format": date_format, "decimal": decimal, "split": split}
                network = edgelists.to_network(table, given, options, _check)
            facts = {"format": table.format, "blank_rows": table.blank_rows, "comment_rows": table.comment_rows}
            network, remarks = network.annotated(**facts), remarks + table.remarks
        if not network.timed and (time_unit or date_format):
            raise InputError(f"A unit or format of time is given, but no times were found. Give {option('time')}.")
    network = network.annotated(file=name, remarks=(*remarks, *likely_slips(network)))
    return network if attributes is None else read_attributes(attributes, network)


def read_attributes(
    path: Any,
    network: Network,
    *,
    node: str | int | None = None,
    categories: Sequence[str] = (),
    numbers: Sequence[str] = (),
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Network:
    """The network with the attributes in a table (text, Parquet or Excel) that has a row for each node.

    Args:
        path: A path or an open file. With two modes, it may be a mapping from "source" or "target" to one.
        network: The network whose nodes the rows describe.
        node: The column of nodes, by name or by position from 0.
        categories: Columns to read as categories, whatever they hold.
        numbers: Columns to read as numbers, though they look like codes.
        header: As in `read_network`, and likewise the options after it.
        separator: One character, "tab" or "space".
        decimal: The decimal mark, "." or ",".
        date_format: "day-first", "month-first", or a `strptime` pattern.
        encoding: For text that is not Unicode or Windows-1252.
        sheet: A workbook's sheet, by name or by position from 0.
    """
    if isinstance(path, Mapping) and not (network.two_mode and set(path) <= set(SIDES)):
        raise InputError('Give one file of attributes or, for a two-mode network, {"source": file, "target": file}.')
    modes = dict(zip(SIDES, (network.source_nodes, network.target_nodes), strict=True))
    remarks, counts, read = list(network.notes.remarks), {"unmatched_rows": 0, "unlisted_nodes": 0}, []
    for side, file in path.items() if isinstance(path, Mapping) else [(None, path)]:
        sides = [side] if side else SIDES[: 1 + network.two_mode]
        is_node = partial(matching.among, tuple(modes[each] for each in sides))
        with files.naming(file) as name:
            format, contents, said = files.load(file, encoding)
            if format not in ("text", "Excel", "Parquet"):
                raise InputError(f"This is {format}. Give a table with a row for each node, as text, Parquet or .xlsx.")
            given = [partial(nodefiles.opens_table, is_node=is_node) if node is None else node]
            table = read_table(
                format, contents, given, header, separator, sheet, lambda cells, test=is_node: test(cells).any()
            )
            frame = nodefiles.to_frame(table, is_node, node, header, decimal, date_format)
            with table.by_line():
                frame = nodefiles.forced(frame, categories, numbers)
                network = network.with_attributes({side: frame} if side else frame)
        remarks += [f"{name}: {remark}" for remark in said + table.remarks]
        counts = {fact: count + getattr(network.notes, fact) for fact, count in counts.items()}
        read.append(frame)
    nodefiles.require_columns([*categories, *numbers], [title for frame in read for title in frame])
    node_column = " and ".join(dict.fromkeys(frame.index.name for frame in read))
    return network.annotated(remarks=tuple(remarks), node_column=node_column, **counts)


def read_table(
    format: str,
    contents: Any,
    given: Sequence[Any],
    header: bool | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    known: Any = None,
) -> Table:
    """The table in a loaded file. `known` tells whether some labels are nodes, which settles a doubtful header."""
    if format == "text":
        return grids.read_text(contents, given, header, separator, known)
    if format == "Excel":
        return grids.read_excel(contents, given, header, sheet, known)
    if format == "Parquet":
        return grids.read_parquet(contents)
    raise InputError(f"This is {format}, which cannot be read as a table of links. Give {files.FORMS}.")


def _is_unset(column: Any) -> bool:
    return column is None or column is False or column == "none"


def _refuse_columns(format: str, given: dict[str, Any]) -> None:
    for role, column in given.items():
        if not _is_unset(column):
            raise InputError(f"A {format} file has no {role} column to choose. Leave out {option(role)}.")
