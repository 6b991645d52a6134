"""What is said of groups and their members, and how far another run confirms it."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, all_pairs, network_of, planted
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

import mmsbjax as mx
from mmsbjax.inference.crossover import recombine_partitions
from mmsbjax.inference.initialization import InitializationGraph
from mmsbjax.inference.merging import Merge, greedy_merges, merged_groups, profile_likelihood
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.numerics.arrays import sum_columns
from mmsbjax.plot.results import Paths

MODEL = mx.DegreeCorrectedMMSB(4)
TEAMS = np.repeat([0, 1, 2, 3], [40, 30, 30, 20])
CAMPS = np.kron(np.eye(2), np.ones((2, 2)))  # teams 0 and 1 are close, and so are 2 and 3
CHANCES = 0.005 + 0.06 * CAMPS + 0.4 * np.eye(4)


@pytest.fixture(scope="module")
def teams():
    """Node 120 works with teams 0 and 3, node 121 has one link to each of them, and node 122 has none."""
    extra = [(120, other) for other in (*range(20), *range(100, 120))] + [(121, 0), (121, 119)]
    network = network_of([*planted(TEAMS, CHANCES, 0).pairs.tolist(), *extra], nodes=range(123))
    return network, mx.fit(network, MODEL)


def test_each_merge_loses_the_least():
    flows = np.random.default_rng(0).gamma(0.4, 50, (9, 9))
    flows[3] = flows[:, 3] = 0
    merges = greedy_merges(flows, [1])

    def likelihood(merges):
        into = merged_groups(merges, 9)
        return profile_likelihood(sum_columns(sum_columns(flows, into).T, into).T)

    for step, merge in enumerate(merges):
        alive = sorted(set(range(9)) - {earlier.absorbed for earlier in merges[:step]})
        best = max(likelihood([*merges[:step], Merge(*pair, 0)]) for pair in combinations(alive, 2))
        assert likelihood(merges[: step + 1]) == pytest.approx(best)
        assert merge.loss == pytest.approx(likelihood(merges[:step]) - best, abs=1e-5)


def test_crossing_parts_merged_teams_and_keeps_the_groups_numbers():
    network, random = planted(TEAMS, CHANCES, 0), np.random.default_rng(0)
    own = np.choose(TEAMS, [0, 0, 2, 1 + 2 * (np.arange(120) % 2)])  # two teams merged, and another split
    other = (np.where(random.random(120) < 0.1, random.integers(4, size=120), TEAMS) + 1) % 4
    graph = InitializationGraph.from_data(LinkData.from_network(network), Shape(4, 4, False))
    (crossed,) = recombine_partitions(np.eye(4, dtype=np.float32)[[own, other]], [1], graph)
    by_team = pd.DataFrame(crossed.grouping).groupby(TEAMS).mean().to_numpy()
    assert np.abs(by_team[0] - by_team[1]).sum() > 0.7 and by_team[2, 2] > 0.9 and by_team[3].max() > 0.9


def test_clear_groups_are_stable_and_their_members_sure(teams):
    posterior = teams[1]
    nodes = posterior.describe_nodes()
    assert nodes.columns.tolist() == ["group", "share", "confidence", "links", "bridging"]
    assert (nodes.confidence[:120] > 0.95).all()
    assert nodes.bridging[120] > 0.2 and nodes.bridging.drop(120).max() < 0.1
    assert nodes.links[120:].tolist() == [40, 2, 0] and nodes.loc[122, :"confidence"].isna().all()
    assert (posterior.describe_groups().stability > 0.9).all() and posterior.diagnostics().ok
    assert "The groups hold" in repr(posterior) and posterior.diagnostics().verdict.startswith("The groups hold")


def kept_in(first, second):
    return (first.describe_nodes().group == second.align(first).describe_nodes().group).to_numpy(float)


@pytest.mark.long
def test_confidence_foretells_another_seeds_groups():
    network = MODEL.simulate(500, seed=2, blocks=0.005 + 0.23 * np.eye(4), evenness=1.0, links=4000)[0]
    network = network_of(network.pairs)
    first, *others = (mx.fit(network, mx.DegreeCorrectedMMSB(8), seed=seed) for seed in range(3))
    confidence, kept = first.describe_nodes().confidence, np.mean([kept_in(first, other) for other in others], axis=0)
    assert (kept < 1).sum() >= 20  # or there would be nothing to foretell
    assert confidence.mean() == pytest.approx(kept.mean(), abs=0.08)
    assert kept[confidence >= 0.9].mean() > 0.9 and kept[confidence < 0.7].mean() < 0.75


@pytest.mark.parametrize("seed", [0, 1])
def test_a_random_network_has_no_groups_to_name(seed):
    random = np.random.default_rng(seed)
    networks = [network_of(random.integers(200, size=(1500, 2))) for _ in range(5)]
    tracker = mx.ParticleFilter(MODEL, seed=seed)
    for posterior in mx.fit(networks[0], MODEL, seed=seed), [tracker.update(each) for each in networks][-1].posterior:
        nodes, diagnostics = posterior.describe_nodes(), posterior.diagnostics()
        assert nodes.confidence.max() < 0.9 and nodes.bridging.max() < 0.1
        assert not diagnostics.ok and diagnostics.verdict.startswith("The groups do not hold")
        assert "do not hold" in repr(posterior) and "leading members" not in repr(posterior)


def test_one_run_claims_nothing(teams):
    posterior = mx.fit(teams[0], MODEL, mx.Gibbs(30, chains=1))
    assert posterior.describe_nodes().confidence.isna().all() and posterior.describe_groups().stability.isna().all()
    assert "single run" in repr(posterior)


@pytest.mark.parametrize("how", ["Gibbs", "SVI", "filter"])
def test_isolated_nodes_are_not_members(how):
    pairs, model = planted(np.arange(40) // 20, 0.01 + 0.45 * np.eye(2), 0).pairs, mx.DegreeCorrectedMMSB(2)
    network = network_of(pairs, nodes=range(250))
    if how == "filter":
        posterior = mx.ParticleFilter(model).update(network).update(network).posterior
    else:
        posterior = mx.fit(network, model, getattr(mx, how)())
    if how == "Gibbs":
        block = posterior.intervals().blocks.loc[0, 0]
        assert block["lower"] < block["mean"] < block["upper"]
    assert posterior.describe_groups()["size"].tolist() == pytest.approx([20, 20], abs=1)
    assert np.diag(posterior.blocks) == pytest.approx(0.45, abs=0.1)
    assert posterior.describe_nodes().group.isna().sum() == 210
    assert Paths.of(posterior).sizes()[-1] == pytest.approx(20, abs=1)
    for picture in mx.plot.network, mx.plot.adjacency, mx.plot.memberships:
        picture(posterior, ax=Figure().subplots())


def test_coarser_results_nest_and_predict_as_the_fine_one(teams, tmp_path):
    posterior, pairs = teams[1], all_pairs(range(0, 123, 9))
    camps = posterior.coarsen(2)
    assert accuracy(camps.memberships, TEAMS // 2) == 1 and (camps.describe_groups().stability > 0.9).all()
    assert np.allclose(posterior.coarsen(3).coarsen(2).memberships, camps.memberships, atol=1e-6)
    assert np.array_equal(camps.predict(pairs), posterior.predict(pairs))
    inside = CHANCES[TEAMS[:70]][:, TEAMS[:70]].mean()
    assert camps.blocks.loc[(big := camps.describe_nodes().group[0]), big] == pytest.approx(inside, abs=0.05)
    assert len(camps.intervals().blocks) == 4 and camps.to_arviz()["posterior"].sizes["group"] == 2
    camps.save(tmp_path)
    assert mx.load(tmp_path).describe_nodes().equals(camps.describe_nodes())
    assert hierarchy.is_valid_linkage(posterior.hierarchy) and hierarchy.is_monotonic(posterior.hierarchy)
    cut = hierarchy.fcluster(posterior.hierarchy, 2, "maxclust")[posterior.describe_nodes().group[:120].to_numpy(int)]
    assert accuracy(camps.memberships, cut) == 1
    assert "no division" in repr(posterior.coarsen(1))
    with pytest.raises(mx.InputError, match="has 4 groups"):
        posterior.coarsen(5)


def test_align_numbers_groups_after_another_result(teams):
    network, first = teams
    second = mx.fit(network.subgraph(range(119, 9, -1)), MODEL, seed=1).align(first)
    second = second._regrouped(np.array([1, 2, 3, 0]), None)
    aligned, main = second.align(first), first.describe_nodes().group[10:120]
    assert aligned.describe_nodes().group.equals(main) and not second.describe_nodes().group.equals(main)
    assert np.allclose(aligned.blocks, first.blocks, atol=0.06)
    assert np.allclose(aligned.to_arviz()["posterior"]["blocks"].mean(["chain", "draw"]), aligned.blocks, atol=0.02)
    assert second.align(first.rename_groups("abcd")).describe_nodes().group[10] == "abcd"[main[10]]
    assert first.coarsen(2).align(first).describe_nodes().group[0] in first.describe_nodes().group[[0, 40]].tolist()
    assert first.align(first.coarsen(2)).groups.tolist() == [0, 1, 2, 3]
    with pytest.raises(mx.InputError, match="share no node"):
        first.align(mx.fit(network_of([("x", "y")]), MODEL, mx.Gibbs(3)))
