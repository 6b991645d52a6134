"""Files that are not plain edge lists give the right network or a refusal that names the cause, never a wrong one."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd
from itertools import combinations, permutations
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmsbjax.errors import InputError
from mmsbjax.readers import files, read_network

AWKWARD = Path(__file__).parent / "awkward"
EXPECTED = json.loads((AWKWARD / "expected.json").read_text())
SEEDS = range(3)


def read(contents, **options):
    return read_network(io.BytesIO(contents.encode() if isinstance(contents, str) else contents), **options)


def rows(contents, **options):
    return read(contents, **options).links.to_numpy().tolist()


def pairs(network):
    return set(zip(network.links.source, network.links.target, strict=True))


def dense(network):
    matrix = np.zeros((len(network.source_nodes), len(network.target_nodes)))
    source, target = network.pairs.T
    target = target - network.two_mode * len(network.source_nodes)
    matrix[source, target] = network.links.get("weight", 1)
    return matrix if network.directed else matrix + matrix.T


def excel(frame, **options):
    frame.to_excel(stream := io.BytesIO(), **options)
    return stream.getvalue()


@pytest.mark.parametrize("name", EXPECTED)
def test_the_awkward_files(name):
    expected = EXPECTED[name]
    try:
        network = read((AWKWARD / name).read_bytes())
    except InputError as error:
        assert expected["asks"] in str(error)
        return
    links = network.links
    assert (len(network.nodes), len(network.pairs)) == (expected["nodes"], expected["links"])
    assert (network.directed, network.timed) == (expected.get("directed", network.directed), expected["timed"])
    assert "has" not in expected or expected["has"] in {*links.source, *links.target}
    assert "weight" not in expected or links.weight.sum() == pytest.approx(expected["weight"])
    assert "first" not in expected or network.span[0] == pd.Timestamp(expected["first"])


def unnamed_in_r(frame):
    return frame.set_axis(range(1, len(frame) + 1)).set_axis([f"V{at + 1}" for at in range(frame.shape[1])], axis=1)


MATRIX_WRITERS = {
    "pandas": lambda frame: frame.to_csv(),
    "a word in the corner": lambda frame: frame.to_csv(index_label="who"),
    "no row labels": lambda frame: frame.to_csv(index=False),
    "no column labels": lambda frame: frame.to_csv(header=False),
    "no labels": lambda frame: frame.to_csv(header=False, index=False, sep=" "),
    "numbered": lambda frame: pd.DataFrame(frame.to_numpy()).to_csv(),
    "numbered columns": lambda frame: pd.DataFrame(frame.to_numpy()).to_csv(index=False),
    "ids": lambda frame: frame.rename(index=lambda name: int(name[2:]), columns=lambda name: int(name[2:])).to_csv(),
    "write.table": lambda frame: frame.to_csv(sep=" ", quoting=2, index_label=False),
    "write.csv, unnamed": lambda frame: unnamed_in_r(frame).to_csv(quoting=2),
    "write.table, unnamed": lambda frame: unnamed_in_r(frame).to_csv(sep=" ", index_label=False),
    "make.names": lambda frame: frame.rename(columns=lambda name: name.replace(" ", ".")).to_csv(),
    "write.csv2": lambda frame: frame.astype(float).to_csv(sep=";", decimal=","),
    "savetxt": lambda frame: frame.astype(float).to_csv(header=False, index=False, sep=" ", float_format="%.18e"),
    "blank zeros": lambda frame: frame.mask(frame == 0).to_csv(),
    "NA zeros": lambda frame: frame.mask(frame == 0).to_csv(na_rep="NA"),
    "margins": lambda frame: pd.concat(
        [wide := frame.assign(All=frame.sum(axis=1)), wide.sum().to_frame("All").T]
    ).to_csv(),
    "title": lambda frame: "Who asks whom\n\n" + frame.to_csv(),
    "excel": excel,
    "excel, set in": lambda frame: excel(frame, startrow=2, startcol=1),
    "parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("writer", MATRIX_WRITERS)
@pytest.mark.parametrize("shape", ["directed", "symmetric", "two-mode"])
def test_a_matrix_reads_back_however_it_is_written(writer, shape):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        height = random.integers(6, 30)
        width = height + random.choice([-2, 3, 20]) * (shape == "two-mode")
        values = (random.random((height, width)) < 0.3) * random.integers(1, [2, 9][seed % 2], (height, width))
        names = [f"p {100 + 3 * at}" for at in range(height)], [f"e {500 + 3 * at}" for at in range(width)]
        if shape != "two-mode":
            values = np.maximum(values, values.T * (shape == "symmetric")) * ~np.eye(height, dtype=bool)
            names = names[0], names[0]
        network = read(MATRIX_WRITERS[writer](pd.DataFrame(values, *names)))
        assert (network.two_mode, network.directed) == (shape == "two-mode", shape != "symmetric"), seed
        assert np.array_equal(dense(network), values) and not len(network.unobserved), seed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",a,b,c\nc,TRUE,FALSE,FALSE\na,FALSE,TRUE,FALSE\nb,FALSE,FALSE,FALSE\n", {("c", "a"), ("a", "b")}),
        (";a;b;c\na;-;x;\nb;;-;X\nc;;;-\n", {("a", "b"), ("b", "c")}),
        (",a,b,c\na,,,\nb,1,,\nc,0,1,\n", {("a", "b"), ("b", "c")}),
        ("from,a,to\na,0,1\nto,0,0\n", {("a", "to")}),
        (
            "Count,Column Labels\nRow Labels,a,b,Grand Total\na,,2,2\nb,1,,1\nGrand Total,1,2,3\n",
            {("a", "b"), ("b", "a")},
        ),
        (",X7,X8,X9\n7,0,1,0\n8,0,0,1\n9,0,0,0\n", {(7, 8), (8, 9)}),
        ("from,bob,cat,dan\nann,1,0,0\nbob,0,1,0\ncat,0,0,1\n", {("ann", "bob"), ("bob", "cat"), ("cat", "dan")}),
        ("1 0 1\n0 1 0\n1 0 1\n", {(0, 2)}),
        ("0 2 5 7 9\n2 0 3 5 7\n5 3 0 2 4\n7 5 2 0 2\n9 7 4 2 0\n", set(combinations(range(5), 2))),
        (",0.7,0.2\n0.7,,0.4\n0.2,0.4,\n", {(0, 1), (0, 2), (1, 2)}),
        ("0,11,12,15\n11,0,1,0\n12,0,0,1\n15,0,0,0\n", {(11, 12), (12, 15)}),
        (",1.1,1.2,2.1\n1.1,0,1,0\n1.2,0,0,1\n2.1,0,0,0\n", {("1.1", "1.2"), ("1.2", "2.1")}),
        ("from,1,2,3,All\n1,0,1,0,1\n2,0,0,1,1\n3,0,0,0,0\nAll,0,1,1,2\n", {(1, 2), (2, 3)}),
    ],
)
def test_matrices_of_one_kind_of_node(text, expected):
    network = read(text)
    assert pairs(network) == expected and not network.two_mode and not len(network.unobserved)


def test_a_matrix_can_be_read_without_its_weights():
    assert rows(",a,b,c\na,0,5,NA\nb,0,0,2\nc,0,0,0\n", weight="none") == [["a", "b"], ["b", "c"]]


LIST_WRITERS = {
    "bare": lambda frame: frame.iloc[:, :2].to_csv(header=False, index=False, sep=" "),
    "weights": lambda frame: frame.iloc[:, :3].to_csv(header=False, index=False),
    "zeros": lambda frame: frame.iloc[:, :3].assign(a=0, b=0).to_csv(header=False, index=False, sep="\t"),
    "times": lambda frame: frame.to_csv(header=False, index=False),
    "time first": lambda frame: frame.iloc[:, [3, 0, 1]].to_csv(header=False, index=False),
    "numbered columns": lambda frame: frame.iloc[:, :2].set_axis([0, 1], axis=1).to_csv(),
    "write.table": lambda frame: unnamed_in_r(frame.iloc[:, :2]).to_csv(sep=" ", index_label=False),
    "write.csv": lambda frame: unnamed_in_r(frame.iloc[:, :2]).to_csv(quoting=2),
    "twins": lambda frame: frame.set_axis(["node1", "node2", "size", "when"], axis=1).to_csv(),
    "counts first": lambda frame: f"{frame.iloc[:, :2].stack().nunique()} {len(frame)}\n" + LIST_WRITERS["bare"](frame),
}


@pytest.mark.parametrize("writer", LIST_WRITERS)
@pytest.mark.parametrize("spell", [int, "u{}".format, lambda node: 2_025_550_100 + node], ids=["int", "text", "phone"])
def test_a_list_of_links_is_not_taken_for_anything_else(writer, spell):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        graph = nx.gnm_random_graph(size := int(random.integers(12, 40)), 3 * size, seed, directed=True)
        frame = pd.DataFrame(list(graph.edges)).map(spell).sample(frac=1, random_state=seed, ignore_index=True)
        frame = frame.assign(size=random.integers(1, 4, len(frame)), time=1_700_000_000 + 60 * np.arange(len(frame)))
        assert pairs(read(LIST_WRITERS[writer](frame))) == set(zip(frame[0], frame[1], strict=True)), seed


def lines(form, items):
    return "".join(form.format(*item) + "\n" for item in items)


RING = [(node, (node + step) % 9) for node in range(9) for step in (1, 2)]
DYADS = [(p, q, int((p, q) in RING), (p + q) % 2) for p, q in permutations(range(9), 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c,d\nb,c\nc,d,a\nd,a\n", "adjacency list"),
        ("1,2,3,4\n2,3,,\n3,4,1,\n4,1,,\n", "adjacency list"),
        ("ann bob cat\nbob cat dan\ncat dan ann\ndan ann bob\n", "adjacency list"),
        (lines("{0} {1} {2}", ((p, (p + 1) % 9, (p + 4) % 9) for p in range(9))), "adjacency list"),
        ("\n".join(nx.generate_adjlist(nx.karate_club_graph())), "adjacency list"),
        ("name,friend1,friend2\nann,bob,cat\nbob,ann,cat\ncat,bob,ann\n", "--source"),
        ("id,friend1,friend2\n1,2,3\n2,3,4\n3,1,4\n4,1,2\n", "--source"),
        ("pick1,pick2,pick3\n1,2,3\n2,3,4\n", "--source"),
        (lines("{0} {1}", ((node, node % 3) for node in range(20))), "each node once"),
        ("id,label\n" + lines("{0},name{0}", zip(range(9))), "each node once"),
        ("x,y\n0.5,1.25\n2.5,0.75\n1.5,3.5\n", "measurements"),
        ("0.1,0.7,0.3\n0.9,0.2,0.4\n", "measurements"),
        (lines("{0} {1} {2}", ((20 * (at // 2), p, q) for at, (p, q) in enumerate(RING))), "--time"),
        ("i,j,advice,office\n" + lines("{},{},{},{}", DYADS), "Most pairs.*--weight"),
        ("i,j,advice\n" + lines("{},{},{}", DYADS[:30]), "Most pairs.*--weight"),
        ("from,to,distance\n" + lines("{0},{1},0.{0}{1}", combinations(range(9), 2)), "Most pairs.*--weight"),
        ("source,target,label\n1,2,1\n2,3,0\n3,4,1\n", "which rows are links"),
        ("user,film\n1,1\n1,2\n2,1\n", "two_mode"),
        ("user_id,item_id,timestamp,state\n0,0,5,0\n1,0,6,0\n1,1,7,0\n", "two_mode"),
        ("customer,product\nHeat,Heat\nann,Heat\nann,Up\n", "two_mode"),
        ("buyer,shop\n1,2\n2,1\n3,1\n", "two_mode"),
        (
            lines("{}\t{}\t5", ((user, (user * step) % 40 + 1) for user in range(1, 21) for step in range(9))),
            "two_mode",
        ),
        (",1,2,5\n1,0,1,0\n2,1,0,0\n3,0,0,1\n7,1,0,0\n", "two_mode"),
        (",A,B,C\nann,0,1,0\nbob,1,0,1\ncat,0,1,0\n", "two_mode"),
        (",a,b,c\na,0,1,0\nb,0,0,l\nc,1,0,0\n", 'line 3: in this matrix, "l" is not a number'),
        ("from,to\nann,bob;cat\nann,dan;eve\n", "line 2: .*one node or a list.*--split"),
        ('from,to\nann,"bob, cat"\nbob,ann\n', "one node or a list"),
        ("0 1 0\n0 0 1\n1 0 0\n\n0 0 1\n1 0 0\n0 1 0\n", "several matrices"),
        (",a,b,b\na,0,1,0\nb,0,0,1\nb,1,0,0\n", 'Two nodes have the label "b"'),
        (",a,b,c\n,-,-,-\na,0,1,0\nb,0,0,1\nc,1,0,0\n", "line 1|--source"),
        ("dl n=3 format=edgelist1\ndata:\n1 2\n2 3\n", "UCINET"),
        ("DL NR=2, NC=3\nDATA:\n1 0 1\n0 1 0\n", "UCINET"),
        ("nodedef>name VARCHAR,label VARCHAR\na,b\nedgedef>node1,node2\na,a\n", "GDF"),
        ("1 ann\n2 bob\n#\n1 2\n", "TGF"),
        ("graph [ node [ id 1 ] node [ id 2 ] edge [ source 1 target 2 ]", "cut short"),
        ('<graphml><graph><hyperedge><endpoint node="a"/></hyperedge></graph></graphml>', "hyperedges"),
    ],
    ids=lambda value: value[:24],
)
def test_what_is_doubtful_is_asked(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("flags", [("0", "1"), ("FALSE", "TRUE"), ("no", "Yes"), ("0.0", "1.0")])
@pytest.mark.parametrize("design", ["all pairs", "two classes", "two waves", "no header"])
def test_a_table_of_all_pairs_has_only_the_links_that_it_marks(flags, design):
    dyads = [(p, q, flags[tie]) for p, q, tie, _ in DYADS]
    text, expected = "i,j,advice\n" * (design != "no header") + lines("{},{},{}", dyads), set(RING)
    if design == "two classes":
        text, expected = text + lines("1{},1{},{}", dyads), expected | {(p + 10, q + 10) for p, q in RING}
    if design == "two waves":
        text = "i,j,advice,wave\n" + lines("{},{},{},1", dyads) + lines("{},{},{},2", dyads)
    assert pairs(read(text)) == expected
    assert len(read(text, weight="none").pairs) >= len(dyads)


def test_a_flag_beside_sparse_links_is_only_a_column():
    assert pairs(read("from,to,urgent\n" + lines("{},{},{}", ((p, q, p % 2) for p, q in RING)))) == set(RING)


@pytest.mark.parametrize(
    "cell",
    [
        "b@x.org, c@x.org",
        "b@x.org;c@x.org;",
        "b@x.org c@x.org",
        "b@x.org,\n\tc@x.org, b@x.org",
        "Bob Ray <b@x.org>, c@x.org",
        '"Ray, Bob" <b@x.org>, "c@x.org" <c@x.org>',
        "Ray, Bob <b@x.org>; c@x.org <c@x.org>",
        "b@x.org, O'Neil, Cat (Sales) <c@x.org>",
        "'b@x.org'; 'c@x.org'",
        "['b@x.org', 'c@x.org']",
        "['b@x.org' 'c@x.org']",
        '["b@x.org","c@x.org"]',
        'c("b@x.org", "c@x.org")',
        "frozenset({'b@x.org', 'c@x.org'})",
        "b@x.org (Bob Ray) and Cat <mailto:c@x.org>",
    ],
)
def test_a_mail_goes_to_each_recipient(cell):
    frame = pd.DataFrame({"From": ["Ann <a@x.org>", "c@x.org"], "To": [cell, "a@x.org"], "Week": [1, 2]})
    assert rows(frame.to_csv()) == [["a@x.org", "b@x.org", 1], ["a@x.org", "c@x.org", 1], ["c@x.org", "a@x.org", 2]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('from,to\n"Lee, A","Ray, B; Li, C"\n"Ray, B","Li, C"\n', ["Lee, A>Li, C", "Lee, A>Ray, B", "Ray, B>Li, C"]),
        ('from,to\nann,"bob, cat"\nbob,cat\n', ["ann>bob", "ann>cat", "bob>cat"]),
        ("from,to\n1,2 3\n2,3\n", ["1>2", "1>3", "2>3"]),
        ('from,to\nann,"bob\ncat"\nbob,cat\n', ["ann>bob", "ann>cat", "bob>cat"]),
        ("from,to\n@ann,@bob @cat\n", ["@ann>@bob", "@ann>@cat"]),
        ("from,to\n1,2|3\n2,3\n", ["1>2", "1>3", "2>3"]),
        ('from,to\n1,"[2, 3]"\n2,[]\n3,[1]\n', ["1>2", "1>3", "3>1"]),
        ("from,to\na@x.org,Bob Ray; c@x.org\n", ["a@x.org>Bob Ray", "a@x.org>c@x.org"]),
        (
            "Subject,From: (Name),From: (Address),From: (Type),To: (Name),To: (Address),To: (Type)\n"
            "Hi,Ann,a@x.org,SMTP,Bob;Cat,b@x.org;c@x.org,SMTP;SMTP\n",
            ["a@x.org>b@x.org", "a@x.org>c@x.org"],
        ),
        (pd.DataFrame({"from": [1, 2], "to": [[2, 3], []]}).to_parquet(), ["1>2", "1>3"]),
        (pd.DataFrame({"from": ["a"], "to": [["Zoë", 'b, "c"']]}).to_parquet(), ["a>Zoë", 'a>b, "c"']),
        (
            'from,to\nParis,Texas\n"Paris, Texas",Texas\nParis,"Paris, Texas"\n',
            ["Paris>Paris, Texas", "Paris>Texas", "Paris, Texas>Texas"],
        ),
        (
            'from,to\nann,"Acme, Inc."\nann,"Zed, Inc."\nann,[deleted]\n',
            ["ann>Acme, Inc.", "ann>Zed, Inc.", "ann>[deleted]"],
        ),
        ('from,to\n"[0, 1]","[1, 1]"\n', ["[0, 1]>[1, 1]"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_cell_is_split_only_if_it_is_a_list(text, expected):
    assert [f"{source}>{target}" for source, target in rows(text)] == expected


def test_split_settles_it_and_a_fault_keeps_its_line():
    text = "from,to,weight\nann,bob;cat,2\nann,dan;eve,1\n"
    assert rows(text, split="none") == [["ann", "bob;cat", 2], ["ann", "dan;eve", 1]]
    assert rows(text, split=";") == [["ann", "bob", 2], ["ann", "cat", 2], ["ann", "dan", 1], ["ann", "eve", 1]]
    with pytest.raises(InputError, match=r"line 3: .*negative"):
        read(text.replace(",1", ",-1"), split=";")


def gexf(edges, graph="", attributes=""):
    nodes = "".join(f'<node id="{at}.0" label="{name}"/>' for at, name in enumerate("abc"))
    return f'<gexf xmlns="http://www.gexf.net/1.1draft"><graph {graph}>{attributes}<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>'  # noqa: E501


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            gexf('<edge source="1.0" target="0.0" weight="2"/><edge source="1.0" target="2.0"/>'),
            [["a", "b", 2], ["b", "c", 1]],
        ),
        (
            gexf(
                '<edge source="0.0" target="1.0" type="mutual"/><edge source="2.0" target="1.0"/>',
                'defaultedgetype="directed"',
            ),
            [["a", "b"], ["b", "a"], ["c", "b"]],
        ),
        (
            gexf('<edge source="0.0" target="1.0" start="2020-01-05" end="2020-02-01"/>'),
            [["a", "b", pd.Timestamp("2020-01-05")]],
        ),
        (
            gexf(
                '<edge source="0.0" target="1.0"><attvalues><attvalue for="weight" value="2" start="1"/>'
                '<attvalue for="weight" value="3" start="4"/></attvalues></edge>',
                attributes='<attributes class="edge"><attribute id="weight" title="Weight"/></attributes>',
            ),
            [["a", "b", 1, 2], ["a", "b", 4, 3]],
        ),
        (
            '<graphml xmlns:y="y"><key id="d" for="node" yfiles.type="nodegraphics"/><graph edgedefault="directed">'
            '<node id="n0"><data key="d"><y:ShapeNode><y:NodeLabel>ann</y:NodeLabel></y:ShapeNode></data></node>'
            '<node id="n1"/><edge source="n0" target="n1" directed="false"/></graph></graphml>',
            [["ann", "n1"]],
        ),
        (
            'Creator "igraph"\nVersion 1\ngraph\n[\n directed 1\n node [ id 0 name "Zo&#235;" age NaN ]\n'
            ' node [ id 1 name "a [b] #c" _pos "1, 2" graphics [ x -Inf ] ]\n# so far\n'
            " edge [ source 1 target 0 value 1e+06 ]\n]",
            [["a [b] #c", "Zoë", 1e6]],
        ),
        (
            '*Vertices 3\n1 a\n2 b\n3 c\n*Arcs :1 "likes"\n1 2 2 c Blue\n*Arcs :2 "helps"\n2 3 c Red\n',
            [["a", "b", 2], ["b", "c", 1]],
        ),
        ("Source,Target,Type,Id,Label,timeset,Weight\n1,2,Directed,0,,,3\n", [[1, 2, 3]]),
        ('Source,Target,timeset\n1,2,"<[2010.0, 2012.0]>"\n', [[1, 2, 2010]]),
        (
            '<graphml><key id="w" attr.name="weight"/><graph><edge source="a" target="b">'
            '<data key="w">0x1.8p+1</data></edge></graph></graphml>',
            [["a", "b", 3]],
        ),
        ("*Vertices 3\n*Matrix\n0 1\n0 0 0 1\n0 0 0\n*Partition\n*Vertices 3\n1\n1\n2\n", [[1, 2, 1], [2, 3, 1]]),
    ],
    ids=lambda value: "",
)
def test_graph_files_as_other_programs_write_them(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, nx.write_gexf, nx.write_pajek])
def test_any_graph_that_networkx_writes_reads_back(write):
    names = ["007", "7", "NA", "Zoë", "#tag", "Lee, Ann", "a;b", "R&D", "<b>", "a@x.org, b@x.org", "[x]"]
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        graph = nx.relabel_nodes(nx.gnm_random_graph(len(names), 14, seed, directed=seed % 2), dict(enumerate(names)))
        nx.set_edge_attributes(graph, {edge: 10.0 ** int(random.integers(-7, 7)) for edge in graph.edges}, "weight")
        write(graph, stream := io.BytesIO())
        copy = read(stream.getvalue()).to_networkx()
        assert copy.is_directed() == graph.is_directed() and copy.adj == graph.adj


def test_a_damaged_file_of_any_kind_is_read_or_refused():
    random = np.random.default_rng(0)
    for name in [*EXPECTED] * len(SEEDS):
        data = bytearray((AWKWARD / name).read_bytes())
        at = random.integers(len(data))
        data[at : at + random.choice([0, 1, 8, 80])] = bytes(random.choice(list(b'\n,;" #0a[<'), 1).tolist())
        try:
            network = read(bytes(data))
        except InputError as error:
            assert str(error).startswith("the input")
        else:
            assert network.notes.rows >= len(network.pairs)


def zipped(data):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("links.txt", data)
    return stream.getvalue()


def parquet(column, times=1):
    table = pa.table({"source": column, "target": column})
    with pq.ParquetWriter(stream := io.BytesIO(), table.schema, store_schema=False) as writer:
        for _ in range(times):
            writer.write_table(table)
    return stream.getvalue()


@pytest.mark.parametrize(
    "make",
    [
        lambda: parquet(np.zeros(10**6, np.int8), 3),
        lambda: parquet(pa.DictionaryArray.from_arrays(np.zeros(10**5, np.int8), ["x" * 1_000])),
        lambda: gzip.compress(b"1 2\n" * 10**6, 1) * 3,
        lambda: bz2.compress(b"1 2\n" * 10**4) * 300,
        lambda: lzma.compress(b"1 2\n" * 10**6, preset=0) * 3,
        lambda: zstd.compress(b"1 2\n" * 10**6) * 3,
        lambda: zipped(b"1 2\n" * 3 * 10**6),
        lambda: "1 2\n" * 3 * 10**6,
        lambda: "source,target" + ",x" * 10**4 + "\n" + "1,2\n" * 10**4,
        lambda: "from,to\n" + ",".join([" ".join(f"{node}@x.org" for node in range(2_000))] * 2),
    ],
)
def test_a_small_file_that_unpacks_to_too_much_is_refused(monkeypatch, make):
    def require_memory(size, what, alternative):
        if size > 2e8:
            raise InputError(f"{what} needs more memory.")

    monkeypatch.setattr(files, "require_memory", require_memory)
    with pytest.raises(InputError, match="memory"):
        read(make())


@pytest.mark.parametrize(
    "text",
    [
        "%%MatrixMarket matrix coordinate pattern general\n2 900000000000 1\n1 2\n",
        "%%MatrixMarket matrix coordinate pattern general\n2 2 900000000000\n1 2\n",
        "%%MatrixMarket matrix array real general\n900000 900000\n1\n",
        "*Vertices 900000000000\n*Arcs\n1 2\n",
    ],
)
def test_a_huge_declared_size_is_refused(text):
    with pytest.raises(InputError, match="memory"):
        read(text)
