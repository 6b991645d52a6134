"""Diagnostics, intervals and predictive checks, on draws made by hand so that the right answer is known."""

import os
import subprocess
import sys
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import mmsbjax as mx
from mmsbjax.inference.members import Draw, collect
from mmsbjax.inference.pooling import Standing, pool_members
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.inference.runtime.replicas import stack_replicas
from mmsbjax.models.factors import Factors
from mmsbjax.models.simulation import draw_links
from mmsbjax.network.observed import Observed
from mmsbjax.posterior import checks

NODES = 60
HALVES, THIRDS = np.arange(NODES) // 30, (np.arange(NODES) % 3 == 0).astype(int)
BLOCKS = np.array([[0.4, 0.02], [0.1, 0.3]])
NOISE = 0.02


def factors(clusters, random):
    first = 0.1 + 0.8 * (clusters == 0) + NOISE * random.normal(size=len(clusters))
    memberships = np.stack([first, 1 - first], axis=1)
    return Factors.of_memberships(memberships, BLOCKS * np.exp(0.05 * random.normal(size=(2, 2))))


def network(directed=True):
    random = np.random.default_rng(1)
    pairs, _ = draw_links(random, factors(HALVES, random), directed)
    return mx.Network.from_positions([f"n{node:02}" for node in range(NODES)], pairs, directed=directed)


def posterior(clusterings=(HALVES,) * 3, draws=100, steps=None, data=None, weights=None, **changes):
    """Independent draws around each clustering, with every second chain's labels swapped. The first is the best."""
    random, data, count = np.random.default_rng(0), data or network(), len(clusterings)
    chains = [
        [Draw(factors(clusters, random).relabelled(np.roll([0, 1], index)), {}, {}) for _ in range(draws)]
        for index, clusters in enumerate(clusterings)
    ]
    members, _ = collect(map(stack_replicas, zip(*chains, strict=True)), draws, draws, {})
    statistics = {"log_likelihood": random.normal(size=(count, steps or draws))}
    run = Run("Gibbs", MemberKind.CHAIN, "sweeps", steps or draws, (steps or draws) // draws, statistics=statistics)
    weights = np.full(count, 1 / count) if weights is None else weights
    pool = pool_members(
        replace(run, **changes), members, Standing(-np.arange(count), weights, np.arange(count)), np.ones(NODES, bool)
    )
    return mx.Posterior.of_network(data.nodes, "a model", pool, Observed.from_network(data))


def test_chains_that_differ_only_in_their_labels_have_converged():
    found = posterior().diagnostics()
    assert found.ok and found.converged and "have converged" in found.verdict and "groups hold" in found.verdict
    assert list(found.table.index) == ["log_likelihood", "purity", "within_groups", "link_probability"]
    assert (found.table["r_hat"] < 1.03).all() and (found.table["ess_bulk"] > 150).all()
    assert found.divergences is None and "r_hat" in repr(found) and "converged" in repr(found)


def test_a_second_mode_is_named_and_widens_the_intervals():
    fit = posterior([HALVES, HALVES, THIRDS])
    found = fit.diagnostics()
    assert not found.ok and "3 independent runs agree on 0 of 2 groups" in found.verdict
    assert found.members["same_mode"].tolist() == [True, True, False]
    assert found.table.loc["link_probability", "r_hat"] > 1.3
    assert fit.intervals().memberships["sd"].max() > 0.3
    assert fit.describe_nodes().confidence.mean() < 0.8


@pytest.mark.parametrize("chains", [1, 2])
def test_a_drifting_trace_is_caught_when_only_one_draw_is_kept(chains):
    level = posterior([HALVES] * chains, draws=1, steps=300)
    assert level.diagnostics().ok and "log-likelihood alone" in level.diagnostics().verdict
    trace = level.statistics["log_likelihood"] + np.linspace(0, 5, 300)
    found = posterior([HALVES] * chains, draws=1, statistics={"log_likelihood": trace}).diagnostics()
    assert not found.converged and "Intervals are rough" in found.verdict
    assert found.ok == (chains > 1) and ("single run" in found.verdict) == (chains == 1)


@pytest.mark.parametrize("draws", [1, 2, 7])
def test_a_very_short_run_gets_no_figures(draws):
    found = posterior(draws=draws).diagnostics()
    assert not found.ok and "too short" in repr(found) and found.table.empty


def test_chains_stuck_at_different_values_have_not_converged():
    trace = np.repeat([[1.0], [2.0], [3.0]], 50, axis=1)
    assert posterior(draws=1, statistics={"log_likelihood": trace}).diagnostics().converged is False


def test_one_group_leaves_only_the_link_probabilities_to_check():
    fit, ones = posterior(), np.ones((3, 100, NODES, 1))
    drawn = Factors.of_memberships(ones, fit.pool.samples.blocks[..., :1, :1])
    single = replace(fit.pool, samples=drawn, memberships=ones[0, 0], blocks=BLOCKS[:1, :1], agreement=np.ones(3))
    fit = replace(fit, pool=single)
    assert fit.diagnostics().ok and list(fit.diagnostics().table.index) == ["log_likelihood", "link_probability"]
    assert np.allclose(fit.intervals().memberships[["lower", "upper"]], 1)


def test_divergences_and_lagging_chains_are_counted():
    diverging = np.arange(300).reshape(3, 100) % 50 == 0
    found = posterior(statistics={"diverging": diverging}, weights=np.array([0.5, 0.5, 0])).diagnostics()
    assert not found.ok and found.divergences == 6
    assert "6 of 300 transitions diverged" in found.verdict and "leave out 1 of the 3 chains" in found.verdict


def test_diagnostics_print_nothing_in_a_fresh_process(tmp_path):
    posterior([HALVES], draws=20).save(tmp_path / "fit.npz")
    program = "import sys, mmsbjax; assert len(mmsbjax.load(sys.argv[1]).diagnostics().table)"
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "fit.npz"], env=environment, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_intervals_have_the_width_of_the_draws_and_the_users_labels():
    fit = posterior(draws=300).rename_groups(["left", "right"])
    memberships, blocks = fit.intervals(0.9)
    assert (memberships["upper"] - memberships["lower"]).mean() == pytest.approx(2 * 1.645 * NOISE, rel=0.02)
    assert memberships.loc[("n59", "right"), "mean"] == fit.memberships.loc["n59", "right"]
    expected = 0.1 * np.exp(0.05 * np.array([-1.645, 1.645]))
    assert blocks.loc[("right", "left"), ["lower", "upper"]].to_numpy() == pytest.approx(expected, rel=0.015)


def test_no_number_of_particles_gives_an_interval():
    with pytest.raises(mx.InputError, match=r"A filter gives no intervals.*mx\.fit"):
        posterior([HALVES] * 100, draws=1, kind=MemberKind.PARTICLE).intervals()


@pytest.mark.parametrize("activities", [False, True])
@pytest.mark.parametrize("alike", ["blocks", "memberships", None])
def test_groups_that_cannot_be_told_apart_are_named(alike, activities):
    """The second half of the nodes is split between groups 1 and 2, on which all chains agree."""
    shares, blocks = np.eye(3)[np.r_[[0] * 30, [1, 2] * 15]], np.array([[0.4, 0.02, 0.1], [0.1, 0.3, 0.05], [0.1] * 3])
    if alike == "blocks":
        blocks = blocks[[0, 1, 1]][:, [0, 1, 1]]
    elif alike == "memberships":
        shares[30:] = 0.02 * shares[30:] + [0, 0.49, 0.49]
    found = Factors.of_memberships(shares, blocks)
    if activities:  # their scales must not matter
        scale, busy = np.array([1, 5, 0.2]), np.linspace(0.5, 2, NODES)[:, None]
        found = Factors.with_activities(busy * shares * scale, blocks / scale[:, None], shares)
    members, _ = collect([stack_replicas([Draw(found, {}, {})] * 2)], 1, 1, {})
    run = Run("SVI", MemberKind.START, "steps", 100, levelled_off=True)
    pool = pool_members(run, members, Standing.by_fit(np.zeros(2), 100), np.ones(NODES))
    fit = mx.Posterior.of_network(network().nodes, "", pool, Observed.from_network(network())).rename_groups("abc")
    assert fit.diagnostics().ok == (alike is None)
    assert fit.diagnostics().verdict.startswith("Groups b and c cannot be told apart:") == (alike is not None)


def test_an_interval_needs_enough_draws_and_a_level():
    with pytest.raises(mx.InputError, match=r"needs 19 draws.*has 9.*for longer.*level=0.8 "):
        posterior(draws=3).intervals()
    assert len(posterior(draws=3).intervals(0.8).blocks) == 4
    with pytest.raises(mx.InputError, match="between 0 and 1"):
        posterior(draws=3).intervals(90)


@pytest.mark.parametrize("directed", [True, False])
def test_observed_statistics_match_networkx(directed):
    data = network(directed)
    graph, found = data.to_networkx(), posterior(draws=2, data=data).predictive_check(2)["observed"]
    plain = graph.to_undirected()
    assert found["triangles"] == sum(nx.triangles(plain).values()) / 3
    assert found["transitivity"] == pytest.approx(nx.transitivity(plain))
    if directed:
        assert found["reciprocity"] == pytest.approx(nx.reciprocity(graph))
        assert found["in_degree_sd"] == pytest.approx(np.std([degree for _, degree in graph.in_degree]))
    else:
        assert found["degree_max"] == max(degree for _, degree in graph.degree) and "reciprocity" not in found


def test_a_sample_of_nodes_counts_triangles_without_bias(monkeypatch):
    pairs, random = network(directed=False).pairs, np.random.default_rng(0)
    arguments = random, *pairs.T, np.bincount(pairs.ravel())
    exact = checks.count_triangles(*arguments)
    monkeypatch.setattr(checks, "MOST_PATHS", 500)
    counts = np.array([checks.count_triangles(*arguments) for _ in range(200)])
    assert counts.std() > 0 and counts.mean() == pytest.approx(exact, abs=4 * counts.std() / 200**0.5)


def test_the_check_passes_the_models_own_network_and_catches_reciprocity():
    assert posterior().predictive_check(level=0.98)["consistent"].all()
    pairs = network(directed=False).pairs
    mutual = mx.Network.from_positions(network().nodes, np.concatenate([pairs, pairs[:, ::-1]]))
    found = posterior(draws=5, data=mutual).predictive_check(40).loc["reciprocity"]
    assert found["observed"] == 1 and not found["consistent"] and found["share_above"] == 0


def test_unobserved_pairs_are_left_out_of_the_replicates_too():
    adjacency = nx.to_numpy_array(network().to_networkx(), weight=None)
    adjacency[:30] = np.nan
    found = posterior(draws=5, data=mx.Network.from_adjacency(adjacency)).predictive_check(100)
    within, across = np.array([0.1, 0.9]) @ BLOCKS @ np.array([[0.1, 0.9], [0.9, 0.1]])
    assert found.loc["links", "observed"] == np.nansum(adjacency)
    assert found.loc["links", "mean"] == pytest.approx(30 * (29 * within + 30 * across), rel=0.04)
    assert found.loc["reciprocity", "mean"] == pytest.approx(within, abs=0.02)  # only these have an observed reverse
