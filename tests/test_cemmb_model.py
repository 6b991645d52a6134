"""CEMMB's program, against the paper's equations written out pair by pair."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from oracles import assert_centred
from scipy.linalg import helmert
from scipy.special import softmax
from scipy.stats import multivariate_normal, norm

import mmsbjax as mx
from mmsbjax.inference.cemmb import guide as cemmb_guide
from mmsbjax.inference.gradient import langevin
from mmsbjax.inference.gradient.langevin import Schedule
from mmsbjax.inference.runtime.replicas import stack_replicas
from mmsbjax.models.cemmb.dynamics import neighbour_mean
from mmsbjax.models.cemmb.likelihood import snapshots_log_likelihood
from mmsbjax.models.cemmb_data import LINKS_AT_ONCE, SnapshotData
from mmsbjax.models.factors import Factors
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.numerics.random import derive_keys

TIMES, NODES, GROUPS = 4, 5, 3
BASIS = helmert(GROUPS)
BLOCKS = np.array([[0.8, 0.1, 0.3], [0.05, 0.6, 0.2], [0.4, 0.15, 0.9]])
BETA, MEAN = np.array([0.1, 0.9, 0.5, 0.3, 0.7]), np.array([0.5, -1.0, 0.2])
COVARIANCE = np.array([[0.5, 0.2, 0.0], [0.2, 0.3, -0.1], [0.0, -0.1, 0.9]])
FIXED = {"susceptibility_prior": BETA, "initial_mean_prior": MEAN, "initial_scale_prior": 1.5}

# Node 4 is missing at time 1, time 2 has no link, and some pairs are unobserved, by list or by bucket.
LINKS = [[(0, 1), (0, 2), (1, 4), (2, 3)], [(0, 3), (1, 2), (1, 3)], [], [(0, 4), (2, 3)]]
BACKWARD = [[(3, 0), (1, 0)], [(2, 0)], [], [(4, 1)]]
UNOBSERVED = [[(1, 3)], [(0, 1)], [(0, 1), (2, 4)], []]
BUCKETS = HiddenBuckets(np.array([0, 0, 1, 0, 2]), np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]], bool))
PRESENT = np.ones((TIMES, NODES), bool)
PRESENT[1, 4] = False


def tiny(directed):
    links = [forward + backward * directed for forward, backward in zip(LINKS, BACKWARD, strict=True)]
    arrays = [[np.array(pairs, int).reshape(-1, 2) for pairs in by_time] for by_time in (links, UNOBSERVED)]
    return links, SnapshotData.from_pairs(PRESENT, arrays[0], directed, arrays[1], BUCKETS)


def observed_pairs(directed):
    for time, p, q in product(range(TIMES), range(NODES), range(NODES)):
        known = PRESENT[time, p] and PRESENT[time, q] and (p, q) not in UNOBSERVED[time] and {p, q} != {2, 4}
        if known and (p != q if directed else p < q):
            yield time, p, q


def transition_mean(positions, links, time, p, directed):
    met = [b for a, b in links[time] if a == p] + [a for a, b in links[time] if b == p and not directed]
    return (1 - BETA[p]) * positions[time, p] + BETA[p] * positions[time, met or [p]].mean(axis=0)


def run(model, data, values):
    density, trace = jax.jit(lambda values: _run(model, data, values))(values)
    return float(density), jax.device_get(trace)


def _run(model, data, values):
    density, trace = log_density(model, (data,), {}, values)
    return density, {name: site["value"] for name, site in trace.items()}


@pytest.mark.parametrize(("directed", "noise", "shared"), [(True, 0.4, True), (False, COVARIANCE, False)])
def test_density_is_the_papers_equation_1(directed, noise, shared):
    random, (links, data) = np.random.default_rng(0), tiny(directed)
    blocks = np.tile(BLOCKS, (TIMES, 1, 1)) if shared else random.uniform(0.05, 0.95, (TIMES, GROUPS, GROUPS))
    model = mx.CEMMB(GROUPS, False, shared_blocks=shared, sparsity=0.2, noise_prior=noise, **FIXED)
    innovations = random.normal(size=(TIMES, NODES, GROUPS - 1))
    density, trace = run(model, data, {"innovations": innovations, "blocks": blocks[0] if shared else blocks})

    positions = trace["positions"].astype(float)
    step = BASIS @ noise @ BASIS.T if np.ndim(noise) else noise**2 * np.eye(2)
    expected = multivariate_normal(BASIS @ MEAN, 1.5**2 * np.eye(2)).logpdf(positions[0]).sum()
    for time, p in product(range(TIMES - 1), range(NODES)):
        mean = transition_mean(positions, links, time, p, directed)
        expected += multivariate_normal(mean, step).logpdf(positions[time + 1, p])
    memberships = softmax(positions @ BASIS, axis=-1)
    for time, p, q in observed_pairs(directed):
        total = 0
        for g, h in product(range(GROUPS), repeat=2):
            chance = 0.8 * blocks[time][(g, h) if directed else (min(g, h), max(g, h))]
            total += (
                memberships[time, p, g] * memberships[time, q, h] * (chance if (p, q) in links[time] else 1 - chance)
            )
        expected += np.log(total)
    # The program is stated in the innovations, and Eq. 1 in the positions.
    jacobian = NODES * (2 * np.log(1.5) + (TIMES - 1) * np.linalg.slogdet(step)[1] / 2)
    assert density - jacobian == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("directed", [True, False])
def test_degree_corrected_likelihood_is_the_sum_over_pairs(directed):
    (links, data), model = tiny(directed), mx.CEMMB(GROUPS, block_prior=BLOCKS, noise_prior=0.4, **FIXED)

    def draw():
        trace = handlers.trace(handlers.substitute(handlers.seed(model, 1), {"level": jnp.arange(4.0) / 2}))
        sites = trace.get_trace(data)
        return {name: site["value"] for name, site in sites.items()}, sites["poisson_links"]["fn"].log_factor

    sites, found = jax.device_get(jax.jit(draw)())
    activities = np.exp(
        sites["activity_spread"] * sites["activity_offsets"] + sites["activity_swing"] * sites["activity_shocks"]
    )
    memberships, expected = softmax(sites["positions"] @ BASIS, axis=-1), 0
    blocks = BLOCKS if directed else np.triu(BLOCKS) + np.triu(BLOCKS, 1).T
    for time, p, q in observed_pairs(directed):
        rate = np.exp(time / 2) / NODES * activities[time, p, 0] * activities[time, q, -1]
        rate *= memberships[time, p] @ blocks @ memberships[time, q]
        expected += np.log(-np.expm1(-rate)) if (p, q) in links[time] else -rate
    assert found == pytest.approx(expected, rel=1e-4)


def test_neighbour_mean_and_its_gradient_match_a_dense_matrix():
    random = np.random.default_rng(0)
    linked = random.random((3, 60, 60)) < np.array([0.01, 0.7, 0.05])[:, None, None]
    assert linked[1].sum() > 2 * LINKS_AT_ONCE
    data = SnapshotData.from_pairs(np.ones((3, 60), bool), [np.argwhere(each) for each in linked], True)
    values, weights = random.normal(size=(2, 60, 2)).astype(np.float32)

    @jax.jit
    def both_ways(time):
        mean, backward = jax.vjp(lambda values: neighbour_mean(data.neighbours, time, values), values)
        return mean, backward(weights)[0]

    for time, each in enumerate(linked):
        matrix = each / np.maximum(each.sum(axis=1, keepdims=True), 1)
        np.testing.assert_allclose(both_ways(time), [matrix @ values, matrix.T @ weights], atol=1e-5)


def test_guide_is_the_exact_smoother_of_a_node_whose_neighbour_is_known():
    """Node 0 follows node 1, which is held fast. Its path is then jointly normal given the pseudo-observations."""
    beta, noise, initial = 0.4, 0.5, 1.5
    fixed = {"susceptibility_prior": [beta, 0], "noise_prior": noise, "initial_scale_prior": initial}
    model = mx.CEMMB(2, False, block_prior=0.5, initial_mean_prior=0, **fixed)
    data = SnapshotData.from_pairs(np.ones((3, 2), bool), [np.array([[0, 1]])] * 3, True)
    seen, leader, precision = np.array([2.0, -1.0, 0.5]), np.array([1.0, -2.0, 0.0]), np.array([0.5, 3.0, 8.0])
    observations, precisions = np.c_[seen, leader][..., None], np.c_[precision, [1e6] * 3][..., None]
    guide = cemmb_guide.Guide({}, {}, observations.astype(np.float32), np.log(precisions).astype(np.float32))
    draw = jax.vmap(lambda key: cemmb_guide.draw(key, guide, model, data)[0].path.positions[:, 0, 0])
    drawn = np.asarray(jax.jit(draw)(derive_keys(20_000, 0)))

    steps = (np.eye(3) - (1 - beta) * np.eye(3, k=-1)) / np.array([initial, noise, noise])[:, None]
    covariance = np.linalg.inv(steps.T @ steps + np.diag(precision))
    mean = covariance @ (steps.T @ np.r_[0, beta * leader[:2] / noise] + precision * seen)
    np.testing.assert_allclose(drawn.mean(axis=0), mean, atol=4 * np.sqrt(covariance.max() / len(drawn)))
    np.testing.assert_allclose(np.cov(drawn.T), covariance, atol=4 * covariance.max() * np.sqrt(2 / len(drawn)))


def test_the_gradient_of_the_links_in_chunks_is_that_of_the_dense_sum():
    random = np.random.default_rng(0)
    linked = (random.random((2, 50, 50)) < np.array([0.05, 0.6])[:, None, None]) & ~np.eye(50, dtype=bool)
    data = SnapshotData.from_pairs(np.ones((2, 50), bool), [np.argwhere(each) for each in linked], True)
    parts = [random.gamma(2, 0.2, shape).astype(np.float32) for shape in ((2, 50, 3), (2, 3, 3), (2, 50, 3))]

    def dense(factors):
        rates = factors.senders @ factors.blocks @ factors.receivers.mT
        return (jnp.where(linked, jnp.log(-jnp.expm1(-rates)), -rates) * (1 - np.eye(50))).sum()

    sums = dense, lambda factors: snapshots_log_likelihood(factors, data)
    wanted, found = (jax.tree.leaves(jax.jit(jax.grad(total))(Factors.with_activities(*parts))) for total in sums)
    for one, other in zip(found, wanted, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-2)


@pytest.mark.long
def test_langevin_draws_match_importance_sampling_even_from_a_poor_guide():
    _, data = tiny(True)
    priors = {"block_prior": dist.Beta(6 * BLOCKS + 1, 7 - 6 * BLOCKS), "noise_prior": dist.LogNormal(-0.5, 0.5)}
    model = mx.CEMMB(GROUPS, False, **priors, **FIXED)

    def summary(blocks, noise, positions):
        parts = blocks, blocks**2, jnp.log(noise), jnp.log(noise) ** 2, positions[::3], positions[::3] ** 2
        return jnp.concatenate([part.ravel() for part in parts])

    def from_prior(key):
        trace = handlers.trace(handlers.seed(model, key)).get_trace(data)
        values = (trace[name]["value"] for name in ("blocks", "noise", "positions"))
        return summary(*values), trace["bernoulli_links"]["fn"].log_factor

    values, logs = jax.device_get(jax.jit(jax.vmap(from_prior))(jax.random.split(jax.random.key(0), 100_000)))
    weights = softmax(logs.astype(float))
    wanted = weights @ values
    error = np.sqrt(weights**2 @ (values - wanted) ** 2)

    centre = {"blocks": np.zeros((GROUPS, GROUPS), np.float32), "noise": np.float32(-1.5)}
    log_scale = {"blocks": centre["blocks"] - 0.7, "noise": np.float32(-1.2)}
    ones = np.ones((TIMES, NODES, 2), np.float32)
    guide = cemmb_guide.Guide(centre, log_scale, ones, -ones)
    schedule = Schedule(warm_up=4, draws=300, spacing=100)
    guides = stack_replicas([guide] * 2)
    chains = langevin.sample(cemmb_guide.noise_density, guide.size, guides, (model, data), schedule, 0)

    def from_noise(noise):
        _, path, sites, _ = cemmb_guide.transport(noise, guide, model, data)[0]
        return summary(sites["blocks"], sites["noise"], path.positions)

    noises = np.concatenate([noise for noise, _ in chains])
    assert_centred(jax.jit(jax.vmap(from_noise))(noises) - wanted, error)


def test_elbo_of_the_prior_is_its_expected_log_likelihood_less_the_divergence():
    """With flat blocks the likelihood is a constant, and with no evidence the guide's path is the prior's."""
    _, data = tiny(True)
    model = mx.CEMMB(GROUPS, False, block_prior=0.3, noise_prior=dist.LogNormal(-1.0, 0.5), **FIXED)
    blank = np.zeros((TIMES, NODES, 2), np.float32)
    guide = cemmb_guide.Guide({"noise": np.float32(-0.6)}, {"noise": np.log(np.float32(0.2))}, blank, blank - 30)
    elbo = np.asarray(jax.jit(jax.vmap(lambda key: cemmb_guide.draw(key, guide, model, data)[1]))(derive_keys(4000, 0)))
    links, pairs = data.links.length, len(list(observed_pairs(True)))
    divergence = -norm(-0.6, 0.2).entropy() - norm(-0.6, 0.2).expect(norm(-1, 0.5).logpdf)
    expected = links * np.log(0.3) + (pairs - links) * np.log(0.7) - divergence
    assert elbo.mean() == pytest.approx(expected, abs=4 * elbo.std() / np.sqrt(len(elbo)))


@pytest.mark.parametrize(("influence", "directed"), [("neighbours", True), ("neighbours", False), ("mean", True)])
def test_simulation_follows_the_program(influence, directed):
    model = mx.CEMMB(GROUPS, False, influence=influence, block_prior=BLOCKS / 2, noise_prior=COVARIANCE, **FIXED)
    network, truth = model.simulate(list("abcde"), times=TIMES, directed=directed, seed=3)
    data = SnapshotData.from_snapshots([network.between(time, time + 1) for time in range(TIMES)])
    _, trace = run(model, data, {"innovations": truth["innovations"]})
    np.testing.assert_allclose(trace["positions"], truth["positions"], atol=1e-4)
    np.testing.assert_allclose(trace["link_senders"], truth["trajectories"], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": 1}, "2 or more"),
        ({"degree_corrected": "no"}, "True or False"),
        ({"sparsity": 1}, "below 1"),
        ({"influence": "friends"}, "neighbours"),
        ({"block_prior": dist.Gamma(1.0), "degree_corrected": False}, "probabilities"),
        ({"block_prior": np.eye(2)}, "shape"),
        ({"susceptibility_prior": dist.Normal()}, "0 to 1"),
        ({"susceptibility_prior": 1.5}, "0 to 1"),
        ({"susceptibility_prior": "high"}, "high"),
        ({"noise_prior": 0}, "above 0"),
        ({"noise_prior": dist.Normal()}, "positive"),
        ({"initial_scale_prior": -np.eye(3)}, "covariance"),
        ({"initial_mean_prior": [0, 1]}, "shape"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(mx.InputError, match=message):
        mx.CEMMB(**{"groups": 3} | arguments)


def test_bad_data_and_methods_are_refused():
    rows = pd.DataFrame({"source": [0, 1, 2], "target": [1, 2, 0], "time": [0, 1, 2]})
    network, model = mx.Network.from_pandas(rows, time="time"), mx.CEMMB(2)
    snapshots = list(network.snapshots())
    for data, message in [
        (network, "snapshots"),
        ([], "snapshots"),
        (snapshots[:1], "two snapshots"),
        (snapshots[::-1], "order"),
        ([snapshots[0], mx.Network.from_pandas(rows, directed=False)], "directed"),
        ([network.between(5, 6)] * 2, "no links"),
    ]:
        with pytest.raises(mx.InputError, match=message):
            mx.fit(data, model)
    for method in mx.Gibbs(), mx.CollapsedGibbs():
        with pytest.raises(mx.InputError, match=r"mx\.SVI"):
            mx.fit(snapshots, model, method)
    with pytest.raises(mx.InputError, match=r"mx\.SVI"):
        mx.ParticleFilter(model)
    with pytest.raises(mx.InputError, match=r"mx\.SVI"):
        mx.influence_test(snapshots, model, mx.NUTS())
    with pytest.raises(mx.InputError, match="GB of memory"):
        mx.fit(snapshots, mx.CEMMB(10**10))
    with pytest.raises(mx.InputError, match="no parameter 'beta'"):
        model.simulate(5, beta=0.1)
    with pytest.raises(mx.InputError, match="shape"):
        model.simulate(5, susceptibility=[0.1, 0.2])
