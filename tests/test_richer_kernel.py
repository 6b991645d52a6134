"""Weights, two modes and covariates in the link kernel and in the program, against exact answers."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer.util import log_density
from oracles import assert_centred, observed_pairs
from scipy import stats
from scipy.special import digamma, gammaln, softmax

import mmsbjax as mx
from mmsbjax.inference.mcmc import EdgeGibbsState
from mmsbjax.inference.mcmc.base import run_sweeps
from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
from mmsbjax.inference.runtime.devices import fetch
from mmsbjax.inference.runtime.replicas import map_replicas, stack_replicas
from mmsbjax.inference.runtime.shards import Shards
from mmsbjax.models.covariates import SCORES, Design, Effects
from mmsbjax.models.links import LinkData
from mmsbjax.models.weights import Weights
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.numerics.crt import compute_log_nb_coefficient, for_additional_tables
from mmsbjax.numerics.platform import TARGET_PLATFORM, targets_cpu
from mmsbjax.numerics.random import derive_keys

NODES, SLOTS, RECORDS, REPLICATES = 5, 6, 32, 8000
EXPOSURE, LEAST_BURSTINESS = 9.0, 0.2
SIDES = np.array([0, 1, 0, 1, 1], np.int8)
UNOBSERVED = [(0, 3), (2, 4), (4, 2)]  # one is listed, and two are a pair of buckets
BUCKETS = HiddenBuckets(np.array([0, 0, 1, 0, 1], np.int32), np.array([[0, 0], [0, 1]], bool))
# One level that all share, then two of an attribute that node 3 lacks.
DESIGN = Design(
    np.array([[0, 1], [0, 1], [0, 2], [0, 3], [0, 1]], np.int32),
    np.array([[64], [90], [50], [70], [30]], np.int32),
    np.array([0, 1, 1], np.int32),
)


@pytest.mark.parametrize("crowd", [1, 400])
def test_tables_have_the_restaurants_distribution(crowd):
    """In a `crowd`, the items lie far along the running total, where float32 resolves only 0.004."""
    concentration = np.array([1e-3, 0.3, 0.3, 1.0, 2.5, 40.0, 3000.0, 0.7, 1.7], np.float32)
    customers = np.array([500, 1, 4, 2, 30, 25, 6, 1e9, 0], np.float32)

    def draw(key):
        def add(_, points, tables):
            return tables.at[points.item].add(points.is_valid)

        tables = jnp.zeros(crowd * len(customers))
        return for_additional_tables(
            key, jnp.tile(concentration, (1, crowd)), jnp.tile(customers, (1, crowd)), 64, add, tables
        )

    tables = np.reshape(jax.jit(jax.vmap(draw))(derive_keys(40_000 // crowd, 0)), (-1, len(customers)))
    theta, count = concentration[:-1].astype(float), customers[:-1].astype(float)
    mean = theta * (digamma(theta + count) - digamma(theta + 1))
    variance = mean - theta**2 * (stats.loggamma.var(theta + 1) - stats.loggamma.var(theta + count))
    mean, variance = np.append(mean, 1.7), np.append(variance, 1.7)
    assert_centred(np.hstack([tables - mean, (tables - mean) ** 2 - variance]), 5e-6 * crowd)


def test_the_negative_binomials_coefficient_holds_in_float32():
    concentration, customers = np.meshgrid([1e-15, 1e-3, 0.5, 7, 3000], [1, 2, 10, 1e4, 1.6e7])
    exact = gammaln(concentration + customers) - gammaln(concentration) - gammaln(customers + 1)
    found = compute_log_nb_coefficient(jnp.float32(concentration), jnp.float32(customers))
    assert np.asarray(found) == pytest.approx(exact, abs=1e-4, rel=1e-5)


def log_gammas(random, shape):
    return np.log(random.gamma(shape + 1)) + np.log(random.random(shape.shape)) / shape


def draw_from_prior(random, groups, directed, two_mode, covariates):
    """The stated model, with none of the package's code. Memberships are padded to the wider side."""
    sides, width = SIDES * two_mode, max(groups)
    shapes = np.exp(random.normal(2, 1.5, (REPLICATES, 3)))
    own = np.repeat(shapes[:, DESIGN.owners, None], width, axis=2)
    log_factors = log_gammas(random, own) - np.log(own)
    slopes = random.normal(size=(REPLICATES, 1, width)) / np.sqrt(shapes[:, 2:, None])
    logs = np.pad(log_factors, ((0, 0), (0, 1), (0, 0)))[:, DESIGN.levels].sum(axis=2) + SCORES[DESIGN.bins] * slopes
    gammas = log_gammas(random, 0.2 * np.exp(np.clip(logs, -60, 12) * covariates))
    memberships = softmax(np.where(np.arange(width) < np.take(groups, sides)[:, None], gammas, -np.inf), axis=2)
    evenness = np.exp(random.normal(size=(REPLICATES, 1 + directed)))
    activities = random.gamma(np.repeat(evenness[:, None], NODES, axis=1)) / evenness[:, None]
    shape = 1.5 / np.sqrt(np.prod(groups))
    blocks = random.gamma(shape, 1 / (shape * np.prod(groups)), (REPLICATES, *groups))
    excess, effects = np.exp(random.normal(0, 1.5, REPLICATES)), Effects(log_factors, slopes, shapes)
    parts = np.maximum(memberships, np.exp(-60)), activities, blocks, evenness, np.ones(REPLICATES), excess
    group_mask = np.tile(np.arange(width) < np.array(groups[: 1 + two_mode])[:, None], (REPLICATES, 1, 1))
    return EdgeGibbsState(
        *map(np.float32, parts), group_mask, jax.tree.map(np.float32, effects) if covariates else None
    )


def rates_of(state, directed, two_mode):
    ends = [
        state.memberships[:, :NODES, :groups].astype(float)
        * (state.activities[:, :NODES, -end, None] + 1e-50)
        * ((end == SIDES) | (not two_mode))[:, None]
        for end, groups in enumerate(state.blocks.shape[1:])
    ]
    senders, receivers = (end / end.sum(axis=1, keepdims=True) for end in ends)
    rates = EXPOSURE * senders @ state.blocks @ receivers.mT
    return rates if directed else rates + rates.mT


def draw_counts(random, events, burstiness):
    """Each event's burst is logarithmic, by Kemp's method."""
    cell = np.repeat(np.arange(events.size), events.ravel())
    ratio = np.log1p(-np.exp(-burstiness[cell // events.shape[1]] * random.random(len(cell))))
    bursts = np.floor(1 + np.log(random.random(len(cell))) / np.minimum(ratio, -1e-30))
    return np.bincount(cell, bursts, events.size).reshape(events.shape)


def sweep_each(keys, states, networks, priors):
    """Shards take all the replicates at once, so that they wait for each other less often."""

    def sweep(replicate):
        key, state, network = replicate
        return run_sweeps(EDGE_KERNEL, key, state, priors, network, 8)

    is_batched = networks.shard_axis is not None or not targets_cpu()
    return jax.vmap(sweep)((keys, states, networks)) if is_batched else jax.lax.map(sweep, (keys, states, networks))


def on_one_device(model, states, networks):
    shape, order = states[0].blocks.shape, np.r_[:NODES, -1]
    states = stack_replicas([EDGE_KERNEL.reindex(state, order, shape) for state in states])
    networks = stack_replicas([network.pad(SLOTS, RECORDS) for network in networks])
    keys, priors = derive_keys(len(states[0]), 0), EDGE_KERNEL.build_priors(model, shape)
    return jax.device_get(jax.jit(sweep_each)(keys, states, networks, priors).state)


def on_all_devices(model, states, networks):
    """For test_parallel.py, which gives it a process with several."""
    shards = [Shards(EDGE_KERNEL, network, jax.device_count(), 8) for network in networks]
    replicates = stack_replicas([(each.split(state), each.data) for each, state in zip(shards, states, strict=True)])
    by_shard = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), replicates)
    keys = stack_replicas([derive_keys(len(states), 0)] * jax.device_count())
    priors = EDGE_KERNEL.build_priors(model, states[0].blocks.shape)
    result = fetch(map_replicas(sweep_each, (keys, *by_shard), (priors,)))
    assert np.array_equal(result.state.blocks[0], result.state.blocks[1])
    merged = shards[0].merge(jax.tree.map(lambda leaf: np.moveaxis(leaf, 1, -1), result))
    return jax.tree.map(lambda leaf: np.moveaxis(leaf, -1, 0), merged.state)


@pytest.mark.parametrize(
    ("groups", "directed", "weighted", "covariates", "platform"),
    [
        (3, False, True, False, None),
        (3, True, False, True, None),
        ((2, 3), True, True, True, None),
        (3, True, True, False, "gpu"),
    ],
)
@pytest.mark.long
def test_geweke(groups, directed, weighted, covariates, platform):
    with TARGET_PLATFORM(platform):
        geweke(groups, directed, weighted, covariates, on_one_device)


def geweke(groups, directed, weighted, covariates, run, most=None):
    random, two_mode = np.random.default_rng(0), isinstance(groups, tuple)
    model = mx.DegreeCorrectedMMSB(groups, mx.priors.Covariates(["a", "b"]) if covariates else None)
    state = draw_from_prior(random, groups if two_mode else (groups, groups), directed, two_mode, covariates)
    pairs = [(p, q) for p, q in observed_pairs(NODES, directed, UNOBSERVED) if SIDES[p] < SIDES[q] or not two_mode]
    counts = random.poisson(rates_of(state, directed, two_mode)[:, *np.transpose(pairs)])
    counts = draw_counts(random, counts, state.dispersion_offset + LEAST_BURSTINESS) if weighted else counts.clip(0, 1)
    # Choosing by the data alone leaves each state a draw from its posterior.
    state, counts = jax.tree.map(lambda part: part[counts.max(axis=1) < 1e6][:most], (state, counts))

    def summaries(state):
        chance = -np.expm1(-rates_of(state, directed, two_mode)[:, *np.transpose(pairs)])
        shares, logs = state.memberships[:, :NODES], np.log(state.dispersion_offset)[:, None]
        parts = [shares, shares**2, np.tanh(state.activities[:, :NODES]), np.log(state.degree_shape), chance]
        parts += [np.tanh(4 * state.blocks), chance * np.tanh(counts), logs, logs**2, logs * np.log1p(counts)]
        parts += [logs * chance, np.tanh(state.activities[:, :NODES]) ** 2]
        if covariates:
            factors, slopes, shapes = np.tanh(state.effects[0]), np.tanh(state.effects[1]), np.log(state.effects[2])
            parts += [
                factors,
                factors**2,
                slopes**2,
                shapes,
                shapes**2,
                (factors**2).mean(axis=2) * shapes[:, [0, 1, 1]],
            ]
            parts += [(shares * factors[:, [1, 1, 2, 0, 1]]).sum(axis=2), (shares * slopes).sum(axis=2)]
        return np.hstack([part.reshape(len(counts), -1) for part in parts])

    blank = LinkData.from_pairs(
        NODES,
        np.array(pairs),
        directed=directed,
        unobserved=np.array(UNOBSERVED[:1]),
        buckets=BUCKETS,
        sides=SIDES if two_mode else None,
    )
    blank = replace(blank, design=DESIGN if covariates else None, exposure=np.float32(EXPOSURE))
    weights = [Weights(np.float32(row), np.float32(LEAST_BURSTINESS)) if weighted else None for row in counts]
    networks = [
        blank.with_weights(own).map_edges(lambda column, row=row: column[row > 0])
        for own, row in zip(weights, counts, strict=True)
    ]
    leaves, structure = jax.tree.flatten(state)
    moved = run(model, [jax.tree.unflatten(structure, each) for each in zip(*leaves, strict=True)], networks)
    assert (moved.dispersion_offset != state.dispersion_offset).mean() > 0.9 or not weighted
    assert not covariates or (moved.effects.slopes != state.effects.slopes).mean() > 0.8
    assert_centred(summaries(moved) - summaries(state))


def test_the_program_has_the_stated_density():
    """Weights, two modes and covariates at once."""
    state = draw_from_prior(np.random.default_rng(3), (2, 3), True, True, True)
    at = np.flatnonzero(state.memberships[:, SIDES == 1].min(axis=(1, 2)) > 1e-3)[0]
    rates = rates_of(state, True, True)[at] * 3 / EXPOSURE
    memberships, activities, blocks, evenness, _, excess, _, effects = jax.tree.map(lambda part: part[at], state)
    # The sources' third column is unused, and any share may lie there.
    memberships[SIDES == 0] = np.column_stack([0.6 * memberships[SIDES == 0, :2], [0.4, 0.4]])
    links, burstiness = {(0, 1): 1, (2, 1): 700, (2, 3): 3}, excess + LEAST_BURSTINESS
    weights = Weights(np.float32(list(links.values())), np.float32(LEAST_BURSTINESS))
    data = LinkData.from_pairs(
        NODES, np.array(list(links)), unobserved=np.array(UNOBSERVED), sides=SIDES, weights=weights
    )
    factors, shapes = np.exp(effects.log_factors), effects.shapes
    sites = {"memberships": memberships, "sending": activities[:, 0], "receiving": activities[:, 1], "blocks": blocks}
    sites |= {
        "evenness": evenness,
        "burstiness": burstiness,
        "factors": factors,
        "slopes": effects.slopes,
        "shapes": shapes,
    }
    raised = np.vstack([factors, np.ones(3)])[DESIGN.levels].prod(axis=1) * np.exp(SCORES[DESIGN.bins] * effects.slopes)
    concentration = np.where((SIDES[:, None] == 0) & (np.arange(3) == 2), 1, 0.2 * raised)
    pairs = [(p, q) for p, q in observed_pairs(NODES, True, UNOBSERVED) if SIDES[p] < SIDES[q]]
    own, shape = shapes[DESIGN.owners, None], 1.5 / 6**0.5
    expected = (
        sum(stats.nbinom.logpmf(links.get(pair, 0), rates[pair] / burstiness, np.exp(-burstiness)) for pair in pairs)
        + ((concentration - 1) * np.log(memberships) - gammaln(concentration)).sum()
        + gammaln(concentration.sum(axis=1)).sum()
        + stats.gamma.logpdf(activities, evenness, scale=1 / evenness).sum()
        + stats.gamma.logpdf(blocks, shape, scale=1 / (6 * shape)).sum()
        + stats.lognorm.logpdf(evenness, 1).sum()
        + stats.lognorm.logpdf(excess, 1.5)
        + stats.lognorm.logpdf(shapes, 1.5, scale=np.exp(2)).sum()
        + stats.gamma.logpdf(factors, own, scale=1 / own).sum()
        + stats.norm.logpdf(effects.slopes, scale=shapes[2] ** -0.5).sum()
    )
    model, data = mx.DegreeCorrectedMMSB((2, 3), mx.priors.Covariates(["a", "b"])), replace(data, design=DESIGN)
    assert jax.jit(lambda: log_density(model, (data,), {}, sites)[0])() == pytest.approx(expected, rel=1e-4)
