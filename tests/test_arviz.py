"""The export to ArviZ."""

from dataclasses import replace
from functools import partial

import arviz as az
import jax
import matplotlib
import numpy as np
import pytest
import xarray as xr

import mmsbjax as mx
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import log_likelihood
from mmsbjax.models.links import LinkData
from mmsbjax.posterior.arviz_export import Variable

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")

NAMES = ["ann", "bob", "cy", "di", "ed", "flo", "gus", "hal", "ivy"]
ADJACENCY = np.kron(np.eye(3), np.ones((3, 3))) - np.eye(9)
ADJACENCY[0, 3:6], ADJACENCY[7, 8], ADJACENCY[1, 4] = 1, 0, np.nan
NETWORK = mx.Network.from_adjacency(ADJACENCY, NAMES)
MODEL = mx.DegreeCorrectedMMSB(2)
OBSERVED_PAIRS = 9 * 8 - 1


@pytest.fixture(scope="module")
def gibbs():
    return mx.fit(NETWORK, MODEL, mx.Gibbs(sweeps=300, chains=2)).rename_groups(["core", "rim"])


@pytest.fixture(scope="module")
def svi():
    return mx.fit(NETWORK, MODEL, mx.SVI(steps=100))


def test_variables_carry_the_users_labels(gibbs):
    drawn = gibbs.to_arviz()["posterior"]
    assert drawn["memberships"].dims == ("chain", "draw", "node", "group") and drawn.sizes["chain"] == 2
    assert drawn["node"].values.tolist() == NAMES and drawn.attrs["draws_are"] == "Markov chains"
    expected = gibbs.pool.samples.block_probabilities()[..., 0, 1]
    assert np.array_equal(drawn["blocks"].sel(source_group="core", target_group="rim"), expected)


def test_summary_and_trace_plots_work(gibbs):
    matplotlib.use("Agg")
    data = gibbs.to_arviz()
    summary = az.summary(data, var_names=["blocks"])
    assert "blocks[core, rim]" in summary.index and np.isfinite(summary["r_hat"].astype(float)).all()
    az.plot_trace(data, var_names=["memberships"], coords={"node": ["ann"]})
    assert any(axes.lines for axes in matplotlib.pyplot.gcf().axes)
    matplotlib.pyplot.close("all")


@pytest.mark.parametrize("poisson", [True, False])
def test_pointwise_terms_sum_to_the_models_log_likelihood(gibbs, poisson):
    drawn = gibbs.pool.samples
    if not poisson:
        drawn = Factors.of_memberships(drawn.memberships(), drawn.block_probabilities())
    data = replace(gibbs, pool=replace(gibbs.pool, samples=drawn)).to_arviz(log_likelihood=True)
    terms, linked = data["log_likelihood"]["link"], data["observed_data"]["link"]
    assert terms.sizes["pair"] == OBSERVED_PAIRS and linked.sum() == len(NETWORK.pairs)
    total = jax.jit(log_likelihood)(drawn[1, 7], LinkData.from_network(NETWORK))
    assert float(terms[1, 7].sum()) == pytest.approx(float(total), abs=1e-3)


def test_only_observations_are_scored(gibbs):
    pairs = [("di", "ann"), ("ann", "ann"), ("bob", "ed"), ("ann", "di"), ("di", "ann")]
    linked = gibbs.to_arviz(log_likelihood=pairs)["observed_data"]["link"]
    assert linked["source"].values.tolist() == ["di", "ann"] and linked.values.tolist() == [0, 1]
    with pytest.raises(mx.InputError, match="no observed pair"):
        gibbs.to_arviz(log_likelihood=[("bob", "ed")])
    with pytest.raises(mx.InputError, match="'zed' is not in this fit"):
        gibbs.to_arviz(log_likelihood=[("bob", "zed")])


def test_loo_prefers_the_fit_to_its_own_draws_with_the_nodes_shuffled(gibbs):
    factors, order = gibbs.pool.samples, np.arange(9).reshape(3, 3).T.ravel()
    factors = replace(factors, senders=factors.senders[..., order, :], receivers=factors.receivers[..., order, :])
    shuffled = replace(gibbs.pool, samples=factors)
    fits = {"shuffled": replace(gibbs, pool=shuffled).to_arviz(True), "fitted": gibbs.to_arviz(True)}
    assert az.loo(fits["fitted"], pointwise=True).pareto_k.shape == (OBSERVED_PAIRS,)
    assert az.compare(fits).index[0] == "fitted"


def test_netcdf_keeps_everything(gibbs, tmp_path):
    data = gibbs.to_arviz(log_likelihood=True)
    data.to_netcdf(str(tmp_path / "fit.nc"))
    loaded = az.from_netcdf(str(tmp_path / "fit.nc"))
    for group, name in ("posterior", "memberships"), ("posterior", "blocks"), ("log_likelihood", "link"):
        xr.testing.assert_equal(loaded[group][name], data[group][name])


def test_thinned_statistics_line_up_with_the_draws_and_hide_no_divergence(gibbs):
    steps = np.tile(np.arange(8), (2, 1))
    statistics = {"lp": steps, "diverging": steps == 2}
    thinned = replace(
        gibbs.pool,
        samples=gibbs.pool.samples[:, :3],
        run=replace(gibbs.pool.run, statistics=statistics, steps_per_draw=3),
    )
    found = replace(gibbs, pool=thinned).to_arviz()["sample_stats"]
    assert found["lp"].values[0].tolist() == [1, 4, 7] and found["diverging"].values[0].tolist() == [0, 1, 0]


def test_svi_gives_its_draws_only_as_an_approximation_and_says_why_it_stopped(svi):
    for attempt in svi.to_arviz, svi.intervals:
        with pytest.raises(mx.InputError, match=r"too little spread.*mx\.fit\(network, model, mx\.NUTS\(\)\)"):
            attempt()
    exported = svi.to_arviz(approximate=True)
    drawn = exported["approximation"]
    assert "posterior" not in exported
    assert drawn.sizes["chain"] == 1 and drawn.attrs["draws_are"] == "variational draws"
    assert np.array_equal(
        drawn["sending"].sel(node="bob")[0], svi.pool.sites["sending"][svi.pool.shares > 0, :, 1].ravel()
    )
    assert drawn["memberships"].mean(["chain", "draw"]).values == pytest.approx(svi.memberships.to_numpy(), abs=0.01)
    assert not svi.diagnostics().ok and "step limit" in svi.diagnostics().verdict


def test_particles_are_weighted_draws_and_not_chains():
    posterior = (
        mx.ParticleFilter(MODEL, particles=3, islands=1, ess_threshold=0).update(NETWORK).update(NETWORK).posterior
    )
    data = posterior.to_arviz(approximate=True)
    assert data["approximation"]["blocks"].shape == (1, 3, 2, 2)
    assert np.array_equal(data["sample_stats"]["weight"][0], posterior.pool.weights)
    assert "not independent" in posterior.diagnostics().verdict and "r_hat" not in posterior.diagnostics().table
    scored = partial(posterior.to_arviz, log_likelihood=True, approximate=True)
    for attempt in scored, posterior.to_arviz, posterior.predictive_check, posterior.intervals:
        with pytest.raises(mx.InputError, match=r"mx\.fit"):
            attempt()


def test_a_subclass_adds_variables_and_awkward_site_names_survive(gibbs, tmp_path):
    zeros = np.zeros(gibbs.pool.samples.blocks.shape[:2])

    class Timed(mx.Posterior):
        def _variables(self):
            return super()._variables() | {"level": Variable(("time",), np.stack([zeros, zeros + 1], axis=-1))}

        def _coordinates(self):
            return super()._coordinates() | {"time": [1990, 2000]}

    draws = replace(gibbs.pool, sites={"prior/scale": zeros, "group": zeros})
    data = Timed(gibbs.nodes, "timed", draws, gibbs.observed, gibbs.correction, attributes=gibbs.attributes).to_arviz()
    data.to_netcdf(str(tmp_path / "fit.nc"))
    assert (data["posterior"]["level"].sel(time=2000) == 1).all()
    assert {"prior.scale", "group_site"} < set(data["posterior"].data_vars)
