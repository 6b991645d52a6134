"""To and from networkx graphs, and from any list of edges among marked nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from mmsbjax.errors import InputError
from mmsbjax.network import labels, sides
from mmsbjax.network.pairs import Nodes, Pairs
from mmsbjax.network.rows import Rows

_DRAWING = {"pos", "position", "viz", "graphics", "color", "colour", "fillcolor", "size", "shape"}
_DRAWING_TOGETHER = {"xy": "xyz", "rgb": "rgba"}  # alone, each of these letters may be a measurement


def graph_table(graph: Any, attributes: list[str]) -> tuple[pd.Index, pd.DataFrame]:
    """A networkx graph's nodes, and its edges with the named attributes."""
    if not hasattr(graph, "is_directed"):
        raise InputError(f"Expected a networkx graph, got a {type(graph).__name__}. For a table, use from_pandas.")
    edges = list(graph.edges(data=True))
    columns = {name: [data.get(name) for _, _, data in edges] for name in attributes}
    for name, values in columns.items():
        if edges and all(value is None for value in values):
            known = sorted({str(key) for _, _, data in edges for key in data})
            raise InputError(f'No edge has an attribute "{name}". The edges have: {", ".join(known) or "none"}.')
    source, target = (labels.as_index(edge[end] for edge in edges) for end in (0, 1))
    return labels.as_nodes(graph.nodes), pd.DataFrame(columns | {0: source, 1: target})


def node_table(records: Sequence[Mapping[Any, Any]]) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """What a graph says of its nodes as subjects, as a table, and the names of what is nested or only drawn."""
    titles = dict.fromkeys(title for record in records for title in record)
    folded = {str(title).casefold() for title in titles}
    drawn = _DRAWING.union(*(letters for needed, letters in _DRAWING_TOGETHER.items() if set(needed) <= folded))
    columns, ignored = {}, []
    for title in titles:
        values = [record.get(title) for record in records]
        if str(title).casefold() in drawn or any(map(pd.api.types.is_list_like, values)):
            ignored.append(str(title))
        elif str(title).casefold() != "bipartite":
            columns[title] = pd.Series(values, dtype=object)
    return pd.DataFrame(columns, pd.RangeIndex(len(records))), tuple(ignored)


def source_side(marks: pd.Series, source: Nodes, target: Nodes, directed: bool) -> Bool[np.ndarray, " nodes"]:
    """Which nodes are sources, given each one's mark of its side and the edges by position.

    Directed edges leave the sources. Otherwise these have the lesser mark, as 0 is to 1.
    """
    side = pd.factorize(marks, sort=True)[0]
    if set(np.unique(side)) != {0, 1}:
        problem = "they do not put every node on one of two sides"
    elif (within := side[source] == side[target]).any():
        ends = marks.index[[source[within][0], target[within][0]]]
        problem = f'the link from "{ends[0]}" to "{ends[1]}" lies within one side'
    elif directed and len(np.unique(side[source])) > 1:
        problem = "links run both ways between the sides. To merge those, give directed=False (--undirected)"
    else:
        return side == (side[source[0]] if directed and len(source) else 0)
    raise InputError(
        f"The nodes are marked as two-mode, but {problem}. To pass over the marks, give two_mode=False (--one-mode)."
    )


def oriented(
    frame: pd.DataFrame, nodes: pd.Index, marks: list[Any], directed: bool
) -> tuple[pd.DataFrame, dict[str, pd.Index], pd.MultiIndex]:
    """A two-mode graph's edges with their sources first, its nodes by side, and each node as (side, label)."""
    source, target = (labels.locate(nodes, frame[end]) for end in (0, 1))
    is_source = source_side(pd.Series(marks, nodes), source, target, directed)
    ends = np.where(is_source[source], [source, target], [target, source])
    if sides.by_side(nodes):  # as `to_graph` writes them
        nodes = pd.Index([label for _, label in nodes], dtype=object, tupleize_cols=False)
    frame = frame.copy()
    frame[0], frame[1] = nodes[ends[0]], nodes[ends[1]]
    tagged = pd.MultiIndex.from_arrays([np.where(is_source, *sides.SIDES), nodes])
    return frame, {"source": nodes[is_source], "target": nodes[~is_source]}, tagged


def to_graph(
    rows: Rows, pairs: Pairs, weights: Any, directed: bool, attributes: pd.DataFrame, memberships: pd.DataFrame | None
) -> Any:
    """A networkx graph with an edge for each pair. Two modes follow networkx's custom: no direction, and marks."""
    import networkx as nx

    nodes = keys = rows.nodes
    graph = nx.DiGraph() if directed and rows.split is None else nx.Graph()
    if rows.split is None:
        graph.add_nodes_from(keys.tolist())
    else:
        nodes = sides.tagged(*rows.side_labels)
        keys = nodes if (labels.locate(*rows.side_labels) >= 0).any() else keys
        graph.add_nodes_from((key, {"bipartite": int(at >= rows.split)}) for at, key in enumerate(keys.tolist()))
    ends = keys[pairs[:, 0]].tolist(), keys[pairs[:, 1]].tolist()
    if weights is not None:
        graph.add_weighted_edges_from(zip(*ends, weights.tolist(), strict=True))
    else:
        graph.add_edges_from(zip(*ends, strict=True))
    for title, column in attributes.items():
        title = f"{title}_attribute" if title == "group" and memberships is not None else title
        known = column.notna().to_numpy()
        nx.set_node_attributes(graph, dict(zip(keys[known].tolist(), _writable(column[known]), strict=True)), title)
    if memberships is not None:
        position = labels.locate(labels.as_nodes(memberships.index), nodes)
        if len(nodes) and (position < 0).all():
            raise InputError("The memberships have none of this network's nodes. Index them by the nodes' labels.")
        shares = memberships.iloc[position[position >= 0]]
        table = shares.rename(columns=lambda name: name if isinstance(name, str) else f"group_{name}")
        records = table.assign(group=shares.idxmax(axis=1)).to_dict("records")
        graph.add_nodes_from(zip(keys[position >= 0].tolist(), records, strict=True))
    return graph


def _writable(column: pd.Series) -> list[Any]:
    """Graph files hold numbers, flags and text, and no dates."""
    values = pd.Series(column.tolist())
    return (values.astype(str) if values.dtype.kind in "mM" else values).tolist()
