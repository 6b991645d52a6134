import io

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from mmsbjax.errors import InputError
from mmsbjax.network import Network, attributes
from mmsbjax.readers import read_attributes, read_network

LINKS = "source,target\n007,7\n7,Zoë\nZoë,NA\n"
NETWORK = read_network(io.StringIO(LINKS))
CLEAN = "node,office,score,floor\n007,Boston,1.5,1\n7,Hartford,,2\nZoë,,1200.25,\nNA,Boston,-3,2\n"
TABLE = pd.read_csv(
    io.StringIO(CLEAN), index_col=0, dtype={"node": str, "floor": "Int64"}, keep_default_na=False, na_values=""
)
EXPECTED = NETWORK.with_attributes(TABLE).attributes
NUMBERED = Network.from_positions([1, 2, 3], [(0, 1), (1, 2)])


def read(contents, network=NETWORK, **options):
    return read_attributes(io.BytesIO(contents.encode() if isinstance(contents, str) else contents), network, **options)


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


FORMS = {
    "clean": CLEAN,
    "continental": CLEAN.replace(",", ";").replace("1200.", "1.200,").replace("1.5", "1,5"),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n\r\n")).encode("utf-16-le"),
    "titles": "Staff list\nExported,today\n\n" + CLEAN,
    "titles, no usual name": "Staff list\nExported,today\n" + CLEAN.replace("node", "lawyer"),
    "two header rows": "Who,,Values,Place\n" + CLEAN.replace("node", "lawyer"),
    "missing words": CLEAN.replace(",,2", ",#N/A,2").replace(",,1200.25,", ",NA,1200.25,n/a"),
    "twice the header": CLEAN.replace("Zoë", "node,office,score,floor\nZoë").replace("node", "who"),
    "totals": CLEAN + "Total,,1198.75,5\n",
    "pandas": TABLE.astype({"floor": float}).reset_index().to_csv(),
    "R": TABLE.reset_index().set_axis([1, 2, 3, 4]).to_csv(sep=" ", na_rep="NA", index_label=False),
    "nodes last": TABLE.assign(ID=TABLE.index).to_csv(index=False),
    "parquet": written(TABLE.to_parquet),
    "excel": written(lambda stream: TABLE.to_excel(stream, startrow=2, engine="openpyxl")),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form):
    network = read(FORMS[form])
    assert_frame_equal(network.attributes, EXPECTED)
    assert network.notes.unmatched_rows == 0


def test_one_call_reads_links_and_attributes():
    network = read_network(io.StringIO(LINKS), attributes=io.StringIO(CLEAN + "eve,Boston,1,1\n"))
    assert_frame_equal(network.attributes, EXPECTED)
    assert "1 row of attributes with no node" in network.summary() and "matched by node" in network.describe()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 9\n1 7\n2 8\n", {"column 1": [7, 8, 9]}),
        ("lawyer,zip\n1.0,02134\n2.0,10001\n3.0,10002\n", {"zip": ["02134", "10001", "10002"]}),
        ("lawyer,state\n1,ID\n2,None\n3,ID\n", {"state": ["ID", "None", "ID"]}),
        ('id,pay,on\n1,"$1,200.50",TRUE\n2,$5,FALSE\n3,$7,TRUE\n', {"pay": [1200.5, 5, 7], "on": [True, False, True]}),
        ("id,born\n1,31/01/1990\n2,01/02/1990\n3,02/02/1990\n", {"born": list(pd.date_range("1990-01-31", periods=3))}),
    ],
)
def test_cells(text, expected):
    assert read(text, NUMBERED).attributes.to_dict("list") == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,x\n1,a\n\n2,b\n1,c\n", {}, 'line 5: "1" is listed twice'),
        ("id,x\n1,a\n,b\n", {}, "line 3: the id is missing"),
        ("id,x\n1,a\n2,b,c\n3,d\n", {}, 'line 3: "c" lies beyond'),
        ("id,x\n001,a\n002,b\n", {}, 'no node: its labels look like "001"'),
        ('id,x\n1,5\n2,"1,200"\n', {}, "line 3: .* decimals or thousands"),
        ("id,x\n1,\n2,01/02/2024\n", {}, "line 3: .* day-first or month-first"),
        ("id,x\n1,2024-01-01\n2,2024-02-31\n", {}, r"line 3: .* is not a date. Fix the row.$"),
        ("id,x\n1,5\n2,old\n", {"numbers": ["x"]}, 'line 3: "old" is not a number'),
        ("id,x\n1,5\n", {"categories": ["y"]}, 'no attribute "y"'),
        ("id,node,x\n1,2,a\n2,1,b\n", {}, "id or node"),
        (",lawyer,x\n1,3,a\n2,1,b\n", {}, "row numbers or the column lawyer"),
        ("id,x,x\n1,a,b\n", {}, "Two columns"),
        ("id\n1\n2\n", {}, "only one column"),
        ("id,x\n", {}, "no rows"),
        ("graph [ node [ id 1 ] ]", {}, "This is GML"),
    ],
)
def test_refusals(text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, NUMBERED, **options)


def test_readings_can_be_forced_and_a_stray_word_is_pointed_out():
    text = "id,node,a,b,c\n9,1,1,70,31\n8,2,2,80,unknown\n7,3,2,70,45\n6,4,1,70,46\n5,5,1,70,47\n"
    network = read(text, NUMBERED, node="node", numbers=["a"], categories=["B"])
    assert dict(network.notes.attributes) == {"id": "number", "a": "number", "b": "categories", "c": "categories"}
    assert 'c is read as categories, since line 3 has "unknown"' in network.describe()
    assert '"Boston" and "boston." look alike' in read("id,x\n1,Boston\n2,boston.\n", NUMBERED).describe()


def test_two_modes_take_a_file_a_side_or_a_column_of_sides():
    seen = read_network(io.StringIO("user,film\n1,1\n2,1\n"), two_mode=True)
    files = {"source": io.StringIO("user,name\n1,u1\n2,u2\n3,u3\n"), "target": io.StringIO("film,name\n1,f1\n2,f2\n")}
    network = read_attributes(files, seen)
    assert network.attributes["name"].tolist() == ["u1", "u2", "f1"] and network.notes.unmatched_rows == 2
    assert_frame_equal(read(network.attributes.to_csv(), seen).attributes, network.attributes)
    with pytest.raises(InputError, match=r"line 2: .* a source and of a target"):
        read("id,name\n1,u1\n", seen)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.none() | st.text('ab é,;"|\n', max_size=5).map(lambda text: f"x{text}x"),
            st.none() | st.integers(-(10**9), 10**9),
            st.none() | st.integers(-(10**6), 10**6).map(lambda value: value + 0.25),
        ),
        min_size=4,
        max_size=4,
    ),
    st.permutations(NETWORK.nodes.tolist()),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ".")]),
    st.sampled_from(["", "NA"]),
)
def test_any_table_reads_back(cells, order, marks, missing):
    table = pd.DataFrame(cells, pd.Index(order, name="id"), ["word", "count", "amount"], object).apply(attributes.plain)
    found = read(table.to_csv(sep=marks[0], decimal=marks[1], na_rep=missing)).attributes
    for title in table:
        assert found[title].dropna().to_dict() == table[title].dropna().to_dict()


@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf, nx.write_gml])
@pytest.mark.parametrize("two_mode", [False, True])
def test_graph_files_bring_their_attributes(write, two_mode):
    graph = nx.Graph([("cat", "ann"), ("ann", "bob")])
    graph.add_node("ann", Office="A", age=31, score=0.5, x=1.5, y=2.5, color="red")
    graph.add_node("cat", Office="B", age=45, score=1.5)
    if two_mode:
        nx.set_node_attributes(graph, {"ann": 1, "bob": 0, "cat": 0}, "bipartite")
    network = read_network(io.BytesIO(written(lambda stream: write(graph, stream))))
    assert network.two_mode == two_mode and list(network.attributes) == ["Office", "age", "score"]
    assert_frame_equal(network.attributes, Network.from_networkx(graph).attributes)


def test_pajek_partitions_and_labels_that_are_not_the_ids():
    text = '*Vertices 2\n1 "b" 0.1 0.2\n2 "a"\n*Edges\n1 2\n*Partition club.clu\n*Vertices 2\n2\n1\n'
    assert read_network(io.StringIO(text)).attributes.to_dict() == {"club": {"a": 1, "b": 2}}
    text = 'graph [ node [ id 1 label "Al" tag 1 tag 2 ] node [ id 2 label "Al" ] edge [ source 1 target 2 ] ]'
    assert read_network(io.StringIO(text)).attributes.to_dict() == {"label": {1: "Al", 2: "Al"}}
