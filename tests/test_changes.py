"""The test of change: silent where nobody changes, and right where somebody does."""

from itertools import permutations

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import network_of
from matplotlib.figure import Figure
from oracles import Z_LIMIT

import mmsbjax as mx
from mmsbjax import plot
from mmsbjax.posterior.changes.partners import Window
from mmsbjax.posterior.changes.permutation import EXCEEDANCES, permutation_test
from mmsbjax.posterior.changes.table import assess

MODEL = mx.DegreeCorrectedMMSB(3)
NODES, INTERVALS = 600, 12
TEAMS = np.arange(NODES) % 3
WITHIN = np.eye(3) + 0.05


def stream(seed, repeat=0.0, later=None, blocks=WITHIN, since=INTERVALS - 3, nodes=NODES, degree=3):
    """Three teams. `repeat` of the links last into the next interval. From `since` on, `later` has teams and blocks."""
    random, teams, linked = np.random.default_rng(seed), TEAMS[:nodes], np.zeros((nodes, nodes), bool)
    activity, networks = random.gamma(3, 1, nodes), []
    for time in range(INTERVALS):
        if time == since and later is not None:
            teams, blocks = later
        rates = np.outer(activity, activity) * blocks[teams][:, teams]
        rates *= degree * nodes / rates.sum() * (1 - repeat * (time > 0))
        linked = linked & (random.random(rates.shape) < repeat) | (random.random(rates.shape) < rates)
        networks.append(network_of(np.argwhere(linked)))
    return networks


def track(networks, **settings):
    tracker = mx.ParticleFilter(MODEL, **settings)
    for network in networks:
        tracker.update(network)
    return tracker


def with_movers(nodes=NODES):
    teams = TEAMS[:nodes].copy()
    teams[[0, 1, 5]] = 1, 2, 0
    return teams


@pytest.mark.parametrize("repeat", [0, 0.6], ids=["fresh links", "lasting ties"])
@pytest.mark.long
def test_p_values_are_uniform_where_nobody_changes(repeat):
    found = []
    for seed in range(3):
        posterior = track(stream(seed, repeat), seed=seed).posterior
        window = Window.of(posterior.observed.links, posterior.correction.memory, 3)
        found.append(assess(window, posterior.pool, 0.1).significance.p_values)
    p_values = np.concatenate(found)
    assert len(p_values) > 2.5 * NODES
    for level in 0.01, 0.05, 0.2, 0.5:
        error = np.sqrt(level * (1 - level) / len(p_values))
        # Repeated links mostly stay within a team, which makes the test a little cautious.
        assert 0.85 * level - Z_LIMIT * error < (p_values <= level).mean() < level + Z_LIMIT * error, level


def test_p_values_match_every_permutation_of_a_lopsided_node():
    random, copies = np.random.default_rng(0), 300
    weights, points = np.array([0.6, 0.1, 0, -0.1, -0.2, -0.4], np.float32), random.dirichlet([0.3, 1, 2], 6)
    orders = np.array(list(permutations(range(6))))
    exact = ((weights[orders] @ points) ** 2).sum(axis=1)
    for size in np.quantile(exact, [0.6, 0.9, 0.99], method="higher"):
        # Each copy lists the partners in its own order, so that shared permutations give it other sums.
        listed = orders[random.choice(len(orders), copies, replace=False)]
        shifts = sp.csr_array((weights[listed].ravel(), listed.ravel(), 6 * np.arange(copies + 1)))
        found = permutation_test(shifts, points.astype(np.float32), np.full(copies, size), 0.001).p_values
        chance = (exact >= size).mean()  # the permutations made are negative binomial
        assert abs((chance / found).mean() - 1) < Z_LIMIT / np.sqrt(EXCEEDANCES * copies)


def test_a_lone_change_among_many_nodes_gets_the_permutations_that_it_needs():
    count, weights = 20_000, np.repeat(np.float32([1 / 15, -1 / 15]), 15)
    shifts = sp.csr_array((np.tile(weights, count), np.tile(np.arange(30), count), 30 * np.arange(count + 1)))
    observed = np.r_[2.0, np.zeros(count - 1)]
    found = permutation_test(shifts, np.eye(2, dtype=np.float32).repeat(15, axis=0), observed, 0.1)
    assert found.p_values[0] < 0.1 / count and (found.q_values <= 0.1).tolist() == [True] + [False] * (count - 1)


@pytest.mark.parametrize("blocks", [WITHIN, 1.02 - np.eye(3)], ids=["communities", "links across"])
@pytest.mark.parametrize("since", [INTERVALS - 3, INTERVALS - 5])
def test_movers_are_listed_with_their_groups_and_dates(blocks, since):
    tracker = track(stream(1, later=(with_movers(150), blocks), blocks=blocks, since=since, nodes=150, degree=12))
    changes, groups = tracker.changes(fdr=0.02), tracker.posterior.describe_nodes().group
    assert sorted(changes.node) == [0, 1, 5] and changes.distance.is_monotonic_decreasing
    assert (changes.since == since).all() and (changes.q_value <= 0.02).all()
    assert changes["from"].tolist() == groups[30 + TEAMS[changes.node]].tolist()
    assert changes["to"].tolist() == groups[30 + with_movers()[changes.node]].tolist()
    assert tracker.changes(2, fdr=0.02).equals(changes[:2])


@pytest.mark.parametrize(
    "blocks", [np.eye(3) + 0.4, WITHIN * np.outer([3, 1, 1], [3, 1, 1])], ids=["more mixing", "one team busier"]
)
@pytest.mark.long
def test_a_shift_that_all_nodes_share_is_not_listed(blocks, monkeypatch):
    tracker = track(stream(2, later=(TEAMS, blocks), degree=12))
    assert len(tracker.changes()) <= 3
    monkeypatch.setattr("mmsbjax.posterior.changes.table.common_shifts", lambda shifts, _: 0 * shifts)
    assert len(tracker.changes(fdr=0.11)) > 20


def test_movers_stand_out_from_a_shared_shift():
    changes = track(stream(3, later=(with_movers(), np.eye(3) + 0.15), degree=15)).changes()
    assert set(changes.node[:3]) == {0, 1, 5} and len(changes) <= 5


@pytest.mark.long
def test_cemmb_is_tested_alike_and_the_pictures_follow_the_test():
    networks = stream(4, later=(with_movers(60), WITHIN), nodes=60, degree=6)[4:]
    posterior = mx.fit(networks, mx.CEMMB(3), mx.SVI(steps=600)).rename_groups("abc")
    changes = posterior.changes()
    assert sorted(changes.node) == [0, 1, 5] and (changes.since == 5).all() and set(changes.to) == set("abc")
    names = [text.get_text() for text in plot.trajectories(posterior, ax=Figure().subplots()).get_legend().get_texts()]
    assert names[:-1] == list(map(str, changes.node))


def test_an_empty_list_has_the_same_columns_and_empty_intervals_do_not_count():
    networks, nothing = stream(1, later=(with_movers(150), WITHIN), nodes=150, degree=12), network_of([])
    gapped, plain = track([*networks[:10], *[nothing] * 70, *networks[10:]]).changes(), track(networks).changes()
    assert len(plain) and gapped.equals(plain)
    for short in [nothing], networks[:1], networks[:6]:
        assert track(short).changes().empty and track(short).changes().columns.equals(plain.columns)


@pytest.mark.parametrize("options", [{"fdr": 0}, {"fdr": 10}, {"fdr": "0.1"}, {"lookback": 0}, {"n": -1}])
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(mx.InputError, match=f"^{next(iter(options))} "):
        track([network_of([(0, 1)])]).changes(**options)
