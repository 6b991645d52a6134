"""Weights, from a network's own units to predictions in them."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import accuracy, all_pairs
from numpyro.infer.util import log_density
from scipy import stats

import mmsbjax as mx
from mmsbjax.fitting import prepare
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.simulation import draw_sites
from mmsbjax.models.weights import Weights, in_units, mean_burst

TEAMS = np.arange(30) % 2
PAIRS = np.array(all_pairs(range(30)))
MEANS = np.where(TEAMS[PAIRS[:, 0]] == TEAMS[PAIRS[:, 1]], 40.0, 15.0)
MODEL = mx.DegreeCorrectedMMSB(2)


def rows(seed=0, means=MEANS):
    """Every pair is linked, so only the weights tell of the teams."""
    weights = 1 + np.random.default_rng(seed).negative_binomial(8, 8 / (8 + means))
    return pd.DataFrame({"source": PAIRS[:, 0], "target": PAIRS[:, 1], "weight": weights})


def network(table, **options):
    return mx.Network.from_pandas(table, weight="weight", **options)


@pytest.fixture(scope="module")
def fitted():
    return mx.fit(network(rows()), MODEL)


def test_weights_find_groups_that_links_cannot(fitted):
    assert accuracy(fitted.memberships, TEAMS) == 1 and fitted.diagnostics().ok
    assert np.abs(fitted.predict_weight(PAIRS) / (MEANS + 1) - 1).mean() < 0.12  # a weight itself is off by 0.3
    assert fitted.predict_weight(PAIRS).sum() == pytest.approx(rows().weight.sum(), rel=0.02)
    assert fitted.predict(PAIRS).min() > 0.95 and fitted.hierarchy[0, 2] > 50
    assert np.sort(fitted.block_weights.to_numpy().ravel()) == pytest.approx([16, 16, 41, 41], rel=0.25)
    assert mx.plot.blocks(fitted).child_axes[0].get_ylabel() == "expected weight"
    assert mx.count_groups(network(rows())) == 2 and mx.count_groups(network(rows()), weighted=False) == 1
    assert "weighted links" in repr(fitted) and "burstiness" in fitted.to_arviz()["posterior"]


def test_weights_with_no_groups_give_none():
    noise = network(rows(means=np.full(len(PAIRS), 25.0)))
    assert not mx.fit(noise, MODEL).diagnostics().ok and mx.count_groups(noise) == 1


def test_the_unit_does_not_matter_and_a_saved_fit_keeps_it(fitted, tmp_path):
    mx.fit(network(rows().assign(weight=lambda table: table.weight / 1234.5)), MODEL).save(tmp_path / "fit")
    other = mx.load(tmp_path / "fit")
    assert other.memberships.equals(fitted.memberships)
    assert 1234.5 * other.predict_weight(PAIRS) == pytest.approx(fitted.predict_weight(PAIRS))


@pytest.mark.parametrize("seed", range(20))
def test_any_amounts_become_counts_whatever_their_unit(seed):
    random = np.random.default_rng(seed)
    amounts = [random.lognormal(0, 3, 200), random.uniform(0.5, 1, 200), random.logseries(0.9, 200)][seed % 3]
    pairs = 200 * (1 + 9 * (seed % 2))
    counts, unit = in_units(amounts.astype(float), pairs)
    scaled, other = in_units(amounts * 10.0 ** random.uniform(-200, 200), pairs)
    assert (counts == scaled).all() and counts.min() >= 1 and other > 0
    assert unit * counts.sum(dtype=float) == pytest.approx(np.minimum(amounts, 16 * np.sort(amounts)[197]).sum())
    assert seed % 3 < 2 or (counts == amounts).all()


def test_a_huge_weight_is_capped_and_costs_nothing():
    amounts = np.random.default_rng(0).logseries(0.8, 500).astype(float)
    plain, (outlying, unit) = in_units(amounts, 1e4)[0], in_units(np.r_[1e9, amounts[1:]], 1e4)
    assert unit == 1 and (outlying[1:] == plain[1:]).all() and outlying[0] < 20 * plain.max()
    # Were every weight a billion, give or take a little, the events would still be few.
    weights = Weights.of(in_units(np.random.default_rng(0).normal(1e9, 2e7, 100_000), 1e5)[0])
    assert weights.counts.mean() / mean_burst(weights.min_dispersion) == pytest.approx(4, rel=0.01)


def test_which_networks_are_weighted():
    table, counted = rows(), mx.DegreeCorrectedMMSB(2, weighted=True)
    repeated = mx.Network.from_pandas(table.loc[table.index.repeat(table.weight)])

    def counts(data, model):
        weights = prepare(data, model)[0].weights
        return weights and weights.counts.tolist()

    assert counts(network(table), MODEL) == counts(repeated, counted) != None  # noqa: E711
    assert counts(network(table, min_weight=1), counted) == counts(network(table), MODEL)
    assert counts(repeated, MODEL) is counts(network(table, min_weight=1), MODEL) is None
    assert (
        counts(network(table), mx.DegreeCorrectedMMSB(2, weighted=False)) is counts(network(table), mx.MMSB(2)) is None
    )
    assert counts(network(table.assign(weight=2.5)), MODEL) is None


def test_what_cannot_be_weighted_is_refused():
    negative = rows().assign(weight=lambda table: table.weight - 20)
    binary = mx.fit(network(rows(), min_weight=25), MODEL, mx.Gibbs(8, 1))
    for attempt, message in [
        (lambda: network(negative), "negative"),
        (lambda: mx.fit(network(negative, min_weight=-5), mx.DegreeCorrectedMMSB(2, weighted=True)), "above 0"),
        (lambda: mx.DegreeCorrectedMMSB(2, weighted="yes"), "True, False or None"),
        (lambda: mx.CEMMB(2, degree_corrected=False, weighted=True), "no weights"),
        (lambda: binary.predict_weight([(0, 1)]), "no weights"),
    ]:
        with pytest.raises(mx.InputError, match=message):
            attempt()


def test_a_simulated_burstiness_is_recovered():
    model = mx.DegreeCorrectedMMSB(2, weighted=True)
    data, _ = model.simulate(150, blocks=[[0.6, 0.05], [0.1, 0.3]], evenness=2.0, burstiness=2.0)
    draws = mx.fit(data, model).pool.sites["burstiness"]
    assert abs(draws.mean() - 2) < 4 * draws.std() < 0.3


def own_model(weighted):
    def model(data):
        blocks = numpyro.sample("blocks", dist.LogNormal(jnp.ones((2, 2)), 2).to_event(2))
        shares = numpyro.sample("memberships", dist.Dirichlet(jnp.full((data.num_nodes, 2), 0.3)).to_event(1))
        mx.observe(data, shares, blocks, sending=jnp.ones(data.num_nodes), weighted=weighted)

    return model


def test_observe_models_weights_as_the_built_in_model_does():
    posterior = mx.fit(network(rows()), own_model(None), mx.SVI(starts=1))
    assert accuracy(posterior.memberships, TEAMS) == 1
    assert posterior.predict_weight(PAIRS).sum() == pytest.approx(rows().weight.sum(), rel=0.05)
    assert prepare(network(rows()), own_model(False))[0].weights is None
    assert prepare(network(rows(), min_weight=1), own_model(True))[0].weights is not None


def test_a_filter_follows_weights_and_resumes(tmp_path):
    tracker, busy = mx.ParticleFilter(MODEL), MEANS * np.where(PAIRS[:, 0] < 6, 3, 1)
    for seed in range(3):
        tracker.update(network(rows(seed, busy)))
    tracker.save(tmp_path / "filter")
    resumed = mx.load(tmp_path / "filter").update(network(rows(3, busy))).posterior
    assert resumed.memberships.equals(tracker.update(network(rows(3, busy))).posterior.memberships)
    assert accuracy(resumed.memberships, TEAMS) == 1
    assert np.abs(resumed.predict_weight(PAIRS) / (busy + 1) - 1).mean() < 0.15
    with pytest.raises(mx.InputError, match="this interval has none"):
        tracker.update(mx.Network.from_pandas(rows()))


def test_cemmb_has_the_same_likelihood_and_follows_the_heavier_neighbours():
    model = mx.CEMMB(2, weighted=True)
    data, truth = model.simulate(8, times=2, level=2.0, burstiness=1.0, seed=1)
    snapshots = SnapshotData.from_snapshots(model.aligned(data.snapshots(1)))
    sites, factors = draw_sites(model, snapshots, 0, {})
    counts = np.zeros((2, 8, 8))
    counts[data.links.time, data.links.source, data.links.target] = data.links.weight
    rates, burstiness = factors.senders @ factors.blocks @ factors.receivers.mT, sites["burstiness"]
    expected = stats.nbinom.logpmf(counts, rates / burstiness, np.exp(-burstiness))[:, ~np.eye(8, dtype=bool)].sum()
    found = jax.jit(lambda: log_density(model, (snapshots,), {}, sites)[1]["poisson_links"]["fn"].log_factor)()
    assert truth["burstiness"] == 1 and counts.max() > 3 and found == pytest.approx(expected, rel=1e-4)
    first = counts[0] / np.maximum(counts[0].sum(axis=1, keepdims=True), 1)
    assert snapshots.neighbours.weight[: np.count_nonzero(first)] == pytest.approx(first[first > 0])


def test_cemmb_fits_weights():
    method = mx.SVI(300, starts=1, sampling_steps=300)
    posterior = mx.fit([network(rows(seed)) for seed in range(3)], mx.CEMMB(2), method)
    assert accuracy(posterior.memberships, TEAMS) == 1
    assert posterior.predict_weight(PAIRS, time=1).sum() == pytest.approx(rows(1).weight.sum(), rel=0.05)
    assert posterior.predict_weight(PAIRS).sum() == pytest.approx((MEANS + 1).sum(), rel=0.15)
