"""Checking what users hand to `Network`'s constructors, and turning it into rows."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network import graphs, labels, matrices, sides
from mmsbjax.network.faults import RowError, option, refuse_rows
from mmsbjax.network.notes import Notes
from mmsbjax.network.numeric import parse_numbers
from mmsbjax.network.pairs import Nodes, distinct, key_pairs, pair_keys
from mmsbjax.network.rows import LabelledPairs, Rows
from mmsbjax.network.times import parse_times


class Ingredients(NamedTuple):
    rows: Rows
    directed: bool
    min_weight: float | None
    unobserved: LabelledPairs | None
    origin: Notes
    attributes: Any = None  # as `with_attributes` takes them


def from_frame(
    frame: pd.DataFrame,
    roles: dict[str, Any],
    *,
    directed: bool | None = None,
    two_mode: bool = False,
    min_weight: float | None = None,
    nodes: Any = None,
    unobserved: Any = None,
    time_unit: str | None = None,
    date_format: str | None = None,
) -> Ingredients:
    """`roles` gives the column, if any, of the source, the target, the time and the weight."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, got a {type(frame).__name__}. Wrap it in pd.DataFrame.")
    columns = {role: _column(frame, role, name) for role, name in roles.items() if name is not None}
    for end in "source", "target":
        refuse_rows(columns[end].isna().to_numpy(), f"the {end} is missing. Fill it in, or delete the row.")
    _require_flag(two_mode, "two_mode")
    extra = (
        sides.declared(nodes) if two_mode else [labels.as_index([] if nodes is None else nodes), labels.as_index([])]
    )
    if any(each.hasnans for each in extra):
        raise InputError("nodes= holds a missing label (None or NaN). Drop it.")
    unknown = labels.as_pairs([] if unobserved is None else unobserved)
    sources, targets = ([columns[end], extra[side], unknown[side]] for side, end in enumerate(sides.SIDES))
    if two_mode:
        index, split, sources, targets = sides.encode(sources, targets)
    else:
        index, positions = labels.encode([*sources, *targets])
        split, sources, targets = None, positions[:3], positions[3:]
    declared = np.zeros(len(index), bool)
    declared[sources[1]] = declared[targets[1]] = True
    times, unit = parse_times(columns["time"], time_unit, date_format) if "time" in columns else (None, None)
    weights = parse_numbers(columns["weight"], "weight").astype(float) if "weight" in columns else None
    rows = Rows(index, declared, sources[0], targets[0], times, weights, split)
    origin = Notes(columns=tuple((role, str(column.name)) for role, column in columns.items()), time_unit=unit)
    return _checked(rows, directed, min_weight, origin, (sources[2], targets[2]))


def from_positions(nodes: Any, pairs: Any, directed: bool | None, times: Any, weights: Any) -> Ingredients:
    by_side = sides.by_side(nodes) if isinstance(nodes, pd.MultiIndex) and nodes.names == ["side", "node"] else None
    parts = [labels.as_nodes(part) for part in (by_side.values() if by_side else [nodes])]
    index, pairs, first = sides.join(*parts) if by_side else parts[0], np.asarray(pairs), len(parts[0])
    if pairs.size and (pairs.shape[1:] != (2,) or pairs.min() < 0 or pairs.max() >= len(index)):
        raise InputError(f"Pairs need two columns of positions from 0 to {len(index) - 1}.")
    source, target = np.array(pairs.reshape(-1, 2).T, np.int32, order="C")
    unit = None
    if times is not None:
        times, unit = parse_times(pd.Series(np.asarray(times)))
        if len(times) != len(source):
            raise InputError(f"There are {len(source):,} pairs but {len(times):,} times. Give one time a pair.")
    if by_side and ("target" in nodes.get_level_values(0)[:first] or (source >= first).any() or (target < first).any()):
        raise InputError("With two modes, the sources come first among the nodes, and first in each pair.")
    if weights is not None and len(weights := parse_numbers(pd.Series(weights), "weight").astype(float)) != len(source):
        raise InputError(f"There are {len(source):,} pairs but {len(weights):,} weights. Give one weight a pair.")
    rows = Rows(index, np.ones(len(index), bool), source, target, times, weights, first if by_side else None)
    return _checked(rows, directed, None, Notes(time_unit=unit))


def from_graph(graph: Any, time: str | None, weight: str | None, options: dict[str, Any]) -> Ingredients:
    if weight is None and hasattr(graph, "is_directed"):
        weight = "weight" if any("weight" in data for *_, data in graph.edges(data=True)) else None
    nodes, frame = graphs.graph_table(graph, [name for name in (time, weight) if name is not None])
    if weight is not None:
        frame[weight] = frame[weight].fillna(1)  # networkx's own convention
    asked, two_mode = options.pop("directed", None), options.pop("two_mode", None)
    options["directed"] = graph.is_directed() if asked is None else asked
    attributes, ignored = graphs.node_table([data for _, data in graph.nodes(data=True)])
    index = nodes.rename("node")
    marks = [mark for _, mark in graph.nodes(data="bipartite")]
    if two_mode or (two_mode is None and len(set(marks) - {None}) > 1):  # a projection keeps one side's marks
        if set(marks) == {None}:
            raise InputError('A two-mode graph needs an attribute "bipartite" on each node: 0 or 1, for its side.')
        frame, nodes, index = graphs.oriented(frame, nodes, marks, graph.is_directed() and asked is not False)
        options["two_mode"] = True
    elif options["directed"] and not graph.is_directed():
        frame = pd.concat([frame, frame[frame[0] != frame[1]].rename(columns={0: 1, 1: 0})])
    try:
        made = from_frame(frame, {"source": 0, "target": 1, "time": time, "weight": weight}, nodes=nodes, **options)
    except RowError as error:
        ends = frame[0].iloc[error.row], frame[1].iloc[error.row]
        raise InputError(f"The edge from {ends[0]} to {ends[1]}: {error.problem}") from None
    direction = "declared" if asked is None else "given"
    origin = replace(made.origin, columns=made.origin.columns[2:], direction=direction, ignored_attributes=ignored)
    if attributes.empty:
        return made._replace(origin=origin)
    return made._replace(origin=origin, attributes=attributes.set_axis(index))


def from_matrix(
    matrix: Any, nodes: Any, directed: bool | None, two_mode: bool | None, min_weight: float | None
) -> Ingredients:
    _require_flag(two_mode, "two_mode")
    origin = Notes(direction="declared" if directed is None else "given")
    entries, directed = matrices.matrix_rows(matrix, nodes, directed, two_mode)
    assert entries.weights is not None
    unknown, listed = np.isnan(entries.weights), entries.weights
    rows = replace(entries, weights=None if (listed[~unknown] == 1).all() else listed).take(~unknown)
    try:
        return _checked(rows, directed, min_weight, origin, (entries.source[unknown], entries.target[unknown]))
    except RowError as error:
        ends = rows.nodes[rows.source[error.row]], rows.nodes[rows.target[error.row]]
        raise InputError(f"The entry ({ends[0]}, {ends[1]}): {error.problem}") from None


def _checked(
    rows: Rows,
    directed: bool | None,
    min_weight: float | None,
    origin: Notes,
    unknown: tuple[Nodes, Nodes] | None = None,
) -> Ingredients:
    _require_flag(directed, "directed")
    if directed is None:
        origin = replace(origin, direction="assumed")
    directed = directed is None or rows.split is not None or bool(directed)
    if min_weight is not None and not (isinstance(min_weight, Real) and np.isfinite(min_weight)):
        raise InputError(f"{option('min_weight')} must be a number, not {min_weight!r}.")
    if min_weight is None and rows.weights is not None:
        cure = f"Say what total makes a link, with {option('min_weight')}."
        refuse_rows(rows.weights < 0, f"the weight is negative, which may or may not mean a link. {cure}")
    unobserved = None if unknown is None else _labelled(rows, *unknown, directed)
    return Ingredients(rows, directed, None if min_weight is None else float(min_weight), unobserved, origin)


def _labelled(rows: Rows, source: Nodes, target: Nodes, directed: bool) -> LabelledPairs | None:
    pairs = key_pairs(distinct(pair_keys(source, target, directed)[source != target]))
    if not len(pairs):
        return None
    nobody = np.zeros(len(rows.nodes), bool)
    return LabelledPairs(Rows(rows.nodes, nobody, pairs[:, 0], pairs[:, 1], split=rows.split).trimmed())


def _require_flag(value: Any, name: str) -> None:
    if not isinstance(value, bool | np.bool_ | None):
        raise InputError(f"{name}= must be True or False, not {value!r}.")


def _column(frame: pd.DataFrame, role: str, name: Any) -> pd.Series:
    names = list(frame.columns)
    if names.count(name) == 1:
        return frame.iloc[:, names.index(name)]
    if name not in names and isinstance(name, int) and 0 <= name < len(names):
        return frame.iloc[:, name]
    problem = "are several columns" if name in names else "is no column"
    raise InputError(f'There {problem} "{name}" among {", ".join(map(str, names))}. Choose one with {option(role)}.')
