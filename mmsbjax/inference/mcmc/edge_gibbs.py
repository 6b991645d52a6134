"""The exact Gibbs kernel of the degree-corrected model. docs/models.md derives its steps."""

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import gammaln
from jaxtyping import Float

from mmsbjax.inference.mcmc.base import Kernel, SweepInfo
from mmsbjax.inference.mcmc.edge_state import (
    EdgeGibbsState,
    EdgePriors,
    build_priors,
    compute_factors,
    get_sites,
    init,
    reindex,
)
from mmsbjax.inference.mcmc.effects import sample_effects_if_due
from mmsbjax.inference.mcmc.events import EventCounts, sample_event_counts
from mmsbjax.inference.mcmc.moves import Columns, move_blocks, move_memberships, sample_prior_memberships
from mmsbjax.models.covariates import raised
from mmsbjax.models.degree_corrected import EVENNESS_SCALE, compute_link_factors, compute_normalizers
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import log_likelihood
from mmsbjax.models.links import LinkData
from mmsbjax.models.weights import BURSTINESS_SCALE
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import (
    TINY,
    Index,
    find_nonzero,
    for_chunks,
    gather,
    get_chunk_size,
    get_loop_bound,
    pad_last_axes,
    slice_chunk,
    split_cpu_fusion,
)
from mmsbjax.numerics.random import Key

CPU_NODE_CHUNK_SIZE = 256
DISPERSION_STEPS = 16
MIN_RATE_FRACTION = 0.05


def step(
    key: Key, priors: EdgePriors, state: EdgeGibbsState, data: LinkData, sweep_index: Index
) -> tuple[EdgeGibbsState, SweepInfo, Factors]:
    """One sweep, in O(edges * groups + nodes * groups**2); absent pairs enter only through the total rate."""
    event_key, dispersion_key, scale_key, block_key, effect_key, node_key, shape_key = random.split_key(key, 7)
    normalizers = compute_normalizers(state.memberships, state.activities, data)
    scaled_blocks = state.get_scaled_blocks()
    factors = compute_link_factors(state.memberships, state.activities, scaled_blocks, data, normalizers)
    block_means = data.exposure * scaled_blocks
    counts, log_likelihood = sample_event_counts(event_key, factors, block_means, state.get_dispersion(data), data)
    if data.weights is not None:
        state = move_dispersion(dispersion_key, state, counts, data)
    if priors.volume_rate is not None:
        state = sample_rate_scale(scale_key, priors, state, counts, data)
    blocks, auxiliary_rates = sample_blocks(block_key, priors, state, counts, jnp.stack(normalizers), data)
    if state.effects is not None:
        state = sample_effects_if_due(effect_key, priors, state, counts, auxiliary_rates, data, sweep_index)
    state, acceptance_rate = move_nodes(data.get_shard_key(node_key), priors, state, counts, auxiliary_rates, data)
    state = move_degree_shape(shape_key, state._replace(blocks=blocks), data)
    return state, SweepInfo(log_likelihood, acceptance_rate), factors


def move_dispersion(key: Key, state: EdgeGibbsState, counts: EventCounts, data: LinkData) -> EdgeGibbsState:
    """Given the number of events on the edges, their sizes leave `(1 - exp(-c))**total / c**num_events`."""
    assert data.edges.counts is not None
    min_dispersion = jnp.asarray(data.min_dispersion)
    total = data.sum_over_shards(jnp.where(data.edge_mask, data.edges.counts, 0).sum())
    num_events = counts.on_edges.astype(jnp.float32)

    def compute_log_ratio(log_offset: Array, step: Array) -> Array:
        dispersion, change = min_dispersion + jnp.exp(log_offset), jnp.exp(log_offset) * jnp.expm1(step)
        sizes = total * jnp.log1p(-jnp.expm1(-change) / jnp.expm1(dispersion))
        prior = step * (log_offset + step / 2) / BURSTINESS_SCALE**2
        return sizes - num_events * jnp.log1p(change / dispersion) - prior

    log_offset, step_sizes = jnp.log(state.dispersion_offset), (0.3 * lax.rsqrt(1 + num_events), 2.0)
    log_offset = random.run_random_walk(key, log_offset, compute_log_ratio, step_sizes, DISPERSION_STEPS)
    return state._replace(dispersion_offset=jnp.exp(log_offset))


def sample_rate_scale(
    key: Key, priors: EdgePriors, state: EdgeGibbsState, counts: EventCounts, data: LinkData
) -> EdgeGibbsState:
    """The rate scale given the blocks, then an exchange of scale between the two, which only their priors can judge."""
    gamma_key, walk_key, accept_key = random.split_key(key, 3)
    prior, mask = priors.blocks, state.get_block_mask()
    blocks, concentration = state.blocks * mask, prior.concentration * mask
    scale = random.sample_gamma(gamma_key, 1.0 + counts.blocks.sum())
    scale /= priors.volume_rate + data.exposure * blocks.sum()
    log_factor = 2 * random.sample_normal(walk_key) / jnp.sqrt(1 + concentration.sum())
    factor = jnp.exp(log_factor)
    log_ratio = (concentration * log_factor - prior.rate * blocks * (factor - 1)).sum()
    log_ratio -= log_factor + priors.volume_rate * scale * (1 / factor - 1)
    if prior.other is not None:
        log_ratio += (prior.correction(factor * blocks) - prior.correction(blocks)).sum()
    factor = jnp.where(random.accept_proposal(accept_key, log_ratio), factor, 1)
    return state._replace(blocks=factor * blocks, rate_scale=scale / factor)


def sample_blocks(
    key: Key, priors: EdgePriors, state: EdgeGibbsState, counts: EventCounts, normalizers: Array, data: LinkData
) -> tuple[Float[Array, "groups groups"], Float[Array, "endpoints groups"]]:
    """The blocks, and the auxiliary u and v that cancel U's and V's normalizers and so make the nodes independent."""
    gamma_key, move_key = random.split_key(key)
    width = state.memberships.shape[1]
    block_counts = pad_last_axes(counts.blocks, width, width)
    sent, received = block_counts.sum(axis=1), block_counts.sum(axis=0)
    group_counts = jnp.stack([sent, received] if data.directed else [sent + received])
    concentration = priors.blocks.concentration + counts.blocks
    rates = priors.blocks.rate + data.exposure * state.rate_scale
    gammas = random.sample_gamma(gamma_key, jnp.append(concentration, jnp.maximum(group_counts, 1)))
    block_gammas, group_gammas = jnp.split(gammas, [concentration.size])
    proposal = jnp.maximum(block_gammas.reshape(rates.shape) / rates, TINY) * state.get_block_mask()
    auxiliary_rates = jnp.where(group_counts > 0, group_gammas.reshape(-1, width) / jnp.maximum(normalizers, 1e-25), 0)
    blocks = move_blocks(move_key, priors.blocks, state.blocks, proposal, concentration, lambda blocks: rates * blocks)
    return blocks, auxiliary_rates


def move_nodes(
    key: Key,
    priors: EdgePriors,
    state: EdgeGibbsState,
    counts: EventCounts,
    auxiliary_rates: Float[Array, "endpoints groups"],
    data: LinkData,
) -> tuple[EdgeGibbsState, Float[Array, ""]]:
    """Each node's memberships, with the scale of its activities integrated out, and then its activities.

    Also returns the acceptance rate of the memberships.
    """
    size = get_chunk_size(CPU_NODE_CHUNK_SIZE, data.num_nodes, 8 * state.memberships.shape[1])
    node_columns = counts.sent, counts.received, data.endpoint_mask, data.sides, data.design and data.design[:2]

    def move_chunk(start: Index, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        membership_key, activity_key = random.split_key(random.fold_in(key, start))
        is_new, chunk = slice_chunk(start, size, data.num_nodes, *carry[:2], *node_columns)
        memberships, activities, sent, received, endpoint_mask, sides, attributes = chunk
        prior = priors.get_concentration(state.group_mask, sides)
        if state.effects is not None:
            prior = raised(prior, state.effects.on(*attributes))
        memberships, activities, sent, received, endpoint_weights = split_cpu_fusion(
            [part.astype(jnp.float32).T for part in (memberships, activities, sent, received, endpoint_mask)]
        )
        concentration, degree_shape = jnp.atleast_2d(prior).T + sent + received, state.degree_shape[:, None]
        events = [part.sum(axis=0) for part in ([sent, received] if data.directed else [sent + received])]
        activity_shapes = degree_shape + jnp.stack(events)

        # Given the ratio of its activities, a node's memberships have the factor `(costs @ memberships)**-power`.
        ratios, power = activities / activities.sum(axis=0), activity_shapes.sum(axis=0)
        terms = zip(ratios * endpoint_weights, auxiliary_rates, strict=True)
        costs = sum((ratio * rates[:, None] for ratio, rates in terms), (ratios * degree_shape).sum(axis=0))

        def compute_cost(memberships: Array) -> Float[Array, "nodes"]:
            return (costs * memberships).sum(axis=0)

        def compute_log_ratio(old: Array, new: Array) -> Float[Array, "nodes"]:
            return power * jnp.log(compute_cost(old) / compute_cost(new))

        rates = _compute_proposal_rates(concentration, costs, power)
        moved, is_accepted = move_memberships(
            membership_key, priors.memberships, memberships, concentration, rates, compute_log_ratio
        )
        exposures = jnp.stack([(moved * row[:, None]).sum(axis=0) for row in auxiliary_rates])
        activity_rates = degree_shape + endpoint_weights * exposures
        rescaled = activities * (compute_cost(memberships) / (ratios * activity_rates).sum(axis=0))
        gammas = random.attempt_gamma(activity_key, activity_shapes)
        activities = jnp.where(gammas.is_accepted, gammas.value / activity_rates, rescaled)
        moved, activities = split_cpu_fusion((moved, jnp.maximum(activities, TINY)))
        return (
            lax.dynamic_update_slice_in_dim(carry[0], moved.T, start, 0),
            lax.dynamic_update_slice_in_dim(carry[1], activities.T, start, 0),
            carry[2] + (is_accepted & endpoint_mask.any(axis=1) & is_new).sum(),
        )

    num_nodes, initial = get_loop_bound(data.num_used_nodes, data.num_nodes), (*state[:2], jnp.int32(0))
    memberships, activities, num_accepted = for_chunks(num_nodes, size, move_chunk, initial)
    num_accepted, num_moved = data.sum_over_shards((num_accepted, data.node_mask.sum()))
    return state._replace(memberships=memberships, activities=activities), num_accepted / jnp.maximum(num_moved, 1)


def _compute_proposal_rates(concentration: Columns, costs: Columns, power: Float[Array, "nodes"]) -> Columns:
    """Rates whose proposal has the target's slope near its mode. With `power` equal to the total, they are exact."""
    total, mass = concentration.sum(axis=0), (concentration / costs).sum(axis=0)
    rates = costs * (power * mass / total) + (total - power)
    return split_cpu_fusion(jnp.maximum(rates, jnp.maximum(concentration, MIN_RATE_FRACTION * total)))


def move_degree_shape(key: Key, state: EdgeGibbsState, data: LinkData) -> EdgeGibbsState:
    """A random-walk move on the log of the shape of the activities' Gamma distribution."""
    walk_key, accept_key = random.split_key(key)
    activities, current = state.activities, state.degree_shape
    deviance = jnp.where(data.endpoint_mask, jnp.log(activities) - activities + 1, 0).sum(axis=0)
    deviance, num_nodes = data.sum_over_shards((deviance, data.endpoint_mask.sum(axis=0)))
    num_nodes = jnp.maximum(num_nodes, 1)
    step = 2 * random.sample_normal(walk_key, current.shape) / jnp.sqrt(num_nodes)
    logs = jnp.log(shapes := jnp.stack([current, current * jnp.exp(step)]))
    density = (
        num_nodes * (shapes * logs - shapes - gammaln(shapes)) + shapes * deviance - (logs / EVENNESS_SCALE) ** 2 / 2
    )
    is_accepted = random.accept_proposal(accept_key, density[1] - density[0])
    return state._replace(degree_shape=jnp.where(is_accepted, shapes[1], current))


def extend(
    key: Key, priors: EdgePriors, state: EdgeGibbsState, before: LinkData, after: LinkData
) -> tuple[EdgeGibbsState, Float[Array, ""]]:
    """Draw the new nodes from the prior. They change every rate, so the weight is a ratio of whole likelihoods."""
    num_nodes, width = state.memberships.shape
    new_nodes, num_new = find_nonzero(after.node_mask & ~before.node_mask, after.num_used_nodes, num_nodes)
    size = get_chunk_size(CPU_NODE_CHUNK_SIZE, num_nodes, 8 * random.GAMMA_ATTEMPTS * width)

    def sample_chunk(start: Index, state: EdgeGibbsState) -> EdgeGibbsState:
        membership_key, activity_key = random.split_key(random.fold_in(key, start))
        is_new, (node,) = slice_chunk(start, size, num_new, new_nodes)
        prior = priors.get_concentration(state.group_mask, None if after.sides is None else gather(after.sides, node))
        memberships = sample_prior_memberships(
            membership_key, priors.memberships, jnp.broadcast_to(prior, (size, width))
        )
        shapes = jnp.broadcast_to(state.degree_shape, (size, len(state.degree_shape)))
        activities, node = random.sample_gamma(activity_key, shapes) / shapes, jnp.where(is_new, node, num_nodes)
        return state._replace(
            memberships=jnp.asarray(state.memberships).at[node].set(memberships, mode="drop"),
            activities=jnp.asarray(state.activities).at[node].set(activities, mode="drop"),
        )

    state = for_chunks(get_loop_bound(num_new, num_nodes), size, sample_chunk, state)
    old, new = (
        log_likelihood(compute_factors(priors, state, data), data, state.get_dispersion(data))
        for data in (before, after)
    )
    return state, new - old


EDGE_KERNEL = Kernel(build_priors, init, reindex, step, compute_factors, extend, get_sites, has_activities=True)
