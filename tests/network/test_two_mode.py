"""User 7 is not film 7, whatever is done with the network."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mmsbjax import Holdout, InputError, Network, read_network

RATINGS = pd.DataFrame({"source": [7, 7, 8, 9], "target": [7, 1, 7, 8], "time": [0, 0, 1, 2]})


def ratings(frame=RATINGS, **options):
    return Network.from_pandas(frame, time="time", two_mode=True, **options)


def pairs(network):
    assert network.two_mode and network.directed
    assert (network.pairs[:, 0] < len(network.source_nodes)).all()
    assert (network.pairs[:, 1] >= len(network.source_nodes)).all()
    return set(zip(network.links.source, network.links.target, strict=True))


def saved(network):
    np.savez(stream := io.BytesIO(), **network.to_arrays())
    return Network.from_arrays(np.load(io.BytesIO(stream.getvalue()), allow_pickle=False))


def test_each_side_has_its_own_labels():
    network = ratings(nodes={"target": [2]}, unobserved=[(8, 8), (9, 8)])
    assert (list(network.source_nodes), list(network.target_nodes)) == ([7, 8, 9], [1, 2, 7, 8])
    assert len(network.nodes) == 7 and network.nodes.is_unique and network.nodes[5] == ("target", 7)
    assert pairs(network) == {(7, 7), (7, 1), (8, 7)} and network.notes.self_loops == 0
    assert network.locate(["7", 1]).tolist() == [0, -1] and network.locate([7, 9], "target").tolist() == [5, -1]
    assert network.unobserved.tolist() == [[1, 6], [2, 6]]
    assert network.unobserved_labels.to_numpy().tolist() == [[8, 8], [9, 8]]
    assert "7: 3 sources and 4 targets" in network.describe() and "3 two-mode links" in repr(network)
    assert ratings(nodes=network.nodes).nodes.equals(network.nodes)
    with pytest.raises(InputError, match="which side"):
        ratings(nodes=[2])


@pytest.mark.parametrize("spell", [int, "film {}".format])
@pytest.mark.parametrize("seed", range(3))
def test_every_part_keeps_the_sides(seed, spell):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers([8, 12, 6], size=(60, 3)), columns=RATINGS.columns)
    frame["target"] = frame.target.map(spell)
    network = ratings(frame, unobserved=[(1, spell(1))], directed=bool(seed))
    frame = frame[(frame.source != 1) | (frame.target != spell(1))]

    def among(rows):
        return set(zip(frame.source[rows], frame.target[rows], strict=True))

    assert pairs(saved(network)) == pairs(network) == among(frame.time >= 0)
    assert saved(network).nodes.equals(network.nodes) and network.source_nodes.dtype == "int64"
    assert pairs(network.between(2, 4)) == among(frame.time.isin([2, 3]))
    assert [pairs(saved(part)) for part in network.snapshots()] == [among(frame.time == time) for time in range(6)]
    assert Network.concat([*network.snapshots(2), network], overlapping=True).links.equals(network.links)
    assert pairs(network.subgraph({"source": [1, 2]})) == among(frame.source.isin([1, 2]))
    assert network.subgraph(network.nodes[2:-2]).nodes.tolist() == network.nodes[2:-2].tolist()
    assert not len(network.between(99).nodes) and network.between(99).two_mode
    holdout = Holdout(random.random((128, 128)) < 0.5)
    hidden = holdout.hidden[holdout.buckets(frame.source), holdout.buckets(frame.target)]
    assert pairs(network.hide(holdout)) == among(~hidden)
    copy = Network.from_networkx(network.to_networkx())
    assert pairs(copy) == pairs(network) and copy.nodes.equals(network.nodes)


def test_a_plain_label_will_do_if_only_one_side_has_it():
    assert pairs(ratings(RATINGS.assign(target=["a", "b", "a", "c"])).subgraph([7, "b", "c"])) == {(7, "b")}
    with pytest.raises(InputError, match="a source and of a target"):
        ratings().subgraph([7, 1])
    with pytest.raises(InputError, match="modes"):
        Network.concat([ratings(), Network.from_pandas(RATINGS, time="time")])


@pytest.mark.parametrize("write", [None, nx.write_gml, nx.write_graphml, nx.write_gexf])
def test_bipartite_marks(write):
    graph = nx.Graph()
    graph.add_nodes_from(["chess", "choir"], bipartite=1)
    graph.add_nodes_from(["ann", "bob", "cat"], bipartite=0)
    graph.add_edges_from([("chess", "ann"), ("bob", "choir")])

    def network(**options):
        if write is None:
            return Network.from_networkx(graph, **options)
        write(graph, stream := io.BytesIO())
        return read_network(io.BytesIO(stream.getvalue()), **options)

    assert pairs(network()) == {("ann", "chess"), ("bob", "choir")} and len(network().source_nodes) == 3
    assert nx.utils.graphs_equal(network().to_networkx(), graph)
    graph.add_edge("ann", "bob")
    with pytest.raises(InputError, match=r"within one side.*two_mode=False"):
        network()
    assert len(network(two_mode=False).pairs) == 3


def test_a_projection_has_one_mode():
    graph = nx.davis_southern_women_graph()
    assert len(Network.from_networkx(graph).target_nodes) == 14
    assert not Network.from_networkx(nx.bipartite.projected_graph(graph, graph.graph["top"])).two_mode


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_a_rectangular_matrix(form):
    network = Network.from_adjacency(form([[1, 0, np.nan], [0, 1, 1]]))
    assert pairs(network) == {(0, 0), (1, 1), (1, 2)} and network.unobserved.tolist() == [[0, 4]]
    assert pairs(Network.from_adjacency(form(np.eye(2)), two_mode=True)) == {(0, 0), (1, 1)}
    with pytest.raises(InputError, match="list of pairs"):
        Network.from_adjacency(form([[0, 1], [1, 2], [2, 3], [3, 0]]))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("% bip unweighted\n1 1\n2 1\n2 3\n", {}),
        ("user,film\n1,1\n2,1\n2,3\n", {"two_mode": True}),
        ("1 1\n2 1\n2 3\n", {"two_mode": True, "directed": False}),
        ("%%MatrixMarket matrix coordinate pattern general\n2 3 3\n1 1\n2 1\n2 3\n", {}),
        ('*Vertices 4 2\n3 "1"\n4 "3"\n*Edges\n3 1\n2 3\n2 4\n', {}),
        (
            'graph [ node [ id 0 type 0 name "1" ] node [ id 1 type 0 name "2" ] node [ id 2 type 1 name "1" ] '
            'node [ id 3 type 1 name "3" ] edge [ source 2 target 0 ] edge [ source 2 target 1 ] '
            "edge [ source 3 target 1 ] ]",
            {},
        ),
    ],
)
def test_files(text, options):
    assert pairs(read_network(io.StringIO(text), **options)) == {(1, 1), (2, 1), (2, 3)}
