import io
from datetime import date

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from mmsbjax.errors import InputError
from mmsbjax.network import Holdout, Network, attributes

LOG = pd.DataFrame({"source": ["ann", "bob", "cat"], "target": ["bob", "cat", "dan"], "time": [0, 1, 2]})
MAIL = Network.from_pandas(LOG, time="time")
PEOPLE = pd.DataFrame({"office": ["B", "A", "C", "A"], "age": [45, 31, 50, 28]}, ["bob", "ann", "eve", "cat"])
SEEN = Network.from_pandas(pd.DataFrame({"source": [7, 7, 8], "target": [7, 1, 7]}), two_mode=True)


def ring(nodes):
    return Network.from_pandas(pd.DataFrame({"source": nodes, "target": np.roll(nodes, 1)}))


def values(frame, title):
    return [None if pd.isna(value) else value for value in frame[title]]


def saved(arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return np.load(io.BytesIO(stream.getvalue()), allow_pickle=False)


def test_rows_are_matched_by_label_and_the_rest_are_counted():
    assert MAIL.attributes.shape == (4, 0) and MAIL.attributes.index.equals(MAIL.nodes)
    network = MAIL.with_attributes(PEOPLE)
    assert network.attributes.index.identical(network.nodes)
    assert values(network.attributes, "age") == [31, 45, 28, None]
    assert (network.notes.unmatched_rows, network.notes.unlisted_nodes) == (1, 1)
    assert "office (categories), age (number)" in network.describe()
    assert all("1 row of attributes with no node" in text for text in (network.describe(), network.summary()))


@pytest.mark.parametrize(
    "table",
    [
        pd.Series([20, 30, 10], ["2", "3", "1"], name="x"),
        {"x": {2: 20, 3: 30, 1: 10}},
        {"Node": [2, 3, 1], "x": [20, 30, 10]},
        pd.DataFrame({"x": [20, 30, 10], "ID": [2.0, 3.0, 1.0]}),
        pd.DataFrame({"x": [20, 30, 10], "user_id": [2, 3, 1]}).sort_values("x"),
        pd.DataFrame({"x": [10, 20, 30]}, range(1, 4)),
    ],
)
def test_forms_of_a_table(table):
    assert ring([1, 2, 3]).with_attributes(table).attributes.to_dict("list") == {"x": [10, 20, 30]}


def test_row_numbers_are_labels_only_where_nothing_else_is():
    network = ring([0, 1, 2])
    assert values(network.with_attributes(pd.DataFrame({"rank": [2, 0, 1]})).attributes, "rank") == [2, 0, 1]
    assert values(network.with_attributes({"id": [2, 0, 1], "x": list("cab")}).attributes, "x") == list("abc")
    assert values(MAIL.with_attributes(PEOPLE.rename_axis("who").reset_index()).attributes, "age")[0] == 31


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"x": [10, 20, 30]}, "row numbers, 0 to 2, are not"),
        ({"node": [1, 2, 3], "id": [3, 2, 1], "x": 0}, "node or id"),
        ({"node": [1, "1"], "x": 0}, '"1" is listed twice'),
        ({"node": [1, None], "x": 0}, "node is missing"),
        ({"node": ["a", "b"], "x": 0}, 'no node: its labels look like "a"'),
        ({"node": [1]}, "no attributes"),
        ({1: "A", 2: "B"}, "does not make a table"),
        (pd.DataFrame([[1, 2]], [1], ["x", "x"]), "Two columns"),
        ({"source": PEOPLE}, "one mode"),
        ("people.csv", "read_attributes"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(InputError, match=message):
        ring([1, 2, 3]).with_attributes(table)


def test_a_second_table_adds_and_replaces_columns():
    network = MAIL.with_attributes(PEOPLE).with_attributes({"office": {"dan": 2}, "new": {"ann": True}})
    assert list(network.attributes) == ["office", "age", "new"]
    assert values(network.attributes, "office") == [None, None, None, 2]
    assert values(network.attributes, "age") == [31, 45, 28, None]


def test_two_modes():
    users, films = pd.DataFrame({"name": ["u7", "u8"]}, [7, 8]), pd.DataFrame({"id": [7, 1], "name": ["f7", "f1"]})
    whole = SEEN.with_attributes({"source": users, "target": films}).attributes
    assert values(whole, "name") == ["u7", "u8", "f1", "f7"] and whole.index.identical(SEEN.nodes)
    for table in whole, whole.reset_index()[::-1]:
        assert_frame_equal(SEEN.with_attributes(table).attributes, whole)
    network = SEEN.with_attributes({"source": users}).with_attributes({"target": films})
    for same in network, Network.from_arrays(saved(network.to_arrays())), Network.from_networkx(network.to_networkx()):
        assert_frame_equal(same.attributes, whole)
    assert values(network.subgraph({"target": [7]}).attributes, "name") == ["u7", "u8", "f7"]
    plain = SEEN.with_attributes({"x": {1: "film", 8: "user", 9: "nobody"}})
    assert values(plain.attributes, "x") == [None, "user", "film", None] and plain.notes.unmatched_rows == 1
    with pytest.raises(InputError, match="a source and of a target"):
        SEEN.with_attributes(users)


def test_attributes_survive_every_cut_and_copy():
    network = MAIL.with_attributes(PEOPLE)
    parts = [
        network.subgraph(["cat", "ann"]),
        *network.snapshots(1),
        network.between(1, 2),
        network.annotated(file="x"),
    ]
    parts += [network.hide(Holdout(np.eye(128, dtype=bool), 0)), Network.concat(network.snapshots(1))]
    parts += [Network.from_arrays(saved(network.to_arrays())), Network.from_networkx(network.to_networkx())]
    for part in parts:
        for title in PEOPLE:
            assert values(part.attributes, title) == values(PEOPLE.reindex(part.nodes), title)
    assert not any(name.startswith("attributes") for name in MAIL.to_arrays())
    merged = ring([0, 1, 2]).with_attributes({"x": ["a", "b", None]}).relabelled(pd.Index(["z", "y", "z"]))
    assert merged.attributes["x"].to_dict() == {"y": "b", "z": "a"}


def test_in_joined_networks_the_later_value_wins():
    later = Network.from_pandas(LOG.replace("dan", "eve"), time="time").with_attributes(
        {"age": {"ann": 32, "bob": None}}
    )
    joined = Network.concat([MAIL.with_attributes(PEOPLE), MAIL, later])
    assert values(joined.attributes, "age") == [32, 45, 28, None, 50]


def test_a_part_reads_a_column_as_the_whole_does():
    table = pd.DataFrame({"department": np.arange(200) % 42, "count": np.arange(200)})
    network = ring(np.arange(200)).with_attributes(table)
    parts = [network.subgraph(nodes) for nodes in ([0, 1, 2], [30, 41], range(200))]
    grown = attributes.none(pd.RangeIndex(0))
    for part in parts:
        grown = attributes.updated(grown, network.nodes, part.attributes, part.nodes.to_numpy())
        for frame in part.attributes, grown:
            assert [attributes.is_numeric(frame[title]) for title in table] == [False, True]
    assert grown.to_dict("list") == table.to_dict("list")


def test_networkx_graphs_bring_what_is_said_of_the_nodes():
    graph = nx.Graph([("a", "b")])
    graph.add_node(
        "a", club="Hi", id=9, pos=(0, 1), x=0.1, y=0.2, color="red", tags=["t"], born=date(1990, 1, 2), group=3
    )
    network = Network.from_networkx(graph)
    assert (
        list(network.attributes) == ["club", "id", "born", "group"] and "pos, x, y, color, tags" in network.describe()
    )
    again = network.to_networkx(pd.DataFrame([[1.0], [1.0]], ["a", "b"]))
    assert again.nodes["a"] == {
        "club": "Hi",
        "id": 9,
        "born": "1990-01-02",
        "group_attribute": 3,
        "group_0": 1,
        "group": 0,
    }
    assert "Hi" in "".join(nx.generate_graphml(again))


@pytest.mark.parametrize(
    ("column", "numeric"),
    [
        ([1, 2, 3, 1], False),
        (np.arange(1005) % 42, False),
        (np.arange(71) % 32 + 1, True),
        (np.arange(500) % 40 + 20, True),
        ([1.0, 2.0, 3.0, 1.0], True),
        (pd.Categorical([31, 45]), False),
        ([True, False], False),
        (["1", "70"], False),
        (pd.to_datetime(["2024-01-01"]), True),
    ],
)
def test_what_is_a_number(column, numeric):
    assert attributes.is_numeric(pd.Series(column)) == numeric


def test_numbers_categories_and_names():
    np.testing.assert_array_equal(attributes.numbers(pd.Series([1, np.inf, None])), [1, np.nan, np.nan])
    np.testing.assert_array_equal(attributes.numbers(pd.Series([1, None], dtype="Int64")), [1, np.nan])
    np.testing.assert_array_equal(attributes.numbers(pd.to_datetime(pd.Series(["1970-01-03", None]))), [2, np.nan])
    codes, found = attributes.categories(pd.Series(pd.Categorical(["lo", None, "hi"], ["lo", "mid", "hi"])))
    assert (codes.tolist(), found.tolist()) == ([0, -1, 1], ["lo", "hi"])
    frame = pd.DataFrame({"Label": ["a", "b", "c", None], "x": 1})
    assert attributes.names(frame).tolist()[:3] == ["a", "b", "c"] and list(attributes.traits(frame)) == ["x"]
    assert attributes.names(pd.DataFrame({"label": [0, 1, 0, 1]})) is None


KINDS = [
    st.integers(0, 3),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    st.text(max_size=4),
    st.dates(date(1700, 1, 1), date(2200, 1, 1)),
    st.integers(0, 3) | st.text("ab", min_size=1, max_size=1),
]


@st.composite
def frames(draw, rows=4):
    columns = {}
    for title in draw(st.lists(st.sampled_from(["a", "é/b", ""]), unique=True)):
        cells = draw(st.lists(st.none() | draw(st.sampled_from(KINDS)), min_size=rows, max_size=rows))
        column = attributes.plain(pd.Series(cells, dtype=object))
        columns[title] = attributes.plain(column.astype("category")) if draw(st.booleans()) else column
    return attributes.framed(columns, pd.RangeIndex(rows))


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(frames())
def test_records_keep_everything(frame):
    assert_frame_equal(attributes.from_record(saved(attributes.to_record(frame)), frame.index), frame, check_exact=True)


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(frames(), frames())
def test_an_update_has_the_newest_value_of_each_cell(old, new):
    nodes, positions = pd.RangeIndex(7), np.array([5, 0, 4, 2])
    result = attributes.updated(old, nodes, new, positions)
    assert list(result) == list(dict.fromkeys([*old, *new]))
    for title in result:
        expected = dict(enumerate(values(old, title))) if title in old else {}
        newer = zip(positions, values(new, title), strict=True) if title in new else ()
        expected |= {node: value for node, value in newer if value is not None}
        for node, value in enumerate(values(result, title)):
            wanted = expected.get(node)
            assert value == wanted or value in (str(wanted), str(wanted).removesuffix(".0")) or value == float(wanted)
