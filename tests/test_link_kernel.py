"""The degree-corrected kernel and filter against exact answers."""

from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import network_of
from numpyro import handlers
from numpyro.infer.util import log_density
from oracles import Z_LIMIT, assert_centred, observed_pairs, poisson_rates
from scipy import stats
from scipy.special import logsumexp

import mmsbjax as mx
from mmsbjax.inference.mcmc import EdgeGibbsState, edge_gibbs, moves
from mmsbjax.inference.mcmc.base import run_sweeps
from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
from mmsbjax.models.links import TILE_SIZE, Edges, LinkData
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.numerics import random
from mmsbjax.numerics.platform import TARGET_PLATFORM
from mmsbjax.numerics.random import derive_keys

NODES, SLOTS, RECORDS, REPLICATES = 4, 6, 32, 12_000
EXPOSURE, SHARES = 7.0, (0.3, 0.7)
ALPHA = np.array([0.3, 1.2, 0.6], np.float32)
SHAPE = np.array([[0.5, 2, 1], [0.3, 1, 3], [1.5, 0.7, 0.4]], np.float32)
RATE = np.array([[2, 9, 3], [6, 1, 12], [4, 8, 2]], np.float32)
CONJUGATE = mx.DegreeCorrectedMMSB(3, dist.Dirichlet(ALPHA), dist.Gamma(SHAPE, RATE))
LISTED = np.array([[0, 1], [0, 3]])
BUCKETS = HiddenBuckets(np.array([0, 1, 2, 2], np.int32), np.array([[0, 0, 0], [0, 0, 0], [0, 0, 1]], bool))
MASK = {"unobserved": LISTED, "buckets": BUCKETS}
UNOBSERVED = [(0, 1), (0, 3), (2, 3), (3, 2)]


def masked(pairs, directed):
    return LinkData.from_pairs(NODES, pairs, directed=directed, **MASK)


def prior_draws(model, data, count):
    def draw(key):
        trace = handlers.trace(handlers.seed(model, key)).get_trace(data)
        return {name: site["value"] for name, site in trace.items() if site.get("is_observed") is False}

    return jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(1), count)))


def events(sites):
    return sites["volume"][..., None, None] * sites["blocks"]


def summaries(state, linked, pairs, directed):
    """Functions of parameters and data together, whose joint distribution a sweep must leave alone."""
    memberships, activities = state.memberships[:, :NODES], state.activities[:, :NODES]
    blocks = state.rate_scale[:, None, None] * state.blocks
    rates = poisson_rates(memberships, activities[..., 0], activities[..., -1], blocks, directed)
    chance = -np.expm1(-EXPOSURE * rates)
    parts = (
        memberships,
        memberships**2,
        np.tanh(activities),
        np.tanh(4 * state.blocks),
        np.log(state.degree_shape),
        chance,
    )
    together = chance[:, *np.transpose(pairs)][:, None] * linked, np.tanh(activities * state.degree_shape[:, None])
    scale = (
        np.log(state.rate_scale),
        np.log(state.rate_scale) ** 2,
        np.log(state.rate_scale * state.blocks.sum(axis=(1, 2))),
    )
    return np.hstack([part.reshape(REPLICATES, -1) for part in (*parts, *together, *scale)])


@pytest.mark.parametrize(
    ("directed", "priors", "group_capacity", "platform", "has_few_missing"),
    [
        (True, "default", 3, "gpu", False),
        (False, "conjugate", 3, None, False),
        (True, "swapped", 5, None, False),
        (True, "conjugate", 11, None, True),
        (False, "default", 3, "gpu", True),
    ],
)
def test_geweke(directed, priors, group_capacity, platform, has_few_missing):
    """Every pair is in the edge buffer, and those with no link are masked. Groups beyond the model's are inactive."""
    model = CONJUGATE if priors == "conjugate" else mx.DegreeCorrectedMMSB(3, dist.Dirichlet(ALPHA))
    if priors == "swapped":
        model = mx.DegreeCorrectedMMSB(5, mx.priors.LogisticNormal(5, 1.5), dist.Weibull(0.1, 1.4))
    template = masked(np.empty((0, 2), int), directed)
    sites = {"volume": np.ones(REPLICATES, np.float32)} | prior_draws(model, template, REPLICATES)
    activities = np.stack([sites[end] for end in ("sending", "receiving") if end in sites], axis=-1)
    rates = poisson_rates(sites["memberships"], activities[..., 0], activities[..., -1], events(sites), directed)
    pairs = observed_pairs(NODES, directed, UNOBSERVED)
    means = EXPOSURE * np.array(SHARES)[:, None] * rates[:, *np.transpose(pairs)][:, None]
    linked = np.random.default_rng(0).poisson(means) > 0

    padding = ((0, 0), (0, SLOTS - NODES), (0, 0))
    memberships, activities = (np.pad(part, padding, constant_values=1) for part in (sites["memberships"], activities))
    groups, volume, is_linked = model.groups, sites["volume"], linked.reshape(REPLICATES, -1)
    group_mask = np.ones((REPLICATES, 1, groups), bool)
    state = EdgeGibbsState(memberships, activities, sites["blocks"], sites["evenness"], volume, volume, group_mask)
    missing = {"unobserved": np.array(UNOBSERVED[: 3 + directed])} if has_few_missing else MASK
    template = LinkData.from_pairs(NODES, np.tile(pairs, (len(SHARES), 1)), directed=directed, **missing)
    template = template.pad(SLOTS, RECORDS)
    assert template.has_few_missing == has_few_missing
    fractions = np.float32(
        np.pad(np.repeat(SHARES, len(pairs)) * is_linked, ((0, 0), (0, RECORDS - is_linked.shape[1])))
    )
    block_shape = group_capacity, group_capacity

    def sweep(key, state, exposure_fraction):
        data = replace(template, exposure_fraction=exposure_fraction, exposure=np.float32(EXPOSURE))
        state = EDGE_KERNEL.reindex(state, np.arange(SLOTS), block_shape)
        return run_sweeps(EDGE_KERNEL, key, state, EDGE_KERNEL.build_priors(model, block_shape), data, 4).state

    with TARGET_PLATFORM(platform):
        moved = jax.device_get(jax.jit(jax.vmap(sweep))(derive_keys(REPLICATES, 0), state, fractions))
    assert moved.memberships[:, :NODES, groups:].max(initial=0) < 1e-20 and not moved.blocks[:, groups:].any()
    moved = moved._replace(memberships=moved.memberships[..., :groups], blocks=moved.blocks[:, :groups, :groups])
    assert (moved.memberships[:, :NODES] != state.memberships[:, :NODES]).mean() > 0.9
    assert_centred(summaries(moved, linked, pairs, directed) - summaries(state, linked, pairs, directed))


@pytest.mark.long
def test_geweke_with_frequent_gamma_rejections(monkeypatch):
    """The node step keeps old values where an attempt is rejected, which is too rare for `test_geweke` to check."""

    def attempt_gamma(key, concentration):
        gamma_key, rejection_key = random.split_key(key)
        attempt = random.attempt_gamma(gamma_key, concentration)
        is_kept = random.sample_uniform(rejection_key, concentration.shape) > 0.25
        return random.GammaAttempt(*(part * is_kept for part in attempt))

    for module in edge_gibbs, moves:
        monkeypatch.setattr(module, "random", SimpleNamespace(**vars(random) | {"attempt_gamma": attempt_gamma}))
    test_geweke(True, "conjugate", 3, None, False)


@pytest.mark.parametrize("directed", [True, False])
def test_program_has_the_stated_density(directed):
    links = [(0, 2), (1, 3)] + [(1, 0), (2, 1)] * directed
    data = masked(np.array(links), directed)
    sites = {name: value[0] for name, value in prior_draws(CONJUGATE, data, 1).items()}
    ends = [sites[end] for end in ("sending", "receiving") if end in sites]
    rates = len(links) * poisson_rates(sites["memberships"], ends[0], ends[-1], events(sites), directed)
    pairs = observed_pairs(NODES, directed, UNOBSERVED)
    expected = (
        sum(np.log(-np.expm1(-rates[pair])) if pair in links else -rates[pair] for pair in pairs)
        + ((ALPHA - 1) * np.log(sites["memberships"])).sum()
        + NODES * stats.dirichlet.logpdf(np.ones(3) / 3, ALPHA)
        - NODES * (ALPHA - 1).sum() * np.log(1 / 3)
        + stats.gamma.logpdf(sites["blocks"], SHAPE, scale=1 / RATE).sum()
        + stats.expon.logpdf(sites["volume"], scale=1 / (SHAPE / RATE).sum())
        + stats.lognorm.logpdf(sites["evenness"], 1).sum()
        + sum(stats.gamma.logpdf(end, k, scale=1 / k).sum() for end, k in zip(ends, sites["evenness"], strict=True))
    )
    assert jax.jit(lambda: log_density(CONJUGATE, (data,), {}, sites)[0])() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("islands", [1, 4])
@pytest.mark.long
def test_filter_matches_importance_sampling(islands):
    """A late node, a repeated link and an empty interval."""
    stream, particles, draws = [[(0, 1), (1, 2)], [(0, 1)], [], [(3, 0), (0, 1), (2, 1)]], 3000, 400_000
    tracker = mx.ParticleFilter(CONJUGATE, particles=particles, islands=islands, forgetting=None, sweeps=4)
    for links in stream:
        tracker.update(network_of(links))

    sites = prior_draws(CONJUGATE, masked(np.empty((0, 2), int), True), draws)

    def log_likelihoods(intervals, nodes):
        parts = (sites[name][:, :nodes] for name in ("memberships", "sending", "receiving"))
        rates = poisson_rates(*parts, events(sites), True) + 1e-300
        total = rates.sum(axis=(1, 2)) - np.trace(rates, axis1=1, axis2=2)
        return sum(
            sum(np.log(np.expm1(len(links) * rates[:, p, q])) for p, q in links) - len(links) * total
            for links in intervals
        )

    logs = [log_likelihoods(stream[:1], 3), log_likelihoods(stream[:2], 3), log_likelihoods(stream, 4)]
    weights = [np.exp(log - logsumexp(log)) for log in logs]
    history = tracker.history
    for row, before, after in (1, 0, 1), (3, 1, 2):
        error = np.sqrt(1 / history.ess[row] + ((weights[after] - weights[before]) ** 2).sum())
        assert error < 0.125
        assert abs(history.log_evidence[row] - logsumexp(logs[after]) + logsumexp(logs[before])) < Z_LIMIT * error
    assert history.log_evidence[2] == 0

    particle_set = tracker._stream.particle_set
    for name, rows in ("memberships", NODES), ("blocks", 3):
        found = np.tensordot(particle_set.weights, np.asarray(getattr(particle_set.particles, name))[:, :rows, :3], 1)
        mean, square = (np.tensordot(weights[2], sites[name] ** power, 1) for power in (1, 2))
        error = np.sqrt((square - mean**2) * (1 / history.ess[3] + (weights[2] ** 2).sum()))
        assert (np.abs(found - mean) < Z_LIMIT * error).all()


@pytest.mark.long
def test_the_default_filter_matches_importance_sampling_over_what_it_may_have_forgotten():
    """Each island keeps an old link by its own draws, and then samples the posterior of what it kept."""
    stream, islands, draws = [[(0, 1), (0, 2), (3, 0)], [(0, 1), (1, 2)], [(2, 3), (1, 0)]], 800, 200_000
    tracker = mx.ParticleFilter(CONJUGATE, particles=islands, islands=islands)
    for links in stream:
        tracker.update(network_of(links))
    sites = prior_draws(CONJUGATE, masked(np.empty((0, 2), int), True), draws)
    rates = poisson_rates(sites["memberships"], sites["sending"], sites["receiving"], events(sites), True) + 1e-300
    total = rates.sum(axis=(1, 2)) - np.trace(rates, axis1=1, axis2=2)

    def summary(memberships, activities, blocks):
        return np.hstack([part.reshape(len(part), -1) for part in (memberships, np.tanh(activities), blocks)])

    values = summary(sites["memberships"], np.stack([sites["sending"], sites["receiving"]], axis=-1), sites["blocks"])
    old = [(age, link) for age, links in zip((2, 1), stream, strict=False) for link in links]
    survival, weights = np.array([0.5 ** (age / 3) for age, _ in old]), np.zeros(draws)
    for kept in product([False, True], repeat=len(old)):
        intervals = [
            [link for (age, link), keep in zip(old, kept, strict=True) if keep and age == each] for each in (2, 1)
        ]
        log = sum(
            sum(np.log(np.expm1(len(links) * rates[:, p, q])) for p, q in links) - len(links) * total
            for links in (*intervals, stream[-1])
        )
        weights += np.where(kept, survival, 1 - survival).prod() * np.exp(log - logsumexp(log))

    memberships, activities, blocks, *_ = jax.device_get(tracker._stream.particle_set.particles)
    mean = weights @ values
    error = np.sqrt(weights**2 @ (values - mean) ** 2)
    assert_centred(summary(memberships[:, :NODES, :3], activities[:, :NODES], blocks[:, :3, :3]) - mean, error)


def test_padding_orders_a_large_networks_edges_by_tile_and_keeps_their_columns_together():
    pairs = np.random.default_rng(0).integers(3 * TILE_SIZE, size=(500, 2))
    edges = Edges(*pairs.T, counts=1 + pairs.sum(axis=1) % 7, layer=pairs[:, 0] % 5)
    data = replace(LinkData.from_pairs(3 * TILE_SIZE, pairs), edges=edges, exposure_fraction=pairs[:, 0] % 3)
    padded = data.pad(4 * TILE_SIZE, 600)
    before, after = (np.c_[*each.edges, each.exposure_fraction][:500] for each in (data, padded))
    assert sorted(before.tolist()) == sorted(after.tolist()) and (np.diff(after[:, 1] // TILE_SIZE) >= 0).all()
