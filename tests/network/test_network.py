import dataclasses
import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mmsbjax.errors import InputError
from mmsbjax.network import Holdout, Network, datasets


def make(rows, columns=("source", "target", "time", "weight"), **options):
    names = list(columns[: len(rows[0])])
    return Network.from_pandas(pd.DataFrame(rows, columns=names), **{name: name for name in names[2:]}, **options)


def links(network):
    return [tuple(pair) for pair in np.asarray(network.nodes)[network.pairs].tolist()]


def saved(network):
    stream = io.BytesIO()
    np.savez(stream, **network.to_arrays())
    return Network.from_arrays(np.load(io.BytesIO(stream.getvalue()), allow_pickle=False))


def random_rows(seed, size=200):
    random = np.random.default_rng(seed)
    return np.c_[random.integers(15, size=(size, 2)), random.integers(40, size=size), random.integers(3, size=size)]


def test_loops_and_repeats_are_counted_and_their_nodes_stay():
    network = make([("b", "a"), ("a", "b"), ("c", "c"), ("b", "a")], directed=False, nodes=["z"])
    assert list(network.nodes) == ["a", "b", "c", "z"]
    assert network.links.to_numpy().tolist() == [["a", "b"]]
    assert (network.notes.rows, network.notes.self_loops, network.notes.repeats) == (4, 1, 2)
    assert "1 self-loop" in network.summary() and "\n" not in network.summary()
    assert repr(network) == "<Network: 4 nodes, 1 undirected link>"


def test_a_network_cannot_be_changed():
    frame = pd.DataFrame({"source": [0], "target": [1], "time": [5], "weight": [2.0]})
    network = Network.from_pandas(frame, time="time", weight="weight")
    frame.iloc[0] = 9
    assert network.links.to_numpy().tolist() == [[0, 1, 5, 2]]
    with pytest.raises(dataclasses.FrozenInstanceError):
        network.directed = False
    with pytest.raises(ValueError, match="read-only"):
        network.pairs[0, 0] = 1


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_pairs_match_a_count_by_hand(seed, directed):
    rows = random_rows(seed)
    unobserved = rows[:20, 1::-1]
    network = make(rows, directed=directed, min_weight=2, unobserved=unobserved)

    def expected(rows):
        order = tuple if directed else lambda pair: tuple(sorted(pair))
        totals = {}
        for source, target, _, weight in rows.tolist():
            totals[order((source, target))] = totals.get(order((source, target)), 0) + weight
        unknown = set(map(order, unobserved.tolist()))
        return sorted(
            pair for pair, total in totals.items() if total >= 2 and pair[0] != pair[1] and pair not in unknown
        )

    assert network.pairs.dtype == np.int32 and links(network) == expected(rows)
    for snapshot in network.snapshots(15):
        assert links(snapshot) == expected(rows[(rows[:, 2] >= snapshot.start) & (rows[:, 2] < snapshot.end)])
    notes = network.notes
    dropped = notes.self_loops + notes.repeats + notes.light_pairs + notes.unobserved_rows
    assert notes.rows == len(rows) == len(network.pairs) + dropped


def test_zero_weight_is_no_link_and_a_negative_one_needs_a_threshold():
    columns = ("source", "target", "weight")
    assert links(make([(1, 2, 0), (2, 3, 0.5)], columns)) == [(2, 3)]
    with pytest.raises(InputError, match=r"Row 0.*negative.*min_weight"):
        make([(1, 2, -1), (2, 3, 1)], columns)
    assert links(make([(1, 2, -1), (2, 3, 1)], columns, min_weight=1)) == [(2, 3)]
    assert links(make([(1, 2), (1, 2), (2, 3)], min_weight=2)) == [(1, 2)]


def test_flipping_an_unobserved_pair_changes_nothing():
    rows, unobserved = [("a", "b", 1), ("b", "c", 2)], [("x", "a")]
    without, flipped = (make(rows + extra, unobserved=unobserved) for extra in ([], [("x", "a", 0), ("x", "a", 2)]))
    for first, second in zip([without, *without.snapshots()], [flipped, *flipped.snapshots()], strict=True):
        assert first.nodes.equals(second.nodes) and first.links.equals(second.links)
    early, late = flipped.snapshots()
    assert list(early.nodes) == ["a", "b"] and len(early.unobserved) == 0
    assert early.unobserved_labels is late.unobserved_labels
    assert early.unobserved_labels.to_numpy().tolist() == [["x", "a"]]
    assert flipped.unobserved.tolist() == [[3, 0]]


def test_a_holdout_hides_pairs_everywhere_and_brings_no_nodes():
    rows = random_rows(0)[:, :3]
    holdout = Holdout(np.random.default_rng(0).random((128, 128)) < 0.5, seed=4)
    whole, hidden = make(rows), make(rows).hide(holdout)
    bucket = holdout.buckets(range(15))
    for full, part in zip([whole, *whole.snapshots(2)], [hidden, *hidden.snapshots(2)], strict=True):
        assert links(part) == [(p, q) for p, q in links(full) if not holdout.hidden[bucket[p], bucket[q]]]
        assert part.holdout == holdout
    visible = rows[~holdout.hidden[bucket[rows[:, 0]], bucket[rows[:, 1]]] | (rows[:, 0] == rows[:, 1])]
    assert list(hidden.snapshots(2)[0].nodes) == sorted(set(visible[visible[:, 2] < 2, :2].ravel()))
    assert hidden.nodes.equals(whole.nodes) and hidden.subgraph([1, 2]).holdout == holdout
    with pytest.raises(InputError, match="symmetric"):
        make(rows, directed=False).hide(holdout)


def test_a_snapshot_owes_nothing_to_later_rows_their_order_or_the_type_of_labels():
    rows = [(10, 7, 0), (2, 10, 0), (-1, 2, 0)]
    later = [(str(source), str(target), time) for source, target, time in rows[::-1]] + [("007", "ann", 1)]
    first, second = make(rows).snapshots()[0], make(later).snapshots()[0]
    assert list(first.nodes.astype(str)) == list(second.nodes) == ["-1", "2", "7", "10"]
    assert np.array_equal(first.pairs, second.pairs)
    assert list(make(later, nodes=["z"]).snapshots()[1].nodes) == ["007", "ann", "z"]


@pytest.mark.parametrize(
    ("every", "start", "end", "count"),
    [
        ("hour", "2024-01-31 22:00", "2024-01-31 23:00", 795),
        ("Days", "2024-01-31", "2024-02-01", 35),
        ("week", "2024-01-29", "2024-02-05", 6),
        ("2 weeks", "2024-01-22", "2024-02-05", 4),
        ("7d", "2024-01-25", "2024-02-01", 6),
        (pd.Timedelta(days=7), "2024-01-25", "2024-02-01", 6),
        ("month", "2024-01-01", "2024-02-01", 3),
        ("quarter", "2024-01-01", "2024-04-01", 1),
        ("year", "2024-01-01", "2025-01-01", 1),
        (None, "2024-01-31 22:30", "2024-01-31 22:30", 2),
    ],
)
def test_calendar_intervals(every, start, end, count):
    snapshots = make([(3, 4, "2024-03-05T00:00Z"), (1, 2, "2024-02-01T00:30+02:00")]).snapshots(every)
    assert (snapshots[0].start, snapshots[0].end, len(snapshots)) == (pd.Timestamp(start), pd.Timestamp(end), count)
    assert (1, 2) in links(snapshots[0]) and (3, 4) in links(snapshots[-1])
    assert all(len(snapshot.nodes) == 0 for snapshot in snapshots[1:-1][:3])


def test_numeric_intervals_are_anchored_at_zero():
    assert [(s.start, s.end) for s in make([(1, 2, -1), (1, 2, 10)]).snapshots("10")] == [(-10, 0), (0, 10), (10, 20)]
    assert [(s.start, s.end) for s in make([(1, 2, 0.3)]).snapshots(0.1)] == [(0.3, 0.4)]
    assert make([(1, 2, 1_700_000_000)]).snapshots(86_400)[0].start == pd.Timestamp("2023-11-14")


@pytest.mark.parametrize(
    ("times", "every", "message"),
    [
        ([1, 2], "week", "plain numbers.*time_unit"),
        ([0, 10**15], 1, "limit is 10,000"),
        (range(10_001), None, "10,001 intervals"),
        (["2024-01-01"], 7, "needs a unit"),
        (["2024-01-01"], "fortnight", "not a length"),
        (["2024-01-01"], "0 days", "not a length"),
        ([1], -1, "not a length"),
    ],
)
def test_bad_intervals_are_refused(times, every, message):
    with pytest.raises(InputError, match=message):
        make([(1, 2, time) for time in times]).snapshots(every)


def test_subgraph_and_between():
    network = make([(1, 2, "2024-01-01"), (2, 3, "2024-01-02"), (3, 4, "2024-01-03")])
    part = network.subgraph(["4", "2", "1", "99"])
    assert list(part.nodes) == [1, 2, 4] and links(part) == [(1, 2)]
    assert links(network.between("2024-01-02", "2024-01-03")) == [(2, 3)]
    assert list(network.between(end=1704153600).nodes) == [1, 2]
    with pytest.raises(InputError, match="None of these"):
        network.subgraph(["ann"])
    with pytest.raises(InputError, match="not a time"):
        network.between("soon")


def test_concat_matches_by_text_and_can_merge_overlapping_exports():
    first = make([(7, 8, 0), (7, 8, 0), (8, 9, 1)], min_weight=2)
    second = make([("8", "9", 1), ("007", "7", 2), ("007", "7", 2)], min_weight=2)
    assert links(Network.concat([first, second])) == [("7", "8"), ("8", "9"), ("007", "7")]
    assert links(Network.concat([saved(first), second], overlapping=True)) == [("7", "8"), ("007", "7")]
    with pytest.raises(InputError, match="kind of time"):
        Network.concat([first, make([(1, 2, "2024-01-01")], min_weight=2)])


@pytest.mark.parametrize("seed", range(3))
def test_arrays_hold_everything(seed):
    rows = pd.DataFrame(random_rows(seed) + np.array([0, 0, 1_700_000_000, 0])).astype({0: str}).replace("3", "Zoë")
    network = make(rows.to_numpy().tolist(), min_weight=2, directed=bool(seed), nodes=["NA"], unobserved=[(1, "x")])
    network = network.hide(Holdout(np.eye(128), seed))
    for original in network, network.snapshots(20)[1]:
        copy = saved(original)
        assert copy.nodes.equals(original.nodes) and copy.links.equals(original.links)
        assert copy.unobserved_labels.equals(original.unobserved_labels)
        for name in "notes", "holdout", "start", "end", "min_weight", "directed":
            assert getattr(copy, name) == getattr(original, name)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix, list])
def test_adjacency(form):
    network = Network.from_adjacency(form([[0, 2, 0], [0, 1, np.nan], [1, 0, 0]]), ["c", "a", "b"])
    assert network.directed and links(network) == [("c", "a"), ("b", "c")]
    assert network.unobserved.tolist() == [[1, 2]]
    symmetric = Network.from_adjacency(form([[0, 3], [3, 0]]))
    assert not symmetric.directed and symmetric.links.to_numpy().tolist() == [[0, 1, 3]]
    with pytest.raises(InputError, match="square"):
        Network.from_adjacency(form([[0, 1, 1], [1, 0, 0]]), two_mode=False)
    with pytest.raises(InputError, match=r"undirected.*\(0, 1\)"):
        Network.from_adjacency(form([[0, 1], [0, 0]]), directed=False)


def test_networkx_in_and_out():
    graph = nx.grid_2d_graph(2, 2)
    graph.add_node((5, 5))
    network = Network.from_networkx(graph)
    shares = pd.DataFrame([[0.2, 0.8]] * 4 + [[0.9, 0.1]], network.nodes)
    out = saved(network).to_networkx(shares[::-1])
    assert not out.is_directed() and nx.utils.edges_equal(out.edges, graph.edges)
    assert out.nodes[5, 5] == {"group_0": 0.9, "group_1": 0.1, "group": 0}
    assert len(Network.from_networkx(graph, directed=True).pairs) == 8
    with pytest.raises(InputError, match='label "7"'):
        Network.from_networkx(nx.Graph([(7, "7")]))


def test_from_positions_keeps_the_order_and_all_nodes():
    network = Network.from_positions(["z", "a", "m"], [[1, 0], [0, 1]], directed=False, times=[0, 1])
    assert [(list(s.nodes), s.pairs.tolist()) for s in network.snapshots()] == [(["z", "a", "m"], [[0, 1]])] * 2
    assert Network.from_positions(range(2), []).pairs.shape == (0, 2)


def test_a_direction_is_said_to_be_asked_for_only_if_it_was():
    assert "directed (assumed;" in make([(1, 2)]).describe()
    assert "directed (assumed;" in Network.from_positions(["a", "b"], [[0, 1]]).describe()
    assert "directed (as asked)" in make([(1, 2)], directed=True).describe()
    assert "undirected (as the data says)" in Network.from_networkx(nx.Graph([(1, 2)]), directed=None).describe()


def test_bundled_data():
    network = datasets.load("collegemsg")
    assert datasets.names() == ["collegemsg"]
    assert (len(network.nodes), len(network.links), len(network.pairs)) == (1_899, 59_835, 20_296)
    assert len(network.snapshots("week")) == 29
    with pytest.raises(InputError, match="collegemsg"):
        datasets.load("other")
