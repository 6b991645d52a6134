"""Turn a table of links into a network."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network.core import Network
from mmsbjax.network.faults import RowError, option, refuse_cells
from mmsbjax.network.graphs import node_table
from mmsbjax.network.labels import TEXT
from mmsbjax.network.numeric import parse_numbers
from mmsbjax.network.sides import SIDES
from mmsbjax.network.times import is_numeric, parse_times
from mmsbjax.readers import columns, doubts, ends, names
from mmsbjax.readers.cells import stored
from mmsbjax.readers.layout import Table

_INTERVAL = r"^<?[\[(]([^,;]+),[^,;]+[\])]>?$"  # as Gephi writes one


def to_network(table: Table, given: Mapping[str, Any], options: Mapping[str, Any], check: Any = None) -> Network:
    """`given` are the columns that the user named, and `options` the rest of `read_network`'s.

    `check` is the caller's own test of the network, whose RowError thus gets its line.
    """
    roles, graph = columns.choose(table, given), table.nodes is not None
    kinds = [column for column in names.called("type", table.names or []) if column not in roles.values()]
    declared, mutual, used = _direction(table, kinds)
    asked = options["directed"]
    directed = asked if asked is not None else declared is not False
    with table.by_line():
        links, spelled, two_mode = _links(table, roles, given, options)
        measures, unit = _measures(table, roles, options)
    if directed and not two_mode and mutual.any() and (graph or declared):
        reverse = links[mutual[links.index]].rename(columns={"source": "target", "target": "source"})
        links = pd.concat([links, reverse])
        table.remarks.append(f"{len(reverse):,} undirected rows became a link each way")
    network = _assemble(table, links, measures, directed=directed, two_mode=two_mode, min_weight=options["min_weight"])
    network = _with_attributes(network, table)
    network = network if spelled is None else network.relabelled(spelled)

    ignored = [column for column in range(len(table.columns)) if column not in (*roles.values(), *used)]
    if given["weight"] is None and "weight" not in roles and not graph and len(table.lines):
        numeric = [column for column in ignored if is_numeric(table.columns[column])]
        if numeric and options["min_weight"] is not None:
            raise InputError(
                f"{option('min_weight')} could apply to {columns.title(table, numeric[0])} or to the number of rows. "
                f"Name the column with {option('weight')}, or give {option('weight', 'none')} to count rows."
            )
        if (column := doubts.link_column(table, ignored, network)) is not None:
            table.remarks = [f"nearly every pair has a row, so {columns.title(table, column)} says which are links"]
            return to_network(table, {**given, "weight": column}, options, check)
    shown = ("time", "weight") if graph else (*SIDES, "time", "clock", "weight")
    network = network.annotated(
        columns=tuple((role, columns.title(table, roles[role])) for role in shown if role in roles),
        ignored_columns=tuple(columns.title(table, column) for column in ignored),
        direction="given" if asked is not None else "assumed" if declared is None else "declared",
        time_unit=unit,
    )
    if check:
        with replace(table, lines=table.lines[links.index]).by_line():
            check(network)
    return network


def _links(
    table: Table, roles: Mapping[str, int], given: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[pd.DataFrame, pd.Index | None, bool]:
    """What `ends.read` gives, if nothing casts doubt on it, and whether there are two modes."""
    two_mode, konect = options["two_mode"], columns.konect_kind(table)
    if two_mode is None and (table.nodes is not None or konect):
        two_mode = table.is_source is not None or konect == "bip"
    named = konect or any(given[end] is not None or names.called(end, table.names or []) for end in SIDES)
    if not named:
        doubts.require_links(table, roles, two_mode)
    links, spelled = ends.read(table, roles, options["split"])
    if two_mode is None and len(links):
        titles = [columns.title(table, roles[end]) for end in SIDES]
        doubts.require_one_kind(titles, links, spelled, vague=bool(table.names) and not named)
    return links, spelled, two_mode or False


def _assemble(table: Table, links: pd.DataFrame, measures: dict[str, np.ndarray], **options: Any) -> Network:
    """`links` is indexed by row, and each takes its row's `measures`, which are already parsed."""
    rows = slice(None) if links.index.equals(pd.RangeIndex(len(table.lines))) else links.index
    links = links.assign(**{role: values[rows] for role, values in measures.items()})
    options |= {role: role for role in measures}
    if table.is_source is not None:
        options["nodes"] = {"source": np.flatnonzero(table.is_source), "target": np.flatnonzero(~table.is_source)}
    elif table.nodes is not None:
        options["nodes"] = range(len(table.nodes))
    with replace(table, lines=table.lines[rows]).by_line():
        return Network.from_pandas(links, time_unit="ordinal", **options)


def _with_attributes(network: Network, table: Table) -> Network:
    """What a graph file says of the nodes, which are still labelled by their positions in it."""
    frame, ignored = node_table(table.node_records)
    frame = pd.DataFrame({title: stored(column) for title, column in frame.items()}).dropna(axis=1, how="all")
    if not frame.empty:
        index = frame.index.rename("node")
        if table.is_source is not None:
            index = pd.MultiIndex.from_arrays([np.where(table.is_source, *SIDES), index])
        network = network.with_attributes(frame.set_axis(index))
    return network.annotated(ignored_attributes=ignored)


def _measures(table: Table, roles: Mapping[str, int], options: Mapping[str, Any]) -> tuple[dict[str, Any], str | None]:
    """Each row's weight and time, and how the times were read."""
    measures, unit, decimal = {}, options["time_unit"], options["decimal"]
    if "weight" in roles:
        cells = table.columns[roles["weight"]]
        cells = cells if table.nodes is None else cells.replace("", "1")  # an edge of a graph need not have one
        measures["weight"] = parse_numbers(cells, "weight", decimal, wary=table.separator == ";")
    if "time" not in roles:
        return measures, None
    column = table.columns[roles["time"]]
    if table.sample(roles["time"]).str.match(_INTERVAL).all() and column.dtype == TEXT:
        column = column.str.replace(_INTERVAL, r"\1", regex=True)
    if "clock" in roles:
        column = column.astype(TEXT) + " " + table.columns[roles["clock"]].astype(TEXT)
    elif not options["date_format"] and column.dtype.kind not in "mM" and is_numeric(column):
        column = pd.Series(parse_numbers(column, "time", decimal, wary=table.separator == ";"), copy=False)
        if unit is None and len(column) and 25_569 < column.min() <= column.max() < 73_051:
            if "date" in names.key(columns.title(table, roles["time"])):
                unit = "excel"
            elif column.between(32_874, 51_136).all():  # 1990 to 2039
                cure = f"Say which, with {option('time_unit', 'excel')} or ordinal."
                raise RowError(0, f"the time {column[0]:g} could be a spreadsheet's day or a plain number. {cure}")
    measures["time"], unit = parse_times(column, unit, options["date_format"])
    return measures, unit


def _direction(table: Table, kinds: list[int]) -> tuple[bool | None, np.ndarray, list[int]]:
    """Whether the file says that it is directed, its undirected rows, and the column that tells."""
    for column in kinds:
        flag = names.key(columns.title(table, column)) == "directed"
        words = {"true": True, "1": True, "false": False, "0": False} if flag else {}
        words |= {"directed": True, "undirected": False, "mutual": False}
        cells = table.columns[column].astype(TEXT).str.lower().str.strip(" .")
        directed, undirected = (
            cells.isin([word for word in words if words[word] is value]).to_numpy() for value in (True, False)
        )
        if (directed | undirected).sum() > len(cells) / 2:
            with table.by_line():
                odd = ~(directed | undirected) & (cells != "").to_numpy()
                refuse_cells(odd, table.columns[column], "is not a direction. Write Directed or Undirected.")
            return bool(directed.any()), undirected, [column]
    if kind := columns.konect_kind(table):
        return kind == "asym", np.zeros(0, bool), []
    said = re.search(r"^[#%]\s*(un)?directed\b", "\n".join(table.preamble), re.I | re.M)
    return (said[1] is None if said else None), np.zeros(0, bool), []
