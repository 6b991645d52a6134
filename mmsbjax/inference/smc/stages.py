"""The stages of a resample-move step: extend, resample, forget and rejuvenate. Each is pure, and compiled alone."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Bool, Float, Int

from mmsbjax.inference.mcmc.base import Kernel, SweepResult, run_sweeps
from mmsbjax.inference.smc.edge_buffer import EdgeBuffer, build_link_data, find_linked_nodes, select_edges
from mmsbjax.inference.smc.forgetting import Decay, Discard, LogScores, decay_edges, discard_edges
from mmsbjax.inference.smc.settings import assign_islands
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import dot, gather, pad_last_axes
from mmsbjax.numerics.random import Key

HEAVY_EVENTS = 2  # behind an edge, on average
MIN_PROBABILITY = 1e-12


class ParticleMasks(NamedTuple):
    """The edges and the nodes that a particle holds. Stacked, they are those of all the particles."""

    edges: Bool[Any, "*particles capacity"]
    nodes: Bool[Any, "*particles nodes"]


class Selection(NamedTuple):
    log_weights: Float[Any, "particles"]  # after resampling
    ess: Float[Any, ""]  # before resampling
    log_evidence: Float[Any, ""]
    ancestors: Int[Any, "particles"]


def holds_only_linked_nodes(kernel: Kernel, forgetting: Decay | Discard | None) -> bool:
    """If so, an interval brings the endpoints of its edges, and not the isolated nodes that it declares."""
    return kernel.has_activities and forgetting is not None


def extend_particle[Priors, State](
    kernel: Kernel[Priors, State],
    needs_score: bool,
    key: Key,
    state: State,
    masks: ParticleMasks,
    priors: Priors,
    buffer: EdgeBuffer,
    batch: LinkData,
) -> tuple[State, Float[Array, ""], Float[Array, ""] | None]:
    """The state with the nodes of `batch`, its log weight and, if asked, its log score of `batch` beforehand.

    `buffer` and `masks.edges` have the edges of `batch` already.
    """
    own = select_edges(buffer, masks.edges)
    is_new = (jnp.arange(len(own.ages)) < own.num_edges) & (own.ages == 0) & (batch.num_used_edges > 0)
    before = build_link_data(own, own.num_edges - is_new.sum(), masks.nodes, batch)
    after = build_link_data(own, own.num_edges, masks.nodes | batch.node_mask, batch)
    log_score = _score_batch(kernel.compute_factors(priors, state, before), before, batch) if needs_score else None
    return *kernel.extend(key, priors, state, before, after), log_score


def _score_batch(factors: Factors, data: LinkData, batch: LinkData) -> Float[Array, ""]:
    """The mean log probability of the batch's edges among the nodes of `data`, at the batch's own volume."""
    sender_rates = gather(dot(factors.senders, factors.blocks), batch.source)
    rates = (sender_rates * gather(factors.receivers, batch.target)).sum(axis=1)
    probabilities = -jnp.expm1(factors.link.log_absent(rates * batch.num_used_edges / data.exposure))
    is_scored = batch.edge_mask & gather(data.node_mask, batch.source) & gather(data.node_mask, batch.target)
    return jnp.log(jnp.maximum(probabilities, MIN_PROBABILITY)).mean(where=is_scored)


def resample_particles(
    num_islands: int, key: Key, log_weights: Array, log_increments: Array, ess_threshold: Float[Array, ""]
) -> Selection:
    """Weights are compared, and particles resampled, only within an island. Every island keeps an equal total."""
    sizes = np.bincount(assign_islands(len(log_weights), num_islands))
    starts, ancestors = sizes.cumsum() - sizes, jnp.arange(len(log_weights))
    new_log_weights, log_evidences, squared_weights = jnp.zeros_like(log_weights), [], jnp.zeros(())
    for size in np.unique(sizes).tolist():
        index = starts[sizes == size, None] + np.arange(size)  # a row for each island of this size
        logs = log_weights[index] + log_increments[index]
        log_evidences.append(logsumexp(logs, axis=1) - logsumexp(log_weights[index], axis=1))
        logs = jax.nn.log_softmax(logs)
        squares = jnp.exp(2 * logs).sum(axis=1, keepdims=True)
        if size > 1:
            from blackjax.smc.resampling import systematic  # importing BlackJAX starts JAX's backend

            rng_keys = jax.random.split(random.to_jax_key(random.fold_in(key, size)), len(index))
            chosen = jax.vmap(systematic, (0, 0, None))(rng_keys, jnp.exp(logs), size)
            is_degenerate = 1 / squares < ess_threshold * size
            ancestors = ancestors.at[index].set(jnp.where(is_degenerate, index[:, :1] + chosen, index))
            logs = jnp.where(is_degenerate, -np.log(size), logs)
        new_log_weights, squared_weights = new_log_weights.at[index].set(logs), squared_weights + squares.sum()
    log_evidence = logsumexp(jnp.concatenate(log_evidences)) - np.log(num_islands)
    return Selection(new_log_weights - np.log(num_islands), num_islands**2 / squared_weights, log_evidence, ancestors)


def push_log_scores(
    capacity: int, log_scores: LogScores, newest: Float[Array, "particles"], batch: LinkData
) -> LogScores:
    """An interval has an edge, so the ages that a particle retains under `Discard` are fewer than `capacity`."""
    log_scores = pad_last_axes(log_scores[:, :capacity], capacity, fill=np.nan)
    return jnp.where(batch.num_used_edges > 0, jnp.hstack([newest[:, None], log_scores[:, :-1]]), log_scores)


def forget_edges(
    forgetting: Decay | Discard | None,
    key: Key,
    masks: ParticleMasks,
    log_scores: LogScores | None,
    buffer: EdgeBuffer,
    batch: LinkData,
) -> ParticleMasks:
    """Each particle forgets by its own draws. A node with no edge left goes too, unless `batch` has it."""
    if forgetting is None:
        return masks
    if isinstance(forgetting, Decay):
        # A forgotten edge counts as absent, and an absence among heavy edges would pass for dispersion.
        events = buffer.event_estimates
        is_heavy = None if events is None else events.sum() > HEAVY_EVENTS * buffer.num_edges
        edge_masks = decay_edges(key, forgetting, masks.edges, buffer.ages, is_heavy)
    else:
        assert log_scores is not None
        edge_masks = discard_edges(key, forgetting, masks.edges, buffer.ages, log_scores)
    node_masks = jax.vmap(lambda mask: find_linked_nodes(buffer, mask, batch.num_nodes))(edge_masks) | batch.node_mask
    kept = ParticleMasks(edge_masks, node_masks)
    return jax.tree.map(lambda new, old: jnp.where(batch.num_used_edges > 0, new, old), kept, masks)


def rejuvenate_particle[Priors, State](
    kernel: Kernel[Priors, State],
    key: Key,
    state: State,
    seen: ParticleMasks,
    kept: ParticleMasks,
    priors: Priors,
    buffer: EdgeBuffer,
    batch: LinkData,
    num_sweeps: Int[Array, ""],
    pairs_per_edge: Float[Array, ""] | None,
) -> tuple[SweepResult[State], Float[Array, ""]]:
    """Moves that leave the posterior of the `kept` data unchanged. The mean is over the last half of the sweeps.

    Also returns the factors' exposure in edges as heavy as the newest interval's.
    """
    role_key, pair_key, sweep_key = random.split_key(key, 3)

    def build_data(masks: ParticleMasks) -> LinkData:
        own = select_edges(buffer, masks.edges)
        return build_link_data(own, own.num_edges, masks.nodes, batch)

    data = build_data(kept)
    if kernel.update_roles is not None:
        state = kernel.update_roles(role_key, priors, state, build_data(seen), data)
    if kernel.resample_pairs is not None and pairs_per_edge is not None:
        state = kernel.resample_pairs(pair_key, priors, state, data, pairs_per_edge * batch.num_used_edges)
    exposure = data.exposure
    if data.weights is not None:
        num_newest = (kept.edges & (buffer.ages == 0)).sum()
        exposure = num_newest / gather(data.exposure_fraction, data.num_used_edges - 1)
    num_averaged = jnp.maximum((num_sweeps + 1) // 2, 1)
    return run_sweeps(kernel, sweep_key, state, priors, data, num_sweeps, num_averaged), exposure
