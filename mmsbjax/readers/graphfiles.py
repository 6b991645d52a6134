"""Read Matrix Market as a matrix, and GraphML, GEXF, GML and Pajek as a table of edges among listed nodes."""

import html
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError, require_memory
from mmsbjax.network import labels
from mmsbjax.network.core import Network
from mmsbjax.network.graphs import source_side
from mmsbjax.network.labels import TEXT
from mmsbjax.readers.ends import clean
from mmsbjax.readers.files import LineError, parsing
from mmsbjax.readers.layout import Table

type Record = dict[str, Any]
type Edge = tuple[str, str, bool, Record]  # the ids of its ends, whether it is directed, and its attributes
type Graph = tuple[dict[str, Record], list[Edge]]


def read_matrix_market(data: bytes, directed: bool | None, two_mode: bool | None, min_weight: Any) -> Network:
    """Nodes are numbered from 1, as in the file."""
    from scipy.io import mminfo, mmread

    data = re.sub(rb"\A\s*%+\s*MatrixMarket", b"%%MatrixMarket", data, count=1, flags=re.I)
    cure = "The first line after the comments must give its size: rows, columns and entries."
    with parsing("Matrix Market", cure):
        height, width, entries, _, _, symmetry = mminfo(io.BytesIO(data))
        require_memory(100 * (height + width + entries), f"A matrix of {height:,} by {width:,}", cure)
        matrix = mmread(io.BytesIO(data), spmatrix=False)
    rows, columns = range(1, height + 1), range(1, width + 1)
    nodes = {"source": rows, "target": columns} if two_mode or height != width else rows
    declared = symmetry != "symmetric" if directed is None else directed
    two_mode = height != width if two_mode is None else two_mode
    network = Network.from_adjacency(matrix, nodes, directed=declared, two_mode=two_mode, min_weight=min_weight)
    return network.annotated(direction="declared" if directed is None else "given")


def read_graph(format: str, data: bytes, directed: bool | None, two_mode: bool | None) -> Table:
    """The edges, with their ends as positions in the table's `nodes`."""
    with parsing(format):
        listed, edges = FORMATS[format](data.decode())
    ids = pd.Index(list(dict.fromkeys([*listed, *(end for edge in edges for end in edge[:2])])), dtype=TEXT)
    nodes = pd.DataFrame([{key.lower(): cell for key, cell in listed.get(id, {}).items()} for id in ids], ids)
    source, target = (labels.locate(ids, [edge[end] for edge in edges]) for end in (0, 1))
    arrows = np.array([edge[2] for edge in edges], bool)
    is_source, mark = _sources(nodes, source, target, bool(arrows.any()) and directed is not False, two_mode)
    if is_source is not None:
        source, target = np.where(is_source[source], [source, target], [target, source])
    attributes = pd.DataFrame([edge[3] for edge in edges]).drop(columns="id", errors="ignore").fillna("").astype(TEXT)
    columns = [*map(pd.Series, (source, target, arrows)), *(column for _, column in attributes.items())]
    names = ["source", "target", "directed", *attributes]
    table = Table(
        columns, np.arange(len(edges)) + 1, names, len(names), format, "edge", pd.Index(clean(ids)), is_source
    )
    spent = {mark, {"GML": "id", "GEXF": "time"}.get(format)}  # what is not an attribute, though it is stored as one
    if format in ("GML", "Pajek") or ids.str.fullmatch(r"n?\d+(?:\.0|::n\d+)*").all():  # ids that a program made up
        for key in nodes.columns.intersection(["label", "name"]).sort_values():
            named = pd.Index(clean(nodes[key].mask(nodes[key].fillna("") == "", ids.to_series())))
            if pd.DataFrame({"label": named, "side": is_source}).duplicated().any():
                table.remarks.append(f"the nodes' {key}s are not all distinct, so they were passed over")
            elif not named.equals(ids):
                table.nodes = named
                break
    assert table.nodes is not None
    for key in nodes.columns.intersection(["label", "name"]):
        known = nodes[key].fillna("").to_numpy() != ""
        spent |= {key} if (clean(nodes[key][known]).to_numpy() == table.nodes[known]).all() else set()
    table.node_records = [
        {key: cell for key, cell in listed.get(id, {}).items() if key.lower() not in spent} for id in ids
    ]
    return table


def _sources(
    nodes: pd.DataFrame, source: Any, target: Any, directed: bool, two_mode: bool | None
) -> tuple[Any, str | None]:
    """Which nodes are sources, with two modes, and what marks them: networkx's `bipartite`, igraph's `type`."""
    if two_mode is False:
        return None, None
    for key in nodes.columns.intersection(["bipartite", "type"]).sort_values():
        marks = nodes[key].astype(TEXT).str.lower()
        crossing = (marks.to_numpy()[source] != marks.to_numpy()[target]).all()
        declared = key == "bipartite" or (crossing and set(marks) in ({"0", "1"}, {"false", "true"}))
        if marks.nunique() > 1 and (declared or two_mode):
            return source_side(marks, source, target, directed), key
    if two_mode and np.isin(source, target).any():
        raise InputError('The nodes have no attribute "bipartite" to tell their sides, and some are at both ends.')
    return ~np.isin(np.arange(len(nodes)), target) if two_mode else None, None


def _graphml(text: str) -> Graph:
    root = fromstring(text.lstrip())
    if len(root.findall("{*}graph")) != 1 or root.find(".//{*}hyperedge") is not None:
        raise InputError("This GraphML file holds several graphs, none, or hyperedges. Save one plain graph.")
    keys = root.findall("{*}key")
    titles = {
        key.get("id"): "label" if key.get("yfiles.type") == "nodegraphics" else key.get("attr.name") for key in keys
    }
    defaults = [(key.get("for", "all"), key.get("id"), cell) for key in keys for cell in key.findall("{*}default")]

    def record(element: Element, kind: str) -> Record:
        cells = {key: cell for scope, key, cell in defaults if scope in (kind, "all")}
        cells |= {cell.get("key"): cell for cell in element.findall("{*}data")}
        return {titles.get(key) or str(key): _text(cell) for key, cell in cells.items()}

    edges = []
    for graph in root.findall(".//{*}graph"):  # a node may hold a graph of its own
        usual = str(graph.get("edgedefault") == "directed").lower()
        for edge in graph.findall("{*}edge"):
            edges.append((*_ends(edge), edge.get("directed", usual) in ("true", "1"), record(edge, "edge")))
    return {node.attrib["id"]: record(node, "node") for node in root.findall(".//{*}node")}, edges


def _text(cell: Element) -> str:
    text = "".join(cell.itertext()).strip()
    return str(float.fromhex(text)) if re.fullmatch(r"-?0x[\da-f.]+p[+-]\d+", text) else text  # older graph-tool


def _gexf(text: str) -> Graph:
    [graph] = fromstring(text.lstrip()).findall("{*}graph")
    kinds = {kind: graph.findall(f"{{*}}attributes[@class='{kind}']/{{*}}attribute") for kind in ("node", "edge")}
    titles = {kind: {key.get("id"): key.get("title") for key in keys} for kind, keys in kinds.items()}

    def records(element: Element, kind: str) -> Iterator[Record]:
        """One for each spell in which it is present, or for each weight that it has in time."""
        fixed: Record = {str(key.get("title")): cell.text for key in kinds[kind] for cell in key.findall("{*}default")}
        fixed |= {key: element.get(key) for key in ("label", "weight") if key in element.attrib} | _time(element)
        weights = []
        for cell in element.findall("{*}attvalues/{*}attvalue"):
            key = cell.get("for", cell.get("id", ""))
            title = titles[kind].get(key) or key
            fixed["weight" if title.lower() == "weight" else title] = cell.get("value")
            weights += [_time(cell) | {"weight": cell.get("value")}] * (title.lower() == "weight" and bool(_time(cell)))
        spells = [_time(spell) for spell in element.findall("{*}spells/*") + element.findall("{*}slices/*")]
        return (fixed | each for each in weights or spells or [{}])

    usual = graph.get("defaultedgetype")
    return {node.attrib["id"]: next(records(node, "node")) for node in graph.findall(".//{*}node")}, [
        (*_ends(edge), edge.get("type", usual) == "directed", record)
        for edge in graph.findall(".//{*}edge")
        for record in records(edge, "edge")
    ]


def _ends(edge: Element) -> tuple[str, str]:
    return edge.attrib["source"], edge.attrib["target"]


def _time(element: Element) -> Record:
    keys = [key for key in ("timestamp", "start", "startopen", "timestamps", "intervals") if key in element.attrib]
    return {"time": element.get(keys[0])} if keys else {}


def _gml(text: str) -> Graph:
    """GML is keys, each with a value or a list in brackets. Its writers disagree on how to spell both."""
    lists: list[list[tuple[str, Any]]] = [[]]
    for key, value, end in re.findall(r'#.*|([^\s\[\]"]++)\s*("[^"]*"|\[|[^\s\[\]]+)|(\])', text):
        if key:
            lists[-1].append((key, [] if value == "[" else html.unescape(value.strip('"'))))
        lists = lists[:-1] if end else [*lists, lists[-1][-1][1]] if value == "[" else lists
    graphs = [value for key, value in lists[0] if key == "graph"]
    if len(lists) != 1 or len(graphs) != 1:
        raise InputError("This GML file is cut short, or holds several graphs. Save one graph again.")
    nodes = [_gml_node(value) for key, value in graphs[0] if key == "node"]
    edges = [{name: cell for name, cell in value if isinstance(cell, str)} for key, value in graphs[0] if key == "edge"]
    directed = dict(graphs[0]).get("directed") == "1"
    return {node["id"]: node for node in nodes}, [(at.pop("source"), at.pop("target"), directed, at) for at in edges]


def _gml_node(cells: list[tuple[str, Any]]) -> Record:
    """A key that is repeated holds a list."""
    counts = Counter(name for name, _ in cells)
    return {name: cell for name, cell in cells if isinstance(cell, str) and (counts[name] == 1 or name == "id")}


def _pajek(text: str) -> Graph:
    columns = re.findall(r"(?im)^\s*\*(partition|vector)(.*)\n\s*\*vertices.*\n([^*]*)", text)
    text = re.split(r"(?im)^\s*\*(?:partition|vector|permutation|cluster)", text)[0]
    sizes = re.findall(r"(?im)^\s*\*vertices\s+(\d+)[ \t]*(\d*)", text)
    if len(sizes) != 1:
        raise InputError("This Pajek project holds several networks. Save the one that you want as a .net file.")
    size, sources = int(sizes[0][0]), int(sizes[0][1] or 0)
    require_memory(1_000 * size, f"A graph of {size:,} nodes", "Check the *Vertices line.")
    nodes: dict[str, Record] = {str(at + 1): {"bipartite": int(at >= sources)} for at in range(size)}
    for kind, title, body in columns:
        if len(values := re.sub("%.*", "", body).split()) == size:
            for record, value in zip(nodes.values(), values, strict=True):
                record[re.sub(r"\.(?:clu|vec)$", "", title.strip(' "')) or kind.lower()] = value
    edges, section, places = [], "*network", count()
    for number, line in enumerate(text.split("\n"), 1):
        cells = re.sub(r"^\s*(?:\d+:|[%#].*)", "", line).split()  # "2:" names one of several relations
        links = []
        if cells and cells[0].startswith("*"):
            section, places = cells[0].lower(), count()
        elif section == "*vertices" and (vertex := re.match(r'\s*(\d+)\s+(?:"(.*?)"|(\S+))', line)):
            nodes[vertex[1]]["label"] = vertex[2] or vertex[3]
        elif section == "*matrix":  # with two modes, its columns are the vertices after the sources
            for cell in cells:
                row, column = divmod(next(places), size - sources)
                links += [[str(row + 1), str(sources + column + 1), cell]] * bool(float(cell))
        elif cells and section in ("*arcs", "*edges", "*arcslist", "*edgeslist"):
            links = [[cells[0], end] for end in cells[1:]] if section.endswith("list") else [cells[:3]]
        elif cells and section not in ("*network", "*vertices"):
            raise LineError(number, f"this is in a section, {section}, that is not Pajek's. Use *Arcs or *Edges.")
        for link in links:
            if len(link) < 2 or link[0] not in nodes or link[1] not in nodes:
                raise LineError(number, f"a link needs two vertex numbers from 1 to {size}. Fix the line.")
            weight = {"weight": link[2]} if re.match(r"[-+.\d]", "".join(link[2:])) else {}
            edges.append((link[0], link[1], not section.startswith("*edges"), weight))
    return nodes, edges


FORMATS = {"GML": _gml, "GraphML": _graphml, "GEXF": _gexf, "Pajek": _pajek}
