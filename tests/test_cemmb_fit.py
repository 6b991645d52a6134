"""Fitting CEMMB: what it recovers, and what its posterior offers."""

from itertools import permutations

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import network_of
from sklearn.metrics import roc_auc_score

import mmsbjax as mx
from mmsbjax.inference.alignment import matching_order
from mmsbjax.inference.cemmb.methods import rehearse
from mmsbjax.inference.members import Draw, collect
from mmsbjax.inference.pooling import Standing, pool_members
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.inference.runtime.replicas import stack_replicas
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.factors import Factors
from mmsbjax.posterior.influence import judge

PAPER = mx.CEMMB(3, degree_corrected=False)
SETTING = {"blocks": 0.05 + 0.75 * np.eye(3), "noise": 0.3, "initial_scale": 3**0.5, "initial_mean": 0}


def matched(found, wanted):
    orders = permutations(range(found.shape[-1]))
    return min((np.asarray(found)[..., order] for order in orders), key=lambda x: np.abs(x - wanted).sum())


def distance(found, wanted):
    return np.abs(matched(found, wanted) - wanted).sum(axis=-1).mean() / 2


def correlation(first, second):
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1]


def test_trajectories_and_their_changes_are_recovered():
    beta = np.random.default_rng(0).beta(2, 5, 50)
    network, truth = PAPER.simulate(50, seed=1, susceptibility=beta, **SETTING)
    posterior, paths = mx.fit(network.snapshots(), PAPER), truth["trajectories"]
    found = matched(posterior.trajectories, paths)
    assert distance(found, paths) < 0.13
    assert correlation(found[-1] - found[0], paths[-1] - paths[0]) > 0.75
    assert posterior.susceptibility["mean"].mean() == pytest.approx(beta.mean(), abs=0.08)
    assert correlation(posterior.susceptibility["mean"], beta) > 0.3
    bounds, order = posterior.trajectory_intervals(), matching_order(found[0], posterior.trajectories[0].to_numpy())
    assert 0.84 < ((bounds.lower <= paths[..., order]) & (paths[..., order] <= bounds.upper)).mean() < 0.96
    noise = posterior.to_arviz()["posterior"]["noise"]
    assert noise.std() < 0.08 and float(noise.mean()) == pytest.approx(0.3, abs=2.5 * float(noise.std()))
    assert posterior.diagnostics().ok and "r_hat" in posterior.diagnostics().table


@pytest.mark.long
def test_no_influence_is_found_where_there_is_none():
    network, _ = PAPER.simulate(50, seed=2, susceptibility=0, **SETTING)
    posterior = mx.fit(network.snapshots(), PAPER)
    assert posterior.susceptibility["mean"].mean() < 0.06


@pytest.mark.long
def test_svi_agrees_with_nuts():
    model = mx.CEMMB(2, degree_corrected=False)
    pinned = SETTING | {"blocks": np.array([[0.9, 0.05], [0.15, 0.7]]), "initial_scale": 2.5, "susceptibility": 0.3}
    snapshots = model.simulate(24, seed=0, times=4, **pinned)[0].snapshots()
    default, exact = (mx.fit(snapshots, model, method) for method in (mx.SVI(), mx.NUTS(150, 2, 150, max_depth=6)))
    assert distance(default.trajectories, exact.trajectories.to_numpy()) < 0.05
    assert default.susceptibility["mean"].mean() == pytest.approx(exact.susceptibility["mean"].mean(), abs=0.06)
    pairs = np.argwhere(~np.eye(24, dtype=bool))
    assert np.abs(default.predict(pairs, pair_effects=False) - exact.predict(pairs, pair_effects=False)).mean() < 0.02
    widths = [(fit.intervals().blocks["sd"].mean(), fit.susceptibility["sd"].mean()) for fit in (default, exact)]
    assert widths[0] == pytest.approx(widths[1], rel=0.2)
    exported = exact.to_arviz()
    assert exported.posterior["trajectories"].shape == (2, 150, 4, 24, 2)
    assert exported.sample_stats["diverging"].mean() < 0.02


def linked_with(chance, times, random, present=None):
    draws = (random.random((times, *chance.shape)) < chance) & ~np.eye(len(chance), dtype=bool)
    if present is not None:
        draws &= present[:, :, None] & present[:, None]
    return [network_of(np.argwhere(each)) for each in draws]


@pytest.mark.long
def test_a_network_in_which_most_pairs_link_keeps_its_groups_and_one_with_none_is_flagged():
    random, camp = np.random.default_rng(0), np.arange(44) % 2
    posterior = mx.fit(linked_with(np.where(camp[:, None] == camp, 0.9, 0.76), 8, random), mx.CEMMB(2))
    assert abs(correlation(posterior.memberships[0], camp)) > 0.9 and posterior.diagnostics().ok
    assert not mx.fit(linked_with(np.full((44, 44), 0.83), 8, random), mx.CEMMB(2)).diagnostics().ok


@pytest.mark.long
def test_a_forecast_allows_for_nodes_that_sit_snapshots_out():
    random, camp = np.random.default_rng(0), np.arange(44) % 2
    present = random.random((8, 44)) < np.where(np.arange(44) < 22, 1, 0.25)
    snapshots = linked_with(np.where(camp[:, None] == camp, 0.4, 0.05), 8, random, present)
    posterior = mx.fit(snapshots, mx.CEMMB(2), mx.SVI(sampling_steps=600))
    pairs = posterior.nodes.to_numpy()[np.argwhere(~np.eye(len(posterior.nodes), dtype=bool))]
    chance = posterior.predict(pairs, pair_effects=False)
    assert chance.sum() == pytest.approx(np.mean([len(each.pairs) for each in snapshots]), rel=0.3)
    assert chance[pairs[:, 0] >= 22].mean() < 0.6 * chance[pairs[:, 0] < 22].mean()


@pytest.fixture(scope="module")
def ragged():
    """Undirected weeks of named nodes. The third week is empty, and "n0" leaves after the first two."""
    names = [f"n{index}" for index in range(80)]
    pinned = {"level": 3.2, "activity_spread": 0.5, "activity_swing": 0.2, "susceptibility": 0.1, "initial_scale": 3}
    network, truth = mx.CEMMB(3).simulate(names, times=7, directed=False, **SETTING | pinned)
    rows = network.links.query("time != 2 and (time < 2 or (source != 'n0' and target != 'n0'))")
    rows = rows.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * rows["time"], "D"))
    network = mx.Network.from_pandas(rows, time="time", directed=False, unobserved=[("n1", "n2")])
    *past, future = network.snapshots("week")
    model = mx.CEMMB(3, shared_blocks=False, noise_prior=dist.Wishart(4.0, scale_matrix=0.03 * np.eye(3)))
    return mx.fit(past, model, mx.SVI(sampling_steps=1000)), past, future, truth["trajectories"][:6], names


def test_ragged_snapshots_are_fitted(ragged):
    posterior, past, _, paths, names = ragged
    assert posterior.times.tolist() == [snapshot.start for snapshot in past]
    assert posterior.present["n0"].tolist() == [True, True, False, False, False, False]
    assert not posterior.present.iloc[2].any()
    assert distance(posterior.trajectories.sel(node=names), paths) < 0.2
    np.testing.assert_allclose(posterior.memberships, posterior.trajectories[-1], atol=1e-5)
    np.testing.assert_allclose(posterior.blocks, posterior.blocks.T, atol=1e-6)
    bounds, narrow = posterior.trajectory_intervals(), posterior.trajectory_intervals(0.5)
    assert ((bounds.lower <= narrow.lower) & (narrow.lower < narrow.upper) & (narrow.upper <= bounds.upper)).all()
    table = posterior.susceptibility
    assert (table["lower"].between(0, table["mean"]) & table["upper"].between(table["mean"], 1)).all()


def test_predictions_for_a_fitted_snapshot_and_the_next(ragged):
    posterior, past, future, *_ = ragged
    for snapshot, time in (past[1], "2024-01-08"), (future, None):
        ends = np.column_stack(np.triu_indices(len(snapshot.nodes), 1))
        linked = (ends[:, None] == snapshot.pairs).all(axis=2).any(axis=1)
        chance = posterior.predict(snapshot.nodes.to_numpy()[ends], time=time)
        assert roc_auc_score(linked, chance) > 0.7
        assert chance.mean() == pytest.approx(linked.mean(), rel=0.2)
    best = posterior.top_links(5, new_only=True)
    np.testing.assert_allclose(best["probability"], posterior.predict(best))
    assert not set(map(tuple, best[["source", "target"]].to_numpy())) & set(
        past[0].links.set_index(["source", "target"]).index
    )
    with pytest.raises(mx.InputError, match="No snapshot starts at"):
        posterior.predict([("n1", "n2")], time="2024-01-09")


def test_saved_fit_comes_back_the_same(ragged, tmp_path):
    posterior = ragged[0].rename_groups(["a", "b", "c"])
    posterior.save(tmp_path / "fit.npz")
    loaded = mx.load(tmp_path / "fit.npz")
    assert loaded.trajectories.identical(posterior.trajectories)
    assert loaded.trajectory_intervals().identical(posterior.trajectory_intervals())
    pd.testing.assert_frame_equal(loaded.susceptibility, posterior.susceptibility)
    assert loaded.at("2024-01-08").blocks.columns.tolist() == ["a", "b", "c"]
    for time in None, posterior.times[3]:
        pairs = [("n0", "n5"), ("n7", "n3")]
        np.testing.assert_array_equal(loaded.predict(pairs, time=time), posterior.predict(pairs, time=time))


def test_arviz_export_and_checks_look_at_the_latest_snapshot(ragged):
    posterior, past, *_ = ragged
    exported = posterior.to_arviz(log_likelihood=True)
    assert exported.posterior["trajectories"].dims == ("chain", "draw", "time", "node", "group")
    assert exported.posterior["noise"].dims[2:] == ("source_group", "target_group")
    assert exported.posterior["susceptibility"].dims[2:] == ("node",)
    assert exported.posterior["time"].to_index().tolist() == posterior.times.tolist()
    assert exported.observed_data["link"].sum() == len(past[-1].pairs)
    assert "n0" not in exported.observed_data["source"].to_numpy()
    assert posterior.predictive_check(20).loc["links", "mean"] == pytest.approx(len(past[-1].pairs), rel=0.1)


def test_groups_are_aligned_across_draws_and_members():
    random = np.random.default_rng(0)
    shares, blocks = random.dirichlet([0.2] * 3, (2, 30)), random.random((2, 3, 3))
    mean, covariance = random.normal(size=3), random.random((3, 3))

    def sample(order):
        factors = Factors.of_memberships(shares, blocks).relabelled(order)
        sites = {"initial_mean": mean[order], "noise": covariance[order][:, order], "initial_scale": np.ones(())}
        return Draw(factors, sites, {}, factors[-1])

    steps = [[sample([0, 1, 2]), sample([1, 2, 0])], [sample([2, 0, 1]), sample([1, 0, 2])]]
    axes, run = {"initial_mean": 1, "noise": 2, "initial_scale": 0}, Run("NUTS", MemberKind.CHAIN, "draws", 2)
    pool = pool_members(
        run,
        collect(map(stack_replicas, steps), 2, 2, axes)[0],
        Standing.by_fit(np.array([0.0, -1.0]), 10),
        np.ones(30, bool),
        axes,
    )
    for found, wanted in [
        (pool.memberships, shares),
        (pool.blocks, blocks),
        (pool.forecasts.blocks, blocks[-1]),
        (pool.samples.senders, shares[-1]),
        (pool.sites["initial_mean"], mean),
        (pool.sites["noise"], covariance),
    ]:
        np.testing.assert_allclose(found, np.broadcast_to(wanted, found.shape))


def test_the_pair_memory_learns_from_forecasts_that_have_not_seen_their_snapshot():
    past = list(PAPER.simulate(50, seed=1, susceptibility=0.2, **SETTING)[0].snapshots())
    renamed = np.random.default_rng(0).permutation(50)
    other = [*past[:6], *(network_of(renamed[each.pairs], nodes=range(50)) for each in past[6:])]
    first, second = (SnapshotData.from_snapshots(snapshots) for snapshots in (past, other))
    for time, is_blind in (6, True), (7, False):
        forecasts = [rehearse(mx.SVI(), PAPER, data, time, 0).senders for data in (first, second)]
        assert np.array_equal(*forecasts) == is_blind


@pytest.mark.long
def test_influence_test_finds_influence():
    model = mx.CEMMB(2, degree_corrected=False)
    pinned = {"blocks": 0.01 + 0.3 * np.eye(2), "noise": 0.6, "initial_scale": 4, "susceptibility": 0.7}
    network, _ = model.simulate(80, times=6, initial_mean=0, **pinned)
    test = mx.influence_test(network.snapshots(), model, mx.SVI(steps=1500, starts=1))
    assert test.influence is True
    assert test.table["ruled_out"].to_dict() == {"neighbours": False, "mean": True, "none": True}
    assert test.table["susceptibility"]["none"] == 0


@pytest.mark.parametrize(
    ("elbos", "influence", "words"),
    [
        ([[0, -1], [-20, -22], [-90, -90]], True, "favours influence"),
        ([[0, -1], [-3, -2], [-90, -90]], None, "cannot tell following the neighbours from reverting"),
        ([[0, -300], [-40, -280], [-90, -400]], None, "cannot tell"),  # the starts disagree
        ([[-30, -30], [-2, -2], [0, 0]], False, "no sign of influence"),
    ],
)
def test_verdicts(elbos, influence, words):
    figures = np.zeros((3, 100, 2, 3))
    figures[..., 0] = np.array(elbos)[:, None] + np.random.default_rng(0).normal(size=(3, 100, 2))
    test = judge(figures, levelled=True)
    assert test.influence is influence
    assert words in test.verdict
