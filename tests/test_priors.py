"""Swapped priors and users' own models.

Priors are leaves of a model, so tests that keep a prior's family and the network's shape share compiled code.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.distributions import constraints, transforms

import mmsbjax as mx
from mmsbjax import storage
from mmsbjax.inference.alignment import matching_order
from mmsbjax.inference.gradient.unconstrained import log_joint, position_of
from mmsbjax.models import recipes
from mmsbjax.models.links import LinkData

# Unequal groups, a hub, a node that only receives, one-way links between the groups, and two unobserved pairs.
TARGETS = {
    0: [1, 2, 3, 4, 6, 7],
    1: [0, 2, 3],
    2: [0, 1, 4, 7],
    3: [0, 1, 2],
    4: [0, 3, 8],
    5: [6, 7],
    6: [5, 7],
    7: [5],
}
ADJACENCY = np.zeros((9, 9))
for source, targets in TARGETS.items():
    ADJACENCY[source, targets] = 1
ADJACENCY[1, 4] = ADJACENCY[7, 6] = np.nan
NETWORK = mx.Network.from_adjacency(ADJACENCY)
ALL_PAIRS = np.nonzero(1 - np.eye(9))

DC = mx.DegreeCorrectedMMSB
EVEN, OFF_DIAGONAL = np.ones((2, 2), np.float32), 1 - np.eye(2, dtype=np.float32)
METHODS = {
    "Gibbs": mx.Gibbs(sweeps=300, chains=1),
    "SVI": mx.SVI(steps=400, starts=1),
    "NUTS": mx.NUTS(draws=50, chains=1, warm_up=200, max_depth=6),
}


def conjugate(kind, mixed=False, crossing=False):
    """The default priors, or strong ones: that memberships are even, or that links run between the groups."""
    mean = 0.02 + 0.4 * OFF_DIAGONAL
    blocks = dist.Gamma(300 * EVEN, 300 / mean) if kind is DC else dist.Beta(300 * EVEN, 300 * (1 - mean) / mean)
    return kind(2, 200.0 if mixed else None, blocks if crossing else None)


def non_conjugate(kind, mixed=False, crossing=False):
    centre, scale = (-4 + 3.5 * OFF_DIAGONAL, 0.05 * EVEN) if crossing else (-1.5 * EVEN, 1.2 * EVEN)
    logit_normal = dist.TransformedDistribution(dist.Normal(centre, scale), transforms.SigmoidTransform())
    blocks = dist.LogNormal(centre, scale) if kind is DC else logit_normal
    return kind(2, mx.priors.LogisticNormal(2, 0.1 if mixed else 2.0), blocks)


def run(model, method):
    if method == "ParticleFilter":
        return mx.ParticleFilter(model, particles=2).update(NETWORK).update(NETWORK).posterior
    return mx.fit(NETWORK, model, METHODS[method])


def summaries(posterior):
    """For each draw, every pair's link probability and every node's purity. Neither depends on the labels."""
    factors = posterior.pool.samples
    purity = (factors.memberships() ** 2).sum(axis=-1)
    return np.concatenate([factors.probabilities(*ALL_PAIRS), purity], axis=-1)


def mean_and_error(values):
    import arviz as az
    import xarray as xr

    error = az.mcse(xr.Dataset({"x": (("chain", "draw", "part"), values)}), method="mean")["x"].values
    return values.mean(axis=(0, 1)), error


@pytest.mark.parametrize("priors", [conjugate, non_conjugate])
@pytest.mark.long
def test_gibbs_and_nuts_agree_within_monte_carlo_error(priors):
    methods = mx.Gibbs(sweeps=3000, chains=2), mx.NUTS(draws=500, chains=2, warm_up=200, max_depth=6)
    gibbs, nuts = (mean_and_error(summaries(mx.fit(NETWORK, priors(DC), method))) for method in methods)
    error = np.hypot(gibbs[1], nuts[1])
    scores = (gibbs[0] - nuts[0]) / error
    assert np.median(error) < 0.02  # or agreement would mean little
    assert np.abs(scores).max() < 4  # a false alarm in 200 runs, over these 81 quantities
    assert np.sqrt((scores**2).mean()) < 1.6


CASES = [(DC, priors, method) for priors in (conjugate, non_conjugate) for method in (*METHODS, "ParticleFilter")]
CASES += [(mx.MMSB, conjugate, "Gibbs"), *((mx.MMSB, non_conjugate, m) for m in ("Gibbs", "ParticleFilter"))]


@pytest.mark.parametrize(("kind", "priors", "method"), CASES)
def test_a_strong_membership_prior_moves_the_result(kind, priors, method):
    fits = (run(priors(kind, mixed=mixed), method) for mixed in (False, True))
    weak, strong = (fit.pool.samples.memberships().std(axis=-2).mean() for fit in fits)
    assert strong < 0.1 and weak > 0.25  # how much the nodes differ


@pytest.mark.parametrize(("kind", "priors", "method"), CASES)
def test_a_strong_block_prior_moves_the_result(kind, priors, method):
    blocks = (run(priors(kind, crossing=crossing), method).pool.samples.blocks for crossing in (False, True))
    weak, strong = ((np.einsum("...gg->...", part) / part.sum(axis=(-2, -1))).mean() for part in blocks)
    assert strong < 0.07 and weak > 0.35  # the diagonal's share


def test_gibbs_keeps_to_a_bound_that_the_data_push_against():
    network, _ = mx.MMSB(1).simulate(40, blocks=0.6)
    blocks = mx.fit(network, mx.MMSB(1, block_prior=dist.Uniform(0.1, 0.2)), METHODS["Gibbs"]).pool.samples.blocks
    slope = len(network.pairs) / 0.2 - (40 * 39 - len(network.pairs)) / 0.8  # of the log-likelihood, at the bound
    assert blocks.max() <= 0.2 and 0.2 - blocks.mean() == pytest.approx(1 / slope, rel=0.5)


@pytest.mark.parametrize("method", ["SVI", "NUTS"])
def test_a_concentration_of_a_hundredth_is_stable(method):
    posterior = run(DC(2, membership_prior=0.01), method)
    assert all(np.isfinite(trace).all() for trace in posterior.statistics.values())
    assert posterior.pool.samples.memberships().max(axis=-1).mean() > 0.9
    assert posterior.info.get("divergences", 0) <= 2


@pytest.mark.parametrize(("kind", "strength", "chains"), [(DC, 4, 2), (DC, 200, 1), (mx.MMSB, 4, 1)])
@pytest.mark.long
def test_ninety_percent_intervals_cover_about_ninety_percent(kind, strength, chains):
    random, covered = np.random.default_rng(0), {"memberships": [], "blocks": []}
    model = kind(2, 0.5, block_prior=mx.priors.Assortative(2, within=0.6, between=0.05, strength=strength))
    for seed in range(30):
        # The prior is drawn here, since `simulate` would compile its samplers for every network.
        sites = {"memberships": random.dirichlet([0.5, 0.5], 40)}
        if kind is DC:
            evenness = random.lognormal(size=2)
            sending, receiving = random.gamma(evenness, 1 / evenness, (40, 2)).T
            sites |= {"evenness": evenness, "sending": sending, "receiving": receiving, "links": 160}
            sites["blocks"] = random.gamma(model.blocks.concentration, 1 / model.blocks.rate)
        else:
            sites["blocks"] = random.beta(model.blocks.linked, model.blocks.absent)
        network, truth = model.simulate(40, seed=seed, **sites)
        posterior = mx.fit(network, model, mx.Gibbs(sweeps=900, chains=chains), seed=seed)
        order = matching_order(truth["membership_shares"], posterior.memberships.to_numpy())
        true = truth["membership_shares"][:, order], truth["block_probabilities"][np.ix_(order, order)]
        for hits, table, values in zip(covered.values(), posterior.intervals(0.9), true, strict=True):
            hits.extend((table["lower"] <= values.ravel()) & (values.ravel() <= table["upper"]))
    for hits in covered.values():
        by_network = np.reshape(hits, (30, -1)).mean(axis=1)  # hits within a network are not independent
        error = by_network.std(ddof=1) / np.sqrt(30)
        assert error < 0.05 and abs(by_network.mean() - 0.9) < 3 * error


def test_logistic_normal_integrates_to_one_and_matches_its_sampler():
    prior, steps = mx.priors.LogisticNormal(3, scale=0.8), 400
    first, second = ((cells.ravel() + 1 / 3) / steps for cells in np.indices((steps, steps)))
    grid = np.stack([first, second, 1 - first - second], axis=1)[first + second < 1]
    mass = np.exp(jax.jit(prior.log_prob)(grid)) / steps**2
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    draws = np.asarray(jax.jit(lambda key: prior.sample(key, (20_000,)))(jax.random.key(0)))
    for quantity in (lambda x: x[:, 0], lambda x: x[:, 2] ** 2, lambda x: x.max(axis=1), lambda x: np.log(x[:, 1])):
        values = quantity(draws)
        assert values.mean() == pytest.approx(mass @ quantity(grid), abs=4 * float(values.std()) / 20_000**0.5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DC(3, dist.Dirichlet(np.ones(2))), r"3 groups.*shape \(2,\)"),
        (lambda: DC(3, mx.priors.LogisticNormal(4)), r"3 groups.*shape \(4,\)"),
        (lambda: DC(2, dist.Dirichlet(np.ones((9, 2)))), "mx.observe"),
        (lambda: DC(2, dist.Normal(0.0, 1.0)), "not on the simplex"),
        (lambda: DC(2, [0.1, 0.2]), r"Dirichlet\(alphas\)"),
        (lambda: DC(2, 0), "above 0"),
        (lambda: DC(2, block_prior=dist.Normal(0.0, 1.0)), "positive numbers"),
        (lambda: DC(2, block_prior=dist.Poisson(1.0)), "positive numbers"),
        (lambda: DC(2, block_prior=0.1), "NumPyro distribution"),
        (lambda: DC(2, block_prior=mx.priors.Assortative(3)), r"2 by 2.*\(3, 3\)"),
        (lambda: mx.MMSB(2, block_prior=dist.Gamma(1.0, 1.0)), "probabilities"),
        (lambda: mx.MMSB(2, block_prior=dist.Uniform(0.0, 2.0)), "probabilities"),
        (lambda: mx.priors.LogisticNormal(2, np.ones(2)), "one scale"),
        (lambda: mx.priors.LogisticNormal(2, jnp.array(-1.0)), "above 0"),
        (lambda: mx.priors.Assortative(2, within=0.1, between=0.5), "between <= within"),
    ],
)
def test_a_wrong_shape_or_support_is_refused_at_construction(build, message):
    with pytest.raises(mx.InputError, match=message):
        build()


def own_model(data):
    with numpyro.plate("nodes", data.num_nodes):
        memberships = numpyro.sample("memberships", dist.Dirichlet(np.ones(2)))
    mx.observe(data, memberships, numpyro.sample("blocks", dist.Beta(EVEN, EVEN).to_event(2)))


def test_a_sample_shape_means_what_a_plate_does():
    def shaped(data):
        memberships = numpyro.sample("memberships", dist.Dirichlet(np.ones(2)), sample_shape=(data.num_nodes,))
        mx.observe(data, memberships, numpyro.sample("blocks", dist.Beta(1, 1), sample_shape=(2, 2)))

    def density(program):
        return log_joint(program, data, position_of(program, data, {"memberships": np.array([0.2, 0.8])}))

    data = LinkData.from_network(NETWORK)
    with_shape, with_plate = jax.jit(lambda: (density(shaped), density(own_model)))()
    assert np.isfinite(with_plate) and np.isclose(with_shape, with_plate)


class Subclass(mx.MMSB):
    """It may have another density, for all that a kernel knows."""


@pytest.mark.parametrize(
    ("attempt", "works"),
    [
        (lambda: mx.fit(NETWORK, own_model, mx.Gibbs()), "mx.SVI"),
        (lambda: mx.fit(NETWORK, Subclass(2), mx.Gibbs()), "mx.NUTS"),
        (lambda: mx.ParticleFilter(own_model), "mx.SVI"),
        (lambda: mx.fit(NETWORK, DC(2), mx.CollapsedGibbs()), "MMSB only"),
        (lambda: mx.fit(NETWORK, mx.MMSB(2, block_prior="estimate"), mx.SVI()), "Gibbs"),
        (lambda: mx.fit(NETWORK, mx.MMSB(2, block_prior="estimate"), mx.NUTS()), "Gibbs"),
        (lambda: mx.fit(NETWORK, lambda data: None), "mx.observe"),
        (lambda: mx.fit(NETWORK, lambda data: numpyro.sample("role", dist.Bernoulli(0.5))), "summed out"),
    ],
)
def test_a_combination_that_cannot_work_names_one_that_does(attempt, works):
    with pytest.raises(mx.InputError, match=works):
        attempt()


def test_a_fit_with_swapped_priors_saves_and_loads(tmp_path):
    posterior = run(non_conjugate(DC), "Gibbs")
    posterior.save(tmp_path / "fit.npz")
    loaded = mx.load(tmp_path / "fit.npz")
    assert loaded.intervals().memberships.equals(posterior.intervals().memberships)
    assert loaded.predict([(0, 5)]) == posterior.predict([(0, 5)])


@pytest.mark.parametrize("kind", [DC, mx.MMSB])
def test_a_filter_with_swapped_priors_goes_on_exactly(kind, tmp_path):
    tracker = mx.ParticleFilter(non_conjugate(kind), particles=2).update(NETWORK)
    tracker.save(tmp_path / "filter.npz")
    resumed = mx.load(tmp_path / "filter.npz").update(NETWORK)
    assert resumed.posterior.memberships.equals(tracker.update(NETWORK).posterior.memberships)


class OwnPrior(dist.Beta):
    pass


def test_a_filter_whose_prior_is_the_users_own_class_needs_its_model(tmp_path):
    model = mx.MMSB(2, block_prior=OwnPrior(1.0, 3.0))
    mx.ParticleFilter(model, particles=3).save(tmp_path / "filter.npz")
    with pytest.raises(mx.InputError, match=r"mx.load\(path, model="):
        mx.load(tmp_path / "filter.npz")
    resumed = mx.load(tmp_path / "filter.npz", model=model)
    assert resumed.model is model and resumed.settings.particles == 3


@pytest.mark.parametrize(
    ("build", "value"),
    [
        (lambda: dist.Gamma(2.0, 5.0).expand((2, 2)).to_event(2), 0.3 * EVEN),
        (lambda: dist.BetaProportion(0.2, 4.0), 0.3),
        (lambda: dist.TruncatedNormal(0.1, 0.2, low=0.0, high=0.9), 0.3),
        (lambda: mx.priors.LogisticNormal(2, jnp.array(2.0)), np.array([0.3, 0.7])),
        (
            lambda: dist.TransformedDistribution(
                dist.Beta(1.0, 2.0), transforms.AffineTransform(0.1, 0.5, domain=constraints.unit_interval)
            ),
            0.3,
        ),
        (
            lambda: dist.MixtureGeneral(
                dist.Categorical(np.array([0.3, 0.7])), [dist.Dirichlet(np.ones(2)), mx.priors.LogisticNormal(2)]
            ),
            np.array([0.3, 0.7]),
        ),
    ],
)
def test_numpyros_own_priors_come_back_from_a_file_unchanged(build, value, tmp_path):
    prior = build()
    storage.save(tmp_path / "prior.npz", "recipe", recipes.recipe(prior))
    rebuilt = storage.load(tmp_path / "prior.npz", {"recipe": recipes.rebuild})
    before, after = jax.jit(lambda value: (prior.log_prob(value), rebuilt.log_prob(value)))(value)
    assert np.isfinite(before) and np.isclose(before, after, atol=1e-6) and rebuilt.shape() == prior.shape()


def test_node_covariates_shift_the_memberships():
    """The worked example of docs/priors.md."""
    random = np.random.default_rng(0)
    age = random.normal(size=100)
    shares = 1 / (1 + np.exp(-(2.0 * age + random.normal(size=100))))
    network, _ = mx.MMSB(2).simulate(
        100, memberships=np.stack([shares, 1 - shares], axis=1), blocks=[[0.6, 0.02], [0.02, 0.4]]
    )

    def with_covariates(data):
        effect = numpyro.sample("effect", dist.Normal(0, 3))
        blocks = numpyro.sample("blocks", mx.priors.Assortative(2).to_event(2))
        with numpyro.plate("nodes", data.num_nodes):
            leaning = numpyro.sample("leaning", dist.Normal(effect * age, 1))
        mx.observe(data, jax.nn.sigmoid(jnp.stack([leaning, -leaning], axis=1)), blocks)

    posterior = mx.fit(network, with_covariates, mx.NUTS(draws=150, chains=1, warm_up=150, max_depth=5))
    data = posterior.to_arviz()["posterior"]
    effect = np.abs(data["effect"].values)  # its sign depends on which group is called the first
    assert effect.std() < 0.4 and effect.mean() == pytest.approx(2.0, abs=3 * float(effect.std()))
    assert abs(np.corrcoef(posterior.memberships[0], shares)[0, 1]) > 0.9
    assert data["leaning"].dims == ("chain", "draw", "node")
    assert "effect" in posterior.diagnostics().table.index
