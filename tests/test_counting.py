"""The number of groups that is used when none is given."""

import numpy as np
import pytest
from helpers import all_pairs, network_of

import mmsbjax as mx


def uneven(nodes, groups, degree, seed, directed):
    """Degrees are log-normal, and four fifths of the links stay within a group."""
    random, team = np.random.default_rng(seed), np.arange(nodes) % groups
    activity = random.lognormal(0, 1 if groups == 1 else 0.5, nodes)
    rates = np.outer(activity, activity) * (0.8 * groups * (team == team[:, None]) + 0.2)
    linked = random.poisson(rates * degree * nodes / rates.sum()) > 0
    return network_of(np.argwhere(linked if directed else np.triu(linked)), directed=directed)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(("nodes", "groups", "degree"), [(40, 2, 10), (150, 5, 15), (900, 20, 16)])
def test_planted_groups_are_counted(nodes, groups, degree, directed):
    counts = {mx.count_groups(uneven(nodes, groups, degree, seed, directed)) for seed in range(2)}
    assert groups in counts <= {groups, groups + (nodes < 100)}


def test_random_networks_with_uneven_degrees_get_one_group():
    sizes = [(30, 5), (60, 25), (200, 3), (200, 20), (1200, 2), (1200, 25)]
    counts = [
        mx.count_groups(uneven(nodes, 1, degree, seed, seed % 2 == 0)) for nodes, degree in sizes for seed in range(4)
    ]
    assert counts.count(1) >= len(counts) - 1  # about one small network in a hundred has a pattern by chance


@pytest.mark.parametrize(
    "pairs", [[("a", "b")], all_pairs("abc"), all_pairs("abcdefgh"), [(0, n) for n in range(1, 900)]]
)
def test_networks_that_cannot_be_shuffled_get_one_group(pairs):
    assert mx.count_groups(network_of(pairs)) == 1


def test_many_small_cliques_are_capped():
    cliques = [(5 * clique + p, 5 * clique + q) for clique in range(200) for p, q in all_pairs(range(5))]
    assert mx.count_groups(network_of(cliques)) == int(len(cliques) ** 0.5 / 3)
