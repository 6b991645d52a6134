"""The parts of the predictor, each against an answer worked out apart from it."""

import numpy as np
import pandas as pd
import pytest
from helpers import planted
from scipy.special import expit

import mmsbjax as mx
from mmsbjax.models.factors import Factors
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import find, key_ends, pair_keys
from mmsbjax.prediction import leaders, sampling
from mmsbjax.prediction.activity import Activity
from mmsbjax.prediction.graph import Graph
from mmsbjax.prediction.memory import Arrival, Memory
from mmsbjax.prediction.neighbourhood import DAMPING, STEPS, Neighbourhood
from mmsbjax.prediction.regression import learn
from mmsbjax.prediction.sparse import MOST_COMPARED

NODES = 80
NOTHING = np.zeros(0, np.int64)
SOURCE, TARGET = np.nonzero(~np.eye(NODES, dtype=bool))


def links_from(random, sending, receiving, count=2000):
    return np.stack([random.choice(len(share), count, p=share) for share in (sending, receiving)], axis=1)


def taught(intervals, nodes=NODES, directed=True):
    activity = Activity()
    for index, pairs in enumerate(intervals):
        activity = activity.after(
            index, pairs, np.arange(nodes), np.full(nodes, index > 0), Observed(directed, NOTHING, NOTHING, None)
        )
    return activity


def test_activity_counts_each_end_at_three_retentions():
    activity = taught([np.array([[0, 1], [0, 2]]), np.array([[0, 1]])], nodes=3)
    assert activity.degrees[0] == pytest.approx(np.array([[1, 2, 2.7], [0, 0, 0]]))
    assert activity.degrees[2, 1] == pytest.approx([0, 0.5, 0.85])
    both = taught([np.array([[0, 1]])], nodes=2, directed=False)
    assert (both.degrees == 1).all() and both.expected_links() == 1


def test_activity_follows_lasting_rates_and_ignores_passing_ones():
    random, everyone = np.random.default_rng(0), np.arange(NODES)
    lasting = random.dirichlet(np.ones(NODES))
    activity = taught([links_from(random, lasting, random.dirichlet(np.ones(NODES))) for _ in range(12)])
    sending, receiving = activity.shares(everyone, np.ones(NODES, bool))
    assert np.abs(sending - lasting).sum() < 0.15 < np.abs(1 / NODES - lasting).sum()
    assert np.abs(receiving - 1 / NODES).sum() < 0.2  # the last interval's own degrees are 0.7 away


def test_activity_expects_only_the_links_among_known_nodes():
    activity = taught([np.array([[0, 1]])], nodes=2)
    activity = activity.after(
        1, np.array([[0, 1], [0, 2], [2, 3]]), np.arange(2), np.arange(4) < 2, Observed(True, NOTHING, NOTHING, None)
    )
    assert activity.expected_links() / activity.volume.expected() == pytest.approx((1 + 2 / 4) / 2)


def test_memory_counts_a_pairs_links_and_amounts():
    memory, observed = Memory(), Observed(True, NOTHING, NOTHING, None)
    for time, (keys, amounts) in enumerate([([5, 9], [10, 30]), ([2], [20]), ([2, 9], [40, 10])]):
        arrival = Arrival(time, np.array(keys), np.array(amounts, float), np.full(10, time > 0))
        memory, observed = memory.after(observed, arrival, np.arange(10))
    assert observed.links.tolist() == [2, 5, 9] and memory.last.tolist() == [3, 1, 3]
    assert memory.linked_when().tolist() == [0b011, 0b100, 0b101] and memory.times == [0, 1, 2]
    assert memory.counts == pytest.approx(np.array([[1.3, 1.8, 2], [1, 1, 1], [1.09, 1.64, 2]]))
    assert memory.amounts[0] == pytest.approx([2, 2.7, 2.97])  # in units of the first median, 20
    features = memory.pair_features(observed, np.array([0, 5, 1]), np.array([5, 0, 2]))
    assert features["age"] == pytest.approx([np.log(3), 0, 0]) and features["past"].tolist() == [1, 1, 0]
    assert features["reverse amount lately"] == pytest.approx([0, np.log1p(0.5 * 0.7**2), 0])
    assert memory.ages[[0, 2, 5]].tolist() == [[3, 1, 0], [2, 0, 1], [3, 0, 3]]


@pytest.mark.parametrize(("first", "kept"), [(0.0, 1e6), (1e-300, 1e6), (1e300, 1)])
def test_amounts_stay_finite_whatever_the_first_intervals_were(first, kept):
    memory, observed = Memory(), Observed(True, NOTHING, NOTHING, None)
    for time, amount in enumerate([first, 1e300]):
        arrival = Arrival(time, np.array([1]), np.array([amount]), np.full(2, time > 0))
        memory, observed = memory.after(observed, arrival, np.arange(2))
    assert memory.amounts[0, 0] == pytest.approx(kept) and np.isfinite(memory.amounts).all()


def weighted_graph(nodes, density, directed, seed=0):
    random = np.random.default_rng(seed)
    chances = 2 * density * np.outer(random.random(nodes), np.ones(nodes))
    weights = (random.random((nodes, nodes)) < chances) * random.uniform(0.2, 2, (nodes, nodes))
    weights = weights * ~np.eye(nodes, dtype=bool) if directed else np.triu(weights, 1)
    graph = Graph.of(pair_keys(*np.nonzero(weights)), weights[weights > 0], nodes, directed)
    return graph, weights if directed else weights + weights.T


@pytest.mark.parametrize("directed", [True, False])
def test_the_neighbourhood_is_what_dense_matrices_give(directed):
    graph, sent = weighted_graph(30, 0.15, directed)
    source, target = np.nonzero(~np.eye(30, dtype=bool))
    found = Neighbourhood(graph).features(source, target, {"long walks", "like senders"})
    either = np.maximum(sent, sent.T)
    degrees, out, into = either.sum(axis=1) + 1e-9, sent.sum(axis=1), sent.sum(axis=0)
    step = DAMPING * either / np.sqrt(np.outer(degrees, degrees))
    reach = sum(np.linalg.matrix_power(step, length) for length in range(STEPS["long walks"] + 1))
    likeness = (sent @ sent.T / np.sqrt(np.outer(out, out) + 1e-18) * ~np.eye(30, dtype=bool)) ** 6
    expected = {
        "common neighbours": np.log1p(either @ either),
        "allocation": np.log1p(50 * either / degrees @ either),
        "long walks": np.log1p(1e5 * reach @ reach.T),
        "like senders": np.sqrt(likeness @ sent / (likeness.sum(axis=1, keepdims=True) + 1e-12)),
    }
    if directed:
        expected["source to target through"] = np.sqrt(sent @ sent / np.sqrt(np.outer(1 + out, 1 + into)))
        expected["both receive from"] = np.sqrt(sent.T @ sent / np.sqrt(np.outer(1 + into, 1 + into)))
    for name, table in expected.items():
        assert found[name] == pytest.approx(table[source, target], abs=1e-4), name


def test_two_hubs_are_compared_on_a_sample():
    random, nodes = np.random.default_rng(0), 40_000
    first, second = (2 + np.flatnonzero(random.random(nodes - 2) < share) for share in (0.5, 0.6))
    links = np.r_[pair_keys(0 * first, first), pair_keys(0 * second + 1, second)]
    graph = Graph.of(links, np.ones(len(links)), nodes, False)
    overlap, _ = graph.common(np.array([0]), np.array([1]))
    assert len(overlap.pair) <= MOST_COMPARED
    assert graph.count(overlap) == pytest.approx(len(np.intersect1d(first, second)), rel=0.15)  # 4 standard errors


def test_the_regression_finds_a_product_and_ignores_noise():
    random = np.random.default_rng(1)
    features, offset = (
        dict(zip("abcdef", random.standard_normal((6, 20_000)), strict=True)),
        random.normal(-1, 1, 20_000),
    )
    for truth, error in (0.5 + features["a"] - 0.7 * features["b"] * features["c"], 0.15), (0 * offset, 0.04):
        regression = learn(features, offset, random.random(20_000) < expit(offset + truth)).regression
        assert np.sqrt(np.mean((regression(features) - truth) ** 2)) < error


def test_a_left_out_pair_gains_nothing_from_its_own_outcome():
    random = np.random.default_rng(2)
    table, offset = random.standard_normal((30, 400)), np.zeros(400)
    features, linked = {str(at): row for at, row in enumerate(table)}, random.random(400) < expit(table[:3].sum(axis=0))
    learned, fresh = learn(features, offset, linked), random.random(400) < expit(table[:3].sum(axis=0))
    left_out, corrections = learned.left_out, learned.regression(features)

    def loss(log_odds, outcomes):
        return np.logaddexp(0, np.where(outcomes, -log_odds, log_odds)).mean()

    assert loss(corrections, linked) + 0.04 < loss(left_out, linked)
    assert loss(left_out, linked) == pytest.approx(loss(corrections, fresh), abs=0.09)


@pytest.mark.parametrize("directed", [True, False])
def test_sampled_cases_stand_for_every_absent_pair_once(directed):
    graph, sent = weighted_graph(NODES, 0.03, directed)
    keys, random = np.unique(pair_keys(SOURCE, TARGET, directed)), np.random.default_rng(2)
    links, shares = keys[::50], random.dirichlet(np.full(NODES, 8), 2)
    shares, near = shares if directed else shares[[0, 0]], (sent + sent.T) @ (sent + sent.T) > 0
    totals = []
    for _ in range(40):
        draws = [sampling.by_shares(random, shares, 500), *sampling.by_walks(random, graph, 500)]
        cases, _ = sampling.sample_cases(links, 1, draws, lambda *ends: find(links, pair_keys(*ends)) < 0, directed)
        totals.append([cases.weight.sum(), cases.weight @ near[cases.source, cases.target]])
    error = np.std(totals, axis=0) / np.sqrt(len(totals))
    assert (np.abs(np.mean(totals, axis=0) - [len(keys), near[key_ends(keys)].sum()]) < 4 * error).all()


def test_the_highest_rates_are_found_exactly(monkeypatch):
    monkeypatch.setattr(leaders, "TILE_ROWS", 8)
    monkeypatch.setattr(leaders, "TILE_COLUMNS", 16)
    random, weights = np.random.default_rng(3), np.array([0.2, 0.8])
    senders, receivers = random.gamma(0.5, size=(2, 2, NODES, 3)).astype(np.float32)
    factors = Factors.with_activities(senders, random.random((2, 3, 3), np.float32), receivers)
    best = np.argsort(-weights @ factors.rates(SOURCE, TARGET))[:50]
    assert leaders.highest_rates(factors, weights, 50, np.not_equal, True).tolist() == list(
        pair_keys(SOURCE, TARGET)[best]
    )


@pytest.mark.parametrize("directed", [True, False])
def test_each_nodes_likeliest_links_are_nearly_the_exact_ones(directed):
    network = planted(np.arange(150) % 3, 0.02 + 0.25 * np.eye(3), 0, directed)
    posterior = mx.fit(network, mx.DegreeCorrectedMMSB(3), mx.Gibbs(30, chains=2))
    table = posterior.top_links_by_node(3)
    assert table.node.tolist() == table.source.tolist() == np.repeat(range(150), 3).tolist()
    assert table.probability.to_numpy() == pytest.approx(posterior.predict(table[["source", "target"]]))
    assert not posterior.observed.is_linked(table.source.to_numpy(), table.target.to_numpy()).any()
    exact = pd.concat(posterior.top_links(3, source=node, new_only=True) for node in range(0, 150, 10))
    assert len(exact.merge(table, on=["source", "target"])) >= 0.9 * len(exact)
    assert posterior.top_links_by_node(1, [20, 10]).node.tolist() == [20, 10]
