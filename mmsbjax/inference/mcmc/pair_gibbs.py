"""The Gibbs kernels of the Bernoulli model: the paper's collapsed sweep, and a sweep of node moves.

The edges of their data must be distinct pairs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from mmsbjax.inference.mcmc import pair_state
from mmsbjax.inference.mcmc.base import Kernel, SweepInfo
from mmsbjax.inference.mcmc.moves import sample_prior_memberships
from mmsbjax.inference.mcmc.pair_moves import (
    IncidentPairs,
    move_node,
    read_incident_pairs,
    resample_diagonal,
    update_pairs,
)
from mmsbjax.inference.mcmc.pair_state import PairGibbsState, compute_likelihoods, compute_pair_status
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import log_likelihood
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import MMSB
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import Index, for_chunks, gather
from mmsbjax.numerics.random import Key


def sweep_nodes(
    key: Key, model: MMSB, state: PairGibbsState, data: LinkData, _: Index
) -> tuple[PairGibbsState, SweepInfo, Factors]:
    """The blocks, then a node move for every node in turn."""
    factors, (block_key, node_key) = pair_state.compute_factors(model, state, data), random.split_key(key)
    state = pair_state.sample_blocks(block_key, model, jax.tree.map(jnp.asarray, state), data)
    status, likelihoods = compute_pair_status(data), compute_likelihoods(model, state.blocks, data)

    def move(node: Array, carry: tuple[PairGibbsState, IncidentPairs, Array]) -> tuple[Any, IncidentPairs, Array]:
        state, is_accepted = move_node(random.fold_in(node_key, node), model, *carry[:2], likelihoods, node)
        # Reading after writing lets XLA update the roles in place; the other order copies them for every node.
        return state, read_incident_pairs(state, status, node + 1), carry[2] + is_accepted

    initial = state, read_incident_pairs(state, status, jnp.int32(0)), jnp.int32(0)
    state, _, num_accepted = lax.fori_loop(0, data.num_used_nodes, move, initial)
    return state, SweepInfo(_compute_log_likelihood(model, state, data), num_accepted / data.num_used_nodes), factors


def sweep_pairs(
    key: Key, model: MMSB, state: PairGibbsState, data: LinkData, _: Index
) -> tuple[PairGibbsState, SweepInfo, Factors]:
    """Every pair's roles once: the paper's Fig. 2."""
    factors = pair_state.compute_factors(model, state, data)
    state = _resample_diagonals(key, model, state, data, _count_diagonals(data), lambda _, index: (index + 1, 1.0))
    return state, SweepInfo(_compute_log_likelihood(model, state, data), jnp.ones(())), factors


def resample_pairs(
    key: Key, model: MMSB, state: PairGibbsState, data: LinkData, num_pairs: Float[Array, ""]
) -> PairGibbsState:
    """Redraw the roles of about `num_pairs` random pairs (the paper's R), drawn a diagonal at a time."""
    expected_diagonals, num_diagonals = num_pairs / data.num_used_nodes, _count_diagonals(data)

    def choose_diagonal(key: Key, index: Array) -> tuple[Array, Array]:
        return 1 + (random.sample_uniform(key) * num_diagonals).astype(jnp.int32), expected_diagonals - index

    count = jnp.where(num_diagonals > 0, jnp.ceil(expected_diagonals).astype(jnp.int32), 0)
    return _resample_diagonals(key, model, state, data, count, choose_diagonal)


def _count_diagonals(data: LinkData) -> Index:
    return data.num_used_nodes - 1 if data.directed else data.num_used_nodes // 2


def _resample_diagonals(
    key: Key,
    model: MMSB,
    state: PairGibbsState,
    data: LinkData,
    count: Index,
    choose_diagonal: Callable[[Key, Array], tuple[Any, Any]],
) -> PairGibbsState:
    """`choose_diagonal(key, index)` gives an offset and the fraction to redraw. Blocks are drawn every half sweep."""
    role_key, block_key, membership_key = random.split_key(key, 3)
    status, run_length = compute_pair_status(data), jnp.maximum(data.num_used_nodes // 2, 1)

    def resample_run(start: Index, state: PairGibbsState) -> PairGibbsState:
        state = pair_state.sample_blocks(random.fold_in(block_key, start), model, state, data)
        likelihoods = compute_likelihoods(model, state.blocks, data)

        def resample(index: Array, state: PairGibbsState) -> PairGibbsState:
            choice_key, diagonal_key = random.split_key(random.fold_in(role_key, index))
            offset, fraction = choose_diagonal(choice_key, index)
            return resample_diagonal(diagonal_key, model, state, status, likelihoods, offset, fraction, data)

        return lax.fori_loop(start, jnp.minimum(start + run_length, count), resample, state)

    state = for_chunks(jnp.maximum(count, 1), run_length, resample_run, state)
    return pair_state.sample_memberships(membership_key, model, state)


def _compute_log_likelihood(model: MMSB, state: PairGibbsState, data: LinkData) -> Float[Array, ""]:
    return log_likelihood(pair_state.compute_factors(model, state, data), data)


def update_roles(
    key: Key, model: MMSB, state: PairGibbsState, before: LinkData, after: LinkData
) -> tuple[PairGibbsState, Float[Array, ""]]:
    """Bring the roles from one network to another, and return the exact log weight of doing so.

    Only the pairs of nodes that come or go, and those linked in either network, can differ, so only they are visited.
    """
    new_status, likelihoods = compute_pair_status(after), compute_likelihoods(model, state.blocks, after)
    num_batches, get_batch = _batch_changed_pairs(before, after)

    def update_batch(index: Array, carry: tuple[PairGibbsState, Array, Array]) -> tuple[PairGibbsState, Array, Array]:
        state, status, log_weight = carry
        source, target, is_valid = get_batch(index)
        new = gather(new_status, source, target)
        old = jnp.where(is_valid, gather(status, source, target), new)
        statuses = old.astype(jnp.int32), new.astype(jnp.int32)
        state, log_ratio = update_pairs(random.fold_in(key, index), state, likelihoods, source, target, *statuses)
        # A pair may come up again in a later batch, and must then be found up to date.
        status = status.at[jnp.where(old != new, source, after.num_nodes), target].set(new, mode="drop")
        return state, status, log_weight + log_ratio

    initial = state, compute_pair_status(before), jnp.zeros(())
    state, _, log_weight = lax.fori_loop(0, num_batches, update_batch, initial)
    return state, log_weight


def _batch_changed_pairs(before: LinkData, after: LinkData) -> tuple[Array, Callable[[Array], tuple[Array, ...]]]:
    """A number of batches, and a function from a batch's index to its sources, its targets and a mask of them.

    A batch is as long as the nodes. First come the pairs of the nodes that come or go, then both networks' edges.
    """
    size, node, num_endpoints = after.num_nodes, jnp.arange(after.num_nodes), 1 + after.directed
    is_changed = before.node_mask != after.node_mask
    changed_nodes, num_node_batches = jnp.nonzero(is_changed, size=size)[0], is_changed.sum() * num_endpoints
    columns = [(data.source, data.target, data.edge_mask) for data in (before, after)]
    columns = jax.tree.map(lambda *parts: jnp.concatenate(parts), *columns)
    num_edges = before.num_used_edges + after.num_used_edges

    def get_node_batch(index: Array) -> tuple[Array, ...]:
        centre, is_inward = changed_nodes[index // num_endpoints], index % num_endpoints == 1
        return jnp.where(is_inward, node, centre), jnp.where(is_inward, centre, node), jnp.ones(size, bool)

    def get_edge_batch(index: Array) -> tuple[Array, ...]:
        rank = index * size + node
        edge = jnp.where(rank < before.num_used_edges, rank, rank - before.num_used_edges + len(before.source))
        source, target, edge_mask = (gather(column, edge.clip(0, len(column) - 1)) for column in columns)
        return source, target, edge_mask & (rank < num_edges)

    def get_batch(index: Array) -> tuple[Array, ...]:
        batches = get_node_batch(index), get_edge_batch(index - num_node_batches)
        source, target, is_valid = jax.tree.map(partial(jnp.where, index < num_node_batches), *batches)
        if not after.directed:
            source, target = jnp.minimum(source, target), jnp.maximum(source, target)
        return source, target, is_valid

    return num_node_batches + (num_edges + size - 1) // size, get_batch


def extend(
    key: Key, model: MMSB, state: PairGibbsState, before: LinkData, after: LinkData
) -> tuple[PairGibbsState, Float[Array, ""]]:
    """Draw the new nodes' memberships from the prior, then the roles of every pair that is new or newly linked.

    A first link weighs P(link) / P(no link), since its pair was absent until now. A repeated link weighs 1.
    """
    membership_key, role_key = random.split_key(key)
    concentration = jnp.broadcast_to(model.memberships.concentration, state.memberships.shape)
    samples = sample_prior_memberships(membership_key, model.memberships, concentration)
    memberships = jnp.where((after.node_mask & ~before.node_mask)[:, None], samples, state.memberships)
    return update_roles(role_key, model, state._replace(memberships=memberships), before, after)


NODE_KERNEL = Kernel(
    build_priors=lambda model, _: model,
    init=pair_state.init,
    reindex=pair_state.reindex,
    step=sweep_nodes,
    compute_factors=pair_state.compute_factors,
    extend=extend,
    get_sites=lambda *_: {},
    has_activities=False,
    update_roles=lambda *arguments: update_roles(*arguments)[0],
    resample_pairs=resample_pairs,
)
COLLAPSED_KERNEL = NODE_KERNEL._replace(init=pair_state.init_uniform, step=sweep_pairs)
