"""The edge sweep's step for covariates: their effects, with the memberships summed out. See docs/attributes.md.

Given the memberships, effects would hardly move, since a proportion near 0 fixes its concentration. So memberships are
restated as independent Gammas, which can be summed out and then drawn again.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from mmsbjax.inference.mcmc.edge_state import EdgeGibbsState, EdgePriors
from mmsbjax.inference.mcmc.events import SPAN_SIZE, EventCounts
from mmsbjax.models.covariates import SCORES, SHAPE_PRIOR, Effects, raised
from mmsbjax.models.links import LinkData
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import (
    TINY,
    Index,
    cumulative_sum,
    dot,
    for_chunks,
    get_chunk_size,
    get_loop_bound,
    pad_last_axes,
    round_up,
    scatter_add,
    slice_chunk,
)
from mmsbjax.numerics.crt import compute_log_nb_coefficient, for_additional_tables
from mmsbjax.numerics.random import Key, PoissonPoints

CPU_NODE_CHUNK_SIZE, CRT_BATCH_SIZE = 256, 256
SWEEPS_PER_STEP = 3
ROLES_PER_STEP = 48  # a node needs about `degree_shape` auxiliary roles, so the step is rarer where that is large
SHAPE_STEPS, SLOPE_STEPS = 6, 12

type NodeArray = Float[Array, "nodes groups"]


class CollapsedStatistics(NamedTuple):
    """Each membership as Gamma(concentration + roles, rate). Summed out, it leaves `c**tables * exp(-c * cost)`."""

    roles: NodeArray
    rates: NodeArray
    tables: NodeArray
    costs: NodeArray


def sample_effects_if_due(
    key: Key,
    priors: EdgePriors,
    state: EdgeGibbsState,
    counts: EventCounts,
    auxiliary_rates: Float[Array, "endpoints groups"],
    data: LinkData,
    sweep_index: Index,
) -> EdgeGibbsState:
    """The step costs more than the nodes' own. All chains share `sweep_index`, so `vmap` skips it too."""
    skip_key, step_key = random.split_key(key)

    def run_step() -> EdgeGibbsState:
        return sample_effects(step_key, priors, state, counts, auxiliary_rates, data)

    # This depends on `degree_shape` alone, which the step leaves as it is.
    is_affordable = random.sample_uniform(skip_key) * (1 + state.degree_shape.sum() / ROLES_PER_STEP) < 1
    is_due = sweep_index % SWEEPS_PER_STEP == 0
    return lax.cond(is_due, lambda: lax.cond(is_affordable, run_step, lambda: state), lambda: state)


def sample_effects(
    key: Key, priors: EdgePriors, state: EdgeGibbsState, counts: EventCounts, auxiliary_rates: Array, data: LinkData
) -> EdgeGibbsState:
    assert state.effects is not None and data.design is not None
    collapse_key, factor_key, node_key = random.split_key(key, 3)
    base = jnp.broadcast_to(priors.get_concentration(state.group_mask, data.sides), state.memberships.shape)
    log_factors = state.effects.on(*data.design[:2])
    statistics, totals = _collapse_memberships(
        data.get_shard_key(collapse_key), raised(base, log_factors), state, counts, auxiliary_rates, data
    )
    effects, log_factors = _sample_factors(factor_key, state.effects, log_factors, base, statistics, data)
    concentration = raised(base, log_factors) + statistics.roles
    size = get_chunk_size(CPU_NODE_CHUNK_SIZE, data.num_nodes, 8 * random.GAMMA_ATTEMPTS * base.shape[1])

    def sample_chunk(start: Index, gammas: NodeArray) -> NodeArray:
        chunk_key = random.fold_in(data.get_shard_key(node_key), start)
        chunk = random.sample_gamma(chunk_key, lax.dynamic_slice_in_dim(concentration, start, size))
        return lax.dynamic_update_slice_in_dim(gammas, chunk, start, 0)

    num_nodes = get_loop_bound(data.num_used_nodes, data.num_nodes)
    gammas = for_chunks(num_nodes, size, sample_chunk, concentration) / statistics.rates
    rescaled = state.activities * gammas.sum(axis=1, keepdims=True) / totals
    activities = jnp.where(data.endpoint_mask, rescaled, state.activities)
    return state._replace(memberships=random.to_simplex(gammas), activities=activities, effects=effects)


def _collapse_memberships(
    key: Key, prior: NodeArray, state: EdgeGibbsState, counts: EventCounts, auxiliary_rates: Array, data: LinkData
) -> tuple[CollapsedStatistics, Float[Array, "nodes 1"]]:
    """Also returns the total of each node's Gammas, by which its activities are divided meanwhile.

    That puts a power of the total, `degree_shape`, in the density. More roles, drawn from the memberships, cancel it.
    """
    size = get_chunk_size(CPU_NODE_CHUNK_SIZE, data.num_nodes, 8 * prior.shape[1])
    columns = prior, state.memberships, state.activities, counts.sent, counts.received, data.endpoint_mask

    def add_chunk(start: Index, carry: tuple[CollapsedStatistics, Array]) -> tuple[CollapsedStatistics, Array]:
        role_key, gamma_key, table_key = random.split_key(random.fold_in(key, start), 3)
        prior, memberships, activities, sent, received, endpoint_mask = slice_chunk(start, size, 0, *columns)[1]
        node_mask = endpoint_mask.any(axis=1, keepdims=True)
        power = (state.degree_shape * endpoint_mask).sum(axis=1, keepdims=True)
        num_added = jnp.ceil(power + 0.5)
        roles = (sent + received + _sample_multinomial(role_key, num_added, memberships)) * node_mask
        # A Beta variable, in two parts, and the total.
        prior_total, surplus = prior.sum(axis=1, keepdims=True), num_added - power
        logs = random.sample_log_gamma(gamma_key, jnp.hstack([prior_total, surplus, prior_total + surplus]), -jnp.inf)
        total = jnp.exp(logs[:, 2:])
        added_rates = dot(activities * endpoint_mask, state.degree_shape[:, None] + auxiliary_rates) / total
        costs = (jnp.log1p(added_rates) + jax.nn.softplus(logs[:, 1:2] - logs[:, :1])) * node_mask
        chunk = CollapsedStatistics(roles, 1 + added_rates, _sample_crt_counts(table_key, prior, roles), costs), total
        return jax.tree.map(lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, start, 0), carry, chunk)

    zeros = jnp.zeros_like(prior)
    initial = CollapsedStatistics(zeros, zeros + 1, zeros, zeros), zeros[:, :1] + 1
    return for_chunks(get_loop_bound(data.num_used_nodes, data.num_nodes), size, add_chunk, initial)


def _sample_crt_counts(key: Key, concentration: NodeArray, num_customers: NodeArray) -> NodeArray:
    def add_tables(_: Key, points: PoissonPoints, counts: Array) -> Array:
        return scatter_add(counts, points.item.ravel(), points.is_valid.ravel())

    size, span_size = concentration.size, min(concentration.size, SPAN_SIZE)
    spans = [
        pad_last_axes(part.ravel(), round_up(size, span_size)).reshape(-1, span_size)
        for part in (concentration * (num_customers > 0), num_customers)
    ]
    first_tables = (spans[1] > 0).astype(jnp.int32).ravel()
    counts = for_additional_tables(key, spans[0], spans[1], min(CRT_BATCH_SIZE, size), add_tables, first_tables)
    return counts[:size].reshape(concentration.shape).astype(jnp.float32)


def _sample_multinomial(key: Key, num_trials: Float[Array, "nodes 1"], probabilities: NodeArray) -> NodeArray:
    cdf = cumulative_sum(probabilities)
    cdf /= cdf[:, -1:]

    def add_trial(trial: Array, counts: NodeArray) -> NodeArray:
        return counts + (
            (random.sample_uniform(random.fold_in(key, trial), num_trials.shape) < cdf) & (trial < num_trials)
        )

    cumulative_counts = lax.fori_loop(0, num_trials.max().astype(jnp.int32), add_trial, jnp.zeros_like(cdf))
    # Rounding may put a cumulative sum just under the one before it.
    return jnp.maximum(jnp.diff(cumulative_counts, axis=1, prepend=0), 0)


def _sample_factors(
    key: Key, effects: Effects, log_factors: NodeArray, base: NodeArray, statistics: CollapsedStatistics, data: LinkData
) -> tuple[Effects, NodeArray]:
    """One attribute at a time. `log_factors` are the nodes' totals, and are returned up to date."""
    design = data.design
    assert design is not None
    num_categorical, num_levels = design.levels.shape[1], len(design.owners)

    def sum_by_value(values: Int[Array, "nodes"], num_values: int, others: NodeArray) -> list[Array]:
        parts = statistics.tables, raised(base, others) * statistics.costs
        return [data.sum_over_shards(jax.ops.segment_sum(part, values, num_values)) for part in parts]

    def sample_levels(index: Array, carry: tuple[Effects, NodeArray]) -> tuple[Effects, NodeArray]:
        (effects, log_factors), level = carry, jnp.asarray(design.levels)[:, index]
        others = log_factors - jnp.pad(effects.log_factors, ((0, 1), (0, 0)))[level]
        sums = sum_by_value(level, num_levels, others)
        shape, logs = _sample_level_factors(random.fold_in(key, index), effects.shapes[index], *sums)
        logs = jnp.where((design.owners == index)[:, None], logs, effects.log_factors)
        effects = effects._replace(log_factors=logs, shapes=effects.shapes.at[index].set(shape))
        return effects, others + jnp.pad(logs, ((0, 1), (0, 0)))[level]

    def sample_slopes(index: Array, carry: tuple[Effects, NodeArray]) -> tuple[Effects, NodeArray]:
        (effects, log_factors), bins, attribute = carry, jnp.asarray(design.bins)[:, index], num_categorical + index
        scores, slopes = jnp.asarray(SCORES)[bins, None], effects.slopes[index]
        others = log_factors - scores * slopes
        sums = sum_by_value(bins, len(SCORES), others)
        shape, slopes = _move_slopes(random.fold_in(key, attribute), effects.shapes[attribute], slopes, *sums)
        shapes = effects.shapes.at[attribute].set(shape)
        return effects._replace(slopes=effects.slopes.at[index].set(slopes), shapes=shapes), others + scores * slopes

    carry = lax.fori_loop(0, num_categorical, sample_levels, (effects, log_factors))
    return lax.fori_loop(0, len(effects.slopes), sample_slopes, carry) if len(effects.slopes) else carry


def _sample_level_factors(key: Key, shape: Float[Array, ""], tables: Array, costs: Array) -> tuple[Array, Array]:
    """An attribute's shape, with its factors summed out, and then their logs."""
    shape_key, gamma_key = random.split_key(key)

    def compute_log_evidence(shape: Array) -> Array:
        terms = compute_log_nb_coefficient(shape, jnp.maximum(tables, 1)) - tables * jnp.log1p(shape / (costs + 1e-20))
        return jnp.where(tables > 0, terms, 0) - shape * jnp.log1p(costs / shape)

    shape = _move_shape(shape_key, shape, compute_log_evidence)
    return shape, random.sample_log_gamma(gamma_key, shape + tables) - jnp.log(shape + costs)


def _move_slopes(key: Key, shape: Array, slopes: Array, tables: Array, costs: Array) -> tuple[Array, Array]:
    """A numeric attribute's slopes, and then their precision, which is its shape."""
    slope_key, shape_key = random.split_key(key)
    scores = SCORES[:, None]

    def compute_log_ratio(slopes: Array, step: Array) -> Array:
        terms = tables * scores * step - costs * jnp.exp(scores * slopes) * jnp.expm1(scores * step)
        return terms.sum(axis=0) - shape * step * (slopes + step / 2)

    width = lax.rsqrt(shape + (tables * scores**2).sum(axis=0) + TINY)
    slopes = random.run_random_walk(slope_key, slopes, compute_log_ratio, (width, 10 * width), SLOPE_STEPS)
    return _move_shape(shape_key, shape, lambda shape: (jnp.log(shape) - shape * slopes**2) / 2), slopes


def _move_shape(key: Key, shape: Array, compute_log_evidence: Callable[[Array], Array]) -> Array:
    mean, scale = SHAPE_PRIOR

    def compute_log_ratio(log_shape: Array, step: Array) -> Array:
        terms = compute_log_evidence(jnp.exp(log_shape + step)) - compute_log_evidence(jnp.exp(log_shape))
        return step * (mean - log_shape - step / 2) / scale**2 + terms.sum()

    return jnp.exp(random.run_random_walk(key, jnp.log(shape), compute_log_ratio, (0.1, 3.0), SHAPE_STEPS))
